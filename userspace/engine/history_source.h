/* A registered query's stored answers, as a stream for another query to read. */
#pragma once

#include "cql/exec/accuracy/coverage.h"
#include "cql/plan/resolve/query.h"

struct history_source;

/* The name must last. */
struct history_source *history_source_open(const char *state_dir, const char *name, struct error *error);
/* Takes NULL too. */
void history_source_close(struct history_source *history_source);
const struct schema *history_source_schema(const struct history_source *history_source);

struct history_source_reader {
	/* First: the time that the rows stand for. */
	void (*span)(struct history_source_reader *reader, int64_t from, int64_t to);
	/* Then these, in no order that can be relied on. */
	bool (*gap)(struct history_source_reader *reader, struct gap gap, struct error *error);
	bool (*row)(struct history_source_reader *reader, const struct value *row, struct error *error);
	bool done; /* the reader sets it when it wants no more */
};

/* Whether no block that it has read was damaged. */
bool history_source_is_intact(const struct history_source *history_source);
/* Gives what the input asks for, and tells `notices` what is missing. `complete` is whether it was all exact. */
bool history_source_play(struct history_source *history_source, const struct input *input,
			 struct history_source_reader *reader, struct notices *notices, bool *complete,
			 struct error *error);
