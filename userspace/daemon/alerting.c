#include "userspace/daemon/alerting.h"

#include <stdlib.h>
#include <strings.h>
#include <sys/param.h>

#include "cql/exec/pipeline_alert.h"
#include "userspace/daemon/blindness.h"
#include "userspace/daemon/journal.h"
#include "userspace/store/changes.h"

static struct standing *find_by_id(const struct roster *roster, int64_t id)
{
	struct standing *query = roster->queries;

	while (query && query->stored.id != id)
		query = query->next;
	return query;
}

static bool save_firing(struct standing *alert, struct error *error)
{
	struct batch_keeper own = batch_keeper(alert->world->batch, alert->stored.id);

	return firing_save(&alert->firing, &own.keeper, error);
}

/* The firing list is what users have been told, so the alert's groups follow it. */
static void adopt_firing(struct roster *roster, struct standing *alert)
{
	struct error why;
	size_t limit = roster_grant(roster, alert).limit;

	pipeline_set_memory(alert->pipeline, (struct grant){ .allowance = alert->reserve, .limit = limit });
	if (!alarm_adopt_firing(pipeline_alarm(alert->pipeline), &alert->firing, &why))
		standing_fail(alert, &why);
}

struct replay {
	struct record_visitor visitor;
	struct daemon *daemon;
};

/* An alert that was added while nothing could be stored is gone, as any such query is. Its events stay, as those of a
 * removed one do. */
static bool define_unknown(struct roster *roster, const struct event_record *record, int64_t made, struct error *error)
{
	struct standing_world *world = &roster->world;
	struct stored_query stored = { .id = record->query, .name = record->name, .text = "", .made = made };

	roster->last_id = MAX(roster->last_id, record->query);
	if (!strcmp(record->name, MONITOR_ALERT))
		world->monitor_alert = record->query;
	return batch_add_query(world->batch, &stored, record->heading, error) &&
	       (record->query == world->monitor_alert || batch_end_query(world->batch, record->query, error));
}

static bool replay_record(struct record_visitor *visitor, const struct event_record *record, struct error *error)
{
	struct daemon *daemon = ((struct replay *)visitor)->daemon;
	struct standing_world *world = &daemon->roster.world;
	struct standing *alert = find_by_id(&daemon->roster, record->query);
	uint64_t sequence = daemon->marks.sequence + 1;
	struct block *events = NULL;
	struct recorder recorder;

	recorder_start(&recorder, record->heading->count, &world->own_events);
	world->last_event = MAX(world->last_event, record->last_id);

	bool good = block_play(record->bytes, record->size, record->heading, &recorder.sink, error) &&
		    recorder_take(&recorder, &events, error);

	if (good && events && !alert && record->query != world->monitor_alert)
		good = define_unknown(&daemon->roster, record, daemon->marks.time, error);
	if (good && events && (alert || record->query == world->monitor_alert))
		good = standing_store_events(world, record->query, record->heading,
					     alert ? &alert->firing : &world->blind_alerts, sequence, events, error);
	else if (good && events)
		good = batch_add_events(world->batch, record->query, sequence, events, error);
	block_release(events);
	recorder_free(&recorder);
	return good;
}

static bool replay_event_file(struct daemon *daemon, struct error *error)
{
	struct replay replay = { .visitor.visit = replay_record, .daemon = daemon };
	struct event_file *file = &daemon->roster.world.event_file;
	struct buffer contents = { 0 };

	*file = (struct event_file){ .state_dir = daemon->options.state_dir, .stored_time = daemon->marks.time };

	bool good = event_file_read(file->state_dir, &contents, error) &&
		    event_file_visit(file, &contents, &replay.visitor, error);

	free(contents.bytes);
	return good;
}

/* A checkpoint of version 1 has no firing list, and damage can take one. Readers would then go by the history, which
 * may hold events that will never be resolved. */
