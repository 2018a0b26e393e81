#!/usr/bin/env bats
# The ways in which a query over files saves work change no answer.

load helpers

@test "percentiles of counted values, in memory and spilled" {
	check percentiles
	check many_values
}

@test "percentiles of counted values that leave a window" {
	check sliding_percentiles
}

@test "ORDER BY with a LIMIT, over rows in any order" {
	check top_rows
}

@test "ORDER BY with a LIMIT, over packets" {
	check top_packets
}

@test "frames on the fast path read as fully parsed ones do" {
	check frame_forms
}

@test "STDDEV from the sums of a scan" {
	check deviations
}

@test "CASE, COALESCE and FILTER over a batch, with branches that would fail" {
	check branches
}

@test "long lists of comparisons, which are searched as sets" {
	check long_conditions
	check guarded_overflow
}

@test "a scan that leaves out the packets which a join can never match" {
	check rows_in_query
	check rows_not_in_query
	check joins_read_twice
	check growing_capture
}

@test "the first groups of each window, when the partial rows of others are dropped" {
	check top_groups
}
