#include "cql/exec/executor.h"

#include <stdlib.h>
#include <sys/param.h>

#include "cql/exec/executor_parts.h"
#include "cql/types/prefix_table.h"

static bool begin_leaf(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct branch *branch = (struct branch *)sink;
	struct scheduler *scheduler = scheduler_of(branch->executor, error);
	struct gap gap = { tick->start, tick->end, .quality = QUALITY_PARTIAL };

	if (!tick->end) /* plain rows were lost some time since the last advance */
		gap = (struct gap){ scheduler->now,
				    MAX(branch->executor->until, scheduler->now) + scheduler->circuit->grain,
				    .quality = QUALITY_PARTIAL };
	if (tick->quality >= QUALITY_PARTIAL)
		coverage_add(&scheduler->leaf_coverages[number_of(branch)], gap);
	return true;
}

static bool take_leaf_row(struct sink *sink, const struct value *row, struct grade grade, struct error *error)
{
	struct branch *branch = (struct branch *)sink;
	struct op *op = grade.quality == QUALITY_OTHER ? branch->other : branch->op;
	int64_t weight = branch->op->node->weight ? row[branch->op->node->weight - 1].integer : 1;

	scheduler_of(branch->executor, error);
	if (!op || !weight)
		return true;
	if (op->parent->type == &synopsis_op)
		return synopsis_take(op->parent, upper_row_time(branch->upper), row, weight);
	if (branch->executor->plan->leaves[number_of(branch)].timed)
		return source_take(op, upper_row_time(branch->upper), row, weight);
	return op_emit(op, row, weight);
}

bool executor_open_branch(struct branch *branch, struct error *error)
{
	struct executor *executor = branch->executor;
	struct upper_options options = executor->options;

	options.sink = executor->plan->circuit ? &branch->sink : executor->sink;
	options.budget = has_own_budget(executor) ? &branch->budget : options.budget;
	options.checkpoint = options.checkpoint ? &branch->checkpoint.checkpoint : NULL;
	options.sample_errors =
		executor->plan->circuit ? &executor->scheduler.leaf_coverages[number_of(branch)].sample_errors : NULL;
	upper_close(branch->upper);
	branch->upper = upper_open(executor->plan, number_of(branch), &options, error);
	return branch->upper;
}

static void connect_scheduler(struct executor *executor)
{
	const struct upper_options *options = &executor->options;
	struct scheduler *scheduler = &executor->scheduler;

	*scheduler = (struct scheduler){ .plan = executor->plan,
					 .budget = options->budget,
					 .allowance = options->budget->limit,
					 .seed = options->seed,
					 .rng = { options->rng },
					 .sink = executor->sink,
					 .notices = options->notices,
					 .evaluation.error = executor->setup.error };
	scheduler_start(scheduler, &executor->arena, options->checkpoint);
	for (size_t i = 0; i < scheduler->circuit->node_count; i++) {
		const struct node *node = scheduler->circuit->nodes[i];

		if (node->kind == NODE_INPUT)
			arena_append(&executor->arena, executor->readers, executor->reader_count,
				     { scheduler->ops[i], node->source,
				       executor->plan->inputs[node->source].schema->change_log });
		else if (node->kind == NODE_LEAF)
			*(node->other ? &executor->branches[node->source].other
				      : &executor->branches[node->source].op) = scheduler->ops[i];
	}
}

