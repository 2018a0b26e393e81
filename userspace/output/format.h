/* The interface of an output format. A new format is a file that defines a struct output_format, and an entry in
 * formats.h. */
#pragma once

#include <stdio.h>

#include "cql/exec/sink/sink.h"
#include "cql/types/result_columns.h"

/* The first member of a format's own state, which is zeroed to begin with. */
struct printer {
	FILE *file;
	const struct heading *heading;
	/* The number of terminal rows of provisional output, which must be erased before anything else is printed. */
	size_t drawn;
};

/* A function returns false if it is out of memory; the caller checks for write errors. Only `row` is required. */
struct output_format {
	const char *name;
	size_t state_size;
	/* The format is for programs: it gets the window and the quality as ordinary columns, and gets no provisional
	 * answers. */
	bool flat;
	/* On a terminal it takes provisional answers too, and counts their rows in `drawn`. */
	bool redraws;
	/* Refuses answers that it cannot print. */
	bool (*accepts)(const struct heading *heading, struct error *error);
	bool (*open)(struct printer *printer);
	bool (*begin)(struct printer *printer, const struct tick *tick);
	bool (*row)(struct printer *printer, const struct value *values, struct grade grade);
	bool (*end)(struct printer *printer);
	/* Prints any rows that it has buffered. */
	bool (*flush)(struct printer *printer);
	/* Prints the header alone, if nothing has been printed. */
	bool (*ensure_header)(struct printer *printer);
	/* Prints what had to wait for the last answer. */
	bool (*finish)(struct printer *printer);
	/* Frees its state. It is called even if `open` failed. */
	void (*close)(struct printer *printer);
};
