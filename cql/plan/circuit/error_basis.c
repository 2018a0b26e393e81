#include "cql/plan/circuit/error_basis.h"

#include <string.h>
#include <sys/param.h>

#include "cql/plan/circuit/build_sources.h"
#include "cql/plan/expr/coerce.h"
#include "cql/plan/resolve/synopsis.h"

/* Marks a SELECT's sources as listed. Returns how many rows each of its rows stands for: 0 if it lists no sample, and
 * -1 if that varies. */
static int64_t mark_listed(const struct select *select)
{
	int64_t weight = 0;

	for (size_t i = 0; !select->aggregated && i < select->source_count; i++) {
		struct source *source = &select->sources[i];
		int64_t own = source->sample.one_in, below = 0;

		source->sample.listed = true;
		for (size_t j = 0; source->kind == SOURCE_BODY && j < source->body->select_count; j++) {
			int64_t branch = mark_listed(&source->body->selects[j]);

			below = !j || branch == below ? branch : -1;
		}
		if (source->sample.within || below < 0 || weight < 0 ||
		    ((own || below) && (__builtin_mul_overflow(MAX(own, 1), MAX(below, 1), &own) ||
					__builtin_mul_overflow(MAX(weight, 1), own, &weight))))
			weight = -1;
	}
	return weight;
}

struct body *body_copy(struct compiler *compiler, const struct body *body)
{
	struct body *copy = arena_new(compiler->arena, struct body, 1);

	*copy = *body;
	copy->selects = arena_new(compiler->arena, struct select, body->select_count);
	for (size_t i = 0; i < body->select_count; i++) {
		copy->selects[i] = body->selects[i];
		copy->selects[i].outputs = exprs_copy(compiler, &body->selects[i].outputs);
	}
	return copy;
}

const struct body *error_basis_add_weights(struct compiler *compiler, const struct body *body)
{
	struct body *weighted = body_copy(compiler, body);
	bool any = false;

	for (struct select *select = weighted->selects; select < weighted->selects + body->select_count; select++) {
		int64_t weight = mark_listed(select);
		struct exprs *outputs = &select->outputs;
		const struct expr *constant =
			expr_constant(compiler, select->span, value_integer(TYPE_INT, MAX(weight, 1)));

		if (weight < 0)
			compiler_refuse(
				compiler, select->span,
				"plain rows need one weight: give SAMPLE 1 IN n or p%%, as WITHIN bounds only a "
				"COUNT or SUM");
		any |= weight != 0;
		exprs_add(compiler, outputs, constant);
		for (size_t i = outputs->count - 1; i > body->count; i--)
			outputs->items[i] = outputs->items[i - 1];
		outputs->items[body->count] = constant;
	}
	if (!any)
		return body;
	weighted->columns = arena_new(compiler->arena, struct heading_column, ++weighted->count);
	memcpy(weighted->columns, body->columns, body->count * sizeof *body->columns);
	weighted->columns[body->count] = (struct heading_column){ .name = "weight", .type = TYPE_INT };
	weighted->orders = (struct orders){ 0 };
	for (size_t i = 0; i < body->orders.count; i++) {
		struct order order = body->orders.items[i];

		if (order.expr->input.index >= body->count)
			order.expr = expr_input(compiler, order.expr->input.index + 1, order.expr->input.origin);
		arena_append(compiler->arena, weighted->orders.items, weighted->orders.count, order);
	}
	return weighted;
}

static bool has_changing_subquery(const struct expr *expr)
{
	if (!expr || !expr_holds(expr, EXPR_SUBQUERY))
		return false;
	for (size_t i = 0; i < expr->count; i++)
		if (has_changing_subquery(expr->args[i]))
			return true;
	return expr->kind == EXPR_SUBQUERY && !expr->body->traits.constant;
}

