/* Whatever is damaged, the store goes on, keeps what can be read, and lacks nothing that it does not report. */
#include "tests/unit/store_fixture.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define DATABASE STATE "/store.db"
#define BLOCKS "SELECT count(*) FROM answers"
#define LOG DATABASE "-wal"
#define DAMAGED DATABASE "-damaged"

enum { PAGE = 4096, END = 300, LAST_EVENT = 777, GENERATION = 99, GAPS_PAGE = 9 };

/* Each query has a window for each second. */
enum { BUSY = 1, LARGE, QUIET, ENDED, QUERY_END };

static const char *const names[QUERY_END] = {
	[BUSY] = "busy", [LARGE] = "large", [QUIET] = "quiet", [ENDED] = "ended"
};

/* The library's calls of these come here. Syncs only slow a test, and each call is a moment to be killed at. */
static int calls_left = -1;

static void count_call(void)
{
	if (calls_left >= 0 && !calls_left--)
		raise(SIGKILL);
}

int fsync(int file)
{
	(void)file;
	count_call();
	return 0;
}

int fdatasync(int file)
{
	return fsync(file);
}

int renameat(int from_folder, const char *from, int to_folder, const char *to)
{
	count_call();
	return (int)syscall(SYS_renameat2, from_folder, from, to_folder, to, 0);
}

int unlinkat(int folder, const char *name, int flags)
{
	count_call();
	return (int)syscall(SYS_unlinkat, folder, name, flags);
}

static bool is_in_gap(int end)
{
	return end > 100 && end <= 110;
}

static int rows_of(int query, int end)
{
	if (is_in_gap(end) || (query == ENDED && end > 200))
		return 0;
	if (query == LARGE)
		return end > END - 20 && end % 4 == 0 ? 3000 : 0;
	return query == QUIET ? end % 50 == 0 : 40 + end % 7;
}

static void commit_at(int time, int64_t events)
{
	batch_set_marks(batch, &(struct marks){ .generation = GENERATION,
						.sequence = (uint64_t)time,
						.time = time * SECOND,
						.events = events });
	assert_true(commit());
}

static void tidy(void)
{
	while (store_tidy(store, NULL))
		continue;
}

static void close_store(void)
{
	store_close(store);
	store = NULL;
}

struct file_copy {
	const char *path;
	uint8_t *bytes;
	size_t size;
};

static struct file_copy files[] = {
	{ .path = DATABASE }, { .path = LOG }, { .path = DATABASE "-marks" }, { .path = DATABASE "-queries" }
};
static char *whole_state;
static int64_t last_block;

static void read_file(struct file_copy *copy)
{
	int file = open(copy->path, O_RDONLY);
	struct stat status;

	assert_false(fstat(file, &status));
	copy->size = (size_t)status.st_size;
	free(copy->bytes);
	copy->bytes = malloc(copy->size + 1);
	assert_int_equal(read(file, copy->bytes, copy->size), copy->size);
	close(file);
}

static void write_at(const char *path, const void *bytes, size_t count, size_t offset)
{
	int file = open(path, O_WRONLY | O_CREAT, 0600);

	assert_int_equal(pwrite(file, bytes, count, (off_t)offset), count);
	close(file);
}

static void save_files(void)
{
	for (size_t i = 0; i < sizeof files / sizeof *files; i++)
		read_file(&files[i]);
}

static void restore_files(void)
{
	close_store();
	assert_false(nftw(STATE, remove_entry, 4, FTW_DEPTH | FTW_PHYS) || mkdir(STATE, 0700));
	for (size_t i = 0; i < sizeof files / sizeof *files; i++)
		write_at(files[i].path, files[i].bytes, files[i].size, 0);
}

/* Hot and cold blocks, blocks and state that overflow their pages, trees of two levels, and unused pages that still
 * hold rows. With `logged`, the files are as a kill leaves them. */
static void stock(bool logged)
{
	char string[6000] = { 0 };

	store_retain(store, &(struct retention){ .hot_age = 60 * SECOND, .age = RETENTION_FOREVER });
	for (int query = BUSY; query < QUERY_END; query++)
		define(query, names[query], &heading, 0);
	batch_add_gap(batch, &(struct gap){ .from = 100 * SECOND, .to = 110 * SECOND, .reason = "away" }, &error);
	for (int end = 1; end <= END; end++) {
		for (int query = BUSY; query < QUERY_END; query++)
			if (!is_in_gap(end) && (query != ENDED || end <= 200))
				answer(query, end - 1, end, rows_of(query, end), QUALITY_EXACT);
		if (end % 10)
			continue;
		memset(string, 0, sizeof string);
		memset(string, 'a' + end / 10 % 26, end % 100 ? 400 : sizeof string - 1);
		append(end % 20 ? BUSY : LARGE, end / 50, string);
		if (end == 200)
			batch_end_query(batch, ENDED, &error);
		commit_at(end, (int64_t)LAST_EVENT * end / END);
		tidy();
	}
	assert_true(batch_drop_piece(batch, BUSY, 1, &error));
	commit_at(END, LAST_EVENT);
	free(whole_state);
	whole_state = strdup(recovered());
	if (!logged)
		close_store();
	save_files();
	last_block = ask("SELECT last_block FROM marks");
	assert_int_equal(ask("SELECT count(DISTINCT tier) FROM answers"), 2);
}

