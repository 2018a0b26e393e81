/* Changes which scans the monitor counts. New counters are made and their programs loaded first. Only when all of that
 * has succeeded are the programs swapped in. */
#include <bpf/bpf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cql/types/byte_size.h"
#include "cql/types/time_parse.h"
#include "userspace/kernel/clock.h"
#include "userspace/kernel/linker.h"
#include "userspace/kernel/monitor.h"

/* The verifier takes some tenths of a second over a program of many tables. The live half fills meanwhile, and reading
 * it delays the next ones too. Tables that grew to hold such halves would need another program, and so on without end.
 * So after a resize that took this long, the loads of as long again are ignored. */
#define SLOW_RESIZE (150 * MILLISECOND)

struct reconfiguration {
	struct compiler compiler; /* provides an arena, and a way to abandon the change */
	struct monitor *monitor;
	const struct scan_request *requests;
	size_t count;
	unsigned prog_arrays;
	struct counter_spec specs[COUNTER_LIMIT];
	int maps[MAP_LIMIT];
	int programs[PROG_ARRAY_LIMIT];
	struct manifest *manifest; /* scratch */
	uint32_t *slots, *wanted;  /* scratch, as for sizing_bytes */
	size_t counter_limit; /* the bytes allowed to each counter, if the adopted counters exceed the memory budget;
				 else 0 */
	bool changed, starved, queues_dropped;
};

/* Growing tables leave an eighth free, so that there is always room to replace one. A new table may take a quarter of
 * that, so that a query can be added in a flood. */
static size_t free_bytes(const struct monitor *monitor, bool replacing)
{
	size_t taken = monitor->table_bytes + COUNTER_OVERHEAD + (replacing ? 0 : monitor->shares.tables / 8);

	return taken < monitor->shares.tables ? monitor->shares.tables - taken : 0;
}

__attribute__((noreturn)) static void refuse_memory(struct reconfiguration *change, const struct layouts *layouts)
{
	const struct monitor *monitor = change->monitor;
	char sizes[3][SIZE_TEXT_SIZE];

	error_set(change->compiler.error, monitor->bpffs ? ERROR_RUNTIME : ERROR_USAGE,
		  "on %zu CPUs its smallest kernel tables take %s, and the memory budget has %s left of %s for tables; "
		  "raise %s",
		  monitor->cpu_count, size_format(sizing_bytes(layouts, change->wanted, monitor->cpu_count), sizes[0]),
		  size_format(free_bytes(monitor, false), sizes[1]), size_format(monitor->shares.tables, sizes[2]),
		  monitor->bpffs ? "max_memory" : "--max-memory");
	compiler_abandon(&change->compiler);
}

/* An automatically adjusted sampling rate carries over from `before`, the counter being replaced, which may be NULL. */
static struct pace pace_of(const struct scan_request *request, const struct counter *before)
{
	return (struct pace){ .rate = MAX(request->scan_spec->sample.one_in,
					  before && scan_spec_rate_varies(request->scan_spec) ? before->pace.rate : 1),
			      .shed_above = request->scan_spec->shed_above };
}

/* Makes a counter that is not in use yet. In the daemon, a scan that lists single packets may fill only 50% of the
 * ring, so that other scans can still spill and stay exact. */
static struct counter *stage_counter(struct reconfiguration *change, const struct scan_request *request,
				     struct error *error)
{
	struct monitor *monitor = change->monitor;
	struct manifest *manifest = change->manifest;
	unsigned live = monitor_live_half(monitor);

	manifest->id = monitor->control->next_id++;
	manifest->table_group = request->table_group;
	manifest->cpu_count = (uint32_t)monitor->cpu_count;

	struct counter *counter = counter_create(
		manifest, change->wanted, (uint32_t)monitor->ring.size,
		monitor->bpffs && request->scan_spec->each_packet ? (uint32_t)monitor->ring.size / 2 : 0, error);

	if (!counter)
		return NULL;

	const struct counter *before = monitor_counter(monitor, request->table_group);

	for (size_t i = 0; before && i < 2 * monitor->cpu_count; i++)
		counter->loads[i].demand = before->loads[i].demand;
	counter->pace = pace_of(request, before);
	counter_prime(counter, live, monitor->control->stamps[live], clock_boot() + monitor_epoch(monitor));
	counter->staged = true;
	counter->next = monitor->counters;
	monitor->counters = counter;
	monitor->table_bytes += counter->array.size;
	return counter;
}

