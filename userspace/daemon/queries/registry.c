#include "userspace/daemon/queries/registry.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/param.h>

#include "cql/plan/table_binding.h"
#include "cql/syntax/built_in_sources.h"
#include "cql/types/byte_size.h"
#include "cql/types/suggest.h"
#include "userspace/control/definitions.h"
#include "userspace/daemon/queries/query_work.h"
#include "userspace/kernel/clock.h"
#include "userspace/output/memstream.h"

_Static_assert((int)SCAN_LIMIT == (int)QUERY_SCAN_LIMIT, "each scan's table group is stored");

bool registry_open(struct registry *registry, size_t memory, struct iface_history *ifaces, struct error *error)
{
	static const char packet_count[] = "SELECT COUNT(*) FROM packets";

	registry->pool = (struct memory_pool){ .size = memory };
	registry->context = (struct standing_context){ .answers.limit = pool_answer_limit(&registry->pool),
						       .input.limit = SIZE_MAX,
						       .own_events.limit = SIZE_MAX,
						       .ifaces = ifaces,
						       .started = clock_real() };
	registry->next_table_group = PACKET_COUNT_TABLE_GROUP + 1;
	registry->packet_count = plan_compile(packet_count, sizeof packet_count - 1,
					      (struct plan_options){ .live = true, .shed_above = SHED_NEVER }, error);
	return registry->packet_count && input_log_open(&registry->context.log, error);
}

static void forget_reader_failure(struct registry *registry, const char *stream)
{
	for (struct reader_failure **link = &registry->reader_failures, *failure; (failure = *link);
	     link = &failure->next) {
		if (!strcasecmp(failure->stream, stream)) {
			*link = failure->next;
			free(failure);
			return;
		}
	}
}

/* A feed that is under way must still hear of it. */
static void note_reader_failure(struct registry *registry, const struct standing *query)
{
	for (size_t i = 0; !query->is_view && i < standing_input_count(query); i++) {
		const struct standing *stream = registry_find(registry, query->plan->inputs[i].schema->name);
		struct reader_failure *failure = stream ? malloc(sizeof *failure) : NULL;

		if (!failure)
			continue;
		forget_reader_failure(registry, stream->name);
		*failure = (struct reader_failure){ .removed = clock_real(),
						    .cause = query->failure,
						    .next = registry->reader_failures };
		memcpy(failure->stream, stream->name, sizeof failure->stream);
		memcpy(failure->query, query->name, sizeof failure->query);
		registry->reader_failures = failure;
	}
}

const struct reader_failure *registry_reader_failure(const struct registry *registry, const char *stream)
{
	const struct reader_failure *failure = registry->reader_failures;

	while (failure && strcasecmp(failure->stream, stream) != 0)
		failure = failure->next;
	return failure;
}

void registry_close(struct registry *registry, const struct error *why)
{
	while (registry->reader_failures)
		forget_reader_failure(registry, registry->reader_failures->stream);
	while (registry->queries) {
		struct standing *query = registry->queries;

		registry->queries = query->next;
		standing_free(query, why);
	}
	registry->context.table_versions.current.count = 0;
	table_versions_free_unused(&registry->context.table_versions, NULL);
	plan_free(registry->packet_count);
}

struct standing *registry_find(const struct registry *registry, const char *name)
{
	for (struct standing *query = registry->queries; query; query = query->next)
		if (query->stored.id && !query->leaving && !strcasecmp(query->name, name))
			return query;
	return NULL;
}

struct standing *registry_require(const struct registry *registry, const char *name, struct error *error)
{
	struct standing *found = registry_find(registry, name);
	struct suggest suggest = { .typed = name };

	for (const struct standing *query = registry->queries; !found && query; query = query->next)
		if (query->stored.id && !query->leaving)
			suggest_offer(&suggest, query->name);
	if (suggest.best)
		error_set(error, ERROR_USAGE, "no query is called '%s'; did you mean %s?", name, suggest.best);
	else if (!found)
		error_set(
			error, ERROR_USAGE,
			"no query is called '%s'; 'pktql ls' lists them, and 'pktql history' reads one that has ended",
			name);
	return found;
}

