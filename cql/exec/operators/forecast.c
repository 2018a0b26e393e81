/* EXPECTED and ANOMALY: at each tick, gives every group's row its forecasts and scores.
 *
 * A model is far larger than a value. So each is kept only every JOURNAL_TICKS, and a journal of the values since
 * brings it up to date after a restart. */
#include "cql/exec/operators/forecast.h"

#include <math.h>
#include <sys/param.h>

#include "cql/exec/accuracy/quality.h"
#include "cql/exec/state/forecast_model.h"

enum { JOURNAL, ROWS, SHOWN, MODELS };        /* Z-sets; the first is the shelf's model */
enum { WAS_ABSENT = 1, VALUES };              /* a journal entry's words; a value is a double, and NaN for none */
enum { LAST_TICK = 1, SEEN, ABSENT, SERIES }; /* a model's */
enum { TICKS, CROWDED };                      /* marks */
enum { JOURNAL_TICKS = 32, LONGEST_ABSENCE = 300 };

struct series {
	int64_t learned; /* the tick of its last value */
	struct forecast_model forecast_model;
};

struct seer {
	struct op op;
	double *values; /* of the group at hand */
	struct value *zeroed;
};

static const struct grouping *grouping_of(const struct op *op)
{
	return &op->node->inputs[0]->grouping;
}

static size_t width_of(const struct op *op)
{
	return op->node->inputs[0]->row.count;
}

static void start(struct op *op, struct arena *arena)
{
	struct seer *self = (struct seer *)op;
	size_t count = op->node->exprs.count;

	op_set_up_zset(op, JOURNAL, VALUES + count, true);
	op_set_up_zset(op, MODELS, SERIES + count * sizeof(struct series) / 8, false);
	self->values = arena_new(arena, double, count);
	self->zeroed = arena_new(arena, struct value, width_of(op));
}

