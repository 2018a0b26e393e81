#!/usr/bin/env bats
# Conditions, grouped ends, empty windows and times mean live and in the daemon what they do in files.

load daemon

declare -gA QUERIES=(
	[others]='SELECT COUNT(*) AS n FROM packets WHERE NOT tcp'
	[opens]='SELECT COUNT(*) AS n FROM packets WHERE tcp_flags & (syn|ack) = syn'
	[ends]='SELECT host, SUM(len) FILTER (WHERE src_ip = host) AS tx, SUM(len) FILTER (WHERE dst_ip = host) AS rx
		FROM packets WHERE ip_version = 4 GROUP BY host'
	[peers]='SELECT host, COUNT(DISTINCT dst_ip) FILTER (WHERE src_ip = host) AS n FROM packets WHERE ip_version = 4 GROUP BY 1'
	[today]="SELECT COUNT(*) AS n FROM packets WHERE ts >= '00:00' AND ts <= '23:59:59.999'"
)

# A zone in which it is about noon, so that no test passes midnight.
midday_zone() {
	echo "NOON$(($(date -u +%-H) - 12))"
}

# With one ARP frame, which the log gets too.
send_mixture() {
	on far python3 - <<-'EOF'
		import socket
		with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as link:
		    link.sendto(bytes.fromhex('020000000001 020000000002 0806').ljust(60, b'\0'), ('lab0', 0))
	EOF
	printf 'src_ip,dst_ip,proto,src_port,dst_port,len,vlan\n,,,,,60,\n' >sent-arp.csv
	send --mixed --packets 500 --rate 5000
}

# The TCP packets under 80 bytes are the SYNs.
expect_meanings() {
	expect <<-EOF
		SELECT MAX(n) FROM others SAME AS SELECT COUNT(*) FROM sent WHERE proto IS NOT 6;
		SELECT MAX(n) FROM opens SAME AS SELECT COUNT(*) FROM sent WHERE proto = 6 AND len < 80;
		SELECT MAX(n) FROM today SAME AS SELECT COUNT(*) FROM sent;
		SELECT host, MAX(tx) FROM ends WHERE tx GROUP BY 1 SAME AS SELECT src_ip, SUM(len) FROM sent WHERE src_ip LIKE '%.%' GROUP BY 1;
		SELECT host, MAX(rx) FROM ends WHERE rx GROUP BY 1 SAME AS SELECT dst_ip, SUM(len) FROM sent WHERE dst_ip LIKE '%.%' GROUP BY 1;
		SELECT host, MAX(n) FROM peers WHERE n GROUP BY 1
		SAME AS SELECT src_ip, COUNT(DISTINCT dst_ip) FROM sent WHERE src_ip LIKE '%.%' GROUP BY 1;
	EOF
}

@test "NOT tcp, flags by name, host inside an aggregate and times of day: one-off" {
	lab_pair
	for name in "${!QUERIES[@]}"; do
		TZ=$(midday_zone) start "$name" near pktql -i lab1 -Q in --max-memory 128M -o csv "${QUERIES[$name]}"
	done
	send_mixture
	for name in "${!QUERIES[@]}"; do
		stop "$name"
	done
	expect_meanings
}

@test "the same in the daemon, whose zone is not the client's" {
	serve
	for name in "${!QUERIES[@]}"; do
		TZ=$(midday_zone) pktql add "$name" "${QUERIES[$name]}"
	done
	pktql add 'CREATE STREAM s (ts TIME, n INT)'
	TZ=IST-5:30 pktql add matched "SELECT SUM(n) AS n FROM s WHERE ts IN ('2026-01-15 10:00:00', 20260116)"
	printf 'ts,n\n2026-01-15 10:00:00,1\n2026-01-15 04:30:00,2\n20260116,4\n' | TZ=IST-5:30 pktql feed s
	send_mixture
	collect "${!QUERIES[@]}" matched
	expect_meanings
	expect <<<'SELECT MAX(n) = 5 FROM matched;'
}