/* Whether a row that the sample lacks can change what becomes of the others. */
static bool rows_interact(const struct select *select)
{
	bool interact = select->except || select->distinct || has_changing_subquery(select->where) ||
			has_changing_subquery(select->having);

	for (size_t i = 0; i < select->outputs.count; i++)
		interact |= has_changing_subquery(select->outputs.items[i]);
	for (size_t i = 0; i < select->groups.count; i++)
		interact |= has_changing_subquery(select->groups.items[i]);
	for (size_t i = 0; i < select->source_count; i++)
		interact |= has_changing_subquery(select->sources[i].on) || select->sources[i].partitions.count;
	return interact;
}

bool source_is_unaggregated(const struct source *source)
{
	const struct body *body = source->body;

	if (source->synopsis)
		return !source->synopsis->listed;
	if (source->kind != SOURCE_BODY || sample_is_asked(&source->sample))
		return !source->stored || sample_is_asked(&source->sample);

	const struct source *stream = select_only_stream(body->selects);

	return body->select_count == 1 && body->limit < 0 && !body->selects->aggregated &&
	       !rows_interact(body->selects) && (!source->as_stream || traits_stream(&body->traits)) &&
	       body->stream <= STREAM_INSERTS && stream && !stream->left && source_is_unaggregated(stream);
}

/* How sampling affects a value: not at all, as an estimated count or sum, or as something computed from those. */
enum estimate_kind { ESTIMATE_NONE, ESTIMATE_COUNT, ESTIMATE_SUM, ESTIMATE_DERIVED };

static enum estimate_kind estimate_kind_of(const struct select *select, const struct expr *expr);

static enum estimate_kind column_estimate_kind(const struct source *source, size_t place)
{
	if (source->synopsis && source->synopsis->listed)
		return place == source->synopsis->keys.count + ENTRY_COUNT ? ESTIMATE_COUNT : ESTIMATE_NONE;
	if (source->stored)
		return source->stored->columns[place].measure && !source_is_unaggregated(source) ? ESTIMATE_DERIVED
												 : ESTIMATE_NONE;
	if (source->traits.constant || source_is_unaggregated(source) || place >= source->body->count)
		return ESTIMATE_NONE;

	const struct select *selects = source->body->selects;
	enum estimate_kind kind = estimate_kind_of(selects, selects->outputs.items[place]);

	for (size_t i = 1; i < source->body->select_count; i++)
		if (estimate_kind_of(&selects[i], selects[i].outputs.items[place]) != kind)
			return ESTIMATE_DERIVED;
	return kind;
}

static enum estimate_kind estimate_kind_of(const struct select *select, const struct expr *expr)
{
	if (!expr || !(expr->sources || expr_holds(expr, EXPR_AGGREGATE)))
		return ESTIMATE_NONE;
	if (expr->kind == EXPR_COLUMN)
		return column_estimate_kind(&select->sources[expr->column->source - 1], expr->column->place);
	if (expr->kind == EXPR_AGGREGATE) {
		if (expr->distinct || !aggregate_is_total(expr->aggregate))
			return ESTIMATE_DERIVED;
		if (expr->aggregate->fold == FOLD_COUNT)
			return ESTIMATE_COUNT;

		enum estimate_kind summed = estimate_kind_of(select, expr->args[0]);

		return summed == ESTIMATE_NONE ? ESTIMATE_SUM : summed;
	}
	for (size_t i = 0; i < expr->count; i++)
		if (estimate_kind_of(select, expr->args[i]) != ESTIMATE_NONE)
			return ESTIMATE_DERIVED;
	return ESTIMATE_NONE;
}

struct analysis {
	struct compiler *compiler;
	const struct select *select;
	const struct source *stream;
	struct exprs counts, sums, shares;
	int edges;
	bool partial, unbounded, sampled;
};

