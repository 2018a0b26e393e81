/* pktql top: a full-screen view of live traffic. */
#include "userspace/top/top.h"
#include "tools/command.h"
#include "tools/options.h"
#include "userspace/kernel/maps/sizing.h"

static const struct syntax syntax = {
	.help = "Usage: pktql top [-i IFACE]... [OPTION]... [FILTER]\n"
		"Show rates, talkers, ports and conversations, full-screen. Without -i, show what the daemon watches.\n"
		"A FILTER is an address, a network, a port, a protocol or a CQL condition. Press ? for the keys.\n"
		"\n"
		"  -i, --interface IFACE  watch an interface, with no daemon; repeatable\n"
		"  -Q, --direction WHICH  in, out or inout (default)\n"
		"  -d, --duration TIME    quit after this long\n"
		"      --promisc          also receive frames meant for other hosts\n"
		"      --max-memory SIZE  kernel tables plus userspace state (default: 512M)\n"
		"      --shed-above PPS   sample above this many packets a second, or never\n" RUNTIME_DIR_HELP,
	.takes = " interface direction duration promisc max-memory shed-above ",
};

static bool read_filter(struct options *options, struct top_settings *settings, struct error *error)
{
	if (!options->run.iface_count && options->local_option)
		return error_set(error, ERROR_USAGE,
				 "--%s needs -i; without it top asks the daemon, which has its own hooks and limits",
				 options->local_option);
	if (options->run.max_memory / TOP_PART_COUNT < MEMORY_LEAST)
		return error_set(error, ERROR_USAGE, "top runs two queries, so --max-memory must be 2M or more");
	if (options->operand_count > 1)
		return error_set(error, ERROR_USAGE, "unexpected argument '%s'; put the whole filter in quotes",
				 options->operands[1]);
	return !options->operand_count ||
	       (options_read_query(options, error) && top_query_filter(settings, options->text, error));
}

static bool show(const struct options *options, const struct top_settings *settings, struct error *error)
{
	struct session_options source = { .run = options->run,
					  .state_dir = options->state_dir,
					  .runtime_dir = options->runtime_dir };

	return top_show(&source, settings, error);
}

int command_top(int argc, char **argv)
{
	struct options options;
	struct top_settings settings = { 0 };
	struct error error;

	if (options_parse(&options, &syntax, NULL, argc, argv, &error) && read_filter(&options, &settings, &error) &&
	    show(&options, &settings, &error))
		error.kind = ERROR_NONE;
	return options_finish(&options, &error);
}
