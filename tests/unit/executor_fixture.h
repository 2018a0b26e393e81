/* A live executor for tests. It is resumed in slices, as the daemon does it, and must be within its memory limit
 * whenever it is idle. Its latest answer is kept. Include cmocka.h first. */
#pragma once

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cql/exec/executor.h"

enum { WIDEST = 10, USUAL_SLICE = 4096 };

struct answer_row {
	struct value values[WIDEST]; /* the bytes of a TEXT are not kept */
	struct grade grade;
};

struct fixture {
	/* Set these, and leave the rest zero. */
	const char *query, *catalog;
	const struct schema *const *schemas; /* optional */
	size_t schema_count;
	bool standing;
	size_t limit;
	int64_t start;
	uint64_t seed;
	struct shared_rows *shared_rows;            /* optional */
	int64_t position;                           /* optional: of the rows that are pushed next */
	void (*on_plan)(struct fixture *fixture);   /* optional: attaches the tables */
	void (*on_answer)(struct fixture *fixture); /* optional */
	/* Optional: is called before each slice of work, and says how many rows that has. */
	size_t (*next_slice)(struct fixture *fixture);

	struct plan *plan;
	struct executor *executor;
	struct budget budget;
	struct error error;
	struct sink sink;
	struct notices notices;
	int notice_count, answer_count;
	bool answering;

	struct tick tick;
	struct answer_row *rows;
	size_t row_count, row_capacity;
};

/* A number from the environment, such as how many seeds to try. */
static inline size_t setting(const char *name, size_t usual)
{
	const char *text = getenv(name);

	return text ? strtoul(text, NULL, 10) : usual;
}

static inline bool fixture_begin_answer(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct fixture *fixture = CONTAINER_OF(sink, struct fixture, sink);

	(void)error;
	assert_false(fixture->answering);
	fixture->answering = true;
	fixture->tick = *tick;
	fixture->row_count = 0;
	return true;
}

static inline void fixture_grow(struct fixture *fixture)
{
	struct answer_row *rows = reallocarray(fixture->rows, 2 * fixture->row_capacity + 64, sizeof *rows);

	if (!rows)
		abort();
	fixture->rows = rows;
	fixture->row_capacity = 2 * fixture->row_capacity + 64;
}

static inline bool fixture_add_row(struct sink *sink, const struct value *values, struct grade grade,
				   struct error *error)
{
	struct fixture *fixture = CONTAINER_OF(sink, struct fixture, sink);

	(void)error;
	assert_true(fixture->answering);
	if (fixture->row_count == fixture->row_capacity)
		fixture_grow(fixture);

	struct answer_row *row = &fixture->rows[fixture->row_count++];

	*row = (struct answer_row){ .grade = grade };
	memcpy(row->values, values, fixture->plan->heading.count * sizeof *values);
	return true;
}

static inline bool fixture_end_answer(struct sink *sink, struct error *error)
{
	struct fixture *fixture = CONTAINER_OF(sink, struct fixture, sink);

	(void)error;
	assert_true(fixture->answering);
	fixture->answering = false;
	fixture->answer_count++;
	if (fixture->on_answer)
		fixture->on_answer(fixture);
	return true;
}

static inline void fixture_count_notice(struct notices *notices, const char *message)
{
	(void)message;
	CONTAINER_OF(notices, struct fixture, notices)->notice_count++;
}

/* Does the work that a call has begun, whose result is `begun`. */
static inline void fixture_work(struct fixture *fixture, bool begun)
{
	enum { MOST_SLICES = 10000000 };
	bool good = begun;

	for (int slices = 0; good && executor_is_busy(fixture->executor); slices++) {
		if (slices == MOST_SLICES)
			fail_msg("%s, seed %lu: the work does not end", fixture->query, (unsigned long)fixture->seed);
		good = executor_resume(fixture->executor,
				       fixture->next_slice ? fixture->next_slice(fixture) : USUAL_SLICE,
				       &fixture->error);
	}
	if (!good)
		fail_msg("%s, seed %lu: %s", fixture->query, (unsigned long)fixture->seed, fixture->error.message);
	assert_in_range(executor_memory(fixture->executor), 0, fixture->limit);
}

