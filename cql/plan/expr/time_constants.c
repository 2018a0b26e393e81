#include "cql/plan/expr/time_constants.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "cql/types/time_parse.h"

static bool is_time_of_day(const struct expr *expr)
{
	int64_t moment;

	return expr_is_literal(expr) && time_on_day(expr->value.text.bytes, expr->value.text.length, 0, 0, &moment);
}

/* That time of day, so many days after the day that holds `moment`. */
static int64_t on_day(const struct expr *text, int64_t moment, int days)
{
	time_on_day(text->value.text.bytes, text->value.text.length, moment, days, &moment);
	return moment;
}

static int64_t latest_by(const struct expr *text, int64_t moment)
{
	return on_day(text, moment, on_day(text, moment, 0) <= moment ? 0 : -1);
}

/* Puts a time of day on the date where it lies among the rows. Failing that it takes their date or, if they span
 * midnight, the nearest. */
static int64_t among_rows(struct compiler *compiler, const struct expr *text, struct time_range rows)
{
	int64_t before = latest_by(text, rows.last), after = on_day(text, before, 1);
	char first[VALUE_TEXT_SIZE], last[VALUE_TEXT_SIZE];

	if (on_day(text, before, -1) >= rows.first)
		compiler_refuse(compiler, text->span,
				"%s comes more than once in the input, which runs from %s to %s; write the date too",
				compiler_quote(compiler, text->span), time_text(rows.first, first),
				time_text(rows.last, last));
	if (on_day(text, rows.first, 0) == on_day(text, rows.last, 0))
		return on_day(text, rows.first, 0);
	return rows.first - before <= after - rows.last ? before : after;
}

static int64_t find_day(struct compiler *compiler, const struct expr *text)
{
	struct days *days = compiler->days;
	int64_t today = on_day(text, compiler->now, 0);

	days->asked = true;
	if (days->known)
		return among_rows(compiler, text, days->rows);
	/* At 9:00, in ts >= '08:00' AND ts < '10:00' the end is still to come. */
	for (size_t i = 0; i < days->local_time_count; i++)
		if (days->local_times[i].span.start < text->span.start &&
		    on_day(text, days->local_times[i].moment, 0) == today)
			return today;
	return latest_by(text, compiler->now);
}

static const struct expr *make_time(struct compiler *compiler, const struct expr *text, int64_t moment)
{
	struct days *days = compiler->days;
	enum time_kind kind = time_kind_of(text->value.text.bytes, text->value.text.length);

	if (kind != TIME_ANY_ZONE)
		arena_append(compiler->arena, days->local_times, days->local_time_count,
			     { .span = text->span, .kind = kind, .moment = moment });
	return expr_constant(compiler, text->span, value_integer(TYPE_TIME, moment));
}

static const struct expr *settle(struct compiler *compiler, const struct expr *text, int64_t moment)
{
	struct time_range *valid = &compiler->days->valid;

	valid->first = MAX(valid->first, on_day(text, moment, -1) + 1);
	valid->last = MIN(valid->last, on_day(text, moment, 1) - 1);
	compiler->meaning_changed |= moment != latest_by(text, compiler->now);
	return make_time(compiler, text, moment);
}

/* '2026', '202605', '1130' and '11.30' are meant as a year, a month or a time of day. */
static bool is_quoted_short_number(const struct compiler *compiler, const struct expr *text)
{
	const char *bytes = text->value.text.bytes;
	size_t length = text->value.text.length, digits = 0;

	while (digits < length && isdigit((unsigned char)bytes[digits]))
		digits++;
	return compiler->text[text->span.start] == '\'' &&
	       (digits == length ? digits == 4 || digits == 6
				 : digits <= 2 && digits && length == digits + 3 && bytes[digits] == '.');
}

const struct expr *time_constant_read(struct compiler *compiler, const struct expr *text)
{
	const char *bytes = text->value.text.bytes;
	size_t length = text->value.text.length;
	int64_t moment;

	if (is_time_of_day(text))
		return settle(compiler, text, find_day(compiler, text));
	if (is_quoted_short_number(compiler, text))
		compiler_refuse(
			compiler, text->span,
			"%s would be seconds since 1970; write a day as in '2026-01-01', or a time as in '11:30'",
			compiler_quote(compiler, text->span));
	if (duration_is_ambiguous(bytes, length))
		compiler_refuse(compiler, text->span, DURATION_AMBIGUITY);
	if (time_parse_compact(bytes, length, &moment))
		compiler->meaning_changed = true;
	else if (!time_parse(bytes, length, compiler->now, &moment))
		compiler_refuse(compiler, text->span,
				"%s is not a valid TIME; write '2026-03-01 14:00', '03:10' or '-2h'",
				compiler_quote(compiler, text->span));
	return make_time(compiler, text, moment);
}

void time_constant_read_range(struct compiler *compiler, const struct expr **from, const struct expr **to)
{
	if (!is_time_of_day(*from) || !is_time_of_day(*to))
		return;

	int64_t start = find_day(compiler, *from), end = find_day(compiler, *to);

	if (end < start && compiler->days->known && end >= compiler->days->rows.first)
		start = latest_by(*from, end);
	else if (end < start)
		end = on_day(*to, latest_by(*to, start), 1);
	*from = settle(compiler, *from, start);
	*to = settle(compiler, *to, end);
}

const struct expr *time_constant_from_number(struct compiler *compiler, const struct expr *number)
{
	if (number->kind != EXPR_CONSTANT)
		return number;
	if (number->unit == UNIT_SECONDS)
		compiler_refuse(compiler, number->span,
				"%s is a duration, where a time is needed; for that long ago write it in quotes with a "
				"minus, as in '-5m'",
				compiler_quote(compiler, number->span));
	if (number->value.type != TYPE_INT || !time_looks_compact(number->value.integer))
		return number;

	const char *digits = arena_format(compiler->arena, "%" PRId64, number->value.integer);

	return time_constant_read(compiler, expr_constant(compiler, number->span, value_text(digits, strlen(digits))));
}
