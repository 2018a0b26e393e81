/* One connection to store.db: its version, statements with bound arguments, and errors that name their cause. */
#pragma once

#include <sqlite3.h>
#include <stddef.h>

#include "cql/exec/memory/budget.h"

#define DATABASE_FILE "store.db"
#define DATABASE_LOG_FILE DATABASE_FILE "-wal"
#define DATABASE_INDEX_FILE DATABASE_FILE "-shm"
#define DATABASE_APPLICATION_ID 0x706b7471 /* "pktq" */
#define DATABASE_VERSION 3
#define DATABASE_LEAST_VERSION 2  /* it lacks some codings of cold blocks, and is otherwise the same */
#define DATABASE_ROW_OVERHEAD 100 /* bytes that a block takes beside its own, roughly */

enum { DATABASE_PAGE_SIZE = 4096, DATABASE_STATEMENT_LIMIT = 128 };

/* Zeroed, it can be closed. */
struct database {
	sqlite3 *connection;
	char *path;
	bool writes;
	bool older;   /* its version was, when it was opened */
	bool blank;   /* it has no tables */
	bool corrupt; /* the last failure was damage to its pages */
	bool locked;  /* or another program's lock */
	bool damaged; /* damage has been met at some time */
	struct {
		const char *sql;
		sqlite3_stmt *statement;
	} prepared[DATABASE_STATEMENT_LIMIT];
};

/* What is bound to a parameter. The bytes must last until the statement is reset. */
struct argument {
	int type; /* SQLITE_INTEGER, SQLITE_TEXT, SQLITE_BLOB or SQLITE_NULL; 0 ends a list */
	int64_t integer;
	const char *text; /* or, for a text with no NUL, the two below */
	const uint8_t *bytes;
	size_t size;
};

#define SQL_INTEGER(number)                                                                                            \
	{                                                                                                              \
		.type = SQLITE_INTEGER, .integer = (int64_t)(number)                                                   \
	}
#define SQL_TEXT(string)                                                                                               \
	{                                                                                                              \
		.type = SQLITE_TEXT, .text = (string)                                                                  \
	}
#define SQL_BLOB(start, length)                                                                                        \
	{                                                                                                              \
		.type = SQLITE_BLOB, .bytes = (start), .size = (length)                                                \
	}
#define SQL_ARGUMENTS(...) ((const struct argument[]){ __VA_ARGS__, { 0 } })

/* Of a file in the folder, in the form that SQLite takes. For free(); NULL without memory. */
char *database_path(const char *state_dir, const char *name);

/* The file must exist. Refuses another program's database, and another version's. */
bool database_open(struct database *database, const char *state_dir, bool writes, struct error *error);
/* An empty file in the folder, to be filled with no journal; or with `state_dir` NULL, a database in memory. */
bool database_open_draft(struct database *database, const char *state_dir, const char *name, struct error *error);
/* A damaged one is left as it lies, with its WAL. A reader that has met damage tells the daemon. */
void database_close(struct database *database);
/* Whether a header with these numbers is that of a store which this version can use. */
bool database_check_version(const char *path, int64_t application, int64_t version, struct error *error);
/* Within a transaction that stores what only the present version has. */
bool database_raise_version(struct database *database, struct error *error);
/* For damage that SQLite does not notice. Returns false. */
bool database_damaged(struct database *database, struct error *error);

/* Statements that run once, and take no arguments. */
bool database_script(struct database *database, const char *sql, struct error *error);

/* In all of these `sql` is a literal, which is prepared once, and `arguments` may be NULL. */
bool database_run(struct database *database, const char *sql, const struct argument *arguments, struct error *error);
/* `row` is the statement at its first row, or NULL if there is none. A row holds a transaction open until it is given
 * to sqlite3_reset, or database_next has passed the last. */
bool database_select(struct database *database, const char *sql, const struct argument *arguments, sqlite3_stmt **row,
		     struct error *error);
bool database_next(struct database *database, sqlite3_stmt **row, struct error *error);
/* The first column of the first row. With no row, or NULL, `integer` stays as it is. */
bool database_integer(struct database *database, const char *sql, const struct argument *arguments, int64_t *integer,
		      struct error *error);

/* Ends the transaction that BEGIN started: commits it if `good`, and else, or if that fails, rolls it back. */
bool database_finish(struct database *database, bool good, struct error *error);
/* Copies the WAL into the database and cuts it to nothing, if the disk and the readers soon allow it. */
void database_empty_log(struct database *database);
/* Replaces what the buffer holds with a column. */
bool database_copy(sqlite3_stmt *row, int column, struct buffer *to, struct error *error);
/* The same for a large blob of the row that an open statement is at. It is copied straight from its pages. */
bool database_copy_blob(struct database *database, const char *table, const char *column, int64_t id, struct buffer *to,
			struct error *error);
/* Never NULL. */
const char *database_text(sqlite3_stmt *row, int column);
