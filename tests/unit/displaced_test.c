/* The store's files are removed or replaced while the daemon has them open. */
#include "tests/unit/salvage_fixture.h"

#include <glob.h>

static void expect_nothing_lost(void)
{
	struct outcome outcome = { 0 };

	for (int query = BUSY; query < QUERY_END; query++)
		check_history(query, &outcome);
	assert_true(!outcome.windows && !outcome.doubted);
	close_store();
	open_store();
	assert_string_equal(recovered(), whole_state);
	assert_string_equal(reported, "");
}

/* With a commit that is only in the log. */
static void start(void)
{
	restore_files();
	open_store();
	append(BUSY, 99, "only in the log");
	work();
	free(whole_state);
	whole_state = strdup(recovered());
}

static void remove_matches(const char *pattern)
{
	glob_t found;

	assert_false(glob(pattern, GLOB_BRACE, NULL, &found));
	for (size_t i = 0; i < found.gl_pathc; i++)
		assert_false(remove(found.gl_pathv[i]));
	globfree(&found);
}

static void test_removed_files_are_put_back(void **state)
{
	static const char *const patterns[] = { DATABASE,     LOG,          DATABASE "-shm", DATABASE "-{wal,shm}",
						DATABASE "*", STATE "{/*,}" };

	(void)state;
	stock(false);
	for (size_t i = 0; i < sizeof patterns / sizeof *patterns; i++) {
		start();
		remove_matches(patterns[i]);
		work();
		assert_holds(reported, "was removed or replaced");
		assert_holds(reported, "the store is back");
		assert_null(store_open(STATE, &error));
		assert_holds(error.message, "another pktqld");
		assert_true(access(DAMAGED, F_OK));
		expect_nothing_lost();
	}
}

static void test_small_files_are_made_again(void **state)
{
	static const char pattern[] = DATABASE "-{marks,queries,lock,reads,inodes}";

	(void)state;
	stock(false);
	start();
	remove_matches(pattern);
	work();

	glob_t found;

	assert_false(glob(pattern, GLOB_BRACE, NULL, &found));
	assert_int_equal(found.gl_pathc, 5);
	globfree(&found);
	assert_string_equal(reported, "");
}

static void test_a_file_put_in_its_place_is_kept(void **state)
{
	glob_t found;

	(void)state;
	stock(false);
	start();
	write_at(STATE "/older", files[0].bytes, files[0].size, 0);
	assert_false(rename(STATE "/older", DATABASE));
	work();
	assert_false(glob(DATABASE "-other-*", 0, NULL, &found));
	assert_holds(reported, found.gl_pathv[0]);

	struct file_copy kept = { .path = found.gl_pathv[0] };

	read_file(&kept);
	assert_true(kept.size == files[0].size && !memcmp(kept.bytes, files[0].bytes, kept.size));
	free(kept.bytes);
	globfree(&found);
	expect_nothing_lost();
}

static void test_an_older_copy_written_over_it_is_damage(void **state)
{
	(void)state;
	stock(false);
	start();
	answer(BUSY, END, END + 1, 1, QUALITY_EXACT);
	commit_at(END + 1, LAST_EVENT);
	ask("PRAGMA wal_checkpoint(TRUNCATE)");
	tidy();
	assert_false(truncate(DATABASE, 0));
	write_at(DATABASE, files[0].bytes, files[0].size, 0);
	assert_false(utimensat(AT_FDCWD, DATABASE, (struct timespec[2]){ 0 }, 0));
	work();
	assert_holds(reported, "kept as");
	assert_holds(reported, "query busy has lost its saved state");
}

/* Without its log the database is sound, and lacks the latest commits. */
static void test_a_reader_does_not_read_part_of_the_store(void **state)
{
	(void)state;
	stock(false);
	start();
	remove_matches(DATABASE "-{wal,shm}");
	assert_null(history_open(STATE, "busy", &ALL, &error));
	assert_true(error.store_damaged);
	assert_holds(error.message, "has lost a file");
}

static void test_a_follower_is_told_to_wait(void **state)
{
	int64_t next;

	(void)state;
	stock(false);
	assert_false(truncate(DATABASE, 0));
	assert_null(history_open_made(STATE, "busy", 0, &next, &error));
	assert_true(error.store_damaged);
	remove_matches(DATABASE "*");
	assert_null(history_open_made(STATE, "busy", 0, &next, &error));
	assert_true(error.store_damaged);
}

static void test_removal_before_a_salvage_keeps_the_queries(void **state)
{
	struct outcome outcome = { 0 };

	(void)state;
	stock(false);
	assert_false(truncate(DATABASE, 0));
	open_store();
	remove_matches(DATABASE);
	work();
	check_history(BUSY, &outcome);
	assert_true(outcome.windows > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_removed_files_are_put_back),
		TEST(test_small_files_are_made_again),
		TEST(test_a_file_put_in_its_place_is_kept),
		TEST(test_an_older_copy_written_over_it_is_damage),
		TEST(test_a_reader_does_not_read_part_of_the_store),
		TEST(test_a_follower_is_told_to_wait),
		TEST(test_removal_before_a_salvage_keeps_the_queries),
	};

	return cmocka_run_group_tests(tests, NULL, free_files);
}
