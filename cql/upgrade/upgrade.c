/* Converts what a query has beside its operators' rows: its time, what was watched, its throttle and its alert. */
#include <math.h>

#include "cql/upgrade/conversion.h"

enum { MOST_ATTEMPTS = 2000 };

/* Reads the 64-bit words of a string. */
struct word_reader {
	struct conversion *conversion;
	struct hash_table_key rest;
};

static struct word_reader read_string(struct conversion *conversion, size_t part, size_t which)
{
	return (struct word_reader){ .conversion = conversion,
				     .rest = old_string(conversion->old, PIECE_HEADER + (int64_t)part, which) };
}

static int64_t read_word(struct word_reader *reader)
{
	int64_t word;

	conversion_check(reader->conversion, reader->rest.size >= sizeof word);
	memcpy(&word, reader->rest.bytes, sizeof word);
	reader->rest.bytes += sizeof word;
	reader->rest.size -= sizeof word;
	return word;
}

static size_t read_up_to(struct word_reader *reader, size_t most)
{
	uint64_t word = (uint64_t)read_word(reader);

	conversion_check(reader->conversion, word <= most);
	return word;
}

static void read_sample_error(struct word_reader *reader, struct sample_error *error)
{
	double *const parts[] = { &error->count, &error->sum, &error->slack, &error->stored };

	for (size_t i = 0; i < LENGTH(parts); i++)
		*parts[i] = value_integer(TYPE_FLOAT, read_word(reader)).real;
}

static void read_coverage(struct word_reader reader, struct coverage *coverage)
{
	struct sample_errors *errors = &coverage->sample_errors;

	coverage->from = read_word(&reader);
	coverage->past_quality = (enum quality)read_up_to(&reader, QUALITY_OTHER);
	coverage->past_unwatched = read_word(&reader);
	coverage->gap_count = read_up_to(&reader, GAP_LIMIT);
	for (size_t i = 0; i < coverage->gap_count; i++) {
		coverage->gaps[i].from = read_word(&reader);
		coverage->gaps[i].to = read_word(&reader);
		coverage->gaps[i].quality = (enum quality)read_up_to(&reader, QUALITY_OTHER);
		coverage->gaps[i].unwatched = read_word(&reader);
	}
	read_sample_error(&reader, &errors->past);
	errors->count = read_up_to(&reader, SAMPLE_ERROR_LIMIT);
	for (struct sample_error_span *span = errors->items; span < errors->items + errors->count; span++) {
		span->from = read_word(&reader);
		span->to = read_word(&reader);
		read_sample_error(&reader, &span->sample_error);
	}
}

static bool had_circuit(const struct conversion *conversion)
{
	return old_string(conversion->old, PIECE_HEADER + PART_CIRCUIT, 0).bytes;
}

/* All that can be read without the old plan. A header's second string is the coverage of the whole query. */
static void convert_time(struct conversion *conversion)
{
	struct scheduler *scheduler = conversion->scheduler;
	size_t part = had_circuit(conversion) ? PART_CIRCUIT : PART_FIRST_LEAF;
	struct word_reader header = read_string(conversion, part, 0);

	for (size_t i = 0; i <= scheduler->circuit->pass_count; i++) {
		struct sample_errors asked = scheduler->coverages[i].sample_errors;

		read_coverage(read_string(conversion, part, 1), &scheduler->coverages[i]);
		scheduler->coverages[i].sample_errors = asked;
	}
	executor_set_start(conversion->executor, scheduler->coverages->from);
	read_word(&header);

	int64_t time = read_word(&header);

	if (part == PART_CIRCUIT) {
		scheduler->now = time;
		scheduler->lead = read_word(&header);
		scheduler->reached = read_word(&header);
	} else if (time) {
		scheduler->now = schedule_last(&circuit_root(scheduler->circuit)->schedule, time - 1);
	}
	if (scheduler->circuit->timed)
		scheduler->clock = scheduler->now;
	else
		scheduler->now = SCHEDULER_UNBEGUN;
}

/* A circuit had a coverage for each leaf and then for each estimator. A leaf's own had the losses of its open panes. */
static void convert_coverages(struct conversion *conversion)
{
	struct scheduler *scheduler = conversion->scheduler;
	struct coverage *own = arena_new(&conversion->arena, struct coverage, 1);
	size_t leaves = 0;

	for (size_t i = 0; i < conversion->source_count; i++) {
		const struct old_source *source = conversion->sources[i];
		size_t part = old_source_part(conversion, source);

		for (size_t scan = source->first_scan; scan < source->first_scan + source->scan_count; scan++) {
			struct coverage *coverage = &scheduler->coverages[1 + scan];

			read_coverage(read_string(conversion, part, 1), had_circuit(conversion) ? own : coverage);
			if (had_circuit(conversion))
				read_coverage(read_string(conversion, PART_CIRCUIT, 1 + part), coverage);
			for (size_t gap = 0; gap < own->gap_count; gap++)
				if (own->gaps[gap].quality == QUALITY_PARTIAL && !own->gaps[gap].unwatched)
					coverage_add(coverage, own->gaps[gap]);
			conversion->heaviest = sample_error_either(
				conversion->heaviest,
				sample_errors_of(&coverage->sample_errors, INT64_MIN, SAMPLE_ERROR_EVER));
		}
		leaves += source->scan_count != 0;
	}
	for (size_t i = 0; i < scheduler->circuit->estimator_count; i++)
		read_coverage(read_string(conversion, PART_CIRCUIT, 2 + leaves + i),
			      &scheduler->coverages[1 + scheduler->circuit->pass_count + i]);
	if (!isfinite(conversion->heaviest.sum)) /* its sums have no bound for as long as that counts */
		conversion->heaviest.sum = 0;
}

