/* Runs a live query over rows that are given as bytes, saving it and restoring it between some of them. Each three
 * bytes are a row: the time until the next and whether a restart comes first, and then its two numbers. */
#pragma once

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cql/exec/executor.h"
#include "cql/exec/state/checkpoint_version.h"
#include "cql/plan/table_binding.h"
#include "cql/types/tuple.h"

#define START (1700000000 * SECOND)

enum { STRING_LIMIT = 4096, RESTART = 0x80, KEYS = 8 };

/* Between them they have every kind of operator. */
static const char *const restarted_queries[] = {
	"SELECT k, COUNT(*), SUM(v), MIN(v), MAX(v), AVG(v * 0.1) FROM s [RANGE 3s SLIDE 1s] GROUP BY k",
	"SELECT k, COUNT(DISTINCT v), PERCENTILE(v, 0.5), STDDEV(v) FROM s GROUP BY k",
	"SELECT SUM(v) FROM s [ROWS 4] OUTPUT EVERY 3 ROWS",
	"RSTREAM(SELECT k, v FROM s [PARTITION BY k ROWS 2])",
	"ISTREAM(SELECT a.k, b.v FROM s [RANGE 2s] a LEFT JOIN s [RANGE 4s] b ON a.v = b.k)",
	"DSTREAM(SELECT k FROM s [RANGE 4s] EXCEPT SELECT v FROM s [RANGE 2s])",
	"SELECT k, SUM(v) AS n FROM s [TUMBLE 2s] GROUP BY k ORDER BY n DESC, k LIMIT 2",
	"SELECT k, v FROM s OUTPUT EVERY 3 ROWS",
	"SELECT COUNT(*) FROM s [TUMBLE 1s] OUTPUT EVERY 4 ROWS",
	"SELECT k, SUM(v) FROM s [RANGE 2s SLIDE 1s] GROUP BY k OUTPUT EVERY 5s",
	"SELECT k, MAX(v) FROM s [RANGE 3s] WHERE k IN (SELECT v FROM s [ROWS 3]) GROUP BY k",
	"SELECT COUNT(*), MAX(len) FROM packets [RANGE 3s SLIDE 1s]",
	"ISTREAM(SELECT k, COUNT(*) AS n FROM s GROUP BY k ORDER BY n DESC LIMIT 3)",
	"SELECT a.k, COUNT(*) FROM s [TUMBLE 2s] a JOIN s [TUMBLE 2s] b ON a.k = b.v GROUP BY 1",
	("SELECT k, MAX(n), COUNT(*) FROM (SELECT k, COUNT(*) AS n FROM s [TUMBLE 1s] GROUP BY k FILL) "
	 "[RANGE UNBOUNDED] GROUP BY k"),
	"SELECT k, SUM(v), EXPECTED(SUM(v)) FROM s [TUMBLE 1s] GROUP BY k",
	"CREATE ALERT a FOR 2s AS SELECT k, SUM(v) FROM s [TUMBLE 1s] GROUP BY k",
	"SELECT COUNT(*), SUM(v) FROM (SELECT v FROM s LIMIT 25)",
	"SELECT k, COUNT(*) FROM s SAMPLE 1 IN 3 GROUP BY k",
	"CREATE SYNOPSIS y ON s (k) USING CONCISE(4)",
	"SELECT low, COUNT(*) FROM s JOIN ranges ON v BETWEEN low AND high GROUP BY low",
	"SELECT k, COUNT(*) FROM changes GROUP BY k",
};

struct saved_string {
	int64_t piece;
	uint8_t *bytes;
	size_t size;
};

struct restarted {
	struct sink sink;
	struct checkpoint checkpoint;
	struct notices notices;
	struct plan *plan;
	struct prefix_table *table;
	struct budget budget;
	struct executor *executor;
	struct error error;
	struct saved_string strings[STRING_LIMIT]; /* in the store's order */
	size_t count;
	int64_t end, last_event;
	size_t row_count;
	uint64_t digest; /* of the answers: a sum, as their rows have no order */
};

