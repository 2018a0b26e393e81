#include "cql/plan/resolve.h"

#include <ctype.h>
#include <string.h>

#include "cql/plan/bind.h"
#include "cql/types/moment.h"

struct resolver {
	struct compiler *compiler;
	const struct ast_select *select;
	struct query *query;
	struct alias *aliases;
	size_t alias_count;
};

static struct window resolve_window(struct compiler *compiler, const struct ast_window *typed)
{
	const int64_t least = 10 * MILLISECOND, most = INT64_C(3660) * 86400 * SECOND;
	struct window window = { typed->range, typed->slide, 0 };

	if (!window.range)
		return (struct window){ 0 };
	if (!window.slide)
		window.slide = window.range < SECOND ? window.range : SECOND;
	window.pane = common_divisor(window.range, window.slide);
	if (window.range < least || window.slide < least)
		compiler_refuse(compiler, typed->span, "a window's range and slide are at least 10ms");
	if (window.range > most || window.slide > most)
		compiler_refuse(compiler, typed->span, "a window's range and slide are at most 3660 days");
	if (window.pane % MILLISECOND)
		compiler_refuse(compiler, typed->span, "a window's range and slide are whole milliseconds");
	if (window.range / window.pane > PANE_LIMIT)
		compiler_refuse(compiler, typed->span,
				"this window is made of more than %d panes; use a longer SLIDE that divides the range",
				PANE_LIMIT);
	return window;
}

static struct scope scope_of(const struct resolver *resolver, const char *clause)
{
	return (struct scope){ resolver->compiler, &resolver->select->source, .select = resolver->select,
			       .clause = clause };
}

/* For the clauses in which the aliases of SELECT are visible. */
static struct scope late_scope_of(const struct resolver *resolver, const char *clause, bool above_groups)
{
	struct scope scope = scope_of(resolver, clause);

	scope.aliases = resolver->aliases;
	scope.alias_count = resolver->alias_count;
	scope.aggregates = above_groups;
	scope.groups = above_groups ? &resolver->query->groups : NULL;
	return scope;
}

static void check_count(struct compiler *compiler, size_t count, struct span span, const char *clause)
{
	if (count == COLUMN_LIMIT)
		compiler_refuse(compiler, span, "%s takes at most %d columns", clause, COLUMN_LIMIT);
}

