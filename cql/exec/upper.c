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
	struct value *keys; /* of the scan whose row is being taken */
	uint8_t *tuple;     /* of its group */
	int64_t next_end;   /* of the tick to answer next; 0 before the first */
	int64_t lost;       /* plain rows */
	bool inexact;
};

static void set_up(struct compiler *compiler)
{
	struct upper *upper = (struct upper *)compiler;
	const struct upper_options *options = &upper->options;
	size_t key_count = 0;

	for (size_t i = 0; i < upper->plan->scan_count; i++)
		key_count = MAX(key_count, upper->plan->scans[i].key_count);
	upper->keys = arena_new(&upper->arena, struct value, key_count);
	upper->tuple = arena_new(&upper->arena, uint8_t, answer_tuple_size(&upper->logical->keys) + 1);
	upper->layout = state_lay_out(&upper->arena, upper->logical);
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

static struct value decode_text(const struct upper *upper, const struct column *column, int64_t code)
{
	static const char *const directions[] = { [DIRECTION_IN] = "in", [DIRECTION_OUT] = "out" };
	const struct iface_names *ifaces = upper->options.ifaces;
	const char *text = column->coding == CODING_IFACE ? ifaces->name(ifaces, (uint32_t)code) : directions[code];

	return text ? value_text(text, strlen(text)) : (struct value){ 0 };
}

static void decode_key(const struct upper *upper, const struct scan_key *key, const int64_t *parts, struct value *value)
{
	enum type type = key->expr->type;

	if (!parts[key->known]) {
		*value = (struct value){ 0 };
	} else if (type == TYPE_TEXT) {
		*value = decode_text(upper, key->expr->column, parts[key->words[0]]);
	} else if (lowered_word_count(type) == 1) {
		*value = value_integer(type, parts[key->words[0]]);
	} else {
		for (size_t i = 0; i < 4; i++)
			memcpy(value->address + 4 * i, &(uint32_t){ (uint32_t)parts[key->words[i]] }, 4);
		value->type = type;
		value->ipv6 = parts[key->words[WORD_IPV6]];
		value->bits = (uint8_t)(type == TYPE_PREFIX ? parts[key->words[WORD_BITS]] : value->ipv6 ? 128 : 32);
	}
}

/* Without keys, only the folds that the lower half made can be taken in. */
static void fold_row(struct upper *upper, const struct scan *scan, const struct partial *partial, int64_t *state,
		     struct evaluation *keys)
{
	state[0] += partial->totals[0];
	for (size_t i = 0; i < upper->layout.count; i++) {
		const struct fold_source *source = &scan->sources[i];

		if (!source->argument) {
			state_take_total(&upper->layout.cells[i], state, partial->totals[source->count],
					 partial->totals[source->value]);
		} else if (keys && expr_test(source->filter, keys)) {
			struct value value = expr_evaluate(source->argument, keys);

			state_take_value(&upper->layout, i, state, &value, partial->totals[0]);
		}
	}
}

/* The rows lie somewhere between two times, and are put in `pane`. Every window that could hold any of them, or is
 * given them, is then partial. */
static bool take_as_other(struct upper *upper, const struct scan *scan, const struct partial *partial, int64_t last,
			  struct pane *pane, struct error *error)
{
	static const uint8_t key[] = { KEY_LOST };
	int64_t *state = panes_enter(&upper->panes, pane, key, sizeof key, error), length = upper->logical->window.pane;

	if (!state)
		return false;
	fold_row(upper, scan, partial, state, NULL);
	if (!panes_holds(&upper->panes, pane, partial->time) || !panes_holds(&upper->panes, pane, last))
		coverage_add(&upper->coverage, (struct flaw){ MIN(partial->time, pane->start),
							      MAX(last - last % length, pane->start) + length,
							      .quality = QUALITY_PARTIAL });
	return true;
}

static bool take_keyless(struct upper *upper, const struct scan *scan, const struct partial *partial,
			 struct error *error)
{
	if (partial->wrapped)
		return error_set(error, ERROR_RUNTIME,
				 "overflow: a sum in the 'other' row does not fit an INT's 64 bits");
	if (!upper->grouped) {
		upper->lost += partial->totals[0];
		return true;
	}

	struct pane *pane = panes_at(&upper->panes, partial->last_time, error);

	return pane && take_as_other(upper, scan, partial, partial->last_time, pane, error);
}

bool upper_take(struct upper *upper, size_t which, const struct partial *partial, struct error *error)
{
	const struct scan *scan = &upper->plan->scans[which];
	struct evaluation keys = { upper->keys, .error = error };

	/* A row with no key has lost nothing if the scan has none, and it lies in one pane. */
	if (partial->keyless && (scan->key_count || partial->time != partial->last_time || partial->wrapped))
		return take_keyless(upper, scan, partial, error);
	for (size_t i = 0; i < scan->key_count; i++)
		decode_key(upper, &scan->keys[i], partial->parts, &upper->keys[i]);
	if (upper_is_done(upper) || !expr_test(scan->residue, &keys))
		return !keys.failed;
	if (!upper->grouped) {
		for (size_t i = 0; i < scan->groups.count; i++)
			upper->answer.row[i] = expr_evaluate(scan->groups.items[i], &keys);
		return !keys.failed && answer_take_row(&upper->answer, partial->totals[0], error);
	}

	struct pane *pane = panes_at(&upper->panes, partial->time, error);
	uint8_t *end = upper->tuple;

	if (!pane)
		return false;
	if (!panes_holds(&upper->panes, pane, partial->time))
		return take_as_other(upper, scan, partial, partial->time, pane, error);
	for (size_t i = 0; i < scan->groups.count; i++) {
		const struct expr *group = scan->groups.items[i];
		struct value computed;

		if (group->kind != EXPR_INPUT)
			computed = expr_evaluate(group, &keys);
		end = tuple_put(end, group->kind == EXPR_INPUT ? &upper->keys[group->input.index] : &computed);
	}

	int64_t *state = panes_enter(&upper->panes, pane, upper->tuple, (size_t)(end - upper->tuple), error);

	if (state)
		fold_row(upper, scan, partial, state, &keys);
	return state && !keys.failed;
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
