#!/usr/bin/env bats
# The language, by the queries and answers in tests/language. Its __main__.py gives their format.

setup() {
	cd "$BATS_TEST_DIRNAME/../.." || return
}

check() {
	python3 -B -m tests.language "tests/language/$1.test"
}

@test "language: aggregates" {
	check aggregates
}

@test "language: columns" {
	check columns
}

@test "language: conditions" {
	check conditions
}

@test "language: empty_windows" {
	check empty_windows
}

@test "language: times" {
	check times
}

@test "language: habits" {
	check habits
}

@test "language: errors" {
	check errors
}

@test "language: literals" {
	check literals
}

@test "language: names" {
	check names
}

@test "language: operators" {
	check operators
}

@test "language: cadences" {
	check cadences
}

@test "language: counted_joins" {
	check counted_joins
}

@test "language: combining" {
	check combining
}

@test "language: joins" {
	check joins
}

@test "language: statistics" {
	check statistics
}

@test "language: subqueries" {
	check subqueries
}

@test "language: syntax" {
	check syntax
}

@test "language: ticks" {
	check ticks
}

@test "language: prefixes" {
	check prefixes
}

@test "language: windows" {
	check windows
}

@test "language: gaps" {
	check gaps
}

@test "language: alerts" {
	check alerts
}

@test "language: anomalies" {
	check anomalies
}

@test "language: sampling" {
	check sampling
}

@test "language: synopses" {
	check synopses
}

@test "language: invariance" {
	check invariance
}

@test "language: no file of cases is left out above" {
	for file in tests/language/*.test; do
		grep -q "check $(basename "$file" .test)\$" "$BATS_TEST_FILENAME"
	done
}
