#!/usr/bin/env bats
# The tc hook of kernels without tcx, driven by tests/tools/hold-clsact so that every kernel tests it.

load watch

# hold NAME in|out
hold() {
	start "$1" near "$TOOLS/hold-clsact" lab1 "$2"
}

filters() {
	tc -n "$LAB-near" filter show dev lab1 "$1"
}

# has_filters INGRESS EGRESS: of ours.
has_filters() {
	[[ "$(filters ingress | grep -c pktql:) $(filters egress | grep -c pktql:)" == "$1 $2" ]]
}

add_other_filter() {
	on near tc filter add dev lab1 "$@" u32 match u32 0 0 flowid 1:1
}

begin() {
	lab_link far lab0 near lab1
	(($# == 0)) || on near tc qdisc add dev lab1 "$1"
	state_of near lab1 >before
}

# Kills a run, and its janitor before it can act.
abandon() {
	local janitor

	janitor=$(pgrep --parent "${PIDS[$1]}")
	kill -KILL "$janitor"
	wait_for has_ended "$janitor"
	signal KILL "$1"
	ends_with 137 "$1"
}

@test "a qdisc that we made goes with our last filter, whichever run that is" {
	begin
	hold first in
	hold second out
	has_filters 1 1
	stop first
	has_filters 0 1
	stop second
	is_as_in before
	run ! grep gone first.err second.err
}

@test "a qdisc that was there before stays" {
	begin clsact
	hold answer out
	stop
	is_as_in before
}

@test "a qdisc that has gained another filter stays" {
	begin
	hold answer in
	add_other_filter egress
	stop
	has_filters 0 0
	filters egress | grep -q u32
}

@test "a qdisc that someone put in the place of ours stays, and the loss of the filter is seen" {
	begin
	hold answer in
	on near tc -batch - <<<$'qdisc delete dev lab1 clsact\nqdisc add dev lab1 clsact'
	state_of near lab1 >before
	stop
	is_as_in before
	grep -q gone answer.err
}

@test "the janitor holds only its pipe, ignores signals, and cleans up after SIGKILL to the group" {
	local janitor

	begin
	hold answer in
	janitor=$(pgrep --parent "${PIDS[answer]}")
	wait_for has_one_descriptor "$janitor"
	kill -TERM "$janitor"
	kill -KILL -- "-${PIDS[answer]}"
	wait_for runs_nothing near
	is_as_in before
}

has_one_descriptor() {
	[[ $(ls "/proc/$1/fd") == 0 ]]
}

@test "a run whose janitor was killed cleans up by itself" {
	begin
	hold answer in
	kill -KILL "$(pgrep --parent "${PIDS[answer]}")"
	stop
	is_as_in before
}

@test "the next run sweeps stale filters, but not a live run's, and doctor reports them" {
	begin
	hold dead out
	hold alive out
	abandon dead
	has_filters 0 2
	on near "$PKTQL" doctor lab1 | grep -q 'killed pktql: 1'
	has_filters 0 2
	hold answer in
	has_filters 1 1
	stop
	stop alive
	run ! grep gone alive.err
	is_as_in before
}

@test "the qdisc of a killed run goes when the next run ends" {
	begin
	hold dead in
	abandon dead
	hold answer in
	stop
	is_as_in before
}

@test "runs that start and end together leave nothing" {
	local runs=() i

	begin
	for i in 1 2 3 4 5 6; do
		ip netns exec "$LAB-near" "$TOOLS/hold-clsact" lab1 out 2>$i.err 3>&- &
		runs+=($!)
	done
	wait_for has_filters 0 6
	kill -TERM "${runs[@]}"
	wait_for runs_nothing near
	is_as_in before
	run ! grep -v listening ./*.err
}

@test "an ingress qdisc serves for ingress, and is said to have no egress side" {
	begin ingress
	refused 1 "'ingress' qdisc has no egress side.*-Q in" "$TOOLS/hold-clsact" lab1 out
	hold answer in
	filters ingress | grep -q pktql:
	stop
	is_as_in before
}

@test "a filter that cannot be first says so" {
	begin clsact
	add_other_filter ingress priority 1
	state_of near lab1 >before
	hold answer in
	grep -q 'priority 1' answer.err
	has_filters 1 0
	stop
	is_as_in before
}
