#include "userspace/daemon/requests/reports.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "cql/types/byte_size.h"
#include "userspace/daemon/queries/query_work.h"
#include "userspace/daemon/requests/reply.h"
#include "userspace/kernel/clock.h"

#define NO_VALUE UINT64_MAX
#define GIVING_WAY_SHOWN_FOR (600 * SECOND)

__attribute__((format(printf, 5, 6))) static void status_row(struct reply *reply, const char *kind, const char *name,
							     uint64_t value, const char *format, ...)
{
	char detail[1200];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(detail, sizeof detail, format, arguments);
	va_end(arguments);
	reply_row(reply,
		  (struct value[]){ reply_text(kind), reply_text(name),
				    value == NO_VALUE ? reply_text(NULL) : reply_number(value), reply_text(detail) });
}

static void size_row(struct reply *reply, const char *kind, const char *name, size_t used, size_t limit)
{
	char sizes[2][SIZE_TEXT_SIZE];

	status_row(reply, kind, name, used, "%s of %s", size_format(used, sizes[0]), size_format(limit, sizes[1]));
}

static const char *state_of(const struct standing *query)
{
	if (query->is_view)
		return "defined";
	return query->state == STANDING_FAILED ? "failed" : query->state == STANDING_STARTING ? "starting" : "running";
}

static void query_row(struct reply *reply, const struct standing *query)
{
	const char *name = query->stored.id ? query->name : NULL;

	if (query->state != STANDING_FAILED)
		status_row(reply, "query", name, NO_VALUE, "%s", name ? state_of(query) : "one-off");
	else if (!query->retry_at)
		status_row(reply, "query", name, NO_VALUE, "failed: %s", query->failure.message);
	else
		status_row(reply, "query", name, NO_VALUE, "failed: %s; it starts again in %" PRId64 " s",
			   query->failure.message, MAX(query->retry_at - clock_boot(), 0) / SECOND + 1);
}

static void backlog_rows(struct reply *reply, const struct standing *query)
{
	const char *name = query->stored.id ? query->name : NULL;
	int64_t lag = work_lag(query), since = clock_real() - query->progress.gave_way;
	char size[SIZE_TEXT_SIZE];

	if (work_is_behind(query))
		status_row(reply, "behind", name, (uint64_t)(lag / SECOND), "s, with %s of input queued%s",
			   size_format(query->queue.memory, size),
			   standing_replays(query) ? "; it is replaying the log" : "");
	if (query->progress.gave_way && since < GIVING_WAY_SHOWN_FOR)
		status_row(reply, "gave_way", name, (uint64_t)(MAX(since, 0) / SECOND),
			   "s ago, as it could not keep up; answers that rest on that time are partial");
}

static void table_row(struct reply *reply, const struct loaded_table *table)
{
	char size[SIZE_TEXT_SIZE];

	if (table->prefix_table)
		status_row(reply, "table", table->name, prefix_table_count(table->prefix_table), "rows in %s, from %s",
			   size_format(prefix_table_memory(table->prefix_table), size), table->path);
	else
		status_row(reply, "table", table->name, NO_VALUE, "failed: %s", table->failure.message);
}

static void alert_row(struct reply *reply, const struct query_health *alert)
{
	status_row(reply, "alert", alert->name, alert->firing, "%s firing%s%s",
		   alert->firing == 1 ? "group is" : "groups are", alert->blind ? "; it is blind: " : "",
		   alert->blind ? alert->blind : "");
}

/* Fails with the first trouble, for a health check to act on. */
static bool check_health(const struct health *health, struct error *trouble)
{
	if (health->store_trouble)
		return error_set(trouble, ERROR_INCOMPLETE, "nothing is being stored: %s", health->store_trouble);
	for (size_t i = 0; i < health->query_count; i++) {
		const struct query_health *query = &health->queries[i];

		if (query->failed)
			return error_set(trouble, ERROR_INCOMPLETE, "the query %s has failed", query->name);
		if (query->blind)
			return error_set(trouble, ERROR_INCOMPLETE, "the alert %s is blind: %s", query->name,
					 query->blind);
	}
	return true;
}

