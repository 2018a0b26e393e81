#!/usr/bin/env bats
# Queries over a name that was defined several times, against what was sent.
# shellcheck disable=SC2154 # run sets stderr

load daemon

# define_and_send COLUMNS PACKETS: registers q with these columns for as long as it takes to send the packets.
define_and_send() {
	pktql add q "SELECT $1 FROM packets [TUMBLE 100ms] GROUP BY ALL"
	send --packets "$2" --flows 1 --seed "$2"
	pktql rm q
}

# answer QUERY: its first column and its quality.
answer() {
	pktql -o json "$1" | jq -r '"\(.x) \(.quality)"'
}

@test "a query reads every definition by column name, and says what one of them lacks" {
	local second

	serve
	define_and_send 'src_ip, COUNT(*) AS n, MIN(ttl) AS old, 1 AS mixed, 7 AS changed' 100
	define_and_send "COUNT(*) AS extra, 0.5 AS mixed, 'seven' AS changed, COUNT(*) AS N, src_ip" 10
	run -0 --separate-stderr answer 'SELECT SUM(n) AS x FROM q'
	[[ $output == '110 short' && $stderr == *'not registered'* && $stderr != *'no column'* ]]
	[[ $(answer 'SELECT SUM(n) AS x FROM q WHERE n >= 1 AND src_ip IS NOT NULL') == '110 short' ]]
	[[ $(answer 'SELECT SUM(n * mixed) AS x FROM q WHERE mixed > 0.25') =~ ^105(\.0)?\ short$ ]]
	run -0 --separate-stderr answer 'SELECT SUM(extra) AS x FROM q'
	[[ $output == '10 partial' && $stderr == *"'q' had no column extra"* ]]
	[[ $(answer 'SELECT SUM(n) AS x FROM q WHERE old > 0') == '100 partial' ]]
	[[ $(answer "SELECT SUM(n) AS x FROM q WHERE changed = 'seven'") == '10 partial' ]]
	run -5 pktql --strict 'SELECT SUM(extra) FROM q'

	# The advice of `history`, which prints one set of columns, leads to all the rows.
	run -5 --separate-stderr pktql history q --strict
	[[ $stderr =~ pktql\ \'(SELECT[^\']*)\' ]]
	[[ $(pktql -o json "${BASH_REMATCH[1]}" | jq -s 'map(.N) | add') == 110 ]]

	# Time within one definition is as good as it was stored.
	pktql add q 'SELECT COUNT(*) AS n, COUNT(*) AS third FROM packets [TUMBLE 100ms]'
	second=$(($(date +%s) + 1))
	wait_for has_stored q $((second * 1000))
	send --packets 7 --flows 1
	wait_for has_stored q "$(date +%s%3N)"
	[[ $(answer "SELECT SUM(third) AS x FROM q [SINCE $second]") == '7 exact' ]]
}

@test "plain rows and windows under one name are both read" {
	serve
	pktql add q 'SELECT ts, len AS bytes FROM packets'
	send --packets 20 --flows 1
	pktql rm q
	define_and_send 'SUM(len) AS bytes' 30
	pktql -o csv 'SELECT SUM(bytes) AS bytes FROM q' >total.csv
	pktql -o csv 'SELECT SUM(bytes) AS bytes FROM q [TUMBLE 1s]' >seconds.csv
	expect <<-EOF
		SELECT bytes FROM total SAME AS SELECT SUM(len) FROM sent;
		SELECT SUM(bytes) FROM seconds SAME AS SELECT SUM(len) FROM sent;
	EOF
}
