#include "userspace/daemon/queries/registry.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/param.h>

#include "cql/plan/table_binding.h"
#include "cql/types/byte_size.h"
#include "cql/types/suggest.h"
#include "userspace/control/definitions.h"
#include "userspace/kernel/clock.h"
#include "userspace/output/memstream.h"

_Static_assert((int)SCAN_LIMIT == (int)QUERY_SCAN_LIMIT, "each scan's lineage is stored");

bool roster_open(struct roster *roster, size_t memory, struct iface_names *ifaces, struct error *error)
{
	static const char census[] = "SELECT COUNT(*) FROM packets";

	roster->world =
		(struct standing_world){ .answers.limit = memory / 4, .ifaces = ifaces, .started = clock_real() };
	roster->pool = memory - roster->world.answers.limit;
	roster->next_lineage = CENSUS_LINEAGE + 1;
	roster->census = plan_compile(census, sizeof census - 1,
				      (struct plan_options){ .live = true, .shed_above = SHED_NEVER }, error);
	return roster->census;
}

static void forget_reader_failure(struct roster *roster, const char *stream)
{
	for (struct reader_failure **link = &roster->reader_failures, *failure; (failure = *link);
	     link = &failure->next) {
		if (!strcasecmp(failure->stream, stream)) {
			*link = failure->next;
			free(failure);
			return;
		}
	}
}

/* A feed that is under way must still hear of it. */
static void note_reader_failure(struct roster *roster, const struct standing *query)
{
	for (size_t i = 0; i < query->plan->input_count; i++) {
		const struct standing *stream = roster_find(roster, query->plan->inputs[i].schema->name);
		struct reader_failure *failure = stream ? malloc(sizeof *failure) : NULL;

		if (!failure)
			continue;
		forget_reader_failure(roster, stream->name);
		*failure = (struct reader_failure){ .removed = clock_real(),
						    .cause = query->failure,
						    .next = roster->reader_failures };
		memcpy(failure->stream, stream->name, sizeof failure->stream);
		memcpy(failure->query, query->name, sizeof failure->query);
		roster->reader_failures = failure;
	}
}

const struct reader_failure *roster_reader_failure(const struct roster *roster, const char *stream)
{
	const struct reader_failure *failure = roster->reader_failures;

	while (failure && strcasecmp(failure->stream, stream) != 0)
		failure = failure->next;
	return failure;
}

void roster_close(struct roster *roster, const struct error *why)
{
	while (roster->reader_failures)
		forget_reader_failure(roster, roster->reader_failures->stream);
	while (roster->queries) {
		struct standing *query = roster->queries;

		roster->queries = query->next;
		standing_free(query, why);
	}
	roster->world.atlas.current.count = 0;
	atlas_sweep(&roster->world.atlas, NULL);
	plan_free(roster->census);
}

struct standing *roster_find(const struct roster *roster, const char *name)
{
	for (struct standing *query = roster->queries; query; query = query->next)
		if (query->stored.id && !query->leaving && !strcasecmp(query->name, name))
			return query;
	return NULL;
}

struct standing *roster_require(const struct roster *roster, const char *name, struct error *error)
{
	struct standing *found = roster_find(roster, name);
	struct nearest nearest = { .typed = name };

	for (const struct standing *query = roster->queries; !found && query; query = query->next)
		if (query->stored.id && !query->leaving)
			nearest_offer(&nearest, query->name);
	if (nearest.best)
		error_set(error, ERROR_USAGE, "no query is called '%s'; did you mean %s?", name, nearest.best);
	else if (!found)
		error_set(
			error, ERROR_USAGE,
			"no query is called '%s'; 'pktql ls' lists them, and 'pktql history' reads one that has ended",
			name);
	return found;
}

