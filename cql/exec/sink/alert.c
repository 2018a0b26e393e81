#include "cql/exec/sink/alert.h"

#include <sys/param.h>

#include "cql/types/byte_size.h"

/* A group's key is its key columns, and then its whole row as last seen. The index has the same words. */
enum { PRESENT, HELD, FIRING, KEY_SIZE, GROUP_WORDS };

/* The most that an event takes beyond its group's key and its alert's name, with the start and the end of its tick. */
enum { EVENT_OVERHEAD = 96 };

static size_t width_of(const struct alarm *alarm)
{
	return alarm->plan->heading.count - EVENT_COLUMNS;
}

/* The row is in place. */
static bool announce(struct alarm *alarm, const char *state, struct grade grade, struct error *error)
{
	const char *name = alarm->plan->defines;
	struct tick tick = { alarm->tick.end, alarm->tick.end, .quality = alarm->tick.quality };

	if (!alarm->announcing && !alarm->next->begin(alarm->next, &tick, error))
		return false;
	alarm->announcing = true;
	alarm->event[EVENT_ID] = value_integer(TYPE_INT, ++*alarm->last_id);
	alarm->event[EVENT_ALERT] = value_string(name);
	alarm->event[EVENT_STATE] = value_string(state);
	alarm->event[EVENT_TIME] = value_integer(TYPE_TIME, alarm->tick.end);
	return alarm->next->row(alarm->next, alarm->event, grade, error);
}

/* An event that finds no room waits for a later tick, as its group stays as it was. */
static bool reserve_event(struct alarm *alarm, size_t key_size)
{
	size_t size = key_size + strlen(alarm->plan->defines) + EVENT_OVERHEAD;

	if (size > alarm->event_room) {
		alarm->crowded = true;
		return false;
	}
	alarm->event_room -= size;
	return true;
}

/* Windows that reach back before the query began are short, and that is no trouble while their new time is watched. */
static int64_t step_to(const struct alarm *alarm, struct tick tick, int64_t step_start)
{
	int64_t began = alarm->coverage->from, lead = *alarm->lead;
	bool starting = tick.quality == QUALITY_SHORT && tick.start != TICK_NO_START && tick.start + lead < began &&
			(alarm->watched_all || step_start < began);

	if (starting || tick.end <= alarm->running_since)
		return 0;
	return tick.end - MAX(step_start - lead, alarm->tick.end <= tick.end ? alarm->tick.end : 0);
}

/* After time that was not watched, a group that had yet to fire starts again. */
static bool open_tick(struct alarm *alarm, struct tick tick, struct error *error)
{
	bool follows = cadence_next(&alarm->plan->cadence, alarm->tick.end) >= tick.end;
	int64_t end = tick.end + *alarm->lead, step_start = cadence_last(&alarm->plan->cadence, end - 1);
	struct verdict since = coverage_of_window(alarm->coverage, step_start, end);

	alarm->watched = since.watched;
	alarm->watched_all = since.quality == QUALITY_EXACT;
	alarm->step = step_to(alarm, tick, step_start);
	alarm->tick = tick;
	alarm->event_room = alarm->output ? size_less(alarm->output->limit, alarm->output->used) / 4 : SIZE_MAX;
	alarm->announcing = alarm->crowded = alarm->unresolved = false;
	tally_clear(&alarm->index);
	tally_for_each(&alarm->groups.tally, group) {
		struct entry *known = tally_enter(&alarm->index, bag_key(&alarm->groups, group),
						  (size_t)group->words[KEY_SIZE], error);

		if (!known)
			return false;
		known->words[HELD] = group->words[HELD] = follows ? group->words[HELD] : 0;
		known->words[FIRING] = group->words[FIRING];
	}
	return true;
}

static bool put_group(struct alarm *alarm, const struct value *event, struct error *error)
{
	alarm->key.size = 0;
	return event_put_group(&alarm->key, &alarm->plan->heading, event, alarm->index.budget, error);
}

