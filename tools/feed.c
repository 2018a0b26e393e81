/* pktql feed: reads rows here, with no privilege, and sends them to a stream in the daemon. */
#include "tools/command.h"
#include "tools/options.h"
#include "tools/signals.h"
#include "userspace/client/stream_feeder.h"

static const struct syntax syntax = {
	.help = "Usage: pktql feed [OPTION]... STREAM [FILE]\n"
		"Send rows in CSV, JSON Lines or XML to a stream in the daemon, which was declared with\n"
		"pktql add 'CREATE STREAM ...'. With no FILE, or with -, read stdin. A feed that outruns\n"
		"the daemon is slowed down. It returns once the rows are stored and the queries that read\n"
		"them have worked them out, but waits for no window that ends over 10 s later.\n"
		"Exit status: 0 done; 4 if the daemon cannot be reached; 5 if bad rows were left out,\n"
		"or a query that reads the stream has failed.\n"
		"\n" RUNTIME_DIR_HELP,
	.takes = " ",
};

static bool run(struct options *options, struct error *error)
{
	if (!options->operand_count || !*options->operands[0])
		return error_set(error, ERROR_USAGE, "feed takes the name of a stream: pktql feed STREAM [FILE]");
	if (options->operand_count > 2)
		return error_set(error, ERROR_USAGE, "unexpected argument '%s'", options->operands[2]);

	const char *path = options->operand_count > 1 ? options->operands[1] : "-";
	struct feeder *feeder = feeder_open(options->runtime_dir, options->operands[0], path, &options->notices, error);
	bool good = feeder && feeder_run(feeder, signals_catch(), error);

	feeder_close(feeder);
	return good;
}

int command_feed(int argc, char **argv)
{
	struct options options;
	struct error error;

	if (options_parse(&options, &syntax, NULL, argc, argv, &error))
		run(&options, &error);
	return options_finish(&options, &error);
}
