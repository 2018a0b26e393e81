/* pktql add: registers a query with the daemon. */
#include <string.h>

#include "tools/command.h"
#include "tools/remote.h"

static const struct syntax syntax = {
	"Usage: pktql add [OPTION]... NAME QUERY | NAME -f FILE\n"
	"Register a standing query. It is counting when this returns, its answers are stored,\n"
	"and it survives restarts. A name is up to 64 letters, digits, _ and -.\n"
	"\n"
	"  -f, --file FILE        read the query from a file; - is stdin\n" DAEMON_HELP,
	" file output ",
};

static bool check_operands(const struct options *options, struct error *error)
{
	int wanted = options->query_file ? 1 : 2;

	if (options->operand_count == 1 && !strncasecmp(options->operands[0], "create ", strlen("create ")))
		return error_set(error, ERROR_USAGE, "CREATE is not supported by this version");
	if (options->operand_count < wanted)
		return error_set(error, ERROR_USAGE, "add takes a name and a query: pktql add NAME %s",
				 options->query_file ? "-f FILE" : "'SELECT ...'");
	if (options->operand_count > wanted && !options->query_file)
		return error_set(error, ERROR_USAGE, "unexpected argument '%s'; put the whole query in quotes",
				 options->operands[wanted]);
	return true;
}

int command_add(int argc, char **argv)
{
	struct options options;
	struct error error;

	if (options_parse(&options, &syntax, argc, argv, &error) && check_operands(&options, &error)) {
		struct request request = { REQUEST_ADD, .name = *options.operands++ };
		struct plan *plan = NULL;

		options.operand_count--;
		/* A wrong query is then told even with no daemon. */
		if (options_read_query(&options, &error))
			plan = options_compile(&options, true, &error);
		if (plan)
			remote_ask(&options, request, &error);
		plan_free(plan);
	}
	return options_finish(&options, &error);
}
