#include "userspace/daemon/queries/standing_query.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cql/exec/executor_alert.h"
#include "cql/exec/state/checkpoint_version.h"
#include "cql/plan/table_binding.h"
#include "cql/syntax/parser.h"
#include "cql/syntax/token_reader.h"
#include "cql/types/secure_random.h"
#include "userspace/daemon/journal.h"
#include "userspace/daemon/queries/query_answers.h"
#include "userspace/daemon/queries/saved_rows.h"
#include "userspace/kernel/clock.h"
#include "userspace/store/definition.h"

#define NOTICE_LOGGED_EVERY (3600 * SECOND)

/* The delay before a failed query is started again doubles between these. A run as long as the second resets it. */
#define FIRST_RETRY (5 * SECOND)
#define LONGEST_RETRY (1800 * SECOND)

static void tell_listeners(const struct standing *query, const char *message)
{
	for (const struct listener *listener = query->listeners; listener; listener = listener->next)
		client_send_notice(listener->client, message);
}

void standing_report(const struct standing *query, int priority, const char *event, const char *message)
{
	tell_listeners(query, message);
	if (query->stored.id)
		journal_say(priority, event, query->name, "query %s: %s", query->name, message);
}

/* A registered query may say the same at every tick, so the journal gets each topic only once in a while. */
static void say(struct notices *notices, const char *message)
{
	struct standing *query = CONTAINER_OF(notices, struct standing, notices);
	uint64_t topic = XXH3_64bits(message, strcspn(message, "0123456789"));

	if (topic == query->logged_topic && clock_boot() - query->logged_at < NOTICE_LOGGED_EVERY) {
		tell_listeners(query, message);
		return;
	}
	query->logged_topic = topic;
	query->logged_at = clock_boot();
	standing_report(query, LOG_NOTICE, "notice", message);
}

/* After a reboot the same index may be another interface. */
static const char *name_iface(const struct iface_names *names, uint32_t index)
{
	const struct standing *query = CONTAINER_OF(names, const struct standing, ifaces);
	const struct iface_history *logged = query->context->logged_ifaces, *present = query->context->ifaces;
	bool recovered = logged && query->queue.first && query->queue.first->recovered;
	const char *name = recovered ? logged->names.name(&logged->names, index) : NULL;

	return name ? name : present->names.name(&present->names, index);
}

bool standing_reads_tables(const struct standing *query)
{
	for (size_t i = 0; i < standing_input_count(query); i++)
		if (plan_needs_table(query->plan, i))
			return true;
	return false;
}

/* Tables can give the same text other columns after a restart, and its history is stored under the old ones. Then its
 * saved state fails its checksums, and it starts anew. */
static uint64_t seal_of(const struct standing *query)
{
	const struct heading *heading = &query->plan->heading;
	uint64_t seal = 0;

	for (size_t i = 0; !query->is_view && standing_reads_tables(query) && i < heading->count; i++)
		seal = XXH3_64bits_withSeed(heading->columns[i].name, strlen(heading->columns[i].name),
					    seal + heading->columns[i].type);
	return seal;
}

static struct standing *allocate(struct standing_context *context, const struct stored_query *stored,
				 struct error *error)
{
	struct standing *query = malloc(sizeof *query);

	if (!query) {
		error_no_memory(error);
		return NULL;
	}
	*query = (struct standing){ .sink = answers_sink(),
				    .queue_target = half_reader_target(),
				    .ifaces.name = name_iface,
				    .notices.say = say,
				    .context = context,
				    .stored = *stored,
				    .made_at = clock_boot(),
				    .queue.budget = &context->input,
				    .saved.version = CHECKPOINT_FIRST_VERSION };
	snprintf(query->name, sizeof query->name, "%s", stored->name);
	query->stored.name = query->name;
	return query;
}

static void take_plan(struct standing *query, struct plan *plan)
{
	query->plan = plan;
	query->stored.text = plan->text;
	query->defines = plan->defines;
	query->is_view = !plan_runs(plan);
	query->scan_count = query->is_view ? 0 : plan->scan_count;
	query->least_memory = query->is_view ? 0 : executor_least_memory(plan);
	query->reads_iface = plan_reads(plan, PACKET_FIELD(iface));
	query->is_alert = query->stored.id && plan->heading.events;
	query->saved.seal = seal_of(query);
	recorder_start(&query->recorder, plan->heading.count, &query->context->answers);
}

struct standing *standing_new(struct standing_context *context, const struct stored_query *stored, const char *catalog,
			      struct plan_hints *hints, struct error *error)
{
	struct plan_options options = { .now = stored->made,
					.live = true,
					.standing = stored->id,
					.no_pushdown = stored->no_pushdown,
					.hints = hints,
					.catalog = catalog,
					.shed_above = context->shed_above };

	table_versions_offer(&context->table_versions, &options);

	struct plan *plan = plan_compile(stored->text, strlen(stored->text), options, error);
	struct standing *query = plan ? allocate(context, stored, error) : NULL;

	if (query)
		take_plan(query, plan);
	else
		plan_free(plan);
	return query;
}

struct alert_finder {
	struct compiler compiler;
	bool alert;
};

