#include "cql/plan/resolve/lpm_join.h"

#include <string.h>

#include "cql/plan/expr/coerce.h"
#include "cql/plan/expr/function.h"
#include "cql/types/prefix_table.h"

/* What the expressions of one join share. */
struct lookup {
	const struct table_use *table;
	size_t column;
	size_t cache_slot; /* in an evaluation's `lookups` */
};

struct lookup_function {
	struct function function;
	const struct lookup *lookup;
};

static const struct lookup *lookup_of(const struct expr *call)
{
	return CONTAINER_OF(call->function, const struct lookup_function, function)->lookup;
}

static struct value row_value(uint32_t row)
{
	return row == PREFIX_TABLE_NONE ? (struct value){ 0 } : value_integer(TYPE_INT, row);
}

static bool same_address(const struct value *a, const struct value *b)
{
	return a->bits == b->bits && a->ipv6 == b->ipv6 && !memcmp(a->address, b->address, sizeof a->address);
}

/* Returns the number of the matching row. The arguments are the address and, if there is one, the rest of ON. */
static struct value evaluate_match(const struct expr *call, struct evaluation *evaluation)
{
	const struct lookup *lookup = lookup_of(call);
	struct value address = expr_evaluate(call->args[0], evaluation);
	struct last_lookup *last = &evaluation->lookups[lookup->cache_slot];

	if (address.type == TYPE_NULL)
		return address;
	if (last->lookup == lookup && last->version == lookup->table->version && same_address(&address, &last->address))
		return row_value(last->row);

	struct match match = prefix_table_match(lookup->table->prefix_table, lookup->column, &address);
	uint32_t outer_candidate = evaluation->candidate; /* this call may be in the ON of another join */

	for (; call->count > 1 && match.row != PREFIX_TABLE_NONE; match_next(&match)) {
		evaluation->candidate = match.row;
		if (expr_test(call->args[1], evaluation))
			break;
	}
	evaluation->candidate = outer_candidate;
	if (call->count == 1)
		*last = (struct last_lookup){
			.lookup = lookup, .version = lookup->table->version, .address = address, .row = match.row
		};
	return row_value(match.row);
}

static void apply_match_batch(const struct expr *call, const struct vector *args, const struct vector *result,
			      size_t count, struct evaluation *evaluation)
{
	const struct lookup *lookup = lookup_of(call);
	struct match matches[BATCH_ROWS];

	(void)evaluation;
	if (args->type == TYPE_NULL) {
		vector_fill(result, &(struct value){ 0 }, count);
		return;
	}
	prefix_table_match_all(lookup->table->prefix_table, lookup->column, args->values, count, matches);
	for (size_t row = 0; row < count; row++) {
		result->nulls[row] = matches[row].row == PREFIX_TABLE_NONE;
		result->integers[row] = result->nulls[row] ? 0 : matches[row].row;
	}
}

/* Returns one column of the row whose number is the argument. With no argument, of the candidate row. */
static struct value evaluate_cell(const struct expr *call, struct evaluation *evaluation)
{
	const struct lookup *lookup = lookup_of(call);
	struct value row = call->count ? expr_evaluate(call->args[0], evaluation) : row_value(evaluation->candidate);

	return row.type == TYPE_NULL ? row
				     : prefix_table_cell(lookup->table->prefix_table, (uint32_t)row.integer,
							 (size_t)call->function->variant);
}

static void apply_cell_batch(const struct expr *call, const struct vector *args, const struct vector *result,
			     size_t count, struct evaluation *evaluation)
{
	(void)evaluation;
	prefix_table_cells(lookup_of(call)->table->prefix_table, args, count, (size_t)call->function->variant, result);
}

static const struct expr *make_call(struct compiler *compiler, struct lookup *lookup, struct function function,
				    struct expr call)
{
	struct lookup_function *own = arena_new(compiler->arena, struct lookup_function, 1);

	*own = (struct lookup_function){ .function = function, .lookup = lookup };
	own->function.form = FORM_LOOKUP;
	call.kind = EXPR_CALL;
	call.function = &own->function;
	return expr_make(compiler, call);
}

struct joiner {
	struct rewriter rewriter;
	struct lookup *lookup;
	struct source *source;
	const struct select *view; /* of the table, if the source is one */
	const struct source *table;
	const struct expr **columns; /* the source's, for `replace` */
};

