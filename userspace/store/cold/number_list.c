#include "userspace/store/cold/number_list.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { PLANE_LIMIT = 8 };    /* a list begins with its count of planes, or with this plus its count of levels */
enum { WIDTH_LIMIT = 56 };   /* so that one load holds a number's bits, wherever in a byte they begin */
enum { PADDING = 8 };        /* bytes after the last level, so that such a load stays within the list */
enum { LEVEL_CHARGE = 3 };   /* the bits that are worth as much as the time to read a number's next level */
enum { LEAST_LEVELED = 64 }; /* fewer numbers are not worth the padding */

static uint64_t load(const uint8_t *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof word);
	return le64toh(word);
}

static uint64_t low_bits(uint64_t word, size_t count)
{
	return word & ((UINT64_C(1) << count) - 1);
}

/* The builtin is a call on x86-64 processors that may lack the instruction. */
static size_t count_bits(uint64_t word)
{
	word -= word >> 1 & 0x5555555555555555;
	word = (word & 0x3333333333333333) + (word >> 2 & 0x3333333333333333);
	return ((word + (word >> 4)) & 0x0f0f0f0f0f0f0f0f) * 0x0101010101010101 >> 56;
}

/* How to store the bits from some place up. */
struct split {
	size_t size, cost; /* in bits; the second with the charges */
	size_t level_count;
	uint8_t widths[LEVEL_LIMIT];
};

/* `longer[n]` is how many of the numbers have more than n bits, and none has more than `top`. */
static struct split choose_split(const size_t longer[64], size_t top, size_t count)
{
	enum { NO_SPLIT = UINT32_MAX };
	struct split best[64]; /* by the bit at which it begins, with as many levels as the loop has reached */

	for (size_t bit = 0; bit < top; bit++)
		best[bit] = (struct split){ .cost = NO_SPLIT };
	for (size_t levels = 1; levels <= LEVEL_LIMIT; levels++) {
		for (size_t bit = 0; bit < (levels == LEVEL_LIMIT ? 1 : top); bit++) {
			size_t reaching = levels == LEVEL_LIMIT ? count : longer[bit];
			struct split split = { .size = reaching * (top - bit),
					       .cost = top - bit > WIDTH_LIMIT ? NO_SPLIT : reaching * (top - bit),
					       .level_count = 1,
					       .widths = { (uint8_t)(top - bit) } };

			for (size_t next = bit + (levels < LEVEL_LIMIT); next < top && next - bit <= WIDTH_LIMIT;
			     next++) {
				size_t cost = reaching * (next - bit) + reaching + LEVEL_CHARGE * longer[next] +
					      best[next].cost;

				if (cost >= split.cost)
					continue;
				split = (struct split){ .size = reaching * (next - bit + 1) + best[next].size,
							.cost = cost,
							.level_count = best[next].level_count + 1,
							.widths = { (uint8_t)(next - bit) } };
				memcpy(split.widths + 1, best[next].widths, LEVEL_LIMIT - 1);
			}
			best[bit] = split;
		}
	}
	return best[0];
}

/* Stores the low bits of each number, and leaves in their place the rest of those that have more. Returns how many. */
static size_t pack_level(struct packer *packer, struct buffer *to, uint64_t *numbers, size_t count, size_t width,
			 bool last)
{
	size_t bits_size = howmany(count * width, 8), size = bits_size + (last ? PADDING : howmany(count, 8));
	size_t kept = 0, held = 0;
	uint64_t word = 0;

	pack_varint(packer, to, width);

	uint8_t *at = pack_room(packer, to, size);

	if (!at)
		return 0;

	uint8_t *more = (uint8_t *)memset(at, 0, size) + bits_size;

	for (size_t i = 0; i < count; i++) {
		uint64_t rest = numbers[i] >> width;

		word |= low_bits(numbers[i], width) << held;
		for (held += width; held >= 8; held -= 8, word >>= 8)
			*at++ = (uint8_t)word;
		if (!last)
			more[i / 8] |= (rest != 0) << i % 8;
		numbers[kept] = rest;
		kept += rest != 0;
	}
	if (held)
		*at = (uint8_t)word;
	return kept;
}

