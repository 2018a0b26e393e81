#include "cql/exec/vector.h"

#define GATHER(type)                                                                                                   \
	for (size_t i = 0; i < selection->count; i++)                                                                  \
	values[i] = (int64_t) * (const type *)((const uint8_t *)selection->packets[i] + field.offset)

static void gather(struct field field, const struct selection *selection, int64_t *restrict values)
{
	if (field.width == 1)
		GATHER(__u8);
	else if (field.width == 2)
		GATHER(__u16);
	else if (field.width == 4)
		GATHER(__u32);
	else
		GATHER(__u64);
}

/* Each case is a loop of its own, in which term_apply folds to one instruction. */
#define APPLY(op)                                                                                                      \
	case op:                                                                                                       \
		for (size_t i = 0; i < count; i++)                                                                     \
			a[i] = term_apply(op, a[i], b[i]);                                                             \
		break

static void apply(enum term_op op, int64_t *restrict a, const int64_t *restrict b, size_t count)
{
	switch (op) {
		APPLY(TERM_ADD);
		APPLY(TERM_SUBTRACT);
		APPLY(TERM_MULTIPLY);
		APPLY(TERM_DIVIDE);
		APPLY(TERM_MODULO);
		APPLY(TERM_XOR);
		APPLY(TERM_SHIFT_LEFT);
		APPLY(TERM_SHIFT_RIGHT);
		APPLY(TERM_EQUAL);
		APPLY(TERM_LESS);
	case TERM_BOTH:
		APPLY(TERM_AND);
	default:
		APPLY(TERM_OR);
	}
}

void vector_compute(const struct term *term, const struct selection *selection, struct vector *stack)
{
	int64_t *values = stack->values;
	size_t count = selection->count;

	if (term->op == TERM_FIELD) {
		gather(term->field, selection, values);
		return;
	}
	if (term->op == TERM_CONSTANT) {
		for (size_t i = 0; i < count; i++)
			values[i] = term->low;
		return;
	}
	vector_compute(term->a, selection, stack);
	if (term->op == TERM_NOT) {
		for (size_t i = 0; i < count; i++)
			values[i] ^= 1;
		return;
	}
	vector_compute(term->b, selection, stack + 1);
	if (term->op != TERM_SELECT) {
		apply(term->op, values, stack[1].values, count);
		return;
	}
	vector_compute(term->c, selection, stack + 2);
	for (size_t i = 0; i < count; i++)
		values[i] = stack[2].values[i] ? values[i] : stack[1].values[i];
}
