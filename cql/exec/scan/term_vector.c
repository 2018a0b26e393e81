#include "cql/exec/scan/term_vector.h"

#include <endian.h>
#include <string.h>

#define GATHER(type, start, convert)                                                                                   \
	for (size_t i = 0; i < count; i++) {                                                                           \
		type loaded;                                                                                           \
                                                                                                                       \
		memcpy(&loaded, (const uint8_t *)(start) + field.offset, sizeof loaded);                               \
		values[i] = (int64_t)convert(loaded);                                                                  \
	}
#define GATHER_PARSED(type) GATHER(type, &batch->packets[places[i]], )
#define GATHER_WIRE(type, convert) GATHER(type, batch->bytes[places[i]], convert)

static void gather(struct field field, const struct frame_batch *batch, const uint16_t *places, size_t count,
		   int64_t *restrict values)
{
	bool parsed = field.place == PLACE_PACKET;

	if (parsed && field.width == 1) {
		GATHER_PARSED(uint8_t)
	} else if (parsed && field.width == 2) {
		GATHER_PARSED(uint16_t)
	} else if (parsed && field.width == 4) {
		GATHER_PARSED(uint32_t)
	} else if (parsed) {
		GATHER_PARSED(uint64_t)
	} else if (field.width == 1) {
		GATHER_WIRE(uint8_t, )
	} else if (field.width == 2) {
		GATHER_WIRE(uint16_t, be16toh)
	} else if (field.big_endian) {
		GATHER_WIRE(uint32_t, be32toh)
	} else {
		GATHER_WIRE(uint32_t, )
	}
}

/* Each case is a loop of its own, in which term_apply folds to one instruction. */
#define APPLY(op)                                                                                                      \
	case op:                                                                                                       \
		EACH(i, count)                                                                                         \
			a[i] = term_apply(op, a[i], b[i]);                                                             \
		break

/* Not inlined, or gcc forgets that the arrays do not overlap. */
static __attribute__((noinline)) void apply(enum term_op op, int64_t *restrict a, const int64_t *restrict b,
					    size_t count)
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

void term_vector_compute(const struct term *term, const struct frame_batch *batch, const struct selection *selection,
			 struct term_vector *stack)
{
	int64_t *values = stack->values;
	size_t count = selection->count;

	if (term->op == TERM_FIELD) {
		gather(term->field, batch, selection->places, count, values);
		return;
	}
	if (term->op == TERM_CONSTANT) {
		int64_t constant = term->low;

		EACH(i, count)
			values[i] = constant;
		return;
	}
	term_vector_compute(term->a, batch, selection, stack);
	if (term->op == TERM_NOT) {
		EACH(i, count)
			values[i] ^= 1;
		return;
	}
	if (term->op == TERM_IN_SET) {
		const struct number_set set = *term->set;

		for (size_t i = 0; i < count; i++)
			values[i] = number_set_has(&set, values[i]);
		return;
	}
	term_vector_compute(term->b, batch, selection, stack + 1);
	if (term->op != TERM_SELECT) {
		apply(term->op, values, stack[1].values, count);
		return;
	}
	term_vector_compute(term->c, batch, selection, stack + 2);
	EACH(i, count)
		values[i] = stack[2].values[i] ? values[i] : stack[1].values[i];
}
