/* Live queries of every kind in random trouble: floods, a memory limit that moves, and orders to give way. Each answer
 * is held against the model of query_model.h.
 *
 * SEEDS=n tries more seeds, FIRST_SEED=n starts from another, and QUERY=n takes only that query. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "cql/exec/accuracy/rng.h"
#include "tests/unit/query_model.h"

#define START (1000 * SECOND)
#define AMPLE ((size_t)1 << 30)

enum { TROUBLE_FROM = 3, TROUBLE_TO = 10, SECONDS = 16, CALM_LIMIT = 4 << 20, FLOOD_KEYS = 30000, USUAL_SEEDS = 1 };

struct trial {
	/* Set these, and leave the rest zero. */
	const struct model_query *query;
	uint64_t seed, slice_seed;
	size_t fixed_limit; /* or 0, for one that moves */
	bool interrupts;    /* work under way has its limit moved, and is made to give way */

	struct fixture fixture;
	struct rng traffic, trouble, slices;
	int second;
	int64_t gave_way_to, answered;
	size_t peak;
	int partial_answers;
	uint64_t digest; /* of all the answers */
	bool announced[FLOOD_KEYS];
};

static struct events streams[2];

#define CHECK(trial, condition)                                                                                        \
	do {                                                                                                           \
		if (!(condition))                                                                                      \
			fail_msg("QUERY=%td FIRST_SEED=%lu, %s: at %ld s, not %s", (trial)->query - model_queries,     \
				 (unsigned long)(trial)->seed, (trial)->query->text,                                   \
				 (long)(((trial)->fixture.tick.end - START) / SECOND), #condition);                    \
	} while (0)

static size_t below(struct rng *rng, size_t bound)
{
	return rng_next(rng) % bound;
}

static bool in_trouble(const struct trial *trial)
{
	return trial->second >= TROUBLE_FROM && trial->second < TROUBLE_TO;
}

static int compare_keys(const void *left, const void *right)
{
	const struct model_row *a = left, *b = right;

	return COMPARE(a->values[0], b->values[0]);
}

/* What holds even of a partial answer. With no window, a key whose first rows were dropped is announced late. */
static void check_bounds(struct trial *trial, const struct model_rows *got, int64_t other, struct model_rows *expected)
{
	const struct model_query *query = trial->query;
	int64_t lacking = -other;

	if (query->shows == GAINED && !query->range)
		model_answer(query, streams, trial->fixture.tick.end, expected);
	for (size_t i = 0; i < got->count; i++) {
		const struct model_row *real =
			bsearch(&got->items[i], expected->items, expected->count, sizeof *real, compare_keys);

		CHECK(trial, real && got->items[i].values[1] <= real->values[1]);
		CHECK(trial, !i || compare_keys(&got->items[i - 1], &got->items[i]));
		lacking -= got->items[i].values[1];
	}
	for (size_t i = 0; i < expected->count; i++)
		lacking += expected->items[i].values[1];
	if (query->adds_up)
		CHECK(trial, trial->gave_way_to ? lacking >= 0 : lacking == 0);
}

/* Reads the rows but `other`, whose count it returns. */
static int64_t read_answer(struct trial *trial, struct model_rows *got)
{
	const struct fixture *fixture = &trial->fixture;
	int64_t other = 0;

	got->count = 0;
	for (const struct answer_row *row = fixture->rows; row < fixture->rows + fixture->row_count; row++) {
		struct model_row plain = { 0 };

		for (size_t i = 0; i < fixture->plan->heading.count - trial->query->unmodelled; i++) {
			if (row->values[i].type == TYPE_TEXT)
				continue;
			plain.values[i % MODEL_WIDTH] =
				row->values[i].type == TYPE_NULL ? MODEL_NULL : row->values[i].integer;
			trial->digest = trial->digest * 1000003 + (uint64_t)plain.values[i % MODEL_WIDTH];
		}
		if (row->grade.quality == QUALITY_OTHER) {
			CHECK(trial, fixture->tick.quality == QUALITY_PARTIAL);
			other = row->values[1].integer;
		} else {
			CHECK(trial, row->grade.quality == fixture->tick.quality || !trial->query->add_key);
			model_add(got, plain);
		}
	}
	trial->digest = trial->digest * 1000003 + fixture->tick.quality;
	if (!trial->query->ordered)
		qsort(got->items, got->count, sizeof *got->items, compare_rows);
	return other;
}

/* FILL cannot know of a key whose only rows were dropped, so it may lack that key's zero. */
static void forget_idle_keys(struct model_rows *expected, const struct model_rows *got)
{
	size_t kept = 0;

	for (const struct model_row *row = expected->items; row < expected->items + expected->count; row++)
		if (row->values[1] || bsearch(row, got->items, got->count, sizeof *row, compare_keys))
			expected->items[kept++] = *row;
	expected->count = kept;
}

/* Whether the answer can no longer rest on the time of trouble. */
static bool is_past_trouble(const struct trial *trial)
{
	const struct model_query *query = trial->query;
	int64_t over = MAX(START + TROUBLE_TO * SECOND, trial->gave_way_to);

	size_t later = 0;

	for (const struct event *row = streams->items; query->rows && row < streams->items + streams->count; row++)
		later += row->time > over && row->time < trial->fixture.tick.end;
	if (query->rows)
		return later >= (size_t)query->rows;
	return query->range && !query->fills &&
	       trial->fixture.tick.end - (query->range + (query->shows != WHOLE_ANSWER)) * SECOND >= over;
}

static void check_answer(struct fixture *fixture)
{
	static struct model_rows got, expected;
	struct trial *trial = CONTAINER_OF(fixture, struct trial, fixture);
	const struct model_query *query = trial->query;
	bool exact = fixture->tick.quality <= QUALITY_SHORT;
	int64_t other = read_answer(trial, &got);

	trial->partial_answers += fixture->tick.quality == QUALITY_PARTIAL;
	if (!query->add_key)
		return;
	if (query->once)
		fixture->tick.end = START + MIN(trial->second + 1, SECONDS) * SECOND;
	CHECK(trial, fixture->tick.end > trial->answered || query->once);
	trial->answered = fixture->tick.end;
	CHECK(trial, exact || (trial->second >= TROUBLE_FROM && !is_past_trouble(trial)));
	for (size_t i = 0; query->shows == GAINED && !query->range && i < got.count; i++) {
		CHECK(trial, !trial->announced[got.items[i].values[0]]);
		trial->announced[got.items[i].values[0]] = true;
	}
	if (exact || query->never_over)
		model_tick(query, streams, fixture->tick.end, &expected);
	if (exact && query->fills && trial->partial_answers)
		forget_idle_keys(&expected, &got);
	if (exact)
		CHECK(trial,
		      got.count == expected.count && !memcmp(got.items, expected.items, got.count * sizeof *got.items));
	else if (query->never_over)
		check_bounds(trial, &got, other, &expected);
}

static void move_limit(struct trial *trial)
{
	size_t least = executor_least_memory(trial->fixture.plan);

	fixture_set_limit(&trial->fixture, least + below(&trial->trouble, (size_t)1024 << below(&trial->trouble, 12)));
}

static size_t next_slice(struct fixture *fixture)
{
	struct trial *trial = CONTAINER_OF(fixture, struct trial, fixture);
	size_t rows = 1 + below(&trial->slices, (size_t)1 << below(&trial->slices, 13));

	trial->peak = MAX(trial->peak, executor_memory(fixture->executor));
	if (!trial->interrupts || !in_trouble(trial))
		return rows;
	if (!below(&trial->trouble, 20))
		move_limit(trial);
	if (!below(&trial->trouble, 100)) {
		int64_t until = START + (trial->second + 1 + (int64_t)below(&trial->trouble, 2)) * SECOND;

		trial->gave_way_to = MAX(trial->gave_way_to, until);
		executor_give_way(fixture->executor, trial->gave_way_to);
	}
	return rows;
}

/* A flood has many keys, many values, or both. Few keys come only in `a`, so that a join stays small. */
static void make_rows(struct trial *trial, size_t stream)
{
	struct rng *rng = &trial->traffic;
	bool floods = in_trouble(trial) && below(rng, 3);
	size_t calm = below(rng, 8) ? below(rng, 40) : 0, count = calm + (floods ? below(rng, 6000) : 0);
	size_t keys = stream || below(rng, 3) ? FLOOD_KEYS : 30, values = below(rng, 2) ? 1000000 : 3;

	for (size_t i = 0; i < count; i++)
		streams[stream].items[streams[stream].count++] =
			(struct event){ .time = START + trial->second * SECOND + (int64_t)i * (SECOND / (int64_t)count),
					.k = (int64_t)below(rng, i < calm ? 30 : keys),
					.v = (int64_t)below(rng, i < calm ? 50 : values) };
}

/* Gives it the rows of both streams from `next` on, in batches of any size. */
static void push_rows(struct trial *trial, size_t next[2])
{
	const struct plan *plan = trial->fixture.plan;

	while (next[0] < streams[0].count || next[1] < streams[1].count) {
		size_t stream = below(&trial->traffic, 2), count = 1 + below(&trial->traffic, BATCH_ROWS);
		const struct event *events = &streams[stream].items[next[stream]];

		count = MIN(count, streams[stream].count - next[stream]);
		next[stream] += count;
		for (size_t i = 0; count && i < plan->input_count && events->time >= trial->gave_way_to; i++)
			if (*plan->inputs[i].schema->name == "ab"[stream])
				fixture_push(&trial->fixture, i, events, count);
	}
}

/* Now and then the rows of several seconds come before the first of them is answered. A stream's rows that wait so are
 * not yet aggregated, and those that are dropped then are missing from `other`. */
static void run(struct trial *trial)
{
	struct fixture *fixture = &trial->fixture;
	size_t next[2] = { 0 }, calm_limit = trial->fixed_limit ?: CALM_LIMIT;

	*fixture = (struct fixture){ .query = trial->query->text,
				     .catalog = MODEL_CATALOG,
				     .standing = !trial->query->once,
				     .limit = calm_limit,
				     .start = START,
				     .seed = trial->seed,
				     .on_answer = check_answer,
				     .next_slice = next_slice };
	trial->traffic.state = trial->seed * LENGTH(model_queries) + (uint64_t)(trial->query - model_queries);
	trial->trouble.state = rng_next(&trial->traffic);
	trial->slices.state = rng_next(&trial->traffic) + trial->slice_seed;
	streams[0].count = streams[1].count = 0;
	fixture_open(fixture);
	for (; trial->second < SECONDS; trial->second++) {
		int64_t end = START + (trial->second + 1) * SECOND;

		if (!in_trouble(trial) || trial->fixed_limit)
			fixture_set_limit(fixture, calm_limit);
		else if (trial->second == TROUBLE_FROM || below(&trial->trouble, 2))
			move_limit(trial);
		fixture_work(fixture, true);
		make_rows(trial, 0);
		make_rows(trial, 1);
		push_rows(trial, next);
		if (end <= trial->gave_way_to ||
		    (in_trouble(trial) && !trial->query->adds_up && !below(&trial->traffic, 4)))
			continue;
		fixture_advance(fixture, end);
		if (end > trial->gave_way_to && trial->second % 4 == 0)
			fixture_work(fixture, executor_preview(fixture->executor, end, &fixture->error));
	}
	if (trial->query->once)
		fixture_finish(fixture, START + SECONDS * SECOND - 1);
	CHECK(trial, trial->query->add_key ? trial->answered == START + SECONDS * SECOND : fixture->answer_count > 0);
	fixture_close(fixture);
}

/* Returns how many of the answers were partial. */
static int try_all(int (*try)(const struct model_query *query, uint64_t seed))
{
	size_t first = setting("FIRST_SEED", 0), end = first + setting("SEEDS", USUAL_SEEDS);
	int partial_answers = 0;

	for (size_t seed = first; seed < end; seed++)
		for (size_t i = 0; i < LENGTH(model_queries); i++)
			partial_answers += setting("QUERY", i) == i ? try(&model_queries[i], seed) : 0;
	return partial_answers;
}

static int try_with_room(const struct model_query *query, uint64_t seed)
{
	struct trial ample = { .query = query, .seed = seed, .fixed_limit = AMPLE };

	run(&ample);

	struct trial trial = { .query = query, .seed = seed, .fixed_limit = MAX(3 * ample.peak, (size_t)1 << 20) };

	run(&trial);
	CHECK(&trial, trial.digest == ample.digest);
	return ample.partial_answers;
}

static void test_no_answer_is_partial_well_under_the_limit(void **state)
{
	(void)state;
	assert_int_equal(try_all(try_with_room), 0);
}

static int try_other_slices(const struct model_query *query, uint64_t seed)
{
	struct trial first = { .query = query, .seed = seed },
		     second = { .query = query, .seed = seed, .slice_seed = 1 };

	run(&first);
	run(&second);
	CHECK(&second, second.digest == first.digest);
	return first.partial_answers;
}

static void test_answers_hold_under_a_moving_limit_whatever_the_slices(void **state)
{
	(void)state;
	assert_true(try_all(try_other_slices) > 0);
}

static int try_interrupting(const struct model_query *query, uint64_t seed)
{
	struct trial trial = { .query = query, .seed = seed, .interrupts = true };

	run(&trial);
	return trial.partial_answers;
}

static void test_answers_hold_when_work_is_interrupted(void **state)
{
	(void)state;
	assert_true(try_all(try_interrupting) > 0);
}

/* The window fills up long after second 1 is lost, and still reaches back to before then. */
static void test_a_window_of_rows_remembers_a_loss_while_it_fills(void **state)
{
	enum { ROWS = 100, A_SECOND = 10 };
	struct fixture fixture = { .query = "RSTREAM(SELECT COUNT(*) FROM a [ROWS 100])",
				   .catalog = MODEL_CATALOG,
				   .standing = true,
				   .limit = CALM_LIMIT,
				   .start = START };

	(void)state;
	fixture_open(&fixture);
	for (int second = 0; second < 15; second++) {
		int64_t time = START + second * SECOND;

		for (int i = 0; second != 1 && i < A_SECOND; i++)
			fixture_push(&fixture, 0, &(struct event){ .time = time }, 1);
		if (second == 1)
			executor_give_way(fixture.executor, time + SECOND);
		fixture_work(&fixture, true);
		fixture_advance(&fixture, time + SECOND);
		assert_int_equal(fixture.tick.quality == QUALITY_PARTIAL, second >= 1 && second <= ROWS / A_SECOND);
	}
	fixture_close(&fixture);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_no_answer_is_partial_well_under_the_limit),
		cmocka_unit_test(test_answers_hold_under_a_moving_limit_whatever_the_slices),
		cmocka_unit_test(test_answers_hold_when_work_is_interrupted),
		cmocka_unit_test(test_a_window_of_rows_remembers_a_loss_while_it_fills),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
