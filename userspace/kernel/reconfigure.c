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
#include "userspace/kernel/joint_plan.h"
#include "userspace/kernel/linker.h"
#include "userspace/kernel/maps/joint_table.h"
#include "userspace/kernel/monitor.h"

/* The verifier takes some tenths of a second over a program of many tables. The live half fills meanwhile, and reading
 * it delays the next ones too. Tables that grew to hold such halves would need another program, and so on without end.
 * So after a resize that took this long, the loads of as long again are ignored. */
#define SLOW_RESIZE (150 * MILLISECOND)

/* Each change to the joint tables doubles the wait before more scans may join, and a long calm resets it. */
#define LEAST_JOIN_WAIT (SECOND / 2)
#define MOST_JOIN_WAIT (256 * SECOND)

struct reconfiguration {
	struct compiler compiler; /* provides an arena, and a way to abandon the change */
	struct monitor *monitor;
	const struct scan_request *requests;
	size_t count;
	unsigned prog_arrays;
	struct joint_candidate own[COUNTER_LIMIT]; /* for each request */
	struct layouts *layouts;                   /* likewise */
	/* In the program's order. The members of joint tables come last, after `outer_count` others. */
	struct counter_spec specs[COUNTER_LIMIT];
	struct counter *counters[COUNTER_LIMIT];
	size_t outer_count, joint_count;
	int maps[MAP_LIMIT];
	int loaded[PROG_ARRAY_LIMIT]; /* the different programs */
	size_t loaded_count;
	int programs[PROG_ARRAY_LIMIT]; /* for each program array, one of those or -1 */
	struct manifest *manifest;      /* scratch */
	uint32_t *slots, *wanted;       /* scratch, as for sizing_bytes */
	size_t counter_limit; /* the bytes allowed to each counter, if the adopted counters exceed the memory budget;
				 else 0 */
	bool changed, starved, queues_dropped;
	bool may_join, joints_changed;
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

/* Makes a counter that is not in use yet, for those loads if they are not NULL. In the daemon, a scan that lists single
 * packets may fill only 50% of the ring, so that other scans can still spill and stay exact. */
static struct counter *stage_counter(struct reconfiguration *change, const struct scan_request *request,
				     const struct stripe_load *loads, struct error *error)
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

	for (size_t i = 0; loads && i < counter->table_count * monitor->cpu_count; i++) {
		counter->loads[i].demand = loads[i].demand;
		table_expect_keys(&counter->tables[i / monitor->cpu_count], i % monitor->cpu_count, loads[i].demand);
	}
	if (before) {
		counter->crowded = before->crowded;
		counter->packets = before->packets;
		counter->apart_until = before->apart_until;
	}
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

static bool has_form(const struct counter *counter, const struct manifest *manifest)
{
	// NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-exp42-c,cert-flp37-c): a form's padding is zeroed
	return !memcmp(&counter->manifest->form, &manifest->form, sizeof(struct counter_form));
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
	if (stays && has_form(counter, change->manifest)) {
		if (monitor->starved && monitor->loads_noted && !request->scan_spec->fixed_size)
			sizing_yield(layouts, counter->loads, change->wanted, monitor->cpu_count,
				     monitor->shares.tables / 128);

		bool grows = sizing_bytes(layouts, change->wanted, monitor->cpu_count) > counter->array.size;
		bool resizes = sizing_resize(layouts, counter->loads, change->slots, change->wanted, monitor->cpu_count,
					     free_bytes(monitor, !grows || !monitor->bpffs), &change->starved);

		made = resizes ? stage_counter(change, request, counter->loads, &ignored) : NULL;
		return made ? made : counter;
	}
	if (!sizing_fit(layouts, NULL, change->wanted, monitor->cpu_count,
			change->counter_limit ? change->counter_limit
					      : MAX(free_bytes(monitor, counter), free_bytes(monitor, true) / 4)))
		refuse_memory(change, layouts);
	made = stage_counter(change, request, counter ? counter->loads : NULL, change->compiler.error);
	if (!made)
		compiler_abandon(&change->compiler);
	return made;
}

/* Whether a counter has enough keys for a queue to pay. Gaining a queue is worth a new program.
 * Keeping one costs little, so it goes only when keys are far fewer and the program is rebuilt anyway. */
static bool is_crowded(const struct monitor *monitor, const struct counter *counter)
{
	for (size_t i = 0; !counter->manifest->form.single && i < 2 * monitor->cpu_count; i++)
		if (counter->loads[i].demand > (counter->crowded ? CACHED_KEYS / 8 : CACHED_KEYS))
			return true;
	return false;
}

static void provide_own_counters(struct reconfiguration *change)
{
	struct arena *arena = change->compiler.arena;
	struct monitor *monitor = change->monitor;

	change->slots = arena_new(arena, uint32_t, 2 * monitor->cpu_count);
	change->wanted = arena_new(arena, uint32_t, 2 * monitor->cpu_count);
	change->layouts = arena_new(arena, struct layouts, change->count);
	if (!monitor->configured && monitor->table_bytes > monitor->shares.tables)
		change->counter_limit = monitor->shares.tables / 3 * 2 / MAX(change->count, 1);
	for (size_t i = 0; i < change->count; i++) {
		const struct scan_request *request = &change->requests[i];

		change->layouts[i] = scan_spec_lay_out(arena, request->scan_spec, request->pane_length);

		struct counter *counter = provide_counter(change, request, &change->layouts[i]);

		counter->pace = pace_of(request, counter);
		change->own[i] = (struct joint_candidate){ .request = request, .counter = counter };
	}
}

static bool is_current_joint(const struct counter *counter)
{
	return counter_is_joint(counter) && !counter->retired;
}

/* Joint tables give their memory up as soon as any other table lacks it. */
static struct joint_plan plan_joints(const struct reconfiguration *change)
{
	const struct monitor *monitor = change->monitor;
	struct joint_plan kept = { .arena = change->compiler.arena,
				   .candidates = change->own,
				   .candidate_count = change->count,
				   .now = clock_boot() };
	struct joint_plan fresh = kept;

