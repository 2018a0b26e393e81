#include "userspace/store/read/verify.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cql/exec/sink/result_block.h"
#include "cql/types/arena.h"
#include "userspace/store/block_table.h"
#include "userspace/store/cold/cold_block.h"
#include "userspace/store/definition.h"
#include "userspace/store/read/gaps.h"
#include "userspace/store/read/open_reader.h"

#define NO_TIME INT64_MIN

static const struct heading_column columns[] = {
	{ .name = "query", .type = TYPE_TEXT },  { .name = "finding", .type = TYPE_TEXT },
	{ .name = "from", .type = TYPE_TIME },   { .name = "to", .type = TYPE_TIME },
	{ .name = "detail", .type = TYPE_TEXT },
};

const struct heading verify_heading = { .columns = columns, .count = LENGTH(columns) };

struct verifier {
	struct gaps_visitor gaps;
	struct database database;
	struct block_walk walk;
	struct sink *output;
	struct findings *findings;
	char name[QUERY_NAME_LIMIT + 1]; /* empty for the store as a whole */
	struct {
		uint64_t rows;
		size_t blocks[2], bytes[2]; /* hot and cold */
	} sound;
};

static struct value text_of(const char *text)
{
	return *text ? value_string(text) : (struct value){ 0 };
}

static struct value time_of(int64_t time)
{
	return time == NO_TIME ? (struct value){ 0 } : value_integer(TYPE_TIME, time);
}

__attribute__((format(printf, 6, 7))) static bool report(struct verifier *verifier, const char *finding, int64_t from,
							 int64_t to, struct error *error, const char *format, ...)
{
	char detail[256];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(detail, sizeof detail, format, arguments);
	va_end(arguments);

	struct value row[] = { text_of(verifier->name), text_of(finding), time_of(from), time_of(to), text_of(detail) };

	return verifier->output->row(verifier->output, row, GRADE(QUALITY_EXACT), error);
}

static bool report_gap(struct gaps_visitor *visitor, const struct stored_gap *gap, struct error *error)
{
	struct verifier *verifier = CONTAINER_OF(visitor, struct verifier, gaps);

	verifier->findings->missing++;
	return report(verifier, "gap", gap->from, gap->to, error, "%s", gap->reason);
}

struct counter {
	struct sink sink;
	uint64_t rows;
};

static bool count_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	(void)values, (void)grade, (void)error;
	CONTAINER_OF(sink, struct counter, sink)->rows++;
	return true;
}

static bool is_readable(const struct answers *answers, const struct heading *heading, struct cold_reader *reader)
{
	struct counter counter = { .sink = { .begin = sink_skip_begin, .row = count_row, .end = sink_skip_end } };
	struct error ignored;

	return answers_send_rows(answers, heading, reader, &counter.sink, &ignored) && counter.rows == answers->rows;
}

/* Stops at `newest`, so that it ends however fast the daemon writes. */
static bool check_blocks(struct verifier *verifier, int64_t query, const struct heading *heading, int64_t newest,
			 struct error *error)
{
	struct cold_reader *reader = cold_open(heading, NULL, NULL, error);
	struct block_walk *walk = &verifier->walk;
	const struct answers *answers = &walk->answers;
	bool good = reader;

	for (struct place place = { .last_end = INT64_MIN, .id = 0 }; good && place.last_end <= newest;
	     place = answers->place) {
		good = walk_to(walk, query, place, error) && (!walk->found || walk_read_body(walk, error));
		walk_release(walk);
		if (!good || !walk->found)
			break;

		bool cold = answers->tier == TIER_COLD;

		if (!walk->damaged && is_readable(answers, heading, reader)) {
			verifier->sound.rows += answers->rows;
			verifier->sound.blocks[cold]++;
			verifier->sound.bytes[cold] += answers->summary.size + answers->body.size;
			continue;
		}
		verifier->findings->damaged++;
		good = report(verifier, "damaged", answers->start, answers->place.last_end, error, "block %" PRId64,
			      answers->place.id);
	}
	cold_close(reader);
	return good;
}

static bool check_definitions(struct verifier *verifier, int64_t newest, struct error *error)
{
	bool good = true;

	for (int64_t id = 0; good;) {
		struct error ignored;
		sqlite3_stmt *row;

		good = database_select(
			&verifier->database,
			"SELECT id, sum, text, heading FROM queries WHERE name = ?1 AND id > ?2 ORDER BY id LIMIT 1",
			SQL_ARGUMENTS(SQL_TEXT(verifier->name), SQL_INTEGER(id)), &row, error);
		if (!row)
			break;
		id = sqlite3_column_int64(row, 0);

		const uint8_t *bytes = sqlite3_column_blob(row, 3);
		size_t size = (size_t)sqlite3_column_bytes(row, 3);
		bool sound = sqlite3_column_int64(row, 1) == definition_sum(database_text(row, 2), bytes, size);
		struct heading *heading = heading_decode(bytes, size, &ignored);

		sqlite3_reset(row);
		verifier->findings->damaged += !sound || !heading;
		if (!sound || !heading)
			good = report(verifier, "damaged", NO_TIME, NO_TIME, error,
				      "the text or the columns of definition %" PRId64, id);
		good = good && (!heading || check_blocks(verifier, id, heading, newest, error));
		free(heading);
	}
	return good;
}