static const char *name_item(struct compiler *compiler, const struct ast_item *item)
{
	if (item->alias)
		return item->alias;

	const struct ast *ast = item->expression;
	char *name = arena_format(compiler->arena, "%s",
				  ast->kind == AST_NAME ? ast->name : compiler_quote(compiler, ast->span));

	for (char *letter = name; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	return name;
}

static void add_output(struct resolver *resolver, const struct expr *expr, const char *name)
{
	struct query *query = resolver->query;
	size_t count = query->outputs.count;

	check_count(resolver->compiler, count, expr->span, "SELECT");
	arena_append(resolver->compiler->arena, query->columns, count, { name, expr->type, .unit = expr->unit });
	arena_append(resolver->compiler->arena, query->outputs.items, query->outputs.count, expr);
}

static void resolve_items(struct resolver *resolver)
{
	struct compiler *compiler = resolver->compiler;
	struct scope scope = scope_of(resolver, "SELECT");

	scope.aggregates = true;
	scope.groups = &resolver->query->groups;
	resolver->query->outputs.count = resolver->alias_count = 0;
	for (size_t i = 0; i < resolver->select->item_count; i++) {
		const struct ast_item *item = &resolver->select->items[i];

		if (item->expression->kind == AST_STAR) {
			bind_qualifier(&scope, item->expression);
			for (const struct column *column = packet_columns; column->name; column++)
				add_output(resolver, expr_column(compiler, item->expression->span, column),
					   column->name);
			continue;
		}

		const struct expr *expr = bind_expression(&scope, item->expression);

		add_output(resolver, expr, name_item(compiler, item));
		if (item->alias)
			arena_append(compiler->arena, resolver->aliases, resolver->alias_count, { item->alias, expr });
	}
}

/* In `SELECT len/100 AS len ... GROUP BY len/100` the second `len` cannot be meant as the alias. */
static const struct expr *find_repeated(const struct resolver *resolver, const struct ast *ast)
{
	const char *text = resolver->compiler->text;

	for (size_t i = 0, alias = 0; ast->kind != AST_NAME && i < resolver->select->item_count; i++) {
		const struct ast_item *item = &resolver->select->items[i];
		struct span span = item->expression->span;

		if (item->alias && span.length == ast->span.length &&
		    !strncasecmp(text + span.start, text + ast->span.start, span.length) &&
		    !expr_holds(resolver->aliases[alias].expr, EXPR_AGGREGATE))
			return resolver->aliases[alias].expr;
		alias += item->alias != NULL;
	}
	return NULL;
}

/* A whole number is the place of a column in SELECT. */
static const struct expr *resolve_key(const struct resolver *resolver, const struct scope *scope, const struct ast *ast)
{
	const struct exprs *outputs = &resolver->query->outputs;

	if (ast->kind != AST_LITERAL)
		return find_repeated(resolver, ast) ? find_repeated(resolver, ast) : bind_expression(scope, ast);
	if (ast->value.type != TYPE_INT)
		compiler_refuse(resolver->compiler, ast->span,
				"%s a constant does nothing; a name goes bare or in double quotes", scope->clause);
	if (ast->value.integer < 1 || (uint64_t)ast->value.integer > outputs->count)
		compiler_refuse(resolver->compiler, ast->span, "there is no column %s: SELECT has %zu",
				compiler_quote(resolver->compiler, ast->span), outputs->count);

	const struct expr *output = outputs->items[ast->value.integer - 1];

	if (!scope->aggregates && expr_holds(output, EXPR_AGGREGATE))
		compiler_refuse(resolver->compiler, ast->span, "column %s is an aggregate, which cannot stand in %s",
				compiler_quote(resolver->compiler, ast->span), scope->clause);
	return output;
}

static void resolve_groups(struct resolver *resolver)
{
	const struct ast_select *select = resolver->select;
	struct query *query = resolver->query;
	struct scope scope = late_scope_of(resolver, "GROUP BY", false);

	for (size_t i = 0; i < select->group_count; i++) {
		check_count(resolver->compiler, i, select->groups[i]->span, scope.clause);
		exprs_intern(resolver->compiler, &query->groups, resolve_key(resolver, &scope, select->groups[i]));
	}
	for (size_t i = 0; select->group_by_all && i < query->outputs.count; i++)
		if (!expr_holds(query->outputs.items[i], EXPR_AGGREGATE))
			exprs_intern(resolver->compiler, &query->groups, query->outputs.items[i]);
	/* Only now is it known whether `port < 1024` in SELECT speaks of a packet's ends or of a group's key. */
	for (size_t i = 0; i < query->groups.count; i++) {
		if (expr_holds(query->groups.items[i], EXPR_END)) {
			resolve_items(resolver);
			break;
		}
	}
}

static void resolve_orders(struct resolver *resolver)
{
	struct scope scope = late_scope_of(resolver, "ORDER BY", true);
	struct orders *orders = &resolver->query->orders;

	for (size_t i = 0; i < resolver->select->order_count; i++) {
		const struct ast_order *order = &resolver->select->orders[i];

		check_count(resolver->compiler, i, order->expression->span, scope.clause);
		arena_append(
			resolver->compiler->arena, orders->items, orders->count,
			{ resolve_key(resolver, &scope, order->expression), order->descending, order->nulls_first });
	}
}

static bool is_aggregated(const struct query *query)
{
	bool aggregated = query->groups.count || query->having;

	for (size_t i = 0; i < query->outputs.count; i++)
		aggregated |= expr_holds(query->outputs.items[i], EXPR_AGGREGATE);
	for (size_t i = 0; i < query->orders.count; i++)
		aggregated |= expr_holds(query->orders.items[i].expr, EXPR_AGGREGATE);
	return aggregated;
}

const struct query *resolve_query(struct compiler *compiler, const struct ast_select *select)
{
	struct query *query = arena_new(compiler->arena, struct query, 1);
	struct resolver resolver = { compiler, select, .query = query };

	if (strcasecmp(select->source.name, "packets") != 0)
		compiler_refuse(compiler, select->source.span, "unknown stream '%s'; did you mean packets?",
				select->source.name);
	query->window = resolve_window(compiler, &select->source.window);
	resolve_items(&resolver);
	if (select->where) {
		struct scope scope = scope_of(&resolver, "WHERE");

		query->where = bind_condition(&scope, select->where);
		bind_refuse_ends(compiler, query->where);
	}
	resolve_groups(&resolver);
	if (select->having) {
		struct scope scope = late_scope_of(&resolver, "HAVING", true);

		query->having = bind_condition(&scope, select->having);
	}
	resolve_orders(&resolver);
	query->aggregated = is_aggregated(query);
	query->limit = select->limit;
	return query;
}