static bool push(struct op *op, size_t side, const struct value *row, int64_t weight)
{
	struct zset *rows = &op->zsets[ROWS];

	(void)side;
	key_begin(op);
	return key_add_row(op, row, width_of(op)) && key_enter(op, rows, weight) &&
	       (!zset_is_littered(rows) || zset_sweep(rows, op_error(op)));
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

static void read_values(struct op *op)
{
	struct seer *self = (struct seer *)op;

	zero_measures(op, memcpy(self->zeroed, op->row, width_of(op) * sizeof *op->row));
	for (size_t i = 0; i < op->node->exprs.count; i++) {
		struct value value = expr_evaluate(op->node->exprs.items[i], op_over(op, self->zeroed));

		self->values[i] = value.type == TYPE_NULL ? NAN : value_number(&value);
	}
}

/* Steps a model with the values at hand, and puts the results in the row. Returns whether any is known. */
static bool learn(struct op *op, struct entry *model, int64_t tick, bool absent)
{
	const double *values = ((struct seer *)op)->values;
	struct series *series = (struct series *)(model->words + SERIES);
	bool known = false;

	for (size_t i = 0; i < op->node->exprs.count; i++) {
		if (isnan(values[i]))
			continue;

		int64_t skipped = series[i].learned ? (tick - series[i].learned) / op->node->cadence.slides[0] - 1 : 0;
		struct forecast forecast = forecast_model_step(&series[i].forecast_model, values[i], MAX(skipped, 0));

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
		memset(model->words, 0, 8 * op->zsets[MODELS].hash_table.word_count);
		op->zsets[MODELS].dead++;
	}
	return known;
}

/* Leaves `model` NULL if there is no room for another. One that is made or forgotten need not be kept: the journal
 * tells of both. */
static bool enter_model(struct op *op, const uint8_t *key, size_t size, struct entry **model)
{
	struct zset *models = &op->zsets[MODELS];
	size_t allowance = op->scheduler->allowance;

	*model = hash_table_find(&models->hash_table, key, size);
	if (*model)
		models->dead -= !(*model)->words[0];
	else if (models->hash_table.entries.size / 4 * 5 >= allowance / 2 ||
		 op->scheduler->budget->used > allowance / 4 * 3)
		return true;
	else
		*model = hash_table_enter(&models->hash_table, key, size, op_error(op));
	if (*model)
		(*model)->words[0] = 1;
	return *model;
}

static bool is_alive(struct hash_table_sieve *sieve, const struct entry *model)
{
	(void)sieve;
	return model->words[0];
}

static bool sweep_models(struct op *op)
{
	struct zset *models = &op->zsets[MODELS];

	if (4 * models->dead <= models->hash_table.count)
		return true;
	models->dead = 0;
	return hash_table_sift(&models->hash_table, &(struct hash_table_sieve){ is_alive }, op_error(op));
}

static bool note_values(struct op *op, struct entry *model, bool absent)
{
	struct zset *models = &op->zsets[MODELS];

	if (!op->scheduler->keeps)
		return true;
	if ((op->marks[TICKS] + model->hash) % JOURNAL_TICKS == 0)
		zset_touch(models, model);

	struct zset *page = shelf_enter(&op->shelf, op->scheduler->now, &op->zsets[JOURNAL], op_error(op));
	struct entry *entry = page ? zset_add(page, zset_key(models, model), model->key_size, 1, op_error(op)) : NULL;

	if (!entry)
		return false;
	entry->words[WAS_ABSENT] = absent;
	memcpy(entry->words + VALUES, ((struct seer *)op)->values, op->node->exprs.count * sizeof(double));
	return true;
}

static bool show(struct op *op)
{
	key_begin(op);
	return !op->scheduler->evaluation.failed && key_add_row(op, op->row, op->node->row.count) &&
	       key_enter(op, &op->zsets[SHOWN], 1) && op_emit(op, op->row, 1);
}

static bool send_present(struct op *op, bool scores)
{
	const struct zset *rows = &op->zsets[ROWS];
	size_t keys = grouping_of(op)->key_count;

	hash_table_for_each(&rows->hash_table, entry)
	{
		struct entry *model = NULL;

		if (!entry->words[0])
			continue;
		memset(op->row, 0, op->node->row.count * sizeof *op->row);

		const uint8_t *key = zset_key(rows, entry), *measures = tuple_get_row(key, op->row, keys);

		tuple_get_row(measures, op->row + keys, width_of(op) - keys);
		if (scores && !enter_model(op, key, (size_t)(measures - key), &model))
			return false;
		if (model) {
			read_values(op);
			learn(op, model, op->scheduler->now, false);
		} else if (scores && !op->marks[CROWDED]++) {
			notices_say(op->scheduler->notices,
				    "there are more groups than memory for their forecasts; the newest get none");
		}
		if ((model && !note_values(op, model, false)) || !show(op))
			return false;
	}
	return true;
}

static bool send_absent(struct op *op)
{
	struct zset *models = &op->zsets[MODELS];

	hash_table_for_each(&models->hash_table, model)
	{
		if (!model->words[0] || model->words[LAST_TICK] == op->scheduler->now)
			continue;
		memset(op->row, 0, op->node->row.count * sizeof *op->row);
		tuple_get_row(zset_key(models, model), op->row, grouping_of(op)->key_count);
		zero_measures(op, op->row);
		read_values(op);

		bool known = learn(op, model, op->scheduler->now, true);

		if (!note_values(op, model, true) || (known && !show(op)))
			return false;
	}
	return true;
}

/* A capture's first and last windows hold only part of their time. */
static bool is_sound(const struct op *op)
{
	const struct scheduler *scheduler = op->scheduler;
	enum quality quality = quality_gaps(scheduler, op->node->inputs[0]);

	if (scheduler->plan->scan_count && !scheduler->live)
		quality = coverage_of_window(&scheduler->coverage, scheduler->now - op->node->cadence.slides[0],
					     scheduler->now)
				  .quality;
	return quality == QUALITY_EXACT;
}

static bool tick(struct op *op)
{
	struct zset *shown = &op->zsets[SHOWN];
	bool scores = is_sound(op);

	hash_table_for_each(&shown->hash_table, entry)
	{
		tuple_get_row(zset_key(shown, entry), op->row, op->node->row.count);
		if (!op_emit(op, op->row, -entry->words[0]))
			return false;
	}
	zset_clear(shown);
	op->marks[TICKS] += scores;
	return send_present(op, scores) && (!scores || !op->scheduler->live || send_absent(op)) && sweep_models(op) &&
	       (shelf_count(&op->shelf) <= JOURNAL_TICKS || shelf_drop(&op->shelf, op_checkpoint(op), op_error(op)));
}

static bool is_due(const struct op *op)
{
	return zset_count(&op->zsets[ROWS]) || zset_count(&op->zsets[SHOWN]) ||
	       (op->scheduler->live && zset_count(&op->zsets[MODELS]));
}

static bool replay(struct op *op, const struct shelved *page)
{
	hash_table_for_each(&page->zset.hash_table, entry)
	{
		struct entry *model;

		if (!enter_model(op, zset_key(&page->zset, entry), entry->key_size, &model))
			return false;
		memcpy(((struct seer *)op)->values, entry->words + VALUES, op->node->exprs.count * sizeof(double));
		if (model && model->words[LAST_TICK] < page->start)
			learn(op, model, page->start, entry->words[WAS_ABSENT]);
	}
	return sweep_models(op);
}

/* Every model that lives is in the journal's last page. */
static bool relink(struct op *op)
{
	size_t pages = shelf_count(&op->shelf);
	struct zset *models = &op->zsets[MODELS];

	for (size_t i = 0; i < pages; i++)
		if (!replay(op, shelf_at(&op->shelf, i)))
			return false;
	hash_table_for_each(&models->hash_table, model)
	{
		if (model->words[0] && (!pages || model->words[LAST_TICK] < shelf_at(&op->shelf, pages - 1)->start)) {
			memset(model->words, 0, 8 * models->hash_table.word_count);
			models->dead++;
		}
	}
	/* Hashes are seeded anew, so a model's next turn to be kept could come after its journal has gone. */
	models->keeping.changed = models->keeping.reshaped = true;
	return true;
}

int64_t forecast_unscored(const struct op *op)
{
	return op->marks[CROWDED];
}

const struct op_type forecast_op = { sizeof(struct seer), start, push, NULL, tick, is_due, NULL, relink };
