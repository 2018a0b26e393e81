/* A record is the number of its rows, in one word; the weights, if the input's rows may be merged; and then each
 * column. A column is a byte that says whether its rows are all the same, in which case only one follows; its values;
 * its NULL flags; and the bytes of its TEXT values. The pointers in those values mean nothing. */
#include "userspace/engine/spooled_rows.h"

#include <assert.h>
#include <sys/param.h>

static size_t value_size(const struct vector *column)
{
	return vector_row_size(column->type) - sizeof *column->nulls;
}

static size_t text_length(const struct vector *column, size_t row)
{
	return column->nulls[row] ? 0 : column->values[row].text.length;
}

static size_t text_size(const struct input *input, const struct row_batch *rows, size_t row)
{
	size_t size = 0;

	for (size_t i = 0; i < rows->width; i++)
		if (input->wanted[i] && rows->columns[i].type == TYPE_TEXT)
			size += text_length(&rows->columns[i], row);
	return size;
}

static bool is_constant(struct vector column, size_t count)
{
	const uint8_t *values = (const uint8_t *)column.integers;

	return !memcmp(values, values + value_size(&column), (count - 1) * value_size(&column)) &&
	       !memcmp(column.nulls, column.nulls + 1, count - 1);
}

/* Returns the bytes that it takes. With `to` NULL it only measures them. */
static size_t write_column(uint8_t *to, struct vector column, size_t count)
{
	bool constant = is_constant(column, count);
	size_t kept = constant ? 1 : count, size = 1 + kept * vector_row_size(column.type);

	if (to) {
		*to = constant;
		memcpy(mempcpy(to + 1, column.integers, kept * value_size(&column)), column.nulls, kept);
	}
	for (size_t row = 0; column.type == TYPE_TEXT && row < kept; size += text_length(&column, row++))
		if (to && text_length(&column, row))
			memcpy(to + size, column.values[row].text.bytes, text_length(&column, row));
	return size;
}

/* Likewise, for all that follows the number of rows. */
static size_t write_rows(uint8_t *to, const struct input *input, const struct row_batch *rows, size_t first,
			 size_t count)
{
	size_t size = input->merge.counts ? count * sizeof *rows->weights : 0;

	if (to && size)
		memcpy(to, rows->weights + first, size);
	for (size_t i = 0; i < rows->width; i++)
		if (input->wanted[i])
			size += write_column(to ? to + size : NULL, vector_from(rows->columns[i], first), count);
	return size;
}

bool spooled_rows_add(struct time_spool *spool, const struct input *input, const struct row_batch *rows, int64_t slide,
		      struct error *error)
{
	size_t row_size =
		row_buffer_row_size(input->schema, input->wanted) + input->merge.counts * sizeof *rows->weights;
	size_t most = time_spool_record_words(spool) * sizeof(uint64_t);
	bool has_text = false;

	for (size_t i = 0; i < rows->width; i++)
		has_text |= input->wanted[i] && rows->columns[i].type == TYPE_TEXT;
	for (size_t first = 0, end = 0; first < rows->count; first = end) {
		int64_t tick = rows->times[first] - rows->times[first] % slide;
		size_t size = 0;

		for (; end < rows->count && size < most && (uint64_t)(rows->times[end] - tick) < (uint64_t)slide; end++)
			size += row_size + (has_text ? text_size(input, rows, end) : 0);

		size_t words = 1 + howmany(write_rows(NULL, input, rows, first, end - first), sizeof(uint64_t));
		uint64_t *record = time_spool_add(spool, tick, words, error);

		if (!record)
			return false;
		record[words - 1] = 0; /* its padding may be written to the file */
		*record = end - first;
		write_rows((uint8_t *)(record + 1), input, rows, first, end - first);
	}
	return true;
}

/* Returns what follows the column, or NULL on error. */
static const char *read_column(const char *from, struct vector to, size_t count, struct row_buffer *rows,
			       struct error *error)
{
	size_t kept = *from++ ? 1 : count;

	memcpy(to.integers, from, kept * value_size(&to));
	memcpy(to.nulls, from + kept * value_size(&to), kept);
	from += kept * vector_row_size(to.type);
	for (size_t row = 0; to.type == TYPE_TEXT && row < kept; row++) {
		if (to.nulls[row])
			continue;
		to.values[row].text.bytes = from;
		from += to.values[row].text.length;
		if (!row_buffer_keep_text(rows, &to.values[row], error))
			return NULL;
	}
	if (kept < count) {
		struct value value = vector_get(&to, 0);

		vector_fill(&to, &value, count);
	}
	return from;
}

static bool read_record(const uint64_t *record, const struct input *input, struct row_buffer *rows, struct error *error)
{
	size_t count = *record, weights = input->merge.counts ? count : 0;
	const char *from = (const char *)(record + 1 + weights);

	if (weights)
		memcpy(rows->batch.weights + rows->count, record + 1, weights * sizeof *record);
	for (size_t i = 0; from && i < rows->width; i++)
		if (rows->columns[i].nulls)
			from = read_column(from, vector_from(rows->columns[i], rows->count), count, rows, error);
	rows->count += count;
	return from;
}

bool spooled_rows_take(struct time_spool *spool, const struct input *input, struct row_buffer *rows,
		       struct error *error)
{
	int64_t time = time_spool_next_time(spool);

	row_buffer_clear(rows);
	while (time_spool_next_time(spool) == time && !row_buffer_is_full(rows)) {
		size_t words;
		const uint64_t *record = time_spool_peek(spool, &words);

		if (*record > rows->capacity - rows->count)
			break;
		if (!read_record(record, input, rows, error) || !time_spool_skip(spool, error))
			return false;
	}
	assert(rows->count); /* a record is far smaller than a batch's bytes, and has no more than a batch's rows */
	return true;
}
