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
#include "userspace/kernel/clock.h"
#include "userspace/store/definition.h"

#define OWNER(pointer, member) CONTAINER_OF(pointer, struct standing, member)

/* A slice is about a millisecond of merging, or a few hundred answers. */
enum { SLICE_ROWS = 16384, SLICE_TICKS = 256, LEAST_RESERVE = 512 << 10 };

#define NOTICE_LOGGED_EVERY (3600 * SECOND)

static struct half drained(const struct standing *query)
{
	return monitor_half(query->context->monitor, !monitor_live_half(query->context->monitor));
}

static bool begin_tick(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct standing *query = OWNER(sink, sink);
	struct tick dated = *tick;

	if (!query->plan->heading.windowed)
		dated.start = dated.end = MAX(drained(query).ended, tick->end);
	if (query->plan->heading.streamed) /* the rows came at any time in the half */
		dated.start = MIN(drained(query).began, dated.end);
	return query->recorder.sink.begin(&query->recorder.sink, &dated, error);
}

static bool add_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct standing *query = OWNER(sink, sink);
	struct sink *recorder = &query->recorder.sink;

	if (query->is_alert)
		journal_alert(&query->plan->heading, values, grade);
	return recorder->row(recorder, values, grade, error);
}

bool standing_store_events(struct standing_context *context, int64_t alert, const struct heading *heading,
			   struct firing *firing, uint64_t sequence, struct block *events, struct error *error)
{
	struct batch_checkpoint own = batch_checkpoint(context->batch, alert);

	return batch_add_events(context->batch, alert, sequence, events, error) &&
	       firing_apply(firing, heading, events->bytes, events->size, error) &&
	       firing_save(firing, &own.checkpoint, error);
}

static bool store_latest(struct standing *query, struct error *error)
{
	if (!query->stored.id || !query->latest || query->latest_stored)
		return true;
	query->latest_stored = true;
	if (query->is_alert)
		return standing_store_events(query->context, query->stored.id, &query->plan->heading, &query->firing,
					     drained(query).stamp, query->latest, error);
	return batch_add_answers(query->context->batch, query->stored.id, drained(query).stamp, query->latest, error);
}

static void publish(struct standing *query)
{
	for (struct listener **link = &query->listeners, *listener; (listener = *link);) {
		client_send_block(listener->client, query->latest);
		if (!listener->once) {
			link = &listener->next;
			continue;
		}
		client_finish(listener->client, NULL);
		*link = listener->next;
		free(listener);
	}
}

static bool end_tick(struct sink *sink, struct error *error)
{
	struct standing *query = OWNER(sink, sink);
	struct block *block;

	if (!query->recorder.sink.end(&query->recorder.sink, error) || !recorder_take(&query->recorder, &block, error))
		return false;
	block_release(query->latest);
	query->latest = block;
	query->latest_stored = query->latest_kept = false;
	publish(query);
	return (query->plan->total && block->last_end % TOTAL_STORED_EVERY) || store_latest(query, error);
}

static bool append_piece(struct checkpoint *checkpoint, int64_t piece, const uint8_t *bytes, size_t size,
			 struct error *error)
{
	struct standing *query = OWNER(checkpoint, checkpoint);
	struct batch_checkpoint own = batch_checkpoint(query->context->batch, query->stored.id);

	if (query->checkpoint_version != CHECKPOINT_VERSION && !checkpoint_save_version(&own.checkpoint, error))
		return false;
	query->checkpoint_version = CHECKPOINT_VERSION;
	return checkpoint_append(&own.checkpoint, query->seal, piece, bytes, size, error);
}

static bool drop_piece(struct checkpoint *checkpoint, int64_t piece, struct error *error)
{
	struct standing *query = OWNER(checkpoint, checkpoint);

	return batch_drop_piece(query->context->batch, query->stored.id, piece, error);
}

static void tell_listeners(const struct standing *query, const char *message)
{
	for (const struct listener *listener = query->listeners; listener; listener = listener->next)
		client_send_notice(listener->client, message);
}

