#include "cql/plan/circuit/estimate.h"

#include <string.h>
#include <sys/param.h>

#include "cql/plan/circuit/build_sources.h"
#include "cql/plan/expr/coerce.h"
#include "cql/plan/resolve/synopsis.h"

/* Returns how many rows each of the SELECT's stands for, or 0 if it lists no sample. */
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

const struct body *estimate_list(struct compiler *compiler, const struct body *body)
{
	struct body *weighed = body_copy(compiler, body);
	bool any = false;

	for (struct select *select = weighed->selects; select < weighed->selects + body->select_count; select++) {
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
	weighed->columns = arena_new(compiler->arena, struct heading_column, ++weighed->count);
	memcpy(weighed->columns, body->columns, body->count * sizeof *body->columns);
	weighed->columns[body->count] = (struct heading_column){ .name = "weight", .type = TYPE_INT };
	weighed->orders = (struct orders){ 0 };
	for (size_t i = 0; i < body->orders.count; i++) {
		struct order order = body->orders.items[i];

		if (order.expr->input.index >= body->count)
			order.expr = expr_input(compiler, order.expr->input.index + 1, order.expr->input.origin);
		arena_append(compiler->arena, weighed->orders.items, weighed->orders.count, order);
	}
	return weighed;
}

static bool asks_changing_query(const struct expr *expr)
{
	if (!expr || !expr_holds(expr, EXPR_SUBQUERY))
		return false;
	for (size_t i = 0; i < expr->count; i++)
		if (asks_changing_query(expr->args[i]))
			return true;
	return expr->kind == EXPR_SUBQUERY && !expr->body->traits.fixed;
}

/* Whether a row that the sample lacks can change what becomes of the others. */
static bool rows_interact(const struct select *select)
{
	bool interact = select->except || select->distinct || asks_changing_query(select->where) ||
			asks_changing_query(select->having);

	for (size_t i = 0; i < select->outputs.count; i++)
		interact |= asks_changing_query(select->outputs.items[i]);
	for (size_t i = 0; i < select->groups.count; i++)
		interact |= asks_changing_query(select->groups.items[i]);
	for (size_t i = 0; i < select->source_count; i++)
		interact |= asks_changing_query(select->sources[i].on) || select->sources[i].partitions.count;
	return interact;
}

bool estimate_is_raw(const struct source *source)
{
	const struct body *body = source->body;

	if (source->synopsis)
		return !source->synopsis->listed;
	if (source->kind != SOURCE_BODY || sample_is_asked(&source->sample))
		return !source->stored || sample_is_asked(&source->sample);

	const struct source *stream = select_only_stream(body->selects);

	return body->select_count == 1 && body->limit < 0 && !body->selects->aggregated &&
	       !rows_interact(body->selects) && (!source->as_stream || traits_stream(&body->traits)) &&
	       body->stream <= STREAM_INSERTS && stream && !stream->left && estimate_is_raw(stream);
}

/* What a value is to a sample: nothing, an estimate of a count or a sum, or something made of such. */
enum kind { KIND_PLAIN, KIND_COUNT, KIND_SUM, KIND_DERIVED };

static enum kind kind_of(const struct select *select, const struct expr *expr);

static enum kind kind_of_column(const struct source *source, size_t place)
{
	if (source->synopsis && source->synopsis->listed)
		return place == source->synopsis->keys.count + ENTRY_COUNT ? KIND_COUNT : KIND_PLAIN;
	if (source->stored)
		return source->stored->columns[place].measure && !estimate_is_raw(source) ? KIND_DERIVED : KIND_PLAIN;
	if (source->traits.fixed || estimate_is_raw(source) || place >= source->body->count)
		return KIND_PLAIN;

	const struct select *selects = source->body->selects;
	enum kind kind = kind_of(selects, selects->outputs.items[place]);

	for (size_t i = 1; i < source->body->select_count; i++)
		if (kind_of(&selects[i], selects[i].outputs.items[place]) != kind)
			return KIND_DERIVED;
	return kind;
}

static enum kind kind_of(const struct select *select, const struct expr *expr)
{
	if (!expr || !(expr->sources || expr_holds(expr, EXPR_AGGREGATE)))
		return KIND_PLAIN;
	if (expr->kind == EXPR_COLUMN)
		return kind_of_column(&select->sources[expr->column->source - 1], expr->column->place);
	if (expr->kind == EXPR_AGGREGATE) {
		if (expr->distinct || !aggregate_is_total(expr->aggregate))
			return KIND_DERIVED;
		if (expr->aggregate->fold == FOLD_COUNT)
			return KIND_COUNT;

		enum kind summed = kind_of(select, expr->args[0]);

		return summed == KIND_PLAIN ? KIND_SUM : summed;
	}
	for (size_t i = 0; i < expr->count; i++)
		if (kind_of(select, expr->args[i]) != KIND_PLAIN)
			return KIND_DERIVED;
	return KIND_PLAIN;
}

struct survey {
	struct compiler *compiler;
	const struct select *select;
	const struct source *stream;
	struct exprs counts, sums, shares;
	int edges;
	bool partial, unbounded, sampled;
};

static void rest_on(struct survey *survey, enum kind kind, const struct expr *expr)
{
	if (kind == KIND_COUNT || kind == KIND_SUM)
		exprs_intern(survey->compiler, kind == KIND_COUNT ? &survey->counts : &survey->sums, expr);
	survey->unbounded |= kind == KIND_DERIVED;
}

/* A sum is bounded by its largest value. Where a source draws the sample itself, only it can know that value. */
static bool has_no_bound(const struct survey *survey, const struct expr *sum)
{
	const struct source *stream = survey->stream;
	const struct source_type *type = source_type_of(stream);
	const struct expr *value = sum->args[0];

	if (!type->gives_partial_rows || value->sources != UINT64_C(1) << (stream - survey->select->sources))
		return false; /* the run finds out */
	if (survey->select->source_count == 1 && !type->can_total(survey->compiler, stream, sum))
		return true;
	return source_sign_of(survey->compiler, stream, value) == SIGN_MAY_BE_NEGATIVE;
}

/* A stored row's error, or a vast one if it has none. */
static const struct expr *stored_error(const struct survey *survey)
{
	const struct source *stream = survey->stream;
	struct compiler *compiler = survey->compiler;

	return FUNCTION_CALL(
		compiler, stream->span, "COALESCE",
		expr_column(compiler, stream->span, &stream->columns[stream->count - STORED_EXTRAS + STORED_ERROR]),
		expr_constant(compiler, stream->span, value_real(SHARE_UNKNOWN * SHARE_UNKNOWN)));
}

/* The margins of stored estimates add up as they do, and one that is picked from them is as good as the worst. */
static void survey_stored_call(struct survey *survey, const struct expr *call)
{
	struct compiler *compiler = survey->compiler;
	const struct expr *value = call->args[0], *error = stored_error(survey);
	const struct expr *doubted = expr_both(
		compiler, call->args[1],
		FUNCTION_CALL(compiler, call->span, ">", error, expr_constant(compiler, call->span, value_real(0))));
	enum fold_kind fold = call->aggregate->fold;

	survey->unbounded |= value->kind != EXPR_COLUMN || kind_of(survey->select, value) == KIND_PLAIN ||
			     !type_is_number(value->type) || call->distinct || fold == FOLD_COUNT || fold == FOLD_OR ||
			     fold == FOLD_SPREAD || call->aggregate->mean;
	if (survey->unbounded)
		return;
	if (fold != FOLD_SUM) {
		exprs_intern(compiler, &survey->shares,
			     aggregate_call(compiler, call->span, aggregate_named("MAX"), error, doubted));
		return;
	}

	const struct expr *margin =
		FUNCTION_CALL(compiler, call->span, "*", FUNCTION_CALL(compiler, call->span, "ABS", value), error);
	const struct expr *total = aggregate_call(compiler, call->span, aggregate_named("SUM"), value, call->args[1]);

	exprs_intern(compiler, &survey->shares,
		     FUNCTION_CALL(compiler, call->span, "/",
				   aggregate_call(compiler, call->span, aggregate_named("SUM"), margin, doubted),
				   FUNCTION_CALL(compiler, call->span, "ABS", total)));
}

static void survey_call(struct survey *survey, const struct expr *call)
{
	struct compiler *compiler = survey->compiler;
	enum fold_kind fold = call->aggregate->fold;
	const struct expr *value = call->args[0], *filter = call->args[1];
	bool averages = call->aggregate->mean;

	if (survey->stream->stored && !estimate_is_raw(survey->stream)) {
		survey_stored_call(survey, call);
	} else if (!estimate_is_raw(survey->stream)) {
		enum kind summed = kind_of(survey->select, value);

		survey->unbounded |= fold != FOLD_SUM || averages || call->distinct || summed == KIND_PLAIN;
		survey->unbounded |= kind_of(survey->select, filter) != KIND_PLAIN;
		if (fold == FOLD_SUM)
			rest_on(survey, summed,
				aggregate_call(compiler, call->span, aggregate_named("SUM"), value, filter));
	} else if (call->distinct || (fold != FOLD_COUNT && fold != FOLD_SUM && fold != FOLD_RANKS)) {
		survey->partial = true;
	} else {
		if (fold == FOLD_SUM)
			rest_on(survey, has_no_bound(survey, call) ? KIND_DERIVED : KIND_SUM,
				aggregate_call(compiler, call->span, aggregate_named("SUM"), value, filter));
		if (fold != FOLD_SUM || averages)
			rest_on(survey, KIND_COUNT,
				aggregate_call(compiler, call->span, aggregate_named("COUNT"), value, filter));
	}
}

static void survey_expr(struct survey *survey, const struct expr *expr)
{
	if (expr && expr->kind == EXPR_AGGREGATE && expr->aggregate->fold != FOLD_SERIES && survey->stream)
		survey_call(survey, expr);
	else if (expr && expr->kind == EXPR_COLUMN && !survey->select->aggregated)
		rest_on(survey, kind_of(survey->select, expr), expr);
	else
		for (size_t i = 0; expr && i < expr->count; i++)
			survey_expr(survey, expr->args[i]);
}

/* Whether adding up a subquery's estimates counts each row once, whatever those estimates are. */
static bool adds_up(const struct select *select, const struct source *stream)
{
	const struct body *body = stream->body;
	const struct select *inner = body ? body->selects : NULL;
	const struct source *below = inner ? select_only_stream(inner) : NULL;
	bool plain = kind_of(select, select->where) == KIND_PLAIN;

	for (size_t i = 0; i < select->groups.count; i++)
		plain &= kind_of(select, select->groups.items[i]) == KIND_PLAIN;
	for (size_t i = 0; i < select->source_count; i++)
		plain &= kind_of(select, select->sources[i].on) == KIND_PLAIN;
	for (size_t i = 0; inner && i < inner->groups.count; i++)
		plain &= !expr_holds(inner->groups.items[i], EXPR_END);
	if (stream->stored)
		return plain;
	return plain && below && !below->synopsis && body->select_count == 1 && inner->aggregated && !inner->having &&
	       body->limit < 0 && (!body->stream || body->stream == STREAM_WHOLE) && estimate_is_raw(below) &&
	       (!stream->as_stream || (below->window.range && below->window.range == below->window.slide));
}

static struct survey survey_select(struct compiler *compiler, const struct select *select);

static void survey_source(struct survey *survey, const struct source *source)
{
	const struct synopsis *synopsis = source->synopsis;

	survey->sampled |= sample_is_asked(&source->sample);
	survey->edges = MAX(survey->edges, synopsis ? synopsis->edges : 0);
	for (size_t i = 0; source->kind == SOURCE_BODY && !source->traits.fixed && i < source->body->select_count;
	     i++) {
		struct survey inner = survey_select(survey->compiler, &source->body->selects[i]);

		survey->unbounded |= inner.unbounded;
		survey->sampled |= inner.sampled && !inner.select->aggregated;
		survey->edges = MAX(survey->edges, inner.edges);
	}
}

static struct survey survey_select(struct compiler *compiler, const struct select *select)
{
	struct survey survey = { compiler, select, select_only_stream(select), .unbounded = rows_interact(select) };

	for (size_t i = 0; i < select->source_count; i++) {
		survey_source(&survey, &select->sources[i]);
		survey.unbounded |=
			!survey.stream && !select->sources[i].traits.fixed && estimate_is_raw(&select->sources[i]);
	}
	if (select->aggregated)
		survey.unbounded |= !survey.stream || survey.stream->left ||
				    !(estimate_is_raw(survey.stream) || adds_up(select, survey.stream));
	if (!select->aggregated && survey.stream && survey.stream->stored && !survey.sampled) {
		exprs_add(compiler, &survey.shares, stored_error(&survey));
		return survey;
	}
	for (size_t i = 0; !survey.unbounded && i <= select->outputs.count; i++)
		survey_expr(&survey, i < select->outputs.count ? select->outputs.items[i] : select->having);
	survey.partial |= !survey.counts.count && !survey.sums.count && !survey.shares.count &&
			  (select->aggregated || !survey.sampled);
	return survey;
}

/* Each SELECT of a union has NULL where another has its own. */
static size_t add_outputs(struct compiler *compiler, struct body *body, size_t owner, const struct exprs *exprs)
{
	for (size_t i = 0; i < body->select_count; i++)
		for (size_t j = 0; j < exprs->count; j++)
			exprs_add(compiler, &body->selects[i].outputs,
				  i == owner ? exprs->items[j] : expr_null(compiler, exprs->items[j]));
	return exprs->count;
}

/* The variance of each count and sum, if the source that draws the sample can give them all. Else none. */
static struct exprs variances_of(const struct survey *survey)
{
	const struct select *select = survey->select;
	const struct source *source = select->sources;
	const struct source_type *type = source_type_of(source);
	struct exprs variances = { 0 };

	if (!select->aggregated || select->source_count > 1 || !type->gives_partial_rows ||
	    source->window_kind == WINDOW_ROWS || (select->where && expr_holds(select->where, EXPR_SUBQUERY)) ||
	    survey->counts.count + survey->sums.count > CELL_LIMIT)
		return variances;
	for (size_t i = 0; i < survey->counts.count + survey->sums.count; i++) {
		const struct expr *total = i < survey->counts.count ? survey->counts.items[i]
								    : survey->sums.items[i - survey->counts.count];

		if (!type->can_total(survey->compiler, source, total))
			return (struct exprs){ 0 };
		exprs_add(survey->compiler, &variances, aggregate_variance_of(survey->compiler, total));
	}
	return variances;
}

const struct body *estimate_base(struct compiler *compiler, const struct body *body, bool whole, struct basis *basis)
{
	struct survey *surveys = arena_new(compiler->arena, struct survey, body->select_count);
	struct body *based = body_copy(compiler, body);
	bool unbounded = false;

	*basis = (struct basis){ .first = body->selects->outputs.count };
	for (size_t i = 0; i < body->select_count; i++) {
		surveys[i] = survey_select(compiler, &body->selects[i]);
		unbounded |= surveys[i].unbounded;
		basis->partial |= surveys[i].partial || surveys[i].unbounded;
		basis->edges = MAX(basis->edges, surveys[i].edges);
	}
	for (size_t i = 0; !unbounded && i < body->select_count; i++)
		basis->counts += add_outputs(compiler, based, i, &surveys[i].counts);
	for (size_t i = 0; !unbounded && i < body->select_count; i++)
		basis->sums += add_outputs(compiler, based, i, &surveys[i].sums);
	for (size_t i = 0; !unbounded && i < body->select_count; i++)
		basis->shares += add_outputs(compiler, based, i, &surveys[i].shares);
	if (!unbounded && whole && body->select_count == 1) {
		struct exprs variances = variances_of(surveys);

		basis->variances = add_outputs(compiler, based, 0, &variances);
	}
	return based;
}
