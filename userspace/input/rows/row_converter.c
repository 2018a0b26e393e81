#include "userspace/input/rows/row_converter.h"

#include <assert.h>
#include <sys/param.h>

#include "userspace/input/capture/capture.h"

static enum record_status refuse_value(struct row_converter *converter, size_t column, const struct error *cause)
{
	const size_t *places = converter->records->places;

	converter->refuse(converter, (places ? places[column] : column) + 1,
			  converter->inferred->schema.columns[column].name, cause);
	return RECORD_BAD;
}

static enum record_status refuse_for(struct row_converter *converter, size_t column, const char *cause,
				     struct error *error)
{
	error_set(error, ERROR_INCOMPLETE, "%s", cause);
	return refuse_value(converter, column, error);
}

static bool is_change(const struct value *op)
{
	return op->type == TYPE_TEXT && op->text.length == 1 && (*op->text.bytes == '+' || *op->text.bytes == '-');
}

/* Of `count` rows that have been written past the buffer's end. */
static bool are_times_in_range(const struct row_buffer *rows, size_t count)
{
	bool good = true;

	for (size_t i = 0; rows->time < rows->width && i < count; i++)
		good &= (uint64_t)rows->columns[rows->time].integers[rows->count + i] < CAPTURE_TS_LIMIT;
	return good;
}

static bool has_digits(const struct input_field *field)
{
	return field->form == FIELD_WHOLE || field->form == FIELD_DECIMAL;
}

/* Its text is copied last, so that a bad row leaves nothing in the buffer. */
static enum record_status add_fields(struct row_converter *converter, const struct input_field *fields,
				     struct row_buffer *rows, struct error *error)
{
	const struct inferred_schema *inferred = converter->inferred;
	size_t row = rows->count, text_size = 0, texts_end = 0;

	for (size_t i = 0; i < rows->width; i++) {
		const struct vector *column = &rows->columns[i];
		struct value value;

		if (!column->nulls)
			continue;
		if (has_digits(&fields[i]) && !type_is_wide(column->type) &&
		    field_convert_digits(&fields[i], column->type, &column->integers[row])) {
			column->nulls[row] = false;
			continue;
		}
		if (!field_convert_text(&fields[i], &inferred->formats[i], &value, error))
			return refuse_value(converter, i, error);
		vector_set(column, row, &value);
		if (value.type != TYPE_TEXT)
			continue;
		texts_end = i + 1;
		text_size += value.text.length;
		if (text_size > RECORD_SIZE_LIMIT) {
			error_set(error, ERROR_INCOMPLETE, "the row has more than %d bytes of text", RECORD_SIZE_LIMIT);
			return refuse_value(converter, i, error);
		}
	}
	assert(rows->time == rows->width || rows->columns[rows->time].nulls); /* the time is always wanted */
	if (rows->time < rows->width && rows->columns[rows->time].nulls[row])
		return refuse_for(converter, rows->time, "the row has no time", error);
	if (!are_times_in_range(rows, 1))
		return refuse_for(converter, rows->time, "a row's time must be from 1970 to 2199", error);
	if (inferred->schema.change_log && !is_change(&rows->columns[1].values[row]))
		return refuse_for(converter, 1, "a change log's op is + or -", error);
	for (const struct vector *column = rows->columns; column < rows->columns + texts_end; column++)
		if (column->type == TYPE_TEXT && column->nulls && !column->nulls[row] &&
		    !row_buffer_keep_text(rows, &column->values[row], error))
			return RECORD_FAILED;
	rows->count++;
	return RECORD_READ;
}

/* Whether every wanted field has the plain number that its column needs. */
static bool convert_numbers(const struct input_field *fields, size_t count, const struct row_buffer *rows)
{
	size_t width = rows->width;

	for (size_t i = 0; i < width; i++) {
		const struct vector column = vector_from(rows->columns[i], rows->count);

		if (!column.nulls)
			continue;
		if (type_is_wide(column.type))
			return false;
		for (size_t row = 0; row < count; row++)
			if (!field_convert_digits(&fields[row * width + i], column.type, &column.integers[row]))
				return false;
		memset(column.nulls, false, count);
	}
	return true;
}

/* RECORD_END if the next record is not one of plain numbers that has come already. */
static enum record_status add_numbers(struct row_converter *converter, struct row_buffer *rows, struct error *error)
{
	struct records *records = converter->records;
	struct input_field fields[RECORD_RUN_FIELDS];
	size_t room = MIN(RECORD_RUN_FIELDS / rows->width, rows->capacity - rows->count);
	size_t count = records->next_numbers(records, fields, room);

	if (!count)
		return RECORD_END;
	if (convert_numbers(fields, count, rows) && are_times_in_range(rows, count)) {
		rows->count += count;
		return RECORD_READ;
	}
	for (size_t i = 0; i < count; i++, records->line++)
		if (add_fields(converter, fields + i * rows->width, rows, error) == RECORD_FAILED)
			return RECORD_FAILED;
	return RECORD_READ;
}

enum record_status row_converter_add_some(struct row_converter *converter, struct error *error)
{
	struct records *records = converter->records;
	enum record_status status = records->next_numbers ? add_numbers(converter, converter->rows, error) : RECORD_END;

	if (status != RECORD_END)
		return status;
	status = records->next(records, error);
	if (status == RECORD_BAD)
		converter->refuse(converter, records->column, NULL, error);
	return status == RECORD_READ ? add_fields(converter, records->fields, converter->rows, error) : status;
}
