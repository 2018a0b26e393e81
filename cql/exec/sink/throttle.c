#include "cql/exec/sink/throttle.h"

#include <string.h>

static bool is_wanted(struct throttle *throttle)
{
	const struct plan *plan = throttle->plan;
	int64_t before = throttle->last_end;

	throttle->last_end = throttle->tick.end;
	if (++throttle->answers == 1)
		return true;
	return plan->every_rows ? throttle->answers % plan->every_rows == 0
				: throttle->tick.end / plan->every_time != before / plan->every_time;
}

int64_t throttle_next_wanted(const struct throttle *throttle)
{
	const struct plan *plan = throttle->plan;
	int64_t last = throttle->last_end, wanted;

	if (!plan->every_rows)
		return last - last % plan->every_time + plan->every_time;
	return __builtin_mul_overflow(plan->every_rows - throttle->answers % plan->every_rows, plan->slide, &wanted) ||
			       __builtin_add_overflow(wanted, last, &wanted)
		       ? INT64_MAX
		       : wanted;
}

void throttle_skip(struct throttle *throttle, int64_t answers, int64_t last)
{
	throttle->answers += answers;
	throttle->last_end = last;
}

static bool send_held(struct throttle *throttle, struct error *error)
{
	struct block *block = throttle->held;
	bool good = !block || block_play(block->bytes, block->size, &throttle->plan->heading, throttle->next, error);

	throttle->held = NULL;
	block_release(block);
	return good;
}

static bool end_answer(struct throttle *throttle, struct error *error)
{
	struct sink *recorder = &throttle->recorder.sink;

	throttle->rows = 0;
	block_release(throttle->held);
	throttle->held = NULL;
	return recorder->end(recorder, error) && recorder_take(&throttle->recorder, &throttle->held, error) &&
	       (!(throttle->tick.provisional || is_wanted(throttle)) || send_held(throttle, error));
}

static bool begin(struct sink *sink, const struct tick *tick, struct error *error)
{
	(void)error;
	CONTAINER_OF(sink, struct throttle, sink)->tick = *tick;
	return true;
}

/* Each plain row is an answer by itself. */
static bool add_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct throttle *throttle = CONTAINER_OF(sink, struct throttle, sink);
	struct sink *recorder = &throttle->recorder.sink;

	return (throttle->rows++ || recorder->begin(recorder, &throttle->tick, error)) &&
	       recorder->row(recorder, values, grade, error) &&
	       (!throttle->plan->heading.streamed || end_answer(throttle, error));
}

static bool end(struct sink *sink, struct error *error)
{
	struct throttle *throttle = CONTAINER_OF(sink, struct throttle, sink);

	return !throttle->rows || end_answer(throttle, error);
}

void throttle_start(struct throttle *throttle, const struct plan *plan, struct sink *next, struct budget *budget)
{
	*throttle =
		(struct throttle){ .sink = { .begin = begin, .row = add_row, .end = end }, .plan = plan, .next = next };
	recorder_start(&throttle->recorder, plan->heading.count, budget);
}

bool throttle_finish(struct throttle *throttle, struct error *error)
{
	return send_held(throttle, error);
}

void throttle_save(const struct throttle *throttle, struct state_writer *writer)
{
	const struct block *held = throttle->held;

	state_put_number(writer, throttle->answers);
	state_put_number(writer, throttle->last_end);
	state_put_bytes(writer, held ? held->bytes : NULL, held ? held->size : 0);
}

bool throttle_restore(struct throttle *throttle, struct state_reader *reader, struct error *error)
{
	throttle->answers = state_get_number(reader);
	throttle->last_end = state_get_number(reader);

	struct hash_table_key held = state_get_bytes(reader);

	return !held.size ||
	       (block_play(held.bytes, held.size, &throttle->plan->heading, &throttle->recorder.sink, error) &&
		recorder_take(&throttle->recorder, &throttle->held, error));
}

void throttle_free(struct throttle *throttle)
{
	block_release(throttle->held);
	recorder_free(&throttle->recorder);
}
