/* The per-packet work of a scan: its filter, key and totals as terms, and the layout of the table slots that hold them.
 */
#pragma once

#include "bpf/table.h"
#include "cql/plan/expr/aggregate.h"
#include "cql/types/sample_spec.h"

/* An aggregate of `value` over the packets for which `when` is 1. FOLD_COUNT has no `value`. */
struct total {
	enum fold_kind kind;
	const struct term *value, *when;
};

enum { PART_LIMIT = 256 };

/* What a scan computes. Two queries that agree in this can share a kernel table. */
struct scan_spec {
	const struct term *filter;
	const struct term **parts; /* of the key */
	size_t part_count;
	struct total *totals; /* the first counts every packet */
	size_t total_count;
	bool each_packet; /* packets are not merged: each is sent to the executor */
	bool fixed_size;  /* its tables never grow */
	struct sample sample;
	int64_t shed_above;
	size_t max_count; /* the last so many totals are maxima, for a sample's error bound */
};

/* Whether its sampling rate changes with the traffic. */
static inline bool scan_spec_rate_varies(const struct scan_spec *scan_spec)
{
	return scan_spec->sample.within || scan_spec->shed_above > 0;
}

static inline bool scan_spec_samples(const struct scan_spec *scan_spec)
{
	return scan_spec->sample.one_in > 1 || scan_spec_rate_varies(scan_spec);
}

/* The multiplier of a frame's random number. Passes with the same `random_stream` have the same one, and so sample the
 * same frames. */
static inline uint64_t scan_spec_salt(const struct scan_spec *scan_spec)
{
	uint64_t salt = 1;

	for (uint32_t i = 0; i < scan_spec->sample.random_stream; i++)
		salt *= UINT64_C(0xd1342543de82ef95);
	return salt;
}

/* Where one term is packed in the key. The key holds its value minus `low`. */
struct packed_part {
	const struct term *term;
	uint8_t word, shift, bits;
	uint64_t mask;
	int64_t low;
};

/* Where a total is in a slot. Its value is `origin` plus the cell's, or minus it if `descending`, as for MIN. */
struct cell {
	enum cell_fold fold;
	const struct term *input; /* a sum takes it once for each packet that a row stands for */
	uint16_t offset;
	uint8_t width;
	bool descending;
	int64_t origin;
};

/* A slot has the key's words and then the cells. The key's lowest bits are a tag: see scan_spec_lay_out. */
struct layout {
	const struct term *guard; /* the packets that use it, unless an earlier layout's guard holds */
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
bool scan_spec_can_total(enum fold_kind kind, const struct term *value);
/* Whether the key fits a slot. */
bool scan_spec_key_fits(struct arena *arena, const struct scan_spec *scan_spec);
/* With `paned`, the tag tells panes apart; without, it only shows that a slot is in use. */
struct layouts scan_spec_lay_out(struct arena *arena, const struct scan_spec *scan_spec, bool paned);
/* Specialises the terms of a copied layout for a class of packets. Its slots do not change. */
void layout_assume(struct arena *arena, struct layout *layout, const struct assumption *assumption);
bool total_equal(const struct total *a, const struct total *b);
/* The same for equal totals, in any process. */
uint64_t total_hash(const struct total *total);
/* The total's place, or `total_count`. */
size_t scan_spec_find_total(const struct scan_spec *scan_spec, const struct total *total);
bool scan_spec_has_part(const struct scan_spec *scan_spec, const struct term *part);
bool scan_spec_reads(const struct scan_spec *scan_spec, struct field field);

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
