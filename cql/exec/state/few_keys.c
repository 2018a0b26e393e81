#include "cql/exec/state/few_keys.h"

#include "cql/types/text_ends.h"

/* The hash needs no secret: keys that collide cost at most HASH_TABLE_BATCH probes. */
enum { SLOT_BITS = 10, SLOTS = 1 << SLOT_BITS };

enum column_kind { COLUMN_NARROW, COLUMN_TEXT, COLUMN_ADDRESS };

static inline uint64_t word_at(const uint8_t *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof word);
	return word;
}

/* A value as three words, of which the last leaves its lowest byte free. Of a long text they have only the ends. */
static inline void describe(enum column_kind kind, const struct vector *column, size_t row, uint64_t *head,
			    uint64_t *tail, uint64_t *rest)
{
	*head = *tail = 0;
	*rest = (uint64_t)column->nulls[row] << 8;
	if (kind == COLUMN_NARROW) {
		*head = (uint64_t)column->integers[row];
	} else if (kind == COLUMN_TEXT && !*rest) {
		*head = text_ends_of(&column->values[row]).head;
		*tail = text_ends_of(&column->values[row]).tail;
		*rest = column->values[row].text.length << 9;
	} else if (!*rest) {
		const struct value *address = &column->values[row];

		*head = word_at(address->address);
		*tail = word_at(address->address + sizeof *head);
		*rest = (uint64_t)address->bits << 10 | (uint64_t)address->ipv6 << 9;
	}
}

static inline bool has_other_middle(enum column_kind kind, const struct vector *column, size_t row, size_t known)
{
	return kind == COLUMN_TEXT && !column->nulls[row] && column->values[row].text.length > TEXT_ENDS_WHOLE &&
	       !texts_are_equal(&column->values[row], &column->values[known]);
}

/* Splits the keys so far by one more column. */
static inline __attribute__((always_inline)) size_t split(enum column_kind kind, struct few_keys *restrict keys,
							  const struct vector column, size_t first, size_t count)
{
	uint8_t slots[SLOTS] = { 0 }; /* 1 + a code */
	uint64_t heads[HASH_TABLE_BATCH], tails[HASH_TABLE_BATCH], rests[HASH_TABLE_BATCH];

	keys->count = 0;
	for (size_t i = 0; i < count; i++) {
		uint64_t head, tail, rest;

		describe(kind, &column, first + i, &head, &tail, &rest);
		rest |= keys->codes[i];

		uint64_t hash = head * 0x9e3779b97f4a7c15 + tail * 0xc2b2ae3d27d4eb4f + rest * 0x165667b19e3779f9;
		size_t slot = hash >> (64 - SLOT_BITS), code;

		while ((code = slots[slot]) && (heads[code - 1] != head || rests[code - 1] != rest ||
						(kind != COLUMN_NARROW && tails[code - 1] != tail) ||
						has_other_middle(kind, &column, first + i, keys->rows[code - 1])))
			slot = (slot + 1) % SLOTS;
		if (__builtin_expect(!code, false)) {
			if (keys->count == HASH_TABLE_BATCH)
				return i;
			heads[keys->count] = head;
			tails[keys->count] = tail;
			rests[keys->count] = rest;
			keys->rows[keys->count] = (uint16_t)(first + i);
			code = slots[slot] = (uint8_t)++keys->count;
		}
		keys->codes[i] = (uint8_t)(code - 1);
	}
	return count;
}

size_t few_keys_find(struct few_keys *keys, const struct vector *columns, size_t width, size_t first, size_t end)
{
	size_t count = end - first;

	memset(keys->codes, 0, count);
	for (const struct vector *column = columns; column < columns + width; column++)
		count = column->type == TYPE_TEXT    ? split(COLUMN_TEXT, keys, *column, first, count)
			: type_is_wide(column->type) ? split(COLUMN_ADDRESS, keys, *column, first, count)
						     : split(COLUMN_NARROW, keys, *column, first, count);
	return count;
}
