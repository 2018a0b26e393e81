/* Whatever rows a query is given, it answers the same if it is saved and restored between them as if it runs on. And
 * any bytes in place of a saved string are taken or refused within their bounds; the daemon runs a state only if its
 * hashes hold. The first byte chooses the query, and each three after it are a row. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cql/exec/executor.h"
#include "cql/types/tuple.h"

#define START (1700000000 * SECOND)
#define STREAM "CREATE STREAM s (k INT, v INT); "

enum { STRING_LIMIT = 4096, MOST = 1 + 3 * 60, RESTART = 0x80 };

static const char *const queries[] = {
	STREAM "SELECT k, COUNT(*), SUM(v), MIN(v), MAX(v) FROM s [RANGE 3s SLIDE 1s] GROUP BY k",
	STREAM "SELECT k, COUNT(DISTINCT v), PERCENTILE(v, 0.5) FROM s GROUP BY k",
	STREAM "SELECT SUM(v) FROM s [ROWS 4] OUTPUT EVERY 3 ROWS",
	STREAM "RSTREAM(SELECT k, v FROM s [PARTITION BY k ROWS 2])",
	STREAM "ISTREAM(SELECT a.k, b.v FROM s [RANGE 2s] a LEFT JOIN s [RANGE 4s] b ON a.v = b.k)",
	STREAM "DSTREAM(SELECT k FROM s [RANGE 4s] EXCEPT SELECT v FROM s [RANGE 2s])",
	STREAM "SELECT k, SUM(v) AS n FROM s [TUMBLE 2s] GROUP BY k ORDER BY n DESC, k LIMIT 2",
	STREAM "SELECT k, v FROM s OUTPUT EVERY 3 ROWS",
	STREAM "SELECT COUNT(*) FROM s [TUMBLE 1s] OUTPUT EVERY 4 ROWS",
	STREAM "SELECT k, SUM(v) FROM s [RANGE 2s SLIDE 1s] GROUP BY k OUTPUT EVERY 5s",
	STREAM "SELECT k, MAX(v) FROM s [RANGE 3s] WHERE k IN (SELECT v FROM s [ROWS 3]) GROUP BY k",
	"SELECT src_ip, COUNT(*), MAX(len) FROM packets [RANGE 3s SLIDE 1s] GROUP BY 1",
};

struct string {
	int64_t piece;
	uint8_t *bytes;
	size_t size;
};

struct run {
	struct sink sink;
	struct checkpoint checkpoint;
	struct notices notices;
	const struct plan *plan;
	struct budget budget;
	struct executor *executor;
	struct string strings[STRING_LIMIT]; /* in the store's order */
	size_t count;
	int64_t end;
	uint64_t digest; /* a sum, as rows have no order */
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct run *run_of(struct checkpoint *checkpoint)
{
	return (struct run *)((char *)checkpoint - offsetof(struct run, checkpoint));
}

static bool append(struct checkpoint *checkpoint, int64_t piece, const uint8_t *bytes, size_t size, struct error *error)
{
	struct run *run = run_of(checkpoint);
	size_t place = run->count++;

	(void)error;
	assert(place < STRING_LIMIT);
	for (; place && run->strings[place - 1].piece > piece; place--)
		run->strings[place] = run->strings[place - 1];
	run->strings[place] = (struct string){ piece, memcpy(malloc(size), bytes, size), size };
	return true;
}

static bool drop(struct checkpoint *checkpoint, int64_t piece, struct error *error)
{
	struct run *run = run_of(checkpoint);
	size_t kept = 0;

	(void)error;
	for (size_t i = 0; i < run->count; i++) {
		if (run->strings[i].piece == piece)
			free(run->strings[i].bytes);
		else
			run->strings[kept++] = run->strings[i];
	}
	run->count = kept;
	return true;
}

static bool begin(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct run *run = (struct run *)sink;

	(void)error;
	run->end = run->plan->heading.windowed ? tick->end : 0;
	return true;
}

static bool add_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct run *run = (struct run *)sink;
	uint8_t tuple[8 * TUPLE_VALUE_SIZE], *end = tuple;

	(void)error;
	for (size_t i = 0; i < run->plan->heading.count; i++)
		end = tuple_put(end, &values[i]);
	run->digest += XXH3_64bits_withSeed(tuple, (size_t)(end - tuple), (uint64_t)run->end + grade.quality);
	return true;
}

static void hear(struct notices *notices, const char *message)
{
	(void)notices;
	assert(*message);
}

static void reopen(struct run *run)
{
	struct executor_options options = { &run->budget, .sink = &run->sink, .notices = &run->notices,
					    .checkpoint = &run->checkpoint };

	executor_close(run->executor);
	assert(!run->budget.used);
	run->budget.limit = 64 << 20;
	run->executor = executor_open(run->plan, &options, &(struct error){ 0 });
	assert(run->executor);
}

/* With `other` in place of the string at `place`, if there is one. */
static bool restore(struct run *run, size_t place, struct string other, struct error *error)
{
	bool good = true;

	reopen(run);
	for (size_t i = 0; good && i < run->count; i++) {
		const struct string *string = i == place ? &other : &run->strings[i];

		good = executor_restore(run->executor, run->strings[i].piece, string->bytes, string->size, error);
	}
	return good;
}

static void play(struct run *run, const uint8_t *rows, size_t size, bool restarts)
{
	struct error error;
	int64_t now = START;
	bool good = true;

	reopen(run);
	executor_set_start(run->executor, now);
	for (const uint8_t *at = rows; good && at + 3 <= rows + size; at += 3) {
		struct value row[] = { value_integer(TYPE_INT, at[1] % 8), value_integer(TYPE_INT, at[2] % 16) };

		row[1].type = at[2] == UINT8_MAX ? TYPE_NULL : TYPE_INT;
		good = !run->plan->input_count || executor_feed(run->executor, 0, now, row, &error);
		now += 1 + (*at & 7) * (*at & 7) * 100 * MILLISECOND;
		good = good && executor_advance(run->executor, now, &error) &&
		       (!restarts || executor_save(run->executor, &error));
		if (good && restarts && *at & RESTART)
			good = restore(run, SIZE_MAX, (struct string){ 0 }, &error) &&
			       executor_restored(run->executor, &error);
	}
	executor_set_end(run->executor, now);
	good = good && executor_finish(run->executor, now, &error);
	assert(good);
}

static uint64_t answer(const struct plan *plan, const uint8_t *rows, size_t size, bool restarts)
{
	static struct run run;
	struct error error = { 0 };

	run = (struct run){ { begin, add_row, sink_skip_end }, { append, drop }, { hear }, .plan = plan };
	play(&run, rows, size, restarts);
	if (run.count && size) {
		struct string other = { 0, memcpy(malloc(size), rows, size), size };
		bool good = restore(&run, *rows % run.count, other, &error);

		assert(good || error.kind);
		free(other.bytes);
	}
	executor_close(run.executor);
	while (run.count)
		drop(&run.checkpoint, run.strings->piece, &error);
	return run.digest;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static struct plan *plans[LENGTH(queries)];

	if (!size || size > MOST)
		return 0;

	size_t which = *data % LENGTH(queries);
	struct plan_options options = { START, .live = true, .standing = true };

	if (!plans[which])
		plans[which] = plan_compile(queries[which], strlen(queries[which]), options, &(struct error){ 0 });
	assert(plans[which]);

	uint64_t unbroken = answer(plans[which], data + 1, size - 1, false);
	uint64_t restarted = answer(plans[which], data + 1, size - 1, true);

	assert(unbroken == restarted);
	return 0;
}
