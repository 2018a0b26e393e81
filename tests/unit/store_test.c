/* The store, as the daemon writes and recovers it and as history reads it. */
#include "tests/unit/store_fixture.h"

#include <fcntl.h>
#include <grp.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/wait.h>

enum { NOBODY = 65534, GROUP = 64999 };

static void test_recovery(void **state)
{
	struct marks written = { UINT64_MAX, 2, 3, UINT64_MAX - 4, 5, 6, 7, 8 };

	(void)state;
	assert_string_equal(recovered(), "");
	assert_int_equal(marks.generation, 0);
	define(2, "b", &heading, 0);
	define(1, "a", &heading, 0);
	define(7, "gone", &heading, 0);
	append(1, INT64_MAX, "last");
	append(1, 5, "old");
	append(1, -1, "x");
	append(7, 1, "lost");
	batch_set_marks(batch, &written);
	assert_true(commit());
	append(1, 5, "undone");
	batch_drop_piece(batch, 1, 5, &error);
	append(1, 5, "new");
	append(1, -1, "");
	append(2, 5, "y");
	batch_end_query(batch, 7, &error);
	assert_true(commit());
	store_close(store);
	store = store_open(STATE, &error);
	assert_string_equal(recovered(), "a#1 -1=x -1= 5=new 9223372036854775807=last b#2 5=y ");
	assert_memory_equal(&marks, &written, sizeof marks);
	assert_int_equal(last_id, 7);
	assert_int_equal(ask("SELECT count(*) FROM queries"), 2);
	assert_int_equal(ask("SELECT count(*) FROM pieces WHERE query = 7"), 0);
	assert_int_equal(ask("SELECT journal_mode = 'wal' FROM pragma_journal_mode"), 1);
}

static void test_refusals(void **state)
{
	(void)state;
	assert_null(store_open(STATE, &error));
	assert_holds(error.message, "another pktqld");
	define(1, "talkers", &heading, 0);
	assert_true(commit());
	assert_holds(read_history("takers", ALL), "did you mean talkers?");
	assert_int_equal(error.kind, ERROR_USAGE);
	store_close(store);
	ask("PRAGMA user_version = 1");
	assert_null(store_open(STATE, &error));
	assert_holds(error.message, "format version 1, from before the first release");
	ask("PRAGMA user_version = 4");
	assert_null(store = store_open(STATE, &error));
	assert_holds(error.message, "format version 4, from a newer pktql");
	assert_holds(read_history("talkers", ALL), "newer pktql");
	ask("PRAGMA application_id = 1");
	assert_null(store_open(STATE, &error));
	assert_holds(error.message, "not a store");
}

static void test_ranges(void **state)
{
	(void)state;
	define(1, "tumbling", &heading, 0);
	define(2, "sliding", &heading, 0);
	define(3, "ever", &heading, 0);
	for (int end = 40; end <= 70; end += 10) {
		answer(1, end - 10, end, end != 60, QUALITY_EXACT);
		answer(2, end - 30, end, 1, QUALITY_EXACT);
		answer(3, NO_START, end, 1, QUALITY_SHORT);
	}
	assert_true(commit());
	assert_string_equal(read_history("TUMBLING", ALL), "40 50 70 ");
	assert_true(complete && !*said);
	assert_string_equal(read_history("tumbling", AT(40)), "50 ");
	assert_string_equal(read_history("tumbling", AT(39)), "40 ");
	assert_string_equal(read_history("tumbling", AT(55)), "");
	assert_holds(said, "no rows are stored for 1970-01-01T00:00:55Z");
	assert_string_equal(read_history("tumbling", BETWEEN(40, 60)), "50 ");
	assert_string_equal(read_history("tumbling", BETWEEN(39, 61)), "40 50 70 ");
	assert_string_equal(read_history("sliding", AT(45)), "50 ");
	assert_string_equal(read_history("sliding", AT(9)), "");
	assert_string_equal(read_history("sliding", BETWEEN(0, 30)), "40 50 ");
	assert_string_equal(read_history("ever", AT(50)), "60 ");
	assert_string_equal(read_history("ever", BETWEEN(40, 60)), "50 60 ");
	assert_true(complete);
}

