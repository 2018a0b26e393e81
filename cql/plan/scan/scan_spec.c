#include "cql/plan/scan/scan_spec.h"

#include <sys/param.h>

/* The largest value that a cell may sum. A slot's count limit is 2^62 over this, which still exceeds the weight of any
 * coalesced packet. */
#define SUMMAND_LIMIT (INT64_C(1) << 40)

static uint64_t span_of(const struct term *term)
{
	return (uint64_t)term->high - (uint64_t)term->low;
}

static uint8_t bits_for(uint64_t most)
{
	return most ? (uint8_t)(64 - __builtin_clzll(most)) : 0;
}

static uint8_t width_for(uint64_t most)
{
	return most <= UINT8_MAX ? 1 : most <= UINT16_MAX ? 2 : most <= UINT32_MAX ? 4 : 8;
}

bool scan_spec_can_total(enum fold_kind kind, const struct term *value)
{
	if (kind == FOLD_SUM)
		return value->low >= -SUMMAND_LIMIT && value->high <= SUMMAND_LIMIT;
	return kind == FOLD_OR || span_of(value) <= INT64_MAX;
}

/* The widest part first, into the first word with room. */
static void pack_key(struct arena *arena, struct layout *layout)
{
	uint8_t *taken = arena_new(arena, uint8_t, layout->part_count + 1);

	taken[0] = (uint8_t)layout->tag_bits;
	layout->key_words = 1;
	for (uint8_t bits = 64; bits > 0; bits--) {
		for (struct packed_part *part = layout->parts; part < layout->parts + layout->part_count; part++) {
			size_t word = 0;

			if (part->bits != bits)
				continue;
			while (taken[word] + bits > 64)
				word++;
			part->word = (uint8_t)word;
			part->shift = taken[word];
			part->mask = UINT64_MAX >> (64 - bits);
			taken[word] += bits;
			layout->key_bits += bits;
			layout->key_words = MAX(layout->key_words, word + 1);
		}
	}
}

static struct cell make_cell(struct arena *arena, struct total total, struct layout *layout)
{
	const struct term *value = total.value, *zero = term_constant(arena, 0);
	struct cell cell = { .fold = CELL_MAX, .input = value };

	if (total.kind == FOLD_COUNT)
		return (struct cell){ .fold = CELL_SUM, .input = total.when, .width = 4 };
	if (total.kind == FOLD_SUM) {
		int64_t largest = MAX(MAX(value->high, -value->low), 1);

		layout->count_limit = (uint32_t)MIN(layout->count_limit, (INT64_C(1) << 62) / largest);
		return (struct cell){ .fold = CELL_SUM,
				      .input = term_select(arena, total.when, value, zero),
				      .width = 8 };
	}
	if (total.kind == FOLD_OR) {
		cell.fold = CELL_OR;
	} else if (total.kind == FOLD_MAX) {
		cell.origin = value->low;
		cell.input = term_with(arena, TERM_SUBTRACT, value, value->low);
	} else {
		cell.origin = value->high;
		cell.descending = true;
		cell.input = term_binary(arena, TERM_SUBTRACT, term_constant(arena, value->high), value);
	}
	cell.width = cell.input->low < 0 ? 8 : width_for((uint64_t)cell.input->high);
	cell.input = term_select(arena, total.when, cell.input, zero);
	return cell;
}

/* The widest cell first, so that each is aligned. */
static void place_cells(struct layout *layout)
{
	size_t offset = 8 * layout->key_words;

	for (uint8_t width = 8; width > 0; width /= 2) {
		for (struct cell *cell = layout->cells; cell < layout->cells + layout->cell_count; cell++) {
			if (cell->width == width) {
				cell->offset = (uint16_t)offset;
				offset += width;
			}
		}
	}
	layout->slot_size = roundup(offset, 8);
}

static struct layout lay_out(struct arena *arena, const struct scan_spec *scan_spec, size_t tag_bits,
			     const struct assumption *assumption)
{
	struct layout layout = {
		.guard = term_constant(arena, 1),
		.parts = arena_new(arena, struct packed_part, scan_spec->part_count),
		.part_count = scan_spec->part_count,
		.cells = arena_new(arena, struct cell, scan_spec->total_count),
		.cell_count = scan_spec->total_count,
		.tag_bits = tag_bits,
		.count_limit = INT32_MAX,
	};

	for (size_t i = 0; i < scan_spec->part_count; i++) {
		const struct term *term = term_assume(arena, scan_spec->parts[i], assumption);

		layout.parts[i] =
			(struct packed_part){ .term = term, .bits = bits_for(span_of(term)), .low = term->low };
	}
	pack_key(arena, &layout);
	for (size_t i = 0; i < scan_spec->total_count; i++) {
		struct total total = scan_spec->totals[i];

		total.when = term_assume(arena, total.when, assumption);
		if (total.kind != FOLD_COUNT)
			total.value = term_assume(arena, total.value, assumption);
		layout.cells[i] = make_cell(arena, total, &layout);
	}
	place_cells(&layout);
	return layout;
}

