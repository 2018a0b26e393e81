/* The largest Haar coefficients of a column's frequencies. An open pane holds the frequencies themselves, one for
 * each step; reading it keeps the coefficients, and gives the runs of equal frequency that they describe. */
#include <math.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cql/exec/synopses/synopsis_type.h"

/* Up to 2^FINE_BITS each number is a step. Beyond, each doubling has 2^OCTAVE_BITS of them. */
enum { FINE_BITS = 17, OCTAVE_BITS = 10, FINE = 1 << FINE_BITS, OCTAVE = 1 << OCTAVE_BITS };
enum { ROUNDED = 1 }; /* in a step's entry: the weight of the values that were rounded to it */

int64_t wavelet_step(int64_t value)
{
	uint64_t size = value < 0 ? -(uint64_t)value : (uint64_t)value;

	if (size < FINE)
		return value;

	int bits = 63 - __builtin_clzll(size);
	int64_t step = FINE + (int64_t)(bits - FINE_BITS) * OCTAVE + (int64_t)(size >> (bits - OCTAVE_BITS)) - OCTAVE;

	return value < 0 ? -step : step;
}

int64_t wavelet_value(int64_t step)
{
	int64_t beyond = MIN(llabs(step) - FINE, (63 - FINE_BITS) * OCTAVE);

	if (beyond < 0)
		return step;

	uint64_t size = (uint64_t)(OCTAVE + beyond % OCTAVE) << (FINE_BITS - OCTAVE_BITS + beyond / OCTAVE);

	return (int64_t)(step < 0 ? -size : size);
}

static bool add(const struct sketch *sketch, const uint8_t *key, size_t size, int64_t amount)
{
	uint8_t stepped[TUPLE_VALUE_SIZE];
	struct value value;

	tuple_get(key, &value);
	if (value.type == TYPE_NULL)
		return zset_add(sketch->zset, key, size, amount, sketch->error);

	int64_t step = wavelet_step(value.integer);
	struct entry *entry =
		zset_add(sketch->zset, stepped, (size_t)(tuple_put_integer(stepped, TUPLE_INT, step) - stepped), amount,
			 sketch->error);

	if (entry && wavelet_value(step) != value.integer)
		entry->words[ROUNDED] += amount;
	return entry;
}

/* A binary tree in an array: node 1 is the root, and the steps' own nodes start at `width`. */
struct haar {
	int64_t least;          /* the first step */
	size_t width, used;     /* the number of steps; those past `used` only pad the tree */
	int64_t *sums;          /* of the true frequencies under each node */
	long double *estimates; /* the same, reconstructed from the kept coefficients */
	struct detail {
		double size; /* normalised, so that dropping the smallest causes the least error */
		size_t node;
	} * details;
};

static int64_t difference_at(const struct haar *haar, size_t node)
{
	return haar->sums[2 * node] - haar->sums[2 * node + 1];
}

static int compare_details(const void *left, const void *right)
{
	const struct detail *a = left, *b = right;

	return a->size != b->size ? (a->size < b->size) - (a->size > b->size)
				  : (a->node > b->node) - (a->node < b->node);
}

/* The total is always one of the coefficients kept. */
static void transform(const struct haar *haar, int64_t kept)
{
	size_t count = 0;

	for (size_t node = haar->width; node-- > 1;) {
		haar->sums[node] = haar->sums[2 * node] + haar->sums[2 * node + 1];
		if (difference_at(haar, node))
			haar->details[count++] =
				(struct detail){ .size = fabs((double)difference_at(haar, node)) /
							 sqrt((double)(haar->width >> (63 - __builtin_clzll(node)))),
						 .node = node };
	}
	qsort(haar->details, count, sizeof *haar->details, compare_details);
	for (size_t i = 0; i < count && (int64_t)i < kept - 1; i++) /* stored for now in its node's left child */
		haar->estimates[2 * haar->details[i].node] = difference_at(haar, haar->details[i].node);
	haar->estimates[1] = haar->sums[1];
	for (size_t node = 1; node < haar->width; node++) {
		haar->estimates[2 * node] = (haar->estimates[node] + haar->estimates[2 * node]) / 2;
		haar->estimates[2 * node + 1] = haar->estimates[node] - haar->estimates[2 * node];
	}
}

