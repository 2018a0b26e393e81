/* Queries with every kind of operator, over two streams `a` and `b`, and a plain model that works out each answer from
 * all the rows so far. It shares no code with the executor. Include cmocka.h first. */
#pragma once

#include "tests/unit/executor_fixture.h"

#define MODEL_NULL INT64_MIN
#define MODEL_CATALOG                                                                                                  \
	"CREATE STREAM a (k INT, v INT); CREATE STREAM b (k INT, v INT);"                                              \
	"CREATE SYNOPSIS keys ON a [TUMBLE 1s] (k) USING COUNTING(1000);"                                              \
	"CREATE SYNOPSIS recent_keys ON a [RANGE 3s SLIDE 1s] (k) USING CONCISE(1000);"                                \
	"CREATE SYNOPSIS all_keys ON a (k) USING COUNTING(1000)"

enum { MODEL_WIDTH = 5, MOST_EVENTS = 1 << 17, TOP = 5 };

struct events {
	struct event items[MOST_EVENTS];
	size_t count;
};

struct model_row {
	int64_t values[MODEL_WIDTH];
};

struct model_rows {
	struct model_row items[MOST_EVENTS];
	size_t count;
};

/* The rows of one stream that are in the window and have one key, in the order of `v`. */
struct key_rows {
	const struct event *items;
	int64_t count;
};

struct model_query {
	const char *text;
	/* The window: so many seconds, or rows, or rows of each key. With none of them it holds all. */
	int range, rows, rows_of_each;
	/* Adds the answer's rows for one key. If it is NULL, the rows are not checked. */
	void (*add_key)(struct model_rows *out, int64_t k, struct key_rows a, struct key_rows b);
	void (*then)(struct model_rows *rows); /* optional */
	enum { WHOLE_ANSWER, GAINED, LOST } shows;
	size_t unmodelled; /* columns, at the end */
	bool ordered;
	bool once;       /* it is not registered, so it is answered at the end */
	bool fills;      /* a key that has been seen once is in every answer */
	bool adds_up;    /* the second column counts rows, and `other` has the rest of them */
	bool never_over; /* even in a partial answer each key is real, and the second column is not too high */
};

static inline void model_add(struct model_rows *out, struct model_row row)
{
	assert_true(out->count < MOST_EVENTS);
	out->items[out->count++] = row;
}

static inline int64_t sum_of(struct key_rows rows)
{
	int64_t sum = 0;

	for (int64_t i = 0; i < rows.count; i++)
		sum += rows.items[i].v;
	return sum;
}

#define MODEL(name)                                                                                                    \
	static inline void name(struct model_rows *out, int64_t k, struct key_rows a,                                  \
				__attribute__((unused)) struct key_rows b)

MODEL(model_totals)
{
	if (a.count)
		model_add(out, (struct model_row){ { k, a.count, sum_of(a), a.items[0].v, a.items[a.count - 1].v } });
}

MODEL(model_values)
{
	int64_t distinct = 0;

	for (int64_t i = 0; i < a.count; i++)
		distinct += !i || a.items[i].v != a.items[i - 1].v;
	if (a.count)
		model_add(out, (struct model_row){ { k, a.count, distinct, a.items[(a.count - 1) / 2].v } });
}

MODEL(model_count)
{
	if (a.count)
		model_add(out, (struct model_row){ { k, a.count } });
}

MODEL(model_filled_count)
{
	model_add(out, (struct model_row){ { k, a.count } });
}

MODEL(model_key)
{
	if (a.count)
		model_add(out, (struct model_row){ { k } });
}

MODEL(model_each_row)
{
	for (int64_t i = 0; i < a.count; i++)
		model_add(out, (struct model_row){ { k, a.items[i].v } });
}

MODEL(model_join)
{
	if (a.count && b.count)
		model_add(out, (struct model_row){ { k, a.count * b.count, a.count * sum_of(b) } });
}

MODEL(model_left_join)
{
	model_join(out, k, a, b);
	if (a.count && !b.count)
		model_add(out, (struct model_row){ { k, a.count, MODEL_NULL } });
}

MODEL(model_both_counts)
{
	if (a.count && b.count)
		model_add(out, (struct model_row){ { k, a.count, b.count } });
}

MODEL(model_in)
{
	if (b.count)
		model_count(out, k, a, b);
}

MODEL(model_not_in)
{
	if (!b.count)
		model_count(out, k, a, b);
}

MODEL(model_except)
{
	if (!b.count)
		model_key(out, k, a, b);
}

#define COMPARE(a, b) (((a) > (b)) - ((a) < (b)))

