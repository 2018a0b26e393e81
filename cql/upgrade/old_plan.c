/* Works out the circuit that version 1 had for a query, from today's. */
#include "cql/plan/circuit/build.h"
#include "cql/types/prefix_table.h"
#include "cql/upgrade/conversion.h"

enum { JOIN_WORDS = 5, RANK_WORDS = 5, SYNOPSIS_WORDS = 3, STREAM_WORDS = 2, SUPPORT_WORDS = 3, JOURNAL_WORDS = 2 };

static void visit(struct conversion *conversion, struct op *op, size_t shown);

static struct old_node *add_node(struct conversion *conversion, enum old_kind kind, struct exprs columns,
				 size_t word_count)
{
	struct old_node *node = arena_new(&conversion->arena, struct old_node, 1);

	*node = (struct old_node){ .kind = kind,
				   .part = PART_FIRST_NODE + conversion->node_count,
				   .columns = columns,
				   .word_count = word_count };
	arena_append(&conversion->arena, conversion->nodes, conversion->node_count, node);
	return node;
}

/* The node that the operator was, once its row is known. */
static struct old_node *add_own_node(struct conversion *conversion, const struct op *op, enum old_kind kind,
				     size_t word_count)
{
	struct counterpart *own = counterpart_of(conversion, op);

	return own->node = add_node(conversion, kind, own->row.columns, word_count);
}

/* Its row was those of its first `inherited` inputs, and then its own further columns up to `width`. */
static void find_row(struct conversion *conversion, const struct op *op, size_t inherited, size_t width)
{
	const struct exprs *row = &op->node->row;
	struct old_row old = { .places = arena_new(&conversion->arena, size_t, row->count) };
	size_t next = 0;

	for (size_t side = 0; side < inherited; side++) {
		const struct old_row *input = &counterpart_of(conversion, op_input(op, side))->row;
		size_t first = old.columns.count, given = op->node->inputs[side]->row.count;
		size_t taken = MIN(given, row->count - next);

		for (size_t i = 0; i + (given - taken) < input->columns.count; i++)
			exprs_add(&conversion->compiler, &old.columns, input->columns.items[i]);
		for (size_t i = 0; i < taken; i++, next++) {
			const struct expr *column = row->items[next];

			old.places[next] = input->places[i] == NO_COLUMN ? NO_COLUMN : first + input->places[i];
			if (old.places[next] < old.columns.count &&
			    !(column->kind == EXPR_AGGREGATE && aggregate_is_variance(column)))
				old.columns.items[old.places[next]] = column;
		}
	}
	for (; next < row->count; next++) {
		const struct expr *column = row->items[next];
		bool was = next < width && !(column->kind == EXPR_AGGREGATE && aggregate_is_variance(column));

		old.places[next] = was ? old.columns.count : NO_COLUMN;
		if (was)
			exprs_add(&conversion->compiler, &old.columns, column);
	}
	counterpart_of(conversion, op)->row = old;
}

static struct op *old_parent(const struct op *op)
{
	struct op *parent = op->parent;

	while (parent && is_added(parent->node))
		parent = parent->parent;
	return parent;
}

static bool only_filters(const struct node *node)
{
	bool only = node->kind == NODE_MAP && node->filter;

	for (size_t i = 0; only && i < node->exprs.count; i++)
		only = node->exprs.items[i]->kind == EXPR_INPUT && node->exprs.items[i]->input.index == i;
	return only;
}

/* The columns of a subquery that follow those it selects are NULL constants to its reader. */
static size_t selected_width(const struct node *node)
{
	size_t width = node->row.count;

	while (width && node->row.items[width - 1]->kind == EXPR_CONSTANT && !node->row.items[width - 1]->type)
		width--;
	return width;
}

/* Whether it takes the rows of a UNION or an EXCEPT. Each side of the second first gets a column that tells which. */
static bool combines(const struct op *op)
{
	const struct exprs *exprs = &op->node->exprs;

	if (op->node->kind != NODE_MAP || op->node->input_count > 1)
		return op->node->kind == NODE_MAP;
	return exprs->count && exprs->items[exprs->count - 1]->kind == EXPR_CONSTANT &&
	       old_parent(op)->node->kind == NODE_MAP && old_parent(op)->node->input_count > 1;
}

