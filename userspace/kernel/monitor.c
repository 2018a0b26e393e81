#include "userspace/kernel/monitor.h"

#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "cql/types/size.h"
#include "userspace/kernel/clock.h"
#include "userspace/kernel/linker.h"
#include "userspace/kernel/ring.h"

enum { COUNTER_LIMIT = (MAP_LIMIT - MAP_FIRST_TABLE) / 2, GATE_LIMIT = 5 };

/* A table, and what is needed to replace it with one of another size. */
struct resizable {
	struct table table;
	struct table retired; /* the one before, until the next switch has drained it */
	uint32_t start_slots;
	uint32_t *slots, *wishes; /* by CPU */
	struct load *loads;
};

struct counter {
	const struct lower *lower;
	const struct layouts *layouts;
	struct resizable tables[2];
};

/* A stub, its program array, and the program for that. */
struct gate {
	struct variant variant;
	int programs, stub, program;
};

struct monitor {
	struct shares shares;
	size_t cpu_count, table_bytes;
	struct linker *linker;
	struct array control;
	struct ring ring;
	int barrier; /* a map-in-map, kept only to wait with */
	struct counter counters[COUNTER_LIMIT];
	size_t counter_count;
	struct gate gates[GATE_LIMIT];
	size_t gate_count;
	bool started, spilling;
};

#define for_each_table(monitor, name)                                                                                  \
	for (struct counter *name##_of = (monitor)->counters;                                                          \
	     name##_of < (monitor)->counters + (monitor)->counter_count; name##_of++)                                  \
		for (struct resizable *name = name##_of->tables; name < name##_of->tables + name##_of->layouts->count; \
		     name++)

static struct control *control_of(const struct monitor *monitor)
{
	return (struct control *)monitor->control.bytes;
}

static uint64_t random_seed(void)
{
	uint64_t seed;

	arc4random_buf(&seed, sizeof seed);
	return seed;
}

static bool make_barrier(struct monitor *monitor, struct error *error)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .inner_map_fd = (__u32)monitor->control.descriptor);

	monitor->barrier = bpf_map_create(BPF_MAP_TYPE_ARRAY_OF_MAPS, "pktql_barrier", 4, 4, 1, &options);
	return monitor->barrier >= 0 || map_refused(-monitor->barrier, "a map of maps", error);
}

struct monitor *monitor_open(struct shares shares, struct error *error)
{
	struct monitor *monitor = calloc(1, sizeof *monitor);
	int cpu_count = libbpf_num_possible_cpus();

	if (!monitor || cpu_count < 0) {
		error_system(error, monitor ? -cpu_count : ENOMEM, "cannot count this host's CPUs");
		free(monitor);
		return NULL;
	}
	monitor->shares = shares;
	monitor->cpu_count = (size_t)cpu_count;
	monitor->barrier = -1;
	monitor->linker = linker_open(error);
	if (monitor->linker && array_create(&monitor->control, "pktql_control", sizeof(struct control), error) &&
	    ring_create(&monitor->ring, shares.ring, error) && make_barrier(monitor, error)) {
		control_of(monitor)->epoch[0] = clock_epoch();
		return monitor;
	}
	monitor_close(monitor);
	return NULL;
}

void monitor_close(struct monitor *monitor)
{
	if (!monitor)
		return;
	for (struct gate *gate = monitor->gates; gate < monitor->gates + monitor->gate_count; gate++) {
		close(gate->programs);
		close(gate->stub);
		close(gate->program);
	}
	for_each_table(monitor, resizable) {
		array_close(&resizable->table.array);
		array_close(&resizable->retired.array);
		free(resizable->slots);
		free(resizable->wishes);
		free(resizable->loads);
	}
	if (monitor->barrier >= 0)
		close(monitor->barrier);
	ring_close(&monitor->ring);
	array_close(&monitor->control);
	linker_close(monitor->linker);
	free(monitor);
}

static bool start_table(struct monitor *monitor, struct resizable *resizable, const struct table_spec *spec,
			uint32_t slots, struct error *error)
{
	size_t needed = monitor->table_bytes + sizing_even_bytes(spec->layout, slots, monitor->cpu_count);
	char figures[2][SIZE_TEXT_SIZE];

	if (needed > monitor->shares.tables)
		return error_set(error, ERROR_USAGE,
				 "on %zu CPUs the smallest kernel tables take %s, and --max-memory leaves them %s",
				 monitor->cpu_count, size_format(needed, figures[0]),
				 size_format(monitor->shares.tables, figures[1]));
	resizable->start_slots = slots;
	resizable->slots = calloc(monitor->cpu_count, sizeof *resizable->slots);
	resizable->wishes = calloc(monitor->cpu_count, sizeof *resizable->wishes);
	resizable->loads = calloc(monitor->cpu_count, sizeof *resizable->loads);
	if (!resizable->slots || !resizable->wishes || !resizable->loads)
		return error_no_memory(error);
	for (size_t cpu = 0; cpu < monitor->cpu_count; cpu++)
		resizable->slots[cpu] = slots;
	monitor->table_bytes = needed;
	return table_create(&resizable->table, spec, resizable->slots, error);
}

