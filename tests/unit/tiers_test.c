/* Tiering and expiry: what moves and goes when, and that readers, commits, SIGKILL and damage spoil nothing else. */
#include "tests/unit/store_fixture.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/wait.h>

#define HOT "SELECT count(*) FROM answers WHERE tier = 0"
#define COLD "SELECT count(*) FROM answers WHERE tier = 1"

static struct retention retention;

static void retain(int64_t hot_age, int64_t age)
{
	retention = (struct retention){ hot_age * SECOND, .age = age ? age * SECOND : RETENTION_FOREVER };
	store_retain(store, &retention);
}

static void commit_at(int64_t time)
{
	batch_set_marks(batch, &(struct marks){ .time = time * SECOND });
	assert_true(commit());
}

static void tidy(void)
{
	while (store_tidy(store, NULL))
		continue;
}

/* A window for each second, with a row or more. */
static void fill(int64_t query, int first, int last, int rows)
{
	for (int end = first; end <= last; end++)
		answer(query, end - 1, end, rows, QUALITY_EXACT);
	commit_at(last);
}

static const char *series(int64_t first, int64_t last)
{
	static char text[sizeof told];

	*text = '\0';
	for (int64_t end = first; end <= last; end++)
		assert_true(tell(text, "%ld ", end));
	return text;
}

static void test_old_answers_go_cold(void **state)
{
	(void)state;
	retain(10, 0);
	define(1, "q", &heading, 0);
	for (int end = 1; end <= 100; end++) {
		fill(1, end, end, 3);
		tidy();
		assert_in_range(ask(HOT), end < 10 ? end : 10, 20);
	}
	assert_int_equal(ask(COLD), 8);
	assert_string_equal(read_history("q", ALL), series(1, 100));
	assert_true(complete);
	for (int time = 0; time < 25; time++) {
		assert_string_equal(read_history("q", AT(time)), series(time + 1, time + 1));
		assert_string_equal(read_history("q", BETWEEN(time, time + 15)), series(time + 1, time + 15));
	}
}

static void test_a_cold_block_raises_the_version(void **state)
{
	(void)state;
	store_close(store);
	ask("PRAGMA user_version = 2");
	assert_non_null(store = store_open(STATE, &error));
	define(1, "q", &heading, 0);
	fill(1, 1, 8, 100);
	assert_string_equal(read_history("q", ALL), series(1, 8));
	assert_int_equal(ask("PRAGMA user_version"), 2);
	retain(0, 0);
	fill(1, 9, 9, 100);
	tidy();
	assert_int_equal(ask(HOT), 0);
	assert_int_equal(ask("PRAGMA user_version"), 3);
	assert_string_equal(read_history("q", ALL), series(1, 9));
}

static void test_a_busy_query_goes_cold_sooner(void **state)
{
	(void)state;
	limit = 1 << 20;
	define(1, "q", &heading, 0);
	for (int end = 1; end <= 60; end++) {
		fill(1, end, end, 3000);
		tidy();
	}
	assert_in_range(ask("SELECT total(size) FROM answers WHERE tier = 0"), 0, limit / 32);
	assert_int_equal(ask("SELECT sum(row_count) FROM answers"), 60 * 3000);
	assert_string_equal(read_history("q", ALL), series(1, 60));
}

static struct history *playing;
static int64_t tidy_after;

static bool tidy_meanwhile(struct sink *sink, const struct tick *tick, struct error *failure)
{
	assert_int_equal(history_batch(playing), tick->end / SECOND);
	if (tick->end == tidy_after * SECOND) {
		fill(1, 31, 99, 1);
		tidy();
		assert_int_equal(ask(HOT), 0);
	}
	return tell_begin(sink, tick, failure);
}

