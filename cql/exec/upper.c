#include "cql/exec/upper.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cql/exec/answer.h"

struct upper {
	struct compiler setup;
	struct arena arena;
	const struct plan *plan;
	const struct logical *logical;
	struct upper_options options;
	bool live, grouped;
	struct state_layout layout;
	struct panes panes;
	struct answer answer;
	struct coverage coverage;
	struct intake *intakes; /* for each scan */
	int64_t next_end;       /* of the tick to answer next; 0 before the first */
	int64_t lost;           /* plain rows */
	bool inexact;
};

static void set_up(struct compiler *compiler)
{
	struct upper *upper = (struct upper *)compiler;
	const struct upper_options *options = &upper->options;

	upper->layout = state_lay_out(&upper->arena, upper->logical);
	upper->intakes = arena_new(&upper->arena, struct intake, upper->plan->scan_count);
	for (size_t i = 0; i < upper->plan->scan_count; i++)
		intake_start(&upper->intakes[i], &upper->arena, &upper->plan->scans[i], &upper->layout, options->ifaces,
			     !upper->grouped);
	answer_start(&upper->answer, &upper->arena, upper->plan, &upper->layout, options->sink, options->budget,
		     options->seed);
	upper->panes.answer_cost = answer_group_cost(&upper->answer, options->budget->limit);
	if (!panes_start(&upper->panes, compiler->error))
		compiler_abandon(compiler);
}

struct upper *upper_open(const struct plan *plan, const struct upper_options *options, struct error *error)
{
	struct upper *upper = calloc(1, sizeof *upper);

