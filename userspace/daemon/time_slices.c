/* Shares the daemon's one thread. Each query that has work gets a time slice in turn, and so does the copying of a
 * half. The event loop turns between any two slices, so no query can keep a request, a switch or another query waiting.
 */
#include <sys/param.h>

#include "userspace/daemon/daemon.h"
#include "userspace/daemon/queries/query_work.h"
#include "userspace/kernel/clock.h"

#define SLICE (2 * MILLISECOND)
/* However many queries have work, copying gets a slice this often. */
#define COPY_INTERVAL (10 * MILLISECOND)

/* When the queues are full, copying pauses until queries have taken some of their input. The one with the largest
 * backlog gives way if a pause takes this much work; or if all pauses of one half do, unless it was keeping up until
 * this half. */
#define LONGEST_PAUSE (500 * MILLISECOND)
#define LONGEST_PAUSES (5 * SECOND)

/* Work is measured in CPU time, so that a busy host or a stopped process makes no query give way. */
static void run_query(struct daemon *daemon, struct standing *query)
{
	struct registry *registry = &daemon->registry;
	int64_t began = clock_thread_cpu();

	work_slice(query, registry_memory_share(registry, query), clock_boot() + SLICE);

	int64_t spent = clock_thread_cpu() - began;

	registry->context.work_clock += spent;
	query->saved.work += spent;
	query->progress.step_work += spent;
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
	struct slices *slices = &daemon->slices;
	struct standing *largest = largest_backlog(registry->queries);
	int64_t now = registry->context.work_clock, pause = slices->pausing ? now - slices->pause_began : 0;

	if (!largest || registry->context.input.used <= pool_input_limit(&registry->pool)) {
		slices->paused += pause;
		slices->pausing = false;
		return true;
	}
	slices->pause_began = now - pause;
	slices->pausing = true;
	if (pause >= LONGEST_PAUSE ||
	    slices->paused + pause >= (largest->progress.lagging ? LONGEST_PAUSE : LONGEST_PAUSES)) {
		work_give_way(largest, "its backlog has filled the memory for input");
		slices->paused = 0;
		slices->pausing = false;
	}
	return false;
}

static bool copy_half(struct daemon *daemon, struct error *error)
{
	struct standing_context *context = &daemon->registry.context;
	int64_t deadline = clock_boot() + SLICE;

	while (context->reader.next && clock_boot() < deadline && has_room_for_input(daemon))
		if (!half_reader_copy(context, error))
			return false;
	daemon->slices.copied_at = clock_boot();
	if (!context->reader.next)
		daemon->slices.paused = 0;
	return true;
}

/* One that holds more than its share of memory, or else one whose end the cycle waits for; or NULL. */
static struct standing *find_urgent(struct daemon *daemon)
{
	struct registry *registry = &daemon->registry;
	struct standing *urgent =
		pool_find_excess(pool_state_room(&registry->pool, &registry->context), registry->queries);

	for (struct standing *query = registry->queries; !urgent && query; query = query->next)
		urgent = query->leaving && query->stored.id && work_is_pending(query) ? query : NULL;
	return urgent;
}

/* NULL at the end of a round. */
static struct standing *next_in_turn(struct daemon *daemon)
{
	struct standing *query = daemon->registry.queries;
	size_t place = 0;

	for (; query && (place < daemon->slices.turn || !work_is_pending(query)); query = query->next)
		place++;
	daemon->slices.turn = query ? place + 1 : 0;
	return query;
}

/* An urgent query gets every second slice. A round ends with the copying. */
bool slices_run_next(struct daemon *daemon, struct error *error)
{
	struct slices *slices = &daemon->slices;
	bool reading = daemon->cycle.phase == PHASE_READING;

	if (reading && clock_boot() - slices->copied_at >= COPY_INTERVAL)
		return copy_half(daemon, error);

	struct standing *query = slices->out_of_turn ? NULL : find_urgent(daemon);

	slices->out_of_turn = query;
	query = query ? query : next_in_turn(daemon);
	if (query)
		run_query(daemon, query);
	return query || !reading || copy_half(daemon, error);
}

bool slices_are_needed(struct daemon *daemon)
{
	struct registry *registry = &daemon->registry;

	for (const struct standing *query = registry->queries; query; query = query->next)
		if (work_is_pending(query))
			return true;
	return daemon->cycle.phase == PHASE_READING;
}
