#!/usr/bin/env bats
# The three output formats.

load helpers

@test "csv holds a value of every column" {
	check csv_holds_every_type
}

@test "json has plain numbers, booleans and nulls" {
	check json_values_have_their_types
}

@test "quotes, commas, newlines and Unicode come back from csv and json" {
	check awkward_text_comes_back
}

@test "csv cells and headers are never formulas, and negative numbers stay numbers" {
	check formulas_are_neutralised
}

@test "no format prints a control character or invalid UTF-8" {
	check nothing_harmful_is_printed
}

@test "a table is aligned, and cuts no value" {
	check table_is_aligned_and_whole
}

@test "a table has protocol names, units, local time and one header" {
	check table_has_names_units_and_local_time
}

@test "a table labels its windows, and leaves out empty ones" {
	check table_labels_windows
}

@test "csv tells empty text from NULL" {
	sample 1 >one.pcap
	run -0 pktql -r one.pcap -o csv "SELECT '' AS empty, iface FROM packets"
	[ "$output" = $'empty,iface\n"",' ]
}

@test "an answer with no rows is a header, or nothing in json" {
	sample 5 >five.pcap
	query='SELECT src_ip, COUNT(*) FROM packets [TUMBLE 1s] WHERE len = 0 GROUP BY 1'
	run -0 pktql -r five.pcap -o csv "$query"
	[ "$output" = 'window_start,window_end,src_ip,count(*)' ]
	run -0 pktql -r five.pcap "$query"
	[ "$output" = 'window_start  window_end  src_ip  count(*)' ]
	run -0 pktql -r five.pcap -o json "$query"
	[ "$output" = '' ]
}

@test "jq loses no column of two with one name" {
	sample 1 >one.pcap
	pktql -r one.pcap -o json 'SELECT len, len, len FROM packets' >answer
	jq -e 'length == 3' answer
}
