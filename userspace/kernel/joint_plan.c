#include "userspace/kernel/joint_plan.h"

#include <string.h>
#include <sys/param.h>

/* Each threshold is stricter for joining than for staying, because a change costs a new program. */
enum {
	BUSY_PACKETS = 1 << 18, /* in struct counter's `packets`: a steady 36,000 a second */
	IDLE_PACKETS = BUSY_PACKETS / 64,
	FEW_ROWS = 256, /* so many more rows cost too little to matter */
	/* The most rows for each of a member's own keys. */
	ROWS_TO_STAY = 2,
	ROWS_IN_A_HALF = 4,
};

#define ROWS_TO_JOIN 1.5

static uint64_t keys_of(const struct counter *counter)
{
	uint64_t keys = 0;

	for (size_t i = 0; i < counter->table_count * counter->manifest->cpu_count; i++)
		keys += counter->loads[i].demand;
	return keys;
}

bool joint_rows_are_excessive(uint64_t rows, uint64_t keys)
{
	return rows > ROWS_TO_STAY * (keys + FEW_ROWS);
}

/* A sampled scan has a rate of its own, and one that reads `ts` would make all the members read the clock. */
static bool can_join(const struct joint_plan *plan, size_t which, bool staying)
{
	const struct joint_candidate *candidate = &plan->candidates[which];
	const struct scan_spec *scan_spec = candidate->request->scan_spec;

	return !(plan->joined >> which & 1) && candidate->counter->packets >= (staying ? IDLE_PACKETS : BUSY_PACKETS) &&
	       candidate->counter->apart_until <= plan->now && scan_spec->part_count && !scan_spec->each_packet &&
	       !scan_spec->fixed_size && !scan_spec_samples(scan_spec) && !scan_spec_reads(scan_spec, PACKET_FIELD(ts));
}

/* A scan with a shorter key than the host's reads a row for each of the host's keys. Those are known only for the
 * packets that the host takes. */
static bool suits_host(const struct joint_candidate *guest, const struct joint_candidate *host, bool staying)
{
	const struct scan_spec *own = guest->request->scan_spec, *hosts = host->request->scan_spec;
	uint64_t rows = keys_of(host->counter), keys = keys_of(guest->counter);

	if (guest->request->pane_length != host->request->pane_length)
		return false;
	for (size_t i = 0; i < own->part_count; i++)
		if (!scan_spec_has_part(hosts, own->parts[i]))
			return false;
	if (own->part_count == hosts->part_count)
		return true;
	return (term_is(hosts->filter, 1) || term_equal(hosts->filter, own->filter)) &&
	       (staying ? !joint_rows_are_excessive(rows, keys)
			: (double)rows <= ROWS_TO_JOIN * (double)keys + FEW_ROWS);
}

static bool add_totals(struct arena *arena, struct scan_spec *to, const struct scan_spec *from)
{
	for (size_t i = 0; i < from->total_count; i++)
		if (scan_spec_find_total(to, &from->totals[i]) == to->total_count)
			arena_append(arena, to->totals, to->total_count, from->totals[i]);
	return to->total_count <= CELL_LIMIT;
}

static void add_part(struct arena *arena, struct scan_spec *to, const struct term *part)
{
	if (!scan_spec_has_part(to, part))
		arena_append(arena, to->parts, to->part_count, part);
}

static const struct scan_spec *member_spec(const struct joint_plan *plan, const struct joint *joint, size_t member)
{
	return plan->candidates[joint->members[member]].request->scan_spec;
}

/* Makes the joint table's scan from its members'. False if that does not fit a slot. */
static bool combine(const struct joint_plan *plan, struct joint *joint)
{
	const struct scan_spec *host = member_spec(plan, joint, 0);
	struct scan_spec *all = &joint->scan_spec;

	*all = (struct scan_spec){ .filter = host->filter, .shed_above = SHED_NEVER };
	for (size_t i = 0; i < host->part_count; i++)
		add_part(plan->arena, all, host->parts[i]);
	for (size_t i = 0; i < joint->member_count; i++) {
		all->filter = term_binary(plan->arena, TERM_EITHER, all->filter, member_spec(plan, joint, i)->filter);
		if (all->filter->unsupported || !add_totals(plan->arena, all, member_spec(plan, joint, i)))
			return false;
	}
	for (size_t i = 0; i < joint->member_count; i++)
		if (!term_equal(member_spec(plan, joint, i)->filter, all->filter))
			add_part(plan->arena, all, member_spec(plan, joint, i)->filter);
	return scan_spec_key_fits(plan->arena, all);
}

