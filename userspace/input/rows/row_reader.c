#include "userspace/input/rows/row_reader.h"

#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "cql/types/time_parse.h"
#include "userspace/input/capture/capture.h"
#include "userspace/input/mmdb/mmdb.h"
#include "userspace/input/rows/infer_schema.h"
#include "userspace/input/rows/row_queue.h"

enum {
	MESSAGE_LIMIT = BAD_ROWS_TOLD + 3, /* with "there are more", and a remark at each end */
	TYPE_INFERENCE_MS = 100, /* how long a pipe's first row waits for others that help to find the types */
	BAD_ROWS_AT_ONCE = 4096, /* after which a read returns, so that its caller can be stopped */
	USUAL_TREE_LIMIT = 32 << 20,
	LEAST_TREE_LIMIT = 1 << 20,
};

/* For a pipe, a thread does the reading from the first rows_read on. It shares only what is atomic, the row queue, and
 * what those publish. */
struct rows {
	struct wait_policy wait_policy;
	struct characters text;
	struct inferred_schema inferred_schema;
	struct mmdb *mmdb; /* in place of the inferred schema, or NULL */
	struct notices *notices;
	size_t time; /* the column */
	bool wanted[SCHEMA_COLUMN_LIMIT];
	bool has_rows, has_values[SCHEMA_COLUMN_LIMIT]; /* so far; runs of numbers are not noted */

	bool drawn;                      /* the inferred schema is */
	int64_t type_inference_deadline; /* monotonic ms, or 0 before the first row */
	char *texts;                     /* of a regular file's latest rows */
	struct row_queue *row_queue;
	pthread_t thread;
	bool threaded;

	enum rows_status status;
	struct error failure;
	_Atomic uint64_t bad_count, done;
	struct error messages[MESSAGE_LIMIT];
	_Atomic size_t message_count;
	size_t messages_said;
};

static int64_t monotonic_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000 + now.tv_nsec / MILLISECOND;
}

static bool before_waiting(struct wait_policy *wait_policy)
{
	struct rows *rows = (struct rows *)wait_policy;

	rows->done = rows->text.bytes.stored_done;
	if (rows->row_queue && !row_queue_send(rows->row_queue))
		return false;
	if (rows->drawn || !rows->inferred_schema.surveyed)
		return true;
	if (!rows->type_inference_deadline)
		rows->type_inference_deadline =
			monotonic_ms() + (rows->inferred_schema.declared ? 0 : TYPE_INFERENCE_MS);

	int64_t left = rows->type_inference_deadline - monotonic_ms();

	return poll(&(struct pollfd){ .fd = rows->text.bytes.fd, .events = POLLIN }, 1, left > 0 ? (int)left : 0) > 0;
}

/* Queued, because only the caller's thread may speak. */
static void tell(struct rows *rows, const char *place, const char *what)
{
	error_set(&rows->messages[rows->message_count], ERROR_INCOMPLETE, "%s%s: %s", rows->text.bytes.name, place,
		  what);
	rows->message_count++;
	if (rows->row_queue)
		row_queue_wake(rows->row_queue);
}

static void say_messages(struct rows *rows)
{
	for (; rows->notices && rows->messages_said < rows->message_count; rows->messages_said++)
		notices_say(rows->notices, "%s", rows->messages[rows->messages_said].message);
}

static void tell_remark(struct rows *rows)
{
	char *remark = rows->inferred_schema.records->remark;

	if (*remark)
		tell(rows, "", remark);
	*remark = '\0';
}

/* `name` is NULL where no one column is at fault. */
static void count_bad_row(struct rows *rows, uint64_t line, size_t column, const char *name, const struct error *cause)
{
	uint64_t count = ++rows->bad_count;
	char place[256];

	if (count == BAD_ROWS_TOLD + 1)
		tell(rows, "", "further bad rows are only counted");
	if (count > BAD_ROWS_TOLD)
		return;
	if (name)
		snprintf(place, sizeof place, ", line %" PRIu64 ", column %zu (%.100s)", line, column, name);
	else
		snprintf(place, sizeof place, ", line %" PRIu64 ", column %zu", line, column);
	tell(rows, place, cause->message);
}