/* A registered query may have nobody listening, and may say the same at every tick. */
static void say(struct notices *notices, const char *message)
{
	struct standing *query = OWNER(notices, notices);
	uint64_t topic = XXH3_64bits(message, strcspn(message, "0123456789"));

	tell_listeners(query, message);
	if (!query->stored.id ||
	    (topic == query->logged_topic && clock_boot() - query->logged_at < NOTICE_LOGGED_EVERY))
		return;
	query->logged_topic = topic;
	query->logged_at = clock_boot();
	journal_say(LOG_NOTICE, "notice", query->name, "query %s: %s", query->name, message);
}

static bool reads_tables(const struct plan *plan)
{
	for (size_t i = 0; i < plan->input_count; i++)
		if (plan_needs_table(plan, i))
			return true;
	return false;
}

/* Tables can give the same text other columns after a restart, and its history is stored under the old ones. */
static uint64_t seal_of(const struct plan *plan)
{
	uint64_t seal = 0;

	for (size_t i = 0; reads_tables(plan) && i < plan->heading.count; i++) {
		const struct heading_column *column = &plan->heading.columns[i];

		seal = XXH3_64bits_withSeed(column->name, strlen(column->name), seal + column->type);
	}
	return seal;
}

struct standing *standing_new(struct standing_context *context, const struct stored_query *stored, const char *catalog,
			      struct plan_hints *hints, struct error *error)
{
	struct standing *query = calloc(1, sizeof *query);
	struct plan_options options = { stored->made,
					true,
					stored->id,
					stored->no_pushdown,
					hints,
					.catalog = catalog,
					.shed_above = context->shed_above };

	if (!query) {
		error_no_memory(error);
		return NULL;
	}
	table_versions_offer(&context->table_versions, &options);
	*query = (struct standing){ { begin_tick, add_row, end_tick },
				    { append_piece, drop_piece },
				    { say },
				    context,
				    *stored,
				    .plan = plan_compile(stored->text, strlen(stored->text), options, error) };
	if (!query->plan) {
		free(query);
		return NULL;
	}
	snprintf(query->name, sizeof query->name, "%s", stored->name);
	query->input_count = query->plan->input_count;
	if (!plan_runs(query->plan)) /* the plan only shows that it is valid */
		query->plan->scan_count = query->plan->input_count = 0;
	query->seal = seal_of(query->plan);
	query->is_alert = stored->id && query->plan->heading.events;
	query->stored.name = query->name;
	query->stored.text = query->plan->text;
	query->reserve = !plan_runs(query->plan) ? 0 : MAX(executor_least_memory(query->plan), (size_t)LEAST_RESERVE);
	recorder_start(&query->recorder, query->plan->heading.count, &context->answers);
	return query;
}

struct reading {
	struct compiler compiler;
	bool alert;
};

/* It goes by the words alone, as the text may not parse. */
static void find_alert(struct compiler *compiler)
{
	const struct token *token = lexer_scan(compiler->arena, compiler->text, strlen(compiler->text));

	for (; token->kind != TOKEN_END; token++)
		((struct reading *)compiler)->alert |= token_is(token, "CREATE") && token_is(token + 1, "ALERT");
}

bool standing_text_is_alert(const char *text)
{
	struct arena arena = { 0 };
	struct error ignored;
	struct reading reading = { .compiler = { .arena = &arena, .error = &ignored, .text = text } };

	compiler_run(&reading.compiler, find_alert);
	arena_free(&arena);
	return reading.alert;
}

struct standing *standing_new_uncompiled(struct standing_context *context, const struct stored_query *stored,
					 const struct error *why, struct error *error)
{
	struct stored_query stand_in = *stored;

	stand_in.text = "SELECT COUNT(*) FROM packets";

	struct standing *query = standing_new(context, &stand_in, NULL, NULL, error);

	if (!query)
		return NULL;
	query->stored.text = query->uncompiled = strdup(stored->text);
	if (!query->uncompiled) {
		standing_free(query, NULL);
		error_no_memory(error);
		return NULL;
	}
	query->plan->scan_count = query->reserve = 0;
	query->state = STANDING_RUNNING;
	query->unstored = !stored->since;
	query->is_alert = standing_text_is_alert(stored->text);
	if (!query->unstored && definition_is_view(stored->text))
		query->plan->defines = query->name;
	else
		standing_fail(query, why);
	return query;
}

