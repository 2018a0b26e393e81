#include "cql/types/suggest.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>
#include <sys/param.h>

enum {
	LONGEST = 64, /* longer names are never suggested, which bounds the work */
	MOST_EDITS = 3,
	SHORTEST_STEM = 3,
};

static bool same(char a, char b)
{
	return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* The edit distance: the fewest insertions, deletions, substitutions and swaps of adjacent letters that turn one into
 * the other. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
	unsigned char edits[LONGEST + 1][LONGEST + 1];

	for (size_t i = 0; i <= a_length; i++) {
		for (size_t j = 0; j <= b_length; j++) {
			int least = (int)(i + j);

			if (i && j) {
				least = MIN(edits[i - 1][j], edits[i][j - 1]) + 1;
				least = MIN(least, edits[i - 1][j - 1] + !same(a[i - 1], b[j - 1]));
			}
			if (i > 1 && j > 1 && same(a[i - 1], b[j - 2]) && same(a[i - 2], b[j - 1]))
				least = MIN(least, edits[i - 2][j - 2] + 1);
			edits[i][j] = (unsigned char)least;
		}
	}
	return edits[a_length][b_length];
}

void suggest_offer(struct suggest *suggest, const char *name)
{
	size_t typed_length = strnlen(suggest->typed, LONGEST + 1), length = strnlen(name, LONGEST + 1);

	if (typed_length > LONGEST || length > LONGEST)
		return;

	size_t distance = edit_distance(suggest->typed, typed_length, name, length);
	size_t stem = MIN(typed_length, length);

	/* About one letter in three may be wrong. Failing that, a prefix matches, so that `length` finds `len`, and
	 * `src` finds `src_ip`. */
	if (distance > MIN((typed_length + 1) / 3, (size_t)MOST_EDITS)) {
		if (stem < SHORTEST_STEM || strncasecmp(suggest->typed, name, stem) != 0)
			return;
		distance += MOST_EDITS;
	}
	if (!suggest->best || distance < suggest->distance) {
		suggest->best = name;
		suggest->distance = distance;
	}
}
