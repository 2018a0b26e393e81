#include "userspace/store/cold/column_coding.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

enum { LEVEL = 1 };             /* planes hold few long repeats, so higher levels cost time and gain nothing */
enum { LEAST_COMPRESSED = 24 }; /* a frame's own bytes would outweigh the gain */
enum { VARINT_SIZE = 10 };

void packer_open(struct packer *packer, struct error *error)
{
	*packer = (struct packer){ .zstd = ZSTD_createCCtx(), .budget.limit = SIZE_MAX, .error = error };
	packer->failed = !packer->zstd && !error_no_memory(error);
}

void packer_close(struct packer *packer)
{
	ZSTD_freeCCtx(packer->zstd);
	free(packer->plane.bytes);
}

uint8_t *pack_room(struct packer *packer, struct buffer *to, size_t size)
{
	uint8_t *room = packer->failed ? NULL : buffer_extend(to, size, &packer->budget, packer->error);

	packer->failed = !room;
	return room;
}

void pack_bytes(struct packer *packer, struct buffer *to, const uint8_t *bytes, size_t size)
{
	uint8_t *room = pack_room(packer, to, size);

	if (room && size)
		memcpy(room, bytes, size);
}

void pack_varint(struct packer *packer, struct buffer *to, uint64_t number)
{
	uint8_t bytes[VARINT_SIZE];
	size_t size = 0;

	for (; number >= 0x80; number >>= 7)
		bytes[size++] = (uint8_t)(number | 0x80);
	bytes[size++] = (uint8_t)number;
	pack_bytes(packer, to, bytes, size);
}

void pack_part(struct packer *packer, struct buffer *to, struct buffer *part)
{
	pack_varint(packer, to, part->size);
	pack_bytes(packer, to, part->bytes, part->size);
	part->size = 0;
}

/* The stored size tells the form: 1 is a byte that repeats, `size` is the bytes as they are, and else it is zstd. */
void pack_plane(struct packer *packer, struct buffer *to, const uint8_t *bytes, size_t size)
{
	size_t start = to->size, stored = memcmp(bytes, bytes + 1, size - 1) ? size : 1;
	uint8_t *room = pack_room(packer, to, VARINT_SIZE + size);

	if (!room)
		return;
	if (stored >= LEAST_COMPRESSED) {
		size_t compressed = ZSTD_compressCCtx(packer->zstd, room + VARINT_SIZE, size - 1, bytes, size, LEVEL);

		if (!ZSTD_isError(compressed)) {
			stored = compressed;
			bytes = room + VARINT_SIZE;
		}
	}
	to->size = start;
	pack_varint(packer, to, stored);
	memmove(to->bytes + to->size, bytes, stored);
	to->size += stored;
}

/* Finds how to store numbers, each as base + step * a number of `width` bytes. They are taken as signed, as differences
 * are. */
static struct numbers range_of(const uint64_t *numbers, size_t count, size_t stride)
{
	int64_t least = INT64_MAX, most = INT64_MIN;
	uint64_t step = 0;

	for (size_t i = 0; i < count; i += stride) {
		least = MIN(least, (int64_t)numbers[i]);
		most = MAX(most, (int64_t)numbers[i]);
	}
	for (size_t i = 0; i < count && step != 1; i += stride) {
		for (uint64_t other = numbers[i] - (uint64_t)least, rest; other; other = rest) {
			rest = step % other;
			step = other;
		}
	}

	struct numbers frame = { .base = (uint64_t)least, .step = MAX(step, 1), .count = count };

	for (uint64_t span = ((uint64_t)most - frame.base) / frame.step; span; span >>= 8)
		frame.width++;
	return frame;
}

struct numbers numbers_frame(const uint64_t *numbers, size_t count)
{
	return range_of(numbers, count, 1);
}

