#include "userspace/input/rows/number_parse.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

enum { EXPONENT_DIGITS = 3 };

struct copier {
	const char *at, *end;
	char *to;
};

static bool take(struct copier *copier, const char *word)
{
	size_t length = strlen(word);

	if ((size_t)(copier->end - copier->at) < length || memcmp(copier->at, word, length) != 0)
		return false;
	copier->at += length;
	return true;
}

static size_t copy_digits(struct copier *copier)
{
	size_t count = 0;

	for (; copier->at < copier->end && isdigit((unsigned char)*copier->at); count++)
		*copier->to++ = *copier->at++;
	return count;
}

static void copy_sign(struct copier *copier)
{
	if (take(copier, "-") || take(copier, "\u2212"))
		*copier->to++ = '-';
	else
		take(copier, "+");
}

bool number_parse(const char *text, size_t length, char decimal_mark, struct parsed_number *numeral)
{
	const char *decimal = decimal_mark == '.' ? "." : ",", *thousands = decimal_mark == '.' ? "," : ".";
	struct copier copier = { .at = text, .end = text + length, .to = numeral->plain };

	if (length >= sizeof numeral->plain)
		return false;
	copy_sign(&copier);

	const char *first = copier.at;
	size_t digits = copy_digits(&copier);

	numeral->whole = true;
	numeral->padded = digits > 1 && *first == '0';
	if (digits >= 1 && digits <= 3 && *first != '0')
		while (take(&copier, thousands) || take(&copier, "\u00a0") || take(&copier, "\u202f"))
			if (copy_digits(&copier) != 3)
				return false;
	if (take(&copier, decimal)) {
		*copier.to++ = '.';
		digits += copy_digits(&copier);
		numeral->whole = false;
	}
	if (!digits)
		return false;
	if (take(&copier, "e") || take(&copier, "E")) {
		*copier.to++ = 'e';
		copy_sign(&copier);
		digits = copy_digits(&copier);
		if (!digits || digits > EXPONENT_DIGITS)
			return false;
		numeral->whole = false;
	}
	*copier.to = '\0';
	numeral->marked = memchr(text, '.', length) || memchr(text, ',', length);
	return copier.at == copier.end;
}

bool number_scale(const struct parsed_number *numeral, int shift, int64_t *integer, bool *exact)
{
	bool negative = numeral->plain[0] == '-';
	const char *at = numeral->plain + negative, *exponent = strchr(at, 'e');
	long places = (long)strcspn(at, ".e") + shift + (exponent ? strtol(exponent + 1, NULL, 10) : 0);

	*integer = 0;
	*exact = true;
	for (; places > 0 || (*at && at != exponent); places--) {
		at += *at == '.';

		int digit = isdigit((unsigned char)*at) ? *at++ - '0' : 0;

		if (places <= 0)
			*exact &= !digit;
		else if (__builtin_mul_overflow(*integer, 10, integer) ||
			 __builtin_add_overflow(*integer, negative ? -digit : digit, integer))
			return false;
	}
	return true;
}