static void test_definitions(void **state)
{
	(void)state;
	for (int id = 1; id <= 4; id++) {
		define(id, "q", id % 2 ? &heading : &renamed, id * 10);
		if (id < 4) {
			answer(id, NO_START, id * 10 + 5, 1, QUALITY_EXACT);
			batch_end_query(batch, id, &error);
		}
	}
	assert_true(commit());
	assert_string_equal(read_history("q", ALL), "15 35 ");
	assert_holds(said, "from 1970-01-01T00:00:20Z has other columns");
	assert_false(complete);
	assert_string_equal(read_history("q", BETWEEN(0, 30)), "25 ");
	assert_string_equal(read_history("q", AT(12)), "15 ");
	assert_string_equal(said, "");
}

static void test_what_is_missing(void **state)
{
	(void)state;
	define(1, "q", &heading, 10);
	batch_add_gap(batch, &(struct stored_gap){ 0, 1 * SECOND, 5 * SECOND, "before its time" }, &error);
	batch_add_gap(batch, &(struct stored_gap){ 2, 10 * SECOND, 90 * SECOND, "of another" }, &error);
	answer(1, 10, 11, 0, QUALITY_SHORT);
	answer(1, 11, 12, 0, QUALITY_PARTIAL);
	answer(1, 12, 13, 0, QUALITY_PARTIAL);
	answer(1, 13, 14, 1, QUALITY_PARTIAL);
	for (int time = 20; time < 24; time++) {
		batch_add_gap(batch, &(struct stored_gap){ 0, time * SECOND, (time + 1) * SECOND, "away" }, &error);
		assert_true(time % 2 == 0 || commit());
	}
	assert_string_equal(read_history("q", ALL), "14 ");
	assert_string_equal(said, "the window that ends at 1970-01-01T00:00:11Z is short, and may have had rows\n"
				  "2 windows that end from 1970-01-01T00:00:12Z to 1970-01-01T00:00:13Z are partial, "
				  "and may have had rows\n"
				  "gap: answers from 1970-01-01T00:00:20Z to 1970-01-01T00:00:24Z are missing: away\n");
	for (int time = 10; time < 26; time++) {
		read_history("q", AT(time));
		assert_int_equal(!complete, (time >= 11 && time < 14) || (time >= 20 && time < 24));
	}
}

static void test_answer_room(void **state)
{
	(void)state;
	batch_free(batch);
	batch = batch_new(1000, &error);
	define(1, "q", &heading, 0);
	for (int end = 2; end <= 10; end += 2)
		answer(1, end - 1, end, end == 6 ? 1 : 1000, QUALITY_EXACT);
	assert_true(commit());
	assert_string_equal(read_history("q", ALL), "2 6 ");
	assert_holds(said, "00:00:03Z to 1970-01-01T00:00:04Z");
	assert_holds(said, "00:00:07Z to 1970-01-01T00:00:10Z");
}

static size_t size_on_disk(void)
{
	struct stat database, log, index;

	assert_false(stat(STATE "/store.db", &database) | stat(STATE "/store.db-wal", &log) |
		     stat(STATE "/store.db-shm", &index));
	return (size_t)(database.st_size + log.st_size + index.st_size);
}

