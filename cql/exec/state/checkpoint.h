/* Saves a query's state somewhere that outlasts the process, and reads it back. docs/store.md gives the format.
 *
 * The state is numbered pieces, each a list of strings. A string holds whole records of numbers and bytes. A number is
 * a zigzag varint, so no string depends on how the host lays out memory. */
#pragma once

#include "cql/exec/state/zset.h"

/* Pieces are given back in the order of their numbers. */
#define PIECE_HEADER INT64_C(-4000000000000000000)
#define PIECE_OWNERS INT64_MAX /* for the executor's owner */

struct checkpoint {
	bool (*append)(struct checkpoint *checkpoint, int64_t piece, const uint8_t *bytes, size_t size,
		       struct error *error);
	bool (*drop)(struct checkpoint *checkpoint, int64_t piece, struct error *error);
};

/* For strings that cannot be restored. */
bool checkpoint_refuse(struct error *error);

/* Set the first three. After a failure it does nothing more. */
struct state_writer {
	struct checkpoint *checkpoint;
	int64_t piece;
	struct error *error;
	struct budget budget;
	struct buffer string;
	bool failed;
};

void state_put_number(struct state_writer *writer, int64_t number);
void state_put_real(struct state_writer *writer, double real);
void state_put_bytes(struct state_writer *writer, const uint8_t *bytes, size_t size);
/* Appends the string so far to the piece, and frees it. False if anything has failed. */
bool state_end_string(struct state_writer *writer);
/* Every entry, dead or alive and in order, so that links hold. Each string starts with the two numbers that name it. */
void state_put_zset(struct state_writer *writer, int64_t which, int64_t start, const struct zset *zset);

/* Set the first two. After a failure it gives zeros. */
struct state_reader {
	const uint8_t *next, *end;
	bool failed;
};

int64_t state_get_number(struct state_reader *reader);
double state_get_real(struct state_reader *reader);
struct hash_table_key state_get_bytes(struct state_reader *reader);
/* Adds the entries in the rest of the string. */
bool state_get_zset(struct state_reader *reader, struct zset *zset, struct error *error);

/* Whether it has been read to its end, and was well formed. */
static inline bool state_is_read(const struct state_reader *reader)
{
	return !reader->failed && reader->next == reader->end;
}
