/* Generates BPF for terms, the integer expressions of a scan. */
#include "cql/emit/emitter.h"

static bool is_imm(const struct term *term)
{
	return term->op == TERM_CONSTANT && term->low == (int32_t)term->low;
}

/* A 32-bit address word or netmask may not fit a signed immediate, but does fit a 32-bit instruction. */
static bool is_imm32(const struct term *term)
{
	const struct term *a = term->a, *b = term->b;

	return b->op == TERM_CONSTANT && b->low == (uint32_t)b->low && a->low >= 0 && a->high <= UINT32_MAX;
}

struct operands {
	enum reg a, b;
};

/* The larger operand is computed first, so the number of registers needed is logarithmic in the term's size. */
static struct operands emit_operands(struct assembler *as, const struct term *term, enum reg reg)
{
	bool b_first = term->b->size > term->a->size;

	emit_value(as, b_first ? term->b : term->a, reg);
	emit_value(as, b_first ? term->a : term->b, reg + 1);
	return b_first ? (struct operands){ .a = reg + 1, .b = reg } : (struct operands){ .a = reg, .b = reg + 1 };
}

static void emit_arithmetic(struct assembler *as, const struct term *term, enum reg reg)
{
	static const int ops[] = {
		[TERM_ADD] = BPF_ADD,         [TERM_SUBTRACT] = BPF_SUB, [TERM_MULTIPLY] = BPF_MUL,
		[TERM_DIVIDE] = BPF_DIV,      [TERM_MODULO] = BPF_MOD,   [TERM_AND] = BPF_AND,
		[TERM_OR] = BPF_OR,           [TERM_XOR] = BPF_XOR,      [TERM_SHIFT_LEFT] = BPF_LSH,
		[TERM_SHIFT_RIGHT] = BPF_RSH,
	};
	int op = ops[term->op];

	if (is_imm(term->b)) {
		emit_value(as, term->a, reg);
		asm_alu_imm(as, op, reg, (int32_t)term->b->low);
	} else if (term->op == TERM_AND && is_imm32(term)) {
		emit_value(as, term->a, reg);
		asm_alu32_imm(as, op, reg, (uint32_t)term->b->low);
	} else {
		struct operands operands = emit_operands(as, term, reg);

		asm_alu(as, op, operands.a, operands.b);
		if (operands.a != reg)
			asm_alu(as, BPF_MOV, reg, operands.a);
	}
}

/* Computes `condition ? a : b`. NULL stands for 1 in `a`, and for 0 in `b`. */
static void emit_choice(struct assembler *as, const struct term *condition, const struct term *a, const struct term *b,
			enum reg reg)
{
	static const struct term one = { .op = TERM_CONSTANT, .low = 1 }, zero = { .op = TERM_CONSTANT, .low = 0 };
	struct label otherwise = asm_label(as), done = asm_label(as);

	emit_branch(as, condition, false, otherwise, reg);
	emit_value(as, a ? a : &one, reg);
	asm_goto(as, done);
	asm_place(as, otherwise);
	emit_value(as, b ? b : &zero, reg);
	asm_place(as, done);
}

void emit_value(struct assembler *as, const struct term *term, enum reg reg)
{
	if (reg > R5 || term->unsupported)
		asm_too_large(as);
	if (term->op == TERM_CONSTANT) {
		asm_constant(as, reg, term->low);
	} else if (term->op == TERM_FIELD) {
		asm_load(as, term->field.width, reg, term->field.place == PLACE_STACK ? FP : R_FRAME,
			 term->field.offset);
		if (term->field.big_endian)
			asm_convert(as, BPF_TO_BE, reg, term->field.width);
	} else if (term->op == TERM_SELECT) {
		emit_choice(as, term->c, term->a, term->b, reg);
	} else if (term->op >= TERM_EQUAL) {
		emit_choice(as, term, NULL, NULL, reg);
	} else {
		emit_arithmetic(as, term, reg);
	}
}

static void emit_comparison(struct assembler *as, const struct term *term, bool when, struct label target, enum reg reg)
{
	int test = term->op == TERM_EQUAL ? (when ? BPF_JEQ : BPF_JNE) : (when ? BPF_JSLT : BPF_JSGE);

	if (is_imm(term->b)) {
		emit_value(as, term->a, reg);
		asm_jump_imm(as, test, reg, (int32_t)term->b->low, target);
	} else if (term->op == TERM_EQUAL && is_imm32(term)) {
		emit_value(as, term->a, reg);
		asm_jump32_imm(as, test, reg, (uint32_t)term->b->low, target);
	} else {
		struct operands operands = emit_operands(as, term, reg);

		asm_jump(as, test, operands.a, operands.b, target);
	}
}

void emit_branch(struct assembler *as, const struct term *term, bool when, struct label target, enum reg reg)
{
	if (term->op == TERM_CONSTANT) {
		if (term->low == when)
			asm_goto(as, target);
	} else if (term->op == TERM_NOT) {
		emit_branch(as, term->a, !when, target, reg);
	} else if (term->op == TERM_EQUAL || term->op == TERM_LESS) {
		emit_comparison(as, term, when, target, reg);
	} else if (term->op == TERM_BOTH || term->op == TERM_EITHER) {
		bool deciding = term->op == TERM_EITHER;
		struct label past = asm_label(as);

		emit_branch(as, term->a, deciding, when == deciding ? target : past, reg);
		emit_branch(as, term->b, when, target, reg);
		asm_place(as, past);
	} else {
		emit_value(as, term, reg);
		asm_jump_imm(as, when ? BPF_JNE : BPF_JEQ, reg, 0, target);
	}
}
