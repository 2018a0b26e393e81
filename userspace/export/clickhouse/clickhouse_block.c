#include "userspace/export/clickhouse/clickhouse_block.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cql/exec/memory/budget.h"
#include "cql/types/time_parse.h"

enum { VARINT_LIMIT = 10 };

/* A Nullable column is a NULL flag byte for each row, followed by a value for each row, including the NULL ones. */
struct column {
	enum type type; /* set only for the query's own columns */
	struct buffer nulls, values;
};

struct clickhouse_block {
	const struct clickhouse_table *table;
	const char *host;
	int64_t definition;
	struct budget budget; /* has no limit */
	size_t rows, size;
	struct column columns[];
};

struct clickhouse_block *clickhouse_block_new(const struct clickhouse_table *table, const struct heading *heading,
					      const char *host, int64_t definition, struct error *error)
{
	struct clickhouse_block *block = calloc(1, sizeof *block + table->count * sizeof *block->columns);

	if (!block) {
		error_no_memory(error);
		return NULL;
	}
	*block = (struct clickhouse_block){
		.table = table, .host = host, .definition = definition, .budget.limit = SIZE_MAX
	};
	for (size_t i = 0; i < heading->count; i++)
		block->columns[CLICKHOUSE_LEADING + i].type = heading->columns[i].type;
	return block;
}

void clickhouse_block_free(struct clickhouse_block *block)
{
	for (size_t i = 0; block && i < block->table->count; i++) {
		free(block->columns[i].nulls.bytes);
		free(block->columns[i].values.bytes);
	}
	free(block);
}

static size_t make_varint(uint8_t bytes[VARINT_LIMIT], uint64_t number)
{
	size_t size = 0;

	for (; number > 0x7f; number >>= 7)
		bytes[size++] = (uint8_t)(number | 0x80);
	bytes[size++] = (uint8_t)number;
	return size;
}

static inline bool put(struct clickhouse_block *block, struct buffer *to, const void *bytes, size_t size,
		       struct error *error)
{
	uint8_t *room = buffer_extend(to, size, &block->budget, error);

	if (room && size)
		memcpy(room, bytes, size);
	block->size += size;
	return room;
}

static inline bool put_number(struct clickhouse_block *block, struct column *column, uint64_t number, size_t size,
			      struct error *error)
{
	number = htole64(number);
	return put(block, &column->values, &number, size, error);
}

static bool put_text(struct clickhouse_block *block, struct column *column, const char *bytes, size_t size,
		     struct error *error)
{
	uint8_t length[VARINT_LIMIT];

	return put(block, &column->values, length, make_varint(length, size), error) &&
	       put(block, &column->values, bytes, size, error);
}

static inline bool put_null(struct clickhouse_block *block, struct column *column, bool null, struct error *error)
{
	return put(block, &column->nulls, &(uint8_t){ null }, 1, error);
}

static bool put_value(struct clickhouse_block *block, struct column *column, enum type type, const struct value *value,
		      struct error *error)
{
	bool null = value->type == TYPE_NULL;
	char text[VALUE_TEXT_SIZE];

	if (!put_null(block, column, null, error))
		return false;
	if (type == TYPE_INT || type == TYPE_TIME || type == TYPE_FLOAT) /* `integer` holds a double's bits */
		return put_number(block, column, null ? 0 : (uint64_t)value->integer, sizeof(uint64_t), error);
	if (type == TYPE_BOOL)
		return put_number(block, column, value_is_true(value), 1, error);
	if (value->type == TYPE_TEXT)
		return put_text(block, column, value->text.bytes, value->text.length, error);
	return put_text(block, column, text, value_format(value, text), error);
}

static uint32_t date_time(int64_t time)
{
	return (uint32_t)MIN(MAX(time / SECOND, 0), UINT32_MAX);
}

static bool put_leading(struct clickhouse_block *block, const struct tick *tick, struct error *error)
{
	struct column *start = &block->columns[CLICKHOUSE_WINDOW_START];

	return put_null(block, start, tick->start == TICK_NO_START, error) &&
	       put_number(block, start, date_time(tick->start), sizeof(uint32_t), error) &&
	       put_number(block, &block->columns[CLICKHOUSE_WINDOW_END], date_time(tick->end), sizeof(uint32_t), error);
}

static bool put_trailing(struct clickhouse_block *block, struct column *own, const struct followed_row *row,
			 struct error *error)
{
	const char *quality = quality_name(row->grade.quality);
	struct value bound = row->grade.quality <= QUALITY_SHORT ? value_real(0) : (struct value){ 0 };
	struct value start = value_integer(row->tick.start == TICK_NO_START ? TYPE_NULL : TYPE_TIME, row->tick.start);
	size_t size = sizeof(uint64_t);

	if (row->grade.bounded)
		bound = value_real(row->grade.error);
	return put_text(block, &own[CLICKHOUSE_QUALITY], quality, strlen(quality), error) &&
	       put_value(block, &own[CLICKHOUSE_ERROR], TYPE_FLOAT, &bound, error) &&
	       put_text(block, &own[CLICKHOUSE_HOST], block->host, strlen(block->host), error) &&
	       put_number(block, &own[CLICKHOUSE_BATCH], row->batch, size, error) &&
	       put_number(block, &own[CLICKHOUSE_DEFINITION], (uint64_t)block->definition, size, error) &&
	       put_value(block, &own[CLICKHOUSE_START], TYPE_TIME, &start, error) &&
	       put_number(block, &own[CLICKHOUSE_END], (uint64_t)row->tick.end, size, error) &&
	       put_number(block, &own[CLICKHOUSE_PART], (uint64_t)row->part, size, error) &&
	       put_number(block, &own[CLICKHOUSE_ROW], row->row, size, error);
}

bool clickhouse_block_add(struct clickhouse_block *block, const struct followed_row *row, struct error *error)
{
	struct column *column = block->columns + CLICKHOUSE_LEADING;
	struct column *trailing = block->columns + block->table->count - CLICKHOUSE_TRAILING;

	block->rows++;
	for (const struct value *value = row->values; column < trailing; column++, value++)
		if (!put_value(block, column, column->type, value, error))
			return false;
	return put_leading(block, &row->tick, error) && put_trailing(block, trailing, row, error);
}

size_t clickhouse_block_size(const struct clickhouse_block *block)
{
	return block->size;
}

static void write_varint(uint64_t number, FILE *file)
{
	uint8_t bytes[VARINT_LIMIT];

	fwrite(bytes, 1, make_varint(bytes, number), file);
}

static void write_text(const char *text, FILE *file)
{
	write_varint(strlen(text), file);
	fputs(text, file);
}

static void write_buffer(struct buffer *buffer, FILE *file)
{
	if (buffer->size)
		fwrite(buffer->bytes, 1, buffer->size, file);
	buffer->size = 0;
}

void clickhouse_block_write(struct clickhouse_block *block, FILE *file)
{
	write_varint(block->table->count, file);
	write_varint(block->rows, file);
	for (size_t i = 0; i < block->table->count; i++) {
		write_text(block->table->columns[i].name, file);
		write_text(block->table->columns[i].type, file);
		write_buffer(&block->columns[i].nulls, file);
		write_buffer(&block->columns[i].values, file);
	}
	block->rows = block->size = 0;
}
