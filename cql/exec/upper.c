#include "cql/exec/upper.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cql/exec/upper_parts.h"

_Static_assert((int)PARTIAL_BATCH <= (int)HASH_TABLE_BATCH, "a batch of rows is entered at once");

static void set_up(struct compiler *compiler)
{
	struct upper *upper = (struct upper *)compiler;
	const struct upper_options *options = &upper->options;

	upper->layout = state_lay_out(&upper->arena, upper->logical, upper->plan->heading.graded);
	upper->intakes = arena_new(&upper->arena, struct unpack, upper->logical->pass_count);
	for (size_t i = 0; i < upper->logical->pass_count; i++)
		unpack_start(&upper->intakes[i], &upper->arena, &upper->plan->scans[upper->leaf->first_scan + i],
			     &upper->layout, options->ifaces, !upper->grouped);
	answer_start(&upper->answer, &upper->arena, upper->plan, upper->leaf, &upper->layout, options->sink,
		     options->budget);
	upper->panes.answer_cost = answer_group_cost(&upper->answer, options->budget->limit);
	if (!panes_start(&upper->panes, compiler->error))
		compiler_abandon(compiler);
}

struct upper *upper_open(const struct plan *plan, size_t leaf, const struct upper_options *options, struct error *error)
{
	struct upper *upper = calloc(1, sizeof *upper);

	if (!upper) {
		error_no_memory(error);
		return NULL;
	}
	upper->setup = (struct compiler){ .arena = &upper->arena, .error = error };
	upper->plan = plan;
	upper->leaf = &plan->leaves[leaf];
	upper->logical = upper->leaf->logical;
	upper->options = *options;
	upper->live = plan->options.live;
	upper->grouped = upper->logical->shape == SHAPE_GROUPS;
	upper->panes = (struct panes){ upper->logical->window,
				       &upper->layout,
				       options->budget,
				       options->seed,
				       .evicts = upper->live,
				       .checkpoint = options->checkpoint,
				       .sliding_window.groups.budget = options->budget };
	upper->answer.sorter.budget = options->budget;
	upper->coverage.to = INT64_MAX;
	upper->options.sample_errors = options->sample_errors ? options->sample_errors : &upper->coverage.sample_errors;
	upper_sample_error(upper, -SAMPLE_ERROR_EVER, SAMPLE_ERROR_EVER,
			   (struct sample_error){ .count = upper->logical->sample.one_in });
	if (compiler_run(&upper->setup, set_up))
		return upper;
	upper_close(upper);
	return NULL;
}

void upper_close(struct upper *upper)
{
	if (!upper)
		return;
	answer_free(&upper->answer);
	panes_free(&upper->panes);
	arena_free(&upper->arena);
	free(upper);
}

struct coverage *upper_coverage(struct upper *upper)
{
	return &upper->coverage;
}

void upper_sample_error(struct upper *upper, int64_t from, int64_t to, struct sample_error sample_error)
{
	if (sample_error.count > 1)
		sample_errors_add(upper->options.sample_errors, from, to, sample_error);
}

static void sample_error_pane(struct upper *upper, const struct unpack *unpack, int64_t start,
			      struct sample_error sample_error)
{
	int64_t pane = unpack->scan->pane;

	sample_errors_add(upper->options.sample_errors, pane ? start : -SAMPLE_ERROR_EVER,
			  pane ? start + pane : SAMPLE_ERROR_EVER, sample_error);
}

static void fold_rows(struct upper *upper, struct unpack *unpack, size_t first, size_t count, int64_t *const *states)
{
	unpack_fold(unpack, first, count, states);
	for (size_t i = 0; unpack->rows.rate > 1 && i < count; i++)
		sample_error_pane(upper, unpack, unpack->rows.times[first + i],
				  unpack_fold_sample_error(unpack, first + i, states[i]));
}

/* The state for rows that lie in panes from `first` to `last`, and go to `other` in `pane`. Every window that could
 * hold any of them, or is given them, is then partial. */
static int64_t *enter_other(struct upper *upper, struct pane *pane, int64_t first, int64_t last, struct error *error)
{
	static const uint8_t key[] = { KEY_LOST };
	int64_t length = upper->logical->window.pane, *state;

	if (!panes_holds(&upper->panes, pane, first) || !panes_holds(&upper->panes, pane, last))
		coverage_add(&upper->coverage,
			     (struct gap){ MIN(first, pane->start), MAX(last - last % length, pane->start) + length,
					   .quality = QUALITY_PARTIAL });
	return panes_enter(&upper->panes, pane, &(struct hash_table_key){ key, .size = sizeof key }, 1, &state, error)
		       ? state
		       : NULL;
}

