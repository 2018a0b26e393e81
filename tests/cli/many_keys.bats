#!/usr/bin/env bats
# When a capture's parts merge few packets, the main reader counts alone, and gives that up if it does no better.

load helpers

@test "keys that repeat only over a whole window are all counted" {
	check keys_that_repeat
}

@test "keys that do not repeat are all counted" {
	check keys_that_do_not
}