bool roster_check_name(const char *name, struct error *error)
{
	static const char *const reserved[] = { "packets", "flows", "monitor" };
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

void roster_append(struct roster *roster, struct standing *query)
{
	struct standing **link = &roster->queries;

	while (*link)
		link = &(*link)->next;
	*link = query;
	for (size_t i = 0; i < QUERY_SCAN_LIMIT; i++)
		roster->next_lineage = MAX(roster->next_lineage, query->stored.lineages[i] + 1);
}

void roster_withdraw(struct roster *roster, struct standing *query)
{
	struct standing **link = &roster->queries;

	while (*link && *link != query)
		link = &(*link)->next;
	*link = query->next;
	forget_reader_failure(roster, query->name);
	if (query->state == STANDING_FAILED)
		note_reader_failure(roster, query);
	standing_free(query, NULL);
}

/* A query that has failed or is leaving keeps its tables until that is in the store, or a restart could revive it with
 * packets missing. */
void roster_share(struct roster *roster)
{
	struct error error;

	roster->sharing.count = 0;
	sharing_add(&roster->sharing, CENSUS_LINEAGE, roster->census, 0);
	for (struct standing *query = roster->queries; query; query = query->next) {
		for (size_t i = 0; i < query->plan->scan_count; i++) {
			if (sharing_add(&roster->sharing, query->stored.lineages[i], query->plan, i) ||
			    query->state == STANDING_FAILED)
				continue;
			error_set(&error, ERROR_RUNTIME,
				  "this version plans it otherwise than the tables that it shares");
			standing_fail(query, &error);
		}
	}
}

bool roster_arrange(struct roster *roster, struct error *error)
{
	struct wish wishes[COUNTER_LIMIT];

	roster_share(roster);
	for (size_t i = 0; i < roster->sharing.count; i++) {
		const struct share *share = &roster->sharing.shares[i];

		wishes[i] = (struct wish){ share->lineage, &share->lower,
					   share->lineage == CENSUS_LINEAGE ? 0 : share->pane_length, WISH_SOME_ROOM };
	}
	return monitor_arrange(roster->world.monitor, wishes, roster->sharing.count, roster->gates, error);
}

/* What all queries and tables take of the pool. */
static size_t roster_memory(const struct roster *roster)
{
	size_t memory = atlas_memory(&roster->world.atlas) + roster->world.atlas.intake.used;

	for (const struct standing *query = roster->queries; query; query = query->next)
		memory += standing_memory(query);
	return memory;
}

static size_t loan_of(const struct standing *query)
{
	return standing_memory(query) - query->reserve;
}

/* What reserves and tables leave of the pool is lent, in sixteenths, and no query borrows more than half of the pool.
 *
 * State that can give way borrows until 10 are lent. A query with less than an equal part of those may go on until 12
 * are, which lowers the allowance of any that has more. While those are slow to give it back the parts are smaller, so
 * that all comes to 11 and one more query can begin. The rest is for state that cannot give way, but for a sixteenth of
 * the pool that is left for new reserves. */
struct grant roster_grant(const struct roster *roster, const struct standing *query)
{
	const struct atlas *atlas = &roster->world.atlas;
	size_t common = size_less(roster->pool, atlas_memory(atlas) + atlas->intake.used), borrowers = 1;
	size_t lent = 0, owed = 0;

	for (const struct standing *other = roster->queries; other; other = other->next) {
		common = size_less(common, other->reserve);
		borrowers += other != query && other->pipeline;
	}

	size_t sixteenth = common / 16, equal = 10 * sixteenth / borrowers;

	for (const struct standing *other = roster->queries; other; other = other->next) {
		size_t loan = other == query ? 0 : loan_of(other);

		lent += loan;
		owed += size_less(loan, equal);
	}

	size_t most = MIN(size_less(common, lent + roster->pool / 16), roster->pool / 2),
	       spare = size_less(10 * sixteenth, lent);
	size_t part = MIN(MIN(equal, size_less(11 * sixteenth, owed) / borrowers), size_less(12 * sixteenth, lent));

	return (struct grant){ query->reserve + MIN(MAX(spare, part), most),
			       query->reserve + MAX(most, loan_of(query)) };
}

/* Tables leave a quarter of the pool, which at start-up no query has claimed yet. */
void roster_make_room_for_tables(struct roster *roster)
{
	struct atlas *atlas = &roster->world.atlas;
	size_t kept = 0;

	for (const struct standing *query = roster->queries; query; query = query->next)
		kept += standing_memory(query);
	kept = MAX(kept + roster->pool / 16, roster->pool / 4) + atlas_memory(atlas);
	atlas->intake.limit = kept < roster->pool ? roster->pool - kept : 0;
}

static bool check_room(const struct roster *roster, const struct standing *query, struct error *error)
{
	size_t used = roster_memory(roster), count = 0;
	char sizes[3][SIZE_TEXT_SIZE];

	for (const struct standing *other = roster->queries; other; other = other->next)
		count++;
	if (count >= QUERY_LIMIT)
		return error_set(error, ERROR_RUNTIME, "the daemon runs at most %d queries", QUERY_LIMIT);
	if (used + query->reserve <= roster->pool)
		return true;
	return error_set(
		error, ERROR_RUNTIME,
		"its windows need at least %s, and the memory budget has %s left of %s for queries; raise max_memory",
		size_format(query->reserve, sizes[0]),
		size_format(used < roster->pool ? roster->pool - used : 0, sizes[1]),
		size_format(roster->pool, sizes[2]));
}

static bool choose_lineages(struct roster *roster, struct standing *query, struct error *error)
{
	roster_share(roster);
	for (size_t i = 0; i < query->plan->scan_count; i++) {
		uint32_t lineage = sharing_find(&roster->sharing, query->plan, i);

		query->stored.lineages[i] = lineage ? lineage : roster->next_lineage++;
		if (!sharing_add(&roster->sharing, query->stored.lineages[i], query->plan, i))
			return error_set(error, ERROR_RUNTIME,
					 "the kernel counts into at most %d different tables; share one by using "
					 "another query's WHERE and GROUP BY",
					 COUNTER_LIMIT - 1);
	}
	return true;
}

/* A later definition hides an earlier one of its name, which is about to be replaced. */
char *roster_catalog(const struct roster *roster, struct error *error)
{
	char *text = NULL;
	size_t size;
	FILE *file = draft_open(&text, &size);

	for (const struct standing *query = roster->queries; file && query; query = query->next)
		if (query->plan->defines && !query->leaving)
			catalog_write(file, query->stored.text);
	if (file && !fclose(file))
		return text;
	free(text);
	error_no_memory(error);
	return NULL;
}

struct standing *roster_compile(struct roster *roster, const struct stored_query *stored, struct error *error)
{
	char *catalog = roster_catalog(roster, error);
	struct plan_hints hints = { 0 };
	struct standing *query = catalog ? standing_new(&roster->world, stored, catalog, &hints, error) : NULL;
	const struct named_table *table = query ? NULL : atlas_find(&roster->world.atlas, hints.unknown);
	const struct standing *named = query ? NULL : roster_find(roster, hints.unknown);

	roster->name_unknown = !query && *hints.unknown;
	if (table && table->failure.kind)
		error_at(error, error->span, "%s", table->failure.message);
	else if (named && named->uncompiled)
		error_at(error, error->span, "%s has failed: %s", named->name, named->failure.message);
	else if (named)
		error_at(error, error->span,
			 "%s is a stored query, which only a one-off query that can read the store reads; registered "
			 "queries share "
			 "a stream through a view of packets",
			 hints.unknown);
	free(catalog);
	return query;
}

const struct standing *roster_find_user(const struct roster *roster, const struct standing *definition)
{
	for (const struct standing *query = roster->queries; definition->plan->defines && query; query = query->next)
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
	if (plan->defines && atlas_find(&query->world->atlas, plan->defines))
		return error_set(error, ERROR_USAGE, "the name '%s' is taken by a table of the config", plan->defines);
	for (size_t i = 0; i < plan->input_count; i++)
		if (!plan_needs_table(plan, i) && !standing_uses(query, plan->inputs[i].schema->name))
			return error_set(
				error, ERROR_USAGE,
				"to be fed, the stream %s must be registered by itself: pktql add 'CREATE STREAM ...'",
				plan->inputs[i].schema->name);
	return true;
}

static struct standing *admit(struct roster *roster, const struct stored_query *stored, struct error *error)
{
	struct standing *query = roster_compile(roster, stored, error);

	if (!query)
		return NULL;
	if (!check_names(query, error) || !check_room(roster, query, error) || !choose_lineages(roster, query, error) ||
	    !standing_open(query, error)) {
		standing_free(query, NULL);
		return NULL;
	}
	roster_append(roster, query);
	if (standing_read_tables(query, roster_grant(roster, query), error) &&
	    (roster->gathering || roster_arrange(roster, error)))
		return query;
	roster_withdraw(roster, query);
	return NULL;
}

/* What the verifier will not take is left to userspace. */
struct standing *roster_admit(struct roster *roster, const char *name, const char *text, bool from_file,
			      struct error *error)
{
	struct stored_query stored = { *name ? ++roster->last_id : 0, name, text, from_file, .made = clock_real() };

	roster->world.monitor->program_refused = false;

	struct standing *query = admit(roster, &stored, error);

	stored.bare = true;
	return query || !roster->world.monitor->program_refused ? query : admit(roster, &stored, error);
}