static void test_reading_while_tiering(void **state)
{
	(void)state;
	retain(0, 0);
	define(1, "q", &heading, 0);
	for (tidy_after = 1; tidy_after <= 30; tidy_after += 4) {
		ask("DELETE FROM answers");
		fill(1, 1, 8, 1);
		tidy();
		fill(1, 9, 30, 1);
		*told = '\0';
		playing = history_open(STATE, "q", &ALL, &error);
		assert_true(history_play(playing, &(struct sink){ tidy_meanwhile, sink_skip_row, sink_skip_end },
					 &(struct notices){ tell_notice }, &complete, &error));
		history_close(playing);
		assert_string_equal(told, series(1, 30));
	}
}

static void test_often_read_windows_stay_hot(void **state)
{
	(void)state;
	retain(100, 0);
	define(1, "q", &heading, 0);
	fill(1, 1, 50, 1);
	for (int round = 0; round < 3; round++) {
		read_history("q", BETWEEN(20, 25));
		read_history("q", round ? ALL : AT(40));
		tidy();
	}
	commit_at(1000);
	tidy();
	assert_int_equal(ask(HOT), 5);
	assert_int_equal(ask("SELECT min(last_end) FROM answers WHERE tier = 0"), 21 * SECOND);
	commit_at(5000);
	tidy();
	assert_int_equal(ask(HOT), 0);
	assert_string_equal(read_history("q", ALL), series(1, 50));
}

static void test_clock_set_back(void **state)
{
	(void)state;
	retain(0, 0);
	define(1, "q", &heading, 0);
	fill(1, 1, 6, 1);
	tidy();
	fill(1, 3, 4, 1);
	for (int round = 0; round < 2; round++) {
		assert_string_equal(read_history("q", ALL), "1 2 3 3 4 4 5 6 ");
		assert_string_equal(read_history("q", AT(0)), "1 ");
		commit_at(10);
		tidy();
	}
	assert_int_equal(ask(HOT), 0);
}

static int pauses;

static bool commit_once(struct pause *pause, struct error *failure)
{
	(void)pause, (void)failure;
	if (!pauses++)
		fill(1, 2, 2, 1);
	return true;
}

static void test_commit_during_a_merge(void **state)
{
	(void)state;
	retain(0, 0);
	define(1, "q", &heading, 0);
	fill(1, 1, 3, 1);
	store_tidy(store, &(struct pause){ commit_once });
	assert_true(pauses > 1);
	commit_at(3);
	tidy();
	assert_int_equal(ask(HOT), 0);
	assert_string_equal(read_history("q", ALL), "1 2 2 3 ");
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier): under the sanitizers, mallinfo2 knows nothing */
extern size_t __sanitizer_get_current_allocated_bytes(void) __attribute__((weak));

static size_t most_allocated;

static size_t allocated(void)
{
	if (__sanitizer_get_current_allocated_bytes)
		return __sanitizer_get_current_allocated_bytes();
	return mallinfo2().uordblks + mallinfo2().hblkhd;
}

static bool note_allocated(struct pause *pause, struct error *failure)
{
	(void)pause, (void)failure;
	most_allocated = MAX(most_allocated, allocated());
	return true;
}

static void test_packing_keeps_to_its_memory(void **state)
{
	enum { MEMORY = 1 << 20 };

	(void)state;
	store_limit_memory(store, MEMORY);
	retain(0, 0);
	define(1, "q", &heading, 0);
	commit_at(0);

	size_t before = allocated();

	fill(1, 1, 300, 1000);
	while (store_tidy(store, &(struct pause){ note_allocated }))
		continue;
	assert_in_range(most_allocated - before, MEMORY / 4, MEMORY);
	assert_int_equal(ask(HOT), 0);
	assert_string_equal(read_history("q", ALL), series(1, 300));
}

static void test_noise_pushes_out_only_itself(void **state)
{
	(void)state;
	limit = 1 << 20;
	define(1, "quiet", &heading, 0);
	define(2, "noisy", &heading, 0);
	for (int end = 1; end <= 200; end++) {
		answer(1, end - 1, end, 1, QUALITY_EXACT);
		fill(2, end, end, 4000);
		assert_true(size <= limit);
	}
	assert_string_equal(read_history("quiet", ALL), series(1, 200));
	assert_true(complete);
	assert_holds(read_history("noisy", ALL), "199 200 ");
	assert_holds(said, "have expired");
}

