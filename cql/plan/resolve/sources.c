/* Resolves FROM: what each source is, and how it is joined. */
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "cql/plan/expr/coerce.h"
#include "cql/plan/expr/function.h"
#include "cql/plan/expr/host_port.h"
#include "cql/plan/resolve/bind.h"
#include "cql/plan/resolve/lpm_join.h"
#include "cql/plan/resolve/synopsis.h"
#include "cql/syntax/parser.h"
#include "cql/types/suggest.h"
#include "cql/types/time_parse.h"

static const char flows[] =
	"RSTREAM(SELECT iface, direction, src_ip, dst_ip, proto, src_port, dst_port, COUNT(*) AS packets, SUM(len) AS "
	"bytes,"
	" SUM(ip_len) AS ip_bytes, MIN(ts) AS first_ts, MAX(ts) AS last_ts, BIT_OR(tcp_flags) AS tcp_flags"
	" FROM packets [TUMBLE 1s] GROUP BY ALL)";

int64_t cadence_next(const struct cadence *cadence, int64_t time)
{
	int64_t next = cadence->count ? INT64_MAX : time - time % SECOND + SECOND;

	for (size_t i = 0; i < cadence->count; i++)
		next = MIN(next, time - time % cadence->slides[i] + cadence->slides[i]);
	return next;
}

int64_t cadence_last(const struct cadence *cadence, int64_t time)
{
	int64_t last = cadence->count ? 0 : time - time % SECOND;

	for (size_t i = 0; i < cadence->count; i++)
		last = MAX(last, time - time % cadence->slides[i]);
	return last;
}

void traits_join(struct compiler *compiler, struct traits *into, const struct traits *from, struct span span)
{
	for (size_t i = 0; i < from->cadence.count; i++) {
		size_t place = 0;

		while (place < into->cadence.count && into->cadence.slides[place] != from->cadence.slides[i])
			place++;
		if (place == SLIDE_LIMIT)
			compiler_refuse(compiler, span, "a SELECT can tick by at most %d different slides",
					SLIDE_LIMIT);
		into->cadence.slides[place] = from->cadence.slides[i];
		into->cadence.count = MAX(into->cadence.count, place + 1);
	}
	into->range = MAX(into->range, from->range);
	into->since = into->since && from->since ? MIN(into->since, from->since) : into->since + from->since;
	into->until = MAX(into->until, from->until);
	into->unbounded |= from->unbounded;
	into->counted |= from->counted;
	into->windowed |= from->windowed;
	into->aggregated |= from->aggregated;
	into->grows &= from->grows;
	into->fixed &= from->fixed;
}

static void add_column(struct compiler *compiler, struct source *source, const char *name, enum type type,
		       enum unit unit)
{
	arena_append(compiler->arena, source->columns, source->count,
		     { name, NULL, type, unit, .place = source->count });
}

static void make_packets(struct compiler *compiler, struct source *source)
{
	for (const struct column *column = packet_columns; column->name; column++) {
		add_column(compiler, source, column->name, column->type, column->unit);
		source->columns[source->count - 1].coding = column->coding;
		arena_append(compiler->arena, source->definitions.items, source->definitions.count,
			     expr_column(compiler, source->span, column));
	}
	source->kind = SOURCE_PACKETS;
	source->time = 0;
	source->traits = (struct traits){ .unbounded = true, .grows = true };
}

/* Returns its place among the plan's inputs. */
static size_t use_input(struct compiler *compiler, struct names *names, const struct schema *schema, bool declared)
{
	size_t place = 0;

	while (place < names->input_count && names->inputs[place].schema != schema)
		place++;
	if (place == names->input_count)
		arena_append(compiler->arena, names->inputs, names->input_count,
			     { schema, arena_new(compiler->arena, bool, schema->count), declared, .from = INT64_MIN,
			       .to = INT64_MAX });
	if (!names->inputs[place].uses++ && schema->table && !schema->change_log) {
		names->inputs[place].table = arena_new(compiler->arena, struct table_use, 1);
		names->inputs[place].table->indexed = arena_new(compiler->arena, bool, schema->count);
	}
	names->estimates |= schema->stored;
	return place;
}

