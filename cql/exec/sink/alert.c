#include "cql/exec/sink/alert.h"

#include <sys/param.h>

#include "cql/types/byte_size.h"

/* A group's key is its key columns, and then its whole row as last seen. The index has the same words. */
enum { PRESENT, HELD, FIRING, KEY_SIZE, GROUP_WORDS };

/* The most that an event takes beyond its group's key and its alert's name, with the start and the end of its tick. */
enum { EVENT_OVERHEAD = 96 };

static size_t width_of(const struct alert_sink *alert_sink)
{
	return alert_sink->plan->heading.count - EVENT_COLUMNS;
}

/* The row is in place. */
static bool announce(struct alert_sink *alert_sink, const char *state, struct grade grade, struct error *error)
{
	const char *name = alert_sink->plan->defines;
	struct tick tick = { alert_sink->tick.end, alert_sink->tick.end, .quality = alert_sink->tick.quality };

	if (!alert_sink->announcing && !alert_sink->next->begin(alert_sink->next, &tick, error))
		return false;
	alert_sink->announcing = true;
	alert_sink->event[EVENT_ID] = value_integer(TYPE_INT, ++*alert_sink->last_id);
	alert_sink->event[EVENT_ALERT] = value_string(name);
	alert_sink->event[EVENT_STATE] = value_string(state);
	alert_sink->event[EVENT_TIME] = value_integer(TYPE_TIME, alert_sink->tick.end);
	return alert_sink->next->row(alert_sink->next, alert_sink->event, grade, error);
}

/* An event that finds no room waits for a later tick, as its group stays as it was. */
static bool reserve_event(struct alert_sink *alert_sink, size_t key_size)
{
	size_t size = key_size + strlen(alert_sink->plan->defines) + EVENT_OVERHEAD;

	if (size > alert_sink->event_room) {
		alert_sink->crowded = true;
		return false;
	}
	alert_sink->event_room -= size;
	return true;
}

/* Windows that reach back before the query began are short, and that is no trouble while their new time is watched. */
static int64_t step_to(const struct alert_sink *alert_sink, struct tick tick, int64_t step_start)
{
	int64_t began = alert_sink->coverage->from, lead = *alert_sink->lead;
	bool starting = tick.quality == QUALITY_SHORT && tick.start != TICK_NO_START && tick.start + lead < began &&
			(alert_sink->watched_all || step_start < began);

	if (starting || tick.end <= alert_sink->running_since)
		return 0;
	return tick.end - MAX(step_start - lead, alert_sink->tick.end <= tick.end ? alert_sink->tick.end : 0);
}

/* After time that was not watched, a group that had yet to fire starts again. */
static bool open_tick(struct alert_sink *alert_sink, struct tick tick, struct error *error)
{
	bool follows = cadence_next(&alert_sink->plan->cadence, alert_sink->tick.end) >= tick.end;
	int64_t end = tick.end + *alert_sink->lead, step_start = cadence_last(&alert_sink->plan->cadence, end - 1);
	struct verdict since = coverage_of_window(alert_sink->coverage, step_start, end);

	alert_sink->watched = since.watched;
	alert_sink->watched_all = since.quality == QUALITY_EXACT;
	alert_sink->step = step_to(alert_sink, tick, step_start);
	alert_sink->tick = tick;
	alert_sink->event_room =
		alert_sink->output ? size_less(alert_sink->output->limit, alert_sink->output->used) / 4 : SIZE_MAX;
	alert_sink->announcing = alert_sink->crowded = alert_sink->unresolved = false;
	hash_table_clear(&alert_sink->index);
	hash_table_for_each(&alert_sink->groups.hash_table, group)
	{
		struct entry *known = hash_table_enter(&alert_sink->index, zset_key(&alert_sink->groups, group),
						       (size_t)group->words[KEY_SIZE], error);

		if (!known)
			return false;
		known->words[HELD] = group->words[HELD] = follows ? group->words[HELD] : 0;
		known->words[FIRING] = group->words[FIRING];
	}
	return true;
}

static bool put_group(struct alert_sink *alert_sink, const struct value *event, struct error *error)
{
	alert_sink->key.size = 0;
	return event_put_group(&alert_sink->key, &alert_sink->plan->heading, event, alert_sink->index.budget, error);
}

