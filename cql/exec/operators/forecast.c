/* EXPECTED and ANOMALY: at each tick, gives every group's row its forecasts and scores. */
#include <math.h>
#include <sys/param.h>

#include "cql/exec/accuracy/quality.h"
#include "cql/exec/state/forecast_model.h"

enum { ROWS, SHOWN, MODELS };                 /* Z-sets */
enum { LAST_TICK = 1, SEEN, ABSENT, SERIES }; /* a model's words */
enum { SCORES };                              /* marks: the tick under way is sound enough to learn from */
enum { LONGEST_ABSENCE = 300 };               /* ticks */

struct series {
	int64_t learned; /* the tick of its last value */
	struct forecast_model model;
};

struct forecast_state {
	struct op op;
	struct value *zeroed; /* the group at hand */
};

static void describe(const struct node *node, const struct describer *to)
{
	to->exprs(to, "forecast and score ", node->exprs.items, node->exprs.count);
}

static const struct grouping *grouping_of(const struct op *op)
{
	const struct node *groups = op->node->inputs[0];

	return &(groups->kind == NODE_WINDOW ? groups->inputs[0] : groups)->grouping;
}

static size_t width_of(const struct op *op)
{
	return op->node->inputs[0]->row.count;
}

static void start(struct op *op, struct arena *arena)
{
	op_make_zsets(op, arena, 3);
	op->zsets[SHOWN].table.listed = true;
	op->zsets[MODELS].table.word_count = SERIES + op->node->exprs.count * sizeof(struct series) / 8;
	op->zsets[MODELS].lasting = true;
	op_make_output(op, arena);
	OP_OWNER(struct forecast_state, op)->zeroed = arena_new(arena, struct value, width_of(op));
}

static bool push(struct op *op, size_t side, const struct row_batch *rows)
{
	(void)side;
	return op_add_rows(op, &op->zsets[ROWS], rows) &&
	       (!zset_needs_sweep(&op->zsets[ROWS]) || zset_sweep(&op->zsets[ROWS], op_error(op)));
}

/* Live, a sum of no packets is no traffic. */
static void zero_measures(const struct op *op, struct value *row)
{
	const struct grouping *grouping = grouping_of(op);

	for (size_t i = 0; op->scheduler->live && i < grouping->measure_count; i++) {
		const struct expr *call = grouping->measures[i].call;
		struct value *value = &row[grouping->key_count + i];

		if (value->type == TYPE_NULL &&
		    (aggregate_is_total(call->aggregate) || call->aggregate->argument == ARGUMENT_NONE))
			*value = value_integer(call->type, 0);
	}
}

/* Steps a model with the group in `op->row`, and puts the results there. Returns whether any is known. */
static bool learn(struct op *op, struct entry *model, bool absent)
{
	struct value *zeroed = OP_OWNER(struct forecast_state, op)->zeroed;
	struct series *series = (struct series *)(model->words + SERIES);
	int64_t tick = op->scheduler->now;
	bool known = false;

	zero_measures(op, memcpy(zeroed, op->row, width_of(op) * sizeof *op->row));
	for (size_t i = 0; i < op->node->exprs.count; i++) {
		struct value value = expr_evaluate(op->node->exprs.items[i], op_evaluation(op, zeroed));

		if (value.type == TYPE_NULL)
			continue;

		int64_t skipped = series[i].learned ? (tick - series[i].learned) / op->node->schedule.slides[0] - 1 : 0;
		struct forecast forecast = forecast_model_step(&series[i].model, value_number(&value), MAX(skipped, 0));

		op->scheduler->work += BATCH_ROWS / 8; /* a step of a model costs as much as many rows */
		series[i].learned = tick;
		known |= forecast.known;
		if (forecast.known && isfinite(forecast.expected))
			op->row[width_of(op) + 2 * i] = value_real(forecast.expected);
		if (forecast.known)
			op->row[width_of(op) + 2 * i + 1] = value_real(forecast.score);
	}
	model->words[LAST_TICK] = tick;
	model->words[SEEN] += !absent;
	model->words[ABSENT] = absent ? model->words[ABSENT] + 1 : 0;
	if (model->words[ABSENT] >= MIN(model->words[SEEN], LONGEST_ABSENCE)) {
		zset_weigh(&op->zsets[MODELS], model, 0);
		memset(model->words, 0, 8 * op->zsets[MODELS].table.word_count);
	}
	return known;
}

