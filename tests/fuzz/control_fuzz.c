/* Any bytes, as frames from a client or from the daemon, are refused with a message or written back the same. */
#include "userspace/control/frame.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_request(const uint8_t *body, size_t size)
{
	struct error error = { 0 };
	struct request request;
	size_t written;

	if (!frame_read_request(body, size, &request, &error)) {
		assert(error.kind && error.message[0]);
		return;
	}

	uint8_t *again = frame_write_request(&request, &written, &error);

	assert(again ? written == FRAME_HEADER_SIZE + size && !memcmp(again + FRAME_HEADER_SIZE, body, size)
		     : size > FRAME_REQUEST_LIMIT);
	free(again);
}

static void check_outcome(const uint8_t *body, size_t size)
{
	struct error outcome = { 0 }, again = { 0 };
	uint8_t bytes[FRAME_OUTCOME_LIMIT];
	bool good = frame_read_outcome(body, size, &outcome);

	assert(good == !outcome.kind && outcome.kind <= ERROR_INCOMPLETE);
	assert(frame_read_outcome(bytes, frame_write_outcome(&outcome, bytes), &again) == good);
	assert(again.kind == outcome.kind && again.located == outcome.located &&
	       !strcmp(again.message, outcome.message));
	assert(!outcome.located || !memcmp(&again.span, &outcome.span, sizeof again.span));
}

static void check_header(const uint8_t *bytes, bool from_client)
{
	struct error error = { 0 };
	uint8_t again[FRAME_HEADER_SIZE];
	struct frame frame;

	if (!frame_read_header(bytes, from_client, &frame, &error)) {
		assert(error.kind && error.message[0]);
		return;
	}
	assert(frame.size <= (from_client ? FRAME_REQUEST_LIMIT : FRAME_REPLY_LIMIT));
	frame_write_header(frame, again);
	assert(frame.kind == FRAME_OUTCOME || !memcmp(again, bytes, sizeof again));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (size >= FRAME_HEADER_SIZE) {
		check_header(data, true);
		check_header(data, false);
	}
	check_request(data, size);
	check_outcome(data, size);
	return 0;
}
