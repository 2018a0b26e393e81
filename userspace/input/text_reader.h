/* The text of a file or a pipe in UTF-8, which can be read a second time. A byte-order mark says if it is UTF-16. */
#pragma once

#include <iconv.h>

#include "userspace/input/byte_reader.h"

/* Asked before each wait for a pipe. False gives up: the read then fails with no error set. */
struct wait_policy {
	bool (*lasts)(struct wait_policy *wait_policy);
};

enum { TEXT_PADDING = 64 }; /* bytes from `end` on that may be read, by searches that take many at a time */

struct text_reader {
	const char *next,
		*end; /* the reader moves `next`; a line feed stands at `end`, so a scan needs no other bound */
	bool ended;   /* nothing follows `end` */
	bool utf16;
	bool is_chunk, ran_out; /* see text_reader_of_chunk */
	struct wait_policy *wait_policy;
	struct byte_reader bytes;

	bool begun;                   /* the byte-order mark has been looked for */
	size_t kept_from, kept_limit; /* of text_reader_keep: a place in `buffer`; 0 if nothing is kept */
	iconv_t decoder;
	char *buffer;
	size_t capacity;
	uint64_t end_offset; /* of `end`, from the start of the text */
};

struct byte_order_mark {
	size_t size;       /* 0 if there is none */
	const char *utf16; /* iconv's name for the encoding, or NULL for UTF-8 */
};

struct byte_order_mark text_reader_find_mark(const uint8_t *bytes, size_t size);

/* Never waits. After a failure there is nothing to close. */
bool text_reader_open(struct text_reader *text, const char *path, struct wait_policy *wait_policy, struct error *error);
/* The same for a second reader of a regular file, from its start. The first must last. */
bool text_reader_open_again(struct text_reader *text, const struct text_reader *first, struct error *error);
/* Text that is all in memory, with room for TEXT_PADDING after it, and is part of a longer one. Asking for more fails
 * with no error, and sets `ran_out`. There is nothing to close. */
void text_reader_of_chunk(struct text_reader *text, char *bytes, size_t size);
/* Waits until there is more or the text has ended. What lies from `next` on stays, but may move. */
bool text_reader_more(struct text_reader *text, struct error *error);
/* Moves `next` to the end of its line, however far that is. */
bool text_reader_skip_line(struct text_reader *text, struct error *error);
/* Makes bytes that were read the next to be read again. What lies from `next` on may move. */
bool text_reader_put_back(struct text_reader *text, const char *bytes, size_t size, struct error *error);
/* Holds a pipe in memory from `from` on, which must be in the buffer. Reads fail once that is over `limit` bytes. A
 * limit of 0 holds nothing. */
void text_reader_keep(struct text_reader *text, const char *from, size_t limit);
/* A file goes back to its start. A pipe goes back, once, to where text_reader_keep said. */
void text_reader_rewind(struct text_reader *text);
void text_reader_close(struct text_reader *text);

static inline size_t text_reader_left(const struct text_reader *text)
{
	return (size_t)(text->end - text->next);
}

/* Of `next`, in bytes of UTF-8. */
static inline uint64_t text_reader_offset(const struct text_reader *text)
{
	return text->end_offset - text_reader_left(text);
}