static inline bool restarted_append(struct checkpoint *checkpoint, int64_t piece, const uint8_t *bytes, size_t size,
				    struct error *error)
{
	struct restarted *run = CONTAINER_OF(checkpoint, struct restarted, checkpoint);
	size_t place = run->count++;

	(void)error;
	assert(place < STRING_LIMIT);
	for (; place && run->strings[place - 1].piece > piece; place--)
		run->strings[place] = run->strings[place - 1];
	run->strings[place] =
		(struct saved_string){ .piece = piece, .bytes = memcpy(malloc(size), bytes, size), .size = size };
	return true;
}

static inline void restarted_drop_strings(struct restarted *run)
{
	while (run->count)
		free(run->strings[--run->count].bytes);
}

static inline bool restarted_begin(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct restarted *run = CONTAINER_OF(sink, struct restarted, sink);

	(void)error;
	run->end = run->plan->heading.windowed ? tick->end : 0;
	return true;
}

static inline bool restarted_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct restarted *run = CONTAINER_OF(sink, struct restarted, sink);
	uint8_t tuple[16 * TUPLE_VALUE_SIZE],
		*end = tuple_put(tuple, &(struct value){ .type = TYPE_FLOAT, .real = grade.bounded ? grade.error : 0 });

	(void)error;
	for (size_t i = 0; i < run->plan->heading.count; i++)
		end = tuple_put(end, &values[i]);
	run->digest += XXH3_64bits_withSeed(tuple, (size_t)(end - tuple), (uint64_t)run->end + grade.quality);
	run->row_count++;
	return true;
}

static inline void restarted_hear(struct notices *notices, const char *message)
{
	(void)notices;
	assert(*message);
}

static inline void restarted_compile(struct restarted *run, const char *query)
{
	static const struct schema_column range_columns[] = { { .name = "low", .type = TYPE_INT },
							      { .name = "high", .type = TYPE_INT } };
	static const struct schema_column change_columns[] = { { .name = "ts", .type = TYPE_TIME },
							       { .name = "op", .type = TYPE_TEXT },
							       { .name = "k", .type = TYPE_INT } };
	static const struct schema ranges = { .name = "ranges", .columns = range_columns, .count = 2, .table = true };
	static const struct schema changes = {
		.name = "changes", .columns = change_columns, .count = 3, .table = true, .change_log = true
	};
	static const struct schema *const schemas[] = { &ranges, &changes };
	struct plan_options options = { .now = START,
					.live = true,
					.standing = true,
					.catalog = "CREATE STREAM s (k INT, v INT)",
					.schemas = schemas,
					.schema_count = LENGTH(schemas) };

	*run = (struct restarted){ .sink = { .begin = restarted_begin, .row = restarted_row, .end = sink_skip_end },
				   .checkpoint.append = restarted_append,
				   .notices.say = restarted_hear };
	run->plan = plan_compile(query, strlen(query), options, &run->error);
	assert(run->plan);
	for (size_t i = 0; i < run->plan->input_count; i++) {
		if (!plan_needs_table(run->plan, i))
			continue;

		bool good = (run->table = prefix_table_new(&ranges, 1 << 20, &run->error));

		for (int64_t low = 0; good && low < 12; low += 4)
			good = prefix_table_add(
				run->table,
				(struct value[]){ value_integer(TYPE_INT, low), value_integer(TYPE_INT, low + 5) },
				(bool[]){ true, true }, &run->error);
		good = good && plan_prepare_table(run->plan, i, run->table, NULL, &run->error);
		assert(good);
		plan_attach_table(run->plan, i, run->table);
	}
}

static inline void restarted_free(struct restarted *run)
{
	executor_close(run->executor);
	restarted_drop_strings(run);
	plan_free(run->plan);
	prefix_table_free(run->table);
}

