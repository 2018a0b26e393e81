#include "userspace/kernel/monitor.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "cql/types/secure_random.h"
#include "cql/types/time_parse.h"
#include "userspace/kernel/clock.h"
#include "userspace/kernel/host_check.h"
#include "userspace/kernel/joint_plan.h"
#include "userspace/kernel/linker.h"
#include "userspace/kernel/maps/joint_table.h"

#define CONTROL_PIN "control"
#define RING_PIN "ring"
#define COUNTER_PIN "table-"
#define TIME_APART (600 * SECOND) /* for a member that a joint table gave too many rows */

struct pin_name {
	char text[32];
};

static struct pin_name name_pin(const struct counter *counter)
{
	struct pin_name name;

	snprintf(name.text, sizeof name.text, COUNTER_PIN "%" PRIu32, counter->manifest->id);
	return name;
}

bool monitor_pin(const struct monitor *monitor, const struct counter *counter, struct error *error)
{
	return !monitor->bpffs || bpffs_pin(monitor->bpffs, name_pin(counter).text, counter->array.descriptor, error);
}

void monitor_discard(struct monitor *monitor, struct counter *counter)
{
	struct counter **link = &monitor->counters;

	while (*link != counter)
		link = &(*link)->next;
	*link = counter->next;
	/* If the table stays pinned, the next daemon will adopt it, so it is cleared to keep its rows from being
	 * counted twice. */
	if (monitor->bpffs && !bpffs_unpin(monitor->bpffs, name_pin(counter).text))
		for (size_t i = 0; i < 2 * counter->table_count; i++)
			table_clear(&counter->tables[i / 2], i % 2);
	monitor->table_bytes -= counter->array.size;
	counter_free(counter);
}

struct finder {
	struct pin_visitor visitor;
	struct monitor *monitor;
};

static bool adopt_counter(struct pin_visitor *visitor, const char *name, struct error *error)
{
	struct monitor *monitor = CONTAINER_OF(visitor, struct finder, visitor)->monitor;
	int descriptor = bpffs_fetch(monitor->bpffs, name);
	struct counter *counter = descriptor < 0 ? NULL : counter_adopt(descriptor, error);

	if (descriptor < 0)
		return error_system(error, -descriptor, "cannot open the pinned %s", name);
	if (!counter)
		return false;
	counter->next = monitor->counters;
	monitor->counters = counter;
	monitor->table_bytes += counter->array.size;
	return true;
}

static bool unpin_counter(struct pin_visitor *visitor, const char *name, struct error *error)
{
	(void)error;
	bpffs_unpin(CONTAINER_OF(visitor, struct finder, visitor)->monitor->bpffs, name);
	return true;
}

static size_t control_size(const struct monitor *monitor)
{
	return sizeof(struct control) + monitor->cpu_count * sizeof(struct cpu_state);
}

/* Takes over the pinned tables of `generation`. Leaves `control` NULL if there are none. */
static bool adopt(struct monitor *monitor, uint64_t generation, struct error *error)
{
	struct finder finder = { .visitor = { .visit = adopt_counter }, .monitor = monitor };
	int descriptor = bpffs_fetch(monitor->bpffs, CONTROL_PIN);

	if (descriptor < 0)
		return descriptor == -ENOENT || map_refused(-descriptor, "use of the pinned tables", error);
	if (!array_adopt(&monitor->shared, descriptor, error))
		return false;

	struct control *control = (struct control *)monitor->shared.bytes;

	descriptor = monitor->shared.size == control_size(monitor) && control->version >= OLDEST_LAYOUT_VERSION &&
				     control->version <= LAYOUT_VERSION && control->generation == generation
			     ? bpffs_fetch(monitor->bpffs, RING_PIN)
			     : -1;
	if (descriptor < 0) {
		array_close(&monitor->shared);
		return true;
	}
	monitor->control = control;
	control->version = LAYOUT_VERSION; /* an older daemon would overlook the joint tables */
	return ring_adopt(&monitor->ring, descriptor, error) &&
	       bpffs_each_pin(monitor->bpffs, COUNTER_PIN, &finder.visitor, error);
}