static void test_size_limit(void **state)
{
	(void)state;
	define(1, "q", &heading, 0);
	define(2, "ended", &heading, 0);
	append(1, 1, "state");
	answer(2, 0, 1, 1, QUALITY_EXACT);
	batch_end_query(batch, 2, &error);
	batch_add_gap(batch, &(struct stored_gap){ 0, 0, SECOND, "old" }, &error);
	for (int end = 2; end <= 1500; end++) {
		limit = end < 1400 ? 2 << 20 : 512 << 10;
		answer(1, end - 1, end, end % 100 ? end % 7 * 300 + 1 : 40000, QUALITY_EXACT);
		assert_true(commit());
		assert_int_equal(size, size_on_disk());
		assert_in_range(size, end < 1000 ? 0 : limit / 2, limit);
	}

	int64_t oldest = ask("SELECT min(last_end) FROM answers WHERE query = 1") / SECOND;

	assert_int_equal(ask("SELECT count(*) FROM answers WHERE query = 1"), 1500 - oldest + 1);
	assert_string_equal(recovered(), "q#1 1=state ");
	assert_string_equal(read_history("ended", ALL), "1 ");
	read_history("q", AT(oldest - 1));
	assert_true(complete && *told);
	read_history("q", AT(oldest - 2));
	assert_true(!complete && !*told && strstr(said, "have expired"));

	limit = 1;
	assert_true(commit());
	assert_int_equal(ask("SELECT count(*) FROM answers"), 0);
	assert_int_equal(ask("SELECT count(*) FROM gaps"), 0);
	assert_holds(read_history("ended", ALL), "no query named");
	assert_string_equal(recovered(), "q#1 1=state ");
}

/* Strings of these sizes waste the least and the most of their pages. */
static void test_state_leaves_history_its_share(void **state)
{
	static const uint8_t string[256 << 10];
	static const size_t sizes[] = { sizeof string, 2100 };
	int end = 1;

	(void)state;
	limit = 2 << 20;
	define(1, "small", &heading, 0);
	define(2, "large", &heading, 0);
	define(3, "flooded", &heading, 0);
	answer(1, 0, 1, 1, QUALITY_EXACT);
	answer(3, 0, 1, 1, QUALITY_EXACT);
	for (size_t i = 0; i < 2; i++) {
		for (size_t added = 0; added < 4 * limit; added += sizes[i])
			assert_true(batch_append_piece(batch, 3, 1, string, sizes[i], &error));
		for (int last = end + 100; end < last; end++) {
			answer(2, end - 1, end, 10000, QUALITY_EXACT);
			assert_true(commit());
		}
		assert_string_equal(read_history("small", ALL), "1 ");
		assert_string_equal(read_history("flooded", ALL), "1 ");
		assert_in_range(ask("SELECT sum(size) FROM answers WHERE query = 2"), limit * 2 / 3, limit);
		assert_in_range(size, 4 * limit,
				limit + (size_t)ask("SELECT sum(pgsize) FROM dbstat WHERE name LIKE 'pieces%'"));
		assert_true(batch_drop_piece(batch, 3, 1, &error));
		assert_true(commit());
		assert_in_range(size, limit / 2, limit);
	}
}

static void test_expiry_outlives_a_definition(void **state)
{
	(void)state;
	define(1, "q", &heading, 0);
	answer(1, 0, 1, 1, QUALITY_EXACT);
	batch_end_query(batch, 1, &error);
	define(2, "Q", &heading, 2);
	limit = 1;
	assert_true(commit());
	assert_int_equal(ask("SELECT count(*) FROM queries"), 1);
	read_history("q", ALL);
	assert_holds(said, "up to 1970-01-01T00:00:01Z have expired");
}

/* `choke` makes writes fail, or work again. Meanwhile panes and queries come and go. */
static void live_through(void (*choke)(bool), const char *cause)
{
	define(1, "q", &heading, 0);
	append(1, 0, "kept");
	append(1, 1, "dropped");
	answer(1, 0, 1, 1, QUALITY_EXACT);
	assert_true(commit());
	store_close(store); /* empties the log, so that any commit needs room */
	store = store_open(STATE, &error);

	size_t most = 0;
	int failures = 0;

	choke(true);
	append(1, 0, "more");
	for (int end = 2; end <= 300; end++) {
		batch_set_marks(batch, &(struct marks){ .sequence = (uint64_t)end });
		answer(1, NO_START, end, 5000, QUALITY_EXACT);
		batch_drop_pieces(batch, 1, 1, end - 1, &error);
		append(1, end, "pane");
		define(end, "brief", &heading, end);
		answer(end, end - 1, end, 1, QUALITY_EXACT);
		if (end > 2)
			batch_end_query(batch, end - 1, &error);
		failures += !commit() && strstr(error.message, cause);

		size_t held = batch->added.size + batch->ended.size + batch->gaps.size + batch->pieces.size +
			      batch->dropped.size;

		most = held > most ? held : most;
	}
	choke(false);
	assert_holds(error.message, cause);
	assert_int_equal(failures, 299);
	assert_in_range(most, 1, 1000);
	assert_int_equal(budget.used, 0);
	assert_string_equal(recovered(), "q#1 0=kept 1=dropped ");

	answer(1, NO_START, 301, 1, QUALITY_EXACT);
	assert_true(commit());
	assert_string_equal(recovered(), "q#1 0=kept 0=more 300=pane brief#300 ");
	assert_true(marks.sequence == 300 && last_id == 300);
	assert_string_equal(read_history("q", ALL), "1 301 ");
	assert_string_equal(said,
			    "gap: answers from 1970-01-01T00:00:02Z to 1970-01-01T00:05:00Z are missing: no room\n");
}