static void make_input(struct scope *scope, struct source *source, const struct schema *schema, bool declared)
{
	struct compiler *compiler = scope->compiler;

	source->input = use_input(compiler, scope->names, schema, declared);
	source->stored = schema->stored ? schema : NULL;
	for (size_t i = schema->change_log ? 2 : 0; i < schema->count; i++)
		add_column(compiler, source, schema->columns[i].name, schema->columns[i].type, schema->columns[i].unit);
	source->kind = SOURCE_INPUT;
	source->time = schema->table ? source->count : schema_time(schema);
	source->traits = (struct traits){ .unbounded = !schema->table || schema->change_log,
					  .grows = !schema->change_log,
					  .fixed = schema->table && !schema->change_log };
}

static bool is_plain_view_of_packets(const struct body *body)
{
	const struct select *select = body->selects;
	bool plain = body->select_count == 1 && select->source_count == 1 && select->sources->kind == SOURCE_PACKETS &&
		     traits_stream(&body->traits) && body->limit < 0 &&
		     (!body->stream || body->stream == STREAM_INSERTS);

	for (size_t i = 0; i < select->outputs.count; i++)
		plain &= !expr_holds(select->outputs.items[i], EXPR_SUBQUERY);
	return plain && !(select->where && expr_holds(select->where, EXPR_SUBQUERY));
}

static size_t find_time(const struct body *body)
{
	size_t i = 0;

	while (i < body->count && strcasecmp(body->columns[i].name, "ts") != 0)
		i++;
	return i;
}

/* A plain view of packets is packets under other names, so that whatever reads it can still run in the kernel. */
static void inline_view(struct compiler *compiler, struct source *source, const struct select *view)
{
	const struct source *base = view->sources;

	source->kind = SOURCE_PACKETS;
	for (size_t i = 0; i < source->count; i++)
		arena_append(compiler->arena, source->definitions.items, source->definitions.count,
			     expr_substitute(compiler, view->outputs.items[i], base->definitions.items));
	source->filter =
		expr_both(compiler, base->filter,
			  view->where ? expr_substitute(compiler, view->where, base->definitions.items) : NULL);
	source->traits = base->traits;
	source->sample = base->sample;
	if (source->time == source->count)
		arena_append(compiler->arena, source->definitions.items, source->definitions.count,
			     expr_column(compiler, source->span, column_named("ts")));
}

const struct source *select_only_stream(const struct select *select)
{
	const struct source *stream = NULL;

	for (size_t i = 0; i < select->source_count; i++) {
		if (select->sources[i].traits.fixed)
			continue;
		if (stream)
			return NULL;
		stream = &select->sources[i];
	}
	return stream;
}

/* The `ts` of the one stream that a SELECT reads, or NULL. */
static const struct column *own_time(const struct select *select)
{
	const struct source *stream = select_only_stream(select);

	return stream && stream->time < stream->count && stream->columns[stream->time].type == TYPE_TIME
		       ? &stream->columns[stream->time]
		       : NULL;
}

/* Plain rows keep their own time even if they do not select it. Returns the body with that column, if it can be had. */
static const struct body *with_own_time(struct compiler *compiler, const struct body *body)
{
	struct body *timed = arena_new(compiler->arena, struct body, 1);

	if (!traits_stream(&body->traits) || body->stream > STREAM_INSERTS)
		return body;
	*timed = *body;
	timed->selects = arena_new(compiler->arena, struct select, body->select_count);
	for (size_t i = 0; i < body->select_count; i++) {
		struct select *select = &timed->selects[i];
		const struct column *time = own_time(&body->selects[i]);

		if (!time)
			return body;
		*select = body->selects[i];
		select->outputs = exprs_copy(compiler, &select->outputs);
		exprs_add(compiler, &select->outputs, expr_column(compiler, select->span, time));
	}
	timed->columns = arena_new(compiler->arena, struct heading_column, ++timed->count);
	memcpy(timed->columns, body->columns, body->count * sizeof *body->columns);
	timed->columns[body->count] = (struct heading_column){ .name = "ts", .type = TYPE_TIME };
	return timed;
}

/* Returns whether it added a `ts` that the body does not select. */
static bool make_derived(struct compiler *compiler, struct source *source, const struct body *body, bool windowed)
{
	size_t selected = body->count;

	if (find_time(body) == selected)
		body = with_own_time(compiler, body);
	for (size_t i = 0; i < body->count; i++)
		add_column(compiler, source, body->columns[i].name, body->columns[i].type, body->columns[i].unit);
	source->time = find_time(body);
	source->kind = SOURCE_BODY;
	source->body = body;
	source->traits = body_traits(body);
	source->as_stream = !body->traits.fixed && (windowed || traits_stream(&source->traits));
	if (source->as_stream)
		source->traits = (struct traits){ .unbounded = true, .grows = true };
	if (is_plain_view_of_packets(body))
		inline_view(compiler, source, body->selects);
	if (source->as_stream && source->time == source->count)
		add_column(compiler, source, "ts", TYPE_TIME, UNIT_NONE);
	return source->count > selected;
}

