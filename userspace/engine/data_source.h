/* A source of rows for a query over files: captures, a file or pipe of rows, or stored history.
 *
 * A source gives its file executor column batches or partial rows, the time that they cover, what was lost, and for a
 * pipe a watermark. It may use worker threads (work_queue.h), but gives all this on the caller's thread, and nothing
 * that the user sees may depend on their number.
 *
 * To add a kind of source, define a data_source_type in a file of its own, and list it in data_source.c. */
#pragma once

#include "userspace/engine/file_executor.h"
#include "userspace/engine/run.h"

/* Each kind of source has one as a member. */
struct data_source {
	/* The driver sets these. */
	const struct data_source_type *type;
	struct run *run;
	struct file_executor *executor;
	struct source_hooks *hooks;
	size_t input;  /* of the plan; for packets it is plan->input_count */
	size_t memory; /* what its threads and tables may take. The driver has set this much aside. */
	bool stopped;  /* no more rows are wanted; see the hook `pause` */

	/* The source keeps these up to date. */
	const char *name;     /* of what it is reading, for messages */
	uint64_t rows;        /* that it has given */
	uint64_t done, total; /* bytes of the present file, for a progress bar; or 0 */
	bool is_pipe;         /* it may never end, so it is read last, together with the other pipes. Set by `open`. */
	bool may_wait;        /* the next read may, so what has been printed should be flushed first */
	int idle_descriptor;  /* if the last read found nothing yet: what to poll before the next. Else -1. */
	bool readable;        /* some of it has turned out to be */
	bool ended;
	struct error damage; /* that the last read met. The query is answered from the rest, and then fails with it. */
};

struct data_source_type {
	const char *unit; /* what its rows are called: "packets" */
	bool (*serves)(const struct run *run, size_t input);
	/* Copies `base` into the new source. NULL on error. */
	struct data_source *(*open)(const struct data_source *base, struct error *error);
	/* Reads on for a moment. False only for what must end the query; bad input is `damage`. */
	bool (*read)(struct data_source *source, struct error *error);
	/* Gives all that it has read and still holds. NULL if it holds nothing between reads. */
	bool (*flush)(struct data_source *source, struct error *error);
	/* After the last flush, whether or not it has ended: says what the input lacked. May be NULL. */
	bool (*finish)(struct data_source *source, struct error *error);
	void (*close)(struct data_source *source);
};

/* In the order in which they are read. The last is NULL. */
extern const struct data_source_type *const data_source_types[];