static void test_limits_of_a_name(void **state)
{
	(void)state;
	retain(1000, 50);
	retention.rules[retention.rule_count++] = (struct retention_rule){ "BRIEF", .age = 10 * SECOND };
	retention.rules[retention.rule_count++] = (struct retention_rule){ "small", RETENTION_FOREVER, 64 << 10 };
	store_retain(store, &retention);
	define(1, "usual", &heading, 0);
	define(2, "brief", &heading, 0);
	define(3, "small", &heading, 0);
	define(4, "blind", &heading, 0);
	batch_add_gap(batch, &(struct stored_gap){ 4, 0, 5 * SECOND, "long ago" }, &error);
	for (int query = 1; query <= 3; query++)
		fill(query, 1, 100, 300);
	tidy();
	assert_string_equal(read_history("usual", ALL), series(51, 100));
	assert_string_equal(read_history("brief", ALL), series(91, 100));
	assert_holds(said, "up to 1970-01-01T00:01:30Z have expired");
	assert_in_range(ask("SELECT sum(size) FROM answers WHERE query = 3"), 50 << 10, 64 << 10);
	assert_holds(read_history("small", ALL), "99 100 ");
	assert_int_equal(ask("SELECT count(*) FROM gaps"), 0);
	read_history("blind", ALL);
	assert_holds(said, "up to 1970-01-01T00:00:05Z have expired");
}

static bool tell_gap(struct gap_visitor *visitor, int64_t from, int64_t to, struct error *failure)
{
	(void)visitor, (void)failure;
	return tell(told, "%ld-%ld ", from / SECOND, to / SECOND);
}

static void test_span_and_gaps(void **state)
{
	int64_t from, to;

	(void)state;
	define(1, "q", &heading, 10);
	batch_end_query(batch, 1, &error);
	fill(1, 11, 20, 1);
	define(2, "q", &heading, 30);
	batch_add_gap(batch, &(struct stored_gap){ 0, 28 * SECOND, 33 * SECOND, "away" }, &error);
	answer(2, 35, 36, 0, QUALITY_SHORT);
	answer(2, 39, 40, 0, QUALITY_EXACT);
	retain(0, 0);
	commit_at(41);
	tidy();

	struct history *history = history_open(STATE, "q", &ALL, &error);
	struct search_test test = { 0, value_integer(TYPE_INT, 15), value_integer(TYPE_INT, 15) };
	struct search search = { &(struct search_clause){ &test, 1 }, 1 };

	*told = *said = '\0';
	assert_true(history_span(history, &from, &to, &error) && from == 10 * SECOND && to == 40 * SECOND);
	assert_true(history_each_gap(history, &(struct gap_visitor){ tell_gap }, &error));
	history_narrow(history, &search, NULL);
	assert_true(history_play(history, &(struct sink){ tell_begin, sink_skip_row, sink_skip_end },
				 &(struct notices){ tell_notice }, &complete, &error));
	history_close(history);
	assert_string_equal(told, "20-33 15 36 ");
	for (int time = 5; time < 45; time++) {
		read_history("q", AT(time));
		assert_int_equal(complete, (time >= 10 && time < 20) || (time >= 33 && time < 41));
	}
}

static void flip(int file, off_t offset)
{
	uint8_t byte;

	assert_int_equal(pread(file, &byte, 1, offset), 1);
	byte ^= 0x10;
	assert_int_equal(pwrite(file, &byte, 1, offset), 1);
}

