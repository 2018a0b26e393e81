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
struct whois_temp_db {
	struct sqlite3 *database;
	struct sqlite3_stmt *push, *pop, *put, *seek[2];
	int failure; /* SQLite's code */
};

void whois_temp_db_open(struct whois_temp_db *temp_db);
void whois_temp_db_push(struct whois_temp_db *temp_db, struct whois_bytes item);
bool whois_temp_db_pop(struct whois_temp_db *temp_db, struct whois_bytes *item);
void whois_temp_db_put(struct whois_temp_db *temp_db, struct whois_bytes key, struct whois_bytes value);
/* Finds the nearest entry to `key` on one side. False if there is none with the same first `shared` bytes. */
bool whois_temp_db_seek(struct whois_temp_db *temp_db, enum whois_side side, struct whois_bytes key, size_t shared,
			struct whois_bytes *found, struct whois_bytes *value);
/* Fails if any earlier call has failed. */
bool whois_temp_db_check(const struct whois_temp_db *temp_db, struct error *error);
void whois_temp_db_close(struct whois_temp_db *temp_db);
