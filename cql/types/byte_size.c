#include "cql/types/byte_size.h"

#include <ctype.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char prefixes[] = "KMGTPE";

bool size_parse(const char *text, size_t *size)
{
	char *end;
	long double amount = strtold(text, &end);

	/* strtold also takes signs, exponents, hexadecimal and "inf". */
	if (end == text || end != text + strspn(text, "0123456789."))
		return false;
	end += strspn(end, " ");

	const char *prefix = *end ? strchr(prefixes, toupper((unsigned char)*end)) : NULL;

	if (prefix) {
		amount *= (long double)(UINT64_C(1024) << 10 * (prefix - prefixes));
		end++;
	}
	if (*end && strcasecmp(end, "B") != 0 && !(prefix && (!strcasecmp(end, "iB") || !strcasecmp(end, "i"))))
		return false;
	if (amount >= (long double)SIZE_MAX + 1)
		return false;
	*size = (size_t)amount;
	return true;
}

const char *size_format(size_t size, char text[SIZE_TEXT_SIZE])
{
	if (size < 1024) {
		snprintf(text, SIZE_TEXT_SIZE, "%zu B", size);
		return text;
	}

	const char *prefix = prefixes;
	double amount = (double)size / 1024;

	/* 1023.95 or more would be printed as 1024. */
	for (; amount >= 1023.95; prefix++)
		amount /= 1024;

	unsigned tenths = (unsigned)(amount * 10 + 0.5);

	if (tenths % 10)
		snprintf(text, SIZE_TEXT_SIZE, "%u.%u %ciB", tenths / 10, tenths % 10, *prefix);
	else
		snprintf(text, SIZE_TEXT_SIZE, "%u %ciB", tenths / 10, *prefix);
	return text;
}
