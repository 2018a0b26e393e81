/* Shares a live query's memory between its circuit and its leaves. */
#include <sys/param.h>

#include "cql/exec/executor_parts.h"
#include "cql/exec/memory/admission.h"
#include "cql/exec/memory/cardinality.h"
#include "cql/types/byte_size.h"

/* A live circuit leaves its leaves a quarter of the memory. They can evict, and do if what they send might not fit
 * above. */
enum { LEAVES_SHARE = 4 };
enum { COUNTING_SHARE = 32 }; /* of what the circuit has free, for counting the groups that rows will make */

/* The leaves have equal parts, so the fullest decides. */
static size_t leaves_memory(const struct pipeline *pipeline)
{
	size_t most = 0;

	for_each_branch(pipeline, branch)
		most = MAX(most, branch->upper ? upper_memory(branch->upper) : 0);
	return most * pipeline->plan->leaf_count;
}

/* Then the circuit grows only at a tick, and only by what it has room for. */
static bool takes_only_groups(const struct pipeline *pipeline)
{
	for_each_branch(pipeline, branch)
		if (!is_merged(branch))
			return false;
	return !pipeline->plan->input_count;
}

/* Between ticks the leaves may borrow what the circuit does not need, until they have half. */
static size_t leaves_part(const struct pipeline *pipeline)
{
	size_t all = pipeline->grant.allowance, part = all / LEAVES_SHARE;

	if (pipeline->phase != PHASE_TAKING || !takes_only_groups(pipeline))
		return part;
	return MAX(part, size_less(all, MAX(room_needed(&pipeline->machine, 0), all - all / 2)));
}

/* A leaf that holds more than its part keeps that until it has sent or evicted it. */
static void divide_circuit(struct pipeline *pipeline)
{
	struct grant grant = pipeline->grant;
	struct machine *machine = &pipeline->machine;
	size_t count = pipeline->plan->leaf_count, part = count ? leaves_part(pipeline) : 0;
	size_t leaves = MAX(part, leaves_memory(pipeline));

	machine->budget->limit = size_less(grant.limit, leaves);
	machine->allowance = MIN(grant.allowance - MIN(leaves, grant.allowance / 2), machine->budget->limit);
	for_each_branch(pipeline, branch) {
		if (branch->upper)
			upper_set_memory(branch->upper, part / count);
		branch->budget.limit = leaves / count;
	}
}

/* Plain rows are taken for as long as the budget has room, and so get no more than the allowance. All else may double
 * what is held, which lets a leaf whose allowance has been lowered evict, sort and answer. */
static void limit_lone_leaf(struct pipeline *pipeline)
{
	bool fills = pipeline->phase == PHASE_TAKING && pipeline->plan->leaves->logical->shape != SHAPE_GROUPS;
	size_t needed = leaves_memory(pipeline) * (fills ? 1 : 2);

	pipeline->options.budget->limit = MIN(MAX(pipeline->grant.allowance, needed), pipeline->grant.limit);
}

void pipeline_divide_memory(struct pipeline *pipeline, enum phase phase)
{
	pipeline->phase = phase;
	if (has_own_budget(pipeline))
		divide_circuit(pipeline);
	else if (pipeline->plan->options.live)
		limit_lone_leaf(pipeline);
}

/* What the rows that a leaf will send by `end` may take above it. */
static size_t wanted_by(const struct branch *branch, int64_t end)
{
	size_t rows = upper_rows_due(branch->upper, end);

	return rows ? rows * room_of_row(branch->op) : 0;
}

static size_t wanted_by_all(const struct pipeline *pipeline, int64_t end)
{
	size_t wanted = 0;

	for_each_branch(pipeline, branch)
		wanted += wanted_by(branch, end);
	return wanted;
}

/* What a leaf's rows take above it: so much each, and more for each of the groups that they make there. */
struct demand {
	size_t rows, row_cost;
	size_t groups, group_cost;
};

static size_t cost_of(struct demand demand)
{
	return demand.rows * demand.row_cost + MIN(demand.groups, demand.rows) * demand.group_cost;
}

static size_t rows_within(struct demand demand, size_t room)
{
	size_t for_groups = MIN(demand.groups, demand.rows) * demand.group_cost;

	return MAX(room / (demand.row_cost + demand.group_cost), size_less(room, for_groups) / demand.row_cost);
}

