/* The options of pktql's commands, and the query that they name. */
#pragma once

#include "userspace/engine/run.h"
#include "userspace/output/output.h"

struct options {
	struct run run; /* what the options say of it */
	const struct output_format *format;
	bool strict, bpf;
	char **operands; /* what is left */
	int operand_count;

	/* Set by options_read_query. */
	char *query;
	size_t query_length;

	const char *query_file;
	const char **files, **ifaces;
};

struct syntax {
	const char *help;
	const char *takes; /* the long names of its options, each between blanks */
};

/* Prints the help and exits if that is asked for. */
bool options_parse(struct options *options, const struct syntax *syntax, int argc, char **argv, struct error *error);
/* From -f, or else from the one operand. */
bool options_read_query(struct options *options, struct error *error);
struct plan *options_compile(const struct options *options, bool live, struct error *error);
/* Prints the error, if there is one, frees the options, flushes, and returns the exit status. */
int options_finish(struct options *options, const struct error *error);

/* The options that say how a query runs, which `check` and `explain` take too, so that one word makes a dry run. */
#define QUERY_OPTIONS                                                                                                  \
	" interface read direction mode promisc duration output file max-memory shed-above lateness strict "
