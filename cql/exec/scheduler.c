#include "cql/exec/scheduler.h"

#include <sys/param.h>

#include "cql/exec/accuracy/quality.h"

_Static_assert(PART_FIRST_OP + NODE_LIMIT <= PART_LIMIT_OF_PIECES && (int)SCAN_LIMIT < (int)PART_FIRST_OP,
	       "each has a part of its own");

void machine_start(struct machine *machine, struct arena *arena, struct keeper *keeper)
{
	static const struct op_type *const types[] = {
		[NODE_LEAF] = &source_op,       [NODE_INPUT] = &source_op,  [NODE_MAP] = &map_op,
		[NODE_WINDOW] = &window_op,     [NODE_ROWS] = &rows_op,     [NODE_JOIN] = &join_op,
		[NODE_GROUP] = &group_op,       [NODE_RANK] = &rank_op,     [NODE_TAKE] = &take_op,
		[NODE_COUNT] = &count_op,       [NODE_STREAM] = &stream_op, [NODE_SAMPLE] = &sample_op,
		[NODE_SYNOPSIS] = &synopsis_op, [NODE_SPREAD] = &spread_op, [NODE_PROBE] = &probe_op,
		[NODE_FORECAST] = &forecast_op,
	};
	const struct circuit *circuit = machine->circuit = machine->plan->circuit;

	machine->live = machine->plan->options.live;
	machine->keeps = keeper;
	machine->now = MACHINE_UNBEGUN;
	machine->coverage.to = INT64_MAX;
	machine->coverage_count = machine->plan->leaf_count + circuit->estimator_count;
	machine->leaf_coverages = arena_new(arena, struct coverage, machine->coverage_count);
	for (size_t i = 0; i < machine->coverage_count; i++)
		machine->leaf_coverages[i].to = INT64_MAX;

	struct op **ops = arena_new(arena, struct op *, circuit->node_count);

	for (size_t i = 0; i < circuit->node_count; i++) {
		const struct node *node = circuit->nodes[i];
		struct op *op = ops[i] = arena_allocate(arena, types[node->kind]->size);

		*op = (struct op){ types[node->kind],
				   node,
				   machine,
				   .row = arena_new(arena, struct value, node->row.count),
				   .last_tick = INT64_MAX,
				   .derived = { 0, machine->seed, .budget = machine->budget },
				   .keeper = part_keeper(keeper, PART_FIRST_OP + i) };
		for (size_t bag = 0; bag < OP_BAGS; bag++)
			op_set_up_bag(op, bag, 1, false);
		for (size_t side = 0; side < node->input_count; side++) {
			ops[node->inputs[side]->place]->parent = op;
			ops[node->inputs[side]->place]->side = side;
		}
	}
	machine->ops = ops;
	for_each_op(machine, op)
		if (op->type->start)
			op->type->start(op, arena);
	if (!buffer_resize(&machine->key, 256, machine->budget, machine->evaluation.error))
		longjmp(*arena->exhausted, 1);
}

void machine_free(struct machine *machine)
{
	if (!machine->ops)
		return;
	for_each_op(machine, op) {
		for (size_t bag = 0; bag < OP_BAGS; bag++)
			tally_free(&op->bags[bag].tally);
		tally_free(&op->derived);
		shelf_free(&op->shelf, machine->budget);
	}
	buffer_free(&machine->key, machine->budget);
}

size_t machine_memory(const struct machine *machine)
{
	size_t headroom = 0;

	for_each_op(machine, op)
		if (op->type == &group_op)
			headroom = MAX(headroom, group_headroom(op));
	return machine->budget->used + headroom;
}

/* Ticks those that hold an answer back, whatever the time. */
static bool settle(struct machine *machine, bool only_fixed)
{
	for_each_op(machine, op)
		if ((op->node->kind == NODE_GROUP || op->node->kind == NODE_RANK ||
		     (op->node->kind == NODE_SYNOPSIS && !op->node->window.pane)) &&
		    !op->node->grouping.merges && (op->node->fixed || !only_fixed) && !op->type->tick(op))
			return false;
	return true;
}

