#include "userspace/control/table_transfer.h"

#include <sys/param.h>

void parcel_send(FILE *file, enum frame_kind kind, const uint8_t *bytes, size_t size)
{
	do {
		struct frame frame = { size > FRAME_REPLY_LIMIT ? FRAME_PART : kind,
				       MIN(size, (size_t)FRAME_REPLY_LIMIT) };
		uint8_t header[FRAME_HEADER_SIZE];

		frame_write_header(frame, header);
		fwrite(header, 1, sizeof header, file);
		fwrite(bytes, 1, frame.size, file);
		bytes += frame.size;
		size -= frame.size;
	} while (size);
}

bool parcel_receive(struct parcel_source *source, struct parcel *parcel, struct error *error)
{
	struct frame frame;

	parcel->budget.limit = SIZE_MAX;
	parcel->bytes.size = 0;
	do {
		uint8_t header[FRAME_HEADER_SIZE];

		if (!source->read(source, header, sizeof header, error) ||
		    !frame_read_header(header, false, &frame, error))
			return false;
		if (parcel->bytes.size + frame.size > PARCEL_LIMIT)
			return error_set(error, ERROR_RUNTIME, "a row or the header is longer than %d MiB",
					 PARCEL_LIMIT >> 20);

		uint8_t *bytes = buffer_extend(&parcel->bytes, frame.size, &parcel->budget, error);

		if (!bytes || !source->read(source, bytes, frame.size, error))
			return false;
	} while (frame.kind == FRAME_PART);
	parcel->kind = frame.kind;
	return true;
}

void parcel_free(struct parcel *parcel)
{
	buffer_free(&parcel->bytes, &parcel->budget);
}
