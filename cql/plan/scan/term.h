/* Terms: the small expression language of the scan. Both the BPF program and the native code for captures run it.
 *
 * A term is a 64-bit integer computed from a packet. It has no NULL and cannot fail. Its range is known, so it can be
 * packed tightly and shown not to overflow. Making a term simplifies whatever the ranges decide. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "cql/plan/scan/field_id.h"
#include "cql/types/number_set.h"

enum term_op {
	TERM_CONSTANT,
	TERM_FIELD,
	TERM_ADD,
	TERM_SUBTRACT,
	TERM_MULTIPLY,
	TERM_DIVIDE, /* of non-negative numbers; as in BPF, x / 0 is 0 and x % 0 is x */
	TERM_MODULO,
	TERM_AND,
	TERM_OR,
	TERM_XOR,
	TERM_SHIFT_LEFT,
	TERM_SHIFT_RIGHT,
	/* These five give 0 or 1, and the last three take only that. */
	TERM_EQUAL,
	TERM_LESS,
	TERM_NOT,
	TERM_BOTH,
	TERM_EITHER,
	TERM_SELECT, /* c ? a : b */
	TERM_IN_SET, /* whether `set` has a, as 0 or 1. Only native code runs it. */
};

/* The planner's terms read struct packet. On the fast path (see fast_path.h) they read the frame or the stack instead.
 */
enum term_place { PLACE_PACKET, PLACE_WIRE, PLACE_STACK };

struct field {
	uint8_t place; /* enum term_place */
	uint8_t width; /* bytes */
	bool big_endian;
	int16_t offset;
};

/* An initialiser, and a value. */
#define PACKET_MEMBER(member)                                                                                          \
	{                                                                                                              \
		.width = sizeof(((struct packet *)0)->member), .offset = FIELD_OFFSET_##member                         \
	}
#define PACKET_FIELD(member) ((struct field)PACKET_MEMBER(member))

enum { TERM_SIZE_LIMIT = 4000 };

struct term {
	enum term_op op;
	/* The scan cannot run it: it might overflow, has a negative number where BPF takes none, or is too large. */
	bool unsupported;
	int64_t low, high; /* equal in a constant */
	struct field field;
	const struct term *a, *b, *c;
	const struct number_set *set;
	uint32_t size;  /* nodes, counting a shared one at each use */
	uint32_t stack; /* values held at once when computing a, then b, then c */
	uint64_t hash;  /* stored in pinned tables, so the same in every version */
};

const struct term *term_constant(struct arena *arena, int64_t value);
const struct term *term_field(struct arena *arena, struct field field, int64_t high);
const struct term *term_binary(struct arena *arena, enum term_op op, const struct term *a, const struct term *b);
/* With a constant on the right. */
const struct term *term_with(struct arena *arena, enum term_op op, const struct term *a, int64_t b);
const struct term *term_not(struct arena *arena, const struct term *a);
const struct term *term_in_set(struct arena *arena, const struct term *a, const struct number_set *set);
const struct term *term_select(struct arena *arena, const struct term *c, const struct term *a, const struct term *b);

static inline bool term_is(const struct term *term, int64_t value)
{
	return term->op == TERM_CONSTANT && term->low == value;
}

/* What a binary operator computes, wrapping as the machine does. */
static inline int64_t term_apply(enum term_op op, int64_t a, int64_t b)
{
	switch (op) {
	case TERM_ADD:
		return (int64_t)((uint64_t)a + (uint64_t)b);
	case TERM_SUBTRACT:
		return (int64_t)((uint64_t)a - (uint64_t)b);
	case TERM_MULTIPLY:
		return (int64_t)((uint64_t)a * (uint64_t)b);
	case TERM_DIVIDE:
		return b ? (int64_t)((uint64_t)a / (uint64_t)b) : 0;
	case TERM_MODULO:
		return b ? (int64_t)((uint64_t)a % (uint64_t)b) : a;
	case TERM_AND:
	case TERM_BOTH:
		return a & b;
	case TERM_OR:
	case TERM_EITHER:
		return a | b;
	case TERM_XOR:
		return a ^ b;
	case TERM_SHIFT_LEFT:
		return (int64_t)((uint64_t)a << (b & 63));
	case TERM_SHIFT_RIGHT:
		return (int64_t)((uint64_t)a >> (b & 63));
	case TERM_EQUAL:
		return a == b;
	default:
		return a < b;
	}
}

bool term_equal(const struct term *a, const struct term *b);
/* Whether it reads that field of struct packet. */
bool term_reads(const struct term *term, struct field field);

/* What is known of a class of packets. For each field, by its offset: a term to use in its place, or NULL. */
struct assumption {
	const struct term *fields[sizeof(struct packet)];
};

#define ASSUMED(assumption, member) ((assumption)->fields[offsetof(struct packet, member)])

const struct term *term_assume(struct arena *arena, const struct term *term, const struct assumption *assumption);