void report_status(struct daemon *daemon, struct client *client)
{
	static const struct heading_column columns[] = { { .name = "kind", .type = TYPE_TEXT },
							 { .name = "name", .type = TYPE_TEXT },
							 { .name = "value", .type = TYPE_INT },
							 { .name = "detail", .type = TYPE_TEXT } };
	const struct health *health = health_take(daemon);
	struct error trouble;
	struct reply reply;

	reply_begin(&reply, client, columns, LENGTH(columns), &daemon->registry.context.answers);
	status_row(&reply, "daemon", "pid", (uint64_t)getpid(), "pktqld %s, ready", PKTQL_VERSION);
	status_row(&reply, "daemon", "batch", daemon->marks.sequence, "merged up to %.1f s ago",
		   (double)health->drain_lag / SECOND);
	if (daemon->kernel_trouble.kind)
		status_row(&reply, "daemon", "trouble", NO_VALUE, "%s", daemon->kernel_trouble.message);
	if (!health->ifaces->count)
		status_row(&reply, "interface", NULL, NO_VALUE, "none is watched; run 'pktql-load attach IFACE'");
	for (size_t i = 0; i < health->ifaces->count; i++) {
		const struct iface_status *status = &health->ifaces->items[i];

		status_row(&reply, "interface", status->iface.name, NO_VALUE, "%s%s%s%s",
			   status->attached ? status->hooks : "not attached", *status->reason ? " (" : "",
			   status->reason, *status->reason ? ")" : "");
	}
	for (const struct standing *query = daemon->registry.queries; query; query = query->next)
		if (!query->leaving)
			query_row(&reply, query);
	for (const struct standing *query = daemon->registry.queries; query; query = query->next)
		if (!query->leaving)
			backlog_rows(&reply, query);
	for (const struct standing *query = daemon->registry.queries; query; query = query->next)
		if (!query->leaving && query->state == STANDING_RUNNING && query->kernel_source.shedding > 1)
			status_row(&reply, "shedding", query->stored.id ? query->name : NULL,
				   query->kernel_source.shedding,
				   "keeps as few as one packet in %" PRIu64 ", so its answers are estimated",
				   query->kernel_source.shedding);
	for (size_t i = 0; i < health->query_count; i++)
		if (health->queries[i].is_alert)
			alert_row(&reply, &health->queries[i]);
	for (size_t i = 0; i < daemon->registry.context.table_versions.current.count; i++)
		table_row(&reply, daemon->registry.context.table_versions.current.tables[i]);
	size_row(&reply, "memory", "tables", health->table_bytes, health->table_limit);
	size_row(&reply, "memory", "ring", health->ring_bytes, health->ring_bytes);
	size_row(&reply, "memory", "state", health->state_bytes, health->state_limit);
	status_row(&reply, "packets", "seen", health->seen, "at all hooks, since the store was made");
	status_row(&reply, "packets", "spilled", health->spilled, "found a table full, and came through the ring");
	status_row(&reply, "packets", "unattributed", health->unattributed,
		   "found the ring full too, and went to 'other'");
	size_row(&reply, "store", "size", health->store_bytes, health->store_limit);
	status_row(&reply, "store", "failed_commits", health->failed_commits, "%s%s",
		   health->store_trouble ? "not storing: " : "storing",
		   health->store_trouble ? health->store_trouble : "");
	reply_end_with(&reply, check_health(health, &trouble) ? NULL : &trouble);
}