static bool put_row(struct alarm *alarm, const struct value *event, struct error *error)
{
	bool good = true;

	for (size_t i = EVENT_COLUMNS; good && i < alarm->plan->heading.count; i++)
		good = event_put_value(&alarm->key, &event[i], alarm->index.budget, error);
	return good;
}

static bool keep_group(struct alarm *alarm, const uint8_t *key, size_t size, const int64_t *words, struct error *error)
{
	struct entry *group = bag_add(&alarm->fresh, key, size, 1, error);

	if (group)
		memcpy(group->words + HELD, words + HELD, (GROUP_WORDS - HELD) * sizeof *words);
	return group;
}

static bool is_crowded(const struct alarm *alarm)
{
	size_t groups = alarm->groups.tally.entries.size + alarm->fresh.tally.entries.size;

	return groups + alarm->index.entries.size + alarm->index.count * TALLY_INDEX_COST >
	       alarm->query_budget->limit / 8;
}

static bool take_row(struct sink *sink, const struct value *row, struct grade grade, struct error *error)
{
	struct alarm *alarm = (struct alarm *)sink;

	if (grade.quality == QUALITY_OTHER)
		return true;
	memcpy(alarm->event + EVENT_COLUMNS, row, width_of(alarm) * sizeof *row);
	if (!put_group(alarm, alarm->event, error))
		return false;
	if (is_crowded(alarm) && !tally_find(&alarm->index, alarm->key.bytes, alarm->key.size))
		return alarm->crowded = true;

	struct entry *known = tally_enter(&alarm->index, alarm->key.bytes, alarm->key.size, error);

	if (!known || known->words[PRESENT])
		return known;
	known->words[PRESENT] = true;
	known->words[KEY_SIZE] = (int64_t)alarm->key.size;
	known->words[HELD] += alarm->watched;
	if (!put_row(alarm, alarm->event, error))
		return false;

	bool fires = !known->words[FIRING] && known->words[HELD] >= alarm->plan->alert_hold &&
		     reserve_event(alarm, alarm->key.size);

	known->words[FIRING] |= fires;
	return keep_group(alarm, alarm->key.bytes, alarm->key.size, known->words, error) &&
	       (!fires || announce(alarm, "firing", grade, error));
}

/* Puts the group's row, as last seen, in the event. */
static void load_row(struct alarm *alarm, const struct entry *group)
{
	const uint8_t *row = bag_key(&alarm->groups, group) + group->words[KEY_SIZE];

	for (size_t i = 0; i < width_of(alarm); i++)
		row = tuple_get(row, &alarm->event[EVENT_COLUMNS + i]);
}

static bool can_resolve(const struct alarm *alarm)
{
	return alarm->tick.quality == QUALITY_EXACT || alarm->tick.quality == QUALITY_ESTIMATED;
}

static bool take_absent(struct alarm *alarm, const struct entry *group, struct error *error)
{
	if (!can_resolve(alarm) || (group->words[FIRING] && !reserve_event(alarm, group->key_size))) {
		alarm->unresolved |= group->words[FIRING] != 0;
		return keep_group(alarm, bag_key(&alarm->groups, group), group->key_size, group->words, error);
	}
	load_row(alarm, group);
	return !group->words[FIRING] || announce(alarm, "resolved", GRADE(alarm->tick.quality), error);
}

/* A window with no start stays short for good after one gap. That does no harm until a group should resolve. */
static void report_tick(struct alarm *alarm)
{
	const struct tick *tick = &alarm->tick;
	bool endless = tick->start == TICK_NO_START;
	bool harmless = endless && tick->quality == QUALITY_SHORT && alarm->watched_all && !alarm->unresolved;
	bool flawed = !can_resolve(alarm) && !harmless, sound = !flawed && !alarm->crowded;

	alarm->report = (struct tick_report){
		.answered = true,
		.some_sound = alarm->report.some_sound || sound,
		.unsound_for = sound ? 0 : alarm->report.unsound_for + alarm->step,
		.step = alarm->step,
		.flaw = flawed ? tick->quality : QUALITY_EXACT,
		.crowded = alarm->crowded,
		.range = endless ? 0 : tick->end - tick->start,
	};
}