static void add_to_basis(struct analysis *analysis, enum estimate_kind kind, const struct expr *expr)
{
	if (kind == ESTIMATE_COUNT || kind == ESTIMATE_SUM)
		exprs_intern(analysis->compiler, kind == ESTIMATE_COUNT ? &analysis->counts : &analysis->sums, expr);
	analysis->unbounded |= kind == ESTIMATE_DERIVED;
}

/* A sum is bounded by its largest value. Where a source draws the sample itself, only it can know that value. */
static bool has_no_bound(const struct analysis *analysis, const struct expr *sum)
{
	const struct source *stream = analysis->stream;
	const struct source_type *type = source_type_of(stream);
	const struct expr *value = sum->args[0];

	if (!type->gives_partial_rows || value->sources != UINT64_C(1) << (stream - analysis->select->sources))
		return false; /* the executor sees the values */
	if (analysis->select->source_count == 1 && !type->can_total(analysis->compiler, stream, sum))
		return true;
	return source_sign_of(analysis->compiler, stream, value) == SIGN_MAY_BE_NEGATIVE;
}

/* A stored row's relative error, or a huge one if that is unknown. */
static const struct expr *stored_error(struct compiler *compiler, const struct source *stream)
{
	return FUNCTION_CALL(
		compiler, stream->span, "COALESCE",
		expr_column(compiler, stream->span, &stream->columns[stream->count - STORED_EXTRAS + STORED_ERROR]),
		expr_constant(compiler, stream->span, value_real(SHARE_UNKNOWN * SHARE_UNKNOWN)));
}

const struct expr *stored_row_is_inexact(struct compiler *compiler, const struct source *stream)
{
	return FUNCTION_CALL(compiler, stream->span, ">", stored_error(compiler, stream),
			     expr_constant(compiler, stream->span, value_real(0)));
}

/* For a SUM of stored estimates, their absolute errors add up. A MIN or MAX has the worst of their relative errors. */
static void analyse_stored_call(struct analysis *analysis, const struct expr *call)
{
	struct compiler *compiler = analysis->compiler;
	const struct expr *value = call->args[0], *error = stored_error(compiler, analysis->stream);
	const struct expr *inexact =
		expr_both(compiler, call->args[1], stored_row_is_inexact(compiler, analysis->stream));
	enum fold_kind fold = call->aggregate->fold;

	analysis->unbounded |= value->kind != EXPR_COLUMN ||
			       estimate_kind_of(analysis->select, value) == ESTIMATE_NONE ||
			       !type_is_number(value->type) || call->distinct || fold == FOLD_COUNT ||
			       fold == FOLD_OR || fold == FOLD_SPREAD || call->aggregate->mean;
	if (analysis->unbounded)
		return;
	if (fold != FOLD_SUM) {
		exprs_intern(compiler, &analysis->shares,
			     aggregate_call(compiler, call->span, aggregate_named("MAX"), error, inexact));
		return;
	}

	const struct expr *margin =
		FUNCTION_CALL(compiler, call->span, "*", FUNCTION_CALL(compiler, call->span, "ABS", value), error);
	const struct expr *total = aggregate_call(compiler, call->span, aggregate_named("SUM"), value, call->args[1]);

	exprs_intern(compiler, &analysis->shares,
		     FUNCTION_CALL(compiler, call->span, "/",
				   aggregate_call(compiler, call->span, aggregate_named("SUM"), margin, inexact),
				   FUNCTION_CALL(compiler, call->span, "ABS", total)));
}

