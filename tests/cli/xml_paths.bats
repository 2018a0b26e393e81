#!/usr/bin/env bats
# How the fields of an XML row are found.

load helpers

@test "a PATH finds the first match, whether it is plain or needs XPath" {
	check paths_find_the_first_match
}

@test "values with nothing between them stay apart" {
	check values_that_touch_stay_apart
}

@test "an entity is expanded once wherever it is used" {
	check entities_expand_once
}

@test "nesting that is too deep within a row names its line" {
	check deep_nesting_names_its_line
}

@test "a large file gives the same rows and messages when it is parsed in chunks" {
	check large_files_are_read_in_chunks
}
