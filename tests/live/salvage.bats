#!/usr/bin/env bats
# The daemon on a damaged store, and the deletion of a history. tests/unit/salvage_test.c goes through every page.
# shellcheck disable=SC2154 # run sets stderr

load daemon

TOTAL='SELECT COUNT(*) AS n FROM packets'
TENTHS='SELECT COUNT(*) AS n FROM packets [TUMBLE 100ms]'

stop_daemon() {
	signal TERM daemon
	ends_with 0 daemon
}

root_page() {
	python3 -c 'import sqlite3, sys
store = sqlite3.connect("file:state/store.db?mode=ro", uri=True)
print(store.execute("SELECT rootpage FROM sqlite_schema WHERE name = ?", sys.argv[1:]).fetchone()[0])' "$1"
}

# zero_page NUMBER
zero_page() {
	dd if=/dev/zero of=state/store.db bs=4096 seek=$(($1 - 1)) count=1 conv=notrunc status=none
}

# shows NAME 'N QUALITY'
shows() {
	[[ $(pktql show "$1" -o json | jq -r '"\(.n) \(.quality)"') == "$2" ]]
}

# sums_to 'N QUALITY': of the history of tenths, since the second in START.
sums_to() {
	[[ $(pktql -o json "SELECT SUM(n) AS n FROM tenths [SINCE $START]" 2>/dev/null | jq -r '"\(.n) \(.quality)"') == "$1" ]]
}

# A daemon whose two queries have counted 100 packets.
count_some() {
	serve
	pktql add total "$TOTAL"
	pktql add tenths "$TENTHS"
	START=$(($(date +%s) + 1))
	wait_for has_stored tenths $((START * 1000))
	send --packets 100 --flows 1
	wait_for sums_to '100 exact'
}

@test "damage to the first page, the marks or the definitions loses no packet" {
	local page sent=100

	count_some
	for page in 1 "$(root_page marks)" "$(root_page queries)"; do
		stop_daemon
		zero_page "$page"
		send --packets 10 --flows 1
		sent=$((sent + 10))
		start_daemon
		wait_for shows total "$sent exact"
		wait_for sums_to "$sent exact"
	done
	logged 'kept as .*/store.db-damaged'
	[[ -s state/store.db-damaged && -s state/store.db-damaged-older ]]
	pktql history --verify
}

@test "lost state makes a total short, and an emptied file keeps the queries" {
	count_some
	stop_daemon
	zero_page "$(root_page pieces)"
	start_daemon
	wait_for logged 'query total has lost its saved state'
	send --packets 7 --flows 1
	wait_for shows total '7 short'
	stop_daemon
	: >state/store.db
	start_daemon
	wait_for logged 'query tenths may have lost answers between'
	send --packets 5 --flows 1
	wait_for sums_to '5 short'
	pktql history tenths 2>&1 >/dev/null | grep 'gap: .*the store was damaged'
}

@test "damage that only a checksum shows keeps the file too, and a total whose definition is lost is short" {
	echo "$TOTAL" >etc/queries.d/filed.cql
	count_some
	stop_daemon
	python3 -c 'import sqlite3
with sqlite3.connect("state/store.db") as store:
    store.execute("UPDATE pieces SET bytes = zeroblob(length(bytes)) WHERE query IN (SELECT id FROM queries WHERE name = ?)", ["total"])'
	start_daemon
	wait_for logged 'kept as'
	run ! logged 'nothing was lost'
	wait_for shows total '0 short'
	shows filed '100 exact'
	stop_daemon
	zero_page "$(root_page queries)"
	rm state/store.db-queries
	start_daemon
	wait_for logged 'some definitions cannot be read'
	wait_for shows filed '0 short'
}

has_events() {
	[[ -e follower.csv ]] && (($(wc -l <follower.csv) >= $1))
}

@test "damage while it runs is salvaged, and a follower of alerts goes on with the new file" {
	count_some
	pktql add 'CREATE ALERT busy AS SELECT COUNT(*) AS n FROM packets [TUMBLE 100ms] HAVING n > 0'
	send --packets 1 --flows 1
	stop_daemon
	start_daemon
	launch follower pktql alerts --follow -o json busy
	wait_for has_events 2
	signal STOP daemon
	zero_page "$(root_page marks)"
	zero_page 1
	send --packets 1 --flows 1
	signal CONT daemon
	wait_for logged 'the store is a new file'
	wait_for has_events 4
	[[ $(jq -r .state follower.csv | xargs) == 'firing resolved firing resolved' ]]
	wait_for shows total '102 exact'
	wait_for sums_to '102 exact'
}

# Flows go to a collector, which writes got.csv.
start_exporter() {
	ip_on near <<<'link set lo up'
	pktql export ipfix --print-query | sed s/5s/250ms/ | pktql add quick -f -
	start got near python3 "$BATS_TEST_DIRNAME/collect.py" tcp 4739
	launch exporter pktql export ipfix --position position --tcp 127.0.0.1:4739 quick --idle 1s
}

has_collected() {
	(($(awk -F, '{ sum += $6 } END { print sum + 0 }' got.csv) >= $1))
}

@test "the IPFIX exporter waits for the salvage, and sends each packet once" {
	serve
	start_exporter
	send --seed 1 --packets 300 --flows 10
	wait_for has_collected 300
	stop_daemon
	zero_page 1
	wait_for grep -q 'it is damaged' exporter.err
	send --seed 2 --packets 200 --flows 10
	start_daemon
	wait_for has_collected 500
	stop exporter
	expect <<<'SELECT SUM(packets) FROM got SAME AS VALUES (500)'
}

has_logged_times() {
	(($(grep -c "$2" daemon.err) >= $1))
}

