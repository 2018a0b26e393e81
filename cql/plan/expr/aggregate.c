#include "cql/plan/expr/aggregate.h"

#include <strings.h>

#include "cql/plan/expr/coerce.h"
#include "cql/plan/resolve/bind.h"
#include "cql/types/time_parse.h"

static struct value finish_count(const struct expr *call, const struct folded *folded, struct evaluation *evaluation)
{
	(void)call, (void)evaluation;
	return value_integer(TYPE_INT, folded->count);
}

static struct value finish_weights(const struct expr *call, const struct folded *folded, struct evaluation *evaluation)
{
	return folded->count ? finish_count(call, folded, evaluation) : (struct value){ 0 };
}

static struct value finish_value(const struct expr *call, const struct folded *folded, struct evaluation *evaluation)
{
	(void)call, (void)evaluation;
	return folded->value;
}

static struct value finish_sum(const struct expr *call, const struct folded *folded, struct evaluation *evaluation)
{
	if (!folded->count)
		return (struct value){ 0 };
	if (call->type == TYPE_FLOAT)
		return evaluation_real(evaluation, call, folded->value.real);
	if (folded->sum < INT64_MIN || folded->sum > INT64_MAX)
		return evaluation_overflow(evaluation, call);
	return value_integer(TYPE_INT, (int64_t)folded->sum);
}

static struct value finish_average(const struct expr *call, const struct folded *folded, struct evaluation *evaluation)
{
	double sum = call->args[0]->type == TYPE_FLOAT ? folded->value.real : (double)folded->sum;

	return folded->count ? evaluation_real(evaluation, call, sum / (double)folded->count) : (struct value){ 0 };
}

static struct value finish_rate(const struct expr *call, const struct folded *folded, struct evaluation *evaluation)
{
	__int128 amount = call->aggregate->fold == FOLD_SUM ? folded->sum : folded->count;

	(void)evaluation;
	if (call->aggregate->unit == UNIT_BITS_PER_SECOND)
		amount *= 8;
	if (folded->watched <= 0)
		return (struct value){ 0 };
	return value_real((double)((long double)(amount * SECOND) / folded->watched));
}

static struct value finish_spread(const struct expr *call, const struct folded *folded, struct evaluation *evaluation)
{
	return folded->count > 1 ? evaluation_real(evaluation, call, folded->value.real) : (struct value){ 0 };
}

const struct aggregate aggregates[] = {
	{ .name = "COUNT",
	  .argument = ARGUMENT_OPTIONAL,
	  .fold = FOLD_COUNT,
	  .type = TYPE_INT,
	  .unit = UNIT_COUNT,
	  .finish = finish_count },
	{ .name = "SUM", .argument = ARGUMENT_NUMBER, .fold = FOLD_SUM, .finish = finish_sum },
	{ .name = "MIN", .argument = ARGUMENT_ANY, .fold = FOLD_MIN, .finish = finish_value },
	{ .name = "MAX", .argument = ARGUMENT_ANY, .fold = FOLD_MAX, .finish = finish_value },
	{ .name = "AVG",
	  .argument = ARGUMENT_NUMBER,
	  .fold = FOLD_SUM,
	  .type = TYPE_FLOAT,
	  .finish = finish_average,
	  .mean = true },
	{ .name = "BIT_OR", .argument = ARGUMENT_INTEGER, .fold = FOLD_OR, .finish = finish_value },
	{ .name = "STDDEV",
	  .argument = ARGUMENT_NUMBER,
	  .fold = FOLD_SPREAD,
	  .type = TYPE_FLOAT,
	  .finish = finish_spread },
	{ .name = "PERCENTILE", .argument = ARGUMENT_ANY, .fold = FOLD_RANKS, .finish = finish_value },
	{ .name = "bps",
	  .argument = ARGUMENT_NONE,
	  .fold = FOLD_SUM,
	  .type = TYPE_FLOAT,
	  .unit = UNIT_BITS_PER_SECOND,
	  .finish = finish_rate,
	  .implied = "len" },
	{ .name = "pps",
	  .argument = ARGUMENT_NONE,
	  .fold = FOLD_COUNT,
	  .type = TYPE_FLOAT,
	  .unit = UNIT_PER_SECOND,
	  .finish = finish_rate },
	{ .name = "EXPECTED", .argument = ARGUMENT_NUMBER, .fold = FOLD_SERIES, .type = TYPE_FLOAT },
	{ .name = "ANOMALY", .argument = ARGUMENT_NUMBER, .fold = FOLD_SERIES, .type = TYPE_FLOAT },
	{ 0 },
};

const struct aggregate summed_packet_rate = { .name = "pps",
					      .argument = ARGUMENT_NONE,
					      .fold = FOLD_SUM,
					      .type = TYPE_FLOAT,
					      .unit = UNIT_PER_SECOND,
					      .finish = finish_rate };

