/* Reads decimal digits eight at a time. A loop over single digits ends at a place that the CPU cannot predict, which
 * costs more than all the arithmetic. A "word" here is eight bytes of text, with the first one lowest. */
#pragma once

#include <endian.h>
#include <stdint.h>
#include <string.h>

enum { WORD_BYTES = 8 };

#define EACH_BYTE(byte) (UINT64_C(0x0101010101010101) * (byte))

static inline uint64_t word_at(const char *text)
{
	uint64_t word;

	memcpy(&word, text, sizeof word);
	return le64toh(word);
}

/* How many digits it begins with. */
static inline unsigned word_count_digits(uint64_t word)
{
	uint64_t values = word ^ EACH_BYTE('0'), others = ((values + EACH_BYTE(0x80 - 10)) | values) & EACH_BYTE(0x80);

	return others ? (unsigned)__builtin_ctzll(others) / 8 : WORD_BYTES;
}

/* The number that its first `count` bytes spell, which must be from 1 to 8 digits. */
static inline uint64_t word_read_digits(uint64_t word, unsigned count)
{
	uint64_t ones = word << 8 * (WORD_BYTES - count) & EACH_BYTE(0x0f);
	uint64_t pairs = ones * (10 << 8 | 1) >> 8 & UINT64_C(0x00ff00ff00ff00ff);
	uint64_t fours = pairs * (100 << 16 | 1) >> 16 & UINT64_C(0x0000ffff0000ffff);

	return fours * (UINT64_C(10000) << 32 | 1) >> 32;
}
