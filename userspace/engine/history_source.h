/* A registered query's stored answers, as a stream for another query to read. */
#pragma once

#include "cql/exec/accuracy/coverage.h"
#include "cql/plan/resolve/query.h"

struct recall;

/* The name must last. */
struct recall *recall_open(const char *state_dir, const char *name, struct error *error);
/* Takes NULL too. */
void recall_close(struct recall *recall);
const struct schema *recall_schema(const struct recall *recall);

struct recall_reader {
	/* First: the time that the rows stand for. */
	void (*span)(struct recall_reader *reader, int64_t from, int64_t to);
	/* Then these, in no order that can be relied on. */
	bool (*flaw)(struct recall_reader *reader, struct flaw flaw, struct error *error);
	bool (*row)(struct recall_reader *reader, const struct value *row, struct error *error);
	bool done; /* the reader sets it when it wants no more */
};

/* Whether no block that it has read was damaged. */
bool recall_is_intact(const struct recall *recall);
/* Gives what the input asks for, and tells `notices` what is missing. `complete` is whether it was all exact. */
bool recall_play(struct recall *recall, const struct input *input, struct recall_reader *reader,
		 struct notices *notices, bool *complete, struct error *error);
