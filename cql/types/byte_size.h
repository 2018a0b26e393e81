/* Parses and formats amounts of memory. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { SIZE_TEXT_SIZE = 24 };

/* Subtracts, stopping at 0. */
static inline size_t size_less(size_t size, size_t part)
{
	return size > part ? size - part : 0;
}

/* `4096`, `64k`, `512M`, `1.5GiB`, `2 GB`: powers of 1024, in any case. */
bool size_parse(const char *text, size_t *size);
/* `512 B`, `1.5 MiB`. Returns `text`. */
const char *size_format(size_t size, char text[SIZE_TEXT_SIZE]);
