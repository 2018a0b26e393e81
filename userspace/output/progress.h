/* How far a long file has been read. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Whoever shows it. */
struct progress {
	void (*update)(struct progress *progress, const char *name, uint64_t done, uint64_t total, uint64_t rows);
	void (*clear)(struct progress *progress);
};

/* `total` is 0 if unknown. Cheap enough to call for every few thousand rows. */
static inline void progress_update(struct progress *progress, const char *name, uint64_t done, uint64_t total,
				   uint64_t rows)
{
	progress->update(progress, name, done, total, rows);
}

/* Takes it away, as must be done before anything else is shown. */
static inline void progress_clear(struct progress *progress)
{
	progress->clear(progress);
}

/* One line on stderr, if that is a terminal: first after half a second, and then a few times a second. */
struct progress_line {
	struct progress progress;
	int64_t started, drawn; /* monotonic ns */
	bool visible;
};

struct progress_line progress_line_make(void);