static sqlite3 *lock_store(void)
{
	sqlite3 *other;

	sqlite3_open(STATE "/store.db", &other);
	assert_int_equal(sqlite3_exec(other, "BEGIN IMMEDIATE", NULL, NULL, NULL), SQLITE_OK);
	return other;
}

/* The daemon gathers the next batch while one waits for the lock. */
static void test_answers_outlast_a_lock(void **state)
{
	sqlite3 *other = lock_store();
	struct batch *waiting = batch;

	(void)state;
	define(1, "q", &heading, 0);
	answer(1, 0, 1, 200, QUALITY_EXACT);
	define(2, "brief", &heading, 0);
	answer(2, 0, 1, 1, QUALITY_EXACT);
	batch_end_query(batch, 2, &error);
	define(3, "silent", &heading, 0);
	batch_end_query(batch, 3, &error);
	assert_false(store_commit(store, waiting, limit, &size, &error));
	assert_holds(error.message, "another program has locked it");

	/* A row takes three bytes, so there is room for three such answers in all. */
	batch = batch_new(2400, &error);
	for (int end = 2; end <= 4; end++)
		answer(1, end - 1, end, 200, QUALITY_EXACT);
	assert_true(batch_inherit(batch, waiting, "locked", &error));
	sqlite3_close(other);
	assert_true(commit());
	assert_int_equal(budget.used, 0);
	assert_string_equal(read_history("q", ALL), "1 2 3 ");
	assert_string_equal(said,
			    "gap: answers from 1970-01-01T00:00:03Z to 1970-01-01T00:00:04Z are missing: locked\n");
	assert_string_equal(read_history("brief", ALL), "1 ");
	assert_string_equal(recovered(), "q#1 ");
}

static void limit_files(bool on)
{
	struct rlimit files;

	getrlimit(RLIMIT_FSIZE, &files);
	files.rlim_cur = on ? 8192 : files.rlim_max;
	signal(SIGXFSZ, SIG_IGN);
	setrlimit(RLIMIT_FSIZE, &files);
}

static void test_file_size_limit(void **state)
{
	(void)state;
	live_through(limit_files, "File too large");
}

static void fill_disk(bool on)
{
	FILE *file = fopen("deep/filler", "w");

	while (on && fprintf(file, "%4096s", "") > 0)
		continue;
	fclose(file);
}

static void need_own_mounts(void)
{
	if (unshare(CLONE_NEWNS))
		skip();
	assert_false(mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL));
}

static void test_full_disk(void **state)
{
	(void)state;
	need_own_mounts();
	store_close(store);
	assert_false(mount("tmpfs", "deep", "tmpfs", 0, "size=1m"));
	store = store_open(STATE, &error);
	live_through(fill_disk, "the disk is full");
	assert_false(umount2("deep", MNT_DETACH));
}

/* The child opens the store while its parent may have it
 * open, which SQLite allows only after an exec. */
static pid_t start_reader(gid_t group)
{
	pid_t child = fork();

	if (!child) {
		execl("/proc/self/exe", "store_test", group == GROUP ? "member" : "stranger", NULL);
		_exit(100);
	}
	return child;
}

