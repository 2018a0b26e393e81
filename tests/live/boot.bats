#!/usr/bin/env bats
# The daemon starts before the network is ready.

load daemon

serves_metrics() {
	near curl -gfs "http://$1/metrics" | grep -q '^pktql_'
}

# served_later ADDRESS ADDRESS:PORT
served_later() {
	ip_on near <<<'link set lo up'
	start_daemon --metrics "$2"
	logged "lacks the address of"
	ip_on near <<<"address add $1 dev lo"
	wait_for serves_metrics "$2"
}

@test "metrics are served once their IPv4 address is up" { served_later 198.19.0.2/32 198.19.0.2:9464; }
@test "metrics are served once their IPv6 address is up" { served_later 2001:db8::2/128 '[2001:db8::2]:9464'; }
