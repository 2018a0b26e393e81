#include "cql/exec/scheduler.h"

#include <sys/param.h>

#include "cql/exec/accuracy/quality.h"

_Static_assert(PART_FIRST_OP + NODE_LIMIT <= PART_LIMIT_OF_PIECES && (int)SCAN_LIMIT < (int)PART_FIRST_OP,
	       "each has a part of its own");

void scheduler_start(struct scheduler *scheduler, struct arena *arena, struct checkpoint *checkpoint)
{
	static const struct op_type *const types[] = {
		[NODE_LEAF] = &source_op,       [NODE_INPUT] = &source_op,  [NODE_MAP] = &map_op,
		[NODE_WINDOW] = &window_op,     [NODE_ROWS] = &rows_op,     [NODE_JOIN] = &join_op,
		[NODE_GROUP] = &group_op,       [NODE_RANK] = &rank_op,     [NODE_TAKE] = &take_op,
		[NODE_COUNT] = &count_op,       [NODE_STREAM] = &stream_op, [NODE_SAMPLE] = &sample_op,
		[NODE_SYNOPSIS] = &synopsis_op, [NODE_SPREAD] = &spread_op, [NODE_PROBE] = &probe_op,
		[NODE_FORECAST] = &forecast_op,
	};
	const struct circuit *circuit = scheduler->circuit = scheduler->plan->circuit;

	scheduler->live = scheduler->plan->options.live;
	scheduler->keeps = checkpoint;
	scheduler->now = SCHEDULER_UNBEGUN;
	scheduler->coverage.to = INT64_MAX;
	scheduler->coverage_count = scheduler->plan->leaf_count + circuit->estimator_count;
	scheduler->leaf_coverages = arena_new(arena, struct coverage, scheduler->coverage_count);
	for (size_t i = 0; i < scheduler->coverage_count; i++)
		scheduler->leaf_coverages[i].to = INT64_MAX;

	struct op **ops = arena_new(arena, struct op *, circuit->node_count);

	for (size_t i = 0; i < circuit->node_count; i++) {
		const struct node *node = circuit->nodes[i];
		struct op *op = ops[i] = arena_allocate(arena, types[node->kind]->size);

		*op = (struct op){ types[node->kind],
				   node,
				   scheduler,
				   .row = arena_new(arena, struct value, node->row.count),
				   .last_tick = INT64_MAX,
				   .derived = { 0, scheduler->seed, .budget = scheduler->budget },
				   .checkpoint = part_checkpoint(checkpoint, PART_FIRST_OP + i) };
		for (size_t zset = 0; zset < OP_ZSETS; zset++)
			op_set_up_zset(op, zset, 1, false);
		for (size_t side = 0; side < node->input_count; side++) {
			ops[node->inputs[side]->place]->parent = op;
			ops[node->inputs[side]->place]->side = side;
		}
	}
	scheduler->ops = ops;
	for_each_op(scheduler, op)
		if (op->type->start)
			op->type->start(op, arena);
	if (!buffer_resize(&scheduler->key, 256, scheduler->budget, scheduler->evaluation.error))
		longjmp(*arena->exhausted, 1);
}

void scheduler_free(struct scheduler *scheduler)
{
	if (!scheduler->ops)
		return;
	for_each_op(scheduler, op) {
		for (size_t zset = 0; zset < OP_ZSETS; zset++)
			hash_table_free(&op->zsets[zset].hash_table);
		hash_table_free(&op->derived);
		shelf_free(&op->shelf, scheduler->budget);
	}
	buffer_free(&scheduler->key, scheduler->budget);
}

size_t scheduler_memory(const struct scheduler *scheduler)
{
	size_t headroom = 0;

	for_each_op(scheduler, op)
		if (op->type == &group_op)
			headroom = MAX(headroom, group_headroom(op));
	return scheduler->budget->used + headroom;
}

/* Ticks those that hold an answer back, whatever the time. */
static bool settle(struct scheduler *scheduler, bool only_fixed)
{
	for_each_op(scheduler, op)
		if ((op->node->kind == NODE_GROUP || op->node->kind == NODE_RANK ||
		     (op->node->kind == NODE_SYNOPSIS && !op->node->window.pane)) &&
		    !op->node->grouping.merges && (op->node->fixed || !only_fixed) && !op->type->tick(op))
			return false;
	return true;
}

