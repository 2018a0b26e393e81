#!/usr/bin/env bats
# IPFIX from captures, to collectors on loopback.

load helpers

needs() {
	PATH=$PATH:/usr/sbin hash "$@" || skip "needs $*"
}

@test "nfcapd and nfacctd report each flow's packets, IP bytes and flags, and lose none" {
	needs nfcapd nfacctd tshark
	check real_collectors
}

@test "tshark decodes the export with no warning" {
	needs tshark
	check tshark_decodes
}

@test "sampled counts are scaled once, even by a collector that has a default rate" {
	needs nfcapd nfacctd
	check sampled
}

@test "datagrams are numbered, paced and within the MTU, and templates come again" {
	check datagrams
}

@test "records end at the active and idle timeouts" {
	check timeouts
}

@test "a full cache sends flows early, and loses nothing" {
	check small_cache
}

@test "records name their interface and direction" {
	check interfaces
}

@test "TCP waits for a slow collector, and fails if it leaves" {
	check tcp
}

@test "no flow is lost or sent twice when the daemon's clock is set back" {
	check clock_set_back
}

@test "what comes before damage is exported" {
	check damaged
}

@test "a collector that is not there is an error" {
	check nobody_listens
}

@test "a query that gives no flows is refused" {
	check wrong_queries
}

@test "wrong usage of export ipfix" {
	local address

	for address in localhost :4739 localhost:0 localhost:65536 localhost:x ::1:4739 '[::1:4739' udp://localhost:4739; do
		fails 2 HOST:PORT pktql export ipfix "$address"
	done
	fails 2 'name the collector' pktql export ipfix
	fails 2 'from 576' pktql export ipfix --print-query --mtu 100
	fails 2 'from 1s' pktql export ipfix --print-query --idle 0
	fails 2 'future' pktql export ipfix 127.0.0.1:4739 --from +1h
	fails 2 'for UDP' pktql export ipfix 127.0.0.1:4739 --tcp --rate 100
	fails 2 "no query named 'absent'" pktql export ipfix 127.0.0.1:4739 absent
	fails 4 'print-query | pktql add ipfix -f -' pktql export ipfix 127.0.0.1:4739
}
