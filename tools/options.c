#include "tools/options.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cql/syntax/parser.h"
#include "cql/types/byte_size.h"
#include "cql/types/secure_random.h"
#include "cql/types/time_parse.h"
#include "tools/console.h"
#include "userspace/engine/signals.h"
#include "userspace/input/text_file.h"
#include "userspace/kernel/maps/sizing.h"
#include "userspace/output/message.h"

/* All but the options that say how to watch, which the daemon has settled. */
#define DAEMON_HONOURS " interface read duration output file strict stream table "

/* The values that have yet to be read; NULL where there is none. */
struct typed {
	const char *direction, *mode, *duration, *lateness, *format, *max_memory, *shed_above, *seed;
};

/* Returns their count. */
static size_t list_shared(struct options *options, struct typed *typed, struct known_option *known)
{
	const struct known_option shared[] = {
		{ "interface", 'i', .each = &options->ifaces },
		{ "read", 'r', .each = &options->files },
		{ "stream", .each = &options->streams },
		{ "table", .each = &options->tables },
		{ "file", 'f', .once = &options->query_file },
		{ "direction", 'Q', .last = &typed->direction },
		{ "duration", 'd', .last = &typed->duration },
		{ "output", 'o', .last = &typed->format },
		{ "mode", .last = &typed->mode },
		{ "max-memory", .last = &typed->max_memory },
		{ "shed-above", .last = &typed->shed_above },
		{ "lateness", .last = &typed->lateness },
		{ "seed", .last = &typed->seed },
		{ "runtime-dir", .last = &options->runtime_dir },
		{ "state-dir", .last = &options->state_dir },
		{ "promisc", .flag = &options->run.attach.promiscuous },
		{ "mirror", .flag = &options->run.attach.mirror },
		{ "strict", .flag = &options->strict },
	};

	memcpy(known, shared, sizeof shared);
	return LENGTH(shared);
}

static bool read_limits(struct options *options, const struct typed *typed, struct error *error)
{
	struct run *run = &options->run;
	struct value seed;

	if (typed->max_memory && !(size_parse(typed->max_memory, &run->max_memory) && run->max_memory >= MEMORY_LEAST))
		return error_set(error, ERROR_USAGE, "--max-memory takes a size of 1M or more, such as 512M, not '%s'",
				 typed->max_memory);
	if (typed->shed_above && !shed_parse(typed->shed_above, &options->inquiry.shed_above))
		return error_set(error, ERROR_USAGE,
				 "--shed-above takes packets a second, such as 500k, or never, not '%s'",
				 typed->shed_above);
	if (typed->seed && !value_parse(TYPE_INT, typed->seed, strlen(typed->seed), &seed))
		return error_set(error, ERROR_USAGE, "--seed takes a whole number, not '%s'", typed->seed);
	options->seeded = typed->seed;
	if (typed->seed)
		run->seed = (uint64_t)seed.integer;
	else
		run->seed = random_u64();
	return argument_duration("-d", typed->duration, 1, &run->duration, error) &&
	       argument_duration("--lateness", typed->lateness, 0, &run->lateness, error);
}

static bool read_sources(struct options *options, const struct typed *typed, struct error *error)
{
	struct run *run = &options->run;
	bool good = argument_attach_options(typed->mode, typed->direction, &run->attach, error);

	run->files = options->files.items;
	run->file_count = options->files.count;
	run->ifaces = options->ifaces.items;
	run->iface_count = options->ifaces.count;
	for (size_t i = 0; good && i < options->streams.count; i++)
		good = inputs_add(&options->inquiry.inputs, options->streams.items[i], false, error);
	for (size_t i = 0; good && i < options->tables.count; i++)
		good = inputs_add(&options->inquiry.inputs, options->tables.items[i], true, error);
	return good;
}

static void describe_inquiry(struct options *options)
{
	const struct run *run = &options->run;
	struct inquiry *inquiry = &options->inquiry;

	inquiry->runtime_dir = options->runtime_dir;
	inquiry->live = run->iface_count;
	inquiry->standalone = options->standalone;
	inquiry->inputs.max_memory = run->max_memory;
	inquiry->inputs.listener = &options->notices;
	inquiry->inputs.stored.state_dir = options->state_dir;
	inquiry->inputs.stored.live_synopses = run->duration || run->iface_count || run->file_count;
}

