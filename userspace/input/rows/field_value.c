#include "userspace/input/rows/field_value.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "userspace/input/rows/number_parse.h"

enum { SHOWN_LIMIT = 60 };

bool field_is(const struct input_field *field, const char *word)
{
	return field->length == strlen(word) && !strncasecmp(field->bytes, word, field->length);
}

bool field_means_null(const struct input_field *field)
{
	return !field->length ||
	       (field->length <= 4 && (field_is(field, "null") || field_is(field, "\\N") || field_is(field, "-")));
}

bool field_is_network(const struct input_field *field)
{
	struct value network;

	return value_parse(TYPE_PREFIX, field->bytes, field->length, &network);
}

static bool is_ascii_without_nul(uint64_t word)
{
	return !((word | (word - EACH_BYTE(1))) & EACH_BYTE(0x80));
}

bool field_is_text(const struct input_field *field)
{
	static const uint32_t least[] = { 0, 0x80, 0x800, 0x10000 };
	const uint8_t *at = (const uint8_t *)field->bytes, *end = at + field->length;

	while (at < end) {
		if (end - at >= WORD_BYTES && is_ascii_without_nul(word_at((const char *)at))) {
			at += WORD_BYTES;
			continue;
		}

		uint32_t code = *at++;

		if (code - 1 < 0x7f)
			continue;

		int more = code >= 0xf0 ? 3 : code >= 0xe0 ? 2 : 1;

		if (code < 0xc0 || code > 0xf4 || end - at < more)
			return false;
		code &= 0x3f >> more;
		for (int i = 0; i < more; i++) {
			if ((*at & 0xc0) != 0x80)
				return false;
			code = code << 6 | (*at++ & 0x3f);
		}
		if (code < least[more] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
			return false;
	}
	return true;
}

/* The quotient is taken to 63 bits or 64. Its last bit also stands for any remainder, which settles a tie. */
double field_divide_exactly(int64_t dividend, int64_t divisor)
{
	uint64_t size = dividend < 0 ? -(uint64_t)dividend : (uint64_t)dividend;
	int shift = 63 + __builtin_clzll(size) - __builtin_clzll((uint64_t)divisor);
	unsigned __int128 shifted = (unsigned __int128)size << shift;
	uint64_t quotient = (uint64_t)(shifted / (uint64_t)divisor);

	quotient |= (unsigned __int128)quotient * (uint64_t)divisor != shifted;
	return copysign(ldexp((double)quotient, -shift), (double)dividend);
}

static bool refuse(const struct input_field *field, const char *why, struct error *error)
{
	return error_set(error, ERROR_INCOMPLETE, "'%.*s%s' %s", (int)MIN(field->length, SHOWN_LIMIT), field->bytes,
			 field->length > SHOWN_LIMIT ? "..." : "", why);
}

static bool refuse_as(const struct input_field *field, enum type type, struct error *error)
{
	static const char *const whys[] = {
		[TYPE_INT] = "is not an INT",
		[TYPE_FLOAT] = "is not a FLOAT",
		[TYPE_BOOL] = "is not a BOOL",
		[TYPE_TIME] = "is not a TIME; write seconds since the epoch, or a date such as 2024-01-31T14:00:00Z",
		[TYPE_IP] = "is not an IP address",
		[TYPE_PREFIX] = "is not a PREFIX",
		[TYPE_MAC] = "is not a MAC address",
	};

	return refuse(field, type == TYPE_NULL ? "was not there when the file was opened" : whys[type], error);
}

static bool read_numeral(const struct input_field *field, const struct column_format *format,
			 struct parsed_number *numeral, struct error *error)
{
	struct parsed_number other;

	if (!number_parse(field->bytes, field->length, '.', numeral))
		return (format->semicolons && number_parse(field->bytes, field->length, ',', numeral)) ||
		       refuse_as(field, format->type, error);
	if (!numeral->marked || format->decimal_mark == '.' || (!format->semicolons && !numeral->whole) ||
	    !number_parse(field->bytes, field->length, ',', &other))
		return true;
	*numeral = other;
	return format->decimal_mark || refuse(field,
					      "may have decimals or a mark between thousands; leave such a mark out, "
					      "or add a 0 to the decimals",
					      error);
}

static bool convert_number(const struct input_field *field, const struct column_format *format, struct value *value,
			   struct error *error)
{
	struct parsed_number numeral;
	bool exact;

	if (field->length > 2 && field->bytes[0] == '0' && (field->bytes[1] | ' ') == 'x')
		return value_parse(format->type, field->bytes, field->length, value) ||
		       refuse_as(field, format->type, error);
	if (!read_numeral(field, format, &numeral, error))
		return false;
	if (format->type == TYPE_FLOAT)
		return value_parse(TYPE_FLOAT, numeral.plain, strlen(numeral.plain), value) ||
		       refuse(field, "is beyond the range of a FLOAT", error);
	*value = value_integer(TYPE_INT, 0);
	if (!number_scale(&numeral, 0, &value->integer, &exact))
		return refuse(field, "is beyond the 64 bits of an INT; declare the column as TEXT or FLOAT", error);
	return exact || refuse(field, "is not an INT; declare the column as FLOAT with CREATE STREAM", error);
}

static bool convert_time(const struct input_field *field, const struct column_format *format, struct value *value,
			 struct error *error)
{
	struct parsed_number numeral;
	struct date_readings date;
	bool exact;

	*value = value_integer(TYPE_TIME, 0);
	if (date_parse_local(field->bytes, field->length, &date)) {
		enum date_order order = format->order;

		if (order == DATE_ORDERS && date.valid[DATE_DAY_FIRST] && date.valid[DATE_MONTH_FIRST] &&
		    !date_readings_agree(&date))
			return refuse(field, "may have the day or the month first; write dates as YYYY-MM-DD", error);
		if (order == DATE_ORDERS)
			order = date.valid[DATE_DAY_FIRST] ? DATE_DAY_FIRST : DATE_MONTH_FIRST;
		value->integer = date.moments[order];
		if (date.valid[order])
			return true;
	}
	if (!format->seconds && time_parse_compact(field->bytes, field->length, &value->integer))
		return true;
	if (!format->seconds && field->form == FIELD_WHOLE && time_looks_compact(field->digits))
		return refuse(field, "looks like a date such as 20240131, but there is no such day or time", error);
	return read_numeral(field, format, &numeral, error) &&
	       (number_scale(&numeral, FIELD_SECOND_DIGITS, &value->integer, &exact) ||
		refuse(field, "is too large for seconds since the epoch; if it is milliseconds, divide it by 1000",
		       error));
}

static bool convert_text(const struct input_field *field, const struct column_format *format, struct value *value,
			 struct error *error)
{
	struct input_field bare = field_trimmed(*field);

	*value = (struct value){ 0 };
	if (field_means_null(&bare))
		return true;
	if (format->type == TYPE_INT || format->type == TYPE_FLOAT)
		return convert_number(&bare, format, value, error);
	if (format->type == TYPE_TIME)
		return convert_time(&bare, format, value, error);
	return value_parse(format->type, bare.bytes, bare.length, value) || refuse_as(&bare, format->type, error);
}

bool field_convert_text(const struct input_field *field, const struct column_format *format, struct value *value,
			struct error *error)
{
	if (field->form == FIELD_ABSENT) {
		*value = (struct value){ 0 };
		return true;
	}
	if (format->type != TYPE_TEXT)
		return convert_text(field, format, value, error);
	*value = value_text(field->bytes, field->length);
	return field_is_text(field) ||
	       refuse(field,
		      memchr(field->bytes, 0, field->length) ? "is followed by a NUL byte, which no TEXT may hold"
							     : "is not UTF-8; convert the file with iconv",
		      error);
}
