#!/usr/bin/env bats
# Interfaces that show the same frames, `any`, and interfaces that are not there.

load unprivileged

UDP='SELECT iface, direction, COUNT(*) AS n FROM packets WHERE udp GROUP BY 1, 2'

add_bridge() {
	ip_on near <<-EOF
		link add labbridge type bridge mcast_snooping 0
		link set labbridge addrgenmode none
		link set labbridge up promisc on
	EOF
}

@test "a one-off query refuses two interfaces that show the same frames, and names the one to keep" {
	add_bridge
	ip_on near <<-EOF
		link set lab1 master labbridge
		link add labmacvlan link labbridge type macvlan
		link add labifb type ifb
		link add laba type veth peer name labb
	EOF
	refused 1 'lab1 is a member of labbridge.*watch lab1, and not labbridge' pktql -i labbridge -i lab1 "$UDP"
	refused 1 'labmacvlan is stacked on lab1.*watch lab1' pktql -i lab1 -i labmacvlan "$UDP"
	refused 1 'labifb is an ifb.*watch lab1' pktql -i lab1 -i labifb "$UDP"
	refused 1 'is the other end of' pktql -i laba -i labb "$UDP"
	ip_on near <<<'link set laba master labbridge'
	refused 1 'labbridge is joined by a veth to labb.*watch labb' pktql -i labbridge -i labb "$UDP"
	near pktql -i laba -i labb -Q in -d 1ms "$UDP"
}

@test "the loader attaches only the one to keep, in one command or two" {
	add_bridge
	ip_on near <<<'link set lab1 master labbridge'
	run -1 loader attach labbridge lab1
	[[ $output == *'watch lab1, and not labbridge'* ]]
	shows lab1 attached
	refused 1 'watch lab1, and not labbridge' "$LOAD" attach labbridge
	run ! shows labbridge ''
	start_unprivileged
	send --packets 100
	wait_for has_counted 100
}

@test "stacking that comes later is counted once, and what was counted twice is not exact" {
	add_bridge
	loader attach lab1 labbridge -Q in
	start_unprivileged
	add_windows
	pktql add names "SELECT COUNT(*) AS n FROM packets [TUMBLE 200ms] WHERE iface = 'labbridge'"
	signal STOP daemon
	ip_on near <<<'link set lab1 master labbridge'
	burst 100 100
	signal CONT daemon
	settle
	send --packets 7
	settle
	shows labbridge 'left out,.*only lab1 is watched'
	has_quality names short
	ip_on near <<<'link set lab1 nomaster'
	wait_for shows labbridge attached
	wait_for has_quality names exact
	collect windows
	expect <<-EOF
		SELECT SUM(n) FROM windows GROUP BY quality HAVING SUM(n) > 0 AND quality IN ('exact', 'partial')
		SAME AS VALUES (7), (200);
	EOF
}

@test "a bridge that is left out keeps the windows short while it has other members" {
	lab_link near lab2 wire lab3
	add_bridge
	loader attach lab1 labbridge -Q in
	start_unprivileged
	add_windows
	ip_on near <<<$'link set lab2 master labbridge\nlink set lab1 master labbridge'
	wait_for shows labbridge 'left out'
	pktql add later 'SELECT COUNT(*) AS n FROM packets [TUMBLE 200ms]'
	wait_for has_stored later $(($(now) + 600))
	has_quality later short
	loader attach lab2 -Q in
	settle
}

@test "loopback counts each packet once" {
	ip_on near <<<'link set lo up'
	query near -i lo "$UDP"
	start sent near "$PKTQL" -o csv -i lo -Q out "$UDP"
	on near bash -c 'for i in 1 2 3; do printf 12345 >/dev/udp/127.0.0.1/9; done'
	stop
	stop sent
	expect <<-EOF
		SELECT iface, direction, n FROM answer SAME AS VALUES ('lo', 'in', 3);
		SELECT iface, direction, n FROM sent SAME AS VALUES ('lo', 'out', 3);
	EOF
}

has_left_ifb() {
	(($(on near cat /sys/class/net/labifb/statistics/tx_packets) == $1))
}

@test "what passes through an ifb counts once, in both directions" {
	local side

	ip_on near <<<$'link add labifb type ifb\nlink set labifb addrgenmode none\nlink set labifb up'
	near tc qdisc add dev lab1 clsact
	for side in ingress egress; do
		near tc filter add dev lab1 "$side" u32 match u32 0 0 action mirred egress redirect dev labifb
	done
	query near -i any "$UDP"
	send --packets 10
	send_from near --veth lab1 --packets 20
	wait_for has_left_ifb 30
	wait_for is_delivered
	stop
	expect <<<"SELECT iface, direction, n, quality FROM answer SAME AS VALUES ('lab1', 'in', 10, 'exact'), ('lab1', 'out', 20, 'exact')"
}

@test "any counts every interface once, also those that come later" {
	add_bridge
	ip_on near <<-EOF
		link set lo up
		link set lab1 master labbridge
		link add labmacvlan link labbridge type macvlan
		link add labvx type vxlan id 1 dstport 4789
	EOF
	query near -i any -Q in "$UDP"
	grep -q "leaves out labbridge" answer.err
	grep -q "leaves out labvx: labvx is a tunnel" answer.err
	lab_link near lab2 wire lab3
	sleep 1.2 # a query looks at least once a second
	send --packets 10
	send_from wire --veth lab3 --packets 30
	on near bash -c 'printf 12345 >/dev/udp/127.0.0.1/9'
	ip_on near <<<'link delete lab2'
	stop
	expect <<<"SELECT iface, n, quality FROM answer SAME AS VALUES ('lab1', 10, 'exact'), ('lab2', 30, 'exact'), ('lo', 1, 'exact')"
}

