/* Changes what the monitor counts: new counters are staged, programs for them loaded, and only then is anything
 * swapped. */
#include <bpf/bpf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cql/types/byte_size.h"
#include "userspace/kernel/clock.h"
#include "userspace/kernel/linker.h"
#include "userspace/kernel/monitor.h"

struct arrangement {
	struct compiler compiler; /* for its arena, and to give up */
	struct monitor *monitor;
	const struct scan_request *scan_requests;
	size_t count;
	unsigned prog_arrays;
	struct counter_spec specs[COUNTER_LIMIT];
	int maps[MAP_LIMIT];
	int programs[PROG_ARRAY_LIMIT];
	struct manifest *manifest; /* scratch */
	uint32_t *slots, *wanted;  /* scratch, as for sizing_bytes */
	size_t ration;             /* of each counter, if those that were taken over are beyond the budget; else 0 */
	bool changed, starved, queues_dropped;
};

/* New and growing tables leave an eighth free, so that there is always room to replace one. */
static size_t free_bytes(const struct monitor *monitor, bool replacing)
{
	size_t taken = monitor->table_bytes + COUNTER_OVERHEAD + (replacing ? 0 : monitor->shares.tables / 8);

	return taken < monitor->shares.tables ? monitor->shares.tables - taken : 0;
}

__attribute__((noreturn)) static void refuse_memory(struct arrangement *arrangement, const struct layouts *layouts)
{
	const struct monitor *monitor = arrangement->monitor;
	char sizes[3][SIZE_TEXT_SIZE];

	error_set(arrangement->compiler.error, monitor->bpffs ? ERROR_RUNTIME : ERROR_USAGE,
		  "on %zu CPUs its smallest kernel tables take %s, and the memory budget has %s left of %s for tables; "
		  "raise %s",
		  monitor->cpu_count,
		  size_format(sizing_bytes(layouts, arrangement->wanted, monitor->cpu_count), sizes[0]),
		  size_format(free_bytes(monitor, false), sizes[1]), size_format(monitor->shares.tables, sizes[2]),
		  monitor->bpffs ? "max_memory" : "--max-memory");
	compiler_abandon(&arrangement->compiler);
}

/* A rate that is steered goes on from the counter that served before, which may be NULL. */
static struct pace pace_of(const struct scan_request *scan_request, const struct counter *before)
{
	return (struct pace){ MAX(scan_request->lower->sample.one_in,
				  before && lower_is_steered(scan_request->lower) ? before->pace.rate : 1),
			      scan_request->lower->shed_above };
}

/* Plain rows leave half of a shared ring to the spills that keep other queries exact. */
static struct counter *stage(struct arrangement *arrangement, const struct scan_request *scan_request,
			     struct error *error)
{
	struct monitor *monitor = arrangement->monitor;
	struct manifest *manifest = arrangement->manifest;
	unsigned live = monitor_live_half(monitor);

	manifest->id = monitor->control->next_id++;
	manifest->table_group = scan_request->table_group;
	manifest->cpu_count = (uint32_t)monitor->cpu_count;

	struct counter *counter = counter_create(
		manifest, arrangement->wanted, (uint32_t)monitor->ring.size,
		monitor->bpffs && scan_request->lower->single ? (uint32_t)monitor->ring.size / 2 : 0, error);

	if (!counter)
		return NULL;

	const struct counter *before = monitor_counter(monitor, scan_request->table_group);

	for (size_t i = 0; before && i < 2 * monitor->cpu_count; i++)
		counter->loads[i].demand = before->loads[i].demand;
	counter->pace = pace_of(scan_request, before);
	counter_prime(counter, live, monitor->control->stamps[live], clock_boot() + monitor_epoch(monitor));
	counter->staged = true;
	counter->next = monitor->counters;
	monitor->counters = counter;
	monitor->table_bytes += counter->array.size;
	return counter;
}

/* The first tables start large, as a table that is too small costs exactness. Each later one gets less, and a third of
 * the share is left to grow into. A table shrinks back to what it would get now. */
static size_t some_room(const struct monitor *monitor, const struct counter *counter)
{
	size_t generous = monitor->shares.tables / 3 * 2,
	       used = monitor->table_bytes - (counter ? counter->array.size : 0);

	return MAX(used < generous ? (generous - used) / 5 : 0, monitor->shares.tables / 4 / COUNTER_LIMIT);
}

