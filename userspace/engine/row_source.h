/* One of a plan's inputs, being read from its file or pipe. */
#pragma once

#include "cql/plan/table_binding.h"
#include "userspace/engine/history_source.h"
#include "userspace/input/rows/row_reader.h"

struct inlet {
	struct rows *rows;
	const char *path;
	struct value *values; /* of the last read */
	size_t room, count;
	bool ended;
	struct directory *directory; /* for a table that never changes, once it is loaded */
	struct recall *recall;       /* for a stored query, which has none of the above and counts as ended */
};

/* Takes the reader, which it does not own, for the columns that the input wants. */
bool inlet_start(struct inlet *inlet, struct rows *rows, const char *path, const struct input *input,
		 struct error *error);
void inlet_free(struct inlet *inlet);
/* Sets `count`, which is 0 if a pipe has no rows now. False if the rest cannot be read; it has then ended too. */
bool inlet_read(struct inlet *inlet, struct error *error);

/* Until its pipe has something, a signal comes, or a tenth of a second has passed. */
void inlet_wait(const struct inlet *inlet);
