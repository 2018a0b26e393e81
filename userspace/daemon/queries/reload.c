/* Makes the registered queries agree with queries.d, and the settings and tables with the config file. */
#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "userspace/daemon/daemon.h"
#include "userspace/daemon/journal.h"
#include "userspace/daemon/tables/table_swap.h"
#include "userspace/kernel/clock.h"

/* Names the file, and the line if the error has a place. */
static bool blame(const struct query_file *file, struct error *error)
{
	struct error cause = *error;
	size_t line = 1;

	if (!cause.located)
		return error_set(error, cause.kind, "%s: %s", file->path, cause.message);
	for (size_t i = 0; i < cause.span.start && file->text[i]; i++)
		line += file->text[i] == '\n';
	return error_set(error, cause.kind, "%s:%zu: %s", file->path, line, cause.message);
}

static const struct query_file *find_file(const struct query_files *files, const char *name)
{
	for (size_t i = 0; i < files->count; i++)
		if (!strcasecmp(files->items[i].name, name))
			return &files->items[i];
	return NULL;
}

static bool rests_on_new(const struct registry *registry, const struct standing *query, int64_t last_old)
{
	for (const struct standing *other = registry->queries; other; other = other->next)
		if (other->stored.id > last_old && other->defines && standing_uses(query, other->name))
			return true;
	return false;
}

static bool take_file(struct daemon *daemon, const struct query_files *files, const struct query_file *file,
		      int64_t last_old, struct error *error)
{
	const struct standing *old = registry_find(&daemon->registry, file->name);

	if (!file->text)
		return error_set(error, ERROR_USAGE, "%s", file->problem);
	if (find_file(files, file->name) != file)
		error_set(error, ERROR_USAGE, "another file has that name, but for its case");
	else if (old && !old->stored.from_file)
		error_set(error, ERROR_USAGE,
			  "a query of that name was registered with 'pktql add'; rename one of them");
	else if ((old && old->state != STANDING_FAILED && !strcmp(old->stored.text, file->text) &&
		  !rests_on_new(&daemon->registry, old, last_old) && !swap_needs_restart(old)) ||
		 request_queue_admit(daemon, file->name, file->text, true, error))
		return true;
	return blame(file, error);
}

static void mark_revived(struct registry *registry)
{
	for (const struct standing *old = registry->queries; old; old = old->next)
		for (struct standing *later = old->next;
		     later && !old->unstored && (old->state == STANDING_FAILED || swap_needs_restart(old));
		     later = later->next)
			later->revived |=
				!strcasecmp(later->name, old->name) && !strcmp(later->stored.text, old->stored.text);
}

/* A registered query that has failed gets another try, with nothing of its old state. */
static void start_again(struct daemon *daemon, struct standing *failed)
{
	struct error error;
	struct standing *query =
		request_queue_admit(daemon, failed->name, failed->stored.text, failed->stored.from_file, &error);

	failed->leaving = query;
	if (query) {
		query->retry_delay = failed->retry_delay;
		return;
	}
	if (failed->plan)
		standing_plan_retry(failed);
	journal_say(LOG_ERR, "query-failed", failed->name, "query %s cannot be started again: %s", failed->name,
		    error.message);
}

void reload_retry_failed(struct daemon *daemon)
{
	bool any = false;

	for (struct standing *query = daemon->registry.queries; query; query = query->next) {
		if (query->retry_at && !query->leaving && clock_boot() >= query->retry_at) {
			start_again(daemon, query);
			any = true;
		}
	}
	if (any)
		mark_revived(&daemon->registry);
}

static void revive(struct daemon *daemon, int64_t last_old)
{
	struct error error;

	for (struct standing *query = daemon->registry.queries; query; query = query->next) {
		struct standing *compiled = !query->plan && query->is_view
						    ? registry_compile(&daemon->registry, &query->stored, &error)
						    : NULL;

		if (compiled)
			standing_mend(query, compiled);
		if (query->state == STANDING_FAILED && !query->leaving && query->stored.id <= last_old)
			start_again(daemon, query);
	}
	mark_revived(&daemon->registry);
}

