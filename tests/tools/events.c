/* events STATE_DIR: stores alerts' events as the daemon would, in one commit. Each line of stdin has fields between
 * tabs:
 *
 *     define  QUERY  NAME  KEY  GAUGE      an alert with a TEXT key and an INT aggregate of those names
 *     remove  QUERY
 *     event   QUERY  NAME  STATE  ID  SECOND  KEY  GAUGE
 *     last    ID  SECOND                   events up to this one have been given their ids, and this is the time
 *
 * Then what is due goes cold, and what is more than a day old expires.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cql/types/arena.h"
#include "cql/types/time_parse.h"
#include "userspace/store/write/store.h"

enum { FIELDS = 8, COLUMNS = 6, ROOMY = 1 << 30 };

static int64_t number(const char *text)
{
	return strtoll(text, NULL, 10);
}

static struct value text(const char *bytes)
{
	return value_text(bytes, strlen(bytes));
}

static bool define(struct batch *batch, const char *const *fields, struct error *error)
{
	const struct heading_column columns[COLUMNS] = {
		{ "id", .type = TYPE_INT },       { "alert", .type = TYPE_TEXT },
		{ "state", .type = TYPE_TEXT },   { "ts", .type = TYPE_TIME },
		{ fields[3], .type = TYPE_TEXT }, { fields[4], TYPE_INT, UNIT_COUNT, .role = ROLE_GAUGE },
	};
	struct heading heading = { columns, COLUMNS, .graded = true, .streamed = true, .events = true };

	return batch_add_query(batch, &(struct stored_query){ number(fields[1]), fields[2], .text = "" }, &heading,
			       error);
}

static bool add_event(struct batch *batch, struct budget *budget, const char *const *fields, struct error *error)
{
	int64_t time = number(fields[5]) * SECOND;
	const struct value values[COLUMNS] = {
		value_integer(TYPE_INT, number(fields[4])),
		text(fields[2]),
		text(fields[3]),
		value_integer(TYPE_TIME, time),
		text(fields[6]),
		value_integer(TYPE_INT, number(fields[7])),
	};
	struct recorder recorder;
	struct block *block = NULL;

	recorder_start(&recorder, COLUMNS, budget);

	bool good = recorder.sink.begin(&recorder.sink, &(struct tick){ TICK_NO_START, .end = time }, error) &&
		    recorder.sink.row(&recorder.sink, values, GRADE(QUALITY_EXACT), error) &&
		    recorder.sink.end(&recorder.sink, error) && recorder_take(&recorder, &block, error) &&
		    batch_add_answers(batch, number(fields[1]), 1, block, error);

	block_release(block);
	recorder_free(&recorder);
	return good;
}

static bool obey(struct batch *batch, struct budget *budget, char *line, struct error *error)
{
	const char *fields[FIELDS];

	for (size_t i = 0; i < LENGTH(fields); i++)
		fields[i] = line ? strsep(&line, "\t\n") : "";
	if (!strcmp(fields[0], "define"))
		return define(batch, fields, error);
	if (!strcmp(fields[0], "remove"))
		return batch_end_query(batch, number(fields[1]), error);
	if (!strcmp(fields[0], "event"))
		return add_event(batch, budget, fields, error);
	if (strcmp(fields[0], "last") != 0)
		return error_set(error, ERROR_USAGE, "unknown line '%s'", fields[0]);
	batch_set_marks(
		batch,
		&(struct marks){ .generation = 1, .time = number(fields[2]) * SECOND, .events = number(fields[1]) });
	return true;
}

int main(int argc, char **argv)
{
	struct budget budget = { .limit = SIZE_MAX };
	struct error error;
	char *line = NULL;
	size_t size = 0;

	if (argc != 2)
		errx(2, "usage: events STATE_DIR");

	struct store *store = store_open(argv[1], &error);
	struct batch *batch = store ? batch_new(ROOMY, &error) : NULL;
	bool good = batch;

	while (good && getline(&line, &size, stdin) > 0)
		good = obey(batch, &budget, line, &error);
	if (good)
		store_retain(store, &(struct retention){ RETENTION_HOT_AGE, .age = 86400 * SECOND });
	good = good && store_commit(store, batch, ROOMY, &size, &error);
	while (good && store_tidy(store, NULL))
		continue;
	free(line);
	batch_free(batch);
	store_close(store);
	if (!good)
		errx(1, "%s", error.message);
	return 0;
}