static inline int compare_rows(const void *left, const void *right)
{
	const struct model_row *a = left, *b = right;

	for (size_t i = 0; i < MODEL_WIDTH; i++)
		if (a->values[i] != b->values[i])
			return COMPARE(a->values[i], b->values[i]);
	return 0;
}

static inline int compare_largest_first(const void *left, const void *right)
{
	const struct model_row *a = left, *b = right;

	return COMPARE(b->values[1], a->values[1]) ?: compare_rows(a, b);
}

static inline void model_sort(struct model_rows *rows)
{
	qsort(rows->items, rows->count, sizeof *rows->items, compare_largest_first);
}

static inline void model_top(struct model_rows *rows)
{
	model_sort(rows);
	rows->count = MIN(rows->count, (size_t)TOP);
}

/* COUNT(*), and the MAX of the second column. */
static inline void model_summary(struct model_rows *rows)
{
	model_sort(rows);
	rows->items[0] =
		(struct model_row){ { (int64_t)rows->count, rows->count ? rows->items[0].values[1] : MODEL_NULL } };
	rows->count = 1;
}

static inline void model_summary_of_top(struct model_rows *rows)
{
	model_top(rows);
	model_summary(rows);
}

#define TUMBLE " [TUMBLE 1s] "
#define SLIDE " [RANGE 3s SLIDE 1s] "
#define TOTALS(window) "SELECT k, COUNT(*), SUM(v), MIN(v), MAX(v) FROM a" window "GROUP BY k"
#define VALUES(window) "SELECT k, COUNT(*), COUNT(DISTINCT v), PERCENTILE(v, 0.5) FROM a" window "GROUP BY k"
#define COUNTS(source) "SELECT k, COUNT(*) AS n FROM " source " GROUP BY k"
#define JOINED(kind, window) "SELECT a.k, COUNT(*), SUM(b.v) FROM a" window kind " b" window "ON a.k = b.k GROUP BY a.k"
#define BOTH_COUNTS(window)                                                                                            \
	"SELECT x.k, x.n, y.n FROM (" COUNTS("a" window) ") x JOIN (" COUNTS("b" window) ") y ON x.k = y.k"
#define LARGEST " ORDER BY 2 DESC, 1"
#define SUMMARY(query) "SELECT COUNT(*), MAX(n) FROM (" query ")"

