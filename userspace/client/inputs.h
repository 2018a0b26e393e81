/* The files of --stream and --table: opened to learn their columns, and then matched to what the plan reads. */
#pragma once

#include "userspace/client/stored.h"
#include "userspace/engine/row_source.h"

struct named_file {
	char *name;
	const char *path;
	bool table;
	struct rows *rows;
};

struct inputs {
	struct notices notices; /* passes the readers' on to `listener`, which may change while they are open */
	struct notices *listener;
	size_t max_memory; /* of the query */
	struct named_file *files;
	const struct schema **schemas; /* one for each, and then one for each stored query */
	size_t count;
	struct row_source *row_sources; /* one for each of the plan's inputs */
	size_t row_source_count;
	struct stored stored;
};

/* `argument` is NAME=FILE. */
bool inputs_add(struct inputs *inputs, const char *argument, bool table, struct error *error);
/* A stream that the query's text declares is read as declared. */
bool inputs_open(struct inputs *inputs, const char *text, size_t length, struct error *error);
/* Once they are open: adds the time of each row of the streams that can be read twice. */
bool inputs_add_times(struct inputs *inputs, const char *text, size_t length, struct time_range *times,
		      struct error *error);
bool inputs_have_stream(const struct inputs *inputs);
/* Compiles a query over them, and over whatever it names in the store. */
struct plan *inputs_compile(struct inputs *inputs, const char *text, size_t length, struct plan_options options,
			    struct error *error);
/* Fails if the plan reads an input that has no file. */
bool inputs_match(struct inputs *inputs, const struct plan *plan, struct error *error);
bool inputs_had_bad_rows(const struct inputs *inputs);
void inputs_free(struct inputs *inputs);
