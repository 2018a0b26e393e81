#include "userspace/output/memstream.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

struct memstream {
	char **text;
	size_t *size, room;
	bool failed;
};

static ssize_t write_stream(void *cookie, const char *bytes, size_t size)
{
	struct memstream *stream = cookie;
	size_t needed = *stream->size + size + 1;

	if (needed > stream->room && !stream->failed) {
		size_t room = needed > 2 * stream->room ? needed : 2 * stream->room;
		char *larger = realloc(*stream->text, room);

		stream->failed = !larger;
		*stream->text = larger ? larger : *stream->text;
		stream->room = room;
	}
	if (stream->failed)
		return 0;
	*(char *)mempcpy(*stream->text + *stream->size, bytes, size) = '\0';
	*stream->size += size;
	return (ssize_t)size;
}

static int close_stream(void *cookie)
{
	bool failed = ((struct memstream *)cookie)->failed;

	free(cookie);
	return failed ? EOF : 0;
}

FILE *memstream_open(char **text, size_t *size)
{
	struct memstream *stream = malloc(sizeof *stream);
	FILE *file = NULL;

	*text = stream ? calloc(1, 1) : NULL;
	*size = 0;
	if (*text) {
		*stream = (struct memstream){ .text = text, .size = size, .room = 1 };
		file = fopencookie(stream, "w",
				   (cookie_io_functions_t){ .write = write_stream, .close = close_stream });
	}
	if (file)
		return file;
	free(stream);
	free(*text);
	*text = NULL;
	return NULL;
}
