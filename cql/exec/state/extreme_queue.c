#include "cql/exec/state/extreme_queue.h"

#include "cql/exec/unit_weights.h"

static int64_t *words_at(const struct zset *entries, int64_t link)
{
	return ((struct entry *)(entries->table.entries.bytes + 8 * (size_t)(link - 1)))->words;
}

static void remove_entry(struct zset *entries, int64_t *queue, int64_t link)
{
	int64_t *words = words_at(entries, link);

	words[0] = 0;
	entries->dead++;
	words_at(entries, words[EXTREME_OLDER])[EXTREME_NEWER] = words[EXTREME_NEWER];
	words_at(entries, words[EXTREME_NEWER])[EXTREME_OLDER] = words[EXTREME_OLDER];
	if (*queue == link)
		*queue = words[EXTREME_NEWER] == link ? 0 : words[EXTREME_NEWER];
}

static bool append(struct zset *entries, int64_t *queue, int64_t rank, int64_t weight, struct error *error)
{
	struct entry *entry = hash_table_begin_entry(&entries->table, 0, error);

	if (!entry)
		return false;
	hash_table_end_entry(&entries->table, entry, 0);

	int64_t link = zset_link(entries, entry), oldest = *queue ?: link;
	int64_t newest = *queue ? words_at(entries, oldest)[EXTREME_OLDER] : link;

	entry->words[0] = weight;
	entry->words[EXTREME_RANK] = rank;
	entry->words[EXTREME_OLDER] = newest;
	entry->words[EXTREME_NEWER] = oldest;
	words_at(entries, newest)[EXTREME_NEWER] = words_at(entries, oldest)[EXTREME_OLDER] = link;
	*queue = oldest;
	return true;
}

/* The last entry that the rank beats takes it, so most values need no new one. */
static bool enter(struct zset *entries, int64_t *queue, int64_t rank, int64_t weight, struct error *error)
{
	int64_t link = *queue ? words_at(entries, *queue)[EXTREME_OLDER] : 0;
	int64_t *newest = link ? words_at(entries, link) : NULL;

	if (!newest || newest[EXTREME_RANK] > rank)
		return append(entries, queue, rank, weight, error);
	while (link != *queue && words_at(entries, newest[EXTREME_OLDER])[EXTREME_RANK] <= rank) {
		remove_entry(entries, queue, link);
		link = newest[EXTREME_OLDER];
		newest = words_at(entries, link);
	}
	newest[0] = weight + (newest[EXTREME_RANK] == rank ? newest[0] : 0);
	newest[EXTREME_RANK] = rank;
	return true;
}

/* Unless it is the best, it was left out when a better one came. */
static inline void leave(struct zset *entries, int64_t *queue, int64_t rank, int64_t weight)
{
	int64_t *oldest = *queue ? words_at(entries, *queue) : NULL;

	if (oldest && oldest[EXTREME_RANK] == rank && (oldest[0] += weight) <= 0)
		remove_entry(entries, queue, *queue);
}

/* Rows of one group that all come: only those that no later one of them beats need enter. */
static bool enter_unbeaten(struct zset *entries, const struct extreme_rows *rows, struct error *error)
{
	const int64_t *ranks = rows->ranks;
	uint16_t places[BATCH_ROWS];
	int64_t best = INT64_MIN;
	size_t count = 0;

#pragma GCC unroll 4
	for (size_t i = rows->count; i > 0; i--) {
		if (__builtin_expect(ranks[i - 1] >= best, false)) {
			best = ranks[i - 1];
			places[count++] = (uint16_t)(i - 1);
		}
	}
	while (count--)
		if (!enter(entries, *rows->states + rows->offset, ranks[places[count]], 1, error))
			return false;
	return true;
}

/* Rows of one group that all leave. */
static void leave_all(struct zset *entries, const struct extreme_rows *rows)
{
	const int64_t *ranks = rows->ranks;
	int64_t *queue = *rows->states + rows->offset, best = *queue ? extreme_queue_best(entries, *queue) : 0;

#pragma GCC unroll 4
	for (size_t i = 0, count = rows->count; i < count; i++) {
		if (__builtin_expect(ranks[i] == best, false)) {
			leave(entries, queue, best, -1);
			best = *queue ? extreme_queue_best(entries, *queue) : 0;
		}
	}
}

bool extreme_queue_add(struct zset *entries, struct extreme_rows rows, struct error *error)
{
	int64_t unit = rows.one_state ? unit_of_weights(rows.weights) : 0;

	if (unit > 0)
		return enter_unbeaten(entries, &rows, error);
	if (unit < 0)
		leave_all(entries, &rows);
	for (size_t i = 0; !unit && i < rows.count; i++) {
		int64_t *queue = rows.states[i] + rows.offset;

		if (rows.weights[i] < 0)
			leave(entries, queue, rows.ranks[i], rows.weights[i]);
		else if (rows.weights[i] && !enter(entries, queue, rows.ranks[i], rows.weights[i], error))
			return false;
	}
	return true;
}

static void move_entry(struct zset *entries, int64_t from, int64_t to)
{
	int64_t *words = words_at(entries, to);

	memcpy(words, words_at(entries, from), EXTREME_WORDS * sizeof *words);
	if (words[EXTREME_NEWER] == from)
		words[EXTREME_NEWER] = words[EXTREME_OLDER] = to;
	words_at(entries, words[EXTREME_OLDER])[EXTREME_NEWER] = to;
	words_at(entries, words[EXTREME_NEWER])[EXTREME_OLDER] = to;
}

/* It needs no memory: live entries from the end fill the places of the dead. One that has moved leaves its new link
 * behind as its rank, for the group that names it. */
void extreme_queue_sweep(struct zset *entries, struct zset *groups, size_t offset)
{
	int64_t step = (int64_t)hash_table_entry_size(&entries->table, 0) / 8;
	int64_t end = 1 + step * (int64_t)zset_count(entries), hole = 1;

	for (int64_t link = end; link < 1 + step * (int64_t)entries->table.count; link += step) {
		if (!words_at(entries, link)[0])
			continue;
		while (words_at(entries, hole)[0])
			hole += step;
		move_entry(entries, link, hole);
		words_at(entries, link)[EXTREME_RANK] = hole;
	}
	zset_for_each(groups, group)
		if (group->words[offset] >= end)
			group->words[offset] = words_at(entries, group->words[offset])[EXTREME_RANK];
	entries->table.count = zset_count(entries);
	entries->table.entries.size = 8 * (size_t)(end - 1);
	entries->dead = 0;
}