int options_first_operand(int argc, char **argv, bool *doubtful)
{
	struct known_option known[KNOWN_OPTION_LIMIT + 1] = { 0 };

	list_shared(&(struct options){ 0 }, &(struct typed){ 0 }, known);
	return arguments_first_operand(known, argc, argv, doubtful);
}

bool options_parse(struct options *options, const struct syntax *syntax, const struct known_option *own, int argc,
		   char **argv, struct error *error)
{
	struct known_option known[KNOWN_OPTION_LIMIT + 1] = { 0 };
	struct typed typed = { .format = "table" };
	size_t shared = list_shared(options, &typed, known);
	int first;

	*error = (struct error){ 0 };
	*options = (struct options){
		.run = { .max_memory = 512 << 20, .lateness = 10 * SECOND },
		.notices = { console_say },
		.runtime_dir = arguments_runtime_dir(),
		.state_dir = arguments_state_dir(),
	};
	for (size_t i = shared; own && own->name && i < KNOWN_OPTION_LIMIT; i++)
		known[i] = *own++;
	if (!arguments_read(known, syntax->help, argc, argv, &first, error))
		return false;
	options->operands = argv + first;
	options->operand_count = argc - first;
	known[shared].name = NULL;
	options->standalone = arguments_other_than(known, DAEMON_HONOURS);

	const char *stray = arguments_other_than(known, syntax->takes);

	if (stray)
		return error_set(error, ERROR_USAGE, "--%s does not go with this command; try --help", stray);
	options->format = output_format_named(typed.format, error);
	if (!options->format || !read_limits(options, &typed, error) || !read_sources(options, &typed, error))
		return false;
	describe_inquiry(options);
	return true;
}

bool options_read_file(const char *path, size_t limit, char **text, size_t *length, struct error *error)
{
	bool is_stdin = !strcmp(path, "-");
	int file = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);

	if (file < 0) /* a URL that was given in place of the file may be a secret */
		return error_system(error, errno, "cannot open %s", strstr(path, "://") ? "a URL as a file" : path);
	*text = text_file_read(file, is_stdin ? "standard input" : path, limit, error);
	*length = *text ? strlen(*text) : 0;
	if (!is_stdin)
		close(file);
	return *text;
}

bool options_read_query(struct options *options, struct error *error)
{
	size_t stdin_uses = options->query_file && !strcmp(options->query_file, "-");

	for (size_t i = 0; i < options->run.file_count; i++)
		stdin_uses += !strcmp(options->files.items[i], "-");
	for (size_t i = 0; i < options->inquiry.inputs.count; i++)
		stdin_uses += !strcmp(options->inquiry.inputs.files[i].path, "-");
	if (stdin_uses > 1)
		return error_set(error, ERROR_USAGE, "stdin ('-') can be read only once");
	if (options->query_file && options->operand_count)
		return error_set(error, ERROR_USAGE, "give the query either with -f or as an argument, not both");
	if (options->query_file)
		return options_read_file(options->query_file, QUERY_SIZE_LIMIT, &options->inquiry.text,
					 &options->inquiry.length, error);
	if (!options->operand_count)
		return error_set(error, ERROR_USAGE,
				 "no query given; 'pktql examples' shows some, and --help the options");
	if (options->operand_count > 1)
		return error_set(error, ERROR_USAGE,
				 "unexpected argument '%s'; put the whole query in quotes, and -r before each file",
				 options->operands[strncasecmp(options->operands[0], "select", 6) ? 0 : 1]);
	options->inquiry.text = strdup(options->operands[0]);
	options->inquiry.length = strlen(options->operands[0]);
	return options->inquiry.text || error_no_memory(error);
}

struct cancel options_ending(const struct options *options)
{
	return (struct cancel){ signals_catch(), run_deadline(&options->run) };
}

int options_finish(struct options *options, const struct error *error)
{
	struct error failure = *error;

	if (fflush(stdout) && !failure.kind)
		error_system(&failure, errno, "cannot write the output");
	if (failure.kind)
		message_print_error(stderr, &failure, options->inquiry.text, options->inquiry.length);
	inquiry_free(&options->inquiry);
	free(options->files.items);
	free(options->ifaces.items);
	free(options->streams.items);
	free(options->tables.items);
	return !failure.kind && options->run.incomplete ? ERROR_INCOMPLETE : (int)failure.kind;
}
