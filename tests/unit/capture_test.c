/* The capture reader where the command line cannot steer it: timing, changing files, and the limits of each field. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include "cql/types/time_parse.h"
#include "userspace/input/capture/capture.h"

enum { BATCH = 16, SECTION = 0x0a0d0d0a, INTERFACE = 1, ENHANCED = 6, UNKNOWN = 0x777 };

/* Files are written in the host's byte order, to memory. */
#define WORDS(...) (const uint32_t[]){ __VA_ARGS__ }, sizeof((const uint32_t[]){ __VA_ARGS__ })

static uint32_t halves(uint16_t first, uint16_t second)
{
	uint32_t word;

	memcpy(&word, (uint16_t[]){ first, second }, sizeof word);
	return word;
}

static void put(int fd, const void *bytes, size_t size)
{
	assert_int_equal(write(fd, bytes, size), size);
}

static void put_zeros(int fd, size_t size)
{
	off_t end = lseek(fd, (off_t)size, SEEK_CUR);

	assert_int_equal(ftruncate(fd, end), 0);
}

static int new_pcap(void)
{
	int fd = memfd_create("pcap", 0);

	put(fd, WORDS(0xa1b2c3d4, halves(2, 4), 0, 0, 65535, 1));
	return fd;
}

static void put_record(int fd, uint32_t seconds, uint32_t size)
{
	put(fd, WORDS(seconds, 0, size, size));
	put_zeros(fd, size);
}

static void put_block(int fd, uint32_t type, const uint32_t *body, size_t size)
{
	put(fd, WORDS(type, size + 12));
	put(fd, body, size);
	put(fd, WORDS(size + 12));
}

static void put_section(int fd)
{
	put_block(fd, SECTION, WORDS(0x1a2b3c4d, halves(1, 0), UINT32_MAX, UINT32_MAX));
}

static int new_pcapng(void)
{
	int fd = memfd_create("pcapng", 0);

	put_section(fd);
	return fd;
}

static void put_named_interface(int fd, const char *name)
{
	uint32_t body[128] = { halves(1, 0), 0, halves(2, strlen(name)) };

	memcpy(&body[3], name, strlen(name));
	put_block(fd, INTERFACE, body, 12 + (strlen(name) + 3) / 4 * 4);
}

static void put_packet(int fd, uint64_t ticks)
{
	put_block(fd, ENHANCED, WORDS(0, ticks >> 32, (uint32_t)ticks, 4, 60, 0));
}

static struct capture *open_descriptor(int fd)
{
	struct error error;
	char path[32];

	snprintf(path, sizeof path, "/proc/self/fd/%d", fd);

	struct capture *capture = capture_open(path, &error);

	assert_non_null(capture);
	return capture;
}

struct outcome {
	size_t count;
	struct frame last; /* its pointers are stale */
	enum capture_status status;
	struct error error;
};

static struct outcome read_rest(struct capture *capture)
{
	struct outcome outcome = { .status = CAPTURE_MORE };
	struct frame frames[BATCH];

	for (size_t count; outcome.status == CAPTURE_MORE; outcome.count += count) {
		outcome.status = capture_read(capture, frames, BATCH, &count, &outcome.error);
		if (count)
			outcome.last = frames[count - 1];
	}
	capture_close(capture);
	return outcome;
}

static struct outcome read_and_close(int fd)
{
	struct outcome outcome = read_rest(open_descriptor(fd));

	close(fd);
	return outcome;
}

static void expect_failure(struct outcome outcome, size_t count, const char *words)
{
	assert_int_equal(outcome.status, CAPTURE_FAILED);
	assert_int_equal(outcome.count, count);
	if (!strstr(outcome.error.message, words))
		fail_msg("'%s' is not in '%s'", words, outcome.error.message);
}

static void timestamps_follow_resolution_and_offset(void **state)
{
	static const struct {
		uint8_t resolution;
		int64_t offset;
		uint64_t ticks;
		int64_t ts;
	} cases[] = {
		{ 0, 0, 7, 7 * SECOND },
		{ 3, 0, 1500, 1500 * MILLISECOND },
		{ 9, 0, 123, 123 },
		{ 12, 0, 123999, 123 },
		{ 28, 0, UINT64_MAX, 1 },
		{ 29, 5, UINT64_MAX, 5 * SECOND },
		{ 127, 0, UINT64_MAX, 0 },
		{ 0x80 | 10, 0, 1024 + 512, 1500 * MILLISECOND },
		{ 0x80 | 32, 0, UINT64_C(1700000000) << 32 | 1 << 30, 1700000000250 * MILLISECOND },
		{ 0x80 | 127, 0, UINT64_MAX, 0 },
		{ 6, -2, 3000000, SECOND },
		{ 6, -4, 3000000, -1 },
		{ 6, INT64_MIN, 0, -1 },
		{ 0, INT64_MAX, UINT64_MAX, -1 },
		{ 9, 0, CAPTURE_TS_LIMIT - 1, CAPTURE_TS_LIMIT - 1 },
		{ 9, 0, CAPTURE_TS_LIMIT, -1 },
	};

	(void)state;
	for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
		uint32_t body[] = { halves(1, 0), 0, halves(9, 1), 0, halves(14, 8), 0, 0 };
		int fd = new_pcapng();

		memcpy(&body[3], &cases[i].resolution, 1);
		memcpy(&body[5], &cases[i].offset, 8);
		put_block(fd, INTERFACE, body, sizeof body);
		put_packet(fd, cases[i].ticks);

		struct outcome outcome = read_and_close(fd);

		assert_int_equal(outcome.count, 1);
		assert_int_equal(outcome.last.ts, cases[i].ts);
	}
}

