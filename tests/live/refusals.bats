#!/usr/bin/env bats
# What cannot be watched gets one message and the right status, and `pktql doctor` says the same beforehand.

load watch

COUNT='SELECT COUNT(*) AS n FROM packets'

# Root, but with only these capabilities.
only() {
	ONLY=(setpriv --inh-caps -all --bounding-set "-all,+dac_override${1:+,$1}")
}

@test "a missing interface: the nearest name, or those that exist" {
	lab_pair
	refused 1 "'lab2'.*'lab1'" "$PKTQL" -i lab2 "$COUNT"
	refused 1 "'wireless7'.*lo, .*lab1" "$PKTQL" -i wireless7 "$COUNT"
	refused 2 'interface needs a value' "$PKTQL" -i '' "$COUNT"
	refused 1 'no interface' "$PKTQL" -i "$(printf 'lab1%0500d' 0)" "$COUNT"
	refused 1 'no interface' "$PKTQL" -i $'\e[2Jx\ny' "$COUNT"
	run ! grep $'\e' refused.err
}

@test "an unsupported link type is named" {
	on near python3 - <<-EOF
		import fcntl, struct
		TUNSETIFF, TUNSETPERSIST, TUNSETLINK, IFF_TUN, ARPHRD_INFINIBAND = 0x400454ca, 0x400454cb, 0x400454cd, 1, 32
		with open('/dev/net/tun', 'rb') as tun:
		    fcntl.ioctl(tun, TUNSETIFF, struct.pack('16sH22x', b'labodd', IFF_TUN))
		    fcntl.ioctl(tun, TUNSETLINK, ARPHRD_INFINIBAND)
		    fcntl.ioctl(tun, TUNSETPERSIST, 1)
	EOF
	refused 1 'labodd.*link type.*InfiniBand' "$PKTQL" -i labodd "$COUNT"
	run -0 on near "$PKTQL" doctor
	[[ $output == *InfiniBand* ]]
}

@test "a time namespace that shifts the boot clock is refused, and one that does not is not" {
	lab_pair
	refused 3 'time namespace.*wrong times' unshare --time --boottime 86400 "$PKTQL" -i lab1 -d 10ms "$COUNT"
	run -3 on near unshare --time --boottime 86400 "$PKTQL" doctor
	[[ $output == *'time namespace'* ]]
	on near unshare --time --monotonic 86400 "$PKTQL" -i lab1 -d 10ms "$COUNT"
}

@test "a CPU whose number is above the count of CPUs is counted on" {
	lab_pair
	nproc --all | awk '{ print $1 - 1 }' >possible
	# shellcheck disable=SC2016
	start answer near sh -c 'mount --bind possible /sys/devices/system/cpu/possible && exec "$@"' - \
		"$PKTQL" -o csv -i lab1 -Q in "$COUNT"
	send --cpu 1 --packets 10
	stop
	expect <<<'SELECT n = 10 FROM answer'
}

@test "no privilege: what is missing is named" {
	lab_pair
	only ''
	refused 3 'CAP_BPF, CAP_NET_ADMIN, CAP_PERFMON' "${ONLY[@]}" "$PKTQL" -i lab1 "$COUNT"
	only +bpf,+net_admin
	refused 3 'missing CAP_PERFMON\)' "${ONLY[@]}" "$PKTQL" -i lab1 "$COUNT"
	only +sys_admin
	refused 3 'missing CAP_NET_ADMIN\)' "${ONLY[@]}" "$PKTQL" -i lab1 "$COUNT"
	only +bpf,+net_admin,+perfmon
	refused 3 'CAP_NET_RAW' "${ONLY[@]}" "$PKTQL" -i lab1 --promisc "$COUNT"
}

enough() {
	lab_pair
	only "$1"
	start answer near "${ONLY[@]}" "$PKTQL" -o csv -i lab1 --mode xdp "$COUNT"
	send --packets 10
	send_from near --veth lab1 --packets 5
	stop
	expect <<<'SELECT n = 15 FROM answer'
}

@test "CAP_BPF, CAP_NET_ADMIN and CAP_PERFMON are enough" { enough +bpf,+net_admin,+perfmon; }
@test "CAP_SYS_ADMIN and CAP_NET_ADMIN are enough" { enough +sys_admin,+net_admin; }

@test "a kernel is judged by its features, whatever release it names" {
	local old=(env ASAN_OPTIONS=detect_leaks=0 strace -o trace -e trace=bpf -e inject=bpf:error=EINVAL)

	lab_pair
	on near setarch --uname-2.6 "$PKTQL" -i lab1 -d 100ms "$COUNT"
	on near setarch --uname-2.6 "$PKTQL" doctor
	refused 3 'BPF lacks .*multi-buffer XDP' "${old[@]}" "$PKTQL" -i lab1 "$COUNT"
}

@test "--mode xdp never falls back to generic XDP" {
	ip_on near <<-EOF
		link add labbridge type bridge
		tuntap add labtun mode tun
	EOF
	refused 3 'bridge driver has no native XDP.*--mode tc' "$PKTQL" -i labbridge --mode xdp "$COUNT"
	refused 3 'no native XDP.*--mode tc' "$PKTQL" -i lo --mode xdp "$COUNT"
	refused 3 'Ethernet.*--mode tc' "$PKTQL" -i labtun --mode xdp "$COUNT"
}

@test "a wrong query is refused before anything is attached" {
	lab_pair
	refused 2 'src_ip' "$PKTQL" -i lab1 'SELECT src_id FROM packets'
}

@test "doctor passes a good host, and changes nothing" {
	lab_pair
	state_of near lab1 >before
	on near "$PKTQL" doctor -o csv >answer.csv
	is_as_in before
	expect <<-EOF
		SELECT MIN(status = 'ok' OR status = 'note' AND remedy IS NOT NULL) FROM answer;
		SELECT COUNT(DISTINCT "check") = 6 FROM answer
		WHERE status = 'ok' AND "check" IN ('kernel', 'privilege', 'bpf', 'tc', 'lo', 'lab1');
	EOF
}

@test "doctor notes what stands in the way on an interface, until it is mended" {
	lab_bridge
	on near ip link set lab1 down xdpdrv object "$TOOLS/drop-odd.bpf.o" section xdp
	run -0 on near "$PKTQL" doctor lab1
	[[ $output == *'ip link set lab1 up'*labbridge*drop_odd_xdp*'ethtool -K lab1 rxvlan off'* && $output != *lab2* ]]
	ip_on near <<<'link set lab1 up nomaster xdpdrv off'
	on near ethtool -K lab1 rxvlan off
	on near "$PKTQL" doctor -o csv lab1 >answer.csv
	expect <<<"SELECT status FROM answer WHERE \"check\" = 'lab1' SAME AS VALUES ('ok')"
}

@test "doctor's status: 3 if live queries cannot run, 1 for a missing interface, 2 for wrong usage" {
	only ''
	run -3 on near "${ONLY[@]}" "$PKTQL" doctor -o json
	[[ $output == *'"privilege"'*'"fail"'*CAP_BPF* ]]
	run -1 on near "$PKTQL" doctor lab9
	refused 2 'frobnicate' "$PKTQL" doctor --frobnicate
	refused 2 'yaml' "$PKTQL" doctor -o yaml
	run -0 "$PKTQL" doctor --help
	[[ $output == Usage:* ]]
}