bool scheduler_settle_tables(struct scheduler *scheduler)
{
	return settle(scheduler, true);
}

int64_t scheduler_next_of(const struct op *op)
{
	int64_t next = op->type->next                             ? op->type->next(op)
		       : op->type->is_due && op->type->is_due(op) ? cadence_next(&op->node->cadence, op->scheduler->now)
								  : INT64_MAX;

	return next <= op->last_tick || op->node->kind != NODE_STREAM ? next : INT64_MAX;
}

int64_t scheduler_next_tick(const struct scheduler *scheduler)
{
	int64_t first = INT64_MAX;

	for_each_op(scheduler, op) {
		int64_t next = scheduler_next_of(op);

		first = MIN(first, next);
	}
	return first;
}

int64_t scheduler_first_waiting(const struct scheduler *scheduler)
{
	int64_t first = INT64_MAX;

	for_each_op(scheduler, op)
		if (op->type == &source_op)
			first = MIN(first, source_first_waiting(op));
	return first;
}

bool scheduler_move(struct scheduler *scheduler, int64_t now)
{
	scheduler->clock = scheduler->now = MAX(scheduler->now, now);
	for_each_op(scheduler, op)
		while (op->type == &source_op && source_first_waiting(op) <= scheduler->now)
			if (!source_release(op))
				return false;
	return true;
}

void scheduler_begin_tick(struct scheduler *scheduler, int64_t end)
{
	scheduler->now = end;
	scheduler->clock = end - 1;
}

/* A stream ends with its last tick. Windows slide on, for whatever they are joined to. */
static bool ticks_now(const struct op *op)
{
	int64_t now = op->scheduler->now;

	return cadence_next(&op->node->cadence, now - 1) == now &&
	       (now <= op->last_tick || op->node->kind != NODE_STREAM);
}

bool scheduler_tick(struct scheduler *scheduler)
{
	for_each_op(scheduler, op)
		if (op->type->expire && ticks_now(op) && !op->type->expire(op))
			return false;
	for_each_op(scheduler, op)
		if (op->type->tick && ticks_now(op) && !op->type->tick(op))
			return false;
	if (scheduler->plan->heading.graded)
		quality_forget_gaps(scheduler);
	return true;
}

int64_t scheduler_end(struct scheduler *scheduler, int64_t last)
{
	for_each_op(scheduler, op) {
		const struct node *node = op->node;
		int64_t pane = node->kind == NODE_LEAF ? node->window.pane : 0;

		op->last_tick = pane ? last - last % pane + pane : last + 1;
		for (size_t side = 0; side < node->input_count; side++)
			op->last_tick = MAX(op->last_tick, scheduler->ops[node->inputs[side]->place]->last_tick);
		if (op->type->tick && (node->kind != NODE_STREAM || node->mode != STREAM_MODE_PASS))
			op->last_tick = cadence_next(&node->cadence, op->last_tick - 1);
	}
	return scheduler_root(scheduler)->last_tick;
}

bool scheduler_answer(struct scheduler *scheduler, bool provisional)
{
	const struct traits *traits = &scheduler->circuit->traits;
	struct op *root = scheduler_root(scheduler);

	if (root->node->mode == STREAM_MODE_LAST)
		return settle(scheduler, false) &&
		       stream_answer(root, (struct tick){ traits->since, traits->until, .provisional = provisional });
	for_each_op(scheduler, op)
		if (!provisional && op->type == &count_op && !count_finish(op))
			return false;
	return true;
}

static uint64_t signature_of(const struct scheduler *scheduler)
{
	uint64_t signature = (uint64_t)scheduler->circuit->grain;

	for (size_t i = 0; i < scheduler->plan->input_count; i++)
		signature = signature * 31 +
			    (scheduler->plan->inputs[i].table ? scheduler->plan->inputs[i].table->hash : 0);
	for_each_op(scheduler, op) {
		signature = (signature * 31 + op->node->kind) * 31 + op->zsets->hash_table.word_count;
		for (size_t i = 0; i < op->node->row.count; i++)
			signature = signature * 31 + op->node->row.items[i]->type;
	}
	return signature;
}

