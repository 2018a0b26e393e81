# The loader, and the daemon as its unit runs it, on near's end of a link. `before` holds that end's first state.

# shellcheck source=tests/live/daemon.bash
source "$BATS_TEST_DIRNAME/daemon.bash"

CAPABILITIES=-all,+bpf,+net_admin,+perfmon
LOAD=$PKTQL_BUILD/pktql-load

setup() {
	enter_lab
	# Other users cannot enter the test's own folder.
	PLACE=$(mktemp -d /tmp/pktql-loader.XXXXXX)
	chmod 755 "$PLACE"
	export PKTQL_RUNTIME_DIR=$PLACE/run PKTQL_STATE_DIR=$PLACE/state
	lab_link far lab0 near lab1
	state_of near lab1 >before
}

teardown() {
	leave_lab
	if [[ -n ${PLACE:-} ]]; then
		! mountpoint -q "$PLACE/run/bpf" || umount --lazy "$PLACE/run/bpf"
		rm -rf --one-file-system "$PLACE"
	fi
}

loader() {
	near "$LOAD" "$@"
}

# shows IFACE PATTERN: for its line of the status.
shows() {
	loader status -o csv | tee status.err | grep -qE "^$1,$2"
}

pins() {
	ls "$PKTQL_RUNTIME_DIR/bpf"
}

has_xdp() {
	[[ $(ip -n "$LAB-near" link show "$1") == *prog/xdp* ]]
}

is_promiscuous() {
	[[ $(ip -n "$LAB-near" -details link show lab1) != *'promiscuity 0'* ]]
}

# As its unit runs it: not root, and with three capabilities.
start_unprivileged() {
	install -d -o nobody "$PKTQL_RUNTIME_DIR" "$PKTQL_STATE_DIR"
	loader prepare
	cp "$PKTQL_BUILD/pktqld" "$PLACE"
	touch "$PLACE/pktqld.conf"
	chmod a+rX "$PLACE"/pktqld*
	launch daemon setpriv --reuid nobody --regid nogroup --clear-groups \
		--inh-caps "$CAPABILITIES" --ambient-caps "$CAPABILITIES" --bounding-set "$CAPABILITIES" \
		"$PLACE/pktqld" --config "$PLACE/pktqld.conf"
	wait_for is_ready_or_gone
	"$PKTQL" add total 'SELECT COUNT(*) AS n FROM packets'
}

counted() {
	"$PKTQL" show total -o json | tee counted.err | jq -s '.[0].n // 0'
}

has_counted() {
	(($(counted) == $1))
}

# is_exact_since NAME TIME: a window of its history that began after that time, in ms, is exact.
is_exact_since() {
	local start

	start=$(pktql history "$1" -o csv 2>/dev/null | awk -F, '/,exact,/ { start = $1 } END { print start }')
	[[ $start ]] && (($(date -d "$start" +%s%3N) > $2))
}

# A windowed query that counts UDP, from its first exact window on.
add_windows() {
	pktql add windows 'SELECT COUNT(*) AS n FROM packets [TUMBLE 200ms] WHERE udp'
	settle
}

settle() {
	wait_for is_exact_since windows "$(now)"
}

# has_quality NAME QUALITY: its latest answer.
has_quality() {
	pktql show "$1" -o csv | grep -q ",$2,"
}
