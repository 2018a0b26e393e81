/* What table_update.c and table_key.c share. */
#pragma once

#include "cql/emit/emitter.h"

/* The table that code is being generated for. */
struct table_site {
	struct emitter *emitter;
	struct assembler *as;
	const struct counter_spec *counter;
	const struct layout *layout;
	int map;
	struct table_place place;
	struct label done;
	/* Where the key is: in the stripe's record if this is r8, and otherwise in the queue entry that it points at.
	 */
	enum reg key;
};

static inline int record_word(size_t word)
{
	return (int)(offsetof(struct stripe, record.words) + 8 * word);
}

static inline bool is_queued(const struct table_site *site)
{
	return site->key != R_STRIPE;
}

/* Its offset from the `key` register. */
static inline int key_word(const struct table_site *site, size_t word)
{
	return is_queued(site) ? (int)(8 * word) : record_word(word);
}

/* Packs the packet's key, and leaves its last word in r0. */
void emit_key(const struct table_site *site);
/* Hashes the key into r0, and leaves the seed in r2. */
void emit_key_hash(const struct table_site *site);
