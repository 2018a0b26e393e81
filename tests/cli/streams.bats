#!/usr/bin/env bats
# Streams and tables from CSV, JSON Lines and XML. tests/unit/rows_test.c has the many spellings of each.

load helpers

@test "every format gives the same rows: plain, in gzip, in UTF-16 and through a pipe" {
	check every_format
}

@test "a type is found from the last row of a file too" {
	{ echo n && seq 50000 && echo 0.5; } >s.csv
	[[ $(pktql --stream s=s.csv -o csv 'SELECT SUM(n) AS n FROM s') == $'n\n1250025000.5' ]]
}

@test "a column with no values suits any use" {
	printf 'ts,n,ip\n' >s.csv
	[[ $(pktql --stream s=s.csv -o csv 'SELECT COUNT(*) AS c, SUM(n) AS n FROM s WHERE ip IN 10.0.0.0/8') == $'c,n\n0,' ]]
}

# shellcheck disable=SC2154 # run sets stderr
@test "bad rows are placed, counted and left out, and make the status 5" {
	{ echo ts,n && seq -f '%g,1' 200 | sed '10~20s/,1/,one/'; } >s.csv
	run -5 --separate-stderr pktql --stream s=s.csv -o csv 'SELECT SUM(n) AS n FROM s'
	echo "$stderr"
	[[ $output == $'n\n190' && $stderr == *"s.csv, line 11, column 2 (n): 'one'"*'10 bad rows'* ]]
	(($(grep -c "'one'" <<<"$stderr") == 5))
	[[ $(pktql --stream s=s.csv -o csv 'SELECT COUNT(*) AS n FROM s') == $'n\n200' ]]
}

@test "a bad value cannot drive the terminal" {
	printf 'n\n1\n\033[2J\n3\n' >s.csv
	run -5 pktql --stream s=s.csv 'SELECT SUM(n) FROM s'
	[[ $output == *'\x1b[2J'* && $output != *$'\033'* ]]
}

@test "damage gives the answer so far, the cause and status 1" {
	printf '<log><e n="1"/><e n="2"/>\n<e n=' >s.xml
	run -1 --separate-stderr pktql --stream s=s.xml -o csv 'SELECT SUM(n) AS n FROM s'
	[[ $output == $'n\n3' && $stderr == *'s.xml, line 2'*'cut short'* ]]
	{ echo n && seq 100000; } | gzip | head -c 100000 >s.gz
	run -1 --separate-stderr pktql --stream s=s.gz -o csv 'SELECT MIN(n) AS n FROM s'
	[[ $output == $'n\n1' && $stderr == *'s.gz is cut short'* ]]
}

@test "what is not rows is refused by name" {
	: >empty
	sample 50 >trace.pcap
	fails 1 'cannot open absent' pktql --stream s=absent 'SELECT * FROM s'
	fails 1 'is a directory' pktql --stream s=. 'SELECT * FROM s'
	fails 1 'empty is empty' pktql --stream s=empty 'SELECT * FROM s'
	fails 1 'not CSV, JSON Lines or XML' pktql --stream s=trace.pcap 'SELECT * FROM s'
}

@test "XML reads no other file" {
	echo private >other
	echo '<!ENTITY x "private">' >other.dtd
	echo '<!DOCTYPE r [<!ENTITY x SYSTEM "other">]><r><e><a>&x;</a></e></r>' >entity.xml
	echo '<!DOCTYPE r SYSTEM "other.dtd"><r><e><a>&x;</a></e></r>' >subset.xml
	fails 1 'external' pktql --stream s=entity.xml 'SELECT * FROM s'
	fails 1 "'x' not defined" pktql --stream s=subset.xml 'SELECT * FROM s'
}

