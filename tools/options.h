/* The options that pktql's commands share, and the query that they name. */
#pragma once

#include "tools/arguments.h"
#include "tools/console.h"
#include "userspace/export/backoff.h"
#include "userspace/kernel/clock.h"
#include "userspace/session/session.h"

struct options {
	struct run_options run;
	char *text; /* the query, once options_read_query has read it; a NUL follows it */
	size_t length;
	struct named_path *named_paths; /* of --stream and --table */
	size_t named_path_count;
	const struct output_format *format;
	struct notices notices; /* to stderr */
	bool strict, seeded;
	const char *runtime_dir, *state_dir, *query_file;
	const char *local_option; /* the long name of an option given that does not apply in the daemon, or NULL */
	struct word_list files, ifaces, streams, tables;
	char **operands; /* the arguments that are not options */
	int operand_count;

	struct console console;
	struct session *session; /* from options_open_session, or NULL */
};

struct syntax {
	const char *help;
	const char *takes; /* the long names of the shared options that it takes, each between spaces */
};

/* As arguments_first_operand, knowing the shared options. */
int options_first_operand(int argc, char **argv, bool *ambiguous);
/* `own` lists the command's own options, or is NULL. Prints the help and exits if that is asked for. */
bool options_parse(struct options *options, const struct syntax *syntax, const struct known_option *own, int argc,
		   char **argv, struct error *error);
/* From -f, or else from the one operand. */
bool options_read_query(struct options *options, struct error *error);
/* Reads a file, or stdin for "-", as text_file_read does. `text` is for free(). */
bool options_read_file(const char *path, size_t limit, char **text, size_t *length, struct error *error);
/* Opens `session` on the query, if one has been read. `client` is usually the console's. */
bool options_open_session(struct options *options, struct session_client *client, struct error *error);
/* After the session's work, whose result is `good`: see console_close. */
bool options_close_console(struct options *options, bool good, struct error *error);
/* Reads the query and compiles it without running it: see session_describe. */
struct plan *options_describe_query(struct options *options, struct error *error);
/* For a command that runs until -d has passed or a signal comes. */
struct cancel options_cancel(const struct options *options);
/* Prints the error, if there is one, frees the options and their session, flushes, and returns the exit status. */
int options_finish(struct options *options, const struct error *error);

#define OUTPUT_HELP "  -o, --output FORMAT    " OUTPUT_FORMAT_NAMES " (default: table)\n"
#define RUNTIME_DIR_HELP "      --runtime-dir DIR  the daemon's (default: $PKTQL_RUNTIME_DIR, or /run/pktql)\n"
#define STATE_DIR_HELP "      --state-dir DIR    the daemon's (default: $PKTQL_STATE_DIR, or /var/lib/pktql)\n"
/* Ends the help of a command that talks to the daemon. */
#define DAEMON_HELP OUTPUT_HELP RUNTIME_DIR_HELP

/* The options that say how a query runs, which `check` and `explain` take too, so that adding one of those words
 * to a command line makes a dry run. */
#define QUERY_OPTIONS                                                                                                  \
	" interface read direction mode promisc mirror duration output file max-memory shed-above lateness strict "    \
	"stream table seed threads "
