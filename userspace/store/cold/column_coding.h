/* The pieces that cold blocks are made of: varints, compressed strings of bytes, and lists of numbers that are split
 * into a plane for each of their bytes, so that like bytes lie together and any one number can be read at once.
 *
 * After a failure `error` is set, and every further call does nothing. So callers check `failed` once, at the end. */
#pragma once

#include <zstd.h>

#include "cql/exec/memory/budget.h"

struct packer {
	ZSTD_CCtx *zstd;
	struct budget budget; /* has no limit */
	struct buffer plane;
	struct error *error;
	bool failed;
};

/* It must be closed even if it has failed. */
void packer_open(struct packer *packer, struct error *error);
void packer_close(struct packer *packer);

/* Adds that many bytes, which are not yet set, and returns them; or NULL. */
uint8_t *pack_room(struct packer *packer, struct buffer *to, size_t size);
void pack_bytes(struct packer *packer, struct buffer *to, const uint8_t *bytes, size_t size);
void pack_varint(struct packer *packer, struct buffer *to, uint64_t number);
/* Its size and its bytes, so that a reader can step over it. Empties it. */
void pack_part(struct packer *packer, struct buffer *to, struct buffer *part);
/* The reader must know `size` and `count`, which are not 0. */
void pack_plane(struct packer *packer, struct buffer *to, const uint8_t *bytes, size_t size);
void pack_numbers(struct packer *packer, struct buffer *to, const uint64_t *numbers, size_t count);
/* About the bits that each would take. */
double pack_estimate(const uint64_t *numbers, size_t count);

/* Bytes that are yet to be read. They may be damaged or hostile. */
struct slice {
	const uint8_t *at, *end;
};

struct unpacker {
	ZSTD_DCtx *zstd;
	struct budget budget; /* has no limit */
	struct error *error;
	bool failed;
};

/* Zeroed, it can be unpacked into, again and again. Its owner frees the planes' bytes. */
struct numbers {
	uint64_t base, step;
	size_t width, count;
	struct buffer planes;
};

/* The two steps of pack_numbers. The frame has all but the planes. */
struct numbers numbers_frame(const uint64_t *numbers, size_t count);
void pack_in_planes(struct packer *packer, struct buffer *to, const uint64_t *numbers, struct numbers frame);

/* What is stored of a number. */
static inline uint64_t numbers_reduce(const struct numbers *frame, uint64_t number)
{
	return frame->step > 1 ? (number - frame->base) / frame->step : number - frame->base;
}

/* Returns whether all is well so far. */
bool unpack_check(struct unpacker *unpacker, bool sound);
/* Makes the buffer that large, with bytes that are not set, and returns them; or NULL. */
uint8_t *unpack_room(struct unpacker *unpacker, struct buffer *buffer, size_t size);
/* After a failure these give 0 and an empty slice. */
uint64_t unpack_varint(struct unpacker *unpacker, struct slice *from, uint64_t most);
struct slice unpack_part(struct unpacker *unpacker, struct slice *from);
bool unpack_plane(struct unpacker *unpacker, struct slice *from, uint8_t *to, size_t size);
bool unpack_numbers(struct unpacker *unpacker, struct slice *from, struct numbers *numbers, size_t count);

static inline uint64_t numbers_at(const struct numbers *numbers, size_t index)
{
	const uint8_t *planes = numbers->planes.bytes;
	uint64_t number = 0;

	if (numbers->width == 2) /* most codes and distances */
		number = planes[index] | planes[numbers->count + index] << 8;
	else
		for (size_t plane = numbers->width; plane--;)
			number = number << 8 | planes[plane * numbers->count + index];
	return numbers->base + number * numbers->step;
}
