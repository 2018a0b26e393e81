/* Comparisons: of two values, with a range, with a list, and with a pattern. */
#include "cql/plan/expr/comparison.h"

#include <stdlib.h>
#include <string.h>

#include "cql/plan/expr/address.h"
#include "cql/plan/expr/coerce.h"
#include "cql/plan/expr/function.h"
#include "cql/plan/expr/strict_batch.h"
#include "cql/plan/expr/time_constants.h"
#include "cql/types/text_ends.h"

/* A comparison's variant is the set of outcomes that make it true. */
enum { BELOW = 1, SAME = 2, ABOVE = 4 };

enum { PATTERN_LIMIT = 1000 };

static const struct expr *check_alike(struct compiler *compiler, struct expr *call)
{
	coerce_alike(compiler, call->args, call->count, true);
	if (type_is_address(call->args[0]->type))
		coerce_alike(compiler, call->args, call->count, false);
	call->type = TYPE_BOOL;
	return NULL;
}

/* An address "equals" any network that it is in, as in Wireshark's filters. */
static const struct expr *check_equality(struct compiler *compiler, struct expr *call)
{
	const struct expr **args = call->args;

	coerce_alike(compiler, args, 2, true);
	if (!type_is_address(args[0]->type) || args[0]->type == args[1]->type)
		return check_alike(compiler, call);

	bool reversed = args[0]->type == TYPE_PREFIX;
	const struct expr *within = FUNCTION_CALL(compiler, call->span, "IN", args[reversed], args[!reversed]);

	return call->function->variant == SAME ? within : FUNCTION_CALL(compiler, call->span, "NOT", within);
}

static struct value apply_comparison(const struct expr *call, const struct value *args, struct evaluation *evaluation)
{
	bool integers = args[0].type == TYPE_INT && args[1].type == TYPE_INT;
	int order = integers ? (args[0].integer > args[1].integer) - (args[0].integer < args[1].integer)
			     : value_compare(&args[0], &args[1]);

	(void)evaluation;
	return value_integer(TYPE_BOOL, (call->function->variant & (order < 0 ? BELOW : order ? ABOVE : SAME)) != 0);
}

/* Most texts differ in their first byte, which spares a call. */
static void compare_wide(const struct expr *call, struct vector a, struct vector b, struct vector to, size_t count)
{
	int outcomes = call->function->variant;

	for (size_t row = 0; row < count; row++) {
		const struct value *left = &a.values[row], *right = &b.values[row];
		bool null = a.nulls[row] | b.nulls[row];
		int order = 0;

		if (!null && a.type == TYPE_TEXT && left->text.length && right->text.length)
			order = (uint8_t)*left->text.bytes - (uint8_t)*right->text.bytes;
		if (!null && !order)
			order = value_compare(left, right);
		to.nulls[row] = null;
		to.integers[row] = !null && outcomes & (order < 0 ? BELOW : order ? ABOVE : SAME);
	}
}

/* A test for two outcomes is the opposite of that for the third. */
static bool is_negated(int outcomes)
{
	return outcomes & (outcomes - 1);
}

static int tested_outcome(int outcomes)
{
	return is_negated(outcomes) ? outcomes ^ (BELOW | SAME | ABOVE) : outcomes;
}

/* For integers of one type, or for texts that need only be equal or not. */
static void compare_plainly(int outcomes, const struct vector *args, const struct vector *result, size_t count)
{
	int tested = tested_outcome(outcomes);
	const struct vector a = args[tested == ABOVE], b = args[tested != ABOVE], to = *result;
	bool negated = is_negated(outcomes);

	strict_batch_begin(args, result, count);
	if (a.type == TYPE_TEXT) {
		for (size_t row = 0; row < count; row++)
			to.integers[row] = !to.nulls[row] && texts_are_equal(&a.values[row], &b.values[row]) ^ negated;
	} else if (tested == SAME) {
#pragma GCC unroll 4
		for (size_t row = 0; row < count; row++)
			to.integers[row] = (a.integers[row] == b.integers[row]) ^ negated;
	} else {
#pragma GCC unroll 4
		for (size_t row = 0; row < count; row++)
			to.integers[row] = (a.integers[row] < b.integers[row]) ^ negated;
	}
	strict_batch_end(result, count);
}

__attribute__((flatten)) static void apply_comparison_batch(const struct expr *call, const struct vector *args,
							    const struct vector *result, size_t count,
							    struct evaluation *evaluation)
{
	enum type type = args[0].type == args[1].type ? args[0].type : TYPE_NULL;

