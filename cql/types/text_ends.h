/* Tells short texts apart without a call or a loop. */
#pragma once

#include <string.h>

#include "cql/types/value.h"

/* Two words that hold the first and last bytes of a text. With its length they are all of one this short. */
enum { TEXT_ENDS_WHOLE = 16 };

struct text_ends {
	uint64_t head, tail;
};

static inline struct text_ends text_ends_of(const struct value *text)
{
	const uint8_t *bytes = (const uint8_t *)text->text.bytes;
	size_t length = text->text.length;
	struct text_ends ends = { 0 };

	if (length > 8) {
		memcpy(&ends.head, bytes, 8);
		memcpy(&ends.tail, bytes + length - 8, 8);
	} else if (length >= 4) {
		uint32_t head, tail;

		memcpy(&head, bytes, 4);
		memcpy(&tail, bytes + length - 4, 4);
		ends = (struct text_ends){ .head = head, .tail = tail };
	} else if (length) {
		ends.head = bytes[0] | bytes[length / 2] << 8 | bytes[length - 1] << 16;
	}
	return ends;
}

static inline bool texts_are_equal(const struct value *a, const struct value *b)
{
	struct text_ends one = text_ends_of(a), other = text_ends_of(b);
	bool alike = !((one.head ^ other.head) | (one.tail ^ other.tail) | (a->text.length ^ b->text.length));

	return a->text.length > TEXT_ENDS_WHOLE && alike ? !memcmp(a->text.bytes, b->text.bytes, a->text.length)
							 : alike;
}