static bool refuse_value(struct rows *rows, size_t column, const struct error *cause)
{
	const size_t *places = rows->inferred_schema.records->places;

	count_bad_row(rows, rows->inferred_schema.records->line, (places ? places[column] : column) + 1,
		      rows->inferred_schema.schema.columns[column].name, cause);
	return false;
}

static bool is_change(const struct value *op)
{
	return op->type == TYPE_TEXT && op->text.length == 1 && (*op->text.bytes == '+' || *op->text.bytes == '-');
}

static bool are_in_time(const struct rows *rows, const struct value *values, size_t count)
{
	size_t width = rows->inferred_schema.schema.count;

	for (size_t i = 0; rows->time < width && i < count; i++)
		if ((uint64_t)values[i * width + rows->time].integer >= CAPTURE_TS_LIMIT)
			return false;
	return true;
}

static bool add_row(struct rows *rows, const struct input_field *fields, struct load *load, struct error *cause)
{
	const struct inferred_schema *inferred_schema = &rows->inferred_schema;
	size_t width = inferred_schema->schema.count, text_size = 0;
	struct value *values = load->values + load->count * width;

	for (size_t i = 0; i < width; i++) {
		struct value *value = &values[i];

		if (!rows->wanted[i]) {
			*value = (struct value){ 0 };
		} else if (!field_convert(&fields[i], &inferred_schema->spellings[i], value, cause)) {
			return refuse_value(rows, i, cause);
		} else if (value->type == TYPE_TEXT) {
			if (value->text.length > RECORD_SIZE_LIMIT - text_size) {
				error_set(cause, ERROR_INCOMPLETE, "the row has more than %d bytes of text",
					  RECORD_SIZE_LIMIT);
				return refuse_value(rows, i, cause);
			}
			value->text.bytes =
				memcpy(load->text + load->text_size + text_size, value->text.bytes, value->text.length);
			text_size += value->text.length;
		}
	}
	if (rows->time < width && values[rows->time].type == TYPE_NULL) {
		error_set(cause, ERROR_INCOMPLETE, "the row has no time");
		return refuse_value(rows, rows->time, cause);
	}
	if (!are_in_time(rows, values, 1)) {
		error_set(cause, ERROR_INCOMPLETE, "a row's time must be from 1970 to 2199");
		return refuse_value(rows, rows->time, cause);
	}
	if (inferred_schema->schema.change_log && !is_change(&values[1])) {
		error_set(cause, ERROR_INCOMPLETE, "a change log's op is + or -");
		return refuse_value(rows, 1, cause);
	}
	for (size_t i = 0; i < width; i++)
		rows->has_values[i] |= values[i].type != TYPE_NULL;
	rows->has_rows = true;
	load->count++;
	load->text_size += text_size;
	return true;
}

/* Whether every field has the plain number that its column wants. */
static bool convert_numbers(const struct inferred_schema *inferred_schema, const struct input_field *fields,
			    size_t count, struct value *values)
{
	size_t width = inferred_schema->schema.count;

	for (size_t i = 0; i < width; i++) {
		enum type type = inferred_schema->spellings[i].type;

		for (size_t at = i; at < count * width; at += width)
			if (!field_convert_digits(&fields[at], type, &values[at]))
				return false;
	}
	return true;
}

/* Returns how many records it took. */
static size_t read_numbers(struct rows *rows, struct load *load)
{
	struct records *records = rows->inferred_schema.records;
	struct input_field fields[RECORD_RUN_FIELDS];
	size_t width = rows->inferred_schema.schema.count;
	size_t count = records->next_numbers(records, fields, MIN(RECORD_RUN_FIELDS / width, load->room - load->count));
	struct value *values = load->values + load->count * width;

	if (count && convert_numbers(&rows->inferred_schema, fields, count, values) && are_in_time(rows, values, count))
		load->count += count;
	else /* their text is far less than a row's limit, so it fits */
		for (size_t i = 0; i < count; i++, records->line++)
			add_row(rows, fields + i * width, load, &rows->failure);
	return count;
}

