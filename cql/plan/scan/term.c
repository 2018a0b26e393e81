#include "cql/plan/scan/term.h"

#include <sys/param.h>

static uint64_t mix(uint64_t hash, uint64_t value)
{
	hash = (hash ^ value) * 0x9e3779b97f4a7c15;
	return hash ^ hash >> 32;
}

/* Outside struct packet the offset serves as the id, since such terms are never stored. */
static uint64_t field_id(struct field field)
{
#define MEMBER_ID(member, number) { .field = PACKET_MEMBER(member), .id = (number) },
	static const struct {
		struct field field;
		uint64_t id;
	} members[] = { FIELD_IDS(MEMBER_ID) };

	for (size_t i = 0; field.place == PLACE_PACKET && i < LENGTH(members); i++) {
		int within = field.offset - members[i].field.offset;

		if (within >= 0 && within < members[i].field.width)
			return members[i].id + (uint64_t)within;
	}
	return (uint64_t)field.offset;
}

static const struct term *finish(struct arena *arena, struct term term)
{
	const struct term *operands[] = { term.a, term.b, term.c };
	struct term *made = arena_new(arena, struct term, 1);

	term.size = term.stack = 1;
	term.hash = mix(mix(mix(term.op, (uint64_t)term.low), (uint64_t)term.high),
			term.op == TERM_FIELD ? field_id(term.field) : 0);
	for (uint32_t i = 0; i < LENGTH(operands) && operands[i]; i++) {
		term.size += operands[i]->size;
		term.stack = MAX(term.stack, i + operands[i]->stack);
		term.hash = mix(term.hash, operands[i]->hash);
		term.unsupported |= operands[i]->unsupported;
	}
	if (term.size > TERM_SIZE_LIMIT) {
		term.size = TERM_SIZE_LIMIT;
		term.unsupported = true;
	}
	if (!term.unsupported && term.low == term.high && term.op != TERM_CONSTANT)
		return term_constant(arena, term.low);
	*made = term;
	return made;
}

const struct term *term_constant(struct arena *arena, int64_t value)
{
	return finish(arena, (struct term){ .op = TERM_CONSTANT, .low = value, .high = value });
}

const struct term *term_field(struct arena *arena, struct field field, int64_t high)
{
	return finish(arena, (struct term){ .op = TERM_FIELD, .field = field, .high = high });
}

static void set_range(struct term *term, __int128 low, __int128 high)
{
	term->unsupported |= low < INT64_MIN || high > INT64_MAX;
	term->low = term->unsupported ? INT64_MIN : (int64_t)low;
	term->high = term->unsupported ? INT64_MAX : (int64_t)high;
}

/* The least 2^n - 1 that is no less than a non-negative number. */
static int64_t all_ones(int64_t number)
{
	return number ? (int64_t)(UINT64_MAX >> __builtin_clzll((uint64_t)number)) : 0;
}

static void find_product_range(struct term *term, const struct term *a, const struct term *b)
{
	__int128 corners[] = { (__int128)a->low * b->low, (__int128)a->low * b->high, (__int128)a->high * b->low,
			       (__int128)a->high * b->high };

	set_range(term, MIN(MIN(corners[0], corners[1]), MIN(corners[2], corners[3])),
		  MAX(MAX(corners[0], corners[1]), MAX(corners[2], corners[3])));
}

/* Division and shifts are unsigned in BPF. */
static void find_unsigned_range(struct term *term, const struct term *a, const struct term *b)
{
	bool shift = term->op == TERM_SHIFT_LEFT || term->op == TERM_SHIFT_RIGHT;

	term->unsupported = a->low < 0 || b->low < 0 || (shift && b->high > 63);
	if (term->unsupported)
		set_range(term, INT64_MIN, INT64_MAX);
	else if (term->op == TERM_DIVIDE)
		set_range(term, b->low ? a->low / b->high : 0, b->high ? a->high / MAX(b->low, 1) : 0);
	else if (term->op == TERM_MODULO)
		set_range(term, 0, b->low ? MIN(a->high, b->high - 1) : a->high);
	else if (term->op == TERM_SHIFT_LEFT)
		set_range(term, (__int128)a->low << b->low, (__int128)a->high << b->high);
	else
		set_range(term, a->low >> b->high, a->high >> b->low);
}

static void find_range(struct term *term, const struct term *a, const struct term *b)
{
	switch (term->op) {
	case TERM_ADD:
		set_range(term, (__int128)a->low + b->low, (__int128)a->high + b->high);
		break;
	case TERM_SUBTRACT:
		set_range(term, (__int128)a->low - b->high, (__int128)a->high - b->low);
		break;
	case TERM_MULTIPLY:
		find_product_range(term, a, b);
		break;
	case TERM_AND:
		set_range(term, a->low < 0 && b->low < 0 ? INT64_MIN : 0,
			  MIN(a->low < 0 ? INT64_MAX : a->high, b->low < 0 ? INT64_MAX : b->high));
		break;
	case TERM_OR:
	case TERM_XOR:
		if (a->low < 0 || b->low < 0)
			set_range(term, INT64_MIN, INT64_MAX);
		else
			set_range(term, 0, all_ones(a->high | b->high));
		break;
	case TERM_EQUAL:
		set_range(term, 0, a->low <= b->high && b->low <= a->high);
		break;
	case TERM_LESS:
		set_range(term, a->high < b->low, a->low < b->high);
		break;
	case TERM_BOTH:
	case TERM_EITHER:
		set_range(term, term_apply(term->op, a->low, b->low), term_apply(term->op, a->high, b->high));
		break;
	default:
		find_unsigned_range(term, a, b);
	}
}