const struct aggregate *aggregate_of_weights(const struct aggregate *summing)
{
	static const struct aggregate sum = { .name = "SUM",
					      .argument = ARGUMENT_NUMBER,
					      .fold = FOLD_COUNT,
					      .finish = finish_weights },
				      bits = { .name = "bps",
					       .argument = ARGUMENT_NONE,
					       .fold = FOLD_COUNT,
					       .type = TYPE_FLOAT,
					       .unit = UNIT_BITS_PER_SECOND,
					       .finish = finish_rate };

	if (summing->finish == finish_sum)
		return &sum;
	if (summing->finish != finish_rate || summing->fold != FOLD_SUM)
		return NULL;
	return summing->unit == UNIT_BITS_PER_SECOND ? &bits : aggregate_named("pps");
}

bool aggregate_is_mergeable(const struct expr *call)
{
	return !call->distinct && call->aggregate->fold != FOLD_RANKS && call->type != TYPE_TEXT;
}

const struct expr *aggregate_variance_of(struct compiler *compiler, const struct expr *total)
{
	static const struct aggregate of_count = { .name = "count_variance",
						   .fold = FOLD_COUNT_VARIANCE,
						   .type = TYPE_FLOAT,
						   .finish = finish_value },
				      of_sum = { .name = "sum_variance",
						 .fold = FOLD_SUM_VARIANCE,
						 .type = TYPE_FLOAT,
						 .finish = finish_value };

	return aggregate_call(compiler, total->span, total->aggregate->fold == FOLD_SUM ? &of_sum : &of_count,
			      total->args[0], total->args[1]);
}

void aggregate_find_series(struct compiler *compiler, const struct expr *expr, struct exprs *calls)
{
	if (expr && expr->kind == EXPR_AGGREGATE && expr->aggregate->fold == FOLD_SERIES)
		exprs_intern(compiler, calls, expr);
	for (size_t i = 0; expr && expr_holds(expr, EXPR_AGGREGATE) && i < expr->count; i++)
		aggregate_find_series(compiler, expr->args[i], calls);
}

bool aggregate_is_total(const struct aggregate *aggregate)
{
	return aggregate->finish == finish_count || aggregate->finish == finish_sum ||
	       aggregate->finish == finish_weights;
}

const struct aggregate *aggregate_named(const char *name)
{
	for (const struct aggregate *aggregate = aggregates; aggregate->name; aggregate++)
		if (!strcasecmp(name, aggregate->name))
			return aggregate;
	return NULL;
}

const struct aggregate *aggregate_of_fold(enum fold_kind kind)
{
	const struct aggregate *aggregate = aggregates;

	while (aggregate->fold != kind)
		aggregate++;
	return aggregate;
}

static const struct expr *check_argument(struct compiler *compiler, struct span span, const struct aggregate *aggregate,
					 const struct expr *argument)
{
	if (argument && aggregate->argument == ARGUMENT_NONE)
		compiler_refuse(compiler, argument->span, "%s takes no argument", aggregate->name);
	if (aggregate->implied)
		return coerce(compiler, bind_implied(compiler, aggregate->implied, span), TYPE_INT, aggregate->name);
	if (!argument && aggregate->argument != ARGUMENT_OPTIONAL && aggregate->argument != ARGUMENT_NONE)
		compiler_refuse(compiler, span, "%s needs a column or an expression, as in %s(len)", aggregate->name,
				aggregate->name);
	if (!argument)
		return expr_constant(compiler, span, value_integer(TYPE_BOOL, true));
	if (aggregate->argument == ARGUMENT_NUMBER)
		return coerce_number(compiler, argument, aggregate->name);
	if (aggregate->argument == ARGUMENT_INTEGER)
		return coerce(compiler, argument, TYPE_INT, aggregate->name);
	return argument;
}

/* Not every unit survives: a sum of protocol numbers is not a protocol. */
static enum unit result_unit(const struct aggregate *aggregate, enum unit unit)
{
	bool code = unit == UNIT_PROTOCOL || unit == UNIT_ETHER_TYPE || unit == UNIT_TCP_FLAGS;

	if (aggregate->unit != UNIT_NONE)
		return aggregate->unit;
	if (aggregate == aggregate_named("ANOMALY"))
		return UNIT_NONE;
	if (aggregate->fold == FOLD_OR)
		return unit == UNIT_TCP_FLAGS ? unit : UNIT_NONE;
	return code && (aggregate->fold == FOLD_SUM || aggregate->fold == FOLD_SPREAD) ? UNIT_NONE : unit;
}

const struct expr *aggregate_call(struct compiler *compiler, struct span span, const struct aggregate *aggregate,
				  const struct expr *argument, const struct expr *filter)
{
	struct expr call = { .kind = EXPR_AGGREGATE, .span = span, .aggregate = aggregate, .count = 2 };

	call.args = arena_new(compiler->arena, const struct expr *, 2);
	call.args[0] = check_argument(compiler, span, aggregate, argument);
	call.args[1] = filter ? filter : expr_constant(compiler, span, value_integer(TYPE_BOOL, true));
	call.type = aggregate->type == TYPE_NULL ? call.args[0]->type : aggregate->type;
	call.unit = result_unit(aggregate, call.args[0]->unit);
	return expr_make(compiler, call);
}