/* A pipe's load is NULL: a wait for the record sends the one at hand. Returns false if it met a bad row or the end. */
static bool read_some(struct rows *rows, struct load *load)
{
	struct records *records = rows->inferred_schema.records;

	if (records->next_numbers && read_numbers(rows, load ? load : row_queue_load(rows->row_queue)))
		return true;

	enum record_status status = records->next(records, &rows->failure);

	if (status == RECORD_READ)
		return add_row(rows, records->fields, load ? load : row_queue_load(rows->row_queue), &rows->failure);
	if (status == RECORD_BAD) {
		count_bad_row(rows, records->line, records->column, NULL, &rows->failure);
	} else {
		tell_remark(rows);
		rows->status = status == RECORD_END ? ROWS_END : ROWS_FAILED;
	}
	return false;
}

static bool draw(struct rows *rows, struct error *error)
{
	rows->drawn = inferred_schema_read(&rows->inferred_schema, &rows->text, error);
	if (!rows->drawn)
		return false;
	tell_remark(rows);
	for (uint64_t i = 0; i < rows->inferred_schema.passed_count; i++) {
		const struct bad_row *bad =
			&rows->inferred_schema.passed[MIN(i, BAD_ROWS_TOLD - 1)]; /* later ones are only counted */

		count_bad_row(rows, bad->line, bad->column, NULL, &bad->cause);
	}
	return true;
}

static void *read_pipe(void *argument)
{
	struct rows *rows = argument;

	if (!rows->drawn && !draw(rows, &rows->failure))
		rows->status = ROWS_FAILED;
	while (rows->status == ROWS_MORE)
		if (read_some(rows, NULL) && load_is_full(row_queue_load(rows->row_queue)) &&
		    !row_queue_send(rows->row_queue))
			break;
	row_queue_finish(rows->row_queue);
	return NULL;
}

static bool start_thread(struct rows *rows, struct error *error)
{
	sigset_t all, usual;

	/* Signals must interrupt the caller's waits, not this thread's. */
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &usual);

	int code = pthread_create(&rows->thread, NULL, read_pipe, rows);

	pthread_sigmask(SIG_SETMASK, &usual, NULL);
	rows->threaded = !code;
	return !code || error_system(error, code, "cannot start a thread to read %s", rows->text.bytes.name);
}

static bool prepare(struct rows *rows, const struct rows_options *options, struct error *error)
{
	bool pipe = rows->text.bytes.pipe;

	memset(rows->wanted, true, sizeof rows->wanted);
	if (mmdb_is(&rows->text.bytes)) {
		rows->mmdb = mmdb_open(&rows->text.bytes, options, error);
		return rows->mmdb;
	}
	if (!inferred_schema_start(&rows->inferred_schema, options->name, options->declared, options->table, error) ||
	    (!(pipe && options->declared) && !draw(rows, error)))
		return false;
	rows->time = schema_time(&rows->inferred_schema.schema);
	if (pipe) {
		rows->row_queue = row_queue_open(rows->inferred_schema.schema.count, error);
		if (rows->row_queue)
			row_queue_wake(rows->row_queue); /* for a caller that polls before its first read */
		return rows->row_queue;
	}
	rows->texts = malloc(ROW_QUEUE_TEXT_ROOM);
	return rows->texts || error_no_memory(error);
}

struct rows *rows_open(const struct rows_options *options, struct error *error)
{
	return rows_open_within(options, 0, error);
}

struct rows *rows_open_within(const struct rows_options *options, size_t max_memory, struct error *error)
{
	struct rows *rows = calloc(1, sizeof *rows);

