#!/usr/bin/env bats
# Other systems' events, fed to the daemon or piped beside live packets.

load daemon

IDS="CREATE STREAM ids (ts TIME PATH '@time', src IP PATH 'source/@addr', rule TEXT) ELEMENT 'alert'"
JOINED='SELECT rule, src_ip, COUNT(*) AS n FROM packets [TUMBLE 1s] JOIN ids [RANGE 1h] ON src_ip = src GROUP BY 1, 2'

# A pipe that stays open on descriptor 7, as an IDS keeps it.
open_alerts() {
	mkfifo alerts
	exec 7<>alerts
	echo '<alerts>' >&7
}

# Names the source of the first flow, by a time long past: live, a row belongs to the tick in which it arrives.
raise_alert() {
	"$TOOLS/traffic" --pcap first.pcap --packets 1
	SUSPECT=$(pktql -r first.pcap -o csv 'SELECT src_ip FROM packets' | tail -n 1)
	printf '<alert time="2020-01-01T00:00:00Z" rule="scan"><source addr="%s"/></alert>' "$SUSPECT" >&7
}

expect_suspect() {
	expect <<-EOF
		SELECT rule, src_ip, SUM(n) FROM $1 GROUP BY 1, 2
		SAME AS SELECT 'scan', src_ip, COUNT(*) FROM sent WHERE src_ip = '$SUSPECT' GROUP BY 2;
	EOF
}

@test "feed takes all three formats, and leaves out bad rows with status 5" {
	lab_pair
	start_daemon
	pktql add "$IDS"
	pktql add seen 'SELECT ts, src, rule FROM ids'
	printf 'rule;src;time\na;10.0.0.1;1\n' >alerts.txt
	pktql feed ids alerts.txt
	pktql feed ids <<<'{"ts": 2, "src": "2001:db8::1", "rule": "b"}'
	pktql feed ids - <<<'<alert time="3"><source addr="10.0.0.3"/><rule>c</rule></alert>'
	pktql feed ids </dev/null
	run -5 pktql feed ids <<<$'ts,src,rule\n4,nowhere,d\n5,,e'
	[[ $output == *'line 2, column 2 (src)'*'1 bad row'* ]]
	run -1 pktql feed ids <<<'<log><alert time="6" rule="f"/><alert'
	printf 'ts,src,rule\n7,,%0300000d\n' 0 >large.txt
	run -5 pktql feed ids large.txt
	refused 2 'idz' pktql feed idz alerts.txt
	refused 2 'seen' pktql feed seen alerts.txt
	collect seen
	expect <<-EOF
		SELECT ts, src, rule FROM seen SAME AS VALUES (1000, '10.0.0.1', 'a'), (2000, '2001:db8::1', 'b'),
			(3000, '10.0.0.3', 'c'), (5000, NULL, 'e'), (6000, NULL, 'f');
	EOF
}

@test "feeds that outrun the daemon are slowed, and every row is counted" {
	local count

	count=$(scaled 300000)
	lab_pair
	start_daemon
	pktql add 'CREATE STREAM numbers (n INT)'
	pktql add sums 'SELECT COUNT(*) AS n, SUM(n) AS total FROM numbers [TUMBLE 1s]'
	{ echo n && seq "$count"; } >numbers.txt
	launch filed pktql feed numbers numbers.txt
	{ echo n && seq "$count"; } | pktql feed numbers 3>&- &
	PIDS['piped']=$!
	signal STOP daemon
	sleep 0.5
	run ! has_ended "${PIDS[piped]}"
	signal CONT daemon
	ends_with 0 filed
	ends_with 0 piped
	collect sums
	expect <<<"SELECT SUM(n), SUM(total) FROM sums SAME AS SELECT 2 * $count, $count * ($count + 1)"
}

@test "a feed outlives its stream only if the columns stay the same" {
	declare_anew() {
		pktql rm seen
		pktql rm s
		pktql add "CREATE STREAM s ($1)"
		pktql add seen 'SELECT a, b FROM s'
	}

	lab_pair
	start_daemon
	pktql add 'CREATE STREAM s (a INT, b INT)'
	pktql add seen 'SELECT a, b FROM s'
	mkfifo rows
	exec 7<>rows
	launch feeder pktql feed s rows
	printf 'a,b\n1,2\n' >&7
	wait_for is_shown seen '*1,2,*'
	declare_anew "a INT, b INT PATH 'other'"
	echo 3,4 >&7
	wait_for is_shown seen '*3,4,*'
	declare_anew 'b INT, a INT'
	echo 5,6 >&7
	ends_with 1 feeder
	grep "'s' has been declared with other columns" feeder.err
}

