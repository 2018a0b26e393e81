/* What the parts of the code generator share.
 *
 * Registers
 *	r0-r5	scratch: a term is computed into one, using those above it
 *	r6	the context until the fast or slow path is chosen, and then the slot
 *	r7	on the fast path, the frame's bytes plus the size of its VLAN tags; on the slow path, struct packet
 *	r8	the stripe
 *	r9	the index of the stripe: twice the CPU number, plus the live half */
#pragma once

#include "bpf/slow_path.h"
#include "cql/emit/assembler.h"
#include "cql/emit/program.h"

#define R_CONTEXT R6
#define R_SLOT R6
#define R_FRAME R7
#define R_STRIPE R8
#define R_STRIPE_INDEX R9

/* The entry function's stack. The verifier tracks a value only at a multiple of 8, and checks the code again for each
 * one that matters. So the fields that differ between its paths are at other offsets. */
enum {
	STACK_TS = -8, /* 0 until some table has read the clock */
	STACK_LEN = -12,
	STACK_IFACE = -16,
	STACK_MTU = -20,
	STACK_VLAN = -22,
	STACK_HAS_VLAN = -23,
	STACK_PORTS = -28, /* both as one number, with the source in its high half */
	STACK_TCP_FLAGS = -30,
	STACK_HAS_TCP_FLAGS = -31,
	STACK_ICMP = -34, /* the type, then the code */
	STACK_HAS_ICMP = -35,
	STACK_HAS_PORTS = -36,
	STACK_SRC_MAC = -48,
	STACK_DST_MAC = -56,
	STACK_CONTEXT = -64,                                          /* while r6 is the slot */
	STACK_QUEUE_ENTRY = -72,                                      /* during a call; count_packet has this one too */
	STACK_SLOW_FRAME = STACK_TS - (int)sizeof(struct slow_frame), /* it takes the place of all but the first */
};

struct emitter {
	struct assembler as;
	struct arena *arena;
	const struct program_spec *spec;
	const struct program_type *type;
	uint64_t fast_counters;         /* a bit for each counter that the fast path serves */
	const struct assumption *shape; /* what is known of the frames that reach the code being emitted */
};

/* Specialises a planned term for the current `shape`. On the fast path it then reads straight from the frame. */
static inline const struct term *emitter_shape(const struct emitter *emitter, const struct term *term)
{
	return term_assume(emitter->arena, term, emitter->shape);
}

/* Whether any of the program's scans reads a field of struct packet. */
bool emitter_reads(const struct emitter *emitter, struct field field);

/* Where the fields of a frame are, once it has passed the two tests below. */
const struct assumption *fast_frame_shape(const struct emitter *emitter, bool ipv6);
/* Reads the link header and its tags, and loads the end of the first buffer into r2. IPv6 has a branch of its own in
 * any case, so if it has no tags it jumps to `untagged_ipv6` at once, where emit_no_tags must come next. */
void emit_fast_link(struct emitter *emitter, struct label untagged_ipv6, struct label slow_path);
void emit_no_tags(struct emitter *emitter);
/* Then reads the IP and transport headers of the current `shape`. Jumps to `other_family`, with r2 unchanged, if the
 * frame is not of that IP version. */
void emit_fast_network(struct emitter *emitter, bool ipv6, struct label other_family, struct label slow_path);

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
/* Counts one packet for a scan, if it passes the filter. */
void emit_counter(struct emitter *emitter, const struct counter_spec *counter);