/* Whatever is flipped in the page that holds the blocks, nothing changes unreported. */
static void test_flipped_bytes(void **state)
{
	size_t confined = 0;

	(void)state;
	retain(2, 0);
	define(1, "q", &heading, 0);
	for (int end = 1; end <= 9; end++) {
		fill(1, end, end, 2);
		tidy();
	}
	assert_true(ask(COLD) == 2 && ask(HOT) == 3);
	store_close(store);
	store = NULL;

	off_t page = (ask("SELECT rootpage FROM sqlite_schema WHERE name = 'answers'") - 1) * 4096;
	int file = open(STATE "/store.db", O_RDWR);

	assert_int_equal(count_damage(), 0);
	for (off_t at = 0; at < 4096; at += at == 18 ? 3500 : 2) {
		flip(file, page + at);

		const char *ends = read_history("q", ALL);
		bool changed = strcmp(ends, series(1, 9)) != 0;

		assert_true(!changed || (strstr(said, "is damaged") && !complete && count_damage()));
		confined += changed && strlen(ends) >= strlen(series(1, 6));
		flip(file, page + at);
	}
	close(file);
	assert_true(confined > 150);
}

static void test_damage_does_not_stop_tiering(void **state)
{
	(void)state;
	retain(0, 0);
	define(1, "q", &heading, 0);
	fill(1, 1, 5, 1);
	ask("UPDATE answers SET block = x'20' WHERE id = 3");
	tidy();
	assert_true(ask(COLD) == 2 && ask(HOT) == 0);
	assert_string_equal(read_history("q", ALL), "1 2 4 5 ");
	assert_string_equal(
		said, "block 3 is damaged: answers from 1970-01-01T00:00:02Z to 1970-01-01T00:00:03Z cannot be read\n");
	assert_string_equal(read_history("q", BETWEEN(0, 2)), "1 2 ");
	assert_true(complete);
}

static int writes_left;

static ssize_t write_or_die(int file, const void *bytes, size_t count, off_t offset)
{
	if (!writes_left--) {
		(void)!pwrite(file, bytes, count / 2, offset);
		raise(SIGKILL);
	}
	return pwrite(file, bytes, count, offset);
}

/* Tiers a store, and expires its first 20 seconds. */
static void tidy_until_killed(int writes)
{
	sqlite3_vfs *system = sqlite3_vfs_find(NULL);

	store = store_open(STATE, &error);
	retain(5, 40);
	limit = 1 << 20;
	commit_at(60);
	writes_left = writes;
	system->xSetSystemCall(system, "pwrite", (sqlite3_syscall_ptr)(void (*)(void))write_or_die);
	system->xSetSystemCall(system, "pwrite64", (sqlite3_syscall_ptr)(void (*)(void))write_or_die);
	tidy();
	_exit(0);
}

static void test_killed_at_any_write(void **state)
{
	int status = SIGKILL, kills = -1;

	(void)state;
	for (int writes = 0; status; writes += 7, kills++) {
		define(1, "q", &heading, 0);
		fill(1, 1, 60, 800);
		store_close(store);

		pid_t child = fork();

		if (!child)
			tidy_until_killed(writes);
		assert_true(waitpid(child, &status, 0) == child && (!status || WTERMSIG(status) == SIGKILL));
		store = store_open(STATE, &error);

		int64_t expired = ask("SELECT expired FROM queries") / SECOND;

		assert_in_range(expired, !status, 20);
		assert_string_equal(read_history("q", ALL), series(expired + 1, 60));
		assert_int_equal(ask("SELECT sum(row_count) FROM answers"), (60 - expired) * 800);
		assert_int_equal(ask("SELECT sum(size + 100) - (SELECT size FROM holdings) FROM answers"), 0);
		assert_true(!count_damage() && (status || ask(COLD)));
		ask("DELETE FROM answers");
		ask("UPDATE queries SET expired = 0");
	}
	assert_true(kills >= 8);
}

static bool tell_time(struct sink *sink, const struct value *values, struct grade grade, struct error *failure)
{
	(void)sink, (void)grade, (void)failure;
	return values->type == TYPE_NULL ? tell(told, "- ") : tell(told, "%ld ", values->integer / SECOND);
}