/* If the operator is the top of a subquery that was one leaf: the operator that computes its columns. Else NULL. */
static struct op *outputs_of_leaf(const struct conversion *conversion, struct op *op)
{
	const struct op *reader = old_parent(op);

	if (!reader || (!reader->parent && !conversion->wraps) || combines(reader) || is_grouping(reader->node) ||
	    is_limit(reader->node))
		return NULL;
	if (only_filters(op->node) && is_limit(op->node->inputs[0]))
		op = op_input(op, 0);
	if (is_limit(op->node))
		op = op_input(op, 0);
	if (op->node->kind != NODE_MAP || op->node->input_count > 1 || op->node->inputs[0]->kind != NODE_AGGREGATE)
		return NULL;

	const struct node *groups = op->node->inputs[0];
	bool simple = !groups->grouping.partial;

	for (size_t i = 0; i < groups->input_count; i++)
		simple &= groups->inputs[i]->kind == NODE_WINDOW_BOUNDS && groups->inputs[i]->partial_rows &&
			  groups->inputs[i]->inputs[0]->kind == NODE_SCAN;
	for (size_t i = 0; i < groups->grouping.folds.count; i++)
		simple &= aggregate_is_simple(groups->grouping.folds.items[i]) ||
			  aggregate_is_variance(groups->grouping.folds.items[i]);
	return simple ? op : NULL;
}

/* Its answers were a stream, or else a window held the latest. */
static void visit_leaf(struct conversion *conversion, struct op *op, struct op *outputs, size_t shown)
{
	struct counterpart *own = counterpart_of(conversion, op);
	const struct node *reader = old_parent(op)->node;

	shown = reader->kind == NODE_OUTPUT ? reader->width : shown;
	own->was_leaf = true;
	old_source_of_select(conversion, op, outputs, shown);
	find_row(conversion, op, 0, shown);
	add_node(conversion, OLD_LEAF,
		 exprs_copy(&conversion->compiler,
			    &(struct exprs){ .items = outputs->node->exprs.items, .count = shown }),
		 1);
	if (op != outputs && op->node->kind == NODE_MAP)
		add_node(conversion, OLD_MAP, own->row.columns, 1);
	if (reader->kind != NODE_STREAM || reader->mode != STREAM_MODE_WHOLE)
		own->answers = add_node(conversion, OLD_WINDOW, own->row.columns, 1);
}

/* Whether its rows, which now go straight to a tumbling aggregate, were merged on their way. */
static bool was_merged(const struct op *op)
{
	const struct node *window = op->parent->node, *node = op->node;

	if (!is_source_window(window) || window->partial_rows || window->window.range != window->window.slide ||
	    !is_grouping(op->parent->parent->node))
		return false;
	return node->kind == NODE_SAMPLE || (node->kind == NODE_MAP && node->inputs[0]->kind != NODE_SYNOPSIS_ROWS);
}

/* A stream's rows were whole until a grouping merged them. */
static void visit_merged_stream(struct conversion *conversion, struct op *op)
{
	struct counterpart *own = counterpart_of(conversion, op);
	struct op *map = op->node->kind == NODE_SAMPLE ? op_input(op, 0) : op, *rows = op_input(map, 0);

	visit(conversion, rows, 0);

	struct exprs whole = counterpart_of(conversion, rows)->row.columns;

	if (map->node->filter)
		add_node(conversion, OLD_MAP, whole, 1);
	if (map != op)
		own->node = add_node(conversion, OLD_SAMPLE, whole, 1);
	own->source = old_source_of_rows(conversion, op, &own->row);
	own->source->merger = add_node(conversion, OLD_GROUP, own->row.columns, old_group_words(&own->source->totals));
	own->source->merger->folds = own->source->totals;
}

