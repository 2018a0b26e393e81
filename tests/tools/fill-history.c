/* fill-history STATE_DIR SECONDS ROWS [redefine]: stores so many answers of so many rows each under the name `counted`,
 * old enough to become cold. Row n of them all is in second n / ROWS, and has
 *
 *	n, name = 'name' || n % 97 (NULL if that is 0), ip = 10.0.0.0 + n % 1000, share = n % 8 / 8.0
 *
 * Every 50th second is estimated, with an error of a quarter. With `redefine`, a later definition that has no answers
 * makes n a FLOAT and ip a PREFIX, and adds a column `extra`. */
#include <endian.h>
#include <stdio.h>
#include <stdlib.h>

#include "cql/types/arena.h"
#include "tests/tools/store_batch.h"

enum { FIRST_SECOND = 1700000000 };

static const struct heading_column columns[] = { { .name = "n", .type = TYPE_INT },
						 { .name = "name", .type = TYPE_TEXT },
						 { .name = "ip", .type = TYPE_IP },
						 { .name = "share", .type = TYPE_FLOAT } };
static const struct heading heading = {
	.columns = columns, .count = LENGTH(columns), .windowed = true, .graded = true
};

static void make_row(struct value *row, int64_t n)
{
	static char names[97][8];
	uint32_t address = htobe32(0x0a000000 + (uint32_t)(n % 1000));

	snprintf(names[n % 97], sizeof *names, "name%u", (unsigned)(n % 97) % 97);
	row[0] = value_integer(TYPE_INT, n);
	row[1] = value_string(n % 97 ? names[n % 97] : NULL);
	row[2] = (struct value){ .type = TYPE_IP, .bits = 32 };
	memcpy(row[2].address, &address, sizeof address);
	row[3] = value_real((double)(n % 8) / 8);
}

static bool add_second(struct batch *batch, int64_t second, size_t rows, struct error *error)
{
	struct tick tick = { .start = (FIRST_SECOND + second) * SECOND,
			     .end = (FIRST_SECOND + second + 1) * SECOND,
			     .quality = second % 50 == 49 ? QUALITY_ESTIMATED : QUALITY_EXACT };
	struct value *values = calloc(rows + 1, heading.count * sizeof *values);

	if (!values)
		return error_no_memory(error);
	for (size_t row = 0; row < rows; row++)
		make_row(values + row * heading.count, second * (int64_t)rows + (int64_t)row);

	bool good = add_answer(batch, &heading, tick, values, rows, error);

	free(values);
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
	struct batch *batch = batch_new(SIZE_MAX, &error);
	bool good = batch && batch_add_query(batch, &query, &heading, &error);

	for (int64_t second = 0; good && second < seconds; second++)
		good = add_second(batch, second, (size_t)rows, &error);
	if (good && argc > 4)
		good = redefine(batch, query, (FIRST_SECOND + seconds) * SECOND, &error);
	if (!good)
		errx(1, "%s", error.message);
	store_batch(argv[1], batch, (FIRST_SECOND + seconds + 24 * 3600) * SECOND);
	return 0;
}
