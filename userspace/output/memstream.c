#include "userspace/output/memstream.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

struct draft {
	char **text;
	size_t *size, room;
	bool failed;
};

static ssize_t write_draft(void *cookie, const char *bytes, size_t size)
{
	struct draft *draft = cookie;
	size_t needed = *draft->size + size + 1;

	if (needed > draft->room && !draft->failed) {
		size_t room = needed > 2 * draft->room ? needed : 2 * draft->room;
		char *larger = realloc(*draft->text, room);

		draft->failed = !larger;
		*draft->text = larger ? larger : *draft->text;
		draft->room = room;
	}
	if (draft->failed)
		return 0;
	*(char *)mempcpy(*draft->text + *draft->size, bytes, size) = '\0';
	*draft->size += size;
	return (ssize_t)size;
}

static int close_draft(void *cookie)
{
	bool failed = ((struct draft *)cookie)->failed;

	free(cookie);
	return failed ? EOF : 0;
}

FILE *memstream_open(char **text, size_t *size)
{
	struct draft *draft = malloc(sizeof *draft);
	FILE *file = NULL;

	*text = draft ? calloc(1, 1) : NULL;
	*size = 0;
	if (*text) {
		*draft = (struct draft){ text, size, .room = 1 };
		file = fopencookie(draft, "w", (cookie_io_functions_t){ .write = write_draft, .close = close_draft });
	}
	if (file)
		return file;
	free(draft);
	free(*text);
	*text = NULL;
	return NULL;
}
