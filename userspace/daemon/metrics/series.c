#include "userspace/daemon/metrics/series.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "userspace/daemon/metrics/metric_names.h"
#include "userspace/output/safe_text.h"

/* A row's words. The values are doubles, as in Prometheus, with NaN for NULL. */
enum { WORD_STANDING, WORD_CHANGED, WORD_ERROR, WORD_VALUES };

/* Rows get their series in this order, so that a counter which has one keeps it. */
enum standing { STANDING_OTHER, STANDING_HOLDS, STANDING_WAITS, STANDING_STALE, STANDING_SHOWN };

struct update {
	struct sink sink;
	struct series *series;
	const struct heading *heading;
	const struct config *config;
	int64_t now;
	struct hash_table before;
	char (*labels)[METRIC_NAME_SIZE]; /* for each column that is a key */
	struct buffer key;
	bool counts; /* it has a counter */
	size_t row_count;
};

bool series_measures(const struct heading_column *column)
{
	return column->role != ROLE_KEY &&
	       (column->type == TYPE_INT || column->type == TYPE_FLOAT || column->type == TYPE_BOOL);
}

static bool has_counter(const struct heading *heading)
{
	for (size_t i = 0; i < heading->count; i++)
		if (heading->columns[i].role == ROLE_COUNTER && series_measures(&heading->columns[i]))
			return true;
	return false;
}

static bool put(struct buffer *to, const char *bytes, size_t size, struct budget *budget, struct error *error)
{
	uint8_t *room = buffer_extend(to, size, budget, error);

	if (room)
		memcpy(room, bytes, size);
	return room;
}

bool series_escape(struct buffer *to, const char *text, size_t length, struct budget *budget, struct error *error)
{
	for (const char *end = text + length; text < end;) {
		struct text_character character = text_next(text, (size_t)(end - text));
		char escape[16] = "";

		if (*text == '\\' || *text == '"' || *text == '\n')
			snprintf(escape, sizeof escape, "\\%c", *text == '\n' ? 'n' : *text);
		else if (!character.harmless && character.size == 1)
			snprintf(escape, sizeof escape, "\\\\x%02x", (uint8_t)*text);
		else if (!character.harmless)
			snprintf(escape, sizeof escape, "\\\\u%04x", (unsigned)character.code);
		if (!put(to, *escape ? escape : text, *escape ? strlen(escape) : character.size, budget, error))
			return false;
		text += character.size;
	}
	return true;
}

/* To Prometheus an empty label is an absent one. */
static bool put_label(struct update *update, const char *name, const struct value *value, struct error *error)
{
	struct budget *budget = update->before.budget;
	struct buffer *key = &update->key;
	char formatted[VALUE_TEXT_SIZE];
	struct value text = value->type == TYPE_TEXT ? *value : value_text(formatted, value_format(value, formatted));

	return !text.text.length || ((!key->size || put(key, ",", 1, budget, error)) &&
				     put(key, name, strlen(name), budget, error) && put(key, "=\"", 2, budget, error) &&
				     series_escape(key, text.text.bytes, text.text.length, budget, error) &&
				     put(key, "\"", 1, budget, error));
}

static bool make_key(struct update *update, const struct value *values, bool other, struct error *error)
{
	const struct heading *heading = update->heading;

	update->key.size = 0;
	if (other)
		return put_label(update, "other", &(struct value){ .type = TYPE_BOOL, .integer = true }, error);
	for (size_t i = 0; i < heading->count; i++)
		if (heading->columns[i].role == ROLE_KEY && !put_label(update, update->labels[i], &values[i], error))
			return false;
	return true;
}

/* Returns whether a counter differs from that of `old`, which may be NULL. */
static bool put_values(const struct heading *heading, const struct value *values, struct entry *row,
		       const struct entry *old)
{
	bool changed = !old;

	for (size_t i = 0, word = WORD_VALUES; i < heading->count; i++) {
		if (!series_measures(&heading->columns[i]))
			continue;

		double number = values[i].type == TYPE_FLOAT ? values[i].real : (double)values[i].integer;

		if (values[i].type == TYPE_NULL)
			number = NAN;
		memcpy(&row->words[word], &number, sizeof number);
		changed |= old && heading->columns[i].role == ROLE_COUNTER && old->words[word] != row->words[word];
		word++;
	}
	return changed;
}

