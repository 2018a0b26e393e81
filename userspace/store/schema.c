#include "userspace/store/schema.h"

#include <stdio.h>

#define TEXT_OF(number) #number
#define TAKES(row, overhead) "(" row ".size + " TEXT_OF(overhead) ")"
#define NEW_TAKES TAKES("new", DATABASE_ROW_OVERHEAD)
#define OLD_TAKES TAKES("old", DATABASE_ROW_OVERHEAD)

enum { SCHEMA_OBJECTS = 14 };

/* docs/store.md explains the columns. */
static const char schema[] =
	"CREATE TABLE marks (generation INT, sequence INT, time INT, hooks INT, seen INT, spilled INT,"
	" unattributed INT, last_id INT, events INT, last_block INT) STRICT;"
	"INSERT INTO marks VALUES (0, 0, 0, 0, 0, 0, 0, 0, 0, 0);"
	"CREATE TABLE queries (id INTEGER PRIMARY KEY, name TEXT COLLATE NOCASE, from_file INT, made INT, bare INT,"
	" since INT, lineages BLOB, ended INT, expired INT, sum INT, heading BLOB, text TEXT) STRICT;"
	"CREATE TABLE answers (id INTEGER PRIMARY KEY, query INT, tier INT, batch INT, start INT, first_end INT,"
	" last_end INT, row_count INT, size INT, head_sum INT, block_sum INT, summary BLOB, block BLOB) STRICT;"
	"CREATE INDEX answers_by_time ON answers (query, last_end);"
	"CREATE INDEX answers_by_batch ON answers (batch);"
	"CREATE INDEX hot_answers ON answers (query, last_end) WHERE tier = 0;"
	"CREATE TABLE holdings (query INTEGER PRIMARY KEY, size INT, hot_size INT, quiet INT) STRICT;"
	"CREATE TRIGGER added AFTER INSERT ON answers BEGIN UPDATE holdings SET size = size + " NEW_TAKES ","
	" hot_size = hot_size + (new.tier = 0) * " NEW_TAKES " WHERE query = new.query; END;"
	"CREATE TRIGGER removed AFTER DELETE ON answers BEGIN UPDATE holdings SET size = size - " OLD_TAKES ","
	" hot_size = hot_size - (old.tier = 0) * " OLD_TAKES " WHERE query = old.query; END;"
	"CREATE TRIGGER stuck AFTER UPDATE OF tier ON answers BEGIN UPDATE holdings"
	" SET hot_size = hot_size - (old.tier = 0) * " OLD_TAKES " WHERE query = old.query; END;"
	"CREATE TABLE gaps (id INTEGER PRIMARY KEY, query INT, start INT, stop INT, reason TEXT) STRICT;"
	"CREATE INDEX gaps_by_time ON gaps (query, stop);"
	"CREATE TABLE pieces (id INTEGER PRIMARY KEY, query INT, piece INT, bytes BLOB) STRICT;"
	"CREATE INDEX pieces_by_query ON pieces (query, piece);";

bool tables_create(struct database *database, struct error *error)
{
	char layout[128], version[128];

	snprintf(layout, sizeof layout, "PRAGMA page_size = %d; PRAGMA auto_vacuum = INCREMENTAL", DATABASE_PAGE_SIZE);
	snprintf(version, sizeof version, "BEGIN IMMEDIATE; PRAGMA application_id = %d; PRAGMA user_version = %d",
		 DATABASE_APPLICATION_ID, DATABASE_VERSION);
	database->blank = database->older = false;
	return database_script(database, layout, error) &&
	       database_finish(database,
			       database_script(database, version, error) && database_script(database, schema, error),
			       error);
}

bool tables_check(struct database *database, struct error *error)
{
	int64_t objects = 0, marks = 0;

	return database_integer(database, "SELECT count(*) FROM sqlite_schema WHERE instr(?1, sql || ';')",
				SQL_ARGUMENTS(SQL_TEXT(schema)), &objects, error) &&
	       (objects != SCHEMA_OBJECTS ||
		database_integer(database, "SELECT count(*) FROM marks", NULL, &marks, error)) &&
	       (marks == 1 || database_damaged(database, error));
}
