#include "cql/exec/memory/evict.h"

#include <sys/param.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cql/exec/scheduler.h"

/* Four classes for each doubling. */
static size_t class_of(int64_t weight)
{
	int magnitude = 63 - __builtin_clzll((uint64_t)weight | 4);

	return 4 * (size_t)(magnitude - 2) + (size_t)(weight >> (magnitude - 2));
}

void evict_count(struct evict *evict, int64_t weight)
{
	evict->classes[class_of(weight)]++;
	evict->count++;
}

bool evict_decide(struct evict *evict)
{
	for (evict->quota = (evict->count + 1) / 2; evict->quota > evict->classes[evict->class]; evict->class ++)
		evict->quota -= evict->classes[evict->class];
	return evict->count;
}

bool evict_takes(struct evict *evict, int64_t weight)
{
	size_t class = class_of(weight);

	if (class != evict->class || !evict->quota)
		return class < evict->class;
	evict->quota--;
	return true;
}

bool evict_rows_expire(const struct node *node)
{
	bool any = node->kind == NODE_WINDOW || node->kind == NODE_ROWS || node->kind == NODE_CHANGE_LOG;

	for (size_t i = 0; i < node->input_count && node->kind != NODE_STREAM; i++)
		any |= evict_rows_expire(node->inputs[i]);
	return any;
}

struct pane *evict_fullest_pane(const struct op *op)
{
	struct pane *fullest = NULL;
	size_t most = 0;

	for (size_t i = 0; i < pane_count(&op->panes); i++) {
		struct pane *pane = pane_at(&op->panes, i);

		if (zset_count(&pane->rows) > most) {
			fullest = pane;
			most = zset_count(&pane->rows);
		}
	}
	return most > 2 ? fullest : NULL;
}

static uint32_t *counter_of(const struct group_sizes *sizes, const struct entry *entry)
{
	const uint8_t *row = zset_key(sizes->pane, entry) + zset_is_keyless(sizes->pane, entry);
	uint64_t hash = sizes->op->scheduler->seed;

	for (size_t i = 0; i < sizes->grouped->count; i++) {
		const struct expr *key = sizes->grouped->items[i];
		const uint8_t *value = key->kind == EXPR_INPUT ? tuple_skip(row, key->input.index) : NULL;

		hash = value ? XXH3_64bits_withSeed(value, (size_t)(tuple_skip(value, 1) - value), hash) : hash;
	}
	return (uint32_t *)sizes->counters.bytes + hash % (sizes->counters.capacity / sizeof(uint32_t));
}

int64_t group_sizes_importance(const struct group_sizes *sizes, const struct entry *entry, int64_t otherwise)
{
	return sizes->counters.bytes ? *counter_of(sizes, entry) : otherwise;
}

/* Where a few groups hold about half of the rows or more, the size from which on a group is among the largest; else 0.
 */
static int64_t size_of_largest(const struct group_sizes *sizes, size_t row_count)
{
	enum { FEW = 16 };
	const uint32_t *counters = (const uint32_t *)sizes->counters.bytes;
	size_t in_large = 0, largest = 0;

	for (size_t i = 0; i < sizes->counters.capacity / sizeof *counters; i++) {
		in_large += counters[i] > row_count / FEW + FEW ? counters[i] : 0;
		largest = MAX(largest, counters[i]);
	}
	return 5 * in_large > 2 * row_count ? (int64_t)(largest / 2) : 0;
}

bool group_sizes_takes(struct group_sizes *sizes, struct evict *evict, int64_t importance)
{
	if (!sizes->asked++)
		sizes->largest = size_of_largest(sizes, evict->count);
	return sizes->largest ? importance >= sizes->largest && !(sizes->in_largest++ % 2)
			      : evict_takes(evict, importance);
}

