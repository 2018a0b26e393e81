#!/usr/bin/env bats
# --mirror: a port that only receives copies.

load unprivileged

COUNT='SELECT COUNT(*) AS n FROM packets'

# How many frames have reached near's network stack, which counts those for other hosts as it drops them.
received() {
	near ip -json -statistics -statistics link show lab1 | jq '.[0].stats64.rx.otherhost // 0'
}

reaches_stack() {
	local before

	before=$(received)
	send --packets 1
	(($(received) > before))
}

is_discarded() {
	! reaches_stack
}

is_set_up() {
	is_promiscuous
	has_xdp lab1
	near ethtool -k lab1 >offloads
	grep -q '^rx-vlan-offload: off' offloads
	grep -q '^generic-receive-offload: off' offloads || [[ ${PKTQL_EMULATED:-} ]] # before 6.8, XDP on a veth turns it on
}

with_gro() {
	near ethtool -K lab1 gro on
	state_of near lab1 >before
}

@test "the README's first query counts a million packets in 65,536 flows, and none reaches the stack" {
	local text

	text=$(sed -n "/^sudo pktql -i eth0 '/,/'\$/ { p; /'\$/q }" "$BATS_TEST_DIRNAME/../../README.md" | tr -d "'")
	text=${text#sudo pktql -i eth0 }
	query near -i lab1 --mirror "${text/ LIMIT 10/}"
	blast --packets "$(scaled 1000000)" --flows 65536 --rate 400000
	stop
	(($(received) == 0))
	reaches_stack
	expect <<-EOF
		SELECT SUM(packets), SUM(bytes) FROM answer SAME AS VALUES ($(scaled 1000000), 64 * $(scaled 1000000));
		SELECT MIN(quality IN ('exact', 'short')) FROM answer;
	EOF
}

@test "tags are counted, and the port's settings come back after an exit and after SIGKILL" {
	with_gro
	query near -i lab1 --mirror 'SELECT vlan, SUM(len) AS bytes FROM packets GROUP BY 1'
	is_set_up
	send --packets 10 --vlan 7 --size 100
	stop
	is_as_in before
	expect <<<'SELECT vlan, bytes FROM answer SAME AS VALUES (7, 1000)'
	query near -i lab1 --mirror "$COUNT"
	is_set_up
	disown -a
	kill -KILL -- "-${PIDS[answer]}"
	wait_for is_as_in before
	wait_for runs_nothing near
}

@test "the loader restores the settings at a detach, and at a change of options" {
	with_gro
	loader attach lab1 --mirror
	loader attach lab1 --mirror
	is_set_up
	shows lab1 'attached,in,mirror,yes,"native XDP, mirror",$'
	loader attach lab1 -Q in --mode xdp
	run ! is_promiscuous
	near ethtool -k lab1 | grep -q '^rx-vlan-offload: on'
	loader attach lab1 --mirror
	loader detach lab1
	is_as_in before
	(($(pins | grep -c ^hook-) == 0))
}

# refused_while PATTERN IP_COMMAND UNDOING_COMMAND
refused_while() {
	ip_on near <<<"$2"
	refused 1 "$1.*would discard" "$PKTQL" -i lab1 --mirror "$COUNT"
	refused 1 "$1.*would discard" "$LOAD" attach lab1 --mirror
	ip_on near <<<"$3"
	is_as_in before
}

@test "a port that the host uses is refused, and left as it was" {
	loader prepare
	ip_on near <<<'link add labbridge type bridge'
	refused_while 'has the address 198.19.0.2' 'address add 198.19.0.2/24 dev lab1' 'address flush dev lab1'
	refused_while 'has the address 2001:db8::2' 'address add 2001:db8::2/64 dev lab1' 'address flush dev lab1'
	refused_while 'carries the route to 0.0.0.0/0' 'route add default dev lab1' 'route delete default'
	refused_while 'carries the route to 2001:db8::/32' 'route add 2001:db8::/32 via fe80::1 dev lab1 table 7' 'route delete 2001:db8::/32 table 7'
	refused_while 'is a member of labbridge' 'link set lab1 master labbridge' 'link set lab1 nomaster'
	refused_while 'has labmv stacked on it' 'link add labmv link lab1 type macvlan' 'link delete labmv'
	refused 3 'bridge driver has no native XDP.*--promisc in place of --mirror' "$LOAD" attach labbridge --mirror
	refused 2 'only receives' "$PKTQL" -i lab1 --mirror -Q out "$COUNT"
	refused 2 'native XDP' "$LOAD" attach lab1 --mirror --mode tc
	refused 2 "not 'any'" "$PKTQL" -i any --mirror "$COUNT"
	ip_on near <<<$'address add fe80::2/64 dev lab1\naddress add 169.254.0.2/16 dev lab1'
	loader attach lab1 --mirror
	loader detach lab1
	ip_on near <<<"link add labmv link lab1 netns $LAB-far type macvlan"
	refused 1 'stacked on it, perhaps in another network namespace' "$LOAD" attach lab1 --mirror
}

@test "discarding stops for good when the port gains an address, and counting goes on" {
	query near -i lab1 --mirror "$COUNT WHERE udp"
	is_discarded
	ip_on near <<<'address add 198.19.0.2/24 dev lab1'
	wait_for grep -q 'no longer discarded, as it has the address' answer.err
	wait_for reaches_stack
	ip_on near <<<'address flush dev lab1'
	sleep 1.2
	reaches_stack
	stop
	expect <<<"SELECT n, quality FROM answer SAME AS SELECT COUNT(*), 'exact' FROM sent"
}

@test "the daemon discards only while it runs, and while the port has no master" {
	loader attach lab1 --mirror
	reaches_stack
	start_unprivileged
	is_discarded
	wait_for has_counted 1
	kill_daemon
	wait_for reaches_stack
	start_unprivileged
	is_discarded
	ip_on near <<<$'link add labbridge type bridge\nlink set lab1 master labbridge'
	wait_for logged 'no longer discarded'
	refused 1 'is a member of labbridge' "$LOAD" attach lab1 --mirror
	shows lab1 attached
	ip_on near <<<'link set lab1 nomaster'
	reaches_stack
}

@test "a query at tc behind a mirror says that it cannot see" {
	loader attach lab1 --mirror
	start_unprivileged
	query near -i lab1 "$COUNT"
	send --packets 10
	stop
	grep -q "another pktql's --mirror can discard" answer.err
	expect <<<"SELECT n, quality FROM answer SAME AS VALUES (0, 'partial')"
}

@test "discarding stops when the port gains a route" {
	query near -i lab1 --mirror "$COUNT"
	is_discarded
	ip_on near <<<'route add 198.18.0.0/16 dev lab1'
	wait_for grep -q 'no longer discarded, as it carries the route to 198.18.0.0/16' answer.err
	wait_for reaches_stack
}

@test "a mirror that comes and goes unseen leaves a query at tc partial" {
	query near -i lab1 "$COUNT"
	signal STOP
	start mirror near "$PKTQL" -o csv -i lab1 --mirror "$COUNT"
	send --packets 10
	stop mirror
	signal CONT
	stop
	expect <<<"SELECT n, quality FROM answer UNION ALL SELECT n, quality FROM mirror SAME AS VALUES (0, 'partial'), (10, 'exact')"
}

@test "a query that is held up stops discarding, counts on, and says so" {
	query near -i lab1 --mirror "$COUNT"
	is_discarded
	signal STOP
	wait_for reaches_stack
	sleep 0.1
	signal CONT
	wait_for grep -q 'frames of lab1 were counted but not discarded' answer.err
	is_discarded
	stop
	expect <<<"SELECT n, quality FROM answer SAME AS SELECT COUNT(*), 'exact' FROM sent"
}
