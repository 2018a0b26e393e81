/* Resolves FROM: what each source is, and how it is joined. */
#include <stdio.h>
#include <string.h>

#include "cql/plan/expr/coerce.h"
#include "cql/plan/expr/function.h"
#include "cql/plan/expr/host_port.h"
#include "cql/plan/resolve/bind.h"
#include "cql/plan/resolve/lpm_join.h"
#include "cql/plan/resolve/synopsis.h"
#include "cql/plan/sources/source_type.h"
#include "cql/types/suggest.h"

static const struct schema *find_schema(const struct query_context *context, const char *name)
{
	for (size_t i = 0; i < context->schema_count; i++)
		if (!strcasecmp(context->schemas[i]->name, name))
			return context->schemas[i];
	return NULL;
}

__attribute__((noreturn)) static void refuse_source(const struct scope *scope, const struct ast_source *ast)
{
	struct suggest suggest = { .typed = ast->name };
	const char *built_in = "";

	snprintf(scope->context->hints->unknown, sizeof scope->context->hints->unknown, "%s", ast->name);
	for (const struct visible *visible = scope->visible; visible; visible = visible->outer)
		for (size_t i = 0; i < visible->count; i++)
			suggest_offer(&suggest, visible->definitions[i].name);
	for (size_t i = 0; i < scope->context->schema_count; i++)
		suggest_offer(&suggest, scope->context->schemas[i]->name);
	for (const char *const *name = built_in_source_names; *name; name++) {
		const char *separator = !*built_in ? "" : name[1] ? ", " : " and ";

		suggest_offer(&suggest, *name);
		built_in = arena_format(scope->compiler->arena, "%s%s%s", built_in, separator, *name);
	}
	if (suggest.best)
		compiler_refuse(scope->compiler, ast->span, "unknown stream '%s'; did you mean %s?", ast->name,
				suggest.best);
	compiler_refuse(scope->compiler, ast->span,
			"unknown stream '%s'; there are %s, and CREATE, --stream and --table name others", ast->name,
			built_in);
}

static bool find_source(struct scope *scope, struct source *source, const struct ast_source *ast);

/* `before` holds the definitions that this one can see. */
static void make_synopsis(const struct scope *scope, const struct visible *before, struct source *source,
			  const struct ast_source *ast, const struct ast_definition *definition)
{
	const struct ast_source *base = &definition->synopsis->source;
	struct scope own = *scope;

	if (ast->window.kind != WINDOW_NONE)
		compiler_refuse(scope->compiler, ast->window.span, "a query inherits the window of the synopsis %s",
				definition->name);
	if (base->window.kind > WINDOW_RANGE)
		compiler_refuse(scope->compiler, base->window.span,
				"a synopsis takes a TUMBLE or a RANGE, or no window");
	own.visible = before;

	size_t inputs = scope->context->input_count;
	const struct schema *kept = find_schema(scope->context, definition->name);

	find_source(&own, source, base);
	if (!source->synopsis && (!source->traits.append_only || source->traits.constant))
		compiler_refuse(scope->compiler, base->span,
				"a synopsis stands for a stream, and %s is a table or an answer", base->name);
	windows_resolve_sample(&own, source, base);
	if (!source->synopsis)
		windows_resolve(&own, source, &base->window);
	synopsis_resolve(&own, source, definition);
	source->stored = NULL;
	if (!kept || !kept->stored)
		return;
	scope->context->input_count = inputs; /* its stream is not read */
	source->synopsis->stored = kept;
	source->input = input_use(scope->compiler, scope->context, kept, false);
}

/* Narrows `visible` to what the definition sees: those before it, so that none can name itself. */
static const struct ast_definition *find_definition(struct compiler *compiler, struct query_context *context,
						    const char *name, struct visible *visible)
{
	for (const struct visible *level = visible; level; level = level->outer) {
		for (size_t i = level->count; i-- > 0;) {
			const struct ast_definition *definition = &level->definitions[i];

			if (definition->alert || strcasecmp(definition->name, name) != 0)
				continue;
			if (level->catalog)
				arena_append(compiler->arena, context->used, context->used_count, definition->name);
			*visible = *level;
			visible->count = i;
			return definition;
		}
	}
	return NULL;
}

const struct ast_query *from_find_query(struct compiler *compiler, struct query_context *context,
					const struct ast_source *ast, struct visible *visible)
{
	if (!ast->name)
		return ast->query;

	const struct ast_definition *definition = find_definition(compiler, context, ast->name, visible);

	return definition ? definition->query : NULL;
}

