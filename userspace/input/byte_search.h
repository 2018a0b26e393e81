/* Searches text for a few kinds of byte, 16 bytes at a time, with the vector instructions that every x86-64 and arm64
 * CPU has. A search may read past what it finds, for which a text reader has TEXT_PADDING. */
#pragma once

#include "cql/types/digits.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

enum { BYTE_BLOCK_SIZE = 16 };

/* Comparing one with a byte gives another, in which the bytes that match have all their bits set. They are signed, so
 * those beyond ASCII are below 0. */
typedef int8_t byte_block __attribute__((vector_size(BYTE_BLOCK_SIZE)));

static inline byte_block byte_block_at(const char *text)
{
	byte_block block;

	memcpy(&block, text, sizeof block);
	return block;
}

static inline byte_block byte_block_of(char byte)
{
	return (byte_block){ 0 } + (int8_t)byte;
}

/* A bit for each byte that matched, with the first one lowest. */
static inline uint64_t byte_block_bits(byte_block matches)
{
#ifdef __SSE2__
	return (uint64_t)_mm_movemask_epi8((__m128i)matches);
#else
	const uint64_t weights = UINT64_C(0x8040201008040201);
	const char *bytes = (const char *)&matches;

	/* Multiplying adds up the eight weights in the highest byte. */
	return (word_at(bytes) & weights) * EACH_BYTE(1) >> 56 |
	       (word_at(bytes + WORD_BYTES) & weights) * EACH_BYTE(1) >> 56 << 8;
#endif
}