static bool put_row(struct alert_sink *alert_sink, const struct value *event, struct error *error)
{
	bool good = true;

	for (size_t i = EVENT_COLUMNS; good && i < alert_sink->plan->heading.count; i++)
		good = event_put_value(&alert_sink->key, &event[i], alert_sink->index.budget, error);
	return good;
}

static bool keep_group(struct alert_sink *alert_sink, const uint8_t *key, size_t size, const int64_t *words,
		       struct error *error)
{
	struct entry *group = zset_add(&alert_sink->fresh, key, size, 1, error);

	if (group)
		memcpy(group->words + HELD, words + HELD, (GROUP_WORDS - HELD) * sizeof *words);
	return group;
}

static bool is_crowded(const struct alert_sink *alert_sink)
{
	size_t groups = alert_sink->groups.hash_table.entries.size + alert_sink->fresh.hash_table.entries.size;

	return groups + alert_sink->index.entries.size + alert_sink->index.count * HASH_TABLE_INDEX_COST >
	       alert_sink->query_budget->limit / 8;
}

static bool take_row(struct sink *sink, const struct value *row, struct grade grade, struct error *error)
{
	struct alert_sink *alert_sink = (struct alert_sink *)sink;

	if (grade.quality == QUALITY_OTHER)
		return true;
	memcpy(alert_sink->event + EVENT_COLUMNS, row, width_of(alert_sink) * sizeof *row);
	if (!put_group(alert_sink, alert_sink->event, error))
		return false;
	if (is_crowded(alert_sink) && !hash_table_find(&alert_sink->index, alert_sink->key.bytes, alert_sink->key.size))
		return alert_sink->crowded = true;

	struct entry *known = hash_table_enter(&alert_sink->index, alert_sink->key.bytes, alert_sink->key.size, error);

	if (!known || known->words[PRESENT])
		return known;
	known->words[PRESENT] = true;
	known->words[KEY_SIZE] = (int64_t)alert_sink->key.size;
	known->words[HELD] += alert_sink->watched;
	if (!put_row(alert_sink, alert_sink->event, error))
		return false;

	bool fires = !known->words[FIRING] && known->words[HELD] >= alert_sink->plan->alert_hold &&
		     reserve_event(alert_sink, alert_sink->key.size);

	known->words[FIRING] |= fires;
	return keep_group(alert_sink, alert_sink->key.bytes, alert_sink->key.size, known->words, error) &&
	       (!fires || announce(alert_sink, "firing", grade, error));
}

/* Puts the group's row, as last seen, in the event. */
static void load_row(struct alert_sink *alert_sink, const struct entry *group)
{
	const uint8_t *row = zset_key(&alert_sink->groups, group) + group->words[KEY_SIZE];

	for (size_t i = 0; i < width_of(alert_sink); i++)
		row = tuple_get(row, &alert_sink->event[EVENT_COLUMNS + i]);
}

static bool can_resolve(const struct alert_sink *alert_sink)
{
	return alert_sink->tick.quality == QUALITY_EXACT || alert_sink->tick.quality == QUALITY_ESTIMATED;
}

static bool take_absent(struct alert_sink *alert_sink, const struct entry *group, struct error *error)
{
	if (!can_resolve(alert_sink) || (group->words[FIRING] && !reserve_event(alert_sink, group->key_size))) {
		alert_sink->unresolved |= group->words[FIRING] != 0;
		return keep_group(alert_sink, zset_key(&alert_sink->groups, group), group->key_size, group->words,
				  error);
	}
	load_row(alert_sink, group);
	return !group->words[FIRING] || announce(alert_sink, "resolved", GRADE(alert_sink->tick.quality), error);
}

/* A window with no start stays short for good after one gap. That does no harm until a group should resolve. */
static void report_tick(struct alert_sink *alert_sink)
{
	const struct tick *tick = &alert_sink->tick;
	bool endless = tick->start == TICK_NO_START;
	bool harmless = endless && tick->quality == QUALITY_SHORT && alert_sink->watched_all && !alert_sink->unresolved;
	bool flawed = !can_resolve(alert_sink) && !harmless, sound = !flawed && !alert_sink->crowded;

	alert_sink->report = (struct tick_report){
		.answered = true,
		.some_sound = alert_sink->report.some_sound || sound,
		.unsound_for = sound ? 0 : alert_sink->report.unsound_for + alert_sink->step,
		.step = alert_sink->step,
		.gap = flawed ? tick->quality : QUALITY_EXACT,
		.crowded = alert_sink->crowded,
		.range = endless ? 0 : tick->end - tick->start,
	};
}