/* Leaves `model` NULL if there is no room for another. */
static bool enter_model(struct op *op, const uint8_t *key, size_t size, struct entry **model)
{
	struct zset *models = &op->zsets[MODELS];
	const struct budget *budget = op->scheduler->budget;

	*model = hash_table_find(&models->table, key, size);
	if (!*model && !budget->spill && budget_is_tight(budget, budget->limit / 8))
		return true;
	*model = zset_add(models, key, size, !*model || !(*model)->words[0], op_error(op));
	return *model;
}

static bool show(struct op *op)
{
	struct row_keys *keys = &op->scheduler->keys;

	return row_keys_encode_values(keys, (struct hash_table_key){ 0 }, op->row, op->node->row.count, op_error(op)) &&
	       zset_add(&op->zsets[SHOWN], keys->keys->bytes, keys->keys->size, 1, op_error(op));
}

/* A capture's first and last windows hold only part of their time. */
static bool is_sound(const struct op *op)
{
	const struct scheduler *scheduler = op->scheduler;

	if (scheduler->plan->scan_count && !scheduler->live)
		return !coverage_of_window(scheduler->coverages, scheduler->now - op->node->schedule.slides[0],
					   scheduler->now)
				.quality;
	return !quality_of(op_input(op, 0), scheduler->now).quality;
}

/* The next entry of a Z-set that is being walked, or NULL. */
static struct entry *take_entry(struct op *op, const struct zset *zset)
{
	struct entry *entry = hash_table_at(&zset->table, op->cursor.offset);

	op->cursor.offset = entry ? op->cursor.offset + hash_table_entry_size(&zset->table, entry->key_size) : 0;
	memset(op->row, 0, op->node->row.count * sizeof *op->row);
	return entry;
}

static bool send_shown(struct op *op)
{
	struct zset *models = &op->zsets[MODELS];

	return (4 * models->dead <= models->table.count || zset_sweep(models, op_error(op))) &&
	       op_send_zset(op, &op->zsets[SHOWN], 1, 0, NULL);
}

static bool score_absent(struct op *op)
{
	struct entry *model = take_entry(op, &op->zsets[MODELS]);

	if (!model)
		return send_shown(op);
	op_then(op, score_absent);
	if (!model->words[0] || model->words[LAST_TICK] == op->scheduler->now)
		return true;
	tuple_get_row(zset_key(&op->zsets[MODELS], model), op->row, grouping_of(op)->key_count);
	zero_measures(op, op->row);
	return !learn(op, model, true) || show(op);
}

static bool score_present(struct op *op)
{
	struct entry *entry = take_entry(op, &op->zsets[ROWS]), *model = NULL;
	size_t keys = grouping_of(op)->key_count;
	bool scores = op->marks[SCORES];

	op_then(op, entry ? score_present : scores && op->scheduler->live ? score_absent : send_shown);
	if (!entry || !entry->words[0])
		return true;

	const uint8_t *key = zset_key(&op->zsets[ROWS], entry), *measures = tuple_get_row(key, op->row, keys);

	tuple_get_row(measures, op->row + keys, width_of(op) - keys);
	if (scores && !enter_model(op, key, (size_t)(measures - key), &model))
		return false;
	if (model)
		learn(op, model, false);
	else if (scores && !op->scheduler->unscored++)
		notices_say(op->scheduler->notices,
			    "there are more groups than memory for their forecasts; the newest get none");
	return show(op);
}

static bool begin_scoring(struct op *op)
{
	zset_clear(&op->zsets[SHOWN]);
	op->marks[SCORES] = is_sound(op);
	op->cursor.offset = 0;
	return score_present(op);
}

static bool tick(struct op *op)
{
	return op_send_zset(op, &op->zsets[SHOWN], -1, 0, begin_scoring);
}

static int64_t next_tick(const struct op *op)
{
	return op_tick_if(op, zset_count(&op->zsets[ROWS]) || zset_count(&op->zsets[SHOWN]) ||
				      (op->scheduler->live && zset_count(&op->zsets[MODELS])));
}

/* The newer half of the models go. Their groups then have no forecast, as any new group has not. */
static bool evict(struct op *op)
{
	struct zset *models = &op->zsets[MODELS];
	size_t kept = zset_count(models) / 2;

	zset_for_each(models, model) {
		if (!kept)
			zset_weigh(models, model, 0);
		kept -= model->words[0] != 0;
	}
	op->scheduler->unscored++;
	return zset_sweep(models, op_error(op));
}

static op_step *relief(const struct op *op, bool lossy)
{
	return lossy && zset_count(&op->zsets[MODELS]) ? evict : NULL;
}

const struct op_type forecast_op = { .size = sizeof(struct forecast_state),
				     .describe = describe,
				     .start = start,
				     .push = push,
				     .tick = tick,
				     .next_tick = next_tick,
				     .relief = relief };
