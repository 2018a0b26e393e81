/* pktqld: reads its options and runs the daemon. */
#include <bpf/libbpf.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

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

static const char *folder(const char *variable, const char *usual)
{
	const char *set = getenv(variable);

	return set && *set ? set : usual;
}

int main(int argc, char **argv)
{
	static const struct option known[] = {
		{ "config", required_argument, NULL, 'c' },
		{ "metrics", required_argument, NULL, 'm' },
		{ "runtime-dir", required_argument, NULL, 'r' },
		{ "state-dir", required_argument, NULL, 's' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};
	struct daemon_options options = { folder("PKTQL_RUNTIME_DIR", DEFAULT_RUNTIME_DIR),
					  .state_dir = folder("PKTQL_STATE_DIR", DEFAULT_STATE_DIR) };
	struct error error;

	for (int letter; (letter = getopt_long(argc, argv, "hV", known, NULL)) != -1;) {
		if (letter == 'h' || letter == 'V')
			return fputs(letter == 'h' ? help : "pktqld " PKTQL_VERSION "\n", stdout) < 0;
		if (letter == '?')
			return ERROR_USAGE;
		*(letter == 'c'   ? &options.config
		  : letter == 'm' ? &options.metrics
		  : letter == 'r' ? &options.runtime_dir
				  : &options.state_dir) = optarg;
	}
	libbpf_set_print(NULL);
	if (optind < argc)
		error_set(&error, ERROR_USAGE, "unexpected argument '%s'; try --help", argv[optind]);
	else if (daemon_run(&options, &error))
		return 0;
	journal_say(LOG_ERR, "failed", NULL, "%s", error.message);
	return (int)error.kind;
}
