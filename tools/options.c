#include "tools/options.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cql/syntax/parser.h"
#include "cql/types/byte_size.h"
#include "cql/types/secure_random.h"
#include "cql/types/time_parse.h"
#include "tools/signals.h"
#include "userspace/engine/run.h"
#include "userspace/input/text_file.h"
#include "userspace/kernel/maps/sizing.h"
#include "userspace/output/message.h"
#include "userspace/system/work_queue.h"

/* The options that a query in the daemon can have. The others choose hooks and limits, and the daemon has its own. */
#define DAEMON_OPTIONS " interface read duration output file strict stream table "

/* Option values as they were typed, still to be parsed; NULL if not given. */
struct typed_options {
	const char *direction, *mode, *duration, *lateness, *format, *max_memory, *shed_above, *seed, *threads;
};

/* Lists the options that the commands share, and returns their count. */
static size_t list_shared(struct options *options, struct typed_options *typed, struct known_option *known)
{
	const struct known_option shared[] = {
		{ .name = "interface", .letter = 'i', .each = &options->ifaces },
		{ .name = "read", .letter = 'r', .each = &options->files },
		{ .name = "stream", .each = &options->streams },
		{ .name = "table", .each = &options->tables },
		{ .name = "file", .letter = 'f', .once = &options->query_file },
		{ .name = "direction", .letter = 'Q', .last = &typed->direction },
		{ .name = "duration", .letter = 'd', .last = &typed->duration },
		{ .name = "output", .letter = 'o', .last = &typed->format },
		{ .name = "mode", .last = &typed->mode },
		{ .name = "max-memory", .last = &typed->max_memory },
		{ .name = "shed-above", .last = &typed->shed_above },
		{ .name = "lateness", .last = &typed->lateness },
		{ .name = "seed", .last = &typed->seed },
		{ .name = "threads", .last = &typed->threads },
		{ .name = "runtime-dir", .last = &options->runtime_dir },
		{ .name = "state-dir", .last = &options->state_dir },
		{ .name = "promisc", .flag = &options->run.attach.promiscuous },
		{ .name = "mirror", .flag = &options->run.attach.mirror },
		{ .name = "strict", .flag = &options->strict },
	};

	memcpy(known, shared, sizeof shared);
	return LENGTH(shared);
}

static bool read_limits(struct options *options, const struct typed_options *typed, struct error *error)
{
	struct run_options *run = &options->run;
	uint32_t threads = (uint32_t)run->threads;
	struct value seed;

	if (typed->max_memory && !(size_parse(typed->max_memory, &run->max_memory) && run->max_memory >= MEMORY_LEAST))
		return error_set(error, ERROR_USAGE, "--max-memory takes a size of 1M or more, such as 512M, not '%s'",
				 typed->max_memory);
	if (typed->shed_above && !shed_parse(typed->shed_above, &run->shed_above))
		return error_set(error, ERROR_USAGE,
				 "--shed-above takes packets a second, such as 500k, or never, not '%s'",
				 typed->shed_above);
	if (typed->seed && !value_parse(TYPE_INT, typed->seed, strlen(typed->seed), &seed))
		return error_set(error, ERROR_USAGE, "--seed takes a whole number, not '%s'", typed->seed);
	if (!argument_number("--threads", typed->threads, 1, THREAD_LIMIT, &threads, error))
		return false;
	run->threads = threads;
	options->seeded = typed->seed;
	if (typed->seed)
		run->seed = (uint64_t)seed.integer;
	else
		run->seed = random_u64();
	return argument_duration("-d", typed->duration, 1, &run->duration, error) &&
	       argument_duration("--lateness", typed->lateness, 0, &run->lateness, error);
}

/* Each argument is NAME=FILE. */
static bool add_named_paths(struct options *options, const struct word_list *arguments, bool table, struct error *error)
{
	for (size_t i = 0; i < arguments->count; i++) {
		const char *argument = arguments->items[i], *equals = strchr(argument, '=');

		if (!equals || equals == argument || !equals[1])
			return error_set(error, ERROR_USAGE, "%s takes NAME=FILE, not '%s'",
					 table ? "--table" : "--stream", argument);

		char *name = strndup(argument, (size_t)(equals - argument));

		if (!name)
			return error_no_memory(error);
		options->named_paths[options->named_path_count++] =
			(struct named_path){ .name = name, .path = equals + 1, .table = table };
	}
	return true;
}

