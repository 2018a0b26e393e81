#include "userspace/input/rows/row_reader.h"

#include <assert.h>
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
#include "userspace/input/mmdb/mmdb.h"
#include "userspace/input/rows/chunk_rows.h"
#include "userspace/input/rows/record_chunks.h"
#include "userspace/input/rows/row_queue.h"
#include "userspace/input/rows/schema_guess.h"
#include "userspace/system/work_queue.h"

enum {
	MESSAGE_LIMIT = BAD_ROWS_REPORTED + 3, /* with "there are more", and a remark at each end */
	TYPE_INFERENCE_MS = 100, /* how long a pipe's first row waits for others that help to find the types */
	BAD_ROWS_AT_ONCE = 4096, /* after which a read that has good rows returns, so that its caller can be stopped */
	READS_BETWEEN_CHECKS = 16, /* of a guess */
	USUAL_TREE_LIMIT = 32 << 20,
	LEAST_TREE_LIMIT = 1 << 20,
	CHUNK_ROW_BYTES = 384 << 10, /* for the rows of one chunk, without their text */
	THREAD_MEMORY = CHUNK_THREAD_MEMORY + SLOTS_PER_THREAD * (CHUNK_ROW_BYTES + ROW_BUFFER_TEXT),
};

enum certainty { SCHEMA_CERTAIN, SCHEMA_GUESSED, SCHEMA_WRONG };

/* For a pipe, a thread does the reading from the first rows_read on. It shares only what is atomic, the row queue, and
 * what those publish. */
struct rows {
	struct wait_policy wait_policy;
	struct text_reader text;
	struct inferred_schema inferred_schema;
	struct mmdb *mmdb; /* in place of the inferred schema, or NULL */
	struct notices *notices;
	bool wanted[SCHEMA_COLUMN_LIMIT];
	bool has_rows, has_values[SCHEMA_COLUMN_LIMIT]; /* so far */
	bool started;                                   /* by the first read */
	struct row_converter converter;                 /* of the main reader */

	struct row_buffer *at_hand; /* whose rows are being given out; or NULL */
	size_t given;               /* of those */

	/* For a regular file. */
	struct row_buffer buffer; /* of the main reader */
	struct record_chunks *chunks;
	struct chunk_job job;
	struct chunk_rows *chunk_rows; /* by slot */
	const struct column_mentions *mentions;
	struct schema_guess guess;
	_Atomic enum certainty certainty;
	size_t reads; /* so far */

