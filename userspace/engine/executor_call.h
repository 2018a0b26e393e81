/* A call to an executor as a value, so that it can be made at once, wait in a queue, or be logged and made again. */
#pragma once

#include "cql/exec/executor.h"

/* The input log holds these numbers. executor.h says what each call means. */
enum call_kind {
	CALL_TABLES,       /* executor_tables_read */
	CALL_START,        /* at `time` */
	CALL_HALF,         /* does nothing; the calls that follow are of the half from `time` to `until` */
	CALL_GAP,          /* from `time` to `until` */
	CALL_SAMPLE_ERROR, /* of the scan `source`, from `time` to `until` */
	CALL_TAKE,         /* `partials` of the scan `source` */
	CALL_LOSE,         /* its `loss` */
	CALL_PUSH,         /* `rows` of the input `source`, which came at `time` */
	CALL_ADVANCE,      /* to `time` */
	CALL_PREVIEW,      /* at `time` */
	CALL_STEP,         /* the clock was set from `time` to `until` */
	CALL_FINISH,       /* the input ended at `time` */
	CALL_KINDS
};

struct executor_call {
	enum call_kind kind;
	size_t source;
	int64_t time, until;
	union {
		struct {
			enum quality quality;
			bool unwatched;
		} gap;
		struct sample_error sample_error;
		const struct partials *partials;
		const struct loss *loss;
		struct {
			const struct row_batch *rows;
			int64_t position;
		};
	};
};

struct executor_call call_gap(struct gap gap);
bool call_make(struct executor *executor, const struct executor_call *call, struct error *error);

/* Where a source sends its calls. What a call points to lasts only until this returns. */
struct call_target {
	bool (*call)(struct call_target *target, const struct executor_call *call, struct error *error);
};

/* For a call that an executor cannot fail. A target that can fail it must remember that by itself. */
void call_target_note(struct call_target *target, struct executor_call call);
