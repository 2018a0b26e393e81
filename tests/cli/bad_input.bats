#!/usr/bin/env bats
# Wrong files and options: each gets one clear message and its status.

load helpers

COUNT='SELECT COUNT(*) FROM packets'

@test "a missing file" {
	fails 1 'absent.pcap: No such file' pktql -r absent.pcap "$COUNT"
}

@test "a missing file after a good one prints no answer" {
	sample 5 >good.pcap
	fails 1 absent.pcap pktql -r good.pcap -r absent.pcap "$COUNT"
}

@test "a file's name stays text" {
	fails 1 'a\x1b[2Jb' pktql -r $'a\e[2Jb' "$COUNT"
}

@test "a directory" {
	fails 1 'is a directory' pktql -r . "$COUNT"
}

@test "an empty file, empty gzip and empty stdin" {
	: >empty
	gzip <empty >empty.gz
	fails 1 'empty is empty' pktql -r empty "$COUNT"
	fails 1 'empty.gz is empty' pktql -r empty.gz "$COUNT"
	fails 1 'standard input is empty' pktql -r - "$COUNT" </dev/null
}

@test "a file that is no capture" {
	echo 'some words of text, more than a header is long' >text.pcap
	echo >short.pcap
	gzip <text.pcap >text.pcap.gz
	for file in text.pcap short.pcap text.pcap.gz /dev/zero; do
		fails 1 "$file is not a pcap or pcapng capture" pktql -r "$file" "$COUNT"
	done
}

@test "other compressors and archives are named" {
	sample 5 >plain
	python3 -c 'import lzma; open("a", "wb").write(lzma.compress(open("plain", "rb").read()))'
	python3 -c 'import bz2; open("b", "wb").write(bz2.compress(open("plain", "rb").read()))'
	python3 -m zipfile -c c plain
	printf '\x28\xb5\x2f\xfd\x20\x00\x01\x00\x00' >d
	fails 1 'with xz' pktql -r a "$COUNT"
	fails 1 'with bzip2' pktql -r b "$COUNT"
	fails 1 'zip archive' pktql -r c "$COUNT"
	fails 1 'with zstd' pktql -r d "$COUNT"
}

@test "an unsupported link type is refused by name" {
	sample 5 --link 127 >wifi.pcap
	sample 0 --link 60000 >strange.pcap
	fails 1 'link type 127 (IEEE802_11_RADIO' pktql -r wifi.pcap "$COUNT"
	fails 1 'link type 60000' pktql -r strange.pcap "$COUNT"
}

@test "a pcap cut anywhere is answered up to the cut" {
	check cut_pcap
}

@test "a pcapng cut anywhere is answered up to the cut" {
	check cut_pcapng
}

@test "gzip cut anywhere is answered as far as it unpacks" {
	check cut_gzip
}

@test "damage is placed, after the answer for what came before" {
	check damage
}

@test "the windows before a cut are printed" {
	check windows_before_a_cut
}

@test "a wrong option or value is named" {
	sample 5 >good.pcap
	fails 2 'table, csv, json or chart' pktql -r good.pcap -o yaml "$COUNT"
	fails 2 --frobnicate pktql -r good.pcap --frobnicate "$COUNT"
	fails 2 sideways pktql -r good.pcap -Q sideways "$COUNT"
	fails 2 turbo pktql -r good.pcap --mode turbo "$COUNT"
	for value in soon -1s 99999999999999999999h; do
		fails 2 "$value" pktql -r good.pcap -d "$value" "$COUNT"
		fails 2 "$value" pktql -r good.pcap --lateness "$value" "$COUNT"
	done
	for value in lots -1 0 99999999999999999999G; do
		fails 2 --max-memory pktql -r good.pcap --max-memory "$value" "$COUNT"
	done
}

@test "a missing value, no query, and two queries" {
	sample 5 >good.pcap
	fails 2 -r pktql "$COUNT" -r
	fails 2 query pktql -r good.pcap
	fails 2 query pktql -r good.pcap "$COUNT" "$COUNT"
}

@test "a missing query file" {
	sample 5 >good.pcap
	fails 1 absent.cql pktql -r good.pcap -f absent.cql
}

@test "a wrong query is shown with a caret and the nearest name" {
	sample 5 >good.pcap
	run -2 pktql -r good.pcap 'SELECT src_prot FROM packets'
	[[ ${lines[0]} == *src_port* ]]
	[ "${lines[1]}" = '  SELECT src_prot FROM packets' ]
	[ "${lines[2]}" = '         ^~~~~~~~' ]
}
