#!/usr/bin/env bats
# Other programs that run before pktql's. A kernel with tcx tests that, and Linux 6.1 tests clsact.

load unprivileged

WINDOWS='SELECT COUNT(*) AS n FROM packets [TUMBLE 200ms]'

# go_first in|out [again]
go_first() {
	start other near "$TOOLS/go-first" lab1 "$@"
}

has_tcx() {
	near pktql doctor lab1 | grep -q 'through tcx'
}

has_exact_row_since() {
	local start

	start=$(awk -F, '/,exact,/ { start = $1 } END { print start }' answer.csv)
	[[ $start ]] && (($(date -d "$start" +%s%3N) > $1))
}

# Every window in which the 100 hidden packets may have come is marked, and the 7 after them are counted.
expect_marked() {
	expect <<-EOF
		SELECT SUM(n) = 7 FROM $1;
		SELECT MIN(quality != 'exact') FROM $1, bursts WHERE window_end > began AND window_start < ended;
		SELECT MAX(quality = 'exact') FROM $1 WHERE n > 0;
	EOF
}

@test "a one-off query gets back in front of a later program, and marks the windows between" {
	query near -i lab1 "$WINDOWS"
	signal STOP
	go_first in
	burst 100 100
	signal CONT
	wait_for has_exact_row_since "$(now)"
	send --packets 7
	more_rows 2
	stop
	grep -q 'gone in front.*ingress of lab1' answer.err
	expect_marked answer
}

@test "the daemon does the same at egress, also if it was not running then" {
	loader attach lab1
	start_unprivileged
	add_windows
	kill_daemon
	go_first out
	began=$(now)
	send_from near --veth lab1 --packets 100
	printf 'began,ended\n%s\n' "$began,$(now)" >bursts.csv
	start_unprivileged
	settle
	send_from near --veth lab1 --packets 7
	settle
	collect windows
	expect_marked windows
	stop other
	loader detach lab1
	is_as_in before || ! has_tcx
}

@test "a program that comes and goes unseen leaves its windows marked" {
	query near -i lab1 "$WINDOWS"
	signal STOP
	go_first in
	burst 100 100
	stop other
	signal CONT
	wait_for has_exact_row_since "$(now)"
	send --packets 7
	more_rows 2
	stop
	expect_marked answer
}

is_outrun() {
	pktql status 2>&1 | tee status.err | grep -q 'keeps going in front'
}

@test "a program that insists on being first is left there, and windows are partial until it goes" {
	loader attach lab1
	start_unprivileged
	add_windows
	go_first in again
	wait_for is_outrun
	wait_for has_quality windows partial
	(($(grep -c 'is first again' daemon.err) == 3))
	stop other
	settle
	send --packets 7
	settle
	run ! is_outrun
	collect windows
	expect <<<"SELECT SUM(n) = 7 FROM windows WHERE quality = 'exact'"
}

@test "other runs of pktql, however brief, leave the daemon's answers exact" {
	loader attach lab1
	start_unprivileged
	add_windows
	began=$(now)
	signal STOP daemon
	near pktql -i lab1 -d 1ms "$WINDOWS"
	signal CONT daemon
	query near -i lab1 "$WINDOWS"
	send --packets 7
	settle
	stop
	settle
	ended=$(now)
	collect windows
	run ! grep 'in front' daemon.err answer.err
	expect <<<"SELECT SUM(n) = 7 AND MIN(quality = 'exact') FROM windows WHERE window_start > $began - 200 AND window_end < $ended"
}

@test "a clsact filter tells what runs before it, and whether it could get in front" {
	near tc qdisc add dev lab1 clsact
	start held near "$TOOLS/hold-clsact" lab1 in
	near tc filter add dev lab1 ingress priority 2 u32 match u32 0 0 flowid 1:1
	near tc filter add dev lab1 ingress priority 1 chain 5 u32 match u32 0 0 flowid 1:1
	stop held
	run ! grep behind held.err
	start held near "$TOOLS/hold-clsact" lab1 in
	near tc filter add dev lab1 ingress priority 1 protocol all bpf bytecode '1,6 0 0 0'
	stop held
	grep -q 'was behind a bpf filter' held.err
	near tc filter add dev lab1 egress priority 1 u32 match u32 0 0 flowid 1:1
	start held near "$TOOLS/hold-clsact" lab1 out
	stop held
	grep -q 'was stuck behind a u32 filter' held.err
}

says_xdp_runs_first() {
	pktql status 2>&1 | tee status.err | grep -q 'XDP program.* on lab1 runs before pktql'
}

@test "status and doctor say when another XDP program runs first" {
	loader attach lab1
	start_unprivileged
	run ! says_xdp_runs_first
	near ip link set lab1 xdpdrv object "$TOOLS/drop-odd.bpf.o" section xdp
	wait_for says_xdp_runs_first
	shows lab1 'attached,.*XDP program drop_odd_xdp.*runs before'
	near pktql doctor lab1 | grep -q 'XDP program drop_odd_xdp.*runs before'
}

is_traced() {
	! grep -q '^TracerPid:\s0' "/proc/${PIDS[daemon]}/status"
}

# The calls that take the lock, as strace shows them.
LOCKING='RTM_GET|SIOCETHTOOL|BPF_PROG_QUERY|BPF_OBJ_GET_INFO_BY_FD'

@test "the daemon takes the RTNL lock only when a link has changed" {
	lab_link near lab2 wire lab3
	loader attach lab1 lab9 --allow-missing
	loader attach lab2 --mirror
	start_unprivileged
	add_windows
	settle
	launch tracer strace -p "${PIDS[daemon]}" -o trace -e trace=bpf,ioctl,sendto,sendmsg
	wait_for is_traced
	settle
	settle
	grep -q BPF_MAP_UPDATE_ELEM trace
	run ! grep -E "$LOCKING" trace
	ip_on near <<<'link set lab1 mtu 1400'
	wait_for grep -qE "$LOCKING" trace
}
