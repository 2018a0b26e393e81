/* For the tools that make up a history: they fill one batch, and store it as a daemon would have. */
#pragma once

#include <err.h>

#include "userspace/store/write/store.h"

/* Commits the batch at that time, lets what is old enough become cold, and frees it. Exits on failure. */
static inline void store_batch(const char *state_dir, struct batch *batch, int64_t time)
{
	struct error error;
	struct store *store = store_open(state_dir, &error);
	size_t size;

	batch_set_marks(batch, &(struct marks){ .time = time });
	if (!store || !store_commit(store, batch, 1 << 30, &size, &error))
		errx(1, "%s", error.message);
	while (store_tidy(store, NULL))
		continue;
	batch_free(batch);
	store_close(store);
}

/* Adds an exact or estimated answer of query 1, whose rows lie one after another in `values`. */
static inline bool add_answer(struct batch *batch, const struct heading *heading, struct tick tick,
			      const struct value *values, size_t rows, struct error *error)
{
	static struct budget budget = { .limit = SIZE_MAX }; /* the blocks keep it */
	bool estimated = tick.quality == QUALITY_ESTIMATED;
	struct grade grade = { .quality = tick.quality, .bounded = estimated, .error = estimated ? 0.25 : 0 };
	struct block *block = NULL;
	struct recorder recorder;

	recorder_start(&recorder, heading->count, &budget);

	bool good = recorder.sink.begin(&recorder.sink, &tick, error);

	for (size_t row = 0; good && row < rows; row++)
		good = recorder.sink.row(&recorder.sink, values + row * heading->count, grade, error);
	good = good && recorder.sink.end(&recorder.sink, error) && recorder_take(&recorder, &block, error) &&
	       batch_add_answers(batch, 1, 1, block, error);
	block_release(block);
	recorder_free(&recorder);
	return good;
}
