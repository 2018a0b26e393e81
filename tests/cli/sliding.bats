#!/usr/bin/env bats
# GROUP BY over a sliding window, as its groups stay and change.

load helpers

@test "groups that stay for many panes, come and go, or pause" {
	check changing_groups
}
