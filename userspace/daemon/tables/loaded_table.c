#include "userspace/daemon/tables/loaded_table.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cql/exec/sink/result_block.h"
#include "cql/types/arena.h"
#include "cql/types/byte_size.h"
#include "cql/types/time_parse.h"
#include "userspace/daemon/tables/table_parser.h"
#include "userspace/kernel/clock.h"

struct loaded_table *loaded_table_new(const char *name, const char *path)
{
	struct loaded_table *table = calloc(1, sizeof *table);

	if (table && (table->name = strdup(name)) && (table->path = strdup(path)))
		return table;
	loaded_table_free(table);
	return NULL;
}

void loaded_table_free(struct loaded_table *table)
{
	if (!table)
		return;
	prefix_table_free(table->prefix_table);
	free(table->columns);
	free(table->heading);
	free(table->name);
	free(table->path);
	free(table);
}

static bool fits_mark(const struct stat *status, const struct file_identity *identity)
{
	return status->st_dev == identity->device && status->st_ino == identity->inode &&
	       status->st_size == identity->size && status->st_ctim.tv_sec == identity->changed.tv_sec &&
	       status->st_ctim.tv_nsec == identity->changed.tv_nsec;
}

bool loaded_table_has_identity(const struct loaded_table *table, const struct file_identity *identity)
{
	struct stat status;

	return !stat(table->path, &status) && fits_mark(&status, identity);
}

struct receiver {
	struct sink sink;
	struct loaded_table *table;
	struct loading_budget *room;
	size_t counted; /* of the prefix table's memory, in the room */
	bool named;     /* the error names the file already */
};

static bool refuse_table_transfer(struct error *error)
{
	return error_set(error, ERROR_RUNTIME, "what the pktql that read it sent is not a table");
}

static bool refuse_for_memory(const struct receiver *receiver, struct error *error)
{
	size_t limit = receiver->room->limit, others = receiver->room->used - receiver->counted;
	char size[SIZE_TEXT_SIZE];

	return error_set(error, ERROR_RUNTIME,
			 "it needs more than the %s that the queries and the tables in use leave; raise max_memory",
			 size_format(limit > others ? limit - others : 0, size));
}

static bool count_memory(struct receiver *receiver, struct error *error)
{
	size_t memory = prefix_table_memory(receiver->table->prefix_table);

	receiver->room->used += memory - receiver->counted;
	receiver->counted = memory;
	return receiver->room->used <= receiver->room->limit || refuse_for_memory(receiver, error);
}

static bool take_alias(struct sink *sink, const struct value *alias, struct grade grade, struct error *error)
{
	struct loaded_table *table = CONTAINER_OF(sink, struct receiver, sink)->table;

	(void)grade;
	if (table->schema.alias_count == TABLE_ALIAS_LIMIT || alias->type != TYPE_PREFIX || !alias->ipv6 ||
	    alias->bits > 96)
		return refuse_table_transfer(error);
	table->aliases[table->schema.alias_count++] = *alias;
	return true;
}

static bool take_row(struct sink *sink, const struct value *row, struct grade grade, struct error *error)
{
	struct receiver *receiver = CONTAINER_OF(sink, struct receiver, sink);

	(void)grade;
	for (size_t i = 0; i < receiver->table->schema.count; i++)
		if (row[i].type == TYPE_TEXT && row[i].text.length > SCHEMA_TEXT_LIMIT)
			return refuse_table_transfer(error);
	return prefix_table_add(receiver->table->prefix_table, row, NULL, error) ||
	       (!error->starved && refuse_for_memory(receiver, error));
}

static bool take_heading(struct receiver *receiver, const struct buffer *bytes, struct error *error)
{
	struct loaded_table *table = receiver->table;

	table->heading = heading_decode(bytes->bytes, bytes->size, error);
	if (!table->heading)
		return false;

	size_t count = table->heading->count;

	if (count > SCHEMA_COLUMN_LIMIT)
		return refuse_table_transfer(error);
	table->columns = calloc(count, sizeof *table->columns);
	if (!table->columns)
		return error_no_memory(error);
	for (size_t i = 0; i < count; i++) {
		const struct heading_column *column = &table->heading->columns[i];

		table->columns[i] =
			(struct schema_column){ .name = column->name, .type = column->type, .unit = column->unit };
	}
	table->schema = (struct schema){
		.name = table->name, .columns = table->columns, .count = count, .table = true, .aliases = table->aliases
	};
	table->prefix_table = prefix_table_new(&table->schema, receiver->room->limit, error);
	return table->prefix_table;
}

static bool take_block(struct receiver *receiver, const struct buffer *bytes, struct error *error)
{
	static const struct heading_column alias = { .name = "alias", .type = TYPE_PREFIX };
	static const struct heading aliases = { .columns = &alias, .count = 1 };
	bool first = !receiver->sink.row;

	receiver->sink.row = first ? take_alias : take_row;
	return block_play(bytes->bytes, bytes->size, first ? &aliases : receiver->table->heading, &receiver->sink,
			  error) &&
	       count_memory(receiver, error);
}

