/* pktql rm, ls, reload, show, tail, maps and status: each is one request, and the daemon makes the rows. */
#include <stdlib.h>
#include <string.h>

#include "tools/closed_pipe.h"
#include "tools/command.h"
#include "tools/options.h"
#include "tools/signals.h"
#include "userspace/output/query_summary.h"

enum naming { NO_NAME, OPTIONAL_NAME, NEEDS_NAME };

/* In front of the console, to show each query of `ls` on one line. */
struct query_list {
	struct session_client client;
	struct sink sink;
	struct console *console;
};

static bool begin_list(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct sink *output = CONTAINER_OF(sink, struct query_list, sink)->console->output;

	return output->begin(output, tick, error);
}

static bool print_condensed(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct sink *output = CONTAINER_OF(sink, struct query_list, sink)->console->output;
	struct value row[LIST_COLUMNS];
	const struct value *query = &values[LIST_COLUMNS - 1];
	char *line = query_summary(query->text.bytes, query->text.length);

	if (!line)
		return error_no_memory(error);
	memcpy(row, values, sizeof row);
	row[LIST_COLUMNS - 1] = value_string(line);

	bool good = output->row(output, row, grade, error);

	free(line);
	return good;
}

static bool end_list(struct sink *sink, struct error *error)
{
	struct sink *output = CONTAINER_OF(sink, struct query_list, sink)->console->output;

	return output->end(output, error);
}

static struct sink *open_list(struct session_client *client, const struct heading *heading, struct error *error)
{
	struct query_list *list = CONTAINER_OF(client, struct query_list, client);
	struct sink *output = list->console->client.open(&list->console->client, heading, error);

	return output && heading->count == LIST_COLUMNS ? &list->sink : output;
}

static bool tail(struct session *session, const struct request *request, struct error *error)
{
	struct closed_pipe_watch watch;

	if (!closed_pipe_watch_start(&watch, session, error))
		return false;
	signals_stop_session(session);

	bool good = session_request(session, request, error);

	closed_pipe_watch_end(&watch);
	return good;
}

static int run(enum request_kind kind, enum naming naming, const struct syntax *syntax, int argc, char **argv)
{
	int most = naming != NO_NAME;
	bool per_cpu = false;
	const struct known_option maps[] = { { .name = "per-cpu", .flag = &per_cpu }, { 0 } };
	struct options options;
	struct error error;

	if (!options_parse(&options, syntax, kind == REQUEST_MAPS ? maps : NULL, argc, argv, &error))
		return options_finish(&options, &error);

	struct request request = { .kind = kind,
				   .name = options.operand_count ? options.operands[0] : "",
				   .per_cpu = per_cpu };
	struct query_list list = { .client = { .open = open_list, .notices = &options.console.notices },
				   .sink = { .begin = begin_list, .row = print_condensed, .end = end_list },
				   .console = &options.console };
	bool condenses = kind == REQUEST_LIST && !options.format->flat;

	if (options.operand_count > most)
		error_set(&error, ERROR_USAGE, "unexpected argument '%s'", options.operands[most]);
	else if (naming == NEEDS_NAME && !*request.name)
		error_set(&error, ERROR_USAGE, "%s takes the name of a query; 'pktql ls' lists them", argv[0]);
	else if (options_open_session(&options, condenses ? &list.client : &options.console.client, &error))
		options_close_console(&options,
				      kind == REQUEST_TAIL ? tail(options.session, &request, &error)
							   : session_request(options.session, &request, &error),
				      &error);
	return options_finish(&options, &error);
}

int command_rm(int argc, char **argv)
{
	static const struct syntax syntax = {
		.help = "Usage: pktql rm [OPTION]... NAME\n"
			"Remove a registered query. Its pending window is stored, and its history stays;\n"
			"pktql history NAME --delete removes that.\n"
			"\n" DAEMON_HELP,
		.takes = " output ",
	};

	return run(REQUEST_REMOVE, NEEDS_NAME, &syntax, argc, argv);
}

int command_ls(int argc, char **argv)
{
	static const struct syntax syntax = {
		.help = "Usage: pktql ls [OPTION]...\n"
			"List the registered queries. A table shows each on one line, without its comments.\n"
			"\n" DAEMON_HELP,
		.takes = " output ",
	};

	return run(REQUEST_LIST, NO_NAME, &syntax, argc, argv);
}

int command_reload(int argc, char **argv)
{
	static const struct syntax syntax = {
		.help = "Usage: pktql reload [OPTION]...\n"
			"Have the daemon read its config file and queries.d again. If anything in them is\n"
			"wrong, nothing changes.\n"
			"\n" DAEMON_HELP,
		.takes = " output ",
	};

	return run(REQUEST_RELOAD, NO_NAME, &syntax, argc, argv);
}

int command_show(int argc, char **argv)
{
	static const struct syntax syntax = {
		.help = "Usage: pktql show [OPTION]... NAME\n"
			"Print a registered query's latest answer.\n"
			"\n" DAEMON_HELP,
		.takes = " output ",
	};

	return run(REQUEST_SHOW, NEEDS_NAME, &syntax, argc, argv);
}

int command_tail(int argc, char **argv)
{
	static const struct syntax syntax = {
		.help = "Usage: pktql tail [OPTION]... NAME\n"
			"Print each new answer of a registered query.\n"
			"\n"
			"  -d, --duration TIME    stop after this long, as on Ctrl-C\n" DAEMON_HELP,
		.takes = " duration output ",
	};

	return run(REQUEST_TAIL, NEEDS_NAME, &syntax, argc, argv);
}

int command_maps(int argc, char **argv)
{
	static const struct syntax syntax = {
		.help = "Usage: pktql maps [OPTION]... [NAME]\n"
			"Show the daemon's kernel tables: their layout, their fill and the queries that share\n"
			"them. With a name, show what that query's tables hold now.\n"
			"\n"
			"      --per-cpu          keep each CPU's part apart\n" DAEMON_HELP,
		.takes = " output ",
	};

	return run(REQUEST_MAPS, OPTIONAL_NAME, &syntax, argc, argv);
}

int command_status(int argc, char **argv)
{
	static const struct syntax syntax = {
		.help = "Usage: pktql status [OPTION]...\n"
			"Show the daemon's interfaces, hooks, queries, memory and losses.\n"
			"Exit status: 0 if all is well; 3 without permission; 4 if it cannot be reached; 5 if\n"
			"a query has failed, an alert is blind, or nothing is being stored.\n"
			"\n" DAEMON_HELP,
		.takes = " output ",
	};

	return run(REQUEST_STATUS, NO_NAME, &syntax, argc, argv);
}