	if (type_is_wide(type) ? type == TYPE_TEXT && tested_outcome(call->function->variant) == SAME
			       : type != TYPE_NULL && type != TYPE_FLOAT)
		compare_plainly(call->function->variant, args, result, count);
	else if (type_is_wide(args[0].type) && type_is_wide(args[1].type))
		compare_wide(call, args[0], args[1], *result, count);
	else if (args[0].type == TYPE_NULL || args[1].type == TYPE_NULL)
		vector_fill(result, &(struct value){ 0 }, count);
	else
		function_apply_to_pairs(apply_comparison, call, args, result, count, evaluation);
}

static struct lowered lower_comparison(struct arena *arena, const struct expr *call)
{
	const struct lowered *a = call->args[0]->lowered, *b = call->args[1]->lowered;
	bool negated = is_negated(call->function->variant);
	int tested = tested_outcome(call->function->variant);
	const struct term *test;

	if (tested == SAME)
		test = lowered_same(arena, call->args[0]->type, a, b);
	else if (type_is_address(call->args[0]->type))
		return (struct lowered){ 0 };
	else
		test = term_binary(arena, TERM_LESS, (tested == BELOW ? a : b)->words[0],
				   (tested == BELOW ? b : a)->words[0]);
	return lowered_test(arena, term_binary(arena, TERM_BOTH, a->known, b->known),
			    negated ? term_not(arena, test) : test);
}

static struct value evaluate_distinct(const struct expr *call, struct evaluation *evaluation)
{
	struct value a = expr_evaluate(call->args[0], evaluation), b = expr_evaluate(call->args[1], evaluation);

	return value_integer(TYPE_BOOL, value_compare(&a, &b) != 0);
}

static struct lowered lower_distinct(struct arena *arena, const struct expr *call)
{
	const struct lowered *a = call->args[0]->lowered, *b = call->args[1]->lowered;
	const struct term *both_null = term_not(arena, term_binary(arena, TERM_EITHER, a->known, b->known));
	const struct term *same = term_binary(arena, TERM_BOTH, term_binary(arena, TERM_BOTH, a->known, b->known),
					      lowered_same(arena, call->args[0]->type, a, b));

	return lowered_test(arena, term_constant(arena, 1),
			    term_not(arena, term_binary(arena, TERM_EITHER, both_null, same)));
}

static const struct expr *check_between(struct compiler *compiler, struct expr *call)
{
	const struct expr **args = call->args;

	if (args[0]->type == TYPE_TIME)
		time_constant_read_range(compiler, &args[1], &args[2]);
	return FUNCTION_CALL(compiler, call->span, "AND", FUNCTION_CALL(compiler, call->span, ">=", args[0], args[1]),
			     FUNCTION_CALL(compiler, call->span, "<=", args[0], args[2]));
}

/* The order of a list, in which an IP is the PREFIX of its whole length. */
static int compare_members(struct value a, struct value b)
{
	if (type_is_address(a.type) && type_is_address(b.type))
		a.type = b.type = TYPE_PREFIX;
	return value_compare(&a, &b);
}

static int compare_constants(const void *a, const void *b)
{
	return compare_members((*(const struct expr *const *)a)->value, (*(const struct expr *const *)b)->value);
}

static bool matches(const struct value *value, const struct value *member)
{
	if (value->type == TYPE_NULL || member->type == TYPE_NULL)
		return value->type == member->type;
	return type_is_address(value->type) ? value_within(value, member) : !value_compare(value, member);
}

static const struct function in_sorted;

/* A member that an earlier one covers is dropped. A value can then match only the last member that is not above it. */
void comparison_sort_list(struct expr *call)
{
	const struct expr **members = call->args + 1;
	size_t count = call->count - 1, kept = 1;

	qsort(members, count, sizeof(const struct expr *), compare_constants);
	for (size_t i = 1; i < count; i++)
		if (!matches(&members[i]->value, &members[kept - 1]->value))
			members[kept++] = members[i];
	call->count = kept + 1;
	call->function = &in_sorted;
}

static const struct expr *check_in(struct compiler *compiler, struct expr *call)
{
	coerce_alike(compiler, call->args, call->count, true);
	call->type = TYPE_BOOL;
	for (size_t i = 1; i < call->count; i++)
		if (call->args[i]->kind != EXPR_CONSTANT)
			return NULL;
	comparison_sort_list(call);
	return NULL;
}