bool group_sizes_count(struct group_sizes *sizes)
{
	struct budget *budget = sizes->op->scheduler->budget;

	if (!sizes->grouped->count)
		return true;
	if (!buffer_resize(&sizes->counters, (zset_count(sizes->pane) / 2 + 1) * sizeof(uint32_t), budget,
			   op_error(sizes->op)))
		return false;
	memset(sizes->counters.bytes, 0, sizes->counters.capacity);
	zset_for_each(sizes->pane, entry)
		if (entry->words[0] && !zset_is_keyless(sizes->pane, entry) && !group_sizes_spares(sizes, entry))
			++*counter_of(sizes, entry);
	return true;
}

/* Gathers a row's totals under NULL keys. */
static bool keep_totals(struct op *op, const uint8_t *row, size_t key_count, int64_t weight, struct zset *totals)
{
	struct row_keys *keys = &op->scheduler->keys;
	size_t width = op->node->row.count;

	memset(op->row, 0, key_count * sizeof *op->row);
	tuple_get_row(tuple_skip(row, key_count), op->row + key_count, width - key_count);
	return row_keys_encode_values(keys, KEYLESS_PREFIX, op->row, width, op_error(op)) &&
	       zset_add(totals, keys->keys->bytes, keys->keys->size, weight, op_error(op));
}

static bool note_change(struct op *op, const struct zset *pane, const struct entry *entry, int64_t weight,
			struct sent_rows *sent)
{
	return !sent || hash_table_offset(&pane->table, entry) >= sent->end ||
	       zset_add(sent->changes, zset_key(pane, entry), entry->key_size, weight, op_error(op));
}

static size_t live_size_before(const struct zset *pane, size_t end)
{
	size_t size = 0;

	zset_for_each(pane, entry)
		if (entry->words[0] && hash_table_offset(&pane->table, entry) < end)
			size += hash_table_entry_size(&pane->table, entry->key_size);
	return size;
}

bool evict_rows(struct op *op, struct zset *pane, ptrdiff_t key_count, const struct exprs *grouped,
		struct sent_rows *sent)
{
	struct group_sizes sizes = { .op = op, .pane = pane, .grouped = grouped };
	struct zset totals = op->panes.model;
	struct evict evict = { 0 };
	bool good = group_sizes_count(&sizes);
	size_t keyed = 0;

	totals.table.listed = false;
	zset_for_each(pane, entry)
		keyed += entry->words[0] && !zset_is_keyless(pane, entry);
	if (8 * keyed < zset_count(pane))
		key_count = -1; /* the totals themselves fill it */
	zset_for_each(pane, entry)
		if (good && entry->words[0] && (key_count < 0 || !zset_is_keyless(pane, entry)))
			evict_count(&evict, group_sizes_importance(&sizes, entry, MAX(entry->words[0], 0)));
	evict_decide(&evict);
	zset_for_each(pane, entry) {
		if (!good || !entry->words[0] || (key_count >= 0 && zset_is_keyless(pane, entry)) ||
		    !group_sizes_takes(&sizes, &evict, group_sizes_importance(&sizes, entry, MAX(entry->words[0], 0))))
			continue;
		good = (key_count < 0 ||
			keep_totals(op, zset_key(pane, entry), (size_t)key_count, entry->words[0], &totals)) &&
		       note_change(op, pane, entry, -entry->words[0], sent);
		zset_weigh(pane, entry, 0);
	}
	buffer_free(&sizes.counters, op->scheduler->budget);
	if (sent && sent->end != SIZE_MAX)
		sent->end = live_size_before(pane, sent->end);
	good = good && zset_sweep(pane, op_error(op));
	zset_for_each(&totals, entry) {
		const struct entry *total =
			good ? zset_add(pane, zset_key(&totals, entry), entry->key_size, entry->words[0], op_error(op))
			     : NULL;

		good = total && note_change(op, pane, total, entry->words[0], sent);
	}
	zset_free(&totals);
	buffer_trim(&pane->table.entries, op->scheduler->budget);
	return good;
}