bool machine_settle_tables(struct machine *machine)
{
	return settle(machine, true);
}

int64_t machine_next_of(const struct op *op)
{
	int64_t next = op->type->next                             ? op->type->next(op)
		       : op->type->is_due && op->type->is_due(op) ? cadence_next(&op->node->cadence, op->machine->now)
								  : INT64_MAX;

	return next <= op->last_tick || op->node->kind != NODE_STREAM ? next : INT64_MAX;
}

int64_t machine_next_tick(const struct machine *machine)
{
	int64_t first = INT64_MAX;

	for_each_op(machine, op) {
		int64_t next = machine_next_of(op);

		first = MIN(first, next);
	}
	return first;
}

int64_t machine_first_waiting(const struct machine *machine)
{
	int64_t first = INT64_MAX;

	for_each_op(machine, op)
		if (op->type == &source_op)
			first = MIN(first, source_first_waiting(op));
	return first;
}

bool machine_move(struct machine *machine, int64_t now)
{
	machine->clock = machine->now = MAX(machine->now, now);
	for_each_op(machine, op)
		while (op->type == &source_op && source_first_waiting(op) <= machine->now)
			if (!source_release(op))
				return false;
	return true;
}

void machine_begin_tick(struct machine *machine, int64_t end)
{
	machine->now = end;
	machine->clock = end - 1;
}

/* A stream ends with its last tick. Windows slide on, for whatever they are joined to. */
static bool ticks_now(const struct op *op)
{
	int64_t now = op->machine->now;

	return cadence_next(&op->node->cadence, now - 1) == now &&
	       (now <= op->last_tick || op->node->kind != NODE_STREAM);
}

bool machine_tick(struct machine *machine)
{
	for_each_op(machine, op)
		if (op->type->expire && ticks_now(op) && !op->type->expire(op))
			return false;
	for_each_op(machine, op)
		if (op->type->tick && ticks_now(op) && !op->type->tick(op))
			return false;
	if (machine->plan->heading.graded)
		quality_forget_flaws(machine);
	return true;
}

int64_t machine_end(struct machine *machine, int64_t last)
{
	for_each_op(machine, op) {
		const struct node *node = op->node;
		int64_t pane = node->kind == NODE_LEAF ? node->window.pane : 0;

		op->last_tick = pane ? last - last % pane + pane : last + 1;
		for (size_t side = 0; side < node->input_count; side++)
			op->last_tick = MAX(op->last_tick, machine->ops[node->inputs[side]->place]->last_tick);
		if (op->type->tick && (node->kind != NODE_STREAM || node->mode != STREAM_MODE_PASS))
			op->last_tick = cadence_next(&node->cadence, op->last_tick - 1);
	}
	return machine_root(machine)->last_tick;
}

bool machine_answer(struct machine *machine, bool provisional)
{
	const struct traits *traits = &machine->circuit->traits;
	struct op *root = machine_root(machine);

	if (root->node->mode == STREAM_MODE_LAST)
		return settle(machine, false) &&
		       stream_answer(root, (struct tick){ traits->since, traits->until, .provisional = provisional });
	for_each_op(machine, op)
		if (!provisional && op->type == &count_op && !count_finish(op))
			return false;
	return true;
}

static uint64_t signature_of(const struct machine *machine)
{
	uint64_t signature = (uint64_t)machine->circuit->grain;

	for (size_t i = 0; i < machine->plan->input_count; i++)
		signature =
			signature * 31 + (machine->plan->inputs[i].table ? machine->plan->inputs[i].table->hash : 0);
	for_each_op(machine, op) {
		signature = (signature * 31 + op->node->kind) * 31 + op->bags->tally.word_count;
		for (size_t i = 0; i < op->node->row.count; i++)
			signature = signature * 31 + op->node->row.items[i]->type;
	}
	return signature;
}