/* Sets `slots` to what a counter has, and `wanted` to what its load asks for. */
static void weigh(struct arrangement *arrangement, const struct scan_request *scan_request,
		  const struct layouts *layouts, struct counter *counter)
{
	const struct monitor *monitor = arrangement->monitor;
	uint32_t start[2];

	sizing_start(scan_request->lower, layouts, monitor->cpu_count,
		     scan_request->room == SCAN_REQUEST_SOME_ROOM ? some_room(monitor, counter) : scan_request->room,
		     start);
	for (size_t i = 0; i < layouts->count * monitor->cpu_count; i++) {
		size_t table = i / monitor->cpu_count;
		bool has = counter && table < counter->table_count;

		arrangement->slots[i] =
			has ? table_slots(&counter->tables[table], i % monitor->cpu_count) : start[table];
		arrangement->wanted[i] =
			has && monitor->loads_noted && !scan_request->lower->steady
				? sizing_scan_request(&counter->loads[i], arrangement->slots[i], start[table])
				: arrangement->slots[i];
	}
}

/* The counter that is to serve a scan request. One that could not be resized serves on as it is. */
static struct counter *provide(struct arrangement *arrangement, const struct scan_request *scan_request,
			       const struct layouts *layouts)
{
	struct monitor *monitor = arrangement->monitor;
	struct counter *counter = monitor_counter(monitor, scan_request->table_group), *made;
	bool stays = counter && (!arrangement->ration || counter->array.size <= arrangement->ration + COUNTER_OVERHEAD);
	struct error ignored;

	counter_describe(&arrangement->manifest->form, scan_request, layouts);
	weigh(arrangement, scan_request, layouts, counter);
	// NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-exp42-c,cert-flp37-c): a form's padding is zeroed
	if (stays && !memcmp(&counter->manifest->form, &arrangement->manifest->form, sizeof(struct counter_form))) {
		if (monitor->starved && monitor->loads_noted && !scan_request->lower->steady)
			sizing_yield(layouts, counter->loads, arrangement->wanted, monitor->cpu_count,
				     monitor->shares.tables / 128);

		bool grows = sizing_bytes(layouts, arrangement->wanted, monitor->cpu_count) > counter->array.size;
		bool resizes = sizing_resize(layouts, counter->loads, arrangement->slots, arrangement->wanted,
					     monitor->cpu_count, free_bytes(monitor, !grows || !monitor->bpffs),
					     &arrangement->starved);

		made = resizes ? stage(arrangement, scan_request, &ignored) : NULL;
		return made ? made : counter;
	}
	if (!sizing_fit(layouts, NULL, arrangement->wanted, monitor->cpu_count,
			arrangement->ration ? arrangement->ration : free_bytes(monitor, counter)))
		refuse_memory(arrangement, layouts);
	made = stage(arrangement, scan_request, arrangement->compiler.error);
	if (!made)
		compiler_abandon(&arrangement->compiler);
	return made;
}

/* Takes NULL too. A queue is worth a new program, but costs too little to make one just to be rid of it. */
static bool is_crowded(const struct monitor *monitor, const struct counter *counter)
{
	for (size_t i = 0; counter && !counter->manifest->form.single && i < 2 * monitor->cpu_count; i++)
		if (counter->loads[i].demand > (counter->crowded ? CACHED_KEYS / 8 : CACHED_KEYS))
			return true;
	return false;
}