static void visit_scan(struct conversion *conversion, struct op *op)
{
	struct counterpart *own = counterpart_of(conversion, op);

	if (op->node->window.pane) {
		own->source = old_source_of_rows(conversion, op, &own->row);
	} else {
		old_source_of_packets(conversion, op);
		find_row(conversion, op, 0, SIZE_MAX);
	}
	add_own_node(conversion, op, OLD_LEAF, 1);
}

/* Its leaf had a second node for the rows that lost their keys, under a second window. */
static void add_other_rows(struct conversion *conversion, const struct op *grouping, size_t side)
{
	const struct exprs *row = &grouping->node->inputs[side]->row;

	for (size_t i = 0; i < conversion->source_count; i++) {
		const struct old_source *source = conversion->sources[i];
		const struct op *above = source->op;

		if (!source->leaf || !source->totals.count)
			continue;
		while (above->parent->node->grouping.partial || is_source_window(above->parent->node))
			above = above->parent;

		const struct op *top = above;

		while (top->parent && top->parent != grouping)
			top = top->parent;
		if (!top->parent || top->side != side || exprs_find(row, source->totals.items[0]) == row->count ||
		    (above->parent->node->join == JOIN_KIND_LEFT && above->side))
			continue;

		struct exprs columns = counterpart_of(conversion, source->op)->row.columns;

		add_node(conversion, OLD_LEAF, columns, 1);
		if (is_source_window(above->node))
			add_node(conversion, OLD_WINDOW, columns, 1);
		return;
	}
}

/* An extreme over a window drops the values that a later one has beaten. Without a window it kept them all. */
static bool was_queue(const struct conversion *conversion, const struct op *op)
{
	while (!counterpart_of(conversion, op)->was_leaf && (op->node->kind == NODE_MAP || is_added(op->node)))
		op = op_input(op, 0);
	return counterpart_of(conversion, op)->was_leaf || is_source_window(op->node) || op->node->kind == NODE_ROWS;
}

static void visit_grouping(struct conversion *conversion, struct op *op)
{
	const struct grouping *grouping = &op->node->grouping;
	struct counterpart *own = counterpart_of(conversion, op);

	for (size_t side = 0; side < op->node->input_count; side++) {
		const struct counterpart *input = counterpart_of(conversion, op_input(op, side));
		bool weighs = false;

		visit(conversion, op_input(op, side), 0);
		for (size_t i = 0; i < grouping->group_input_count; i++)
			weighs |= grouping->group_inputs[i].input == side && grouping->group_inputs[i].counts_rows;
		if (weighs && !conversion->wraps && op->node == op->scheduler->circuit->other_from)
			add_other_rows(conversion, op, side);
		own->restarts |= op->node->inputs[side]->kind == NODE_WINDOW && input->source && input->source->direct;
		for (size_t i = 0; i < grouping->folds.count; i++)
			conversion_check(conversion, !group_table_of(op)->folds[i].in_turn ||
							     was_queue(conversion, op_input(op, side)));
	}
	find_row(conversion, op, 0, grouping->key_count);
	if (own->keys.count > grouping->key_count) {
		own->row.columns = exprs_copy(&conversion->compiler, &own->keys);
		for (size_t i = 0; i < grouping->key_count; i++)
			own->row.places[i] = exprs_find(&own->keys, op->node->row.items[i]);
	}
	for (size_t i = 0; i < own->calls.count; i++)
		exprs_add(&conversion->compiler, &own->row.columns, own->calls.items[i]);
	for (size_t i = 0; i < grouping->measure_count; i++) {
		size_t call = exprs_find(&own->calls, grouping->measures[i].call);

		own->row.places[grouping->key_count + i] = call < own->calls.count ? own->keys.count + call : NO_COLUMN;
	}
	for (size_t i = 0; i < grouping->folds.count; i++) {
		const struct expr *call = grouping->folds.items[i];

		conversion_check(conversion, call->distinct ? old_fold_find(&own->folds, call) != NO_COLUMN
							    : old_total_find(&own->folds, call->aggregate->fold,
									     call) != NO_COLUMN);
	}
	add_own_node(conversion, op, OLD_GROUP, old_group_words(&own->folds))->folds = own->folds;
}

