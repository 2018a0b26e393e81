/* When an alert counts as blind; its firing list; and its events in a batch that cannot be committed. */
#include "cql/exec/sink/firing_list.h"
#include "cql/exec/state/checkpoint_version.h"
#include "userspace/daemon/alerts/alert_health.h"

#include "tests/unit/store_fixture.h"

static struct alert_health_news tick_news(int range, int slide, bool flawed)
{
	return (struct alert_health_news){ .elapsed = SECOND - random() % MILLISECOND,
					   .ticks = { .answered = true,
						      .some_sound = !flawed,
						      .unsound_for = flawed ? slide * SECOND : 0,
						      .gap = flawed ? QUALITY_SHORT : QUALITY_EXACT,
						      .range = range * SECOND,
						      .step = slide * SECOND } };
}

/* Gives a tick each `slide` seconds, flawed if its window overlaps the trouble. Returns when the alert became blind, or
 * 0. */
static int blind_at(int range, int slide, int trouble_from, int trouble_to)
{
	struct alert_health alert_health = { 0 };
	int first = 0;

	for (int now = 1; now <= trouble_to + 2 * range; now++) {
		bool flawed = now > trouble_from && now - range < trouble_to;

		alert_health_update(&alert_health, now % slide ? (struct alert_health_news){ .elapsed = SECOND }
							       : tick_news(range, slide, flawed));
		first = !first && alert_health.cause ? now : first;
	}
	assert_true(alert_health_is_back(&alert_health, BLIND_SHORT));
	return first;
}

static void test_only_lasting_trouble_blinds(void **state)
{
	static const struct {
		int range, slide;
	} windows[] = { { 1, 1 }, { 5, 1 }, { 10, 10 }, { 60, 60 }, { 300, 10 }, { 3600, 1 } };

	(void)state;
	for (size_t i = 0; i < LENGTH(windows); i++) {
		int range = windows[i].range, slide = windows[i].slide;

		for (int from = 0; from <= slide; from++) {
			if (slide == 1 || slide > 10 || from % slide + 3 <= slide)
				assert_int_equal(blind_at(range, slide, from, from + 3), 0);
			assert_in_range(blind_at(range, slide, from, from + 5 * range + 20), from + range + 10,
					from + range + 10 + 2 * slide);
		}
	}
}

static void test_third_bad_window_blinds_across_restarts(void **state)
{
	struct alert_health alert_health = { 0 };

	(void)state;
	for (int window = 1; window <= 3; window++) {
		struct alert_health_news of_downtime = tick_news(10, 0, true);

		alert_health = (struct alert_health){ .troubles = alert_health.troubles };
		alert_health_update(&alert_health, of_downtime);
		assert_int_equal(alert_health.cause, BLIND_NOT);
		alert_health_update(&alert_health, tick_news(10, 10, true));
		assert_int_equal(alert_health.cause, window == 3 ? BLIND_SHORT : BLIND_NOT);
	}
	assert_false(alert_health_is_news(&alert_health, BLIND_PARTIAL));
	alert_health_update(&alert_health, (struct alert_health_news){ .lost = true });
	assert_true(alert_health_is_news(&alert_health, BLIND_SHORT) &&
		    !alert_health_is_news(&alert_health, BLIND_LOST));
	alert_health_update(&alert_health, (struct alert_health_news){ .failed = true });
	assert_true(alert_health_is_news(&alert_health, BLIND_SHORT) &&
		    !alert_health_is_news(&alert_health, BLIND_FAILED));
}

static void test_failure_and_no_interface(void **state)
{
	struct alert_health alert_health = { 0 }, restarted = { 0 };

	(void)state;
	for (int now = 1; now <= 30; now++) {
		alert_health_update(&alert_health,
				    (struct alert_health_news){ .elapsed = SECOND, .unwatched = now != 9 && now < 30 });
		assert_int_equal(alert_health.cause, now >= 20 && now < 30 ? BLIND_UNWATCHED : BLIND_NOT);
		assert_int_equal(alert_health_is_back(&alert_health, BLIND_UNWATCHED), now == 9 || now == 30);
	}
	alert_health_update(&alert_health, (struct alert_health_news){ .failed = true });
	assert_int_equal(alert_health.cause, BLIND_FAILED);
	alert_health_update(&restarted, (struct alert_health_news){ 0 });
	assert_true(alert_health_is_back(&restarted, BLIND_FAILED));
	assert_false(alert_health_is_back(&restarted, BLIND_MEMORY)); /* it has yet to answer */
}

