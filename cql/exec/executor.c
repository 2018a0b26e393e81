#include "cql/exec/executor.h"

#include <stdlib.h>
#include <sys/param.h>

#include "cql/exec/executor_parts.h"
#include "cql/types/prefix_table.h"

static bool begin_leaf(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct branch *branch = (struct branch *)sink;
	struct machine *machine = machine_of(branch->pipeline, error);
	struct flaw flaw = { tick->start, tick->end, .quality = QUALITY_PARTIAL };

	if (!tick->end) /* plain rows were lost some time since the last advance */
		flaw = (struct flaw){ machine->now,
				      MAX(branch->pipeline->until, machine->now) + machine->circuit->grain,
				      .quality = QUALITY_PARTIAL };
	if (tick->quality >= QUALITY_PARTIAL)
		coverage_add(&machine->leaf_coverages[number_of(branch)], flaw);
	return true;
}

static bool take_leaf_row(struct sink *sink, const struct value *row, struct grade grade, struct error *error)
{
	struct branch *branch = (struct branch *)sink;
	struct op *op = grade.quality == QUALITY_OTHER ? branch->other : branch->op;
	int64_t weight = branch->op->node->weight ? row[branch->op->node->weight - 1].integer : 1;

	machine_of(branch->pipeline, error);
	if (!op || !weight)
		return true;
	if (op->parent->type == &synopsis_op)
		return synopsis_take(op->parent, upper_row_time(branch->upper), row, weight);
	if (branch->pipeline->plan->leaves[number_of(branch)].timed)
		return source_take(op, upper_row_time(branch->upper), row, weight);
	return op_emit(op, row, weight);
}

bool pipeline_open_branch(struct branch *branch, struct error *error)
{
	struct pipeline *pipeline = branch->pipeline;
	struct upper_options options = pipeline->options;

	options.sink = pipeline->plan->circuit ? &branch->sink : pipeline->sink;
	options.budget = has_own_budget(pipeline) ? &branch->budget : options.budget;
	options.keeper = options.keeper ? &branch->keeper.keeper : NULL;
	options.doubts = pipeline->plan->circuit ? &pipeline->machine.leaf_coverages[number_of(branch)].doubts : NULL;
	upper_close(branch->upper);
	branch->upper = upper_open(pipeline->plan, number_of(branch), &options, error);
	return branch->upper;
}

static void connect_machine(struct pipeline *pipeline)
{
	const struct upper_options *options = &pipeline->options;
	struct machine *machine = &pipeline->machine;

	*machine = (struct machine){ .plan = pipeline->plan,
				     .budget = options->budget,
				     .allowance = options->budget->limit,
				     .seed = options->seed,
				     .chance = { options->chance },
				     .sink = pipeline->sink,
				     .notices = options->notices,
				     .evaluation.error = pipeline->setup.error };
	machine_start(machine, &pipeline->arena, options->keeper);
	for (size_t i = 0; i < machine->circuit->node_count; i++) {
		const struct node *node = machine->circuit->nodes[i];

		if (node->kind == NODE_INPUT)
			arena_append(&pipeline->arena, pipeline->readers, pipeline->reader_count,
				     { machine->ops[i], node->source,
				       pipeline->plan->inputs[node->source].schema->change_log });
		else if (node->kind == NODE_LEAF)
			*(node->other ? &pipeline->branches[node->source].other
				      : &pipeline->branches[node->source].op) = machine->ops[i];
	}
}

static void set_up(struct compiler *compiler)
{
	struct pipeline *pipeline = (struct pipeline *)compiler;
	const struct plan *plan = pipeline->plan;
	struct branch *branches = arena_new(&pipeline->arena, struct branch, plan->leaf_count);

	for (size_t i = 0; i < plan->leaf_count; i++)
		branches[i] = (struct branch){ { begin_leaf, take_leaf_row, sink_skip_end },
					       pipeline,
					       .keeper = part_keeper(pipeline->options.keeper, PART_MACHINE + 1 + i) };
	pipeline->branches = branches;
	if (plan->heading.events) {
		const struct upper_options *options = &pipeline->options;

		pipeline->alarm = (struct alarm){
			.plan = plan, .next = options->sink, .notices = options->notices, .last_id = options->last_event
		};
		alarm_start(&pipeline->alarm, &pipeline->arena, options->budget, options->seed);
		pipeline->sink = &pipeline->alarm.sink;
	}
	if (plan->circuit)
		connect_machine(pipeline);
	if (has_own_budget(pipeline))
		pipeline_divide_memory(pipeline, PHASE_ANSWERING);
	for_each_branch(pipeline, branch)
		if (!pipeline_open_branch(branch, compiler->error))
			compiler_abandon(compiler);
	pipeline->alarm.coverage = plan->circuit ? &pipeline->machine.coverage : upper_coverage(branches->upper);
	pipeline->alarm.lead = &pipeline->machine.lead;
}

struct pipeline *pipeline_open(const struct plan *plan, const struct upper_options *options, struct error *error)
{
	struct pipeline *pipeline = calloc(1, sizeof *pipeline);

