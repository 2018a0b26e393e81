# Shared by the bats files here. Each test runs in an empty folder of its own.

bats_require_minimum_version 1.5.0

ROOT=$(realpath "$BATS_TEST_DIRNAME/../..")
export PKTQL_BUILD=${PKTQL_BUILD:-$ROOT/build} PYTHONPATH=$ROOT PYTHONDONTWRITEBYTECODE=1
PATH=$PKTQL_BUILD:$PKTQL_BUILD/unpacked/bin:$PATH

setup() {
	cd "$BATS_TEST_TMPDIR" || return
	export PKTQL_RUNTIME_DIR=$PWD/run PKTQL_STATE_DIR=$PWD/state # never this host's own daemon
}

# check FUNCTION: calls it in the Python module that is named after the bats file.
check() {
	local module
	module=$(basename "$BATS_TEST_FILENAME" .bats)
	timeout 600 python3 -c "from tests.cli import $module; $module.$1()"
}

# sample COUNT [--link N]: a pcap on stdout.
sample() {
	python3 -m tests.cli.samples "$@"
}

# fails STATUS WORDS COMMAND...: it prints nothing but one message, which holds the words.
# shellcheck disable=SC2154 # run sets stderr and stderr_lines
fails() {
	run "-$1" --separate-stderr "${@:3}"
	echo "stdout: $output"
	echo "stderr: $stderr"
	[[ -z $output && ${#stderr_lines[@]} == 1 && $stderr == "pktql: "*"$2"* ]]
}
