#!/usr/bin/env bats
# From the released commit's package to this one, under traffic. Each test carries on from the one before.

load container

FOLLOWERS=(pktql-alerts@log pktql-clickhouse@main pktql-ipfix@main)

setup_file() {
	((EUID == 0)) || return 0
	container_boot
	lab_link far lab0 near lab1
	lab_link far lab2 near lab3
	write /root/released.deb <"$PKTQL_BUILD/released/pktql.deb"
	echo 0 >"$BATS_FILE_TMPDIR/sent"
}

# send PACKETS: half to lab1, which is watched at tc, and at the same time half to lab3, which is watched in XDP.
send() {
	printf '%s\n' lab0 lab2 |
		on far xargs -P 2 -n 1 "$PKTQL_BUILD/tests/tools/traffic" --packets $(($1 / 2)) --rate 1000 --flows 7 --veth
	echo $(($(<sent) + $1)) >sent
}

# Until the file `enough` exists, for two minutes at most.
keep_sending() {
	for _ in {1..240}; do
		[[ ! -e enough ]] || break
		send 1000
	done
}

pid_of() {
	inside systemctl show --value --property MainPID "$1"
}

total_is_sent() {
	[[ $(inside pktql show total -o json | jq -s 'map(.n) | add') == "$(<sent)" ]]
}

collector_has_all() {
	[[ $(awk -F, '{ sum += $6 } END { print sum }' collected) == "$(<sent)" ]]
}

clickhouse_has_all() {
	[[ $(on near curl -s --noproxy '*' 127.0.0.1:8123 -d 'SELECT sum(n) FROM seconds') == "$(<sent)" ]]
}

# has_delivered STATE...: these events and no others, in this order.
has_delivered() {
	[[ $(inside journalctl --output cat --unit pktql-alerts@log | grep '^{' | jq -r .state | xargs) == "$*" ]]
}

all_has_arrived() {
	wait_for sums_to seconds n "$(<sent)"
	wait_for total_is_sent
	wait_for collector_has_all
	wait_for clickhouse_has_all
}

@test "the released package counts, exports and delivers" {
	inside dpkg --install /root/released.deb
	write /etc/pktql/interfaces.d/lab3.conf <<<'OPTIONS="--mode xdp"'
	inside systemctl enable --now pktql-load@lab{1,3}
	inside pktql add seconds 'SELECT COUNT(*) AS n FROM packets [TUMBLE 1s]'
	inside pktql add total 'SELECT src_ip, dst_port, COUNT(*) AS n FROM packets GROUP BY 1, 2'
	inside pktql add 'CREATE ALERT traffic_seen AS SELECT COUNT(*) AS n FROM packets [RANGE 3s] HAVING n > 0'
	on near python3 "$BATS_TEST_DIRNAME/../live/collect.py" tcp 4739 >collected 2>/dev/null 3>&- &
	disown
	on near python3 "$BATS_TEST_DIRNAME/../fleet/server.py" server &>/dev/null 3>&- &
	disown
	write /etc/pktql/alerts.d/log.conf <<<'DESTINATION="--exec=cat"'
	write /etc/pktql/clickhouse.d/main.conf <<<$'URL=http://127.0.0.1:8123\nNAMES=seconds\nOPTIONS="--every 1s"'
	write /etc/pktql/ipfix.d/main.conf <<<$'COLLECTOR=127.0.0.1:4739\nOPTIONS="--tcp --idle 1s"'
	inside systemctl enable --now "${FOLLOWERS[@]}"
	inside systemctl enable pktql-ipfix@stopped
	wait_for inside pktql history ipfix
	send 1000
	all_has_arrived
	wait_for has_delivered firing resolved
}

@test "an upgrade under traffic restarts what was running, keeps the hooks, and loses and repeats nothing" {
	local unit sender began
	local -A pids

	for unit in pktqld "${FOLLOWERS[@]}"; do
		pids[$unit]=$(pid_of "$unit")
	done
	pinned | grep ^link >hooks
	began=$(date +%s)
	keep_sending 3>&- &
	sender=$!
	wait_for has_delivered firing resolved firing
	inside dpkg --install /root/pktql.deb
	touch enough
	wait "$sender"
	send 500
	for unit in pktqld "${FOLLOWERS[@]}"; do
		[[ $(pid_of "$unit") != @(0|"${pids[$unit]}") ]]
		[[ $(inside readlink "/proc/$(pid_of "$unit")/exe") != *deleted* ]]
	done
	[[ $(pid_of pktql-ipfix@stopped) == 0 ]]
	pinned | grep ^link | diff hooks -
	all_has_arrived
	wait_for has_delivered firing resolved firing resolved
	inside pktql history seconds --from "$began" --strict -o json | jq -se 'length > 0 and all(.quality == "exact")'
}

@test "the new loader takes over the released one's hooks" {
	local kind id

	inside systemctl reload pktql-load@lab{1,3}
	send 300
	all_has_arrived
	pinned | grep ^link >hooks
	inside systemctl stop pktql-load@lab{1,3}
	while read -r kind id; do
		wait_for is_freed "$kind" "$id"
	done <hooks
	[[ $(inside ip -details link show) != *xdp* ]]
}
