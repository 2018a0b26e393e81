#!/usr/bin/env bats
# pktql alerts, on stores that a test tool writes, with a webhook on loopback.

load helpers

@test "events of alerts with different columns print in the order of their ids, in every format" {
	check formats
}

@test "what is firing leaves out resolved groups and removed alerts" {
	check firing
}

@test "more events and more bytes than a page holds come in order, and lost ones are counted" {
	check pages
}

@test "--follow waits for a store, and prints each new event once" {
	check follow
}

@test "a command gets hostile text only on stdin, is retried, and is killed when it hangs" {
	check command
}

@test "a webhook is retried in order until it takes an event, and its secrets are never shown" {
	check webhook
}

@test "events that a receiver refuses are set aside and reported, and the rest are delivered once" {
	check refused
}

@test "a receiver that refuses everything for a while loses nothing, and ends with each group's last event" {
	check misconfigured
}

@test "a burst of refused events holds up a later one for seconds, and a receiver that is down is not hammered" {
	check bursts
}

@test "one alert's reader is not told of the events that another has lost" {
	check lost_by_others
}

@test "kills during delivery lose nothing, and repeat only the event under way" {
	check kills
}

@test "each destination has a position, which one process holds, and a bad one is refused" {
	check positions
}

@test "delivery says when events were lost, and when the store is a new one" {
	check overtaken
}

# shellcheck disable=SC2154 # fails sets stderr
@test "wrong usage gets one message, which quotes no URL" {
	local url=http://127.0.0.1:1/secret

	fails 2 'no store' pktql alerts
	fails 2 'one of --exec' pktql alerts --exec true --webhook $url
	fails 2 'only once' pktql alerts --exec true --exec false
	fails 2 'needs a value' pktql alerts --exec ''
	fails 2 'go with --exec' pktql alerts --position here
	fails 2 '--firing' pktql alerts --firing --follow
	fails 2 'only as JSON' pktql alerts --exec true -o csv
	fails 2 'must start with http' pktql alerts --webhook "file://$PWD/secret"
	[[ $stderr != *secret* ]]
	fails 2 'not valid' pktql alerts --webhook http://127.0.0.1:secret/
	[[ $stderr != *secret* ]]
	fails 2 'after --webhook' pktql alerts $url
	[[ $stderr != *secret* ]]
	fails 1 'cannot open' pktql alerts --webhook-file $url
	[[ $stderr != *secret* ]]
	fails 2 'line 2' pktql alerts --webhook-file - <<<"$url"$'\n'"$url"
	[[ $stderr != *secret* ]]
	fails 2 'no URL' pktql alerts --webhook-file /dev/null
}

@test "no program links libcurl" {
	run -0 ldd "$PKTQL_BUILD"/pktql{,d,-load}
	[[ $output == *libsqlite3* && $output != *libcurl* ]]
}