static const struct model_query model_queries[] = {
	{ .text = TOTALS(TUMBLE), .range = 1, .add_key = model_totals, .adds_up = true, .never_over = true },
	{ .text = TOTALS(SLIDE), .range = 3, .add_key = model_totals, .adds_up = true, .never_over = true },
	{ .text = TOTALS(" "), .add_key = model_totals, .adds_up = true, .never_over = true },
	{ .text = "RSTREAM(" TOTALS(" [ROWS 3000] ") ")", .rows = 3000, .add_key = model_totals },
	{ .text = "RSTREAM(" TOTALS(" [PARTITION BY k ROWS 3] ") ")",
	  .rows_of_each = 3,
	  .add_key = model_totals,
	  .never_over = true },
	{ .text = VALUES(TUMBLE), .range = 1, .add_key = model_values, .adds_up = true, .never_over = true },
	{ .text = VALUES(SLIDE), .range = 3, .add_key = model_values, .never_over = true },
	{ .text = VALUES(" "), .add_key = model_values, .adds_up = true, .never_over = true },
	{ .text = "RSTREAM(" VALUES(" [ROWS 3000] ") ")", .rows = 3000, .add_key = model_values },
	{ .text = "SELECT DISTINCT k FROM a" SLIDE, .range = 3, .add_key = model_key, .never_over = true },
	{ .text = "RSTREAM(SELECT k, v FROM a" SLIDE ")", .range = 3, .add_key = model_each_row },
	{ .text = "RSTREAM(SELECT k, v FROM a" SLIDE LARGEST ")",
	  .range = 3,
	  .add_key = model_each_row,
	  .then = model_sort,
	  .ordered = true },
	{ .text = "RSTREAM(SELECT k, v FROM a" SLIDE LARGEST " LIMIT 5)",
	  .range = 3,
	  .add_key = model_each_row,
	  .then = model_top,
	  .ordered = true },
	{ .text = COUNTS("a" TUMBLE) LARGEST " LIMIT 5",
	  .range = 1,
	  .add_key = model_count,
	  .then = model_top,
	  .ordered = true },
	{ .text = COUNTS("a" SLIDE) LARGEST " LIMIT 5",
	  .range = 3,
	  .add_key = model_count,
	  .then = model_top,
	  .ordered = true },
	{ .text = COUNTS("a") LARGEST " LIMIT 5", .add_key = model_count, .then = model_top, .ordered = true },
	{ .text = COUNTS("a" TUMBLE) " FILL",
	  .range = 1,
	  .add_key = model_filled_count,
	  .fills = true,
	  .never_over = true },
	{ .text = SUMMARY(COUNTS("a" SLIDE)), .range = 3, .add_key = model_count, .then = model_summary },
	{ .text = SUMMARY(COUNTS("a")), .add_key = model_count, .then = model_summary },
	{ .text = SUMMARY(COUNTS("a" SLIDE) LARGEST " LIMIT 5"),
	  .range = 3,
	  .add_key = model_count,
	  .then = model_summary_of_top },
	{ .text = "SELECT k, SUM(n) FROM (RSTREAM(" COUNTS("a" TUMBLE) "))" SLIDE "GROUP BY k",
	  .range = 3,
	  .add_key = model_count,
	  .never_over = true },
	{ .text = JOINED("JOIN", TUMBLE), .range = 1, .add_key = model_join, .never_over = true },
	{ .text = JOINED("JOIN", SLIDE), .range = 3, .add_key = model_join, .never_over = true },
	{ .text = JOINED("JOIN", " "), .add_key = model_join, .never_over = true },
	{ .text = "RSTREAM(" JOINED("JOIN", " [PARTITION BY k ROWS 3] ") ")",
	  .rows_of_each = 3,
	  .add_key = model_join,
	  .never_over = true },
	{ .text = JOINED("LEFT JOIN", TUMBLE), .range = 1, .add_key = model_left_join, .never_over = true },
	{ .text = JOINED("LEFT JOIN", SLIDE), .range = 3, .add_key = model_left_join, .never_over = true },
	{ .text = JOINED("LEFT JOIN", " "), .add_key = model_left_join },
	{ .text = BOTH_COUNTS(TUMBLE), .range = 1, .add_key = model_both_counts, .never_over = true },
	{ .text = BOTH_COUNTS(SLIDE), .range = 3, .add_key = model_both_counts, .never_over = true },
	{ .text = BOTH_COUNTS(" "), .add_key = model_both_counts, .never_over = true },
	{ .text = COUNTS("a" SLIDE "WHERE k IN (SELECT k FROM b" SLIDE ")"),
	  .range = 3,
	  .add_key = model_in,
	  .never_over = true },
	{ .text = COUNTS("a" SLIDE "WHERE k NOT IN (SELECT k FROM b" SLIDE ")"), .range = 3, .add_key = model_not_in },
	{ .text = "RSTREAM(SELECT k FROM a" SLIDE "EXCEPT SELECT k FROM b" SLIDE ")",
	  .range = 3,
	  .add_key = model_except },
	{ .text = "ISTREAM(SELECT DISTINCT k FROM a [RANGE UNBOUNDED])",
	  .add_key = model_key,
	  .shows = GAINED,
	  .never_over = true },
	{ .text = "ISTREAM(SELECT DISTINCT k FROM a" SLIDE ")",
	  .range = 3,
	  .add_key = model_key,
	  .shows = GAINED,
	  .never_over = true },
	{ .text = "DSTREAM(SELECT DISTINCT k FROM a" SLIDE ")",
	  .range = 3,
	  .add_key = model_key,
	  .shows = LOST,
	  .never_over = true },
	{ .text = "DSTREAM(SELECT DISTINCT k FROM a" TUMBLE ")",
	  .range = 1,
	  .add_key = model_key,
	  .shows = LOST,
	  .never_over = true },
	{ .text = "ISTREAM(" COUNTS("a" SLIDE) ")", .range = 3, .add_key = model_count, .shows = GAINED },
	{ .text = "DSTREAM(SELECT k, v FROM a" SLIDE ")", .range = 3, .add_key = model_each_row, .shows = LOST },
	{ .text = "SELECT k, COUNT(*), EXPECTED(COUNT(*)) FROM a" TUMBLE "GROUP BY k HAVING COUNT(*) > 0",
	  .range = 1,
	  .add_key = model_count,
	  .unmodelled = 1,
	  .never_over = true },
	{ .text = COUNTS("keys"), .range = 1, .add_key = model_count },
	{ .text = COUNTS("recent_keys"), .range = 3, .add_key = model_count },
	{ .text = COUNTS("all_keys"), .add_key = model_count },
	{ .text = "RSTREAM(" TOTALS(" [ROWS 20] ") ")", .rows = 20, .add_key = model_totals },
	{ .text = TOTALS(" "), .add_key = model_totals, .once = true, .adds_up = true, .never_over = true },
	{ .text = VALUES(" "), .add_key = model_values, .once = true, .adds_up = true, .never_over = true },
	{ .text = JOINED("LEFT JOIN", " "), .add_key = model_left_join, .once = true },
	{ .text = SUMMARY(COUNTS("a")), .add_key = model_count, .then = model_summary, .once = true },
	{ .text = "SELECT k, v FROM a" LARGEST,
	  .add_key = model_each_row,
	  .then = model_sort,
	  .ordered = true,
	  .once = true },
	{ .text = VALUES(" [ROWS 20000] ") " OUTPUT EVERY 3000 ROWS" },
	{ .text = VALUES(" [PARTITION BY k ROWS 3] ") LARGEST " LIMIT 5" },
	{ .text = "SELECT a.v, b.v FROM a JOIN b ON a.k = b.k WHERE a.k > 30" },
	{ .text = "SELECT a.v, b.v FROM a" SLIDE "JOIN b [RANGE 4s SLIDE 2s] ON a.k = b.k WHERE a.k > 30" },
	{ .text = "SELECT DISTINCT k, v FROM a" },
	{ .text = COUNTS("a" SLIDE) " OUTPUT EVERY 2s" },
	{ .text = "CREATE ALERT scan AS SELECT k FROM a" SLIDE "GROUP BY k HAVING COUNT(DISTINCT v) > 1" },
};

