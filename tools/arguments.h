/* Sorts a command line into options and operands, for all three programs. Values stay as they were typed. */
#pragma once

#include <stddef.h>

#include "cql/types/error.h"
#include "userspace/kernel/attach/attach_options.h"

struct word_list {
	const char **items; /* for free() */
	size_t count;
};

/* An option, and where its value is stored: set one of the four pointers. A list of these ends with a NULL name. */
struct known_option {
	const char *name;
	char letter;            /* or 0 */
	bool *flag;             /* it takes no value */
	const char **once;      /* it may not be repeated */
	const char **last;      /* a later one overrides it */
	struct word_list *each; /* it is repeatable */
	bool given;
};

enum { KNOWN_OPTION_LIMIT = 32 };

/* Moves the operands to the end of argv, and sets `first` to their place. For --help and --version it prints, and
 * exits. */
bool arguments_read(struct known_option *known, const char *help, int argc, char **argv, int *first,
		    struct error *error);
/* The place of the first operand in argv, or argc. It is `ambiguous` if it may instead be the value of an option that
 * is not known. */
int arguments_first_operand(const struct known_option *known, int argc, char **argv, bool *ambiguous);
/* The first option that was given and is not in `takes`, a list of long names each between spaces; or NULL.
 * --runtime-dir and --state-dir are always allowed. */
const char *arguments_other_than(const struct known_option *known, const char *takes);

/* The folders that every program takes, unless an option names them. */
const char *arguments_runtime_dir(void);
const char *arguments_state_dir(void);

/* The words that --mode and -Q take. */
extern const char *const attach_mode_names[3], *const attach_direction_names[3];

/* These read an option's value. If `text` is NULL they leave the result as it is. */

/* --mode and -Q, once the flags for --promisc and --mirror have been set. */
bool argument_attach_options(const char *mode, const char *direction, struct attach_options *options,
			     struct error *error);
bool argument_number(const char *option, const char *text, uint32_t least, uint32_t most, uint32_t *number,
		     struct error *error);
bool argument_duration(const char *option, const char *text, int64_t least, int64_t *duration, struct error *error);
bool argument_time(const char *option, const char *text, int64_t now, int64_t *time, struct error *error);