static void set_up(struct compiler *compiler)
{
	struct executor *executor = (struct executor *)compiler;
	const struct plan *plan = executor->plan;
	struct branch *branches = arena_new(&executor->arena, struct branch, plan->leaf_count);

	for (size_t i = 0; i < plan->leaf_count; i++)
		branches[i] = (struct branch){ { begin_leaf, take_leaf_row, sink_skip_end },
					       executor,
					       .checkpoint = part_checkpoint(executor->options.checkpoint,
									     PART_SCHEDULER + 1 + i) };
	executor->branches = branches;
	if (plan->heading.events) {
		const struct upper_options *options = &executor->options;

		executor->alert_sink = (struct alert_sink){
			.plan = plan, .next = options->sink, .notices = options->notices, .last_id = options->last_event
		};
		alert_sink_start(&executor->alert_sink, &executor->arena, options->budget, options->seed);
		executor->sink = &executor->alert_sink.sink;
	}
	if (plan->circuit)
		connect_scheduler(executor);
	if (has_own_budget(executor))
		executor_divide_memory(executor, PHASE_ANSWERING);
	for_each_branch(executor, branch)
		if (!executor_open_branch(branch, compiler->error))
			compiler_abandon(compiler);
	executor->alert_sink.coverage = plan->circuit ? &executor->scheduler.coverage : upper_coverage(branches->upper);
	executor->alert_sink.lead = &executor->scheduler.lead;
}

struct executor *executor_open(const struct plan *plan, const struct upper_options *options, struct error *error)
{
	struct executor *executor = calloc(1, sizeof *executor);

	if (!executor) {
		error_no_memory(error);
		return NULL;
	}
	executor->setup = (struct compiler){ .arena = &executor->arena, .error = error };
	executor->plan = plan;
	executor->options = *options;
	executor->grant = (struct grant){ options->budget->limit, options->budget->limit };
	throttle_start(&executor->throttle, plan, options->sink, options->budget);
	executor->sink = plan->every_rows || plan->every_time ? &executor->throttle.sink : options->sink;
	if (compiler_run(&executor->setup, set_up))
		return executor;
	executor_close(executor);
	return NULL;
}

void executor_close(struct executor *executor)
{
	if (!executor)
		return;
	for_each_branch(executor, branch)
		upper_close(branch->upper);
	scheduler_free(&executor->scheduler);
	throttle_free(&executor->throttle);
	alert_sink_free(&executor->alert_sink);
	arena_free(&executor->arena);
	free(executor);
}

/* Each upper half has one, and so have the scheduler and its view of each leaf. NULL past the last. */
static struct coverage *coverage_at(struct executor *executor, size_t which)
{
	size_t leaves = executor->plan->leaf_count;

	if (which < leaves)
		return upper_coverage(executor->branches[which].upper);
	if (!executor->plan->circuit || which > 2 * leaves)
		return NULL;
	return which == 2 * leaves ? &executor->scheduler.coverage
				   : &executor->scheduler.leaf_coverages[which - leaves];
}

void executor_set_start(struct executor *executor, int64_t from)
{
	struct scheduler *scheduler = &executor->scheduler;

	for (size_t i = 0; coverage_at(executor, i); i++)
		coverage_at(executor, i)->from = from;
	if (executor->plan->circuit && scheduler->live)
		scheduler->clock = scheduler->now = from - from % scheduler->circuit->grain;
}

void executor_set_end(struct executor *executor, int64_t to)
{
	for (size_t i = 0; coverage_at(executor, i); i++)
		coverage_at(executor, i)->to = MAX(own_time(executor, to), executor->scheduler.reached);
}

/* Time that comes twice was watched the first time, and its window, which has rows, must still be answered. */
void executor_gap(struct executor *executor, struct gap gap)
{
	gap.from = own_time(executor, gap.from);
	gap.to = own_time(executor, gap.to);
	if (gap.unwatched && gap.from < executor->scheduler.reached) {
		gap.from = executor->scheduler.reached;
		if (gap.to <= gap.from)
			return;
	}
	for (size_t i = 0; coverage_at(executor, i); i++) {
		coverage_add(coverage_at(executor, i), gap);
		if (executor->plan->reads_history && !executor->plan->slide) /* only what they add up to matters */
			coverage_forget(coverage_at(executor, i), INT64_MAX);
	}
}

static void begin_taking(struct executor *executor)
{
	if (executor->phase != PHASE_TAKING)
		executor_divide_memory(executor, PHASE_TAKING);
}

