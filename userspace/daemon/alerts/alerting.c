#include "userspace/daemon/alerts/alerting.h"

#include <stdlib.h>
#include <strings.h>
#include <sys/param.h>

#include "cql/exec/executor_alert.h"
#include "cql/types/byte_size.h"
#include "userspace/daemon/alerts/firing_rebuild.h"
#include "userspace/daemon/alerts/monitor_alert.h"
#include "userspace/daemon/journal.h"
#include "userspace/daemon/queries/query_answers.h"
#include "userspace/store/write/batch_changes.h"

static struct standing *find_by_id(const struct registry *registry, int64_t id)
{
	struct standing *query = registry->queries;

	while (query && query->stored.id != id)
		query = query->next;
	return query;
}

static struct file_share *share_of(struct registry *registry, struct standing *alert)
{
	return alert ? &alert->share : &registry->context.monitor_share;
}

static bool save_firing(struct standing *alert, struct error *error)
{
	struct batch_checkpoint own = batch_checkpoint(alert->context->batch, alert->stored.id);

	return firing_save(&alert->firing, &own.checkpoint, error);
}

struct replay {
	struct record_visitor visitor;
	struct daemon *daemon;
};

/* An alert that was added while nothing could be stored is gone, as any such query is. Its events stay, as those of a
 * removed one do. */
static bool define_unknown(struct registry *registry, const struct event_record *record, int64_t made,
			   struct error *error)
{
	struct standing_context *context = &registry->context;
	struct stored_query stored = { .id = record->query, .name = record->name, .text = "", .made = made };

	registry->last_id = MAX(registry->last_id, record->query);
	if (!strcmp(record->name, MONITOR_ALERT))
		context->monitor_alert = record->query;
	return batch_add_query(context->batch, &stored, record->heading, error) &&
	       (record->query == context->monitor_alert || batch_end_query(context->batch, record->query, error));
}

static bool replay_record(struct record_visitor *visitor, const struct event_record *record, struct error *error)
{
	struct daemon *daemon = CONTAINER_OF(visitor, struct replay, visitor)->daemon;
	struct standing_context *context = &daemon->registry.context;
	struct standing *alert = find_by_id(&daemon->registry, record->query);
	uint64_t sequence = daemon->marks.sequence + 1;
	struct block *events = NULL;
	struct recorder recorder;

	context->last_event = MAX(context->last_event, record->last_id);
	if (alert)
		alert->share.size += record->size;
	if (!record->heading) { /* what waited in the last daemon's memory is gone */
		if (alert)
			alert->events_lost = alert->share.stopped = true;
		return true;
	}
	recorder_start(&recorder, record->heading->count, &context->own_events);

	bool good = block_play(record->bytes, record->size, record->heading, &recorder.sink, error) &&
		    recorder_take(&recorder, &events, error);

	if (good && events && !alert && record->query != context->monitor_alert)
		good = define_unknown(&daemon->registry, record, daemon->marks.time, error);
	if (good && events && (alert || record->query == context->monitor_alert))
		good = answers_store_events(context, record->query, record->heading,
					    alert ? &alert->firing : &context->blind_alerts, sequence, events, error);
	else if (good && events)
		good = batch_add_events(context->batch, record->query, sequence, events, error);
	block_release(events);
	recorder_free(&recorder);
	return good;
}

static bool replay_event_file(struct daemon *daemon, struct error *error)
{
	struct replay replay = { .visitor.visit = replay_record, .daemon = daemon };
	struct event_file *file = &daemon->registry.context.event_file;
	struct buffer contents = { 0 };

	*file = (struct event_file){ .state_dir = daemon->options.state_dir, .stored_time = daemon->marks.time };

	bool good = event_file_read(file->state_dir, &contents, error) &&
		    event_file_visit(file, &contents, &replay.visitor, error);

	for (size_t i = 0; i < contents.size; i++)
		file->dirty |= contents.bytes[i] != 0;
	changes_for_each(struct waiting_answers, answers, daemon->registry.context.batch->answers)
		answers->offered = true;
	free(contents.bytes);
	return good;
}

/* A checkpoint of version 1 has no firing list, and damage can take one. It is made from the alert's groups if those
 * were restored with nothing to replay, and else from its events. */
bool alerting_recover(struct daemon *daemon, struct error *error)
{
	struct registry *registry = &daemon->registry;

	if (!firing_rebuild(daemon, error))
		return false;
	for (struct standing *query = registry->queries; query; query = query->next)
		if (query->is_alert && query->executor && !query->firing.known &&
		    !(alert_sink_list_firing(executor_alert_sink(query->executor), &query->firing, error) &&
		      save_firing(query, error)))
			return false;
	if (!replay_event_file(daemon, error))
		return false;
	for (struct standing *query = registry->queries; query; query = query->next)
		query->progress.adopts_firing = query->is_alert && query->executor;
	return true;
}

/* An alert that is started again with the same text, after a failure or for new tables, has yet to resolve the groups
 * that fired before. New tables can give it other columns, and then it has no such groups. */
