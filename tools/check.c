/* pktql check: whether a query is valid, and what its columns are. */
#include "tools/command.h"
#include "tools/options.h"
#include "tools/print_list.h"

static const struct syntax syntax = {
	.help = "Usage: pktql check [-o FORMAT] QUERY | -f FILE\n"
		"Compile a query without running it, and list the columns that it selects.\n"
		"It takes, and ignores, the other options of a query. Exit status: 0 valid; 2 not.\n",
	.takes = QUERY_OPTIONS,
};

int command_check(int argc, char **argv)
{
	struct options options;
	struct plan *plan = NULL;
	struct print_list list;
	struct error error;

	if (options_parse(&options, &syntax, NULL, argc, argv, &error))
		plan = options_describe_query(&options, &error);
	if (plan) {
		print_list_open(&list, options.format, (const char *[]){ "column", "type", NULL }, &error);
		for (size_t i = 0; i < plan->heading.count; i++)
			print_list_row(&list, (const char *[]){ plan->heading.columns[i].name,
								type_name(plan->heading.columns[i].type) });
		print_list_close(&list);
	}
	plan_free(plan);
	return options_finish(&options, &error);
}