static void provide_all(struct arrangement *arrangement)
{
	struct arena *arena = arrangement->compiler.arena;
	struct monitor *monitor = arrangement->monitor;

	arrangement->slots = arena_new(arena, uint32_t, 2 * monitor->cpu_count);
	arrangement->wanted = arena_new(arena, uint32_t, 2 * monitor->cpu_count);
	if (!monitor->configured && monitor->table_bytes > monitor->shares.tables)
		arrangement->ration = monitor->shares.tables / 3 * 2 / MAX(arrangement->count, 1);
	for (size_t i = 0; i < arrangement->count; i++) {
		const struct scan_request *scan_request = &arrangement->scan_requests[i];
		struct layouts *layouts = arena_new(arena, struct layouts, 1);

		*layouts = lower_lay_out(arena, scan_request->lower, scan_request->pane_length);

		bool crowded = is_crowded(monitor, monitor_counter(monitor, scan_request->table_group));
		struct counter *counter = provide(arrangement, scan_request, layouts);
		const struct table_place *places = counter->manifest->places;

		counter->wanted = true;
		arrangement->changed |= crowded && !counter->crowded && !monitor->queues_dropped;
		counter->pace = pace_of(scan_request, counter);
		arrangement->specs[i] = (struct counter_spec){
			scan_request->lower, layouts, scan_request->pane_length, { places[0], places[1] }, crowded
		};
		arrangement->maps[MAP_FIRST_COUNTER + i] = counter->array.descriptor;
	}
	for (const struct counter *counter = monitor->counters; counter; counter = counter->next)
		arrangement->changed |= counter->staged || (!counter->wanted && !counter->retired);
}

static bool reads_direction(const struct arrangement *arrangement)
{
	for (size_t i = 0; i < arrangement->count; i++)
		if (lower_reads(arrangement->scan_requests[i].lower, PACKET_FIELD(direction)))
			return true;
	return false;
}

/* Queues only save time, and they make a program larger. Returns whether there were any. */
static bool drop_queues(struct arrangement *arrangement)
{
	bool any = false;

	for (size_t i = 0; i < arrangement->count; i++) {
		any |= arrangement->specs[i].crowded;
		arrangement->specs[i].crowded = false;
	}
	arrangement->queues_dropped |= any;
	return any;
}

/* Unless a scan reads `direction`, one program serves both directions, and is verified only once. Returns the program
 * that an earlier array can share with this one, or -1. */
static int find_shared_program(const struct arrangement *arrangement, size_t prog_array)
{
	struct program_target target = prog_array_target(prog_array);

	for (size_t earlier = 0; earlier < prog_array; earlier++) {
		struct program_target other = prog_array_target(earlier);

		if (arrangement->programs[earlier] >= 0 && other.xdp == target.xdp && other.link == target.link &&
		    !reads_direction(arrangement))
			return arrangement->programs[earlier];
	}
	return -1;
}

static int load_program(struct arrangement *arrangement, size_t prog_array)
{
	struct monitor *monitor = arrangement->monitor;
	struct program_spec spec = { prog_array_target(prog_array), (uint32_t)(2 * monitor->cpu_count),
				     arrangement->specs, arrangement->count };
	struct error *error = arrangement->compiler.error;
	struct arena arena = { 0 };
	struct program program;
	int loaded = -1, shared = find_shared_program(arrangement, prog_array);

	if (shared >= 0)
		return shared;
	if (program_emit(&arena, &spec, &program, error))
		loaded = linker_load(monitor->linker, &program, spec.target.xdp ? &xdp_program_type : &tc_program_type,
				     arrangement->maps, error);
	arena_free(&arena);
	if (loaded < 0 && drop_queues(arrangement))
		return load_program(arrangement, prog_array);
	monitor->program_refused |= loaded < 0 && error->kind == ERROR_RUNTIME;
	return loaded;
}

/* With no hook yet, a query that the verifier will not take must still be found out now, or it would later keep all
 * others from counting. */
static void try_program(struct arrangement *arrangement)
{
	int program = load_program(arrangement, prog_array_number(HOOK_TC_IN, LINK_ETHERNET));

	if (program < 0)
		compiler_abandon(&arrangement->compiler);
	close(program);
}

static void prepare(struct compiler *compiler)
{
	struct arrangement *arrangement = (struct arrangement *)compiler;
	struct monitor *monitor = arrangement->monitor;

	provide_all(arrangement);
	for (size_t prog_array = 0, count = prog_array_count(); prog_array < count; prog_array++) {
		if (!(arrangement->prog_arrays >> prog_array & 1) ||
		    (!arrangement->changed && monitor->open_prog_arrays >> prog_array & 1))
			continue;
		if (monitor->prog_arrays[prog_array] < 0)
			monitor->prog_arrays[prog_array] = prog_array_open(monitor->bpffs, prog_array, compiler->error);
		if (monitor->prog_arrays[prog_array] >= 0)
			arrangement->programs[prog_array] = load_program(arrangement, prog_array);
		if (arrangement->programs[prog_array] < 0)
			compiler_abandon(compiler);
	}
	if (!arrangement->prog_arrays && arrangement->changed)
		try_program(arrangement);
	for (const struct counter *counter = monitor->counters; counter; counter = counter->next)
		if (counter->staged && !monitor_pin(monitor, counter, compiler->error))
			compiler_abandon(compiler);
}