/* The bytes that a counter starts with, and shrinks back to, if its request names no size. The first tables start
 * large, because one that is too small loses exactness. Each later one gets less, and a third of the tables' memory
 * stays free for growth. Tables that are made together get equal parts. */
static size_t default_room(const struct reconfiguration *change, const struct counter *counter)
{
	const struct monitor *monitor = change->monitor;
	size_t parts = 4;

	for (size_t i = 0; i < change->count; i++)
		parts += !monitor_counter(monitor, change->requests[i].table_group);

	size_t generous = monitor->shares.tables / 3 * 2,
	       used = monitor->table_bytes - (counter ? counter->array.size : 0);

	return MAX(used < generous ? (generous - used) / MAX(parts, 5) : 0, monitor->shares.tables / 4 / COUNTER_LIMIT);
}

/* Sets `slots` to the size of each of a counter's stripes, and `wanted` to the size that its load calls for. */
static void choose_sizes(struct reconfiguration *change, const struct scan_request *request,
			 const struct layouts *layouts, struct counter *counter)
{
	const struct monitor *monitor = change->monitor;
	uint32_t start[2];

	sizing_start(request->scan_spec, layouts, monitor->cpu_count,
		     request->room == SCAN_REQUEST_SOME_ROOM ? default_room(change, counter) : request->room, start);
	for (size_t i = 0; i < layouts->count * monitor->cpu_count; i++) {
		size_t table = i / monitor->cpu_count;
		bool has = counter && table < counter->table_count;

		change->slots[i] = has ? table_slots(&counter->tables[table], i % monitor->cpu_count) : start[table];
		change->wanted[i] = has && monitor->loads_noted && !request->scan_spec->fixed_size
					    ? sizing_wanted_slots(&counter->loads[i], change->slots[i], start[table])
					    : change->slots[i];
	}
}

/* Returns the counter for a scan request: the current one if it still suits, or else a new one. If resizing fails, the
 * current one stays. */
static struct counter *provide_counter(struct reconfiguration *change, const struct scan_request *request,
				       const struct layouts *layouts)
{
	struct monitor *monitor = change->monitor;
	struct counter *counter = monitor_counter(monitor, request->table_group), *made;
	bool stays =
		counter && (!change->counter_limit || counter->array.size <= change->counter_limit + COUNTER_OVERHEAD);
	struct error ignored;

	counter_describe(&change->manifest->form, request, layouts);
	choose_sizes(change, request, layouts, counter);
	// NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-exp42-c,cert-flp37-c): a form's padding is zeroed
	if (stays && !memcmp(&counter->manifest->form, &change->manifest->form, sizeof(struct counter_form))) {
		if (monitor->starved && monitor->loads_noted && !request->scan_spec->fixed_size)
			sizing_yield(layouts, counter->loads, change->wanted, monitor->cpu_count,
				     monitor->shares.tables / 128);

		bool grows = sizing_bytes(layouts, change->wanted, monitor->cpu_count) > counter->array.size;
		bool resizes = sizing_resize(layouts, counter->loads, change->slots, change->wanted, monitor->cpu_count,
					     free_bytes(monitor, !grows || !monitor->bpffs), &change->starved);

		made = resizes ? stage_counter(change, request, &ignored) : NULL;
		return made ? made : counter;
	}
	if (!sizing_fit(layouts, NULL, change->wanted, monitor->cpu_count,
			change->counter_limit ? change->counter_limit
					      : MAX(free_bytes(monitor, counter), free_bytes(monitor, true) / 4)))
		refuse_memory(change, layouts);
	made = stage_counter(change, request, change->compiler.error);
	if (!made)
		compiler_abandon(&change->compiler);
	return made;
}

/* Whether a counter, which may be NULL, has enough keys for a queue to pay. Gaining a queue is worth a new program.
 * Keeping one costs little, so it goes only when keys are far fewer and the program is rebuilt anyway. */
static bool is_crowded(const struct monitor *monitor, const struct counter *counter)
{
	for (size_t i = 0; counter && !counter->manifest->form.single && i < 2 * monitor->cpu_count; i++)
		if (counter->loads[i].demand > (counter->crowded ? CACHED_KEYS / 8 : CACHED_KEYS))
			return true;
	return false;
}

