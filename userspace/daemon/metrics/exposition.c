#include "userspace/daemon/metrics/exposition.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cql/types/arena.h"
#include "cql/types/secure_random.h"
#include "cql/types/time_parse.h"
#include "userspace/daemon/metrics/metric_names.h"
#include "userspace/daemon/metrics/series.h"
#include "userspace/store/write/commit_batch.h"

struct tracked {
	char name[QUERY_NAME_LIMIT + 1];
	struct series series;
};

struct exposition {
	struct budget budget; /* has no limit: max_series bounds it */
	uint64_t seed;
	struct tracked *queries; /* as in the last scrape's health */
	size_t query_count;
};

/* One scrape's text. After a failure the calls do no harm, and the text is thrown away. */
struct page {
	FILE *file;
	struct hash_table taken;
	char family[METRIC_NAME_SIZE]; /* the one being written */
	struct buffer escaped;
	struct error *error;
	bool good;
};

struct exposition *exposition_open(struct error *error)
{
	struct exposition *exposition = calloc(1, sizeof *exposition);

	if (!exposition) {
		error_no_memory(error);
		return NULL;
	}
	exposition->budget.limit = SIZE_MAX;
	exposition->seed = random_u64();
	return exposition;
}

static void forget_queries(struct exposition *exposition)
{
	for (size_t i = 0; i < exposition->query_count; i++)
		hash_table_free(&exposition->queries[i].series.rows);
	free(exposition->queries);
}

void exposition_close(struct exposition *exposition)
{
	if (exposition)
		forget_queries(exposition);
	free(exposition);
}

static bool track_queries(struct exposition *exposition, const struct health *health, struct error *error)
{
	const struct series fresh = { .rows = { .seed = exposition->seed, .budget = &exposition->budget } };
	struct tracked *queries = calloc(health->query_count + 1, sizeof *queries);

	if (!queries)
		return error_no_memory(error);
	for (size_t i = 0; i < health->query_count; i++) {
		snprintf(queries[i].name, sizeof queries[i].name, "%s", health->queries[i].name);
		queries[i].series = fresh;
		for (size_t old = 0; old < exposition->query_count; old++) {
			if (!strcmp(exposition->queries[old].name, queries[i].name)) {
				queries[i].series = exposition->queries[old].series;
				exposition->queries[old].series = fresh;
			}
		}
	}
	forget_queries(exposition);
	exposition->queries = queries;
	exposition->query_count = health->query_count;
	return true;
}

/* Begins a family of the monitor's own. It is a counter if its name says so. */
static void declare(struct page *page, const char *name, const char *help)
{
	const char *last = strrchr(name, '_');

	snprintf(page->family, sizeof page->family, "pktql_monitor_%s", name);
	page->good = page->good && metric_names_reserve(&page->taken, page->family, page->error);
	fprintf(page->file, "# HELP %s %s\n# TYPE %s %s\n", page->family, help, page->family,
		last && !strcmp(last, "_total") ? "counter" : "gauge");
}

static void put_number(struct page *page, double number)
{
	char text[1 + VALUE_TEXT_SIZE] = " ";
	size_t length = 1 + value_format(&(struct value){ .type = TYPE_FLOAT, .real = number }, text + 1);

	text[length] = '\n';
	fwrite_unlocked(text, 1, length + 1, page->file);
}

/* `labels` holds names and values in turn, and ends with NULL. */
static void put_sample(struct page *page, const char *const *labels, double number)
{
	fputs(page->family, page->file);
	for (size_t i = 0; labels[i]; i += 2) {
		page->escaped.size = 0;
		page->good = page->good && series_escape(&page->escaped, labels[i + 1], strlen(labels[i + 1]),
							 page->taken.budget, page->error);
		fprintf(page->file, "%c%s=\"%.*s\"%s", i ? ',' : '{', labels[i], (int)page->escaped.size,
			page->escaped.size ? (const char *)page->escaped.bytes : "", labels[i + 2] ? "" : "}");
	}
	put_number(page, number);
}

#define LABELS(...) ((const char *const[]){ __VA_ARGS__, NULL })