/* Each was saved only once it had something. */
static void convert_sinks(struct conversion *conversion)
{
	struct executor *executor = conversion->executor;
	struct throttle *throttle = &executor->throttle;
	struct word_reader counts = read_string(conversion, PART_THROTTLE, 0);
	struct word_reader alert = read_string(conversion, PART_ALERT, 0);
	struct hash_table_key held = old_string(conversion->old, OLD_PIECE_TABLE(0) + PART_THROTTLE, 0);
	struct error *error = conversion->compiler.error;

	if (counts.rest.bytes) {
		throttle->answers = read_word(&counts);
		throttle->last_end = read_word(&counts);
	}
	if (held.bytes)
		conversion_check(conversion, block_play(held.bytes, held.size, &executor->plan->heading,
							&throttle->recorder.sink, error) &&
						     recorder_take(&throttle->recorder, &throttle->held, error));
	if (!alert.rest.bytes || !executor->plan->heading.events)
		return;
	executor->alert_sink.tick.end = read_word(&alert);
	conversion_check(conversion, old_read_entries(conversion->old, OLD_PIECE_TABLE(0) + PART_ALERT,
						      &executor->alert_sink.groups.table, error));
	zset_for_each(&executor->alert_sink.groups, group)
		executor->alert_sink.groups.dead += !group->words[0];
}

/* Marks all the time of which the old version may have had rows. */
static void mark_past(struct conversion *conversion, enum quality quality)
{
	const struct scheduler *scheduler = conversion->scheduler;
	int64_t until = 0;

	if (!scheduler->circuit->timed)
		return;
	for_each_op(scheduler, op)
		until = MAX(until,
			    roundup(scheduler->now + 1, MAX(op->node->window.pane, scheduler->circuit->time_step)));
	conversion_mark(conversion, 0, until, quality);
}

static void start_again(struct conversion *conversion)
{
	bool totals = false;

	for_each_op(conversion->scheduler, op)
		totals |= (op->node->cumulative && !op->node->constant) || op->node->kind == NODE_CHANGE_LOG;
	mark_past(conversion, totals ? QUALITY_PARTIAL : QUALITY_SHORT);
	notices_say(conversion->scheduler->notices,
		    "what an earlier version of pktql counted does not suit this query's plan or tables, so it starts "
		    "again; answers that lack it are %s",
		    totals ? "partial" : "short");
}

static struct conversion *conversion_of(struct compiler *compiler)
{
	return CONTAINER_OF(compiler, struct conversion, compiler);
}

static void convert_header(struct compiler *compiler)
{
	convert_time(conversion_of(compiler));
	convert_sinks(conversion_of(compiler));
}

static void find_plan(struct compiler *compiler)
{
	conversion_start(conversion_of(compiler));
	old_plan_find(conversion_of(compiler));
}

static void convert_rows(struct compiler *compiler)
{
	struct conversion *conversion = conversion_of(compiler);

	convert_coverages(conversion);
	old_operators_convert(conversion);
	if (!conversion->scheduler->plan->meaning_changed)
		return;
	mark_past(conversion, QUALITY_PARTIAL);
	notices_say(conversion->scheduler->notices, "an earlier version of pktql gave this query another meaning; "
						    "answers that rest on what it counted are partial");
}

static bool convert(struct conversion *conversion)
{
	struct compiler *compiler = &conversion->compiler;
	struct executor *executor = conversion->executor;

	if (!compiler_run(compiler, convert_header))
		return false;
	for (size_t attempts = 1;; attempts++) {
		if (compiler_run(compiler, find_plan))
			return compiler_run(compiler, convert_rows);
		if (compiler->error->starved)
			return false;
		if (attempts == MOST_ATTEMPTS || !conversion_guess_again(conversion))
			break;
	}
	start_again(conversion);

	bool good = executor_tables_read(executor, compiler->error);

	while (good && executor_is_busy(executor))
		good = executor_resume(executor, BATCH_ROWS, compiler->error);
	return good;
}

/* Nothing gives way during the conversion, as the operators do not yet agree with each other. */
bool upgrade_executor(struct executor *executor, const struct old_checkpoint *old, struct error *error)
{
	struct scheduler *scheduler = &executor->scheduler;
	struct conversion conversion = {
		.compiler = { .arena = &conversion.arena, .error = error, .text = executor->plan->text },
		.executor = executor,
		.scheduler = scheduler,
		.old = old,
		.budget.limit = SIZE_MAX,
	};
	size_t limit = scheduler->budget->limit;

	for (size_t i = 0; i < LENGTH(conversion.tables); i++)
		conversion.tables[i] = (struct hash_table){ .seed = scheduler->seed, .budget = &conversion.budget };
	scheduler->evaluation.error = error;
	scheduler->budget->limit = SIZE_MAX / 2;

	bool good = convert(&conversion);

	scheduler->budget->limit = limit;
	for (size_t i = 0; i < LENGTH(conversion.tables); i++)
		hash_table_free(&conversion.tables[i]);
	arena_free(&conversion.arena);
	return good;
}