static const struct heading_column event_columns[] = {
	{ .name = "id", .type = TYPE_INT },     { .name = "alert", .type = TYPE_TEXT },
	{ .name = "state", .type = TYPE_TEXT }, { .name = "ts", .type = TYPE_TIME },
	{ .name = "port", .type = TYPE_INT },   { .name = "n", .type = TYPE_INT, .role = ROLE_GAUGE },
};
static const struct heading events = { .columns = event_columns, .count = LENGTH(event_columns), .events = true };

enum { PORTS = 40, MOST_PORTS = 10000 };

static int ports = PORTS;

/* The id that each port's group fired with, or 0. */
static int64_t fired[MOST_PORTS], listed[MOST_PORTS], last_event;

/* Each event turns a random group on or off. */
static struct block *make_events(int64_t end, int count)
{
	struct recorder recorder;
	struct block *block;

	recorder_start(&recorder, events.count, &budget);
	recorder.sink.begin(&recorder.sink, &(struct tick){ .start = (end - 1) * SECOND, .end = end * SECOND }, &error);
	while (count--) {
		long port = random() % ports;

		last_event++;
		fired[port] = fired[port] ? 0 : last_event;
		recorder.sink.row(&recorder.sink,
				  (struct value[]){ value_integer(TYPE_INT, last_event), value_string("a"),
						    value_string(fired[port] ? "firing" : "resolved"),
						    value_integer(TYPE_TIME, end * SECOND),
						    value_integer(TYPE_INT, port), value_integer(TYPE_INT, random()) },
				  GRADE(QUALITY_EXACT), &error);
	}
	recorder.sink.end(&recorder.sink, &error);
	assert_true(recorder_take(&recorder, &block, &error));
	return block;
}

static bool list_group(struct sink *sink, const struct value *event, struct grade grade, struct error *failure)
{
	(void)sink, (void)grade, (void)failure;
	assert_int_equal(listed[event[EVENT_COLUMNS].integer], 0);
	listed[event[EVENT_COLUMNS].integer] = event[EVENT_ID].integer;
	return true;
}

/* Holds the last string of each piece of a firing list, and counts the bytes written. */
static struct buffer saved[2];
static size_t written;

static bool keep_string(struct checkpoint *checkpoint, int64_t piece, const uint8_t *bytes, size_t length,
			struct error *failure)
{
	static struct budget unlimited = { .limit = SIZE_MAX };
	struct buffer *string = &saved[piece == PIECE_FIRING];

	(void)checkpoint;
	written += length;
	if (piece != PIECE_VERSION) {
		string->size = 0;
		memcpy(buffer_extend(string, length, &unlimited, failure), bytes, length);
	}
	return true;
}

static bool drop_nothing(struct checkpoint *checkpoint, int64_t piece, struct error *failure)
{
	(void)checkpoint, (void)piece, (void)failure;
	return true;
}

static void save_and_restore(struct firing *firing, bool restores)
{
	assert_true(firing_save(firing, &(struct checkpoint){ .append = keep_string, .drop = drop_nothing }, &error));
	if (!restores)
		return;
	firing_free(firing);
	assert_true(firing_restore(firing, PIECE_FIRING, saved[1].bytes, saved[1].size, &error) && !firing->known);
	assert_true(firing_restore(firing, PIECE_FIRING_CHANGES, saved[0].bytes, saved[0].size, &error));
	assert_true(firing_restore(firing, PIECE_FIRING, saved[1].bytes, saved[1].size, &error) && firing->known);
}

static void test_few_events_do_not_rewrite_a_long_list(void **state)
{
	struct firing firing = { 0 };

	(void)state;
	ports = MOST_PORTS;
	for (int end = 0; end <= 100; end++) {
		struct block *block = make_events(end + 1, end ? 2 : 5000);

		assert_true(firing_apply(&firing, &events, block->bytes, block->size, &error));
		block_release(block);
		save_and_restore(&firing, false);
		written = end ? written : 0;
	}
	assert_in_range(written, 1, 10 * firing.base.size);
	firing_free(&firing);
	memset(fired, 0, sizeof fired);
	ports = PORTS;
}