/* 0 if the reader saw the answer, or else the error's kind. */
static int await_reader(pid_t child)
{
	int status;

	waitpid(child, &status, 0);
	return WEXITSTATUS(status);
}

/* As a reader finds the log's index while the daemon starts, or is in the middle of updating it. Only a writer can mend
 * it. The descriptor stays open, as closing it would drop SQLite's locks. */
static void check_unfinished_index(void)
{
	int index = open(STATE "/store.db-shm", O_WRONLY | O_CLOEXEC);

	assert_int_equal(write(index, (char[48]){ 0 }, 48), 48);

	pid_t reader = start_reader(GROUP);

	usleep(200000);
	assert_true(commit());
	assert_int_equal(await_reader(reader), 0);
}

static int be_reader(gid_t group)
{
	if (setgroups(0, NULL) || setgid(group) || setuid(NOBODY))
		return 100;
	return strcmp(read_history("q", ALL), "1 ") ? (int)error.kind + 10 : 0;
}

static void test_permissions(void **state)
{
	FILE *groups = fopen("group", "w");

	fprintf(groups, "pktql:x:%d:\n", GROUP);
	fclose(groups);
	need_own_mounts();
	assert_false(chmod(*state, 0755) | chmod("deep", 0755) | mount("group", "/etc/group", NULL, MS_BIND, NULL));
	store_close(store);
	store = store_open(STATE, &error);
	assert_false(umount("/etc/group"));
	define(1, "q", &heading, 0);
	answer(1, 0, 1, 1, QUALITY_EXACT);
	assert_true(commit());
	check_unfinished_index();
	for (int round = 0; round < 3; round++) {
		assert_int_equal(await_reader(start_reader(GROUP)), 0);
		assert_int_equal(await_reader(start_reader(NOBODY)), ERROR_UNAVAILABLE + 10);
		store_close(store);
		store = NULL;
		assert_string_equal(read_history("q", ALL), "1 "); /* root's reading must not spoil theirs */
	}
}

static void test_shared_folder_keeps_its_mode(void **state)
{
	struct stat status;

	assert_false(stat(STATE, &status));
	assert_int_equal(status.st_mode & 027, 0);
	assert_false(chmod(*state, 0755));
	store_close(store);
	assert_non_null(store = store_open(".", &error));
	assert_false(stat(".", &status));
	assert_int_equal(status.st_mode & ACCESSPERMS, 0755);
	assert_false(stat("store.db-wal", &status));
	assert_int_equal(status.st_mode & 027, 0);
}

static void test_writer(void **state)
{
	struct writer *writer = writer_open(store, &error);
	struct pollfd ended = { writer_descriptor(writer), .events = POLLIN };

	(void)state;
	define(1, "q", &heading, 0);
	append(1, 1, "x");
	writer_submit(writer, batch, limit);
	assert_int_equal(poll(&ended, 1, -1), 1);
	assert_true(writer_collect(writer, &size, &error));
	assert_int_equal(size, size_on_disk());
	assert_int_equal(poll(&ended, 1, 0), 0);
	writer_submit(writer, batch, limit);
	writer_close(writer);
	assert_string_equal(recovered(), "q#1 1=x 1=x ");
}

int main(int argc, char **argv)
{
	const struct CMUnitTest tests[] = {
		TEST(test_recovery),
		TEST(test_refusals),
		TEST(test_ranges),
		TEST(test_definitions),
		TEST(test_what_is_missing),
		TEST(test_answer_room),
		TEST(test_size_limit),
		TEST(test_state_leaves_history_its_share),
		TEST(test_expiry_outlives_a_definition),
		TEST(test_file_size_limit),
		TEST(test_full_disk),
		TEST(test_permissions),
		TEST(test_shared_folder_keeps_its_mode),
		TEST(test_writer),
		TEST(test_answers_outlast_a_lock),
	};

	if (argc > 1)
		_exit(be_reader(strcmp(argv[1], "member") ? NOBODY : GROUP));
	return cmocka_run_group_tests(tests, NULL, NULL);
}