static bool end_tick(struct sink *sink, struct error *error)
{
	struct alert_sink *alert_sink = (struct alert_sink *)sink;

	hash_table_for_each(&alert_sink->groups.hash_table,
			    group) if (!hash_table_find(&alert_sink->index, zset_key(&alert_sink->groups, group),
							(size_t)group->words[KEY_SIZE])
						->words[PRESENT] &&
				       !take_absent(alert_sink, group, error)) return false;

	struct hash_table emptied = alert_sink->groups.hash_table;

	alert_sink->groups.keeping.reshaped = alert_sink->groups.keeping.changed |=
		emptied.count || alert_sink->fresh.hash_table.count;
	alert_sink->groups.hash_table = alert_sink->fresh.hash_table;
	alert_sink->fresh.hash_table = emptied;
	hash_table_free(&alert_sink->fresh.hash_table);
	hash_table_free(&alert_sink->index);
	if (alert_sink->crowded && !alert_sink->was_crowded)
		notices_say(alert_sink->notices,
			    "the alert %s has more groups than its memory holds; some of them fire or resolve late, or "
			    "not at all",
			    alert_sink->plan->defines);
	alert_sink->was_crowded = alert_sink->crowded;
	report_tick(alert_sink);
	return !alert_sink->announcing || alert_sink->next->end(alert_sink->next, error);
}

/* The first tick that was watched and went unanswered had no rows. */
bool alert_sink_advance(struct alert_sink *alert_sink, int64_t time, struct error *error)
{
	const struct cadence *cadence = &alert_sink->plan->cadence;

	for (int64_t end = alert_sink->tick.end;
	     !alert_sink->plan->options.live && alert_sink->groups.hash_table.count;) {
		int64_t start =
			alert_sink->plan->reads_history ? coverage_next_watched(alert_sink->coverage, end) : end;

		end = cadence_next(cadence, start);
		if (end > time)
			break;

		struct tick tick = { .end = end };

		if (alert_sink->plan->reads_history)
			tick.quality =
				coverage_of_window(alert_sink->coverage, cadence_last(cadence, start), end).quality;
		if (!open_tick(alert_sink, tick, error) || !end_tick(&alert_sink->sink, error))
			return false;
	}
	return true;
}

bool alert_sink_is_settled(const struct alert_sink *alert_sink)
{
	hash_table_for_each(&alert_sink->groups.hash_table, group) if (!group->words[FIRING]) return false;
	return true;
}

void alert_sink_skip(struct alert_sink *alert_sink, int64_t last)
{
	alert_sink->tick.end = last;
}

static bool begin_tick(struct sink *sink, const struct tick *tick, struct error *error)
{
	return alert_sink_advance((struct alert_sink *)sink, tick->end - 1, error) &&
	       open_tick((struct alert_sink *)sink, *tick, error);
}

void alert_sink_start(struct alert_sink *alert_sink, struct arena *arena, struct budget *budget, uint64_t seed)
{
	alert_sink->sink = (struct sink){ begin_tick, take_row, end_tick };
	alert_sink->last_id = alert_sink->last_id ? alert_sink->last_id : &alert_sink->own_id;
	alert_sink->query_budget = budget;
	alert_sink->own_budget.limit = SIZE_MAX;
	budget = alert_sink->plan->options.live ? &alert_sink->own_budget : budget;
	alert_sink->index = (struct hash_table){ GROUP_WORDS, seed, .budget = budget };
	alert_sink->groups.hash_table = alert_sink->fresh.hash_table =
		(struct hash_table){ GROUP_WORDS, seed, budget, .listed = true };
	alert_sink->event = arena_new(arena, struct value, alert_sink->plan->heading.count);
}

void alert_sink_free(struct alert_sink *alert_sink)
{
	if (!alert_sink->index.budget)
		return;
	hash_table_free(&alert_sink->groups.hash_table);
	hash_table_free(&alert_sink->fresh.hash_table);
	hash_table_free(&alert_sink->index);
	buffer_free(&alert_sink->key, alert_sink->index.budget);
}

struct adoption {
	struct sink sink;
	struct alert_sink *alert_sink;
};

