#include "userspace/input/text_file.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "userspace/input/text_reader.h"

struct text {
	char *bytes;
	size_t size;
};

/* Stops at `room` bytes. */
static bool read_bytes(int file, const char *name, size_t room, struct text *text, struct error *error)
{
	ssize_t got = 0;

	while (text->size < room && (got = read(file, text->bytes + text->size, room - text->size)) > 0)
		text->size += (size_t)got;
	return got >= 0 || error_system(error, errno, "cannot read %s", name);
}

/* Stops when `room` bytes are full. */
static bool decode(struct text from, const char *encoding, const char *name, size_t room, struct text *text,
		   struct error *error)
{
	iconv_t decoder = iconv_open("UTF-8", encoding);
	char *to = text->bytes;

	if (decoder == (iconv_t)-1)
		return error_system(error, errno, "cannot read the UTF-16 of %s", name);

	bool good = iconv(decoder, &from.bytes, &from.size, &to, &room) != (size_t)-1 || errno == E2BIG;

	iconv_close(decoder);
	text->size = (size_t)(to - text->bytes);
	return good || error_set(error, ERROR_USAGE, "%s begins as UTF-16, but is damaged; save it as UTF-8", name);
}

static char *copy_checked(struct text text, const char *name, size_t limit, struct error *error)
{
	char *copy = NULL;

	if (memchr(text.bytes, '\0', text.size))
		error_set(error, ERROR_USAGE, "%s holds a NUL byte; save it as UTF-8 text", name);
	else if (text.size > limit)
		error_set(error, ERROR_USAGE, "%s is longer than %zu KiB", name, limit >> 10);
	else if (!(copy = strndup(text.bytes, text.size)))
		error_no_memory(error);
	return copy;
}

char *text_file_read(int file, const char *name, size_t limit, struct error *error)
{
	/* Enough to tell that the text is too long, even at two bytes a character and after a mark. */
	size_t decoded_room = limit + 8, room = 2 * decoded_room + 8;
	struct text stored = { .bytes = malloc(room + decoded_room) };
	char *copy = NULL;

	if (!stored.bytes) {
		error_no_memory(error);
		return NULL;
	}
	if (read_bytes(file, name, room, &stored, error)) {
		struct byte_order_mark mark = text_reader_find_mark((const uint8_t *)stored.bytes, stored.size);
		struct text text = { .bytes = stored.bytes + mark.size, .size = stored.size - mark.size };
		struct text decoded = { .bytes = stored.bytes + room };

		if (!mark.utf16 || decode(text, mark.utf16, name, decoded_room, &decoded, error))
			copy = copy_checked(mark.utf16 ? decoded : text, name, limit, error);
	}
	free(stored.bytes);
	return copy;
}

void text_file_unify_line_ends(char *text)
{
	char *to = text;

	for (const char *from = text; *from; from++) {
		if (*from != '\r')
			*to++ = *from;
		else if (from[1] != '\n')
			*to++ = '\n';
	}
	*to = '\0';
}