@test "files removed while it runs are put back, and followers neither miss nor repeat anything" {
	local files round=0

	count_some
	pktql add 'CREATE ALERT busy AS SELECT COUNT(*) AS n FROM packets [TUMBLE 500ms] HAVING n > 0'
	start_exporter
	launch follower pktql alerts --follow -o json busy
	wait_for grep -q exporting exporter.err
	for files in state/store.db 'state/store.db-wal state/store.db-shm' 'state/*'; do
		round=$((round + 1))
		# shellcheck disable=SC2086 # several words
		rm $files
		send --seed $round --packets 1 --flows 1
		wait_for has_logged_times $round 'the store is back'
		wait_for has_events $((2 * round))
	done
	wait_for has_collected 3
	stop exporter
	expect <<<'SELECT SUM(packets) FROM got SAME AS VALUES (3)'
	[[ $(jq -r .id follower.csv | xargs) == '1 2 3 4 5 6' && ! -s follower.err ]]
	rm state/store.db
	stop_daemon
	start_daemon
	wait_for shows total '103 exact'
	wait_for sums_to '103 exact'
}

@test "the IPFIX exporter goes on after the store has been emptied" {
	serve
	start_exporter
	send --seed 1 --packets 300 --flows 10
	wait_for has_collected 300
	signal STOP daemon
	: >state/store.db
	wait_for grep -q 'has been emptied' exporter.err
	signal CONT daemon
	wait_for logged 'the store is a new file'
	send --seed 2 --packets 200 --flows 10
	wait_for has_collected 500
	stop exporter
	expect <<<'SELECT SUM(packets) FROM got SAME AS VALUES (500)'
}

@test "an older copy of the store leaves a gap that names no cause but what is known" {
	count_some
	stop_daemon
	cp -a state backup
	start_daemon
	send --packets 5 --flows 1
	wait_for sums_to '105 exact'
	stop_daemon
	rm -r state
	mv backup state
	start_daemon
	logged 'nothing is known of .*or it is an older copy'
	wait_for shows total '100 short'
}

has_gap() {
	pktql history "$1" --verify -o json | jq -es 'any(.finding == "gap")' >/dev/null
}

@test "a query that no longer compiles gets advice that works, and a gap from its last answer on" {
	local name last

	printf '%s\n' proto,label 17,udp >etc/labels.csv
	echo 'table.labels = labels.csv' >etc/pktqld.conf
	serve
	pktql add windowed 'SELECT COUNT(*) AS n FROM packets [TUMBLE 100ms] WHERE proto IN (SELECT proto FROM labels)'
	pktql add total 'SELECT COUNT(*) AS n FROM packets WHERE proto IN (SELECT proto FROM labels)'
	pktql add plain 'SELECT len FROM packets WHERE proto IN (SELECT proto FROM labels)'
	last=$(($(date +%s%3N) + 200))
	wait_for has_stored windowed "$last"
	wait_for has_answered total "$last"
	stop_daemon
	: >etc/pktqld.conf
	start_daemon
	for name in windowed total plain; do
		refused 1 "'pktql rm' it and add a corrected query" pktql show $name
		wait_for has_gap $name
		pktql history $name --verify -o json | jq -r 'select(.finding == "gap") | .from' >starts
		(($(date -f starts +%s%3N | sort -n | head -1) > last))
	done
}

@test "with no room for a copy it counts on, touches nothing, and salvages once there is" {
	mkdir state
	mount -t tmpfs -o size=4M tmpfs state
	count_some
	stop_daemon
	zero_page 1
	cp state/store.db before
	run ! dd if=/dev/zero of=state/filler bs=64k
	launch_daemon
	wait_for logged 'cannot be salvaged yet: the disk is too full; free 1 MiB'
	send --packets 10 --flows 1
	wait_for shows total '110 exact'
	cmp state/store.db before
	rm state/filler
	wait_for sums_to '110 exact'
	cmp state/store.db-damaged before
}

@test "a removed store that there is no room to put back fails the status, and loses nothing once there is" {
	mkdir state
	mount -t tmpfs -o size=4M tmpfs state
	count_some
	signal STOP daemon # a commit that met the full disk first would lose its answers
	run ! dd if=/dev/zero of=state/filler bs=64k
	rm state/store.db
	signal CONT daemon
	wait_for logged 'cannot be put back yet.*free'
	send --packets 10 --flows 1
	wait_for shows total '110 exact'
	run ! pktql status
	[[ $output == *'cannot be put back yet'* ]]
	rm state/filler
	wait_for sums_to '110 exact'
}

@test "a history is deleted, with the daemon or without, and its bytes leave the files" {
	count_some
	pktql add words "SELECT 'secret' AS word, COUNT(*) AS n FROM packets [TUMBLE 100ms] GROUP BY 1"
	pktql add 'CREATE VIEW everything AS SELECT len FROM packets'
	send --packets 10 --flows 1
	pktql rm words
	grep -rq secret state
	refused 2 'did you mean tenths' pktql history tenthz --delete
	refused 2 'view or a stream' pktql history everything --delete
	refused 2 'takes no time' pktql history words --delete --to -1h
	refused 2 'needs the name' pktql history --delete
	pktql history words --delete
	run ! grep -r secret state
	refused 2 "no query named 'words'" pktql history words
	wait_for sums_to '110 exact'

	# A copy of the store is not the daemon's.
	stop_daemon
	cp -a state copy
	start_daemon
	pktql history tenths --delete --state-dir copy
	[[ -z $(pktql history tenths --state-dir copy -o json) ]]
	sums_to '110 exact'

	pktql history tenths --delete
	send --packets 3 --flows 1
	wait_for sums_to '3 short'
	run -5 --separate-stderr pktql history tenths --strict
	[[ $stderr == *'have expired or been deleted'* ]]
	wait_for shows total '113 exact'
}
