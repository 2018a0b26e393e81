/* Both halves of a query over captured frames, which may come in any order of time. */
#pragma once

#include "cql/exec/native.h"
#include "cql/exec/upper.h"
#include "userspace/input/capture.h"

struct offline_options {
	struct sink *sink;
	struct notices *notices;
	size_t max_memory;
	/* Print a window once the input is this far past it, and leave out rows that come later still. With -1,
	 * windows wait for the end and are exact. */
	int64_t lateness;
};

struct offline;

struct offline *offline_open(const struct plan *plan, const struct offline_options *options, struct error *error);
/* Takes NULL too. */
void offline_close(struct offline *offline);

/* At most BATCH_SIZE frames. */
bool offline_take(struct offline *offline, const struct frame *frames, size_t count, struct error *error);
bool offline_preview(struct offline *offline, struct error *error);
bool offline_finish(struct offline *offline, struct error *error);

bool offline_is_done(const struct offline *offline);
uint64_t offline_late_count(const struct offline *offline);
