/* pktql export: chooses the exporter. */
#include "tools/command.h"
#include "tools/options.h"

static const struct command exporters[] = {
	{ .name = "ipfix", .run = command_export_ipfix },
	{ .name = "clickhouse", .run = command_export_clickhouse },
	{ 0 },
};

static const struct syntax syntax = {
	.help = "Usage: pktql export ipfix [OPTION]... HOST:PORT\n"
		"  or:  pktql export clickhouse [OPTION]... URL NAME...\n"
		"Follow the daemon's store, and send on. Each has its own --help.\n",
	.takes = "",
};

int command_export(int argc, char **argv)
{
	struct options options;
	struct error error;
	bool ambiguous;
	int status;

	if (command_dispatch(exporters, argc, argv, &status))
		return status;

	bool named = options_first_operand(argc, argv, &ambiguous) < argc; /* a kind was given, but is unknown */

	if (options_parse(&options, &syntax, NULL, named ? 1 : argc, argv, &error))
		error_set(&error, ERROR_USAGE, "export needs ipfix or clickhouse as its first argument; try --help");
	return options_finish(&options, &error);
}
