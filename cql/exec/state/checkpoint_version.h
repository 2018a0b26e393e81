/* A query's checkpoint is its saved state: the pieces of checkpoint.h. This gives it a version, and each of its strings
 * a checksum. docs/store.md describes both. */
#pragma once

#include "cql/exec/state/checkpoint.h"

/* Raise it with any change to what a saved string holds or means.
 *
 * 1: has no PIECE_VERSION.
 * 2: adds the pieces below and the input log, and compresses the executor's strings. */
#define CHECKPOINT_FIRST_VERSION 1
#define CHECKPOINT_VERSION 2

/* These come before all other pieces, in this order. They can be read without the query's plan, so their checksums
 * take no seed from it. Every version must keep the first as it is. */
#define PIECE_VERSION INT64_MIN
#define PIECE_FIRING_CHANGES (INT64_MIN + 1)
#define PIECE_FIRING (INT64_MIN + 2)

/* How long an alert's trouble has lasted. */
#define PIECE_ALERT_HEALTH (INT64_MIN + 3)
/* The version of the executor's pieces, which follow, and where in the input log they carry on. Without this piece
 * they are of version 1. */
#define PIECE_POSITION (INT64_MIN + 4)

enum { CHECKPOINT_SUM_SIZE = 8 };

/* Appends a string to a piece, followed by its checksum. */
bool checkpoint_append(struct checkpoint *checkpoint, uint64_t seed, int64_t piece, const uint8_t *bytes, size_t size,
		       struct error *error);
/* Whether a string's checksum holds. If so, `size` is lowered to leave the checksum out. */
bool checkpoint_verify(uint64_t seed, int64_t piece, const uint8_t *bytes, size_t *size);

/* Marks the checkpoint as one of CHECKPOINT_VERSION. */
bool checkpoint_save_version(struct checkpoint *checkpoint, struct error *error);
/* The version in a string of PIECE_VERSION, or 0 if that is damaged. */
uint64_t checkpoint_read_version(const uint8_t *bytes, size_t size);
/* Fails, naming the query and both versions, if that string is from a newer pktql. */
bool checkpoint_refuse_newer(const char *query, const uint8_t *bytes, size_t size, struct error *error);
