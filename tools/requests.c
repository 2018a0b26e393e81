/* pktql rm, ls, reload, show, tail, maps and status: each is one request, and the daemon makes the rows. */
#include "tools/command.h"
#include "tools/remote.h"

enum naming { NO_NAME, OPTIONAL_NAME, NEEDS_NAME };

static int run(enum request_kind kind, enum naming naming, const struct syntax *syntax, int argc, char **argv)
{
	int most = naming != NO_NAME;
	bool per_cpu = false;
	const struct known_option maps[] = { { "per-cpu", .flag = &per_cpu }, { 0 } };
	struct options options;
	struct error error;

	if (!options_parse(&options, syntax, kind == REQUEST_MAPS ? maps : NULL, argc, argv, &error))
		return options_finish(&options, &error);

	struct request request = { kind, options.operand_count ? options.operands[0] : "", .per_cpu = per_cpu };

	if (options.operand_count > most)
		error_set(&error, ERROR_USAGE, "unexpected argument '%s'", options.operands[most]);
	else if (naming == NEEDS_NAME && !*request.name)
		error_set(&error, ERROR_USAGE, "%s takes the name of a query; 'pktql ls' lists them", argv[0]);
	else if (kind == REQUEST_TAIL)
		remote_follow(&options, request, &error);
	else
		remote_ask(&options, request, &error);
	return options_finish(&options, &error);
}

int command_rm(int argc, char **argv)
{
	static const struct syntax syntax = {
		"Usage: pktql rm [OPTION]... NAME\n"
		"Remove a registered query. Its pending window is stored, and its history stays;\n"
		"pktql history NAME --delete removes that.\n"
		"\n" DAEMON_HELP,
		" output ",
	};

	return run(REQUEST_REMOVE, NEEDS_NAME, &syntax, argc, argv);
}

int command_ls(int argc, char **argv)
{
	static const struct syntax syntax = {
		"Usage: pktql ls [OPTION]...\n"
		"List the registered queries. A table shows each on one line, without its comments.\n"
		"\n" DAEMON_HELP,
		" output ",
	};

	return run(REQUEST_LIST, NO_NAME, &syntax, argc, argv);
}

int command_reload(int argc, char **argv)
{
	static const struct syntax syntax = {
		"Usage: pktql reload [OPTION]...\n"
		"Have the daemon read its config file and queries.d again. If anything in them is\n"
		"wrong, nothing changes.\n"
		"\n" DAEMON_HELP,
		" output ",
	};

	return run(REQUEST_RELOAD, NO_NAME, &syntax, argc, argv);
}

int command_show(int argc, char **argv)
{
	static const struct syntax syntax = {
		"Usage: pktql show [OPTION]... NAME\n"
		"Print a registered query's latest answer.\n"
		"\n" DAEMON_HELP,
		" output ",
	};

	return run(REQUEST_SHOW, NEEDS_NAME, &syntax, argc, argv);
}

int command_tail(int argc, char **argv)
{
	static const struct syntax syntax = {
		"Usage: pktql tail [OPTION]... NAME\n"
		"Print each new answer of a registered query.\n"
		"\n"
		"  -d, --duration TIME    stop after this long, as on Ctrl-C\n" DAEMON_HELP,
		" duration output ",
	};

	return run(REQUEST_TAIL, NEEDS_NAME, &syntax, argc, argv);
}

int command_maps(int argc, char **argv)
{
	static const struct syntax syntax = {
		"Usage: pktql maps [OPTION]... [NAME]\n"
		"Show the daemon's kernel tables: their layout, their fill and the queries that share\n"
		"them. With a name, show what that query's tables hold now.\n"
		"\n"
		"      --per-cpu          keep each CPU's part apart\n" DAEMON_HELP,
		" output ",
	};

	return run(REQUEST_MAPS, OPTIONAL_NAME, &syntax, argc, argv);
}

int command_status(int argc, char **argv)
{
	static const struct syntax syntax = {
		"Usage: pktql status [OPTION]...\n"
		"Show the daemon's interfaces, hooks, queries, memory and losses.\n"
		"Exit status: 0 if all is well; 3 without permission; 4 if it cannot be reached; 5 if\n"
		"a query has failed, an alert is blind, or nothing is being stored.\n"
		"\n" DAEMON_HELP,
		" output ",
	};

	return run(REQUEST_STATUS, NO_NAME, &syntax, argc, argv);
}
