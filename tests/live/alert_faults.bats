#!/usr/bin/env bats
# Alerts when things go wrong: the store cannot be written, history expires, or an alert cannot see.

load scrape

# A group fires while its rows add up to more than 0, so a test says when it fires and resolves.
LEVEL='CREATE ALERT level AS SELECT k, SUM(v) AS n FROM s GROUP BY k HAVING n > 0'

serve_level() {
	serve_metrics "$@"
	pktql add 'CREATE STREAM s (k TEXT, v INT)'
	pktql add "$LEVEL"
}

# feed K,V...
feed() {
	printf '%s\n' k,v "$@" | pktql feed s
}

# summary [FILE]: of the events' JSON, on one line.
summary() {
	jq -sr 'map([.id, .state, .k // .blind_alert, .cause // empty] | join(":")) | join(" ")' "$@"
}

# are_delivered SUMMARY
are_delivered() {
	[[ -e delivered && $(summary delivered) == "$1" ]]
}

are_firing() {
	[[ $(pktql alerts --firing -o json 2>/dev/null | summary) == "$1" ]]
}

are_listed() {
	[[ $(pktql alerts -o json | summary) == "$1" ]]
}

deliver() {
	launch courier pktql alerts --follow --exec 'cat >>delivered' "$@"
}

is_storing() {
	pktql status -o csv | grep -q ',storing$'
}

fill_disk() {
	run ! dd if=/dev/zero of=state/filler bs=4k
	# A commit that fails gives the log's space back.
	launch filler sh -c 'while :; do dd if=/dev/zero bs=4k 2>/dev/null >>state/filler; sleep 0.02; done'
}

free_disk() {
	signal TERM filler
	ends_with 143 filler
	rm state/filler
	wait_for is_storing
}

@test "events are delivered while the disk is full, outlast a kill, and are stored once there is room" {
	mkdir state
	mount -t tmpfs -o size=4M tmpfs state
	serve_level
	deliver --position state/position
	feed old,1
	wait_for are_delivered 1:firing:old
	fill_disk
	wait_for logged 'disk is full'
	run -5 pktql status
	[[ $output == *'nothing is being stored'* ]]
	feed new,1 || (($? == 5))
	wait_for are_delivered '1:firing:old 2:firing:new'
	feed old,-1 || (($? == 5))
	wait_for are_delivered '1:firing:old 2:firing:new 3:resolved:old'
	are_firing 2:firing:new
	grep -q 'delivery goes on' courier.err
	kill_daemon
	are_firing 2:firing:new
	start_daemon
	# The rows that were fed meanwhile are gone, so `old` is over 0 again.
	wait_for are_delivered '1:firing:old 2:firing:new 3:resolved:old 4:firing:old'
	free_disk
	wait_for grep -qx 'id 4' state/position
	pktql history level -o json | diff delivered -
}

has_lines() {
	(($(wc -l <"$1") == $2))
}

@test "a noisy alert on a full disk holds up no other, and what it has waiting comes later or is said to be lost" {
	mkdir state
	mount -t tmpfs -o size=16M tmpfs state
	serve_level
	pktql add 'CREATE STREAM t (k TEXT)'
	pktql add 'CREATE ALERT noisy AS SELECT k, COUNT(*) AS n FROM t GROUP BY k'
	deliver --position position level
	launch all pktql alerts --follow -o json
	fill_disk
	wait_for logged 'disk is full'
	(echo k && seq -f %0200g 2000) | pktql feed t || (($? == 5))
	wait_for grep -q 'the others go ahead' all.err
	feed a,1 || (($? == 5))
	wait_for are_delivered 2001:firing:a
	wait_for has_lines all.csv 1
	free_disk
	wait_for has_lines all.csv 2001
	[[ $(jq .id all.csv | sort -n) == "$(seq 2001)" ]]
	run ! grep lost all.err courier.err
	run ! grep -aq noisy state/store.db-events

	fill_disk
	wait_for eval '! is_storing'
	(echo k && seq -f %0200g 2001 4000) | pktql feed t || (($? == 5))
	wait_for eval 'pktql alerts 2>&1 | grep -q "go ahead"'
	kill_daemon
	start_daemon
	wait_for has_causes noisy:lost
}

@test "with a damaged store on a full disk, new events are listed and delivered" {
	mkdir state
	mount -t tmpfs -o size=4M tmpfs state
	serve_level
	stop daemon
	sqlite3 state/store.db 'PRAGMA wal_checkpoint(TRUNCATE)'
	dd if=/dev/zero of=state/store.db bs=4096 count=1 conv=notrunc
	fill_disk
	start_daemon
	deliver --position position
	feed a,1 || (($? == 5))
	wait_for are_delivered 1:firing:a
	run -1 --separate-stderr pktql alerts -o json
	[[ $(summary <<<"$output") == 1:firing:a ]]
	free_disk
	feed a,-1
	wait_for are_delivered '1:firing:a 2:resolved:a'
}

