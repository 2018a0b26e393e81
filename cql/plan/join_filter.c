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

/* The node whose first input it is, or NULL. */
static const struct node *find_above(const struct circuit *circuit, const struct node *node)
{
	for (size_t i = node->place + 1; i < circuit->node_count; i++)
		if (circuit->nodes[i]->input_count && circuit->nodes[i]->inputs[0] == node)
			return circuit->nodes[i];
	return NULL;
}

/* Whether a condition only tests columns, and so cannot fail. Sets `*kept` if one of them is `column`. */
static bool tests_columns(const struct expr *test, size_t column, enum kept_rows *kept)
{
	bool negated = test->kind == EXPR_CALL && test->function == function_named("NOT");
	const struct expr *subject = negated ? test->args[0] : test;

	if (subject->kind == EXPR_INPUT && subject->input.index == column)
		*kept = negated ? KEPT_UNMATCHED : KEPT_MATCHED;
	if (subject->kind == EXPR_INPUT)
		return true;

	bool all = test->kind == EXPR_CALL && test->function == function_named("AND");

	for (size_t i = 0; all && i < test->count; i++)
		all = tests_columns(test->args[i], column, kept);
	return all;
}

/* Of that side. The others are dropped before anything is computed from them that might fail. */
static enum kept_rows find_kept(const struct circuit *circuit, const struct node *join, size_t side)
{
	const struct node *above = find_above(circuit, join);
	enum kept_rows kept = KEPT_ALL;

	if (join->join != JOIN_KIND_IN || side)
		return join->join == JOIN_KIND_INNER ? KEPT_MATCHED : KEPT_ALL;
	while (above && above->kind == NODE_JOIN && above->join == JOIN_KIND_IN && exprs_are_inputs(&above->exprs))
		above = find_above(circuit, above);
	if (!above || above->kind != NODE_MAP || above->input_count != 1 || !above->filter ||
	    !tests_columns(above->filter, join->row.count - 1, &kept))
		return KEPT_ALL;

	/* A row may be left out for a match only if that is there in every answer. */
	bool keys_last = !circuit->timed && (join->inputs[1]->append_only || join->inputs[1]->snapshot);

	return kept == KEPT_UNMATCHED && !keys_last ? KEPT_ALL : kept;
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
static bool holds_many(const struct scan *scan, const struct node *input)
{
	bool many = scan->pane && input->append_only;

	for (size_t i = 0; i < scan->key_count; i++)
		many |= scan->keys[i].expr->type == TYPE_TIME;
	return many;
}

static struct join_filter find_in_side(const struct plan *plan, const struct node *join, size_t side)
{
	const struct exprs *keys = side ? &join->right_keys : &join->exprs,
			   *others = side ? &join->exprs : &join->right_keys;
	enum kept_rows kept = join->kind == NODE_JOIN ? find_kept(plan->circuit, join, side) : KEPT_ALL;
	struct join_filter best = { 0 };

	if (kept == KEPT_ALL || join->inputs[!side]->constant || !exprs_are_inputs(keys))
		return best;
	for (size_t key = 0; key < keys->count; key++) {
		size_t column = keys->items[key]->input.index;
		const struct node *source = find_scan(join->inputs[side], &column);
		const struct scan *scan = source ? &plan->scans[source->source] : NULL;

		if (!scan || column >= scan->groups.count || !scan_is_whole(scan) ||
		    !holds_many(scan, join->inputs[side]))
			continue;

		const struct expr *value = scan->keys[scan->groups.items[column]->input.index].expr;

		/* An address tells more packets apart than a number does. */
		if (value->type == others->items[key]->type && value->type != TYPE_TEXT &&
		    (!best.join || type_is_address(value->type)))
			best = (struct join_filter){ .join = join,
						     .side = side,
						     .kept = kept,
						     .key = key,
						     .scan = source->source,
						     .value = value };
	}
	return best;
}

/* Rows that are printed as they come could not wait for a first run. A sample depends on the packets around it. Of
 * several scans, the one with the fewest conditions is taken to have the most packets. */
struct join_filter join_filter_find(const struct plan *plan)
{
	const struct circuit *circuit = plan->circuit;
	struct join_filter best = { 0 };

	if (plan->heading.streamed || plan->heading.graded || plan->every_rows || plan->every_time)
		return best;
	for (size_t i = 0; i < circuit->node_count; i++)
		if (minds_other_rows(circuit, circuit->nodes[i]))
			return best;
	for (size_t i = 0; i < circuit->node_count; i++) {
		for (size_t side = 0; side < 2; side++) {
			struct join_filter filter = find_in_side(plan, circuit->nodes[i], side);

			if (filter.join &&
			    (!best.join || plan->scans[filter.scan].pushed.count < plan->scans[best.scan].pushed.count))
				best = filter;
		}
	}
	return best;
}

bool join_filter_number(struct join_filter filter, const struct value *key, int64_t *number)
{
	uint32_t words[ADDRESS_WORDS];

	*number = key->integer;
	if (!type_is_address(key->type))
		return key->type != TYPE_NULL;
	memcpy(words, key->address, sizeof words);
	*number = words[0] ^ words[1] ^ words[2] ^ words[3];
	return filter.kept == KEPT_MATCHED || (key->type == TYPE_IP && !key->ipv6);
}

static const struct term *number_term(struct arena *arena, const struct expr *value)
{
	const struct term *number = value->lowered->words[0];

	for (size_t i = 1; type_is_address(value->type) && i < ADDRESS_WORDS; i++)
		number = term_binary(arena, TERM_XOR, number, value->lowered->words[i]);
	return number;
}

static const struct term *kept_term(struct arena *arena, struct join_filter filter, const struct number_set *set)
{
	const struct lowered *key = filter.value->lowered;
	const struct term *listed =
		set ? term_in_set(arena, number_term(arena, filter.value), set) : term_constant(arena, 0);

	if (filter.kept == KEPT_MATCHED)
		return listed;
	if (type_is_address(filter.value->type))
		listed = term_binary(arena, TERM_BOTH, listed, term_not(arena, key->words[WORD_IPV6]));
	return term_not(arena, listed);
}

const struct plan *join_filter_apply(struct arena *arena, const struct plan *plan, struct join_filter filter,
				     const struct number_set *set)
{
	struct plan *filtered = arena_new(arena, struct plan, 1);

	*filtered = *plan;
	filtered->scans = arena_new(arena, struct scan, plan->scan_count);
	memcpy(filtered->scans, plan->scans, plan->scan_count * sizeof *plan->scans);

	struct scan_spec *scan_spec = &filtered->scans[filter.scan].scan_spec;

	scan_spec->filter = term_binary(arena, TERM_BOTH, scan_spec->filter, kept_term(arena, filter, set));
	return filtered;
}