/* The table's columns in the row that `match` gives, or with NULL in the candidate row. */
static const struct expr **cells_of(const struct joiner *joiner, const struct expr *match)
{
	struct compiler *compiler = joiner->rewriter.compiler;
	const struct source *table = joiner->table;
	const struct expr **cells = arena_new(compiler->arena, const struct expr *, table->count);
	struct exprs args = { 0 };

	if (match)
		exprs_add(compiler, &args, match);
	for (size_t i = 0; i < table->count; i++)
		cells[i] = make_call(compiler, joiner->lookup,
				     (struct function){ .name = table->columns[i].name,
							.evaluate = evaluate_cell,
							.variant = (int)i,
							.apply_batch = match ? apply_cell_batch : NULL,
							.batch_takes_wide = true },
				     (struct expr){ .type = table->columns[i].type,
						    .span = joiner->source->span,
						    .args = args.items,
						    .count = args.count });
	return cells;
}

/* The same for the source's columns. With no match, those of a view are NULL even if they are constants. */
static const struct expr **columns_of(const struct joiner *joiner, const struct expr *match)
{
	struct compiler *compiler = joiner->rewriter.compiler;
	const struct expr **cells = cells_of(joiner, match),
			  **columns = arena_new(compiler->arena, const struct expr *, joiner->source->count);

	for (size_t i = 0; joiner->view && i < joiner->source->count; i++) {
		const struct expr *output = joiner->view->outputs.items[i];

		columns[i] = expr_substitute(compiler, output, cells);
		if (match && output->kind != EXPR_COLUMN)
			columns[i] = FUNCTION_CALL(compiler, output->span, "CASE",
						   FUNCTION_CALL(compiler, output->span, "IS NULL", match),
						   expr_null(compiler, output), columns[i]);
	}
	return joiner->view ? columns : cells;
}

static uint64_t bit_of(const struct source *source)
{
	return UINT64_C(1) << (source->columns->source - 1);
}

static const struct expr *replace(struct rewriter *rewriter, const struct expr *expr)
{
	const struct joiner *joiner = CONTAINER_OF(rewriter, struct joiner, rewriter);

	if (!(expr->sources & bit_of(joiner->source)))
		return expr;
	return expr->kind == EXPR_COLUMN ? joiner->columns[expr->column->place] : NULL;
}

static bool is_within(const struct expr *expr)
{
	return expr->kind == EXPR_CALL && expr->function == function_named("IN") && expr->count == 2 &&
	       type_is_address(expr->args[1]->type);
}

const struct expr *lpm_join_network(const struct expr *condition, uint64_t source)
{
	return is_within(condition) && condition->args[1]->kind == EXPR_COLUMN &&
			       condition->args[1]->sources == source && !(condition->args[0]->sources & source) &&
			       !expr_holds(condition, EXPR_SUBQUERY)
		       ? condition->args[1]
		       : NULL;
}

/* A test of an address of one source against a network of another, or NULL. */
static const struct expr *find_prefix_test(const struct expr *expr)
{
	const struct expr *found = is_within(expr) && expr->args[1]->type == TYPE_PREFIX && expr->args[0]->sources &&
						   expr->args[1]->sources &&
						   expr->args[0]->sources != expr->args[1]->sources
					   ? expr
					   : NULL;

	for (size_t i = 0; !found && i < expr->count; i++)
		found = find_prefix_test(expr->args[i]);
	return found;
}

/* Returns the table's own column for the source's network, or NULL if the source is no table or plain view of one. */
static const struct column *find_table(struct joiner *joiner, const struct expr *network)
{
	const struct source *source = joiner->table = joiner->source;
	const struct body *body = source->body;

	if (source->kind == SOURCE_BODY) {
		const struct select *view = joiner->view = body->selects;
		bool plain = body->select_count == 1 && body->limit < 0 && view->source_count == 1 &&
			     !view->aggregated && !(view->where && expr_holds(view->where, EXPR_SUBQUERY));

		for (size_t i = 0; i < view->outputs.count; i++)
			plain &= !expr_holds(view->outputs.items[i], EXPR_SUBQUERY);
		if (!plain || !source->traits.constant)
			return NULL;
		joiner->table = view->sources;
		network = view->outputs.items[network->column->place];
	}
	return joiner->table->kind == SOURCE_INPUT && joiner->table->traits.constant && network->kind == EXPR_COLUMN
		       ? network->column
		       : NULL;
}

static const struct expr *make_match(struct joiner *joiner, const struct exprs *conditions, size_t chosen)
{
	struct compiler *compiler = joiner->rewriter.compiler;
	const struct expr *within = conditions->items[chosen], *rest = NULL;
	struct exprs args = { 0 };

	joiner->columns = columns_of(joiner, NULL);
	if (joiner->view && joiner->view->where)
		rest = expr_substitute(compiler, joiner->view->where, cells_of(joiner, NULL));
	for (size_t i = 0; i < conditions->count; i++) {
		if (expr_holds(conditions->items[i], EXPR_SUBQUERY))
			compiler_refuse(compiler, conditions->items[i]->span,
					"IN (query) cannot stand in the ON of a prefix join; put it in WHERE");
		if (i != chosen)
			rest = expr_both(compiler, rest, expr_rewrite(&joiner->rewriter, conditions->items[i]));
	}
	exprs_add(compiler, &args, within->args[0]);
	if (rest)
		exprs_add(compiler, &args, rest);
	return make_call(
		compiler, joiner->lookup,
		(struct function){ .name = "longest_match",
				   .evaluate = evaluate_match,
				   .apply_batch = rest ? NULL : apply_match_batch,
				   .batch_takes_wide = true },
		(struct expr){ .type = TYPE_INT, .span = within->span, .args = args.items, .count = args.count });
}

