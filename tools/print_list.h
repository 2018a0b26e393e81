/* Prints a short list whose cells are all text, in any output format. */
#pragma once

#include "userspace/output/output.h"

enum { PRINT_LIST_COLUMN_LIMIT = 8 };

struct print_list {
	struct heading_column columns[PRINT_LIST_COLUMN_LIMIT];
	struct heading heading;
	struct sink *sink;
	struct error *error;
	bool good;
};

/* `names` ends with NULL. A failure is kept for print_list_close to return. */
void print_list_open(struct print_list *list, const struct output_format *format, const char *const *names,
		     struct error *error);
/* A cell may be NULL. */
void print_list_row(struct print_list *list, const char *const *cells);
bool print_list_close(struct print_list *list);
