#!/usr/bin/env bats
# `make demo` shows answers, and cleans up however it ends.

load watch

DEMO=$BATS_TEST_DIRNAME/../demo.sh

left_no_hosts() {
	! compgen -G "/run/netns/pktql-$1-*"
}

@test "the demo shows live answers from XDP" {
	"$DEMO" >demo.err 2>&1 3>&- &
	PIDS['demo']=$!
	ends_with 0 demo
	grep -q 'listening.*native XDP' demo.err
	grep -q '198\.18\.' demo.err
	left_no_hosts "${PIDS['demo']}"
}

@test "the demo cleans up after Ctrl-C" {
	local sender

	setsid env --default-signal "$DEMO" >demo.err 2>&1 3>&- &
	PIDS['demo']=$!
	wait_for grep -q listening demo.err
	sender=$(pgrep --parent "${PIDS['demo']}" traffic)
	kill -INT -- "-${PIDS['demo']}"
	ends_with 130 demo
	left_no_hosts "${PIDS['demo']}"
	wait_for has_ended "$sender"
}

@test "without privilege the demo reads a capture" {
	run -0 setpriv --inh-caps -all --bounding-set -all,+dac_override "$DEMO"
	[[ $output == *'-r demo.pcap'*198.18.* ]]
}
