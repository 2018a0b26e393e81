/* Shows on a terminal how far a long file has been read. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Zeroed to begin with. */
struct progress {
	int64_t started, drawn; /* monotonic ns */
	bool visible;
};

/* Draws one line on stderr, if that is a terminal, once half a second has passed and then a few times a second.
 * `total` is 0 if unknown. Cheap enough to call for every few thousand packets. */
void progress_update(struct progress *progress, const char *name, uint64_t done, uint64_t total, uint64_t packets);
/* Takes the line away, as it must be before anything else is printed. */
void progress_clear(struct progress *progress);
