#include "cql/exec/sink/alert.h"

#include <sys/param.h>

#include "cql/types/byte_size.h"

/* The words of an entry. A group's key is its key columns, and then its whole row as last seen; the index is keyed by
 * the key columns alone. HELD is how long the group has been present. */
enum { PRESENT, HELD, FIRING, KEY_SIZE, GROUP_WORDS };

/* The most bytes that an event and its tick take, apart from the group's key and the alert's name. */
enum { EVENT_OVERHEAD = 96 };

static size_t row_width(const struct alert_sink *alert)
{
	return alert->plan->heading.count - EVENT_COLUMNS;
}

/* The group's row must already be in `alert->event`. */
static bool send_event(struct alert_sink *alert, const char *state, struct grade grade, struct error *error)
{
	const char *name = alert->plan->defines;
	struct tick tick = { .start = alert->tick.end, .end = alert->tick.end, .quality = alert->tick.quality };

	if (!alert->has_events && !alert->next->begin(alert->next, &tick, error))
		return false;
	alert->has_events = true;
	alert->event[EVENT_ID] = value_integer(TYPE_INT, ++*alert->last_id);
	alert->event[EVENT_ALERT] = value_string(name);
	alert->event[EVENT_STATE] = value_string(state);
	alert->event[EVENT_TIME] = value_integer(TYPE_TIME, alert->tick.end);
	return alert->next->row(alert->next, alert->event, grade, error);
}

/* If there is no room, the group keeps its state, so its event comes at a later tick. */
static bool reserve_event(struct alert_sink *alert, size_t key_size)
{
	size_t size = key_size + strlen(alert->plan->defines) + EVENT_OVERHEAD;

	if (size > alert->event_room) {
		alert->crowded = true;
		return false;
	}
	alert->event_room -= size;
	return true;
}

/* The `step` of a tick's report. A window that starts before the query did is short, but that is not counted against
 * the alert while the time since the previous tick is watched. */
static int64_t step_length(const struct alert_sink *alert, struct tick tick, int64_t step_start)
{
	int64_t began = alert->coverage->from, lead = *alert->lead;
	bool starting = tick.quality == QUALITY_SHORT && tick.start != TICK_NO_START && tick.start + lead < began &&
			(alert->watched_all || step_start < began);

	if (starting || tick.end <= alert->running_since)
		return 0;
	return tick.end - MAX(step_start - lead, alert->tick.end <= tick.end ? alert->tick.end : 0);
}

/* If ticks were missed, the FOR time of every group starts again. */
static bool open_tick(struct alert_sink *alert, struct tick tick, struct error *error)
{
	bool follows = schedule_next(&alert->plan->schedule, alert->tick.end) >= tick.end;
	int64_t end = tick.end + *alert->lead, step_start = schedule_last(&alert->plan->schedule, end - 1);
	struct verdict since = coverage_of_window(alert->coverage, step_start, end);

	alert->watched = since.watched;
	alert->watched_all = since.quality == QUALITY_EXACT;
	alert->step = step_length(alert, tick, step_start);
	alert->tick = tick;
	alert->event_room = alert->output ? size_less(alert->output->limit, alert->output->used) / 4 : SIZE_MAX;
	alert->has_events = alert->crowded = alert->unresolved = false;
	hash_table_clear(&alert->index);
	hash_table_for_each(&alert->groups.table, group) {
		struct entry *known = hash_table_enter(&alert->index, zset_key(&alert->groups, group),
						       (size_t)group->words[KEY_SIZE], error);

		if (!known)
			return false;
		known->words[HELD] = group->words[HELD] = follows ? group->words[HELD] : 0;
		known->words[FIRING] = group->words[FIRING];
	}
	return true;
}

static bool put_group(struct alert_sink *alert, const struct value *event, struct error *error)
{
	alert->key.size = 0;
	return event_put_group(&alert->key, &alert->plan->heading, event, alert->index.budget, error);
}

static bool put_row(struct alert_sink *alert, const struct value *event, struct error *error)
{
	bool good = true;

	for (size_t i = EVENT_COLUMNS; good && i < alert->plan->heading.count; i++)
		good = event_put_value(&alert->key, &event[i], alert->index.budget, error);
	return good;
}

static bool keep_group(struct alert_sink *alert, const uint8_t *key, size_t size, const int64_t *words,
		       struct error *error)
{
	struct entry *group = zset_add(&alert->new_groups, key, size, 1, error);

	if (group)
		memcpy(group->words + HELD, words + HELD, (GROUP_WORDS - HELD) * sizeof *words);
	return group;
}

static bool is_crowded(const struct alert_sink *alert)
{
	size_t groups = alert->groups.table.entries.size + alert->new_groups.table.entries.size;

	if (alert->query_budget->spill)
		return false;
	return groups + alert->index.entries.size + alert->index.count * HASH_TABLE_INDEX_COST >
	       alert->query_budget->limit / 8;
}

