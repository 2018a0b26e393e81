#!/usr/bin/env bats
# IPFIX from the daemon's store, to collectors on the test host's loopback.

load daemon

serve_with_loopback() {
	serve
	ip_on near <<<'link set lo up'
}

# The usual query, with shorter windows.
add_flows() {
	pktql export ipfix --print-query | sed s/5s/250ms/ | pktql add quick -f -
	pktql add clock 'SELECT COUNT(*) FROM packets [TUMBLE 250ms]'
}

# collector NAME ARGUMENT...
collector() {
	start "$1" near python3 "$BATS_TEST_DIRNAME/collect.py" "${@:2}"
}

exporter() {
	launch exporter pktql export ipfix --position position "$@"
}

has_said() {
	grep -qs "$1" exporter.err
}

# has_passed FIELD TIME: of the exporter's position.
has_passed() {
	(($(awk -v field="$1" '$1 == field { print $2 }' position) / 1000000 > $2))
}

await_exporter() {
	wait_for has_passed time "$(now)"
}

has_collected() {
	(($(cat got-*.csv | awk -F, '{ sum += $6 } END { print sum }') >= $1))
}

trickles_until_collected() {
	has_collected "$1" && return
	send --seed 2 --packets 1 --ipv6
	sleep 0.1
	false
}

@test "with only a daemon, it registers its query, and nfcapd gets what was sent" {
	local sent

	serve_with_loopback
	collector got nfcapd
	exporter "$(cut -d' ' -f2 got.err)"
	wait_for has_said exporting
	has_said "registered the query 'ipfix'"
	send --mixed --packets "$(scaled 5000)" --flows 300
	sent=$(now)
	pktql rm ipfix
	wait_for has_passed time "$sent"
	stop exporter
	stop got
	expect <<-EOF
		SELECT src_ip, dst_ip, proto, SUM(packets), SUM(ip_bytes) FROM got GROUP BY 1, 2, 3
		SAME AS SELECT src_ip, dst_ip, proto, COUNT(*), SUM(len - 14) FROM sent GROUP BY 1, 2, 3;
	EOF
}

@test "an absent collector, a kill of the exporter and a collector's restart lose and double nothing" {
	local idle=2s # no flow may end between the two collectors

	[[ ! ${PKTQL_EMULATED:-} ]] || idle=10s
	serve_with_loopback
	add_flows
	exporter --tcp 127.0.0.1:4739 quick --idle $idle
	wait_for has_said 'wait in the store'
	send --seed 1 --packets 300 --flows 100
	wait_for has_answered clock "$(now)"
	collector got-1 tcp 4739
	# The cache is never empty, so that some of what is played again has been sent.
	wait_for trickles_until_collected 300
	signal TERM got-1
	ends_with 143 got-1
	send --seed 3 --packets 200 --flows 50 --ipv6
	await_exporter
	signal KILL exporter
	ends_with 137 exporter
	exporter --tcp 127.0.0.1:4739 quick --idle $idle
	collector got-2 tcp 4739
	wait_for has_collected "$(cat sent-*.csv | grep -vc src_ip)"
	stop exporter
	expect <<-EOF
		SELECT $FLOW, SUM(packets), SUM(ip_bytes) FROM got GROUP BY $FLOW
		SAME AS SELECT $FLOW, COUNT(*), SUM(len - 14) FROM sent GROUP BY $FLOW;
		SELECT DISTINCT ingress, rate FROM got SAME AS SELECT $(on near cat /sys/class/net/lab1/ifindex), 1;
	EOF
}

@test "a backlog is sent whole although the query is replaced within a window, and the collector forgets templates" {
	local seed=0 change removed

	serve_with_loopback
	for change in s/5s/1h/ 's/5s/1h/; s/SELECT/SELECT vlan,/' s/5s/250ms/; do
		pktql export ipfix --print-query | sed "$change" >query
		pktql add flow -f query
		send --seed $((++seed)) --packets 100 --flows 10
		((seed == 3)) || pktql rm flow
	done
	run -2 pktql export ipfix 127.0.0.1:4739 flow -f <(sed s/250ms/1s/ query) -d 1s
	[[ $output == *"pktql rm flow"* ]]
	run -2 pktql export ipfix 127.0.0.1:4739 doubled -f <(sed 's/SELECT/SELECT port,/' query) -d 1s
	[[ $output == *twice* ]]
	exporter --tcp 127.0.0.1:4739 flow -f query --from -1h -d 100ms
	ends_with 5 exporter
	collector got-1 udp 4739
	pktql rm flow
	removed=$(now)
	exporter 127.0.0.1:4739 flow
	wait_for has_collected 200
	pktql add flow -f query
	send --seed 4 --packets 100 --flows 10
	wait_for has_passed origin "$removed" # the last window of the one before may end later than now
	await_exporter
	stop exporter
	wait_for has_collected 400
	expect <<-EOF
		SELECT $FLOW, SUM(packets), SUM(ip_bytes) FROM got GROUP BY $FLOW
		SAME AS SELECT $FLOW, COUNT(*), SUM(len - 14) FROM sent GROUP BY $FLOW;
	EOF
}

@test "a collector that takes nothing does not hold up the daemon, and packets under other keep the totals right" {
	local packets

	packets=$(scaled 200000)
	printf 'max_memory = 16M\nshed_above = never\n' >etc/pktqld.conf
	serve_with_loopback
	on near sysctl -qw net.ipv4.tcp_wmem='4096 4096 4096' net.ipv4.tcp_rmem='4096 4096 4096'
	add_flows
	collector got-1 tcp 4739
	signal STOP got-1
	exporter --tcp 127.0.0.1:4739 quick --max-flows 1
	wait_for has_said exporting
	# A daemon that runs would keep up with a sender that is short of CPU, and nothing would go under other.
	signal STOP daemon
	blast --flood 1000 --packets "$packets"
	signal CONT daemon
	wait_for has_answered clock $(($(now) + 250))
	((packets < 2000)) || run ! has_passed time $(($(now) - 250))
	signal CONT got-1
	await_exporter
	stop exporter
	wait_for has_collected "$packets"
	expect <<-EOF
		SELECT SUM(packets), SUM(ip_bytes) FROM got SAME AS SELECT $packets, 50 * $packets;
		SELECT COUNT(*) > 0 OR ${PKTQL_TEST_SCALE:-1} > 1 FROM got WHERE src_ip = '0.0.0.0' AND proto = 255;
	EOF
}

@test "a query that counts both ends through a view is refused by its stored columns" {
	serve_with_loopback
	pktql add 'CREATE VIEW ends AS SELECT host, dst_ip, COUNT(*) AS n FROM packets [TUMBLE 1s] GROUP BY ALL'
	pktql add twice 'SELECT host AS src_ip, dst_ip, SUM(n) AS packets, SUM(n) AS ip_bytes FROM ends GROUP BY ALL'
	collector got nfcapd
	run -2 on near pktql export ipfix -d 20s --position position "$(cut -d' ' -f2 got.err)" twice
	[[ $output == *'host or port'* ]]
}