void report_queries(struct daemon *daemon, struct client *client)
{
	static const struct heading_column columns[LIST_COLUMNS] = {
		{ .name = "name", .type = TYPE_TEXT },
		{ .name = "state", .type = TYPE_TEXT },
		{ .name = "source", .type = TYPE_TEXT },
		{ .name = "tables", .type = TYPE_TEXT },
		{ .name = "memory", .type = TYPE_INT, .unit = UNIT_BYTES },
		{ .name = "query", .type = TYPE_TEXT },
	};
	struct reply reply;

	reply_begin(&reply, client, columns, LENGTH(columns), &daemon->registry.context.answers);
	for (const struct standing *query = daemon->registry.queries; query; query = query->next) {
		char tables[16 * SCAN_LIMIT] = "";

		if (!query->stored.id || query->leaving)
			continue;
		for (size_t i = 0; i < query->scan_count; i++)
			snprintf(tables + strlen(tables), sizeof tables - strlen(tables), "%s%" PRIu32, i ? ", " : "",
				 query->stored.table_groups[i]);
		reply_row(&reply,
			  (struct value[]){ reply_text(query->name), reply_text(state_of(query)),
					    reply_text(query->stored.from_file ? "file" : "added"), reply_text(tables),
					    reply_number(query->memory), reply_text(query->stored.text) });
	}
	reply_end(&reply);
}

void report_sharers(FILE *file, const struct registry *registry, uint32_t table_group)
{
	const char *separator = "";

	for (const struct standing *query = registry->queries; query; query = query->next) {
		size_t scan = 0;

		while (scan < query->scan_count && query->stored.table_groups[scan] != table_group)
			scan++;
		if (query->leaving || scan == query->scan_count)
			continue;
		fprintf(file, "%s%s", separator, query->stored.id ? query->name : "(a one-off query)");
		separator = ", ";
	}
}

void report_sharing(struct daemon *daemon, struct client *client, const char *text)
{
	static const struct heading_column column = { .name = "sharing", .type = TYPE_TEXT };
	struct registry *registry = &daemon->registry;
	struct reply reply;
	struct plan_options options = { .now = clock_real(), .live = true };

	table_versions_offer(&registry->context.table_versions, &options);

	struct plan *plan = plan_compile(text, strlen(text), options, &reply.error);

	if (!plan) {
		client_finish(client, &reply.error);
		return;
	}
	registry_share(registry);
	reply_begin(&reply, client, &column, 1, &registry->context.answers);
	for (size_t i = 0; i < plan->scan_count; i++) {
		uint32_t table_group = sharing_find(&registry->sharing, plan, i);
		char line[4096] = "";
		FILE *file = reply_open_text(&reply, line, sizeof line);

		if (!file)
			continue;
		if (table_group) {
			fprintf(file, "shares table %" PRIu32 " with ", table_group);
			report_sharers(file, registry, table_group);
		} else {
			fputs("would need a table of its own", file);
		}
		fclose(file);
		reply_row(&reply, (struct value[]){ reply_text(line) });
	}
	reply_end(&reply);
	plan_free(plan);
}

void report_definition(struct daemon *daemon, struct client *client, const char *name)
{
	static const struct heading_column column = { .name = "definition", .type = TYPE_TEXT };
	struct reply reply;
	const struct standing *stream = *name ? feeding_find(daemon, name, &reply.error) : NULL;
	char *catalog = *name ? NULL : registry_catalog(&daemon->registry, &reply.error);

	if (!stream && !catalog) {
		client_finish(client, &reply.error);
		return;
	}
	reply_begin(&reply, client, &column, 1, &daemon->registry.context.answers);
	reply_row(&reply, (struct value[]){ reply_text(stream ? stream->stored.text : catalog) });
	free(catalog);
	reply_end(&reply);
}

void report_columns(struct daemon *daemon, struct client *client, const char *name)
{
	const struct loaded_table *table = table_versions_find(&daemon->registry.context.table_versions, name);
	struct error error;

	if (table && table->prefix_table) {
		client_send_heading(client, table->heading);
		client_finish(client, NULL);
	} else {
		error_set(&error, ERROR_USAGE, "no table called '%s' is loaded", name);
		client_finish(client, &error);
	}
}
