/* What the parts of the code generator share.
 *
 * Registers
 *	r0-r5	scratch: a term is computed into one, using those above it
 *	r6	the context until the fast or slow path is chosen, and then the slot
 *	r7	the frame's bytes on the fast path, and struct packet on the slow path
 *	r8	the stripe
 *	r9	the index of the stripe: twice the CPU number, plus the live half
 *
 * Stack, on the fast path only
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
#define R_STRIPE_INDEX R9

enum { STACK_TS = -8, STACK_LEN = -12, STACK_IFACE = -16, STACK_MTU = -20 };

struct emitter {
	struct assembler as;
	struct arena *arena;
	const struct program_spec *spec;
	const struct program_type *type;
	const struct assumption *shape; /* what is known of the frames that reach the code being emitted */
};

/* Specialises a planned term for the current `shape`. On the fast path it then reads straight from the frame. */
static inline const struct term *emitter_shape(const struct emitter *emitter, const struct term *term)
{
	return term_assume(emitter->arena, term, emitter->shape);
}

/* Computes a term into `reg`. This and emit_branch take a term from emitter_shape, and may change `reg` and the scratch
 * registers above it. */
void emit_value(struct assembler *as, const struct term *term, enum reg reg);
/* Jumps to `target` if a boolean term equals `when`. */
void emit_branch(struct assembler *as, const struct term *term, bool when, struct label target, enum reg reg);

/* If any scan samples, draws this frame's random number. Jumps to `pass` if every scan samples and none takes the
 * frame. */
void emit_draws(struct emitter *emitter, struct label pass);
/* After emit_draws: jumps to `unsampled` unless this counter's sample takes the frame. */
void emit_sample(struct emitter *emitter, const struct counter_spec *counter, struct label unsampled);

/* Given r2 at an array with an item for each half, moves r2 to the live half's item. Changes r1. */
void emit_half_offset(struct assembler *as, size_t item_size);
/* Raises the 32-bit number at r2 + `offset` to r3, if it is less. Changes r1. */
void emit_store_max(struct assembler *as, size_t offset);
/* Points r2 at `coalesced` in this CPU's state, for the live half. Changes r1. */
void emit_coalesced_span(struct assembler *as);

/* Points r8 at the stripe for this CPU and the live half, in one of a counter's tables. */
void emit_stripe(struct emitter *emitter, const struct counter_spec *counter, size_t table);
/* Counts one packet for every scan whose filter it passes. */
void emit_counters(struct emitter *emitter);
