#include "userspace/whois/stats.h"

#include <ctype.h>
#include <math.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

static const struct heading_column columns[] = {
	{ .name = "kind", .type = TYPE_TEXT },
	{ .name = "name", .type = TYPE_TEXT },
	{ .name = "count", .type = TYPE_INT },
	{ .name = "percent", .type = TYPE_FLOAT },
};

const struct heading whois_stats_heading = { .columns = columns, .count = LENGTH(columns) };

static bool count_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct whois_stats *stats = CONTAINER_OF(sink, struct whois_stats, sink);

	(void)grade;
	(void)error;
	stats->rows++;
	for (size_t i = 0; i < stats->tree->node_count; i++)
		stats->filled[i] += values[i].type != TYPE_NULL;
	return true;
}

struct whois_stats *whois_stats_new(const struct whois_tree *tree)
{
	struct whois_stats *stats = calloc(1, sizeof *stats);

	if (stats)
		stats->index = calloc(1, sizeof *stats->index);
	if (!stats || !stats->index || !hcreate_r(2 * (size_t)WHOIS_STATS_LIMIT, stats->index)) {
		whois_stats_free(stats);
		return NULL;
	}
	stats->sink = (struct sink){ .begin = sink_skip_begin, .row = count_row, .end = sink_skip_end };
	stats->tree = tree;
	return stats;
}

void whois_stats_note(struct whois_stats *stats, const char *keyword)
{
	struct whois_unknown_keyword seen = { .count = 1 };
	ENTRY *entry;

	for (size_t i = 0; keyword[i] && i + 1 < sizeof seen.keyword; i++)
		seen.keyword[i] = tolower((unsigned char)keyword[i]);
	if (hsearch_r((ENTRY){ .key = seen.keyword, .data = NULL }, FIND, &entry, stats->index)) {
		((struct whois_unknown_keyword *)entry->data)->count++;
	} else if (stats->count < WHOIS_STATS_LIMIT) {
		struct whois_unknown_keyword *unknown = &stats->unknowns[stats->count++];

		*unknown = seen;
		hsearch_r((ENTRY){ .key = unknown->keyword, .data = unknown }, ENTER, &entry, stats->index);
	}
}

static int commonest_first(const void *one, const void *other)
{
	const struct whois_unknown_keyword *a = one, *b = other;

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

bool whois_stats_send(struct whois_stats *stats, struct sink *sink, struct error *error)
{
	bool good = sink->begin(sink, &(struct tick){ 0 }, error);

	qsort(stats->unknowns, stats->count, sizeof *stats->unknowns, commonest_first);
	for (size_t i = 0; good && i < stats->tree->node_count; i++)
		good = send_count(sink, "field", stats->tree->slots[i].name, stats->filled[i], stats->rows, error);
	for (size_t i = 0; good && i < stats->count && i < WHOIS_STATS_SHOWN; i++)
		good = send_count(sink, "unmatched", stats->unknowns[i].keyword, stats->unknowns[i].count, 0, error);
	return good && sink->end(sink, error);
}

void whois_stats_free(struct whois_stats *stats)
{
	if (stats && stats->index) {
		hdestroy_r(stats->index);
		free(stats->index);
	}
	free(stats);
}
