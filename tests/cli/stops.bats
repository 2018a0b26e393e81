#!/usr/bin/env bats
# A signal or -d ends a query over files, whatever it is doing.

load helpers

# Each of these has 10^10 pairs to compare.
ROWS='SELECT s.n FROM s JOIN t ON s.n + t.n < 0'
COUNT='SELECT COUNT(*) FROM s a, s b WHERE a.n + b.n < 0'

numbers() {
	echo n && seq 100000
}

@test "a signal ends a slow join that prints plain rows" {
	numbers >n.csv
	run -5 timeout --preserve-status -s INT -k 30 1 pktql --stream s=n.csv --table t=n.csv "$ROWS"
	[[ $output == *'stopped before'* ]]
}

@test "-d ends a slow join, while its input is read and after that" {
	numbers >n.csv
	run -5 timeout -s KILL 30 pktql -d 500ms --stream s=n.csv --table t=n.csv "$ROWS"
	[[ $output == *'stopped before'* ]]
	run -5 timeout -s KILL 30 pktql -d 500ms --stream s=n.csv "$COUNT"
	[[ $output == *'stopped before'* ]]
}

@test "after -d on a pipe a quick join is answered, and a slow one is given up" {
	mkfifo pipe
	exec 4<>pipe
	printf 'n\n-1\n-2\n5\n' >&4
	run -0 timeout -s KILL 30 pktql -d 1s -o csv --stream s=pipe "CREATE STREAM s (n INT); $COUNT"
	[[ ${lines[-1]} == 4 ]]
	numbers >pipe 3>&- 4>&- &
	run -5 timeout -s KILL 30 pktql -d 1s --stream s=pipe "CREATE STREAM s (n INT); $COUNT"
}
