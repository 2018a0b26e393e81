#!/usr/bin/env bats
# A query over files that outgrows --max-memory spills to $TMPDIR. Its answer is exact, it keeps within the limit, and it
# leaves no file behind.

load helpers

@test "more groups than fit" {
	check groups
}

@test "more distinct values than fit" {
	check distinct_values
}

@test "percentiles of more values than fit" {
	check percentiles
}

@test "ORDER BY over more rows than fit" {
	check sorted_rows
}

@test "inner and outer joins, and NOT IN" {
	check joins
}

@test "a join whose rows are printed as they come" {
	check streamed_join
}

@test "tumbling windows" {
	check tumbling_windows
}

@test "sliding windows" {
	check sliding_windows
}

@test "an alert fires for every group" {
	check alerts
}

@test "an unusable TMPDIR is a clear error, but only when it is needed" {
	check unusable_folder
}

@test "a full TMPDIR is a clear error" {
	check full_folder
}

@test "not even SIGKILL leaves a file behind" {
	check killed
}