static void provide_counters(struct reconfiguration *change)
{
	struct arena *arena = change->compiler.arena;
	struct monitor *monitor = change->monitor;

	change->slots = arena_new(arena, uint32_t, 2 * monitor->cpu_count);
	change->wanted = arena_new(arena, uint32_t, 2 * monitor->cpu_count);
	if (!monitor->configured && monitor->table_bytes > monitor->shares.tables)
		change->counter_limit = monitor->shares.tables / 3 * 2 / MAX(change->count, 1);
	for (size_t i = 0; i < change->count; i++) {
		const struct scan_request *request = &change->requests[i];
		struct layouts *layouts = arena_new(arena, struct layouts, 1);

		*layouts = scan_spec_lay_out(arena, request->scan_spec, request->pane_length);

		bool crowded = is_crowded(monitor, monitor_counter(monitor, request->table_group));
		struct counter *counter = provide_counter(change, request, layouts);
		const struct table_place *places = counter->manifest->places;

		counter->wanted = true;
		change->changed |= crowded && !counter->crowded && !monitor->queues_dropped;
		counter->pace = pace_of(request, counter);
		change->specs[i] = (struct counter_spec){ .scan_spec = request->scan_spec,
							  .layouts = layouts,
							  .paned = request->pane_length,
							  .places = { places[0], places[1] },
							  .crowded = crowded };
		change->maps[MAP_FIRST_COUNTER + i] = counter->array.descriptor;
	}
	for (const struct counter *counter = monitor->counters; counter; counter = counter->next)
		change->changed |= counter->staged || (!counter->wanted && !counter->retired);
}

static bool reads_direction(const struct reconfiguration *change)
{
	for (size_t i = 0; i < change->count; i++)
		if (scan_spec_reads(change->requests[i].scan_spec, PACKET_FIELD(direction)))
			return true;
	return false;
}

/* Queues only save time, and they make a program larger, so a refused program is tried again without them. Returns
 * whether there were any. */
static bool drop_queues(struct reconfiguration *change)
{
	bool any = false;

	for (size_t i = 0; i < change->count; i++) {
		any |= change->specs[i].crowded;
		change->specs[i].crowded = false;
	}
	change->queues_dropped |= any;
	return any;
}

/* Unless a scan reads `direction`, one program serves both directions, and is verified only once. Returns the program
 * that an earlier array can share with this one, or -1. */
static int find_shared_program(const struct reconfiguration *change, size_t prog_array)
{
	struct program_target target = prog_array_target(prog_array);

	for (size_t earlier = 0; earlier < prog_array; earlier++) {
		struct program_target other = prog_array_target(earlier);

		if (change->programs[earlier] >= 0 && other.type == target.type && other.link == target.link &&
		    !reads_direction(change))
			return change->programs[earlier];
	}
	return -1;
}

static int load_program(struct reconfiguration *change, size_t prog_array)
{
	struct monitor *monitor = change->monitor;
	struct program_spec spec = { .target = prog_array_target(prog_array),
				     .stripe_count = (uint32_t)(2 * monitor->cpu_count),
				     .counters = change->specs,
				     .counter_count = change->count };
	struct error *error = change->compiler.error;
	struct arena arena = { 0 };
	struct program program;
	int loaded = -1, shared = find_shared_program(change, prog_array);

	if (shared >= 0)
		return shared;
	if (program_emit(&arena, &spec, &program, error))
		loaded = linker_load(monitor->linker, &program, spec.target.type, change->maps, error);
	arena_free(&arena);
	if (loaded < 0 && drop_queues(change))
		return load_program(change, prog_array);
	monitor->program_refused |= loaded < 0 && error->kind == ERROR_RUNTIME;
	return loaded;
}

/* Loads a program and closes it, when there is no hook yet. A query that the verifier refuses must fail now, or it
 * would later stop all the others from counting. */
static void try_program(struct reconfiguration *change)
{
	int program = load_program(change, prog_array_number(HOOK_TC_IN, LINK_ETHERNET));

	if (program < 0)
		compiler_abandon(&change->compiler);
	close(program);
}

static void prepare(struct compiler *compiler)
{
	struct reconfiguration *change = CONTAINER_OF(compiler, struct reconfiguration, compiler);
	struct monitor *monitor = change->monitor;

	provide_counters(change);
	for (size_t prog_array = 0, count = prog_array_count(); prog_array < count; prog_array++) {
		if (!(change->prog_arrays >> prog_array & 1) ||
		    (!change->changed && monitor->open_prog_arrays >> prog_array & 1))
			continue;
		if (monitor->prog_arrays[prog_array] < 0)
			monitor->prog_arrays[prog_array] = prog_array_open(monitor->bpffs, prog_array, compiler->error);
		if (monitor->prog_arrays[prog_array] >= 0)
			change->programs[prog_array] = load_program(change, prog_array);
		if (change->programs[prog_array] < 0)
			compiler_abandon(compiler);
	}
	if (!change->prog_arrays && change->changed)
		try_program(change);
	for (const struct counter *counter = monitor->counters; counter; counter = counter->next)
		if (counter->staged && !monitor_pin(monitor, counter, compiler->error))
			compiler_abandon(compiler);
}