bool monitor_add(struct monitor *monitor, const struct lower *lower, const struct layouts *layouts, int64_t pane_length,
		 size_t room, struct error *error)
{
	size_t number = monitor->counter_count++;
	struct counter *counter = &monitor->counters[number];
	uint32_t slots[2];

	*counter = (struct counter){ lower, .layouts = layouts };
	sizing_start(lower, layouts, monitor->cpu_count, room, slots);
	for (size_t i = 0; i < layouts->count; i++) {
		struct table_spec spec = { &layouts->items[i], (uint32_t)(2 * number + i), pane_length,
					   monitor->cpu_count };

		if (!start_table(monitor, &counter->tables[i], &spec, slots[i], error))
			return false;
	}
	return true;
}

static int load_program(struct monitor *monitor, struct variant variant, struct error *error)
{
	struct counter_spec counters[COUNTER_LIMIT];
	struct program_spec spec = { variant, (uint32_t)(2 * monitor->cpu_count), counters, monitor->counter_count };
	int maps[MAP_LIMIT] = { [MAP_CONTROL] = monitor->control.descriptor, [MAP_RING] = monitor->ring.descriptor };
	int map_count = MAP_FIRST_TABLE, loaded = -1;
	struct arena arena = { 0 };
	struct program program;

	for (size_t i = 0; i < monitor->counter_count; i++) {
		const struct counter *counter = &monitor->counters[i];

		counters[i] =
			(struct counter_spec){ counter->lower, counter->layouts,
					       counter->tables[0].table.spec.pane_length, .first_map = map_count };
		for (size_t j = 0; j < counter->layouts->count; j++) {
			counters[i].slot_counts[j] = counter->tables[j].table.slot_count;
			maps[map_count++] = counter->tables[j].table.array.descriptor;
		}
	}
	if (program_emit(&arena, &spec, &program, error))
		loaded = linker_load(monitor->linker, &program, variant.xdp, maps, error);
	arena_free(&arena);
	return loaded;
}

static bool open_gate(const struct gate *gate, struct error *error)
{
	int code = bpf_map_update_elem(gate->programs, &(__u32){ 0 }, &gate->program, BPF_ANY);

	return !code || error_system(error, -code, "cannot start the BPF program");
}

int monitor_stub(struct monitor *monitor, struct variant variant, struct error *error)
{
	bool directed = false;

	for (size_t i = 0; i < monitor->counter_count; i++)
		directed |= lower_reads(monitor->counters[i].lower, PACKET_FIELD(direction));
	if (!directed)
		variant.direction = DIRECTION_UNKNOWN; /* one program then serves both, and is verified once */
	for (const struct gate *gate = monitor->gates; gate < monitor->gates + monitor->gate_count; gate++)
		if (gate->variant.xdp == variant.xdp && gate->variant.link == variant.link &&
		    gate->variant.direction == variant.direction)
			return gate->stub;

	struct gate gate = { variant, bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, "pktql_gate", 4, 4, 1, NULL), -1, -1 };

	if (gate.programs < 0) {
		map_refused(-gate.programs, "a program array", error);
		return -1;
	}
	gate.stub = linker_load_stub(gate.programs, variant.xdp, error);
	if (gate.stub >= 0)
		gate.program = load_program(monitor, variant, error);
	if (gate.program >= 0 && (!monitor->started || open_gate(&gate, error))) {
		monitor->gates[monitor->gate_count++] = gate;
		return gate.stub;
	}
	close(gate.programs);
	if (gate.stub >= 0)
		close(gate.stub);
	if (gate.program >= 0)
		close(gate.program);
	return -1;
}

int64_t monitor_now(const struct monitor *monitor)
{
	return clock_boot() + monitor_epoch(monitor);
}

int64_t monitor_epoch(const struct monitor *monitor)
{
	return control_of(monitor)->epoch[control_of(monitor)->half];
}

static void prime_half(struct monitor *monitor, unsigned half, int64_t epoch)
{
	int64_t now = clock_boot() + epoch;

	control_of(monitor)->epoch[half] = epoch;
	for_each_table(monitor, resizable) {
		table_prime(&resizable->table, half, now, random_seed());
		if (resizable->retired.array.bytes)
			table_prime(&resizable->retired, half, now, random_seed());
	}
}

bool monitor_start(struct monitor *monitor, struct error *error)
{
	prime_half(monitor, (unsigned)control_of(monitor)->half, clock_epoch());
	monitor->started = true;
	for (size_t i = 0; i < monitor->gate_count; i++)
		if (!open_gate(&monitor->gates[i], error))
			return false;
	return true;
}

/* Updating a map of maps returns only when every program that was running has finished. */
static bool wait_for_programs(const struct monitor *monitor, struct error *error)
{
	int code = bpf_map_update_elem(monitor->barrier, &(__u32){ 0 }, &monitor->control.descriptor, BPF_ANY);

	return !code || error_system(error, -code, "cannot wait for the BPF programs");
}

