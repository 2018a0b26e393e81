/* answers STATE_DIR [HOT_SECONDS KEPT_SECONDS]: stores answers as the daemon would, in one commit, and then lets what
 * is due go cold and expire. Each line of stdin has fields between tabs. Times are in ns.
 *
 *     define  QUERY  NAME  MADE  WINDOWED  [TYPE  COLUMN]...
 *     remove  QUERY
 *     begin   QUERY  BATCH  START  END  QUALITY
 *     row     QUALITY  ERROR  VALUE...
 *     end
 *     gap     QUERY  FROM  TO  REASON
 *     now     TIME
 *
 * An answer needs its query's `define` before it; a MADE of 0 only recalls one that is stored. An empty ERROR or VALUE
 * is NULL, and a COLUMN or a TEXT is an x and its bytes in hex. */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cql/types/time_parse.h"
#include "userspace/store/write/store.h"

enum { COLUMN_LIMIT = 32, ROOMY = 1 << 30 };

struct writing {
	struct batch *batch;
	struct budget budget;
	struct recorder recorder;
	struct heading_column columns[COLUMN_LIMIT]; /* of the last `define`; their names last only for that line */
	size_t count;
	int64_t query;
	uint64_t sequence;
	char *rest; /* of the line */
};

static char *field(struct writing *writing)
{
	if (!writing->rest)
		errx(2, "a line is too short");
	return strsep(&writing->rest, "\t");
}

static int64_t number(struct writing *writing)
{
	return strtoll(field(writing), NULL, 10);
}

static struct value unhex(char *text)
{
	size_t length = 0;

	for (const char *at = text + 1; at[0] && at[1]; at += 2)
		text[length++] = (char)strtoul((char[]){ at[0], at[1], 0 }, NULL, 16);
	text[length] = '\0';
	return value_text(text, length);
}

static enum quality quality(struct writing *writing)
{
	const char *name = field(writing);
	enum quality found = QUALITY_EXACT;

	while (found < QUALITY_OTHER && strcmp(name, quality_name(found)) != 0)
		found++;
	return found;
}

static bool define(struct writing *writing, struct error *error)
{
	struct stored_query query = { number(writing), .text = "" };

	query.name = field(writing);
	query.made = number(writing);

	bool windowed = number(writing);

	for (writing->count = 0; writing->rest && writing->count < COLUMN_LIMIT; writing->count++) {
		const char *type = field(writing);

		writing->columns[writing->count] = (struct heading_column){ unhex(field(writing)).text.bytes,
									    .type = type_named(type, strlen(type)) };
	}
	return !query.made || batch_add_query(writing->batch, &query,
					      &(struct heading){ writing->columns, writing->count, windowed, true,
								 .streamed = !windowed },
					      error);
}

static bool begin(struct writing *writing, struct error *error)
{
	struct tick tick = { 0 };

	writing->query = number(writing);
	writing->sequence = (uint64_t)number(writing);
	tick.start = number(writing);
	tick.end = number(writing);
	tick.quality = quality(writing);
	recorder_free(&writing->recorder);
	recorder_start(&writing->recorder, writing->count, &writing->budget);
	return writing->recorder.sink.begin(&writing->recorder.sink, &tick, error);
}

static bool row(struct writing *writing, struct error *error)
{
	struct grade grade = { .quality = quality(writing) };
	const char *bound = field(writing);
	struct value values[COLUMN_LIMIT] = { 0 };

	grade.bounded = *bound;
	grade.error = strtod(bound, NULL);
	for (size_t i = 0; i < writing->count; i++) {
		enum type type = writing->columns[i].type;
		char *text = field(writing);

		if (*text && type == TYPE_TEXT)
			values[i] = unhex(text);
		else if (*text && type == TYPE_TIME)
			values[i] = value_integer(type, strtoll(text, NULL, 10));
		else if (*text && !value_parse(type, text, strlen(text), &values[i]))
			errx(2, "'%s' is no %s", text, type_name(type));
	}
	return writing->recorder.sink.row(&writing->recorder.sink, values, grade, error);
}

static bool end(struct writing *writing, struct error *error)
{
	struct block *block = NULL;
	bool good = writing->recorder.sink.end(&writing->recorder.sink, error) &&
		    recorder_take(&writing->recorder, &block, error) &&
		    batch_add_answers(writing->batch, writing->query, writing->sequence, block, error);

	block_release(block);
	return good;
}

static bool add_gap(struct writing *writing, struct error *error)
{
	struct stored_gap gap = { .query = number(writing) };

	gap.from = number(writing);
	gap.to = number(writing);
	snprintf(gap.reason, sizeof gap.reason, "%s", field(writing));
	return batch_add_gap(writing->batch, &gap, error);
}

static bool obey(struct writing *writing, struct error *error)
{
	const char *word = field(writing);

	if (!strcmp(word, "define"))
		return define(writing, error);
	if (!strcmp(word, "remove"))
		return batch_end_query(writing->batch, number(writing), error);
	if (!strcmp(word, "begin"))
		return begin(writing, error);
	if (!strcmp(word, "row"))
		return row(writing, error);
	if (!strcmp(word, "end"))
		return end(writing, error);
	if (!strcmp(word, "gap"))
		return add_gap(writing, error);
	if (strcmp(word, "now") != 0)
		return error_set(error, ERROR_USAGE, "unknown line '%s'", word);
	batch_set_marks(writing->batch, &(struct marks){ .generation = 1, .time = number(writing) });
	return true;
}

int main(int argc, char **argv)
{
	struct error error;
	char *line = NULL;
	size_t size = 0;

	if (argc != 2 && argc != 4)
		errx(2, "usage: answers STATE_DIR [HOT_SECONDS KEPT_SECONDS]");

	struct store *store = store_open(argv[1], &error);
	struct writing writing = { store ? batch_new(ROOMY, &error) : NULL, .budget.limit = SIZE_MAX };
	bool good = writing.batch;

	recorder_start(&writing.recorder, 0, &writing.budget);
	while (good && getline(&line, &size, stdin) > 0) {
		line[strcspn(line, "\n")] = '\0';
		writing.rest = line;
		good = obey(&writing, &error);
	}
	if (good && argc == 4)
		store_retain(store, &(struct retention){ strtoll(argv[2], NULL, 10) * SECOND,
							 .age = strtoll(argv[3], NULL, 10) * SECOND });
	good = good && store_commit(store, writing.batch, ROOMY, &size, &error);
	while (good && store_tidy(store, NULL))
		continue;
	free(line);
	recorder_free(&writing.recorder);
	batch_free(writing.batch);
	store_close(store);
	if (!good)
		errx(1, "%s", error.message);
	return 0;
}
