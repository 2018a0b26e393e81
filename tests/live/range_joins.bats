#!/usr/bin/env bats
# Joins to a large table of address ranges in the daemon, against what was sent.

load daemon

BY_COUNTRY="SELECT country, COUNT(*) AS n FROM packets [TUMBLE 1s] JOIN geo ON src_ip BETWEEN first AND last GROUP BY 1"

# ranges PREFIX: a range for each of the 131,072 addresses of 198.18.0.0/15.
ranges() {
	awk -v name="$1" 'BEGIN {
		print "first,last,country"
		for (n = 0; n < 131072; n++) {
			ip = sprintf("198.%d.%d.%d", 18 + int(n / 65536), int(n / 256) % 256, n % 256)
			print ip "," ip "," name (n % 256 % 5)
		}
	}' >etc/geo.csv
}

@test "a range join keeps up with its packets, also after its table is reloaded" {
	ranges old
	echo 'table.geo = geo.csv' >etc/pktqld.conf
	serve
	pktql add countries "$BY_COUNTRY"
	ranges new
	pktql reload
	send --packets 4000 --rate 20000 --flows 2000
	timeout 5 pktql status
	collect countries
	expect <<-EOF
		SELECT country, SUM(n) FROM countries GROUP BY 1
		SAME AS SELECT 'new' || (CAST(REPLACE(src_ip, RTRIM(src_ip, '0123456789'), '') AS INT) % 5), COUNT(*)
		FROM sent GROUP BY 1;
		SELECT MIN(quality IN ('exact', 'short')) FROM countries;
	EOF
}
