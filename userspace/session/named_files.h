/* The files that a query reads as streams or tables (--stream and --table). They are opened before the query is
 * compiled, because their columns come from their contents. */
#pragma once

#include "cql/syntax/ast.h"
#include "userspace/engine/row_source.h"

struct named_path {
	const char *name;
	const char *path; /* "-" is stdin */
	bool table;
};

struct named_files {
	const struct named_path *paths;
	size_t count;
	struct notices *notices;                /* told of bad rows */
	size_t max_memory;                      /* of the query */
	size_t threads;                         /* that may parse one file */
	const struct column_mentions *mentions; /* if the columns of large files may be guessed; see row_reader.h */
	const volatile sig_atomic_t *stop;
	struct rows **readers; /* one for each path; NULL until they are opened */
};

/* A stream that the script declares with CREATE STREAM is read with the declared columns. */
bool named_files_open(struct named_files *files, const struct ast_script *script, struct error *error);
void named_files_close(struct named_files *files);

/* As rows_are_guessed and rows_confirm, for all of them. */
bool named_files_are_guessed(const struct named_files *files);
bool named_files_confirm(const struct named_files *files);
/* Opens each regular file again, with no guess. A plan that was made with them must be freed first. */
bool named_files_reopen(struct named_files *files, const struct ast_script *script, struct error *error);

bool named_files_have(const struct named_files *files, const char *name);
bool named_files_have_stream(const struct named_files *files);
/* Widens `times` to the times of the rows of each open stream that can be read twice, which a pipe cannot. */
bool named_files_add_times(const struct named_files *files, const struct ast_script *script, struct time_range *times,
			   struct error *error);
/* Starts reading the file that has the input's schema. Fails if there is none. */
bool named_files_start(const struct named_files *files, const struct input *input, struct row_source *row_source,
		       struct error *error);
