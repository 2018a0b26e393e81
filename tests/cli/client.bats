#!/usr/bin/env bats
# The daemon's commands, where there is no daemon.

load helpers

COUNT='SELECT COUNT(*) FROM packets'

@test "each command has its own help" {
	for command in add rm ls reload show tail history maps status; do
		[[ $(pktql "$command" --help) == "Usage: pktql $command "* ]]
		pktql --help | grep -q "^  $command "
	done
}

@test "without a daemon each command is status 4, and says what to try" {
	fails 4 'systemctl start pktqld' pktql add x "$COUNT"
	fails 4 'without -i IFACE or -r FILE' pktql "$COUNT"
	for command in ls reload maps status; do
		fails 4 "no daemon is running in $PWD/run;" pktql "$command" -o json
	done
	for command in rm show tail maps; do
		fails 4 'no daemon' pktql "$command" x
	done
	[[ ! -e run ]]
}

@test "options go before or after the command, and outrank the variables" {
	fails 4 'in before;' pktql --runtime-dir before --state-dir=x -o csv ls
	fails 4 'in after;' pktql show x --runtime-dir=after
	fails 4 'in ls;' pktql --runtime-dir ls status
	fails 2 '--runtime-dir needs a value' pktql ls --runtime-dir=
	fails 2 '--from must be before --to' pktql --from 03:10 --strict --to 03:10 history x
	fails 2 '--every does not go with --once' pktql --every 1s export --once --host h clickhouse http://127.0.0.1:1 x
	fails 2 'unknown option --at' pktql --at 03:10 "$COUNT"
	fails 2 'unknown option --at' pktql --at
}

@test "wrong usage and wrong queries are told before the daemon is asked" {
	fails 2 'a name and a query' pktql add "$COUNT"
	fails 2 'put the whole query in quotes' pktql add x SELECT 1
	fails 2 'takes the name of a query' pktql show
	fails 2 "unexpected argument 'y'" pktql rm x y
	fails 2 "unexpected argument 'x'" pktql ls x
	fails 2 'does not go with this command' pktql -i lab0 status
	fails 2 'did you mean status?' pktql stauts
	for option in -Qin --mode=tc --promisc --max-memory=1G --lateness=1s; do
		fails 2 'needs -i or -r' pktql "$option" "$COUNT"
	done
	run -2 pktql --threads 2 'SELECT n FROM stored WHERE'
	[[ $output == *'expected an expression'* ]]
	echo 'SELECT src_pi FROM packets' >wrong.cql
	run -2 pktql add x -f wrong.cql
	[[ $output == *src_ip*'^~~~~~' ]]
}

@test "explain says nothing of a daemon that is not there" {
	run -0 --separate-stderr pktql explain "$COUNT"
	# shellcheck disable=SC2154 # run sets it
	[[ -z $stderr && $output != *daemon* ]]
}
