#include "userspace/input/rows/infer_type.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "cql/types/address_parse.h"
#include "cql/types/arena.h"
#include "userspace/input/rows/number_parse.h"

/* Values of another type are bad rows, rather than a sign of TEXT, while they are the fewer and no more than this
 * many, or than one in this many. */
enum { FEW_STRAYS = 2, STRAY_SHARE = 10 };

static enum value_shape shape_of_numeral(const struct parsed_number *numeral)
{
	int64_t integer;
	bool exact;

	if (numeral->padded)
		return SHAPE_PADDED;
	if (!numeral->whole)
		return SHAPE_REAL;
	return number_scale(numeral, 0, &integer, &exact) ? SHAPE_WHOLE : SHAPE_HUGE;
}

static bool is_hexadecimal(const struct input_field *field)
{
	for (size_t i = 2; i < field->length; i++)
		if (!isxdigit((unsigned char)field->bytes[i]))
			return false;
	return field->length > 2 && !strncasecmp(field->bytes, "0x", 2);
}

static enum value_shape shape_of_number(struct type_inference *type_inference, const struct input_field *field,
					bool semicolons)
{
	struct parsed_number pointed, commaed;
	struct value value;
	bool point = number_parse(field->bytes, field->length, '.', &pointed);

	if (point && !pointed.marked)
		return shape_of_numeral(&pointed);

	bool comma =
		(semicolons || (point && pointed.whole)) && number_parse(field->bytes, field->length, ',', &commaed);

	if (point && comma)
		return pointed.whole ? SHAPE_COMMAED : SHAPE_POINTED;
	type_inference->point |= point;
	type_inference->comma |= comma;
	if (point || comma)
		return shape_of_numeral(point ? &pointed : &commaed);
	if (is_hexadecimal(field))
		return value_parse(TYPE_INT, field->bytes, field->length, &value) ? SHAPE_WHOLE : SHAPE_HUGE;
	return SHAPE_TEXT;
}

static enum value_shape shape_of_address(const struct input_field *field)
{
	enum { MAC_LENGTH = sizeof "02:00:00:00:00:01" - 1 };
	struct value value;

	if (!isxdigit((unsigned char)*field->bytes) && *field->bytes != ':')
		return SHAPE_TEXT;
	if (address_parse(field->bytes, field->length, &value))
		return SHAPE_IP;
	if (field->length == MAC_LENGTH && value_parse(TYPE_MAC, field->bytes, field->length, &value))
		return SHAPE_MAC;
	return prefix_parse(field->bytes, field->length, &value) ? SHAPE_PREFIX : SHAPE_TEXT;
}

static bool is_date(struct type_inference *type_inference, const struct input_field *field)
{
	struct date_readings date;

	if (!date_parse_local(field->bytes, field->length, &date))
		return false;
	if (date.valid[DATE_DAY_FIRST] != date.valid[DATE_MONTH_FIRST])
		type_inference->orders[date.valid[DATE_DAY_FIRST] ? DATE_DAY_FIRST : DATE_MONTH_FIRST] = true;
	return true;
}

static enum value_shape shape_of_word(const struct input_field *field)
{
	static const char *const placeholders[] = { "n/a",  "na",       "nan",       "none", "inf",
						    "-inf", "infinity", "-infinity", "?" };

	if (field_is(field, "true") || field_is(field, "false"))
		return SHAPE_BOOL;
	if (*field->bytes == '#' && (field->bytes[field->length - 1] == '!' || field_is(field, "#N/A")))
		return SHAPE_PLACEHOLDER;
	for (size_t i = 0; i < LENGTH(placeholders); i++)
		if ((*field->bytes | ' ') == *placeholders[i] && field_is(field, placeholders[i]))
			return SHAPE_PLACEHOLDER;
	return SHAPE_TEXT;
}

static enum value_shape shape_of(struct type_inference *type_inference, const struct input_field *field,
				 bool semicolons)
{
	if (field_means_null(field))
		return SHAPE_PLACEHOLDER;

	/* First, because 192.168.100.200 could be a number with points between its thousands. */
	enum value_shape shape = shape_of_address(field);

	if (shape != SHAPE_TEXT)
		return shape;
	if (is_date(type_inference, field))
		return SHAPE_DATE;
	if (isalpha((unsigned char)*field->bytes))
		return shape_of_word(field);
	shape = shape_of_number(type_inference, field, semicolons);
	if (shape != SHAPE_TEXT) {
		type_inference->seconds |= field->length != 8 && field->length != 12 && field->length != 14;
		type_inference->shapes[SHAPE_QUOTED] += field->form == FIELD_STRING;
		return shape;
	}
	return time_parse_compact(field->bytes, field->length, &(int64_t){ 0 }) ? SHAPE_DATE : shape_of_word(field);
}

void type_inference_add_text(struct type_inference *type_inference, const struct input_field *field, bool semicolons)
{
	struct input_field bare = field_trimmed(*field);

	type_inference->shapes[shape_of(type_inference, &bare, semicolons)]++;
}

