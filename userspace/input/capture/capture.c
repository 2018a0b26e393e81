#include "userspace/input/capture/capture.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "userspace/input/byte_reader.h"
#include "userspace/input/capture/pcap.h"
#include "userspace/input/capture/pcapng.h"

enum { MAGIC_SIZE = 4, PLACE_SIZE = 128 };

struct capture {
	struct byte_reader bytes;
	enum { FORMAT_UNKNOWN, FORMAT_PCAP, FORMAT_PCAPNG } format;
	struct pcap pcap;
	struct pcapng pcapng;
	uint64_t packets;   /* delivered */
	struct frame first; /* that capture_first_time read */
	bool holds_first;
	int64_t last_ts;     /* of the last frame; in a new part, of the whole's */
	bool at_limit;       /* of its bytes, and it has given all frames before that */
	uint64_t part_start; /* of a part: the offset of its first packet */
};

/* What is often mistaken for a capture that can be read, and the way from there. */
static const struct {
	const char *magic, *advice;
} lookalikes[] = {
	{ .magic = "\x28\xb5\x2f\xfd", .advice = "it is compressed with zstd; pipe it through zstdcat into -r -" },
	{ .magic = "\xfd\x37zX", .advice = "it is compressed with xz; pipe it through xzcat into -r -" },
	{ .magic = "BZh", .advice = "it is compressed with bzip2; pipe it through bzcat into -r -" },
	{ .magic = "\x04\x22\x4d\x18", .advice = "it is compressed with lz4; pipe it through lz4cat into -r -" },
	{ .magic = "\x1f\x8b", .advice = "it is compressed with gzip twice; pipe it through zcat into -r -" },
	{ .magic = "PK\x03\x04", .advice = "it is a zip archive; unpack it first" },
	{ .magic = "snoo", .advice = "it is in snoop's format; convert it with editcap" },
	{ .magic = "GMBU", .advice = "it is in Network Monitor's format; convert it with editcap" },
};

struct capture *capture_open(const char *path, struct error *error)
{
	struct capture *capture = calloc(1, sizeof *capture);

	if (!capture) {
		error_no_memory(error);
		return NULL;
	}
	if (!byte_reader_open(&capture->bytes, path, "a capture file", error)) {
		free(capture);
		return NULL;
	}
	return capture;
}

static enum capture_status fail_as_foreign(const struct byte_reader *bytes, struct error *error)
{
	const char *advice = NULL;

	for (size_t i = 0; i < sizeof lookalikes / sizeof *lookalikes; i++) {
		size_t size = strlen(lookalikes[i].magic);

		if ((size_t)(bytes->end - bytes->next) >= size && memcmp(bytes->next, lookalikes[i].magic, size) == 0)
			advice = lookalikes[i].advice;
	}
	error_set(error, ERROR_RUNTIME, "%s is not a pcap or pcapng capture%s%s", bytes->name, advice ? ": " : "",
		  advice ? advice : "");
	return CAPTURE_FAILED;
}

static const char *place(const struct capture *capture, char text[PLACE_SIZE])
{
	const char *unpacked = capture->bytes.gzip ? " once unpacked" : "";
	uint64_t offset = byte_reader_offset(&capture->bytes);

	if (capture->packets)
		snprintf(text, PLACE_SIZE, "after packet %" PRIu64 ", at byte %" PRIu64 "%s", capture->packets, offset,
			 unpacked);
	else
		snprintf(text, PLACE_SIZE, "before its first packet, at byte %" PRIu64 "%s", offset, unpacked);
	return text;
}

/* Puts the file and the place before the cause that the error holds. */
static enum capture_status fail_at(const struct capture *capture, bool damaged, struct error *error)
{
	struct error cause = *error;
	const char *name = capture->bytes.name;
	char text[PLACE_SIZE];

	if (damaged)
		error_set(error, ERROR_RUNTIME, "%s is damaged %s: %s", name, place(capture, text), cause.message);
	else if (capture->packets)
		error_set(error, ERROR_RUNTIME, "%s, %s: %s", name, place(capture, text), cause.message);
	else
		error_set(error, ERROR_RUNTIME, "%s: %s", name, cause.message);
	return CAPTURE_FAILED;
}

static enum capture_status finish(const struct capture *capture, bool cut, struct error *error)
{
	const struct byte_reader *bytes = &capture->bytes;
	bool leftover = bytes->next != bytes->end || capture->pcapng.skipped_length;
	char text[PLACE_SIZE];

	if (capture->format == FORMAT_UNKNOWN && !cut) {
		if (leftover)
			return fail_as_foreign(bytes, error);
		error_set(error, ERROR_RUNTIME, "%s is empty", bytes->name);
		return CAPTURE_FAILED;
	}
	if (!cut && !leftover)
		return CAPTURE_END;
	error_set(error, ERROR_RUNTIME, "%s is cut off %s", bytes->name, place(capture, text));
	return CAPTURE_FAILED;
}

/* Decodes what is at hand. */
static enum capture_status decode(struct capture *capture, struct decoding *decoding, struct error *error)
{
	decoding->next = capture->bytes.next;
	decoding->end = capture->bytes.end;
	if (capture->format == FORMAT_UNKNOWN) {
		if (!decoding_has(decoding, MAGIC_SIZE))
			return CAPTURE_MORE;
		if (pcap_recognises(decoding->next))
			capture->format = FORMAT_PCAP;
		else if (pcapng_recognises(decoding->next))
			capture->format = FORMAT_PCAPNG;
		else
			return fail_as_foreign(&capture->bytes, error);
	}

