/* Whatever is damaged, the store goes on, keeps what can be read, and lacks nothing that it does not report. */
#include "tests/unit/salvage_fixture.h"

#include <glob.h>

/* A query's part of what `recovered` gave, for free(); or NULL. */
static char *state_of(const char *all, int query)
{
	char label[32];

	snprintf(label, sizeof label, "%s#%d ", names[query], query);

	const char *start = strstr(all, label), *next = start ? strchr(start + strlen(label), '#') : NULL;

	while (next && next[-1] != ' ')
		next--;
	return start ? strndup(start, next ? (size_t)(next - start) : strlen(start)) : NULL;
}

/* Each query is still registered, and its state is whole or holds the empty string that no daemon accepts. Returns how
 * many have lost theirs. */
static int check_state(const char *state)
{
	int lost = 0;

	assert_null(strstr(state, "ended#"));
	for (int query = BUSY; query < ENDED; query++) {
		char *now = state_of(state, query), *before = state_of(whole_state, query);

		if (!now || !before) {
			fail_msg("%s is gone: %.200s\n%s", names[query], state, reported);
		} else if (strcmp(now, before) != 0) {
			assert_holds(now, "= ");
			lost++;
		}
		free(now);
		free(before);
	}
	return lost;
}

static struct outcome check_store(void)
{
	struct outcome outcome = { .states = check_state(recovered()) };

	assert_true(marks.events == LAST_EVENT && last_id == ENDED);
	assert_int_equal(ask("SELECT last_block FROM marks"), last_block);
	assert_int_equal(count_damage(), 0);
	for (int query = BUSY; query < QUERY_END; query++)
		check_history(query, &outcome);
	return outcome;
}

/* What the daemon started from is what the salvaged store holds, and all losses were said. */
static struct outcome start_and_check(void)
{
	open_store();

	char *started = strdup(recovered());

	assert_true(marks.events == LAST_EVENT && last_id == ENDED);
	assert_true(marks.generation == GENERATION && marks.sequence == END && marks.time == END * SECOND);
	work();
	assert_string_equal(recovered(), started);
	free(started);

	struct outcome outcome = check_store();

	if (outcome.windows)
		assert_holds(reported, "may have lost answers");
	if (outcome.states)
		assert_holds(reported, "has lost its saved state");
	assert_int_equal(!access(DAMAGED, F_OK), *reported != '\0');
	return outcome;
}

static void spoil(const char *path, size_t offset, size_t count, bool with_noise)
{
	uint8_t bytes[PAGE] = { 0 };

	for (size_t i = 0; with_noise && i < count; i++)
		bytes[i] = (uint8_t)random();
	write_at(path, bytes, count, offset);
}

/* Damage within a string of state is for the daemon to notice, by the string's own checksum. */
static bool *find_state_overflow(void)
{
	bool *overflow = calloc(files->size / PAGE + 1, sizeof *overflow);
	char sql[128];

	restore_files();
	for (int64_t page = 0;; overflow[page - 1] = true) {
		snprintf(sql, sizeof sql,
			 "SELECT min(pageno) FROM dbstat WHERE name = 'pieces' AND pagetype = 'overflow' AND pageno > "
			 "%ld",
			 page);
		page = ask(sql);
		if (!page)
			return overflow;
	}
}

static int64_t count_blocks_on(size_t page)
{
	char sql[160];

	snprintf(sql, sizeof sql,
		 "SELECT max(ncell, 1) FROM dbstat WHERE name = 'answers' AND pagetype != 'internal' AND pageno = %zu",
		 page + 1);
	return ask(sql);
}

/* Only the blocks that lay on the page are lost. */
static void test_each_page(void **state)
{
	int harmless = 0, costly = 0, stateless = 0;

	(void)state;
	stock(false);
	srandom(1);

	bool *skipped = find_state_overflow();

	for (size_t page = 0; page < files->size / PAGE; page++) {
		for (int with_noise = 0; with_noise < 2 && !skipped[page]; with_noise++) {
			restore_files();

			int64_t blocks = ask(BLOCKS), held = count_blocks_on(page);

			spoil(DATABASE, page * PAGE, PAGE, with_noise);

			struct outcome outcome = start_and_check();

			assert_in_range(ask(BLOCKS), blocks - held, blocks);
			harmless += *reported && !outcome.windows && !outcome.states;
			costly += outcome.windows > 0;
			stateless += outcome.states > 0;
			if (page < 13) /* the first, the pointer map, and the roots */
				assert_true(*reported && !outcome.windows && !outcome.states &&
					    (!outcome.doubted || page == GAPS_PAGE));
		}
	}
	free(skipped);
	assert_true(harmless >= 26 && costly >= 20 && stateless >= 4);
}

static void test_several_pages_and_sectors(void **state)
{
	(void)state;
	stock(false);
	srandom(2);

	bool *skipped = find_state_overflow();

	for (int round = 0; round < 60; round++) {
		restore_files();
		for (int count = 1 + round / 2; count--;) {
			size_t page = (size_t)random() % (files->size / PAGE);

			if (!skipped[page])
				spoil(DATABASE, page * PAGE, round % 2 ? PAGE : 512, random() % 2);
		}
		start_and_check();
	}
	free(skipped);
}