@test "deleting a history with the daemon stopped takes its events out of the event file" {
	mkdir state
	mount -t tmpfs -o size=4M tmpfs state
	serve_level
	pktql add "${LEVEL/level/other}"
	fill_disk
	wait_for logged 'disk is full'
	feed a,1 || (($? == 5))
	wait_for has_groups 2
	kill_daemon
	signal TERM filler
	ends_with 143 filler
	rm state/filler
	pktql history level --delete
	run ! grep -aq level state/store.db-events
	[[ $(pktql alerts -o json | jq -r .alert) == other ]]
}

@test "groups that were firing when the saved state was lost still resolve, or the loss is told" {
	serve
	pktql add 'CREATE STREAM s (k TEXT, v INT)'
	pktql add 'CREATE ALERT level AS SELECT k, SUM(v) AS n FROM s [RANGE 2s] GROUP BY k HAVING n > 0'
	feed a,1
	wait_for are_firing 1:firing:a
	stop daemon
	sqlite3 state/store.db 'DELETE FROM pieces'
	start_daemon
	wait_for are_listed '1:firing:a 2:resolved:a'
	feed b,1
	wait_for are_firing 3:firing:b
	stop daemon
	sqlite3 state/store.db 'DELETE FROM pieces; UPDATE answers SET block = zeroblob(length(block))'
	start_daemon
	wait_for has_causes level:lost
}

@test "the time that an alert has been blind adds up across restarts, and a failure on top of it pages again" {
	local restarted

	serve_level 'max_memory = 32M'
	feed $(seq -f '%0200g,1' 3500)
	for _ in 1 2 3; do
		sleep 4
		kill_daemon
		start_daemon
	done
	restarted=$(now)
	wait_for has_causes level:memory
	(($(now) - restarted < 8000))
	run feed b,9223372036854775807 b,1
	wait_for has_causes level:failed
}

lock_store() {
	launch locker python3 -c 'import signal, sqlite3
store = sqlite3.connect("state/store.db", timeout=60)
store.execute("BEGIN IMMEDIATE")
signal.pause()'
	wait_for logged 'nothing is being stored|wait in memory'
}

@test "an event file that is removed is made anew, with the events that wait" {
	serve_level
	lock_store
	feed a,1 || (($? == 5))
	wait_for are_listed 1:firing:a
	rm state/store.db-events
	wait_for are_listed 1:firing:a
}

@test "events are delivered while the store is locked, and then stored once" {
	serve_level
	deliver --position position
	lock_store
	feed a,1 || (($? == 5))
	wait_for are_delivered 1:firing:a
	signal TERM locker
	wait_for is_storing
	feed a,-1
	wait_for are_delivered '1:firing:a 2:resolved:a'
	pktql history level -o json | diff delivered -
}

has_no_history() {
	[[ -z $(pktql history level -o json 2>/dev/null) ]]
}

@test "a group stays listed as firing, with its own event, when its history has expired" {
	serve_level 'max_history_age = 2s'
	feed a,5 b,1
	wait_for shows 'pktql_monitor_alert_firing{alert="level"} 2'
	feed a,1 b,-1
	wait_for shows 'pktql_monitor_alert_firing{alert="level"} 1'
	wait_for has_no_history
	stop daemon
	[[ $(pktql alerts --firing -o json | jq -c '[.k, .n, .id > 0]') == '["a",5,true]' ]]
	# Without its firing list, as in a checkpoint of version 1, only the group is known.
	sqlite3 state/store.db 'DELETE FROM pieces WHERE piece < -9223372036854775807 + 2'
	start_daemon
	[[ $(pktql alerts --firing -o json | jq -c '[.k, .n, .id, .ts]') == '["a",6,null,null]' ]]
	pktql alerts --firing | grep k=a
	feed a,-6
	wait_for are_firing ''
}

