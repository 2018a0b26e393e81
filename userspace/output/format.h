/* What an output format provides. A new format is a file with one of these, and its place in formats.h. */
#pragma once

#include <stdio.h>

#include "cql/exec/sink/sink.h"
#include "cql/types/result_columns.h"

/* The first member of a format's own state, which is zeroed to begin with. */
struct printer {
	FILE *file;
	const struct heading *heading;
	size_t drawn; /* the terminal's rows that are still to be replaced; erased before anything else is printed */
};

/* False means no memory; write errors are noticed by the caller. Only `row` is required. */
struct output_format {
	const char *name;
	size_t state_size;
	/* For programs: the window and the quality reach it as ordinary columns, and provisional answers never do. */
	bool flat;
	/* On a terminal it takes provisional answers too, and counts their rows in `drawn`. */
	bool redraws;
	/* Refuses answers that it cannot print. */
	bool (*accepts)(const struct heading *heading, struct error *error);
	bool (*open)(struct printer *printer);
	bool (*begin)(struct printer *printer, const struct tick *tick);
	bool (*row)(struct printer *printer, const struct value *values, struct grade grade);
	bool (*end)(struct printer *printer);
	/* Prints the rows that it holds back. */
	bool (*flush)(struct printer *printer);
	/* Prints the header alone, if nothing has been printed. */
	bool (*ensure_header)(struct printer *printer);
	/* Prints what had to wait for the last answer. */
	bool (*finish)(struct printer *printer);
	/* Also after `open` has failed. */
	void (*close)(struct printer *printer);
};