@test "under any the daemon stays exact as interfaces come and go, unless one carried packets before it was hooked" {
	loader attach any -Q in
	start_unprivileged
	add_windows
	began=$(now)
	lab_link near lab2 wire lab3
	wait_for shows lab2 attached
	send_from wire --veth lab3 --packets 30
	ip_on near <<<'link delete lab2'
	settle
	ended=$(now)
	signal STOP daemon
	lab_link near lab2 wire lab3
	missed=$(now)
	send_from wire --veth lab3 --packets 5
	ip_on near <<<'link delete lab2'
	signal CONT daemon
	settle
	kill_daemon
	lab_link near lab2 wire lab3
	missed_again=$(now)
	send_from wire --veth lab3 --packets 5
	ip_on near <<<'link delete lab2'
	start_unprivileged
	settle
	collect windows
	expect <<-EOF
		SELECT SUM(n) = 30 AND MIN(quality = 'exact') FROM windows WHERE window_end > $began AND window_end < $ended;
		SELECT quality FROM windows WHERE window_start <= $missed AND window_end > $missed SAME AS VALUES ('short');
		SELECT quality FROM windows WHERE window_start <= $missed_again AND window_end > $missed_again SAME AS VALUES ('short');
	EOF
}

@test "a name wins over any, and detaching any leaves nothing" {
	add_bridge
	ip_on near <<<'link set lab1 master labbridge'
	loader attach any
	shows lab1 attached
	shows labbridge 'left out'
	refused 1 "lab1 comes with 'any'" "$LOAD" detach lab1
	loader attach labbridge
	shows lab1 'left out'
	loader detach labbridge
	shows lab1 attached
	loader attach any -Q out
	shows lab1 'attached,out,auto,no,[a-z]* egress,'
	refused 2 "not 'any'" "$LOAD" attach any --mode xdp
	loader detach any
	run ! shows lo ''
	(($(pins | grep -c ^hook-) == 0))
	ip_on near <<<'link set lab1 nomaster'
	is_as_in before
}

@test "an interface that has been deleted leaves the windows and alerts of the others exact" {
	lab_link near lab2 wire lab3
	loader attach lab1 lab2
	start_unprivileged
	add_windows
	pktql add 'CREATE ALERT busy AS SELECT COUNT(*) AS n FROM packets [TUMBLE 200ms] HAVING n > 0'
	ip_on near <<<'link delete lab2'
	settle
	send --packets 7
	wait_for has_resolved
	collect windows
	expect <<<"SELECT SUM(n) = 7 FROM windows WHERE quality = 'exact'"
}

has_resolved() {
	pktql alerts busy -o csv | grep -q ,resolved,
}

@test "stacking that begins and ends unseen leaves the answer partial" {
	add_bridge
	query near -i lab1 -i labbridge -Q in 'SELECT COUNT(*) AS n FROM packets WHERE udp'
	signal STOP
	ip_on near <<<'link set lab1 master labbridge'
	send --packets 100
	ip_on near <<<'link set lab1 nomaster'
	signal CONT
	stop
	expect <<<"SELECT n, quality FROM answer SAME AS VALUES (200, 'partial')"
}

@test "an interface that has a watched name only for a moment leaves its windows short" {
	lab_link near lab2 wire lab3
	loader attach lab1 lab9 --allow-missing
	start_unprivileged
	add_windows
	signal STOP daemon
	ip_on near <<<$'link set lab2 down\nlink set lab2 name lab9\nlink set lab9 up'
	named=$(now)
	ip_on near <<<$'link set lab9 down\nlink set lab9 name lab2'
	signal CONT daemon
	settle
	collect windows
	expect <<<"SELECT quality FROM windows WHERE window_start <= $named AND window_end > $named SAME AS VALUES ('short')"
}

@test "an interface that cannot be attached leaves exact the queries that rule it out" {
	loader attach lab1 -Q in
	loader attach lab3 -Q in --allow-missing --mode xdp
	start_unprivileged
	# veth refuses XDP with fewer receive queues than its peer sends on.
	ip_on far <<<"link add lab2 numtxqueues 4 type veth peer name lab3 numrxqueues 1 netns $LAB-near"
	wait_for logged 'lab3 cannot be watched'
	pktql add windows "SELECT COUNT(*) AS n FROM packets [TUMBLE 200ms] WHERE udp AND (iface = 'lab1' OR iface LIKE 'eth%')"
	pktql add either "SELECT COUNT(*) AS n FROM packets [TUMBLE 200ms] WHERE udp OR iface = 'lab1'"
	settle
	settle
	has_quality either short
}

@test "a thousand devices that come at once neither end a query nor fill the list of any" {
	local i

	query near -i lab1 -Q in "$UDP"
	start every near "$PKTQL" -o csv -i any -Q in "$UDP"
	for ((i = 0; i < $(scaled 1100); i++)); do
		echo "link add labmv$i link lab1 type macvlan"
	done | ip_on near
	send --packets 10
	stop
	stop every
	expect <<<"SELECT n, quality FROM answer UNION ALL SELECT n, quality FROM every SAME AS VALUES (10, 'exact'), (10, 'exact')"
}
