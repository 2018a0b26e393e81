/* A BPF array of one large value, mapped into this process. Programs address it directly, with no lookup. */
#pragma once

#include <stddef.h>

#include "cql/types/error.h"

/* The verifier allows no variable offset beyond this. */
enum { ARRAY_SIZE_LIMIT = (1 << 29) - 4096 };

/* Zeroed, it is closed. */
struct array {
	int descriptor;
	uint8_t *bytes;
	size_t size;
};

bool array_create(struct array *array, const char *name, size_t size, struct error *error);
void array_close(struct array *array);

/* Maps part of any BPF map, so that a forked helper does not keep it alive. NULL on error. */
uint8_t *map_share(int descriptor, size_t offset, size_t size, bool writable, struct error *error);
/* For a bpf() call that failed to make `what`. */
bool map_refused(int code, const char *what, struct error *error);
