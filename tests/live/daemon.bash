# Runs the loader and the daemon on the test host `near`, beside the helpers of watch.bash. In the test's folder, run/ and
# state/ are their folders, etc/ holds pktqld.conf and queries.d, and daemon.err is the log.

# shellcheck source=tests/live/watch.bash
source "$BATS_TEST_DIRNAME/watch.bash"

PKTQLD=$PKTQL_BUILD/pktqld
PATH=$PKTQL_BUILD:$PATH

setup() {
	enter_lab
	export PKTQL_RUNTIME_DIR=$PWD/run PKTQL_STATE_DIR=$PWD/state
	mkdir -p etc/queries.d
	: >etc/pktqld.conf
}

teardown() {
	leave_lab
	findmnt --list --noheadings --output TARGET | grep -F "$(realpath "$BATS_TEST_TMPDIR")/" | sort -r |
		xargs -r -d '\n' umount --lazy
}

# Unlike `on`, this keeps the mounts that the command makes.
near() {
	nsenter "--net=/run/netns/$LAB-near" "$@"
}

# attach [OPTION]...: what arrives on lab1.
# shellcheck disable=SC2120
attach() {
	near pktql-load attach lab1 -Q in "$@"
}

# launch NAME COMMAND...: on near, in the background, so that the teardown ends it. Its output is NAME.csv and NAME.err.
launch() {
	nsenter "--net=/run/netns/$LAB-near" setsid env --default-signal "${@:2}" >"$1.csv" 2>>"$1.err" 3>&- &
	PIDS[$1]=$!
}

is_ready_or_gone() {
	pktql ls &>/dev/null || has_ended "${PIDS[daemon]}"
}

# launch_daemon [OPTION]...
launch_daemon() {
	launch daemon "$PKTQLD" --config "$PWD/etc/pktqld.conf" "$@"
}

# start_daemon [OPTION]...: until it is ready.
# shellcheck disable=SC2120
start_daemon() {
	launch_daemon "$@"
	wait_for is_ready_or_gone
	pktql ls >/dev/null
}

kill_daemon() {
	signal KILL daemon
	ends_with 137 daemon
}

# serve [OPTION]...: a link, attached with these options, and a daemon.
# shellcheck disable=SC2120
serve() {
	lab_pair
	attach "$@"
	start_daemon
}

# The daemon's log has a line that matches.
logged() {
	grep -qiE -- "$1" daemon.err
}

# has_answered NAME TIME: its latest answer ends after that time, in ms. It must have a row in every answer.
has_answered() {
	local end

	end=$(pktql show "$1" -o csv 2>/dev/null | awk -F, 'NR == 2 { print $2 }')
	[[ $end ]] && (($(date -d "$end" +%s%3N) > $2))
}

# has_stored NAME TIME: likewise, in its history.
has_stored() {
	local end

	end=$(pktql history "$1" -o csv 2>/dev/null | awk -F, 'NR > 1 { end = $2 } END { print end }')
	[[ $end ]] && (($(date -d "$end" +%s%3N) > $2))
}

# collect NAME...: removes the queries, which stores what is pending, and saves each history as NAME.csv.
collect() {
	local name

	printf '%s\n' "$@" | xargs -P 0 -n 1 pktql rm
	for name; do
		pktql history "$name" -o csv >"$name.csv"
	done
}

# flow [OPTION]...: sends in the background until `ebb`, or for 2,000 rounds of a quarter of a second.
# shellcheck disable=SC2120
flow() {
	local round

	rm -f ebb
	for ((round = 1; round <= 2000; round++)); do
		[[ ! -e ebb && -e /run/netns/$LAB-far ]] || break
		send --seed "$round" --packets "$(scaled 2500)" --rate "$(scaled 10000)" "$@"
	done 3>&- &
	PIDS[flow]=$!
}

ebb() {
	touch ebb
	wait "${PIDS[flow]}"
}

# Puts every recipe that needs no table into queries.d, as c_NAME.
add_cookbook() {
	local name

	for name in $(pktql examples | awk 'NR > 1 && !/needs --table/ { print $1 }'); do
		pktql examples "$name" >"etc/queries.d/c_${name//-/_}.cql"
	done
}
