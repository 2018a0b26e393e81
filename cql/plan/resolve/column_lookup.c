/* Finds the column that a name means. */
#include <string.h>

#include "cql/plan/expr/aggregate.h"
#include "cql/plan/resolve/bind.h"
#include "cql/plan/sources/source_type.h"
#include "cql/types/ip_protocol.h"
#include "cql/types/suggest.h"

enum { NARROW_VIEW_COLUMNS = 20 }; /* a message lists the columns of such a view, instead of citing `pktql fields` */

const struct source *lookup_source(const struct scope *scope, const char *qualifier, struct span span)
{
	struct suggest suggest = { .typed = qualifier };

	for (size_t i = 0; i < scope->source_count; i++) {
		const char *name = scope->sources[i].name;

		if (name && !strcasecmp(name, qualifier))
			return &scope->sources[i];
		if (name)
			suggest_offer(&suggest, name);
	}
	if (!suggest.best && scope->source_count == 1)
		suggest.best = scope->sources->name;
	if (suggest.best)
		compiler_refuse(scope->compiler, span, "no source is called '%s'; did you mean %s?", qualifier,
				suggest.best);
	compiler_refuse(scope->compiler, span, "no source is called '%s'", qualifier);
}

static const struct source *source_of(const struct scope *scope, const struct column *column)
{
	const struct source *source = scope->sources;

	while (column->place >= source->count || &source->columns[column->place] != column)
		source++;
	return source;
}

/* With `loosely`, `ts` also names a stream's time column, and an alias such as `saddr` its column of packets. */
static bool answers_to(const struct scope *scope, const struct column *column, const char *name, bool loosely)
{
	if (!loosely)
		return !strcasecmp(column->name, name);

	const struct column *known = column_named(name);

	return (known && !strcasecmp(known->name, column->name)) ||
	       (!strcasecmp(name, "ts") && source_of(scope, column)->time == column->place);
}

static const struct column *find_column(const struct scope *scope, const struct source *source, const char *name,
					struct span span)
{
	const struct column *found = NULL;

	for (int loosely = 0; loosely < 2 && !found; loosely++) {
		for (size_t i = 0; i < (source ? source->count : scope->column_count); i++) {
			const struct column *column = source ? &source->columns[i] : scope->columns[i].column;

			if (!answers_to(scope, column, name, loosely))
				continue;
			if (found && source_of(scope, found) == source_of(scope, column))
				compiler_refuse(scope->compiler, span,
						"its source has two columns called '%s'; name them apart with AS",
						name);
			if (found)
				compiler_refuse(scope->compiler, span,
						"'%s' is in more than one source; say which, as in %s.%s", name,
						source_of(scope, column)->name ? source_of(scope, column)->name
									       : "alias",
						name);
			found = column;
		}
	}
	return found;
}

const struct expr *lookup_column(const struct scope *scope, const char *qualifier, const char *name, struct span span)
{
	struct compiler *compiler = scope->compiler;
	const struct source *source = qualifier ? lookup_source(scope, qualifier, span) : NULL;
	const struct column *column = find_column(scope, source, name, span);
	const struct end_column *end = end_column_named(name);

	if (column || !end)
		return column ? expr_column(compiler, span, column) : NULL;

	const struct column *from = find_column(scope, source, end->source, span);
	const struct column *to = from ? find_column(scope, source, end->destination, span) : NULL;

	if (!to || from->type != to->type)
		return NULL;

	struct expr either = { .kind = EXPR_END, .type = from->type, .span = span, .end = end, .count = 2 };

	either.args = arena_new(compiler->arena, const struct expr *, 2);
	either.args[0] = expr_column(compiler, span, from);
	either.args[1] = expr_column(compiler, span, to);
	return expr_make(compiler, either);
}

static void offer_columns(const struct source *source, struct suggest *suggest)
{
	for (size_t i = 0; i < source->count; i++)
		suggest_offer(suggest, source->columns[i].name);
	for (size_t i = 0; i < source->count; i++) {
		const struct column *known = column_named(source->columns[i].name);

		if (known && known->alias)
			suggest_offer(suggest, known->alias);
	}
	for (const struct end_column *end = end_columns; source_type_of(source)->listed_by_fields && end->name; end++)
		suggest_offer(suggest, end->name);
}

static const char *list_columns(const struct scope *scope)
{
	enum { LISTED = 12 };
	const char *list = "";

	for (size_t i = 0; i < scope->column_count && i < LISTED; i++)
		list = arena_format(scope->compiler->arena, "%s%s%.60s", list, i ? ", " : "",
				    scope->columns[i].column->name);
	return scope->column_count > LISTED ? arena_format(scope->compiler->arena, "%s, ...", list) : list;
}

void lookup_refuse(const struct scope *scope, const struct ast *ast)
{
	struct suggest suggest = { .typed = ast->name };
	bool packets = false;

	for (size_t i = 0; !ast->qualifier && i < scope->select->item_count; i++) {
		const char *alias = scope->select->items[i].alias;

		if (alias && !strcasecmp(alias, ast->name))
			compiler_refuse(scope->compiler, ast->span,
					"the alias '%s' is not visible in %s; repeat its expression%s", ast->name,
					scope->clause, strcmp(scope->clause, "WHERE") ? "" : ", or use HAVING");
	}
	if (!scope->source_count)
		compiler_refuse(scope->compiler, ast->mark, "%s can use no column, such as '%s'", scope->clause,
				ast->name);
	for (size_t i = 0; i < scope->alias_count; i++)
		suggest_offer(&suggest, scope->aliases[i].name);
	for (const struct source *source = scope->sources; source < scope->sources + scope->source_count; source++) {
		if (!ast->qualifier || source == lookup_source(scope, ast->qualifier, ast->span))
			offer_columns(source, &suggest);
		packets |= source_type_of(source)->listed_by_fields && source->count > NARROW_VIEW_COLUMNS;
	}
	for (const struct protocol *protocol = protocols; packets && protocol->name; protocol++)
		suggest_offer(&suggest, protocol->name);
	for (const struct aggregate *aggregate = aggregates; packets && aggregate->name; aggregate++)
		if (aggregate->argument == ARGUMENT_NONE)
			suggest_offer(&suggest, aggregate->name);
	if (suggest.best && strcasecmp(suggest.best, ast->name) != 0) {
		const char *quote = strpbrk(suggest.best, " -./:()") ? "\"" : "";

		compiler_refuse(scope->compiler, ast->mark, "unknown column '%s'; did you mean %s%s%s?", ast->name,
				quote, suggest.best, quote);
	}
	if (packets)
		compiler_refuse(scope->compiler, ast->mark,
				"unknown column '%s'; 'pktql fields' lists them, and text goes in single quotes",
				ast->name);
	compiler_refuse(scope->compiler, ast->mark, "unknown column '%s'; there are %s", ast->name,
			list_columns(scope));
}