/* A program array that no hook uses is emptied, or its old program would keep old tables alive. */
static bool swap_programs(struct reconfiguration *change, struct error *error)
{
	struct monitor *monitor = change->monitor;
	int failure = 0;

	for (size_t prog_array = 0, count = prog_array_count(); prog_array < count; prog_array++) {
		int code = 0;

		if (!monitor->configured && monitor->bpffs && monitor->prog_arrays[prog_array] < 0)
			monitor->prog_arrays[prog_array] = prog_array_find(monitor->bpffs, prog_array);
		if (change->programs[prog_array] >= 0)
			code = bpf_map_update_elem(monitor->prog_arrays[prog_array], &(__u32){ 0 },
						   &change->programs[prog_array], BPF_ANY);
		if (code || (!(change->prog_arrays >> prog_array & 1) && monitor->prog_arrays[prog_array] >= 0))
			bpf_map_delete_elem(monitor->prog_arrays[prog_array], &(__u32){ 0 });
		if (code) {
			change->prog_arrays &= ~(1U << prog_array);
			failure = code;
			monitor->interrupted = true;
		}
	}
	monitor->open_prog_arrays = change->prog_arrays;
	monitor->configured = true;
	return !failure || error_system(error, -failure, "cannot start the BPF program");
}

/* If a counter is retired, this waits for running programs, so that none can count into it after the next flip. */
static bool install(struct reconfiguration *change, struct error *error)
{
	struct monitor *monitor = change->monitor;
	bool retiring = false, swapped = swap_programs(change, error);

	for (struct counter *counter = monitor->counters; counter; counter = counter->next) {
		if (!counter->wanted && !counter->retired) {
			counter->retired = monitor->control->stamps[monitor_live_half(monitor)];
			retiring = true;
		}
		counter->staged = false;
	}
	if (change->changed) {
		for (size_t i = 0; i < change->count; i++)
			monitor_counter(monitor, change->requests[i].table_group)->crowded = change->specs[i].crowded;
		monitor->queues_dropped = change->queues_dropped;
	}
	return (!retiring || monitor_barrier(monitor, error)) && swapped;
}

bool monitor_reconfigure(struct monitor *monitor, const struct scan_request *requests, size_t count,
			 unsigned prog_arrays, struct error *error)
{
	struct arena arena = { 0 };
	struct manifest manifest = { 0 };
	struct reconfiguration change = {
		.compiler = { .arena = &arena, .error = error },
		.monitor = monitor,
		.requests = requests,
		.count = count,
		.prog_arrays = prog_arrays,
		.maps = { [MAP_CONTROL] = monitor->shared.descriptor, [MAP_RING] = monitor->ring.descriptor },
		.manifest = &manifest,
	};

	if (count > COUNTER_LIMIT)
		return error_set(error, ERROR_RUNTIME, "the kernel can count into at most %d different tables",
				 COUNTER_LIMIT);
	memset(change.programs, -1, sizeof change.programs);
	for (struct counter *counter = monitor->counters; counter; counter = counter->next)
		counter->wanted = false;

	int64_t began = clock_boot();
	bool good = compiler_run(&change.compiler, prepare) && install(&change, error);
	int64_t took = clock_boot() - began;

	if (monitor->loads_noted && took > SLOW_RESIZE)
		monitor->settles_at = began + 2 * took;
	for (struct counter *counter = monitor->counters, *next; counter; counter = next) {
		next = counter->next;
		if (counter->staged)
			monitor_discard(monitor, counter);
	}
	for (size_t prog_array = 0; prog_array < PROG_ARRAY_LIMIT; prog_array++)
		if (change.programs[prog_array] >= 0 && find_shared_program(&change, prog_array) < 0)
			close(change.programs[prog_array]);
	if (monitor->loads_noted)
		monitor->starved = change.starved;
	monitor->loads_noted = false;
	arena_free(&arena);
	return good;
}
