/* pktql export ipfix: sends flow records to a collector, from the daemon's store or from captures. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cql/types/time_parse.h"
#include "tools/command.h"
#include "tools/options.h"
#include "tools/signals.h"
#include "userspace/export/ipfix/ipfix_query.h"

#define DEFAULT_NAME "ipfix"
#define LONGEST_TIMEOUT (86400 * SECOND)

static const struct syntax syntax = {
	.help = "Usage: pktql export ipfix [OPTION]... HOST:PORT [NAME]\n"
		"       pktql export ipfix [OPTION]... HOST:PORT -r FILE\n"
		"Send flow records to an IPFIX collector. Live, it follows the daemon's query NAME, and\n"
		"resumes where it stopped. The default, ipfix, is registered if it is missing.\n"
		"\n"
		"  -r, --read FILE        export a capture instead; repeatable; - is stdin\n"
		"  -f, --file FILE        the flow query to run or register, in place of the default\n"
		"      --print-query      print the default one\n"
		"      --tcp              in place of UDP\n"
		"      --active TIME      the longest that a record spans (default: 60s)\n"
		"      --idle TIME        the silence that ends a flow (default: 15s)\n"
		"      --max-flows N      flows held at once; then the stalest is sent early (default: 1000000)\n"
		"      --domain N         the observation domain's id (default: 1)\n"
		"  -d, --duration TIME    stop after this long, as on Ctrl-C\n"
		"\n"
		"Over UDP:\n"
		"      --rate N           datagrams a second, at most (default: 2500)\n"
		"      --mtu BYTES        the largest IP packet (default: 1400, or the route's if less)\n"
		"      --refresh TIME     how often templates are sent again (default: 30s)\n"
		"\n"
		"Live:\n"
		"      --from TIME        where to start if there is no saved position (default: now)\n"
		"      --position FILE    where to save how far it got (default: in "
		"~/.local/state/pktql)\n" STATE_DIR_HELP RUNTIME_DIR_HELP "\n"
		"With -r, --max-memory, --threads, --lateness and --seed are as for a query.\n",
	.takes = " read file duration max-memory lateness seed threads ",
};

/* Each NULL if it was not given. */
struct typed_options {
	const char *active, *idle, *max_flows, *domain, *rate, *mtu, *refresh, *from, *position;
	bool tcp, print_query;
};

static bool read_timeout(const char *option, const char *text, int64_t *timeout, struct error *error)
{
	return !text ||
	       (duration_parse(text, strlen(text), timeout) && *timeout >= SECOND && *timeout <= LONGEST_TIMEOUT) ||
	       error_set(error, ERROR_USAGE, "%s takes a duration from 1s to 24h, not '%s'%s", option, text,
			 duration_hint(text));
}

static bool read_settings(const struct typed_options *typed, struct ipfix_collector *collector,
			  struct ipfix_limits *limits, struct error *error)
{
	*collector = (struct ipfix_collector){
		.tcp = typed->tcp, .domain = 1, .mtu = 1400, .rate = 2500, .refresh = 30 * SECOND
	};
	*limits = (struct ipfix_limits){ .active = 60 * SECOND, .idle = 15 * SECOND, .flows = 1000000 };
	return read_timeout("--active", typed->active, &limits->active, error) &&
	       read_timeout("--idle", typed->idle, &limits->idle, error) &&
	       read_timeout("--refresh", typed->refresh, &collector->refresh, error) &&
	       argument_number("--max-flows", typed->max_flows, 1, 100000000, &limits->flows, error) &&
	       argument_number("--domain", typed->domain, 0, UINT32_MAX, &collector->domain, error) &&
	       argument_number("--rate", typed->rate, 10, 1000000, &collector->rate, error) &&
	       argument_number("--mtu", typed->mtu, 576, UINT16_MAX, &collector->mtu, error);
}

static bool check_options(const struct options *options, const struct typed_options *typed, struct error *error)
{
	bool files = options->run.file_count;

	if (!options->operand_count)
		return error_set(error, ERROR_USAGE, "name the collector: pktql export ipfix HOST:PORT");
	if (options->operand_count > (files ? 1 : 2))
		return error_set(error, ERROR_USAGE, "unexpected argument '%s'; try --help",
				 options->operands[files ? 1 : 2]);
	if (typed->tcp && (typed->rate || typed->mtu || typed->refresh))
		return error_set(error, ERROR_USAGE, "--rate, --mtu and --refresh are for UDP");
	if (files && (typed->from || typed->position))
		return error_set(error, ERROR_USAGE, "--from and --position do not go with -r");
	return files || !options->local_option || error_set(error, ERROR_USAGE, "--%s needs -r", options->local_option);
}