	if (!change->may_join || change->starved || monitor->starved || monitor->queues_dropped)
		return kept;
	for (const struct counter *counter = monitor->counters; counter; counter = counter->next)
		if (is_current_joint(counter))
			joint_plan_keep(&kept, &counter->manifest->members);
	if (monitor->loads_noted && kept.now >= monitor->joints_changed_at + monitor->join_wait)
		joint_plan_choose(&fresh);
	return joint_plan_saving(&fresh) > joint_plan_saving(&kept) ? fresh : kept;
}

/* The joint table that is like the scratch manifest, or NULL. */
static struct counter *find_joint(const struct reconfiguration *change)
{
	struct counter *counter = change->monitor->counters;

	while (counter &&
	       !(is_current_joint(counter) && has_form(counter, change->manifest) &&
		 !memcmp(&counter->manifest->members, &change->manifest->members, sizeof(struct joint_members))))
		counter = counter->next;
	return counter;
}

/* Returns the current joint table if it is large enough, or else a new one. NULL if that would take more than half of
 * the memory that is free for growth. */
static struct counter *provide_joint(struct reconfiguration *change, const struct joint_plan *plan,
				     const struct joint *joint, const struct layouts *layouts)
{
	const struct monitor *monitor = change->monitor;
	size_t cpu_count = monitor->cpu_count, stripes = layouts->count * cpu_count;
	struct stripe_load *loads = arena_new(change->compiler.arena, struct stripe_load, stripes);
	struct scan_request request = { .table_group = JOINT_TABLE_GROUP,
					.scan_spec = &joint->scan_spec,
					.pane_length = change->requests[*joint->members].pane_length };

	counter_describe(&change->manifest->form, &request, layouts);
	change->manifest->members = (struct joint_members){ .count = (uint32_t)joint->member_count };
	for (size_t i = 0; i < joint->member_count; i++)
		change->manifest->members.table_groups[i] = change->requests[joint->members[i]].table_group;

	struct counter *counter = find_joint(change);

	for (size_t i = 0; i < stripes; i++) {
		loads[i].demand = MAX(joint_demand(plan, joint, i / cpu_count, i % cpu_count),
				      counter ? counter->loads[i].demand : 0);
		change->slots[i] = counter ? table_slots(&counter->tables[i / cpu_count], i % cpu_count) : 0;
	}
	if (!counter || !sizing_suffices(loads, change->slots, stripes))
		counter = sizing_joint(layouts, loads, change->wanted, cpu_count, free_bytes(monitor, false) / 2)
				  ? stage_counter(change, &request, loads, &(struct error){ 0 })
				  : NULL;
	for (size_t i = 0; counter && i < stripes; i++)
		table_limit_keys(&counter->tables[i / cpu_count], i % cpu_count,
				 joint_key_limit(plan, joint, i / cpu_count, i % cpu_count));
	return counter;
}

/* A member's own tables take few packets, so they get no queue, which keeps the program small. */
static void place_counter(struct reconfiguration *change, size_t place, struct counter *counter,
			  const struct scan_spec *scan_spec, const struct layouts *layouts)
{
	bool crowded = place < change->outer_count && is_crowded(change->monitor, counter);

	counter->wanted = true;
	change->changed |= crowded && !counter->crowded && !change->monitor->queues_dropped;
	change->counters[place] = counter;
	change->specs[place] =
		(struct counter_spec){ .scan_spec = scan_spec,
				       .layouts = layouts,
				       .paned = counter->manifest->form.pane_length,
				       .places = { counter->manifest->places[0], counter->manifest->places[1] },
				       .crowded = crowded };
	change->maps[MAP_FIRST_COUNTER + place] = counter->array.descriptor;
}

static void place_own_counter(struct reconfiguration *change, size_t place, size_t request)
{
	place_counter(change, place, change->own[request].counter, change->requests[request].scan_spec,
		      &change->layouts[request]);
}

/* Leaves in the plan only the joint tables that there is room for, and puts their counters first in the program. */
static void provide_joints(struct reconfiguration *change, struct joint_plan *plan)
{
	struct arena *arena = change->compiler.arena;

	change->outer_count = change->count;
	plan->joined = 0;
	for (size_t i = 0; i < plan->count && change->count + change->joint_count < COUNTER_LIMIT; i++) {
		struct joint *joint = &plan->joints[change->joint_count];
		struct layouts *layouts = arena_new(arena, struct layouts, 1);

		*joint = plan->joints[i];
		*layouts = scan_spec_lay_out(arena, &joint->scan_spec, change->requests[*joint->members].pane_length);

		struct counter *counter = provide_joint(change, plan, joint, layouts);

		if (!counter)
			continue;
		change->outer_count -= joint->member_count - 1;
		place_counter(change, change->joint_count++, counter, &joint->scan_spec, layouts);
		for (size_t member = 0; member < joint->member_count; member++)
			plan->joined |= UINT64_C(1) << joint->members[member];
	}
	plan->count = change->joint_count;
}

static void provide_counters(struct reconfiguration *change)
{
	provide_own_counters(change);

	struct joint_plan plan = plan_joints(change);

	provide_joints(change, &plan);

	size_t place = plan.count;

	for (size_t i = 0; i < change->count; i++)
		if (!(plan.joined >> i & 1))
			place_own_counter(change, place++, i);
	for (size_t i = 0; plan.joints && i < plan.count; i++) {
		change->specs[i].members = &change->specs[place];
		change->specs[i].member_count = plan.joints[i].member_count;
		for (size_t member = 0; member < plan.joints[i].member_count; member++)
			place_own_counter(change, place++, plan.joints[i].members[member]);
	}
	for (const struct counter *counter = change->monitor->counters; counter; counter = counter->next) {
		bool changed = counter->staged || (!counter->wanted && !counter->retired);

		change->changed |= changed;
		change->joints_changed |= changed && counter_is_joint(counter);
	}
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

	for (size_t i = 0; i < change->outer_count; i++) {
		any |= change->specs[i].crowded;
		change->specs[i].crowded = false;
	}
	change->queues_dropped |= any;
	return any;
}

/* Unless a scan reads `direction`, one program serves both directions, and is verified only once. Returns the first of
 * `prog_arrays` whose program this one can have, which may be itself. */
static size_t find_sharer(const struct reconfiguration *change, unsigned prog_arrays, size_t prog_array)
{
	struct program_target target = prog_array_target(prog_array);

	for (size_t earlier = 0; earlier < prog_array; earlier++) {
		struct program_target other = prog_array_target(earlier);

		if (prog_arrays >> earlier & 1 && other.type == target.type && other.link == target.link &&
		    !reads_direction(change))
			return earlier;
	}
	return prog_array;
}

static struct linked_program *make_program(const struct reconfiguration *change, size_t prog_array)
{
	const struct monitor *monitor = change->monitor;
	struct program_spec spec = { .target = prog_array_target(prog_array),
				     .kernel_structs = monitor->kernel_structs,
				     .stripe_count = (uint32_t)(2 * monitor->cpu_count),
				     .counters = change->specs,
				     .counter_count = change->outer_count };
	struct error *error = change->compiler.error;
	struct arena arena = { 0 };
	struct program program;
	struct linked_program *linked = program_emit(&arena, &spec, &program, error)
						? linker_link(monitor->linker, &program, spec.target.type, error)
						: NULL;