/* The first that is taken becomes the host. */
static void offer(const struct joint_plan *plan, struct joint *joint, size_t which, bool staying)
{
	if (!can_join(plan, which, staying) || joint->member_count == JOINT_MEMBER_LIMIT ||
	    (joint->member_count && !suits_host(&plan->candidates[which], &plan->candidates[*joint->members], staying)))
		return;

	struct joint larger = *joint;

	larger.members[larger.member_count++] = which;
	if (combine(plan, &larger))
		*joint = larger;
}

static void add_joint(struct joint_plan *plan, const struct joint *joint)
{
	if (joint->member_count < 2)
		return;
	arena_append(plan->arena, plan->joints, plan->count, *joint);
	for (size_t i = 0; i < joint->member_count; i++)
		plan->joined |= UINT64_C(1) << joint->members[i];
}

void joint_plan_keep(struct joint_plan *plan, const struct joint_members *members)
{
	struct joint joint = { 0 };

	for (size_t i = 0; i < members->count; i++)
		for (size_t which = 0; which < plan->candidate_count; which++)
			if (plan->candidates[which].request->table_group == members->table_groups[i])
				offer(plan, &joint, which, true);
	add_joint(plan, &joint);
}

/* The longest keys make the best hosts, and of those the ones with no filter. */
static size_t host_rank(const struct joint_candidate *candidate)
{
	return 2 * candidate->request->scan_spec->part_count + term_is(candidate->request->scan_spec->filter, 1);
}

void joint_plan_choose(struct joint_plan *plan)
{
	size_t *order = arena_new(plan->arena, size_t, plan->candidate_count);

	for (size_t i = 0; i < plan->candidate_count; i++) {
		size_t place = i;

		for (; place && host_rank(&plan->candidates[order[place - 1]]) < host_rank(&plan->candidates[i]);
		     place--)
			order[place] = order[place - 1];
		order[place] = i;
	}
	for (size_t host = 0; host < plan->candidate_count; host++) {
		struct joint joint = { 0 };

		offer(plan, &joint, order[host], false);
		for (size_t guest = host + 1; joint.member_count && guest < plan->candidate_count; guest++)
			offer(plan, &joint, order[guest], false);
		add_joint(plan, &joint);
	}
}

size_t joint_plan_saving(const struct joint_plan *plan)
{
	return (size_t)__builtin_popcountll(plan->joined) - plan->count;
}

static uint64_t member_demand(const struct joint_plan *plan, const struct joint *joint, size_t member, size_t table,
			      size_t cpu)
{
	return counter_load(plan->candidates[joint->members[member]].counter, table, cpu)->demand;
}

uint64_t joint_demand(const struct joint_plan *plan, const struct joint *joint, size_t table, size_t cpu)
{
	uint64_t most = 0;

	for (size_t i = 0; i < joint->member_count; i++)
		most = MAX(most, member_demand(plan, joint, i, table, cpu));
	return most;
}

uint64_t joint_key_limit(const struct joint_plan *plan, const struct joint *joint, size_t table, size_t cpu)
{
	uint64_t all = 0, fewest = UINT64_MAX;

	for (size_t i = 0; i < joint->member_count; i++) {
		uint64_t demand = member_demand(plan, joint, i, table, cpu);

		all += demand;
		if (member_spec(plan, joint, i)->part_count < member_spec(plan, joint, 0)->part_count)
			fewest = MIN(fewest, demand);
	}
	return ROWS_IN_A_HALF * (MIN(all, fewest) + FEW_ROWS);
}
