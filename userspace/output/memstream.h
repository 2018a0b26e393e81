/* A FILE that writes to memory. It replaces glibc's open_memstream, which silently drops text when it runs out of
 * memory. */
#pragma once

#include <stdio.h>

/* After fflush or fclose, `*text` holds `*size` bytes and a NUL. fclose fails if any were lost. The caller frees
 * `*text` in every case. NULL if out of memory. */
FILE *memstream_open(char **text, size_t *size);
