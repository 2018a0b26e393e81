#!/usr/bin/env bats
# A query that needs more time or memory than there is lags, gives way or is started again, and disturbs no other.

load daemon

# For n sources of one destination it looks at n * n pairs.
PEERS='SELECT a.dst_ip, COUNT(*) AS pairs FROM packets [TUMBLE 1s] a JOIN packets [TUMBLE 1s] b
	ON a.dst_ip = b.dst_ip AND a.src_ip != b.src_ip GROUP BY 1'

# within MS COMMAND...
within() {
	local began

	began=$(now)
	"${@:2}"
	echo "$* took $(($(now) - began)) ms" >&2
	[[ ${PKTQL_EMULATED:-} ]] || (($(now) - began < $1))
}

has_status_row() {
	pktql status -o csv | grep -qE "^$1,$2,"
}

# The daemon's CPU time, in clock ticks.
cpu_used() {
	awk '{ print $14 + $15 }' "/proc/${PIDS[daemon]}/stat"
}

# Over the next answer of `total`, which is about a second, the daemon uses under a quarter of a CPU.
is_resting() {
	local before began

	before=$(cpu_used) began=$(now)
	wait_for has_answered total $((began + 300))
	(((($(cpu_used) - before) * 1000 / $(getconf CLK_TCK)) * 4 < $(now) - began))
}

serve_total() {
	serve
	pktql add total 'SELECT COUNT(*) AS n FROM packets [TUMBLE 1s]'
}

expect_total() {
	collect total
	expect <<-EOF
		SELECT SUM(n) FROM total SAME AS SELECT $1;
		SELECT MIN(quality IN ('exact', 'short')), SUM(quality = 'short') <= 2 FROM total SAME AS SELECT 1, 1;
	EOF
}

# has_exact NAME COLUMN VALUE
has_exact() {
	pktql history "$1" -o json 2>/dev/null | jq -se "any(.quality == \"exact\" and .$2 == $3)" >/dev/null
}

# is_exact_again NAME COLUMN VALUE: sends from three sources, and looks for a window with that answer.
is_exact_again() {
	blast --packets 3 --flows 3
	has_exact "$1" "$2" "$3" || { wait_for has_answered total "$(now)" && false; }
}

is_fed_after() {
	[[ $(tail -n 1 systemd.csv) > $1 ]]
}

@test "a quadratic join holds up no request, query or watchdog, also after a restart, and rm ends it" {
	lab_pair
	attach
	launch systemd python3 -c 'import socket, time
server = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
server.bind("notify")
while True:
    if b"WATCHDOG=1" in server.recv(999):
        print(time.time_ns() // 1000000, flush=True)'
	wait_for test -S notify
	NOTIFY_SOCKET=$PWD/notify start_daemon
	pktql add total 'SELECT COUNT(*) AS n FROM packets [TUMBLE 1s]'
	pktql add peers "$PEERS"
	blast --packets 100000 --flood 100000
	wait_for has_status_row behind peers
	within 1000 pktql status
	within 2500 wait_for has_stored total "$(now)"
	within 2500 wait_for is_fed_after "$(now)"
	kill_daemon
	NOTIFY_SOCKET=$PWD/notify within 5000 start_daemon
	wait_for has_status_row behind peers
	within 2500 timeout 20 pktql show peers
	within 2500 wait_for is_fed_after "$(now)"
	within 1000 pktql rm peers
	is_resting
	pktql history peers 2>&1 | grep 'gap: '
	expect_total 100000
}

@test "a query that stays behind gives way, says so, and is exact again by itself" {
	serve_total
	pktql add peers "$PEERS"
	launch follower pktql tail peers
	blast --packets 200000 --flood 200000
	wait_for logged 'query peers: it cannot keep up, as it is more than 10 s behind'
	wait_for grep -q 'cannot keep up' follower.err
	has_status_row gave_way peers
	wait_for is_exact_again peers pairs 6
	run ! logged 'has stopped'
	grep -qi partial follower.csv follower.err
}

@test "a backlog that fills its memory gives way, and the others lose nothing" {
	local rounds=0

	printf '%s\n' 'max_memory = 64M' 'shed_above = never' >etc/pktqld.conf
	serve_total
	pktql add peers "$PEERS"
	until logged 'query peers: it cannot keep up, as its backlog has filled'; do
		((++rounds <= 20))
		blast --packets 200000 --flood 200000 --rate 200000
	done
	expect_total $((200000 * rounds))
}

@test "a one-off query ends as soon as its client has gone" {
	serve_total
	launch client pktql "$PEERS"
	wait_for grep -q listening client.err
	blast --packets 100000 --flood 100000
	wait_for has_status_row behind ''
	signal KILL client
	ends_with 137 client
	is_resting
	run ! has_status_row query ''
	expect_total 100000
}

@test "a join with a table of ranges keeps up" {
	awk 'BEGIN { print "first,last,country"; for (k = 0; k < 65536; k++)
		printf "198.18.%d.%d,198.18.%d.%d,C%d\n", k / 256, k % 256, k / 256, k % 256, k % 200 }' >etc/geo.csv
	echo 'table.geo = geo.csv' >etc/pktqld.conf
	serve_total
	pktql add places 'SELECT country, COUNT(*) AS n FROM packets [TUMBLE 1s] JOIN geo ON src_ip BETWEEN first AND last GROUP BY 1'
	blast --packets 2000 --flows 2000
	within 1000 pktql status
	wait_for has_stored places 0
	wait_for has_stored total $(($(now) + 1000))
	collect places
	expect <<<"SELECT SUM(n), SUM(quality NOT IN ('exact', 'short')) FROM places SAME AS SELECT 2000, 0"
	expect_total 2000
}

