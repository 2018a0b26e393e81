#include "userspace/engine/packed_rows.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cql/types/tuple.h"

enum { PACKED_ROWS_MARK = 1 }; /* the first byte; no block of answers starts with it */

uint64_t packed_rows_signature(const struct schema *schema)
{
	uint64_t hash = 0;

	for (const struct schema_column *column = schema->columns; column < schema->columns + schema->count; column++)
		hash = XXH3_64bits_withSeed(column->name, strlen(column->name), hash + column->type);
	return hash;
}

/* Any bits are a value of these types. */
static bool is_any_number(enum type type)
{
	return type == TYPE_INT || type == TYPE_TIME;
}

static size_t text_length(const struct vector *column, size_t row)
{
	return column->nulls[row] ? 0 : column->values[row].text.length;
}

static void write_texts(struct packer *packer, struct buffer *to, struct vector column, size_t count,
			struct buffer *scratch)
{
	uint64_t *lengths = (uint64_t *)pack_room(packer, scratch, count * sizeof *lengths);
	size_t size = 0;

	if (!lengths)
		return;
	for (size_t row = 0; row < count; row++)
		size += lengths[row] = text_length(&column, row);
	pack_numbers(packer, to, lengths, count);
	scratch->size = 0;

	uint8_t *end = size ? pack_room(packer, scratch, size) : NULL;

	for (size_t row = 0; end && row < count; row++)
		if (text_length(&column, row))
			end = mempcpy(end, column.values[row].text.bytes, column.values[row].text.length);
	if (end)
		pack_plane(packer, to, scratch->bytes, size);
}

static void write_tuples(struct packer *packer, struct buffer *to, struct vector column, size_t count,
			 struct buffer *scratch)
{
	uint8_t *end = pack_room(packer, scratch, count * TUPLE_VALUE_SIZE);

	if (!end)
		return;
	for (size_t row = 0; row < count; row++) {
		struct value value = vector_get(&column, row);

		end = tuple_put(end, &value);
	}
	pack_varint(packer, to, (size_t)(end - scratch->bytes));
	pack_plane(packer, to, scratch->bytes, (size_t)(end - scratch->bytes));
}

void packed_rows_write(struct packer *packer, struct buffer *to, const struct vector *columns, size_t width,
		       size_t first, size_t count)
{
	struct buffer scratch = { 0 };
	size_t text_size = 0;

	for (size_t i = 0; i < width; i++)
		for (size_t row = first; columns[i].type == TYPE_TEXT && row < first + count; row++)
			text_size += text_length(&columns[i], row);
	pack_varint(packer, to, PACKED_ROWS_MARK);
	pack_varint(packer, to, count);
	pack_varint(packer, to, text_size);
	for (size_t i = 0; i < width; i++) {
		struct vector column = vector_from(columns[i], first);

		scratch.size = 0;
		pack_varint(packer, to, column.type);
		if (is_any_number(column.type) || column.type == TYPE_TEXT)
			pack_plane(packer, to, (const uint8_t *)column.nulls, count);
		if (is_any_number(column.type))
			pack_numbers(packer, to, (const uint64_t *)column.integers, count);
		else
			(column.type == TYPE_TEXT ? write_texts : write_tuples)(packer, to, column, count, &scratch);
	}
	buffer_free(&scratch, &packer->budget);
}

struct rows_unpacker {
	struct unpacker unpacker;
	struct slice from;
	size_t count;
	struct numbers numbers;
	uint8_t *text, *text_end; /* the room that is left for texts */
};

/* Reads which rows are NULL, and a number for each row. */
static bool read_numbers(struct rows_unpacker *self, struct vector to)
{
	uint8_t *nulls = (uint8_t *)to.nulls, bits = 0;

	if (!unpack_plane(&self->unpacker, &self->from, nulls, self->count))
		return false;
	for (size_t row = 0; row < self->count; row++)
		bits |= nulls[row];
	return unpack_check(&self->unpacker, bits <= 1) &&
	       unpack_numbers(&self->unpacker, &self->from, &self->numbers, self->count);
}

static void read_integers(struct rows_unpacker *self, struct vector to)
{
	if (!read_numbers(self, to))
		return;

	const struct numbers numbers = self->numbers;

	for (size_t row = 0; row < numbers.count; row++)
		to.integers[row] = to.nulls[row] ? 0 : (int64_t)numbers_at(&numbers, row);
}