static struct coverage *coverage_at(struct machine *machine, size_t which)
{
	return which ? &machine->leaf_coverages[which - 1] : &machine->coverage;
}

static bool save_op(struct op *op)
{
	for (size_t bag = 0; bag < OP_BAGS; bag++)
		if (!keeping_save(&op->bags[bag].keeping, op_keeper(op), PIECE_BAG(bag), &op->bags[bag].tally,
				  op_error(op)))
			return false;
	for (size_t i = 0; i < shelf_count(&op->shelf); i++) {
		struct shelved *pane = shelf_at(&op->shelf, i);

		if (!keeping_save(&pane->bag.keeping, op_keeper(op), pane->start, &pane->bag.tally, op_error(op)))
			return false;
	}
	return true;
}

/* The header is a string of the signature, the times and every operator's marks, and then one for each
 * coverage. */
bool machine_save(struct machine *machine, struct keeper *keeper)
{
	struct error *error = machine->evaluation.error;
	struct op *root = machine_root(machine);
	int64_t start[] = { (int64_t)signature_of(machine), machine->now, machine->lead, machine->reached };

	key_begin(root);

	bool good =
		keeper->drop(keeper, PIECE_HEADER, error) && key_add_bytes(root, (const uint8_t *)start, sizeof start);

	for_each_op(machine, op)
		good = good && key_add_bytes(root, (const uint8_t *)op->marks, sizeof op->marks);
	good = good && keeper->append(keeper, PIECE_HEADER, machine->key.bytes, machine->key.size, error);
	for (size_t i = 0; good && i <= machine->coverage_count; i++)
		good = coverage_save(coverage_at(machine, i), keeper, PIECE_HEADER, error);
	for_each_op(machine, op)
		good = good && save_op(op);
	return good;
}

static bool restore_header(struct machine *machine, const uint8_t *bytes, size_t size)
{
	size_t which = machine->restored_strings++;
	int64_t start[4];

	if (which)
		return which <= machine->coverage_count + 1 &&
		       coverage_restore(coverage_at(machine, which - 1), bytes, size);
	if (size != sizeof start + machine->circuit->node_count * sizeof machine->ops[0]->marks)
		return false;
	memcpy(start, bytes, sizeof start);
	machine->clock = machine->now = start[1];
	machine->lead = start[2];
	machine->reached = start[3];
	for_each_op(machine, op)
		memcpy(op->marks, bytes + sizeof start + op->node->place * sizeof op->marks, sizeof op->marks);
	return (uint64_t)start[0] == signature_of(machine);
}

bool machine_restore(struct machine *machine, size_t part, int64_t piece, const uint8_t *bytes, size_t size)
{
	struct error *error = machine->evaluation.error;

	if (part == PART_MACHINE)
		return restore_header(machine, bytes, size) || keeper_refuse(error);
	if (!machine->restored_strings || part - PART_FIRST_OP >= machine->circuit->node_count)
		return keeper_refuse(error);

	struct op *op = machine->ops[part - PART_FIRST_OP];
	struct bag *bag = NULL;

	for (size_t i = 0; i < OP_BAGS; i++)
		if (piece == PIECE_BAG(i))
			bag = &op->bags[i];
	if (!bag)
		bag = shelf_enter(&op->shelf, piece, op->bags, error);
	return bag && bag_restore(bag, bytes, size, error);
}

bool machine_restored(struct machine *machine)
{
	if (machine->restored_strings != machine->coverage_count + 2)
		return keeper_refuse(machine->evaluation.error);
	for_each_op(machine, op) {
		for (size_t bag = 0; bag < OP_BAGS; bag++)
			bag_restored(&op->bags[bag]);
		for (size_t i = 0; i < shelf_count(&op->shelf); i++)
			bag_restored(&shelf_at(&op->shelf, i)->bag);
		if (op->type->relink && !op->type->relink(op))
			return false;
	}
	return true;
}
