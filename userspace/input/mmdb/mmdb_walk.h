/* Lists the networks in a MaxMind DB's search tree in order, in bounded time whatever the file holds. */
#pragma once

#include <maxminddb.h>

#include "cql/types/value.h"

enum { MMDB_ALIAS_LIMIT = 16 /* further ones are listed as IPv6 networks */ };

struct mmdb_walk {
	const MMDB_s *file;
	const char *damage; /* why the walk ended early, or NULL */
	uint64_t steps;
	/* The IPv6 networks that hold the IPv4 tree, ::/96 first. A walk writes the same ones as the last. */
	struct value aliases[MMDB_ALIAS_LIMIT];
	size_t alias_count;

	uint64_t ipv4_root; /* UINT64_MAX until the walk has been there; past the last node if it is a record */
	size_t count;
	struct mmdb_branch {
		struct value network;
		uint32_t target; /* a node's number, or a record's offset */
		uint8_t type;    /* MMDB_RECORD_TYPE_ */
	} pending[128 + 2];      /* one for each bit of the path, and the two at its end */
};

void mmdb_walk_start(struct mmdb_walk *walk, const MMDB_s *file);
/* Gives a network and the offset of its record. An IPv4 network comes once, as IPv4. False at the end or at damage. */
bool mmdb_walk_next(struct mmdb_walk *walk, struct value *network, uint32_t *offset);
