/* A version 1 forecast saved each model only now and then, and a journal of the values since, with a pane for each
 * tick. */
#include <math.h>

#include "cql/exec/state/forecast_model.h"
#include "cql/upgrade/conversion.h"

enum { OLD_MODELS = 3 };
enum { WAS_ABSENT = 1, VALUES }; /* a journal entry's words; a value is a double, and NaN for none */

/* As operators/forecast.c has them. */
enum { MODELS = 2 };
enum { LAST_TICK = 1, SEEN, ABSENT, SERIES };
enum { LONGEST_ABSENCE = 300 };

struct old_series {
	int64_t learned;
	struct forecast_model model;
};

static void replay(const struct op *op, struct entry *model, const struct entry *noted, int64_t tick)
{
	struct old_series *series = (struct old_series *)(model->words + SERIES);

	for (size_t i = 0; i < op->node->exprs.count; i++, series++) {
		double value = value_integer(TYPE_FLOAT, noted->words[VALUES + i]).real;
		int64_t ticks = series->learned ? (tick - series->learned) / op->node->schedule.slides[0] : 1;

		if (isnan(value))
			continue;
		forecast_model_step(&series->model, value, MAX(ticks, 1) - 1);
		series->learned = tick;
	}
	model->words[0] = 1;
	model->words[LAST_TICK] = tick;
	model->words[noted->words[WAS_ABSENT] ? ABSENT : SEEN]++;
	if (!noted->words[WAS_ABSENT])
		model->words[ABSENT] = 0;
	if (model->words[ABSENT] >= MIN(model->words[SEEN], LONGEST_ABSENCE))
		memset(model->words, 0, 8 * op->zsets[MODELS].table.word_count);
}

/* Every model that lives is in the journal's last pane. */
void old_forecast_convert(struct conversion *conversion, struct op *op)
{
	const struct old_node *node = counterpart_of(conversion, op)->node;
	struct zset *models = &op->zsets[MODELS];
	int64_t last = INT64_MAX;

	conversion_check(conversion,
			 old_read_entries(conversion->old, OLD_PIECE_TABLE(OLD_MODELS) + (int64_t)node->part,
					  &models->table, op_error(op)));
	for_each_old_pane(conversion->old, node->part, tick)
	{
		const struct hash_table *journal =
			conversion_read(conversion, 0, tick + (int64_t)node->part, node->word_count);

		hash_table_for_each(journal, noted) {
			struct entry *model = hash_table_enter(&models->table, hash_table_key(journal, noted),
							       noted->key_size, op_error(op));

			conversion_check(conversion, model);
			if (model->words[LAST_TICK] < tick)
				replay(op, model, noted, tick);
		}
		last = tick;
	}
	zset_for_each(models, model)
		model->words[0] = model->words[0] && model->words[LAST_TICK] >= last;
	conversion_check(conversion, zset_sweep(models, op_error(op)));
}
