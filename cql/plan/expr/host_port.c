#include "cql/plan/expr/host_port.h"

#include "cql/plan/expr/function.h"

const struct expr *host_port_find_ungrouped(const struct exprs *keys, const struct expr *expr)
{
	if (!expr_holds(expr, EXPR_END) || expr->kind == EXPR_AGGREGATE ||
	    (keys && exprs_find(keys, expr) < keys->count))
		return NULL;
	for (size_t i = 0; i < expr->count; i++) {
		const struct expr *found = host_port_find_ungrouped(keys, expr->args[i]);

		if (found)
			return found;
	}
	return expr->kind == EXPR_END ? expr : NULL;
}

void host_port_refuse_ungrouped(struct compiler *compiler, const struct exprs *keys, const struct expr *expr)
{
	const struct expr *found = host_port_find_ungrouped(keys, expr);

	if (found)
		compiler_refuse(compiler, found->span,
				"%s means either end, so it has a value only in a comparison with something else, or "
				"once grouped by; use %s or %s",
				found->end->name, found->end->source, found->end->destination);
}

void host_port_check_aggregates(struct compiler *compiler, const struct exprs *keys, const struct expr *expr)
{
	if (!expr || !expr_holds(expr, EXPR_END) || !expr_holds(expr, EXPR_AGGREGATE))
		return;
	for (size_t i = 0; i < expr->count; i++) {
		if (expr_holds(expr->args[i], EXPR_AGGREGATE)) {
			host_port_check_aggregates(compiler, keys, expr->args[i]);
		} else if (expr->kind == EXPR_AGGREGATE) {
			host_port_refuse_ungrouped(compiler, keys, expr->args[i]);
			compiler->meaning_changed |= expr_holds(expr->args[i], EXPR_END);
		}
	}
}

/* TRUE if the comparison holds for either end, and never NULL. A negative one (!=, IS DISTINCT FROM) must hold for
 * both. */
static const struct expr *either_end(struct compiler *compiler, const struct expr *call)
{
	bool unequal = call->function == function_named("!=");
	const struct expr *ends[2], **args = arena_new(compiler->arena, const struct expr *, call->count);

	for (int end = 0; end < 2; end++) {
		for (size_t i = 0; i < call->count; i++)
			args[i] = expr_at_end(compiler, call->args[i], end);
		ends[end] = function_call_named(compiler, call->span, unequal ? "=" : call->function->name, args,
						call->count);
	}
	if (call->function == function_named("IS DISTINCT FROM"))
		return FUNCTION_CALL(compiler, call->span, "AND", ends[0], ends[1]);

	const struct expr *either = FUNCTION_CALL(compiler, call->span, "IS TRUE",
						  FUNCTION_CALL(compiler, call->span, "OR", ends[0], ends[1]));

	return unequal ? FUNCTION_CALL(compiler, call->span, "NOT", either) : either;
}

/* Taken as either end, `src_ip = host` would be true of every packet. There `host` can only mean a group's key. */
static bool compares_with_own_end(struct compiler *compiler, const struct expr *call)
{
	for (int end = 0; end < 2; end++) {
		const struct expr *subject = expr_at_end(compiler, call->args[0], end);

		for (size_t i = 1; i < call->count; i++)
			if (expr_equal(subject, expr_at_end(compiler, call->args[i], end)))
				return true;
	}
	return false;
}

/* A host or port that stays in the call is refused later, unless GROUP BY names it. */
const struct expr *host_port_call(struct compiler *compiler, const struct exprs *keys, struct expr call)
{
	for (size_t i = 0; call.function->comparison && i < call.count; i++)
		if (host_port_find_ungrouped(keys, call.args[i]))
			return compares_with_own_end(compiler, &call) ? function_call(compiler, call)
								      : either_end(compiler, &call);
	return function_call(compiler, call);
}

const struct expr *host_port_ends_differ(struct compiler *compiler, const struct exprs *keys)
{
	struct exprs differences = { 0 };

	for (size_t i = 0; i < keys->count; i++)
		if (expr_holds(keys->items[i], EXPR_END))
			exprs_add(compiler, &differences,
				  FUNCTION_CALL(compiler, keys->items[i]->span, "IS DISTINCT FROM",
						expr_at_end(compiler, keys->items[i], false),
						expr_at_end(compiler, keys->items[i], true)));
	return differences.count ? function_call_named(compiler, differences.items[0]->span, "OR", differences.items,
						       differences.count)
				 : NULL;
}
