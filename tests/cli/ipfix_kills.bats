#!/usr/bin/env bats
# A killed IPFIX exporter loses no record, and repeats one message's at most.

load helpers

@test "kills at random points, with other timeouts each time and a clock that jumps: UDP" {
	check over_udp
}

@test "the same over TCP" {
	check over_tcp
}

@test "a kill while a TCP collector takes nothing" {
	check killed_in_a_stall
}

@test "a request to stop while a TCP collector takes nothing" {
	check stopped_in_a_stall
}

@test "if windows have gone since the kill, the rest are sent whole, and it says so" {
	check changed_store
}

@test "a position carries on without the count of records sent, or with a damaged one" {
	check position_alone
}

@test "datagrams that were refused are sent again by the next run" {
	check refused_datagrams
}
