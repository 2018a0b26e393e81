#!/usr/bin/env bats
# The Debian package's life under a real systemd. Each test carries on from the one before.

load container

setup_file() {
	((EUID == 0)) || return 0
	container_boot
	lab_link far lab0 near lab1
	echo 0 >"$BATS_FILE_TMPDIR/sent"
}

send() {
	on far "$PKTQL_BUILD/tests/tools/traffic" --veth lab0 --packets "$1" --flows 7
	echo $(($(<sent) + $1)) >sent
}

# property NAME: of the daemon's unit.
property() {
	inside systemctl show --value --property "$1" pktqld
}

has_property() {
	[[ $(property "$1") =~ $2 ]]
}

has_stored_all() {
	wait_for sums_to seconds n "$(<sent)"
}

is_registered() {
	inside pktql ls -o json | jq -se --arg name "$1" 'any(.name == $name)' >/dev/null
}

@test "the package installs with no compiler, and its daemon starts with the default queries and no port" {
	local file

	run ! inside sh -c 'command -v cc || command -v clang'
	inside dpkg --install /root/pktql.deb
	has_property ActiveState '^active$'
	has_property UnitFileState '^enabled$'
	inside pktql status
	for file in "$BATS_TEST_DIRNAME"/../../dist/etc/queries.d/*.cql; do
		is_registered "$(basename "$file" .cql)"
	done
	[[ -z $(inside ss --no-header --listening --tcp --udp) ]]
	inside ls /usr/share/man/{man1/pktql.1,man8/pktqld.8,man8/pktql-load.8}.gz
}

@test "the units are valid, and systemd-analyze rates the daemon 2.5 or better" {
	[[ -z $(inside systemd-analyze verify --man=no pktqld.service pktql-load@lab1.service 2>&1) ]]
	inside systemd-analyze security --no-pager --threshold=25 pktqld.service
}

@test "the daemon is not root, and has three capabilities" {
	# CAP_NET_ADMIN, CAP_PERFMON and CAP_BPF.
	local expected=$((1 << 12 | 1 << 38 | 1 << 39)) set

	[[ $(inside ps -o user= -p "$(property MainPID)") == pktql ]]
	for set in CapEff CapPrm CapBnd; do
		(($(inside sed -n "s/^$set:\t/0x/p" "/proc/$(property MainPID)/status") == expected))
	done
}

@test "an instance of the loader attaches, and queries count what is sent" {
	write /etc/pktql/interfaces.d/lab1.conf <<<'OPTIONS="-Q in --mode xdp --promisc"'
	inside systemctl enable --now pktql-load@lab1
	inside pktql-load status -o csv | grep '^lab1,attached,in,xdp,yes,native XDP,'
	inside pktql add seconds 'SELECT COUNT(*) AS n FROM packets [TUMBLE 1s]'
	inside pktql add total 'SELECT COUNT(*) AS n FROM packets'
	send 1000
	has_stored_all
	wait_for sums_to traffic packets 1000
	wait_for has_property StatusText '[0-9]'
	inside journalctl --output json --unit pktqld | jq -se 'any(.PKTQL_QUERY == "seconds" and .PKTQL_EVENT)'
}

@test "a member of the group can query, and others can reach neither the socket, the store nor a map" {
	local member=(setpriv --reuid nobody --regid nogroup --groups pktql)
	local other=(setpriv --reuid nobody --regid nogroup --clear-groups)

	inside "${member[@]}" pktql show seconds
	inside "${member[@]}" pktql history seconds
	run ! inside "${member[@]}" ls /run/pktql/bpf
	run -3 inside "${other[@]}" pktql ls
	run -3 inside "${other[@]}" pktql history seconds
	run -3 inside "${other[@]}" pktql-load status
	run ! inside "${other[@]}" ls /run/pktql/bpf
}

@test "a reload takes a new file, and one that fails says so and leaves the old queries running" {
	local pid

	pid=$(property MainPID)
	write /etc/pktql/queries.d/good.cql <<<'SELECT MAX(len) FROM packets [TUMBLE 1s]'
	inside systemctl reload pktqld
	is_registered good
	write /etc/pktql/queries.d/bad.cql <<<'SELECT nonsense FROM packets'
	run ! inside systemctl reload pktqld
	inside rm /etc/pktql/queries.d/{good,bad}.cql
	is_registered good
	inside systemctl reload pktqld
	run ! is_registered good
	has_property MainPID "^$pid$"
	send 200
	has_stored_all
}

serves_total() {
	[[ $(on near curl --silent --noproxy '*' http://127.0.0.1:9464/metrics) =~ pktql_total_n_total\ ([0-9]+) ]] &&
		((BASH_REMATCH[1] == $(<sent)))
}

@test "nothing is lost while the daemon is stopped, and metrics from the config are served from the sandbox" {
	inside sed -i 's/^#metrics/metrics/' /etc/pktql/pktqld.conf
	inside systemctl stop pktqld
	has_property Result '^success$'
	send 300
	inside systemctl start pktqld
	has_stored_all
	wait_for serves_total
}

@test "the watchdog leaves a working daemon alone, and restarts a frozen one with nothing lost" {
	local pid

	inside mkdir /run/systemd/system/pktqld.service.d
	write /run/systemd/system/pktqld.service.d/hasty.conf <<<$'[Service]\nWatchdogSec=4s\nLimitCORE=0'
	inside systemctl daemon-reload
	inside systemctl restart pktqld
	pid=$(property MainPID)
	sleep 9
	has_property MainPID "^$pid$"
	inside kill -STOP "$pid"
	send 400
	wait_for has_property NRestarts '^1$'
	wait_for has_property ActiveState '^active$'
	inside journalctl --unit pktqld | grep 'Watchdog timeout'
	has_stored_all
}

@test "the sandboxed daemon attaches an interface that is made again" {
	inside ip link delete lab1
	lab_link far lab0 near lab1
	wait_for is_attached
	# This returns once the daemon is counting.
	inside systemctl reload pktql-load@lab1
	send 500
	has_stored_all
}

is_attached() {
	inside pktql-load status -o csv | grep -q '^lab1,attached,'
}

# complete_line WORD...: what bash offers for the last word.
complete_line() {
	# shellcheck disable=SC2016 # for the shell inside
	inside bash -c 'source "/usr/share/bash-completion/completions/$1"
		COMP_WORDS=("$@") COMP_CWORD=$(($# - 1))
		"_${1/-/_}" "$1" "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
		echo "${COMPREPLY[*]}"' bash "$@"
}

@test "bash completes commands, options, queries and interfaces" {
	[[ $(complete_line pktql hi) == history ]]
	[[ $(complete_line pktql show se) == seconds ]]
	[[ $(complete_line pktql history --fr) == --from ]]
	[[ $(complete_line pktqld --met) == --metrics ]]
	[[ $(complete_line pktql-load attach la) == lab1 ]]
	[[ $(complete_line pktql-load attach --mode x) == xdp ]]
}

@test "purging leaves no hook, pin, mount or state" {
	local kind id

	# One hook that no unit knows of.
	lab_link far lab2 near lab3
	inside pktql-load attach lab3 --promisc
	pinned >objects
	grep -q ^map objects
	inside dpkg --purge pktql
	while read -r kind id; do
		wait_for is_freed "$kind" "$id"
	done <objects
	inside ip -details link show >links
	run ! grep -E 'xdp|promiscuity [1-9]' links
	[[ -z $(inside tc filter show dev lab3 ingress) ]]
	run ! inside grep /run/pktql /proc/mounts
	run ! inside pgrep pktql
	[[ -z $(inside systemctl list-units --no-legend --type service,mount --state active,failed '*pktql*') ]]
	# That file is the administrator's own.
	inside rm /etc/pktql/interfaces.d/lab1.conf
	[[ -z $(inside find /etc /run/pktql /usr /var/lib -path '*pktql*' ! -type d 2>/dev/null) ]]
	inside test ! -e /run/pktql -a ! -e /var/lib/pktql
}