static void analyse_call(struct analysis *analysis, const struct expr *call)
{
	struct compiler *compiler = analysis->compiler;
	enum fold_kind fold = call->aggregate->fold;
	const struct expr *value = call->args[0], *filter = call->args[1];
	bool averages = call->aggregate->mean;

	if (analysis->stream->stored && !source_is_unaggregated(analysis->stream)) {
		analyse_stored_call(analysis, call);
	} else if (!source_is_unaggregated(analysis->stream)) {
		enum estimate_kind summed = estimate_kind_of(analysis->select, value);

		analysis->unbounded |= fold != FOLD_SUM || averages || call->distinct || summed == ESTIMATE_NONE;
		analysis->unbounded |= estimate_kind_of(analysis->select, filter) != ESTIMATE_NONE;
		if (fold == FOLD_SUM)
			add_to_basis(analysis, summed,
				     aggregate_call(compiler, call->span, aggregate_named("SUM"), value, filter));
	} else if (call->distinct || (fold != FOLD_COUNT && fold != FOLD_SUM && fold != FOLD_RANKS)) {
		analysis->partial = true;
	} else {
		if (fold == FOLD_SUM)
			add_to_basis(analysis, has_no_bound(analysis, call) ? ESTIMATE_DERIVED : ESTIMATE_SUM,
				     aggregate_call(compiler, call->span, aggregate_named("SUM"), value, filter));
		if (fold != FOLD_SUM || averages)
			add_to_basis(analysis, ESTIMATE_COUNT,
				     aggregate_call(compiler, call->span, aggregate_named("COUNT"), value, filter));
	}
}

static void analyse_expr(struct analysis *analysis, const struct expr *expr)
{
	if (expr && expr->kind == EXPR_AGGREGATE && expr->aggregate->fold != FOLD_SERIES && analysis->stream)
		analyse_call(analysis, expr);
	else if (expr && expr->kind == EXPR_COLUMN && !analysis->select->aggregated)
		add_to_basis(analysis, estimate_kind_of(analysis->select, expr), expr);
	else
		for (size_t i = 0; expr && i < expr->count; i++)
			analyse_expr(analysis, expr->args[i]);
}

/* Whether adding up a subquery's estimates counts each row once, whatever those estimates are. */
static bool adds_up(const struct select *select, const struct source *stream)
{
	const struct body *body = stream->body;
	const struct select *inner = body ? body->selects : NULL;
	const struct source *below = inner ? select_only_stream(inner) : NULL;
	bool plain = estimate_kind_of(select, select->where) == ESTIMATE_NONE;

	for (size_t i = 0; i < select->groups.count; i++)
		plain &= estimate_kind_of(select, select->groups.items[i]) == ESTIMATE_NONE;
	for (size_t i = 0; i < select->source_count; i++)
		plain &= estimate_kind_of(select, select->sources[i].on) == ESTIMATE_NONE;
	for (size_t i = 0; inner && i < inner->groups.count; i++)
		plain &= !expr_holds(inner->groups.items[i], EXPR_END);
	if (stream->stored)
		return plain;
	return plain && below && !below->synopsis && body->select_count == 1 && inner->aggregated && !inner->having &&
	       body->limit < 0 && (!body->stream || body->stream == STREAM_WHOLE) && source_is_unaggregated(below) &&
	       (!stream->as_stream || (below->window.range && below->window.range == below->window.slide));
}

static struct analysis analyse_select(struct compiler *compiler, const struct select *select);

static void analyse_source(struct analysis *analysis, const struct source *source)
{
	const struct synopsis *synopsis = source->synopsis;

	analysis->sampled |= sample_is_asked(&source->sample);
	analysis->edges = MAX(analysis->edges, synopsis ? synopsis->edges : 0);
	for (size_t i = 0; source->kind == SOURCE_BODY && !source->traits.constant && i < source->body->select_count;
	     i++) {
		struct analysis inner = analyse_select(analysis->compiler, &source->body->selects[i]);

		analysis->unbounded |= inner.unbounded;
		analysis->sampled |= inner.sampled && !inner.select->aggregated;
		analysis->edges = MAX(analysis->edges, inner.edges);
	}
}

static struct analysis analyse_select(struct compiler *compiler, const struct select *select)
{
	struct analysis analysis = { .compiler = compiler,
				     .select = select,
				     .stream = select_only_stream(select),
				     .unbounded = rows_interact(select) };

