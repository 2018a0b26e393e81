#!/usr/bin/env bats
# How the daemon lends its pool of memory during a flood.

load daemon

# flood_pool [NAME:QUERY]...: among five queries that keep a flood's sources, each of which could fill half of the pool.
# The first has a start on the others, and can give nothing back.
flood_pool() {
	local i sources='SELECT src_ip, COUNT(*) AS n FROM packets [RANGE UNBOUNDED] GROUP BY 1 ORDER BY n DESC'

	printf '%s\n' 'max_memory = 64M' 'shed_above = never' >etc/pktqld.conf
	serve
	pktql add sliding 'SELECT COUNT(*) AS n, COUNT(DISTINCT src_ip) FROM packets [RANGE 10m SLIDE 1s]'
	blast --seed 2 --flood 150000 --packets 150000 --rate 60000
	for i in 1 2 3 4; do
		pktql add "hog$i" "$sources LIMIT $i OUTPUT EVERY 1s"
	done
	for i in "$@"; do
		pktql add "${i%%:*}" "${i#*:}"
	done
	blast --flood 150000 --packets 150000 --rate 80000
	wait_for has_answered sliding "$(now)"
}

@test "a flood leaves memory for a ROWS window, a fed stream and a wavelet" {
	flood_pool 'events:CREATE STREAM events (size INT)' \
		'sizes:CREATE SYNOPSIS sizes ON events [TUMBLE 1s] (size) USING WAVELET(16)' \
		'fed:SELECT COUNT(DISTINCT size) AS n FROM events [RANGE 10m SLIDE 1s]' \
		'recent:SELECT COUNT(DISTINCT src_ip) AS n FROM (SELECT src_ip FROM packets WHERE len = 200) [ROWS 6000]'
	blast --size 200 --flows 6000 --packets 6000 --rate 20000
	pktql feed events < <(echo size && seq 0 5 30000)
	wait_for has_answered sliding $(($(now) + 1000))
	run ! logged 'has stopped'
	collect fed
	expect <<<'SELECT MAX(n) FROM fed SAME AS SELECT 6001'
}

@test "a query that comes after a flood gets its part of the pool, and all outlast a restart" {
	flood_pool
	pktql add late "SELECT $FLOW, COUNT(*) AS n FROM packets [TUMBLE 1h] GROUP BY $FLOW"
	blast --flows 4000 --packets 4000 --rate 20000
	wait_for has_stored sliding "$(now)"
	kill_daemon
	start_daemon
	run ! logged 'has stopped'
	collect late sliding
	expect <<-EOF
		SELECT COUNT(*), SUM(quality IN ('exact', 'short')) FROM late SAME AS SELECT 4000, 4000;
		SELECT SUM(n) FROM sliding WHERE window_end = (SELECT MAX(window_end) FROM sliding) SAME AS SELECT 304000;
	EOF
}

# They take more than a quarter of the query's memory in its scan, and would not fit above it with a group each.
@test "a query that is alone counts a target's sources in most of its memory, also across a restart" {
	printf '%s\n' 'max_memory = 64M' 'shed_above = never' >etc/pktqld.conf
	serve
	pktql add targets 'SELECT dst_ip, COUNT(DISTINCT src_ip) AS n, pps, bps FROM packets [TUMBLE 1h]
		WHERE src_ip IN 10.0.0.0/8 GROUP BY dst_ip ORDER BY n DESC'
	pktql add clock 'SELECT COUNT(*) FROM packets [TUMBLE 100ms]'
	blast --flood 20000 --packets 20000 --rate 40000
	wait_for has_stored clock "$(now)"
	kill_daemon
	start_daemon
	collect targets
	expect <<<"SELECT SUM(n), SUM(quality NOT IN ('exact', 'short')) FROM targets SAME AS SELECT 18000, 0"
}

state_used() {
	pktql status -o json | jq 'select(.kind == "memory" and .name == "state") | .value'
}

@test "beside the cookbook, totals stay exact while the pool has room" {
	add_cookbook
	serve
	pktql add totals "SELECT $FLOW, COUNT(*) AS n FROM packets GROUP BY $FLOW"
	blast --packets 130000 --flows 130000 --rate "$(scaled 40000)"
	collect totals
	expect <<<"SELECT COUNT(*), SUM(quality NOT IN ('exact', 'short')) FROM totals
		WHERE window_end = (SELECT MAX(window_end) FROM totals) SAME AS SELECT 130000, 0"
}

@test "one query may fill most of the pool, and never more than all of it" {
	local used most=0

	printf '%s\n' 'max_memory = 64M' 'shed_above = never' >etc/pktqld.conf
	serve
	pktql add sources 'SELECT src_ip, COUNT(*) AS n FROM packets GROUP BY 1 ORDER BY n DESC LIMIT 1'
	for seed in {1..12}; do
		blast --seed "$seed" --packets 100000 --flood 100000 --rate 300000
		used=$(state_used)
		((used <= most)) || most=$used
	done
	echo "at most $most bytes of a pool of 33.75 MiB"
	((most > 17 << 20 && most <= 35389440))
}

# scan_in_flood MAX_MEMORY
scan_in_flood() {
	local flood

	echo "max_memory = $1" >etc/pktqld.conf
	echo "CREATE ALERT scan AS $(pktql examples port-scan | sed 's/TUMBLE 10s/TUMBLE 3s/')" >etc/queries.d/scan.cql
	serve
	blast --packets "$(scaled 200000)" --flood 200000 --rate "$(scaled 50000)" 3>&- &
	flood=$!
	wait_for has_answered c_top_talkers $(($(now) + 1000))
	on far python3 "$BATS_TEST_DIRNAME/port_scan.py"
	wait "$flood"
	wait_for logged 'alert scan is firing: src_ip=198.18.255.1 '
	run ! logged 'has stopped'
}

@test "a port scan during a flood fires its alert, beside the cookbook" {
	add_cookbook
	scan_in_flood 512M
}

@test "and so it does when the pool is full" {
	add_cookbook
	scan_in_flood 96M
}
