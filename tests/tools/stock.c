/* stock STATE_DIR: stores the last three days as a daemon would have. The query `minutes` has a row for each minute,
 * whose `n` is its start in seconds, but for a gap from 300 to 240 minutes ago. Prints the end of the last. */
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

#include "tests/tools/store_batch.h"

#define MINUTE (60 * SECOND)

static const struct heading_column column = { "n", .type = TYPE_INT };
static const struct heading heading = { &column, 1, .windowed = true, .graded = true };

static bool add_minute(struct batch *batch, int64_t start, struct error *error)
{
	struct value value = value_integer(TYPE_INT, start / SECOND);

	return add_answer(batch, &heading, (struct tick){ .start = start, .end = start + MINUTE }, &value, 1, error);
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: stock STATE_DIR");

	int64_t end = (time(NULL) / 60 + 1) * MINUTE;
	struct stored_query query = { 1, "minutes", "SELECT COUNT(*) AS n FROM packets [TUMBLE 1m]",
				      .made = end - MINUTE * 3 * 24 * 60 };
	struct stored_gap gap = { 0, end - 300 * MINUTE, end - 240 * MINUTE, "the machine was off" };
	struct error error;
	struct batch *batch = batch_new(SIZE_MAX, &error);
	bool good = batch && batch_add_query(batch, &query, &heading, &error) && batch_add_gap(batch, &gap, &error);

	for (int64_t start = query.made; good && start < end; start += MINUTE)
		good = (start >= gap.from && start < gap.to) || add_minute(batch, start, &error);
	if (!good)
		errx(1, "%s", error.message);
	store_batch(argv[1], batch, end);
	printf("%" PRId64 "\n", end / SECOND);
	return 0;
}
