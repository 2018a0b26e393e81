#include "userspace/control/message_frame.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

enum { FLAG_PER_CPU = 1, FLAG_PREVIEWS = 2, FLAG_LAST = 4 };
enum { REQUEST_HEAD = 2, OUTCOME_HEAD = 10 };

static void put_number(uint8_t *bytes, uint32_t number)
{
	memcpy(bytes, &(uint32_t){ htole32(number) }, sizeof number);
}

static uint32_t get_number(const uint8_t *bytes)
{
	uint32_t number;

	memcpy(&number, bytes, sizeof number);
	return le32toh(number);
}

static bool refuse(bool from_client, struct error *error)
{
	return error_set(error, ERROR_RUNTIME, "what the %s sent is not in pktql's control protocol",
			 from_client ? "client" : "daemon");
}

void frame_write_header(struct frame_header frame, uint8_t bytes[FRAME_HEADER_SIZE])
{
	memcpy(bytes, (uint8_t[]){ 'P', 'Q', FRAME_VERSION, frame.kind }, 4);
	put_number(bytes + 4, frame.size);
}

bool frame_read_header(const uint8_t bytes[FRAME_HEADER_SIZE], bool from_client, struct frame_header *frame,
		       struct error *error)
{
	size_t limit = from_client ? FRAME_REQUEST_LIMIT : FRAME_REPLY_LIMIT;

	*frame = (struct frame_header){ .kind = bytes[3], .size = get_number(bytes + 4) };
	if (bytes[0] != 'P' || bytes[1] != 'Q')
		return refuse(from_client, error);
	if (bytes[2] != FRAME_VERSION && (from_client || frame->kind != FRAME_OUTCOME))
		return error_set(error, ERROR_RUNTIME,
				 "the client speaks version %d of the control protocol, and the daemon version %d; "
				 "after an upgrade, restart pktqld",
				 from_client ? bytes[2] : FRAME_VERSION, from_client ? FRAME_VERSION : bytes[2]);
	if (frame->kind > FRAME_PART || (frame->kind == FRAME_REQUEST) != from_client)
		return refuse(from_client, error);
	return frame->size <= limit ||
	       error_set(error, ERROR_RUNTIME, "a message of %zu bytes is too long; the limit is %zu", frame->size,
			 limit);
}

uint8_t *frame_write_request(const struct request *request, size_t *size, struct error *error)
{
	const char *name = request->name ? request->name : "", *text = request->text ? request->text : "";
	size_t name_size = strlen(name) + 1, text_size = strlen(text) + 1;
	struct frame_header frame = { .kind = FRAME_REQUEST,
				      .size = REQUEST_HEAD + name_size + text_size + request->size };

	if (frame.size > FRAME_REQUEST_LIMIT) {
		error_set(error, ERROR_USAGE, "the name and the query are longer than %d bytes", FRAME_REQUEST_LIMIT);
		return NULL;
	}
	*size = FRAME_HEADER_SIZE + frame.size;

	uint8_t *bytes = malloc(*size);

	if (!bytes) {
		error_no_memory(error);
		return NULL;
	}
	frame_write_header(frame, bytes);
	bytes[FRAME_HEADER_SIZE] = request->kind;
	bytes[FRAME_HEADER_SIZE + 1] = (request->per_cpu ? FLAG_PER_CPU : 0) | (request->previews ? FLAG_PREVIEWS : 0) |
				       (request->last ? FLAG_LAST : 0);

	uint8_t *rows = mempcpy(mempcpy(bytes + FRAME_HEADER_SIZE + REQUEST_HEAD, name, name_size), text, text_size);

	if (request->size)
		memcpy(rows, request->rows, request->size);
	return bytes;
}

bool frame_read_request(const uint8_t *bytes, size_t size, struct request *request, struct error *error)
{
	if (size < REQUEST_HEAD || bytes[0] > REQUEST_DELETE || bytes[1] & ~(FLAG_PER_CPU | FLAG_PREVIEWS | FLAG_LAST))
		return refuse(true, error);

	const uint8_t *name = bytes + REQUEST_HEAD, *end = bytes + size;
	const uint8_t *name_end = memchr(name, 0, end - name);
	const uint8_t *text_end = name_end ? memchr(name_end + 1, 0, end - name_end - 1) : NULL;

	if (!text_end || (text_end + 1 != end && bytes[0] != REQUEST_FEED))
		return refuse(true, error);
	*request = (struct request){
		.kind = bytes[0],
		.name = (const char *)name,
		.text = (const char *)name_end + 1,
		.per_cpu = bytes[1] & FLAG_PER_CPU,
		.previews = bytes[1] & FLAG_PREVIEWS,
		.rows = text_end + 1,
		.size = end - text_end - 1,
		.last = bytes[1] & FLAG_LAST,
	};
	return true;
}

size_t frame_write_outcome(const struct error *outcome, uint8_t bytes[FRAME_OUTCOME_LIMIT])
{
	memset(bytes, 0, OUTCOME_HEAD);
	if (!outcome)
		return OUTCOME_HEAD;

	size_t length = strnlen(outcome->message, sizeof outcome->message - 1);

	bytes[0] = outcome->kind;
	if (outcome->located) {
		bytes[1] = true;
		put_number(bytes + 2, outcome->span.start);
		put_number(bytes + 6, outcome->span.length);
	}
	memcpy(bytes + OUTCOME_HEAD, outcome->message, length);
	return OUTCOME_HEAD + length;
}

bool frame_read_outcome(const uint8_t *bytes, size_t size, struct error *error)
{
	if (size < OUTCOME_HEAD || size > FRAME_OUTCOME_LIMIT || bytes[0] > ERROR_INCOMPLETE)
		return refuse(false, error);
	if (bytes[0] == ERROR_NONE)
		return true;
	error_set(error, bytes[0], "%.*s", (int)(size - OUTCOME_HEAD), (const char *)bytes + OUTCOME_HEAD);
	error->located = bytes[1];
	error->span = (struct span){ .start = get_number(bytes + 2), .length = get_number(bytes + 6) };
	return false;
}
