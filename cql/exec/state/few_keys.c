#include "cql/exec/state/few_keys.h"

#include "cql/types/text_ends.h"

/* The hash needs no secret: keys that collide cost at most HASH_TABLE_BATCH probes. */
enum { SLOT_BITS = 10, SLOTS = 1 << SLOT_BITS };

/* A row's key, by the columns so far: the code of those before, and one more value. Of a long text it has only the
 * ends.
 */
struct pair {
	uint64_t head, tail, rest;
};

enum column_kind { COLUMN_NARROW, COLUMN_TEXT, COLUMN_ADDRESS };

static inline struct pair pair_of(enum column_kind kind, const struct vector *column, size_t row, uint8_t code)
{
	struct pair pair = { .rest = code | (uint64_t)column->nulls[row] << 8 };

	if (kind == COLUMN_NARROW) {
		pair.head = (uint64_t)column->integers[row];
	} else if (column->nulls[row]) {
		return pair;
	} else if (kind == COLUMN_TEXT) {
		struct text_ends ends = text_ends_of(&column->values[row]);

		pair.head = ends.head;
		pair.tail = ends.tail;
		pair.rest |= column->values[row].text.length << 9;
	} else {
		const struct value *address = &column->values[row];

		memcpy(&pair.head, address->address, sizeof pair.head);
		memcpy(&pair.tail, address->address + sizeof pair.head, sizeof pair.tail);
		pair.rest |= (uint64_t)address->bits << 10 | (uint64_t)address->ipv6 << 9;
	}
	return pair;
}

static inline size_t slot_of(struct pair pair)
{
	return (pair.head * 0x9e3779b97f4a7c15 + pair.tail * 0xc2b2ae3d27d4eb4f + pair.rest * 0x165667b19e3779f9) >>
	       (64 - SLOT_BITS);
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
	struct pair known[HASH_TABLE_BATCH];

	keys->count = 0;
	for (size_t i = 0; i < count; i++) {
		struct pair pair = pair_of(kind, &column, first + i, keys->codes[i]);
		size_t slot = slot_of(pair), code;

		while ((code = slots[slot]) &&
		       (known[code - 1].head != pair.head || known[code - 1].rest != pair.rest ||
			(kind != COLUMN_NARROW && known[code - 1].tail != pair.tail) ||
			has_other_middle(kind, &column, first + i, keys->rows[code - 1])))
			slot = (slot + 1) % SLOTS;
		if (__builtin_expect(!code, false)) {
			if (keys->count == HASH_TABLE_BATCH)
				return i;
			known[keys->count] = pair;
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