@test "a table joins by its types, and a change log takes only + and -" {
	printf 'ts,src\n1,10.0.0.1\n3,10.0.0.1\n3,2001:db8::1\n' >s.csv
	printf '{"ip":"2001:DB8:0::1","host":{"name":"six"}}\n' >hosts.json
	printf 'ts,op,ip\n0,+,10.0.0.1\n2,-,10.0.0.1\n2,?,10.0.0.1\n' >log.csv
	[[ $(pktql --stream s=s.csv --table t=hosts.json -o csv 'SELECT "host.name" AS name FROM s JOIN t ON src = ip') == \
		$'name\nsix' ]]
	run -5 --separate-stderr pktql --stream s=s.csv --table t=log.csv -o json \
		'RSTREAM(SELECT s.ts FROM s [NOW] JOIN t ON src = ip)'
	[[ $(jq -r .ts <<<"$output") == 1970-01-01T00:00:01Z && $stderr == *'line 4, column 2 (op)'* ]]
}

@test "each row of a pipe is printed before the next is written" {
	check rows_come_as_they_arrive
}

@test "a pipe's windows wait for --lateness, and later rows make the status 5" {
	check windows_wait_for_lateness
}

@test "a signal ends a quiet pipe's query with its answer" {
	check a_signal_ends_a_quiet_pipe
}

@test "tshark's PDML gives the same totals per address as its capture" {
	command -v tshark >/dev/null || skip "tshark is not installed"
	check pdml_agrees_with_its_capture
}

@test "feed says what it lacks" {
	fails 2 'name of a stream' pktql feed
	fails 2 "unexpected argument 'b'" pktql feed ids a b
	fails 4 'no daemon' pktql feed ids
}

@test "a row whose time no window could hold is bad" {
	printf 'ts,v\n-5,1\n0,3\n9223372036,4\n' >s.csv
	run -5 --separate-stderr pktql --stream s=s.csv -o csv 'SELECT SUM(v) AS n FROM s [TUMBLE 1h]'
	[[ ${#lines[@]} == 2 && ${lines[1]} == *,3 && $stderr == *'line 2'*'1970 to 2199'*'line 4'* ]]
}

@test "a subquery's rows keep their own time" {
	printf 'ts,v\n23.9,2\n' >s.csv
	[[ $(pktql --stream s=s.csv -o csv 'SELECT ts FROM (SELECT v FROM s)') == $'ts\n1970-01-01T00:00:23.9'* ]]
}

@test "a table of text beyond ASCII is laid out in the C locale too" {
	printf 'n\n1\n' >s.csv
	LC_ALL=C run -0 timeout -s KILL 20 "$PKTQL_BUILD/pktql" --stream s=s.csv 'SELECT COUNT(*) AS "%Ƨ" FROM s'
	[[ $output == $'%Ƨ\n 1' ]]
}

@test "a signal ends the answering of a century of ticks, and says so" {
	printf 'ts,v\n0,1\n4000000000,1\n' >s.csv
	run -5 timeout --preserve-status -k 30 2 pktql --stream s=s.csv \
		'RSTREAM(SELECT SUM(v) FROM s HAVING pps > 5)'
	[[ $output == *'stopped before'* ]]
}

@test "OUTPUT EVERY n ROWS over a window's answers counts those answers" {
	check rows_of_a_subquery
}

@test "sums and deviations in a window owe nothing to the values that have left" {
	check exact_in_a_window
}

@test "an aggregate of a time window joined to ROWS is answered at each tick" {
	printf 'ts,v\n1,1\n7201,2\n' >s.csv
	run -0 pktql --stream s=s.csv -o csv 'SELECT v, COUNT(*) FROM s [TUMBLE 1h] JOIN s [ROWS 1] b USING (v) GROUP BY v'
	[[ ${#lines[@]} == 3 && ${lines[1]} == *,1,1 && ${lines[2]} == *,2,1 ]]
}

@test "a declared column that no row has is pointed out" {
	echo '{"ts": 1, "source": "10.0.0.1"}' >s.json
	run -0 --separate-stderr pktql --stream s=s.json 'CREATE STREAM s (ts TIME, sorce IP); SELECT * FROM s'
	[[ $stderr == *"no row has a value for the declared column 'sorce'" ]]
}