/* Levels may take a quarter more room than planes, and a bit more for each number. */
void number_list_pack(struct packer *packer, struct buffer *to, const uint64_t *numbers, size_t count)
{
	struct numbers frame = numbers_frame(numbers, count);
	size_t start = to->size, longer[64] = { 0 }, top = 64;

	pack_in_planes(packer, to, numbers, frame);
	if (!frame.width || count < LEAST_LEVELED)
		return;
	packer->plane.size = 0;

	uint64_t *reduced = (uint64_t *)pack_room(packer, &packer->plane, count * sizeof *reduced);

	if (!reduced)
		return;
	for (size_t i = 0; i < count; i++) {
		reduced[i] = numbers_reduce(&frame, numbers[i]);
		longer[63 - __builtin_clzll(reduced[i] | 1)] += reduced[i] != 0;
	}
	for (size_t bit = 63; bit--;)
		longer[bit] += longer[bit + 1];
	while (!longer[top - 1])
		top--;

	struct split split = choose_split(longer, top, count);

	if (split.size > (to->size - start) * 10 + count)
		return;
	to->size = start;
	pack_varint(packer, to, PLANE_LIMIT + split.level_count);
	pack_varint(packer, to, frame.base);
	pack_varint(packer, to, frame.step);
	for (size_t level = 0; level < split.level_count; level++)
		count = pack_level(packer, to, reduced, count, split.widths[level], level + 1 == split.level_count);
}

/* The bits of a level's bitmap from a multiple of 64 on, but none past its end. */
static uint64_t bitmap_word(const struct level *level, size_t first)
{
	uint64_t word = load(level->more + first / 8);

	return level->count - first < 64 ? low_bits(word, level->count - first) : word;
}

/* Returns how many numbers reach the next level. */
static size_t unpack_level(struct unpacker *unpacker, struct slice *from, struct level *level, bool last,
			   uint32_t *ranks)
{
	size_t bits_size = howmany(level->count * level->width, 8), set = 0;
	size_t size = bits_size + (last ? 0 : howmany(level->count, 8));

	if (!unpack_check(unpacker, size + PADDING <= (size_t)(from->end - from->at)))
		return 0;
	level->bits = from->at;
	level->more = last ? NULL : from->at + bits_size;
	from->at += last ? size + PADDING : size;
	for (size_t first = 0; !last && first < level->count; first += 64) {
		ranks[first / 64] = (uint32_t)set;
		set += count_bits(bitmap_word(level, first));
	}
	return set;
}

bool number_list_unpack(struct unpacker *unpacker, struct slice *from, struct number_list *list, size_t count)
{
	struct numbers *numbers = &list->numbers;
	size_t words = howmany(count, 64);

	list->level_count = 0;
	if (from->at == from->end || *from->at <= PLANE_LIMIT)
		return unpack_numbers(unpacker, from, numbers, count);

	size_t form = unpack_varint(unpacker, from, PLANE_LIMIT + LEVEL_LIMIT);
	uint32_t *ranks = (uint32_t *)unpack_room(unpacker, &numbers->planes, LEVEL_LIMIT * words * sizeof *ranks);

	if (!unpack_check(unpacker, form > PLANE_LIMIT))
		return false;
	list->level_count = form - PLANE_LIMIT;
	numbers->count = count;
	numbers->base = unpack_varint(unpacker, from, UINT64_MAX);
	numbers->step = unpack_varint(unpacker, from, UINT64_MAX);
	for (size_t i = 0; i < list->level_count; i++) {
		struct level *level = &list->levels[i];

		*level = (struct level){ .width = unpack_varint(unpacker, from, WIDTH_LIMIT),
					 .count = count,
					 .ranks = i * words };
		count = unpack_level(unpacker, from, level, i + 1 == list->level_count, ranks + level->ranks);
	}
	return !unpacker->failed;
}

bool number_list_unpack_plane(struct unpacker *unpacker, struct slice *from, struct number_list *list, size_t count)
{
	*list = (struct number_list){ .numbers = {
					      .step = 1, .width = 1, .count = count, .planes = list->numbers.planes } };

	uint8_t *plane = unpack_room(unpacker, &list->numbers.planes, count);

	return plane && unpack_plane(unpacker, from, plane, count);
}

void number_list_free(struct number_list *list)
{
	free(list->numbers.planes.bytes);
}

static inline uint64_t bits_at(const uint8_t *bits, size_t width, size_t index)
{
	return low_bits(load(bits + index * width / 8) >> index * width % 8, width);
}

