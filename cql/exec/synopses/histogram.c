/* An equi-depth histogram: buckets of equal weight, each represented by its median.
 *
 * The buckets' bounds are known only at the end. Until then the values are kept as a Greenwald-Khanna summary,
 * which is up to FINENESS times finer. */
#include <stdlib.h>
#include <sys/param.h>

#include "cql/exec/synopses/synopsis_type.h"

enum {
	MERGED = 1, /* the part of an entry's weight that came from lower values */
	ABOVE,      /* 1 + the most that later entries hold of values up to this one; 0 in a new entry */
};
enum { COARSENESS = 1 }; /* in the header: how often the summary's error has been doubled */
enum { FINENESS = 16, HELD_PER_BUCKET = 128, LEAST_HELD = 2048 };

/* The entries in order of value, with that of NULL apart. */
struct summary {
	struct buffer buffer;
	struct entry **entries, *null;
	size_t count;
	int64_t total;
};

static int compare_entries(const void *left, const void *right)
{
	const struct entry *a = *(struct entry *const *)left, *b = *(struct entry *const *)right;

	return tuple_compare((const uint8_t *)(a->words + SYNOPSIS_WORDS), a->key_size,
			     (const uint8_t *)(b->words + SYNOPSIS_WORDS), b->key_size);
}

/* The most weight of lower values that may be counted in this entry or later ones. */
static int64_t rank_error(const struct entry *entry)
{
	return entry->words[MERGED] + entry->words[ABOVE] - 1;
}

static bool sort_summary(const struct sketch *sketch, struct summary *summary)
{
	if (!buffer_resize(&summary->buffer, sketch->zset->table.count * sizeof(struct entry *),
			   sketch->zset->table.budget, sketch->error))
		return false;
	summary->entries = (struct entry **)summary->buffer.bytes;
	sketch_for_each(sketch, entry) {
		if (*zset_key(sketch->zset, entry) == TUPLE_NULL) {
			summary->null = entry;
			continue;
		}
		summary->entries[summary->count++] = entry;
		summary->total += entry->words[0];
	}
	qsort(summary->entries, summary->count, sizeof(struct entry *), compare_entries);
	for (size_t i = summary->count; i-- > 0;) {
		if (summary->entries[i]->words[ABOVE])
			continue;
		summary->entries[i]->words[ABOVE] =
			1 + (i + 1 < summary->count ? rank_error(summary->entries[i + 1]) : 0);
	}
	return true;
}

/* Merges light entries into the next higher one. The least and the greatest value stay. */
static void compress_summary(const struct sketch *sketch, const struct summary *summary)
{
	int64_t allowed = (int64_t)MIN(((__int128)summary->total << sketch_header(sketch)->words[COARSENESS]) /
					       ((__int128)FINENESS * sketch->size),
				       INT64_MAX);
	struct entry *above = summary->entries[summary->count - 1];

	for (size_t i = summary->count - 1; --i > 0;) {
		struct entry *entry = summary->entries[i];

		if (rank_error(above) + entry->words[0] > allowed) {
			above = entry;
			continue;
		}
		above->words[0] += entry->words[0];
		above->words[MERGED] += entry->words[0];
		zset_weigh(sketch->zset, entry, 0);
	}
}

static bool add(const struct sketch *sketch, const uint8_t *key, size_t size, int64_t amount)
{
	int64_t room = MAX(HELD_PER_BUCKET * sketch->size, LEAST_HELD);
	struct summary summary = { 0 };

	if (!zset_add(sketch->zset, key, size, amount, sketch->error))
		return false;
	if (sketch_count(sketch) < room)
		return true;
	if (!sort_summary(sketch, &summary))
		return false;
	compress_summary(sketch, &summary);
	buffer_free(&summary.buffer, sketch->zset->table.budget);
	sketch_header(sketch)->words[COARSENESS] += sketch_count(sketch) > room / 4 * 3;
	return zset_sweep(sketch->zset, sketch->error);
}

/* The weight of the buckets whose medians lie among the first `rank` rows. With few values each is its own. */
static int64_t weight_up_to(const struct sketch *sketch, const struct summary *summary, int64_t rank)
{
	__int128 total = summary->total, buckets = (2 * (__int128)rank * sketch->size + total) / (2 * total);

	if ((int64_t)summary->count <= sketch->size)
		return rank;
	// NOLINTNEXTLINE(clang-analyzer-core.DivideZero): the parser takes no size of 0
	return (int64_t)((buckets * total + sketch->size / 2) / sketch->size);
}

static bool read_summary(const struct sketch *sketch, const struct summary *summary, struct sketch_reader *reader)
{
	int64_t slack = 0, rank = 0, given = 0;

	for (size_t i = 0; i < summary->count; i++) {
		rank += summary->entries[i]->words[0];

		int64_t over = weight_up_to(sketch, summary, rank) - rank;

		slack = MAX(slack,
			    MAX(over, (i + 1 < summary->count ? rank_error(summary->entries[i + 1]) : 0) - over));
	}
	rank = 0;
	for (size_t i = 0; i < summary->count; i++) {
		rank += summary->entries[i]->words[0];

		int64_t count = weight_up_to(sketch, summary, rank) - given;

		given += count;
		if (count &&
		    !reader->take(reader, &(struct sketch_entry){ .key = zset_key(sketch->zset, summary->entries[i]),
								  .count = count,
								  .span = 1,
								  .sample_error = slack }))
			return false;
	}
	return !summary->null ||
	       reader->take(reader, &(struct sketch_entry){ .key = zset_key(sketch->zset, summary->null),
							    .count = summary->null->words[0],
							    .span = 1,
							    .sample_error = slack });
}

static bool read_buckets(const struct sketch *sketch, struct sketch_reader *reader)
{
	struct summary summary = { 0 };
	bool good = sort_summary(sketch, &summary) && read_summary(sketch, &summary, reader);

	buffer_free(&summary.buffer, sketch->zset->table.budget);
	return good;
}

const struct synopsis_type histogram_synopsis = { .add = add, .read = read_buckets };