static bool check_name(struct verifier *verifier, struct error *error)
{
	struct definition_selector selector = { .name = verifier->name };
	struct history_extent extent;

	memset(&verifier->sound, 0, sizeof verifier->sound);
	if (!gaps_extent(&verifier->database, &selector, &extent, error))
		return false;
	verifier->findings->missing += extent.expired != 0;
	return (!extent.expired || report(verifier, "expired", NO_TIME, extent.expired, error, "no longer kept")) &&
	       check_definitions(verifier, extent.newest, error) &&
	       gaps_each(&verifier->database, &selector, extent.expired ? extent.expired : INT64_MIN, INT64_MAX,
			 &verifier->gaps, error) &&
	       report(verifier, "sound", MAX(extent.made, extent.expired), MAX(extent.known, extent.newest), error,
		      "%" PRIu64 " rows; %zu hot blocks of %zu bytes, %zu cold of %zu", verifier->sound.rows,
		      verifier->sound.blocks[0], verifier->sound.bytes[0], verifier->sound.blocks[1],
		      verifier->sound.bytes[1]);
}

/* Runs SQLite's own check, because checksums cannot reveal a block that a damaged index no longer leads to. */
static bool check_database(struct verifier *verifier, struct error *error)
{
	struct error failure;
	sqlite3_stmt *row;
	char fault[200];

	if (database_select(&verifier->database, "PRAGMA integrity_check(1)", NULL, &row, &failure)) {
		const char *text = row ? database_text(row, 0) : "", *line = strrchr(text, '\n');

		snprintf(fault, sizeof fault, "%s", line ? line + 1 : text);
		sqlite3_reset(row);
	} else if (verifier->database.corrupt) {
		snprintf(fault, sizeof fault, "a page is malformed");
	} else {
		*error = failure;
		return false;
	}
	if (!strcmp(fault, "ok"))
		return true;
	verifier->findings->damaged++;
	return report(verifier, "damaged", NO_TIME, NO_TIME, error, "the database: %s", fault);
}

/* Moves to the next name or, if `only` is set, to that name as the store spells it. The name is empty after the
 * last. */
static bool next_name(struct verifier *verifier, const char *only, struct error *error)
{
	sqlite3_stmt *row = NULL;
	char name[sizeof verifier->name];

	if (!verifier->database.blank &&
	    !database_select(
		    &verifier->database,
		    "SELECT name FROM queries WHERE name > ?1 AND length(name) <= ?3 AND name = ifnull(?2, name)"
		    " ORDER BY name LIMIT 1",
		    SQL_ARGUMENTS(SQL_TEXT(verifier->name), SQL_TEXT(only), SQL_INTEGER(QUERY_NAME_LIMIT)), &row,
		    error))
		return false;
	snprintf(name, sizeof name, "%s", row ? database_text(row, 0) : "");
	sqlite3_reset(row);
	/* A damaged name may not sort after the previous one when read back. Stopping there prevents an endless
	 * loop. */
	snprintf(verifier->name, sizeof verifier->name, "%s", sqlite3_stricmp(name, verifier->name) > 0 ? name : "");
	return true;
}

bool verify_store(const char *state_dir, const char *name, struct sink *sink, struct findings *findings,
		  struct error *error)
{
	struct verifier verifier = { .gaps = { .visit = report_gap },
				     .walk.database = &verifier.database,
				     .output = sink,
				     .findings = findings };

	*findings = (struct findings){ 0 };

	bool good = open_reader(&verifier.database, state_dir, name, error) && next_name(&verifier, name, error) &&
		    (!name || *verifier.name || refuse_unknown_name(&verifier.database, name, error)) &&
		    sink->begin(sink, &(struct tick){ .start = TICK_NO_START }, error);

	while (good && *verifier.name)
		good = check_name(&verifier, error) && next_name(&verifier, name, error);
	good = good && check_database(&verifier, error) && sink->end(sink, error);
	walk_free(&verifier.walk);
	verifier.database.damaged |= findings->damaged > 0;
	database_close(&verifier.database);
	return good;
}