	arena_free(&arena);
	return linked;
}

/* Loads a program for each of `prog_arrays`, or none. */
static bool try_loading(struct reconfiguration *change, unsigned prog_arrays)
{
	struct linked_program *linked[PROG_ARRAY_LIMIT];
	size_t places[PROG_ARRAY_LIMIT] = { 0 }, count = 0;
	bool good = true;

	for (size_t i = 0; good && i < PROG_ARRAY_LIMIT; i++) {
		if (!(prog_arrays >> i & 1))
			continue;

		size_t sharer = find_sharer(change, prog_arrays, i);

		places[i] = sharer == i ? count : places[sharer];
		if (sharer == i)
			good = (linked[count++] = make_program(change, i));
	}
	good = good && !linker_load(change->monitor->linker, linked, count, change->maps, change->loaded,
				    change->compiler.error);
	change->loaded_count = good ? count : 0;
	for (size_t i = 0; good && i < PROG_ARRAY_LIMIT; i++)
		if (prog_arrays >> i & change->prog_arrays >> i & 1)
			change->programs[i] = change->loaded[places[i]];
	while (count)
		linked_program_free(linked[--count]);
	return good;
}

static void load_programs(struct reconfiguration *change, unsigned prog_arrays)
{
	while (!try_loading(change, prog_arrays)) {
		if (change->joint_count)
			compiler_abandon(&change->compiler);
		if (!drop_queues(change)) {
			change->monitor->program_refused |= change->compiler.error->kind == ERROR_RUNTIME;
			compiler_abandon(&change->compiler);
		}
	}
}

static void prepare(struct compiler *compiler)
{
	struct reconfiguration *change = CONTAINER_OF(compiler, struct reconfiguration, compiler);
	struct monitor *monitor = change->monitor;

	provide_counters(change);

	unsigned outdated = change->prog_arrays & (change->changed ? ~0U : ~monitor->open_prog_arrays);

	for (size_t i = 0; i < PROG_ARRAY_LIMIT; i++) {
		if (!(outdated >> i & 1) || monitor->prog_arrays[i] >= 0)
			continue;
		monitor->prog_arrays[i] = prog_array_open(monitor->bpffs, i, compiler->error);
		if (monitor->prog_arrays[i] < 0)
			compiler_abandon(compiler);
	}
	/* With no hook yet, a program is loaded only to try it. A query that the verifier refuses must fail now, or it
	 * would later stop all the others from counting. */
	if (!change->prog_arrays && change->changed)
		outdated = 1U << prog_array_number(HOOK_TC_IN, LINK_ETHERNET);
	if (outdated)
		load_programs(change, outdated);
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
		for (size_t i = 0; i < change->count + change->joint_count; i++)
			change->counters[i]->crowded = change->specs[i].crowded;
		monitor->queues_dropped = change->queues_dropped;
	}
	return (!retiring || monitor_barrier(monitor, error)) && swapped;
}