	if (!pipeline) {
		error_no_memory(error);
		return NULL;
	}
	pipeline->setup = (struct compiler){ .arena = &pipeline->arena, .error = error };
	pipeline->plan = plan;
	pipeline->options = *options;
	pipeline->grant = (struct grant){ options->budget->limit, options->budget->limit };
	throttle_start(&pipeline->throttle, plan, options->sink, options->budget);
	pipeline->sink = plan->every_rows || plan->every_time ? &pipeline->throttle.sink : options->sink;
	if (compiler_run(&pipeline->setup, set_up))
		return pipeline;
	pipeline_close(pipeline);
	return NULL;
}

void pipeline_close(struct pipeline *pipeline)
{
	if (!pipeline)
		return;
	for_each_branch(pipeline, branch)
		upper_close(branch->upper);
	machine_free(&pipeline->machine);
	throttle_free(&pipeline->throttle);
	alarm_free(&pipeline->alarm);
	arena_free(&pipeline->arena);
	free(pipeline);
}

/* Each upper half has one, and so have the machine and its view of each leaf. NULL past the last. */
static struct coverage *coverage_at(struct pipeline *pipeline, size_t which)
{
	size_t leaves = pipeline->plan->leaf_count;

	if (which < leaves)
		return upper_coverage(pipeline->branches[which].upper);
	if (!pipeline->plan->circuit || which > 2 * leaves)
		return NULL;
	return which == 2 * leaves ? &pipeline->machine.coverage : &pipeline->machine.leaf_coverages[which - leaves];
}

void pipeline_set_start(struct pipeline *pipeline, int64_t from)
{
	struct machine *machine = &pipeline->machine;

	for (size_t i = 0; coverage_at(pipeline, i); i++)
		coverage_at(pipeline, i)->from = from;
	if (pipeline->plan->circuit && machine->live)
		machine->clock = machine->now = from - from % machine->circuit->grain;
}

void pipeline_set_end(struct pipeline *pipeline, int64_t to)
{
	for (size_t i = 0; coverage_at(pipeline, i); i++)
		coverage_at(pipeline, i)->to = MAX(own_time(pipeline, to), pipeline->machine.reached);
}

/* Time that comes twice was watched the first time, and its window, which has rows, must still be answered. */
void pipeline_flaw(struct pipeline *pipeline, struct flaw flaw)
{
	flaw.from = own_time(pipeline, flaw.from);
	flaw.to = own_time(pipeline, flaw.to);
	if (flaw.unwatched && flaw.from < pipeline->machine.reached) {
		flaw.from = pipeline->machine.reached;
		if (flaw.to <= flaw.from)
			return;
	}
	for (size_t i = 0; coverage_at(pipeline, i); i++) {
		coverage_add(coverage_at(pipeline, i), flaw);
		if (pipeline->plan->recalls && !pipeline->plan->slide) /* only what they add up to matters */
			coverage_forget(coverage_at(pipeline, i), INT64_MAX);
	}
}

static void begin_taking(struct pipeline *pipeline)
{
	if (pipeline->phase != PHASE_TAKING)
		pipeline_divide_memory(pipeline, PHASE_TAKING);
}

bool pipeline_take(struct pipeline *pipeline, size_t scan, const struct partials *partials, struct error *error)
{
	size_t leaf = pipeline->plan->scans[scan].leaf;
	struct partials moved;

	begin_taking(pipeline);
	if (pipeline->machine.lead) {
		moved = *partials;
		for (size_t i = 0; i < moved.count; i++)
			moved.times[i] = own_time(pipeline, moved.times[i]);
		partials = &moved;
	}
	return upper_take(pipeline->branches[leaf].upper, scan - pipeline->plan->leaves[leaf].first_scan, partials,
			  error);
}

bool pipeline_lose(struct pipeline *pipeline, size_t scan, const struct loss *loss, struct error *error)
{
	size_t leaf = pipeline->plan->scans[scan].leaf;
	struct loss moved = *loss;

	begin_taking(pipeline);
	moved.first = own_time(pipeline, loss->first);
	moved.last = own_time(pipeline, loss->last);
	return upper_lose(pipeline->branches[leaf].upper, scan - pipeline->plan->leaves[leaf].first_scan, &moved,
			  error);
}

