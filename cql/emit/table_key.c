/* Generates the code that packs a packet's key for a table, and hashes it. */
#include <endian.h>

#include "cql/emit/table_site.h"

#define BYTE_SWAP (BYTE_ORDER == LITTLE_ENDIAN ? BPF_TO_BE : BPF_TO_LE)

/* Whether a word of the key is just 8 bytes of the frame, as within IPv6 addresses. If so, gives their offset. */
static bool is_in_frame(const struct table_site *site, size_t word, int *offset)
{
	const struct layout *layout = site->layout;
	struct field halves[2] = { 0 };

	for (const struct packed_part *part = layout->parts; part < layout->parts + layout->part_count; part++) {
		if (part->word != word || part->bits != 32 || part->shift % 32 || part->low)
			continue;

		const struct term *term = emitter_shape(site->emitter, part->term);

		if (term->op == TERM_FIELD && term->field.place == PLACE_WIRE && !term->field.big_endian)
			halves[(part->shift == 32) == (BYTE_ORDER == LITTLE_ENDIAN)] = term->field;
	}
	*offset = halves[0].offset;
	return halves[0].width == 4 && halves[1].width == 4 && halves[1].offset == *offset + 4;
}

/* Packs one word of the key. It is stored in the table's memory, not on the stack: the verifier does not track values
 * in a map, so it can merge the branches that computed the word. */
static void emit_key_word(const struct table_site *site, size_t word)
{
	const struct layout *layout = site->layout;
	struct assembler *as = site->as;
	uint64_t constant = 0; /* the sum of the constant parts, minus each part's minimum */
	bool started = !word && layout->tag_bits;
	int offset;

	if (is_in_frame(site, word, &offset)) {
		asm_load(as, 8, R0, R_FRAME, offset);
		asm_store(as, 8, site->key, key_word(site, word), R0);
		return;
	}
	if (started)
		asm_load_member(as, R0, R_STRIPE, struct stripe, tag);
	for (const struct packed_part *part = layout->parts; part < layout->parts + layout->part_count; part++) {
		if (!part->bits || part->word != word)
			continue;

		const struct term *term = emitter_shape(site->emitter, part->term);
		enum reg reg = started ? R1 : R0;

		constant -= (uint64_t)part->low << part->shift;
		if (term->op == TERM_CONSTANT) {
			constant += (uint64_t)term->low << part->shift;
			continue;
		}
		emit_value(as, term, reg);
		if (part->shift)
			asm_alu_imm(as, BPF_LSH, reg, part->shift);
		if (started)
			asm_alu(as, BPF_ADD, R0, R1);
		started = true;
	}
	if (constant || !started)
		asm_constant(as, started ? R1 : R0, (int64_t)constant);
	if (constant && started)
		asm_alu(as, BPF_ADD, R0, R1);
	asm_store(as, 8, site->key, key_word(site, word), R0);
}

void emit_key(const struct table_site *site)
{
	for (size_t word = 0; word < site->layout->key_words; word++)
		emit_key_word(site, word);
}

/* The high bits of a product are the best mixed, so each round swaps the bytes. The first word comes last, because it
 * and the last have the small parts, which take longest to compute. No word is taken from the register that computed
 * it: the verifier tracks precisely any value that leads to an address, and would otherwise explore every branch that
 * computed that word. */
void emit_key_hash(const struct table_site *site)
{
	struct assembler *as = site->as;

	asm_load_member(as, R2, R_STRIPE, struct stripe, seed);
	for (size_t round = 0, words = site->layout->key_words; round < words; round++) {
		asm_load(as, 8, round ? R1 : R0, site->key, key_word(site, (round + 1) % words));
		if (round)
			asm_alu(as, BPF_ADD, R0, R1);
		asm_alu(as, BPF_MUL, R0, R2);
		asm_convert(as, BYTE_SWAP, R0, 8);
	}
	asm_alu(as, BPF_MUL, R0, R2);
	asm_alu_imm(as, BPF_RSH, R0, 32);
}
