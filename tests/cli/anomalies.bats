#!/usr/bin/env bats
# EXPECTED and ANOMALY on files. tests/unit/forecast_model_test.c has the model itself.

load helpers

@test "a flood and an outage score in their own groups, and nothing else does" {
	check incidents
}

@test "a prefix of a series, or one group alone, gets the same scores as in the whole" {
	check only_its_own_past
}

@test "HAVING, ORDER BY and alerts use scores that were learned from every row" {
	check before_having
}

@test "from files an absent group is a gap, and so is NULL" {
	check gaps
}

@test "a capture's incomplete first and last windows are neither scored nor learned from" {
	check capture_edges
}

@test "estimates from a sample are scored" {
	check sampled
}

@test "series that outgrow --max-memory spill, and score the same" {
	check crowded
}

@test "at least 10 of the 13 labelled windows are found, with at most 12 false alarms" {
	[[ -f $ROOT/../shared/anomaly/windows.tsv ]] || skip "../shared/anomaly is absent"
	check labelled
}