/* From -f, or else the default one. */
static bool choose_query(struct options *options, char *default_query, struct error *error)
{
	char **operands = options->operands;
	int count = options->operand_count;

	options->operands = &default_query;
	options->operand_count = !options->query_file;

	bool good = options_read_query(options, error);

	options->operands = operands;
	options->operand_count = count;
	return good;
}

static bool export_files(struct options *options, struct ipfix *ipfix, struct error *error)
{
	struct console *console = &options->console;

	if (!options_open_session(options, ipfix_client(ipfix, &console->progress.progress), error) ||
	    !session_prepare(options->session, error))
		return false;
	signals_stop_session(options->session);

	bool good = ipfix_export_files(ipfix, options->session, error);

	if (good)
		notices_say(&console->notices,
			    "sent %" PRIu64 " flow records of %" PRIu64 " packets and %" PRIu64 " bytes",
			    ipfix->session.records, ipfix->packets, ipfix->octets);
	return good;
}

static bool export_live(const struct options *options, const struct typed_options *typed, struct ipfix *ipfix,
			struct error *error)
{
	bool named = options->operand_count > 1;
	const char *name = named ? options->operands[1] : DEFAULT_NAME;
	struct ipfix_query query = { .name = name,
				     .text = options->text,
				     .own_name = named,
				     .own_text = options->query_file,
				     .state_dir = options->state_dir,
				     .runtime_dir = options->runtime_dir };
	struct position position = { 0 };
	int64_t now = clock_real(), from = now;

	if (!argument_time("--from", typed->from, now, &from, error))
		return false;
	if (from > now) /* the windows before it would be mistaken for those of a clock that was set back */
		return error_set(error, ERROR_USAGE, "--from is in the future");
	if (!ipfix_query_find(&query, ipfix, error))
		return false;

	char *default_path = typed->position ? NULL
					     : position_usual_path("ipfix", options->state_dir, options->operands[0],
								   &name, 1, error);
	bool good = (typed->position || default_path) &&
		    position_open(&position, default_path ? default_path : typed->position, error);

	free(default_path);
	if (good && position.fresh) {
		position.id = position.time = MAX(from, 0);
		good = position_save(&position, error);
	}
	if (good)
		notices_say(ipfix->session.notices, "exporting '%s' to %s", name, options->operands[0]);
	good = good && ipfix_follow(ipfix, options->state_dir, name, &position, error);
	position_close(&position);
	return good;
}

int command_export_ipfix(int argc, char **argv)
{
	struct typed_options typed = { 0 };
	const struct known_option own[] = {
		{ .name = "print-query", .flag = &typed.print_query },
		{ .name = "tcp", .flag = &typed.tcp },
		{ .name = "active", .once = &typed.active },
		{ .name = "idle", .once = &typed.idle },
		{ .name = "max-flows", .once = &typed.max_flows },
		{ .name = "domain", .once = &typed.domain },
		{ .name = "rate", .once = &typed.rate },
		{ .name = "mtu", .once = &typed.mtu },
		{ .name = "refresh", .once = &typed.refresh },
		{ .name = "position", .once = &typed.position },
		{ .name = "from", .last = &typed.from },
		{ 0 },
	};
	struct options options;
	struct ipfix_collector collector;
	struct cancel cancel;
	struct ipfix ipfix = {
		.session = { .collector = &collector, .cancel = &cancel, .notices = &options.console.notices }
	};
	struct error error;
	char default_query[IPFIX_QUERY_SIZE];

	if (!options_parse(&options, &syntax, own, argc, argv, &error) ||
	    !read_settings(&typed, &collector, &ipfix.limits, &error))
		return options_finish(&options, &error);
	ipfix_rows_query(MIN(ipfix.limits.active, ipfix.limits.idle), default_query);
	if (typed.print_query) {
		puts(default_query);
	} else if (check_options(&options, &typed, &error) &&
		   ipfix_collector_parse(&collector, options.operands[0], &error) &&
		   choose_query(&options, default_query, &error)) {
		cancel = options_cancel(&options);
		if (options.run.file_count ? export_files(&options, &ipfix, &error)
					   : export_live(&options, &typed, &ipfix, &error))
			error.kind = ERROR_NONE;
	}
	console_close(&options.console, false, false, &error);
	ipfix_free(&ipfix);

	return options_finish(&options, &error);
}
