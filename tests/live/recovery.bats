#!/usr/bin/env bats
# Across a crash, a stop or a reload, every packet is in the history exactly once, and what is lost shows as a gap.

load daemon

SUMS='COUNT(*) AS n, SUM(len) AS bytes, MAX(len) AS most'

add_queries() {
	pktql add hosts "SELECT src_ip, $SUMS FROM packets [TUMBLE 1s] GROUP BY src_ip"
	pktql add total "SELECT $SUMS FROM packets [TUMBLE 1s]"
	pktql add sliding "SELECT $SUMS FROM packets [RANGE 3s SLIDE 1s]"
	pktql add landmark "SELECT src_ip, $SUMS FROM packets GROUP BY src_ip"
}

# Only the windows of `add` and `rm` may be short.
expect_nothing_lost() {
	local added=$1 ended

	ended=$(now)
	wait_for has_answered total "$ended"
	collect hosts total sliding landmark
	expect <<-EOF
		SELECT src_ip, SUM(n), SUM(bytes), MAX(most) FROM hosts GROUP BY 1
		SAME AS SELECT src_ip, COUNT(*), SUM(len), MAX(len) FROM sent GROUP BY 1;
		SELECT COUNT(*) = COUNT(DISTINCT window_start || src_ip) FROM hosts;
		SELECT SUM(n) FROM total SAME AS SELECT COUNT(*) FROM sent;
		SELECT COUNT(*), COUNT(DISTINCT window_start) FROM total
		SAME AS SELECT seconds, seconds FROM (SELECT (MAX(window_start) - MIN(window_start)) / 1000 + 1 AS seconds FROM total);
		SELECT COUNT(*) = 0 FROM total WHERE quality != 'exact' AND window_start > $added AND window_start <= $ended;
		SELECT COUNT(*) = 0 FROM sliding WHERE quality != 'exact' AND window_start > $added AND window_end <= $ended;
		SELECT window_end, n, bytes, most FROM sliding WHERE window_end BETWEEN $added AND $ended + 1000
		SAME AS SELECT a.window_end, SUM(b.n), SUM(b.bytes), MAX(b.most) FROM total a, total b
		WHERE a.window_end BETWEEN $added AND $ended + 1000 AND b.window_end BETWEEN a.window_end - 2000 AND a.window_end
		GROUP BY 1;
		SELECT src_ip, n, bytes, most FROM landmark WHERE window_end = (SELECT MAX(window_end) FROM landmark)
		SAME AS SELECT src_ip, COUNT(*), SUM(len), MAX(len) FROM sent GROUP BY 1;
		SELECT MIN(window_start IS NULL) AND COUNT(*) = COUNT(DISTINCT window_end || src_ip) FROM landmark;
	EOF
}

# survives MODE COMMAND...: runs it under traffic.
survives() {
	local added

	serve --mode "$1"
	add_queries
	added=$(now)
	flow --flows 50 --max-size 1400
	"${@:2}"
	ebb
	expect_nothing_lost "$added"
}

# pause MS: for a random time up to that.
pause() {
	sleep "$((RANDOM % $1))e-3"
}

# Some kills come while it is still starting.
ten_kills() {
	RANDOM=${PKTQL_TEST_SEED:-1}
	for _ in {1..10}; do
		pause 1100
		kill_daemon
		pause 300
		launch_daemon
	done
	wait_for pktql ls
}

@test "ten SIGKILLs at random moments lose nothing: XDP" { survives xdp ten_kills; }
@test "ten SIGKILLs at random moments lose nothing: tc" { survives tc ten_kills; }

DRAIN_STEPS=(monitor_flip monitor_wait kernel_source_merge work_slice saved_state_seal monitor_note_loads monitor_reconfigure
	writer_submit store_commit writer_collect monitor_clear table_clear ring_release)

# mortal POINT COMMAND...: runs the daemon of tests/faults/kill.c, which must die there once the file `armed` exists.
mortal() {
	echo "killing $1"
	KILL_AT=$1 PKTQLD=$PKTQL_BUILD/tests/faults/pktqld launch_daemon
	"${@:2}"
	ends_with 137 daemon
	rm armed
}

arm_when_ready() {
	wait_for is_ready_or_gone
	touch armed
}

# The next daemon is killed at the same step, while it takes up from the one before.
kills_in_the_drain() {
	pktql add quick 'SELECT COUNT(*) FROM packets [TUMBLE 100ms]' # for ten drains a second
	kill_daemon
	RANDOM=${PKTQL_TEST_SEED:-1}
	for step in "${DRAIN_STEPS[@]}"; do
		mortal "$1 $step $((1 + RANDOM % 3))" arm_when_ready
		touch armed
		mortal "$1 $step 1" true
	done
	start_daemon
}

@test "a kill before each step of the drain, and of the recovery, loses nothing" { survives xdp kills_in_the_drain before; }
@test "a kill after each step of the drain, and of the recovery, loses nothing" { survives tc kills_in_the_drain after; }

# One needs a table of its own, and the other more totals in a table that is in use.
change() {
	pktql add "own$ADDED" "SELECT ttl, COUNT(*) FROM packets [TUMBLE 1s] WHERE len > $ADDED GROUP BY 1" &&
		pktql add "more$ADDED" 'SELECT src_ip, MIN(ttl) FROM packets [TUMBLE 1s] GROUP BY 1' &&
		pktql rm "more$ADDED" && pktql rm "own$ADDED"
}

