#!/usr/bin/env bats
# What a hook sees is not always what the wire carries: super-packets, stripped tags, frames in several buffers.

load watch

# as_on_the_wire tcp|udp ADDRESS: lab1's ingress and lab2's egress see super-packets, and lab3 their segments.
as_on_the_wire() {
	local shape='len, ip_len, proto, syn, fin, psh' buffers

	query near -i lab1 -i lab2 "SELECT iface, $shape, COUNT(*) AS n FROM packets
		WHERE iface = 'lab1' AND direction = 'in' OR iface = 'lab2' AND direction = 'out' GROUP BY iface, $shape"
	start totals near "$PKTQL" -o csv -i lab1 -Q in 'SELECT COUNT(*) AS n, SUM(len) AS bytes, MIN(len) AS least,
		MAX(len) AS most, COUNT(*) FILTER (WHERE psh) AS pushes, SUM(ip_len) FILTER (WHERE len < 1200) AS small
		FROM packets'
	transfer wire lab3 "$@"
	stop
	stop totals
	buffers=$(on near cat /sys/class/net/lab1/statistics/rx_packets)
	expect <<-EOF
		SELECT COUNT(*) > 2 * $buffers AND MAX(len) <= 1514 FROM wire;
		SELECT $shape, n FROM answer WHERE iface = 'lab1' SAME AS SELECT $shape, COUNT(*) FROM wire GROUP BY $shape;
		SELECT $shape, n FROM answer WHERE iface = 'lab2' SAME AS SELECT $shape, COUNT(*) FROM wire GROUP BY $shape;
		SELECT n, bytes, least, most, pushes, small FROM totals SAME AS
		SELECT COUNT(*), SUM(len), MIN(len), MAX(len), SUM(psh = 'true'), SUM(ip_len) FILTER (WHERE len < 1200)
		FROM wire;
	EOF
}

@test "bulk TCP over IPv4 counts as on the wire" {
	lab_bridge
	as_on_the_wire tcp 198.19.0.2
}

@test "bulk TCP over IPv6 counts as on the wire" {
	lab_bridge
	as_on_the_wire tcp 2001:db8::2
}

@test "bulk TCP in super-packets above 64 KiB, whose IP length is 0, counts as on the wire" {
	lab_bridge
	ip_on far <<<'link set lab0 gso_max_size 180000'
	as_on_the_wire tcp 2001:db8::2
}

@test "UDP GSO over IPv4 counts as on the wire" {
	lab_bridge
	as_on_the_wire udp 198.19.0.2
}

@test "UDP GSO over IPv6 counts as on the wire" {
	lab_bridge
	as_on_the_wire udp 2001:db8::2
}

# tunnel HOST NUMBER DEVICE
tunnel() {
	ip_on "$1" <<-EOF
		link add labvx address 02:00:00:00:01:0$2 type vxlan id 1 dstport 4789 dev $3 \
			local 198.19.0.$2 remote 198.19.0.$((3 - $2))
		link set labvx arp off addrgenmode none
		link set labvx up
		address add 198.19.1.$2/24 dev labvx
		neighbour add 198.19.1.$((3 - $2)) lladdr 02:00:00:00:01:0$((3 - $2)) dev labvx
	EOF
}

@test "bulk TCP through vxlan counts as on the wire" {
	lab_bridge
	tunnel far 1 lab0
	tunnel wire 2 lab3
	as_on_the_wire tcp 198.19.1.2
}

@test "UDP GSO through vxlan counts as on the wire" {
	lab_bridge
	tunnel far 1 lab0
	tunnel wire 2 lab3
	as_on_the_wire udp 198.19.1.2
}

@test "plain rows of a super-packet are its segments" {
	lab_bridge
	query near -i lab1 -Q in 'SELECT len, fin, psh FROM packets'
	PKTQL_TEST_SCALE=50 transfer wire lab3 tcp 198.19.0.2
	stop
	expect <<<'SELECT len, fin, psh FROM answer SAME AS SELECT len, fin, psh FROM wire'
}

@test "bulk TCP through XDP counts as the receiver saw it" {
	lab_pair
	query_at xdp 'SELECT len, fin, psh, COUNT(*) AS n FROM packets GROUP BY len, fin, psh'
	transfer near lab1 tcp 198.19.0.2
	stop
	expect <<-EOF
		SELECT MAX(len) = 1514 FROM answer;
		SELECT SUM(n * (len - 66)) FROM answer SAME AS SELECT SUM(len - 66) FROM wire;
	EOF
}

TAGGED='SELECT vlan, src_ip, dst_port, COUNT(*) AS n, SUM(len) AS bytes FROM packets GROUP BY 1, 2, 3'

expect_tags() {
	send --packets 50 --flows 5 --max-size 300
	send --packets 60 --flows 5 --max-size 300 --vlan 7
	send --packets 70 --flows 5 --max-size 300 --vlan 4094 --ipv6
	send --packets 80 --flows 5 --max-size 300 --vlan 100 --vlan 200
	stop
	expect <<<"SELECT vlan, src_ip, dst_port, n, bytes FROM answer SAME AS ${TAGGED/packets/sent}"
}

@test "a tag that was stripped before tc ingress is in vlan and len" {
	lab_pair
	query_at tc-in "$TAGGED"
	expect_tags
}

@test "a tag that is yet to be put back at tc egress is in vlan and len" {
	lab_bridge
	query near -i lab2 -Q out "$TAGGED"
	expect_tags
}

@test "a tag in the frame at tc egress is counted once" {
	lab_pair
	query_at tc-out "$TAGGED"
	expect_tags
}

@test "vlan through XDP is refused while tags are stripped, and the remedy that it names works" {
	lab_pair
	refused 2 'ethtool -K lab1 rxvlan off' "$PKTQL" -i lab1 --mode xdp "$TAGGED"
	on near ethtool -K lab1 rxvlan off
	query_at xdp "$TAGGED"
	expect_tags
}

@test "XDP warns that len lacks a stripped tag where tagged frames may come" {
	lab_bridge
	query_at xdp 'SELECT SUM(len) FROM packets'
	grep -q 'len.*ethtool -K lab1 rxvlan off' answer.err
}

jumbo() {
	lab_pair
	ip_on far <<<'link set lab0 mtu 9000'
	ip_on near <<<'link set lab1 mtu 9000'
	query_at "$1" 'SELECT len, dst_port, COUNT(*) AS n FROM packets GROUP BY 1, 2'
	send --packets 1000 --size 42 --max-size 9014
	send --packets 1000 --size 3400 --max-size 4200 --ipv6
	send --packets 10 --size 9014
	stop
	expect <<<'SELECT len, dst_port, n FROM answer SAME AS SELECT len, dst_port, COUNT(*) FROM sent GROUP BY 1, 2'
}

@test "jumbo frames have their whole length: multi-buffer XDP" { jumbo xdp; }
@test "jumbo frames have their whole length: tc ingress" { jumbo tc-in; }
@test "jumbo frames have their whole length: tc egress" { jumbo tc-out; }