bool alerting_recover(struct daemon *daemon, struct error *error)
{
	struct roster *roster = &daemon->roster;
	struct batch_keeper monitor = batch_keeper(roster->world.batch, roster->world.monitor_alert);

	roster->world.own_events.limit = SIZE_MAX;
	if (monitor.query && !roster->world.blind_alerts.known &&
	    !firing_save(&roster->world.blind_alerts, &monitor.keeper, error))
		return false;
	for (struct standing *query = roster->queries; query; query = query->next)
		if (query->is_alert && query->pipeline && !query->firing.known &&
		    !(alarm_list_firing(pipeline_alarm(query->pipeline), &query->firing, error) &&
		      save_firing(query, error)))
			return false;
	if (!replay_event_file(daemon, error))
		return false;
	for (struct standing *query = roster->queries; query; query = query->next)
		if (query->is_alert && query->pipeline)
			adopt_firing(roster, query);
	return true;
}

/* An alert that is started again with the same text, after a failure or for new tables, has yet to resolve the groups
 * that fired before. New tables can give it other columns, and then it has no such groups. */
static bool hand_over_firing(struct roster *roster, struct standing *old, struct error *error)
{
	struct standing *new = roster_find(roster, old->name);
	struct sink ignore = { .begin = sink_skip_begin, .row = sink_skip_row, .end = sink_skip_end };
	struct error unsuited;

	if (!new || !new->is_alert || !new->pipeline || new->firing.known ||
	    strcmp(new->stored.text, old->stored.text) != 0 ||
	    !firing_play(&old->firing, &new->plan->heading, &ignore, &unsuited))
		return true;
	new->firing = old->firing;
	old->firing = (struct firing){ 0 };
	adopt_firing(roster, new);
	return save_firing(new, error);
}

/* Before its first flip the daemon has not yet tried to start failed queries again. */
bool alerting_review(struct daemon *daemon, struct error *error)
{
	if (!daemon->cycle.started)
		return true;
	for (struct standing *query = daemon->roster.queries; query; query = query->next)
		if (query->leaving && query->firing.count && !hand_over_firing(&daemon->roster, query, error))
			return false;
	return blindness_review(&daemon->roster, daemon->marks.hooks, error);
}

/* A daemon with no alert needs no file. */
static void open_event_file(struct roster *roster)
{
	struct standing_world *world = &roster->world;
	const struct standing *alert = roster->queries;
	struct error error;

	while (alert && !alert->is_alert)
		alert = alert->next;
	if (!alert || world->event_file.open || event_file_open(&world->event_file, &error) || world->lacks_event_file)
		return;
	world->lacks_event_file = true;
	journal_say(LOG_WARNING, "store", NULL, "%s; while the store cannot be written, alerts' events wait in memory",
		    error.message);
}

struct last_id {
	struct sink sink;
	int64_t id;
};

static bool note_id(struct sink *sink, const struct value *event, struct grade grade, struct error *error)
{
	(void)grade, (void)error;
	((struct last_id *)sink)->id = event[EVENT_ID].integer;
	return true;
}

/* A query stays in the roster until its end has been stored. */
static bool write_record(struct roster *roster, const struct waiting_answers *events)
{
	const struct standing *alert = find_by_id(roster, events->query);
	struct last_id last = { .sink = { .begin = sink_skip_begin, .row = note_id, .end = sink_skip_end } };
	struct event_record record = { .query = events->query,
				       .name = alert ? alert->name : MONITOR_ALERT,
				       .heading = alert ? &alert->plan->heading : &blindness_heading,
				       .bytes = events->block->bytes,
				       .size = events->block->size };
	struct error ignored;

	if (!block_play(record.bytes, record.size, record.heading, &last.sink, &ignored))
		return false;
	record.last_id = last.id;
	return event_file_append(&roster->world.event_file, &record);
}

/* A batch that fails again has the same events first, so the file has the first `count` of them. */
void alerting_note_commit(struct daemon *daemon, const struct batch *batch, bool stored)
{
	struct event_file *file = &daemon->roster.world.event_file;
	size_t place = 0;

	open_event_file(&daemon->roster);
	if (stored) {
		file->stored_time = batch->marks.time;
		file->size = file->count = 0;
		return;
	}
	changes_for_each(struct waiting_answers, answers, batch->answers)
		if (answers->events && place++ == file->count && !write_record(&daemon->roster, answers))
			return;
}