@test "a feed gets its turn while others keep each of its readers busy" {
	lab_pair
	start_daemon
	pktql add 'CREATE STREAM rare (k INT)'
	for name in s{1..6}; do
		pktql add "CREATE STREAM $name (k INT)"
		pktql add "$name"_pairs "SELECT COUNT(*) FROM $name [ROWS 9] x JOIN rare [ROWS 20] y ON x.k = y.k"
	done
	pktql feed rare < <(echo k; yes 1 | head -n 20)
	for name in s{1..6}; do
		launch "$name" bash -c "exec pktql feed $name < <(echo k; yes 1 | head -n 1000000000)"
	done
	wait_for is_shown s6_pairs '*,180,*'
	timeout 60 pktql feed rare <<<$'k\n1'
}

@test "alerts from a pipe are joined to live packets" {
	lab_pair
	open_alerts
	query near -i lab1 -Q in --stream ids=alerts "$IDS; $JOINED
		UNION ALL SELECT 'raised', src, COUNT(*) FROM ids [TUMBLE 1s] GROUP BY 2"
	raise_alert
	wait_for grep -q raised answer.csv
	send --packets 3000 --flows 30
	stop
	sed -i /raised/d answer.csv
	expect_suspect answer
}

@test "alerts under feed are joined to packets in the daemon" {
	serve
	open_alerts
	pktql add "$IDS"
	pktql add joined "$JOINED"
	pktql add raised 'SELECT COUNT(*) AS n FROM ids [RANGE 1h] HAVING n > 0'
	launch feeder pktql feed ids alerts
	raise_alert
	wait_for has_answered raised 0
	send --packets 3000 --flows 30
	stop feeder
	collect joined
	expect_suspect joined
}

@test "check and explain know the daemon's definitions" {
	lab_pair
	start_daemon
	pktql add "$IDS"
	pktql add 'CREATE VIEW rules AS SELECT rule FROM ids'
	[[ $(pktql check -o csv 'SELECT * FROM rules') == $'column,type\nrule,TEXT' ]]
	pktql explain 'SELECT COUNT(*) FROM rules' | grep 'read ids'
	run -2 pktql check 'SELECT * FROM ruler'
	[[ $output == *'did you mean rules'* ]]
}

# shellcheck disable=SC2053 # the second is a pattern
is_shown() {
	[[ $(pktql show "$1" -o csv 2>&1) == $2 ]]
}

@test "a total that failed and was started again is short" {
	lab_pair
	start_daemon
	pktql add 'CREATE STREAM s (v INT)'
	pktql add total 'SELECT SUM(v * v) AS n FROM s'
	run -5 pktql feed s <<<$'v\n2\n4000000000'
	[[ $output == *'total, which reads them, has failed'*overflow* ]]
	wait_for is_shown total '*failed*'
	pktql reload
	pktql feed s <<<$'v\n3'
	wait_for is_shown total '*,9,short,0'
}

@test "the gap of a query that fails goes back to the start of its window" {
	local before

	lab_pair
	start_daemon
	pktql add 'CREATE STREAM s (v INT)'
	pktql add daily 'SELECT SUM(v * v) AS n FROM s [TUMBLE 1000d]'
	pktql feed s <<<$'v\n2'
	before=$(date +%s.%3N)
	pktql feed s <<<$'v\n3'
	run -5 pktql feed s <<<$'v\n4000000000'
	run -5 pktql history daily --strict --to "$before"
	[[ $output == *'the query had failed'* ]]
}

@test "OUTPUT EVERY keeps its place, and show its answer, through a kill" {
	lab_pair
	start_daemon
	pktql add 'CREATE STREAM s (v INT)'
	pktql add thinned 'SELECT v FROM s OUTPUT EVERY 4 ROWS'
	pktql add newest 'SELECT SUM(v) AS n FROM s [ROWS 2] OUTPUT EVERY 5 ROWS'
	pktql feed s <<<"$(echo v; seq 6)"
	wait_for is_shown newest '*5,9,*'
	pktql feed s <<<v
	kill_daemon
	start_daemon
	is_shown newest '*5,9,*'
	pktql feed s <<<"$(echo v; seq 7 9)"
	wait_for is_shown thinned $'*\n8,exact*'
	pktql feed s <<<v
	kill_daemon
	start_daemon
	collect thinned
	[[ $(cut -d, -f1 thinned.csv | xargs) == 'v 1 4 8 9' ]]
}
