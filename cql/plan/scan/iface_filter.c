#include "cql/plan/scan/iface_filter.h"

#include <string.h>

#include "cql/plan/expr/function.h"

static bool reads_only(const struct expr *expr, size_t key)
{
	bool only = expr->kind != EXPR_INPUT || expr->input.index == key;

	for (size_t i = 0; only && i < expr->count; i++)
		only = reads_only(expr->args[i], key);
	return only;
}

static bool is_call_of(const struct expr *expr, const char *name)
{
	return expr->kind == EXPR_CALL && expr->function == function_named(name);
}

/* Whether the condition fails, given only that key of the row. */
static bool refuses(const struct expr *condition, size_t key, struct evaluation *evaluation)
{
	size_t refusing = 0;

	if (reads_only(condition, key))
		return !expr_test(condition, evaluation) && !evaluation->failed;
	if (!is_call_of(condition, "AND") && !is_call_of(condition, "OR"))
		return false;
	for (size_t i = 0; i < condition->count; i++)
		refusing += refuses(condition->args[i], key, evaluation);
	return is_call_of(condition, "AND") ? refusing > 0 : refusing == condition->count;
}

bool scan_excludes_iface(const struct scan *scan, const char *name)
{
	struct value row[PART_LIMIT];
	struct error ignored;

	for (size_t key = 0; scan->other_filters && key < scan->key_count && key < LENGTH(row); key++) {
		const struct expr *expr = scan->keys[key].expr;

		if (expr->kind != EXPR_COLUMN || expr->column->coding != CODING_IFACE)
			continue;
		row[key] = value_text(name, strlen(name));
		return refuses(scan->other_filters, key, &(struct evaluation){ .row = row, .error = &ignored });
	}
	return false;
}