static struct value evaluate_in(const struct expr *call, struct evaluation *evaluation)
{
	struct value value = expr_evaluate(call->args[0], evaluation), result = value_integer(TYPE_BOOL, false);

	if (value.type == TYPE_NULL)
		return value;
	for (size_t i = 1; i < call->count; i++) {
		struct value member = expr_evaluate(call->args[i], evaluation);

		if (member.type == TYPE_NULL)
			result = member;
		else if (matches(&value, &member))
			return value_integer(TYPE_BOOL, true);
	}
	return result;
}

static struct value search_members(const struct expr *call, struct value value)
{
	size_t low = 1, high = call->count;

	if (value.type == TYPE_NULL)
		return value;
	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;

		if (compare_members(call->args[middle]->value, value) <= 0)
			low = middle;
		else
			high = middle;
	}
	if (matches(&value, &call->args[low]->value))
		return value_integer(TYPE_BOOL, true);
	return call->args[1]->value.type == TYPE_NULL ? call->args[1]->value : value_integer(TYPE_BOOL, false);
}

static struct value evaluate_in_sorted(const struct expr *call, struct evaluation *evaluation)
{
	return search_members(call, expr_evaluate(call->args[0], evaluation));
}

/* Only a short list is taken a batch at a time, so comparing an integer with each member costs less than a search. */
static void apply_in_sorted_batch(const struct expr *call, const struct vector *args, const struct vector *result,
				  size_t count, struct evaluation *evaluation)
{
	const struct vector from = *args, to = *result;
	bool integers = from.type == TYPE_INT;

	(void)evaluation;
	for (size_t i = 1; i < call->count; i++)
		integers &= call->args[i]->value.type == TYPE_INT;
	if (!integers) {
		for (size_t row = 0; row < count; row++) {
			struct value found = search_members(call, vector_get(&from, row));

			vector_set(&to, row, &found);
		}
		return;
	}
	memcpy(to.nulls, from.nulls, count);
	memset(to.integers, 0, count * sizeof *to.integers);
	for (size_t i = 1; i < call->count; i++) {
		int64_t member = call->args[i]->value.integer;

#pragma GCC unroll 4
		for (size_t row = 0; row < count; row++)
			to.integers[row] |= from.integers[row] == member;
	}
	strict_batch_end(result, count);
}

static struct lowered lower_in(struct arena *arena, const struct expr *call)
{
	const struct expr *value = call->args[0];
	const struct term *found = term_constant(arena, 0), *all_known = term_constant(arena, 1);

	for (size_t i = 1; i < call->count; i++) {
		const struct expr *member = call->args[i];
		const struct term *match;

		if (member->type != TYPE_PREFIX && value->type != TYPE_PREFIX)
			match = lowered_same(arena, value->type, value->lowered, member->lowered);
		else if (member->kind == EXPR_CONSTANT)
			match = address_lower_within(arena, value->lowered, &member->value);
		else
			return (struct lowered){ 0 };
		found = term_binary(arena, TERM_EITHER, found,
				    term_binary(arena, TERM_BOTH, member->lowered->known, match));
		all_known = term_binary(arena, TERM_BOTH, all_known, member->lowered->known);
	}
	return lowered_test(
		arena,
		term_binary(arena, TERM_BOTH, value->lowered->known, term_binary(arena, TERM_EITHER, all_known, found)),
		found);
}

static const struct expr *check_like(struct compiler *compiler, struct expr *call)
{
	for (size_t i = 0; i < call->count; i++)
		if (call->args[i]->type != TYPE_TEXT && call->args[i]->type != TYPE_NULL)
			compiler_refuse(compiler, call->args[i]->span, "LIKE needs TEXT, but %s is %s; %s",
					compiler_quote(compiler, call->args[i]->span), type_name(call->args[i]->type),
					type_is_address(call->args[i]->type) ? "match a network with IN 10.0.0.0/8"
									     : "CAST it AS TEXT");
	/* PostgreSQL and MySQL take a backslash as the escape, and standard SQL takes it as itself. */
	if (call->count == 2 && expr_is_literal(call->args[1]) &&
	    memchr(call->args[1]->value.text.bytes, '\\', call->args[1]->value.text.length))
		compiler_refuse(compiler, call->args[1]->span,
				"say what this pattern's backslash is: add ESCAPE '\\' if it escapes the next "
				"character, or ESCAPE '!' if it is itself");
	/* Matching can take the text's length times the pattern's. */
	if (call->args[1]->kind == EXPR_CONSTANT && expr_text_limit(call->args[1]) > PATTERN_LIMIT)
		compiler_refuse(compiler, call->args[1]->span, "a LIKE pattern is at most %d bytes", PATTERN_LIMIT);
	call->type = TYPE_BOOL;
	return NULL;
}

