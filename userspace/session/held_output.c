#include "userspace/session/held_output.h"

#include <stdlib.h>

enum { HELD_LIMIT = 1 << 20 }; /* bytes */

/* In the log, a row is followed by its values and then their text, and a notice by its text and a NUL. */
struct logged_call {
	enum { CALL_BEGIN, CALL_ROW, CALL_END, CALL_NOTICE } kind;
	union {
		struct tick tick;
		struct grade grade;
	};
};

/* A failure stays on the stream, where it is found before the log is used. */
static void log_bytes(struct held_output *held, const void *bytes, size_t size)
{
	held->logged += size ? fwrite(bytes, 1, size, held->log) : 0;
}

static void log_call(struct held_output *held, struct logged_call call)
{
	log_bytes(held, &call, sizeof call);
}

static void say(struct notices *notices, const char *message)
{
	struct held_output *held = CONTAINER_OF(notices, struct held_output, notices);

	if (held->log) {
		log_call(held, (struct logged_call){ .kind = CALL_NOTICE });
		log_bytes(held, message, strlen(message) + 1);
	} else if (held->client->notices) {
		held->client->notices->say(held->client->notices, message);
	}
}

/* A preview is of no use later, and once the files have been read there is nothing to wait for. */
static bool begin_answer(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct held_output *held = CONTAINER_OF(sink, struct held_output, sink);

	if (held->log && held->logged < HELD_LIMIT && !tick->provisional && named_files_are_guessed(held->files)) {
		log_call(held, (struct logged_call){ .kind = CALL_BEGIN, .tick = *tick });
		return true;
	}
	return held_output_release(held, error) && held->output->begin(held->output, tick, error);
}

static bool add_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct held_output *held = CONTAINER_OF(sink, struct held_output, sink);

	if (!held->log)
		return held->output->row(held->output, values, grade, error);

	size_t width = held->run->plan->heading.count;

	log_call(held, (struct logged_call){ .kind = CALL_ROW, .grade = grade });
	log_bytes(held, values, width * sizeof *values);
	for (size_t i = 0; i < width; i++)
		if (values[i].type == TYPE_TEXT)
			log_bytes(held, values[i].text.bytes, values[i].text.length);
	return held->logged < HELD_LIMIT || held_output_release(held, error);
}

static bool end_answer(struct sink *sink, struct error *error)
{
	struct held_output *held = CONTAINER_OF(sink, struct held_output, sink);

	if (!held->log)
		return held->output->end(held->output, error);
	log_call(held, (struct logged_call){ .kind = CALL_END });
	return true;
}

static bool flush(struct sink *sink, struct error *error)
{
	const struct held_output *held = CONTAINER_OF(sink, struct held_output, sink);

	return held->log || !held->client->flush || held->client->flush(held->output, error);
}

/* The run has not yet given its sink to an executor, so it can have the client's own. */
static bool release_for_run(struct run_check *check, struct error *error)
{
	struct held_output *held = CONTAINER_OF(check, struct held_output, check);

	if (!held_output_release(held, error))
		return false;
	held->run->output = held->output;
	held->run->flush = held->client->flush;
	return true;
}

void held_output_init(struct held_output *held, struct session_client *client, struct named_files *files)
{
	*held = (struct held_output){ .notices.say = say,
				      .client = client,
				      .files = files,
				      .sink = { .begin = begin_answer, .row = add_row, .end = end_answer },
				      .check.passes = release_for_run };
}

bool held_output_hold(struct held_output *held, struct error *error)
{
	held->log = open_memstream(&held->bytes, &held->size);
	return held->log || error_no_memory(error);
}

void held_output_drop(struct held_output *held)
{
	if (held->log)
		fclose(held->log);
	free(held->bytes);
	held_output_init(held, held->client, held->files);
}

/* The client may change its progress line as it opens its sink. */
static bool open_output(struct held_output *held, struct error *error)
{
	struct run *run = held->run;

	if (run->progress)
		progress_clear(run->progress);
	held->output = held->client->open(held->client, &run->plan->heading, error);
	run->progress = held->client->progress;
	return held->output;
}

bool held_output_connect(struct held_output *held, struct run *run, struct error *error)
{
	held->run = run;
	if (!held->log)
		return open_output(held, error) && release_for_run(&held->check, error);
	run->output = &held->sink;
	run->flush = flush;
	run->progress = held->client->progress;
	run->before_reading_once = &held->check;
	return true;
}

/* Returns the end of the row. */
static const char *take_row(const char *at, struct value *values, size_t width)
{
	memcpy(values, at, width * sizeof *values);
	at += width * sizeof *values;
	for (size_t i = 0; i < width; i++)
		if (values[i].type == TYPE_TEXT) {
			values[i].text.bytes = at;
			at += values[i].text.length;
		}
	return at;
}

static bool replay(struct held_output *held, struct error *error)
{
	size_t width = held->run->plan->heading.count;
	struct value *values = calloc(width + 1, sizeof *values);
	struct sink *output = held->output;
	bool good = true;

	if (!values)
		return error_no_memory(error);
	for (const char *at = held->bytes; good && at < held->bytes + held->size;) {
		struct logged_call call;

		memcpy(&call, at, sizeof call);
		at += sizeof call;
		switch (call.kind) {
		case CALL_BEGIN:
			good = output->begin(output, &call.tick, error);
			break;
		case CALL_ROW:
			at = take_row(at, values, width);
			good = output->row(output, values, call.grade, error);
			break;
		case CALL_END:
			good = output->end(output, error);
			break;
		case CALL_NOTICE:
			say(&held->notices, at);
			at += strlen(at) + 1;
			break;
		}
	}
	free(values);
	return good;
}

bool held_output_release(struct held_output *held, struct error *error)
{
	if (!held->log)
		return true;
	held->wrong = held->wrong || !named_files_confirm(held->files);
	if (held->wrong)
		return error_set(error, ERROR_RUNTIME, "the types of a file's columns were guessed wrongly");

	bool whole = !ferror(held->log);

	whole &= !fclose(held->log);
	held->log = NULL;

	bool good = (whole || error_no_memory(error)) && open_output(held, error) && replay(held, error);

	free(held->bytes);
	held->bytes = NULL;
	return good;
}
