/* A BPF array of one large value, mapped into this process. Programs address it directly, with no lookup. */
#pragma once

#include <stddef.h>

#include "cql/types/error.h"

/* Zeroed, it is closed. */
struct array {
	int descriptor;
	uint8_t *bytes;
	size_t size;
};

bool array_create(struct array *array, const char *name, size_t size, struct error *error);
/* Takes over the descriptor of one that exists, also on failure. */
bool array_adopt(struct array *array, int descriptor, struct error *error);
void array_close(struct array *array);

/* Maps part of any BPF map with MADV_DONTFORK, so that a forked child does not keep the map alive. NULL on error. */
uint8_t *map_share(int descriptor, size_t offset, size_t size, bool writable, struct error *error);
/* The size in bytes of an array's value, or of a ring buffer; 0 on error. */
size_t map_size(int descriptor, struct error *error);
/* Sets the error for a bpf() call that failed to make `what`. Returns false. */
bool map_refused(int code, const char *what, struct error *error);
