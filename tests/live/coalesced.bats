#!/usr/bin/env bats
# Buffers whose segments the kernel does not count for us, and what they do to a sample's bound.

load daemon

TOTALS='SELECT COUNT(*) AS n, SUM(len) AS bytes, COUNT(*) FILTER (WHERE psh) AS pushes FROM packets'

add_tap() {
	ip_on near <<-EOF
		tuntap add labtap mode tap vnet_hdr
		link set labtap addrgenmode none mtu ${1:-1500}
		link set labtap up
	EOF
}

# receive COUNT PAYLOAD [SEGMENT_SIZE]
receive() {
	near python3 "$BATS_TEST_DIRNAME/tap.py" "$@"
}

# also NAME QUERY
also() {
	start "$1" near "$PKTQL" -o csv -i labtap -Q in "$2"
}

# 14,700 bytes are ten segments of 1,460 and one of 100, each behind 54 bytes of headers.
@test "coalesced TCP is estimated from the MTU, by every kind of query that it can touch" {
	local name

	add_tap
	also answer "$TOTALS"
	also rows 'SELECT len, psh FROM packets'
	also sampled "$TOTALS SAMPLE 1 IN 1000000"
	also joined 'SELECT SUM(n) AS n FROM (SELECT src_ip, COUNT(*) AS n FROM packets GROUP BY 1)'
	also sketch 'CREATE SYNOPSIS s ON packets (src_ip) USING COUNTING(10); SELECT src_ip, COUNT(*) AS n FROM s GROUP BY 1'
	also udp "$TOTALS WHERE udp"
	also syns "$TOTALS WHERE syn"
	receive 2 14700
	for name in answer rows sampled joined sketch udp syns; do
		stop "$name"
	done
	expect <<-EOF
		SELECT n, bytes, pushes, quality, error FROM answer SAME AS VALUES (22, 2 * (14700 + 11 * 54), 2, 'estimated', NULL);
		SELECT len, quality, COUNT(*) FROM rows GROUP BY 1, 2 SAME AS VALUES (1514, 'estimated', 20), (154, 'estimated', 2);
		SELECT quality != 'exact' AND error IS NULL FROM sampled;
		SELECT n = 22 AND quality IN ('estimated', 'partial') AND error IS NULL FROM joined;
		SELECT n = 22 AND quality IN ('estimated', 'partial') AND error IS NULL FROM sketch;
		SELECT n, quality FROM udp UNION ALL SELECT n, quality FROM syns SAME AS VALUES (0, 'exact'), (0, 'exact');
	EOF
}

@test "only the windows that hold it are estimated, also in the daemon after a kill" {
	add_tap
	near pktql-load attach labtap -Q in
	start_daemon
	pktql add windows "$TOTALS [TUMBLE 200ms]"
	wait_for has_stored windows $(($(now) + 200))
	kill_daemon
	receive 1 14700
	sleep 0.5
	receive 3 1460
	start_daemon
	wait_for has_stored windows "$(now)"
	collect windows
	expect <<<"SELECT quality, SUM(n) FROM windows WHERE n > 0 GROUP BY 1 SAME AS VALUES ('estimated', 11), ('exact', 3)"
}

@test "frames within a jumbo MTU, and super-packets with a segment size, stay exact" {
	add_tap 9000
	also answer "$TOTALS"
	receive 2 8960
	receive 1 14700 1460
	stop
	expect <<<"SELECT n, bytes, quality FROM answer SAME AS VALUES (13, 2 * 9014 + 14700 + 11 * 54, 'exact')"
}

# At 95% the bound is at least 2 ln(40) times the most that one draw can add: see docs/accuracy.md.
@test "a sample's bound allows for a super-packet that has no count of segments" {
	add_tap
	also answer 'SELECT COUNT(*) AS n FROM packets SAMPLE 1 IN 10 WHERE len < 100'
	receive 1000 10
	receive 1 60000 100
	stop
	expect <<<'SELECT n * error > 7.37 * 10 * 600 FROM answer'
}

@test "a sample's bound allows for every buffer of an XDP frame" {
	lab_pair
	ip_on far <<<'link set lab0 mtu 9000'
	ip_on near <<<'link set lab1 mtu 9000'
	query_at xdp 'SELECT SUM(len) AS bytes FROM packets SAMPLE 1 IN 10 WHERE ether_type = 0x800'
	send --packets 1000
	send --packets 1 --size 9014 --ipv6
	stop
	expect <<<'SELECT bytes * error > 7.37 * 10 * 9014 FROM answer'
}