static void test_firing_list(void **state)
{
	struct sink lister = { .begin = sink_skip_begin, .row = list_group, .end = sink_skip_end };
	struct firing firing = { 0 };

	(void)state;
	srandom(1);
	for (int end = 1; end <= 500; end++) {
		struct block *block = make_events(end, 1 + (int)(random() % 30));
		uint64_t count = 0;

		assert_true(firing_apply(&firing, &events, block->bytes, block->size, &error));
		save_and_restore(&firing, end % 7 == 0);
		block_release(block);
		memset(listed, 0, sizeof listed);
		assert_true(firing_play(&firing, &events, &lister, &error));
		assert_memory_equal(listed, fired, sizeof fired);
		for (int port = 0; port < PORTS; port++)
			count += fired[port] != 0;
		assert_int_equal(firing.count, count);
	}
	firing_free(&firing);
}

static void add_events(int64_t end, int count)
{
	struct block *block = make_events(end, count);

	assert_true(batch_add_events(batch, 2, (uint64_t)end, block, &error));
	block_release(block);
}

static void fail_commit(size_t room)
{
	struct batch *failed = batch;

	batch = batch_new(room, &error);
	assert_true(batch_inherit(batch, failed, "no room", &error));
}

static void test_events_outlast_failed_commits(void **state)
{
	enum { ROOM = 4000 };

	(void)state;
	define(1, "q", &heading, 0);
	define(2, "a", &events, 0);
	for (int end = 1; end <= 1000; end++) {
		answer(1, end - 1, end, 10, QUALITY_EXACT);
		add_events(end, 1);
		fail_commit(ROOM);
		assert_in_range(budget.used, 1, ROOM);
		assert_in_range(batch->gaps.size, 1, 3 * sizeof(struct waiting_gap));
	}
	assert_true(commit());
	assert_string_equal(read_history("q", ALL), "");
	assert_non_null(strstr(read_history("a", ALL), "1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 "));
	assert_holds(said, "to 1970-01-01T00:16:40Z are missing");
}

static void test_events_push_answers_out(void **state)
{
	(void)state;
	batch_free(batch);
	batch = batch_new(1000, &error);
	define(1, "q", &heading, 0);
	define(2, "a", &events, 0);
	answer(1, 0, 1, 250, QUALITY_EXACT);
	add_events(1, 1000); /* these could never fit, so nothing makes way for them */
	assert_int_equal(changes_count(struct waiting_answers, batch->answers), 1);
	add_events(2, 10);
	assert_true(commit());
	assert_string_equal(read_history("a", ALL), "2 ");
	assert_string_equal(read_history("q", ALL), "");
	assert_holds(said, "are missing");
}

static void test_a_noisy_alert_gives_way(void **state)
{
	(void)state;
	batch_free(batch);
	batch = batch_new(4000, &error);
	define(2, "a", &events, 0);
	define(3, "quiet", &events, 0);
	for (int end = 1; end <= 100; end++)
		add_events(end, 1);
	for (int end = 101; end <= 103; end++) {
		struct block *block = make_events(end, 5);

		assert_true(batch_add_events(batch, 3, (uint64_t)end, block, &error));
		block_release(block);
		add_events(end, 1);
		assert_in_range(budget.used, 1, 4000);
	}
	assert_true(batch_has_lost(batch, 2) && !batch_has_lost(batch, 3));
	assert_true(commit());
	assert_string_equal(read_history("quiet", ALL), "101 102 103 ");
	assert_holds(read_history("a", ALL), "1 2 3 4 5 ");
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(test_only_lasting_trouble_blinds),
					    cmocka_unit_test(test_failure_and_no_interface),
					    cmocka_unit_test(test_third_bad_window_blinds_across_restarts),
					    TEST(test_firing_list),
					    TEST(test_few_events_do_not_rewrite_a_long_list),
					    TEST(test_a_noisy_alert_gives_way),
					    TEST(test_events_outlast_failed_commits),
					    TEST(test_events_push_answers_out) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
