/* Gathers rows, and packs them as a slab, choosing for each column the coding that makes it smallest. */
#pragma once

#include "cql/exec/sink/sink.h"
#include "userspace/store/cold/column_coding.h"
#include "userspace/store/cold/slab.h"
#include "userspace/store/write/pause_hook.h"

struct slab_writer;

/* The most rows at a time with which it takes about `memory` bytes; within slab_row_limit, and at least a few. */
size_t slab_writer_capacity(const struct heading *heading, size_t memory);
/* For up to `capacity` rows at a time, which is within slab_row_limit. NULL if the packer then has failed. */
struct slab_writer *slab_writer_open(const struct heading *heading, size_t capacity, struct packer *packer);
/* Takes NULL too. */
void slab_writer_close(struct slab_writer *writer);

/* Text must last until it has been packed. Returns how many rows now wait. */
size_t slab_writer_add(struct slab_writer *writer, const struct value *values, struct grade grade, int64_t tick_end);
/* Appends the rows that wait, of which there are some, as one part to each. Pauses before each column. */
bool slab_writer_pack(struct slab_writer *writer, struct buffer *summary, struct buffer *body, struct pause *pause);
