/* stock STATE_DIR: stores the last three days as a daemon would have. The query `minutes` has a row for each minute,
 * whose `n` is its start in seconds, but for a gap from 300 to 240 minutes ago. Prints the end of the last. */
#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "userspace/store/write/store.h"

#define MINUTE (60 * SECOND)

static const struct heading_column column = { "n", .type = TYPE_INT };
static const struct heading heading = { &column, 1, .windowed = true, .graded = true };

static bool add_minute(struct batch *batch, int64_t start, struct budget *budget, struct error *error)
{
	struct value value = value_integer(TYPE_INT, start / SECOND);
	struct block *block = NULL;
	struct recorder recorder;
	struct sink *sink = &recorder.sink;

	recorder_start(&recorder, heading.count, budget);

	bool good = sink->begin(sink, &(struct tick){ start, .end = start + MINUTE }, error) &&
		    sink->row(sink, &value, GRADE(QUALITY_EXACT), error) && sink->end(sink, error) &&
		    recorder_take(&recorder, &block, error) && batch_add_answers(batch, 1, 1, block, error);

	block_release(block);
	return good;
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: stock STATE_DIR");

	int64_t end = (time(NULL) / 60 + 1) * MINUTE;
	struct stored_query query = { 1, "minutes", "SELECT COUNT(*) AS n FROM packets [TUMBLE 1m]",
				      .made = end - MINUTE * 3 * 24 * 60 };
	struct stored_gap gap = { 0, end - 300 * MINUTE, end - 240 * MINUTE, "the machine was off" };
	struct budget budget = { .limit = SIZE_MAX };
	struct error error;
	struct store *store = store_open(argv[1], &error);
	struct batch *batch = store ? batch_new(SIZE_MAX, &error) : NULL;
	bool good = batch && batch_add_query(batch, &query, &heading, &error) && batch_add_gap(batch, &gap, &error);
	size_t size;

	for (int64_t start = query.made; good && start < end; start += MINUTE)
		good = (start >= gap.from && start < gap.to) || add_minute(batch, start, &budget, &error);
	if (good)
		batch_set_marks(batch, &(struct marks){ .time = end });
	if (!good || !store_commit(store, batch, 1 << 30, &size, &error))
		errx(1, "%s", error.message);
	while (store_tidy(store, NULL))
		continue;
	batch_free(batch);
	store_close(store);
	printf("%" PRId64 "\n", end / SECOND);
	return 0;
}
