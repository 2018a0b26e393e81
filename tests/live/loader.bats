#!/usr/bin/env bats
# pktql-load, alone and beside the daemon.

load unprivileged

@test "hooks outlive the loader, and detach --all leaves no hook, pin or mount" {
	local mode programs id

	for mode in xdp tc; do
		loader attach lab1 --mode "$mode"
		shows lab1 "attached,inout,$mode,no,.*egress"
		programs=$(for pin in "$PKTQL_RUNTIME_DIR"/bpf/hook-*; do
			bpftool -j link show pinned "$pin" 2>/dev/null | jq -e .prog_id ||
				bpftool -j prog show pinned "$pin" | jq .id
		done | grep -v null)
		(($(wc -w <<<"$programs") == 2))
		loader detach --all
		is_as_in before
		[[ ! -e $PKTQL_RUNTIME_DIR/bpf ]]
		for id in $programs; do
			wait_for is_unloaded "$id"
		done
	done
}

is_unloaded() {
	! bpftool prog show id "$1" &>/dev/null
}

@test "status and detach make nothing" {
	[[ $(loader status -o csv) == iface,state,direction,mode,promisc,hooks,reason ]]
	loader detach --all
	loader detach lab1 2>&1 | grep -q 'lab1 is not attached'
	[[ ! -e $PKTQL_RUNTIME_DIR ]]
}

@test "attaching twice changes nothing, and other options change only the hooks that differ" {
	loader attach lab1 --mode xdp
	pins >first
	loader attach lab1 lab1 --mode xdp
	pins | diff first -
	loader attach lab1 --mode tc
	run ! has_xdp lab1
	(($(pins | grep -c ^hook-) == 2 && $(pins | grep -Fxf first | grep -c ^hook-) == 1))
	pins >second
	loader attach lab1
	pins | diff second -
	loader attach lab1 -Q out
	shows lab1 'attached,out,auto,no,[a-z]* egress,'
	[[ $(pins | grep ^hook-) == $(grep -Fxf first second | grep ^hook-) ]]
	loader detach lab1
	is_as_in before
}

@test "auto takes tc, and never asks the driver for XDP" {
	ip_on near <<<$'tuntap add labtun mode tun\nlink add labbridge type bridge'
	near env ASAN_OPTIONS=detect_leaks=0 strace -o trace -e trace=bpf "$LOAD" attach lab1 labtun labbridge -Q in
	shows lab1 'attached,in,auto,no,[a-z]* ingress,$'
	shows labtun 'attached,in,auto,no,[a-z]* ingress,$'
	shows labbridge 'attached,in,auto,no,[a-z]* ingress,$'
	grep -q BPF_PROG_LOAD trace
	run ! grep 'BPF_LINK_CREATE.*BPF_XDP' trace
}

@test "a change that fails leaves the old order, and a first attach that fails leaves nothing" {
	ip_on near <<<'link add labbridge type bridge'
	loader prepare
	refused 3 'bridge driver has no native XDP' "$LOAD" attach labbridge --mode xdp
	run ! shows labbridge ''
	(($(pins | grep -c ^hook-) == 0))
	loader attach labbridge --mode tc -Q in
	refused 3 'bridge driver has no native XDP' "$LOAD" attach labbridge --mode xdp
	shows labbridge 'attached,in,tc,no,[a-z]* ingress,$'
	(($(pins | grep -c ^hook-) == 1))
}

@test "another program in the XDP slot stays there" {
	query near -i lab1 -Q in --mode xdp 'SELECT COUNT(*) AS n FROM packets'
	loader attach lab1
	pins >first
	refused 1 'XDP slot of lab1 is taken' "$LOAD" attach lab1 --mode xdp
	pins | diff first -
	loader detach --all
	send --packets 100
	stop
	grep -q '^100,' answer.csv
}

@test "a one-off query leaves the loader's hooks on" {
	loader attach lab1
	query near -i lab1 'SELECT COUNT(*) FROM packets'
	stop
	start held near "$TOOLS/hold-clsact" lab1 in
	stop held
	shows lab1 attached
	loader detach lab1
	is_as_in before
}

@test "--promisc lasts until detach, and restores what was there" {
	loader attach lab1 --promisc
	loader attach lab1 --promisc
	is_promiscuous
	loader attach lab1
	run ! is_promiscuous
	loader attach lab1 --promisc
	loader detach lab1
	is_as_in before
	ip_on near <<<'link set lab1 promisc on'
	loader attach lab1 --promisc
	loader detach lab1
	is_promiscuous
}

@test "it warns of forwarded packets, also across two commands" {
	lab_link near lab2 wire lab3
	loader attach lab1 2>first.err
	run ! grep -e '-Q in' first.err
	loader attach lab2 -Q in 2>&1 | grep -q -e '-Q in counts it once'
}