static bool take_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct update *update = CONTAINER_OF(sink, struct update, sink);
	struct hash_table *rows = &update->series->rows;
	bool other = grade.quality == QUALITY_OTHER;
	size_t count = rows->count;

	if (rows->word_count == WORD_VALUES ||
	    (update->row_count++ / SERIES_CANDIDATES >= update->config->max_series && !other))
		return true;
	if (!make_key(update, values, other, error))
		return false;

	struct entry *row = hash_table_enter(rows, update->key.bytes, update->key.size, error);

	if (!row || rows->count == count) /* the first row with these labels stays */
		return row;

	const struct entry *old = hash_table_find(&update->before, update->key.bytes, update->key.size);
	bool changed = put_values(update->heading, values, row, old);

	row->words[WORD_CHANGED] = changed || !old ? update->now : old->words[WORD_CHANGED];
	memcpy(&row->words[WORD_ERROR], &(double){ grade.bounded ? grade.error : NAN }, sizeof(double));
	if (other)
		row->words[WORD_STANDING] = STANDING_OTHER;
	else if (update->counts && update->key.size &&
		 update->now - row->words[WORD_CHANGED] > update->config->series_expiry)
		row->words[WORD_STANDING] = STANDING_STALE;
	else
		row->words[WORD_STANDING] =
			old && old->words[WORD_STANDING] == STANDING_SHOWN ? STANDING_HOLDS : STANDING_WAITS;
	return true;
}

static bool take_begin(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct series *series = CONTAINER_OF(sink, struct update, sink)->series;

	(void)error;
	series->tick = *tick;
	series->answered = true;
	return true;
}

static bool name_labels(struct update *update, struct error *error)
{
	const struct heading *heading = update->heading;
	struct hash_table taken = { .word_count = 0, .seed = update->before.seed, .budget = update->before.budget };
	bool good = true;

	update->labels = calloc(heading->count + 1, METRIC_NAME_SIZE);
	if (!update->labels)
		return error_no_memory(error);
	for (size_t i = 0; good && i < heading->count; i++)
		if (heading->columns[i].role == ROLE_KEY)
			good = metric_names_label(&taken, heading->columns[i].name, update->labels[i], error);
	hash_table_free(&taken);
	return good;
}

static void give_places(struct series *series, size_t places)
{
	for (enum standing standing = STANDING_OTHER; standing < STANDING_STALE; standing++) {
		hash_table_for_each(&series->rows, row) {
			if (row->words[WORD_STANDING] == standing && series->shown < places) {
				row->words[WORD_STANDING] = STANDING_SHOWN;
				series->shown++;
			}
		}
	}
}

static double largest_error(const struct series *series)
{
	double largest = NAN, error;

	if (series->tick.quality < QUALITY_ESTIMATED)
		return 0;
	hash_table_for_each(&series->rows, row) {
		if (row->words[WORD_STANDING] != STANDING_SHOWN)
			continue;
		memcpy(&error, &row->words[WORD_ERROR], sizeof error);
		if (isnan(error))
			return NAN;
		largest = fmax(largest, error);
	}
	return largest;
}

bool series_update(struct series *series, const struct query_health *query, const struct config *config, int64_t now,
		   struct error *error)
{
	const struct heading *heading = query->heading;
	const struct block *block = query->failed ? NULL : query->latest;
	struct update update = { .sink = { .begin = take_begin, .row = take_row, .end = sink_skip_end },
				 .series = series,
				 .heading = heading,
				 .config = config,
				 .now = now,
				 .before = series->rows };
	struct budget *budget = series->rows.budget;
	size_t words = WORD_VALUES;

	for (size_t i = 0; block && !heading->streamed && i < heading->count; i++)
		words += series_measures(&heading->columns[i]);
	if (words != update.before.word_count) /* the name has been defined again */
		hash_table_free(&update.before);
	*series = (struct series){ .rows = { .word_count = words, .seed = update.before.seed, .budget = budget } };
	update.counts = block && has_counter(heading);

	bool good = !block || (name_labels(&update, error) && buffer_extend(&update.key, 0, budget, error) &&
			       block_play(block->bytes + block->last_tick, block->size - block->last_tick, heading,
					  &update.sink, error));

	give_places(series, config->max_series);
	series->error = largest_error(series);
	series->omitted = update.row_count - series->shown;
	hash_table_free(&update.before);
	buffer_free(&update.key, budget);
	free(update.labels);
	return good;
}

bool series_value(const struct entry *row, size_t nth, double *value)
{
	memcpy(value, &row->words[WORD_VALUES + nth], sizeof *value);
	return row->words[WORD_STANDING] == STANDING_SHOWN && !isnan(*value);
}

void series_rest(struct series *series, const struct heading *heading)
{
	if (!heading || !has_counter(heading))
		hash_table_free(&series->rows);
}