static inline void fixture_open(struct fixture *fixture)
{
	struct plan_options options = { .live = true,
					.standing = fixture->standing,
					.catalog = fixture->catalog,
					.schemas = fixture->schemas,
					.schema_count = fixture->schema_count };

	fixture->sink =
		(struct sink){ .begin = fixture_begin_answer, .row = fixture_add_row, .end = fixture_end_answer };
	fixture_grow(fixture);
	fixture->notices.say = fixture_count_notice;
	fixture->budget.limit = fixture->limit;
	fixture->plan = plan_compile(fixture->query, strlen(fixture->query), options, &fixture->error);
	if (!fixture->plan) {
		fail_msg("%s: %s", fixture->query, fixture->error.message);
		abort(); /* the analyser does not know that a failure ends the test */
	}
	assert_in_range(fixture->plan->heading.count, 1, WIDEST);
	if (fixture->on_plan)
		fixture->on_plan(fixture);
	fixture->executor = executor_open(fixture->plan,
					  &(struct executor_options){ .budget = &fixture->budget,
								      .seed = fixture->seed,
								      .rng = fixture->seed,
								      .sink = &fixture->sink,
								      .notices = &fixture->notices,
								      .shared_rows = fixture->shared_rows,
								      .resumable = true },
					  &fixture->error);
	if (!fixture->executor)
		fail_msg("%s: %s", fixture->query, fixture->error.message);
	executor_set_start(fixture->executor, fixture->start);
	fixture_work(fixture, executor_tables_read(fixture->executor, &fixture->error));
}

static inline void fixture_close(struct fixture *fixture)
{
	executor_close(fixture->executor);
	plan_free(fixture->plan);
	free(fixture->rows);
	assert_int_equal(fixture->budget.used, 0);
}

/* It is then busy, if it holds more. */
static inline void fixture_set_limit(struct fixture *fixture, size_t limit)
{
	fixture->limit = limit;
	executor_set_memory(fixture->executor, limit);
}

static inline void fixture_advance(struct fixture *fixture, int64_t time)
{
	fixture_work(fixture, executor_advance(fixture->executor, time, &fixture->error));
}

static inline void fixture_finish(struct fixture *fixture, int64_t last)
{
	fixture_work(fixture, executor_finish(fixture->executor, last, &fixture->error));
}

/* A row of a stream (k INT, v INT). */
struct event {
	int64_t time, k, v;
};

/* Gives up to BATCH_ROWS of them to one of the plan's inputs. */
static inline void fixture_push(struct fixture *fixture, size_t input, const struct event *events, size_t count)
{
	static bool nulls[BATCH_ROWS];
	int64_t ks[BATCH_ROWS], vs[BATCH_ROWS], times[BATCH_ROWS], weights[BATCH_ROWS];
	struct vector columns[] = { { .type = TYPE_INT, .nulls = nulls, .integers = ks },
				    { .type = TYPE_INT, .nulls = nulls, .integers = vs },
				    { .type = TYPE_TIME, .nulls = nulls, .integers = times } };
	struct row_batch batch = { .columns = columns,
				   .width = fixture->plan->inputs[input].schema->count,
				   .count = count,
				   .weights = weights,
				   .times = times };

	assert_in_range(batch.width, 2, LENGTH(columns));
	for (size_t i = 0; i < count; i++) {
		ks[i] = events[i].k;
		vs[i] = events[i].v;
		times[i] = events[i].time;
		weights[i] = 1;
	}
	fixture_work(fixture, executor_push_at(fixture->executor, input, &batch, fixture->position, &fixture->error));
}

/* So many packets in the pane that starts at that time, for a scan that only counts, by one key or none. */
static inline void fixture_take(struct fixture *fixture, int64_t pane, int64_t key, uint32_t count)
{
	const struct scan *scan = fixture->plan->scans;
	const struct layout *layout = scan->layouts.items;
	uint64_t slot[KEY_WORD_LIMIT + CELL_LIMIT] = { 0 };
	struct partials partials = { .layout = layout, .count = 1, .slots = { slot }, .times = { pane } };

	if (key)
		slot[0] = (uint64_t)key << layout->parts[scan->keys->words[0]].shift;
	memcpy((uint8_t *)slot + layout->cells->offset, &count, sizeof count);
	fixture_work(fixture, executor_take(fixture->executor, 0, &partials, &fixture->error));
}
