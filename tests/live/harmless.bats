#!/usr/bin/env bats
# A query changes no packet, disturbs no other program, and leaves nothing behind.

load watch

COUNT='SELECT COUNT(*) AS n FROM packets'

unchanged() {
	lab_pair
	query near -i lab1 --mode "$1" "SELECT $FLOW, COUNT(*) AS n FROM packets GROUP BY $FLOW"
	start sender far "$PKTQL" -o csv -i lab0 --mode "$1" "$COUNT"
	transfer near lab1 tcp 198.19.0.2
	transfer near lab1 udp 2001:db8::2
	stop
	stop sender
	expect <<<'SELECT SUM(n) FROM answer SAME AS SELECT n FROM sender'
}

@test "TCP and UDP pass unchanged, and both ends count the same: XDP" { unchanged xdp; }
@test "TCP and UDP pass unchanged, and both ends count the same: tc" { unchanged tc; }

@test "another XDP program keeps its slot and its work" {
	lab_pair
	on near ip link set lab1 xdpdrv object "$TOOLS/drop-odd.bpf.o" section xdp
	state_of near lab1 >before
	refused 1 'XDP slot of lab1 is taken by .*drop_odd_xdp.*--mode tc' "$PKTQL" -i lab1 --mode xdp "$COUNT"
	query near -i lab1 "$COUNT"
	send --packets 200 --max-size 200
	stop
	is_as_in before
	expect <<<'SELECT n FROM answer SAME AS SELECT COUNT(*) FROM sent WHERE len % 2 = 0'
}

@test "a generic XDP program is not displaced either" {
	lab_pair
	on near ip link set lab1 xdpgeneric object "$TOOLS/drop-odd.bpf.o" section xdp
	state_of near lab1 >before
	refused 1 'taken by .*drop_odd_xdp' "$PKTQL" -i lab1 --mode xdp "$COUNT"
	is_as_in before
}

@test "other tc programs keep running, after the query has counted" {
	local dropped

	lab_pair
	on near tc -batch - <<-EOF
		qdisc add dev lab1 clsact
		filter add dev lab1 ingress priority 1 bpf direct-action object-file $TOOLS/drop-odd.bpf.o section tc
		filter add dev lab1 egress bpf direct-action object-file $TOOLS/drop-odd.bpf.o section tc
	EOF
	state_of near lab1 >before
	query near -i lab1 "$COUNT"
	send --packets 200 --max-size 200
	send_from near --veth lab1 --no-retry --packets 100 --max-size 200
	stop
	is_as_in before
	dropped=$(on near tc -s qdisc show dev lab1 parent ffff:fff1 | grep -oP '(?<=dropped )\d+' | tail -n 1)
	expect <<<"SELECT n, $dropped FROM answer SAME AS SELECT COUNT(*), SUM(len % 2) FROM sent"
}

@test "queries on one interface do not disturb each other" {
	lab_pair
	state_of near lab1 >before
	start first near "$PKTQL" -o csv -i lab1 --mode xdp "$COUNT"
	start second near "$PKTQL" -o csv -i lab1 "$COUNT"
	refused 1 'taken by another pktql' "$PKTQL" -i lab1 --mode xdp "$COUNT"
	query near -i lab1 "$COUNT"
	send --packets 1
	stop first
	send --packets 10
	stop second
	send --packets 100
	send_from near --veth lab1 --packets 1000
	stop
	is_as_in before
	expect <<<'SELECT first.n, second.n, answer.n FROM first, second, answer SAME AS VALUES (1, 11, 1111)'
}

are_freed() {
	! bpftool "$1" show | cut -d: -f1 | grep -qxFf "$1.ids"
}

# leaves_nothing MODE COMMAND...: the command ends the query.
leaves_nothing() {
	local kind

	lab_pair
	on near ethtool -K lab1 rxvlan off
	state_of near lab1 >before
	query near -i lab1 --mode "$1" --promisc 'SELECT src_ip FROM packets'
	for kind in link prog map; do
		ids_held $kind >$kind.ids
	done
	[[ -s prog.ids && -s map.ids ]]
	"${@:2}"
	wait_for runs_nothing near
	wait_for is_as_in before
	for kind in link prog map; do
		wait_for are_freed $kind
	done
}

kill_group() {
	kill -KILL -- "-${PIDS[answer]}"
}

@test "nothing stays after exit: XDP" { leaves_nothing xdp stop; }
@test "nothing stays after exit: tc" { leaves_nothing tc stop; }
@test "nothing stays after SIGKILL: XDP" { leaves_nothing xdp signal KILL; }
@test "nothing stays after SIGKILL to the process group: tc" { leaves_nothing tc kill_group; }
@test "nothing stays after SIGHUP: tc" { leaves_nothing tc signal HUP; }

# The answer goes to a pipe, whose reader takes one line.
pipe_to_head() {
	mkfifo answer.csv
	head -n 1 <answer.csv >line 3>&- &
	READER=$!
	disown
}

ends_quietly() {
	rm answer.csv
	ends_with 0
	run ! grep -v listening answer.err
}

hang_up() {
	kill "$READER"
	ends_quietly
}

send_until_closed() {
	send --packets 10
	ends_quietly
	[[ $(<line) == src_ip* ]]
}

@test "nothing stays after the reader of a pipe has had enough" {
	pipe_to_head
	leaves_nothing xdp send_until_closed
}

@test "nothing stays after a pipe closes, though no packet comes" {
	mkfifo answer.csv
	cat <answer.csv >/dev/null 3>&- &
	READER=$!
	disown
	leaves_nothing tc hang_up
}

@test "nothing stays when a later interface is refused" {
	lab_pair
	ip_on near <<<'link add labbridge type bridge'
	state_of near lab1 >before
	refused 3 'labbridge' "$PKTQL" -i lab1 -i labbridge --mode xdp "$COUNT"
	is_as_in before
	runs_nothing near
}
