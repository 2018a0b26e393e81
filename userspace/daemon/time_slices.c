/* Shares the daemon's one thread. Each query that has work gets a time slice in turn, and so does the copying of a
 * half. The event loop turns between any two slices, so no query can keep a request, a switch or another query waiting.
 */
#include <sys/param.h>
#include <time.h>

#include "userspace/daemon/daemon.h"
#include "userspace/daemon/queries/query_work.h"
#include "userspace/kernel/clock.h"

#define SLICE (2 * MILLISECOND)
/* When the queues are full, copying waits for this much work, and then the query with the largest backlog gives way. */
#define LONGEST_PAUSE (250 * MILLISECOND)

/* The daemon's own CPU time. By this clock a busy host or a stopped process makes no query give way. */
static int64_t cpu_time(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * SECOND + time.tv_nsec;
}

void slices_run_query(struct daemon *daemon, struct standing *query, int64_t length)
{
	struct registry *registry = &daemon->registry;
	int64_t began = cpu_time();

	work_slice(query, registry_memory_share(registry, query), clock_boot() + length);

	int64_t spent = cpu_time() - began;

	registry->context.work_clock += spent;
	query->saved.work += spent;
	query->progress.backlog_work = work_is_pending(query) ? query->progress.backlog_work + spent : 0;
	query->progress.lagging &= work_is_pending(query);
}

static struct standing *largest_backlog(struct standing *queries)
{
	struct standing *largest = NULL;

	for (struct standing *query = queries; query; query = query->next)
		if (query->queue.first && (!largest || query->queue.memory > largest->queue.memory))
			largest = query;
	return largest;
}

static bool has_room_for_input(struct daemon *daemon)
{
	struct registry *registry = &daemon->registry;
	const struct standing_context *context = &registry->context;
	struct standing *largest = largest_backlog(registry->queries);

	if (!largest || context->input.used <= pool_input_limit(&registry->pool)) {
		daemon->cycle.pause_ends = 0;
		return true;
	}
	if (!daemon->cycle.pause_ends)
		daemon->cycle.pause_ends = context->work_clock + LONGEST_PAUSE;
	if (context->work_clock >= daemon->cycle.pause_ends)
		work_give_way(largest, "its backlog has filled the memory for input");
	return false;
}

static bool copy_half(struct daemon *daemon, struct error *error)
{
	struct standing_context *context = &daemon->registry.context;
	int64_t deadline = clock_boot() + SLICE;

	while (context->reader.next && clock_boot() < deadline && has_room_for_input(daemon))
		if (!half_reader_copy(context, error))
			return false;
	return true;
}

/* Memory that is owed comes back before any more is taken, in every second slice. A round ends with the copying. */
bool slices_run_next(struct daemon *daemon, struct error *error)
{
	struct registry *registry = &daemon->registry;
	struct cycle *cycle = &daemon->cycle;
	struct standing *excess =
		pool_find_excess(pool_state_room(&registry->pool, &registry->context), registry->queries);
	struct standing *query = registry->queries;

	cycle->reclaimed = excess && !cycle->reclaimed;
	if (cycle->reclaimed) {
		slices_run_query(daemon, excess, SLICE);
		return true;
	}
	for (size_t place = 0; query && (place < cycle->turn || !work_is_pending(query)); query = query->next) {
		place++;
		cycle->turn = MAX(cycle->turn, place);
	}
	cycle->turn = query ? cycle->turn + 1 : 0;
	if (query)
		slices_run_query(daemon, query, SLICE);
	return query || cycle->phase != PHASE_READING || copy_half(daemon, error);
}

bool slices_are_needed(struct daemon *daemon)
{
	struct registry *registry = &daemon->registry;

	for (const struct standing *query = registry->queries; query; query = query->next)
		if (work_is_pending(query))
			return true;
	return daemon->cycle.phase == PHASE_READING;
}
