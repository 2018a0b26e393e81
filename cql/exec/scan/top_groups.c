#include "cql/exec/scan/top_groups.h"

#include <string.h>
#include <sys/param.h>

#include "cql/exec/accuracy/rng.h"
#include "cql/exec/scan/native.h"
#include "cql/exec/scan/partial_rows.h"

enum { ROWS_AT_ONCE = 256 };

/* The sort, if it takes the largest of an aggregate's groups as they are. Else NULL. */
static const struct node *find_sort(const struct circuit *circuit)
{
	for (size_t i = 0; i < circuit->node_count; i++) {
		const struct node *sort = circuit->nodes[i];

		if (sort->ranked && sort->count > 0 && sort->count <= TOP_GROUPS_MOST &&
		    sort->orders.items->descending && !sort->orders.items->nulls_first && !sort->inputs[0]->filter &&
		    exprs_are_inputs(&sort->inputs[0]->exprs))
			return sort;
	}
	return NULL;
}

static bool counts_rows(const struct expr *call)
{
	return call->aggregate->fold == FOLD_COUNT && !call->distinct && expr_is_true(call->args[0]) &&
	       expr_is_true(call->args[1]);
}

/* The scan's node, if the aggregate merges the rows of each of its panes and computes nothing. Else NULL. */
static const struct node *find_scan(const struct node *aggregate, const struct scan *scan)
{
	const struct group_input *input = aggregate->grouping.group_inputs;
	const struct node *window = aggregate->inputs[0];
	bool plain = aggregate->kind == NODE_AGGREGATE && aggregate->grouping.group_input_count == 1 &&
		     !input->filter && exprs_are_inputs(&input->keys) && window->kind == NODE_WINDOW_BOUNDS &&
		     window->window.range == scan->pane && window->window.slide == scan->pane &&
		     window->inputs[0]->kind == NODE_SCAN;

	for (size_t i = 0; plain && i < aggregate->grouping.folds.count; i++)
		plain = counts_rows(aggregate->grouping.folds.items[i]) ||
			(!input->fold_inputs[i].filter && exprs_are_inputs(&input->fold_inputs[i].values));
	return plain ? window->inputs[0] : NULL;
}

/* Which of the scan's totals add up to the call's. False if none does, or if they may be negative. */
static bool find_total(const struct scan *scan, const struct node *node, const struct expr *call, size_t *total)
{
	size_t column = exprs_find(&node->row, call);

	*total = 0;
	if (counts_rows(call))
		return true;
	if (column < scan->groups.count || column == node->row.count)
		return false;

	const struct fold_source *source = &scan->sources[scan->fold_of_total[column - scan->groups.count]];

	*total = source->value ? source->value : source->count;
	return !source->value || scan->scan_spec.totals[*total].value->low >= 0;
}

struct top_groups top_groups_new(const struct plan *plan, struct budget *budget, uint64_t seed)
{
	struct top_groups top = { .budget = budget, .seed = seed };
	const struct scan *scan = plan->scans;
	bool alone =
		plan->scan_count == 1 && !plan->heading.graded && !scan->scan_spec.each_packet && scan_is_whole(scan);
	const struct node *sort = alone ? find_sort(plan->circuit) : NULL,
			  *node = sort ? find_scan(sort->ranked, scan) : NULL;

	if (!node || !find_total(scan, node, sort->ranked->grouping.measures[sort->ranked_measure].call, &top.total))
		return top;
	top.scan = scan;
	top.keys = &sort->ranked->grouping.group_inputs->keys;
	top.limit = (size_t)sort->count;
	return top;
}

/* Up to ROWS_AT_ONCE partial rows. */
struct some_rows {
	const struct layout *layout;
	const uint64_t *slots; /* the first row's */
	size_t step, count;
};

/* The words of a NULL mean nothing. */
static void add_key(struct some_rows rows, const struct scan_key *key, struct rng *rng, uint64_t *restrict hashes)
{
	const struct packed_part known = rows.layout->parts[key->known];
	size_t words = MIN(lowered_word_count(key->expr->type), (size_t)WORD_IPV6);

	for (size_t word = 0; word < words; word++) {
		const struct packed_part part = rows.layout->parts[key->words[word]];
		uint64_t factor = rng_next(rng);

		for (size_t i = 0; (part.mask || part.low) && i < rows.count; i++) {
			const uint64_t *slot = rows.slots + i * rows.step;

			hashes[i] += factor * (uint64_t)(partial_part(&part, slot) & -partial_part(&known, slot));
		}
	}
}

