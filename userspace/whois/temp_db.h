/* A queue and an ordered map of byte strings, which are filled first and read after. They are in a temporary SQLite
 * database, so what outgrows its cache goes to a file that has no name. */
#pragma once

#include <stddef.h>

#include "cql/types/error.h"

/* What is read lasts until the next read of the same kind. */
struct whois_bytes {
	const uint8_t *start;
	size_t size;
};

enum whois_side { WHOIS_AT_OR_AFTER, WHOIS_AT_OR_BEFORE };

/* After a failure every call does nothing, and reads find nothing. */
struct whois_shelf {
	struct sqlite3 *database;
	struct sqlite3_stmt *push, *pop, *put, *seek[2];
	int failure; /* SQLite's code */
};

void whois_shelf_open(struct whois_shelf *shelf);
void whois_shelf_push(struct whois_shelf *shelf, struct whois_bytes item);
bool whois_shelf_pop(struct whois_shelf *shelf, struct whois_bytes *item);
void whois_shelf_put(struct whois_shelf *shelf, struct whois_bytes key, struct whois_bytes value);
/* The entry nearest to `key` on one side, if it has the same first `shared` bytes. */
bool whois_shelf_seek(struct whois_shelf *shelf, enum whois_side side, struct whois_bytes key, size_t shared,
		      struct whois_bytes *found, struct whois_bytes *value);
/* Whether all has gone well so far. */
bool whois_shelf_check(const struct whois_shelf *shelf, struct error *error);
void whois_shelf_close(struct whois_shelf *shelf);