	for (size_t i = 0; i < select->source_count; i++) {
		analyse_source(&analysis, &select->sources[i]);
		analysis.unbounded |= !analysis.stream && !select->sources[i].traits.constant &&
				      source_is_unaggregated(&select->sources[i]);
	}
	if (select->aggregated)
		analysis.unbounded |= !analysis.stream || analysis.stream->left ||
				      !(source_is_unaggregated(analysis.stream) || adds_up(select, analysis.stream));
	if (!select->aggregated && analysis.stream && analysis.stream->stored && !analysis.sampled) {
		exprs_add(compiler, &analysis.shares, stored_error(compiler, analysis.stream));
		return analysis;
	}
	for (size_t i = 0; !analysis.unbounded && i <= select->outputs.count; i++)
		analyse_expr(&analysis, i < select->outputs.count ? select->outputs.items[i] : select->having);
	analysis.partial |= !analysis.counts.count && !analysis.sums.count && !analysis.shares.count &&
			    (select->aggregated || !analysis.sampled);
	return analysis;
}

/* Adds outputs to one SELECT of a union, and NULLs in the same places to the others. */
static size_t add_outputs(struct compiler *compiler, struct body *body, size_t owner, const struct exprs *exprs)
{
	for (size_t i = 0; i < body->select_count; i++)
		for (size_t j = 0; j < exprs->count; j++)
			exprs_add(compiler, &body->selects[i].outputs,
				  i == owner ? exprs->items[j] : expr_null(compiler, exprs->items[j]));
	return exprs->count;
}

/* The variance of each count and sum, if the source that draws the sample can give them all. Else none. */
static struct exprs variances_of(const struct analysis *analysis)
{
	const struct select *select = analysis->select;
	const struct source *source = select->sources;
	const struct source_type *type = source_type_of(source);
	struct exprs variances = { 0 };

	if (!select->aggregated || select->source_count > 1 || !type->gives_partial_rows ||
	    source->window_kind == WINDOW_ROWS || (select->where && expr_holds(select->where, EXPR_SUBQUERY)) ||
	    analysis->counts.count + analysis->sums.count > CELL_LIMIT)
		return variances;
	for (size_t i = 0; i < analysis->counts.count + analysis->sums.count; i++) {
		const struct expr *total = i < analysis->counts.count
						   ? analysis->counts.items[i]
						   : analysis->sums.items[i - analysis->counts.count];

		if (!type->can_total(analysis->compiler, source, total))
			return (struct exprs){ 0 };
		exprs_add(analysis->compiler, &variances, aggregate_variance_of(analysis->compiler, total));
	}
	return variances;
}

const struct body *error_basis_add_columns(struct compiler *compiler, const struct body *body, bool whole,
					   struct error_basis *basis)
{
	struct analysis *analyses = arena_new(compiler->arena, struct analysis, body->select_count);
	struct body *based = body_copy(compiler, body);
	bool unbounded = false;

	*basis = (struct error_basis){ .first = body->selects->outputs.count };
	for (size_t i = 0; i < body->select_count; i++) {
		analyses[i] = analyse_select(compiler, &body->selects[i]);
		unbounded |= analyses[i].unbounded;
		basis->partial |= analyses[i].partial || analyses[i].unbounded;
		basis->edges = MAX(basis->edges, analyses[i].edges);
	}
	for (size_t i = 0; !unbounded && i < body->select_count; i++)
		basis->counts += add_outputs(compiler, based, i, &analyses[i].counts);
	for (size_t i = 0; !unbounded && i < body->select_count; i++)
		basis->sums += add_outputs(compiler, based, i, &analyses[i].sums);
	for (size_t i = 0; !unbounded && i < body->select_count; i++)
		basis->shares += add_outputs(compiler, based, i, &analyses[i].shares);
	if (!unbounded && whole && body->select_count == 1) {
		struct exprs variances = variances_of(analyses);

		basis->variances = add_outputs(compiler, based, 0, &variances);
	}
	return based;
}