bool upper_lose(struct upper *upper, size_t scan, const struct loss *loss, struct error *error)
{
	if (loss->wrapped)
		return error_set(error, ERROR_RUNTIME,
				 "overflow: a sum in the 'other' row does not fit an INT's 64 bits");
	if (!upper->grouped) {
		upper->lost += loss->totals[0];
		return true;
	}

	int64_t first = MAX(loss->first, upper_answered(upper)), last = MAX(loss->last, first);
	struct pane *pane = panes_at(&upper->panes, last, error);
	int64_t *state = pane ? enter_other(upper, pane, first, last, error) : NULL;

	if (state)
		unpack_fold_loss(&upper->intakes[scan], loss, state);
	return state;
}

static bool take_plain(struct upper *upper, struct unpack *unpack, struct error *error)
{
	for (size_t row = 0; row < unpack->rows.count && !upper_is_done(upper); row++) {
		if (upper->live && sorter_is_full(&upper->answer.sorter)) {
			upper->lost += unpack_weight(unpack, row);
			continue;
		}
		upper->row_time = unpack->rows.times[row];
		unpack_values(unpack, row, upper->answer.row);
		if (unpack->evaluation.failed || !answer_take_row(&upper->answer, unpack_weight(unpack, row), error))
			return false;
	}
	return true;
}

/* Takes rows from `first` on, as far as they lie in one pane and it has room. Returns how many, or 0 on error. */
static size_t take_run(struct upper *upper, struct unpack *unpack, size_t first, struct error *error)
{
	const int64_t *times = unpack->rows.times + first;
	struct pane *pane = panes_at(&upper->panes, *times, error);
	size_t most = pane ? MIN(unpack->rows.count - first, panes_room(&upper->panes, pane, unpack->tuple_room)) : 0;
	int64_t *states[PARTIAL_BATCH];
	size_t count = 1;

	if (!pane)
		return 0;
	if (panes_holds(&upper->panes, pane, *times)) {
		while (count < most && times[count] == *times)
			count++;
		if (!panes_enter(&upper->panes, pane, unpack->groups + first, count, states, error))
			return 0;
	} else if (!(*states = enter_other(upper, pane, *times, *times, error))) {
		return 0;
	}
	fold_rows(upper, unpack, first, count, states);
	return count;
}

static bool take_groups(struct upper *upper, struct unpack *unpack, struct error *error)
{
	int64_t *times = unpack->rows.times, answered = upper_answered(upper);
	size_t count = unpack->rows.count;

	unpack_make_tuples(unpack);
	for (size_t row = 0; upper->live && row < count; row++) /* after a small step of the clock back */
		times[row] = MAX(times[row], answered);
	for (size_t first = 0, taken; first < count; first += taken)
		if (!(taken = take_run(upper, unpack, first, error)))
			return false;
	return true;
}

static bool take_partials(struct upper *upper, struct unpack *unpack, struct error *error)
{
	int64_t *state = upper->panes.merged;

	for (size_t row = 0; row < unpack->rows.count; row++) {
		memset(state, 0, upper->layout.word_count * sizeof *state);
		upper->row_time = unpack->rows.times[row];
		unpack_values(unpack, row, upper->answer.row);
		fold_rows(upper, unpack, row, 1, &state);
		if (unpack->evaluation.failed || !answer_take_partial(&upper->answer, state, error))
			return false;
	}
	return true;
}

bool upper_take(struct upper *upper, size_t scan, const struct partials *partials, struct error *error)
{
	struct unpack *unpack = &upper->intakes[scan];

	unpack_load(unpack, partials, error);
	for (size_t i = 0; partials->rate > 1 && i < partials->count; i++) {
		sample_error_pane(upper, unpack, partials->times[i], unpack_peaks(unpack, partials, i));
		/* A window of which nothing was drawn is still answered. */
		if (upper->grouped && !upper->live && !panes_at(&upper->panes, partials->times[i], error))
			return false;
	}
	if (partials->estimated)
		upper->answer.plain_quality = QUALITY_ESTIMATED;
	upper->inexact |= partials->rate > 1;
	return (upper->grouped                            ? take_groups
		: upper->logical->shape == SHAPE_PARTIALS ? take_partials
							  : take_plain)(upper, unpack, error) &&
	       !unpack->evaluation.failed;
}

