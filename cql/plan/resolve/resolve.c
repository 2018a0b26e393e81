/* Resolves bodies and their SELECTs. */
#include <ctype.h>
#include <string.h>

#include "cql/plan/expr/coerce.h"
#include "cql/plan/expr/host_port.h"
#include "cql/plan/expr/logic.h"
#include "cql/plan/resolve/bind.h"
#include "cql/plan/resolve/empty_windows.h"
#include "cql/plan/resolve/synopsis.h"
#include "cql/types/time_parse.h"

struct resolver {
	struct scope scope; /* with the columns of FROM, and no aliases */
	struct select *select;
	struct heading_column *columns;
	struct alias *aliases;
	size_t alias_count;
};

static struct scope scope_of(const struct resolver *resolver, const char *clause)
{
	struct scope scope = resolver->scope;

	scope.clause = clause;
	return scope;
}

/* For the clauses in which the aliases of SELECT are visible. */
static struct scope late_scope_of(const struct resolver *resolver, const char *clause, bool above_groups)
{
	struct scope scope = scope_of(resolver, clause);

	scope.aliases = resolver->aliases;
	scope.alias_count = resolver->alias_count;
	scope.aggregates = above_groups;
	scope.groups = above_groups ? &resolver->select->groups : NULL;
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
	struct compiler *compiler = resolver->scope.compiler;
	struct exprs *outputs = &resolver->select->outputs;
	size_t count = outputs->count;

	check_count(compiler, count, expr->span, "SELECT");
	arena_append(compiler->arena, resolver->columns, count,
		     { .name = name, .type = expr->type, .unit = expr->unit });
	arena_append(compiler->arena, outputs->items, outputs->count, expr);
}

static void add_star(struct resolver *resolver, const struct ast *star)
{
	const struct scope *scope = &resolver->scope;
	const struct source *source = star->qualifier ? lookup_source(scope, star->qualifier, star->span) : NULL;

	for (size_t i = 0; i < (source ? source->count : scope->column_count); i++) {
		const struct column *column = source ? &source->columns[i] : scope->columns[i].column;

		if (!(source ? column->hidden : scope->columns[i].hidden))
			add_output(resolver, expr_column(scope->compiler, star->span, column), column->name);
	}
}

static void resolve_items(struct resolver *resolver)
{
	struct scope scope = scope_of(resolver, "SELECT");

	scope.aggregates = true;
	scope.groups = &resolver->select->groups;
	resolver->select->outputs.count = resolver->alias_count = 0;
	for (size_t i = 0; i < scope.select->item_count; i++) {
		const struct ast_item *item = &scope.select->items[i];

		if (item->expression->kind == AST_STAR) {
			add_star(resolver, item->expression);
			continue;
		}

		bool names_protocol = item->alias && column_named(item->alias) == column_named("proto");
		const struct expr *expr = (names_protocol ? bind_operand : bind_expression)(&scope, item->expression);

		add_output(resolver, expr, name_item(scope.compiler, item));
		if (item->alias)
			arena_append(scope.compiler->arena, resolver->aliases, resolver->alias_count,
				     { .name = item->alias, .expr = expr });
	}
}