/* Its places are in another text, so any message about it must point at its name instead. */
static const struct body *resolve_flows(struct scope *scope, struct span span)
{
	struct compiler *compiler = scope->compiler;
	const char *text = compiler->text;
	const struct ast_script *script = parse_script(compiler->arena, flows, sizeof flows - 1, compiler->error);

	if (!script)
		compiler_abandon(compiler);
	compiler->text = flows;
	compiler->borrowed = &span;

	const struct body *body = resolve_body(compiler, scope->names, NULL, script->query);

	compiler->text = text;
	compiler->borrowed = NULL;
	return body;
}

static const struct schema *find_schema(const struct names *names, const char *name)
{
	for (size_t i = 0; i < names->schema_count; i++)
		if (!strcasecmp(names->schemas[i]->name, name))
			return names->schemas[i];
	return NULL;
}

__attribute__((noreturn)) static void refuse_source(const struct scope *scope, const struct ast_source *ast)
{
	struct suggest suggest = { .typed = ast->name };

	snprintf(scope->names->hints->unknown, sizeof scope->names->hints->unknown, "%s", ast->name);
	for (const struct visible *visible = scope->visible; visible; visible = visible->outer)
		for (size_t i = 0; i < visible->count; i++)
			suggest_offer(&suggest, visible->definitions[i].name);
	for (size_t i = 0; i < scope->names->schema_count; i++)
		suggest_offer(&suggest, scope->names->schemas[i]->name);
	suggest_offer(&suggest, "packets");
	suggest_offer(&suggest, "flows");
	if (suggest.best)
		compiler_refuse(scope->compiler, ast->span, "unknown stream '%s'; did you mean %s?", ast->name,
				suggest.best);
	compiler_refuse(
		scope->compiler, ast->span,
		"unknown stream '%s'; there are packets and flows, and CREATE, --stream and --table name others",
		ast->name);
}

static bool find_source(struct scope *scope, struct source *source, const struct ast_source *ast);

/* `before` is what the definition can see. */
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

	size_t inputs = scope->names->input_count;
	const struct schema *kept = find_schema(scope->names, definition->name);

	find_source(&own, source, base);
	if (!source->synopsis && (!source->traits.grows || source->traits.fixed))
		compiler_refuse(scope->compiler, base->span,
				"a synopsis stands for a stream, and %s is a table or an answer", base->name);
	windows_resolve_sample(&own, source, base);
	if (!source->synopsis)
		windows_resolve(&own, source, &base->window);
	synopsis_resolve(&own, source, definition);
	source->stored = NULL;
	if (!kept || !kept->stored)
		return;
	scope->names->input_count = inputs; /* its stream is not read */
	source->synopsis->recalled = kept;
	source->input = use_input(scope->compiler, scope->names, kept, false);
}

/* A definition sees those before it, so none can name itself. Returns whether the last column is hidden from `*`. */
static bool find_source(struct scope *scope, struct source *source, const struct ast_source *ast)
{
	struct compiler *compiler = scope->compiler;
	struct names *names = scope->names;
	bool windowed = ast->window.kind != WINDOW_NONE;

	if (!ast->name)
		return make_derived(compiler, source, resolve_body(compiler, names, scope->visible, ast->query),
				    windowed);

	const struct schema *given = find_schema(names, ast->name);

	for (const struct visible *visible = scope->visible; visible; visible = visible->outer) {
		for (size_t i = visible->count; i-- > 0;) {
			const struct ast_definition *definition = &visible->definitions[i];
			struct visible before = { visible->definitions, i, visible->outer, visible->catalog };

			if (definition->alert || strcasecmp(definition->name, ast->name) != 0)
				continue;
			if (visible->catalog)
				arena_append(compiler->arena, names->used, names->used_count, definition->name);
			if (definition->query)
				return make_derived(compiler, source,
						    resolve_body(compiler, names, &before, definition->query),
						    windowed);
			if (definition->synopsis)
				make_synopsis(scope, &before, source, ast, definition);
			else
				make_input(scope, source, given ? given : &definition->schema, true);
			return false;
		}
	}
	if (given && !compiler->borrowed)
		make_input(scope, source, given, false);
	else if (!strcasecmp(ast->name, "packets"))
		make_packets(compiler, source);
	else if (!strcasecmp(ast->name, "flows"))
		make_derived(compiler, source, resolve_flows(scope, ast->span), windowed);
	else
		refuse_source(scope, ast);
	return false;
}

