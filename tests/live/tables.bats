#!/usr/bin/env bats
# The daemon's tables: swapped in whole under traffic, kept when a file is bad, and missed by no other query.

load daemon

BY_CUSTOMER="SELECT COALESCE(customer, 'nobody') AS customer, COUNT(*) AS n, SUM(len) AS bytes"
BILLED="$BY_CUSTOMER FROM packets [TUMBLE 1s] LEFT JOIN customers ON src_ip <<= prefix GROUP BY 1"
NAMED="$BY_CUSTOMER FROM packets [TUMBLE 1s] LEFT JOIN hosts ON src_ip = address GROUP BY 1"

# customers VERSION: writes both tables, in which 198.18.0.9 is `single` and that version.
customers() {
	printf '%s\n' prefix,customer "198.18.0.0/28,outer$1" "198.18.0.9,single$1" >etc/customers.csv
	printf '{"address": "198.18.0.9", "customer": "single%s"}\n' "$1" >etc/hosts.jsonl
}

configure() {
	customers 0
	printf '%s\n' 'table.customers = customers.csv' '[tables]' "hosts = $PWD/etc/hosts.jsonl" >etc/pktqld.conf
}

# answers QUERY: its one value, in the daemon.
answers() {
	pktql -o csv "$1 LIMIT 1" | awk -F, 'NR == 2 { print $1 }'
}

# has_status KIND NAME PATTERN
has_status() {
	pktql status -o csv | grep -qE "^$1,$2,$3"
}

# refuses PATTERN
refuses() {
	run -2 pktql reload
	[[ $output == *$1* ]]
}

@test "swaps and a kill under traffic lose and double no packet" {
	local version

	configure
	serve
	pktql add billed "$BILLED"
	pktql add named "$NAMED"
	pktql add ever "$BY_CUSTOMER FROM packets LEFT JOIN customers ON src_ip <<= prefix GROUP BY 1"
	flow --flows 20 --max-size 400
	for version in 1 2 3; do
		sleep 0.1
		customers "$version"
		pktql reload
	done
	kill_daemon
	start_daemon
	ebb
	send --packets 40 --flows 20
	collect billed named ever
	expect <<-EOF
		SELECT RTRIM(customer, '0123'), SUM(n), SUM(bytes) FROM billed GROUP BY 1
		SAME AS SELECT CASE WHEN host = 9 THEN 'single' WHEN host < 16 THEN 'outer' ELSE 'nobody' END, COUNT(*), SUM(len)
		FROM (SELECT CAST(REPLACE(src_ip, '198.18.0.', '') AS INT) AS host, len FROM sent) GROUP BY 1;
		SELECT RTRIM(customer, '0123'), SUM(n), SUM(bytes) FROM named GROUP BY 1
		SAME AS SELECT IIF(src_ip = '198.18.0.9', 'single', 'nobody'), COUNT(*), SUM(len) FROM sent GROUP BY 1;
		SELECT SUM(n), SUM(bytes) FROM ever WHERE window_end = (SELECT MAX(window_end) FROM ever)
		SAME AS SELECT COUNT(*), SUM(len) FROM sent;
		SELECT COUNT(*) > 0 FROM billed WHERE customer = 'single3';
		SELECT COUNT(*) > 0 FROM named WHERE customer = 'single3';
	EOF
	[[ $(grep -c 'billed is counting' daemon.err) == 1 && $(grep -c 'named is counting' daemon.err) == 4 ]]
}

# Swaps the tables, and waits until a whole window has passed since. It fails while no window has held two versions, as
# when the swap fell on a window's edge.
swaps_within_a_window() {
	customers $((++VERSION))
	pktql reload
	wait_for has_stored named $(($(now) + 1000))
	pktql history named -o csv >named.csv
	expect <<<"SELECT COUNT(*) > 0 FROM ($SWAPPED);"
}