bool registry_check_name(const char *name, struct error *error)
{
	static const char *const reserved[] = { BUILT_IN_SOURCES(BUILT_IN_SOURCE_NAME) "monitor" };
	bool good = (isalpha((unsigned char)*name) || *name == '_') && strlen(name) <= QUERY_NAME_LIMIT;

	for (const char *letter = name; good && *letter; letter++)
		good = isascii(*letter) && (isalnum(*letter) || *letter == '_' || *letter == '-');
	if (!good)
		return error_set(
			error, ERROR_USAGE,
			"'%s' cannot name a query: use up to %d letters, digits, '_' and '-', starting with a letter",
			name, QUERY_NAME_LIMIT);
	for (size_t i = 0; i < LENGTH(reserved); i++)
		if (!strcasecmp(name, reserved[i]))
			return error_set(error, ERROR_USAGE, "the name '%s' is reserved", name);
	return true;
}

void registry_append(struct registry *registry, struct standing *query)
{
	struct standing **link = &registry->queries;

	while (*link)
		link = &(*link)->next;
	*link = query;
	for (size_t i = 0; i < QUERY_SCAN_LIMIT; i++)
		registry->next_table_group = MAX(registry->next_table_group, query->stored.table_groups[i] + 1);
}

void registry_withdraw(struct registry *registry, struct standing *query)
{
	struct standing **link = &registry->queries;

	while (*link && *link != query)
		link = &(*link)->next;
	*link = query->next;
	forget_reader_failure(registry, query->name);
	if (query->state == STANDING_FAILED)
		note_reader_failure(registry, query);
	standing_free(query, NULL);
}

/* A query that has failed or is leaving keeps its tables until that is in the store, or a restart could revive it with
 * packets missing. */
void registry_share(struct registry *registry)
{
	struct error error;

	registry->sharing.count = 0;
	sharing_add(&registry->sharing, PACKET_COUNT_TABLE_GROUP, registry->packet_count, 0);
	for (struct standing *query = registry->queries; query; query = query->next) {
		for (size_t i = 0; i < query->scan_count; i++) {
			if (sharing_add(&registry->sharing, query->stored.table_groups[i], query->plan, i) ||
			    query->state == STANDING_FAILED)
				continue;
			error_set(&error, ERROR_RUNTIME,
				  "this version of pktql plans it differently, so it cannot read the kernel tables "
				  "that it shares");
			standing_fail(query, &error);
		}
	}
}

bool registry_reconfigure(struct registry *registry, struct error *error)
{
	struct scan_request scan_requests[COUNTER_LIMIT];

	registry_share(registry);
	for (size_t i = 0; i < registry->sharing.count; i++) {
		const struct share *share = &registry->sharing.shares[i];

		scan_requests[i] = (struct scan_request){ .table_group = share->table_group,
							  .scan_spec = &share->scan_spec,
							  .pane_length = share->table_group == PACKET_COUNT_TABLE_GROUP
										 ? 0
										 : share->pane_length,
							  .room = SCAN_REQUEST_SOME_ROOM };
	}
	return monitor_reconfigure(registry->context.monitor, scan_requests, registry->sharing.count,
				   registry->prog_arrays, error);
}

size_t registry_memory_share(struct registry *registry, const struct standing *query)
{
	return pool_share(pool_state_room(&registry->pool, &registry->context), registry->queries, query);
}

/* Tables push out no state, and leave seven sixteenths of the pool, which at start-up no query has claimed yet. */
void registry_make_room_for_tables(struct registry *registry)
{
	struct table_versions *table_versions = &registry->context.table_versions;
	size_t size = registry->pool.size, tables = table_versions_memory(table_versions);
	size_t others = size_less(pool_used(&registry->pool, &registry->context, registry->queries),
				  tables + table_versions->loading_budget.used);

	table_versions->loading_budget.limit = size_less(size, MAX(others + size / 16, size / 16 * 7) + tables);
}

static bool check_room(const struct registry *registry, const struct standing *query, struct error *error)
{
	size_t spare = pool_spare(&registry->pool, &registry->context, registry->queries), count = 0;
	char sizes[3][SIZE_TEXT_SIZE];

	for (const struct standing *other = registry->queries; other; other = other->next)
		count++;
	if (count >= QUERY_LIMIT)
		return error_set(error, ERROR_RUNTIME, "the daemon runs at most %d queries", QUERY_LIMIT);
	if (query->least_memory <= spare)
		return true;
	return error_set(
		error, ERROR_RUNTIME,
		"its windows need at least %s, and the memory budget has %s left of %s for queries; raise max_memory",
		size_format(query->least_memory, sizes[0]), size_format(spare, sizes[1]),
		size_format(registry->pool.size, sizes[2]));
}