/* Dropped coefficients can leave a frequency below zero. So the running total is not allowed to fall, which takes it no
 * further from the true one. With no reader, this only finds the slack. */
static bool walk_runs(const struct haar *haar, struct sketch_reader *reader, int64_t *slack)
{
	const long double *frequencies = haar->estimates + haar->width;
	int64_t given = 0, truth = 0;
	long double running = 0;

	for (size_t first = 0, end; first < haar->used; first = end) {
		uint8_t key[TUPLE_VALUE_SIZE];

		for (end = first + 1; end < haar->used && frequencies[end] == frequencies[first];)
			end++;

		int64_t span = (int64_t)(end - first);

		running = end < haar->used ? running + frequencies[first] * span : haar->sums[1];

		int64_t count = MAX(llroundl(fminl(running, haar->sums[1])) - given, 0);

		for (int64_t i = 0; !reader && i < span; i++) {
			truth += haar->sums[haar->width + first + (size_t)i];
			*slack = MAX(*slack, llabs(given + sketch_share(count, i + 1, span) - truth));
		}
		given += count;
		tuple_put_integer(key, TUPLE_INT, wavelet_value(haar->least + (int64_t)first));
		if (reader && count &&
		    !reader->take(reader, &(struct sketch_entry){
						  .key = key, .count = count, .span = span, .sample_error = *slack }))
			return false;
	}
	return true;
}

/* False for the entry of NULLs. */
static bool step_of(const struct sketch *sketch, const struct entry *entry, int64_t *step)
{
	struct value value;

	tuple_get(zset_key(sketch->zset, entry), &value);
	*step = value.integer;
	return value.type != TYPE_NULL;
}

static struct haar measure(const struct sketch *sketch)
{
	struct haar haar = { .least = INT64_MAX, .width = 1 };
	int64_t step, most = INT64_MIN;

	sketch_for_each(sketch, entry) {
		if (step_of(sketch, entry, &step)) {
			haar.least = MIN(haar.least, step);
			most = MAX(most, step);
			haar.used = (size_t)(most - haar.least + 1);
		}
	}
	while (haar.width < haar.used)
		haar.width *= 2;
	return haar;
}

/* Rounding moves no value past another step, so a count up to any value is off by at most what one step rounded. */
static bool read_runs(const struct sketch *sketch, struct sketch_reader *reader)
{
	struct budget *budget = sketch->zset->table.budget;
	struct haar haar = measure(sketch);
	struct buffer memory = { 0 };
	int64_t slack = 0, nulls = 0, rounded = 0, step;

	if (!buffer_resize(&memory,
			   haar.width * (2 * sizeof *haar.estimates + 2 * sizeof *haar.sums + sizeof *haar.details),
			   budget, sketch->error))
		return false;
	haar.estimates = memset(memory.bytes, 0, memory.capacity);
	haar.sums = (int64_t *)(haar.estimates + 2 * haar.width);
	haar.details = (struct detail *)(haar.sums + 2 * haar.width);
	sketch_for_each(sketch, entry) {
		*(step_of(sketch, entry, &step) ? &haar.sums[haar.width + (size_t)(step - haar.least)] : &nulls) =
			entry->words[0];
		rounded = MAX(rounded, entry->words[ROUNDED]);
	}
	transform(&haar, sketch->size);
	walk_runs(&haar, NULL, &slack);
	slack += rounded;

	bool good =
		walk_runs(&haar, reader, &slack) &&
		(!nulls ||
		 reader->take(reader,
			      &(struct sketch_entry){ .key = NULL, .count = nulls, .span = 1, .sample_error = slack }));

	buffer_free(&memory, budget);
	return good;
}

const struct synopsis_type wavelet_synopsis = { .add = add, .read = read_runs };