	struct error cause;
	enum decoding_status status = capture->format == FORMAT_PCAP
					      ? pcap_decode(&capture->pcap, decoding, &cause)
					      : pcapng_decode(&capture->pcapng, decoding, &cause);

	capture->bytes.next = decoding->next;
	capture->packets += decoding->count;
	if (decoding->count)
		capture->last_ts = decoding->frames[decoding->count - 1].ts;
	if (status == DECODING_OK || decoding->count) /* the next call meets a refused record again */
		return CAPTURE_MORE;
	*error = cause;
	return fail_at(capture, status == DECODING_DAMAGED, error);
}

enum capture_status capture_read(struct capture *capture, struct frame *frames, size_t room, size_t *count,
				 struct error *error)
{
	struct decoding decoding = { .frames = frames, .room = room };

	if (capture->holds_first && room) {
		capture->holds_first = false;
		*frames = capture->first;
		*count = 1;
		return CAPTURE_MORE;
	}
	for (bool waited = false;; waited = capture->bytes.pipe) {
		enum capture_status status = decode(capture, &decoding, error);

		*count = decoding.count;
		if (status != CAPTURE_MORE || *count || !room || waited)
			return status;
		capture->at_limit = capture->bytes.stored_done == capture->bytes.limit;
		if (capture->at_limit)
			return CAPTURE_MORE;
		switch (byte_reader_fill(&capture->bytes, decoding.wanted, error)) {
		case BYTES_MORE:
			break;
		case BYTES_END:
			return finish(capture, false, error);
		case BYTES_CUT:
			return finish(capture, true, error);
		case BYTES_DAMAGED:
			return fail_at(capture, true, error);
		case BYTES_FAILED:
			return CAPTURE_FAILED;
		}
	}
}

int64_t capture_first_time(struct capture *capture)
{
	struct error damage;
	size_t count = 0;

	while (!count && capture_read(capture, &capture->first, 1, &count, &damage) == CAPTURE_MORE)
		capture->holds_first = count;
	return count ? capture->first.ts : -1;
}

void capture_take_drops(struct capture *capture, struct drops *drops)
{
	drops->count = capture->pcapng.drops.count;
	memcpy(drops->items, capture->pcapng.drops.items, drops->count * sizeof *drops->items);
	capture->pcapng.drops.count = 0;
}

bool capture_is_pipe(const struct capture *capture)
{
	return capture->bytes.pipe;
}

void capture_position(const struct capture *capture, uint64_t *done, uint64_t *total)
{
	const struct byte_reader *bytes = &capture->bytes;

	*done = bytes->stored_done;
	/* A file may grow while it is read. */
	*total = bytes->pipe || bytes->stored_total > *done ? bytes->stored_total : *done;
}

void capture_close(struct capture *capture)
{
	if (!capture)
		return;
	pcapng_free(&capture->pcapng);
	byte_reader_close(&capture->bytes);
	free(capture);
}

bool capture_has_parts(const struct capture *capture)
{
	return !capture->bytes.pipe && !capture->bytes.gzip && capture->packets &&
	       capture->pcapng.interface_count <= CAPTURE_PART_INTERFACES;
}

struct capture *capture_open_part(const struct capture *whole, uint64_t offset, uint64_t size, struct error *error)
{
	struct capture *part = calloc(1, sizeof *part);

	if (!part) {
		error_no_memory(error);
		return NULL;
	}
	part->format = whole->format;
	part->pcap = whole->pcap;
	part->last_ts = whole->last_ts;
	part->part_start = offset;
	if (byte_reader_open_part(&part->bytes, &whole->bytes, offset, offset + size, error) &&
	    pcapng_start_part(&part->pcapng, &whole->pcapng, error))
		return part;
	capture_close(part);
	return NULL;
}

bool capture_find_first_packet(struct capture *part)
{
	struct byte_reader *bytes = &part->bytes;
	struct error ignored;

	if (byte_reader_fill(bytes, 1, &ignored) != BYTES_MORE)
		return false;

	const uint8_t *first = part->format == FORMAT_PCAP
				       ? pcap_guess_record(&part->pcap, bytes->next, bytes->end, part->last_ts)
				       : pcapng_guess_packet(&part->pcapng, bytes->next, bytes->end);

	if (first)
		bytes->next = first;
	part->part_start = byte_reader_offset(bytes);
	return first;
}

size_t capture_interface_count(const struct capture *capture)
{
	return capture->pcapng.interface_count;
}

const char *capture_interface_name(const struct capture *capture, size_t place)
{
	return pcapng_interface_name(&capture->pcapng, place);
}

void capture_read_up_to(struct capture *whole, const struct capture *part)
{
	assert(part->part_start >= whole->bytes.stored_done);
	whole->bytes.limit = part->part_start;
	whole->at_limit = false;
}

enum capture_join capture_join(struct capture *whole, const struct capture *part, uint64_t *size)
{
	if (!whole->at_limit)
		return CAPTURE_JOIN_NOT_YET;
	whole->bytes.limit = UINT64_MAX;
	if (whole->pcapng.generation != part->pcapng.generation)
		return CAPTURE_JOIN_OUTDATED;
	if (byte_reader_offset(&whole->bytes) != part->part_start || whole->pcapng.skipped_length)
		return CAPTURE_JOIN_MISSED;
	*size = byte_reader_offset(&part->bytes) - part->part_start;
	byte_reader_seek(&whole->bytes, byte_reader_offset(&part->bytes));
	pcapng_join(&whole->pcapng, &part->pcapng);
	whole->packets += part->packets;
	whole->last_ts = part->last_ts;
	return CAPTURE_JOINED;
}
