/* pktql add: registers a query with the daemon. */
#include <string.h>

#include "tools/command.h"
#include "tools/options.h"

static const struct syntax syntax = {
	.help = "Usage: pktql add [OPTION]... NAME QUERY | NAME -f FILE\n"
		"       pktql add [OPTION]... 'CREATE VIEW ...' | 'CREATE STREAM ...' | -f FILE\n"
		"Register a standing query. It is counting when this returns, its answers are stored,\n"
		"and it survives restarts. A name is up to 64 letters, digits, _ and -.\n"
		"A view or stream is registered under its own name, for other queries to use.\n"
		"\n"
		"  -f, --file FILE        read the query from a file; - is stdin\n" DAEMON_HELP,
	.takes = " file output ",
};

static bool has_name(const struct options *options)
{
	return options->query_file ? options->operand_count > 0 : options->operand_count > 1;
}

static bool check_operands(const struct options *options, struct error *error)
{
	if (!options->query_file && options->operand_count > 2)
		return error_set(error, ERROR_USAGE, "unexpected argument '%s'; put the whole query in quotes",
				 options->operands[2]);
	if (!options->query_file &&
	    (!options->operand_count || (options->operand_count == 1 && !strcasestr(options->operands[0], "create"))))
		return error_set(error, ERROR_USAGE, "add takes a name and a query: pktql add NAME 'SELECT ...'");
	return true;
}

int command_add(int argc, char **argv)
{
	struct options options;
	struct error error;

	if (options_parse(&options, &syntax, NULL, argc, argv, &error) && check_operands(&options, &error)) {
		const char *name = "";

		if (has_name(&options)) {
			name = *options.operands++;
			options.operand_count--;
		}
		if (options_read_query(&options, &error) &&
		    options_open_session(&options, &options.console.client, &error))
			options_close_console(&options, session_register(options.session, name, &error), &error);
	}
	return options_finish(&options, &error);
}