static bool answer_tick(struct upper *upper, struct tick tick, struct verdict verdict, bool zero, struct error *error)
{
	size_t rows;

	tick.quality = upper->live || verdict.quality == QUALITY_PARTIAL ? verdict.quality : QUALITY_EXACT;
	if (!answer_groups(&upper->answer, &upper->panes, &tick, verdict, zero, &rows, error))
		return false;
	if (tick.quality < QUALITY_ESTIMATED || tick.provisional)
		return true;
	upper->inexact = true;
	if (!rows && !upper->plan->circuit && !upper->plan->heading.events &&
	    (upper->live || panes_groups(&upper->panes) || !upper->logical->window.range))
		sink_report_empty(upper->options.notices, tick.end, tick.quality);
	return true;
}

static int64_t end_of_tick(const struct upper *upper, int64_t time)
{
	int64_t slide = upper->logical->window.slide;

	return time - time % slide + slide;
}

/* Ticks that can say nothing are jumped over, however many they are: from files those of empty windows, and live those
 * of empty windows that were not watched either. */
static void skip_empty_ticks(struct upper *upper, int64_t time)
{
	const struct window *window = &upper->logical->window;
	int64_t next = MIN(panes_first_open(&upper->panes), time);

	if (upper->live)
		next = MIN(next,
			   coverage_next_watched(&upper->coverage,
						 upper->next_end - (window->range ? window->range : window->slide)));
	next = end_of_tick(upper, next) -
	       (window->range ? 0 : window->slide); /* a total always has its latest answer */
	if ((window->range && panes_groups(&upper->panes)) || next <= upper->next_end)
		return;
	upper->next_end = next;
}

static bool answer_total(struct upper *upper, struct tick tick, int64_t until, struct error *error)
{
	struct verdict verdict = coverage_until(&upper->coverage, until);

	if (tick.end > upper->coverage.to)
		verdict.quality = MAX(verdict.quality, QUALITY_SHORT);
	if (upper->grouped)
		return answer_tick(upper, tick, verdict, true, error);
	tick.quality = upper->lost ? QUALITY_PARTIAL : MAX(verdict.quality, upper->answer.plain_quality);
	upper->inexact |= upper->lost != 0;
	return answer_rows(&upper->answer, &tick, upper->lost, error);
}

/* A total that is catching up answers only what will be stored, which is each minute, and its latest tick. */
static bool answer_window(struct upper *upper, int64_t end, bool latest, struct error *error)
{
	int64_t range = upper->logical->window.range;

	if (!range)
		return (!latest && end % TOTAL_STORED_EVERY) ||
		       answer_total(upper, (struct tick){ TICK_NO_START, .end = end }, end, error);

	struct verdict verdict = coverage_of_window(&upper->coverage, end - range, end);

	return answer_tick(upper, (struct tick){ end - range, .end = end }, verdict, upper->live && verdict.watched > 0,
			   error);
}

static bool answer_windows(struct upper *upper, int64_t time, struct error *error)
{
	const struct window *window = &upper->logical->window;

	if (upper->live && !upper->next_end)
		upper->next_end = end_of_tick(upper, upper->coverage.from);
	for (skip_empty_ticks(upper, time); upper->next_end <= time; skip_empty_ticks(upper, time)) {
		int64_t end = upper->next_end;

		upper->next_end += window->slide;
		if (!panes_slide(&upper->panes, end, error) ||
		    !answer_window(upper, end, upper->next_end > time, error) ||
		    !panes_retire(&upper->panes, upper->next_end, error))
			return false;
		coverage_forget(&upper->coverage, window->range ? upper->next_end - window->range : end);
	}
	return true;
}

/* Plain rows that are printed as they come. */
static bool answer_stream(struct upper *upper, struct error *error)
{
	int64_t lost = upper_is_done(upper) ? 0 : upper->lost;

	upper->lost = 0;
	upper->inexact |= lost || upper->answer.plain_quality;
	if (upper->logical->shape == SHAPE_ROWS && upper->logical->sample.one_in <= 1)
		upper->answer.plain_quality = QUALITY_EXACT; /* estimated segments mark only the rows beside them */
	if (lost && upper->logical->shape == SHAPE_ROWS)
		notices_say(upper->options.notices,
			    "%" PRId64 " packets came too fast to be listed; filter more, or aggregate them", lost);
	return answer_rows(&upper->answer, &(struct tick){ .quality = lost ? QUALITY_PARTIAL : QUALITY_EXACT }, lost,
			   error);
}

bool upper_advance(struct upper *upper, int64_t time, struct error *error)
{
	if (upper->logical->window.slide)
		return answer_windows(upper, time, error);
	coverage_forget(&upper->coverage, time);
	return !logical_streams(upper->logical) || answer_stream(upper, error);
}

