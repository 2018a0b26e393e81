#include "userspace/control/table_transfer.h"

#include <sys/param.h>

void table_transfer_send(FILE *file, enum frame_kind kind, const uint8_t *bytes, size_t size)
{
	do {
		struct frame_header frame = { .kind = size > FRAME_REPLY_LIMIT ? FRAME_PART : kind,
					      .size = MIN(size, (size_t)FRAME_REPLY_LIMIT) };
		uint8_t header[FRAME_HEADER_SIZE];

		frame_write_header(frame, header);
		fwrite(header, 1, sizeof header, file);
		fwrite(bytes, 1, frame.size, file);
		bytes += frame.size;
		size -= frame.size;
	} while (size);
}

bool table_transfer_receive(struct table_transfer_source *source, struct table_transfer *message, struct error *error)
{
	struct frame_header frame;

	message->budget.limit = SIZE_MAX;
	message->bytes.size = 0;
	do {
		uint8_t header[FRAME_HEADER_SIZE];

		if (!source->read(source, header, sizeof header, error) ||
		    !frame_read_header(header, false, &frame, error))
			return false;
		if (message->bytes.size + frame.size > TABLE_TRANSFER_LIMIT)
			return error_set(error, ERROR_RUNTIME, "a row or the header is longer than %d MiB",
					 TABLE_TRANSFER_LIMIT >> 20);

		uint8_t *bytes = buffer_extend(&message->bytes, frame.size, &message->budget, error);

		if (!bytes || !source->read(source, bytes, frame.size, error))
			return false;
	} while (frame.kind == FRAME_PART);
	message->kind = frame.kind;
	return true;
}

void table_transfer_free(struct table_transfer *message)
{
	buffer_free(&message->bytes, &message->budget);
}
