#!/usr/bin/env bats
# A query that needs several programs, which are verified on threads of their own.

load watch

# counts_both_ways [WRAPPER]...: XDP counts what arrives, and tc what leaves.
counts_both_ways() {
	lab_pair
	start answer near "$@" "$PKTQL" -o csv -i lab1 --mode xdp \
		'SELECT direction, COUNT(*) AS n FROM packets GROUP BY ALL'
	blast --packets 70
	on near "$TOOLS/traffic" --veth lab1 --packets 30
	kill -TERM -- "-${PIDS[answer]}"
	ends_with 0
	expect <<<"SELECT direction, n FROM answer SAME AS VALUES ('in', 70), ('out', 30)"
}

@test "each hook gets its own program" {
	counts_both_ways
}

# fork does not use clone3, so it still works.
@test "each hook gets its own program when no thread can be started" {
	counts_both_ways env ASAN_OPTIONS=detect_leaks=0 strace -I never -o trace -e trace=clone3 -e inject=clone3:error=EAGAIN
	grep -q INJECTED trace || skip 'this C library does not start threads with clone3'
}