/* The control block is unpinned first and pinned last, so that an incomplete set of tables left by a kill is never
 * adopted. */
static bool create(struct monitor *monitor, uint64_t first_stamp, struct error *error)
{
	struct finder finder = { .visitor = { .visit = unpin_counter }, .monitor = monitor };
	const struct bpffs *bpffs = monitor->bpffs;

	if (!array_create(&monitor->shared, "pktql_control", control_size(monitor), error) ||
	    !ring_create(&monitor->ring, monitor->shares.ring, error))
		return false;
	monitor->control = (struct control *)monitor->shared.bytes;
	*monitor->control = (struct control){ .epoch = { clock_epoch() },
					      .version = LAYOUT_VERSION,
					      .next_id = 1,
					      .stamps = { first_stamp },
					      .began = { clock_boot() } };
	for (size_t cpu = 0; cpu < monitor->cpu_count; cpu++)
		monitor->control->cpus[cpu].random = random_u64();
	while (!monitor->control->generation)
		monitor->control->generation = random_u64();
	if (!bpffs)
		return true;
	bpffs_unpin(bpffs, CONTROL_PIN);
	bpffs_unpin(bpffs, RING_PIN);
	return bpffs_each_pin(bpffs, COUNTER_PIN, &finder.visitor, error) &&
	       bpffs_pin(bpffs, RING_PIN, monitor->ring.descriptor, error) &&
	       bpffs_pin(bpffs, CONTROL_PIN, monitor->shared.descriptor, error);
}

static bool make_barrier(struct monitor *monitor, struct error *error)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .inner_map_fd = (__u32)monitor->shared.descriptor);

	monitor->barrier = bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, "pktql_barrier", 4, 4, 1, &options);
	return monitor->barrier >= 0 || map_refused(-monitor->barrier, "a map of maps", error);
}

struct monitor *monitor_open(struct shares shares, const struct bpffs *bpffs, uint64_t generation, uint64_t first_stamp,
			     struct error *error)
{
	size_t cpu_count = host_cpu_count(error);
	struct monitor *monitor = cpu_count ? calloc(1, sizeof *monitor) : NULL;

	if (!monitor) {
		if (cpu_count)
			error_no_memory(error);
		return NULL;
	}
	*monitor = (struct monitor){
		.shares = shares, .bpffs = bpffs, .cpu_count = cpu_count, .linker = linker_open(error), .barrier = -1
	};
	for (size_t i = 0; i < PROG_ARRAY_LIMIT; i++)
		monitor->prog_arrays[i] = -1;
	if (monitor->linker && (!bpffs || adopt(monitor, generation, error)) &&
	    (monitor->control || create(monitor, first_stamp, error)) && make_barrier(monitor, error))
		return monitor;
	monitor_close(monitor);
	return NULL;
}

void monitor_close(struct monitor *monitor)
{
	if (!monitor)
		return;
	for (size_t i = 0; i < PROG_ARRAY_LIMIT; i++)
		if (monitor->prog_arrays[i] >= 0)
			close(monitor->prog_arrays[i]);
	for (struct counter *counter = monitor->counters, *next; counter; counter = next) {
		next = counter->next;
		counter_free(counter);
	}
	if (monitor->barrier >= 0)
		close(monitor->barrier);
	ring_close(&monitor->ring);
	array_close(&monitor->shared);
	linker_close(monitor->linker);
	free(monitor);
}

struct counter *monitor_counter(const struct monitor *monitor, uint32_t table_group)
{
	struct counter *newest = NULL;

	for (struct counter *counter = monitor->counters; counter; counter = counter->next)
		if (counter->manifest->table_group == table_group && !counter_is_joint(counter) && !counter->retired &&
		    (!newest || counter->manifest->id > newest->manifest->id))
			newest = counter;
	return newest;
}