static bool is_replaced(const struct standing *query, int64_t last_old)
{
	for (const struct standing *later = query->next; later; later = later->next)
		if (later->stored.id > last_old && !strcasecmp(later->name, query->name))
			return true;
	return false;
}

/* A file that may lack only a table that is bad is listed as a query that has failed. So is any alert's, as somebody
 * relies on it to page them. */
static bool list_as_failed(struct registry *registry, const struct query_file *file, const struct error *why)
{
	struct stored_query stored = { .id = registry->last_id + 1,
				       .name = file->name,
				       .text = file->text,
				       .from_file = true,
				       .made = clock_real() };
	struct error ignored;
	bool listed = (registry->name_unknown && table_versions_find_failed(&registry->context.table_versions)) ||
		      (file->text && standing_text_is_alert(file->text) && registry_check_name(file->name, &ignored));
	struct standing *query = listed && !registry_find(registry, file->name)
					 ? standing_new_uncompiled(&registry->context, &stored, why, &ignored)
					 : NULL;

	if (!query)
		return false;
	registry->last_id++;
	registry_append(registry, query);
	return true;
}

static void withdraw_new(struct registry *registry, int64_t last_old)
{
	for (struct standing *query = registry->queries, *next; query; query = next) {
		next = query->next;
		if (query->stored.id > last_old)
			registry_withdraw(registry, query);
	}
}

/* One go through the files that have not been taken yet. */
struct file_round {
	struct daemon *daemon;
	const struct query_files *files;
	bool *taken;
	int64_t last_old;
	bool only_definitions;
};

/* Takes what it can of the files from `first` to before `end`, and returns whether it took any. They get one program
 * together. If that is refused, each half of them is tried apart, so one bad file does not cost a program for each. */
static bool take_range(const struct file_round *round, size_t first, size_t end)
{
	struct registry *registry = &round->daemon->registry;
	bool gathers = !registry->gathering && end - first > 1, any = false;
	bool *took = calloc(end - first + 1, sizeof *took);
	int64_t last_before = registry->last_id;
	struct error ignored;

	registry->gathering |= gathers;
	for (size_t i = first; took && i < end; i++) {
		const struct query_file *file = &round->files->items[i];

		if (!round->taken[i] && (!round->only_definitions || (file->text && strcasestr(file->text, "create"))))
			any |= took[i - first] =
				take_file(round->daemon, round->files, file, round->last_old, &ignored);
	}
	registry->gathering &= !gathers;

	bool refused = gathers && any && !registry_reconfigure(registry, &ignored);

	for (size_t i = first; any && !refused && i < end; i++)
		round->taken[i] |= took[i - first];
	free(took);
	if (!refused)
		return any;
	withdraw_new(registry, last_before);
	registry->last_id = last_before;
	any = take_range(round, first, (first + end) / 2);
	return take_range(round, (first + end) / 2, end) || any;
}

/* A file may use a definition that another holds. So those that may hold one come first, and any that fails is
 * tried again for as long as others succeed. */
static bool admit_files(struct daemon *daemon, const struct query_files *files, bool *taken, bool starting,
			int64_t last_old, struct error *error)
{
	struct file_round round = { .daemon = daemon, .files = files, .last_old = last_old, .only_definitions = true };

	round.taken = taken;
	while (take_range(&round, 0, files->count))
		;
	round.only_definitions = false;
	take_range(&round, 0, files->count);
	for (size_t i = 0; i < files->count; i++) {
		daemon->registry.name_unknown = false;
		if (taken[i] || take_file(daemon, files, &files->items[i], last_old, error))
			continue;
		if (!starting)
			return false;
		if (!list_as_failed(&daemon->registry, &files->items[i], error))
			journal_say(LOG_ERR, "bad-query-file", files->items[i].name, "%s; the file is skipped",
				    error->message);
	}
	return true;
}

