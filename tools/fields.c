/* pktql fields: the columns of packets. */
#include "tools/command.h"
#include "tools/options.h"
#include "tools/print_list.h"

static const struct syntax syntax = {
	.help = "Usage: pktql fields [-o table|csv|json]\n"
		"List the columns of the packets stream. A column that a frame lacks is NULL.\n",
	.takes = " output ",
};

static void list_fields(const struct options *options, struct error *error)
{
	struct print_list list;

	print_list_open(&list, options->format, (const char *[]){ "name", "type", "alias", "meaning", NULL }, error);
	for (const struct column *column = packet_columns; column->name; column++)
		print_list_row(&list, (const char *[]){ column->name, type_name(column->type),
							column->alias ? column->alias : "", column->meaning });
	for (const struct end_column *end = end_columns; end->name; end++)
		print_list_row(&list, (const char *[]){ end->name, type_name(column_named(end->source)->type), "",
							end->meaning });
	print_list_close(&list);
}

int command_fields(int argc, char **argv)
{
	struct options options;
	struct error error;

	if (options_parse(&options, &syntax, NULL, argc, argv, &error)) {
		if (options.operand_count)
			error_set(&error, ERROR_USAGE, "unexpected argument '%s'", options.operands[0]);
		else
			list_fields(&options, &error);
	}
	return options_finish(&options, &error);
}