/* A flood's many rows often make few groups, as when its sources are counted for each target. */
static struct demand demand_of(const struct branch *branch, int64_t end)
{
	const struct budget *budget = branch->pipeline->machine.budget;
	size_t rows = upper_rows_due(branch->upper, end), unused = size_less(budget->limit, budget->used);

	if (!rows)
		return (struct demand){ 0 };

	struct room_group group = room_of_group(branch->op);

	return (struct demand){ rows, room_of_row(branch->op) - group.cost,
				group.cost ? variety_count(branch->upper, group.keys, unused / COUNTING_SHARE) : 0,
				group.cost };
}

/* Each leaf gets an equal part of the room, or what the others leave. */
static bool share_room(struct pipeline *pipeline, int64_t end, struct error *error)
{
	struct demand demands[LEAF_LIMIT];
	size_t all = 0, room;

	for_each_branch(pipeline, branch) {
		demands[number_of(branch)] = demand_of(branch, end);
		all += cost_of(demands[number_of(branch)]);
	}
	if (!room_make(&pipeline->machine, all, &room))
		return false;
	for_each_branch(pipeline, branch) {
		struct demand demand = demands[number_of(branch)];
		size_t own = cost_of(demand);
		size_t part = MAX(room / pipeline->plan->leaf_count, size_less(room, all - own));

		if (own > part && !upper_thin(branch->upper, rows_within(demand, part), error))
			return false;
		demand.rows = upper_rows_due(branch->upper, end);
		all -= own - cost_of(demand);
	}
	return true;
}

/* Groups are counted only if the rows would not fit with one each. */
bool pipeline_thin_leaves(struct pipeline *pipeline, int64_t end, struct error *error)
{
	size_t all = pipeline->machine.live ? wanted_by_all(pipeline, end) : 0;

	if (!all)
		return true;
	pipeline_divide_memory(pipeline, PHASE_ANSWERING);
	return all <= room_now(&pipeline->machine) || share_room(pipeline, end, error);
}

size_t pipeline_least_memory(const struct plan *plan)
{
	size_t least = 0;

	for (size_t i = 0; i < plan->leaf_count; i++)
		least = MAX(least, upper_least_memory(plan->leaves[i].logical));
	return plan->circuit ? least * plan->leaf_count * LEAVES_SHARE : least;
}

static size_t with_leaves(const struct pipeline *pipeline, size_t above)
{
	return above + MAX(above / (LEAVES_SHARE - 1) + LEAVES_SHARE, leaves_memory(pipeline));
}

/* What the circuit may yet need never takes it past its limit, nor what it only wants past its allowance. */
static size_t memory_below_alarm(const struct pipeline *pipeline)
{
	const struct machine *machine = &pipeline->machine;

	if (!has_own_budget(pipeline))
		return leaves_memory(pipeline);
	if (!pipeline->plan->leaf_count)
		return machine_memory(machine);

	size_t held = with_leaves(pipeline, machine_memory(machine));
	size_t needed = with_leaves(pipeline, room_promised(machine));
	size_t wanted = with_leaves(pipeline, room_needed(machine, wanted_by_all(pipeline, INT64_MAX)));

	return MAX(held, MAX(MIN(needed, pipeline->grant.limit), MIN(wanted, pipeline->grant.allowance)));
}

size_t pipeline_memory(const struct pipeline *pipeline)
{
	return memory_below_alarm(pipeline) + pipeline->alarm.own_budget.used;
}

/* An alert's groups come out of its grant, but never leave less than half of it for the query that resolves them. */
void pipeline_set_memory(struct pipeline *pipeline, struct grant grant)
{
	grant.limit -= MIN(pipeline->alarm.own_budget.used, grant.limit / 2);
	grant.allowance = MIN(grant.allowance, grant.limit);
	pipeline->grant = grant;
	if (!has_own_budget(pipeline))
		upper_set_memory(pipeline->branches->upper, grant.allowance);
	pipeline_divide_memory(pipeline, PHASE_TAKING);
}

size_t pipeline_bytes(const struct pipeline *pipeline)
{
	size_t bytes = pipeline->options.budget->used + pipeline->alarm.own_budget.used;

	for_each_branch(pipeline, branch)
		bytes += branch->budget.used;
	return bytes;
}