static bool choose_table_groups(struct registry *registry, struct standing *query, struct error *error)
{
	registry_share(registry);
	for (size_t i = 0; i < query->scan_count; i++) {
		uint32_t table_group = sharing_find(&registry->sharing, query->plan, i);

		query->stored.table_groups[i] = table_group ? table_group : registry->next_table_group++;
		if (!sharing_add(&registry->sharing, query->stored.table_groups[i], query->plan, i))
			return error_set(error, ERROR_RUNTIME,
					 "the kernel counts into at most %d different tables; share one by using "
					 "another query's WHERE and GROUP BY",
					 COUNTER_LIMIT - 1);
	}
	return true;
}

/* A later definition hides an earlier one of its name, which is about to be replaced. */
char *registry_catalog(const struct registry *registry, struct error *error)
{
	char *text = NULL;
	size_t size;
	FILE *file = memstream_open(&text, &size);

	for (const struct standing *query = registry->queries; file && query; query = query->next)
		if (query->defines && !query->leaving)
			catalog_write(file, query->stored.text);
	if (file && !fclose(file))
		return text;
	free(text);
	error_no_memory(error);
	return NULL;
}

struct standing *registry_compile(struct registry *registry, const struct stored_query *stored, struct error *error)
{
	char *catalog = registry_catalog(registry, error);
	struct plan_hints hints = { 0 };
	struct standing *query = catalog ? standing_new(&registry->context, stored, catalog, &hints, error) : NULL;
	const struct loaded_table *table =
		query ? NULL : table_versions_find(&registry->context.table_versions, hints.unknown);
	const struct standing *named = query ? NULL : registry_find(registry, hints.unknown);

	registry->name_unknown = !query && *hints.unknown;
	if (table && table->failure.kind)
		error_at(error, error->span, "%s", table->failure.message);
	else if (named && !named->plan)
		error_at(error, error->span, "%s has failed: %s", named->name, named->failure.message);
	else if (named)
		error_at(error, error->span,
			 "%s is a stored query, which only a one-off query that can read the store reads; registered "
			 "queries share a stream through a view of packets",
			 hints.unknown);
	free(catalog);
	return query;
}

const struct standing *registry_find_user(const struct registry *registry, const struct standing *definition)
{
	for (const struct standing *query = registry->queries; definition->defines && query; query = query->next)
		if (query != definition && !query->leaving && standing_uses(query, definition->name))
			return query;
	return NULL;
}

static bool check_names(const struct standing *query, struct error *error)
{
	const struct plan *plan = query->plan;

	if (!plan_runs(plan) && !query->stored.id)
		return error_set(error, ERROR_USAGE,
				 "these statements hold no query; 'pktql add' registers a definition");
	if (plan->definition_count > 1 && query->stored.id)
		return error_set(error, ERROR_USAGE, "register one definition at a time");
	if (plan->defines && query->stored.id && strcasecmp(plan->defines, query->name) != 0)
		return error_set(error, ERROR_USAGE, "it defines %s, and must be registered under that name",
				 plan->defines);
	if (plan->defines && table_versions_find(&query->context->table_versions, plan->defines))
		return error_set(error, ERROR_USAGE, "the name '%s' is taken by a table of the config", plan->defines);
	for (size_t i = 0; !query->is_view && i < plan->input_count; i++)
		if (!plan_needs_table(plan, i) && !standing_uses(query, plan->inputs[i].schema->name))
			return error_set(
				error, ERROR_USAGE,
				"to be fed, the stream %s must be registered by itself: pktql add 'CREATE STREAM ...'",
				plan->inputs[i].schema->name);
	return true;
}

static struct standing *admit(struct registry *registry, const struct stored_query *stored, struct error *error)
{
	struct standing *query = registry_compile(registry, stored, error);

	if (!query)
		return NULL;
	if (!check_names(query, error) || !check_room(registry, query, error) ||
	    !choose_table_groups(registry, query, error) || !standing_open(query, error)) {
		standing_free(query, NULL);
		return NULL;
	}
	registry_append(registry, query);
	if (standing_reads_tables(query))
		work_queue_call(query, (struct executor_call){ .kind = CALL_TABLES });
	if (registry->gathering || registry_reconfigure(registry, error))
		return query;
	registry_withdraw(registry, query);
	return NULL;
}

/* What the verifier will not take is left to userspace. */
struct standing *registry_admit(struct registry *registry, const char *name, const char *text, bool from_file,
				struct error *error)
{
	struct stored_query stored = { .id = *name ? ++registry->last_id : 0,
				       .name = name,
				       .text = text,
				       .from_file = from_file,
				       .made = clock_real() };

	registry->context.monitor->program_refused = false;

	struct standing *query = admit(registry, &stored, error);

	stored.no_pushdown = true;
	return query || !registry->context.monitor->program_refused ? query : admit(registry, &stored, error);
}