@test "the window in which an equality join's table is swapped is short, and those around it are exact" {
	local VERSION=0
	local SWAPPED="SELECT window_start FROM named WHERE customer != 'nobody' GROUP BY 1 HAVING COUNT(DISTINCT customer) = 2"

	configure
	serve
	flow --flows 10
	pktql add named "$NAMED"
	wait_for has_stored named $(($(now) + 1000))
	wait_for swaps_within_a_window
	ebb
	expect <<-EOF
		SELECT DISTINCT quality FROM named WHERE window_start IN ($SWAPPED) SAME AS SELECT 'short';
		SELECT COUNT(*) > 0 FROM named WHERE quality = 'exact' AND window_start < ($SWAPPED);
		SELECT COUNT(*) > 0 FROM named WHERE quality = 'exact' AND window_start > ($SWAPPED);
	EOF
}

@test "a bad file is named with its cause, and changes nothing" {
	configure
	serve
	pktql add billed "$BILLED"
	pktql add customers "$NAMED"
	pktql check "$BILLED"
	customers 1
	printf '%s\n' prefix,customer 198.18.0.0/28,a 198.18.0.9,b,c >etc/customers.csv
	refuses 'etc/customers.csv, line 3'
	printf '%s\n' prefix,owner 198.18.0.0/28,a >etc/customers.csv
	refuses 'lacks the column customer, which billed uses'
	printf '%s\n' prefix,customer 198.18.0.0/28,7 >etc/customers.csv
	refuses 'customer is INT, but billed uses it as TEXT'
	printf '%s\n' ts,op,prefix,customer 1,+,198.18.0.0/28,a >etc/customers.csv
	refuses 'change log'
	rm etc/customers.csv
	refuses 'cannot open'
	mkfifo etc/customers.csv
	refuses 'not a regular file'
	sed -i 1d etc/pktqld.conf
	refuses 'gone from the config, but billed uses it'
	has_status table customers '2,'
	[[ $(answers 'SELECT customer, prefix FROM customers') == outer0 && $(answers 'SELECT customer FROM hosts') == single0 ]]
	[[ $(grep -c 'billed is counting' daemon.err) == 1 ]]
}

@test "a table that is missing at the start fails only its queries, until a reload" {
	configure
	serve
	pktql add 'CREATE VIEW known AS SELECT prefix, customer FROM customers'
	pktql add billed "${BILLED/customers/known}"
	pktql add named "$NAMED"
	pktql add total 'SELECT COUNT(*) AS n FROM packets [TUMBLE 1s]'
	kill_daemon
	customers 1
	rm etc/customers.csv
	echo "$BILLED" >etc/queries.d/filed.cql
	start_daemon
	has_status table customers ',"?failed: .*cannot open'
	has_status query billed ',"?failed: .*customers.csv'
	has_status query filed ',"?failed: .*customers.csv'
	send --packets 100 --flows 20
	customers 1
	pktql reload
	send --packets 200 --flows 20
	rm etc/queries.d/filed.cql
	pktql reload
	collect billed named total
	pktql history filed -o csv >filed.csv
	expect <<-EOF
		SELECT SUM(n) = 300 FROM total;
		SELECT SUM(n) = 300 AND MAX(customer) = 'single1' FROM named;
		SELECT SUM(n) = 200 AND MAX(customer) = 'single1' FROM billed;
		SELECT SUM(n) = 200 FROM filed;
	EOF
}

@test "old and new tables must fit in max_memory together" {
	awk 'BEGIN { print "n,text"; for (n = 0; n < 3000; n++) printf "%d,x%01000d\n", n, n }' >etc/big.csv
	printf '%s\n' 'max_memory = 16M' 'table = big=big.csv' >etc/pktqld.conf
	start_daemon
	has_status table big '3000,'
	echo 3000,more >>etc/big.csv
	refuses 'raise max_memory'
	has_status table big '3000,'
}

@test "a file that would take its reader a great deal of memory is refused, and the old table stays" {
	echo '<rows><row n="1"/></rows>' >etc/big.xml
	echo 'table.big = big.xml' >etc/pktqld.conf
	start_daemon
	awk 'BEGIN { printf "<rows><row n=\"2\">"; for (n = 0; n < 1500000; n++) printf "<a/>"; print "</row></rows>" }' \
		>etc/big.xml
	refuses 'would take over 32 MiB of memory'
	has_status table big '1,'
}