static bool pass_query(struct store_reader *reader, const struct stored_query *query, struct error *failure)
{
	(void)reader, (void)query, (void)failure;
	return true;
}

/* Not all such damage can be noticed, as some tables have no checksums. None may keep the store from working. */
static void test_random_bytes(void **state)
{
	(void)state;
	stock(false);
	srandom(4);

	struct store_reader nobody = { .query = pass_query, .piece = tell_piece };

	for (int round = 0; round < 100; round++) {
		restore_files();
		*told = 0;
		spoil(DATABASE, 0, PAGE, false);
		for (int count = 0; count < 40; count++) {
			size_t page = (size_t)random() % (count < 3 ? 13 : files->size / PAGE);

			spoil(DATABASE, page * PAGE + (size_t)random() % (count % 2 ? 24 : PAGE), 1, true);
		}
		open_store();
		assert_true(store_recover(store, &marks, &last_id, &nobody, &error));
		work();
		assert_int_equal(count_damage(), 0);
	}
}

static void test_truncation(void **state)
{
	(void)state;
	stock(false);
	for (size_t pages = 0; pages < files->size / PAGE; pages += 1 + pages / 8) {
		restore_files();
		assert_false(truncate(DATABASE, (off_t)(pages * PAGE + pages % 2)));
		start_and_check();
	}
}

static void test_the_damaged_file_is_kept_but_only_the_last_two(void **state)
{
	struct file_copy damaged = { .path = DATABASE }, kept = { .path = DAMAGED };
	glob_t found;

	(void)state;
	stock(false);
	for (size_t page = 0; page < 4; page++) {
		spoil(DATABASE, page * PAGE, PAGE, true);
		read_file(&damaged);
		start_and_check();
		close_store();
		read_file(&kept);
		assert_true(kept.size == damaged.size && !memcmp(kept.bytes, damaged.bytes, kept.size));
	}
	assert_false(glob(DATABASE "*", 0, NULL, &found));
	*said = '\0';
	for (size_t i = 0; i < found.gl_pathc; i++)
		assert_true(tell(said, "%s ", found.gl_pathv[i] + strlen(DATABASE)));
	assert_string_equal(
		said, " -damaged -damaged-older -damaged-older-wal -damaged-wal -lock -marks -queries -shm -wal ");
	globfree(&found);
	free(damaged.bytes);
	free(kept.bytes);
}

/* The commits up to the damage are whole. The daemon makes a gap of the time after the marks that it is given. */
static void test_damaged_log(void **state)
{
	int earlier = 0;

	(void)state;
	stock(true);
	assert_true(files[1].size > (size_t)50 * PAGE);
	for (size_t offset = 0, round = 0; offset < files[1].size; offset += (size_t)11 * PAGE, round++) {
		struct outcome outcome = { 0 };

		restore_files();
		if (round % 2)
			assert_false(truncate(LOG, (off_t)offset));
		else
			spoil(LOG, offset, PAGE, false);
		open_store();
		recovered();

		int last = (int)(marks.time / SECOND);

		assert_true(marks.generation && marks.events == LAST_EVENT && last_id == ENDED);
		assert_true(strstr(told, "busy#1") && !strstr(told, "ended#"));
		batch_add_gap(batch,
			      &(struct stored_gap){ .from = marks.time, .to = END * SECOND, .reason = "the daemon's" },
			      &error);
		for (int query = BUSY; query < ENDED; query++)
			answer(query, END, END + 1, 0, QUALITY_EXACT);
		work();
		assert_int_equal(ask("SELECT last_block FROM marks"), last_block);
		for (int query = BUSY; query < QUERY_END; query++)
			check_history(query, &outcome);
		assert_true(last == END || *reported);
		assert_true(round % 2 || last == END || !access(DAMAGED "-wal", F_OK));
		earlier += last < END && outcome.windows <= 3 * (END - last);
	}
	assert_true(earlier > 2);
}

/* What the log holds is read too, and hides the file's older pages. */
static void test_damage_under_a_log(void **state)
{
	(void)state;
	limit = 8 << 20;
	stock(true);
	for (size_t page = 0; page < 13; page++) {
		restore_files();
		spoil(DATABASE, page * PAGE, PAGE, false);
		assert_int_equal(start_and_check().windows, 0);
	}
}

static void test_damage_while_running(void **state)
{
	(void)state;
	stock(false);
	srandom(3);

	bool *skipped = find_state_overflow();

	for (size_t page = 0; page <= files->size / PAGE; page += page < 13 ? 1 : 3) {
		restore_files();
		assert_false(utimensat(AT_FDCWD, DATABASE, (struct timespec[2]){ 0 }, 0));
		open_store();
		work();
		if (!skipped[page] && page < files->size / PAGE)
			spoil(DATABASE, page * PAGE, PAGE, true);
		commit_at(END + 10, LAST_EVENT);
		work();
		check_store();
	}
	free(skipped);
	assert_false(truncate(DATABASE, 0));
	work();
	assert_int_equal(check_store().states, 3);
}

