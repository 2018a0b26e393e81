# Test hosts in network namespaces of their own, joined by links that carry nothing unless a test sends it.
#
#     far [lab0] ---- [lab1] near                                    lab_pair
#     far [lab0] ---- [lab1] near, a bridge [lab2] ---- [lab3] wire  lab_bridge
#
# far is 198.19.0.1 and 2001:db8::1, and the host at the other end is 198.19.0.2 and 2001:db8::2.

PKTQL_BUILD=${PKTQL_BUILD:-$(cd "${BASH_SOURCE[0]%/*}/../.." && pwd)/build}
PATH=$PKTQL_BUILD/unpacked/bin:$PATH:/usr/sbin:/sbin
LAB=pktql-$BASHPID-$RANDOM

# on HOST COMMAND...
on() {
	ip netns exec "$LAB-$1" "${@:2}"
}

# ip_on HOST: runs the `ip` commands on stdin.
ip_on() {
	ip -n "$LAB-$1" -batch -
}

# wait_for COMMAND...: until it succeeds. Emulated CPUs share one thread, so asking often slows what is waited for.
wait_for() {
	local deadline=$((SECONDS + 60)) pause=0.02

	[[ ! ${PKTQL_EMULATED:-} ]] || deadline=$((SECONDS + 400)) pause=0.25

	until "$@"; do
		if ((SECONDS > deadline)); then
			echo "gave up waiting for: $*" >&2
			return 1
		fi
		sleep "$pause"
	done
}

lab_host() {
	[[ -e /run/netns/$LAB-$1 ]] || ip netns add "$LAB-$1"
}

link_is_up() {
	[[ $(ip -n "$LAB-$1" link show "$2") == *'state UP'* ]]
}

# lab_link HOST NAME HOST NAME. Without ARP or a link-local address neither end speaks first. Several queues let XDP
# run on several CPUs at once.
lab_link() {
	local queues='numtxqueues 4 numrxqueues 4'

	lab_host "$1"
	lab_host "$3"
	ip_on "$1" <<-EOF
		link add $2 address 02:00:00:00:00:0${2#lab} $queues type veth \
			peer name $4 address 02:00:00:00:00:0${4#lab} $queues netns $LAB-$3
		link set $2 arp off addrgenmode none
		link set $2 up
	EOF
	ip_on "$3" <<-EOF
		link set $4 arp off addrgenmode none
		link set $4 up
	EOF
	# Until then the kernel drops what is sent, and reports success.
	wait_for link_is_up "$1" "$2"
	wait_for link_is_up "$3" "$4"
}

# lab_address HOST NAME NUMBER PEER_NAME
lab_address() {
	ip_on "$1" <<-EOF
		address add 198.19.0.$3/24 dev $2
		address add 2001:db8::$3/64 dev $2 nodad
		neighbour add 198.19.0.$((3 - $3)) lladdr 02:00:00:00:00:0${4#lab} dev $2
		neighbour add 2001:db8::$((3 - $3)) lladdr 02:00:00:00:00:0${4#lab} dev $2
	EOF
}

lab_pair() {
	lab_link far lab0 near lab1
	lab_address far lab0 1 lab1
	lab_address near lab1 2 lab0
}

# Super-packets cross lab1 and the hooks of lab2 whole. lab2 then cuts them up, so lab3 gets what a wire would carry.
lab_bridge() {
	lab_link far lab0 near lab1
	lab_link near lab2 wire lab3
	lab_address far lab0 1 lab3
	lab_address wire lab3 2 lab0
	on near ethtool -K lab2 tx off sg off tso off gso off tx-udp-segmentation off tx-udp_tnl-segmentation off \
		tx-udp_tnl-csum-segmentation off >/dev/null
	ip_on near <<-EOF
		link add labbridge type bridge mcast_snooping 0
		link set labbridge addrgenmode none
		link set lab1 master labbridge
		link set lab2 master labbridge
		link set labbridge up
	EOF
}

# Ends whatever still runs on the test hosts, and deletes them with their links.
lab_destroy() {
	local path pids

	for path in "/run/netns/$LAB"-*; do
		[[ -e $path ]] || continue
		mapfile -t pids < <(ip netns pids "${path##*/}")
		((${#pids[@]} == 0)) || kill -KILL "${pids[@]}" 2>/dev/null || true
		ip netns delete "${path##*/}"
	done
}
