#!/usr/bin/env bats
# What a name in a query stands for: a file, a stored query, or a view, stream or table of the daemon.

load daemon

# `owners` is both a table of the config and a stored query.
define_names() {
	printf '%s\n' prefix,owner 198.18.0.0/28,us >etc/owners.csv
	printf '%s\n' 'table.owners = owners.csv' 'table.sites = owners.csv' >etc/pktqld.conf
	printf '%s\n' ts,n 1700000000,7 >own.csv
	serve
	pktql add 'CREATE VIEW small AS SELECT len FROM packets WHERE len < 100'
	pktql add 'CREATE VIEW tiny AS SELECT len FROM small WHERE len < 70'
	pktql add 'CREATE VIEW known AS SELECT prefix, owner FROM sites'
	pktql add 'CREATE VIEW removed AS SELECT len FROM packets'
	pktql rm removed
	pktql add total 'SELECT COUNT(*) AS n FROM packets [TUMBLE 100ms]'
	pktql add owners 'SELECT COUNT(*) AS n FROM packets [TUMBLE 100ms]'
	wait_for has_stored owners "$(date +%s%3N)"
}

# selects COLUMNS ARGUMENT...: check finds these columns.
selects() {
	[[ $(pktql check -o csv "${@:2}" | awk -F, 'NR > 1 { print $1 }' | xargs) == "$1" ]]
}

# refuses TEXT ARGUMENT...
refuses() {
	run -2 pktql "${@:2}"
	[[ $output == *"$1"* ]]
}

@test "names are found through views and subqueries, and a file comes first" {
	define_names
	selects len 'SELECT * FROM TINY'
	selects owner 'SELECT owner FROM packets JOIN known ON src_ip <<= prefix'
	selects n 'SELECT n FROM total WHERE n IN (SELECT n FROM owners)'
	selects 'ts n' --stream tiny=own.csv 'SELECT * FROM tiny'
	[[ $(pktql -o csv --stream total=own.csv 'SELECT SUM(n) AS n FROM total') == $'n\n7' ]]
	refuses "unknown stream 'removed'" check 'SELECT * FROM removed'
	refuses "unknown stream 'smal'; did you mean small?" check 'SELECT * FROM smal'
	refuses "unknown stream 'nothing'" check 'SELECT * FROM total, nothing'

	# A name that is both means the stored query if it can.
	selects n 'SELECT n FROM owners'
	selects owner 'SELECT owner FROM owners'
	[[ $(pktql -o csv 'SELECT owner FROM owners LIMIT 1') == *$'\nus'* ]]

	# The store has the views, but only the daemon has the tables.
	kill_daemon
	selects len 'SELECT * FROM tiny'
	refuses "unknown stream 'sites'" check 'SELECT * FROM known'
	refuses 'stored: total, owners' 'SELECT * FROM nothing'
	[[ $(pktql -o csv 'WITH unused AS (SELECT * FROM nothing) SELECT MAX(n) AS n FROM total') == *$'\n0'* ]]
}