static void put_daemon(struct page *page, const struct health *health)
{
	const struct {
		const char *name, *help;
		double number;
	} figures[] = {
		{ .name = "packets_seen_total", .help = "Packets that the hooks have seen.", .number = health->seen },
		{ .name = "packets_spilled_total",
		  .help = "Packets that found a table full, and came through the ring buffer.",
		  .number = health->spilled },
		{ .name = "packets_unattributed_total",
		  .help = "Packets that could not be given to their group.",
		  .number = health->unattributed },
		{ .name = "drain_lag_seconds",
		  .help = "Time since the last switch of the tables that has been merged.",
		  .number = (double)health->drain_lag / SECOND },
		{ .name = "memory_limit_bytes", .help = "max_memory.", .number = health->memory_limit },
		{ .name = "tables_bytes", .help = "Memory of all kernel tables.", .number = health->table_bytes },
		{ .name = "tables_limit_bytes",
		  .help = "The most that kernel tables may take.",
		  .number = health->table_limit },
		{ .name = "ring_bytes", .help = "Memory of the ring buffer.", .number = health->ring_bytes },
		{ .name = "state_bytes", .help = "Memory of the queries in userspace.", .number = health->state_bytes },
		{ .name = "state_limit_bytes",
		  .help = "The most that queries may take in userspace.",
		  .number = health->state_limit },
		{ .name = "store_bytes", .help = "Size of the files of the store.", .number = health->store_bytes },
		{ .name = "store_limit_bytes", .help = "max_history.", .number = health->store_limit },
		{ .name = "store_failed_commits_total",
		  .help = "Commits that failed since the daemon started.",
		  .number = health->failed_commits },
		{ .name = "store_up",
		  .help = "1 unless answers cannot be stored now.",
		  .number = !health->store_trouble },
	};

	for (size_t i = 0; i < LENGTH(figures); i++) {
		declare(page, figures[i].name, figures[i].help);
		put_sample(page, (const char *const[]){ NULL }, figures[i].number);
	}
	declare(page, "interface_attached", "1 if the hooks are on an interface that is to be watched.");
	for (size_t i = 0; health->ifaces && i < health->ifaces->count; i++)
		put_sample(page, LABELS("iface", health->ifaces->items[i].iface.name),
			   health->ifaces->items[i].attached);
}

static void put_tables(struct page *page, const struct health *health)
{
	static const struct {
		const char *name, *help;
	} families[] = {
		{ .name = "table_fill_ratio",
		  .help = "Fill of the fullest stripe of a kernel table, at the last switch." },
		{ .name = "table_slots", .help = "Slots in one half of a kernel table, on all CPUs." },
		{ .name = "table_bytes", .help = "Memory of a kernel table." },
	};

	for (size_t family = 0; family < LENGTH(families); family++) {
		declare(page, families[family].name, families[family].help);
		for (size_t i = 0; i < health->table_count; i++) {
			const struct table_health *table = &health->tables[i];
			const double numbers[] = { table->fill, table->slots, table->bytes };
			char id[16];

			snprintf(id, sizeof id, "%" PRIu32, table->id);
			put_sample(page, LABELS("table", id, "kind", table->kind), numbers[family]);
		}
	}
}

