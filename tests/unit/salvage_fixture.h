/* A store with some of everything, its files to start from again and again, and a check of its history. */
#pragma once

#include "tests/unit/store_fixture.h"

#include <fcntl.h>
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

static inline void count_call(void)
{
	if (calls_left >= 0 && !calls_left--)
		raise(SIGKILL);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved */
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
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static inline bool is_in_gap(int end)
{
	return end > 100 && end <= 110;
}

static inline int rows_of(int query, int end)
{
	if (is_in_gap(end) || (query == ENDED && end > 200))
		return 0;
	if (query == LARGE)
		return end > END - 20 && end % 4 == 0 ? 3000 : 0;
	return query == QUIET ? end % 50 == 0 : 40 + end % 7;
}

static inline void commit_at(int time, int64_t events)
{
	batch_set_marks(batch, &(struct marks){ .generation = GENERATION,
						.sequence = (uint64_t)time,
						.time = time * SECOND,
						.events = events });
	assert_true(commit());
}

static inline void tidy(void)
{
	while (store_tidy(store, NULL))
		continue;
}

static inline void close_store(void)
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

static inline void read_file(struct file_copy *copy)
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

static inline void write_at(const char *path, const void *bytes, size_t count, size_t offset)
{
	int file = open(path, O_WRONLY | O_CREAT, 0600);

	assert_int_equal(pwrite(file, bytes, count, (off_t)offset), count);
	close(file);
}

static inline void save_files(void)
{
	for (size_t i = 0; i < sizeof files / sizeof *files; i++)
		read_file(&files[i]);
}

static inline void restore_files(void)
{
	close_store();
	assert_false(nftw(STATE, remove_entry, 4, FTW_DEPTH | FTW_PHYS) || mkdir(STATE, 0700));
	for (size_t i = 0; i < sizeof files / sizeof *files; i++)
		write_at(files[i].path, files[i].bytes, files[i].size, 0);
}

/* Hot and cold blocks, blocks and state that overflow their pages, trees of two levels, and unused pages that still
 * hold rows. With `logged`, the files are as a kill leaves them. */
static inline void stock(bool logged)
{
	char string[6000] = { 0 };

	store_retain(store, &(struct retention){ .hot_age = 60 * SECOND, .age = RETENTION_FOREVER });
	for (int query = BUSY; query < QUERY_END; query++)
		define(query, names[query], &heading, 0);
	batch_add_gap(batch, &(struct stored_gap){ .from = 100 * SECOND, .to = 110 * SECOND, .reason = "away" },
		      &error);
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

static inline void note_report(struct notices *notices, const char *message)
{
	(void)notices;
	assert_true(tell(reported, "%s\n", message));
}

static inline void open_store(void)
{
	static struct notices notices = { .say = note_report };

	*reported = '\0';
	store = store_open(STATE, &error);
	if (!store)
		fail_msg("%s", error.message);
	store_report_to(store, &notices);
}

/* A commit salvages what the tidying before it has found. */
static inline void work(void)
{
	for (int round = 0; round < 2; round++) {
		if (!commit())
			fail_msg("%s", error.message);
		tidy();
	}
}

struct windows_found {
	struct sink sink;
	struct gap_visitor gaps;
	struct definition_visitor definitions;
	int rows[END + 1];
	bool missing[END + 1];
};

static inline bool count_row(struct sink *sink, const struct value *values, struct grade grade, struct error *failure)
{
	(void)grade, (void)failure;
	((struct windows_found *)sink)->rows[values->integer]++;
	return true;
}

static inline bool note_gap(struct gap_visitor *visitor, int64_t from, int64_t to, struct error *failure)
{
	struct windows_found *found = (struct windows_found *)((char *)visitor - offsetof(struct windows_found, gaps));

	(void)failure;
	for (int end = 1; end <= END; end++)
		found->missing[end] |= from <= (end - 1) * SECOND && to >= end * SECOND;
	return true;
}

static inline bool pass_definition(struct definition_visitor *visitor, const struct history_definition *definition,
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
static inline void check_history(int query, struct outcome *outcome)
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

/* Runs `act` in a child that is killed at that call. Returns whether it was. */
static inline bool is_killed_at(int call, void (*act)(void))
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

static inline int free_files(void **state)
{
	(void)state;
	for (size_t i = 0; i < sizeof files / sizeof *files; i++)
		free(files[i].bytes);
	free(whole_state);
	return 0;
}
