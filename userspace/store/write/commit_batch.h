/* What one transaction commits: a switch's answers, its input or the queries' saved state, and the switch's number. */
#pragma once

#include "cql/exec/sink/result_block.h"
#include "cql/exec/state/checkpoint.h"

enum { QUERY_NAME_LIMIT = 64, QUERY_SCAN_LIMIT = 16 };

/* The pieces of this id, which no query has, are the input log of all queries. */
enum { INPUT_LOG_OWNER = 0 };

/* How far the daemon has got. The store keeps the latest. */
struct marks {
	uint64_t generation;                  /* of the kernel's tables; 0 in a new store */
	uint64_t sequence;                    /* the stamp of the last half that has been read */
	int64_t time;                         /* every packet before this has been read */
	uint64_t hooks;                       /* a hash of what was attached then */
	uint64_t seen, spilled, unattributed; /* packets, ever */
	int64_t events;                       /* the id of the last event of any alert */
};

struct stored_query {
	int64_t id; /* never used twice; a name that is defined again gets a new one */
	const char *name, *text;
	bool from_file; /* of queries.d */
	int64_t made;   /* fixes its relative times */
	bool no_pushdown;
	uint64_t since;                          /* the first half that it counts */
	uint32_t table_groups[QUERY_SCAN_LIMIT]; /* of the tables that its scans read */
};

/* A stretch of time whose answers are missing from the store. */
struct stored_gap {
	int64_t query; /* 0 for all */
	int64_t from, to;
	char reason[128];
};

struct batch;

/* A checkpoint that puts a query's pieces into a batch, as they are. */
struct batch_checkpoint {
	struct checkpoint checkpoint;
	struct batch *batch;
	int64_t query;
};

struct batch_checkpoint batch_checkpoint(struct batch *batch, int64_t query);

/* Answers wait within `answer_room` bytes, and one large one beside them; any more become a gap. NULL on error. */
struct batch *batch_new(size_t answer_room, struct error *error);
/* Takes NULL too. */
void batch_free(struct batch *batch);

/* All copy what they are given, or hold it if it is a block. They fail only without memory. */
void batch_set_marks(struct batch *batch, const struct marks *marks);
bool batch_add_query(struct batch *batch, const struct stored_query *query, const struct heading *heading,
		     struct error *error);
/* It is no longer registered, and its state goes. Its answers stay until they expire. */
bool batch_end_query(struct batch *batch, int64_t query, struct error *error);
/* `sequence` is the batch number that they are stored under. An exact block with no rows is not stored; only its end
 * is. */
bool batch_add_answers(struct batch *batch, int64_t query, uint64_t sequence, struct block *block, struct error *error);
/* As batch_add_answers, for an alert. Its events push other answers out of the room, and then the latest events of any
 * alert that holds more of it. They outlast any failed commit. */
bool batch_add_events(struct batch *batch, int64_t query, uint64_t sequence, struct block *block, struct error *error);
/* Whether some answers or events of the query have become a gap. */
bool batch_has_lost(const struct batch *batch, int64_t query);
/* Joins a gap of the same query and reason that it touches. */
bool batch_add_gap(struct batch *batch, const struct stored_gap *gap, struct error *error);
/* A query's state is numbered pieces, each a list of byte strings. */
bool batch_append_piece(struct batch *batch, int64_t query, int64_t piece, const uint8_t *bytes, size_t size,
			struct error *error);
/* Empties one, also of what this batch has appended so far. */
bool batch_drop_piece(struct batch *batch, int64_t query, int64_t piece, struct error *error);
/* Empties all pieces from `first` to `last`, in the same way. */
bool batch_drop_pieces(struct batch *batch, int64_t query, int64_t first, int64_t last, struct error *error);

/* Moves the answers and gaps of `from`, which holds nothing else, into `batch`, under that batch number. */
bool batch_move_answers(struct batch *batch, struct batch *from, uint64_t sequence, struct error *error);
/* The bytes that it holds, apart from its blocks of answers. */
size_t batch_memory(const struct batch *batch);

/* `failed` could not be committed, and goes before what is in `next`. Frees it. If the store was only locked, the
 * answers of both go on waiting as far as the room allows. Otherwise those of `failed`, but for its events, are given
 * up, as they may be the cause. Either way what is lost becomes a gap with that reason. However often this is repeated,
 * a batch stays within its room and a small multiple of the live state. */
bool batch_inherit(struct batch *next, struct batch *failed, const char *reason, struct error *error);