	/* For a pipe. */
	bool inferred;                   /* its schema has been */
	int64_t type_inference_deadline; /* monotonic ms, or 0 before the first row */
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

static bool send_rows(struct rows *rows)
{
	bool going = row_queue_send(rows->row_queue);

	rows->converter.rows = row_queue_buffer(rows->row_queue);
	return going;
}

static bool before_waiting(struct wait_policy *wait_policy)
{
	struct rows *rows = CONTAINER_OF(wait_policy, struct rows, wait_policy);

	rows->done = rows->text.bytes.stored_done;
	if (rows->row_queue && !send_rows(rows))
		return false;
	if (rows->inferred || !rows->inferred_schema.rows_seen)
		return true;
	if (!rows->type_inference_deadline)
		rows->type_inference_deadline =
			monotonic_ms() + (rows->inferred_schema.declared ? 0 : TYPE_INFERENCE_MS);

	int64_t left = rows->type_inference_deadline - monotonic_ms();

	return poll(&(struct pollfd){ .fd = rows->text.bytes.fd, .events = POLLIN }, 1, left > 0 ? (int)left : 0) > 0;
}

/* Messages are queued, because only the caller's thread may use the notices. */
static void queue_message(struct rows *rows, const char *place, const char *what)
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

static void queue_remark(struct rows *rows)
{
	char *remark = rows->inferred_schema.records->remark;

	if (*remark)
		queue_message(rows, "", remark);
	*remark = '\0';
}

/* `name` is NULL where no one column is at fault. */
static void count_bad_row(struct rows *rows, uint64_t line, size_t column, const char *name, const struct error *cause)
{
	uint64_t count = ++rows->bad_count;
	char place[256];

	if (count == BAD_ROWS_REPORTED + 1)
		queue_message(rows, "", "further bad rows are only counted");
	if (count > BAD_ROWS_REPORTED)
		return;
	if (name)
		snprintf(place, sizeof place, ", line %" PRIu64 ", column %zu (%.100s)", line, column, name);
	else
		snprintf(place, sizeof place, ", line %" PRIu64 ", column %zu", line, column);
	queue_message(rows, place, cause->message);
}

static void refuse_row(struct row_converter *converter, size_t column, const char *name, const struct error *cause)
{
	count_bad_row(CONTAINER_OF(converter, struct rows, converter), converter->records->line, column, name, cause);
}

/* With the main reader. */
static void read_some(struct rows *rows)
{
	enum record_status status = row_converter_add(&rows->converter, &rows->failure);

	if (status == RECORD_END || status == RECORD_FAILED) {
		queue_remark(rows);
		rows->status = status == RECORD_END ? ROWS_END : ROWS_FAILED;
	}
}

static bool parse_chunk(struct chunk_job *job, struct records *records, size_t slot)
{
	const struct rows *rows = CONTAINER_OF(job, struct rows, job);

	return chunk_rows_parse(&rows->chunk_rows[slot], records,
				&(struct chunk_rows_options){ .inferred = &rows->inferred_schema,
							      .wanted = rows->wanted,
							      .capacity = job->line_limit,
							      .inspects = rows->certainty == SCHEMA_GUESSED });
}

/* A bad row that the user is to hear of is left to the main reader, which knows its line. */
static bool accept_chunk(struct chunk_job *job, size_t slot)
{
	struct rows *rows = CONTAINER_OF(job, struct rows, job);
	struct chunk_rows *chunk = &rows->chunk_rows[slot];

	if (chunk->bad_count && rows->bad_count <= BAD_ROWS_REPORTED)
		return false;
	rows->bad_count += chunk->bad_count;
	rows->at_hand = &chunk->rows;
	rows->converter.record_count += chunk->converter.record_count;
	for (size_t i = 0; rows->certainty == SCHEMA_GUESSED && i < chunk->rows.width; i++)
		if (rows->guess.checked[i])
			type_inference_merge(&rows->guess.inferences[i], &chunk->inferences[i]);
	return true;
}

static bool infer_schema(struct rows *rows, struct error *error)
{
	rows->inferred = inferred_schema_read(&rows->inferred_schema, &rows->text, error);
	if (!rows->inferred)
		return false;
	if (rows->inferred_schema.stopped)
		return error_set(error, ERROR_INCOMPLETE, "stopped before the columns of %s were known",
				 rows->text.bytes.name);
	rows->converter.records = rows->inferred_schema.records;
	rows->certainty = rows->inferred_schema.sampled ? SCHEMA_GUESSED : SCHEMA_CERTAIN;
	queue_remark(rows);
	for (uint64_t i = 0; i < rows->inferred_schema.passed_count; i++) {
		const struct bad_row *bad =
			&rows->inferred_schema.passed[MIN(i, BAD_ROWS_REPORTED - 1)]; /* later ones are only counted */

		count_bad_row(rows, bad->line, bad->column, NULL, &bad->cause);
	}
	return true;
}

static void *read_pipe(void *argument)
{
	struct rows *rows = argument;

	if (!rows->inferred && !infer_schema(rows, &rows->failure))
		rows->status = ROWS_FAILED;
	else
		records_need(rows->inferred_schema.records, rows->wanted, rows->inferred_schema.schema.count);
	while (rows->status == ROWS_MORE) {
		read_some(rows);
		if (row_buffer_is_full(rows->converter.rows) && !send_rows(rows))
			break;
	}
	row_queue_finish(rows->row_queue);
	return NULL;
}

static bool start_thread(struct rows *rows, struct error *error)
{
	sigset_t all, usual;

	if (!row_queue_set_columns(rows->row_queue, &rows->inferred_schema.schema, rows->wanted, error))
		return false;
	rows->converter.rows = row_queue_buffer(rows->row_queue);
	/* Signals must interrupt the caller's waits, not this thread's. */
	sigfillset(&all);
	pthread_sigmask(SIG_BLOCK, &all, &usual);

	int code = pthread_create(&rows->thread, NULL, read_pipe, rows);

	pthread_sigmask(SIG_SETMASK, &usual, NULL);
	rows->threaded = !code;
	return !code || error_system(error, code, "cannot start a thread to read %s", rows->text.bytes.name);
}

static bool start_guess(struct rows *rows, struct error *error)
{
	if (!rows->guess.inferences &&
	    !schema_guess_start(&rows->guess, &rows->inferred_schema, rows->mentions, rows->wanted, error))
		return false;
	rows->converter.inferences = rows->guess.inferences;
	return true;
}

static void settle_guess(struct rows *rows, bool right)
{
	rows->certainty = right ? SCHEMA_CERTAIN : SCHEMA_WRONG;
	rows->converter.inferences = NULL;
	if (right)
		return;
	rows->status = ROWS_FAILED;
	error_set(&rows->failure, ERROR_RUNTIME, "the start of %s did not show its columns", rows->text.bytes.name);
}

/* A guess that does not hold so far is given up at once, although later rows could still make it right. */
static void check_guess(struct rows *rows)
{
	bool ended = rows->status != ROWS_MORE;

	if (rows->certainty != SCHEMA_GUESSED)
		return;
	rows->guess.record_count = rows->converter.record_count;
	if (!ended && ++rows->reads % READS_BETWEEN_CHECKS)
		return;

	bool holds = schema_guess_holds(&rows->guess, rows->status == ROWS_FAILED);

	if (ended || !holds)
		settle_guess(rows, holds);
}

static bool start_file(struct rows *rows, struct error *error)
{
	const struct schema *schema = &rows->inferred_schema.schema;
	struct records *records = rows->inferred_schema.records;
	size_t threads = rows->inferred_schema.options.threads;

	if (rows->certainty == SCHEMA_GUESSED && !start_guess(rows, error))
		return false;
	records_need(records, rows->certainty == SCHEMA_GUESSED ? rows->guess.checked : rows->wanted, schema->count);
	rows->converter.rows = &rows->buffer;
	if (!row_buffer_open(&rows->buffer, schema, rows->wanted, row_buffer_batch_capacity(schema, rows->wanted),
			     error))
		return false;
	if (!records->fork)
		return true;
	rows->job =
		(struct chunk_job){ .parse = parse_chunk,
				    .accept = accept_chunk,
				    .line_limit = howmany(CHUNK_ROW_BYTES, row_buffer_row_size(schema, rows->wanted)) };
	rows->chunk_rows = calloc(work_queue_slots(threads), sizeof *rows->chunk_rows);
	if (!rows->chunk_rows)
		return error_no_memory(error);
	rows->chunks = record_chunks_open(records, &rows->job, threads, error);
	return rows->chunks;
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
	    (!(pipe && options->declared) && !infer_schema(rows, error)))
		return false;
	if (!pipe)
		return true;
	rows->row_queue = row_queue_open(error);
	if (rows->row_queue)
		row_queue_wake(rows->row_queue); /* for a caller that polls before its first read */
	return rows->row_queue;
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
	rows->converter = (struct row_converter){ .inferred = &rows->inferred_schema, .refuse = refuse_row };
	rows->mentions = options->mentions;
	rows->inferred_schema.options = (struct inference_options){
		.tree_limit = max_memory ? MAX(max_memory / 4, (size_t)LEAST_TREE_LIMIT) : USUAL_TREE_LIMIT,
		.threads = threads_within(options->threads, max_memory ? threads_memory(max_memory) : SIZE_MAX,
					  THREAD_MEMORY),
		.sample_size = options->mentions ? GUESS_SAMPLE_SIZE : 0,
		.stop = options->stop,
	};
	if (!text_reader_open(&rows->text, options->path, &rows->wait_policy, error)) {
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

	if (!rows->notices || !rows->has_rows || !inferred_schema->declared || inferred_schema->records->places)
		return;
	for (size_t i = 0; i < inferred_schema->schema.count; i++)
		if (rows->wanted[i] && !rows->has_values[i])
			notices_say(rows->notices, "%s: no row has a value for the declared column '%s'",
				    rows->text.bytes.name, inferred_schema->schema.columns[i].name);
}

/* Frees what only the reading of a regular file needs, and ends its threads. */
static void end_file(struct rows *rows)
{
	record_chunks_close(rows->chunks);
	for (size_t i = 0; rows->chunk_rows && i < work_queue_slots(rows->inferred_schema.options.threads); i++)
		chunk_rows_free(&rows->chunk_rows[i]);
	free(rows->chunk_rows);
	row_buffer_close(&rows->buffer);
	rows->chunks = NULL;
	rows->chunk_rows = NULL;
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
	end_file(rows);
	say_messages(rows);
	say_missing_columns(rows);
	if (rows->notices && rows->bad_count)
		notices_say(rows->notices, "%s: %" PRIu64 " bad row%s left out", rows->text.bytes.name,
			    rows_bad_count(rows), rows->bad_count == 1 ? " was" : "s were");
	mmdb_close(rows->mmdb);
	schema_guess_free(&rows->guess);
	inferred_schema_free(&rows->inferred_schema);
	text_reader_close(&rows->text);
	free(rows);
}

const struct schema *rows_schema(const struct rows *rows)
{
	return rows->mmdb ? mmdb_schema(rows->mmdb) : &rows->inferred_schema.schema;
}

void rows_want(struct rows *rows, const bool *wanted)
{
	const struct schema *schema = rows_schema(rows);
	size_t time = schema_time(schema);

	assert(!rows->started);
	for (size_t i = 0; i < schema->count; i++)
		rows->wanted[i] = wanted[i] || i == time || schema->change_log;
}

bool rows_are_guessed(const struct rows *rows)
{
	return rows->certainty != SCHEMA_CERTAIN;
}

bool rows_confirm(struct rows *rows)
{
	struct error ignored;

	if (rows->certainty == SCHEMA_GUESSED)
		settle_guess(rows, start_guess(rows, &ignored) && schema_guess_prove(&rows->guess));
	return rows->certainty == SCHEMA_CERTAIN;
}

bool rows_were_misguessed(const struct rows *rows)
{
	return rows->certainty == SCHEMA_WRONG;
}

/* Sets `at_hand`, and returns whether it has rows or there may be more. */
static bool read_file(struct rows *rows)
{
	enum chunk_status chunk = rows->chunks && rows->status == ROWS_MORE
					  ? record_chunks_next(rows->chunks, &rows->failure)
					  : CHUNK_NONE;
	uint64_t bad_limit = rows->bad_count + BAD_ROWS_AT_ONCE;

	if (chunk == CHUNK_FAILED)
		rows->status = ROWS_FAILED;
	if (chunk != CHUNK_ACCEPTED) {
		rows->at_hand = &rows->buffer;
		row_buffer_clear(&rows->buffer);
		while (rows->status == ROWS_MORE && !row_buffer_is_full(&rows->buffer) && rows->bad_count < bad_limit)
			read_some(rows);
	}
	rows->done = rows->text.bytes.stored_done;
	check_guess(rows);
	if (rows->at_hand->count || rows->status == ROWS_MORE)
		return true;
	rows->at_hand = NULL;
	end_file(rows);
	return false;
}

static void note_values(struct rows *rows, const struct row_buffer *buffer)
{
	rows->has_rows |= buffer->count != 0;
	for (size_t i = 0; i < buffer->width; i++)
		if (rows->wanted[i] && !rows->has_values[i])
			rows->has_values[i] = memchr(buffer->columns[i].nulls, false, buffer->count);
}

/* Makes `at_hand` have rows that have not been given, or else NULL. */
static enum rows_status fetch_rows(struct rows *rows, struct error *error)
{
	bool more;

