/* Text that is written to memory through a FILE. glibc's open_memstream drops what it has no memory for, and reports
 * nothing. */
#pragma once

#include <stdio.h>

/* After fflush or fclose, `*text` holds `*size` bytes and a NUL. fclose fails if any are missing. `*text` is for free()
 * whatever happens. NULL without memory. */
FILE *memstream_open(char **text, size_t *size);