void pack_in_planes(struct packer *packer, struct buffer *to, const uint64_t *numbers, struct numbers frame)
{
	size_t count = frame.count;

	packer->plane.size = 0;

	uint8_t *planes = pack_room(packer, &packer->plane, frame.width * count);

	if (!planes)
		return;
	for (size_t i = 0; i < count; i++) {
		uint64_t number = numbers_reduce(&frame, numbers[i]);

		for (size_t plane = 0; plane < frame.width; plane++, number >>= 8)
			planes[plane * count + i] = (uint8_t)number;
	}
	pack_varint(packer, to, frame.width);
	pack_varint(packer, to, frame.base << 1 ^ -(frame.base >> 63));
	if (frame.width)
		pack_varint(packer, to, frame.step);
	for (size_t plane = 0; plane < frame.width; plane++)
		pack_plane(packer, to, planes + plane * count, count);
}

void pack_numbers(struct packer *packer, struct buffer *to, const uint64_t *numbers, size_t count)
{
	pack_in_planes(packer, to, numbers, numbers_frame(numbers, count));
}

/* The entropy of each plane, from a sample. */
double pack_estimate(const uint64_t *numbers, size_t count)
{
	size_t stride = count / 2048 | 1, samples = howmany(count, stride);
	struct numbers frame = range_of(numbers, count, stride);
	uint32_t seen[sizeof *numbers][256] = { 0 };
	double bits = 0;

	for (size_t i = 0; i < count; i += stride) {
		uint64_t number = numbers_reduce(&frame, numbers[i]);

		for (size_t plane = 0; plane < frame.width; plane++, number >>= 8)
			seen[plane][number & 0xff]++;
	}
	for (size_t plane = 0; plane < frame.width; plane++)
		for (size_t byte = 0; byte < 256; byte++)
			if (seen[plane][byte])
				bits += seen[plane][byte] * log2((double)samples / seen[plane][byte]);
	return bits / (double)samples;
}

bool unpack_check(struct unpacker *unpacker, bool sound)
{
	if (!sound && !unpacker->failed)
		error_set(unpacker->error, ERROR_RUNTIME, "a cold block of answers is damaged");
	unpacker->failed |= !sound;
	return sound && !unpacker->failed;
}

uint8_t *unpack_room(struct unpacker *unpacker, struct buffer *buffer, size_t size)
{
	buffer->size = 0;

	uint8_t *room = unpacker->failed ? NULL : buffer_extend(buffer, size, &unpacker->budget, unpacker->error);

	unpacker->failed = !room;
	return room;
}

uint64_t unpack_varint(struct unpacker *unpacker, struct slice *from, uint64_t most)
{
	uint64_t number = 0;

	for (int shift = 0; shift < 64 && from->at < from->end; shift += 7) {
		number |= (uint64_t)(*from->at & 0x7f) << shift;
		if (*from->at++ < 0x80)
			return unpack_check(unpacker, number <= most) ? number : 0;
	}
	return unpack_check(unpacker, false);
}

struct slice unpack_part(struct unpacker *unpacker, struct slice *from)
{
	uint64_t size = unpack_varint(unpacker, from, UINT64_MAX);
	const uint8_t *start = from->at;

	if (unpack_check(unpacker, size <= (size_t)(from->end - start)))
		from->at += size;
	return (struct slice){ .at = start, .end = from->at };
}

bool unpack_plane(struct unpacker *unpacker, struct slice *from, uint8_t *to, size_t size)
{
	struct slice part = unpack_part(unpacker, from);
	size_t stored = (size_t)(part.end - part.at);

	if (!unpack_check(unpacker, stored))
		return false;
	if (stored == 1)
		memset(to, *part.at, size);
	else if (stored == size)
		memcpy(to, part.at, size);
	else
		return unpack_check(unpacker, ZSTD_decompressDCtx(unpacker->zstd, to, size, part.at, stored) == size);
	return true;
}

bool unpack_numbers(struct unpacker *unpacker, struct slice *from, struct numbers *numbers, size_t count)
{
	numbers->count = count;
	numbers->width = unpack_varint(unpacker, from, sizeof(uint64_t));

	uint64_t base = unpack_varint(unpacker, from, UINT64_MAX);
	uint8_t *planes = unpack_room(unpacker, &numbers->planes, numbers->width * count);

	numbers->base = base >> 1 ^ -(base & 1);
	numbers->step = numbers->width ? unpack_varint(unpacker, from, UINT64_MAX) : 1;
	for (size_t plane = 0; planes && plane < numbers->width; plane++)
		unpack_plane(unpacker, from, planes + plane * count, count);
	return !unpacker->failed;
}
