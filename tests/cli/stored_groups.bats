#!/usr/bin/env bats
# The store merges rows that a grouping query cannot tell apart. No answer may show it.

load helpers

@test "random groupings of a random history agree with Python's" {
	python3 -m tests.cli.stored_groups state 1
}