static void put_query_health(struct page *page, const struct health *health, const struct tracked *tracked)
{
	static const struct {
		const char *name, *help;
	} families[] = {
		{ .name = "query_up", .help = "1 unless a query has failed." },
		{ .name = "query_memory_bytes", .help = "Memory of a query in userspace." },
		{ .name = "query_series", .help = "Label sets that a query has in this scrape." },
		{ .name = "query_series_omitted",
		  .help = "Rows of the latest answer that are left out of this scrape." },
		{ .name = "query_shedding", .help = "1 if the load made a query sample at the last switch." },
		{ .name = "query_shedding_ratio",
		  .help = "The least share of a query's packets that shedding kept then." },
	};

	for (size_t family = 0; family < LENGTH(families); family++) {
		declare(page, families[family].name, families[family].help);
		for (size_t i = 0; i < health->query_count; i++) {
			const struct query_health *query = &health->queries[i];
			double shedding = query->failed ? 1 : fmax((double)query->shedding, 1);
			const double numbers[] = {
				!query->failed, query->memory, tracked[i].series.shown, tracked[i].series.omitted,
				shedding > 1,   1 / shedding
			};

			put_sample(page, LABELS("query", query->name), numbers[family]);
		}
	}
	declare(page, "query_answer_timestamp_seconds", "When the window of the latest answer ended.");
	for (size_t i = 0; i < health->query_count; i++) {
		int64_t milliseconds = tracked[i].series.tick.end / MILLISECOND;

		if (tracked[i].series.answered)
			put_sample(page, LABELS("query", tracked[i].name), (double)milliseconds / 1000);
	}
	declare(page, "query_quality", "1 for the quality that the latest answer has.");
	for (size_t i = 0; i < health->query_count; i++)
		for (enum quality quality = QUALITY_EXACT; tracked[i].series.answered && quality < QUALITY_OTHER;
		     quality++)
			put_sample(page, LABELS("query", tracked[i].name, "quality", quality_name(quality)),
				   tracked[i].series.tick.quality == quality);
	declare(page, "query_error_ratio", "The largest relative error among a query's series, if they have a bound.");
	for (size_t i = 0; i < health->query_count; i++)
		if (tracked[i].series.answered && !isnan(tracked[i].series.error))
			put_sample(page, LABELS("query", tracked[i].name), tracked[i].series.error);
}

static void put_alerts(struct page *page, const struct health *health)
{
	const struct query_health *end = health->queries + health->query_count;

	declare(page, "alert_firing", "Groups of an alert that are firing.");
	for (const struct query_health *query = health->queries; query < end; query++)
		if (query->is_alert)
			put_sample(page, LABELS("alert", query->name), (double)query->firing);
	declare(page, "alert_blind", "1 while an alert cannot soundly fire or resolve.");
	for (const struct query_health *query = health->queries; query < end; query++)
		if (query->is_alert)
			put_sample(page, LABELS("alert", query->name), query->blind != NULL);
}

static void put_column(struct page *page, const struct tracked *query, size_t place, bool counter, size_t nth)
{
	const struct hash_table *rows = &query->series.rows;
	double number;

	fprintf(page->file, "# HELP %s Column %zu of the query %s.\n# TYPE %s %s\n", page->family, place + 1,
		query->name, page->family, counter ? "counter" : "gauge");
	hash_table_for_each(rows, row) {
		if (!series_value(row, nth, &number))
			continue;
		fputs_unlocked(page->family, page->file);
		if (row->key_size) {
			putc_unlocked('{', page->file);
			fwrite_unlocked(hash_table_key(rows, row), 1, row->key_size, page->file);
			putc_unlocked('}', page->file);
		}
		put_number(page, number);
	}
}

/* A family gets its name even while it has no series, so that no other's name depends on that. */
static void put_answer(struct page *page, const struct tracked *query, const struct heading *heading)
{
	for (size_t i = 0, nth = 0; page->good && heading && !heading->streamed && i < heading->count; i++) {
		const struct heading_column *column = &heading->columns[i];
		bool counter = column->role == ROLE_COUNTER;

		if (!series_measures(column))
			continue;
		page->good = metric_names_family(&page->taken, query->name, column->name, counter, page->family,
						 page->error);
		put_column(page, query, i, counter, nth++);
	}
}

bool exposition_write(struct exposition *exposition, FILE *file, const struct health *health,
		      const struct config *config, int64_t now, struct error *error)
{
	struct page page = { .file = file,
			     .taken = { .word_count = 0, .seed = exposition->seed, .budget = &exposition->budget },
			     .error = error,
			     .good = true };

	if (!track_queries(exposition, health, error))
		return false;
	for (size_t i = 0; i < health->query_count; i++)
		if (!series_update(&exposition->queries[i].series, &health->queries[i], config, now, error))
			return false;
	put_daemon(&page, health);
	put_tables(&page, health);
	put_query_health(&page, health, exposition->queries);
	put_alerts(&page, health);
	for (size_t i = 0; i < health->query_count; i++) {
		put_answer(&page, &exposition->queries[i], health->queries[i].heading);
		series_rest(&exposition->queries[i].series, health->queries[i].heading);
	}
	hash_table_free(&page.taken);
	buffer_free(&page.escaped, &exposition->budget);
	return page.good;
}
