/* What the parts of the code generator share.
 *
 * Registers
 *	r0-r5	scratch: a term is computed into one, using those above it
 *	r6	the context until the frame's shape is known, then the slot
 *	r7	the frame's bytes on the common path, and struct packet on the other
 *	r8	the stripe
 *	r9	which stripe: twice the CPU, plus the live half
 *
 * Stack, on the common path only
 *	-8	ts, or 0 until some table has read the clock
 *	-12	len
 *	-16	iface
 *	-20	the interface's MTU */
#pragma once

#include "cql/emit/assembler.h"
#include "cql/emit/program.h"

#define R_CONTEXT R6
#define R_SLOT R6
#define R_FRAME R7
#define R_STRIPE R8
#define R_WHICH R9

enum { STACK_TS = -8, STACK_LEN = -12, STACK_IFACE = -16, STACK_MTU = -20 };

struct emitter {
	struct assembler as;
	struct arena *arena;
	const struct program_spec *spec;
	const struct program_type *type;
	const struct assumption *shape; /* of the frames that the code being emitted serves */
};

/* A planned term as it reads in the present shape. */
static inline const struct term *emitter_shape(const struct emitter *emitter, const struct term *term)
{
	return term_assume(emitter->arena, term, emitter->shape);
}

/* Both take a shaped term, and may change `reg` and the scratch registers above it. */
void emit_value(struct assembler *as, const struct term *term, enum reg reg);
/* Jumps if a term that is 0 or 1 is `when`. */
void emit_branch(struct assembler *as, const struct term *term, bool when, struct label target, enum reg reg);

/* Steps this CPU's random state, if any table samples. Goes to `pass` if all do, and none draws the frame. */
void emit_draws(struct emitter *emitter, struct label pass);
/* After that: jumps unless this counter draws the frame. */
void emit_sample(struct emitter *emitter, const struct counter_spec *counter, struct label undrawn);

/* With r2 at an array that has an item for each half, moves it to the live half's. Changes r1. */
void emit_half_offset(struct assembler *as, size_t item_size);
/* Raises the 32-bit number at r2 + `offset` to r3, if it is less. Changes r1. */
void emit_raise(struct assembler *as, size_t offset);
/* Points r2 at this CPU's and half's note of coalesced TCP. Changes r1. */
void emit_coalesced_span(struct assembler *as);

/* Points r8 at one of a counter's tables, for this CPU and half. */
void emit_stripe(struct emitter *emitter, const struct counter_spec *counter, size_t table);
/* Counts one packet in every table that takes it. */
void emit_counters(struct emitter *emitter);
