#include "userspace/client/stream_feeder.h"

#include <inttypes.h>
#include <poll.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cql/syntax/parser.h"
#include "cql/types/row_buffer.h"
#include "cql/types/time_parse.h"
#include "userspace/control/connection.h"
#include "userspace/control/definitions.h"
#include "userspace/engine/packed_rows.h"
#include "userspace/input/rows/row_reader.h"
#include "userspace/kernel/clock.h"
#include "userspace/system/work_queue.h"

/* How long the daemon may be silent: at first, and then while it holds the feed back. */
#define TIMEOUT (60 * SECOND)
#define FEED_TIMEOUT (600 * SECOND)

enum {
	ROW_SIZE_LIMIT = REQUEST_ROWS_LIMIT - 128, /* the rest is for what comes before the columns */
	PART_MEMORY = 1536 << 10,                  /* that the rows of a part take in the daemon, without their texts */
	WAIT_MS = 100,                             /* a signal may come just before a wait */
};

struct feeder {
	struct notices *notices;
	const char *runtime_dir, *name;
	char *declaration;
	struct arena arena;
	struct rows *rows;
	struct row_buffer waiting;
	size_t part_rows; /* about how many fit in one request */
	struct packer packer;
	struct error packing_failure;
	struct buffer part;
	uint64_t read, oversized;   /* rows */
	char text[VALUE_TEXT_SIZE]; /* of its requests; "" until the first rows are sent */
};

static bool open_rows(struct feeder *feeder, const char *path, struct error *error)
{
	jmp_buf exhausted;

	feeder->declaration = definitions_ask(feeder->runtime_dir, feeder->name, TIMEOUT, error);
	if (!feeder->declaration)
		return false;
	feeder->arena.exhausted = &exhausted;
	if (setjmp(exhausted))
		return error_no_memory(error);

	const char *text = feeder->declaration;
	const struct ast_script *script = parse_script(&feeder->arena, text, strlen(text), error);

	feeder->arena.exhausted = NULL;
	if (!script || !script->definition_count ||
	    script->definitions[script->definition_count - 1].schema.name == NULL)
		return error_set(error, ERROR_USAGE,
				 "'%s' is not a stream; only one declared with CREATE STREAM can be fed", feeder->name);
	feeder->rows =
		rows_open(&(struct rows_options){ .name = feeder->name,
						  .path = path,
						  .declared = &script->definitions[script->definition_count - 1].schema,
						  .notices = feeder->notices,
						  .threads = threads_default() },
			  error);
	return feeder->rows;
}

static bool open_buffers(struct feeder *feeder, struct error *error)
{
	const struct schema *schema = rows_schema(feeder->rows);
	bool wanted[SCHEMA_COLUMN_LIMIT];

	memset(wanted, true, sizeof wanted);
	feeder->part_rows = MIN(PACKED_VALUE_LIMIT / schema->count, PART_MEMORY / row_buffer_row_size(schema, wanted));
	packer_open(&feeder->packer, &feeder->packing_failure);
	return row_buffer_open(&feeder->waiting, schema, wanted, feeder->part_rows, error);
}

/* Sends what has been packed, and waits for the daemon to take it. */
static bool send_part(struct feeder *feeder, bool last, struct error *error)
{
	struct request request = { .kind = REQUEST_FEED,
				   .name = feeder->name,
				   .text = feeder->text,
				   .rows = feeder->part.bytes,
				   .size = feeder->part.size,
				   .last = last };

	if (request.size && !*feeder->text)
		snprintf(feeder->text, sizeof feeder->text, "%" PRId64 " %" PRIx64, clock_real(),
			 packed_rows_signature(rows_schema(feeder->rows)));
	feeder->part.size = 0;
	return connection_ask(feeder->runtime_dir, &request, FEED_TIMEOUT,
			      &(struct reply_handler){ .notices = feeder->notices }, error);
}

/* How well rows compress is known only afterwards, so a part that is too large is packed again with fewer. */
static bool send_waiting(struct feeder *feeder, bool last, struct error *error)
{
	struct row_buffer *waiting = &feeder->waiting;

	if (!waiting->count)
		return !last || send_part(feeder, true, error);
	for (size_t first = 0; first < waiting->count;) {
		size_t count = MIN(waiting->count - first, feeder->part_rows);

		feeder->part.size = 0;
		packed_rows_write(&feeder->packer, &feeder->part, waiting->columns, waiting->width, first, count);
		if (feeder->packer.failed)
			return error_no_memory(error);
		if (count == feeder->part_rows || feeder->part.size > REQUEST_ROWS_LIMIT)
			feeder->part_rows =
				MIN(count * (REQUEST_ROWS_LIMIT / 8 * 7) / feeder->part.size + 1, waiting->capacity);
		if (feeder->part.size > REQUEST_ROWS_LIMIT && count > 1) {
			feeder->part_rows = MIN(feeder->part_rows, count - 1);
			continue;
		}
		first += count;
		if (!send_part(feeder, last && first == waiting->count, error))
			return false;
	}
	row_buffer_clear(waiting);
	return true;
}

