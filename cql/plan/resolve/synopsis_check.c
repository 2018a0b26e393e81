/* Which queries each kind of synopsis can answer. A refusal names a kind that could. */
#include <string.h>
#include <sys/param.h>

#include "cql/plan/expr/aggregate.h"
#include "cql/plan/resolve/synopsis.h"

struct checker {
	struct rewriter rewriter;
	const struct source *source;
	struct synopsis *synopsis;
	uint64_t bit; /* the source's */
	int filter_edges;
	bool ranks;
};

#define refuse(checker, expr, format, ...)                                                                             \
	compiler_refuse((checker)->rewriter.compiler, (expr)->span, "the %s synopsis %s " format,                      \
			synopsis_kind_name((checker)->synopsis->kind), (checker)->synopsis->name, __VA_ARGS__)

static const char *quote(const struct checker *checker, const struct expr *expr)
{
	return compiler_quote(checker->rewriter.compiler, expr->span);
}

static bool is_column(const struct checker *checker, const struct expr *expr, const struct expr *kept)
{
	return kept && expr->kind == EXPR_COLUMN && expr->sources == checker->bit &&
	       expr->column->place == kept->column->place;
}

static bool is_kept(const struct checker *checker, const struct expr *expr)
{
	for (size_t i = 0; i < checker->synopsis->keys.count; i++)
		if (is_column(checker, expr, checker->synopsis->keys.items[i]))
			return true;
	return false;
}

static void check_kept(const struct checker *checker, const struct expr *expr)
{
	if (!expr || !(expr->sources & checker->bit))
		return;
	if (expr->kind == EXPR_COLUMN && !is_kept(checker, expr))
		refuse(checker, expr, "does not keep %s; a CONCISE or COUNTING one can keep it among its columns",
		       expr->column->name);
	for (size_t i = 0; i < expr->count; i++)
		check_kept(checker, expr->args[i]);
}

static bool is_call(const struct expr *expr, const char *names)
{
	size_t length = expr->kind == EXPR_CALL ? strlen(expr->function->name) : 0;

	for (const char *at = names; length && (at = strstr(at, expr->function->name)); at++)
		if (at[-1] == ',' && at[length] == ',')
			return true;
	return false;
}

/* The one argument that is not constant, or NULL. */
static const struct expr *variable_of(const struct expr *call)
{
	const struct expr *variable = NULL;

	for (size_t i = 0; i < call->count; i++) {
		if (call->args[i]->sources && variable)
			return NULL;
		variable = call->args[i]->sources ? call->args[i] : variable;
	}
	return variable;
}

/* Whether it is monotonic in the column, so that each of its values comes from one range of that. */
static bool keeps_order(const struct expr *expr)
{
	if (expr->kind == EXPR_COLUMN)
		return true;
	return expr->kind == EXPR_CALL && variable_of(expr) && keeps_order(variable_of(expr)) &&
	       (is_call(expr, ",+,-,*,") || (is_call(expr, ",/,>>,ROUND,NET,") && expr->args[0]->sources) ||
		(expr->function->form == FORM_CAST && expr->type == TYPE_FLOAT));
}

/* At how many places along the column a condition, or a CASE of constants, can change its value. */
static int count_edges(const struct checker *checker, const struct expr *expr)
{
	int edges = 0;

	if (!expr || !expr->sources)
		return 0;
	if (expr->kind == EXPR_CALL && variable_of(expr) && keeps_order(variable_of(expr))) {
		if (is_call(expr, ",<,<=,>,>=,"))
			return 1;
		if (is_call(expr, ",=,!=,IN,IS DISTINCT FROM,IS NULL,"))
			return 2 * ((int)expr->count - 1);
	}
	if (!is_call(expr, ",AND,OR,NOT,IS TRUE,IS FALSE,CASE,"))
		refuse(checker, expr,
		       "counts only ranges of its column, which %s is not; CONCISE(n) takes any condition",
		       quote(checker, expr));
	for (size_t i = 0; i < expr->count; i++)
		edges += count_edges(checker, expr->args[i]);
	return edges;
}

static const struct expr *count_weight(struct checker *checker, const struct expr *call)
{
	const char *weight = checker->synopsis->weight->column->name;
	struct expr count = *call;

	if (!aggregate_of_weights(call->aggregate) || call->distinct ||
	    !is_column(checker, call->args[0], checker->synopsis->weight))
		refuse(checker, call, "has a WEIGHT, so it answers SUM(%s) and not %s; a %s one with no WEIGHT can",
		       weight, quote(checker, call), call->aggregate->fold == FOLD_RANKS ? "HISTOGRAM" : "CONCISE");
	count.args =
		exprs_copy(checker->rewriter.compiler, &(struct exprs){ .items = call->args, .count = call->count })
			.items;
	count.args[0] = expr_constant(checker->rewriter.compiler, call->span, value_integer(TYPE_BOOL, true));
	count.aggregate = aggregate_of_weights(call->aggregate);
	return expr_make(checker->rewriter.compiler, count);
}

