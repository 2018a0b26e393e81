/* A lower half: the filter, key and totals that a back end computes for each packet, and the slots that hold them. */
#pragma once

#include "bpf/table.h"
#include "cql/plan/expr/aggregate.h"
#include "cql/types/sample_spec.h"

/* FOLD_COUNT has no value. */
struct total {
	enum fold_kind kind;
	const struct term *value, *when;
};

enum { PART_LIMIT = 256 };

/* What two queries must agree on to share a table. */
struct lower {
	const struct term *filter;
	const struct term **parts; /* of the key */
	size_t part_count;
	struct total *totals; /* the first counts every packet */
	size_t total_count;
	bool single; /* packets are not merged: each goes up by itself */
	bool steady; /* its tables never grow */
	struct sample sample;
	int64_t shed_above;
	size_t peak_count; /* the last so many totals only tighten a sample's bound */
};

/* Its rate changes with the traffic. */
static inline bool lower_is_steered(const struct lower *lower)
{
	return lower->sample.within || lower->shed_above > 0;
}

static inline bool lower_draws(const struct lower *lower)
{
	return lower->sample.one_in > 1 || lower_is_steered(lower);
}

/* What a frame's random number is multiplied by to give its draw. Passes with one lot take the same frames. */
static inline uint64_t lower_salt(const struct lower *lower)
{
	uint64_t salt = 1;

	for (uint32_t i = 0; i < lower->sample.lot; i++)
		salt *= UINT64_C(0xd1342543de82ef95);
	return salt;
}

/* A part's place in the key, which holds its distance above its least value. */
struct packed_part {
	const struct term *term;
	uint8_t word, shift, bits;
	uint64_t mask;
	int64_t low;
};

/* A total's place in a slot. The total is `origin` plus what the cell holds or, for MIN, minus it. */
struct cell {
	enum cell_fold fold;
	const struct term *input; /* a sum takes it once for each packet that a row stands for */
	uint16_t offset;
	uint8_t width;
	bool descending;
	int64_t origin;
};

/* A slot is the key's words, whose lowest bits are the tag, and then the cells. */
struct layout {
	const struct term *guard; /* the packets that it takes, of those that no earlier layout took */
	struct packed_part *parts;
	size_t part_count;
	struct cell *cells;
	size_t cell_count;
	size_t key_words, key_bits, tag_bits, slot_size;
	uint32_t count_limit; /* a slot that has counted this many takes no more, so that no cell can overflow */
};

/* Addresses and lengths need far fewer bits in an IPv4 frame under 64 KiB. Where that makes a shorter key, such frames
 * get a narrow layout, which comes first. */
struct layouts {
	struct layout items[2];
	size_t count;
};

/* Whether a cell can hold such a total. */
bool lower_can_total(enum fold_kind kind, const struct term *value);
/* Whether the key fits a slot. */
bool lower_key_fits(struct arena *arena, const struct lower *lower);
/* With `paned`, the tag tells panes apart; without, it only shows that a slot is in use. */
struct layouts lower_lay_out(struct arena *arena, const struct lower *lower, bool paned);
/* Gives a copy of a layout terms of its own, for some packets only. Its slots stay as they are. */
void layout_assume(struct arena *arena, struct layout *layout, const struct assumption *assumption);
bool total_equal(const struct total *a, const struct total *b);
/* The same for equal totals, in any process. */
uint64_t total_hash(const struct total *total);
bool lower_reads(const struct lower *lower, struct field field);

static inline uint64_t cell_load(const struct cell *cell, const uint8_t *slot)
{
	const uint8_t *at = slot + cell->offset;

	switch (cell->width) {
	case 8:
		return *(const uint64_t *)at;
	case 4:
		return *(const uint32_t *)at;
	case 2:
		return *(const uint16_t *)at;
	default:
		return *at;
	}
}

static inline int64_t cell_total(const struct cell *cell, uint64_t held)
{
	return (int64_t)((uint64_t)cell->origin + (cell->descending ? -held : held));
}
