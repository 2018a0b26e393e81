/* A record is the number of its rows, in one word; then each column's values; then each column's NULL flags; the
 * weights, if the input's rows may be merged; and last the bytes of all its TEXT values, column by column. The pointers
 * in those values mean nothing. */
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

static void write_record(uint64_t *record, const struct input *input, const struct row_batch *rows, size_t first,
			 size_t count)
{
	uint8_t *to = (uint8_t *)(record + 1);

	*record = count;
	for (size_t i = 0; i < rows->width; i++)
		if (input->wanted[i])
			to = mempcpy(to, vector_from(rows->columns[i], first).integers,
				     count * value_size(&rows->columns[i]));
	for (size_t i = 0; i < rows->width; i++)
		if (input->wanted[i])
			to = mempcpy(to, rows->columns[i].nulls + first, count);
	if (input->merge.counts)
		to = mempcpy(to, rows->weights + first, count * sizeof *rows->weights);
	for (size_t i = 0; i < rows->width; i++) {
		const struct vector *column = &rows->columns[i];

		for (size_t row = first; input->wanted[i] && column->type == TYPE_TEXT && row < first + count; row++)
			if (text_length(column, row))
				to = mempcpy(to, column->values[row].text.bytes, text_length(column, row));
	}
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

		size_t words = 1 + howmany(size, sizeof(uint64_t));
		uint64_t *record = time_spool_add(spool, tick, words, error);

		if (!record)
			return false;
		record[words - 1] = 0; /* its padding may be written to the file */
		write_record(record, input, rows, first, end - first);
	}
	return true;
}

static bool read_record(const uint64_t *record, const struct input *input, struct row_buffer *rows, struct error *error)
{
	const struct vector *end = rows->columns + rows->width;
	const char *from = (const char *)(record + 1);
	size_t first = rows->count, count = *record;

	for (const struct vector *column = rows->columns; column < end; column++) {
		if (!column->nulls)
			continue;
		memcpy(vector_from(*column, first).integers, from, count * value_size(column));
		from += count * value_size(column);
	}
	for (const struct vector *column = rows->columns; column < end; column++) {
		if (!column->nulls)
			continue;
		memcpy(column->nulls + first, from, count);
		from += count;
	}
	if (input->merge.counts) {
		memcpy(rows->batch.weights + first, from, count * sizeof *rows->batch.weights);
		from += count * sizeof *rows->batch.weights;
	}
	rows->count += count;
	for (const struct vector *column = rows->columns; column < end; column++)
		for (size_t row = first; column->nulls && column->type == TYPE_TEXT && row < rows->count; row++) {
			if (column->nulls[row])
				continue;
			column->values[row].text.bytes = from;
			from += column->values[row].text.length;
			if (!row_buffer_keep_text(rows, &column->values[row], error))
				return false;
		}
	return true;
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
