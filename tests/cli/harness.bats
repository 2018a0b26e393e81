#!/usr/bin/env bats
# How the test harness counts what a suite reports.

load helpers

# counts CI LINE...: a suite that reports these lines, with that value of CI.
counts() {
	printf '%s\n' "1..$(($# - 1))" "${@:2}" | CI=$1 python3 -c 'if True:
		import sys
		from tests.harness import tally
		result = tally.from_tap(sys.stdin.read(), 0)
		print(result, *result.notes, sep="\n")'
}

@test "a test that lacks only ../shared is counted and shown as skipped, also in CI" {
	for ci in true ''; do
		run -0 counts "$ci" 'ok 1 first' 'ok 2 second # skip ../shared/whois is absent'
		[[ ${lines[0]} == '1 passed, 0 failed, 1 skipped' && ${lines[1]} == *second*../shared/whois* ]]
	done
}

@test "any other skip is shown, and fails in CI" {
	for line in 'ok 1 x # skip needs root' 'ok 1 x # skip no shared library' 'not ok 1 # SKIP test_shared_tables'; do
		run -0 counts '' "$line"
		[[ ${lines[0]} == '0 passed, 0 failed, 1 skipped' && ${lines[1]} == *"${line##* }"* ]]
		run -0 counts true "$line"
		[[ ${lines[0]} == '0 passed, 1 failed' ]]
	done
}
