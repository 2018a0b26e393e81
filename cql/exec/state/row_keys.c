#include "cql/exec/state/row_keys.h"

#include <sys/param.h>

#include "cql/types/tuple.h"

enum { TEXT_PER_CALL = 16 << 10 }; /* so that rows with long texts take little memory */

static size_t text_size(const struct vector *columns, size_t width, size_t row)
{
	size_t size = 0;

	for (size_t i = 0; i < width; i++)
		size += columns[i].type == TYPE_TEXT && !columns[i].nulls[row] ? columns[i].values[row].text.length : 0;
	return size;
}

static uint8_t *reserve(struct row_keys *keys, size_t size, struct error *error)
{
	keys->bytes.size = 0;
	return buffer_extend(&keys->bytes, size, keys->budget, error);
}

static bool are_short(const int64_t *integers, size_t count)
{
	uint64_t bits = 0;

	for (size_t i = 0; i < count; i++)
		bits |= (uint64_t)integers[i];
	return bits <= UINT16_MAX;
}

static void put_column(const struct vector *column, size_t first, size_t count, uint8_t **restrict ends)
{
	const struct vector from = *column;

	if (from.type == TYPE_INT && !memchr(from.nulls + first, true, count) &&
	    are_short(from.integers + first, count)) {
		for (size_t i = 0; i < count; i++)
			ends[i] = tuple_put_short(ends[i], (uint16_t)from.integers[first + i]);
	} else if (from.type == TYPE_INT) {
		for (size_t i = 0; i < count; i++) {
			uint8_t *start = ends[i];

			ends[i] = tuple_put_integer(start, TUPLE_INT, from.integers[first + i]);
			if (from.nulls[first + i]) /* it took one byte, as a zero */
				*start = TUPLE_NULL;
		}
	} else if (type_is_wide(from.type)) {
		for (size_t i = 0; i < count; i++)
			ends[i] = tuple_put(ends[i], &from.values[first + i]);
	} else {
		for (size_t i = 0; i < count; i++) {
			struct value value = vector_get(&from, first + i);

			ends[i] = tuple_put(ends[i], &value);
		}
	}
}

bool row_keys_encode(struct row_keys *keys, const struct vector *columns, size_t width, size_t first, size_t end,
		     struct error *error)
{
	size_t fixed = width * TUPLE_VALUE_SIZE, count = MIN(end - first, (size_t)HASH_TABLE_BATCH), longest = 0;
	uint8_t *ends[HASH_TABLE_BATCH];
	bool texts = false;

	for (size_t i = 0; i < width; i++)
		texts |= columns[i].type == TYPE_TEXT;
	for (size_t i = 0; texts && i < count; i++)
		longest = MAX(longest, text_size(columns, width, first + i));
	count = MIN(count, 1 + TEXT_PER_CALL / (fixed + longest + 1));

	uint8_t *bytes = reserve(keys, count * (fixed + longest), error);

	if (!bytes)
		return false;
	for (size_t i = 0; i < count; i++)
		keys->keys[i].bytes = ends[i] = bytes + i * (fixed + longest);
	for (size_t i = 0; i < width; i++)
		put_column(&columns[i], first, count, ends);
	for (size_t i = 0; i < count; i++)
		keys->keys[i].size = (uint32_t)(ends[i] - keys->keys[i].bytes);
	keys->count = count;
	return true;
}

static bool finish_one(struct row_keys *keys, const uint8_t *end)
{
	keys->keys[0] =
		(struct hash_table_key){ .bytes = keys->bytes.bytes, .size = (uint32_t)(end - keys->bytes.bytes) };
	keys->count = 1;
	return true;
}

bool row_keys_encode_ordered(struct row_keys *keys, const struct orders *orders, const struct row_batch *rows,
			     size_t row, bool whole, size_t *order_size, struct error *error)
{
	size_t size = (orders->count + rows->width) * TUPLE_VALUE_SIZE +
		      text_size(rows->columns, whole ? rows->width : 0, row);

	for (size_t i = 0; i < orders->count; i++)
		size += text_size(&rows->columns[orders->items[i].expr->input.index], 1, row);

	uint8_t *end = reserve(keys, size, error);

	if (!end)
		return false;
	for (size_t i = 0; i < orders->count; i++) {
		const struct order *order = &orders->items[i];
		struct value value = vector_get(&rows->columns[order->expr->input.index], row);

		end = tuple_put_ordered(end, &value, order->descending, order->nulls_first);
	}
	*order_size = (size_t)(end - keys->bytes.bytes);
	for (size_t i = 0; whole && i < rows->width; i++)
		put_column(&rows->columns[i], row, 1, &end);
	return finish_one(keys, end);
}

bool row_keys_encode_values(struct row_keys *keys, struct hash_table_key prefix, const struct value *values,
			    size_t count, struct error *error)
{
	size_t size = prefix.size + count * TUPLE_VALUE_SIZE;

	for (size_t i = 0; i < count; i++)
		size += values[i].type == TYPE_TEXT ? values[i].text.length : 0;

	uint8_t *end = reserve(keys, size, error);

	if (!end)
		return false;
	if (prefix.size)
		end = mempcpy(end, prefix.bytes, prefix.size);
	for (size_t i = 0; i < count; i++)
		end = tuple_put(end, &values[i]);
	return finish_one(keys, end);
}

void row_keys_decode(const uint8_t **tuples, size_t count, const struct vector *columns, size_t width, size_t first)
{
	for (const struct vector *column = columns; column < columns + width; column++) {
		const struct vector to = *column;
		struct value value;

		for (size_t i = 0; i < count; i++) {
			if (type_is_wide(to.type)) {
				to.nulls[first + i] = *tuples[i] == TUPLE_NULL;
				tuples[i] = tuple_get(tuples[i], &to.values[first + i]);
			} else if (*tuples[i] >= TUPLE_INT && *tuples[i] <= TUPLE_INT + sizeof(int64_t)) {
				to.nulls[first + i] = false;
				tuples[i] = tuple_get_natural(tuples[i], &to.integers[first + i]);
			} else {
				tuples[i] = tuple_get(tuples[i], &value);
				vector_set(&to, first + i, &value);
			}
		}
	}
}

const uint8_t *tuple_get_row(const uint8_t *tuple, struct value *row, size_t count)
{
	for (size_t i = 0; i < count; i++)
		tuple = tuple_get(tuple, &row[i]);
	return tuple;
}

const uint8_t *tuple_skip(const uint8_t *tuple, size_t count)
{
	for (struct value ignored; count; count--)
		tuple = tuple_get(tuple, &ignored);
	return tuple;
}