void type_inference_merge(struct type_inference *to, const struct type_inference *from)
{
	for (size_t shape = 0; shape < SHAPES; shape++)
		to->shapes[shape] += from->shapes[shape];
	for (size_t order = 0; order < DATE_ORDERS; order++)
		to->orders[order] |= from->orders[order];
	to->point |= from->point;
	to->comma |= from->comma;
	to->seconds |= from->seconds;
}

static bool shows_a_mark(const struct type_inference *type_inference)
{
	return type_inference->point || type_inference->comma || type_inference->shapes[SHAPE_DECIMAL];
}

bool type_inference_needs_usual_mark(const struct type_inference *type_inference)
{
	return type_inference_needs_mark(type_inference) && !shows_a_mark(type_inference);
}

char type_inference_decimal_mark(const struct type_inference *inferences, size_t count)
{
	bool point = false, comma = false;

	for (size_t i = 0; i < count; i++) {
		point |= inferences[i].point || inferences[i].shapes[SHAPE_DECIMAL];
		comma |= inferences[i].comma;
	}
	return point == comma ? '\0' : point ? '.' : ',';
}

static uint64_t count_shapes(const struct type_inference *type_inference, enum value_shape first, enum value_shape last)
{
	uint64_t count = 0;

	for (enum value_shape shape = first; shape <= last; shape++)
		count += type_inference->shapes[shape];
	return count;
}

static enum type type_of_numbers(const struct type_inference *type_inference, char mark)
{
	const uint64_t *shapes = type_inference->shapes;

	if (shapes[SHAPE_PADDED] || shapes[SHAPE_QUOTED] == count_shapes(type_inference, SHAPE_WHOLE, SHAPE_HUGE))
		return TYPE_TEXT;
	if (shapes[SHAPE_DECIMAL] || shapes[SHAPE_REAL] || (shapes[SHAPE_POINTED] && mark != ',') ||
	    (shapes[SHAPE_COMMAED] && mark != '.'))
		return TYPE_FLOAT;
	return shapes[SHAPE_HUGE] ? TYPE_TEXT : TYPE_INT;
}

static enum type type_of(const struct type_inference *type_inference, char mark)
{
	const uint64_t *shapes = type_inference->shapes;
	const struct {
		enum type type;
		uint64_t count;
	} votes[] = {
		{ .type = type_of_numbers(type_inference, mark),
		  .count = count_shapes(type_inference, SHAPE_WHOLE, SHAPE_HUGE) },
		{ .type = TYPE_BOOL, .count = shapes[SHAPE_BOOL] },
		{ .type = TYPE_TIME, .count = shapes[SHAPE_DATE] },
		{ .type = shapes[SHAPE_PREFIX] ? TYPE_PREFIX : TYPE_IP,
		  .count = shapes[SHAPE_IP] + shapes[SHAPE_PREFIX] },
		{ .type = TYPE_MAC, .count = shapes[SHAPE_MAC] },
	};
	uint64_t all = shapes[SHAPE_TEXT];

	for (size_t i = 0; i < LENGTH(votes); i++)
		all += votes[i].count;
	for (size_t i = 0; i < LENGTH(votes); i++) {
		uint64_t strays = all - votes[i].count;

		if (strays < votes[i].count && strays <= MAX(FEW_STRAYS, all / STRAY_SHARE))
			return votes[i].type;
	}
	return all || shapes[SHAPE_PLACEHOLDER] ? TYPE_TEXT : TYPE_NULL;
}

struct column_format type_inference_format(const struct type_inference *type_inference, bool semicolons,
					   char usual_mark)
{
	struct column_format format = { .semicolons = semicolons,
					.decimal_mark = usual_mark,
					.order = DATE_ORDERS,
					.seconds = type_inference->seconds };

	if (shows_a_mark(type_inference))
		format.decimal_mark = type_inference_decimal_mark(type_inference, 1);
	if (type_inference->orders[DATE_DAY_FIRST] != type_inference->orders[DATE_MONTH_FIRST])
		format.order = type_inference->orders[DATE_DAY_FIRST] ? DATE_DAY_FIRST : DATE_MONTH_FIRST;
	format.type = type_of(type_inference, format.decimal_mark);
	return format;
}

bool type_inference_allows_network(const struct type_inference *type_inference)
{
	uint64_t values = count_shapes(type_inference, SHAPE_WHOLE, SHAPE_HUGE) +
			  count_shapes(type_inference, SHAPE_BOOL, SHAPE_MAC) + type_inference->shapes[SHAPE_TEXT];

	return 2 * count_shapes(type_inference, SHAPE_IP, SHAPE_PREFIX) >= values;
}

bool type_inference_allows_time(const struct type_inference *type_inference)
{
	return count_shapes(type_inference, SHAPE_WHOLE, SHAPE_HUGE) || type_inference->shapes[SHAPE_DATE] ||
	       !count_shapes(type_inference, SHAPE_BOOL, SHAPE_TEXT);
}