static bool hand_over_firing(struct registry *registry, struct standing *old, struct error *error)
{
	struct standing *new = registry_find(registry, old->name);
	struct sink ignore = { .begin = sink_skip_begin, .row = sink_skip_row, .end = sink_skip_end };
	struct error unsuited;

	if (!new || !new->is_alert || strcmp(new->stored.text, old->stored.text) != 0)
		return true;
	new->events_lost |= old->events_lost;
	old->events_lost = false;
	if (!new->executor || new->firing.known || !old->firing.count ||
	    !firing_play(&old->firing, &new->plan->heading, &ignore, &unsuited))
		return true;
	new->firing = old->firing;
	new->firing.base_saved = false;
	old->firing = (struct firing){ 0 };
	new->progress.adopts_firing = true;
	return save_firing(new, error);
}

/* An empty list is saved too, so that a missing one means a loss. */
static bool begin_firing(struct standing *alert, struct error *error)
{
	return alert->firing.known || alert->state != STANDING_RUNNING || alert->leaving ||
	       (firing_apply(&alert->firing, &alert->plan->heading, NULL, 0, error) && save_firing(alert, error));
}

/* Before its first flip the daemon has not yet tried to start failed queries again. */
bool alerting_review(struct daemon *daemon, struct error *error)
{
	if (!daemon->cycle.started)
		return true;
	for (struct standing *query = daemon->registry.queries; query; query = query->next)
		if (query->is_alert && query->leaving && !hand_over_firing(&daemon->registry, query, error))
			return false;
	for (struct standing *query = daemon->registry.queries; query; query = query->next)
		if (query->is_alert && !begin_firing(query, error))
			return false;
	return monitor_alert_review(&daemon->registry, daemon->marks.hooks, error);
}

/* A daemon with no alert needs no file, but to clear it. */
static void open_event_file(struct registry *registry)
{
	struct standing_context *context = &registry->context;
	const struct standing *alert = registry->queries;
	struct error error;

	while (alert && !alert->is_alert)
		alert = alert->next;
	if (!(alert || context->event_file.dirty) || context->event_file.open ||
	    event_file_open(&context->event_file, &error) || context->lacks_event_file)
		return;
	context->lacks_event_file = true;
	journal_say(LOG_WARNING, "store", NULL, "%s; while the store cannot be written, alerts' events wait in memory",
		    error.message);
}

struct id_range {
	struct sink sink;
	int64_t first, last;
};

static bool note_id(struct sink *sink, const struct value *event, struct grade grade, struct error *error)
{
	struct id_range *ids = CONTAINER_OF(sink, struct id_range, sink);

	(void)grade, (void)error;
	ids->last = event[EVENT_ID].integer;
	ids->first = ids->first ? ids->first : ids->last;
	return true;
}

/* Half of the file is set aside in equal parts for the alerts, and the rest is for whichever comes first. Each also has
 * room for its stop. */
static size_t room_to_keep(const struct registry *registry, const struct file_share *own)
{
	const struct file_share *monitor = &registry->context.monitor_share;
	size_t alerts = 1;

	for (const struct standing *query = registry->queries; query; query = query->next)
		alerts += query->is_alert;

	size_t part = EVENT_FILE_SIZE / 2 / alerts;
	size_t keep = alerts * EVENT_STOP_SIZE + (own == monitor ? 0 : size_less(part, monitor->size));

	for (const struct standing *query = registry->queries; query; query = query->next)
		if (query->is_alert && &query->share != own && !query->share.stopped)
			keep += size_less(part, query->share.size);
	return keep;
}

/* A query stays in the registry until its end has been stored. */
static void write_record(struct registry *registry, const struct waiting_answers *events)
{
	struct event_file *file = &registry->context.event_file;
	struct standing *alert = find_by_id(registry, events->query);
	struct file_share *share = share_of(registry, alert);
	struct id_range ids = { .sink = { .begin = sink_skip_begin, .row = note_id, .end = sink_skip_end } };

	if (alert && !alert->plan) /* its events came from an event file that has since been removed */
		return;

	struct event_record record = { .query = events->query,
				       .name = alert ? alert->name : MONITOR_ALERT,
				       .heading = alert ? &alert->plan->heading : &monitor_alert_heading,
				       .bytes = events->block->bytes,
				       .size = events->block->size };
	size_t before = file->size;
	struct error ignored;

	if (share->stopped || !block_play(record.bytes, record.size, record.heading, &ids.sink, &ignored))
		return;
	record.last_id = ids.last;
	share->stopped = !event_file_append(file, &record, room_to_keep(registry, share));
	share->size += file->size - before;
	if (share->stopped)
		event_file_append(
			file,
			&(struct event_record){ .query = record.query, .last_id = ids.first - 1, .name = record.name },
			0);
}

void alerting_note_commit(struct daemon *daemon, struct batch *batch, bool stored)
{
	struct registry *registry = &daemon->registry;
	bool removed = event_file_close_if_removed(&registry->context.event_file);

	open_event_file(registry);
	for (struct standing *query = registry->queries; query; query = query->next) {
		query->events_lost |= query->is_alert && batch_has_lost(batch, query->stored.id);
		if (stored || removed)
			query->share = (struct file_share){ 0 };
	}
	if (stored || removed)
		registry->context.monitor_share = (struct file_share){ 0 };
	if (stored) {
		event_file_clear(&registry->context.event_file, batch->marks.time);
		return;
	}
	changes_for_each(struct waiting_answers, answers, batch->answers) {
		if (answers->events && (removed || !answers->offered))
			write_record(registry, answers);
		answers->offered = true;
	}
}