static struct coverage *coverage_at(struct scheduler *scheduler, size_t which)
{
	return which ? &scheduler->leaf_coverages[which - 1] : &scheduler->coverage;
}

static bool save_op(struct op *op)
{
	for (size_t zset = 0; zset < OP_ZSETS; zset++)
		if (!keeping_save(&op->zsets[zset].keeping, op_checkpoint(op), PIECE_ZSET(zset),
				  &op->zsets[zset].hash_table, op_error(op)))
			return false;
	for (size_t i = 0; i < shelf_count(&op->shelf); i++) {
		struct shelved *pane = shelf_at(&op->shelf, i);

		if (!keeping_save(&pane->zset.keeping, op_checkpoint(op), pane->start, &pane->zset.hash_table,
				  op_error(op)))
			return false;
	}
	return true;
}

/* The header is a string of the signature, the times and every operator's marks, and then one for each
 * coverage. */
bool scheduler_save(struct scheduler *scheduler, struct checkpoint *checkpoint)
{
	struct error *error = scheduler->evaluation.error;
	struct op *root = scheduler_root(scheduler);
	int64_t start[] = { (int64_t)signature_of(scheduler), scheduler->now, scheduler->lead, scheduler->reached };

	key_begin(root);

	bool good = checkpoint->drop(checkpoint, PIECE_HEADER, error) &&
		    key_add_bytes(root, (const uint8_t *)start, sizeof start);

	for_each_op(scheduler, op)
		good = good && key_add_bytes(root, (const uint8_t *)op->marks, sizeof op->marks);
	good = good && checkpoint->append(checkpoint, PIECE_HEADER, scheduler->key.bytes, scheduler->key.size, error);
	for (size_t i = 0; good && i <= scheduler->coverage_count; i++)
		good = coverage_save(coverage_at(scheduler, i), checkpoint, PIECE_HEADER, error);
	for_each_op(scheduler, op)
		good = good && save_op(op);
	return good;
}

static bool restore_header(struct scheduler *scheduler, const uint8_t *bytes, size_t size)
{
	size_t which = scheduler->restored_strings++;
	int64_t start[4];

	if (which)
		return which <= scheduler->coverage_count + 1 &&
		       coverage_restore(coverage_at(scheduler, which - 1), bytes, size);
	if (size != sizeof start + scheduler->circuit->node_count * sizeof scheduler->ops[0]->marks)
		return false;
	memcpy(start, bytes, sizeof start);
	scheduler->clock = scheduler->now = start[1];
	scheduler->lead = start[2];
	scheduler->reached = start[3];
	for_each_op(scheduler, op)
		memcpy(op->marks, bytes + sizeof start + op->node->place * sizeof op->marks, sizeof op->marks);
	return (uint64_t)start[0] == signature_of(scheduler);
}

bool scheduler_restore(struct scheduler *scheduler, size_t part, int64_t piece, const uint8_t *bytes, size_t size)
{
	struct error *error = scheduler->evaluation.error;

	if (part == PART_SCHEDULER)
		return restore_header(scheduler, bytes, size) || checkpoint_refuse(error);
	if (!scheduler->restored_strings || part - PART_FIRST_OP >= scheduler->circuit->node_count)
		return checkpoint_refuse(error);

	struct op *op = scheduler->ops[part - PART_FIRST_OP];
	struct zset *zset = NULL;

	for (size_t i = 0; i < OP_ZSETS; i++)
		if (piece == PIECE_ZSET(i))
			zset = &op->zsets[i];
	if (!zset)
		zset = shelf_enter(&op->shelf, piece, op->zsets, error);
	return zset && zset_restore(zset, bytes, size, error);
}

bool scheduler_restored(struct scheduler *scheduler)
{
	if (scheduler->restored_strings != scheduler->coverage_count + 2)
		return checkpoint_refuse(scheduler->evaluation.error);
	for_each_op(scheduler, op) {
		for (size_t zset = 0; zset < OP_ZSETS; zset++)
			zset_restored(&op->zsets[zset]);
		for (size_t i = 0; i < shelf_count(&op->shelf); i++)
			zset_restored(&shelf_at(&op->shelf, i)->zset);
		if (op->type->relink && !op->type->relink(op))
			return false;
	}
	return true;
}
