/* Any bytes are refused, or are a heading and a block that every format can print, and that record to bytes which
 * record to themselves. The first byte is the heading's size. */
#include "cql/exec/sink/result_block.h"
#include "cql/types/arena.h"
#include "userspace/output/output.h"

#include <assert.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct block *record(const uint8_t *bytes, size_t size, const struct heading *heading, struct budget *budget)
{
	struct block *block = NULL;
	struct recorder recorder;
	struct error error;

	recorder_start(&recorder, heading->count, budget);
	if (block_play(bytes, size, heading, &recorder.sink, &error))
		recorder_take(&recorder, &block, &error);
	recorder_free(&recorder);
	return block;
}

static void print(const uint8_t *bytes, size_t size, const struct heading *heading)
{
	static const char *const formats[] = { "table", "csv", "json" };
	FILE *file = fopen("/dev/null", "w");
	struct error error;

	for (size_t i = 0; i < LENGTH(formats); i++) {
		struct sink *output = output_open(output_format_named(formats[i], &error), file, heading, &error);

		output_close(output, block_play(bytes, size, heading, output, &error), &error);
	}
	fclose(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct budget budget = { .limit = SIZE_MAX };
	struct buffer encoded = { 0 };
	struct error error;
	struct heading *heading = size && *data < size ? heading_decode(data + 1, *data, &error) : NULL;

	if (!heading)
		return 0;
	setlocale(LC_CTYPE, "C.UTF-8"); /* as the programs do */
	heading_encode(heading, &encoded, &budget, &error);
	assert(encoded.size == *data && !memcmp(encoded.bytes, data + 1, encoded.size));
	data += 1 + encoded.size;
	size -= 1 + encoded.size;
	print(data, size, heading);

	struct block *once = record(data, size, heading, &budget);
	struct block *twice = once ? record(once->bytes, once->size, heading, &budget) : NULL;

	assert(!once || (twice && twice->size == once->size && !memcmp(twice->bytes, once->bytes, once->size)));
	block_release(once);
	block_release(twice);
	buffer_free(&encoded, &budget);
	free(heading);
	assert(!budget.used);
	return 0;
}