static void visit_partial_aggregate(struct conversion *conversion, struct op *op)
{
	struct counterpart *own = counterpart_of(conversion, op), *input = counterpart_of(conversion, op_input(op, 0));

	visit(conversion, op_input(op, 0), 0);
	if (op->node->inputs[0]->kind == NODE_SCAN) {
		*own = (struct counterpart){ .row = input->row, .source = input->source };
		return;
	}
	own->source = old_source_of_rows(conversion, op, &own->row);
	own->source->merger = add_own_node(conversion, op, OLD_GROUP, old_group_words(&own->source->totals));
	own->source->merger->folds = own->source->totals;
}

/* The rows below a LIMIT or the root now end with more columns, which break ties. */
static void visit_map(struct conversion *conversion, struct op *op, size_t shown)
{
	const struct op *reader = old_parent(op);
	bool limited = only_filters(op->node) && is_limit(op->node->inputs[0]);

	for (size_t side = 0; side < op->node->input_count; side++)
		visit(conversion, op_input(op, side), limited ? shown : 0);
	if (!limited && (is_limit(reader->node) || !reader->parent))
		find_row(conversion, op, 0, shown);
	else
		find_row(conversion, op, only_filters(op->node), SIZE_MAX);
	for (size_t i = 0; (!reader->parent || (is_limit(reader->node) && !old_parent(reader)->parent)) &&
			   i < conversion->estimates.count;
	     i++)
		exprs_add(&conversion->compiler, &counterpart_of(conversion, op)->row.columns,
			  conversion->estimates.items[i]);
	add_own_node(conversion, op, OLD_MAP, 1);
}

/* What it was, for an operator whose rows were as its inputs', with or without more columns. */
static void add_plain_node(struct conversion *conversion, const struct op *op)
{
	static const struct {
		enum old_kind kind;
		size_t word_count, inherited;
	} kinds[] = {
		[NODE_INPUT] = { .kind = OLD_INPUT, .word_count = 1, .inherited = 0 },
		[NODE_WINDOW] = { .kind = OLD_WINDOW, .word_count = 1, .inherited = 1 },
		[NODE_WINDOW_BOUNDS] = { .kind = OLD_WINDOW, .word_count = 1, .inherited = 1 },
		[NODE_ROWS] = { .kind = OLD_ROWS, .word_count = 2, .inherited = 1 },
		[NODE_JOIN] = { .kind = OLD_JOIN, .word_count = JOIN_WORDS, .inherited = 2 },
		[NODE_INDEX_JOIN] = { .kind = OLD_INDEX_JOIN, .word_count = 1, .inherited = 1 },
		[NODE_RANK] = { .kind = OLD_RANK, .word_count = RANK_WORDS, .inherited = 1 },
		[NODE_SORT] = { .kind = OLD_RANK, .word_count = RANK_WORDS, .inherited = 1 },
		[NODE_LIMIT] = { .kind = OLD_LIMIT, .word_count = 1, .inherited = 1 },
		[NODE_COUNT] = { .kind = OLD_COUNT, .word_count = 1, .inherited = 1 },
		[NODE_STREAM] = { .kind = OLD_STREAM, .word_count = STREAM_WORDS, .inherited = 0 },
		[NODE_SAMPLE] = { .kind = OLD_SAMPLE, .word_count = 1, .inherited = 1 },
		[NODE_SYNOPSIS] = { .kind = OLD_SYNOPSIS, .word_count = SYNOPSIS_WORDS, .inherited = 0 },
		[NODE_SYNOPSIS_ROWS] = { .kind = OLD_SPREAD, .word_count = 1, .inherited = 0 },
		[NODE_FORECAST] = { .kind = OLD_FORECAST, .word_count = JOURNAL_WORDS, .inherited = 1 },
	};
	const struct node *node = op->node;

	conversion_check(conversion, node->kind < LENGTH(kinds) && kinds[node->kind].word_count);

	size_t words = kinds[node->kind].word_count;

	words += node->kind == NODE_ROWS && node->exprs.count;
	words += node->kind == NODE_FORECAST ? node->exprs.count : 0;

	find_row(conversion, op, kinds[node->kind].inherited - (node->kind == NODE_JOIN && node->join == JOIN_KIND_IN),
		 SIZE_MAX);
	add_own_node(conversion, op, kinds[node->kind].kind, words);
}

