/* pktql history NAME: a registered query's stored answers. */
#include <stdlib.h>
#include <unistd.h>

#include "tools/command.h"
#include "tools/options.h"
#include "userspace/engine/event_file.h"
#include "userspace/store/read/history.h"
#include "userspace/store/read/open_reader.h"
#include "userspace/store/read/verify.h"
#include "userspace/store/repair/replace_file.h"
#include "userspace/store/write/store.h"

static const struct syntax syntax = {
	.help = "Usage: pktql history NAME [--at TIME | --from TIME --to TIME] [OPTION]...\n"
		"  or:  pktql history [NAME] --verify [OPTION]...\n"
		"  or:  pktql history NAME --delete [OPTION]...\n"
		"Print a registered query's stored answers, all of them by default. The daemon need not be running.\n"
		"\n"
		"      --at TIME          only the answer whose window holds this time\n"
		"      --from TIME        only answers whose windows end after this\n"
		"      --to TIME          only answers whose windows start before this\n"
		"      --verify           instead, check every block, and list damage and the times not watched\n"
		"      --delete           instead, delete all of its stored answers for good\n"
		"      --strict           exit 5 if any of them is partial, or missing\n" OUTPUT_HELP STATE_DIR_HELP
		"\n"
		"A TIME is like 03:10, 'yesterday 18:00', -2h, 2024-03-09T23:59:50Z or seconds since the epoch.\n",
	.takes = " strict output ",
};

struct times {
	const char *at, *from, *to; /* or NULL */
};

static bool read_range(const struct times *times, struct history_range *range, struct error *error)
{
	int64_t now = clock_real();

	*range = (struct history_range){ .from = INT64_MIN, .to = INT64_MAX, .at = times->at != NULL };
	if (times->at && (times->from || times->to))
		return error_set(error, ERROR_USAGE, "give either --at, or --from and --to");
	return argument_time("--at", times->at, now, &range->from, error) &&
	       argument_time("--from", times->from, now, &range->from, error) &&
	       argument_time("--to", times->to, now, &range->to, error) &&
	       (range->at || range->from < range->to || error_set(error, ERROR_USAGE, "--from must be before --to"));
}

static bool check_strictly(const struct options *options, bool complete, struct error *error)
{
	return complete || !options->strict ||
	       error_set(error, ERROR_INCOMPLETE, "answers are partial or missing, and --strict was given");
}

static bool verify(const struct options *options, const struct times *times, struct error *error)
{
	if (options->operand_count > 1 || times->at || times->from || times->to)
		return error_set(error, ERROR_USAGE, "--verify takes at most the name of one query, and no time");

	struct sink *output = output_open(options->format, stdout, &verify_heading, error);
	struct findings findings;
	struct error closing;

	if (!output)
		return false;

	bool good = verify_store(options->state_dir, options->operand_count ? options->operands[0] : NULL, output,
				 &findings, error);

	if (!output_close(output, good, good ? error : &closing) || !good)
		return false;
	error->kind = ERROR_NONE;
	if (findings.damaged)
		return error_set(error, ERROR_RUNTIME,
				 "the store is damaged in %zu place%s; pktqld salvages it while it runs",
				 findings.damaged, findings.damaged == 1 ? "" : "s");
	return check_strictly(options, !findings.missing, error);
}

/* Opening the store to write would make one where there is none. */
static bool delete_without_daemon(struct options *options, const char *name, struct error *error)
{
	struct database database = { 0 };
	bool exists = open_reader(&database, options->state_dir, name, error) || error->store_damaged;

	database_close(&database);
	if (!exists)
		return false;

	struct store *store = store_open(options->state_dir, error);

	if (!store && error->kind == ERROR_UNAVAILABLE)
		return error_set(error, ERROR_UNAVAILABLE,
				 "while pktqld is not running, only root can delete a history");
	if (!store)
		return false;
	store_report_to(store, &options->notices);

	bool good = store_delete(store, name, error) && event_file_forget(options->state_dir, name, error);

	store_close(store);
	return good;
}

static void warn_of_damaged_copies(struct options *options)
{
	static const char *const names[] = { REPLACE_DAMAGED, REPLACE_DAMAGED_OLDER };

	for (size_t i = 0; i < LENGTH(names); i++) {
		char *path = database_path(options->state_dir, names[i]);

		if (path && !access(path, F_OK))
			notices_say(&options->notices,
				    "%s was kept after damage, and may still hold some of it; remove that file and its "
				    "-wal",
				    path);
		free(path);
	}
}

/* If the daemon has this store open, it does the deleting. So the group pktql, which cannot write the store, can too.
 */
static bool delete_history(struct options *options, const struct times *times, bool verifies, struct error *error)
{
	if (verifies || times->at || times->from || times->to)
		return error_set(error, ERROR_USAGE,
				 "--delete removes all of a history, and takes no time and no --verify; "
				 "max_history_age.NAME in pktqld.conf removes only old answers");
	if (options->operand_count != 1)
		return error_set(error, ERROR_USAGE, "--delete needs the name of one query");

	struct request request = { .kind = REQUEST_DELETE, .name = options->operands[0] };
	char *folder = realpath(options->state_dir, NULL);

	request.text = folder ? folder : "";

	bool good = options_open_session(options, &options->console.client, error) &&
		    options_close_console(options, session_request(options->session, &request, error), error);

	good = good || (error->kind == ERROR_NO_DAEMON && delete_without_daemon(options, request.name, error));
	free(folder);
	if (!good)
		return false;
	error->kind = ERROR_NONE;
	warn_of_damaged_copies(options);
	return true;
}

static bool print(struct options *options, const struct times *times, struct error *error)
{
	struct history_range range;

	if (options->operand_count != 1)
		return error_set(error, ERROR_USAGE, "history needs the name of one query; pktql ls lists them");
	options->console.client.notices = &options->notices; /* a gap is told between the rows around it */
	return read_range(times, &range, error) && options_open_session(options, &options->console.client, error) &&
	       options_close_console(options, session_replay(options->session, options->operands[0], &range, error),
				     error) &&
	       check_strictly(options, !session_outcome(options->session)->inexact, error);
}

int command_history(int argc, char **argv)
{
	struct times times = { 0 };
	bool verifies = false, deletes = false;
	const struct known_option own[] = {
		{ .name = "at", .last = &times.at },    { .name = "from", .last = &times.from },
		{ .name = "to", .last = &times.to },    { .name = "verify", .flag = &verifies },
		{ .name = "delete", .flag = &deletes }, { 0 },
	};
	struct options options;
	struct error error;
	bool parsed = options_parse(&options, &syntax, own, argc, argv, &error);

	if (parsed && deletes)
		delete_history(&options, &times, verifies, &error);
	else if (parsed && verifies)
		verify(&options, &times, &error);
	else if (parsed)
		print(&options, &times, &error);
	return options_finish(&options, &error);
}
