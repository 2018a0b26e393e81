#include "userspace/client/table_sender.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "cql/exec/sink/result_block.h"
#include "cql/types/arena.h"
#include "userspace/control/table_transfer.h"
#include "userspace/input/rows/row_reader.h"

enum { READING_MEMORY = 128 << 20 }; /* it holds a few rows at a time, whatever the size of the table */

struct table_sender {
	struct notices notices;
	const char *path;
	FILE *output;
	struct rows *rows;
	struct error bad_row; /* the first */
	struct budget budget;
	struct recorder recorder;
};

/* The reader's messages call the file standard input, so its path is put in. */
static void name_file(const struct table_sender *sender, const char *message, struct error *named)
{
	static const char stdin_name[] = "standard input";
	const char *place = strstr(message, stdin_name);

	if (place)
		error_set(named, ERROR_RUNTIME, "%.*s%s%s", (int)(place - message), message, sender->path,
			  place + strlen(stdin_name));
	else
		error_set(named, ERROR_RUNTIME, "%s: %s", sender->path, message);
}

static void say(struct notices *notices, const char *message)
{
	struct table_sender *sender = CONTAINER_OF(notices, struct table_sender, notices);
	struct error named;

	name_file(sender, message, &named);
	if (!sender->rows || !rows_bad_count(sender->rows) || !strstr(message, ", line "))
		table_transfer_send(sender->output, FRAME_NOTICE, (const uint8_t *)named.message,
				    strlen(named.message));
	else if (!sender->bad_row.kind)
		sender->bad_row = named;
}

static bool send_heading(struct table_sender *sender, const struct schema *schema, struct error *error)
{
	struct heading_column *columns = calloc(schema->count + 1, sizeof *columns);
	struct buffer bytes = { 0 };

	if (!columns)
		return error_no_memory(error);
	for (size_t i = 0; i < schema->count; i++)
		columns[i] = (struct heading_column){ .name = schema->columns[i].name,
						      .type = schema->columns[i].type,
						      .unit = schema->columns[i].unit };

	bool good = heading_encode(&(struct heading){ .columns = columns, .count = schema->count }, &bytes,
				   &sender->budget, error);

	if (good)
		table_transfer_send(sender->output, FRAME_HEADING, bytes.bytes, bytes.size);
	buffer_free(&bytes, &sender->budget);
	free(columns);
	return good;
}

static bool send_block(struct table_sender *sender, const struct value *values, size_t width, size_t count,
		       struct error *error)
{
	struct sink *sink = &sender->recorder.sink;
	struct block *block = NULL;

	recorder_start(&sender->recorder, width, &sender->budget);

	bool good = sink->begin(sink, &(struct tick){ 0 }, error);

	for (size_t row = 0; good && row < count; row++)
		good = sink->row(sink, values + row * width, GRADE(QUALITY_EXACT), error);
	good = good && sink->end(sink, error) && recorder_take(&sender->recorder, &block, error);
	if (good)
		table_transfer_send(sender->output, FRAME_BLOCK, block->bytes, block->size);
	block_release(block);
	recorder_free(&sender->recorder);
	return good;
}

static bool send_rows(struct table_sender *sender, size_t width, struct error *error)
{
	struct value values[SCHEMA_COLUMN_LIMIT];
	/* Rows can share a text in the file, but each has a copy in the block, so blocks are cut by the size of their
	 * texts. */
	enum { TEXT_AT_ONCE = TABLE_TRANSFER_LIMIT / 8 };

	for (size_t count;;) {
		enum rows_status status = rows_read(sender->rows, values, SCHEMA_COLUMN_LIMIT / width, &count, error);

		if (rows_bad_count(sender->rows))
			return error_set(error, ERROR_RUNTIME, "it has bad rows");
		if (status != ROWS_MORE)
			return status == ROWS_END;
		for (size_t first = 0, end = 0; first < count; first = end) {
			for (size_t text = 0; end < count && text < TEXT_AT_ONCE; end++)
				for (size_t i = end * width; i < (end + 1) * width; i++)
					text += values[i].type == TYPE_TEXT ? values[i].text.length : 0;
			if (!send_block(sender, values + first * width, width, end - first, error))
				return false;
		}
	}
}

static bool send_table(struct table_sender *sender, struct error *error)
{
	const struct schema *schema = rows_schema(sender->rows);

	if (schema->change_log)
		return error_set(
			error, ERROR_RUNTIME,
			"it is a change log, as its first columns are ts and op; the daemon takes a table whole");
	if (!schema->count)
		return error_set(error, ERROR_RUNTIME, "it has no columns");
	return send_heading(sender, schema, error) &&
	       send_block(sender, schema->aliases, 1, schema->alias_count, error) &&
	       send_rows(sender, schema->count, error);
}

/* Allows READING_MEMORY more than the process has mapped already, which is terabytes in a build with sanitizers.
 * RLIMIT_DATA does not count a file that is mapped read-only. */
static bool limit_memory(struct error *error)
{
	FILE *status = fopen("/proc/self/status", "re");
	char line[256];
	rlim_t size = READING_MEMORY;
	struct rlimit limit;

	if (!status)
		return error_system(error, errno, "cannot open /proc/self/status");
	while (fgets(line, sizeof line, status))
		if (!strncmp(line, "VmData:", strlen("VmData:")))
			size += strtoull(line + strlen("VmData:"), NULL, 10) << 10;
	fclose(status);
	getrlimit(RLIMIT_DATA, &limit);
	limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_cur, size);
	return !setrlimit(RLIMIT_DATA, &limit) || error_system(error, errno, "cannot limit the reader's memory");
}

bool table_sender_run(const char *name, const char *path, FILE *output)
{
	struct table_sender sender = {
		.notices = { .say = say }, .path = path, .output = output, .budget.limit = SIZE_MAX
	};
	struct rows_options options = { .name = name, .path = "-", .table = true, .notices = &sender.notices };
	uint8_t outcome[FRAME_OUTCOME_LIMIT];
	struct error error, named;

	sender.rows = limit_memory(&error) ? rows_open(&options, &error) : NULL;

	bool good = sender.rows && send_table(&sender, &error);
	struct rows *rows = sender.rows;

	sender.rows = NULL;
	rows_close(rows);
	if (!good)
		name_file(&sender, error.message, &named);
	table_transfer_send(output, FRAME_OUTCOME, outcome,
			    frame_write_outcome(good                  ? NULL
						: sender.bad_row.kind ? &sender.bad_row
								      : &named,
						outcome));
	return !fflush(output) && good;
}
