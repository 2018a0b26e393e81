#!/usr/bin/env bats
# Which interfaces and directions are watched, and what happens when they change.

load watch

COUNT='SELECT COUNT(*) AS n FROM packets'
BY_SIDE='SELECT iface, direction, COUNT(*) AS n FROM packets GROUP BY iface, direction'

# Each of near's two links gets a different number of packets in each direction.
two_links() {
	lab_link far lab0 near lab1
	lab_link near lab2 wire lab3
	query near -i lab1 -i lab2 "$@" "$BY_SIDE"
	send_from far --veth lab0 --packets 10
	send_from near --veth lab1 --packets 20
	send_from wire --veth lab3 --packets 30
	send_from near --veth lab2 --packets 40
	stop
}

both_ways() {
	two_links --mode "$1"
	grep -q -- '-Q in' answer.err
	expect <<-EOF
		SELECT iface, direction, n FROM answer
		SAME AS VALUES ('lab1', 'in', 10), ('lab1', 'out', 20), ('lab2', 'in', 30), ('lab2', 'out', 40);
	EOF
}

@test "several interfaces in both directions, with a warning that names -Q in: tc" { both_ways auto; }
@test "several interfaces in both directions, with a warning that names -Q in: XDP" { both_ways xdp; }

@test "-Q in leaves out what is sent, and the warning" {
	two_links -Q in
	run ! grep -- '-Q in' answer.err
	expect <<<"SELECT iface, direction, n FROM answer SAME AS VALUES ('lab1', 'in', 10), ('lab2', 'in', 30)"
}

@test "-Q out leaves out what is received" {
	two_links -Q out
	expect <<<"SELECT iface, direction, n FROM answer SAME AS VALUES ('lab1', 'out', 20), ('lab2', 'out', 40)"
}

@test "an interface given twice, once by an alternative name, counts once" {
	lab_pair
	ip_on near <<<'link property add dev lab1 altname lab-with-a-name-longer-than-a-main-one'
	query near -i lab-with-a-name-longer-than-a-main-one -i lab1 "$BY_SIDE"
	send --packets 10
	stop
	expect <<<"SELECT iface, direction, n FROM answer SAME AS VALUES ('lab1', 'in', 10)"
}

@test "auto takes tc, and xdp takes native XDP" {
	lab_pair
	query near -i lab1 "$COUNT"
	[[ $(ip -n "$LAB-near" link show lab1) != *xdp* ]]
	stop
	query near -i lab1 --mode xdp "$COUNT"
	[[ $(ip -n "$LAB-near" link show lab1) == *' xdp '* ]]
	grep -q 'native XDP' answer.err
}

@test "a tun device has no Ethernet header" {
	ip_on near <<-EOF
		tuntap add labtun mode tun
		link set labtun addrgenmode none
		link set labtun up
		address add 198.19.2.1/24 dev labtun
	EOF
	query near -i labtun "SELECT direction, $FLOW, src_mac, vlan, COUNT(*) AS n, SUM(len) AS bytes, SUM(ip_len) AS ip
		FROM packets GROUP BY direction, $FLOW, src_mac, vlan"
	send_from near --tun labtun --mixed --packets 1000
	on near bash -c 'printf 12345 >/dev/udp/198.19.2.2/9'
	stop
	expect <<-EOF
		SELECT $FLOW, n, bytes FROM answer WHERE direction = 'in'
		SAME AS SELECT $FLOW, COUNT(*), SUM(len) FROM sent GROUP BY $FLOW;
		SELECT dst_ip, dst_port, n, bytes FROM answer WHERE direction = 'out'
		SAME AS VALUES ('198.19.2.2', 9, 1, 20 + 8 + 5);
		SELECT MIN(src_mac IS NULL AND vlan IS NULL AND ip = bytes) FROM answer;
	EOF
}

@test "loopback has an Ethernet header" {
	ip_on near <<<'link set lo up'
	query near -i lo -Q in 'SELECT dst_ip, len FROM packets WHERE udp'
	on near bash -c 'printf 12345 >/dev/udp/127.0.0.1/9'
	wait_for has_rows 1
	stop
	expect <<<"SELECT dst_ip, len FROM answer SAME AS VALUES ('127.0.0.1', 14 + 20 + 8 + 5)"
}

has_promiscuity() {
	[[ $(ip -n "$LAB-near" -details link show lab1) == *"promiscuity $1 "* ]]
}

@test "--promisc lasts as long as the query, and only with the option" {
	lab_pair
	query near -i lab1 "$COUNT"
	has_promiscuity 0
	stop
	query near -i lab1 --promisc "$COUNT"
	has_promiscuity 1
	disown -a
	signal KILL
	wait_for has_promiscuity 0
}

# Whether a window that began after time $1 has been printed as exact.
is_exact_since() {
	local start

	start=$(awk -F, '/,exact,/ { start = $1 } END { print start }' answer.csv)
	[[ $start ]] && (($(date -d "$start" +%s%3N) > $1))
}

# A window that was not watched at all is left out: its zero would be untrue.
made_again() {
	local deleted back

	lab_pair
	query near -i lab1 --mode "$1" --promisc 'SELECT COUNT(*) AS n, COUNT(*) FILTER (WHERE iface = '\'lab1\'') AS named
		FROM packets [TUMBLE 200ms]'
	send --packets 100
	ip_on near <<<'link delete lab1'
	deleted=$(now)
	sleep 0.5
	back=$(now)
	lab_pair
	wait_for is_exact_since "$(now)"
	has_promiscuity 1
	send --packets 20
	send_from near --veth lab1 --packets 3
	stop
	expect <<-EOF
		SELECT SUM(n), SUM(named) FROM answer SAME AS VALUES (123, 123);
		SELECT COUNT(*) = 0 FROM answer WHERE window_end > $deleted AND window_start < $back AND quality != 'short';
		SELECT quality = 'short' FROM answer WHERE window_end > $back ORDER BY window_end LIMIT 1;
	EOF
}

@test "counting resumes on an interface that is made again, and the windows between are short: XDP" { made_again xdp; }
@test "counting resumes on an interface that is made again, and the windows between are short: tc" { made_again tc; }

@test "windows in which an interface was away are short even if the query was stopped then" {
	local deleted back

	lab_pair
	query near -i lab1 "$COUNT [TUMBLE 200ms]"
	signal STOP
	ip_on near <<<'link delete lab1'
	deleted=$(now)
	sleep 0.5
	lab_pair
	back=$(now)
	signal CONT
	wait_for is_exact_since "$(now)"
	stop
	expect <<<"SELECT MIN(quality = 'short') FROM answer WHERE window_end > $deleted AND window_start < $back"
}

@test "an interface that goes down and up again is still counted" {
	lab_pair
	query_at xdp "$COUNT"
	send --packets 10
	ip_on near <<<$'link set lab1 down\nlink set lab1 up'
	wait_for link_is_up far lab0
	send --packets 5
	stop
	expect <<<'SELECT n = 15 FROM answer'
}
