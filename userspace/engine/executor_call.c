#include "userspace/engine/executor_call.h"

struct executor_call call_gap(struct gap gap)
{
	return (struct executor_call){ .kind = CALL_GAP,
				       .time = gap.from,
				       .until = gap.to,
				       .gap = { .quality = gap.quality, .unwatched = gap.unwatched } };
}

bool call_make(struct executor *executor, const struct executor_call *call, struct error *error)
{
	switch (call->kind) {
	case CALL_TABLES:
		return executor_tables_read(executor, error);
	case CALL_START:
		executor_set_start(executor, call->time);
		return true;
	case CALL_GAP:
		executor_gap(executor, (struct gap){ .from = call->time,
						     .to = call->until,
						     .quality = call->gap.quality,
						     .unwatched = call->gap.unwatched });
		return true;
	case CALL_SAMPLE_ERROR:
		executor_sample_error(executor, call->source, call->time, call->until, call->sample_error);
		return true;
	case CALL_TAKE:
		return executor_take(executor, call->source, call->partials, error);
	case CALL_LOSE:
		return executor_lose(executor, call->source, call->loss, error);
	case CALL_PUSH:
		return executor_push_at(executor, call->source, call->rows, call->position, error);
	case CALL_ADVANCE:
		return executor_advance(executor, call->time, error);
	case CALL_PREVIEW:
		return executor_preview(executor, call->time, error);
	case CALL_STEP:
		return executor_step(executor, call->time, call->until - call->time, error);
	case CALL_FINISH:
		executor_set_end(executor, call->time);
		return executor_finish(executor, call->time, error);
	default:
		return true;
	}
}

void call_target_note(struct call_target *target, struct executor_call call)
{
	struct error remembered;

	target->call(target, &call, &remembered);
}