static bool take_row(struct sink *sink, const struct value *row, struct grade grade, struct error *error)
{
	struct alert_sink *alert = CONTAINER_OF(sink, struct alert_sink, sink);

	if (grade.quality == QUALITY_OTHER)
		return true;
	memcpy(alert->event + EVENT_COLUMNS, row, row_width(alert) * sizeof *row);
	if (!put_group(alert, alert->event, error))
		return false;
	if (is_crowded(alert) && !hash_table_find(&alert->index, alert->key.bytes, alert->key.size))
		return alert->crowded = true;

	struct entry *known = hash_table_enter(&alert->index, alert->key.bytes, alert->key.size, error);

	if (!known || known->words[PRESENT])
		return known;
	known->words[PRESENT] = true;
	known->words[KEY_SIZE] = (int64_t)alert->key.size;
	known->words[HELD] += alert->watched;
	if (!put_row(alert, alert->event, error))
		return false;

	bool fires = !known->words[FIRING] && known->words[HELD] >= alert->plan->alert_hold &&
		     reserve_event(alert, alert->key.size);

	known->words[FIRING] |= fires;
	return keep_group(alert, alert->key.bytes, alert->key.size, known->words, error) &&
	       (!fires || send_event(alert, "firing", grade, error));
}

/* Puts the group's row, as last seen, in the event. */
static void load_row(struct alert_sink *alert, const struct entry *group)
{
	const uint8_t *row = zset_key(&alert->groups, group) + group->words[KEY_SIZE];

	for (size_t i = 0; i < row_width(alert); i++)
		row = tuple_get(row, &alert->event[EVENT_COLUMNS + i]);
}

static bool can_resolve(const struct alert_sink *alert)
{
	return alert->tick.quality == QUALITY_EXACT || alert->tick.quality == QUALITY_ESTIMATED;
}

static bool take_absent(struct alert_sink *alert, const struct entry *group, struct error *error)
{
	if (!can_resolve(alert) || (group->words[FIRING] && !reserve_event(alert, group->key_size))) {
		alert->unresolved |= group->words[FIRING] != 0;
		return keep_group(alert, zset_key(&alert->groups, group), group->key_size, group->words, error);
	}
	load_row(alert, group);
	return !group->words[FIRING] || send_event(alert, "resolved", GRADE(alert->tick.quality), error);
}

/* A window with no start stays short for ever after one gap. That is harmless until a group should resolve. */
static void report_tick(struct alert_sink *alert)
{
	const struct tick *tick = &alert->tick;
	bool endless = tick->start == TICK_NO_START;
	bool harmless = endless && tick->quality == QUALITY_SHORT && alert->watched_all && !alert->unresolved;
	bool unsound = !can_resolve(alert) && !harmless, sound = !unsound && !alert->crowded;

	alert->report = (struct tick_report){
		.answered = true,
		.some_sound = alert->report.some_sound || sound,
		.unsound_for = sound ? 0 : alert->report.unsound_for + alert->step,
		.step = alert->step,
		.gap = unsound ? tick->quality : QUALITY_EXACT,
		.crowded = alert->crowded,
		.range = endless ? 0 : tick->end - tick->start,
	};
}

static bool end_tick(struct sink *sink, struct error *error)
{
	struct alert_sink *alert = CONTAINER_OF(sink, struct alert_sink, sink);

	hash_table_for_each(&alert->groups.table, group)
		if (!hash_table_find(&alert->index, zset_key(&alert->groups, group), (size_t)group->words[KEY_SIZE])
			     ->words[PRESENT] &&
		    !take_absent(alert, group, error))
			return false;

	struct hash_table emptied = alert->groups.table;

	alert->groups.table = alert->new_groups.table;
	alert->new_groups.table = emptied;
	hash_table_free(&alert->new_groups.table);
	hash_table_free(&alert->index);
	if (alert->crowded && !alert->was_crowded)
		notices_say(alert->notices,
			    "the alert %s has more groups than its memory holds; some of them fire or resolve late, or "
			    "not at all",
			    alert->plan->defines);
	alert->was_crowded = alert->crowded;
	report_tick(alert);
	return !alert->has_events || alert->next->end(alert->next, error);
}

/* A tick that was watched and has no answer had no rows. */
bool alert_sink_advance(struct alert_sink *alert, int64_t time, struct error *error)
{
	const struct schedule *schedule = &alert->plan->schedule;

	for (int64_t end = alert->tick.end; !alert->plan->options.live && alert->groups.table.count;) {
		int64_t start = alert->plan->reads_history ? coverage_next_watched(alert->coverage, end) : end;

		end = schedule_next(schedule, start);
		if (end > time)
			break;

		struct tick tick = { .end = end };

		if (alert->plan->reads_history)
			tick.quality = coverage_of_window(alert->coverage, schedule_last(schedule, start), end).quality;
		if (!open_tick(alert, tick, error) || !end_tick(&alert->sink, error))
			return false;
	}
	return true;
}