/* As a new process would, it hashes and draws otherwise each time. */
static inline void restarted_open(struct restarted *run, uint64_t seed)
{
	struct executor_options options = { .budget = &run->budget,
					    .seed = seed,
					    .rng = seed,
					    .sink = &run->sink,
					    .notices = &run->notices,
					    .last_event = &run->last_event };

	executor_close(run->executor);
	assert(!run->budget.used);
	run->budget.limit = 64 << 20;
	run->executor = executor_open(run->plan, &options, &run->error);
	assert(run->executor);
}

static inline bool restarted_save(struct restarted *run)
{
	restarted_drop_strings(run);
	return executor_save(run->executor, &run->checkpoint, &run->error);
}

/* Gives a new executor the strings, but does not end that. */
static inline bool restarted_restore(struct restarted *run)
{
	bool good = true;

	restarted_open(run, run->digest + 1);
	for (const struct saved_string *string = run->strings; good && string < run->strings + run->count; string++)
		good = executor_restore(run->executor, CHECKPOINT_VERSION, string->piece, string->bytes, string->size,
					&run->error);
	return good;
}

/* A row of the stream or of the change log, or else a packet. */
static inline bool restarted_give(struct restarted *run, int64_t time, uint8_t k, uint8_t v)
{
	const struct plan *plan = run->plan;
	struct value row[] = { value_integer(TYPE_INT, k % KEYS),
			       value_integer(v == UINT8_MAX ? TYPE_NULL : TYPE_INT, v % 16) };
	struct value change[] = { value_integer(TYPE_TIME, time), value_string(v % 3 ? "+" : "-"), row[0] };
	struct arena arena = { 0 };
	bool good = true;

	for (size_t i = 0; good && i < plan->input_count; i++) {
		const struct schema *schema = plan->inputs[i].schema;
		struct row_batch batch = row_batch_new(&arena, schema->count, 1);

		for (size_t column = 0; column < schema->count; column++)
			batch.columns[column] = vector_new(&arena, schema->columns[column].type, 1);
		batch.times = &time;
		row_batch_add(&batch, schema->change_log ? change : row, 1);
		good = plan_needs_table(plan, i) || executor_push(run->executor, i, &batch, &run->error);
	}
	arena_free(&arena);
	if (!plan->scan_count)
		return good;

	uint64_t slot[8] = { 0 };
	const struct layout *layout = plan->scans->layouts.items;

	for (size_t i = 0; i < layout->cell_count; i++)
		((uint8_t *)slot)[layout->cells[i].offset] = i ? v : 1;
	return executor_take(
		run->executor, 0,
		&(struct partials){
			.layout = layout, .count = 1, .slots = { slot }, .times = { time - time % plan->scans->pane } },
		&run->error);
}

/* Returns the time that it reaches. Some rows come before their tick, and must wait. */
static inline int64_t restarted_play(struct restarted *run, const uint8_t *rows, size_t size, bool restarts)
{
	int64_t now = START;

	restarted_open(run, 0);
	executor_set_start(run->executor, now);
	executor_gap(run->executor,
		     (struct gap){ .from = START + 9 * SECOND, .to = START + 10 * SECOND, .quality = QUALITY_SHORT });

	bool good = executor_tables_read(run->executor, &run->error);

	for (const uint8_t *at = rows; good && at + 3 <= rows + size; at += 3) {
		good = restarted_give(run, now, at[1], at[2]);
		now += 1 + (*at & 7) * (*at & 7) * 25 * MILLISECOND;
		good = good && (*at & 8 || executor_advance(run->executor, now, &run->error));
		if (good && restarts && *at & RESTART)
			good = restarted_save(run) && restarted_restore(run) &&
			       executor_restored(run->executor, &run->error);
	}
	assert(good);
	return now;
}

/* The digest of all the answers. It leaves the strings of the last restart. */
static inline uint64_t restarted_answer(struct restarted *run, const uint8_t *rows, size_t size, bool restarts)
{
	run->digest = run->row_count = run->last_event = 0;

	int64_t now = restarted_play(run, rows, size, restarts);

	executor_set_end(run->executor, now);

	bool good = executor_finish(run->executor, now, &run->error);

	assert(good);
	return run->digest;
}