static bool commutes(enum term_op op)
{
	return op == TERM_ADD || op == TERM_MULTIPLY || op == TERM_AND || op == TERM_OR || op == TERM_XOR ||
	       op == TERM_EQUAL || op == TERM_BOTH || op == TERM_EITHER;
}

/* Whether `a op b` is just a. */
static bool is_identity(enum term_op op, const struct term *a, const struct term *b)
{
	switch (op) {
	case TERM_MULTIPLY:
	case TERM_DIVIDE:
		return term_is(b, 1);
	case TERM_AND:
		return b->op == TERM_CONSTANT && a->low >= 0 && !(all_ones(a->high) & ~b->low);
	case TERM_EQUAL:
		return term_is(b, 1) && a->low >= 0 && a->high <= 1;
	case TERM_LESS:
		return false;
	case TERM_BOTH:
	case TERM_EITHER:
		return term_is(b, op == TERM_BOTH) || term_equal(a, b);
	default:
		return term_is(b, 0);
	}
}

const struct term *term_binary(struct arena *arena, enum term_op op, const struct term *a, const struct term *b)
{
	struct term term = { .op = op, .a = a, .b = b };

	if (commutes(op) && a->op == TERM_CONSTANT && b->op != TERM_CONSTANT)
		return term_binary(arena, op, b, a);
	find_range(&term, a, b);
	if (!term.unsupported && a->op == TERM_CONSTANT && b->op == TERM_CONSTANT)
		return term_constant(arena, term_apply(op, a->low, b->low));
	return is_identity(op, a, b) ? a : finish(arena, term);
}

const struct term *term_with(struct arena *arena, enum term_op op, const struct term *a, int64_t b)
{
	return term_binary(arena, op, a, term_constant(arena, b));
}

const struct term *term_not(struct arena *arena, const struct term *a)
{
	if (a->op == TERM_NOT)
		return a->a;
	return finish(arena, (struct term){ .op = TERM_NOT, .a = a, .low = !a->high, .high = !a->low });
}

const struct term *term_in_set(struct arena *arena, const struct term *a, const struct number_set *set)
{
	if (a->op == TERM_CONSTANT)
		return term_constant(arena, number_set_has(set, a->low));
	return finish(arena, (struct term){ .op = TERM_IN_SET, .a = a, .set = set, .high = 1 });
}

const struct term *term_select(struct arena *arena, const struct term *c, const struct term *a, const struct term *b)
{
	if (c->op == TERM_CONSTANT)
		return c->low ? a : b;
	if (!c->unsupported && term_equal(a, b))
		return a;
	if (term_is(a, 1) && term_is(b, 0))
		return c;
	return finish(arena, (struct term){ .op = TERM_SELECT,
					    .a = a,
					    .b = b,
					    .c = c,
					    .low = MIN(a->low, b->low),
					    .high = MAX(a->high, b->high) });
}

static bool same_field(struct field a, struct field b)
{
	return a.place == b.place && a.offset == b.offset && a.width == b.width && a.big_endian == b.big_endian;
}

bool term_equal(const struct term *a, const struct term *b)
{
	if (a == b)
		return true;
	/* An unfit term may be far larger than its size says, so it is never walked. */
	return a && b && a->hash == b->hash && !a->unsupported && a->op == b->op && a->low == b->low &&
	       a->high == b->high && a->set == b->set && same_field(a->field, b->field) && term_equal(a->a, b->a) &&
	       term_equal(a->b, b->b) && term_equal(a->c, b->c);
}

bool term_reads(const struct term *term, struct field field)
{
	if (!term)
		return false;
	if (term->op == TERM_FIELD)
		return same_field(term->field, field);
	return term_reads(term->a, field) || term_reads(term->b, field) || term_reads(term->c, field);
}

const struct term *term_assume(struct arena *arena, const struct term *term, const struct assumption *assumption)
{
	if (term->op == TERM_CONSTANT)
		return term;
	if (term->op == TERM_FIELD) {
		const struct term *assumed = assumption->fields[term->field.offset];

		return assumed ? assumed : term;
	}

	const struct term *a = term_assume(arena, term->a, assumption);

	if (term->op == TERM_NOT)
		return term_not(arena, a);
	if (term->op == TERM_IN_SET)
		return term_in_set(arena, a, term->set);

	const struct term *b = term_assume(arena, term->b, assumption);

	if (term->op == TERM_SELECT)
		return term_select(arena, term_assume(arena, term->c, assumption), a, b);
	return term_binary(arena, term->op, a, b);
}