static void names_outlive_their_batch_and_are_cut_to_the_limit(void **state)
{
	char long_name[CAPTURE_NAME_LIMIT + 46] = { 0 };
	int fd = new_pcapng();

	(void)state;
	memset(long_name, 'x', sizeof long_name - 1);
	put_named_interface(fd, "first");
	put_packet(fd, 1);
	for (int i = 0; i < 100; i++)
		put_named_interface(fd, "unused");
	put_section(fd);
	put_named_interface(fd, long_name);
	put_packet(fd, 2);

	struct capture *capture = open_descriptor(fd);
	struct frame frames[BATCH];
	struct error error;
	size_t count;

	assert_int_equal(capture_read(capture, frames, BATCH, &count, &error), CAPTURE_MORE);
	assert_string_equal(frames[0].iface, "first");
	assert_int_equal(capture_read(capture, frames, BATCH, &count, &error), CAPTURE_MORE);
	assert_int_equal(strlen(frames[0].iface), CAPTURE_NAME_LIMIT);
	capture_close(capture);
	close(fd);
}

static void a_frame_may_be_as_large_as_the_limit(void **state)
{
	int fd = new_pcap();

	(void)state;
	put_record(fd, 1, 0);
	put_record(fd, 2, CAPTURE_FRAME_LIMIT);
	put_record(fd, 3, CAPTURE_FRAME_LIMIT + 1);

	struct outcome outcome = read_and_close(fd);

	expect_failure(outcome, 2, "is damaged after packet 2, at byte 8388664");
	assert_int_equal(outcome.last.captured, CAPTURE_FRAME_LIMIT);
}

static void an_unknown_block_may_be_larger(void **state)
{
	enum { LENGTH = 3 * CAPTURE_FRAME_LIMIT };
	int fd = new_pcapng();

	(void)state;
	put_named_interface(fd, "eth0");
	put(fd, WORDS(UNKNOWN, LENGTH));
	put_zeros(fd, LENGTH - 12);
	put(fd, WORDS(LENGTH));
	put_packet(fd, 1);

	struct outcome outcome = read_and_close(fd);

	assert_int_equal(outcome.status, CAPTURE_END);
	assert_int_equal(outcome.count, 1);
}

static void expect_damage(const uint32_t *words, size_t size, const char *cause)
{
	int fd = new_pcapng();

	put_named_interface(fd, "eth0");
	put_packet(fd, 1);
	put(fd, words, size);
	put_packet(fd, 2);
	expect_failure(read_and_close(fd), 1, cause);
}

static void damaged_blocks_are_named(void **state)
{
	(void)state;
	expect_damage(WORDS(ENHANCED, 0, 0), "after packet 1, at byte 92: a block has the impossible length 0");
	expect_damage(WORDS(UNKNOWN, 13, 0), "impossible length 13");
	expect_damage(WORDS(UNKNOWN, 12, 16), "opens with the length 12 and closes with 16");
	expect_damage(WORDS(ENHANCED, 32, 0, 0, 0, 0, 0, 36), "opens with the length 32 and closes with 36");
	expect_damage(WORDS(ENHANCED, 0xfffffffc, 0), "a block claims 4294967292 bytes");
	expect_damage(WORDS(ENHANCED, 12, 12), "a packet block is too short");
	expect_damage(WORDS(ENHANCED, 32, 1, 0, 0, 0, 0, 32), "interface 1");
	expect_damage(WORDS(ENHANCED, 32, 0, 0, 0, UINT32_MAX, 0, 32), "more than its block holds");
	expect_damage(WORDS(ENHANCED, 36, 0, 0, 0, 0, 0, halves(2, 4), 36), "option is longer than its block");
	expect_damage(WORDS(INTERFACE, 12, 12), "an interface description is too short");
	expect_damage(WORDS(INTERFACE, 24, 1, 0, halves(2, 1), 24), "option is longer than its block");
	expect_damage(WORDS(SECTION, 28, 0, 1, 0, 0, 28), "no byte-order mark");
	expect_damage(WORDS(SECTION, 16, 0x1a2b3c4d, 16), "a section header is too short");
	expect_damage(WORDS(SECTION, 28, 0x1a2b3c4d, halves(2, 0), 0, 0, 28), "unsupported pcapng version 2.0");
	expect_damage(WORDS(SECTION, 28, 0x1a2b3c4d, halves(1, 1), 0, 0, 28), "unsupported pcapng version 1.1");
	expect_damage(WORDS(SECTION, 28, 0x1a2b3c4d, halves(1, 2), 0, 0, 28), "interface 0");
	expect_damage(WORDS(INTERFACE, 28, 1, 0, halves(9, 4), 9, 28), "if_tsresol has the impossible length 4");
	expect_damage(WORDS(INTERFACE, 28, 1, 0, halves(14, 4), 9, 28), "if_tsoffset has the impossible length 4");
	expect_damage(WORDS(ENHANCED, 40, 0, 0, 0, 0, 0, halves(2, 1), 1, 40), "epb_flags has the impossible length 1");
	expect_damage(WORDS(SECTION, 28, 0x1a2b3c4d, halves(1, 0), 0, 0, 28), "interface 0");
}