/* In `SELECT len/100 AS len ... GROUP BY len/100` the second `len` cannot be meant as the alias. */
static const struct expr *find_repeated(const struct resolver *resolver, const struct ast *ast)
{
	const struct ast_select *select = resolver->scope.select;
	const char *text = resolver->scope.compiler->text;

	for (size_t i = 0, alias = 0; ast->kind != AST_NAME && i < select->item_count; i++) {
		const struct ast_item *item = &select->items[i];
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
static size_t read_place(struct compiler *compiler, const struct ast *ast, const char *clause, size_t count)
{
	if (ast->value.type != TYPE_INT)
		compiler_refuse(compiler, ast->span, "%s a constant does nothing; a name goes bare or in double quotes",
				clause);
	if (ast->value.integer < 1 || (uint64_t)ast->value.integer > count)
		compiler_refuse(compiler, ast->span, "there is no column %s: SELECT has %zu",
				compiler_quote(compiler, ast->span), count);
	return (size_t)ast->value.integer - 1;
}

static const struct expr *resolve_key(const struct resolver *resolver, const struct scope *scope, const struct ast *ast,
				      size_t count)
{
	if (ast->kind != AST_LITERAL)
		return find_repeated(resolver, ast) ? find_repeated(resolver, ast) : bind_expression(scope, ast);

	const struct expr *output =
		resolver->select->outputs.items[read_place(scope->compiler, ast, scope->clause, count)];

	if (!scope->aggregates && expr_holds(output, EXPR_AGGREGATE))
		compiler_refuse(scope->compiler, ast->span, "column %s is an aggregate, which cannot stand in %s",
				compiler_quote(scope->compiler, ast->span), scope->clause);
	return output;
}

static void resolve_groups(struct resolver *resolver)
{
	struct scope scope = late_scope_of(resolver, "GROUP BY", false);
	struct select *select = resolver->select;

	for (size_t i = 0; i < scope.select->group_count; i++) {
		check_count(scope.compiler, i, scope.select->groups[i]->span, scope.clause);
		exprs_intern(scope.compiler, &select->groups,
			     resolve_key(resolver, &scope, scope.select->groups[i], select->outputs.count));
	}
	for (size_t i = 0; scope.select->group_by_all && i < select->outputs.count; i++)
		if (!expr_holds(select->outputs.items[i], EXPR_AGGREGATE))
			exprs_intern(scope.compiler, &select->groups, select->outputs.items[i]);
	/* Only now is it known whether `port < 1024` in SELECT means either port of a packet, or the group's key. */
	for (size_t i = 0; i < select->groups.count; i++) {
		if (expr_holds(select->groups.items[i], EXPR_END)) {
			resolve_items(resolver);
			break;
		}
	}
}

static void resolve_select(struct resolver *resolver)
{
	struct compiler *compiler = resolver->scope.compiler;
	const struct ast_select *ast = resolver->scope.select;
	struct select *select = resolver->select;

	if (++resolver->scope.context->select_count > SELECT_LIMIT)
		compiler_refuse(compiler, ast->span, "a query holds at most %d SELECTs, counting a view's at each use",
				SELECT_LIMIT);
	*select = (struct select){
		.span = ast->span, .distinct = ast->distinct, .fill = ast->fill, .except = ast->except
	};
	from_resolve(&resolver->scope, select);
	resolve_items(resolver);
	if (ast->where) {
		struct scope scope = scope_of(resolver, "WHERE");

		select->where = expr_both(compiler, bind_condition(&scope, ast->where), select->where);
		host_port_refuse_ungrouped(compiler, NULL, select->where);
	}
	resolve_groups(resolver);
	if (ast->having) {
		struct scope scope = late_scope_of(resolver, "HAVING", true);

		select->having = bind_condition(&scope, ast->having);
	}
}

/* A SELECT with IN (query) ticks when that query does, and can lose rows unless the query is over fixed tables. It does
 * not become an aggregate because that query is one. */
static void inherit_from_subqueries(struct compiler *compiler, struct traits *traits, const struct expr *expr)
{
	if (!expr || !expr_holds(expr, EXPR_SUBQUERY))
		return;
	for (size_t i = 0; i < expr->count; i++)
		inherit_from_subqueries(compiler, traits, expr->args[i]);
	if (expr->kind != EXPR_SUBQUERY)
		return;

	struct traits inner = body_traits(expr->body);

	inner.aggregated = false;
	inner.append_only = inner.constant;
	traits_join(compiler, traits, &inner, expr->span);
}

/* What can be checked only once GROUP BY is known. */
static void check_expressions(struct compiler *compiler, const struct select *select)
{
	bool shows = logic_shows_null_as_false(select->where, true) || logic_shows_null_as_false(select->having, true);

	for (size_t i = 0; i < select->outputs.count; i++) {
		host_port_check_aggregates(compiler, &select->groups, select->outputs.items[i]);
		shows |= logic_shows_null_as_false(select->outputs.items[i], false);
	}
	host_port_check_aggregates(compiler, &select->groups, select->having);
	for (size_t i = 0; i < select->groups.count; i++)
		shows |= logic_shows_null_as_false(select->groups.items[i], false);
	for (const struct source *source = select->sources; source < select->sources + select->source_count; source++) {
		shows |= logic_shows_null_as_false(source->on, true);
		for (size_t i = 0; i < source->partitions.count; i++)
			shows |= logic_shows_null_as_false(source->partitions.items[i], false);
	}
	compiler->meaning_changed |= shows;
}

/* DISTINCT over plain rows is GROUP BY all of them. */
static void finish_select(struct compiler *compiler, struct select *select)
{
	check_expressions(compiler, select);
	select->aggregated = select->groups.count || select->having;
	for (size_t i = 0; i < select->outputs.count; i++) {
		select->aggregated |= expr_holds(select->outputs.items[i], EXPR_AGGREGATE);
		inherit_from_subqueries(compiler, &select->traits, select->outputs.items[i]);
	}
	for (size_t i = 0; select->distinct && !select->aggregated && i < select->outputs.count; i++)
		exprs_intern(compiler, &select->groups, select->outputs.items[i]);
	if (select->distinct && !select->aggregated) {
		select->aggregated = true;
		select->distinct = false;
	}
	if (select->fill && !select->aggregated)
		compiler_refuse(compiler, select->span,
				"FILL fills in the zeros of aggregates, and this SELECT has none");
	for (size_t i = 0; !select->aggregated && i < select->outputs.count; i++)
		host_port_refuse_ungrouped(compiler, NULL, select->outputs.items[i]);
	for (size_t i = 0; i < select->groups.count; i++)
		inherit_from_subqueries(compiler, &select->traits, select->groups.items[i]);
	for (size_t i = 0; i < select->source_count; i++)
		inherit_from_subqueries(compiler, &select->traits, select->sources[i].on);
	inherit_from_subqueries(compiler, &select->traits, select->where);
	inherit_from_subqueries(compiler, &select->traits, select->having);
	select->traits.aggregated |= select->aggregated;
	select->only_gains = select->traits.append_only;
	select->traits.append_only &= !select->aggregated;
	synopsis_check(compiler, select);
}

static size_t find_output(struct compiler *compiler, const struct body *body, const struct ast *ast)
{
	const char *name = ast->kind == AST_NAME ? ast->name : compiler_quote(compiler, ast->span);

	if (ast->kind == AST_LITERAL)
		return read_place(compiler, ast, "ORDER BY", body->count);
	for (size_t i = 0; i < body->count; i++)
		if (!strcasecmp(body->columns[i].name, name))
			return i;
	compiler_refuse(compiler, ast->span, "after UNION ALL or EXCEPT, ORDER BY takes a column's name or number");
}

static void resolve_orders(struct resolver *resolver, struct body *body, const struct ast_query *query)
{
	struct scope scope = late_scope_of(resolver, "ORDER BY", true);
	struct exprs *outputs = &resolver->select->outputs;

	for (size_t i = 0; i < query->order_count; i++) {
		const struct ast_order *order = &query->orders[i];
		size_t place = body->select_count > 1
				       ? find_output(scope.compiler, body, order->expression)
				       : exprs_intern(scope.compiler, outputs,
						      resolve_key(resolver, &scope, order->expression, body->count));

		check_count(scope.compiler, i, order->expression->span, scope.clause);
		if (place >= body->count && resolver->select->distinct)
			compiler_refuse(scope.compiler, order->expression->span,
					"with DISTINCT, ORDER BY takes only what is selected");
		arena_append(scope.compiler->arena, body->orders.items, body->orders.count,
			     { .expr = expr_input(scope.compiler, place, outputs->items[place]),
			       .descending = order->descending,
			       .nulls_first = order->nulls_first });
	}
}

static void unify_columns(struct compiler *compiler, struct body *body)
{
	const struct expr **column = arena_new(compiler->arena, const struct expr *, body->select_count);

	for (size_t i = 0; i < body->select_count; i++)
		if (body->selects[i].outputs.count != body->count)
			compiler_refuse(compiler, body->selects[i].span,
					"this SELECT has %zu columns, and the first has %zu",
					body->selects[i].outputs.count, body->count);
	for (size_t place = 0; body->select_count > 1 && place < body->count; place++) {
		for (size_t i = 0; i < body->select_count; i++)
			column[i] = body->selects[i].outputs.items[place];
		body->columns[place].unit = common_unit(column, body->select_count);
		body->columns[place].type = coerce_alike(compiler, column, body->select_count, false);
		for (size_t i = 0; i < body->select_count; i++)
			body->selects[i].outputs.items[place] = column[i];
	}
}

static bool is_doubled(const struct select *select, const struct expr *expr)
{
	for (size_t i = 0; expr->kind == EXPR_AGGREGATE && i < select->groups.count; i++)
		if (expr_holds(select->groups.items[i], EXPR_END))
			return true;
	if (expr->kind == EXPR_COLUMN) {
		const struct body *body = select->sources[expr->column->source - 1].body;

		return body && expr->column->place < body->count && body->columns[expr->column->place].doubled;
	}
	for (size_t i = 0; i < expr->count; i++)
		if (is_doubled(select, expr->args[i]))
			return true;
	return false;
}

static void mark_doubled(struct body *body)
{
	for (const struct select *select = body->selects; select < body->selects + body->select_count; select++)
		for (size_t i = 0; i < body->count; i++)
			body->columns[i].doubled |= is_doubled(select, select->outputs.items[i]);
}

struct traits body_traits(const struct body *body)
{
	return body->stream && !body->traits.constant ? (struct traits){ .unbounded = true, .append_only = true }
						      : body->traits;
}

/* Whether it is SELECT * FROM one source, and nothing more. */
static bool only_wraps(const struct ast_query *query)
{
	const struct ast_select *select = query->selects;
	const struct ast_source *source = select->sources;

	return query->select_count == 1 && !query->order_count && query->limit < 0 && select->item_count == 1 &&
	       select->items->expression->kind == AST_STAR && !select->items->expression->qualifier &&
	       !select->distinct && !select->where && !select->having && !select->group_count &&
	       !select->group_by_all && !select->fill && select->source_count == 1 &&
	       source->window.kind == WINDOW_NONE && !source->sample_span.length;
}

/* The query that this one only wraps, with what is visible to it; or NULL. The SELECT * by which a definition is run
 * does not count, as a registered view's columns and saved state follow from that plan. */
static const struct ast_query *find_wrapped(struct compiler *compiler, struct query_context *context,
					    const struct ast_query *query, struct visible *visible)
{
	size_t used_count = context->used_count;

	if (!only_wraps(query) || !context->script->query || context->select_count == SELECT_LIMIT)
		return NULL;

	const struct ast_query *inner = from_find_query(compiler, context, query->selects->sources, visible);

	if (inner && !inner->stream && !inner->every_rows && !inner->every_time)
		return inner;
	context->used_count = used_count;
	return NULL;
}

static const struct body *resolve_query(struct compiler *compiler, struct query_context *context,
					const struct visible *visible, const struct ast_query *query, bool outermost)
{
	struct visible withs = { .definitions = query->withs, .count = query->with_count, .outer = visible };
	struct visible inside = withs;
	const struct ast_query *inner = find_wrapped(compiler, context, query, &inside);

	if (!outermost && (query->every_rows || query->every_time))
		compiler_refuse(compiler, query->every_span,
				"OUTPUT EVERY thins the printing, so only the outermost query takes it");
	if (inner) { /* it takes the place of this one, so it keeps its order and prints the same windows */
		struct ast_query wrapped = *inner;

		wrapped.stream = query->stream;
		context->select_count++;
		return resolve_query(compiler, context, &inside, &wrapped, outermost);
	}

	struct body *body = arena_new(compiler->arena, struct body, 1);

	*body = (struct body){ .selects = arena_new(compiler->arena, struct select, query->select_count),
			       .select_count = query->select_count,
			       .limit = query->limit,
			       .stream = query->stream,
			       .traits = { .append_only = true, .constant = true } };

	struct resolver first = {
		.scope = { .compiler = compiler, .context = context, .visible = &withs, .select = query->selects },
		.select = body->selects
	};

	resolve_select(&first);
	for (size_t i = 1; i < query->select_count; i++)
		resolve_select(&(struct resolver){ .scope = { .compiler = compiler,
							      .context = context,
							      .visible = &withs,
							      .select = &query->selects[i] },
						   .select = &body->selects[i] });
	body->columns = first.columns;
	body->count = body->selects->outputs.count;
	unify_columns(compiler, body);
	mark_doubled(body);
	resolve_orders(&first, body, query);
	for (struct select *select = body->selects; select < body->selects + body->select_count; select++) {
		finish_select(compiler, select);
		select->counts_empty = !context->live && empty_windows_count(compiler, select, outermost);
		traits_join(compiler, &body->traits, &select->traits, select->span);
		body->traits.aggregated |= select->except;
		body->traits.append_only &= !select->except;
	}
	body->traits.aggregated |= body->orders.count && !body->traits.range && !body->traits.has_rows_window;
	body->traits.append_only &= body->limit < 0 || traits_stream(&body->traits);
	return body;
}

const struct body *resolve_body(struct compiler *compiler, struct query_context *context, const struct visible *visible,
				const struct ast_query *query)
{
	return resolve_query(compiler, context, visible, query, !context->select_count);
}

const struct body *query_resolve(struct compiler *compiler, struct query_context *context,
				 const struct ast_query *query)
{
	const struct ast_script *script = context->script, *catalog = context->catalog;
	struct visible stored = { .definitions = catalog ? catalog->definitions : NULL,
				  .count = catalog ? catalog->definition_count : 0,
				  .outer = NULL,
				  .catalog = true };
	struct visible own = { .definitions = script->definitions,
			       .count = script->definition_count,
			       .outer = &stored };

	for (size_t i = 0; i < own.count; i++)
		for (size_t j = 0; j < i; j++)
			if (!strcasecmp(own.definitions[i].name, own.definitions[j].name))
				compiler_refuse(compiler, own.definitions[i].span, "'%s' is defined twice",
						own.definitions[i].name);
	context->time_step = query->every_time;
	if (context->time_step % MILLISECOND || (query->every_time && query->every_time < 10 * MILLISECOND))
		compiler_refuse(compiler, query->every_span, "OUTPUT EVERY takes whole milliseconds, and at least 10");
	return resolve_body(compiler, context, &own, query);
}
