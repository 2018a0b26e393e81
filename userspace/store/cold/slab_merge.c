#include "userspace/store/cold/slab_merge.h"

#include <stdlib.h>

#include "cql/types/secure_random.h"

enum { TABLE_BITS = 16, TABLE_SIZE = 1 << TABLE_BITS };

_Static_assert(SLAB_ROW_LIMIT < TABLE_SIZE / 2, "groups are numbered in 16 bits, and the table stays half empty");

struct slab_merge {
	const struct heading *heading;
	const struct row_merge *plan;
	const bool *wanted;
	struct unpacker *unpacker;
	bool splits;              /* rows with a sum become two, as struct row_merge says */
	uint64_t hash_multiplier; /* odd and secret, so that traffic cannot be made to collide in the table */
	struct buffer *totals;    /* by column */

	/* Rows that are equal in the keys so far have the same group. */
	size_t group_count;
	uint16_t groups[SLAB_ROW_LIMIT];
	/* By group: the one that it was split from, and its word in the last key. */
	uint16_t parents[SLAB_ROW_LIMIT];
	uint64_t words[SLAB_ROW_LIMIT];
	uint16_t table[TABLE_SIZE]; /* a group plus 1, or 0. At the end it has each group's latest merged row plus 1. */

	uint16_t targets[SLAB_ROW_LIMIT]; /* by row: the merged row that it goes to */
	size_t count;
	uint16_t places[SLAB_ROW_LIMIT], counts[SLAB_ROW_LIMIT]; /* by merged row */
};

static bool is_read(const struct slab_merge *merge, size_t column)
{
	return column < merge->heading->count && (!merge->wanted || merge->wanted[column]);
}

static bool is_total(const struct slab_merge *merge, size_t column)
{
	return is_read(merge, column) && merge->plan->kinds[column] != MERGE_KEY;
}

struct slab_merge *slab_merge_open(const struct heading *heading, const struct row_merge *plan, const bool *wanted,
				   struct unpacker *unpacker)
{
	struct slab_merge *merge = calloc(1, sizeof *merge);

	if (!merge)
		return NULL;
	merge->heading = heading;
	merge->plan = plan;
	merge->wanted = wanted;
	merge->unpacker = unpacker;
	merge->hash_multiplier = random_u64() | 1;
	for (size_t i = 0; i < heading->count; i++)
		merge->splits |= plan->counts && is_read(merge, i) && plan->kinds[i] == MERGE_SUM;
	merge->totals = calloc(heading->count + 1, sizeof *merge->totals);
	if (merge->totals)
		return merge;
	free(merge);
	return NULL;
}

void slab_merge_close(struct slab_merge *merge)
{
	if (!merge)
		return;
	for (size_t i = 0; i < merge->heading->count; i++)
		free(merge->totals[i].bytes);
	free(merge->totals);
	free(merge);
}

/* Up to a batch of the rows. */
static struct slab_rows rows_from(struct slab_rows rows, size_t first)
{
	return (struct slab_rows){ .reader = rows.reader,
				   .places = rows.places + first,
				   .count = MIN(rows.count - first, (size_t)BATCH_ROWS) };
}

static uint16_t find_group(struct slab_merge *merge, uint16_t parent, uint64_t word)
{
	uint64_t mixed = word * merge->hash_multiplier + parent;
	size_t place = (mixed ^ mixed >> 32) * merge->hash_multiplier >> (64 - TABLE_BITS);

	for (; merge->table[place]; place = (place + 1) % TABLE_SIZE) {
		uint16_t group = merge->table[place] - 1;

		if (merge->words[group] == word && merge->parents[group] == parent)
			return group;
	}
	merge->words[merge->group_count] = word;
	merge->parents[merge->group_count] = parent;
	merge->table[place] = (uint16_t)++merge->group_count;
	return merge->table[place] - 1;
}

/* Turns places in the table into groups, which are numbered as they first come. */
static void number_places(struct slab_merge *merge, uint16_t *places, size_t count)
{
	size_t group_count = merge->group_count;

	for (size_t i = 0; i < count; i++) {
		size_t known = merge->table[places[i]], is_new = !known;

		group_count += is_new;
		known |= group_count & -is_new; /* no branch could be predicted */
		merge->table[places[i]] = (uint16_t)known;
		places[i] = (uint16_t)(known - 1);
	}
	merge->group_count = group_count;
}

static bool is_worth_it(size_t merged, size_t rows)
{
	return merged <= rows / 3 * 2;
}

/* Splits the groups by one more key. If its words are small, as codes and ports are, each pair of a group and a word
 * has a place of its own in the table and needs no hash. If those places are few, they will do as groups. */
static void split_groups(struct slab_merge *merge, struct slab_rows rows, size_t column, enum slab_word part)
{
	uint64_t words[BATCH_ROWS], limit = slab_rows_word_limit(rows, column, part);
	bool small = limit <= TABLE_SIZE && merge->group_count * limit <= TABLE_SIZE;
	bool few = small && is_worth_it(merge->group_count * limit, rows.count);

	if (limit == 1)
		return;
	if (!few)
		memset(merge->table, 0, sizeof merge->table);
	merge->group_count = few ? merge->group_count * limit : 0;
	for (size_t first = 0; first < rows.count; first += BATCH_ROWS) {
		struct slab_rows some = rows_from(rows, first);
		uint16_t *groups = merge->groups + first;

		if (!slab_rows_words(some, column, part, words))
			return;
		for (size_t i = 0; small && i < some.count; i++)
			groups[i] = (uint16_t)(groups[i] * limit + words[i]);
		for (size_t i = 0; !small && i < some.count; i++)
			groups[i] = find_group(merge, groups[i], words[i]);
		if (small && !few)
			number_places(merge, groups, some.count);
	}
}

