#!/usr/bin/env bats
# A capital M could mean minutes or months, so it is refused wherever a duration is read.

load helpers

ADVICE='write 1m for a minute, or 30d for a month'

@test "a query with a capital M as a unit is refused" {
	local rest

	for rest in '[TUMBLE 1M]' '[TUMBLE 1 M]' '[TUMBLE M]' '[RANGE 1h SLIDE 1M30s]' '[SINCE -1M]' \
		"WHERE ts > ts - INTERVAL '1M'" 'WHERE len > 5 M' 'OUTPUT EVERY 1M'; do
		run -2 pktql explain "SELECT COUNT(*) FROM packets $rest"
		[[ $output == *"$ADVICE"* ]]
	done
	pktql explain 'SELECT COUNT(*) FROM packets [RANGE 2MIN SLIDE 500MS]' | grep 'the last 2m, every 500ms'
}

@test "an option with a capital M as a unit is refused" {
	fails 2 "$ADVICE" pktql alerts -d 1M
	fails 2 "$ADVICE" pktql history some --from -1M
	fails 2 "$ADVICE" pktql history some --at '2M ago'
	fails 2 "$ADVICE" pktql export ipfix 127.0.0.1:4739 --active 1M
}
