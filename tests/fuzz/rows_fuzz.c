/* Any bytes are read to an end or to a message, as values of their columns' types, the same in batches of any size. */
#include <assert.h>
#include <math.h>
#include <maxminddb.h>
#include <sanitizer/lsan_interface.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "cql/types/arena.h"
#include "userspace/input/rows/row_reader.h"

enum { LARGE_BATCH = 4 };

struct outcome {
	uint64_t rows, bad;
	uLong digest;
	struct error error;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

__typeof__(MMDB_open) __wrap_MMDB_open;
__typeof__(MMDB_open) __real_MMDB_open;

/* libmaxminddb 1.7.1 itself leaks a few kB when it refuses some metadata. A file that it takes is still watched. */
int __wrap_MMDB_open(const char *const path, uint32_t flags, MMDB_s *const file)
{
	__lsan_disable();

	int status = __real_MMDB_open(path, flags, file);

	__lsan_enable();
	if (status != MMDB_SUCCESS)
		return status;
	MMDB_close(file);
	return __real_MMDB_open(path, flags, file);
}

static uLong digest_value(uLong digest, const struct value *value, enum type type)
{
	char text[VALUE_TEXT_SIZE];

	assert(value->type == TYPE_NULL || value->type == type);
	assert(value->type != TYPE_FLOAT || isfinite(value->real));
	if (value->type != TYPE_TEXT)
		return adler32(digest, (const Bytef *)text, value_format(value, text) + 1);
	assert(!memchr(value->text.bytes, 0, value->text.length));
	return adler32(digest, (const Bytef *)value->text.bytes, value->text.length);
}

static struct outcome read_all(const char *path, const struct schema *declared, bool table, size_t room)
{
	static struct value values[LARGE_BATCH * SCHEMA_COLUMN_LIMIT];
	struct outcome outcome = { 0 };
	struct rows *rows = rows_open(&(struct rows_options){ "s", path, declared, .table = table }, &outcome.error);
	enum rows_status status = ROWS_FAILED;
	size_t count;

	while (rows && (status = rows_read(rows, values, room, &count, &outcome.error)) == ROWS_MORE) {
		const struct schema *schema = rows_schema(rows);

		assert(count && count <= room);
		for (size_t i = 0; i < count * schema->count; i++)
			outcome.digest =
				digest_value(outcome.digest, &values[i], schema->columns[i % schema->count].type);
		outcome.rows += count;
	}
	assert((status == ROWS_FAILED) == (outcome.error.message[0] != '\0'));
	outcome.bad = rows ? rows_bad_count(rows) : 0;
	rows_close(rows);
	return outcome;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static const struct schema_column columns[] = { { "ts", TYPE_TIME, .path = NULL },
							{ "a", TYPE_FLOAT, .path = "b/@c" },
							{ "b", TYPE_TEXT, .path = NULL } };
	static const struct schema schema = { "s", columns, LENGTH(columns), .element = "e" };
	bool table = size && (*data == '#' || !*data); /* as lists and MaxMind databases begin */
	const struct schema *declared = size % 2 && !table ? &schema : NULL;
	int fd = memfd_create("rows", 0);
	ssize_t written = write(fd, data, size);
	char path[32];

	assert(written == (ssize_t)size);
	snprintf(path, sizeof path, "/proc/self/fd/%d", fd);

	struct outcome single = read_all(path, declared, table, 1),
		       batched = read_all(path, declared, table, LARGE_BATCH);

	assert(single.rows == batched.rows && single.bad == batched.bad && single.digest == batched.digest);
	assert(!strcmp(single.error.message, batched.error.message));
	close(fd);
	return 0;
}
