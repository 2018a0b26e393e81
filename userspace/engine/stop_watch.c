#include "userspace/engine/stop_watch.h"

#include <sys/param.h>

/* The time that a join has after a stop, and more for each byte of state. It is CPU time, so that neither a busy host
 * nor a blocked output uses it up. */
#define JOIN_TIME SECOND
#define JOIN_TIME_PER_BYTE 40

static bool has_join(const struct circuit *circuit)
{
	for (size_t i = 0; i < circuit->node_count; i++)
		if (circuit->nodes[i]->kind == NODE_JOIN || circuit->nodes[i]->kind == NODE_INDEX_JOIN)
			return true;
	return false;
}

bool stop_watch_is_stopped(const struct stop_watch *watch)
{
	return run_is_stopped(watch->run) || (watch->deadline != INT64_MAX && clock_boot() >= watch->deadline);
}

static bool is_due(struct interrupter *interrupter, const struct executor *executor)
{
	struct stop_watch *watch = CONTAINER_OF(interrupter, struct stop_watch, interrupter);

	if (!stop_watch_is_stopped(watch))
		return false;
	if (watch->at_once || run_is_cancelled(watch->run))
		return true;
	if (!has_join(watch->run->plan->circuit))
		return false;

	size_t state = MAX(executor_memory(executor), watch->fixed_memory) - watch->fixed_memory;
	int64_t now = clock_thread_cpu();

	if (!watch->stopped)
		watch->stopped_at = now;
	watch->stopped = true;
	return now - watch->stopped_at > JOIN_TIME + (int64_t)state * JOIN_TIME_PER_BYTE;
}

struct stop_watch stop_watch_new(const struct run *run, int64_t deadline, size_t fixed_memory)
{
	return (struct stop_watch){
		.interrupter.is_due = is_due, .run = run, .deadline = deadline, .fixed_memory = fixed_memory
	};
}
