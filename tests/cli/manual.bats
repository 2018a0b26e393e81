#!/usr/bin/env bats
# What README.md, docs/ and the man pages show must work.

load helpers

@test "every query in the manual is valid" {
	check every_query
}
