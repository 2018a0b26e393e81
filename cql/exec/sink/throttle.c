#include "cql/exec/sink/throttle.h"

#include <string.h>

#define PIECE_HELD PIECE_ZSET(0)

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

static bool release(struct throttle *throttle, struct error *error)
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
	       (!(throttle->tick.provisional || is_wanted(throttle)) || release(throttle, error));
}

static bool begin(struct sink *sink, const struct tick *tick, struct error *error)
{
	(void)error;
	((struct throttle *)sink)->tick = *tick;
	return true;
}

/* Each plain row is an answer by itself. */
static bool add_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct throttle *throttle = (struct throttle *)sink;
	struct sink *recorder = &throttle->recorder.sink;

	return (throttle->rows++ || recorder->begin(recorder, &throttle->tick, error)) &&
	       recorder->row(recorder, values, grade, error) &&
	       (!throttle->plan->heading.streamed || end_answer(throttle, error));
}

static bool end(struct sink *sink, struct error *error)
{
	struct throttle *throttle = (struct throttle *)sink;

	return !throttle->rows || end_answer(throttle, error);
}

void throttle_start(struct throttle *throttle, const struct plan *plan, struct sink *next, struct budget *budget)
{
	*throttle = (struct throttle){ { begin, add_row, end }, plan, .next = next };
	recorder_start(&throttle->recorder, plan->heading.count, budget);
}

bool throttle_finish(struct throttle *throttle, struct error *error)
{
	return release(throttle, error);
}

bool throttle_save(struct throttle *throttle, struct checkpoint *checkpoint, struct error *error)
{
	struct part_checkpoint part = part_checkpoint(checkpoint, PART_THROTTLE);
	struct checkpoint *own = &part.checkpoint;
	const struct block *held = throttle->held;
	int64_t place[] = { throttle->answers, throttle->last_end };

	if (throttle->kept == throttle->answers)
		return true;
	throttle->kept = throttle->answers;
	return own->drop(own, PIECE_HEADER, error) &&
	       own->append(own, PIECE_HEADER, (const uint8_t *)place, sizeof place, error) &&
	       own->drop(own, PIECE_HELD, error) &&
	       (!held || own->append(own, PIECE_HELD, held->bytes, held->size, error));
}

bool throttle_restore(struct throttle *throttle, int64_t piece, const uint8_t *bytes, size_t size, struct error *error)
{
	int64_t place[2];

	if (piece == PIECE_HELD && !throttle->held)
		return block_play(bytes, size, &throttle->plan->heading, &throttle->recorder.sink, error) &&
		       recorder_take(&throttle->recorder, &throttle->held, error);
	if (piece != PIECE_HEADER || size != sizeof place)
		return checkpoint_refuse(error);
	memcpy(place, bytes, size);
	throttle->kept = throttle->answers = place[0];
	throttle->last_end = place[1];
	return true;
}

void throttle_free(struct throttle *throttle)
{
	block_release(throttle->held);
	recorder_free(&throttle->recorder);
}