add_and_remove() {
	arm_when_ready
	until has_ended "${PIDS[daemon]}"; do
		((++ADDED < 100))
		change || wait_for has_ended "${PIDS[daemon]}"
	done
}

kills_in_a_change() {
	kill_daemon
	ADDED=0
	for point in {before,after}' bpffs_pin '{1,2} 'after bpf_map_update_elem '{1..6}; do
		mortal "$point" add_and_remove
	done
	start_daemon
}

@test "a kill while the program is being changed loses nothing of the other queries" { survives xdp kills_in_a_change; }

stops() {
	for absence in 0 2.2 0.3; do
		sleep 0.4
		stop daemon
		sleep "$absence"
		start_daemon
	done
}

@test "SIGTERM loses nothing, also when the daemon stays away for several windows" { survives xdp stops; }

reloads() {
	for port in 1 2 3; do
		echo "SELECT ttl, COUNT(*) FROM packets [TUMBLE 1s] WHERE dst_port != $port GROUP BY 1" >etc/queries.d/other.cql
		pktql reload
		sleep 0.3
		rm etc/queries.d/other.cql
		signal HUP daemon
		sleep 0.3
	done
	run -2 pktql show other
}

@test "reloads that add and remove a query lose nothing" { survives xdp reloads; }

@test "with the pins gone, as after a reboot, the history has a gap and no false zeros" {
	local down up

	serve
	add_queries
	send --packets 500 --flows 5
	wait_for has_stored total "$(now)"
	kill_daemon
	umount run/bpf
	rm -r run
	down=$(now)
	sleep 2.5
	up=$(now)
	attach
	start_daemon
	send --packets 700 --flows 7
	wait_for has_answered total "$(now)"
	collect hosts total sliding landmark
	expect <<-EOF
		SELECT COUNT(*) = 0 FROM total WHERE window_start >= $down AND window_end <= $up;
		SELECT COUNT(*) = 0 FROM total WHERE quality = 'exact' AND window_end > $down AND window_start < $up;
		SELECT COUNT(*) = 0 FROM sliding WHERE quality = 'exact' AND window_end > $down AND window_start < $up;
		SELECT SUM(n), COUNT(*) FROM total SAME AS SELECT 1200, COUNT(DISTINCT window_start) FROM total;
		SELECT src_ip, n FROM landmark WHERE window_end = (SELECT MAX(window_end) FROM landmark)
		SAME AS SELECT src_ip, COUNT(*) FROM sent GROUP BY 1;
	EOF
}

# outlasts COMMAND...: it keeps the store from being written for a while. The answers go on, and each is then either
# in the history or within a gap that the history reports.
outlasts() {
	serve
	add_queries
	launch live pktql tail total -o csv
	wait_for test -s live.csv
	flow --flows 2000
	"$@"
	ebb
	wait_for has_stored total "$(now)"
	stop live
	kill_daemon
	start_daemon
	collect total landmark
	echo window_start,window_end >gaps.csv
	pktql history total -o csv 2>&1 | sed -nE 's/.*gap: answers from (\S+) to (\S+) .*/\1,\2/p' >>gaps.csv
	expect <<-EOF
		SELECT SUM(n) FROM live SAME AS SELECT COUNT(*) FROM sent;
		SELECT COUNT(*) = 0 FROM live WHERE (window_start, n) NOT IN (SELECT window_start, n FROM total) AND NOT EXISTS
		(SELECT * FROM gaps WHERE gaps.window_start <= live.window_start AND live.window_end <= gaps.window_end);
		SELECT COUNT(*) = 0 FROM total JOIN live USING (window_start) WHERE total.n != live.n;
		SELECT COUNT(*) = COUNT(DISTINCT window_start) FROM total;
		SELECT src_ip, n FROM landmark WHERE window_end = (SELECT MAX(window_end) FROM landmark)
		SAME AS SELECT src_ip, COUNT(*) FROM sent GROUP BY 1;
	EOF
}

lock_store() {
	launch locker python3 -c 'import signal, sqlite3
store = sqlite3.connect("state/store.db", timeout=60)
store.execute("BEGIN IMMEDIATE")
print("locked", flush=True)
signal.pause()'
	wait_for grep -q locked locker.csv
	wait_for logged 'another program has locked it'
	wait_for has_answered total $(($(now) + 1000))
	signal TERM locker
}

@test "a store that another program has locked is reported, and loses no answer" {
	outlasts lock_store
	expect <<<'SELECT SUM(n) FROM total SAME AS SELECT COUNT(*) FROM sent'
}

fill_disk() {
	run ! dd if=/dev/zero of=state/filler bs=4k count=2048
	wait_for logged 'full|no space'
	pktql status | grep -iE 'full|no space'
	wait_for has_answered total $(($(now) + 1000))
	rm state/filler
}

@test "a full disk is reported and stops no answer, and what it lost is a gap" {
	mkdir state
	mount -t tmpfs -o size=4M tmpfs state
	outlasts fill_disk
	expect <<<'SELECT COUNT(*) > 0 FROM gaps'
}
