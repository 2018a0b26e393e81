/* CAST. */
#include <endian.h>
#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "cql/plan/expr/coerce.h"
#include "cql/plan/expr/function.h"
#include "cql/types/time_parse.h"

static bool converts(enum type from, enum type to)
{
	if (from == TYPE_NULL || from == TYPE_TEXT || to == TYPE_TEXT)
		return true;
	if ((from == TYPE_IP && to == TYPE_INT) || (from == TYPE_INT && to == TYPE_IP))
		return true;
	if (type_is_address(from) || type_is_address(to))
		return type_is_address(from) && type_is_address(to);
	if (from == TYPE_MAC || to == TYPE_MAC)
		return false;
	return type_is_number(from) || type_is_number(to);
}

/* The call's type is already set, to the target. */
static const struct expr *check_cast(struct compiler *compiler, struct expr *call)
{
	const struct expr *operand = call->args[0];

	if (operand->type == call->type)
		return operand;
	if (!converts(operand->type, call->type))
		compiler_refuse(compiler, call->span, "%s cannot be cast to %s", type_name(operand->type),
				type_name(call->type));
	if (operand->kind == EXPR_CONSTANT && operand->value.type == TYPE_TEXT)
		return coerce_literal(compiler, operand, call->type);
	if (type_is_number(call->type) && (operand->unit != UNIT_PROTOCOL || call->type == TYPE_INT))
		call->unit = operand->unit;
	return NULL;
}

static struct value read_text(const struct expr *call, const struct value *text, struct evaluation *evaluation)
{
	struct value value = value_integer(TYPE_TIME, 0);
	char message[200];

	if (call->type == TYPE_TIME ? time_parse(text->text.bytes, text->text.length, 0, &value.integer)
				    : value_parse(call->type, text->text.bytes, text->text.length, &value))
		return value;
	snprintf(message, sizeof message, "'%.*s' is not a valid %s", (int)MIN(text->text.length, 100),
		 text->text.bytes, type_name(call->type));
	return evaluation_fail(evaluation, call, message);
}

/* Among numbers, a TIME is seconds since the epoch. A long double holds every INT exactly. */
static struct value convert_number(const struct expr *call, const struct value *value, struct evaluation *evaluation)
{
	long double number = value->type == TYPE_FLOAT ? value->real : (long double)value->integer;

	if (value->type == TYPE_TIME)
		number /= SECOND;
	if (call->type == TYPE_FLOAT)
		return value_real((double)number);
	if (call->type == TYPE_BOOL)
		return value_integer(TYPE_BOOL, number != 0);
	/* A FLOAT near today's date resolves a quarter of a microsecond, so its further digits are noise. */
	if (call->type == TYPE_TIME)
		number = roundl(number * 1000000) * MICROSECOND;
	if (number < INT64_MIN || number > INT64_MAX)
		return evaluation_overflow(evaluation, call);
	return value_integer(call->type, (int64_t)number);
}

/* Tables such as IP2Location's give IPv4 addresses as numbers. An IPv6 address has no INT, and is in no such range. */
static struct value address_as_number(const struct value *address)
{
	uint32_t number;

	memcpy(&number, address->address, sizeof number);
	return address->ipv6 ? (struct value){ 0 } : value_integer(TYPE_INT, be32toh(number));
}

static struct value number_as_address(const struct expr *call, int64_t number, struct evaluation *evaluation)
{
	struct value address = { .address = { 0 }, .type = TYPE_IP, .bits = 32 };
	uint32_t bytes = htobe32((uint32_t)number);

	if (number < 0 || number > UINT32_MAX)
		return evaluation_fail(evaluation, call, "only a number from 0 to 4294967295 is an IPv4 address");
	memcpy(address.address, &bytes, sizeof bytes);
	return address;
}

static struct value apply_cast(const struct expr *call, const struct value *args, struct evaluation *evaluation)
{
	struct value value = args[0];

	if (call->type == TYPE_TEXT) {
		char *text = evaluation_text(evaluation, VALUE_TEXT_SIZE);

		return text ? value_text(text, value_format(&value, text)) : (struct value){ 0 };
	}
	if (value.type == TYPE_TEXT)
		return read_text(call, &value, evaluation);
	if (value.type == TYPE_IP && call->type == TYPE_INT)
		return address_as_number(&value);
	if (value.type == TYPE_INT && call->type == TYPE_IP)
		return number_as_address(call, value.integer, evaluation);
	if (!type_is_address(call->type))
		return convert_number(call, &value, evaluation);
	value.type = call->type;
	if (call->type == TYPE_IP)
		value.bits = value.ipv6 ? 128 : 32;
	return value;
}

static struct lowered lower_cast(struct arena *arena, const struct expr *call)
{
	struct lowered lowered = *call->args[0]->lowered;
	enum type from = call->args[0]->type;

	if (from == TYPE_NULL)
		return lowered_constant(arena, &(struct value){ 0 });
	if (call->type == TYPE_BOOL)
		return lowered_test(arena, lowered.known,
				    term_not(arena, term_with(arena, TERM_EQUAL, lowered.words[0], 0)));
	if (call->type == TYPE_TIME || call->type == TYPE_IP || (from == TYPE_IP && call->type == TYPE_INT))
		return (struct lowered){ 0 };
	if (from == TYPE_TIME)
		lowered.words[0] = term_with(arena, TERM_DIVIDE, lowered.words[0], SECOND);
	return lowered;
}

const struct function conversion_functions[] = {
	{ .name = "CAST",
	  .form = FORM_CAST,
	  .least = 1,
	  .most = 1,
	  .check = check_cast,
	  .apply = apply_cast,
	  .lower = lower_cast },
	{ 0 },
};