@test "a join whose pairs, or a ROWS window whose partitions, do not fit gives way and carries on" {
	echo 'max_memory = 64M' >etc/pktqld.conf
	serve_total
	pktql add pairs 'SELECT a.src_ip AS x, b.src_ip AS y, COUNT(*) AS n FROM packets [TUMBLE 1s] a
		JOIN packets [TUMBLE 1s] b ON a.dst_ip = b.dst_ip GROUP BY 1, 2 ORDER BY n DESC LIMIT 5'
	launch follower pktql tail pairs
	blast --packets 1800 --flows 1800
	wait_for grep -qi partial follower.csv follower.err
	wait_for is_exact_again pairs n 1
	pktql rm pairs
	pktql add last 'SELECT src_ip, AVG(len) FROM packets [PARTITION BY src_ip ROWS 100] GROUP BY 1
		ORDER BY 2 DESC LIMIT 1 OUTPUT EVERY 1s'
	launch watcher pktql tail last
	blast --packets 400000 --flood 400000 --rate 150000
	wait_for grep -qi partial watcher.csv watcher.err
	run ! logged 'has stopped'
	pktql status
}

@test "a query that fails as it runs is started again by itself, and the time between is a gap" {
	serve_total
	pktql add 'CREATE STREAM s (v INT)'
	pktql add sums 'SELECT SUM(v) AS n FROM s [TUMBLE 1s]'
	run -5 pktql feed s <<<$'v\n9223372036854775807\n1'
	wait_for logged 'query sums has stopped'
	run -5 pktql status
	[[ $output == *'it starts again in'* ]]
	wait_for pktql status
	wait_for has_answered sums $(($(now) + 1000))
	pktql feed s <<<$'v\n7'
	wait_for has_exact sums n 7
	pktql history sums 2>&1 | grep 'the query had failed'
	run ! logged 'sums has ended'
}

@test "an answer that does not fit in memory is partial, and its query goes on" {
	echo 'max_memory = 16M' >etc/pktqld.conf
	serve_total
	pktql add wide "SELECT src_ip, '$(printf %02000d 0)' AS note, COUNT(*) AS n FROM packets [TUMBLE 1s] GROUP BY 1"
	blast --packets 4000 --flows 4000
	wait_for logged 'query wide: an answer does not fit'
	wait_for is_exact_again wide n 1
	run -5 pktql history wide --strict
	run ! logged 'has stopped'
}

# Each source sends once in a window, so n sources have n * (n - 1) pairs.
@test "a query that is killed while it is behind answers each window once, and exactly" {
	serve_total
	pktql add peers "$PEERS"
	pktql add sources 'SELECT COUNT(DISTINCT src_ip) AS n FROM packets [TUMBLE 1s]'
	blast --packets 4096 --flows 4096
	wait_for has_stored total "$(now)"
	kill_daemon
	start_daemon
	wait_for is_exact_again peers pairs 6
	collect peers sources
	expect <<<"SELECT window_end, pairs FROM peers WHERE quality IN ('exact', 'short')
		SAME AS SELECT window_end, n * (n - 1) FROM sources WHERE n > 1"
}

@test "show gives the latest answer of a query that is behind, also after a kill" {
	serve_total
	pktql add peers "$PEERS"
	wait_for is_exact_again peers pairs 6
	blast --packets 100000 --flood 100000
	wait_for has_status_row behind peers
	wait_for has_stored total "$(now)"
	pktql show peers -o csv >before.csv
	kill_daemon
	start_daemon
	timeout 20 pktql show peers -o csv >after.csv 2>after.err
	cmp before.csv after.csv
	run ! grep 'no answer' after.err
}

# The kill comes between the commit that follows the notice and the next one.
@test "a query that is killed as it gives way carries on, and leaves no gap" {
	serve_total
	pktql add peers "$PEERS"
	blast --packets 200000 --flood 200000
	wait_for logged 'query peers: .*started afresh'
	kill_daemon
	start_daemon
	wait_for has_stored total "$(now)"
	run ! logged 'has stopped|has ended'
	run -0 pktql history peers
	[[ $output != *'had failed'* ]]
}

# On a slow machine it may give way instead, and then says so.
has_caught_up() {
	[[ $(pktql history "$1" -o json) ]] || logged 'cannot keep up'
}

# On a fast one it never falls that far behind.
is_far_behind() {
	has_status_row behind "$1,[3-9]" || has_caught_up "$1"
}

# Each fed row is compared with all of t, and matches once. The rows come in two bursts between two switches, so at the
# kill those of the first are in an answer that is still open.
@test "a query of plain rows that is killed while it is behind loses none" {
	{ echo k && seq 11000; } >etc/t.csv
	echo 'table.t = t.csv' >etc/pktqld.conf
	serve_total
	pktql add 'CREATE STREAM s (id INT, v INT)'
	pktql add slow 'SELECT s.id FROM s JOIN t ON s.v + t.k = 7 AND (s.v * t.k) % 2 = 0'
	wait_for has_stored total "$(now)"
	launch feeder sh -c '{ echo id,v; seq -f %g,0 0 8999; sleep 0.4; seq -f %g,0 9000 17999; } | pktql feed s'
	wait_for is_far_behind slow
	wait_for has_stored total "$(now)"
	kill_daemon
	start_daemon
	wait_for has_caught_up slow
	logged 'cannot keep up' || pktql history slow -o json | jq -se 'map(.id) | sort == [range(length)]'
}

@test "-d and a signal end a one-off query on an interface whose join cannot keep up" {
	lab_pair
	query near -i lab1 -Q in -d 2s "$PEERS"
	blast --packets 100000 --flood 100000
	ends_with 5
	grep 'stopped before' answer.err
	query near -i lab1 -Q in "$PEERS"
	blast --packets 100000 --flood 100000
	signal INT
	ends_with 5
}
