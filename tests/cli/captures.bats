#!/usr/bin/env bats
# Reading capture files. "Known captures" are a generated one and, where it is present, all of ../shared/captures.

load helpers

@test "every link type is read from every container, in both byte orders" {
	check every_container_and_link_type
}

@test "FCS bits, the year 2106, snapshots, huge frames, runts and no packets at all" {
	check odd_pcaps
}

@test "pcapng: sections, interfaces, clocks, directions and three kinds of packet block" {
	check pcapng_blocks
}

@test "known captures agree with their truth, field by field" {
	check truth_from_files
}

@test "known captures give the same in gzip and through stdin" {
	check truth_through_gzip_and_stdin
}

@test "known captures give the truth's 5-tuple counts and sizes" {
	check truth_in_groups
}

@test "times, interfaces, MACs and the other IP fields agree with tshark" {
	command -v tshark >/dev/null || skip "tshark is not installed"
	check other_columns_against_tshark
}

@test "gzip members are read one after another" {
	check gzip_members
}

@test "files whose times overlap give the same windows in any order" {
	check overlapping_files
}

@test "reversed and shuffled timestamps give the same windows, across a gap of years" {
	check any_order_of_time
}

@test "windows that outgrow --max-memory are still exact, and leave no temporary file" {
	check windows_beyond_memory
}

@test "a packet with no timestamp joins the window of the one before it" {
	check untimed_packets_join_their_neighbours
}
