#include "userspace/input/rows/row_converter.h"

#include <assert.h>
#include <sys/param.h>

#include "cql/types/address_parse.h"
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

/* Converts a field that means the same however its column is written, as nearly all do. False for any other. */
static inline bool convert_plain(const struct input_field *field, const struct vector *column, size_t row)
{
	struct date_readings date;

	column->nulls[row] = false;
	if (field_has_digits(field))
		return !type_is_wide(column->type) && field_convert_digits(field, column->type, &column->integers[row]);
	if (field->form == FIELD_ABSENT) {
		vector_set(column, row, &(struct value){ 0 });
		return true;
	}
	if (column->type == TYPE_IP)
		return address_parse(field->bytes, field->length, &column->values[row]);
	if (column->type == TYPE_PREFIX)
		return memchr(field->bytes, '/', field->length) &&
		       prefix_parse(field->bytes, field->length, &column->values[row]);
	if (column->type != TYPE_TIME || !date_parse_local(field->bytes, field->length, &date))
		return false;
	column->integers[row] = date.moments[DATE_DAY_FIRST];
	return date_readings_agree(&date);
}

/* Text that is plain has been parsed as its column's type, which shows its shape with no second parse. */
static const enum value_shape plain_text_shapes[] = {
	[TYPE_TIME] = SHAPE_DATE,
	[TYPE_IP] = SHAPE_IP,
	[TYPE_PREFIX] = SHAPE_PREFIX,
};

/* Inspects the fields, and converts those that are plain. Lists the wanted columns that are left, and returns how many
 * they are. */
static inline size_t take_plain_fields(const struct row_converter *converter, uint16_t *others)
{
	const struct records *records = converter->records;
	const struct input_field *fields = records->fields;
	const struct vector *columns = converter->rows->columns;
	struct type_inference *inferences = converter->inferences;
	size_t row = converter->rows->count, width = converter->rows->width, count = 0;

	for (size_t i = 0; i < width; i++) {
		if (records->skipped[i])
			continue;

		bool plain = columns[i].nulls && convert_plain(&fields[i], &columns[i], row);

		if (!plain && columns[i].nulls)
			others[count++] = (uint16_t)i;
		if (!inferences)
			continue;
		if (plain && fields[i].form >= FIELD_TEXT)
			inferences[i].shapes[plain_text_shapes[columns[i].type]]++;
		else
			type_inference_add(&inferences[i], &fields[i], records->semicolons);
	}
	return count;
}

/* Its text is copied last, so that a bad row leaves nothing in the buffer. */
static enum record_status add_fields(struct row_converter *converter, struct error *error)
{
	const struct inferred_schema *inferred = converter->inferred;
	const struct input_field *fields = converter->records->fields;
	struct row_buffer *rows = converter->rows;
	uint16_t others[SCHEMA_COLUMN_LIMIT];
	size_t row = rows->count, text_size = 0, other_count = take_plain_fields(converter, others);

	converter->record_count++;
	for (size_t other = 0; other < other_count; other++) {
		size_t i = others[other];
		const struct vector *column = &rows->columns[i];
		struct value value;

		if (!field_convert_text(&fields[i], &inferred->formats[i], &value, error))
			return refuse_value(converter, i, error);
		vector_set(column, row, &value);
		if (value.type != TYPE_TEXT)
			continue;
		text_size += value.text.length;
		if (text_size > RECORD_SIZE_LIMIT) {
			error_set(error, ERROR_INCOMPLETE, "the row has more than %d bytes of text", RECORD_SIZE_LIMIT);
			return refuse_value(converter, i, error);
		}
	}
	assert(rows->time == rows->width || rows->columns[rows->time].nulls); /* the time is always wanted */
	if (rows->time < rows->width && rows->columns[rows->time].nulls[row])
		return refuse_for(converter, rows->time, "the row has no time", error);
	if (rows->time < rows->width && (uint64_t)rows->columns[rows->time].integers[row] >= CAPTURE_TS_LIMIT)
		return refuse_for(converter, rows->time, "a row's time must be from 1970 to 2199", error);
	if (inferred->schema.change_log && !is_change(&rows->columns[1].values[row]))
		return refuse_for(converter, 1, "a change log's op is + or -", error);
	for (size_t other = 0; other < other_count; other++) {
		const struct vector *column = &rows->columns[others[other]];

		if (column->type == TYPE_TEXT && !row_buffer_keep_text(rows, &column->values[row], error))
			return RECORD_FAILED;
	}
	rows->count++;
	return RECORD_READ;
}

enum record_status row_converter_add(struct row_converter *converter, struct error *error)
{
	struct records *records = converter->records;
	enum record_status status = records->next(records, error);

	if (status == RECORD_BAD)
		converter->refuse(converter, records->column, NULL, error);
	return status == RECORD_READ ? add_fields(converter, error) : status;
}
