/* pktql examples: ready-made queries. */
#include <strings.h>

#include "cql/types/suggest.h"
#include "tools/command.h"
#include "tools/cookbook.h"
#include "tools/options.h"
#include "tools/print_list.h"

static const struct syntax syntax = {
	.help = "Usage: pktql examples [-o table|csv|json] [NAME]\n"
		"List ready-made queries, or print one. To run it:\n"
		"  pktql examples top-talkers | sudo pktql -i eth0 -f -\n",
	.takes = " output ",
};

static void list_examples(const struct options *options, struct error *error)
{
	struct print_list list;

	print_list_open(&list, options->format, (const char *[]){ "name", "purpose", NULL }, error);
	for (size_t i = 0; i < cookbook_count; i++)
		print_list_row(&list, (const char *[]){ cookbook_entries[i].name, cookbook_entries[i].purpose });
	print_list_close(&list);
}

static void print_example(const char *name, struct error *error)
{
	struct suggest suggest = { .typed = name };

	for (size_t i = 0; i < cookbook_count; i++) {
		if (!strcasecmp(name, cookbook_entries[i].name)) {
			printf("-- %s\n%s", cookbook_entries[i].purpose, cookbook_entries[i].query);
			return;
		}
		suggest_offer(&suggest, cookbook_entries[i].name);
	}
	if (suggest.best)
		error_set(error, ERROR_USAGE, "no example is called '%s'; did you mean %s?", name, suggest.best);
	else
		error_set(error, ERROR_USAGE, "no example is called '%s'; 'pktql examples' lists them", name);
}

int command_examples(int argc, char **argv)
{
	struct options options;
	struct error error;

	if (options_parse(&options, &syntax, NULL, argc, argv, &error)) {
		if (options.operand_count > 1)
			error_set(&error, ERROR_USAGE, "unexpected argument '%s'", options.operands[1]);
		else if (options.operand_count)
			print_example(options.operands[0], &error);
		else
			list_examples(&options, &error);
	}
	return options_finish(&options, &error);
}