struct half monitor_half(const struct monitor *monitor, unsigned half)
{
	const struct control *control = monitor->control;
	int64_t epoch = control->epoch[half];

	return (struct half){ .stamp = control->stamps[half],
			      .epoch = epoch,
			      .began = control->began[half] + epoch,
			      .ended = control->ended[half] + epoch };
}

struct buffer_extent monitor_extent(const struct monitor *monitor, unsigned half)
{
	struct buffer_extent most = { .bytes = 0, .segments = 1 };

	for (const struct cpu_state *cpu_state = monitor->control->cpus;
	     cpu_state < monitor->control->cpus + monitor->cpu_count; cpu_state++)
		most = (struct buffer_extent){ .bytes = MAX(most.bytes, cpu_state->largest[half].bytes),
					       .segments = MAX(most.segments, cpu_state->largest[half].segments) };
	return most;
}

struct time_span monitor_coalesced(const struct monitor *monitor, unsigned half)
{
	struct time_span all = { 0 };

	for (const struct cpu_state *cpu_state = monitor->control->cpus;
	     cpu_state < monitor->control->cpus + monitor->cpu_count; cpu_state++) {
		struct time_span span = cpu_state->coalesced[half];

		if (span.first)
			all = (struct time_span){ .first = all.first ? MIN(all.first, span.first) : span.first,
						  .last = MAX(all.last, MAX(span.first, span.last)) };
	}
	return all;
}

int64_t monitor_epoch(const struct monitor *monitor)
{
	return monitor->control->epoch[monitor->control->half];
}

void monitor_flip(struct monitor *monitor, int64_t epoch)
{
	struct control *control = monitor->control;
	unsigned old = monitor_live_half(monitor), new = !old;
	uint64_t stamp = control->stamps[old] + 1;
	int64_t now = clock_boot();

	for (struct counter *counter = monitor->counters; counter; counter = counter->next)
		counter_prime(counter, new, stamp, now + epoch);
	for (size_t cpu = 0; cpu < monitor->cpu_count; cpu++) {
		control->cpus[cpu].largest[new] = (struct buffer_extent){ 0 };
		control->cpus[cpu].coalesced[new] = (struct time_span){ 0 };
	}
	control->epoch[new] = epoch;
	control->stamps[new] = stamp;
	control->ended[old] = control->began[new] = clock_boot();
	__atomic_store_n(&control->half, new, __ATOMIC_SEQ_CST);
	control->began[new] = clock_boot();
}

/* Waits for every running BPF program to finish, which the kernel does whenever a map of maps is updated. */
bool monitor_barrier(const struct monitor *monitor, struct error *error)
{
	int code = bpf_map_update_elem(monitor->barrier, &(__u32){ 0 }, &monitor->shared.descriptor, BPF_ANY);

	return !code || error_system(error, -code, "cannot wait for the BPF programs");
}

bool monitor_wait(struct monitor *monitor, struct error *error)
{
	if (!monitor_barrier(monitor, error))
		return false;
	monitor->ring_end = ring_end(&monitor->ring);
	return true;
}

static void note_own_load(const struct monitor *monitor, const struct counter *counter, uint64_t *spilled,
			  uint64_t *overflowed)
{
	struct counter *successor = monitor_counter(monitor, counter->manifest->table_group);
	unsigned half = !monitor_live_half(monitor);

	for (size_t i = 0; i < counter->table_count * monitor->cpu_count; i++) {
		const struct table *table = &counter->tables[i / monitor->cpu_count];
		const struct stripe *stripe = table_stripe(table, i % monitor->cpu_count, half);

		*spilled += counter->manifest->form.single ? 0 : stripe->spilled;
		*overflowed += stripe_overflowed(stripe);
		if (!successor)
			continue;
		successor->loads[i].latest += stripe_demand(stripe);
		successor->latest_packets += table_estimate_packets(table, i % monitor->cpu_count, half);
	}
}