	if (rows->at_hand && rows->given < rows->at_hand->count)
		return ROWS_MORE;
	if (!rows->started && !(rows->row_queue ? start_thread(rows, error) : start_file(rows, error)))
		return ROWS_FAILED;
	rows->started = true;
	rows->given = 0;
	do
		more = rows->row_queue ? row_queue_receive(rows->row_queue, &rows->at_hand) : read_file(rows);
	while (more && !rows->row_queue && !rows->at_hand->count);
	say_messages(rows);
	if (rows->at_hand)
		note_values(rows, rows->at_hand);
	if (more)
		return ROWS_MORE;
	if (rows->status == ROWS_FAILED)
		*error = rows->failure;
	return rows->status;
}

enum rows_status rows_read_batch(struct rows *rows, const struct row_batch **batch, struct error *error)
{
	assert(!rows->mmdb);

	enum rows_status status = fetch_rows(rows, error);

	*batch = rows->at_hand ? row_buffer_batch(rows->at_hand, rows->given) : NULL;
	rows->given += *batch ? (*batch)->count : 0;
	return status;
}

/* Into zeroed values, `step` apart. Their members are set in place, as copying one that was only just put together
 * stalls the CPU. */
static void spread_column(struct vector column, size_t count, struct value *value, size_t step)
{
	for (size_t row = 0; row < count; row++, value += step)
		if (type_is_wide(column.type)) {
			*value = column.values[row];
		} else {
			value->integer = column.integers[row];
			value->type = column.nulls[row] ? TYPE_NULL : column.type;
		}
}

enum rows_status rows_read(struct rows *rows, struct value *values, size_t room, size_t *count, struct error *error)
{
	*count = 0;
	if (rows->mmdb)
		return mmdb_read(rows->mmdb, rows->wanted, values, room, count, error);

	enum rows_status status = fetch_rows(rows, error);
	const struct row_buffer *buffer = rows->at_hand;

	if (!buffer)
		return status;
	*count = MIN(room, buffer->count - rows->given);
	memset(values, 0, *count * buffer->width * sizeof *values);
	for (size_t i = 0; i < buffer->width; i++)
		if (buffer->columns[i].nulls)
			spread_column(vector_from(buffer->columns[i], rows->given), *count, values + i, buffer->width);
	rows->given += *count;
	return status;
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
