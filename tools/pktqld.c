/* pktqld: reads its options and runs the daemon. */
#include <bpf/libbpf.h>

#include "cql/exec/memory/budget.h"
#include "tools/arguments.h"
#include "userspace/daemon/daemon.h"
#include "userspace/daemon/journal.h"

static const char help[] = "Usage: pktqld [OPTION]...\n"
			   "Run registered queries on the interfaces that pktql-load has attached, in the foreground.\n"
			   "\n"
			   "      --config FILE        default: " DEFAULT_CONFIG ", if it exists;\n"
			   "                           the folder queries.d beside it holds queries\n"
			   "      --metrics ADDR:PORT  serve /metrics for Prometheus; by default no port is opened\n"
			   "      --runtime-dir DIR    default: $PKTQL_RUNTIME_DIR, or " DEFAULT_RUNTIME_DIR "\n"
			   "      --state-dir DIR      default: $PKTQL_STATE_DIR, or " DEFAULT_STATE_DIR "\n"
			   "  -h, --help               print this help\n"
			   "  -V, --version            print the version\n"
			   "\n"
			   "SIGHUP reloads. After SIGTERM, or any other end, the kernel goes on counting and the next\n"
			   "start loses nothing. See pktqld(8).\n";

int main(int argc, char **argv)
{
	struct daemon_options options = { .runtime_dir = arguments_runtime_dir(), .state_dir = arguments_state_dir() };
	struct known_option known[] = {
		{ .name = "config", .last = &options.config },
		{ .name = "metrics", .last = &options.metrics },
		{ .name = "runtime-dir", .last = &options.runtime_dir },
		{ .name = "state-dir", .last = &options.state_dir },
		{ 0 },
	};
	struct error error;
	int first;

	libbpf_set_print(NULL);
	budget_set_up_allocator();
	if (arguments_read(known, help, argc, argv, &first, &error) &&
	    (first == argc || error_set(&error, ERROR_USAGE, "unexpected argument '%s'; try --help", argv[first])) &&
	    daemon_run(&options, &error))
		return 0;
	journal_say(LOG_ERR, "failed", NULL, "%s", error.message);
	return (int)error.kind;
}
