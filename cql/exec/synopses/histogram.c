/* An equi-depth histogram: buckets of equal weight, each standing at its median.
 *
 * Where the buckets part is known only at the end. Until then the values are kept as a Greenwald-Khanna summary, some
 * times finer, in which light neighbours are folded into the value above them. */
#include <stdlib.h>
#include <sys/param.h>

#include "cql/exec/synopses/sketch.h"

enum {
	FOLDED = 1,
	ABOVE
};                       /* of an entry's weight, what was lower values; and 1 + the most that later entries hold of
			    values up to its own, or 0 if it is new */
enum { COARSENESS = 1 }; /* in the header: how often the summary's error has been doubled */
enum { FINENESS = 16, HELD_PER_BUCKET = 128, LEAST_HELD = 2048 };

/* The values but NULL, in order. */
struct ladder {
	struct buffer buffer;
	struct entry **rungs, *null;
	size_t count;
	int64_t total;
};

static int compare_rungs(const void *left, const void *right)
{
	const struct entry *a = *(struct entry *const *)left, *b = *(struct entry *const *)right;

	return tuple_compare((const uint8_t *)(a->words + SYNOPSIS_WORDS), a->key_size,
			     (const uint8_t *)(b->words + SYNOPSIS_WORDS), b->key_size);
}

/* How much of what lies below a rung may be counted at it or above. */
static int64_t gap_below(const struct entry *rung)
{
	return rung->words[FOLDED] + rung->words[ABOVE] - 1;
}

static bool build_ladder(const struct sketch *sketch, struct ladder *ladder)
{
	if (!buffer_resize(&ladder->buffer, sketch->zset->table.count * sizeof(struct entry *),
			   sketch->zset->table.budget, sketch->error))
		return false;
	ladder->rungs = (struct entry **)ladder->buffer.bytes;
	sketch_for_each(sketch, entry) {
		if (*zset_key(sketch->zset, entry) == TUPLE_NULL) {
			ladder->null = entry;
			continue;
		}
		ladder->rungs[ladder->count++] = entry;
		ladder->total += entry->words[0];
	}
	qsort(ladder->rungs, ladder->count, sizeof(struct entry *), compare_rungs);
	for (size_t i = ladder->count; i-- > 0;) {
		if (ladder->rungs[i]->words[ABOVE])
			continue;
		ladder->rungs[i]->words[ABOVE] = 1 + (i + 1 < ladder->count ? gap_below(ladder->rungs[i + 1]) : 0);
	}
	return true;
}

/* The least and the greatest value stay. */
static void fold_rungs(const struct sketch *sketch, const struct ladder *ladder)
{
	int64_t allowed = (int64_t)MIN(((__int128)ladder->total << sketch_header(sketch)->words[COARSENESS]) /
					       ((__int128)FINENESS * sketch->size),
				       INT64_MAX);
	struct entry *above = ladder->rungs[ladder->count - 1];

	for (size_t i = ladder->count - 1; --i > 0;) {
		struct entry *rung = ladder->rungs[i];

		if (gap_below(above) + rung->words[0] > allowed) {
			above = rung;
			continue;
		}
		above->words[0] += rung->words[0];
		above->words[FOLDED] += rung->words[0];
		zset_weigh(sketch->zset, rung, 0);
	}
}

static bool add(const struct sketch *sketch, const uint8_t *key, size_t size, int64_t amount)
{
	int64_t room = MAX(HELD_PER_BUCKET * sketch->size, LEAST_HELD);
	struct ladder ladder = { 0 };

	if (!zset_add(sketch->zset, key, size, amount, sketch->error))
		return false;
	if (sketch_count(sketch) < room)
		return true;
	if (!build_ladder(sketch, &ladder))
		return false;
	fold_rungs(sketch, &ladder);
	buffer_free(&ladder.buffer, sketch->zset->table.budget);
	sketch_header(sketch)->words[COARSENESS] += sketch_count(sketch) > room / 4 * 3;
	return zset_sweep(sketch->zset, sketch->error);
}

/* The weight of the buckets whose medians lie among the first `rank` rows. With few values each is its own. */
static int64_t weight_up_to(const struct sketch *sketch, const struct ladder *ladder, int64_t rank)
{
	__int128 total = ladder->total, buckets = (2 * (__int128)rank * sketch->size + total) / (2 * total);

	if ((int64_t)ladder->count <= sketch->size)
		return rank;
	// NOLINTNEXTLINE(clang-analyzer-core.DivideZero): the parser takes no size of 0
	return (int64_t)((buckets * total + sketch->size / 2) / sketch->size);
}

static bool read_ladder(const struct sketch *sketch, const struct ladder *ladder, struct sketch_reader *reader)
{
	int64_t slack = 0, rank = 0, given = 0;

	for (size_t i = 0; i < ladder->count; i++) {
		rank += ladder->rungs[i]->words[0];

		int64_t over = weight_up_to(sketch, ladder, rank) - rank;

		slack = MAX(slack, MAX(over, (i + 1 < ladder->count ? gap_below(ladder->rungs[i + 1]) : 0) - over));
	}
	rank = 0;
	for (size_t i = 0; i < ladder->count; i++) {
		rank += ladder->rungs[i]->words[0];

		int64_t count = weight_up_to(sketch, ladder, rank) - given;

		given += count;
		if (count && !reader->take(reader, &(struct sketch_entry){ zset_key(sketch->zset, ladder->rungs[i]),
									   count, 1, slack }))
			return false;
	}
	return !ladder->null || reader->take(reader, &(struct sketch_entry){ zset_key(sketch->zset, ladder->null),
									     ladder->null->words[0], 1, slack });
}

static bool read_buckets(const struct sketch *sketch, struct sketch_reader *reader)
{
	struct ladder ladder = { 0 };
	bool good = build_ladder(sketch, &ladder) && read_ladder(sketch, &ladder, reader);

	buffer_free(&ladder.buffer, sketch->zset->table.budget);
	return good;
}

const struct synopsis_type histogram_synopsis = { add, read_buckets };
