#!/usr/bin/env bats
# The input log: how little is written, and that a replay neither loses nor repeats anything.

load daemon

ask_store() {
	sqlite3 -readonly state/store.db "$1"
}

# All that it has passed to write(), which is no less than what reaches a disk.
written() {
	awk '$1 == "wchar:" { print $2 }' "/proc/${PIDS[daemon]}/io"
}

# writes_at_most KIB_A_SECOND COMMAND...
writes_at_most() {
	local before began rate

	before=$(written) began=$(now)
	"${@:2}"
	wait_for has_stored c_top_talkers $(($(now) - 1000))
	rate=$((($(written) - before) * 1000 / 1024 / ($(now) - began)))
	echo "$rate KiB/s"
	((rate <= $1))
}

@test "the cookbook writes little, in steady traffic and in a flood" {
	add_cookbook
	serve
	blast --packets 5000 --flows 5000
	wait_for has_stored c_top_talkers $(($(now) - 1000))
	writes_at_most 300 blast --packets 8000 --flows 5000 --rate 2000
	writes_at_most 2048 blast --packets "$(scaled 100000)" --flood 100000 --rate "$(scaled 25000)"
}

# The position of a query's saved state, as stored.
position_of() {
	ask_store "SELECT hex(bytes) FROM pieces WHERE piece = -9223372036854775807 + 3
		AND query = (SELECT max(id) FROM queries WHERE name = '$1')"
}

@test "a replay announces no row or event again, and the state carries on" {
	local saved

	serve
	pktql add clock 'SELECT COUNT(*) FROM packets [TUMBLE 100ms]'
	pktql add fresh 'ISTREAM(SELECT DISTINCT src_ip FROM packets)'
	pktql add each 'SELECT src_ip, len FROM packets'
	pktql add hosts 'SELECT src_ip, iface, COUNT(*) AS n, MIN(len) AS least FROM packets GROUP BY 1, 2'
	pktql add 'CREATE ALERT seen AS SELECT src_ip, COUNT(*) AS n FROM packets GROUP BY 1 HAVING n > 0'
	saved=$(position_of hosts)
	for flows in 10 20 30; do
		send --seed "$flows" --packets 300 --flows "$flows" --max-size 900
		wait_for has_stored clock $(($(now) + 1000))
		kill_daemon
		start_daemon
	done
	[[ $(position_of hosts) == "$saved" ]]
	collect fresh each hosts seen
	expect <<-EOF
		SELECT src_ip, COUNT(*) FROM fresh GROUP BY 1 SAME AS SELECT DISTINCT src_ip, 1 FROM sent;
		SELECT src_ip, len, COUNT(*) FROM each GROUP BY 1, 2 SAME AS SELECT src_ip, len, COUNT(*) FROM sent GROUP BY 1, 2;
		SELECT src_ip, iface, n, least FROM hosts WHERE window_end = (SELECT MAX(window_end) FROM hosts)
		SAME AS SELECT src_ip, 'lab1', COUNT(*), MIN(len) FROM sent GROUP BY 1;
		SELECT COUNT(*), COUNT(DISTINCT src_ip), MIN(id), MAX(id) FROM seen SAME AS SELECT 30, 30, 1, 30;
	EOF
}

log_is_cut() {
	(($(ask_store 'SELECT min(piece) FROM pieces WHERE query = 0 AND piece > 0') > $1))
}

@test "the log is cut once it outgrows the state, and a clean stop leaves none of it" {
	local first

	echo 'max_history = 1M' >etc/pktqld.conf
	serve
	pktql add 'CREATE STREAM s (k INT, note TEXT)'
	pktql add sums 'SELECT COUNT(*) AS n, SUM(k) AS total FROM s'
	first=$(ask_store 'SELECT max(piece) FROM pieces WHERE query = 0')
	pktql feed s < <(echo k,note && awk 'BEGIN { for (k = 1; k <= 20000; k++) printf "%d,x%x\n", k, rand() * 2 ^ 31 }')
	wait_for log_is_cut "$first"
	pktql feed s <<<$'k,note\n5,last'
	kill_daemon
	start_daemon
	stop daemon
	(($(ask_store 'SELECT sum(length(bytes)) FROM pieces WHERE query = 0') < 100))
	start_daemon
	collect sums
	expect <<<'SELECT n, total FROM sums ORDER BY window_end DESC LIMIT 1 SAME AS SELECT 20001, 200010005'
}

# damage_log SQL N: does that to the Nth string before the last. A total then starts anew, and says so.
damage_log() {
	serve
	pktql add clock 'SELECT COUNT(*) FROM packets [TUMBLE 100ms]'
	pktql add total 'SELECT COUNT(*) AS n FROM packets'
	blast --packets 100
	wait_for has_stored clock $(($(now) + 500))
	kill_daemon
	sqlite3 state/store.db "$1 WHERE query = 0 AND piece = (SELECT max(piece) - $2 FROM pieces WHERE query = 0)"
	start_daemon
	logged 'total has stopped: the log of its input is damaged'
	blast --packets 7
	collect total
	expect <<<"SELECT n, quality FROM total ORDER BY window_end DESC LIMIT 1 SAME AS SELECT 7, 'short'"
}

@test "a log that lacks its last string is not replayed" { damage_log 'DELETE FROM pieces' 0; }
@test "nor is one with a damaged string in the middle" { damage_log 'UPDATE pieces SET bytes = zeroblob(length(bytes))' 2; }

@test "a replay with less memory than the first run had announces nothing twice, and passes nothing off as exact" {
	serve
	pktql add clock 'SELECT COUNT(*) FROM packets [TUMBLE 100ms]'
	pktql add fresh "ISTREAM(SELECT DISTINCT $FLOW FROM packets)"
	pktql add counted "SELECT COUNT(*) AS n FROM (SELECT DISTINCT $FLOW FROM packets)"
	blast --packets 100000 --flows 100000 --rate 100000
	wait_for has_stored clock $(($(now) + 1000))
	kill_daemon
	echo 'max_memory = 16M' >etc/pktqld.conf
	start_daemon
	blast --packets 100000 --flows 100000 --rate 50000
	wait_for has_stored clock $(($(now) + 1000))
	collect fresh counted
	expect <<-EOF
		SELECT COUNT(*), MAX(times) FROM (SELECT COUNT(*) AS times FROM fresh WHERE src_ip IS NOT NULL GROUP BY $FLOW)
		SAME AS SELECT 100000, 1;
		SELECT n = 100000 OR quality = 'partial' FROM counted ORDER BY window_end DESC LIMIT 1;
	EOF
}

@test "packets that are replayed with a table that has changed since make their total partial" {
	printf 'prefix,owner\n198.18.0.0/16,before\n' >etc/owners.csv
	echo 'table.owners = owners.csv' >etc/pktqld.conf
	serve
	pktql add clock 'SELECT COUNT(*) FROM packets [TUMBLE 100ms]'
	pktql add owned 'SELECT owner, src_ip, src_port, COUNT(*) AS n, SUM(len) AS bytes
		FROM packets JOIN owners ON src_ip <<= prefix GROUP BY 1, 2, 3'
	blast --packets 8000 --flows 8000 --max-size 1400
	wait_for has_stored clock $(($(now) + 4500))
	kill_daemon
	sed -i s/before/after/ etc/owners.csv
	start_daemon
	logged 'query owned: a table changed after the daemon was killed'
	collect owned
	expect <<<"SELECT SUM(n), MIN(quality), MAX(quality) FROM owned
		WHERE window_end = (SELECT MAX(window_end) FROM owned) SAME AS SELECT 8000, 'partial', 'partial'"
}
