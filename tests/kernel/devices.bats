#!/usr/bin/env bats
# Kinds of device that need the modules of a full kernel, and so run in the virtual machine: GRE, IPsec, bonds and VLANs.

BATS_TEST_DIRNAME=$BATS_TEST_DIRNAME/../live
load daemon

ROWS='SELECT direction, proto, dst_ip, len, COUNT(*) AS n FROM packets WHERE NOT icmp GROUP BY 1, 2, 3, 4'

# datagrams HOST ADDRESS COUNT: each has 5 bytes.
datagrams() {
	on "$1" bash -c "for ((i = 0; i < $3; i++)); do printf 12345 >/dev/udp/$2/9; done"
	wait_for is_delivered
}

# Each host has 198.19.1.N on the device `labtunnel`.
address_tunnels() {
	ip_on far <<<$'link set labtunnel addrgenmode none\nlink set labtunnel up\naddress add 198.19.1.1/24 dev labtunnel'
	ip_on near <<<$'link set labtunnel addrgenmode none\nlink set labtunnel up\naddress add 198.19.1.2/24 dev labtunnel'
}

counts_inner_packets() {
	query near -i labtunnel "$ROWS"
	datagrams far 198.19.1.2 3
	datagrams near 198.19.1.1 2
	stop
	expect <<<"SELECT direction, proto, dst_ip, len, n FROM answer
		SAME AS VALUES ('in', 17, '198.19.1.2', 33, 3), ('out', 17, '198.19.1.1', 33, 2)"
}

# gre KIND PREFIX [OPTION]...
gre() {
	lab_pair
	ip_on far <<<"link add labtunnel type $1 local ${2}1 remote ${2}2 ${*:3}"
	ip_on near <<<"link add labtunnel type $1 local ${2}2 remote ${2}1 ${*:3}"
	address_tunnels
	counts_inner_packets
}

@test "a GRE device shows the inner packets" { gre gre 198.19.0.; }
@test "a GRE device with a key and checksums shows the inner packets" { gre gre 198.19.0. key 7 csum seq; }
@test "a GRE device over IPv6 shows the inner packets" { gre ip6gre 2001:db8::; }

@test "a multipoint GRE device shows the inner packets" {
	lab_pair
	ip_on far <<<'link add labtunnel type gre local 198.19.0.1 key 7'
	ip_on near <<<'link add labtunnel type gre local 198.19.0.2 key 7'
	address_tunnels
	ip_on far <<<'neighbour add 198.19.1.2 lladdr 198.19.0.2 dev labtunnel'
	ip_on near <<<'neighbour add 198.19.1.1 lladdr 198.19.0.1 dev labtunnel'
	counts_inner_packets
}

# ipsec [OPTION FOR STATES AND POLICIES] [OPTION FOR STATES]: a tunnel between 198.19.1.1 and 198.19.1.2.
ipsec() {
	local host number from to

	for number in 1 2; do
		host=$( ((number == 1)) && echo far || echo near)
		for from in 1 2; do
			to=$((3 - from))
			ip_on "$host" <<-EOF
				xfrm state add src 198.19.0.$from dst 198.19.0.$to proto esp spi 0x10$from mode tunnel \
					enc ecb(cipher_null) "" auth hmac(sha256) 0x0123456789abcdef ${1:-} ${2:-}
				xfrm policy add src 198.19.1.$from dst 198.19.1.$to dir $( ((from == number)) && echo out || echo in) \
					${1:-} tmpl src 198.19.0.$from dst 198.19.0.$to proto esp mode tunnel
			EOF
		done
	done
}

policy_based() {
	lab_pair
	ip_on far <<<'address add 198.19.1.1/24 dev lab0'
	ip_on near <<<'address add 198.19.1.2/24 dev lab1'
	ipsec '' "${1:-}"
}

decrypted() {
	# shellcheck disable=SC2016
	near awk '$1 == "Udp:" && $2 ~ /^[0-9]/ { print $3 }' /proc/net/snmp
}

# expect_protocols ROWS: for three datagrams through the tunnel.
expect_protocols() {
	query near -i lab1 -Q in 'SELECT proto, COUNT(*) AS n FROM packets WHERE NOT icmp GROUP BY 1'
	datagrams far 198.19.1.2 3
	stop
	(($(decrypted) == 3))
	expect <<<"SELECT proto, n FROM answer SAME AS VALUES $1"
}

@test "policy-based IPsec counts once, as it is on the wire" {
	policy_based
	expect_protocols '(50, 3)'
}

@test "so does IPsec in UDP, on any port" {
	policy_based 'encap espinudp 4501 4501 0.0.0.0'
	start listener near python3 -c 'import socket, sys, time
UDP_ENCAP, ESP_IN_UDP = 100, 2
held = socket.socket(type=socket.SOCK_DGRAM)
held.setsockopt(socket.IPPROTO_UDP, UDP_ENCAP, ESP_IN_UDP)
held.bind(("", 4501))
print("listening", file=sys.stderr, flush=True)
time.sleep(600)'
	expect_protocols '(17, 3)'
}

@test "IPsec that is decrypted before tc counts once, decrypted" {
	modprobe esp4_offload
	policy_based
	near ethtool -K lab1 gro on
	on far ethtool -K lab0 tso off
	expect_protocols '(17, 3)'
	ip_on near <<<'xfrm state flush'
	ip_on far <<<'xfrm state flush'
}

@test "an xfrm device shows the inner packets" {
	lab_pair
	ip_on far <<<'link add labtunnel type xfrm dev lab0 if_id 7'
	ip_on near <<<'link add labtunnel type xfrm dev lab1 if_id 7'
	address_tunnels
	ipsec 'if_id 7'
	counts_inner_packets
}

add_bond() {
	lab_link far lab0 near lab1
	ip_on near <<-EOF
		link add labbond type bond mode balance-xor
		link set lab1 down
		link set lab1 master labbond
		link set labbond addrgenmode none
		link set labbond up
	EOF
	wait_for link_is_up far lab0
}

BY_IFACE='SELECT iface, COUNT(*) AS n FROM packets WHERE udp GROUP BY 1'

@test "XDP on a bond counts under the bond's name, in a one-off query and in the daemon" {
	add_bond
	query near -i labbond -Q in --mode xdp "$BY_IFACE"
	send --packets 10
	stop
	near pktql-load attach labbond -Q in --mode xdp
	start_daemon
	pktql add total "$BY_IFACE"
	send --packets 20
	collect total
	expect <<-EOF
		SELECT iface, n FROM answer SAME AS VALUES ('labbond', 10);
		SELECT iface, MAX(n) FROM total GROUP BY 1 SAME AS VALUES ('labbond', 20);
	EOF
}

@test "of a bond, its member and its VLAN, the bond is the one to keep, and the one that any takes" {
	add_bond
	ip_on near <<<$'link add labvlan link labbond type vlan id 7\nlink set labvlan addrgenmode none\nlink set labvlan up'
	refused 1 'watch labbond, and not lab1' "$PKTQL" -i lab1 -i labbond "$BY_IFACE"
	refused 1 'watch labbond, and not labvlan' "$PKTQL" -i labvlan -i labbond "$BY_IFACE"
	query near -i any "$BY_IFACE"
	send --packets 10 --vlan 7
	stop
	expect <<<"SELECT iface, n FROM answer SAME AS VALUES ('labbond', 10)"
}
