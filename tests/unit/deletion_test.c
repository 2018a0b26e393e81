/* Deleting a history removes its bytes from every file, and nothing else, even if it is killed. */
#include "tests/unit/salvage_fixture.h"

static const char *sought;

static int holds_sought(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	struct file_copy copy = { .path = path };

	(void)kind, (void)place;
	if (!S_ISREG(status->st_mode))
		return 0;
	read_file(&copy);

	bool found = memmem(copy.bytes, copy.size, sought, strlen(sought));

	free(copy.bytes);
	return found;
}

static bool any_file_holds(const char *text)
{
	sought = text;
	return nftw(STATE, holds_sought, 4, FTW_PHYS);
}

static void delete_secret(void)
{
	assert_true(store_delete(store, "A_SECRET", &error));
}

static void test_deletion(void **state)
{
	struct outcome outcome = { 0 };

	(void)state;
	stock(false);
	open_store();
	assert_false(store_delete(store, "larg", &error));
	assert_holds(error.message, "did you mean large?");
	assert_true(store_delete(store, "large", &error));
	assert_string_equal(read_history("large", ALL), "");
	assert_holds(said, "up to 1970-01-01T00:05:00Z have expired or been deleted");
	assert_false(complete);
	work();
	assert_true(size < files->size);
	assert_string_equal(recovered(), whole_state);
	for (int query = BUSY; query < QUERY_END; query++)
		if (query != LARGE)
			check_history(query, &outcome);
	assert_true(!outcome.windows && !outcome.doubted && !*reported && access(DAMAGED, F_OK));
	answer(LARGE, END, END + 1, 1, QUALITY_EXACT);
	assert_true(commit());
	assert_string_equal(read_history("large", BETWEEN(END, END + 1)), "301 ");
	assert_int_equal(ask("SELECT max(id) FROM answers"), last_block + 1);
}

/* A removed query's name stands for its bytes here. */
static void test_kill_during_deletion(void **state)
{
	int call = 0;

	(void)state;
	stock(false);
	open_store();
	define(QUERY_END, "a_secret", &heading, 0);
	answer(QUERY_END, 0, 1, 1, QUALITY_EXACT);
	batch_end_query(batch, QUERY_END, &error);
	work();
	close_store();
	save_files();
	for (bool killed = true; killed; call++) {
		struct outcome outcome = { 0 };

		restore_files();
		assert_true(any_file_holds("a_secret"));
		killed = is_killed_at(call, delete_secret);
		open_store();
		work();
		if (!strcmp(read_history("a_secret", ALL), "1 "))
			delete_secret();
		for (int query = BUSY; query < QUERY_END; query++)
			check_history(query, &outcome);
		close_store();
		assert_true(!outcome.windows && !*reported && !any_file_holds("a_secret"));
	}
	assert_true(call > 10);
}

enum { DAEMON_USER = 65534 };

static int give_to_daemon(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status, (void)kind, (void)place;
	return chown(path, DAEMON_USER, DAEMON_USER);
}

static int is_anothers(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)path, (void)kind, (void)place;
	return status->st_uid != DAEMON_USER;
}

static void test_root_leaves_the_files_to_the_daemon(void **state)
{
	(void)state;
	if (geteuid())
		skip();
	stock(false);
	assert_false(nftw(STATE, give_to_daemon, 4, FTW_PHYS));
	open_store();
	assert_true(store_delete(store, "busy", &error));
	close_store();
	assert_false(nftw(STATE, is_anothers, 4, FTW_PHYS));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_deletion),
		TEST(test_kill_during_deletion),
		TEST(test_root_leaves_the_files_to_the_daemon),
	};

	return cmocka_run_group_tests(tests, NULL, free_files);
}
