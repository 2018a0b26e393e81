/* pktql check: whether a query is valid, and what its columns are. */
#include "tools/command.h"
#include "tools/options.h"
#include "tools/print_list.h"

static const struct syntax syntax = {
	"Usage: pktql check [-o FORMAT] QUERY | -f FILE\n"
	"Compile a query without running it, and list the columns that it selects.\n"
	"It takes, and ignores, the other options of a query. Exit status: 0 valid; 2 not.\n",
	QUERY_OPTIONS,
};

int command_check(int argc, char **argv)
{
	struct options options;
	struct plan *plan = NULL;
	struct listed listed;
	struct error error;

	if (options_parse(&options, &syntax, NULL, argc, argv, &error))
		plan = options_describe_query(&options, &error);
	if (plan) {
		listed_open(&listed, options.format, (const char *[]){ "column", "type", NULL }, &error);
		for (size_t i = 0; i < plan->heading.count; i++)
			listed_row(&listed, (const char *[]){ plan->heading.columns[i].name,
							      type_name(plan->heading.columns[i].type) });
		listed_close(&listed);
	}
	plan_free(plan);
	return options_finish(&options, &error);
}