bool executor_take(struct executor *executor, size_t scan, const struct partials *partials, struct error *error)
{
	size_t leaf = executor->plan->scans[scan].leaf;
	struct partials moved;

	begin_taking(executor);
	if (executor->scheduler.lead) {
		moved = *partials;
		for (size_t i = 0; i < moved.count; i++)
			moved.times[i] = own_time(executor, moved.times[i]);
		partials = &moved;
	}
	return upper_take(executor->branches[leaf].upper, scan - executor->plan->leaves[leaf].first_scan, partials,
			  error);
}

bool executor_lose(struct executor *executor, size_t scan, const struct loss *loss, struct error *error)
{
	size_t leaf = executor->plan->scans[scan].leaf;
	struct loss moved = *loss;

	begin_taking(executor);
	moved.first = own_time(executor, loss->first);
	moved.last = own_time(executor, loss->last);
	return upper_lose(executor->branches[leaf].upper, scan - executor->plan->leaves[leaf].first_scan, &moved,
			  error);
}

void executor_sample_error(struct executor *executor, size_t scan, int64_t from, int64_t to,
			   struct sample_error sample_error)
{
	upper_sample_error(executor->branches[executor->plan->scans[scan].leaf].upper, own_time(executor, from),
			   own_time(executor, to), sample_error);
}

static struct grade stored_grade(const struct schema *schema, const struct value *row)
{
	const struct value *extras = row + schema->count - STORED_EXTRAS, *name = &extras[STORED_QUALITY];
	struct grade grade = { .bounded = extras[STORED_ERROR].real > 0, .error = extras[STORED_ERROR].real };

	while (name->type && grade.quality < QUALITY_OTHER &&
	       strncmp(quality_name(grade.quality), name->text.bytes, 2) != 0)
		grade.quality++;
	return grade;
}

bool executor_feed(struct executor *executor, size_t input, int64_t time, const struct value *row, struct error *error)
{
	const struct schema *schema = executor->plan->inputs[input].schema;

	scheduler_of(executor, error)->passing = schema->stored ? stored_grade(schema, row) : GRADE(QUALITY_EXACT);
	time = own_time(executor, time);
	for (size_t i = 0; i < executor->reader_count; i++) {
		const struct reader *reader = &executor->readers[i];

		if (reader->input == input &&
		    !(reader->logged ? source_take(reader->op, time, row + 2, *row[1].text.bytes == '-' ? -1 : 1)
				     : source_take(reader->op, time, row, 1)))
			return false;
	}
	return true;
}

bool executor_push(struct executor *executor, size_t input, const struct row_batch *rows, struct error *error)
{
	struct value *row = calloc(rows->width + 1, sizeof *row);
	bool good = row || error_no_memory(error);

	for (size_t i = 0; good && i < rows->count; i++) {
		for (size_t column = 0; column < rows->width; column++)
			if (executor->plan->inputs[input].wanted[column])
				row[column] = vector_get(&rows->columns[column], i);
		good = executor_feed(executor, input, rows->times[i], row, error);
	}
	free(row);
	return good;
}

bool executor_tables_read(struct executor *executor, struct error *error)
{
	scheduler_of(executor, error);
	for (size_t i = 0; i < executor->reader_count; i++) {
		const struct table_use *table = executor->plan->inputs[executor->readers[i].input].table;
		struct op *op = executor->readers[i].op;

		for (uint32_t row = 0; table && row < prefix_table_count(table->prefix_table); row++) {
			prefix_table_row(table->prefix_table, row, op->row);
			if (!source_take(op, 0, op->row, 1))
				return false;
		}
	}
	return !executor->plan->circuit || scheduler_settle_tables(scheduler_of(executor, error));
}

/* Only the state of a revised plan has this piece, and version 0.1.0 did not write it. */
#define PIECE_REVISION (PIECE_ZSET(0) + PART_SCHEDULER)

