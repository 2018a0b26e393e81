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
static size_t leaves_memory(const struct executor *executor)
{
	size_t most = 0;

	for_each_branch(executor, branch)
		most = MAX(most, branch->upper ? upper_memory(branch->upper) : 0);
	return most * executor->plan->leaf_count;
}

/* Then the circuit grows only at a tick, and only by what it has room for. */
static bool takes_only_groups(const struct executor *executor)
{
	for_each_branch(executor, branch)
		if (!is_merged(branch))
			return false;
	return !executor->plan->input_count;
}

/* Between ticks the leaves may borrow what the circuit does not need, until they have half. */
static size_t leaves_part(const struct executor *executor)
{
	size_t all = executor->grant.allowance, part = all / LEAVES_SHARE;

	if (executor->phase != PHASE_TAKING || !takes_only_groups(executor))
		return part;
	return MAX(part, size_less(all, MAX(room_needed(&executor->scheduler, 0), all - all / 2)));
}

/* A leaf that holds more than its part keeps that until it has sent or evicted it. */
static void divide_circuit(struct executor *executor)
{
	struct grant grant = executor->grant;
	struct scheduler *scheduler = &executor->scheduler;
	size_t count = executor->plan->leaf_count, part = count ? leaves_part(executor) : 0;
	size_t leaves = MAX(part, leaves_memory(executor));

	scheduler->budget->limit = size_less(grant.limit, leaves);
	scheduler->allowance = MIN(grant.allowance - MIN(leaves, grant.allowance / 2), scheduler->budget->limit);
	for_each_branch(executor, branch) {
		if (branch->upper)
			upper_set_memory(branch->upper, part / count);
		branch->budget.limit = leaves / count;
	}
}

/* Plain rows are taken for as long as the budget has room, and so get no more than the allowance. All else may double
 * what is held, which lets a leaf whose allowance has been lowered evict, sort and answer. */
static void limit_lone_leaf(struct executor *executor)
{
	bool fills = executor->phase == PHASE_TAKING && executor->plan->leaves->logical->shape != SHAPE_GROUPS;
	size_t needed = leaves_memory(executor) * (fills ? 1 : 2);

	executor->options.budget->limit = MIN(MAX(executor->grant.allowance, needed), executor->grant.limit);
}

void executor_divide_memory(struct executor *executor, enum phase phase)
{
	executor->phase = phase;
	if (has_own_budget(executor))
		divide_circuit(executor);
	else if (executor->plan->options.live)
		limit_lone_leaf(executor);
}

/* What the rows that a leaf will send by `end` may take above it. */
static size_t wanted_by(const struct branch *branch, int64_t end)
{
	size_t rows = upper_rows_due(branch->upper, end);

	return rows ? rows * room_of_row(branch->op) : 0;
}

static size_t wanted_by_all(const struct executor *executor, int64_t end)
{
	size_t wanted = 0;

	for_each_branch(executor, branch)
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
	const struct budget *budget = branch->executor->scheduler.budget;
	size_t rows = upper_rows_due(branch->upper, end), unused = size_less(budget->limit, budget->used);

	if (!rows)
		return (struct demand){ 0 };

	struct room_group group = room_of_group(branch->op);

	return (struct demand){ rows, room_of_row(branch->op) - group.cost,
				group.cost ? cardinality_count(branch->upper, group.keys, unused / COUNTING_SHARE) : 0,
				group.cost };
}

/* Each leaf gets an equal part of the room, or what the others leave. */
static bool share_room(struct executor *executor, int64_t end, struct error *error)
{
	struct demand demands[LEAF_LIMIT];
	size_t all = 0, room;

	for_each_branch(executor, branch) {
		demands[number_of(branch)] = demand_of(branch, end);
		all += cost_of(demands[number_of(branch)]);
	}
	if (!room_make(&executor->scheduler, all, &room))
		return false;
	for_each_branch(executor, branch) {
		struct demand demand = demands[number_of(branch)];
		size_t own = cost_of(demand);
		size_t part = MAX(room / executor->plan->leaf_count, size_less(room, all - own));

		if (own > part && !upper_thin(branch->upper, rows_within(demand, part), error))
			return false;
		demand.rows = upper_rows_due(branch->upper, end);
		all -= own - cost_of(demand);
	}
	return true;
}

/* Groups are counted only if the rows would not fit with one each. */
bool executor_thin_leaves(struct executor *executor, int64_t end, struct error *error)
{
	size_t all = executor->scheduler.live ? wanted_by_all(executor, end) : 0;

	if (!all)
		return true;
	executor_divide_memory(executor, PHASE_ANSWERING);
	return all <= room_now(&executor->scheduler) || share_room(executor, end, error);
}

size_t executor_least_memory(const struct plan *plan)
{
	size_t least = 0;

	for (size_t i = 0; i < plan->leaf_count; i++)
		least = MAX(least, upper_least_memory(plan->leaves[i].logical));
	return plan->circuit ? least * plan->leaf_count * LEAVES_SHARE : least;
}

static size_t with_leaves(const struct executor *executor, size_t above)
{
	return above + MAX(above / (LEAVES_SHARE - 1) + LEAVES_SHARE, leaves_memory(executor));
}

/* What the circuit may yet need never takes it past its limit, nor what it only wants past its allowance. */
static size_t memory_below_alert_sink(const struct executor *executor)
{
	const struct scheduler *scheduler = &executor->scheduler;

	if (!has_own_budget(executor))
		return leaves_memory(executor);
	if (!executor->plan->leaf_count)
		return scheduler_memory(scheduler);

	size_t held = with_leaves(executor, scheduler_memory(scheduler));
	size_t needed = with_leaves(executor, room_promised(scheduler));
	size_t wanted = with_leaves(executor, room_needed(scheduler, wanted_by_all(executor, INT64_MAX)));

	return MAX(held, MAX(MIN(needed, executor->grant.limit), MIN(wanted, executor->grant.allowance)));
}

size_t executor_memory(const struct executor *executor)
{
	return memory_below_alert_sink(executor) + executor->alert_sink.own_budget.used;
}

/* An alert's groups come out of its grant, but never leave less than half of it for the query that resolves them. */
void executor_set_memory(struct executor *executor, struct grant grant)
{
	grant.limit -= MIN(executor->alert_sink.own_budget.used, grant.limit / 2);
	grant.allowance = MIN(grant.allowance, grant.limit);
	executor->grant = grant;
	if (!has_own_budget(executor))
		upper_set_memory(executor->branches->upper, grant.allowance);
	executor_divide_memory(executor, PHASE_TAKING);
}

size_t executor_bytes(const struct executor *executor)
{
	size_t bytes = executor->options.budget->used + executor->alert_sink.own_budget.used;

	for_each_branch(executor, branch)
		bytes += branch->budget.used;
	return bytes;
}
