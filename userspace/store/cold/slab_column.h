/* One column of a slab that is being read: its codings, and the values of its slots. */
#pragma once

#include "userspace/store/cold/slab.h"
#include "userspace/store/cold/slab_dictionary.h"

/* A run of a slab's rows that are of one tick. */
struct slab_tick {
	size_t row_end; /* one past its last row */
	int64_t end;
	bool stays_apart; /* its rows may not be merged with earlier ones */
};

/* What a slab's columns share. */
struct slab {
	struct unpacker *unpacker;
	size_t rows, key_count, tick_count;
	const struct slab_tick *ticks;
};

/* A slot's word is its code if the column has a dictionary, and else its value. */
struct slab_column {
	enum type type;
	size_t place; /* in an array of all the slab's columns */
	struct slice summary, packed;
	bool unpacked, keyed;
	enum column_coding coding; /* CODING_DICTIONARY stands for both kinds */
	size_t slots, depth;
	struct slab_column *other; /* that it is stored as a difference from */
	uint64_t first;            /* with CODING_LESS_PREVIOUS, what the first slot is a difference from */
	struct number_list numbers, nulls;
	struct dictionary dictionary;
	bool expanded;
	struct buffer words; /* if expanded, a uint64_t for each slot */
	bool picked;
	struct buffer picks; /* if picked, a struct value for each row that matches */
};

/* Reads the column's layout from `packed`, unless it is `unpacked` already. The functions below need that. */
bool slab_column_unpack(const struct slab *slab, struct slab_column *column);
void slab_column_free(struct slab_column *column);

/* Works out the word of every slot. */
bool slab_column_expand(const struct slab *slab, struct slab_column *column);
bool slab_column_may_be_null(const struct slab_column *column);
/* Whether every slot is known to have the same value. */
bool slab_column_is_constant(const struct slab_column *column);
/* A damaged one is NULL, and fails the unpacker. */
struct value slab_column_value_at(const struct slab *slab, const struct slab_column *column, size_t slot);
/* Sets a byte to 1 for each slot that passes, and leaves the others. False if none is set. */
bool slab_column_test(const struct slab *slab, struct slab_column *column, const struct search_test *test,
		      uint8_t *slots);
