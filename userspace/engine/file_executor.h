/* Stands between the sources of a query over files and its executor, which must be given rows in the order of their
 * ticks. Files may hold them in any order.
 *
 * So rows wait, in time spools, until all files have been read, and the answer is exact whatever their order. Rows of a
 * pipe that is followed do not wait: a window is answered when each such pipe is `lateness` past it, and rows that come
 * later still are left out. A query in which time plays no part takes all rows at once. */
#pragma once

#include <signal.h>

#include "cql/exec/executor.h"
#include "cql/exec/scan/native.h"
#include "cql/types/time_parse.h"

struct data_source;

/* What the driver does for the sources and for the file executor. */
struct source_hooks {
	/* Has every source give the rows that it still holds. */
	bool (*flush_all)(struct source_hooks *hooks, struct error *error);
	/* For a read that takes long to call now and then. It shows progress, and sets the source's `stopped`. */
	bool (*pause)(struct source_hooks *hooks, struct data_source *source, struct error *error);
};

struct file_executor_options {
	struct sink *sink;
	struct notices *notices;
	struct source_hooks *hooks;
	struct interrupter *interrupter;
	struct key_listener *key_listener; /* or NULL */
	size_t max_memory;
	size_t source_memory; /* the part of that which it leaves to the sources until it finishes */
	int64_t lateness;
	uint64_t seed; /* for samples */
};

struct file_executor;

/* The plan must have its tables. */
struct file_executor *file_executor_open(const struct plan *plan, const struct file_executor_options *options,
					 struct error *error);
/* Takes NULL too. */
void file_executor_close(struct file_executor *executor);

/* For sources. `input` is one of the plan's, or plan->input_count for the packets. */

/* Rows with no `times` are undated. It sees to their times, their lateness and the input's watermark itself. */
bool file_executor_add_rows(struct file_executor *executor, size_t input, const struct row_batch *rows,
			    struct error *error);
/* The source of partial rows tells it their times, and leaves out those that are late. */
bool file_executor_add_partials(struct file_executor *executor, size_t scan, const struct native_rows *rows,
				struct error *error);
/* After some of those: prints the plain rows among them. */
bool file_executor_end_partials(struct file_executor *executor, struct error *error);
/* The answer is to cover this time. */
void file_executor_add_times(struct file_executor *executor, struct time_range times);
/* Partial rows whose time is UNDATED are counted at this time. */
void file_executor_date_undated(struct file_executor *executor, int64_t time);
/* Something was lost in this time. */
bool file_executor_add_gap(struct file_executor *executor, struct gap gap, struct error *error);
/* The number that stands for an interface's name in partial rows; 0 for NULL. */
bool file_executor_number_iface(struct file_executor *executor, const char *name, uint32_t *number,
				struct error *error);

/* Where an input stands in time. Unless it is followed, no row is late and none is due. */
struct watermark {
	int64_t late_before; /* a row before this time is left out */
	int64_t due; /* a row from this time on lets a window be answered, and is the last before the next call of
			file_executor_reach */
};

struct watermark file_executor_watermark(const struct file_executor *executor, size_t input);
/* The input has given rows up to the time `latest`, and has left out `late` more. Answers the windows that are due. */
bool file_executor_reach(struct file_executor *executor, size_t input, int64_t latest, uint64_t late,
			 struct error *error);

/* For the driver. */

/* Before any input is followed, all that will not be must have been read. */
void file_executor_follow(struct file_executor *executor, size_t input, bool followed);
/* Gives the answer so far, if the query is one that is answered only at the end. */
bool file_executor_preview(struct file_executor *executor, struct error *error);
/* Once the sources are closed. */
bool file_executor_finish(struct file_executor *executor, struct error *error);

const struct executor *file_executor_inner(const struct file_executor *executor);
uint64_t file_executor_late_count(const struct file_executor *executor);
/* Of the rows so far. */
struct time_range file_executor_times(const struct file_executor *executor);
