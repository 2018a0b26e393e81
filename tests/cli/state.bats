#!/usr/bin/env bats
# State that can grow without end counts against --max-memory.

load helpers

ROWS=60000

# Every row is different, and together they take more than 6 MB. A thousand come each second.
write_events() {
	{
		echo ts,id,note
		seq "$ROWS" | awk '{ printf "%d,%d,n%0100d\n", 1700000000 + $1 / 1000, $1, $1 }'
	} >events.csv
}

# spills QUERY ANSWER: in 2M it needs TMPDIR, and gives the answer with it.
spills() {
	write_events
	TMPDIR=$PWD/absent fails 1 --max-memory pktql --stream events=events.csv --max-memory 2M -o json "$1"
	[[ $(pktql --stream events=events.csv --max-memory 2M -o json "$1" | jq .n) == "$2" ]]
}

@test "an unwindowed join on text spills at the limit" {
	spills 'SELECT COUNT(*) AS n FROM events a JOIN events b USING (note)' "$ROWS"
}

@test "DISTINCT of text spills at the limit" {
	spills 'SELECT COUNT(*) AS n FROM (SELECT DISTINCT note FROM events)' "$ROWS"
}

@test "COUNT(DISTINCT) of text spills at the limit" {
	spills 'SELECT COUNT(DISTINCT note) AS n FROM events' "$ROWS"
}

@test "a join of windows forgets what has left them, and so fits" {
	write_events
	pktql --stream events=events.csv --max-memory 4M -o json \
		'SELECT COUNT(*) AS n FROM events [NOW] a JOIN events [NOW] b USING (note)' >answers
	[[ $(jq -s 'map(.n) | add' answers) == "$ROWS" ]]
}
