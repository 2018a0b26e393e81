#include "cql/exec/state/sliding_window.h"

/* Some of a pane's states beside their groups'. They go in batches, so that the cache misses overlap. */
struct pairs {
	int64_t *rows[TALLY_BATCH], *groups[TALLY_BATCH];
	size_t count;
	struct entry *next;
};

/* Finds the groups by their keys, and notes their places. */
static bool look_up(struct slider *slider, const struct tally *pane, struct pairs *pairs, struct error *error)
{
	struct tally_key keys[TALLY_BATCH];
	size_t count = 0;

	for (; count < TALLY_BATCH && pairs->next; pairs->next = tally_next(pane, pairs->next)) {
		keys[count] =
			(struct tally_key){ tally_key(pane, pairs->next), pairs->next->key_size, pairs->next->hash };
		pairs->rows[count++] = pairs->next->words;
	}
	pairs->count = count;
	if (!tally_enter_all(&slider->groups, keys, count, pairs->groups, error))
		return false;
	for (size_t i = 0; i < count; i++)
		pairs->rows[i][slider->layout->word_count] = pairs->groups[i] - (int64_t *)slider->groups.entries.bytes;
	return true;
}

/* Finds them by their places. */
static void follow(const struct slider *slider, const struct tally *pane, struct pairs *pairs)
{
	size_t count = 0, words = slider->layout->word_count;

	for (; count < TALLY_BATCH && pairs->next; pairs->next = tally_next(pane, pairs->next)) {
		int64_t *group = (int64_t *)slider->groups.entries.bytes + pairs->next->words[words];

		__builtin_prefetch(group + words);
		__builtin_prefetch(group + 2 * words - 1);
		pairs->groups[count] = group;
		pairs->rows[count++] = pairs->next->words;
	}
	pairs->count = count;
}

bool slider_push(struct slider *slider, struct tally *pane, struct error *error)
{
	struct pairs pairs = { .next = tally_at(pane, 0) };

	while (pairs.next) {
		if (!look_up(slider, pane, &pairs, error))
			return false;
		state_merge_all(slider->layout, pairs.groups, pairs.rows, pairs.count);
	}
	return true;
}

static bool has_rows(struct tally_sieve *sieve, const struct entry *group)
{
	(void)sieve;
	return group->words[0];
}

/* Dropping groups moves the others, which each pane must then find again, so a few are left. */
bool slider_begin_turn(struct slider *slider, struct error *error)
{
	size_t idle = 0;

	tally_for_each(&slider->groups, group)
		idle += !group->words[0];
	slider->moved = 8 * idle > slider->groups.count;
	if (slider->moved && !tally_sift(&slider->groups, &(struct tally_sieve){ has_rows }, error))
		return false;
	tally_for_each(&slider->groups, group)
		memset(group->words, 0, 8 * slider->layout->word_count);
	return true;
}

bool slider_turn(struct slider *slider, struct tally *pane, struct error *error)
{
	struct pairs pairs = { .next = tally_at(pane, 0) };
	size_t words = slider->layout->word_count;

	while (pairs.next) {
		if (!slider->moved)
			follow(slider, pane, &pairs);
		else if (!look_up(slider, pane, &pairs, error))
			return false;
		for (size_t i = 0; i < pairs.count; i++) {
			int64_t *front = pairs.groups[i] += words, *row = pairs.rows[i];

			for (size_t word = 0; word < words; word++) {
				int64_t later = front[word];

				front[word] = row[word];
				row[word] = later;
			}
		}
		state_merge_all(slider->layout, pairs.groups, pairs.rows, pairs.count);
	}
	return true;
}

void slider_pop(struct slider *slider, const struct tally *pane)
{
	struct pairs pairs = { .next = tally_at(pane, 0) };
	size_t words = slider->layout->word_count;

	while (pairs.next) {
		follow(slider, pane, &pairs);
		for (size_t i = 0; i < pairs.count; i++)
			memcpy(pairs.groups[i] + words, pairs.rows[i], 8 * words);
	}
}
