/* If the operands of an OR are alike but for the constant in one equality, they are one operand that tests for any of
 * those constants. The same holds for an AND, where the equality is negated. */
#include "cql/plan/scan/term_sets.h"

enum { LEAST_MEMBERS = 4 }; /* fewer are compared as quickly */

struct terms {
	const struct term **items;
	size_t count;
};

/* The equalities in which two terms differ. */
struct difference {
	const struct term *own, *other;
};

static bool is_connective(const struct term *term)
{
	return term->op == TERM_BOTH || term->op == TERM_EITHER;
}

/* Whether they differ in one equality's constant at most, and that under an odd number of NOTs if `negated`, else an
 * even one. */
static bool are_alike(const struct term *own, const struct term *other, bool negated, struct difference *difference)
{
	if (term_equal(own, other))
		return true;
	if (own->op != other->op)
		return false;
	if (own->op == TERM_NOT)
		return are_alike(own->a, other->a, !negated, difference);
	if (is_connective(own))
		return are_alike(own->a, other->a, negated, difference) &&
		       are_alike(own->b, other->b, negated, difference);
	if (own->op != TERM_EQUAL || negated || difference->own || own->b->op != TERM_CONSTANT ||
	    other->b->op != TERM_CONSTANT || !term_equal(own->a, other->a))
		return false;
	*difference = (struct difference){ .own = own, .other = other };
	return true;
}

/* `own`, with `test` where it differs from `other`. */
static const struct term *replace_difference(struct arena *arena, const struct term *own, const struct term *other,
					     const struct term *test)
{
	if (term_equal(own, other))
		return own;
	if (own->op == TERM_NOT)
		return term_not(arena, replace_difference(arena, own->a, other->a, test));
	if (!is_connective(own))
		return test;
	return term_binary(arena, own->op, replace_difference(arena, own->a, other->a, test),
			   replace_difference(arena, own->b, other->b, test));
}

/* Whether `other` differs from `own` just where the term `model` does. One node may be used in several places. */
static bool differs_alike(const struct term *own, const struct term *model, const struct term *other)
{
	if (term_equal(own, model))
		return term_equal(own, other);
	return own->op == TERM_EQUAL ||
	       (differs_alike(own->a, model->a, other->a) && (!own->b || differs_alike(own->b, model->b, other->b)));
}

/* The operand at `first`, merged with the later ones that are like it if there are enough. Those become NULL. */
static const struct term *merge_alike(struct arena *arena, struct terms operands, size_t first, bool negated,
				      uint64_t seed)
{
	const struct term *own = operands.items[first], *model = NULL, *subject = NULL;
	int64_t *members = NULL;
	size_t *places = NULL, member_count = 0, place_count = 0;

	for (size_t i = first + 1; i < operands.count; i++) {
		const struct term *other = operands.items[i];
		struct difference difference = { 0 };

		if (!other || !are_alike(own, other, negated, &difference) || !difference.own ||
		    (model && !differs_alike(own, model, other)))
			continue;
		if (!model) {
			model = other;
			subject = difference.own->a;
			arena_append(arena, members, member_count, difference.own->b->low);
		}
		arena_append(arena, members, member_count, difference.other->b->low);
		arena_append(arena, places, place_count, i);
	}
	if (member_count < LEAST_MEMBERS)
		return own;
	for (size_t i = 0; i < place_count; i++)
		operands.items[places[i]] = NULL;
	return replace_difference(arena, own, model,
				  term_in_set(arena, subject, number_set_new(arena, members, member_count, seed)));
}

static void list_operands(struct arena *arena, const struct term *term, enum term_op op, struct terms *operands)
{
	if (term->op != op) {
		arena_append(arena, operands->items, operands->count, term);
		return;
	}
	list_operands(arena, term->a, op, operands);
	list_operands(arena, term->b, op, operands);
}

static const struct term *merge_operands(struct arena *arena, const struct term *term, uint64_t seed)
{
	const struct term *merged = term_constant(arena, term->op == TERM_BOTH);
	struct terms operands = { 0 };

	list_operands(arena, term, term->op, &operands);
	for (size_t i = 0; i < operands.count; i++) {
		if (!operands.items[i])
			continue;

		const struct term *operand = merge_alike(arena, operands, i, term->op == TERM_BOTH, seed);

		merged = term_binary(arena, term->op, merged, term_use_sets(arena, operand, seed));
	}
	return merged;
}

const struct term *term_use_sets(struct arena *arena, const struct term *term, uint64_t seed)
{
	if (term->size < 3 * LEAST_MEMBERS || term->op == TERM_IN_SET)
		return term;
	if (is_connective(term))
		return merge_operands(arena, term, seed);

	const struct term *a = term_use_sets(arena, term->a, seed);

	if (term->op == TERM_NOT)
		return term_not(arena, a);

	const struct term *b = term_use_sets(arena, term->b, seed);

	return term->op == TERM_SELECT ? term_select(arena, term_use_sets(arena, term->c, seed), a, b)
				       : term_binary(arena, term->op, a, b);
}
