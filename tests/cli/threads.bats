#!/usr/bin/env bats
# No answer, message or status depends on --threads. `make test` also runs this file under ThreadSanitizer.

load helpers

@test "captures: groups, windows, plain rows and samples" {
	check captures
}

@test "captures whose payloads look like packets" {
	check misleading_payloads
}

@test "pcapng with drops, new interfaces and untimed packets" {
	check eventful_pcapng
}

@test "a damaged capture" {
	check damaged_capture
}

@test "CSV with quoted line breaks, bad rows and late types" {
	check csv_files
}

@test "JSON with new keys, indented objects and bad rows" {
	check json_files
}

@test "stored history, whole and damaged" {
	check history
}

@test "cold blocks of an earlier definition, whose columns widen" {
	check redefined_history
}

@test "a stop accounts for exactly what was read" {
	check stopping
}

# The sanitizers do not run under strace.
# bats test_tags=unsanitized
@test "threads start only for large inputs, and may fail to" {
	check starting_threads
}

# The sanitizers take memory.
# bats test_tags=unsanitized
@test "many threads keep within --max-memory" {
	check memory
}