/* Each merged column moves to the front of `*`, and its twin goes. */
static void resolve_using(struct scope *scope, struct source *source, const struct ast_source *ast)
{
	struct compiler *compiler = scope->compiler;

	for (size_t i = 0, earlier = scope->bare_count - source->count; i < ast->using_count; i++) {
		const struct ast *name = ast->usings[i];
		struct scope left = *scope, right = *scope;

		left.bare_count = earlier;
		right.bare += earlier;
		right.bare_count -= earlier;

		const struct expr *a = lookup_column(&left, NULL, name->name, name->span);
		const struct expr *b = lookup_column(&right, NULL, name->name, name->span);
		size_t a_at = 0, b_at = earlier;

		if (!a || !b || a->kind != EXPR_COLUMN || b->kind != EXPR_COLUMN)
			compiler_refuse(compiler, name->span, "USING needs a column '%s' on both sides", name->name);
		source->on = expr_both(compiler, source->on, FUNCTION_CALL(compiler, name->span, "=", a, b));
		while (scope->bare[a_at].column != a->column)
			a_at++;
		while (scope->bare[b_at].column != b->column)
			b_at++;
		memmove(scope->bare + b_at, scope->bare + b_at + 1, (--scope->bare_count - b_at) * sizeof *scope->bare);
		memmove(scope->bare + i + 1, scope->bare + i, (a_at - i) * sizeof *scope->bare);
		scope->bare[i] = (struct bare_column){ a->column, false };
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
	ends_refuse_ungrouped(scope->compiler, NULL, source->on);
	if (source->left && expr_holds(source->on, EXPR_SUBQUERY))
		compiler_refuse(scope->compiler, ast->on->span, "IN (query) cannot stand in the ON of a LEFT JOIN");
}

void sources_resolve(struct scope *scope, struct select *select)
{
	struct compiler *compiler = scope->compiler;
	const struct ast_select *ast = scope->select;

	if (ast->source_count > SOURCE_LIMIT)
		compiler_refuse(compiler, ast->sources[SOURCE_LIMIT].span, "FROM takes at most %d sources",
				SOURCE_LIMIT);

	struct source *named = arena_new(compiler->arena, struct source, ast->source_count);

	scope->sources = named;
	select->sources = arena_new(compiler->arena, struct source, ast->source_count);
	select->traits = (struct traits){ .grows = true, .fixed = true };
	for (size_t i = 0; i < ast->source_count; i++) {
		const struct ast_source *typed = &ast->sources[i];
		struct source *source = &named[i];
		struct bare_column *earlier = scope->bare;

		*source = (struct source){ .name = typed->alias ? typed->alias : typed->name, .span = typed->span };
		for (size_t j = 0; source->name && j < i; j++)
			if (named[j].name && !strcasecmp(named[j].name, source->name))
				compiler_refuse(compiler, typed->span, "two sources are called '%s'; name one with AS",
						source->name);

		bool hides = find_source(scope, source, typed);

		scope->bare = arena_new(compiler->arena, struct bare_column, scope->bare_count + source->count);
		for (size_t j = 0; j < scope->bare_count; j++)
			scope->bare[j] = earlier[j];
		for (size_t j = 0; j < source->count; j++) {
			source->columns[j].source = select->source_count + 1;
			source->columns[j].hidden = (hides && j == source->count - 1) ||
						    (source->stored && j + STORED_EXTRAS >= source->count);
			scope->bare[scope->bare_count++] =
				(struct bare_column){ &source->columns[j], source->columns[j].hidden };
		}
		scope->source_count = i + 1;
		windows_resolve_sample(scope, source, typed);
		windows_resolve(scope, source, &typed->window);
		resolve_join(scope, source, typed);

		const struct expr *matched =
			source->on && !typed->all ? lpm_join_resolve(compiler, scope->names, source) : NULL;

		if (matched) {
			select->where = expr_both(compiler, select->where, source->left ? NULL : matched);
			continue;
		}
		select->sources[select->source_count++] = *source;
		traits_join(compiler, &select->traits, &source->traits, typed->span);
		select->traits.grows &= !source->left || source->traits.fixed;
	}
}
