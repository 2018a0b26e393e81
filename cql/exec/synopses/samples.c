/* Gibbons and Matias's two samples. Both hold values with counts, and raise their rate until few enough are left.
 *
 * A concise sample draws every row. A counting sample draws only until a value is in, and counts it exactly from then
 * on, which suits the commonest values. */
#include "cql/exec/synopses/synopsis_type.h"

enum { RATE_LESS_ONE = 1 }; /* in the header: the rate, less one */

static int64_t rate_of(const struct sketch *sketch)
{
	return sketch_header(sketch)->words[RATE_LESS_ONE] + 1;
}

/* Resamples a count from the rate `before` to the higher rate `after`. */
typedef int64_t resampler(struct rng *rng, int64_t count, double before, double after);

static int64_t resample_concise(struct rng *rng, int64_t count, double before, double after)
{
	return rng_successes(rng, count, before / after);
}

/* The row that admitted the value is drawn again at the new rate. If it fails, the later rows are drawn in turn. */
static int64_t resample_counting(struct rng *rng, int64_t count, double before, double after)
{
	int64_t lost = rng_fraction(rng) <= before / after ? 0 : 1 + rng_failures(rng, 1 / after);

	return lost < count ? count - lost : 0;
}

static bool admit(const struct sketch *sketch, const uint8_t *key, size_t size, int64_t count, resampler *resample)
{
	if (count > 0 && !zset_add(sketch->zset, key, size, count, sketch->error))
		return false;
	while (sketch_count(sketch) > sketch->size) {
		int64_t before = rate_of(sketch), after = before + before / 10 + 1;

		sketch_header(sketch)->words[RATE_LESS_ONE] = after - 1;
		sketch_for_each(sketch, entry)
			zset_weigh(sketch->zset, entry,
				   resample(sketch->rng, entry->words[0], (double)before, (double)after));
		if (!zset_sweep(sketch->zset, sketch->error))
			return false;
	}
	return true;
}

static bool add_concise(const struct sketch *sketch, const uint8_t *key, size_t size, int64_t amount)
{
	return admit(sketch, key, size, rng_successes(sketch->rng, amount, 1 / (double)rate_of(sketch)),
		     resample_concise);
}

static bool add_counting(const struct sketch *sketch, const uint8_t *key, size_t size, int64_t amount)
{
	if (!hash_table_find(&sketch->zset->table, key, size))
		amount -= rng_failures(sketch->rng, 1 / (double)rate_of(sketch));
	return admit(sketch, key, size, amount, resample_counting);
}

/* An entry's estimate is `scale` times its count, plus `missed`. An empty sample still reports its rate. */
static bool read_scaled(const struct sketch *sketch, struct sketch_reader *reader, int64_t scale, int64_t missed)
{
	sketch_for_each(sketch, entry)
		if (!reader->take(reader, &(struct sketch_entry){ .key = zset_key(sketch->zset, entry),
								  .count = entry->words[0] * scale + missed,
								  .span = 1,
								  .sample_error = rate_of(sketch) }))
			return false;
	return sketch_count(sketch) ||
	       reader->take(reader, &(struct sketch_entry){ .span = 1, .sample_error = rate_of(sketch) });
}

static bool read_concise(const struct sketch *sketch, struct sketch_reader *reader)
{
	return read_scaled(sketch, reader, rate_of(sketch), 0);
}

/* Adds the mean number of rows missed before admission, which also makes up for values that were never admitted. */
static bool read_counting(const struct sketch *sketch, struct sketch_reader *reader)
{
	return read_scaled(sketch, reader, 1, rate_of(sketch) - 1);
}

const struct synopsis_type concise_synopsis = { .add = add_concise, .read = read_concise };
const struct synopsis_type counting_synopsis = { .add = add_counting, .read = read_counting };
