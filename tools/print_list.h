/* Prints a short list whose cells are all text, in any output format. */
#pragma once

#include "userspace/output/output.h"

enum { LISTED_WIDTH_LIMIT = 8 };

struct listed {
	struct heading_column columns[LISTED_WIDTH_LIMIT];
	struct heading heading;
	struct sink *sink;
	struct error *error;
	bool good;
};

/* `names` ends with NULL. A failure is kept for listed_close to return. */
void listed_open(struct listed *listed, const struct output_format *format, const char *const *names,
		 struct error *error);
/* A cell may be NULL. */
void listed_row(struct listed *listed, const char *const *cells);
bool listed_close(struct listed *listed);
