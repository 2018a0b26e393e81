#!/usr/bin/env bats
# pktql export clickhouse, from stores that a test tool writes, into a real server behind a proxy that can misbehave.

load helpers

@test "every type, NULL, equal rows and hostile names and text arrive unchanged, hot or cold" {
	check values
}

@test "a lost position, a new store, a lost commit and a clock set back neither double nor hide a row" {
	check replays
}

@test "lost replies, cut requests, errors and kills neither double nor lose a row" {
	check failures
}

@test "windows lost to retention, to gaps and to damage are named once" {
	check losses
}

@test "a running export waits for a salvage, and neither doubles nor loses a row" {
	check salvages
}

@test "a changed query or table gets a message that mends it, and holds up no other name" {
	check schemas
}

@test "a view or a sharding key that could double rows is refused, and shards get advice that works" {
	check layouts
}

@test "over TLS, a wrong password is named, loses nothing, and is shown nowhere" {
	check secrets
}

@test "wrong usage gets one message, which quotes no secret" {
	local url=http://127.0.0.1:9
	export XDG_STATE_HOME=$PWD
	printf 'me:hunter2\n' >login
	fails 2 "give ClickHouse's URL" pktql export clickhouse $url
	fails 2 'must start with http' pktql export clickhouse talkers other
	fails 2 'named twice' pktql export clickhouse $url talkers Talkers
	fails 2 'name 2 cannot be' pktql export clickhouse $url talkers ../talkers
	fails 2 'there is no store' pktql export clickhouse --once $url talkers
	run -5 pktql export clickhouse -d 100ms $url talkers
	[[ $output == *'stopped while talkers was not in the store' ]]
	fails 2 '--from needs a time' pktql export clickhouse --from soon $url talkers
	for secret in http://me:hunter2@127.0.0.1:9 "$url/?user=me&password=hunter2" "--credentials=login $url"; do
		# shellcheck disable=SC2086 # the last is two words
		fails 2 password pktql export clickhouse $secret talkers
		# shellcheck disable=SC2154 # run sets it
		[[ $stderr != *hunter2* ]]
	done
}