void pipeline_doubt(struct pipeline *pipeline, size_t scan, int64_t from, int64_t to, struct doubt doubt)
{
	upper_doubt(pipeline->branches[pipeline->plan->scans[scan].leaf].upper, own_time(pipeline, from),
		    own_time(pipeline, to), doubt);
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

bool pipeline_feed(struct pipeline *pipeline, size_t input, int64_t time, const struct value *row, struct error *error)
{
	const struct schema *schema = pipeline->plan->inputs[input].schema;

	machine_of(pipeline, error)->passing = schema->stored ? stored_grade(schema, row) : GRADE(QUALITY_EXACT);
	time = own_time(pipeline, time);
	for (size_t i = 0; i < pipeline->reader_count; i++) {
		const struct reader *reader = &pipeline->readers[i];

		if (reader->input == input &&
		    !(reader->logged ? source_take(reader->op, time, row + 2, *row[1].text.bytes == '-' ? -1 : 1)
				     : source_take(reader->op, time, row, 1)))
			return false;
	}
	return true;
}

bool pipeline_tables_read(struct pipeline *pipeline, struct error *error)
{
	machine_of(pipeline, error);
	for (size_t i = 0; i < pipeline->reader_count; i++) {
		const struct table_use *table = pipeline->plan->inputs[pipeline->readers[i].input].table;
		struct op *op = pipeline->readers[i].op;

		for (uint32_t row = 0; table && row < directory_count(table->directory); row++) {
			directory_row(table->directory, row, op->row);
			if (!source_take(op, 0, op->row, 1))
				return false;
		}
	}
	return !pipeline->plan->circuit || machine_settle_tables(machine_of(pipeline, error));
}

/* Only the state of a revised plan has this piece, and version 0.1.0 did not write it. */
#define PIECE_REVISION (PIECE_BAG(0) + PART_MACHINE)

static bool save_revision(struct pipeline *pipeline, struct error *error)
{
	static const uint8_t revision[] = { 1 };
	struct keeper *keeper = pipeline->options.keeper;

	if (!pipeline->plan->revised || pipeline->revision_saved)
		return true;
	pipeline->revision_saved = true;
	return keeper->drop(keeper, PIECE_REVISION, error) &&
	       keeper->append(keeper, PIECE_REVISION, revision, sizeof revision, error);
}

/* What was counted under the query's earlier meaning carries on, but no answer that rests on it is exact. */
static void mark_earlier_meaning(struct pipeline *pipeline)
{
	int64_t until = pipeline->plan->circuit ? pipeline->machine.now + pipeline->plan->circuit->grain : 0;

	for_each_branch(pipeline, branch)
		if (pipeline->plan->leaves[number_of(branch)].logical->window.slide)
			until = MAX(until, upper_next_tick(branch->upper));
	pipeline_flaw(pipeline, (struct flaw){ .from = 0, .to = until, .quality = QUALITY_PARTIAL });
	notices_say(pipeline->options.notices, "an earlier version of pktql gave this query another meaning; answers "
					       "that rest on what it counted are partial");
}

bool pipeline_save(struct pipeline *pipeline, struct error *error)
{
	if (!save_revision(pipeline, error))
		return false;
	for_each_branch(pipeline, branch)
		if (!upper_save(branch->upper, error))
			return false;
	return throttle_save(&pipeline->throttle, pipeline->options.keeper, error) &&
	       (!pipeline->plan->heading.events || alarm_save(&pipeline->alarm, pipeline->options.keeper, error)) &&
	       (!pipeline->plan->circuit || machine_save(machine_of(pipeline, error), pipeline->options.keeper));
}

bool pipeline_restore(struct pipeline *pipeline, int64_t piece, const uint8_t *bytes, size_t size, struct error *error)
{
	size_t part = piece_part(piece);
	bool of_leaf = part > PART_MACHINE && part <= pipeline->plan->leaf_count;

	if (piece == PIECE_REVISION) {
		pipeline->revision_saved = true;
		return true;
	}
	pipeline_divide_memory(pipeline, of_leaf ? PHASE_TAKING : PHASE_ANSWERING);
	piece -= (int64_t)part;
	if (part == PART_THROTTLE)
		return throttle_restore(&pipeline->throttle, piece, bytes, size, error);
	if (part == PART_ALARM && pipeline->plan->heading.events)
		return alarm_restore(&pipeline->alarm, piece, bytes, size, error);
	if (of_leaf)
		return upper_restore(pipeline->branches[part - 1].upper, piece, bytes, size, error);
	return pipeline->plan->circuit ? machine_restore(machine_of(pipeline, error), part, piece, bytes, size)
				       : keeper_refuse(error);
}

bool pipeline_restored(struct pipeline *pipeline, struct error *error)
{
	pipeline_divide_memory(pipeline, PHASE_ANSWERING);
	for_each_branch(pipeline, branch)
		if (!upper_restored(branch->upper, error))
			return false;
	if (pipeline->plan->circuit && !machine_restored(machine_of(pipeline, error)))
		return false;
	if (pipeline->plan->revised && !pipeline->revision_saved)
		mark_earlier_meaning(pipeline);
	return true;
}

bool pipeline_disown(struct keeper *keeper, struct error *error)
{
	return keeper->drop(keeper, PIECE_HEADER + PART_MACHINE, error) &&
	       keeper->drop(keeper, PIECE_HEADER + PART_MACHINE + 1, error);
}

bool pipeline_is_done(const struct pipeline *pipeline)
{
	return pipeline->plan->circuit ? pipeline->machine.done : upper_is_done(pipeline->branches->upper);
}

bool pipeline_was_inexact(const struct pipeline *pipeline)
{
	bool inexact = pipeline->machine.inexact;

	for_each_branch(pipeline, branch)
		inexact |= upper_was_inexact(branch->upper);
	return inexact;
}

uint64_t pipeline_bad_rows(const struct pipeline *pipeline)
{
	return pipeline->machine.bad_rows;
}

bool pipeline_left_out_gap(const struct pipeline *pipeline)
{
	return pipeline->gap.changed_answers;
}
