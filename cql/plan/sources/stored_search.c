#include "cql/plan/sources/stored_search.h"

#include <string.h>
#include <sys/param.h>

#include "cql/plan/expr/function.h"

static bool is_call(const struct expr *expr, const char *name)
{
	return expr->kind == EXPR_CALL && !strcmp(expr->function->name, name);
}

/* The first and the last address of a network. */
static struct search_test span_network(struct search_test test, struct value network)
{
	size_t bits = network.ipv6 ? 128 : 32;

	test.low = network;
	test.low.type = TYPE_IP;
	test.low.bits = (uint8_t)bits;
	test.high = test.low;
	for (size_t bit = network.bits; bit < bits; bit++)
		test.high.address[bit / 8] |= 0x80 >> bit % 8;
	return test;
}

static bool add_test(struct compiler *compiler, struct search_clause *clause, const struct expr *column,
		     const struct expr *constant, bool low, bool high)
{
	struct search_test test = { 0 };

	if (column->kind != EXPR_COLUMN || constant->kind != EXPR_CONSTANT || column->type == TYPE_PREFIX)
		return false;
	test.column = column->column->place;
	if (column->type == TYPE_IP && constant->value.type == TYPE_PREFIX && low && high) {
		test = span_network(test, constant->value);
	} else if (column->type == constant->value.type) {
		test.low = low ? constant->value : test.low;
		test.high = high ? constant->value : test.high;
	} else {
		return false;
	}
	arena_append(compiler->arena, clause->tests, clause->count, test);
	return true;
}

/* Adds tests, one of which any row that meets the condition passes. On failure it may have added some. */
static bool add_tests(struct compiler *compiler, struct search_clause *clause, const struct expr *condition)
{
	const struct expr *const *args = condition->args;
	size_t before = clause->count;

	for (size_t i = 0; is_call(condition, "AND") && i < condition->count; i++) {
		if (add_tests(compiler, clause, args[i]))
			return true;
		clause->count = before;
	}
	if (is_call(condition, "OR") || is_call(condition, "IS TRUE") || is_call(condition, "IN")) {
		bool lists = is_call(condition, "IN");

		for (size_t i = lists; i < condition->count; i++)
			if (!(lists ? add_test(compiler, clause, args[0], args[i], true, true)
				    : add_tests(compiler, clause, args[i])))
				return false;
		return true;
	}

	bool same = is_call(condition, "="), below = is_call(condition, "<") || is_call(condition, "<="),
	     above = is_call(condition, ">") || is_call(condition, ">=");

	return (same || below || above) && (add_test(compiler, clause, args[0], args[1], !below, !above) ||
					    add_test(compiler, clause, args[1], args[0], !above, !below));
}

void stored_search_build(struct compiler *compiler, struct input *input, const struct exprs *conditions)
{
	const struct schema *schema = input->schema;

	input->search = (struct search){ 0 };
	input->from = INT64_MIN;
	input->to = INT64_MAX;
	for (size_t i = 0; input->uses == 1 && i < conditions->count; i++) {
		struct search_clause clause = { 0 };
		bool own = add_tests(compiler, &clause, conditions->items[i]) && clause.count;

		if (own && clause.count == 1 && clause.tests->column == schema_time(schema)) {
			const struct value *low = &clause.tests->low, *high = &clause.tests->high;
			bool strict = is_call(conditions->items[i], "<") || is_call(conditions->items[i], ">");

			input->from = low->type ? MAX(input->from, low->integer) : input->from;
			input->to = high->type && high->integer < input->to ? high->integer + !strict : input->to;
		}
		for (size_t j = 0; own && j < clause.count; j++) {
			clause.tests[j].column -= schema->first_stored;
			own = clause.tests[j].column < schema->count - STORED_EXTRAS - schema->first_stored;
		}
		if (own)
			arena_append(compiler->arena, input->search.clauses, input->search.count, clause);
	}
}

bool stored_search_is_time_bound(const struct schema *schema, const struct expr *condition)
{
	if (!is_call(condition, "<") && !is_call(condition, "<=") && !is_call(condition, ">") &&
	    !is_call(condition, ">="))
		return false;

	bool reversed = condition->args[0]->kind == EXPR_CONSTANT;
	const struct expr *column = condition->args[reversed], *constant = condition->args[!reversed];

	return column->kind == EXPR_COLUMN && column->column->place == schema_time(schema) &&
	       constant->kind == EXPR_CONSTANT && constant->value.type == TYPE_TIME;
}