static bool save_revision(struct executor *executor, struct error *error)
{
	static const uint8_t revision[] = { 1 };
	struct checkpoint *checkpoint = executor->options.checkpoint;

	if (!executor->plan->revised || executor->revision_saved)
		return true;
	executor->revision_saved = true;
	return checkpoint->drop(checkpoint, PIECE_REVISION, error) &&
	       checkpoint->append(checkpoint, PIECE_REVISION, revision, sizeof revision, error);
}

/* What was counted under the query's earlier meaning carries on, but no answer that rests on it is exact. */
static void mark_earlier_meaning(struct executor *executor)
{
	int64_t until = executor->plan->circuit ? executor->scheduler.now + executor->plan->circuit->grain : 0;

	for_each_branch(executor, branch)
		if (executor->plan->leaves[number_of(branch)].logical->window.slide)
			until = MAX(until, upper_next_tick(branch->upper));
	executor_gap(executor, (struct gap){ .from = 0, .to = until, .quality = QUALITY_PARTIAL });
	notices_say(executor->options.notices, "an earlier version of pktql gave this query another meaning; answers "
					       "that rest on what it counted are partial");
}

bool executor_save(struct executor *executor, struct error *error)
{
	if (!save_revision(executor, error))
		return false;
	for_each_branch(executor, branch)
		if (!upper_save(branch->upper, error))
			return false;
	return throttle_save(&executor->throttle, executor->options.checkpoint, error) &&
	       (!executor->plan->heading.events ||
		alert_sink_save(&executor->alert_sink, executor->options.checkpoint, error)) &&
	       (!executor->plan->circuit ||
		scheduler_save(scheduler_of(executor, error), executor->options.checkpoint));
}

bool executor_restore(struct executor *executor, int64_t piece, const uint8_t *bytes, size_t size, struct error *error)
{
	size_t part = piece_part(piece);
	bool of_leaf = part > PART_SCHEDULER && part <= executor->plan->leaf_count;

	if (piece == PIECE_REVISION) {
		executor->revision_saved = true;
		return true;
	}
	executor_divide_memory(executor, of_leaf ? PHASE_TAKING : PHASE_ANSWERING);
	piece -= (int64_t)part;
	if (part == PART_THROTTLE)
		return throttle_restore(&executor->throttle, piece, bytes, size, error);
	if (part == PART_ALERT_SINK && executor->plan->heading.events)
		return alert_sink_restore(&executor->alert_sink, piece, bytes, size, error);
	if (of_leaf)
		return upper_restore(executor->branches[part - 1].upper, piece, bytes, size, error);
	return executor->plan->circuit ? scheduler_restore(scheduler_of(executor, error), part, piece, bytes, size)
				       : checkpoint_refuse(error);
}

bool executor_restored(struct executor *executor, struct error *error)
{
	executor_divide_memory(executor, PHASE_ANSWERING);
	for_each_branch(executor, branch)
		if (!upper_restored(branch->upper, error))
			return false;
	if (executor->plan->circuit && !scheduler_restored(scheduler_of(executor, error)))
		return false;
	if (executor->plan->revised && !executor->revision_saved)
		mark_earlier_meaning(executor);
	return true;
}

bool executor_disown(struct checkpoint *checkpoint, struct error *error)
{
	return checkpoint->drop(checkpoint, PIECE_HEADER + PART_SCHEDULER, error) &&
	       checkpoint->drop(checkpoint, PIECE_HEADER + PART_SCHEDULER + 1, error);
}

bool executor_is_done(const struct executor *executor)
{
	return executor->plan->circuit ? executor->scheduler.done : upper_is_done(executor->branches->upper);
}

bool executor_was_inexact(const struct executor *executor)
{
	bool inexact = executor->scheduler.inexact;

	for_each_branch(executor, branch)
		inexact |= upper_was_inexact(branch->upper);
	return inexact;
}

uint64_t executor_bad_rows(const struct executor *executor)
{
	return executor->scheduler.bad_rows;
}

bool executor_left_out_gap(const struct executor *executor)
{
	return executor->gap.changed_answers;
}
