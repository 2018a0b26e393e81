/* Takes the daemon's state for `status`, the metrics and systemd. */
#include <inttypes.h>
#include <sys/param.h>
#include <systemd/sd-daemon.h>

#include "userspace/daemon/alerts/monitor_alert.h"
#include "userspace/daemon/daemon.h"
#include "userspace/daemon/journal.h"
#include "userspace/kernel/clock.h"
#include "userspace/kernel/maps/joint_table.h"

static void take_tables(struct daemon *daemon, const struct counter *counter)
{
	size_t cpu_count = daemon->monitor->cpu_count;

	for (size_t i = 0; i < counter->table_count; i++) {
		struct table_health *table = &daemon->tables[daemon->health.table_count++];

		*table = (struct table_health){ .id = counter->manifest->table_group,
						.kind = counter_table_kind(counter, i) };
		for (size_t cpu = 0; cpu < cpu_count; cpu++) {
			uint32_t slots = table_slots(&counter->tables[i], cpu);

			table->slots += slots;
			table->bytes += sizing_even_bytes(&counter->tables[i].layout, slots, 1);
			table->fill =
				MAX(table->fill, MIN((double)counter->loads[i * cpu_count + cpu].latest / slots, 1));
		}
	}
}

const struct health *health_take(struct daemon *daemon)
{
	static const struct heading no_columns;
	const struct monitor *monitor = daemon->monitor;
	const struct registry *registry = &daemon->registry;
	struct health *health = &daemon->health;

	*health = (struct health){
		.seen = daemon->marks.seen,
		.spilled = daemon->marks.spilled,
		.unattributed = daemon->marks.unattributed,
		.drain_lag = MAX(clock_boot() + monitor_epoch(monitor) - daemon->marks.time, 0),
		.table_bytes = monitor->table_bytes,
		.table_limit = monitor->shares.tables,
		.ring_bytes = monitor->ring.size,
		.state_bytes = pool_used(&registry->pool, &registry->context, registry->queries),
		.state_limit = registry->pool.size,
		.memory_limit = daemon->config.max_memory,
		.store_bytes = daemon->store_bytes,
		.store_limit = daemon->config.max_history,
		.failed_commits = daemon->failed_commits,
		.store_trouble = daemon->store_trouble.kind ? daemon->store_trouble.message : NULL,
		.ifaces = &daemon->hooks.statuses,
		.tables = daemon->tables,
		.queries = daemon->queries,
	};
	for (const struct counter *counter = monitor->counters; counter; counter = counter->next)
		if (counter->wanted && counter->manifest->table_group != PACKET_COUNT_TABLE_GROUP &&
		    !counter_is_joint(counter) && !counter->manifest->form.single)
			take_tables(daemon, counter);
	for (const struct standing *query = registry->queries; query; query = query->next) {
		if (query->stored.id && !query->is_view && !query->leaving && health->query_count < QUERY_LIMIT)
			daemon->queries[health->query_count++] = (struct query_health){
				.name = query->name,
				.heading = query->plan ? &query->plan->heading : &no_columns,
				.latest = query->latest,
				.memory = query->memory,
				.failed = query->state == STANDING_FAILED,
				.shedding = query->kernel_source.shedding,
				.is_alert = query->is_alert,
				.firing = query->firing.count,
				.blind = monitor_alert_reason(query),
			};
	}
	return health;
}

/* The watchdog is fed here and nowhere else, so the daemon counts as alive only while its cycles end. */
void health_notify(struct daemon *daemon)
{
	const struct health *health = health_take(daemon);
	size_t attached = 0;

	for (size_t i = 0; i < health->ifaces->count; i++)
		attached += health->ifaces->items[i].attached;
	if (!daemon->ready && daemon->cycle.started) {
		daemon->ready = true;
		journal_say(LOG_INFO, "ready", NULL, "ready; queries: %zu, interfaces: %zu", health->query_count,
			    attached);
	}
	sd_notifyf(false,
		   "%sWATCHDOG=1\nSTATUS=Queries: %zu, interfaces: %zu; %" PRIu64 " packets seen, %" PRIu64
		   " unattributed%s",
		   daemon->ready ? "READY=1\n" : "", health->query_count, attached, health->seen, health->unattributed,
		   health->store_trouble ? "; NOT STORING" : "");
}