void standing_mend(struct standing *view, struct standing *compiled)
{
	struct plan *stand_in = view->plan;

	view->plan = compiled->plan;
	view->input_count = compiled->input_count;
	view->stored.text = view->plan->text;
	free(view->uncompiled);
	view->uncompiled = NULL;
	compiled->plan = stand_in;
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
	query->working = false;
	recorder_free(&query->recorder);
	block_release(query->latest);
	query->latest = NULL;
}

void standing_free(struct standing *query, const struct error *why)
{
	shut(query, why);
	plan_free(query->plan);
	firing_free(&query->firing);
	free(query->uncompiled);
	free(query);
}

void standing_context_close(struct standing_context *context)
{
	firing_free(&context->blind_alerts);
	event_file_close(&context->event_file);
}

bool standing_open(struct standing *query, struct error *error)
{
	struct upper_options options = { &query->budget,
					 0,
					 &query->sink,
					 query->context->ifaces,
					 &query->notices,
					 .checkpoint = query->stored.id ? &query->checkpoint : NULL,
					 .last_event = query->stored.id ? &query->context->last_event : NULL };

	if (!plan_runs(query->plan))
		return true;
	if (!table_versions_attach(&query->context->table_versions, query->plan, &query->notices, error))
		return false;
	options.seed = random_u64();
	options.rng = random_u64();
	executor_close(query->executor);
	query->budget.limit = query->reserve;
	query->executor = executor_open(query->plan, &options, error);
	if (query->executor && query->plan->heading.events) {
		executor_alert_sink(query->executor)->output = &query->context->answers;
		executor_alert_sink(query->executor)->running_since = query->context->started;
	}
	kernel_source_set_up(&query->kernel_source, query->plan, query->executor, query->stored.table_groups);
	return query->executor;
}

bool standing_read_tables(struct standing *query, struct grant grant, struct error *error)
{
	if (!reads_tables(query->plan))
		return true;
	executor_set_memory(query->executor, grant);
	return executor_tables_read(query->executor, error);
}

bool standing_restore(struct standing *query, int64_t piece, const uint8_t *bytes, size_t size, struct error *error)
{
	if (piece == PIECE_VERSION) {
		query->checkpoint_version = checkpoint_read_version(bytes, size);
		return query->checkpoint_version || error_set(error, ERROR_RUNTIME, "its stored state is damaged");
	}
	if (!checkpoint_verify(query->seal, piece, bytes, &size))
		return error_set(error, ERROR_RUNTIME, "its stored state is damaged%s",
				 query->seal ? ", or the columns of its tables have changed" : "");
	if (piece == PIECE_ALERT_HEALTH) {
		if (size != sizeof query->saved_troubles)
			return checkpoint_refuse(error);
		memcpy(&query->saved_troubles, bytes, size);
		query->alert_health.troubles = query->saved_troubles;
		return true;
	}
	if (piece != PIECE_OWNERS)
		return executor_restore(query->executor, piece, bytes, size, error);
	query->latest_stored = query->latest_kept = true;
	return block_play(bytes, size, &query->plan->heading, &query->recorder.sink, error) &&
	       recorder_take(&query->recorder, &query->latest, error);
}

void standing_end(struct standing *query)
{
	shut(query, NULL);
}

void standing_fail(struct standing *query, const struct error *error)
{
	query->failure = *error;
	query->failure.located &=
		!query->stored.id &&
		error->span.start < query->plan->length; /* only a one-off's client has the text to point into */
	query->state = STANDING_FAILED;
	shut(query, &query->failure);
	if (query->stored.id)
		journal_say(LOG_ERR, "query-failed", query->name, "query %s has stopped: %s", query->name,
			    error->message);
	else
		query->leaving = true;
}

