#!/usr/bin/env bats
# The answers of Stanford's STREAM, the reference implementation of CQL, where ../shared/cql-conformance is present.

load helpers

@test "every case of the CQL conformance suite gives the reference's rows" {
	[[ -f $ROOT/../shared/cql-conformance/cases.tsv ]] || skip "../shared/cql-conformance is absent"
	check every_case
}