/* Makes the change, or leaves all as it was. */
static bool attempt(struct reconfiguration *change, struct error *error)
{
	struct monitor *monitor = change->monitor;

	memset(change->programs, -1, sizeof change->programs);
	for (struct counter *counter = monitor->counters; counter; counter = counter->next)
		counter->wanted = false;

	bool good = compiler_run(&change->compiler, prepare) && install(change, error);

	for (struct counter *counter = monitor->counters, *next; counter; counter = next) {
		next = counter->next;
		if (counter->staged)
			monitor_discard(monitor, counter);
	}
	for (size_t i = 0; i < change->loaded_count; i++)
		close(change->loaded[i]);
	return good;
}

static void delay_joining(struct monitor *monitor, bool refused)
{
	int64_t now = clock_boot();
	bool calm = now - monitor->joints_changed_at > 4 * MAX(monitor->join_wait, 8 * SECOND);

	monitor->join_wait = refused ? MOST_JOIN_WAIT
			     : calm  ? LEAST_JOIN_WAIT
				     : MIN(MAX(2 * monitor->join_wait, LEAST_JOIN_WAIT), MOST_JOIN_WAIT);
	monitor->joints_changed_at = now;
}

/* Joint tables only save time, so a change that fails with them is tried again without. */
bool monitor_reconfigure(struct monitor *monitor, const struct scan_request *requests, size_t count,
			 unsigned prog_arrays, struct error *error)
{
	struct arena arena = { 0 };
	struct manifest manifest = { 0 };
	const struct reconfiguration without_joints = {
		.compiler = { .arena = &arena, .error = error },
		.monitor = monitor,
		.requests = requests,
		.count = count,
		.prog_arrays = prog_arrays,
		.maps = { [MAP_CONTROL] = monitor->shared.descriptor, [MAP_RING] = monitor->ring.descriptor },
		.manifest = &manifest,
	};
	struct reconfiguration change = without_joints;

	if (count > COUNTER_LIMIT)
		return error_set(error, ERROR_RUNTIME, "the kernel can count into at most %d different tables",
				 COUNTER_LIMIT);
	change.may_join = true;

	int64_t began = clock_boot();
	bool good = attempt(&change, error), refused = !good && change.joint_count;

	if (refused) {
		change = without_joints;
		good = attempt(&change, error);
	}
	if (good && (refused || change.joints_changed))
		delay_joining(monitor, refused);

	int64_t took = clock_boot() - began;

	if (monitor->loads_noted && took > SLOW_RESIZE)
		monitor->settles_at = began + 2 * took;
	if (monitor->loads_noted)
		monitor->starved = change.starved;
	monitor->loads_noted = false;
	arena_free(&arena);
	return good;
}