/* A group gets a new merged row if it has none since the last tick that must stay apart, or to give a tick its first.
 */
static void assign_targets(struct slab_merge *merge, struct slab_rows rows, const struct slab_tick *tick)
{
	uint16_t *latest = memset(merge->table, 0, merge->group_count * sizeof *latest);
	size_t count = 0, floor = 0;

	memset(merge->counts, 0, rows.count * sizeof *merge->counts);
	for (size_t row = 0; row < rows.count; tick++) {
		floor = tick->stays_apart ? count : floor;
		if (rows.places[row] < tick->row_end)
			latest[merge->groups[row]] = 0;
		for (size_t end = tick->row_end; row < rows.count && rows.places[row] < end; row++) {
			size_t known = latest[merge->groups[row]], is_new = known <= floor;
			size_t target = known - 1 + ((count + 1 - known) & -is_new); /* no branch could be predicted */

			merge->places[count] = rows.places[row];
			count += is_new;
			latest[merge->groups[row]] = (uint16_t)(target + 1);
			merge->targets[row] = (uint16_t)target;
			merge->counts[target]++;
		}
	}
	merge->count = count;
}

/* False if a sum overflows. */
static bool fold(enum merge_kind kind, const int64_t *values, const uint16_t *targets, size_t count, int64_t *totals)
{
	bool overflow = false;

	for (size_t i = 0; kind == MERGE_SUM && i < count; i++)
		overflow |= __builtin_add_overflow(totals[targets[i]], values[i], &totals[targets[i]]);
	for (size_t i = 0; kind == MERGE_MIN && i < count; i++)
		totals[targets[i]] = MIN(totals[targets[i]], values[i]);
	for (size_t i = 0; kind == MERGE_MAX && i < count; i++)
		totals[targets[i]] = MAX(totals[targets[i]], values[i]);
	for (size_t i = 0; kind == MERGE_OR && i < count; i++)
		totals[targets[i]] |= values[i];
	return !overflow;
}

/* The buffer has room for the rows to be split. */
static bool add_up(struct slab_merge *merge, struct slab_rows rows, size_t column)
{
	enum merge_kind kind = merge->plan->kinds[column];
	int64_t values[BATCH_ROWS] = { 0 }, start = kind == MERGE_MIN ? INT64_MAX : kind == MERGE_MAX ? INT64_MIN : 0;
	int64_t *totals = (int64_t *)unpack_room(merge->unpacker, &merge->totals[column], rows.count * sizeof *totals);
	bool nulls[BATCH_ROWS];
	struct vector vector = { .type = TYPE_INT, .nulls = nulls, .integers = values };

	for (size_t i = 0; totals && i < merge->count; i++)
		totals[i] = start;
	for (size_t first = 0; totals && first < rows.count; first += BATCH_ROWS) {
		struct slab_rows some = rows_from(rows, first);

		if (!slab_rows_read(some, column, &vector) || memchr(nulls, true, some.count) ||
		    !fold(kind, values, merge->targets + first, some.count, totals))
			return false;
	}
	return totals;
}

/* Follows each merged row that stands for several by one with no sums, which stands for all but one of them. It works
 * in place, from the last row back. */
static void split_rows(struct slab_merge *merge)
{
	uint16_t *sources = merge->targets; /* by new row */
	size_t count = 0;

	for (size_t i = 0; i < merge->count; i++) {
		sources[count] = (uint16_t)i;
		count += merge->counts[i] > 1;
		sources[count++] = (uint16_t)i;
	}
	for (size_t column = 0; column < merge->heading->count; column++) {
		int64_t *totals = (int64_t *)merge->totals[column].bytes;
		bool sums = merge->plan->kinds[column] == MERGE_SUM;

		for (size_t i = is_total(merge, column) ? count - 1 : 0; i; i--)
			totals[i] = totals[sources[i]] & -(int64_t)(!sums | (sources[i] != sources[i - 1]));
	}
	for (size_t i = count - 1; i; i--) {
		merge->places[i] = merge->places[sources[i]];
		merge->counts[i] = (uint16_t)(1 + (merge->counts[sources[i]] - 2) * (sources[i] == sources[i - 1]));
	}
	merge->counts[0] = 1;
	merge->count = count;
}

struct slab_rows slab_merge_run(struct slab_merge *merge, struct slab_rows rows, const struct slab_tick *ticks)
{
	memset(merge->groups, 0, rows.count * sizeof *merge->groups);
	merge->group_count = 1;
	for (size_t i = 0; i < merge->heading->count; i++) {
		if (!is_read(merge, i) || is_total(merge, i))
			continue;
		split_groups(merge, rows, i, SLAB_WORD_VALUE);
		split_groups(merge, rows, i, SLAB_WORD_NULL);
		if (merge->unpacker->failed || !is_worth_it(merge->group_count, rows.count))
			return rows;
	}
	assign_targets(merge, rows, ticks);
	if (!is_worth_it(merge->count, rows.count))
		return rows;
	for (size_t i = 0; i < merge->heading->count; i++)
		if (is_total(merge, i) && !add_up(merge, rows, i))
			return rows;
	if (merge->splits)
		split_rows(merge);
	return (struct slab_rows){
		.reader = rows.reader, .places = merge->places, .counts = merge->counts, .count = merge->count
	};
}

const int64_t *slab_merge_totals(const struct slab_merge *merge, size_t column)
{
	return is_total(merge, column) ? (const int64_t *)merge->totals[column].bytes : NULL;
}
