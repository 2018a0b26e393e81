#include "userspace/engine/row_source.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/param.h>

bool inlet_start(struct inlet *inlet, struct rows *rows, const char *path, const struct input *input,
		 struct error *error)
{
	enum { VALUES = 1024 }; /* they stay in the first cache */
	size_t width = MAX(input->schema->count, 1), room = MAX(VALUES / width, 1);

	*inlet = (struct inlet){ rows, path, calloc(room * width, sizeof *inlet->values), .room = room };
	rows_want(rows, input->wanted);
	return inlet->values || error_no_memory(error);
}

void inlet_free(struct inlet *inlet)
{
	directory_free(inlet->directory);
	free(inlet->values);
}

bool inlet_read(struct inlet *inlet, struct error *error)
{
	enum rows_status status = rows_read(inlet->rows, inlet->values, inlet->room, &inlet->count, error);

	inlet->ended = status != ROWS_MORE;
	if (inlet->ended)
		inlet->count = 0;
	return status != ROWS_FAILED;
}

void inlet_wait(const struct inlet *inlet)
{
	struct pollfd wait = { .fd = rows_descriptor(inlet->rows), .events = POLLIN };

	if (wait.fd >= 0)
		poll(&wait, 1, 100);
}
