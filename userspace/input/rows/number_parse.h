/* Parses numbers as files write them, with either decimal mark and with marks between thousands. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct parsed_number {
	char plain[400]; /* as C writes it; any FLOAT fits without an exponent */
	bool whole;      /* it has no decimal mark and no exponent */
	bool marked;     /* it has a point or a comma */
	bool padded;     /* it has leading zeros */
};

/* `decimal_mark` is a point or a comma. The other one, or a no-break space, may stand between thousands. */
bool number_parse(const char *text, size_t length, char decimal_mark, struct parsed_number *numeral);
/* The number times 10 to the `shift`, cut to an integer; `exact` says that nothing was cut. False if it overflows. */
bool number_scale(const struct parsed_number *numeral, int shift, int64_t *integer, bool *exact);
