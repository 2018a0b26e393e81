#!/usr/bin/env bats
# Joins, views, DISTINCT and ROWS over live packets, one-off and in the daemon, against what was sent.

load daemon

declare -gA QUERIES=(
	[sizes]='SELECT src_ip, COUNT(DISTINCT len) AS n, PERCENTILE(len, 1) AS most FROM packets GROUP BY src_ip'
	[paired]='SELECT src_ip, n, bytes FROM (SELECT src_ip, COUNT(*) AS n FROM packets [TUMBLE 1s] GROUP BY 1) counts
		JOIN (SELECT src_ip, SUM(len) AS bytes FROM packets [TUMBLE 1s] WHERE len > 0 GROUP BY 1) sums USING (src_ip)'
	[flowing]="SELECT $FLOW, packets AS n, bytes FROM flows"
	[owned]='SELECT owner, COUNT(*) AS n, SUM(len) AS bytes FROM packets [TUMBLE 1s] JOIN owners ON src_ip = address
		GROUP BY owner'
	[newest]='SELECT COUNT(*) AS n, SUM(len) AS bytes FROM packets [ROWS 300] OUTPUT EVERY 100 ROWS'
)

# Most hosts of `--flows 20` have an owner, and one has two.
write_owners() {
	{
		echo address,owner
		for host in {1..15}; do
			echo "198.18.0.$host,team$((host % 4))"
		done
		echo 198.18.0.1,guest
	} >owners.csv
}

# The daemon reads no files, so there the table is a stream that has been fed once.
add_queries() {
	write_owners
	pktql add 'CREATE STREAM owners (address IP, owner TEXT)'
	for name in "${!QUERIES[@]}"; do
		pktql add "$name" "${QUERIES[$name]}"
	done
	pktql feed owners owners.csv
	wait_for has_passed_a_tick "$(now)"
}

has_passed_a_tick() {
	(($(now) / 1000 > $1 / 1000))
}

# The last 300 packets are longer than the others, so the ROWS window shows whether it holds just those.
send_last() {
	send --packets 300 --size 1500
}

# expect_answers CONDITION: that picks the last answer of `sizes`.
expect_answers() {
	expect <<-EOF
		SELECT src_ip, n, most FROM sizes WHERE $1 SAME AS SELECT src_ip, COUNT(DISTINCT len), MAX(len) FROM sent GROUP BY 1;
		SELECT src_ip, SUM(n), SUM(bytes) FROM paired GROUP BY 1 SAME AS SELECT src_ip, COUNT(*), SUM(len) FROM sent GROUP BY 1;
		SELECT COUNT(*) = COUNT(DISTINCT window_end || src_ip) FROM paired;
		SELECT $FLOW, SUM(n), SUM(bytes) FROM flowing GROUP BY $FLOW
		SAME AS SELECT $FLOW, COUNT(*), SUM(len) FROM sent GROUP BY $FLOW;
		SELECT owner, SUM(n), SUM(bytes) FROM owned GROUP BY 1
		SAME AS SELECT owner, COUNT(*), SUM(len) FROM sent JOIN owners ON src_ip = address GROUP BY 1;
		SELECT row_number, n, bytes FROM newest ORDER BY row_number DESC LIMIT 1 SAME AS SELECT COUNT(*), 300, 300 * 1500 FROM sent;
		SELECT COUNT(*) FROM newest SAME AS SELECT 1 + (COUNT(*) + 99) / 100 FROM sent;
		SELECT MIN(n = MIN(row_number, 300)) FROM newest;
		SELECT MIN(quality IN ('exact', 'short')) FROM (SELECT quality FROM sizes UNION SELECT quality FROM paired
		UNION SELECT quality FROM flowing UNION SELECT quality FROM owned UNION SELECT quality FROM newest);
	EOF
}

expect_stored_answers() {
	send_last
	collect "${!QUERIES[@]}"
	expect_answers 'window_end = (SELECT MAX(window_end) FROM sizes)'
}

@test "COUNT(DISTINCT), a join of aggregates, flows, a table join and ROWS: one-off" {
	lab_pair
	write_owners
	for name in "${!QUERIES[@]}"; do
		start "$name" near pktql -i lab1 -Q in --max-memory 128M -o csv --table owners=owners.csv "${QUERIES[$name]}"
	done
	send --packets 2400 --rate 2000 --flows 20 --max-size 400
	send_last
	for name in "${!QUERIES[@]}"; do
		stop "$name"
	done
	expect_answers TRUE
}

@test "the same in the daemon" {
	serve
	add_queries
	send --packets 2400 --rate 2000 --flows 20 --max-size 400
	expect_stored_answers
}

@test "the same across SIGKILLs of the daemon" {
	serve
	add_queries
	flow --flows 20 --max-size 400 --packets 200 --rate 1000
	RANDOM=${PKTQL_TEST_SEED:-1}
	for _ in {1..4}; do
		sleep "$((300 + RANDOM % 900))e-3"
		kill_daemon
		start_daemon
	done
	ebb
	expect_stored_answers
}

# in_kernel ARGUMENT...: what explain says of the scans.
in_kernel() {
	pktql explain "$@" | tee -a explain.err | sed -n '/In the kernel/,/^$/p'
}

@test "aggregates stay in the kernel beneath a join and a view" {
	write_owners
	in_kernel "${QUERIES[paired]}" >lower
	grep 'keep .*COUNT(\*)' lower
	grep 'keep .*SUM(len)' lower
	in_kernel --table owners=owners.csv "${QUERIES[owned]}" >lower
	grep 'group by .*src_ip' lower
	grep 'keep .*SUM(len)' lower
	in_kernel 'CREATE VIEW long AS SELECT ts, src_ip, len FROM packets WHERE len > 1000;
		SELECT src_ip, SUM(len) FROM long [TUMBLE 1s] WHERE len < 1400 GROUP BY 1' >lower
	grep 'filter .*len > 1000' lower | grep 'len < 1400'
	grep 'keep .*SUM(len)' lower
}