size_t standing_memory(const struct standing *query)
{
	return query->executor ? MAX(executor_memory(query->executor), query->reserve) : query->reserve;
}

void standing_begin_switch(struct standing *query)
{
	query->working = query->state == STANDING_RUNNING && query->executor && !query->ended &&
			 query->stored.since <= drained(query).stamp;
	if (!query->working)
		return;
	kernel_source_begin(&query->kernel_source, query->context->monitor);

	const char *news = kernel_source_shedding_news(&query->kernel_source, query->context->monitor);

	if (news)
		tell_listeners(query, news);
	if (news && query->stored.id)
		journal_say(query->kernel_source.shedding ? LOG_WARNING : LOG_NOTICE,
			    query->kernel_source.shedding ? "shedding-began" : "shedding-ended", query->name,
			    "query %s: %s", query->name, news);
}

static bool conclude(struct standing *query, int64_t ended, struct error *error)
{
	const struct monitor *monitor = query->context->monitor;

	if (query->leaving)
		return kernel_source_finish(&query->kernel_source, monitor, error) && store_latest(query, error);
	if (query->previews && llabs(ended - query->previewed) >= SECOND - SWITCH_SOONEST) {
		query->previewed = ended;
		if (!executor_preview(query->executor, ended, error))
			return false;
	}
	return kernel_source_follow_clock(&query->kernel_source, monitor, error);
}

static bool work(struct standing *query, struct error *error)
{
	int64_t ended = drained(query).ended;

	if (!kernel_source_is_merged(&query->kernel_source)) {
		if (!kernel_source_merge(&query->kernel_source, query->context->monitor, SLICE_ROWS, error))
			return false;
		if (!kernel_source_is_merged(&query->kernel_source))
			return !query->plan->heading.streamed || executor_advance(query->executor, 0, error);
	}

	int64_t until = MIN(executor_horizon(query->executor, SLICE_TICKS), ended);

	query->working = until < ended;
	return executor_advance(query->executor, until, error) && (query->working || conclude(query, ended, error));
}

void standing_work(struct standing *query, struct grant grant)
{
	struct error error;

	executor_set_memory(query->executor, grant);
	if (!work(query, &error))
		standing_fail(query, &error);
	else if (executor_is_done(query->executor) && !query->working)
		query->leaving = true; /* its LIMIT was its last answer */
}

void standing_feed(struct standing *query, size_t input, int64_t now, const struct value *row)
{
	struct error error;

	if (!executor_feed(query->executor, input, now, row, &error))
		standing_fail(query, &error);
}

bool standing_uses(const struct standing *query, const char *name)
{
	for (size_t i = 0; i < query->plan->used_count; i++)
		if (!strcasecmp(query->plan->used[i], name))
			return true;
	return false;
}

static bool keep_latest(struct standing *query, struct error *error)
{
	if (!query->latest || query->latest_kept || standing_answers_soon(query))
		return true;
	query->latest_kept = true;
	return drop_piece(&query->checkpoint, PIECE_OWNERS, error) &&
	       append_piece(&query->checkpoint, PIECE_OWNERS, query->latest->bytes, query->latest->size, error);
}

static bool keep_troubles(struct standing *query, struct error *error)
{
	const struct troubles *troubles = &query->alert_health.troubles;

	if (!memcmp(troubles, &query->saved_troubles, sizeof *troubles))
		return true;
	query->saved_troubles = *troubles;
	return drop_piece(&query->checkpoint, PIECE_ALERT_HEALTH, error) &&
	       append_piece(&query->checkpoint, PIECE_ALERT_HEALTH, (const uint8_t *)troubles, sizeof *troubles, error);
}

bool standing_save(struct standing *query, bool last, struct error *error)
{
	if (!query->stored.id || !query->executor)
		return true;
	return executor_save(query->executor, error) && keep_latest(query, error) && keep_troubles(query, error) &&
	       (!last || store_latest(query, error));
}

bool standing_listen(struct standing *query, struct client *client, bool once)
{
	struct listener *listener = malloc(sizeof *listener);

	if (!listener)
		return false;
	*listener = (struct listener){ client, once, query->listeners };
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