	if (!rows) {
		error_no_memory(error);
		return NULL;
	}
	rows->wait_policy.lasts = before_waiting;
	rows->notices = options->notices;
	rows->inferred_schema.tree_limit =
		max_memory ? MAX(max_memory / 4, (size_t)LEAST_TREE_LIMIT) : USUAL_TREE_LIMIT;
	if (!characters_open(&rows->text, options->path, &rows->wait_policy, error)) {
		free(rows);
		return NULL;
	}
	if (prepare(rows, options, error))
		return rows;
	rows_close(rows);
	return NULL;
}

/* JSON and XML have no header against which a misspelt declaration would fail. */
static void say_missing_columns(const struct rows *rows)
{
	const struct inferred_schema *inferred_schema = &rows->inferred_schema;

	if (!rows->notices || !rows->has_rows || !inferred_schema->declared || inferred_schema->records->places ||
	    inferred_schema->records->next_numbers)
		return;
	for (size_t i = 0; i < inferred_schema->schema.count; i++)
		if (rows->wanted[i] && !rows->has_values[i])
			notices_say(rows->notices, "%s: no row has a value for the declared column '%s'",
				    rows->text.bytes.name, inferred_schema->schema.columns[i].name);
}

void rows_close(struct rows *rows)
{
	if (!rows)
		return;
	if (rows->threaded) {
		row_queue_stop(rows->row_queue);
		pthread_join(rows->thread, NULL);
	}
	row_queue_close(rows->row_queue);
	say_messages(rows);
	say_missing_columns(rows);
	if (rows->notices && rows->bad_count)
		notices_say(rows->notices, "%s: %" PRIu64 " bad row%s left out", rows->text.bytes.name,
			    rows_bad_count(rows), rows->bad_count == 1 ? " was" : "s were");
	mmdb_close(rows->mmdb);
	inferred_schema_free(&rows->inferred_schema);
	characters_close(&rows->text);
	free(rows->texts);
	free(rows);
}

const struct schema *rows_schema(const struct rows *rows)
{
	return rows->mmdb ? mmdb_schema(rows->mmdb) : &rows->inferred_schema.schema;
}

void rows_want(struct rows *rows, const bool *wanted)
{
	const struct schema *schema = rows_schema(rows);

	for (size_t i = 0; i < schema->count; i++)
		rows->wanted[i] = wanted[i] || i == rows->time || schema->change_log;
}

static bool read_file(struct rows *rows, struct value *values, size_t room, size_t *count)
{
	struct load load = { .values = values, .room = room, .text = rows->texts };

	for (size_t bad = 0;
	     rows->status == ROWS_MORE && !load_is_full(&load) && (bad < BAD_ROWS_AT_ONCE || !load.count);)
		bad += !read_some(rows, &load);
	rows->done = rows->text.bytes.stored_done;
	*count = load.count;
	return load.count || rows->status == ROWS_MORE;
}

enum rows_status rows_read(struct rows *rows, struct value *values, size_t room, size_t *count, struct error *error)
{
	*count = 0;
	if (rows->mmdb)
		return mmdb_read(rows->mmdb, rows->wanted, values, room, count, error);
	if (rows->row_queue && !rows->threaded && !start_thread(rows, error))
		return ROWS_FAILED;

	bool more = rows->row_queue ? row_queue_receive(rows->row_queue, values, room, count)
				    : read_file(rows, values, room, count);

	say_messages(rows);
	if (more)
		return ROWS_MORE;
	if (rows->status == ROWS_FAILED)
		*error = rows->failure;
	return rows->status;
}

int rows_descriptor(const struct rows *rows)
{
	return rows->row_queue ? row_queue_descriptor(rows->row_queue) : -1;
}

void rows_position(const struct rows *rows, uint64_t *done, uint64_t *total)
{
	*total = rows->text.bytes.stored_total;
	*done = rows->mmdb ? (uint64_t)(mmdb_progress(rows->mmdb) * (double)*total) : rows->done;
}

uint64_t rows_bad_count(const struct rows *rows)
{
	return rows->bad_count;
}