struct record_reader {
	struct ring_reader reader;
	struct monitor *monitor;
	struct receiver *receiver;
};

_Static_assert((int)RING_BATCH <= (int)PARTIAL_BATCH, "records go up as they are read");

static bool take_records(struct ring_reader *reader, const struct record *const *records, size_t count,
			 struct error *error)
{
	struct monitor *monitor = ((struct record_reader *)reader)->monitor;
	const struct counter *counter = &monitor->counters[records[0]->table / 2];

	monitor->spilling |= !counter->lower->single;
	return table_read_records(&counter->tables[records[0]->table % 2].table, records, count,
				  ((struct record_reader *)reader)->receiver, error);
}

bool monitor_read_ring(struct monitor *monitor, struct receiver *receiver, struct error *error)
{
	struct record_reader reader = { { take_records }, monitor, receiver };

	return ring_read(&monitor->ring, &reader.reader, error);
}

static bool drain_retired(struct monitor *monitor, struct resizable *resizable, unsigned half,
			  struct receiver *receiver, struct error *error)
{
	struct table *retired = &resizable->retired;

	if (!retired->array.bytes)
		return true;
	for (size_t cpu = 0; cpu < monitor->cpu_count; cpu++)
		resizable->loads[cpu].demand += table_demand(retired, cpu, half);

	/* A program that was in it at the switch may have seen either half as the live one. */
	bool good = table_read(retired, half, receiver, error) && table_read(retired, !half, receiver, error);

	monitor->table_bytes -= retired->array.size;
	array_close(&retired->array);
	return good;
}

static bool drain(struct monitor *monitor, unsigned half, struct receiver *receiver, struct error *error)
{
	if (!wait_for_programs(monitor, error) || !monitor_read_ring(monitor, receiver, error))
		return false;
	monitor->spilling = false;
	for_each_table(monitor, resizable) {
		for (size_t cpu = 0; cpu < monitor->cpu_count; cpu++)
			resizable->loads[cpu].demand = table_demand(&resizable->table, cpu, half);
		if (!drain_retired(monitor, resizable, half, receiver, error) ||
		    !table_read(&resizable->table, half, receiver, error))
			return false;
		table_clear(&resizable->table, half);
	}
	return true;
}

void monitor_stop(struct monitor *monitor)
{
	monitor->started = false;
	for (size_t i = 0; i < monitor->gate_count; i++)
		bpf_map_delete_elem(monitor->gates[i].programs, &(__u32){ 0 });
}

bool monitor_drain_stopped(struct monitor *monitor, struct receiver *receiver, struct error *error)
{
	return drain(monitor, (unsigned)control_of(monitor)->half, receiver, error);
}

/* A kernel that has no memory for a larger table is no failure: the old one serves on. */
static bool replace_table(struct monitor *monitor, struct resizable *resizable)
{
	struct table table;
	struct error ignored;

	for (size_t cpu = 0; cpu < monitor->cpu_count; cpu++)
		resizable->wishes[cpu] =
			sizing_wish(&resizable->loads[cpu], resizable->slots[cpu], resizable->start_slots);
	if (!sizing_fit(resizable->table.spec.layout, resizable->slots, resizable->wishes, monitor->cpu_count,
			monitor->shares.tables - monitor->table_bytes) ||
	    !table_create(&table, &resizable->table.spec, resizable->wishes, &ignored))
		return false;
	table_prime(&table, (unsigned)control_of(monitor)->half, monitor_now(monitor), random_seed());
	memcpy(resizable->slots, resizable->wishes, monitor->cpu_count * sizeof *resizable->slots);
	monitor->table_bytes += table.array.size;
	resizable->retired = resizable->table;
	resizable->table = table;
	return true;
}

static bool resize(struct monitor *monitor, struct error *error)
{
	bool replaced = false;

	for_each_table(monitor, resizable)
		replaced |= replace_table(monitor, resizable);
	for (struct gate *gate = monitor->gates; replaced && gate < monitor->gates + monitor->gate_count; gate++) {
		int program = load_program(monitor, gate->variant, error);

		if (program < 0)
			return false;
		close(gate->program);
		gate->program = program;
		if (!open_gate(gate, error))
			return false;
	}
	return true;
}

bool monitor_switch(struct monitor *monitor, int64_t epoch, struct receiver *receiver, struct error *error)
{
	struct control *control = control_of(monitor);
	unsigned half = (unsigned)control->half;

	prime_half(monitor, !half, epoch);
	__atomic_store_n(&control->half, !half, __ATOMIC_SEQ_CST);
	return drain(monitor, half, receiver, error) && resize(monitor, error);
}

int monitor_descriptor(const struct monitor *monitor)
{
	return monitor->ring.descriptor;
}

bool monitor_is_spilling(const struct monitor *monitor)
{
	return monitor->spilling;
}