/* It was a hash join to a table and the columns that were needed of that. The table may have been its left side. */
static void visit_range_join(struct conversion *conversion, struct op *op)
{
	struct compiler *compiler = &conversion->compiler;
	const struct schema *schema = op->scheduler->plan->inputs[op->node->source].schema;
	size_t given = op->node->inputs[0]->row.count;
	struct exprs table = { 0 },
		     needed = { .items = op->node->row.items + given, .count = op->node->row.count - given };
	bool table_first = conversion_guess(conversion, 2);

	for (size_t i = 0; i < schema->count; i++)
		exprs_add(compiler, &table,
			  expr_make(compiler, (struct expr){ .kind = EXPR_CONSTANT, .type = schema->columns[i].type }));
	if (!table_first)
		visit(conversion, op_input(op, 0), 0);
	add_node(conversion, OLD_INPUT, table, 1);
	add_node(conversion, OLD_MAP, needed, 1);
	if (table_first)
		visit(conversion, op_input(op, 0), 0);
	find_row(conversion, op, 1, SIZE_MAX);

	struct old_row *row = &counterpart_of(conversion, op)->row;
	struct exprs columns = exprs_copy(compiler, &row->columns);

	for (size_t i = 0; table_first && i < columns.count; i++)
		row->columns.items[(i + needed.count) % columns.count] = columns.items[i];
	for (size_t i = 0; table_first && columns.count && i < op->node->row.count; i++)
		if (row->places[i] != NO_COLUMN)
			row->places[i] = (row->places[i] + needed.count) % columns.count;
	add_own_node(conversion, op, OLD_JOIN, JOIN_WORDS);
}

static void visit_other(struct conversion *conversion, struct op *op, size_t shown)
{
	const struct node *node = op->node;
	struct counterpart *own = counterpart_of(conversion, op);

	for (size_t i = 0; is_limit(node) && i < node->orders.count; i++)
		if (!node->orders.items[i].implied)
			shown = MAX(shown, node->orders.items[i].expr->input.index + 1);
	if (node->kind == NODE_STREAM)
		shown = node->width;
	else if (!is_added(node) && !is_limit(node))
		shown = 0;
	for (size_t side = 0; side < node->input_count; side++)
		visit(conversion, op_input(op, side), side && node->join == JOIN_KIND_IN ? 1 : shown);
	if (is_source_window(node))
		own->source = counterpart_of(conversion, op_input(op, 0))->source;
	if (node->kind == NODE_MATERIALIZE && node->mode >= STREAM_MODE_WHOLE && !node->inputs[0]->append_only)
		conversion_check(conversion, can_send_again(node->inputs[0]) || node->row.count == node->width);
	if (is_added(node) || node->kind == NODE_CHANGE_LOG)
		find_row(conversion, op, 1, SIZE_MAX);
	else
		add_plain_node(conversion, op);
}

/* Adds the nodes in their old order. `shown` is how many columns the reader of an answer sees, or 0 if it is not known
 * from above. */
static void visit(struct conversion *conversion, struct op *op, size_t shown)
{
	const struct node *node = op->node;
	struct op *outputs = outputs_of_leaf(conversion, op);

	shown = shown ? shown : selected_width(node);
	if (outputs)
		visit_leaf(conversion, op, outputs, shown);
	else if (node->kind == NODE_SCAN)
		visit_scan(conversion, op);
	else if (node->grouping.partial)
		visit_partial_aggregate(conversion, op);
	else if (was_merged(op))
		visit_merged_stream(conversion, op);
	else if (node->ranges)
		visit_range_join(conversion, op);
	else if (is_grouping(node))
		visit_grouping(conversion, op);
	else if (node->kind == NODE_MAP)
		visit_map(conversion, op, shown);
	else
		visit_other(conversion, op, shown);
}