/* One program for all the files spares the verifier one for each. If anything fails, nothing is taken, and admitting
 * them again will find the cause. */
static void gather_files(struct daemon *daemon, const struct query_files *files, bool *taken, int64_t last_old)
{
	struct registry *registry = &daemon->registry;
	struct error ignored;

	registry->gathering = true;

	bool good = admit_files(daemon, files, taken, false, last_old, &ignored);

	registry->gathering = false;
	if (good && (registry->last_id == last_old || registry_reconfigure(registry, &ignored)))
		return;
	withdraw_new(registry, last_old);
	registry->last_id = last_old;
	memset(taken, 0, files->count * sizeof *taken);
}

static bool is_outdated(const struct standing *query, const struct query_files *files, int64_t last_old)
{
	return query->stored.id && query->stored.id <= last_old &&
	       ((query->stored.from_file && !find_file(files, query->name)) || is_replaced(query, last_old));
}

/* Whether its file has changed or gone, or that of a definition that it uses. */
static bool is_rewritten(const struct registry *registry, const struct standing *query, const struct query_files *files)
{
	for (const struct standing *part = registry->queries; part; part = part->next) {
		if (!part->stored.from_file || part->leaving || (part != query && !standing_uses(query, part->name)))
			continue;

		const struct query_file *file = find_file(files, part->name);

		if (!file || !file->text || strcmp(file->text, part->stored.text) != 0)
			return true;
	}
	return false;
}

static bool check_tables(const struct registry *registry, const struct query_files *files, struct error *error)
{
	for (const struct standing *query = registry->queries; query; query = query->next)
		if (!query->leaving && !swap_check(query, error) && !is_rewritten(registry, query, files))
			return false;
	return true;
}

/* take_file does the same for the queries of files. */
static bool restart_for_tables(struct daemon *daemon, int64_t last_old, struct error *error)
{
	struct error cause;

	for (const struct standing *query = daemon->registry.queries; query; query = query->next)
		if (query->stored.id && query->stored.id <= last_old && !query->stored.from_file && !query->leaving &&
		    swap_needs_restart(query) &&
		    !request_queue_admit(daemon, query->name, query->stored.text, false, &cause))
			return error_set(error, cause.kind, "%s cannot start again with the new tables: %s",
					 query->name, cause.message);
	return true;
}

/* A query that is leaving counts its last packets with the tables that it had. */
static void give_tables(struct registry *registry)
{
	struct error why;

	error_set(&why, ERROR_RUNTIME,
		  "a reload has changed a table whose rows or columns this query holds; run it again");
	for (struct standing *query = registry->queries; query; query = query->next) {
		if (query->leaving)
			continue;
		if (swap_needs_restart(query))
			standing_fail(query, &why);
		else
			swap_tables_in_turn(query);
	}
}

/* A query that stays must keep the definitions that it was compiled with, as a restart compiles it again. */
static const struct standing *find_dependent(const struct standing *definition, const struct query_files *files,
					     int64_t last_old)
{
	for (const struct standing *query = definition->next; definition->defines && query; query = query->next)
		if (!query->leaving && standing_uses(query, definition->name) && !is_outdated(query, files, last_old) &&
		    (query->stored.id <= last_old || !is_replaced(definition, last_old)))
			return query;
	return NULL;
}