@test "what overflows is partial above a subquery, and other keeps the totals above a table join" {
	local flows=300000

	lab_pair
	printf 'number,name\n17,udp\n' >protocols.csv
	start joined near pktql -i lab1 -Q in --max-memory 16M --shed-above never -o csv --table protocols=protocols.csv \
		"SELECT name, $FLOW, COUNT(*) AS n FROM packets JOIN protocols ON proto = number GROUP BY ALL"
	start nested near pktql -i lab1 -Q in --max-memory 16M --shed-above never -o csv \
		"SELECT MAX(n) AS most FROM (SELECT $FLOW, COUNT(*) AS n FROM packets GROUP BY ALL)"
	blast --packets $flows --flows $flows
	stop joined
	stop nested
	expect <<-EOF
		SELECT SUM(n) FROM joined SAME AS SELECT $flows;
		SELECT DISTINCT quality, name, src_ip IS NULL FROM joined SAME AS VALUES ('partial', 'udp', 0), ('other', NULL, 1);
		SELECT most, quality FROM nested WHERE quality != 'other' SAME AS SELECT 1, 'partial';
	EOF
}

@test "a table's groups never go to other" {
	local text='SELECT COUNT(*) AS n FROM packets
		JOIN (SELECT number, STDDEV(number) AS spread FROM numbers GROUP BY 1) grouped ON dst_port = number WHERE spread IS NULL'

	lab_pair
	{
		echo number
		seq 0 65535
	} >numbers.csv
	start answer near pktql -i lab1 -Q in --max-memory 128M -o csv --table numbers=numbers.csv "$text"
	blast --packets 1000 --flows 100
	stop
	expect <<<'SELECT n FROM answer SAME AS SELECT 1000;'
	refused 1 'does not fit in memory' pktql -i lab1 -Q in -d 1s --max-memory 8M --table numbers=numbers.csv "$text"
}

@test "a registered view serves queries, outlasts a restart, and cannot go while it is used" {
	serve
	pktql add 'CREATE VIEW long AS SELECT ts, src_ip, len FROM packets WHERE len > 300'
	echo 'CREATE VIEW hosts AS SELECT src_ip, COUNT(*) AS n FROM long [TUMBLE 1s] GROUP BY 1' >etc/queries.d/hosts.cql
	pktql reload
	pktql add total 'SELECT SUM(n) AS n FROM hosts'
	refused 2 hosts pktql rm long
	send --packets 1000 --flows 10 --max-size 600
	stop daemon
	start_daemon
	[[ $(pktql ls -o json | jq -r .name | sort | xargs) == 'hosts long total' ]]
	send --packets 1000 --flows 10 --max-size 600 --seed 2
	collect total
	expect <<<'SELECT SUM(n) FROM total SAME AS SELECT COUNT(*) FROM sent WHERE len > 300'
	rm etc/queries.d/hosts.cql
	pktql reload
	pktql rm long
	refused 2 long pktql add total 'SELECT COUNT(*) FROM long'
}

has_failed() {
	pktql ls -o csv | grep -qi "^$1,.*failed"
}

is_partial() {
	grep -q ,partial, <(pktql show "$1" -o csv)
}

@test "at the daemon's memory limit an unwindowed join and DISTINCT are partial, and the other queries go on" {
	echo 'max_memory = 32M' >etc/pktqld.conf
	serve
	pktql add total 'SELECT COUNT(*) AS n FROM packets [TUMBLE 1s]'
	pktql add 'CREATE STREAM events (id INT, note TEXT)'
	pktql add joined 'SELECT COUNT(*) FROM events a JOIN events b ON a.id = -b.id AND a.note = b.note'
	pktql add different 'SELECT COUNT(*) FROM (SELECT DISTINCT note FROM events)'
	send --packets 1000
	{
		echo id,note
		seq 200000 | awk '{ printf "%d,%0200d\n", $1, $1 }'
	} >events.csv
	pktql feed events events.csv
	wait_for is_partial joined
	wait_for is_partial different
	run ! has_failed joined
	run ! has_failed different
	send --packets 1000
	collect total
	expect <<-EOF
		SELECT SUM(n) FROM total SAME AS SELECT 2000;
		SELECT MIN(quality IN ('exact', 'short')) FROM total;
	EOF
}

@test "packets that find no room in the kernel are in other above a join to a table" {
	local flows=600000 name

	lab_pair
	printf 'number,name\n17,udp\n' >protocols.csv
	printf 'prefix,name\n0.0.0.0/0,all\n' >networks.csv
	start hashed near pktql -i lab1 -Q in --max-memory 16M --shed-above never -o csv --table t=protocols.csv \
		"SELECT name, $FLOW, COUNT(*) AS n, SUM(len) AS bytes FROM packets JOIN t ON proto = number GROUP BY ALL"
	start indexed near pktql -i lab1 -Q in --max-memory 16M --shed-above never -o csv --table t=networks.csv \
		"SELECT name, $FLOW, COUNT(*) AS n, SUM(len) AS bytes FROM packets [TUMBLE 1s] JOIN t ON src_ip <<= prefix
		GROUP BY ALL"
	signal STOP hashed
	signal STOP indexed
	blast --packets $flows --flows $flows --size 64
	for name in hashed indexed; do
		signal CONT $name
		stop $name
		expect <<<"SELECT SUM(n), SUM(bytes) FROM $name SAME AS SELECT $flows, 64 * $flows"
	done
}