static size_t text_size_of(const struct row_batch *rows, size_t row)
{
	size_t size = 0;

	for (const struct vector *column = rows->columns; column < rows->columns + rows->width; column++)
		size += column->type == TYPE_TEXT && !column->nulls[row] ? column->values[row].text.length : 0;
	return size;
}

static bool is_oversized(size_t width, size_t text_size)
{
	return width * PACKED_VALUE_SIZE + text_size > ROW_SIZE_LIMIT;
}

/* Lets rows from `first` on wait, for as long as there is room and none is too large. `first` is moved past them. */
static bool keep_rows(struct row_buffer *waiting, const struct row_batch *rows, size_t *first, struct error *error)
{
	size_t most = MIN(rows->count - *first, waiting->capacity - waiting->count), count = 0;

	for (size_t texts = waiting->text_size; count < most && texts < ROW_BUFFER_TEXT; count++) {
		size_t size = text_size_of(rows, *first + count);

		if (is_oversized(rows->width, size))
			break;
		texts += size;
	}
	for (size_t i = 0; i < rows->width; i++) {
		struct vector from = vector_from(rows->columns[i], *first),
			      to = vector_from(waiting->columns[i], waiting->count);

		memcpy(to.nulls, from.nulls, count);
		memcpy(to.integers, from.integers, count * (vector_row_size(to.type) - sizeof(bool)));
		for (size_t row = 0; to.type == TYPE_TEXT && row < count; row++)
			if (!to.nulls[row] && !row_buffer_keep_text(waiting, &to.values[row], error))
				return false;
	}
	waiting->count += count;
	*first += count;
	return true;
}

static bool add_rows(struct feeder *feeder, const struct row_batch *rows, struct error *error)
{
	for (size_t next = 0; next < rows->count;) {
		if (is_oversized(rows->width, text_size_of(rows, next))) {
			next++;
			if (!feeder->oversized++)
				notices_say(feeder->notices,
					    "row %" PRIu64 " is larger than the 255 KiB that the daemon takes",
					    feeder->read + next);
			continue;
		}
		if (!keep_rows(&feeder->waiting, rows, &next, error) ||
		    ((row_buffer_is_full(&feeder->waiting) || feeder->waiting.count >= feeder->part_rows) &&
		     !send_waiting(feeder, false, error)))
			return false;
	}
	feeder->read += rows->count;
	return true;
}

/* What came before damage in the input, or before a signal, is delivered too. */
bool feeder_run(struct feeder *feeder, const volatile sig_atomic_t *stop, struct error *error)
{
	enum rows_status status = ROWS_MORE;
	struct error damage;

	while (status == ROWS_MORE && !*stop) {
		const struct row_batch *rows;

		status = rows_read_batch(feeder->rows, &rows, &damage);
		if (rows && !add_rows(feeder, rows, error))
			return false;
		if (rows || status != ROWS_MORE)
			continue;
		if (!send_waiting(feeder, false, error))
			return false;
		poll(&(struct pollfd){ .fd = rows_descriptor(feeder->rows), .events = POLLIN }, 1, WAIT_MS);
	}
	if (!send_waiting(feeder, true, error))
		return false;
	if (status == ROWS_FAILED) {
		*error = damage;
		return false;
	}
	if (feeder->oversized)
		return error_set(error, ERROR_INCOMPLETE, "rows were left out as too large: %" PRIu64,
				 feeder->oversized);
	return !rows_bad_count(feeder->rows) || error_set(error, ERROR_INCOMPLETE, "only the good rows were fed");
}

struct feeder *feeder_open(const char *runtime_dir, const char *name, const char *path, struct notices *notices,
			   struct error *error)
{
	struct feeder *feeder = calloc(1, sizeof *feeder);

	if (!feeder) {
		error_no_memory(error);
		return NULL;
	}
	feeder->notices = notices;
	feeder->runtime_dir = runtime_dir;
	feeder->name = name;
	if (open_rows(feeder, path, error) && open_buffers(feeder, error))
		return feeder;
	feeder_close(feeder);
	return NULL;
}

void feeder_close(struct feeder *feeder)
{
	if (!feeder)
		return;
	row_buffer_close(&feeder->waiting);
	free(feeder->part.bytes);
	packer_close(&feeder->packer);
	rows_close(feeder->rows);
	arena_free(&feeder->arena);
	free(feeder->declaration);
	free(feeder);
}
