#include "cql/plan/expr/address.h"

#include <arpa/inet.h>
#include <sys/param.h>

#include "cql/plan/expr/coerce.h"
#include "cql/plan/expr/function.h"

/* The mask of one word of an address, as it lies in memory. */
static int64_t word_mask(int64_t bits, int word)
{
	int64_t kept = MIN(MAX(bits - INT64_C(32) * word, 0), 32);

	return htonl((uint32_t)(UINT64_C(0xffffffff00000000) >> kept));
}

const struct term *address_lower_within(struct arena *arena, const struct lowered *inner, const struct value *outer)
{
	struct lowered network = lowered_constant(arena, outer);
	const struct term *family = inner->words[WORD_IPV6];
	const struct term *within = outer->ipv6 ? family : term_not(arena, family);

	for (int i = 0; i < 4; i++) {
		const struct term *masked = term_with(arena, TERM_AND, inner->words[i], word_mask(outer->bits, i));

		within =
			term_binary(arena, TERM_BOTH, within, term_binary(arena, TERM_EQUAL, masked, network.words[i]));
	}
	return term_binary(arena, TERM_BOTH, within,
			   term_not(arena, term_with(arena, TERM_LESS, inner->words[WORD_BITS], outer->bits)));
}

static const struct expr *check_within(struct compiler *compiler, struct expr *call)
{
	return FUNCTION_CALL(compiler, call->span, "IN", coerce_address(compiler, call->args[0], "<<="),
			     coerce_address(compiler, call->args[1], "<<="));
}

static const struct expr *check_length(struct compiler *compiler, const struct expr *length, int64_t most)
{
	length = coerce(compiler, length, TYPE_INT, "a prefix length");
	if (length->kind == EXPR_CONSTANT && (length->value.integer < 0 || length->value.integer > most))
		compiler_refuse(compiler, length->span, "a prefix length lies between 0 and %d", (int)most);
	return length;
}

static const struct expr *check_net(struct compiler *compiler, struct expr *call)
{
	call->args[0] = coerce_address(compiler, call->args[0], "a network");
	call->args[1] = check_length(compiler, call->args[1], call->count == 3 ? 32 : 128);
	if (call->count == 3)
		call->args[2] = check_length(compiler, call->args[2], 128);
	call->type = TYPE_PREFIX;
	return NULL;
}

/* The prefix length for an IP family. If only one is given and it is shorter than an IPv4 address, it is for IPv4, and
 * IPv6 gets its usual subnet. A longer one is for IPv6. */
static int64_t family_length(bool ipv6, const struct value *lengths, size_t count)
{
	int64_t bits = lengths[0].integer;

	if (count == 2)
		return lengths[ipv6].integer;
	if (!ipv6)
		return MIN(bits, 32);
	return bits < 32 ? 64 : bits == 32 ? 128 : bits;
}

static struct value apply_net(const struct expr *call, const struct value *args, struct evaluation *evaluation)
{
	for (size_t i = 1; i < call->count; i++)
		if (args[i].integer < 0 || args[i].integer > 128)
			return evaluation_fail(evaluation, call->args[i], "a prefix length lies between 0 and 128");
	return value_network(&args[0], (unsigned)family_length(args[0].ipv6, args + 1, call->count - 1));
}

static struct lowered lower_net(struct arena *arena, const struct expr *call)
{
	struct lowered network = *call->args[0]->lowered;
	const struct term *ipv6 = network.words[WORD_IPV6];
	struct value lengths[2] = { 0 };

	for (size_t i = 1; i < call->count; i++) {
		if (call->args[i]->kind != EXPR_CONSTANT || call->args[i]->value.type == TYPE_NULL)
			return (struct lowered){ 0 };
		lengths[i - 1] = call->args[i]->value;
	}
	if (call->args[0]->type != TYPE_IP)
		return (struct lowered){ 0 };

	int64_t bits4 = family_length(false, lengths, call->count - 1);
	int64_t bits6 = family_length(true, lengths, call->count - 1);

	for (int i = 0; i < 4; i++) {
		const struct term *mask = term_constant(arena, word_mask(bits6, i));

		if (i == 0)
			mask = term_select(arena, ipv6, mask, term_constant(arena, word_mask(bits4, 0)));
		network.words[i] = term_binary(arena, TERM_AND, network.words[i], mask);
	}
	network.words[WORD_BITS] = term_select(arena, ipv6, term_constant(arena, bits6), term_constant(arena, bits4));
	return network;
}

const struct function address_functions[] = {
	{ .name = "<<=", .form = FORM_INFIX, .least = 2, .most = 2, .check = check_within, .comparison = true },
	{ .name = "NET",
	  .form = FORM_CALL,
	  .least = 2,
	  .most = 3,
	  .check = check_net,
	  .apply = apply_net,
	  .lower = lower_net },
	{ 0 },
};