/* A program array that no hook uses is emptied, or its old program would keep old tables alive. */
static bool swap_programs(struct arrangement *arrangement, struct error *error)
{
	struct monitor *monitor = arrangement->monitor;
	int failure = 0;

	for (size_t prog_array = 0, count = prog_array_count(); prog_array < count; prog_array++) {
		int code = 0;

		if (!monitor->configured && monitor->bpffs && monitor->prog_arrays[prog_array] < 0)
			monitor->prog_arrays[prog_array] = prog_array_find(monitor->bpffs, prog_array);
		if (arrangement->programs[prog_array] >= 0)
			code = bpf_map_update_elem(monitor->prog_arrays[prog_array], &(__u32){ 0 },
						   &arrangement->programs[prog_array], BPF_ANY);
		if (code || (!(arrangement->prog_arrays >> prog_array & 1) && monitor->prog_arrays[prog_array] >= 0))
			bpf_map_delete_elem(monitor->prog_arrays[prog_array], &(__u32){ 0 });
		if (code) {
			arrangement->prog_arrays &= ~(1U << prog_array);
			failure = code;
			monitor->interrupted = true;
		}
	}
	monitor->open_prog_arrays = arrangement->prog_arrays;
	monitor->configured = true;
	return !failure || error_system(error, -failure, "cannot start the BPF program");
}

/* The wait keeps a program that still counts into a retired counter from seeing the next flip. */
static bool install(struct arrangement *arrangement, struct error *error)
{
	struct monitor *monitor = arrangement->monitor;
	bool retiring = false, swapped = swap_programs(arrangement, error);

	for (struct counter *counter = monitor->counters; counter; counter = counter->next) {
		if (!counter->wanted && !counter->retired) {
			counter->retired = monitor->control->stamps[monitor_live_half(monitor)];
			retiring = true;
		}
		counter->staged = false;
	}
	if (arrangement->changed) {
		for (size_t i = 0; i < arrangement->count; i++)
			monitor_counter(monitor, arrangement->scan_requests[i].table_group)->crowded =
				arrangement->specs[i].crowded;
		monitor->queues_dropped = arrangement->queues_dropped;
	}
	return (!retiring || monitor_barrier(monitor, error)) && swapped;
}

bool monitor_reconfigure(struct monitor *monitor, const struct scan_request *scan_requests, size_t count,
			 unsigned prog_arrays, struct error *error)
{
	struct arena arena = { 0 };
	struct manifest manifest = { 0 };
	struct arrangement arrangement = {
		{ .arena = &arena, .error = error },
		monitor,
		scan_requests,
		count,
		prog_arrays,
		.maps = { [MAP_CONTROL] = monitor->shared.descriptor, [MAP_RING] = monitor->ring.descriptor },
		.manifest = &manifest,
	};

	if (count > COUNTER_LIMIT)
		return error_set(error, ERROR_RUNTIME, "the kernel can count into at most %d different tables",
				 COUNTER_LIMIT);
	memset(arrangement.programs, -1, sizeof arrangement.programs);
	for (struct counter *counter = monitor->counters; counter; counter = counter->next)
		counter->wanted = false;

	bool good = compiler_run(&arrangement.compiler, prepare) && install(&arrangement, error);

	for (struct counter *counter = monitor->counters, *next; counter; counter = next) {
		next = counter->next;
		if (counter->staged)
			monitor_discard(monitor, counter);
	}
	for (size_t prog_array = 0; prog_array < PROG_ARRAY_LIMIT; prog_array++)
		if (arrangement.programs[prog_array] >= 0 && find_shared_program(&arrangement, prog_array) < 0)
			close(arrangement.programs[prog_array]);
	if (monitor->loads_noted)
		monitor->starved = arrangement.starved;
	monitor->loads_noted = false;
	arena_free(&arena);
	return good;
}
