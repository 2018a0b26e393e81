/* The distinct values of a slab's column, as they are read. One can be read without the rest. */
#pragma once

#include "cql/types/row_search.h"
#include "cql/types/tuple.h"
#include "userspace/store/cold/number_list.h"

/* Zeroed, it can be unpacked into, again and again. It borrows the bytes that it was unpacked from. */
struct dictionary {
	enum type type;
	size_t count, width;
	struct {
		size_t first; /* the entries before this one have 0 */
		struct number_list list;
	} bytes[TUPLE_VALUE_SIZE]; /* the first byte of each entry, the second, and so on; not for TEXT */
	struct buffer tuples;      /* the entries, one after another */
	bool expanded;
	struct buffer values; /* if expanded, each entry as a struct value */
};

/* It has at most `most` entries. `in_lists` is whether its coding is CODING_LIST_DICTIONARY. */
bool dictionary_unpack(struct unpacker *unpacker, struct slice *from, struct dictionary *dictionary, enum type type,
		       size_t most, bool in_lists);
void dictionary_free(struct dictionary *dictionary);

/* Reads every entry, which is quicker than reading most of them singly. */
bool dictionary_expand(struct unpacker *unpacker, struct dictionary *dictionary);
/* The code is less than the count. A damaged entry is NULL, and fails the unpacker. */
struct value dictionary_at(struct unpacker *unpacker, const struct dictionary *dictionary, size_t code);
/* Sets a byte for each entry to whether it passes, and returns whether any does. */
bool dictionary_test(struct unpacker *unpacker, struct dictionary *dictionary, const struct search_test *test,
		     uint8_t *passes);