bool scan_spec_key_fits(struct arena *arena, const struct scan_spec *scan_spec)
{
	return scan_spec->part_count < PART_LIMIT &&
	       lay_out(arena, scan_spec, TAG_BITS, &(struct assumption){ 0 }).key_words <= KEY_WORD_LIMIT;
}

static struct layout lay_out_narrow(struct arena *arena, const struct scan_spec *scan_spec, size_t tag_bits)
{
	struct assumption narrow = { 0 };

	ASSUMED(&narrow, ipv6) = term_constant(arena, 0);
	for (size_t offset = 4; offset < 16; offset += 4)
		(&ASSUMED(&narrow, src_ip))[offset] = (&ASSUMED(&narrow, dst_ip))[offset] = ASSUMED(&narrow, ipv6);
	ASSUMED(&narrow, len) = term_field(arena, PACKET_FIELD(len), UINT16_MAX);

	struct layout layout = lay_out(arena, scan_spec, tag_bits, &narrow);

	layout.guard =
		term_binary(arena, TERM_BOTH, term_not(arena, term_field(arena, PACKET_FIELD(ipv6), 1)),
			    term_with(arena, TERM_LESS, term_field(arena, PACKET_FIELD(len), UINT32_MAX), 1 << 16));
	return layout;
}

struct layouts scan_spec_lay_out(struct arena *arena, const struct scan_spec *scan_spec, bool paned)
{
	size_t tag_bits = scan_spec->each_packet ? 0 : paned ? TAG_BITS : 1;
	struct layout wide = lay_out(arena, scan_spec, tag_bits, &(struct assumption){ 0 });
	struct layout narrow = lay_out_narrow(arena, scan_spec, tag_bits);

	if (scan_spec->each_packet || narrow.key_words == wide.key_words)
		return (struct layouts){ .items = { wide }, .count = 1 };
	return (struct layouts){ .items = { narrow, wide }, .count = 2 };
}

void layout_assume(struct arena *arena, struct layout *layout, const struct assumption *assumption)
{
	struct packed_part *parts = arena_new(arena, struct packed_part, layout->part_count);
	struct cell *cells = arena_new(arena, struct cell, layout->cell_count);

	for (size_t i = 0; i < layout->part_count; i++) {
		parts[i] = layout->parts[i];
		parts[i].term = term_assume(arena, parts[i].term, assumption);
	}
	for (size_t i = 0; i < layout->cell_count; i++) {
		cells[i] = layout->cells[i];
		cells[i].input = term_assume(arena, cells[i].input, assumption);
	}
	layout->guard = term_assume(arena, layout->guard, assumption);
	layout->parts = parts;
	layout->cells = cells;
}

bool total_equal(const struct total *a, const struct total *b)
{
	return a->kind == b->kind && term_equal(a->value, b->value) && term_equal(a->when, b->when);
}

uint64_t total_hash(const struct total *total)
{
	return (total->when->hash * 31 + (total->value ? total->value->hash : 0)) * 31 + total->kind;
}

size_t scan_spec_find_total(const struct scan_spec *scan_spec, const struct total *total)
{
	size_t i = 0;

	while (i < scan_spec->total_count && !total_equal(&scan_spec->totals[i], total))
		i++;
	return i;
}

bool scan_spec_has_part(const struct scan_spec *scan_spec, const struct term *part)
{
	for (size_t i = 0; i < scan_spec->part_count; i++)
		if (term_equal(scan_spec->parts[i], part))
			return true;
	return false;
}

bool scan_spec_reads(const struct scan_spec *scan_spec, struct field field)
{
	bool reads = term_reads(scan_spec->filter, field);

	for (size_t i = 0; i < scan_spec->part_count; i++)
		reads |= term_reads(scan_spec->parts[i], field);
	for (size_t i = 0; i < scan_spec->total_count; i++)
		reads |= term_reads(scan_spec->totals[i].value, field) || term_reads(scan_spec->totals[i].when, field);
	return reads;
}