/* It goes by the keys' values, so that a group has one bucket in both layouts. */
static void find_buckets(const struct top_groups *top, struct some_rows rows, unsigned bits, uint32_t *places)
{
	const struct scan *scan = top->scan;
	struct rng rng = { .state = top->seed };
	uint64_t hashes[ROWS_AT_ONCE] = { 0 };

	for (size_t i = 0; i < top->keys->count; i++)
		add_key(rows, &scan->keys[scan->groups.items[top->keys->items[i]->input.index]->input.index], &rng,
			hashes);
	for (size_t i = 0; i < rows.count; i++)
		places[i] = (uint32_t)(hashes[i] >> (64 - bits));
}

/* Buckets, each with the greatest total of one row in it. */
struct leaders {
	struct leader {
		uint32_t place;
		int64_t total;
	} items[TOP_GROUPS_MOST];
	size_t count;
	int64_t bar; /* the least of those totals; 0 until they are as many as the LIMIT */
};

/* Its total is above the bar. */
static void add_leader(struct leaders *leaders, size_t limit, struct leader leader)
{
	struct leader *end = leaders->items + leaders->count, *at = leaders->items;

	while (at < end && at->place != leader.place)
		at++;
	if (at < end)
		leader.total = MAX(leader.total, at->total);
	else if (leaders->count < limit)
		leaders->count++;
	else
		for (at = leaders->items; at->total != leaders->bar;)
			at++;
	*at = leader;
	if (leaders->count < limit)
		return;
	leaders->bar = leader.total;
	for (size_t i = 0; i < limit; i++)
		leaders->bar = MIN(leaders->bar, leaders->items[i].total);
}

static size_t count_rows(const struct top_groups *top, size_t table)
{
	return top->rows[table].size ? top->rows[table].size / 8 / native_row_words(&top->scan->layouts.items[table])
				     : 0;
}

static void add_rows(const struct top_groups *top, size_t table, unsigned bits, uint32_t *places,
		     struct leaders *leaders)
{
	const struct layout *layout = &top->scan->layouts.items[table];
	size_t count = count_rows(top, table);
	int64_t *buckets = (int64_t *)top->buckets.bytes;

	for (size_t first = 0; first < count; first += ROWS_AT_ONCE, places += ROWS_AT_ONCE) {
		const struct cell cell = layout->cells[top->total];
		size_t step = native_row_words(layout);
		struct some_rows rows = { .layout = layout,
					  .slots = (const uint64_t *)top->rows[table].bytes + first * step + 1,
					  .step = step,
					  .count = MIN(count - first, (size_t)ROWS_AT_ONCE) };

		find_buckets(top, rows, bits, places);
		for (size_t i = 0; i < rows.count; i++) {
			int64_t total = partial_total(&cell, rows.slots + i * step);

			if (__builtin_add_overflow(buckets[places[i]], total, &buckets[places[i]]))
				buckets[places[i]] = INT64_MAX;
			if (total > leaders->bar)
				add_leader(leaders, top->limit, (struct leader){ .place = places[i], .total = total });
		}
	}
}

static void keep_rows(struct top_groups *top, size_t table, const uint32_t *places, int64_t bar)
{
	const int64_t *buckets = (const int64_t *)top->buckets.bytes;
	struct buffer *rows = &top->rows[table];
	size_t count = count_rows(top, table), size = count ? rows->size / count : 0;

	rows->size = 0;
	for (size_t i = 0; i < count; i++) {
		if (buckets[places[i]] < bar)
			continue;
		memmove(rows->bytes + rows->size, rows->bytes + i * size, size);
		rows->size += size;
	}
}

bool top_groups_choose(struct top_groups *top, struct error *error)
{
	size_t narrow = count_rows(top, 0), count = narrow + count_rows(top, 1);
	struct leaders leaders = { 0 };

	if (count <= 2 * top->limit)
		return true;

	unsigned bits = 64 - (unsigned)__builtin_clzll(count);

	top->buckets.size = top->places.size = 0;
	if (!buffer_extend(&top->buckets, sizeof(int64_t) << bits, top->budget, error) ||
	    !buffer_extend(&top->places, count * sizeof(uint32_t), top->budget, error))
		return false;

	uint32_t *places[] = { (uint32_t *)top->places.bytes, (uint32_t *)top->places.bytes + narrow };

	memset(top->buckets.bytes, 0, top->buckets.size);
	for (size_t table = 0; table < LENGTH(top->rows); table++)
		add_rows(top, table, bits, places[table], &leaders);
	for (size_t table = 0; table < LENGTH(top->rows); table++)
		keep_rows(top, table, places[table], leaders.bar);
	return true;
}

void top_groups_free(struct top_groups *top)
{
	for (size_t table = 0; table < LENGTH(top->rows); table++)
		buffer_free(&top->rows[table], top->budget);
	buffer_free(&top->buckets, top->budget);
	buffer_free(&top->places, top->budget);
}
