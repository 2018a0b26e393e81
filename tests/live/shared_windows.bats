#!/usr/bin/env bats
# ROWS windows over a fed stream, which share their rows, against SQLite over the rows that were fed.

load daemon

# Each is a window's size, and what is computed over it.
declare -gA WINDOWS=(
	[short]='7 SUM(v)' [rising]='3000 MIN(id)' [real]='5000 MAX(v / 4.0)' [long]='20000 SUM(v * id)'
	[texts]='2500 MAX(note)' [counted]='4100 COUNT(*)' [late]='6000 MIN(v) + COUNT(note)'
)

add_window() {
	pktql add "$1" "SELECT ${WINDOWS[$1]#* } AS n FROM s [ROWS ${WINDOWS[$1]%% *}] OUTPUT EVERY 1500 ROWS"
}

start_stream() {
	lab_pair
	start_daemon
	pktql add 'CREATE STREAM s (id INT, note TEXT, v INT)'
}

# feed_rows FIRST LAST: some values are NULL.
feed_rows() {
	awk -v first="$1" -v last="$2" 'BEGIN { srand(first); print "id,note,v"
		for (id = first; id <= last; id++)
			print id "," (rand() < 0.1 ? "" : "n" int(rand() * 1e6)) "," (id > 1 && rand() < 0.1 ? "" : int(rand() * 2e4) - 1e4) }' \
		>"fed-$1.csv"
	pktql feed s "fed-$1.csv"
}

# is_right NAME BEFORE LAST: it has an answer for each 1,500 of the rows between those ids, and each is right.
is_right() {
	local size=${WINDOWS[$1]%% *}

	expect <<-EOF
		SELECT COUNT(*) = COUNT(DISTINCT row_number) AND MAX(row_number) = $3 - $2
			AND SUM(row_number % 1500 = 0) = ($3 - $2) / 1500 FROM $1;
		SELECT row_number, n FROM $1 SAME AS SELECT row_number, (SELECT ${WINDOWS[$1]#* } FROM fed
			WHERE id > MAX($2, $2 + row_number - $size) AND id <= $2 + row_number) FROM $1;
	EOF
}

stored_blocks() {
	sqlite3 -readonly state/store.db 'SELECT count(DISTINCT piece) FROM pieces WHERE query = 0 AND piece < 0'
}

@test "windows of many sizes stay exact as queries come and go, through kills and restarts" {
	start_stream
	for name in short rising real long texts counted; do
		add_window "$name"
	done
	feed_rows 1 9000
	kill_daemon
	start_daemon
	add_window late
	feed_rows 9001 9001
	feed_rows 9002 14000
	stop daemon
	start_daemon
	feed_rows 14001 17000
	collect rising
	kill_daemon
	start_daemon
	feed_rows 17001 26000
	collect short real long texts counted late
	for name in short real long texts counted; do
		is_right "$name" 0 26000
	done
	is_right rising 0 17000
	is_right late 9000 26000
	run ! logged 'has stopped'
	(($(stored_blocks) == 0))
}

@test "the rows are saved once, and a query whose saved rows are damaged starts anew" {
	start_stream
	printf '%s\n' q{1..8} | xargs -P 0 -I NAME pktql add NAME 'SELECT SUM(v) FROM s [ROWS 4096]'
	add_window rising
	feed_rows 1 10240
	stop daemon
	(($(stored_blocks) == 4))
	(($(sqlite3 -readonly state/store.db 'SELECT sum(length(bytes)) FROM pieces WHERE query > 0') < 40000))
	sqlite3 state/store.db 'DELETE FROM pieces WHERE query = 0 AND piece < 0 AND (-1 - piece) % 4096 = 2'
	start_daemon
	logged 'q8 has stopped: the stored rows of its window are damaged'
	feed_rows 10241 12000
	collect rising
	is_right rising 0 12000
}