static void want_columns(const struct expr *expr, uint64_t source, bool *wanted)
{
	if (expr && expr->kind == EXPR_COLUMN && expr->sources == source)
		wanted[expr->column->place] = true;
	for (size_t i = 0; expr && i < expr->count; i++)
		want_columns(expr->args[i], source, wanted);
}

static const struct expr *join_table(struct joiner *joiner, struct input *input, size_t network,
				     const struct exprs *conditions, size_t chosen)
{
	struct compiler *compiler = joiner->rewriter.compiler;
	struct source *source = joiner->source;

	joiner->lookup = arena_new(compiler->arena, struct lookup, 1);
	*joiner->lookup = (struct lookup){ .table = input->table,
					   .column = network,
					   .cache_slot = compiler->lookup_count++ % LAST_LOOKUPS };

	const struct expr *match = make_match(joiner, conditions, chosen), **columns = columns_of(joiner, match);

	input->table->looked_up = input->table->indexed[network] = true;
	input->table->takes_first |= match->count == 1;
	for (size_t i = 0; joiner->view && i <= source->count; i++)
		want_columns(i < source->count ? joiner->view->outputs.items[i] : joiner->view->where, 1,
			     input->wanted);
	if (!joiner->view)
		want_columns(source->on, bit_of(source), input->wanted);
	for (size_t i = 0; i < source->count; i++) {
		source->columns[i].stands_for = columns[i];
		source->columns[i].wanted = joiner->view ? &input->wanted[network] : &input->wanted[i];
	}
	return FUNCTION_CALL(compiler, match->span, "NOT", FUNCTION_CALL(compiler, match->span, "IS NULL", match));
}

const struct expr *lpm_join_resolve(struct compiler *compiler, struct query_context *context, struct source *source)
{
	struct joiner joiner = { .rewriter = { .compiler = compiler, .replace = replace }, .source = source };
	const struct expr *test = find_prefix_test(source->on);
	struct exprs conditions = { 0 };

	conjuncts_add(compiler, &conditions, source->on);
	for (size_t i = 0; i < conditions.count; i++) {
		const struct expr *network = lpm_join_network(conditions.items[i], bit_of(source));
		const struct column *column = network ? find_table(&joiner, network) : NULL;

		if (column)
			return join_table(&joiner, &context->inputs[joiner.table->input], column->place, &conditions,
					  i);
	}
	if (test)
		compiler_refuse(compiler, test->span,
				"a longest match is of one address (src_ip or dst_ip, not host, and with no OR) in a "
				"plain column of the table after JOIN; "
				"a subquery of it can only select and filter, and it is no stream or change log. ALL "
				"JOIN takes every match of any condition");
	return NULL;
}

const struct expr *lpm_join_member(struct compiler *compiler, struct query_context *context, const struct expr *address,
				   const struct body *body)
{
	struct column *column = arena_new(compiler->arena, struct column, 1);
	struct source source = { .kind = SOURCE_BODY,
				 .span = address->span,
				 .columns = column,
				 .count = 1,
				 .body = body,
				 .traits = body->traits };
	struct joiner joiner = { .rewriter = { .compiler = compiler, .replace = replace }, .source = &source };

	*column =
		(struct column){ .name = body->columns->name, .type = body->columns->type, .source = SOURCE_LIMIT + 1 };

	const struct expr *network = expr_column(compiler, address->span, column),
			  *within = FUNCTION_CALL(compiler, address->span, "IN", address, network);
	const struct column *own = find_table(&joiner, network);

	if (!own)
		return NULL;

	struct table_use *table = context->inputs[joiner.table->input].table;
	bool takes_first = table->takes_first;
	const struct expr *matched = join_table(&joiner, &context->inputs[joiner.table->input], own->place,
						&(struct exprs){ .items = &within, .count = 1 }, 0);

	table->takes_first = takes_first; /* which row it is does not matter */
	return FUNCTION_CALL(compiler, address->span, "CASE",
			     FUNCTION_CALL(compiler, address->span, "IS NULL", address), expr_null(compiler, matched),
			     matched);
}
