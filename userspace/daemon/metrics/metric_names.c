#include "userspace/daemon/metrics/metric_names.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

/* Of a query's or a column's name. Even if each word of both gains a digit, they fit METRIC_NAME_SIZE. */
enum { PART_LIMIT = 96 };

/* Lists of words, each between blanks. promtool objects to these anywhere in a metric's name, */
static const char refused[] = " s ms us ns sec b kb mb gb tb pb m h d counter gauge histogram summary ";
static const char other_units[] = " minutes hours days weeks kelvins fahrenheit rankine inches yards miles bits "
				  "calories pounds ounces ";
/* to any unit behind a multiple, */
static const char base_units[] = " amperes bytes celsius grams joules kelvin meters metres seconds volts ";
static const char multiples[] = " pico nano micro milli centi deci deca hecto kilo kibi mega mibi mebi giga gibi tera "
				"tebi peta pebi ";
/* and to these at the end of a gauge's. */
static const char endings[] = " count sum bucket total ";
/* Histograms, summaries, the scraper and the `other` row own these. */
static const char reserved_labels[] = " le quantile job instance other ";

static bool is_listed(const char *list, const char *word, size_t length)
{
	for (const char *at = list; length && (at = memmem(at, strlen(at), word, length)); at++)
		if (at[-1] == ' ' && at[length] == ' ')
			return true;
	return false;
}

static bool is_refused(const char *word, size_t length)
{
	for (size_t split = 1; split < length; split++)
		if (is_listed(multiples, word, split) && (is_listed(base_units, word + split, length - split) ||
							  is_listed(other_units, word + split, length - split)))
			return true;
	return is_listed(refused, word, length) || is_listed(other_units, word, length);
}

static bool is_plain(char character)
{
	return isascii(character) && isalnum(character);
}

/* Appends "_word" for each run of letters and digits, and returns the end. */
static char *put_words(char *to, const char *text, bool linted)
{
	for (const char *end = text + strnlen(text, PART_LIMIT); text < end;) {
		if (!is_plain(*text)) {
			text++;
			continue;
		}
		*to++ = '_';

		const char *word = to;

		for (; text < end && is_plain(*text); text++)
			*to++ = (char)(*text | 0x20); /* lower case in any locale; digits have that bit */
		if (linted && is_refused(word, (size_t)(to - word)))
			*to++ = '0';
	}
	*to = '\0';
	return to;
}

static struct entry *enter(struct hash_table *taken, const char *name, struct error *error)
{
	return hash_table_enter(taken, (const uint8_t *)name, strlen(name), error);
}

bool metric_names_reserve(struct hash_table *taken, const char *name, struct error *error)
{
	return enter(taken, name, error);
}

/* The name so far stops at `end`. A number goes there if one is needed, and then the suffix. */
static bool make_unique(struct hash_table *taken, const char *name, char *end, const char *suffix, struct error *error)
{
	size_t room = METRIC_NAME_SIZE - (size_t)(end - name);

	snprintf(end, room, "%s", suffix);
	for (unsigned number = 2; hash_table_find(taken, (const uint8_t *)name, strlen(name)); number++)
		snprintf(end, room, "_%u%s", number, suffix);
	return enter(taken, name, error);
}

bool metric_names_family(struct hash_table *taken, const char *query, const char *column, bool counter,
			 char name[METRIC_NAME_SIZE], struct error *error)
{
	char *middle = put_words(stpcpy(name, "pktql"), query, true), *end = put_words(middle, column, true);
	char *last = strrchr(middle, '_');

	if (!last || (!counter && is_listed(endings, last + 1, strlen(last + 1))))
		end = stpcpy(end, "_value");
	else if (!strcmp(last, "_total"))
		end = last;
	return make_unique(taken, name, end, counter ? "_total" : "", error);
}

bool metric_names_label(struct hash_table *taken, const char *column, char name[METRIC_NAME_SIZE], struct error *error)
{
	char words[METRIC_NAME_SIZE], *end;

	put_words(words, column, false);
	if (!*words || isdigit(words[1]) || is_listed(reserved_labels, words + 1, strlen(words + 1)))
		end = stpcpy(stpcpy(name, "key"), words);
	else
		end = stpcpy(name, words + 1);
	return make_unique(taken, name, end, "", error);
}