static void interfaces_have_a_limit(void **state)
{
	int fd = new_pcapng();

	(void)state;
	for (int i = 0; i < CAPTURE_INTERFACE_LIMIT; i++)
		put(fd, WORDS(INTERFACE, 20, halves(1, 0), 0, 20));
	put_packet(fd, 1);
	put_named_interface(fd, "one more");
	expect_failure(read_and_close(fd), 1, "more than 65536 interfaces");
}

static void a_file_truncated_meanwhile_is_cut_off(void **state)
{
	enum { RECORDS = 2000, RECORD = 1000, KEPT = 1500 };
	int fd = new_pcap();

	(void)state;
	for (int i = 0; i < RECORDS; i++)
		put_record(fd, i, RECORD - 16);

	struct capture *capture = open_descriptor(fd);
	struct frame frame;
	struct error error;
	size_t count;

	assert_int_equal(capture_read(capture, &frame, 1, &count, &error), CAPTURE_MORE);
	assert_int_equal(ftruncate(fd, 24 + KEPT * RECORD), 0); /* between two records, so only the size tells */
	expect_failure(read_rest(capture), KEPT - 1, "is cut off after packet 1500");
	close(fd);
}

/* Sends byte by byte, and returns how many frames have come out. */
static size_t trickle(struct capture *capture, int fd, const uint8_t *bytes, size_t size)
{
	struct frame frames[BATCH];
	struct error error;
	size_t total = 0;

	for (size_t i = 0, count; i < size; i++, total += count) {
		put(fd, &bytes[i], 1);
		assert_int_equal(capture_read(capture, frames, BATCH, &count, &error), CAPTURE_MORE);
	}
	return total;
}

static void send_through_pipe(bool packed)
{
	int file = new_pcapng(), ends[2];
	uint8_t plain[256], zipped[512];
	z_stream stream = { .next_in = plain, .next_out = zipped, .avail_out = sizeof zipped };

	put_named_interface(file, "eth0");
	put_packet(file, 1);
	put_block(file, UNKNOWN, WORDS(1, 2, 3));
	put_packet(file, 2);

	size_t size = stream.avail_in = pread(file, plain, sizeof plain, 0);

	assert_int_equal(deflateInit2(&stream, 9, Z_DEFLATED, 16 + MAX_WBITS, 8, Z_DEFAULT_STRATEGY), Z_OK);
	assert_int_equal(deflate(&stream, Z_SYNC_FLUSH), Z_OK);
	deflateEnd(&stream);
	assert_int_equal(pipe(ends), 0);

	struct capture *capture = open_descriptor(ends[0]);
	struct frame frame;
	struct error error;
	size_t count;

	assert_true(capture_is_pipe(capture));
	assert_int_equal(capture_read(capture, &frame, 1, &count, &error), CAPTURE_MORE);
	assert_int_equal(count, 0);
	assert_int_equal(trickle(capture, ends[1], packed ? zipped : plain, packed ? stream.total_out : size), 2);
	close(ends[1]);
	/* The gzip member was never finished. */
	assert_int_equal(read_rest(capture).status, packed ? CAPTURE_FAILED : CAPTURE_END);
	close(ends[0]);
	close(file);
}

static void a_pipe_gives_each_frame_as_it_arrives(void **state)
{
	(void)state;
	send_through_pipe(false);
	send_through_pipe(true);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(timestamps_follow_resolution_and_offset),
		cmocka_unit_test(names_outlive_their_batch_and_are_cut_to_the_limit),
		cmocka_unit_test(a_frame_may_be_as_large_as_the_limit),
		cmocka_unit_test(an_unknown_block_may_be_larger),
		cmocka_unit_test(damaged_blocks_are_named),
		cmocka_unit_test(interfaces_have_a_limit),
		cmocka_unit_test(a_file_truncated_meanwhile_is_cut_off),
		cmocka_unit_test(a_pipe_gives_each_frame_as_it_arrives),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
