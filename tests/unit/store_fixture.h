/* A store in a scratch folder, and the means to write it and read it back. Times are small numbers of seconds. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <ftw.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cql/types/time_parse.h"
#include "userspace/store/read/history.h"
#include "userspace/store/read/verify.h"
#include "userspace/store/write/batch_changes.h"
#include "userspace/store/write/writer_thread.h"

#define STATE "deep/state"
#define ALL ((struct history_range){ INT64_MIN, INT64_MAX, false })
#define AT(time) ((struct history_range){ (time)*SECOND, .at = true })
#define BETWEEN(from, to) ((struct history_range){ (from)*SECOND, (to)*SECOND, false })
#define NO_START (-1)

enum { ROOMY = 1 << 30 };

static const struct heading_column columns[] = { { .name = "n", .type = TYPE_INT }, { .name = "m", .type = TYPE_INT } };
static const struct heading heading = { columns, 1, .windowed = true }, renamed = { columns + 1, 1, .windowed = true };

static struct budget budget = { .limit = SIZE_MAX };
static struct error error;
static struct store *store;
static struct batch *batch;
static size_t limit, size;

static inline int set_up(void **state)
{
	*state = strdup("/tmp/pktql-store-XXXXXX");
	if (!mkdtemp(*state) || chdir(*state))
		return 1;
	limit = ROOMY;
	batch = batch_new(ROOMY, &error);
	store = store_open(STATE, &error);
	return !store;
}

static inline int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
	(void)status, (void)kind, (void)place;
	return remove(path);
}

static inline int tear_down(void **state)
{
	batch_free(batch);
	store_close(store);

	int result = nftw(*state, remove_entry, 4, FTW_DEPTH | FTW_PHYS);

	free(*state);
	return result || budget.used;
}

/* As the daemon does it. */
static inline bool commit(void)
{
	struct batch *done = batch;
	struct error ignored;
	bool good = store_commit(store, done, limit, &size, &error);

	batch = batch_new(ROOMY, &ignored);
	if (good)
		batch_free(done);
	else
		assert_true(batch_inherit(batch, done, "no room", &ignored));
	return good;
}

static inline void define(int64_t id, const char *name, const struct heading *shape, int64_t made)
{
	struct stored_query query = { id, name, "it's; --", true, made * SECOND, true, 9, { 3, UINT32_MAX } };

	assert_true(batch_add_query(batch, &query, shape, &error));
}

/* Each row holds the window's end. */
static inline void answer(int64_t query, int64_t start, int64_t end, int rows, enum quality quality)
{
	struct tick tick = { start == NO_START ? TICK_NO_START : start * SECOND, end * SECOND, quality,
			     start == NO_START };
	struct value value = value_integer(TYPE_INT, end);
	struct recorder recorder;
	struct block *block;

	recorder_start(&recorder, 1, &budget);
	recorder.sink.begin(&recorder.sink, &tick, &error);
	while (rows--)
		recorder.sink.row(&recorder.sink, &value, GRADE(quality), &error);
	recorder.sink.end(&recorder.sink, &error);
	assert_true(recorder_take(&recorder, &block, &error));
	assert_true(batch_add_answers(batch, query, (uint64_t)end, block, &error));
	block_release(block);
}

static inline void append(int64_t query, int64_t piece, const char *text)
{
	assert_true(batch_append_piece(batch, query, piece, (const uint8_t *)text, strlen(text), &error));
}

/* What the last `recovered` or `read_history` was told. */
static char told[1 << 16], said[1 << 12];
static struct marks marks;
static int64_t last_id;
static bool complete;

#define tell(text, ...) (snprintf((text) + strlen(text), sizeof(text) - strlen(text), __VA_ARGS__) >= 0)

static inline bool tell_query(struct store_reader *reader, const struct stored_query *query, struct error *failure)
{
	(void)reader, (void)failure;
	assert_string_equal(query->text, "it's; --");
	assert_true(query->from_file && query->no_pushdown && query->since == 9);
	assert_true(query->table_groups[0] == 3 && query->table_groups[1] == UINT32_MAX);
	return tell(told, "%s#%ld ", query->name, query->id);
}

static inline bool tell_piece(struct store_reader *reader, int64_t piece, const uint8_t *bytes, size_t length,
			      struct error *failure)
{
	(void)reader, (void)failure;
	return tell(told, "%ld=%.*s ", piece, (int)length, bytes);
}

static inline const char *recovered(void)
{
	*told = '\0';
	assert_true(store_recover(store, &marks, &last_id,
				  &(struct store_reader){ .query = tell_query, .piece = tell_piece }, &error));
	return told;
}

static inline bool tell_begin(struct sink *sink, const struct tick *tick, struct error *failure)
{
	(void)sink, (void)failure;
	return !tick->provisional && tell(told, "%ld ", tick->end / SECOND);
}

static inline void tell_notice(struct notices *notices, const char *message)
{
	(void)notices;
	assert_true(tell(said, "%s\n", message));
}

/* The ends of the answers, or else the error. */
static inline const char *read_history(const char *name, struct history_range range)
{
	struct history *history = history_open(STATE, name, &range, &error);

	*told = *said = '\0';

	bool good = history && history_play(history, &(struct sink){ tell_begin, sink_skip_row, sink_skip_end },
					    &(struct notices){ tell_notice }, &complete, &error);

	history_close(history);
	return good ? told : error.message;
}

/* A store that cannot be checked counts as damaged. */
static inline size_t count_damage(void)
{
	struct sink nowhere = { .begin = sink_skip_begin, .row = sink_skip_row, .end = sink_skip_end };
	struct findings findings;

	return verify_store(STATE, NULL, &nowhere, &findings, &error) ? findings.damaged : 1;
}

#define assert_holds(text, part)                                                                                       \
	do {                                                                                                           \
		if (!strstr(text, part))                                                                               \
			fail_msg("'%s' lacks '%s'", text, part);                                                       \
	} while (0)

static inline int64_t ask(const char *sql)
{
	sqlite3 *connection;
	sqlite3_stmt *statement;

	sqlite3_open(STATE "/store.db", &connection);
	assert_int_equal(sqlite3_prepare_v2(connection, sql, -1, &statement, NULL), SQLITE_OK);
	sqlite3_step(statement);

	int64_t number = sqlite3_column_int64(statement, 0);

	sqlite3_finalize(statement);
	sqlite3_close(connection);
	return number;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
