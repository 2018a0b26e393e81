/* Any hot block comes back from a cold one unchanged, and a cold one with any bytes changed is refused or read within
 * its bounds. The input is a byte for each column's type, three for each change, and then the rows. */
#include "cql/exec/sink/result_block.h"
#include "userspace/store/cold/cold_block.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { COLUMNS = 5, CHANGES = 4, PREAMBLE = COLUMNS + 3 * CHANGES, MOST = 2000 };

static struct value value_from(enum type type, const uint8_t *byte)
{
	struct value address = {
		.type = TYPE_IP, .ipv6 = *byte & 1, .bits = *byte & 1 ? 128 : 32, .address = { *byte }
	};

	if (!*byte || type == TYPE_NULL)
		return (struct value){ 0 };
	if (type == TYPE_IP || type == TYPE_PREFIX)
		return type == TYPE_IP ? address : value_network(&address, *byte / 4);
	if (type == TYPE_TEXT)
		return value_text((const char *)byte, *byte & 1);
	if (type == TYPE_FLOAT)
		return value_real(*byte / 3.0);
	if (type == TYPE_BOOL || type == TYPE_MAC)
		return value_integer(type, *byte & 1);
	return value_integer(type, (int64_t)((uint64_t)*byte << (*byte > 240 ? 56 : 0)));
}

/* A row is a byte for its grade, which may also end the tick, and one for each value. */
static struct block *record(const struct heading *heading, const uint8_t *at, const uint8_t *end, struct budget *budget)
{
	struct tick tick = { TICK_NO_START, .end = 100 };
	struct recorder recorder;
	struct sink *sink = &recorder.sink;
	struct block *block;
	struct error error;

	recorder_start(&recorder, COLUMNS, budget);
	sink->begin(sink, &tick, &error);
	for (; end - at > COLUMNS; at += COLUMNS + 1) {
		struct value row[COLUMNS];

		for (size_t i = 0; i < COLUMNS; i++)
			row[i] = value_from(heading->columns[i].type, at + 1 + i);
		sink->row(sink, row, (struct grade){ *at % 5, *at & 1, *at }, &error);
		if (*at >= 200) {
			tick = (struct tick){ tick.end, tick.end + *at - 200, *at % 4, *at & 4 };
			sink->end(sink, &error);
			sink->begin(sink, &tick, &error);
		}
	}
	sink->end(sink, &error);
	recorder_take(&recorder, &block, &error);
	return block;
}

/* NULL if it is refused. */
static struct block *thaw(const struct heading *heading, const struct search *search, const struct buffer *parts,
			  struct budget *budget)
{
	struct error error;
	struct cold_reader *reader = cold_open(heading, search, NULL, &error);
	struct cold_contents contents;
	struct block *block = NULL;
	struct recorder recorder;
	bool good = cold_begin(reader, &parts[0], &contents, &error);

	recorder_start(&recorder, COLUMNS, budget);
	for (size_t i = 0; good && i < contents.count; i++)
		good = cold_play(reader, &parts[1], &contents.ticks[i], &recorder.sink, &error);
	if (good)
		recorder_take(&recorder, &block, &error);
	recorder_free(&recorder);
	cold_close(reader);
	return block;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct heading_column columns[COLUMNS];
	struct heading heading = { columns, .count = COLUMNS };
	struct budget budget = { .limit = SIZE_MAX };
	struct buffer parts[2] = { 0 };
	struct error error;

	if (size < PREAMBLE || size > MOST)
		return 0;
	for (size_t i = 0; i < COLUMNS; i++)
		columns[i] = (struct heading_column){ "c", data[i] % (TYPE_MAC + 1), .role = data[i] >> 7 };

	struct block *hot = record(&heading, data + PREAMBLE, data + size, &budget);
	struct cold_member member = { 1, 1, hot->rows, hot->bytes, hot->size };

	cold_pack(&heading, &member, 1, SIZE_MAX, &parts[0], &parts[1], NULL, &error);

	struct block *again = thaw(&heading, NULL, parts, &budget);

	assert(again && again->size == hot->size && !memcmp(again->bytes, hot->bytes, hot->size));
	block_release(again);
	block_release(hot);
	for (const uint8_t *change = data + COLUMNS; change < data + PREAMBLE; change += 3) {
		struct buffer *part = &parts[*change & 1];

		if (part->size)
			part->bytes[(size_t)(change[0] >> 1 << 8 | change[1]) % part->size] ^= change[2];
	}

	struct value sought = value_from(columns[1].type, data);
	struct search_test tests[] = { { 1, sought, sought }, { .column = 2 } };
	struct search_clause clauses[] = { { tests, 1 }, { tests + 1, 1 } };

	buffer_trim(&parts[0], &(struct budget){ SIZE_MAX, .used = SIZE_MAX });
	buffer_trim(&parts[1], &(struct budget){ SIZE_MAX, .used = SIZE_MAX });
	block_release(thaw(&heading, NULL, parts, &budget));
	block_release(thaw(&heading, &(struct search){ clauses, 2 }, parts, &budget));
	free(parts[0].bytes);
	free(parts[1].bytes);
	assert(!budget.used);
	return 0;
}