static inline int compare_events(const void *left, const void *right)
{
	const struct event *a = left, *b = right;

	return COMPARE(a->k, b->k) ?: COMPARE(a->v, b->v);
}

static inline int compare_arrivals(const void *left, const void *right)
{
	const struct event *a = left, *b = right;

	return COMPARE(a->k, b->k) ?: COMPARE(a->time, b->time);
}

/* The rows in the window that ends then, in the order of `k` and `v`. No two rows of a stream have the same time. */
static inline void model_window(const struct model_query *query, const struct events *all, int64_t end,
				struct events *window)
{
	size_t count = 0;

	while (count < all->count && all->items[count].time < end)
		count++;
	window->count = 0;
	for (size_t i = query->rows ? count - MIN(count, (size_t)query->rows) : 0; i < count; i++)
		if (!query->range || all->items[i].time >= end - query->range * SECOND)
			window->items[window->count++] = all->items[i];
	if (query->rows_of_each) {
		qsort(window->items, count, sizeof *window->items, compare_arrivals);
		window->count = 0;
		for (size_t i = 0, later = (size_t)query->rows_of_each; i < count; i++, later++)
			if (later >= count || window->items[later].k != window->items[i].k)
				window->items[window->count++] = window->items[i];
	}
	qsort(window->items, window->count, sizeof *window->items, compare_events);
}

/* Takes the rows of key `k` from `*next` on. */
static inline struct key_rows take_key(const struct events *window, size_t *next, int64_t k)
{
	while (*next < window->count && window->items[*next].k < k)
		++*next;

	struct key_rows rows = { .items = &window->items[*next] };

	for (; *next < window->count && window->items[*next].k == k; ++*next)
		rows.count++;
	return rows;
}

/* The whole answer at that time: in the query's order, or else in that of compare_rows. */
static inline void model_answer(const struct model_query *query, const struct events streams[2], int64_t end,
				struct model_rows *out)
{
	static struct events a, b, seen;
	const struct events *keys = query->fills ? &seen : &a;

	model_window(query, &streams[0], end, &a);
	model_window(query, &streams[1], end, &b);
	if (query->fills)
		model_window(&(struct model_query){ 0 }, &streams[0], end, &seen);
	out->count = 0;
	for (size_t next = 0, next_a = 0, next_b = 0; next < keys->count;) {
		int64_t k = keys->items[next].k;

		take_key(keys, &next, k);
		query->add_key(out, k, take_key(&a, &next_a, k), take_key(&b, &next_b, k));
	}
	if (query->then)
		query->then(out);
}

/* Takes one copy from `rows` for each row of `less`. Both are in the order of compare_rows. */
static inline void model_subtract(struct model_rows *rows, const struct model_rows *less)
{
	size_t kept = 0;

	for (size_t i = 0, next = 0; i < rows->count; i++) {
		while (next < less->count && compare_rows(&less->items[next], &rows->items[i]) < 0)
			next++;
		if (next < less->count && !compare_rows(&less->items[next], &rows->items[i]))
			next++;
		else
			rows->items[kept++] = rows->items[i];
	}
	rows->count = kept;
}

/* The rows that the query prints at that tick. */
static inline void model_tick(const struct model_query *query, const struct events streams[2], int64_t end,
			      struct model_rows *out)
{
	static struct model_rows less;

	model_answer(query, streams, query->shows == LOST ? end - SECOND : end, out);
	if (query->shows == WHOLE_ANSWER)
		return;
	model_answer(query, streams, query->shows == LOST ? end : end - SECOND, &less);
	model_subtract(out, &less);
}
