#!/bin/bash
# Shows a few queries at work: as root, live from XDP on a test link; otherwise on a generated capture.
set -euo pipefail

# shellcheck source=tests/live/lab.bash
source "$(dirname "$0")/live/lab.bash"
traffic=$PKTQL_BUILD/tests/tools/traffic
rate=20000

talkers='SELECT src_ip, COUNT(*) AS packets, SUM(len) AS bytes, MIN(len), MAX(len), AVG(len)
         FROM packets [TUMBLE 1s] GROUP BY src_ip ORDER BY bytes DESC LIMIT 5'
services='SELECT proto, dst_port, pps, bps, COUNT(*) FILTER (WHERE syn) AS syns
         FROM packets GROUP BY proto, dst_port ORDER BY bps DESC'
lookups='SELECT ts, src_ip, dst_ip, len FROM packets WHERE udp AND port = 53 LIMIT 5'

say() {
	if [[ -t 1 ]]; then
		printf '\n\033[1m%s\033[0m\n' "$1"
	else
		printf '\n%s\n' "$1"
	fi
}

# show TITLE QUERY OPTION...
show() {
	say "$1"
	printf "\$ pktql %s \\\\\n        '%s'\n\n" "${*:3}" "$2"
	"${pktql[@]}" "${@:3}" "$2"
}

live() {
	pktql=(on near "$PKTQL_BUILD/pktql")
	say "Two test hosts in network namespaces; one sends the other $rate packets a second of mixed traffic."
	lab_pair
	# A minute's worth, so that it ends by itself if this script is killed.
	ip netns exec "$LAB-far" "$traffic" --veth lab0 --mixed --rate $rate --packets $((60 * rate)) &
	disown
	show 'The top talkers of each second, counted by a native XDP program generated for the query:' \
		"$talkers" -i lab1 --mode xdp -d 3s
	echo
	echo '(short) marks a window that was watched only in part: the first and the last.'
	show 'What the link is used for:' "$services" -i lab1 --mode xdp -d 1s
	show 'Single packets, filtered in the kernel:' "$lookups" -i lab1 --mode xdp
	lab_destroy
	say 'The test hosts are gone, and nothing stays attached. Next: pktql examples'
}

from_capture() {
	pktql=("$PKTQL_BUILD/pktql")
	say 'Live queries cannot run here (sudo make demo shows them; pktql doctor says why), so this reads a capture.'
	cd "$scratch"
	"$traffic" --pcap demo.pcap --mixed --rate $((rate / 4)) --packets $((3 * rate / 4))
	show 'The top talkers of each second:' "$talkers" -r demo.pcap
	show 'What the link was used for:' "$services" -r demo.pcap
	show 'Single packets:' "$lookups" -r demo.pcap
	say 'Next: pktql examples'
}

clean_up() {
	trap '' INT TERM HUP
	lab_destroy
	rm -rf "$scratch"
}

scratch=$(mktemp -d)
trap clean_up EXIT
trap 'exit 130' INT
trap 'exit 143' TERM HUP PIPE

if ((EUID == 0)) && "$PKTQL_BUILD/pktql" doctor lo &>/dev/null && lab_host near 2>/dev/null; then
	live
else
	from_capture
fi
