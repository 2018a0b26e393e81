#!/usr/bin/env bats
# The exit status of a feed whose rows stop a query.

load daemon

TOO_MUCH=$'v\n9223372036854775807\n1'

declare_stream() {
	lab_pair
	start_daemon
	pktql add 'CREATE STREAM s (v INT)'
}

has_failed() {
	pktql ls | grep -q "^ *$1 .*failed"
}

@test "a feed waits for the tick that works out its rows, and names the query that they stop" {
	local query

	declare_stream
	pktql add 'CREATE VIEW thrice AS SELECT MAX(v) * 3 AS n FROM s [TUMBLE 250ms]'
	for query in 'SELECT SUM(v) FROM s' 'SELECT MAX(v) + 1 FROM s [TUMBLE 2s]' 'SELECT n FROM thrice' \
		'SELECT MAX(n) * 2 FROM (SELECT MAX(v) AS n FROM s [TUMBLE 250ms]) [TUMBLE 1s]'; do
		pktql add reader "$query"
		run -5 pktql feed s <<<"$TOO_MUCH"
		[[ $output == *'reader, which reads them, has failed'*overflow* ]]
		has_failed reader
		pktql rm reader
	done
	pktql feed s <<<"$TOO_MUCH"
}

@test "a sum that overflows in a long window is reported at once, until later rows bring it back" {
	declare_stream
	pktql add daily 'SELECT SUM(v) FROM s [TUMBLE 1000d]'
	run -5 pktql feed s <<<"$TOO_MUCH"
	[[ $output == *'daily, which reads them, will fail when its window ends'*overflow* ]]
	pktql feed s <<<$'v\n-1'
}

@test "a query that failed and was restarted during a feed is reported by that feed alone" {
	declare_stream
	pktql add total 'SELECT SUM(v) FROM s'
	mkfifo rows
	launch feeder pktql feed s rows
	exec 7>rows
	echo "$TOO_MUCH" >&7
	wait_for has_failed total
	pktql reload
	exec 7>&-
	ends_with 5 feeder
	grep 'total, which read them, failed meanwhile.*overflow' feeder.err
	pktql feed s <<<$'v\n1'
}

@test "a one-off query that the rows stop counts too" {
	declare_stream
	launch once pktql -o csv 'SELECT MAX(v) + 1 FROM s [TUMBLE 250ms]'
	wait_for grep -qs listening once.err
	run -5 pktql feed s <<<"$TOO_MUCH"
	[[ $output == *'a one-off query'*overflow* ]]
	ends_with 1 once
}