static char reported[1 << 13];

static void note_report(struct notices *notices, const char *message)
{
	(void)notices;
	assert_true(tell(reported, "%s\n", message));
}

static void open_store(void)
{
	static struct notices notices = { .say = note_report };

	*reported = '\0';
	store = store_open(STATE, &error);
	if (!store)
		fail_msg("%s", error.message);
	store_report_to(store, &notices);
}

/* A commit salvages what the tidying before it has found. */
static void work(void)
{
	for (int round = 0; round < 2; round++) {
		if (!commit())
			fail_msg("%s", error.message);
		tidy();
	}
}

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

		if (!now)
			fail_msg("%s is gone: %.200s\n%s", names[query], state, reported);
		if (strcmp(now, before) != 0) {
			assert_holds(now, "= ");
			lost++;
		}
		free(now);
		free(before);
	}
	return lost;
}

struct windows_found {
	struct sink sink;
	struct gap_visitor gaps;
	struct definition_visitor definitions;
	int rows[END + 1];
	bool missing[END + 1];
};

static bool count_row(struct sink *sink, const struct value *values, struct grade grade, struct error *failure)
{
	(void)grade, (void)failure;
	((struct windows_found *)sink)->rows[values->integer]++;
	return true;
}

static bool note_gap(struct gap_visitor *visitor, int64_t from, int64_t to, struct error *failure)
{
	struct windows_found *found = (struct windows_found *)((char *)visitor - offsetof(struct windows_found, gaps));

	(void)failure;
	for (int end = 1; end <= END; end++)
		found->missing[end] |= from <= (end - 1) * SECOND && to >= end * SECOND;
	return true;
}

static bool pass_definition(struct definition_visitor *visitor, const struct history_definition *definition,
			    struct error *failure)
{
	(void)visitor, (void)definition, (void)failure;
	return true;
}

struct outcome {
	int windows, states; /* lost */
	int doubted;         /* windows that are in a gap although they are there */
};

/* As a query over the history sees it: each window is as it was stored, or is gone and lies in a gap. */
static void check_history(int query, struct outcome *outcome)
{
	struct windows_found found = { .sink = { .begin = sink_skip_begin, .row = count_row, .end = sink_skip_end },
				       .gaps.visit = note_gap,
				       .definitions.visit = pass_definition };
	struct history *history = history_open(STATE, names[query], &ALL, &error);

	if (!history)
		fail_msg("%s", error.message);
	history_include_all(history, &found.definitions);
	*said = '\0';
	assert_true(history_each_gap(history, &found.gaps, &error) &&
		    history_play(history, &found.sink, &(struct notices){ .say = tell_notice }, &complete, &error) &&
		    history_intact(history, &error));
	history_close(history);
	for (int end = 1; end <= END; end++) {
		bool lost = found.rows[end] != rows_of(query, end);

		if ((lost && found.rows[end]) || ((lost || is_in_gap(end)) && !found.missing[end]))
			fail_msg("%s has %d rows and no gap at %d\n%s%s", names[query], found.rows[end], end, reported,
				 said);
		outcome->windows += lost;
		outcome->doubted += found.rows[end] && found.missing[end];
	}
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
		batch_add_gap(batch, &(struct gap){ .from = marks.time, .to = END * SECOND, .reason = "the daemon's" },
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

/* Runs `act` in a child that is killed at that call. Returns whether it was. */
static bool is_killed_at(int call, void (*act)(void))
{
	pid_t child = fork();
	int status;

	if (!child) {
		open_store();
		calls_left = call;
		act();
		_exit(0);
	}
	waitpid(child, &status, 0);
	assert_true(!status || WTERMSIG(status) == SIGKILL);
	return status;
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
	ask("PRAGMA user_version = 3");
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

static int free_files(void **state)
{
	(void)state;
	for (size_t i = 0; i < sizeof files / sizeof *files; i++)
		free(files[i].bytes);
	free(whole_state);
	return 0;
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
		TEST(test_deletion),
		TEST(test_kill_during_deletion),
		TEST(test_root_leaves_the_files_to_the_daemon),
	};

	return cmocka_run_group_tests(tests, NULL, free_files);
}