/* The size of the UTF-8 character that starts at `at`. */
static size_t character_size(const struct value *text, size_t at)
{
	size_t end = at + 1;

	while (end < text->text.length && (text->text.bytes[end] & 0xc0) == 0x80)
		end++;
	return end - at;
}

static bool same_character(const struct value *a, size_t a_at, const struct value *b, size_t b_at)
{
	size_t size = character_size(a, a_at);

	return size == character_size(b, b_at) && !memcmp(a->text.bytes + a_at, b->text.bytes + b_at, size);
}

/* On a mismatch, only the latest % needs to match more text, so this never backtracks further. */
static bool like(const struct value *text, const struct value *pattern, const struct value *escape)
{
	size_t at = 0, next = 0, retry_at = 0, retry_next = 0;

	while (at < text->text.length || next < pattern->text.length) {
		bool more = next < pattern->text.length;
		size_t literal = next;

		if (more && escape && same_character(pattern, next, escape, 0))
			literal += escape->text.length;
		if (more && literal == next && pattern->text.bytes[next] == '%') {
			retry_next = ++next;
			retry_at = at;
		} else if (at < text->text.length && literal < pattern->text.length &&
			   ((literal == next && pattern->text.bytes[next] == '_') ||
			    same_character(text, at, pattern, literal))) {
			at += character_size(text, at);
			next = literal + character_size(pattern, literal);
		} else if (retry_next && retry_at < text->text.length) {
			at = retry_at += character_size(text, retry_at);
			next = retry_next;
		} else {
			return false;
		}
	}
	return true;
}

static struct value apply_like(const struct expr *call, const struct value *args, struct evaluation *evaluation)
{
	if (call->count == 2)
		return value_integer(TYPE_BOOL, like(&args[0], &args[1], NULL));
	if (character_size(&args[2], 0) != args[2].text.length)
		return evaluation_fail(evaluation, call->args[2], "ESCAPE takes one character");
	return value_integer(TYPE_BOOL, like(&args[0], &args[1], &args[2]));
}

#define COMPARISON(symbol, checker, outcomes)                                                                          \
	{                                                                                                              \
		.name = (symbol), .form = FORM_INFIX, .least = 2, .most = 2, .check = (checker),                       \
		.apply = apply_comparison, .apply_batch = apply_comparison_batch, .batch_takes_wide = true,            \
		.lower = lower_comparison, .variant = (outcomes), .comparison = true                                   \
	}

static const struct function in_sorted = { .name = "IN",
					   .form = FORM_LIST,
					   .evaluate = evaluate_in_sorted,
					   .apply_batch = apply_in_sorted_batch,
					   .batch_takes_wide = true,
					   .lower = lower_in };

const struct function comparison_functions[] = {
	COMPARISON("=", check_equality, SAME),
	COMPARISON("!=", check_equality, BELOW | ABOVE),
	COMPARISON("<", check_alike, BELOW),
	COMPARISON("<=", check_alike, BELOW | SAME),
	COMPARISON(">", check_alike, ABOVE),
	COMPARISON(">=", check_alike, ABOVE | SAME),
	{ .name = "IS DISTINCT FROM",
	  .form = FORM_INFIX,
	  .least = 2,
	  .most = 2,
	  .check = check_alike,

	  .evaluate = evaluate_distinct,
	  .lower = lower_distinct,
	  .comparison = true },
	{ .name = "BETWEEN", .form = FORM_LIST, .least = 3, .most = 3, .check = check_between, .comparison = true },
	{ .name = "IN",
	  .form = FORM_LIST,
	  .least = 2,
	  .most = 0,
	  .check = check_in,

	  .evaluate = evaluate_in,
	  .lower = lower_in,
	  .comparison = true },
	{ .name = "LIKE",
	  .form = FORM_INFIX,
	  .least = 2,
	  .most = 3,
	  .check = check_like,
	  .apply = apply_like,
	  .comparison = true },
	{ 0 },
};
