#!/usr/bin/env bats
# Hand-written files with any line end, with a byte-order mark, in UTF-16, and with no final newline.

load helpers

@test "a query's file gives the same answer, and an error the same line" {
	check query
}

@test "ClickHouse's credentials give the same login" {
	check credentials
}

@test "every line of a webhook's file is read" {
	check webhook
}

@test "a position file is read, or refused with the cause" {
	check position
}
