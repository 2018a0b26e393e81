#!/usr/bin/env bats
# Rows that are too large, first or later, from a pipe, a file and gzip.

load helpers

@test "a long line of CSV is a bad row, within --max-memory" {
	check csv
}

@test "so is one in a list" {
	check lists
}

@test "so is a JSON object that is long or has too many values, and none of its parts is taken for a row" {
	check json
}

@test "so is an XML element with a long text or attribute, or too many children" {
	check xml
}

@test "after a first row that is bad, a pipe gives the rows and the line numbers that a file does" {
	check lines_after_a_first_bad_row
}

@test "input that gives no columns within the limits is refused, within --max-memory" {
	check no_columns
}