bool alert_sink_is_settled(const struct alert_sink *alert)
{
	hash_table_for_each(&alert->groups.table, group)
		if (!group->words[FIRING])
			return false;
	return true;
}

void alert_sink_skip(struct alert_sink *alert, int64_t last)
{
	alert->tick.end = last;
}

static bool begin_tick(struct sink *sink, const struct tick *tick, struct error *error)
{
	return alert_sink_advance(CONTAINER_OF(sink, struct alert_sink, sink), tick->end - 1, error) &&
	       open_tick(CONTAINER_OF(sink, struct alert_sink, sink), *tick, error);
}

void alert_sink_start(struct alert_sink *alert, struct arena *arena, struct budget *budget, uint64_t seed)
{
	alert->sink = (struct sink){ .begin = begin_tick, .row = take_row, .end = end_tick };
	alert->last_id = alert->last_id ? alert->last_id : &alert->own_id;
	alert->query_budget = budget;
	alert->own_budget.limit = SIZE_MAX;
	budget = alert->plan->options.live ? &alert->own_budget : budget;
	alert->index = (struct hash_table){ .word_count = GROUP_WORDS, .seed = seed, .budget = budget };
	alert->groups.table = alert->new_groups.table =
		(struct hash_table){ .word_count = GROUP_WORDS, .seed = seed, .budget = budget, .listed = true };
	alert->event = arena_new(arena, struct value, alert->plan->heading.count);
}

void alert_sink_free(struct alert_sink *alert)
{
	if (!alert->index.budget)
		return;
	hash_table_free(&alert->groups.table);
	hash_table_free(&alert->new_groups.table);
	hash_table_free(&alert->index);
	buffer_free(&alert->key, alert->index.budget);
}

struct adoption {
	struct sink sink;
	struct alert_sink *alert;
};

/* During adoption, HELD in the index is the group's offset in `groups`. */
static bool adopt_group(struct sink *sink, const struct value *event, struct grade grade, struct error *error)
{
	struct alert_sink *alert = CONTAINER_OF(sink, struct adoption, sink)->alert;

	(void)grade;
	if (!put_group(alert, event, error))
		return false;

	size_t key_size = alert->key.size;
	const struct entry *known = hash_table_find(&alert->index, alert->key.bytes, key_size);
	struct entry *group = known ? hash_table_at(&alert->groups.table, (size_t)known->words[HELD]) : NULL;

	if (!group && put_row(alert, event, error))
		group = zset_add(&alert->groups, alert->key.bytes, alert->key.size, 1, error);
	if (!group)
		return false;
	group->words[FIRING] = true;
	group->words[KEY_SIZE] = (int64_t)key_size;
	return true;
}

bool alert_sink_adopt_firing(struct alert_sink *alert, const struct firing *firing, struct error *error)
{
	struct adoption adoption = { .sink = { .begin = sink_skip_begin, .row = adopt_group, .end = sink_skip_end },
				     .alert = alert };

	hash_table_for_each(&alert->groups.table, group) {
		struct entry *known = hash_table_enter(&alert->index, zset_key(&alert->groups, group),
						       (size_t)group->words[KEY_SIZE], error);

		if (!known)
			return false;
		known->words[HELD] = (int64_t)hash_table_offset(&alert->groups.table, group);
		if (group->words[FIRING]) /* if it is not in the list it has resolved, and its FOR starts again */
			group->words[FIRING] = group->words[HELD] = 0;
	}

	bool good = firing_play(firing, &alert->plan->heading, &adoption.sink, error);

	hash_table_free(&alert->index);
	return good;
}

bool alert_sink_list_firing(struct alert_sink *alert, struct firing *firing, struct error *error)
{
	struct budget budget = { .limit = SIZE_MAX };
	struct recorder recorder;

	recorder_start(&recorder, alert->plan->heading.count, &budget);
	alert->event[EVENT_ID] = alert->event[EVENT_TIME] = (struct value){ .type = TYPE_NULL };
	alert->event[EVENT_ALERT] = value_string(alert->plan->defines);
	alert->event[EVENT_STATE] = value_string("firing");

	bool good = recorder.sink.begin(&recorder.sink, &(struct tick){ 0 }, error);

	hash_table_for_each(&alert->groups.table, group) {
		load_row(alert, group);
		good = good && (!group->words[FIRING] ||
				recorder.sink.row(&recorder.sink, alert->event, GRADE(QUALITY_PARTIAL), error));
	}
	good = good && recorder.sink.end(&recorder.sink, error) &&
	       firing_apply(firing, &alert->plan->heading, recorder.bytes.bytes, recorder.bytes.size, error);
	recorder_free(&recorder);
	return good;
}