static bool end_tick(struct sink *sink, struct error *error)
{
	struct alarm *alarm = (struct alarm *)sink;

	tally_for_each(&alarm->groups.tally, group)
		if (!tally_find(&alarm->index, bag_key(&alarm->groups, group), (size_t)group->words[KEY_SIZE])
			     ->words[PRESENT] &&
		    !take_absent(alarm, group, error))
			return false;

	struct tally emptied = alarm->groups.tally;

	alarm->groups.keeping.reshaped = alarm->groups.keeping.changed |= emptied.count || alarm->fresh.tally.count;
	alarm->groups.tally = alarm->fresh.tally;
	alarm->fresh.tally = emptied;
	tally_free(&alarm->fresh.tally);
	tally_free(&alarm->index);
	if (alarm->crowded && !alarm->was_crowded)
		notices_say(alarm->notices,
			    "the alert %s has more groups than its memory holds; some of them fire or resolve late, or "
			    "not at all",
			    alarm->plan->defines);
	alarm->was_crowded = alarm->crowded;
	report_tick(alarm);
	return !alarm->announcing || alarm->next->end(alarm->next, error);
}

/* The first tick that was watched and went unanswered had no rows. */
bool alarm_advance(struct alarm *alarm, int64_t time, struct error *error)
{
	const struct cadence *cadence = &alarm->plan->cadence;

	for (int64_t end = alarm->tick.end; !alarm->plan->options.live && alarm->groups.tally.count;) {
		int64_t start = alarm->plan->recalls ? coverage_next_watched(alarm->coverage, end) : end;

		end = cadence_next(cadence, start);
		if (end > time)
			break;

		struct tick tick = { .end = end };

		if (alarm->plan->recalls)
			tick.quality = coverage_of_window(alarm->coverage, cadence_last(cadence, start), end).quality;
		if (!open_tick(alarm, tick, error) || !end_tick(&alarm->sink, error))
			return false;
	}
	return true;
}

bool alarm_is_settled(const struct alarm *alarm)
{
	tally_for_each(&alarm->groups.tally, group)
		if (!group->words[FIRING])
			return false;
	return true;
}

void alarm_skip(struct alarm *alarm, int64_t last)
{
	alarm->tick.end = last;
}

static bool begin_tick(struct sink *sink, const struct tick *tick, struct error *error)
{
	return alarm_advance((struct alarm *)sink, tick->end - 1, error) &&
	       open_tick((struct alarm *)sink, *tick, error);
}

void alarm_start(struct alarm *alarm, struct arena *arena, struct budget *budget, uint64_t seed)
{
	alarm->sink = (struct sink){ begin_tick, take_row, end_tick };
	alarm->last_id = alarm->last_id ? alarm->last_id : &alarm->own_id;
	alarm->query_budget = budget;
	alarm->own_budget.limit = SIZE_MAX;
	budget = alarm->plan->options.live ? &alarm->own_budget : budget;
	alarm->index = (struct tally){ GROUP_WORDS, seed, .budget = budget };
	alarm->groups.tally = alarm->fresh.tally = (struct tally){ GROUP_WORDS, seed, budget, .listed = true };
	alarm->event = arena_new(arena, struct value, alarm->plan->heading.count);
}

void alarm_free(struct alarm *alarm)
{
	if (!alarm->index.budget)
		return;
	tally_free(&alarm->groups.tally);
	tally_free(&alarm->fresh.tally);
	tally_free(&alarm->index);
	buffer_free(&alarm->key, alarm->index.budget);
}

struct adoption {
	struct sink sink;
	struct alarm *alarm;
};

