#include "cql/plan/range_search.h"

#include <assert.h>
#include <stdlib.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

enum { ROWS_PER_ARENA = 1024 }; /* the texts that expressions make are freed this often */

bool range_search_bounds(const struct exprs *exprs, struct evaluation *evaluation, struct value *values,
			 struct interval_bound bounds[2])
{
	size_t keys = exprs->count - 2;

	for (size_t i = 0; i < keys; i++)
		values[i] = expr_evaluate(exprs->items[i], evaluation);
	for (size_t end = 0; end < 2; end++) {
		values[keys] = expr_evaluate(exprs->items[keys + end], evaluation);

		size_t size = interval_bound_room(values, keys + 1);
		char *room = size ? evaluation_text(evaluation, size) : NULL;

		if (!room)
			return false;
		bounds[end] = interval_bound_encode((uint8_t *)room, values, keys + 1);
	}
	return !evaluation->failed;
}

/* An expression's own hash leaves out types, and so does not tell two casts apart. */
static uint64_t hash_exprs(const struct expr *const *exprs, size_t count, uint64_t hash)
{
	for (size_t i = 0; i < count; i++) {
		const struct expr *expr = exprs[i];
		const uint64_t parts[] = { expr->hash, expr->kind, expr->type, expr->unit, count };

		hash = hash_exprs(expr->args, expr->count, XXH3_64bits_withSeed(parts, sizeof parts, hash));
	}
	return hash;
}

/* The same for all searches in this process that can share an index. */
static uint64_t index_id(const struct range_search *search)
{
	uint64_t hash = (uint64_t)search->strict_low << 1 | search->strict_high;

	return hash_exprs(search->indexed.items, search->indexed.count,
			  hash_exprs(search->filters.items, search->filters.count, hash));
}

static bool passes_filters(const struct range_search *search, struct evaluation *evaluation)
{
	for (size_t i = 0; i < search->filters.count; i++)
		if (!expr_test(search->filters.items[i], evaluation))
			return false;
	return true;
}

static bool fill_index(const struct range_search *search, const struct prefix_table *table, size_t width,
		       struct interval_index *index, struct error *error)
{
	struct value *values = calloc(width + search->indexed.count, sizeof *values);
	struct arena texts = { 0 };
	struct evaluation evaluation = { .row = values, .error = error, .texts = &texts };
	bool good = true;

	if (!values)
		return error_no_memory(error);
	for (uint32_t row = 0; good && row < prefix_table_count(table); row++) {
		struct interval_bound bounds[2];

		prefix_table_row(table, row, values);
		if (passes_filters(search, &evaluation) &&
		    range_search_bounds(&search->indexed, &evaluation, values + width, bounds))
			good = interval_index_add(index, bounds[0], bounds[1], row, error) &&
			       prefix_table_has_room(table, interval_index_memory(index), error);
		good &= !evaluation.failed;
		if (row % ROWS_PER_ARENA == 0)
			arena_free(&texts);
	}
	arena_free(&texts);
	free(values);
	return good && interval_index_finish(index, error);
}

bool range_search_is_prepared(const struct range_search *search, const struct prefix_table *table)
{
	return prefix_table_find_intervals(table, index_id(search));
}

bool range_search_prepare(const struct range_search *search, struct prefix_table *table, size_t width,
			  struct error *error)
{
	if (range_search_is_prepared(search, table))
		return true;

	struct interval_index *index = interval_index_new(search->strict_low, search->strict_high, error);
	bool good = index && fill_index(search, table, width, index, error) &&
		    prefix_table_keep_intervals(table, index_id(search), index, error);

	interval_index_release(index);
	return good;
}

void range_search_attach(struct range_search *search, const struct prefix_table *table)
{
	struct interval_index *index = table ? prefix_table_find_intervals(table, index_id(search)) : NULL;

	assert(index || !table);
	interval_index_release(search->index);
	search->index = index ? interval_index_hold(index) : NULL;
}