/* It goes by the words alone, as the text may not parse. */
static void find_alert(struct compiler *compiler)
{
	const struct token *token = lexer_scan(compiler->arena, compiler->text, strlen(compiler->text));

	for (; token->kind != TOKEN_END; token++)
		CONTAINER_OF(compiler, struct alert_finder, compiler)->alert |=
			token_is(token, "CREATE") && token_is(token + 1, "ALERT");
}

bool standing_text_is_alert(const char *text)
{
	struct arena arena = { 0 };
	struct error ignored;
	struct alert_finder finder = { .compiler = { .arena = &arena, .error = &ignored, .text = text } };

	compiler_run(&finder.compiler, find_alert);
	arena_free(&arena);
	return finder.alert;
}

struct standing *standing_new_uncompiled(struct standing_context *context, const struct stored_query *stored,
					 const struct error *why, struct error *error)
{
	struct standing *query = allocate(context, stored, error);

	if (!query)
		return NULL;
	query->stored.text = query->own_text = strdup(stored->text);
	if (!query->own_text) {
		standing_free(query, NULL);
		error_no_memory(error);
		return NULL;
	}
	query->state = STANDING_RUNNING;
	query->unstored = !stored->since;
	query->is_alert = standing_text_is_alert(stored->text);
	query->is_view = !query->unstored && definition_is_view(stored->text);
	if (query->is_view)
		query->defines = query->name;
	else
		standing_fail(query, why);
	return query;
}

void standing_mend(struct standing *view, struct standing *compiled)
{
	take_plan(view, compiled->plan);
	free(view->own_text);
	view->own_text = NULL;
	compiled->plan = NULL;
	standing_free(compiled, NULL);
}

static void shut(struct standing *query, const struct error *why)
{
	while (query->listeners) {
		struct listener *listener = query->listeners;

		query->listeners = listener->next;
		client_finish(listener->client, why);
		free(listener);
	}
	executor_close(query->executor);
	query->executor = NULL;
	query->memory = 0;
	query->progress.answered = query->progress.made;
	input_queue_clear(&query->queue);
	input_log_free_section(&query->context->log, &query->section);
	answers_free(query);
}

void standing_free(struct standing *query, const struct error *why)
{
	shut(query, why);
	saved_rows_forget(query);
	plan_free(query->plan);
	firing_free(&query->firing);
	free(query->own_text);
	free(query);
}

void standing_context_close(struct standing_context *context)
{
	half_reader_close(&context->reader);
	buffer_free(&context->spare_rows, &context->input);
	input_log_close(&context->log);
	free(context->logged_ifaces);
	firing_free(&context->blind_alerts);
	event_file_close(&context->event_file);
}

bool standing_open(struct standing *query, struct error *error)
{
	struct executor_options options = { .budget = &query->budget,
					    .sink = &query->sink,
					    .ifaces = &query->ifaces,
					    .notices = &query->notices,
					    .shared_rows = &query->context->shared_rows,
					    .resumable = true };

	if (query->is_view)
		return true;
	if (!table_versions_attach(&query->context->table_versions, query->plan, &query->notices, error))
		return false;
	options.seed = random_u64();
	options.rng = random_u64();
	query->budget.limit = query->least_memory;
	query->executor = executor_open(query->plan, &options, error);
	if (!query->executor)
		return false;
	if (query->plan->heading.events) {
		executor_alert_sink(query->executor)->output = &query->context->answers;
		executor_alert_sink(query->executor)->running_since = query->context->started;
	}
	query->memory = executor_memory(query->executor);
	kernel_source_set_up_queued(&query->kernel_source, query->plan, &query->queue_target,
				    query->stored.table_groups);
	return true;
}

void standing_end(struct standing *query)
{
	shut(query, NULL);
}

void standing_plan_retry(struct standing *query)
{
	query->retry_delay = MIN(MAX(2 * query->retry_delay, FIRST_RETRY), LONGEST_RETRY);
	query->retry_at = clock_boot() + query->retry_delay;
}

void standing_fail(struct standing *query, const struct error *error)
{
	query->failure = *error;
	/* Only a one-off's client has the text to point into. */
	query->failure.located &= !query->stored.id && error->span.start < query->plan->length;
	query->state = STANDING_FAILED;
	shut(query, &query->failure);
	if (!query->stored.id) {
		query->leaving = true;
		return;
	}
	if (clock_boot() - query->made_at >= LONGEST_RETRY)
		query->retry_delay = 0;
	if (query->plan)
		standing_plan_retry(query);
	journal_say(LOG_ERR, "query-failed", query->name, "query %s has stopped: %s", query->name, error->message);
}

const char *standing_title(const struct standing *query)
{
	return query->stored.id ? query->name : "a one-off query";
}

bool standing_uses(const struct standing *query, const char *name)
{
	for (size_t i = 0; query->plan && i < query->plan->used_count; i++)
		if (!strcasecmp(query->plan->used[i], name))
			return true;
	return false;
}

bool standing_listen(struct standing *query, struct client *client, bool once)
{
	struct listener *listener = malloc(sizeof *listener);

	if (!listener)
		return false;
	*listener = (struct listener){ .client = client, .once = once, .next = query->listeners };
	query->listeners = listener;
	return true;
}

bool standing_forget(struct standing *query, const struct client *client)
{
	for (struct listener **link = &query->listeners, *listener; (listener = *link); link = &listener->next) {
		if (listener->client == client) {
			*link = listener->next;
			free(listener);
			return true;
		}
	}
	return false;
}