static const char *read_rows(const char *name, struct history_range range)
{
	struct history *history = history_open(STATE, name, &range, &error);

	*told = *said = '\0';
	assert_non_null(history);
	assert_true(history_play(history, &(struct sink){ sink_skip_begin, tell_time, sink_skip_end },
				 &(struct notices){ tell_notice }, &complete, &error));
	history_close(history);
	return told;
}

/* One switch's rows, for the queries 1 and 2. `times` ends with 0, and has -1 for NULL. */
static void gather(int64_t start, int64_t end, enum quality quality, const int *times)
{
	struct recorder recorder;
	struct block *block;

	recorder_start(&recorder, 1, &budget);
	recorder.sink.begin(&recorder.sink, &(struct tick){ start * SECOND, end * SECOND, .quality = quality }, &error);
	for (; *times; times++) {
		struct value time = value_integer(*times < 0 ? TYPE_NULL : TYPE_TIME, *times * SECOND);

		recorder.sink.row(&recorder.sink, &time, GRADE(quality), &error);
	}
	recorder.sink.end(&recorder.sink, &error);
	assert_true(recorder_take(&recorder, &block, &error));
	assert_true(batch_add_answers(batch, 1, 1, block, &error) && batch_add_answers(batch, 2, 1, block, &error));
	block_release(block);
}

static void test_plain_rows_go_by_their_time(void **state)
{
	static const struct heading_column times[] = { { "ts", .type = TYPE_TIME }, { "other", .type = TYPE_TIME } };

	(void)state;
	define(1, "timed", &(struct heading){ times, 1, .streamed = true }, 0);
	define(2, "untimed", &(struct heading){ times + 1, 1, .streamed = true }, 0);
	gather(9, 10, QUALITY_EXACT, (const int[]){ 9, 35, 0 });           /* fed by a clock that is ahead */
	gather(10, 60, QUALITY_EXACT, (const int[]){ 10, 20, 30, -1, 0 }); /* the daemon was away */
	gather(10, 60, QUALITY_EXACT, (const int[]){ 40, 59, 0 });
	gather(5000, 5001, QUALITY_PARTIAL, (const int[]){ 5000, 0 });
	gather(9000, 9001, QUALITY_EXACT, (const int[]){ 25, -1, 9000, 0 }); /* fed late */
	commit_at(9001);
	for (int cold = 0; cold < 2; cold++) {
		assert_string_equal(read_rows("timed", BETWEEN(20, 40)), "35 20 30 - 25 ");
		assert_true(complete);
		assert_string_equal(read_rows("timed", BETWEEN(9, 10)), "9 ");
		assert_string_equal(read_rows("timed", (struct history_range){ 40 * SECOND + 7, .at = true }), "- 40 ");
		assert_string_equal(read_rows("timed", AT(70)), "");
		assert_holds(said, "no rows are stored");
		assert_string_equal(read_rows("timed", BETWEEN(60, 6000)), "5000 ");
		assert_false(complete);
		assert_string_equal(read_rows("untimed", BETWEEN(20, 40)), "10 20 30 - 40 59 ");
		assert_string_equal(read_rows("untimed", AT(9)), "9 35 ");
		assert_string_equal(read_rows("untimed", BETWEEN(60, 5000)), "");
		commit_at(100000);
		tidy();
		assert_int_equal(ask("SELECT count(*) FROM answers WHERE tier = 0"), 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_old_answers_go_cold),
		TEST(test_a_cold_block_raises_the_version),
		TEST(test_a_busy_query_goes_cold_sooner),
		TEST(test_reading_while_tiering),
		TEST(test_often_read_windows_stay_hot),
		TEST(test_clock_set_back),
		TEST(test_commit_during_a_merge),
		TEST(test_noise_pushes_out_only_itself),
		TEST(test_limits_of_a_name),
		TEST(test_span_and_gaps),
		TEST(test_flipped_bytes),
		TEST(test_damage_does_not_stop_tiering),
		TEST(test_killed_at_any_write),
		TEST(test_packing_keeps_to_its_memory),
		TEST(test_plain_rows_go_by_their_time),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
