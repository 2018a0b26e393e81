/* random-history STATE_DIR SEED: stores 50 seconds of random rows under the name `random`, old enough to become cold,
 * and prints them as CSV, each after the start of its second. Keys repeat, some far more than others. Second 20 has
 * NULLs and numbers that overflow when added up, and second 49 is estimated. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "cql/types/arena.h"
#include "tests/tools/store_batch.h"

enum { FIRST_SECOND = 1700000000, SECONDS = 50, ROW_LIMIT = 2400, ODD_SECOND = 20 };
enum { IP, PORT, NAME, PACKETS, BYTES, FLAGS, COLUMNS };

static const struct heading_column columns[COLUMNS] = {
	{ .name = "ip", .type = TYPE_IP },
	{ .name = "port", .type = TYPE_INT },
	{ .name = "name", .type = TYPE_TEXT },
	{ .name = "packets", .type = TYPE_INT, .unit = UNIT_COUNT, .role = ROLE_GAUGE },
	{ .name = "bytes", .type = TYPE_INT, .unit = UNIT_BYTES, .role = ROLE_GAUGE },
	{ .name = "flags", .type = TYPE_INT, .role = ROLE_GAUGE },
};
static const struct heading heading = { .columns = columns, .count = COLUMNS, .windowed = true, .graded = true };

/* From 1, with a chance that falls as 1 / rank. */
static int64_t popular(int count)
{
	return (int64_t)pow(count, drand48());
}

static void make_row(struct value *row, bool odd)
{
	static const char *const names[] = { NULL, "dns", "web", "mail" };
	int64_t host = popular(3000), port = lrand48() % 600;
	bool ipv6 = host % 5 == 2;

	row[IP] = (struct value){ .type = TYPE_IP,
				  .ipv6 = ipv6,
				  .bits = ipv6 ? 128 : 32,
				  .address = { ipv6 ? 0x20 : 10, 1, (uint8_t)(host >> 8), (uint8_t)host } };
	row[PORT] = port % 50 ? value_integer(TYPE_INT, port) : (struct value){ 0 };
	row[NAME] = value_string(names[popular(5) - 1]);
	row[PACKETS] = odd && host == 3 ? (struct value){ 0 } : value_integer(TYPE_INT, popular(1000));
	row[BYTES] = value_integer(TYPE_INT, popular(1000000) - 20);
	row[FLAGS] = value_integer(TYPE_INT, INT64_C(1) << lrand48() % 12);
}

static void print_row(int64_t second, const struct value *row)
{
	char text[VALUE_TEXT_SIZE];

	printf("%" PRId64, second);
	for (const struct value *value = row; value < row + COLUMNS; value++) {
		if (value->type == TYPE_TEXT) {
			printf(",%.*s", (int)value->text.length, value->text.bytes);
		} else {
			value_format(value, text);
			printf(",%s", value->type == TYPE_NULL ? "" : text);
		}
	}
	putchar('\n');
}

static bool add_second(struct batch *batch, int64_t second, struct error *error)
{
	static struct value values[ROW_LIMIT * COLUMNS];
	size_t rows = 4 + (size_t)lrand48() % (ROW_LIMIT - 4);
	struct tick tick = { .start = (FIRST_SECOND + second) * SECOND,
			     .end = (FIRST_SECOND + second + 1) * SECOND,
			     .quality = second == SECONDS - 1 ? QUALITY_ESTIMATED : QUALITY_EXACT };

	for (size_t i = 0; i < rows; i++) {
		struct value *row = values + i * COLUMNS;

		make_row(row, second == ODD_SECOND);
		if (second == ODD_SECOND && i < 4) {
			memcpy(row, values, i ? BYTES * sizeof *row : 0);
			row[BYTES].integer = i < 2 ? INT64_MAX : -INT64_MAX;
		}
		print_row(FIRST_SECOND + second, row);
	}
	return add_answer(batch, &heading, tick, values, rows, error);
}

int main(int argc, char **argv)
{
	if (argc != 3)
		errx(2, "usage: random-history STATE_DIR SEED");

	struct stored_query query = { .id = 1,
				      .name = "random",
				      .text = "SELECT COUNT(*) AS n FROM packets [TUMBLE 1s]",
				      .made = FIRST_SECOND * SECOND };
	struct error error;
	struct batch *batch = batch_new(SIZE_MAX, &error);
	bool good = batch && batch_add_query(batch, &query, &heading, &error);

	srand48(strtol(argv[2], NULL, 10));
	for (int64_t second = 0; good && second < SECONDS; second++)
		good = add_second(batch, second, &error);
	if (!good)
		errx(1, "%s", error.message);
	store_batch(argv[1], batch, (FIRST_SECOND + SECONDS + 24 * 3600) * SECOND);
	return 0;
}
