/* The inside of a batch, for the store that commits it. */
#pragma once

#include "userspace/store/write/commit_batch.h"

struct added_query {
	struct stored_query query; /* owns its name and text */
	struct buffer heading;
};

/* `moot` is set by a commit that fails: the store holds nothing for this to remove, so it need not be inherited. */
struct ended_query {
	int64_t id;
	bool moot;
};

struct piece_change {
	int64_t query, piece;
	bool dropped;          /* what the store holds of it goes first */
	struct buffer strings; /* each is a size_t and that many bytes */
};

/* What the store holds of these pieces goes before any piece_change is made. */
struct dropped_pieces {
	int64_t query, first, last;
};

struct waiting_answers {
	int64_t query;
	uint64_t sequence;
	struct block *block;
	bool events;  /* of an alert, so it is kept when a commit fails */
	bool offered; /* to the event file */
};

/* The last exact answer with no rows. */
struct quiet_answer {
	int64_t query, end;
};

struct waiting_gap {
	struct stored_gap gap;
	bool lost; /* it stands for answers that were given to a batch */
	bool open; /* and no later ones of its query have been kept */
};

struct batch {
	struct budget budget; /* has no limit */
	size_t answer_room, answer_size;
	bool marked;
	bool locked_out; /* its commit failed, but only because another program had locked the store */
	struct marks marks;
	int64_t last_id;
	struct buffer added, ended, answers, quiet, gaps, dropped; /* arrays of the structs above */
	struct buffer pieces;                                      /* likewise, in order of query and piece */
};

#define changes_count(type, buffer) ((buffer).size / sizeof(type))
#define changes_for_each(type, item, buffer)                                                                           \
	for (__typeof__(type) *(item) = (type *)(buffer).bytes;                                                        \
	     (uintptr_t)(item) < (uintptr_t)(buffer).bytes + (buffer).size; (item)++)