/* Meanwhile the index holds each group's offset in place of HELD. */
static bool adopt_group(struct sink *sink, const struct value *event, struct grade grade, struct error *error)
{
	struct alarm *alarm = ((struct adoption *)sink)->alarm;

	(void)grade;
	if (!put_group(alarm, event, error))
		return false;

	size_t key_size = alarm->key.size;
	const struct entry *known = tally_find(&alarm->index, alarm->key.bytes, key_size);
	struct entry *group = known ? tally_at(&alarm->groups.tally, (size_t)known->words[HELD]) : NULL;

	if (!group && put_row(alarm, event, error))
		group = bag_add(&alarm->groups, alarm->key.bytes, alarm->key.size, 1, error);
	if (!group)
		return false;
	group->words[FIRING] = true;
	group->words[KEY_SIZE] = (int64_t)key_size;
	return true;
}

bool alarm_adopt_firing(struct alarm *alarm, const struct firing *firing, struct error *error)
{
	struct adoption adoption = { .sink = { .begin = sink_skip_begin, .row = adopt_group, .end = sink_skip_end },
				     .alarm = alarm };

	tally_for_each(&alarm->groups.tally, group) {
		struct entry *known = tally_enter(&alarm->index, bag_key(&alarm->groups, group),
						  (size_t)group->words[KEY_SIZE], error);

		if (!known)
			return false;
		known->words[HELD] = (int64_t)tally_offset(&alarm->groups.tally, group);
		if (group->words[FIRING]) /* if it is not in the list it has resolved, and its FOR starts again */
			group->words[FIRING] = group->words[HELD] = 0;
	}

	bool good = firing_play(firing, &alarm->plan->heading, &adoption.sink, error);

	alarm->groups.keeping.reshaped = alarm->groups.keeping.changed = true;
	tally_free(&alarm->index);
	return good;
}

bool alarm_list_firing(struct alarm *alarm, struct firing *firing, struct error *error)
{
	struct budget budget = { .limit = SIZE_MAX };
	struct recorder recorder;

	recorder_start(&recorder, alarm->plan->heading.count, &budget);
	alarm->event[EVENT_ID] = alarm->event[EVENT_TIME] = (struct value){ .type = TYPE_NULL };
	alarm->event[EVENT_ALERT] = value_string(alarm->plan->defines);
	alarm->event[EVENT_STATE] = value_string("firing");

	bool good = recorder.sink.begin(&recorder.sink, &(struct tick){ 0 }, error);

	tally_for_each(&alarm->groups.tally, group) {
		load_row(alarm, group);
		good = good && (!group->words[FIRING] ||
				recorder.sink.row(&recorder.sink, alarm->event, GRADE(QUALITY_PARTIAL), error));
	}
	good = good && recorder.sink.end(&recorder.sink, error) &&
	       firing_apply(firing, &alarm->plan->heading, recorder.bytes.bytes, recorder.bytes.size, error);
	recorder_free(&recorder);
	return good;
}

/* The header is the time of the last tick. */
bool alarm_save(struct alarm *alarm, struct keeper *keeper, struct error *error)
{
	struct part_keeper own = part_keeper(keeper, PART_ALARM);

	return !alarm->groups.keeping.changed ||
	       (own.keeper.drop(&own.keeper, PIECE_HEADER, error) &&
		own.keeper.append(&own.keeper, PIECE_HEADER, (const uint8_t *)&alarm->tick.end, sizeof alarm->tick.end,
				  error) &&
		keeping_save(&alarm->groups.keeping, &own.keeper, PIECE_BAG(0), &alarm->groups.tally, error));
}

bool alarm_restore(struct alarm *alarm, int64_t piece, const uint8_t *bytes, size_t size, struct error *error)
{
	if (piece != PIECE_HEADER)
		return bag_restore(&alarm->groups, bytes, size, error);
	if (size != sizeof alarm->tick.end)
		return keeper_refuse(error);
	memcpy(&alarm->tick.end, bytes, size);
	return true;
}
