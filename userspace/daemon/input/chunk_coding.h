/* A chunk as the input log keeps it: by columns of values, whatever the layout of its slots, and compressed.
 * docs/store.md gives the bytes. */
#pragma once

#include "userspace/daemon/input/input_chunk.h"

/* Appends to `to`. Partial rows whose order does not matter are sorted. */
void chunk_pack(const struct chunk *chunk, struct packer *packer, struct buffer *to);
/* Fills in a chunk from its packed bytes, which may be damaged. Of fed rows it gives only the block. */
bool chunk_unpack(struct chunk *chunk, struct error *error);

/* A signed number as a varint, in zigzag form. */
void pack_signed(struct packer *packer, struct buffer *to, int64_t number);
int64_t unpack_signed(struct unpacker *unpacker, struct slice *from);