int64_t upper_horizon(const struct upper *upper, int64_t ticks)
{
	const struct window *window = &upper->logical->window;
	int64_t from = MAX(upper->next_end, upper->coverage.from);

	if (!window->slide)
		return INT64_MAX;
	if (!window->range || !panes_groups(&upper->panes))
		from = MAX(from, MIN(coverage_next_watched(&upper->coverage, from), panes_first_open(&upper->panes)));
	return from + MIN(window->range ? window->slide : TOTAL_STORED_EVERY, 86400 * SECOND) * ticks;
}

bool upper_preview(struct upper *upper, int64_t now, struct error *error)
{
	return upper->logical->window.slide || logical_streams(upper->logical) ||
	       answer_total(upper, (struct tick){ .provisional = true }, now, error);
}

bool upper_finish(struct upper *upper, int64_t last, struct error *error)
{
	if (upper->logical->window.slide)
		return answer_windows(upper, end_of_tick(upper, MAX(last, panes_last_open(&upper->panes))), error);
	if (logical_streams(upper->logical))
		return answer_stream(upper, error);
	return answer_total(upper, (struct tick){ 0 }, INT64_MAX, error);
}

bool upper_step(struct upper *upper, int64_t time, int64_t step, struct error *error)
{
	const struct window *window = &upper->logical->window;

	if (!window->range) {
		coverage_shift(&upper->coverage, step);
		upper->next_end = window->slide ? end_of_tick(upper, time + step) : 0;
		return panes_slide(&upper->panes, INT64_MAX, error);
	}
	if (step >= -window->slide) {
		coverage_add(&upper->coverage,
			     (struct gap){ MIN(time, time + step), MAX(time, time + step), QUALITY_SHORT, step > 0 });
		return true;
	}
	upper->coverage.to = time;
	if (!upper_finish(upper, time, error) || !panes_slide(&upper->panes, INT64_MAX, error))
		return false;
	upper->coverage = (struct coverage){ time + step, .to = INT64_MAX };
	coverage_add(&upper->coverage,
		     (struct gap){ time + step, time, .quality = QUALITY_SHORT }); /* this time comes twice */
	upper_sample_error(upper, -SAMPLE_ERROR_EVER, SAMPLE_ERROR_EVER,
			   (struct sample_error){ .count = upper->logical->sample.one_in });
	upper->next_end = 0;
	return true;
}

/* Each fold takes at most the words of a tuple, and the window's bookkeeping needs that for every pane. */
size_t upper_least_memory(const struct logical *logical)
{
	struct state_layout layout = { .word_count = 1 };

	for (size_t i = 0; i < logical->fold_count; i++)
		layout.word_count += 3 + howmany(expr_tuple_size(logical->folds[i].argument), 8);
	return panes_least_memory(logical->window, &layout);
}

size_t upper_memory(const struct upper *upper)
{
	return MAX(panes_memory(&upper->panes), upper->options.budget->used);
}

void upper_set_memory(struct upper *upper, size_t memory)
{
	upper->options.budget->limit = memory;
	panes_set_memory(&upper->panes, memory);
}

bool upper_is_done(const struct upper *upper)
{
	return upper->logical->shape == SHAPE_ROWS && upper->answer.printed == upper->logical->limit;
}

bool upper_was_inexact(const struct upper *upper)
{
	return upper->inexact;
}

/* Live, every tick has its zero and its quality to give. */
int64_t upper_next_tick(const struct upper *upper)
{
	int64_t first = panes_first_open(&upper->panes);

	if (upper->live)
		return upper->next_end ? upper->next_end : end_of_tick(upper, upper->coverage.from);
	return first == INT64_MAX ? first : end_of_tick(upper, first);
}

int64_t upper_last_time(const struct upper *upper)
{
	return panes_last_open(&upper->panes);
}

int64_t upper_row_time(const struct upper *upper)
{
	return upper->row_time;
}

/* Or NULL. In a circuit a leaf's window is one pane, or its total. */
static struct pane *next_pane(struct upper *upper, int64_t end)
{
	struct panes *panes = &upper->panes;
	int64_t first = panes_first_open(panes);

	if (!upper->grouped || (panes->window.pane ? first > end - panes->window.pane : !panes_groups(panes)))
		return NULL;
	return panes_at(panes, first, &(struct error){ 0 }); /* it is there already */
}

size_t upper_rows_due(struct upper *upper, int64_t end)
{
	const struct pane *pane = next_pane(upper, end);

	return pane ? MIN(pane->groups.count, (size_t)upper->logical->limit) : 0; /* no LIMIT is -1 */
}

bool upper_thin(struct upper *upper, size_t most, struct error *error)
{
	struct pane *pane = next_pane(upper, INT64_MAX);

	return !pane || panes_thin(&upper->panes, pane, most, error);
}