static void check_fold(struct checker *checker, const struct expr *call)
{
	enum synopsis_kind kind = checker->synopsis->kind;
	enum fold_kind fold = call->aggregate->fold;
	const struct expr *value = call->args[0];

	if (call->distinct || (fold != FOLD_COUNT && fold != FOLD_SUM && fold != FOLD_RANKS))
		refuse(checker, call, "cannot answer %s, and no synopsis can: ask the stream itself%s",
		       quote(checker, call),
		       fold == FOLD_MIN || fold == FOLD_MAX ? ", or a HISTOGRAM for a PERCENTILE" : "");
	if (fold == FOLD_SUM &&
	    (kind != SYNOPSIS_CONCISE || (is_column(checker, value, value) && !is_kept(checker, value))))
		refuse(checker, call,
		       "cannot answer %s; one with a WEIGHT answers SUM and bps, and CONCISE(n) sums its columns",
		       quote(checker, call));
	if (fold == FOLD_RANKS && kind == SYNOPSIS_COUNTING)
		refuse(checker, call, "cannot answer %s; HISTOGRAM(n) can", quote(checker, call));
	check_kept(checker, value);
	if (!synopsis_samples(checker->synopsis) && value->sources && !keeps_order(value))
		refuse(checker, call, "cannot answer %s; CONCISE(n) can", quote(checker, call));
	checker->ranks |= fold == FOLD_RANKS;
}

static const struct expr *check_call(struct rewriter *rewriter, const struct expr *expr)
{
	struct checker *checker = CONTAINER_OF(rewriter, struct checker, rewriter);

	if (!expr_holds(expr, EXPR_AGGREGATE))
		return expr;
	if (expr->kind != EXPR_AGGREGATE || expr->aggregate->fold == FOLD_SERIES)
		return NULL;
	check_kept(checker, expr->args[1]);

	int edges = synopsis_samples(checker->synopsis) ? 0 : count_edges(checker, expr->args[1]);

	checker->filter_edges = MAX(checker->filter_edges, edges);
	if (checker->synopsis->weight)
		return count_weight(checker, expr);
	check_fold(checker, expr);
	return expr;
}

static bool is_fixed_by(const struct checker *checker, const struct expr *condition, const struct expr *key)
{
	for (size_t i = 0; condition && is_call(condition, ",AND,") && i < condition->count; i++)
		if (is_fixed_by(checker, condition->args[i], key))
			return true;
	return condition && is_call(condition, ",=,") && variable_of(condition) &&
	       is_column(checker, variable_of(condition), key);
}

static bool is_pinned(const struct checker *checker, const struct select *select)
{
	for (size_t i = 0; i < checker->synopsis->keys.count; i++) {
		const struct expr *key = checker->synopsis->keys.items[i];
		bool pinned = is_fixed_by(checker, select->where, key);

		for (size_t group = 0; group < select->groups.count; group++)
			pinned |= is_column(checker, select->groups.items[group], key);
		if (!pinned)
			return false;
	}
	return true;
}

/* A percentile's rank has the error of its own boundary, and twice that of the boundaries of its filters. */
static int count_all_edges(const struct checker *checker, const struct select *select)
{
	int edges = checker->filter_edges + count_edges(checker, select->where);

	for (size_t i = 0; i < select->groups.count; i++) {
		const struct expr *group = select->groups.items[i];

		if (group->kind == EXPR_COLUMN && checker->synopsis->kind == SYNOPSIS_HISTOGRAM)
			refuse(checker, group,
			       "has lost single values of %s; group by ranges of it, or use COUNTING(n) for "
			       "the commonest",
			       group->column->name);
		edges += group->sources && keeps_order(group) ? 2 : count_edges(checker, group);
	}
	return checker->ranks ? 2 * edges + 1 : edges;
}

static void check_source(struct checker *checker, struct select *select)
{
	struct synopsis *synopsis = checker->synopsis;
	struct expr whole = { .span = checker->source->span };

	if (!select->aggregated)
		refuse(checker, &whole,
		       "has no rows to list; ask it for a COUNT, or for its entries with SELECT * FROM %s",
		       synopsis->name);
	if (select->source_count > 1 && !synopsis_samples(synopsis))
		refuse(checker, &whole, "cannot be joined; %s(n) can", "CONCISE");
	check_kept(checker, select->where);
	for (size_t i = 0; i < select->source_count; i++)
		check_kept(checker, select->sources[i].on);
	for (size_t i = 0; i < select->groups.count; i++)
		check_kept(checker, select->groups.items[i]);

	bool counts = select->having && expr_holds(select->having, EXPR_AGGREGATE);

	for (size_t i = 0; i < select->outputs.count; i++) {
		counts |= expr_holds(select->outputs.items[i], EXPR_AGGREGATE);
		select->outputs.items[i] = expr_rewrite(&checker->rewriter, select->outputs.items[i]);
	}
	if (!counts)
		refuse(checker, &whole, "does not keep every value; %s with a COUNT(*) gives the commonest",
		       "COUNTING(n)");
	select->having = select->having ? expr_rewrite(&checker->rewriter, select->having) : NULL;
	synopsis->pinned = is_pinned(checker, select);
	synopsis->edges = synopsis_samples(synopsis) ? 1 : count_all_edges(checker, select);
}

void synopsis_check(struct compiler *compiler, struct select *select)
{
	for (size_t i = 0; i < select->source_count; i++) {
		const struct source *source = &select->sources[i];

		if (source->synopsis && !source->synopsis->listed)
			check_source(&(struct checker){ .rewriter = { .compiler = compiler, .replace = check_call },
							.source = source,
							.synopsis = source->synopsis,
							.bit = UINT64_C(1) << i },
				     select);
	}
}