@test "wrong usage and a wrong name each get one message, and change nothing" {
	refused 1 "did you mean 'lab1'" "$LOAD" attach lab1 lab11
	refused 1 'no interface is named' "$LOAD" attach --allow-missing 'a/b'
	refused 2 'needs the name' "$LOAD" attach
	refused 2 'either the names' "$LOAD" detach lab1 --all
	refused 2 'auto, xdp or tc' "$LOAD" attach lab1 --mode generic
	refused 2 '--promisc does not go with detach' "$LOAD" detach lab1 --promisc
	refused 2 "did you mean 'attach'" "$LOAD" atach lab1
	refused 2 'unknown option --bogus' "$LOAD" status --bogus
	refused 2 'no command' "$LOAD"
	refused 3 'missing CAP_NET_ADMIN' setpriv --bounding-set -net_admin "$LOAD" attach lab1
	is_as_in before
}

@test "a damaged record is reported, and detach --all still takes the links off" {
	loader attach lab1 --mode xdp -Q in
	truncate -s 5 "$PKTQL_RUNTIME_DIR/hooks"
	refused 1 'damaged.*detach --all' "$LOAD" status
	loader detach --all
	is_as_in before
}

@test "loaders that run together mount once and attach once" {
	local runs=() i

	for i in 1 2 3 4 5 6; do
		loader attach lab1 2>"$i.err" 3>&- &
		runs+=($!)
	done
	for i in "${runs[@]}"; do
		wait "$i"
	done
	(($(grep -c "$PKTQL_RUNTIME_DIR/bpf" /proc/mounts) == 1 && $(pins | grep -c ^hook-) == 2))
}

@test "only the folder's owner can enter the bpffs, and gets what root made before" {
	loader attach lab1
	run ! setpriv --reuid nobody ls "$PKTQL_RUNTIME_DIR/bpf"
	chown nobody "$PKTQL_RUNTIME_DIR"
	loader prepare
	loader attach lab1 --mode xdp
	[[ -z $(find "$PKTQL_RUNTIME_DIR" -mindepth 1 \( ! -user nobody -o -perm /077 \)) ]]
}

@test "the daemon counts as soon as attach returns, whichever came first, and stops at detach" {
	loader attach lab1 --mode xdp
	start_unprivileged
	send --packets 100
	loader attach lab1 --mode tc
	send --packets 20
	loader detach --all
	send --packets 1000
	loader attach lab1
	send --packets 3
	wait_for has_counted 123
}

@test "changing the hook under traffic never counts a packet twice" {
	local sender packets

	packets=$(scaled 20000)
	start_unprivileged
	loader attach lab1 -Q in
	"$PKTQL" add each "SELECT $FLOW, COUNT(*) AS n FROM packets GROUP BY $FLOW"
	# Each packet is a flow of its own.
	send --packets "$packets" --flows "$packets" --size 100 --rate $((packets / 2)) --no-retry 3>&- &
	sender=$!
	until has_ended "$sender"; do
		loader attach lab1 -Q in --mode xdp
		loader attach lab1 -Q in --mode tc
	done
	wait "$sender"
	"$PKTQL" rm each
	"$PKTQL" history each -o json | jq -se 'map(select(.quality != "other").n) | max == 1'
}

@test "the daemon attaches an interface that is made again, with its options" {
	start_unprivileged
	loader attach lab1 --mode xdp --promisc
	send --packets 100
	ip_on near <<<'link delete lab1'
	shows lab1 'away,.*does not exist'
	lab_link far lab0 near lab1
	wait_for shows lab1 attached
	has_xdp lab1
	is_promiscuous
	send --packets 11
	wait_for has_counted 111
	(($(pins | grep -c ^hook-) == 2))
}

is_traced() {
	! grep -q '^TracerPid:\s0' "/proc/${PIDS[daemon]}/status"
}

@test "an interface is counted from the moment that it shows as attached, however slowly programs load" {
	start_unprivileged
	loader attach lab3 --allow-missing --mode xdp
	launch tracer strace -p "${PIDS[daemon]}" -o /dev/null -e trace=bpf -e inject=bpf:delay_enter=50ms
	wait_for is_traced
	lab_link far lab2 near lab3
	wait_for shows lab3 attached
	send_from far --veth lab2 --packets 11
	signal TERM tracer
	wait_for has_counted 11
}

@test "an interface that stays refused keeps its gate's program, rather than have one loaded at each try" {
	start_unprivileged
	loader attach lab3 -Q in --allow-missing --mode xdp
	# veth refuses XDP with fewer receive queues than its peer sends on.
	ip_on far <<<"link add lab2 numtxqueues 4 type veth peer name lab3 numrxqueues 1 netns $LAB-near"
	wait_for logged 'lab3 cannot be watched'
	"$PKTQL" reload # which takes a whole cycle
	bpftool -j map dump pinned "$PKTQL_RUNTIME_DIR/bpf/gate-xdp" | jq -e '.[0].value | type == "array"'
}

@test "an order waits for its interface, and lets go of one that is renamed" {
	start_unprivileged
	loader attach lab3 --allow-missing --mode xdp
	lab_link far lab2 near lab3
	wait_for shows lab3 attached
	ip_on near <<<$'link set lab3 down\nlink set lab3 name lab5'
	wait_for has_no_hook
	run ! has_xdp lab5
}

has_no_hook() {
	! pins | grep -q ^hook-
}