static void read_texts(struct rows_unpacker *self, struct vector to)
{
	size_t size = 0, room = (size_t)(self->text_end - self->text);

	if (!read_numbers(self, to))
		return;

	const struct numbers lengths = self->numbers;

	for (size_t row = 0; row < lengths.count; row++) {
		uint64_t length = numbers_at(&lengths, row);

		if (length > room - size && !unpack_check(&self->unpacker, false))
			return;
		to.values[row] =
			to.nulls[row] ? (struct value){ 0 } : value_text((const char *)self->text + size, length);
		size += length;
	}
	if (size && unpack_plane(&self->unpacker, &self->from, self->text, size))
		unpack_check(&self->unpacker, !memchr(self->text, 0, size));
	self->text += size;
}

static void read_tuples(struct rows_unpacker *self, struct vector to)
{
	struct buffer *tuples = &self->numbers.planes;
	size_t size = unpack_varint(&self->unpacker, &self->from, self->count * TUPLE_VALUE_SIZE);

	if (!unpack_check(&self->unpacker, size) || !unpack_room(&self->unpacker, tuples, size) ||
	    !unpack_plane(&self->unpacker, &self->from, tuples->bytes, size))
		return;

	const uint8_t *at = tuples->bytes, *end = at + size;
	struct value value;

	for (size_t row = 0; row < self->count && (at = tuple_read(at, end, to.type, &value)); row++)
		vector_set(&to, row, &value);
	unpack_check(&self->unpacker, at == end);
}

static bool lay_out(struct rows_unpacker *self, struct row_batch *rows, size_t text_size, struct buffer *memory,
		    struct budget *budget, struct error *error)
{
	size_t capacity = roundup(self->count, sizeof(uint64_t)), size = text_size;

	for (size_t i = 0; i < rows->width; i++)
		size += capacity * vector_row_size(rows->columns[i].type);
	memory->size = 0;

	uint8_t *next = buffer_extend(memory, size, budget, error);

	if (!next)
		return false;
	for (struct vector *column = rows->columns; column < rows->columns + rows->width; column++) {
		column->nulls = (bool *)next;
		column->integers = (int64_t *)(next + capacity);
		next += capacity * vector_row_size(column->type);
	}
	self->text = next;
	self->text_end = next + text_size;
	return true;
}

static void read_columns(struct rows_unpacker *self, const struct row_batch *rows)
{
	for (const struct vector *column = rows->columns; column < rows->columns + rows->width; column++) {
		if (!unpack_check(&self->unpacker,
				  unpack_varint(&self->unpacker, &self->from, UINT8_MAX) == column->type))
			return;
		(is_any_number(column->type) ? read_integers
		 : column->type == TYPE_TEXT ? read_texts
					     : read_tuples)(self, *column);
	}
	unpack_check(&self->unpacker, self->from.at == self->from.end);
}

bool packed_rows_read(struct slice from, struct row_batch *rows, struct buffer *memory, struct budget *budget,
		      struct error *error)
{
	struct error why = { 0 };
	struct rows_unpacker self = {
		.unpacker = { .zstd = ZSTD_createDCtx(), .budget.limit = SIZE_MAX, .error = &why }, .from = from
	};
	struct unpacker *unpacker = &self.unpacker;

	if (!unpacker->zstd)
		return error_no_memory(error);
	unpack_check(unpacker, unpack_varint(unpacker, &self.from, UINT8_MAX) == PACKED_ROWS_MARK);
	self.count = unpack_varint(unpacker, &self.from, PACKED_VALUE_LIMIT / MAX(rows->width, 1));

	size_t text_size = unpack_varint(unpacker, &self.from, PACKED_TEXT_LIMIT);
	bool good = unpack_check(unpacker, self.count) && lay_out(&self, rows, text_size, memory, budget, &why);

	if (good)
		read_columns(&self, rows);
	free(self.numbers.planes.bytes);
	ZSTD_freeDCtx(unpacker->zstd);
	if (good && !unpacker->failed) {
		rows->count = self.count;
		return true;
	}
	return why.starved ? error_no_memory(error)
			   : error_set(error, ERROR_RUNTIME,
				       "the rows are damaged, or are for other columns or another version of pktql");
}