/* Meanwhile the index holds each group's offset in place of HELD. */
static bool adopt_group(struct sink *sink, const struct value *event, struct grade grade, struct error *error)
{
	struct alert_sink *alert_sink = ((struct adoption *)sink)->alert_sink;

	(void)grade;
	if (!put_group(alert_sink, event, error))
		return false;

	size_t key_size = alert_sink->key.size;
	const struct entry *known = hash_table_find(&alert_sink->index, alert_sink->key.bytes, key_size);
	struct entry *group = known ? hash_table_at(&alert_sink->groups.hash_table, (size_t)known->words[HELD]) : NULL;

	if (!group && put_row(alert_sink, event, error))
		group = zset_add(&alert_sink->groups, alert_sink->key.bytes, alert_sink->key.size, 1, error);
	if (!group)
		return false;
	group->words[FIRING] = true;
	group->words[KEY_SIZE] = (int64_t)key_size;
	return true;
}

bool alert_sink_adopt_firing(struct alert_sink *alert_sink, const struct firing *firing, struct error *error)
{
	struct adoption adoption = { .sink = { .begin = sink_skip_begin, .row = adopt_group, .end = sink_skip_end },
				     .alert_sink = alert_sink };

	hash_table_for_each(&alert_sink->groups.hash_table, group)
	{
		struct entry *known = hash_table_enter(&alert_sink->index, zset_key(&alert_sink->groups, group),
						       (size_t)group->words[KEY_SIZE], error);

		if (!known)
			return false;
		known->words[HELD] = (int64_t)hash_table_offset(&alert_sink->groups.hash_table, group);
		if (group->words[FIRING]) /* if it is not in the list it has resolved, and its FOR starts again */
			group->words[FIRING] = group->words[HELD] = 0;
	}

	bool good = firing_play(firing, &alert_sink->plan->heading, &adoption.sink, error);

	alert_sink->groups.keeping.reshaped = alert_sink->groups.keeping.changed = true;
	hash_table_free(&alert_sink->index);
	return good;
}

bool alert_sink_list_firing(struct alert_sink *alert_sink, struct firing *firing, struct error *error)
{
	struct budget budget = { .limit = SIZE_MAX };
	struct recorder recorder;

	recorder_start(&recorder, alert_sink->plan->heading.count, &budget);
	alert_sink->event[EVENT_ID] = alert_sink->event[EVENT_TIME] = (struct value){ .type = TYPE_NULL };
	alert_sink->event[EVENT_ALERT] = value_string(alert_sink->plan->defines);
	alert_sink->event[EVENT_STATE] = value_string("firing");

	bool good = recorder.sink.begin(&recorder.sink, &(struct tick){ 0 }, error);

	hash_table_for_each(&alert_sink->groups.hash_table, group)
	{
		load_row(alert_sink, group);
		good = good && (!group->words[FIRING] ||
				recorder.sink.row(&recorder.sink, alert_sink->event, GRADE(QUALITY_PARTIAL), error));
	}
	good = good && recorder.sink.end(&recorder.sink, error) &&
	       firing_apply(firing, &alert_sink->plan->heading, recorder.bytes.bytes, recorder.bytes.size, error);
	recorder_free(&recorder);
	return good;
}

/* The header is the time of the last tick. */
bool alert_sink_save(struct alert_sink *alert_sink, struct checkpoint *checkpoint, struct error *error)
{
	struct part_checkpoint own = part_checkpoint(checkpoint, PART_ALERT_SINK);

	return !alert_sink->groups.keeping.changed ||
	       (own.checkpoint.drop(&own.checkpoint, PIECE_HEADER, error) &&
		own.checkpoint.append(&own.checkpoint, PIECE_HEADER, (const uint8_t *)&alert_sink->tick.end,
				      sizeof alert_sink->tick.end, error) &&
		keeping_save(&alert_sink->groups.keeping, &own.checkpoint, PIECE_ZSET(0),
			     &alert_sink->groups.hash_table, error));
}

bool alert_sink_restore(struct alert_sink *alert_sink, int64_t piece, const uint8_t *bytes, size_t size,
			struct error *error)
{
	if (piece != PIECE_HEADER)
		return zset_restore(&alert_sink->groups, bytes, size, error);
	if (size != sizeof alert_sink->tick.end)
		return checkpoint_refuse(error);
	memcpy(&alert_sink->tick.end, bytes, size);
	return true;
}