/* New queries are admitted first, and old ones leave only when all of those have been. */
static bool take_files(struct daemon *daemon, const struct query_files *files, bool starting, struct error *error)
{
	struct registry *registry = &daemon->registry;
	int64_t last_old = registry->last_id;
	bool *taken = calloc(files->count + 1, sizeof *taken);

	if (!taken)
		error_no_memory(error);

	bool good = taken && (starting || check_tables(registry, files, error));

	if (good)
		gather_files(daemon, files, taken, last_old);
	good = good && admit_files(daemon, files, taken, starting, last_old, error) &&
	       restart_for_tables(daemon, last_old, error);
	free(taken);
	for (const struct standing *query = registry->queries; good && query; query = query->next) {
		const struct standing *user =
			is_outdated(query, files, last_old) ? find_dependent(query, files, last_old) : NULL;

		if (user)
			good = error_set(error, ERROR_USAGE,
					 "%s.cql has changed or gone, but %s uses it; remove that first", query->name,
					 standing_title(user));
	}
	if (!good)
		withdraw_new(registry, last_old);
	for (struct standing *query = registry->queries; good && query; query = query->next)
		query->leaving |= is_outdated(query, files, last_old);
	if (!good && starting)
		journal_say(LOG_ERR, "bad-query-file", NULL, "%s; the queries stay as they were", error->message);
	if (good)
		give_tables(registry);
	if (good || starting)
		revive(daemon, last_old);
	return good || starting;
}

void reload_at_start(struct daemon *daemon)
{
	struct query_files files;
	struct error error;

	if (config_read_queries(daemon->options.config, &files, &error)) {
		take_files(daemon, &files, true, &error);
		query_files_free(&files);
	} else {
		journal_say(LOG_ERR, "bad-query-file", NULL, "%s; the queries stay as they were", error.message);
	}
}

static int on_tables_read(sd_event_source *source, int descriptor, uint32_t events, void *userdata)
{
	(void)source, (void)descriptor, (void)events;
	cycle_urge(userdata);
	return 0;
}

/* These are built into the tables, the programs and the listening socket. */
static bool check_lasting(const struct daemon *daemon, const struct config *config, struct error *error)
{
	const char *key = NULL;

	if (config->max_memory != daemon->config.max_memory)
		key = "max_memory";
	else if (config->shed_above != daemon->config.shed_above)
		key = "shed_above";
	else if (!daemon->options.metrics && strcmp(config->metrics, daemon->config.metrics) != 0)
		key = "metrics";
	return !key || error_set(error, ERROR_USAGE,
				 "%s has changed, which takes a restart of pktqld; no packet is lost in one", key);
}

struct loading *reload_begin(struct daemon *daemon, struct error *error)
{
	struct config config;

	if (!config_read(daemon->options.config, &config, error) || !check_lasting(daemon, &config, error))
		return NULL;
	return loading_start(&daemon->registry.context.table_versions, daemon->options.config, &config, daemon->event,
			     on_tables_read, daemon, error);
}

static void log_new_tables(const struct table_set *now, const struct table_set *before)
{
	for (size_t i = 0; i < now->count; i++) {
		const struct loaded_table *table = now->tables[i];
		size_t place = 0;

		while (place < before->count && before->tables[place] != table)
			place++;
		if (place == before->count)
			journal_say(LOG_INFO, "table-loaded", NULL, "table %s now has the %" PRIu32 " rows of %s",
				    table->name, prefix_table_count(table->prefix_table), table->path);
	}
}

/* The new tables are in force while the queries are tried with them. */
static bool take_tables_and_files(struct daemon *daemon, struct loading *loading, struct error *error)
{
	struct table_versions *table_versions = &daemon->registry.context.table_versions;
	struct table_set before = table_versions->current;
	struct query_files files = { 0 };

	loading_hand_over(loading);

	const struct loaded_table *bad = table_versions_find_failed(table_versions);

	if (bad)
		error_set(error, ERROR_USAGE, "%s", bad->failure.message);

	bool good = !bad && config_read_queries(daemon->options.config, &files, error) &&
		    take_files(daemon, &files, false, error);

	query_files_free(&files);
	if (good)
		log_new_tables(&table_versions->current, &before);
	else
		table_versions->current = before;
	table_versions_free_unused(table_versions, daemon->registry.queries);
	return good;
}

bool reload_finish(struct daemon *daemon, struct loading *loading, struct error *error)
{
	struct config config = *loading_config(loading);

	if (!take_tables_and_files(daemon, loading, error))
		return false;
	daemon->config = config;
	journal_say(LOG_INFO, "reloaded", NULL, "the configuration has been read again");
	return true;
}
