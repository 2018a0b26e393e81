#include "cql/exec/state/sliding_window.h"

/* Some of a pane's states beside their groups'. They go in batches, so that the cache misses overlap. */
struct pairs {
	int64_t *rows[HASH_TABLE_BATCH], *groups[HASH_TABLE_BATCH];
	size_t count;
	struct entry *next;
};

/* Finds the groups by their keys, and notes their places. */
static bool look_up(struct sliding_window *sliding_window, const struct hash_table *pane, struct pairs *pairs,
		    struct error *error)
{
	struct hash_table_key keys[HASH_TABLE_BATCH];
	size_t count = 0;

	for (; count < HASH_TABLE_BATCH && pairs->next; pairs->next = hash_table_next(pane, pairs->next)) {
		keys[count] = (struct hash_table_key){ hash_table_key(pane, pairs->next), pairs->next->key_size,
						       pairs->next->hash };
		pairs->rows[count++] = pairs->next->words;
	}
	pairs->count = count;
	if (!hash_table_enter_all(&sliding_window->groups, keys, count, pairs->groups, error))
		return false;
	for (size_t i = 0; i < count; i++)
		pairs->rows[i][sliding_window->layout->word_count] =
			pairs->groups[i] - (int64_t *)sliding_window->groups.entries.bytes;
	return true;
}

/* Finds them by their places. */
static void follow(const struct sliding_window *sliding_window, const struct hash_table *pane, struct pairs *pairs)
{
	size_t count = 0, words = sliding_window->layout->word_count;

	for (; count < HASH_TABLE_BATCH && pairs->next; pairs->next = hash_table_next(pane, pairs->next)) {
		int64_t *group = (int64_t *)sliding_window->groups.entries.bytes + pairs->next->words[words];

		__builtin_prefetch(group + words);
		__builtin_prefetch(group + 2 * words - 1);
		pairs->groups[count] = group;
		pairs->rows[count++] = pairs->next->words;
	}
	pairs->count = count;
}

bool sliding_window_push(struct sliding_window *sliding_window, struct hash_table *pane, struct error *error)
{
	struct pairs pairs = { .next = hash_table_at(pane, 0) };

	while (pairs.next) {
		if (!look_up(sliding_window, pane, &pairs, error))
			return false;
		state_merge_all(sliding_window->layout, pairs.groups, pairs.rows, pairs.count);
	}
	return true;
}

static bool has_rows(struct hash_table_sieve *sieve, const struct entry *group)
{
	(void)sieve;
	return group->words[0];
}

/* Dropping groups moves the others, which each pane must then find again, so a few are left. */
bool sliding_window_begin_turn(struct sliding_window *sliding_window, struct error *error)
{
	size_t idle = 0;

	hash_table_for_each(&sliding_window->groups, group) idle += !group->words[0];
	sliding_window->moved = 8 * idle > sliding_window->groups.count;
	if (sliding_window->moved &&
	    !hash_table_sift(&sliding_window->groups, &(struct hash_table_sieve){ has_rows }, error))
		return false;
	hash_table_for_each(&sliding_window->groups, group)
		memset(group->words, 0, 8 * sliding_window->layout->word_count);
	return true;
}

bool sliding_window_turn(struct sliding_window *sliding_window, struct hash_table *pane, struct error *error)
{
	struct pairs pairs = { .next = hash_table_at(pane, 0) };
	size_t words = sliding_window->layout->word_count;

	while (pairs.next) {
		if (!sliding_window->moved)
			follow(sliding_window, pane, &pairs);
		else if (!look_up(sliding_window, pane, &pairs, error))
			return false;
		for (size_t i = 0; i < pairs.count; i++) {
			int64_t *front = pairs.groups[i] += words, *row = pairs.rows[i];

			for (size_t word = 0; word < words; word++) {
				int64_t later = front[word];

				front[word] = row[word];
				row[word] = later;
			}
		}
		state_merge_all(sliding_window->layout, pairs.groups, pairs.rows, pairs.count);
	}
	return true;
}

void sliding_window_pop(struct sliding_window *sliding_window, const struct hash_table *pane)
{
	struct pairs pairs = { .next = hash_table_at(pane, 0) };
	size_t words = sliding_window->layout->word_count;

	while (pairs.next) {
		follow(sliding_window, pane, &pairs);
		for (size_t i = 0; i < pairs.count; i++)
			memcpy(pairs.groups[i] + words, pairs.rows[i], 8 * words);
	}
}