@test "an alert whose query fails pages its own receivers, and resolves its groups once it runs again" {
	serve_level
	deliver --position position level
	feed a,1
	wait_for are_delivered 1:firing:a
	shows 'pktql_monitor_alert_blind{alert="level"} 0'
	run feed b,9223372036854775807 b,1
	wait_for are_delivered '1:firing:a 2:firing:level:failed'
	jq -se '.[1] | .alert == "monitor" and (.detail | test("overflow"))' delivered
	run -5 pktql status
	[[ $output == *'it is blind'*'the query level has failed'* ]]
	shows 'pktql_monitor_alert_blind{alert="level"} 1'
	shows 'pktql_monitor_alert_firing{alert="level"} 1'
	promtool check metrics <scrape.txt
	are_firing '1:firing:a 2:firing:level:failed'
	kill_daemon
	start_daemon
	wait_for are_delivered '1:firing:a 2:firing:level:failed 3:resolved:level:failed'
	are_firing 1:firing:a
	feed a,1 c,1
	wait_for are_firing '1:firing:a 4:firing:c'
	pktql status
}

@test "an alert's file that does not compile at start-up pages once, until it is mended" {
	echo 'CREATE ALERT typo AS SELECT COUNT(*) FORM packets [TUMBLE 1s]' >etc/queries.d/typo.cql
	serve
	wait_for are_firing 1:firing:typo:failed
	run -5 pktql status
	stop daemon
	start_daemon
	are_firing 1:firing:typo:failed
	echo 'CREATE ALERT typo AS SELECT COUNT(*) AS n FROM packets [TUMBLE 1s] HAVING n > 99' >etc/queries.d/typo.cql
	pktql reload
	[[ $(pktql alerts -o json | summary) == '1:firing:typo:failed 2:resolved:typo:failed' ]]
	pktql status
}

@test "an alert that was blind is not listed so for ever once the saved state has been lost" {
	echo 'CREATE ALERT typo AS' >etc/queries.d/typo.cql
	serve
	wait_for are_firing 1:firing:typo:failed
	stop daemon
	rm etc/queries.d/typo.cql
	sqlite3 state/store.db 'DELETE FROM pieces'
	start_daemon
	wait_for are_firing ''
}

has_groups() {
	(($(pktql alerts --firing -o json | wc -l) == $1))
}

has_causes() {
	[[ $(pktql alerts --firing monitor -o json | jq -sr 'map(.blind_alert + ":" + .cause) | sort | join(" ")') == "$1" ]]
}

@test "no interface, or too many groups, makes an alert blind after a while, and a moment of either does not" {
	local detached

	serve_level 'max_memory = 32M'
	pktql add 'CREATE ALERT flood AS SELECT dst_ip, pps FROM packets [TUMBLE 250ms] GROUP BY 1 HAVING pps > 1000'
	pktql add 'CREATE ALERT removed AS SELECT COUNT(*) AS n FROM packets [TUMBLE 1s] HAVING n > 1000'
	near pktql-load detach lab1
	attach
	detached=$(now)
	near pktql-load detach lab1
	feed $(seq -f '%0200g,1' 3500)
	pktql status
	wait_for has_causes 'flood:unwatched level:memory removed:unwatched'
	(($(date -d "$(pktql alerts monitor -o json | jq -sr '.[0].ts')" +%s%3N) >= detached + 9000))
	run -5 pktql status
	attach
	pktql rm removed
	feed $(seq -f '%0200g,-1' 3500)
	wait_for has_causes ''
	(($(pktql alerts monitor -o json | wc -l) == 6))
	pktql status
}

@test "an alert whose windows stay short is blind, and one that has only had a gap is not" {
	serve_level
	pktql add 'CREATE ALERT total AS SELECT k, SUM(v) AS n FROM s GROUP BY k HAVING n > -5'
	feed a,1
	wait_for has_groups 2
	stop daemon
	# As after a reboot: the time in between is a gap, which windows with no start never lose.
	near pktql-load detach --all
	sqlite3 state/store.db 'UPDATE marks SET generation = generation + 1'
	attach
	start_daemon
	feed a,-1
	wait_for has_causes level:short
	has_groups 3
}

state_of_store() {
	sqlite3 -readonly state/store.db 'SELECT query, piece, hex(bytes) FROM pieces ORDER BY id'
}

@test "state of a newer checkpoint version is refused by name, and left as it is" {
	# Version 99, and its checksum on a little-endian machine.
	local newer=6300000000000000328aab05127022b7 before

	serve_level
	feed a,1
	stop daemon
	sqlite3 state/store.db "UPDATE pieces SET bytes = x'$newer' WHERE piece = -9223372036854775807 - 1"
	before=$(state_of_store)
	launch_daemon
	ends_with 1 daemon
	logged 'state of level has checkpoint version 99, from a newer pktql'
	[[ $(state_of_store) == "$before" ]]
	sqlite3 state/store.db 'DELETE FROM pieces'
	start_daemon
	pktql status
}
