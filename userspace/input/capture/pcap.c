#include "userspace/input/capture/pcap.h"

#include <stdlib.h>

#include "cql/types/time_parse.h"
#include "userspace/input/capture/linktype.h"

enum { FILE_HEADER = 24 };

static const struct variant {
	uint32_t magic, fraction_ns;
	size_t record_header;
} variants[] = {
	{ .magic = 0xa1b2c3d4, .fraction_ns = MICROSECOND, .record_header = 16 },
	{ .magic = 0xa1b23c4d, .fraction_ns = 1, .record_header = 16 },
	{ .magic = 0xa1b2cd34,
	  .fraction_ns = MICROSECOND,
	  .record_header = 24 }, /* "modified": each record also has an interface, a protocol and a type */
};

static const struct variant *variant_of(const uint8_t *magic)
{
	for (size_t i = 0; i < sizeof variants / sizeof *variants; i++)
		if (decoding_u32(magic, false) == variants[i].magic || decoding_u32(magic, true) == variants[i].magic)
			return &variants[i];
	return NULL;
}

bool pcap_recognises(const uint8_t magic[4])
{
	return variant_of(magic);
}

static bool read_file_header(struct pcap *pcap, const uint8_t *header, struct error *error)
{
	const struct variant *variant = variant_of(header);
	bool swapped = decoding_u32(header, false) != variant->magic;
	uint16_t major = decoding_u16(header + 4, swapped), minor = decoding_u16(header + 6, swapped);
	/* The word's high 16 bits tell of a frame check sequence, which `len` keeps as it was recorded. */
	uint16_t linktype = decoding_u32(header + 20, swapped) & 0xffff;

	if (major != 2)
		return error_set(error, ERROR_RUNTIME, "unsupported pcap version %u.%u", major, minor);
	if (!linktype_supported(linktype, &pcap->link)) {
		linktype_refuse(linktype, error);
		return false;
	}
	pcap->record_header = variant->record_header;
	pcap->fraction_ns = variant->fraction_ns;
	pcap->swapped = swapped;
	pcap->loose_lengths = minor < 4;
	return true;
}

/* Both structs come by value or are copied, so that storing a frame cannot alias them and they stay in registers. */
static enum decoding_status read_records(struct pcap pcap, struct decoding *decoding, struct error *error)
{
	struct decoding at = *decoding;
	enum decoding_status status = DECODING_OK;

	while (at.count < at.room && decoding_has(&at, pcap.record_header)) {
		uint32_t captured = decoding_u32(at.next + 8, pcap.swapped);
		uint32_t len = decoding_u32(at.next + 12, pcap.swapped);

		if (__builtin_expect(captured > len && pcap.loose_lengths, false)) {
			captured = len;
			len = decoding_u32(at.next + 8, pcap.swapped);
		}
		if (captured > CAPTURE_FRAME_LIMIT) {
			error_set(error, ERROR_RUNTIME, "a packet claims %u captured bytes, and the limit is %d",
				  captured, CAPTURE_FRAME_LIMIT);
			status = DECODING_DAMAGED;
			break;
		}
		if (!decoding_has(&at, pcap.record_header + captured))
			break;
		/* Unsigned seconds reach 2106, well within CAPTURE_TS_LIMIT. */
		at.frames[at.count++] = (struct frame){
			.bytes = at.next + pcap.record_header,
			.captured = captured,
			.len = len,
			.ts = decoding_u32(at.next, pcap.swapped) * SECOND +
			      (int64_t)decoding_u32(at.next + 4, pcap.swapped) * pcap.fraction_ns,
			.link = pcap.link,
		};
		at.next += pcap.record_header + captured;
	}
	*decoding = at;
	return status;
}

enum decoding_status pcap_decode(struct pcap *pcap, struct decoding *decoding, struct error *error)
{
	if (!pcap->record_header) {
		if (!decoding_has(decoding, FILE_HEADER))
			return DECODING_OK;
		if (!read_file_header(pcap, decoding->next, error))
			return DECODING_UNSUPPORTED;
		decoding->next += FILE_HEADER;
	}
	return read_records(*pcap, decoding, error);
}

/* Whether a few sensible headers follow one another from here, as far as there are bytes. */
static bool looks_like_records(const struct pcap *pcap, const uint8_t *bytes, size_t size, int64_t near)
{
	enum { ENOUGH = 8, LONGEST_PACKET = 512 << 10, NEAR_SECONDS = 30 * 24 * 3600 };
	size_t count = 0;

	for (size_t at = 0; count < ENOUGH && at + pcap->record_header <= size; count++) {
		int64_t seconds = decoding_u32(bytes + at, pcap->swapped);
		uint32_t captured = decoding_u32(bytes + at + 8, pcap->swapped);
		uint32_t len = decoding_u32(bytes + at + 12, pcap->swapped);

		if (!captured || captured > len || len > LONGEST_PACKET ||
		    decoding_u32(bytes + at + 4, pcap->swapped) >= SECOND / pcap->fraction_ns ||
		    llabs(seconds - near / SECOND) > NEAR_SECONDS)
			return false;
		at += pcap->record_header + captured;
	}
	return count > 2;
}

const uint8_t *pcap_guess_record(const struct pcap *pcap, const uint8_t *from, const uint8_t *end, int64_t near)
{
	for (const uint8_t *at = from; at < end; at++)
		if (looks_like_records(pcap, at, (size_t)(end - at), near))
			return at;
	return NULL;
}
