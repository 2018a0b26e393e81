/* Answers as bytes: the form in which they are stored, sent to clients and kept for the next scrape. */
#pragma once

#include "cql/exec/memory/budget.h"
#include "cql/exec/sink/sink.h"
#include "cql/types/result_columns.h"

/* One or more ticks of one query, in order. It never changes, and is shared by counting references on one thread. */
struct block {
	size_t references;
	struct budget *budget;
	int64_t start;               /* of the first tick's window; its end, if it has no start */
	int64_t first_end, last_end; /* of its ticks */
	uint64_t rows;
	size_t size;
	uint8_t *bytes;
	size_t mapped;        /* as in a buffer */
	size_t last_tick;     /* the offset of the last tick, from which the bytes can be played */
	enum quality quality; /* the worst of its ticks and rows */
};

/* A sink that makes blocks. Zeroed, it can be freed. */
struct recorder {
	struct sink sink;
	size_t column_count;
	struct budget *budget;
	struct buffer bytes;
	struct block pending; /* the ticks that have ended, which come first in `bytes` */
	struct tick tick;     /* the current one, with the worst quality of its rows */
	uint64_t tick_rows;
};

void recorder_start(struct recorder *recorder, size_t column_count, struct budget *budget);
/* Gives the ticks that have ended since the last call, with one reference; or NULL if there are none. */
bool recorder_take(struct recorder *recorder, struct block **block, struct error *error);
/* Drops what has not been taken, also in the middle of a tick. It can then record again. */
void recorder_free(struct recorder *recorder);

struct block *block_hold(struct block *block);
/* Accepts NULL. */
void block_release(struct block *block);

/* Sends the ticks to a sink. The bytes may be damaged or hostile: then it fails, and reads nothing outside them. */
bool block_play(const uint8_t *bytes, size_t size, const struct heading *heading, struct sink *sink,
		struct error *error);

/* Appends a heading to a buffer. Equal headings give equal bytes. */
bool heading_encode(const struct heading *heading, struct buffer *bytes, struct budget *budget, struct error *error);
/* One allocation, for free(); NULL on error. The bytes may be damaged or hostile. */
struct heading *heading_decode(const uint8_t *bytes, size_t size, struct error *error);
