# A container with a real systemd, shared by the tests of one file. It is the test host `near` of tests/live/lab.bash.

bats_require_minimum_version 1.7.0
SHARED_LAB=${LAB:-}
# shellcheck source=tests/live/lab.bash
source "$BATS_TEST_DIRNAME/../live/lab.bash"
export LAB=${SHARED_LAB:-$LAB}

# inside COMMAND...: as root in the container.
inside() {
	nsenter --target "$INIT" --all env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive "$@"
}

find_init() {
	INIT=$(find "$CGROUP" -path '*/init.scope/cgroup.procs' -exec cat {} + 2>/dev/null | sed -n 1p)
	[[ $INIT ]]
}

has_booted() {
	[[ $(inside systemctl is-system-running 2>/dev/null) == @(running|degraded) ]]
}

container_boot() {
	CGROUP=$(findmnt --noheadings --first-only --types cgroup2 --output TARGET)$(sed -n 's/^0:://p' /proc/self/cgroup)/$LAB
	export CGROUP INIT
	mkdir "$CGROUP"
	"$BATS_TEST_DIRNAME/boot.sh" "$PKTQL_BUILD/system/tree" "$CGROUP" </dev/null &>"$PKTQL_BUILD/system/console" 3>&- &
	disown
	if ! wait_for find_init || ! wait_for has_booted; then
		cat "$PKTQL_BUILD/system/console"
		return 1
	fi
	ip netns attach "$LAB-near" "$INIT"
	inside tee /root/pktql.deb <"$(echo "$PKTQL_BUILD"/deb/pktql_*.deb)" >/dev/null
}

# Boots with the package installed, and watching the link to the test host `far`.
container_watch_link() {
	container_boot
	lab_link far lab0 near lab1
	inside dpkg --install /root/pktql.deb
	inside systemctl start pktql-load@lab1
}

write() {
	inside tee "$1" >/dev/null
}

# sums_to NAME COLUMN NUMBER: over the query's history.
sums_to() {
	[[ $(inside pktql history "$1" -o json | jq -s "map(.$2) | add") == "$3" ]]
}

# The ids of the programs, maps and links that are pinned, each after its kind.
pinned() {
	local pin kind

	for pin in "/proc/$INIT/root/run/pktql/bpf"/*; do
		for kind in prog map link; do
			bpftool --json "$kind" show pinned "$pin" 2>/dev/null | jq -r --arg kind "$kind" \
				'select(.id) | "\($kind) \(.id)"' || true
		done
	done
}

is_freed() {
	! bpftool "$1" show id "$2" &>/dev/null
}

is_empty() {
	grep -q 'populated 0' "$CGROUP/cgroup.events"
}

container_destroy() {
	if [[ -d ${CGROUP:-} ]]; then
		echo 1 >"$CGROUP/cgroup.kill"
		wait_for is_empty
		find "$CGROUP" -depth -type d -delete
	fi
	lab_destroy
}

teardown_file() {
	((EUID != 0)) || container_destroy
}

setup() {
	if ((EUID != 0)); then
		[[ ${CI:-} != true ]] || return 1
		skip 'needs root, to boot a container'
	fi
	cd "$BATS_FILE_TMPDIR" || return
}

# Shown only when the test has failed.
teardown() {
	((EUID != 0)) || inside journalctl --no-pager --lines 25 --unit 'pktql*' || true
}
