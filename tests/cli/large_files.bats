#!/usr/bin/env bats
# The columns of a large file are guessed from its start, and must still be those of the whole file.

load helpers

@test "a late value changes its column's type, in CSV, JSON and XML" {
	check late_types
}

@test "a late value shows how dates and numbers are written" {
	check late_formats
}

@test "a late key is a column" {
	check late_keys
}

@test "after a wrong guess nothing is printed or said twice" {
	check nothing_twice
}

@test "a wrong guess beside a pipe or a capture, in a table, and on standard input" {
	check other_inputs
}

# The sanitizers do not run under strace.
# bats test_tags=unsanitized
@test "a file whose start shows its columns is read once" {
	check read_once
}

@test "random CSV has the fields that Python wrote, whichever are read" {
	check random_csv
}

@test "random JSON has the values that Python reads, and the same bad rows" {
	check random_json
}

@test "damaged JSON in one line gives the rows and messages that it gives through a pipe" {
	check damaged_json
}
