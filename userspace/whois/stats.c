#include "userspace/whois/stats.h"

#include <ctype.h>
#include <math.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

static const struct heading_column columns[] = {
	{ "kind", .type = TYPE_TEXT },
	{ "name", .type = TYPE_TEXT },
	{ "count", .type = TYPE_INT },
	{ "percent", .type = TYPE_FLOAT },
};

const struct heading whois_census_heading = { columns, .count = LENGTH(columns) };

static bool count_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct whois_census *census = (struct whois_census *)sink;

	(void)grade;
	(void)error;
	census->rows++;
	for (size_t i = 0; i < census->tree->node_count; i++)
		census->filled[i] += values[i].type != TYPE_NULL;
	return true;
}

struct whois_census *whois_census_new(const struct whois_tree *tree)
{
	struct whois_census *census = calloc(1, sizeof *census);

	if (census)
		census->index = calloc(1, sizeof *census->index);
	if (!census || !census->index || !hcreate_r(2 * (size_t)WHOIS_CENSUS_LIMIT, census->index)) {
		whois_census_free(census);
		return NULL;
	}
	census->sink = (struct sink){ sink_skip_begin, count_row, sink_skip_end };
	census->tree = tree;
	return census;
}

void whois_census_note(struct whois_census *census, const char *keyword)
{
	struct whois_stranger seen = { .count = 1 };
	ENTRY *entry;

	for (size_t i = 0; keyword[i] && i + 1 < sizeof seen.keyword; i++)
		seen.keyword[i] = tolower((unsigned char)keyword[i]);
	if (hsearch_r((ENTRY){ seen.keyword, NULL }, FIND, &entry, census->index)) {
		((struct whois_stranger *)entry->data)->count++;
	} else if (census->count < WHOIS_CENSUS_LIMIT) {
		struct whois_stranger *stranger = &census->strangers[census->count++];

		*stranger = seen;
		hsearch_r((ENTRY){ stranger->keyword, stranger }, ENTER, &entry, census->index);
	}
}

static int commonest_first(const void *one, const void *other)
{
	const struct whois_stranger *a = one, *b = other;

	return a->count == b->count ? strcmp(a->keyword, b->keyword) : a->count > b->count ? -1 : 1;
}

/* The share is rounded down, so that 100 means all. */
static bool send_count(struct sink *sink, const char *kind, const char *name, uint64_t count, uint64_t of,
		       struct error *error)
{
	struct value row[LENGTH(columns)] = { value_string(kind), value_string(name),
					      value_integer(TYPE_INT, (int64_t)count) };

	if (of)
		row[3] = value_real(floor(1000.0 * count / of) / 10);
	return sink->row(sink, row, GRADE(QUALITY_EXACT), error);
}

bool whois_census_send(struct whois_census *census, struct sink *sink, struct error *error)
{
	bool good = sink->begin(sink, &(struct tick){ 0 }, error);

	qsort(census->strangers, census->count, sizeof *census->strangers, commonest_first);
	for (size_t i = 0; good && i < census->tree->node_count; i++)
		good = send_count(sink, "field", census->tree->slots[i].name, census->filled[i], census->rows, error);
	for (size_t i = 0; good && i < census->count && i < WHOIS_CENSUS_SHOWN; i++)
		good = send_count(sink, "unmatched", census->strangers[i].keyword, census->strangers[i].count, 0,
				  error);
	return good && sink->end(sink, error);
}

void whois_census_free(struct whois_census *census)
{
	if (census && census->index) {
		hdestroy_r(census->index);
		free(census->index);
	}
	free(census);
}