/* Returns whether the last column is hidden from `*`. */
static bool find_source(struct scope *scope, struct source *source, const struct ast_source *ast)
{
	struct compiler *compiler = scope->compiler;
	struct query_context *context = scope->context;
	bool windowed = ast->window.kind != WINDOW_NONE;

	if (!ast->name)
		return subquery_resolve(compiler, source, resolve_body(compiler, context, scope->visible, ast->query),
					windowed);

	const struct schema *given = find_schema(context, ast->name);
	struct visible before = *scope->visible;
	const struct ast_definition *definition = find_definition(compiler, context, ast->name, &before);

	if (definition && definition->query)
		return subquery_resolve(compiler, source, resolve_body(compiler, context, &before, definition->query),
					windowed);
	if (definition && definition->synopsis) {
		make_synopsis(scope, &before, source, ast, definition);
	} else if (definition) {
		input_resolve(scope, source, given ? given : &definition->schema, true);
	} else if (given && !compiler->built_in_span) {
		input_resolve(scope, source, given, false);
	} else {
		source->kind = SOURCE_BUILT_IN;
		source->built_in = source_type_named(ast->name);
		if (!source->built_in)
			refuse_source(scope, ast);
		source->built_in->resolve(scope, source, ast);
	}
	return false;
}

/* Each column of USING moves to the front of `*`, and the right side's copy is dropped. */
static void resolve_using(struct scope *scope, struct source *source, const struct ast_source *ast)
{
	struct compiler *compiler = scope->compiler;

	for (size_t i = 0, earlier = scope->column_count - source->count; i < ast->using_count; i++) {
		const struct ast *name = ast->usings[i];
		struct scope left = *scope, right = *scope;

		left.column_count = earlier;
		right.columns += earlier;
		right.column_count -= earlier;

		const struct expr *a = lookup_column(&left, NULL, name->name, name->span);
		const struct expr *b = lookup_column(&right, NULL, name->name, name->span);
		size_t a_at = 0, b_at = earlier;

		if (!a || !b || a->kind != EXPR_COLUMN || b->kind != EXPR_COLUMN)
			compiler_refuse(compiler, name->span, "USING needs a column '%s' on both sides", name->name);
		source->on = expr_both(compiler, source->on, FUNCTION_CALL(compiler, name->span, "=", a, b));
		while (scope->columns[a_at].column != a->column)
			a_at++;
		while (scope->columns[b_at].column != b->column)
			b_at++;
		memmove(scope->columns + b_at, scope->columns + b_at + 1,
			(--scope->column_count - b_at) * sizeof *scope->columns);
		memmove(scope->columns + i + 1, scope->columns + i, (a_at - i) * sizeof *scope->columns);
		scope->columns[i] = (struct visible_column){ .column = a->column, .hidden = false };
	}
}

static void resolve_join(struct scope *scope, struct source *source, const struct ast_source *ast)
{
	source->left = ast->join == JOIN_LEFT;
	resolve_using(scope, source, ast);
	if (!ast->on)
		return;
	scope->clause = "ON";
	source->on = bind_condition(scope, ast->on);
	host_port_refuse_ungrouped(scope->compiler, NULL, source->on);
	if (source->left && expr_holds(source->on, EXPR_SUBQUERY))
		compiler_refuse(scope->compiler, ast->on->span, "IN (query) cannot stand in the ON of a LEFT JOIN");
}

void from_resolve(struct scope *scope, struct select *select)
{
	struct compiler *compiler = scope->compiler;
	const struct ast_select *ast = scope->select;

	if (ast->source_count > SOURCE_LIMIT)
		compiler_refuse(compiler, ast->sources[SOURCE_LIMIT].span, "FROM takes at most %d sources",
				SOURCE_LIMIT);

	struct source *named = arena_new(compiler->arena, struct source, ast->source_count);

	scope->sources = named;
	select->sources = arena_new(compiler->arena, struct source, ast->source_count);
	select->traits = (struct traits){ .append_only = true, .constant = true };
	for (size_t i = 0; i < ast->source_count; i++) {
		const struct ast_source *typed = &ast->sources[i];
		struct source *source = &named[i];
		struct visible_column *earlier = scope->columns;

		*source = (struct source){ .name = typed->alias ? typed->alias : typed->name, .span = typed->span };
		for (size_t j = 0; source->name && j < i; j++)
			if (named[j].name && !strcasecmp(named[j].name, source->name))
				compiler_refuse(compiler, typed->span, "two sources are called '%s'; name one with AS",
						source->name);

		bool hides = find_source(scope, source, typed);

		scope->columns = arena_new(compiler->arena, struct visible_column, scope->column_count + source->count);
		for (size_t j = 0; j < scope->column_count; j++)
			scope->columns[j] = earlier[j];
		for (size_t j = 0; j < source->count; j++) {
			source->columns[j].source = select->source_count + 1;
			source->columns[j].hidden = (hides && j == source->count - 1) ||
						    (source->stored && j + STORED_EXTRAS >= source->count);
			scope->columns[scope->column_count++] =
				(struct visible_column){ .column = &source->columns[j],
							 .hidden = source->columns[j].hidden };
		}
		scope->source_count = i + 1;
		windows_resolve_sample(scope, source, typed);
		windows_resolve(scope, source, &typed->window);
		resolve_join(scope, source, typed);

		const struct expr *matched =
			source->on && !typed->all ? lpm_join_resolve(compiler, scope->context, source) : NULL;

		if (matched) {
			select->where = expr_both(compiler, select->where, source->left ? NULL : matched);
			continue;
		}
		select->sources[select->source_count++] = *source;
		traits_join(compiler, &select->traits, &source->traits, typed->span);
		select->traits.append_only &= !source->left || source->traits.constant;
	}
}
