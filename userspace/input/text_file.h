/* Small files that people write by hand, such as settings and queries, however an editor has saved them. */
#pragma once

#include <stddef.h>

#include "cql/types/error.h"

/* All of an open file in UTF-8, without a byte-order mark, for free(). A mark may say that it is UTF-16. A NUL byte, or
 * more than `limit` bytes of text, is ERROR_USAGE. Errors name the file by `name`, and quote none of it. */
char *text_file_read(int file, const char *name, size_t limit, struct error *error);
/* Turns each CRLF and each CR into an LF. */
void text_file_unify_line_ends(char *text);