static bool read_sources(struct options *options, const struct typed_options *typed, struct error *error)
{
	struct run_options *run = &options->run;

	run->files = options->files.items;
	run->file_count = options->files.count;
	run->ifaces = options->ifaces.items;
	run->iface_count = options->ifaces.count;
	options->named_paths = calloc(options->streams.count + options->tables.count + 1, sizeof *options->named_paths);
	if (!options->named_paths)
		return error_no_memory(error);
	return argument_attach_options(typed->mode, typed->direction, &run->attach, error) &&
	       add_named_paths(options, &options->streams, false, error) &&
	       add_named_paths(options, &options->tables, true, error);
}

int options_first_operand(int argc, char **argv, bool *ambiguous)
{
	struct known_option known[KNOWN_OPTION_LIMIT + 1] = { 0 };

	list_shared(&(struct options){ 0 }, &(struct typed_options){ 0 }, known);
	return arguments_first_operand(known, argc, argv, ambiguous);
}

bool options_parse(struct options *options, const struct syntax *syntax, const struct known_option *own, int argc,
		   char **argv, struct error *error)
{
	struct known_option known[KNOWN_OPTION_LIMIT + 1] = { 0 };
	struct typed_options typed = { .format = "table" };
	size_t shared = list_shared(options, &typed, known);
	int first;

	*error = (struct error){ 0 };
	*options = (struct options){
		.run = { .max_memory = 512 << 20, .threads = threads_default(), .lateness = 10 * SECOND },
		.notices = { .say = console_say },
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
	options->local_option = arguments_other_than(known, DAEMON_OPTIONS);

	const char *stray = arguments_other_than(known, syntax->takes);

	if (stray)
		return error_set(error, ERROR_USAGE, "--%s does not go with this command; try --help", stray);
	options->format = output_format_named(typed.format, error);
	if (!options->format || !read_limits(options, &typed, error) || !read_sources(options, &typed, error))
		return false;
	console_start(&options->console, options->format);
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
	for (size_t i = 0; i < options->named_path_count; i++)
		stdin_uses += !strcmp(options->named_paths[i].path, "-");
	if (stdin_uses > 1)
		return error_set(error, ERROR_USAGE, "stdin ('-') can be read only once");
	if (options->query_file && options->operand_count)
		return error_set(error, ERROR_USAGE, "give the query either with -f or as an argument, not both");
	if (options->query_file)
		return options_read_file(options->query_file, QUERY_SIZE_LIMIT, &options->text, &options->length,
					 error);
	if (!options->operand_count)
		return error_set(error, ERROR_USAGE,
				 "no query given; 'pktql examples' shows some, and --help the options");
	if (options->operand_count > 1)
		return error_set(error, ERROR_USAGE,
				 "unexpected argument '%s'; put the whole query in quotes, and -r before each file",
				 options->operands[strncasecmp(options->operands[0], "select", 6) ? 0 : 1]);
	options->text = strdup(options->operands[0]);
	options->length = strlen(options->operands[0]);
	return options->text || error_no_memory(error);
}

bool options_close_console(struct options *options, bool good, struct error *error)
{
	return console_close(&options->console, good, options->session && session_outcome(options->session)->answered,
			     error);
}

bool options_open_session(struct options *options, struct session_client *client, struct error *error)
{
	struct session_options given = {
		.text = options->text,
		.length = options->length,
		.run = options->run,
		.named_paths = options->named_paths,
		.named_path_count = options->named_path_count,
		.state_dir = options->state_dir,
		.runtime_dir = options->runtime_dir,
		.local_only = options->local_option,
	};

	assert(!options->session);
	options->session = session_open(&given, client, error);
	return options->session;
}

struct plan *options_describe_query(struct options *options, struct error *error)
{
	if (!options_read_query(options, error) || !options_open_session(options, &options->console.client, error))
		return NULL;
	return session_describe(options->session, error);
}

struct cancel options_cancel(const struct options *options)
{
	return (struct cancel){ .stop = signals_catch(), .deadline = deadline_after(options->run.duration) };
}

int options_finish(struct options *options, const struct error *error)
{
	struct error failure = *error;
	struct session *session = options->session;
	size_t length = options->length;
	const char *text = session ? session_text(session, &length) : options->text;

	if (fflush(stdout) && !failure.kind)
		error_system(&failure, errno, "cannot write the output");
	if (failure.kind)
		message_print_error(stderr, &failure, text, length);
	else if (session && session_outcome(session)->incomplete)
		failure.kind = ERROR_INCOMPLETE;
	signals_stop_session(NULL);
	session_close(session);
	for (size_t i = 0; i < options->named_path_count; i++)
		free((char *)options->named_paths[i].name);
	free(options->named_paths);
	free(options->text);
	free(options->files.items);
	free(options->ifaces.items);
	free(options->streams.items);
	free(options->tables.items);
	return (int)failure.kind;
}