/* A failing disk changes no time of the file's. */
static void test_a_reader_reports_damage(void **state)
{
	struct stat status;

	(void)state;
	stock(false);

	size_t page = (size_t)ask("SELECT rootpage FROM sqlite_schema WHERE name = 'answers_by_time'") - 1;

	open_store();
	work();
	assert_false(stat(DATABASE, &status));
	spoil(DATABASE, page * PAGE, PAGE, false);
	assert_false(utimensat(AT_FDCWD, DATABASE, (struct timespec[]){ status.st_atim, status.st_mtim }, 0));
	commit_at(END + 10, LAST_EVENT);
	work();
	assert_string_equal(reported, "");
	assert_holds(read_history("busy", ALL), "it is damaged; pktqld salvages it");
	assert_true(error.store_damaged);
	tidy();
	work();
	assert_holds(reported, "nothing was lost");
	assert_int_equal(check_store().windows, 0);
}

static void test_kill_during_salvage(void **state)
{
	int call = 0;

	(void)state;
	stock(false);
	open_store();
	append(BUSY, 99, "only in the log");
	work();
	free(whole_state);
	whole_state = strdup(recovered());
	save_files();

	struct file_copy kept = { .path = DAMAGED "-wal" };

	for (bool killed = true; killed; call++) {
		restore_files();
		spoil(DATABASE, (size_t)3 * PAGE, PAGE, false);
		killed = is_killed_at(call, work);
		open_store();
		work();

		struct outcome outcome = check_store();

		assert_true(!outcome.windows && !outcome.states);
		read_file(&kept);
		assert_true(kept.size == files[1].size && !memcmp(kept.bytes, files[1].bytes, kept.size));
	}
	free(kept.bytes);
	assert_true(call > 10);
}

static void test_a_newer_store_is_not_damage(void **state)
{
	(void)state;
	stock(false);
	ask("PRAGMA user_version = 4");
	spoil(DATABASE, 100, PAGE - 100, false);
	assert_null(store = store_open(STATE, &error));
	assert_holds(error.message, "from a newer pktql");
	assert_true(access(DAMAGED, F_OK));
}

static void test_a_removed_store_is_not_damage(void **state)
{
	(void)state;
	stock(true);
	restore_files();
	assert_false(unlink(DATABASE));
	open_store();
	work();
	assert_string_equal(recovered(), "");
	assert_string_equal(reported, "");
}

/* As in a store that the first release wrote. The events' ids are then found in the alerts' answers. */
static void test_marks_lost_with_no_copy(void **state)
{
	static const struct heading_column event_columns[] = { { .name = "id", .type = TYPE_INT },
							       { .name = "alert", .type = TYPE_TEXT },
							       { .name = "state", .type = TYPE_TEXT },
							       { .name = "ts", .type = TYPE_TIME } };
	struct value event[] = { value_integer(TYPE_INT, 41), value_string("a"), value_string("firing"),
				 value_integer(TYPE_TIME, 1) };
	struct recorder recorder;
	struct block *block;

	(void)state;
	define(5, "a", &(struct heading){ .columns = event_columns, .count = 4, .streamed = true, .events = true }, 0);
	append(5, 1, "state");
	recorder_start(&recorder, 4, &budget);
	recorder.sink.begin(&recorder.sink, &(struct tick){ .end = SECOND }, &error);
	recorder.sink.row(&recorder.sink, event, GRADE(QUALITY_EXACT), &error);
	recorder.sink.end(&recorder.sink, &error);
	assert_true(recorder_take(&recorder, &block, &error) && batch_add_answers(batch, 5, 9, block, &error));
	block_release(block);
	commit_at(9, 41);
	close_store();
	assert_false(unlink(DATABASE "-marks") || unlink(DATABASE "-queries"));
	spoil(DATABASE, (size_t)2 * PAGE, PAGE, false);
	open_store();
	for (int round = 0; round < 2; round++) {
		assert_null(strstr(recovered(), "state"));
		assert_true(marks.events == 41 && marks.sequence == 9 && last_id == 5);
		assert_true(marks.generation && marks.generation != GENERATION);
		work();
	}
	assert_int_equal(ask("SELECT last_block FROM marks"), 1);
	assert_string_equal(read_history("a", ALL), "1 ");
	assert_false(complete);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_each_page),
		TEST(test_several_pages_and_sectors),
		TEST(test_random_bytes),
		TEST(test_truncation),
		TEST(test_the_damaged_file_is_kept_but_only_the_last_two),
		TEST(test_damaged_log),
		TEST(test_damage_under_a_log),
		TEST(test_damage_while_running),
		TEST(test_a_reader_reports_damage),
		TEST(test_kill_during_salvage),
		TEST(test_a_newer_store_is_not_damage),
		TEST(test_a_removed_store_is_not_damage),
		TEST(test_marks_lost_with_no_copy),
	};

	return cmocka_run_group_tests(tests, NULL, free_files);
}
