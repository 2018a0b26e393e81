#!/usr/bin/env bats
# Busy tables of the daemon, as they come to count in a joint table, and part again.

load daemon

SUMS='COUNT(*) AS n, SUM(len) AS bytes, MIN(len) AS least'
BUSY=270000

is_joined() {
	pktql maps | grep -q "joint table of $1"
}

is_apart() {
	! is_joined "$1"
}

# With the daemon stopped one half gets all of it, however slowly it is sent.
in_one_half() {
	signal STOP daemon
	"$@"
	signal CONT daemon
}

# One IPv6 flow, which is not in the table `sent`.
make_busy() {
	blast --packets $BUSY --ipv6 --size 100
}

crowd_and_make_busy() {
	send --packets 12000 --flows 12000 --max-size 400 --cpu 0
	make_busy
}

# A half with far more keys than the joint table takes, and which it still holds at the kill.
flood_and_kill() {
	signal STOP daemon
	send --packets 36000 --flows 36000 --max-size 400 --cpu 0 --seed 2
	kill_daemon
}

@test "no packet is lost or doubled as tables join under traffic, when the joint table fills, or across a kill" {
	serve --mode xdp
	pktql add whole "SELECT src_ip, src_port, dst_ip, $SUMS FROM packets [TUMBLE 1s] GROUP BY ALL"
	pktql add small 'SELECT dst_ip, src_port, src_ip, MAX(len) AS most FROM packets [TUMBLE 2s]
		WHERE len < 200 GROUP BY ALL'
	pktql add senders "SELECT src_ip, src_port, $SUMS FROM packets [TUMBLE 1s] WHERE len % 8 > 0 GROUP BY ALL"
	flow --flows 50 --max-size 400 --packets 200 --rate 1000
	in_one_half crowd_and_make_busy
	wait_for is_joined '1, 2, 3'
	flood_and_kill
	send --packets 1000 --flows 1000 --cpu 1 --seed 3
	start_daemon
	ebb
	collect whole small senders
	expect <<-EOF
		SELECT src_ip, src_port, SUM(n), SUM(bytes), MIN(least) FROM whole WHERE src_ip LIKE '198.%' GROUP BY 1, 2
		SAME AS SELECT src_ip, src_port, COUNT(*), SUM(len), MIN(len) FROM sent GROUP BY 1, 2;
		SELECT src_ip, src_port, MAX(most) FROM small WHERE src_ip LIKE '198.%' GROUP BY 1, 2
		SAME AS SELECT src_ip, src_port, MAX(len) FROM sent WHERE len < 200 GROUP BY 1, 2;
		SELECT src_ip, src_port, SUM(n), SUM(bytes), MIN(least) FROM senders WHERE src_ip LIKE '198.%' GROUP BY 1, 2
		SAME AS SELECT src_ip, src_port, COUNT(*), SUM(len), MIN(len) FROM sent WHERE len % 8 > 0 GROUP BY 1, 2;
		SELECT SUM(n) = $BUSY FROM senders WHERE src_ip LIKE '2001:%';
		SELECT MIN(quality IN ('exact', 'short')) FROM (SELECT quality FROM whole UNION SELECT quality FROM senders);
	EOF
}

@test "narrow queries stay exact when the query that they have joined is flooded, and then part from it" {
	echo 'max_memory = 24M' >etc/pktqld.conf
	serve --mode xdp
	pktql add wide 'SELECT src_ip, dst_ip, COUNT(*) AS n FROM packets [TUMBLE 1s] GROUP BY ALL'
	pktql add known 'SELECT src_ip, dst_ip, COUNT(*) AS n FROM packets [TUMBLE 1s]
		WHERE NOT src_ip <<= 10.0.0.0/8 GROUP BY ALL'
	pktql add targets 'SELECT dst_ip, COUNT(*) AS n FROM packets [TUMBLE 1s] GROUP BY ALL'
	in_one_half make_busy
	wait_for is_joined '1, 2, 3'
	in_one_half blast --packets 200000 --flood 1 --cpu 0
	wait_for is_apart '1, 2, 3'
	collect wide known targets
	expect <<-EOF
		SELECT COUNT(*) > 0 FROM wide WHERE quality NOT IN ('exact', 'short');
		SELECT MIN(quality IN ('exact', 'short')) FROM (SELECT quality FROM known UNION SELECT quality FROM targets);
		SELECT COUNT(*) = 10 AND MIN(n) = 1999 AND MAX(n) = 2000
		FROM (SELECT SUM(n) AS n FROM known WHERE src_ip LIKE '198.18.0.%' GROUP BY src_ip);
		SELECT SUM(n) = $BUSY + 200000 FROM targets;
	EOF
}

@test "a joint table counts frames of every shape, on the fast path and off it" {
	serve --mode tc
	pktql add whole "SELECT src_ip, vlan, $SUMS FROM packets [TUMBLE 1s] GROUP BY ALL"
	pktql add tagged 'SELECT src_ip, vlan, COUNT(*) AS n FROM packets [TUMBLE 1s]
		WHERE ip_version = 6 OR vlan = 7 GROUP BY ALL'
	pktql add datagrams 'SELECT src_ip, vlan, SUM(len) AS bytes FROM packets [TUMBLE 1s] WHERE udp GROUP BY ALL'
	in_one_half make_busy
	wait_for is_joined '1, 2, 3'
	for tags in '' '--vlan 7' '--vlan 8 --vlan 7' '--vlan 7 --vlan 8 --vlan 9'; do
		# shellcheck disable=SC2086
		send_from_two_cpus 400 --mixed $tags
	done
	is_joined '1, 2, 3'
	collect whole tagged datagrams
	expect <<-EOF
		SELECT src_ip, vlan, SUM(n), SUM(bytes), MIN(least) FROM whole WHERE vlan OR src_ip NOT LIKE '2001:%' GROUP BY 1, 2
		SAME AS SELECT src_ip, vlan, COUNT(*), SUM(len), MIN(len) FROM sent WHERE vlan OR src_ip NOT LIKE '2001:%' GROUP BY 1, 2;
		SELECT SUM(n) = $BUSY + (SELECT COUNT(*) FROM sent WHERE src_ip LIKE '2001:%' OR vlan = 7) FROM tagged;
		SELECT SUM(bytes) = $BUSY * 100 + (SELECT SUM(len) FROM sent WHERE proto = 17) FROM datagrams;
		SELECT MIN(quality IN ('exact', 'short')) FROM whole;
	EOF
}
