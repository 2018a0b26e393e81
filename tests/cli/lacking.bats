#!/usr/bin/env bats
# What a capture cannot answer: columns that it does not record, packets that it lost, and which day is meant.

load helpers

@test "a test of a column that no capture records is refused, and a count of it gets a notice" {
	check columns
}

@test "drops that a pcapng counts are named with their time, and make a sample's windows partial" {
	check drops
}

@test "a time of day is on the day of a pipe's first packet, and a later day is reported" {
	check day_of_a_pipe
}

@test "times with no zone are read alike in files and queries, also when the clocks change" {
	check local_times
}

@test "natural filters keep the frames that tshark's display filters do" {
	check filters_agree_with_tshark
}

@test "over stored answers, a range of times of day may end after now" {
	local hour

	"$PKTQL_BUILD/tests/tools/stock" state >/dev/null
	hour=$(date -u +%-H)
	export TZ=NOON$((hour - 12))
	for range in "ts BETWEEN '11:00' AND '15:00'" "ts >= '11:00' AND ts < '15:00'"; do
		run -0 --separate-stderr pktql -o json "SELECT COUNT(*) AS n FROM minutes WHERE $range AND ts < 'today 12:00'"
		[[ $(jq .n <<<"$output") == 60 ]]
	done
}
