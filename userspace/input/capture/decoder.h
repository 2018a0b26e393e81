/* What the pcap and pcapng decoders are given and give back: they turn the bytes at hand into frames, with no I/O. */
#pragma once

#include <string.h>

#include "userspace/input/capture/capture.h"

struct decoding {
	const uint8_t *next, *end; /* `next` moves past all that is decoded, and stays at a record that is refused */
	struct frame *frames;
	size_t room, count;
	size_t wanted; /* if the bytes ran out: how many the next record needs, from `next` on */
};

/* After a refusal the error holds the cause alone, and the same call would be refused again. */
enum decoding_status {
	DECODING_OK,
	DECODING_DAMAGED,
	DECODING_UNSUPPORTED,
};

/* Whether `size` bytes are at hand. If not, asks for them. */
static inline bool decoding_has(struct decoding *decoding, size_t size)
{
	decoding->wanted = size;
	return (size_t)(decoding->end - decoding->next) >= size;
}

static inline uint16_t decoding_u16(const uint8_t *at, bool swapped)
{
	uint16_t number;

	memcpy(&number, at, sizeof number);
	return swapped ? __builtin_bswap16(number) : number;
}

static inline uint32_t decoding_u32(const uint8_t *at, bool swapped)
{
	uint32_t number;

	memcpy(&number, at, sizeof number);
	return swapped ? __builtin_bswap32(number) : number;
}

static inline uint64_t decoding_u64(const uint8_t *at, bool swapped)
{
	uint64_t number;

	memcpy(&number, at, sizeof number);
	return swapped ? __builtin_bswap64(number) : number;
}