/* A member's own tables are sized for what it has in the joint table too, so that they can take over at any packet. */
static void note_joint_load(const struct monitor *monitor, struct counter *joint)
{
	const struct joint_members *groups = &joint->manifest->members;
	unsigned half = !monitor_live_half(monitor);
	struct counter *members[JOINT_MEMBER_LIMIT];
	struct member_load loads[JOINT_MEMBER_LIMIT], totals[JOINT_MEMBER_LIMIT] = { 0 };

	for (size_t i = 0; i < groups->count; i++)
		members[i] = monitor_counter(monitor, groups->table_groups[i]);
	for (size_t stripe = 0; stripe < joint->table_count * monitor->cpu_count; stripe++) {
		size_t table = stripe / monitor->cpu_count, cpu = stripe % monitor->cpu_count;

		joint->loads[stripe].latest = table_stripe(&joint->tables[table], cpu, half)->used;
		joint_measure(joint, table, cpu, half, members, loads);
		for (size_t i = 0; i < groups->count; i++) {
			if (!members[i])
				continue;
			counter_load(members[i], table, cpu)->latest += loads[i].keys;
			table_expect_keys(&members[i]->tables[MIN(table, members[i]->table_count - 1)], cpu,
					  loads[i].keys);
			members[i]->latest_packets += loads[i].packets;
			totals[i].rows += loads[i].rows;
			totals[i].keys += loads[i].keys;
		}
	}
	for (size_t i = 0; i < groups->count; i++)
		if (members[i] && joint_rows_are_excessive(totals[i].rows, totals[i].keys))
			members[i]->apart_until = clock_boot() + TIME_APART;
}

void monitor_note_loads(struct monitor *monitor, uint64_t *spilled, uint64_t *overflowed)
{
	unsigned half = !monitor_live_half(monitor);
	int64_t duration = monitor->control->ended[half] - monitor->control->began[half];

	for (struct counter *counter = monitor->counters; counter; counter = counter->next) {
		counter->latest_packets = 0;
		for (size_t i = 0; i < 2 * monitor->cpu_count; i++)
			counter->loads[i].latest = 0;
	}
	for (struct counter *counter = monitor->counters; counter; counter = counter->next) {
		if (counter_is_joint(counter))
			note_joint_load(monitor, counter);
		else
			note_own_load(monitor, counter, spilled, overflowed);
	}
	if (monitor->control->began[half] < monitor->settles_at)
		return;
	for (struct counter *counter = monitor->counters; counter; counter = counter->next) {
		counter->packets = sizing_decay(counter->packets, duration) + counter->latest_packets;
		for (size_t i = 0; i < 2 * monitor->cpu_count; i++)
			sizing_note(&counter->loads[i], duration);
	}
	monitor->loads_noted = true;
}

/* The stamp is zeroed first, so that after a kill a half that was cleared but never stored is not mistaken for an empty
 * one. */
void monitor_clear(struct monitor *monitor)
{
	unsigned live = monitor_live_half(monitor);
	uint64_t stamp = monitor->control->stamps[live];
	unsigned long position = ring_start(&monitor->ring), end = ring_end(&monitor->ring);

	__atomic_store_n(&monitor->control->stamps[!live], 0, __ATOMIC_SEQ_CST);
	for (struct counter *counter = monitor->counters, *next; counter; counter = next) {
		next = counter->next;
		if (counter->retired && counter->retired < stamp) {
			monitor_discard(monitor, counter);
			continue;
		}
		for (size_t i = 0; i < counter->table_count; i++)
			table_clear(&counter->tables[i], !live);
	}
	for (unsigned long next = position;
	     position != end && ring_next(&monitor->ring, &next)->stamp != (uint16_t)stamp;)
		position = next;
	ring_release(&monitor->ring, position);
}
