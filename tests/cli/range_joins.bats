#!/usr/bin/env bats
# Joins to tables of ranges.

load helpers

@test "every spelling of a range join uses the index, and agrees with SQLite on random tables" {
	check random_joins
}

@test "rows leave a sliding window with the ranges that they met" {
	check sliding_window
}

@test "an INT and a FLOAT compare exactly" {
	check mixed_numbers
}

@test "IPv4 ranges that are given as numbers join through a CAST" {
	check numbered_addresses
}

@test "host BETWEEN joins a range once, also if it holds both ends" {
	check either_host
}

@test "ranges that nest 100,000 deep cost no more than their matches" {
	check deep_nesting
}

@test "the index counts against --max-memory, and a bound that cannot be computed is an error" {
	check refusals
}