/* Each `SELECT * FROM` was two nodes. To it, the columns that were only for ORDER BY were NULL. */
static void visit_root(struct conversion *conversion, struct op *root)
{
	struct compiler *compiler = &conversion->compiler;
	const struct error_basis *basis = &root->scheduler->circuit->error_basis;
	struct exprs *columns = &counterpart_of(conversion, root)->row.columns;
	size_t width = root->node->width;

	visit(conversion, op_input(root, 0), old_root_guess(conversion));
	find_row(conversion, root, 1, SIZE_MAX);
	if (conversion->wraps) {
		struct exprs *selected = &conversion->nodes[conversion->node_count - 1]->columns,
			     hidden = old_root_hidden(conversion);

		for (size_t i = width; i < selected->count; i++)
			selected->items[i] = expr_constant(compiler, (struct span){ 0 }, (struct value){ 0 });
		columns->count = width;
		for (size_t i = 1; i < 2 * conversion->wraps; i++)
			add_node(conversion, OLD_MAP, *columns, 1);
		*columns = exprs_copy(compiler, columns);
		for (size_t i = 0; i < hidden.count; i++)
			exprs_add(compiler, columns, hidden.items[i]);
		add_node(conversion, OLD_MAP, *columns, 1);
	}
	add_own_node(conversion, root, OLD_STREAM,
		     STREAM_WORDS + (columns->count > (conversion->wraps ? width : basis->first) ? SUPPORT_WORDS : 0));
}

/* It included the hashes of the tables only if the state rested on their rows. */
static uint64_t signature_of(const struct conversion *conversion, bool with_tables)
{
	const struct plan *plan = conversion->scheduler->plan;
	uint64_t signature = (uint64_t)plan->circuit->time_step;

	for (size_t i = 0; i < plan->input_count; i++) {
		const struct table_use *table = with_tables ? plan->inputs[i].table : NULL;

		signature =
			signature * 31 + (table && table->prefix_table ? prefix_table_hash(table->prefix_table) : 0);
	}
	for (size_t i = 0; i < conversion->node_count; i++) {
		const struct old_node *node = conversion->nodes[i];

		signature = (signature * 31 + node->kind) * 31 + node->word_count;
		for (size_t column = 0; column < node->columns.count; column++)
			signature = signature * 31 + node->columns.items[column]->type;
	}
	return signature;
}

/* The header's first string is the signature, three times, and each node's marks. */
static void find_circuit(struct conversion *conversion, struct hash_table_key header)
{
	size_t marks = sizeof conversion->nodes[0]->marks;
	uint64_t start[4];

	visit_root(conversion, scheduler_root(conversion->scheduler));
	conversion_check(conversion, header.size == sizeof start + conversion->node_count * marks);
	memcpy(start, header.bytes, sizeof start);
	conversion_check(conversion,
			 start[0] == signature_of(conversion, false) || start[0] == signature_of(conversion, true));
	for (size_t i = 0; i < conversion->node_count; i++)
		memcpy(conversion->nodes[i]->marks, header.bytes + sizeof start + i * marks, marks);
}

/* The whole query was one leaf. */
static void find_leaf(struct conversion *conversion)
{
	struct op *root = scheduler_root(conversion->scheduler), *top = op_input(root, 0), *outputs = top;

	if (conversion->scheduler->circuit->lists_packets) {
		old_source_of_packets(conversion, conversion->executor->scan_ops[0]);
		return;
	}
	while (outputs->node->kind == NODE_SORT)
		outputs = op_input(outputs, 0);
	conversion_check(conversion, outputs->node->kind == NODE_MAP && outputs->node->inputs[0]->snapshot &&
					     is_grouping(outputs->node->inputs[0]));
	old_source_of_select(conversion, top, outputs, root->node->width);
}

void old_plan_find(struct conversion *conversion)
{
	struct hash_table_key header = old_string(conversion->old, PIECE_HEADER + PART_CIRCUIT, 0);

	if (header.bytes)
		find_circuit(conversion, header);
	else
		find_leaf(conversion);
	for (size_t i = 0; i < conversion->source_count; i++)
		if (conversion->sources[i]->leaf)
			old_leaf_check(conversion, conversion->sources[i]);
}
