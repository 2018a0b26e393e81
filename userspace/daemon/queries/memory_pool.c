#include "userspace/daemon/queries/memory_pool.h"

#include <math.h>
#include <sys/param.h>

#include "cql/types/byte_size.h"
#include "userspace/kernel/clock.h"

/* Long enough to remember the answer of a window of some minutes. */
#define PEAK_HALF_LIFE (600 * SECOND)

static size_t headroom(const struct memory_pool *pool)
{
	return pool->size / 16;
}

static size_t tables_memory(const struct standing_context *context)
{
	return table_versions_memory(&context->table_versions) + context->table_versions.loading_budget.used;
}

static size_t transit_memory(const struct memory_pool *pool, const struct standing_context *context)
{
	return context->input.used + input_log_memory(&context->log) + context->answers.used +
	       batch_memory(context->batch) + pool->in_flight;
}

static size_t state_memory(const struct standing *query)
{
	return query->memory + query->firing.base.size + query->firing.changes.size;
}

size_t pool_used(const struct memory_pool *pool, const struct standing_context *context, const struct standing *queries)
{
	size_t used = tables_memory(context) + transit_memory(pool, context);

	for (const struct standing *query = queries; query; query = query->next)
		used += state_memory(query);
	return used;
}

size_t pool_state_room(struct memory_pool *pool, const struct standing_context *context)
{
	int64_t elapsed = clock_boot() - pool->decayed_at;

	if (elapsed >= SECOND) {
		pool->answer_peak = (size_t)((double)pool->answer_peak * exp2(-(double)elapsed / PEAK_HALF_LIFE));
		pool->decayed_at += elapsed;
	}
	pool->answer_peak = MAX(pool->answer_peak, context->answers.used);
	return size_less(pool->size, tables_memory(context) + transit_memory(pool, context) +
					     (pool->answer_peak - context->answers.used) + headroom(pool));
}

/* What a query keeps if the largest are cut down to `level`. */
static size_t kept_at(const struct standing *query, size_t level)
{
	size_t floor = query->executor ? query->least_memory : state_memory(query);

	return MAX(MIN(state_memory(query), level), floor);
}

/* The level at which the room is just full, if this query takes all that it may. Each round shares out what is left
 * among the queries that are still above the level, so the level rises until none falls below it. */
size_t pool_share(size_t room, const struct standing *queries, const struct standing *query)
{
	size_t level = 0;

	for (size_t raise = 1; raise; level += raise) {
		size_t taken = level, growing = 1;

		for (const struct standing *other = queries; other; other = other->next) {
			taken += other == query ? 0 : kept_at(other, level);
			growing += other != query && state_memory(other) > level;
		}
		raise = size_less(room, taken) / growing;
	}
	return MAX(size_less(level, state_memory(query) - query->memory), query->least_memory);
}

struct standing *pool_find_excess(size_t room, struct standing *queries)
{
	struct standing *largest = NULL;
	size_t used = 0;

	for (struct standing *query = queries; query; query = query->next) {
		used += state_memory(query);
		if (query->memory > query->least_memory && (!largest || query->memory > largest->memory))
			largest = query;
	}
	return used > room && largest && largest->memory > pool_share(room, queries, largest) ? largest : NULL;
}

size_t pool_spare(const struct memory_pool *pool, const struct standing_context *context,
		  const struct standing *queries)
{
	size_t kept = tables_memory(context) + headroom(pool);

	for (const struct standing *query = queries; query; query = query->next)
		kept += kept_at(query, 0);
	return size_less(pool->size, kept);
}
