#include "cql/plan/join_filter.h"

#include <string.h>

#include "cql/plan/expr/coerce.h"
#include "cql/plan/expr/function.h"

enum { ADDRESS_WORDS = WORD_IPV6 };

/* Whether what it does at a tick can depend on which rows came to another part of the circuit, or on when the first
 * did. A group with no key has a row before any has come to it. */
static bool minds_other_rows(const struct circuit *circuit, const struct node *node)
{
	bool groups = node->kind == NODE_GROUP || node->kind == NODE_AGGREGATE || node->kind == NODE_SLIDING_AGGREGATE;

	if (groups && !node->grouping.partial && !node->grouping.key_count && circuit->timed)
		return true;
	return node->grouping.fill || node->grouping.counts_empty || node->kind == NODE_LIMIT ||
	       node->kind == NODE_COUNT || node->kind == NODE_FORECAST || (node->kind == NODE_INPUT && !node->constant);
}

/* Whether a left row that matches nothing is dropped, before anything is computed from it that might fail. */
static bool drops_unmatched(const struct circuit *circuit, const struct node *join)
{
	const struct node *above = circuit->nodes[join->place + 1];

	if (join->join != JOIN_KIND_IN)
		return join->join == JOIN_KIND_INNER;
	if (above->kind != NODE_MAP || above->input_count != 1 || !above->filter)
		return false;

	const struct expr *test = above->filter;

	while (test->kind == EXPR_CALL && test->function == function_named("AND") && test->count == 1)
		test = test->args[0];
	return test->kind == EXPR_INPUT && test->input.index == join->row.count - 1;
}

/* The scan that gives the node its rows, if nothing is computed on the way; else NULL. `*column` is followed down. */
static const struct node *find_scan(const struct node *node, size_t *column)
{
	for (; node->kind != NODE_SCAN; node = node->inputs[0]) {
		const struct grouping *grouping = &node->grouping;
		const struct exprs *row = grouping->partial ? &grouping->group_inputs->keys : &node->exprs;

		if (node->kind == NODE_WINDOW || node->kind == NODE_WINDOW_BOUNDS)
			continue;
		if ((node->kind != NODE_MAP && !grouping->partial) || node->input_count != 1 || node->filter ||
		    !exprs_are_inputs(row) || *column >= row->count)
			return NULL;
		*column = row->items[*column]->input.index;
	}
	return node;
}

/* Whether the join would hold about a row for each packet, or for each key in each pane. */
static bool holds_many(const struct scan *scan, const struct node *left)
{
	bool many = scan->pane && left->append_only;

	for (size_t i = 0; i < scan->key_count; i++)
		many |= scan->keys[i].expr->type == TYPE_TIME;
	return many;
}

static struct join_filter find_in_join(const struct plan *plan, const struct node *join)
{
	const struct circuit *circuit = plan->circuit;
	struct join_filter best = { 0 };

	if (join->kind != NODE_JOIN || join->inputs[1]->constant || !drops_unmatched(circuit, join) ||
	    !exprs_are_inputs(&join->exprs))
		return best;
	/* The answer so far, as after Ctrl-C, must not need a key that the end of the captures takes back unseen. */
	if (!circuit->timed && !join->inputs[1]->append_only)
		return best;
	for (size_t i = 0; i < circuit->node_count; i++)
		if (minds_other_rows(circuit, circuit->nodes[i]))
			return best;
	for (size_t key = 0; key < join->exprs.count; key++) {
		size_t column = join->exprs.items[key]->input.index;
		const struct node *source = find_scan(join->inputs[0], &column);
		const struct scan *scan = source ? &plan->scans[source->source] : NULL;

		if (!scan || column >= scan->groups.count || !scan_is_whole(scan) || !holds_many(scan, join->inputs[0]))
			continue;

		const struct expr *value = scan->keys[scan->groups.items[column]->input.index].expr;

		/* An address tells more packets apart than a number does. */
		if (value->type == join->right_keys.items[key]->type && value->type != TYPE_TEXT &&
		    (!best.join || type_is_address(value->type)))
			best = (struct join_filter){ .join = join, .key = key, .scan = source->source, .value = value };
	}
	return best;
}

/* Rows that are printed as they come could not wait for a first run. A sample depends on the packets around it. */
struct join_filter join_filter_find(const struct plan *plan)
{
	struct join_filter filter = { 0 };

	if (plan->heading.streamed || plan->heading.graded || plan->every_rows || plan->every_time)
		return filter;
	for (size_t i = 0; !filter.join && i < plan->circuit->node_count; i++)
		filter = find_in_join(plan, plan->circuit->nodes[i]);
	return filter;
}

int64_t join_filter_number(const struct value *key)
{
	uint32_t words[ADDRESS_WORDS];

	if (!type_is_address(key->type))
		return key->integer;
	memcpy(words, key->address, sizeof words);
	return words[0] ^ words[1] ^ words[2] ^ words[3];
}

static const struct term *number_term(struct arena *arena, const struct expr *value)
{
	const struct term *number = value->lowered->words[0];

	for (size_t i = 1; type_is_address(value->type) && i < ADDRESS_WORDS; i++)
		number = term_binary(arena, TERM_XOR, number, value->lowered->words[i]);
	return number;
}

const struct plan *join_filter_apply(struct arena *arena, const struct plan *plan, struct join_filter filter,
				     const struct number_set *set)
{
	struct plan *filtered = arena_new(arena, struct plan, 1);

	*filtered = *plan;
	filtered->scans = arena_new(arena, struct scan, plan->scan_count);
	memcpy(filtered->scans, plan->scans, plan->scan_count * sizeof *plan->scans);

	struct scan_spec *scan_spec = &filtered->scans[filter.scan].scan_spec;

	scan_spec->filter = set ? term_binary(arena, TERM_BOTH, scan_spec->filter,
					      term_in_set(arena, number_term(arena, filter.value), set))
				: term_constant(arena, 0);
	return filtered;
}