/* How many of the numbers before this one go on to the next level. */
static size_t rank_of(const struct number_list *list, const struct level *level, size_t index)
{
	const uint32_t *ranks = (const uint32_t *)list->numbers.planes.bytes + level->ranks;

	return ranks[index / 64] + count_bits(low_bits(load(level->more + index / 64 * 8), index % 64));
}

static uint64_t level_at(const struct number_list *list, const struct level *level, size_t index)
{
	uint64_t number = bits_at(level->bits, level->width, index);

	if (level->more && level->more[index / 8] >> index % 8 & 1)
		number |= level_at(list, level + 1, rank_of(list, level, index)) << level->width;
	return number;
}

uint64_t number_list_at(const struct number_list *list, size_t index)
{
	if (!list->level_count)
		return numbers_at(&list->numbers, index);
	return list->numbers.base + level_at(list, list->levels, index) * list->numbers.step;
}

/* Eight numbers take a whole number of bytes, so with a constant width all their shifts are constants. */
static inline __attribute__((always_inline)) void read_bits(const uint8_t *restrict bits, size_t width, size_t first,
							    size_t end, uint64_t *restrict to)
{
	for (; first < end && first % 8; first++)
		*to++ = bits_at(bits, width, first);
	for (const uint8_t *at = bits + first / 8 * width; first + 8 <= end; first += 8, at += width)
#pragma GCC unroll 8
		for (size_t i = 0; i < 8; i++)
			*to++ = bits_at(at, width, i);
	for (; first < end; first++)
		*to++ = bits_at(bits, width, first);
}

static void read_level_bits(const struct level *level, size_t first, size_t end, uint64_t *to)
{
#define WIDTH(width)                                                                                                   \
	case width:                                                                                                    \
		read_bits(level->bits, width, first, end, to);                                                         \
		return;
#define FOUR_WIDTHS(least) WIDTH(least) WIDTH((least) + 1) WIDTH((least) + 2) WIDTH((least) + 3)
	switch (level->width) {
		FOUR_WIDTHS(0)
		FOUR_WIDTHS(4)
		FOUR_WIDTHS(8)
		FOUR_WIDTHS(12)
	default:
		read_bits(level->bits, level->width, first, end, to);
	}
#undef FOUR_WIDTHS
#undef WIDTH
}

/* At least one number, and at most a run. */
static void read_level(const struct number_list *list, const struct level *level, size_t first, size_t end,
		       uint64_t *to)
{
	uint64_t rests[NUMBER_RUN];
	const uint64_t *rest = rests;

	read_level_bits(level, first, end, to);
	if (!level->more)
		return;

	size_t next_first = rank_of(list, level, first);
	size_t next_end = rank_of(list, level, end - 1) + (level->more[(end - 1) / 8] >> (end - 1) % 8 & 1);
	size_t width = level->width;

	if (next_first == next_end)
		return;
	read_level(list, level + 1, next_first, next_end, rests);
	for (size_t at = first; at < end; at += WIDTH_LIMIT) {
		uint64_t more = low_bits(load(level->more + at / 8) >> at % 8, MIN(end - at, (size_t)WIDTH_LIMIT));

		for (uint64_t *numbers = to + (at - first); more; more &= more - 1)
			numbers[__builtin_ctzll(more)] |= *rest++ << width;
	}
}

static void read_planes(const struct numbers *numbers, size_t first, size_t count, uint64_t *restrict to)
{
	memset(to, 0, count * sizeof *to);
	for (size_t plane = 0; plane < numbers->width; plane++) {
		const uint8_t *restrict bytes = numbers->planes.bytes + plane * numbers->count + first;

		for (size_t i = 0; i < count; i++)
			to[i] |= (uint64_t)bytes[i] << 8 * plane;
	}
}

size_t number_list_read(const struct number_list *list, size_t first, uint64_t *to)
{
	size_t count = MIN(list->numbers.count - first, (size_t)NUMBER_RUN);
	uint64_t base = list->numbers.base, step = list->numbers.step;

	if (list->level_count)
		read_level(list, list->levels, first, first + count, to);
	else
		read_planes(&list->numbers, first, count, to);
	if (base || step != 1)
		for (size_t i = 0; i < count; i++)
			to[i] = base + to[i] * step;
	return count;
}
