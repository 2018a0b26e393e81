/* Any bytes are read to an end or to a message, and give the same frames in batches of any size. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "userspace/input/capture/capture.h"

enum { LARGE_BATCH = 64, ENOUGH_FRAMES = 100000 }; /* a little gzip can stand for a great many */

struct outcome {
	size_t frames;
	uLong digest;
	enum capture_status status;
	struct error error;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition)
{
	if (!condition)
		abort();
}

static uLong digest_frame(uLong digest, const struct frame *frame)
{
	const int64_t fields[] = { frame->captured, frame->len, frame->ts, frame->link, frame->direction };

	require(frame->ts >= -1 && frame->ts < CAPTURE_TS_LIMIT);
	require(frame->link <= LINK_SLL2 && frame->direction <= DIRECTION_OUT);
	if (frame->iface) {
		require(frame->iface[0] && strlen(frame->iface) <= CAPTURE_NAME_LIMIT);
		digest = adler32(digest, (const Bytef *)frame->iface, strlen(frame->iface));
	}
	/* zlib is not instrumented, so the frame's ends are touched here. */
	if (frame->captured)
		digest ^= frame->bytes[0] ^ frame->bytes[frame->captured - 1];
	digest = adler32(digest, frame->bytes, frame->captured);
	return adler32(digest, (const Bytef *)fields, sizeof fields);
}

static struct outcome read_all(const char *path, size_t room)
{
	struct outcome outcome = { .status = CAPTURE_MORE };
	struct capture *capture = capture_open(path, &outcome.error);
	struct frame frames[LARGE_BATCH];

	require(capture);
	while (outcome.status == CAPTURE_MORE && outcome.frames < ENOUGH_FRAMES) {
		size_t count;
		uint64_t done, total;

		outcome.status = capture_read(capture, frames, room, &count, &outcome.error);
		require(count <= room && (count > 0) == (outcome.status == CAPTURE_MORE));
		for (size_t i = 0; i < count; i++)
			outcome.digest = digest_frame(outcome.digest, &frames[i]);
		outcome.frames += count;
		capture_position(capture, &done, &total);
		require(done <= total);
	}
	require((outcome.status == CAPTURE_FAILED) == (strstr(outcome.error.message, path) != NULL));
	capture_close(capture);
	return outcome;
}

static void try_file(const char *header, size_t header_size, const uint8_t *data, size_t size)
{
	int fd = memfd_create("capture", 0);
	char path[32];

	require(fd >= 0 && write(fd, header, header_size) == (ssize_t)header_size);
	require(write(fd, data, size) == (ssize_t)size);
	snprintf(path, sizeof path, "/proc/self/fd/%d", fd);

	struct outcome single = read_all(path, 1), batched = read_all(path, LARGE_BATCH);

	if (single.frames < ENOUGH_FRAMES) {
		require(single.frames == batched.frames && single.digest == batched.digest);
		require(strcmp(single.error.message, batched.error.message) == 0);
	}
	close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* Behind a section header and an Ethernet interface, even a short run with no corpus reaches the blocks. */
	static const char section[] = "\n\r\r\n\x1c\0\0\0\x4d\x3c\x2b\x1a\1\0\0\0\0\0\0\0\0\0\0\0\x1c\0\0\0"
				      "\1\0\0\0\x14\0\0\0\1\0\0\0\0\0\0\0\x14\0\0\0";

	try_file("", 0, data, size);
	try_file(section, sizeof section - 1, data, size);
	return 0;
}