static bool take_table_transfer(struct receiver *receiver, const struct table_transfer *table_transfer,
				struct error *error)
{
	struct loaded_table *table = receiver->table;
	const struct buffer *bytes = &table_transfer->bytes;

	if (table_transfer->kind == FRAME_HEADING && !table->heading)
		return take_heading(receiver, bytes, error);
	if (table_transfer->kind == FRAME_BLOCK && table->heading)
		return take_block(receiver, bytes, error);
	if (table_transfer->kind == FRAME_OUTCOME) {
		receiver->named = !frame_read_outcome(bytes->bytes, bytes->size, error);
		return !receiver->named && (table->heading || refuse_table_transfer(error));
	}
	if (table_transfer->kind != FRAME_NOTICE)
		return refuse_table_transfer(error);
	if (!table->remark.kind)
		error_set(&table->remark, ERROR_INCOMPLETE, "%.*s", (int)bytes->size, (const char *)bytes->bytes);
	return true;
}

/* The index that a prefix join most likely wants is built now, so that the event loop need not. */
static bool finish(struct receiver *receiver, struct error *error)
{
	struct loaded_table *table = receiver->table;
	size_t column = 0;

	while (column < table->schema.count && table->columns[column].type != TYPE_PREFIX)
		column++;
	table->hash = prefix_table_hash(table->prefix_table);
	if (column < table->schema.count && !prefix_table_index(table->prefix_table, column, error))
		return !error->starved && refuse_for_memory(receiver, error);
	return count_memory(receiver, error);
}

static bool receive(struct receiver *receiver, int file, struct table_reading *reading, struct error *error)
{
	struct table_parser table_parser = { .deadline = reading->deadline, .cancelled = &reading->cancelled };
	struct table_transfer table_transfer = { 0 };
	bool good;

	if (!table_parser_start(&table_parser, file, receiver->table->name, receiver->table->path, error))
		return false;
	do
		good = table_transfer_receive(&table_parser.source, &table_transfer, error) &&
		       take_table_transfer(receiver, &table_transfer, error);
	while (good && table_transfer.kind != FRAME_OUTCOME);
	table_transfer_free(&table_transfer);
	table_parser_end(&table_parser);
	return good;
}

static bool read_file(struct receiver *receiver, int file, struct table_reading *reading, struct error *error)
{
	int64_t began = clock_real();
	struct stat before, after;

	if (fstat(file, &before))
		return error_system(error, errno, "cannot look at it");
	if (!S_ISREG(before.st_mode))
		return error_set(error, ERROR_RUNTIME, "it is not a regular file");
	if (!before.st_size)
		return error_set(error, ERROR_RUNTIME,
				 "it is empty; a table with no rows needs its header, or a comment");
	if (!receive(receiver, file, reading, error))
		return false;
	if (fstat(file, &after))
		return error_system(error, errno, "cannot look at it");
	if (after.st_size != before.st_size || after.st_mtim.tv_sec != before.st_mtim.tv_sec ||
	    after.st_mtim.tv_nsec != before.st_mtim.tv_nsec)
		return error_set(error, ERROR_RUNTIME,
				 "it was written to while it was read; write a new file, and rename that over it");
	/* File times are coarse, so a file that has just changed could change again and keep its identity. */
	if (before.st_ctim.tv_sec + 2 <= began / SECOND)
		receiver->table->identity = (struct file_identity){ .device = before.st_dev,
								    .inode = before.st_ino,
								    .size = before.st_size,
								    .changed = before.st_ctim };
	return finish(receiver, error);
}

bool loaded_table_read(struct loaded_table *table, struct table_reading *reading)
{
	struct receiver receiver = { .sink = { .begin = sink_skip_begin, .row = NULL, .end = sink_skip_end },
				     .table = table,
				     .room = reading->room };
	int file = open(table->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	struct error cause;

	if (file < 0)
		return error_system(&table->failure, errno, "table %s: cannot open %s", table->name, table->path);

	bool good = read_file(&receiver, file, reading, &cause);

	close(file);
	if (good)
		return true;
	reading->room->used -= receiver.counted;
	prefix_table_free(table->prefix_table);
	table->prefix_table = NULL;
	return error_set(&table->failure, ERROR_RUNTIME, "table %s: %s%s%s", table->name,
			 receiver.named ? "" : table->path, receiver.named ? "" : ": ", cause.message);
}

bool schemas_have_same_columns(const struct schema *a, const struct schema *b)
{
	bool same = a->count == b->count;

	for (size_t i = 0; same && i < a->count; i++)
		same = !strcmp(a->columns[i].name, b->columns[i].name) && a->columns[i].type == b->columns[i].type &&
		       a->columns[i].unit == b->columns[i].unit;
	return same;
}

bool loaded_table_equals(const struct loaded_table *a, const struct loaded_table *b)
{
	bool same = a->prefix_table && b->prefix_table && a->hash == b->hash &&
		    schemas_have_same_columns(&a->schema, &b->schema) && a->schema.alias_count == b->schema.alias_count;

	for (size_t i = 0; same && i < a->schema.alias_count; i++)
		same = !value_compare(&a->aliases[i], &b->aliases[i]);
	return same;
}
