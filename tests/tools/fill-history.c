/* fill-history STATE_DIR SECONDS ROWS [redefine]: stores so many answers of so many rows each under the name `counted`,
 *old enough to become cold. Row n of them all is in second n / ROWS, and has
 *
 *	n, name = 'name' || n % 97 (NULL if that is 0), ip = 10.0.0.0 + n % 1000, share = n % 8 / 8.0
 *
 * Every 50th second is estimated, with an error of a quarter. With `redefine`, a later definition that has no answers
 * makes n a FLOAT and ip a PREFIX, and adds a column `extra`. */
#include <endian.h>
#include <err.h>
#include <stdio.h>
#include <stdlib.h>

#include "cql/types/arena.h"
#include "userspace/store/write/store.h"

enum { FIRST_SECOND = 1700000000 };

static const struct heading_column columns[] = { { .name = "n", .type = TYPE_INT },
						 { .name = "name", .type = TYPE_TEXT },
						 { .name = "ip", .type = TYPE_IP },
						 { .name = "share", .type = TYPE_FLOAT } };
static const struct heading heading = {
	.columns = columns, .count = LENGTH(columns), .windowed = true, .graded = true
};

static bool add_row(struct sink *sink, int64_t n, struct grade grade, struct error *error)
{
	char name[16];
	struct value ip = { .type = TYPE_IP, .bits = 32 };
	uint32_t address = htobe32(0x0a000000 + (uint32_t)(n % 1000));

	memcpy(ip.address, &address, sizeof address);
	snprintf(name, sizeof name, "name%d", (int)(n % 97));

	struct value row[] = { value_integer(TYPE_INT, n), value_string(n % 97 ? name : NULL), ip,
			       value_real((double)(n % 8) / 8) };

	return sink->row(sink, row, grade, error);
}

static bool add_answer(struct batch *batch, int64_t second, int64_t rows, struct error *error)
{
	struct grade grade = second % 50 == 49
				     ? (struct grade){ .quality = QUALITY_ESTIMATED, .bounded = true, .error = 0.25 }
				     : GRADE(QUALITY_EXACT);
	int64_t start = (FIRST_SECOND + second) * SECOND;
	struct tick tick = { .start = start, .end = start + SECOND, .quality = grade.quality };
	static struct budget budget = { .limit = SIZE_MAX }; /* the blocks keep it */
	struct block *block = NULL;
	struct recorder recorder;

	recorder_start(&recorder, heading.count, &budget);

	bool good = recorder.sink.begin(&recorder.sink, &tick, error);

	for (int64_t n = second * rows; good && n < (second + 1) * rows; n++)
		good = add_row(&recorder.sink, n, grade, error);
	good = good && recorder.sink.end(&recorder.sink, error) && recorder_take(&recorder, &block, error) &&
	       batch_add_answers(batch, 1, 1, block, error);
	block_release(block);
	recorder_free(&recorder);
	return good;
}

static bool redefine(struct batch *batch, struct stored_query query, int64_t made, struct error *error)
{
	static const struct heading_column wider[] = { { .name = "extra", .type = TYPE_TEXT },
						       { .name = "ip", .type = TYPE_PREFIX },
						       { .name = "n", .type = TYPE_FLOAT } };
	struct heading later = { .columns = wider, .count = LENGTH(wider), .windowed = true, .graded = true };

	query.made = made;
	return batch_end_query(batch, query.id++, error) && batch_add_query(batch, &query, &later, error);
}

int main(int argc, char **argv)
{
	if (argc < 4)
		errx(2, "usage: fill-history STATE_DIR SECONDS ROWS [redefine]");

	int64_t seconds = strtol(argv[2], NULL, 10), rows = strtol(argv[3], NULL, 10);
	struct stored_query query = { .id = 1,
				      .name = "counted",
				      .text = "SELECT COUNT(*) AS n FROM packets [TUMBLE 1s]",
				      .made = FIRST_SECOND * SECOND };
	struct error error;
	struct store *store = store_open(argv[1], &error);
	struct batch *batch = store ? batch_new(SIZE_MAX, &error) : NULL;
	bool good = batch && batch_add_query(batch, &query, &heading, &error);
	size_t size;

	for (int64_t second = 0; good && second < seconds; second++)
		good = add_answer(batch, second, rows, &error);
	if (good && argc > 4)
		good = redefine(batch, query, (FIRST_SECOND + seconds) * SECOND, &error);
	if (good)
		batch_set_marks(batch, &(struct marks){ .time = (FIRST_SECOND + seconds + 24 * 3600) * SECOND });
	if (!good || !store_commit(store, batch, 1 << 30, &size, &error))
		errx(1, "%s", error.message);
	while (store_tidy(store, NULL))
		continue;
	batch_free(batch);
	store_close(store);
	return 0;
}