	if (!upper) {
		error_no_memory(error);
		return NULL;
	}
	upper->setup = (struct compiler){ .arena = &upper->arena, .error = error };
	upper->plan = plan;
	upper->logical = plan->logical;
	upper->options = *options;
	upper->live = plan->options.live;
	upper->grouped = plan->logical->shape == SHAPE_GROUPS || plan->logical->shape == SHAPE_NEW_ROWS;
	upper->panes = (struct panes){ plan->logical->window, &upper->layout,        options->budget,
				       options->seed,         .evicts = upper->live, .queues.budget = options->budget };
	upper->answer.sorter.budget = upper->answer.previous.budget = options->budget;
	upper->coverage.to = INT64_MAX;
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

/* The state for rows that lie in panes from `first` to `last`, and go to `other` in `pane`. Every window that could
 * hold any of them, or is given them, is then partial. */
static int64_t *enter_other(struct upper *upper, struct pane *pane, int64_t first, int64_t last, struct error *error)
{
	static const uint8_t key[] = { KEY_LOST };
	int64_t length = upper->logical->window.pane;

	if (!panes_holds(&upper->panes, pane, first) || !panes_holds(&upper->panes, pane, last))
		coverage_add(&upper->coverage,
			     (struct flaw){ MIN(first, pane->start), MAX(last - last % length, pane->start) + length,
					    .quality = QUALITY_PARTIAL });
	return panes_enter(&upper->panes, pane, tally_foresee(&pane->groups, key, sizeof key), key, sizeof key, error);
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

	struct pane *pane = panes_at(&upper->panes, loss->last, error);
	int64_t *state = pane ? enter_other(upper, pane, loss->first, loss->last, error) : NULL;

	if (state)
		intake_fold_loss(&upper->intakes[scan], loss, state);
	return state;
}

static bool take_plain(struct upper *upper, struct intake *intake, struct error *error)
{
	for (size_t row = 0; row < intake->rows.count && !upper_is_done(upper); row++) {
		intake_values(intake, row, upper->answer.row);
		if (intake->evaluation.failed || !answer_take_row(&upper->answer, intake_weight(intake, row), error))
			return false;
	}
	return true;
}

static bool take_groups(struct upper *upper, struct intake *intake, struct error *error)
{
	struct pane *panes[PARTIAL_BATCH];
	uint32_t hashes[PARTIAL_BATCH];
	size_t count = intake->rows.count, size;

	intake_make_tuples(intake);
	for (size_t row = 0; row < count; row++) {
		const uint8_t *tuple = intake_tuple(intake, row, &size);
		int64_t time = intake->rows.times[row];

		panes[row] = row && time == intake->rows.times[row - 1] ? panes[row - 1]
									: panes_at(&upper->panes, time, error);
		if (!panes[row])
			return false;
		hashes[row] = tally_foresee(&panes[row]->groups, tuple, size);
	}
	for (size_t row = 0; row < count; row++) {
		const uint8_t *tuple = intake_tuple(intake, row, &size);
		int64_t time = intake->rows.times[row];
		int64_t *state = panes_holds(&upper->panes, panes[row], time)
					 ? panes_enter(&upper->panes, panes[row], hashes[row], tuple, size, error)
					 : enter_other(upper, panes[row], time, time, error);

		if (!state)
			return false;
		intake_fold(intake, row, state);
	}
	return true;
}

bool upper_take(struct upper *upper, size_t scan, const struct partials *partials, struct error *error)
{
	struct intake *intake = &upper->intakes[scan];

	intake_load(intake, partials, error);
	return (upper->grouped ? take_groups : take_plain)(upper, intake, error) && !intake->evaluation.failed;
}

static bool answer_tick(struct upper *upper, struct tick tick, struct verdict verdict, bool zero, struct error *error)
{
	char end[VALUE_TEXT_SIZE];
	size_t rows;

	tick.quality = upper->live ? verdict.quality : QUALITY_EXACT;
	if (!answer_groups(&upper->answer, &upper->panes, &tick, verdict.watched, zero, &rows, error))
		return false;
	if (tick.quality < QUALITY_PARTIAL || tick.provisional)
		return true;
	upper->inexact = true;
	value_format(&(struct value){ .type = TYPE_TIME, .integer = tick.end }, end);
	if (!rows)
		notices_say(upper->options.notices, "the window that ends at %s is partial, and may have had rows",
			    end);
	return true;
}

static int64_t end_of_tick(const struct upper *upper, int64_t time)
{
	int64_t slide = upper->logical->window.slide;

	return time - time % slide + slide;
}

/* From files, the ticks of empty windows are jumped over, however many they are. */
static void skip_empty_ticks(struct upper *upper, int64_t time)
{
	int64_t end = end_of_tick(upper, MIN(panes_first_open(&upper->panes), time));

	if (panes_groups(&upper->panes) || end <= upper->next_end)
		return;
	upper->next_end = end;
	answer_skip(&upper->answer);
}

static bool answer_windows(struct upper *upper, int64_t time, struct error *error)
{
	const struct window *window = &upper->logical->window;

	if (upper->live && !upper->next_end)
		upper->next_end = end_of_tick(upper, upper->coverage.from);
	for (;;) {
		if (!upper->live)
			skip_empty_ticks(upper, time);
		if (upper->next_end > time)
			return true;

		struct tick tick = { upper->next_end - window->range, .end = upper->next_end };
		struct verdict verdict = coverage_of_window(&upper->coverage, tick.start, tick.end);

		upper->next_end += window->slide;
		if (!panes_slide(&upper->panes, tick.end, error) ||
		    !answer_tick(upper, tick, verdict, upper->live && verdict.watched > 0, error) ||
		    !panes_retire(&upper->panes, upper->next_end, error))
			return false;
		coverage_forget(&upper->coverage, upper->next_end - window->range);
	}
}

/* Plain rows that are printed as they come. */
static bool answer_stream(struct upper *upper, struct error *error)
{
	int64_t lost = upper->lost;

	upper->lost = 0;
	upper->inexact |= lost != 0;
	if (lost)
		notices_say(upper->options.notices,
			    "%" PRId64 " packets came too fast to be listed; filter more, or aggregate them", lost);
	return answer_rows(&upper->answer, &(struct tick){ .quality = lost ? QUALITY_PARTIAL : QUALITY_EXACT }, lost,
			   error);
}

bool upper_advance(struct upper *upper, int64_t time, struct error *error)
{
	if (upper->logical->window.range)
		return answer_windows(upper, time, error);
	coverage_forget(&upper->coverage, time);
	return upper->logical->shape != SHAPE_ROWS || answer_stream(upper, error);
}

/* The one answer of a query with no window. */
static bool answer_all(struct upper *upper, bool provisional, struct error *error)
{
	struct verdict verdict = coverage_so_far(&upper->coverage);
	struct tick tick = { .quality = upper->lost ? QUALITY_PARTIAL : verdict.quality, .provisional = provisional };

	if (upper->grouped)
		return answer_tick(upper, tick, verdict, true, error);
	upper->inexact |= upper->lost != 0;
	return answer_rows(&upper->answer, &tick, upper->lost, error);
}

bool upper_preview(struct upper *upper, struct error *error)
{
	return upper->logical->window.range || upper->logical->shape == SHAPE_ROWS || answer_all(upper, true, error);
}

bool upper_finish(struct upper *upper, int64_t last, struct error *error)
{
	if (upper->logical->window.range)
		return answer_windows(upper, end_of_tick(upper, last), error);
	return upper->logical->shape == SHAPE_ROWS ? answer_stream(upper, error) : answer_all(upper, false, error);
}

bool upper_is_done(const struct upper *upper)
{
	return upper->logical->shape == SHAPE_ROWS && upper->answer.printed == upper->logical->limit;
}

bool upper_was_inexact(const struct upper *upper)
{
	return upper->inexact;
}
