#!/usr/bin/env bats
# Pipes on either side, signals and terminals.

load helpers

@test "plain rows are printed as they arrive, and LIMIT ends the query" {
	check rows_come_as_they_arrive
}

@test "a window is printed when the input is --lateness past it" {
	check windows_wait_for_lateness
}

@test "late rows are counted and give status 5, but only from a pipe" {
	check late_rows_are_counted
}

@test "SIGINT and SIGTERM print what is pending" {
	check signals_print_what_is_pending
}

@test "-d prints what is pending" {
	check duration_prints_what_is_pending
}

@test "a signal during a blocked write loses no row" {
	check a_signal_while_blocked_loses_nothing
}

@test "a named pipe is waited for" {
	mkfifo pipe
	(sleep 0.5 && sample 25 >sample.pcap && timeout 60 cp sample.pcap pipe) 3>&- &
	run -0 timeout 60 pktql -r pipe -o json 'SELECT COUNT(*) AS n FROM packets'
	[ "$output" = '{"n":25}' ]
}

@test "-d ends the wait for a named pipe's writer" {
	mkfifo pipe
	run -0 timeout -s KILL 60 pktql -r pipe -d 200ms -o json 'SELECT COUNT(*) AS n FROM packets'
	[ "$output" = '{"n":0}' ]
}

@test "a closed stdout ends the query quietly" {
	check a_closed_stdout_ends_it_quietly
}

to_a_full_disk() {
	pktql "$@" >/dev/full
}

@test "a full disk is reported once, for a short answer and a long one" {
	sample 5000 >sample.pcap
	for format in table csv json; do
		fails 1 'No space left' to_a_full_disk -r sample.pcap -o $format 'SELECT COUNT(*) FROM packets'
		fails 1 'No space left' to_a_full_disk -r sample.pcap -o $format 'SELECT * FROM packets'
	done
}

@test "progress shows on a terminal, and leaves no trace" {
	check progress_shows_and_goes
}

@test "off a terminal there is no progress and no provisional answer" {
	sample 25 >sample.pcap
	run -0 pktql -r <(cat sample.pcap && sleep 1.5) 'SELECT COUNT(*) AS total FROM packets'
	[ "$output" = $'total\n   25' ]
}

@test "on a terminal the answer so far is redrawn, then replaced" {
	check a_table_is_redrawn_in_place
}

@test "a terminal on stdin is refused" {
	check a_terminal_is_no_capture
}
