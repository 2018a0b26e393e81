#include "userspace/output/safe_text.h"

#include <stdlib.h>
#include <wchar.h>

#include "userspace/output/memstream.h"

static bool is_harmless(int32_t code)
{
	bool control = code < 0x20 || (code >= 0x7f && code <= 0x9f);
	bool separator = code == 0x2028 || code == 0x2029;
	bool reorders = code == 0x061c || code == 0x200e || code == 0x200f || (code >= 0x202a && code <= 0x202e) ||
			(code >= 0x2066 && code <= 0x2069);

	return !control && !separator && !reorders;
}

/* Not mbrtowc: CSV and JSON are UTF-8 whatever the locale. */
struct text_character text_next(const char *bytes, size_t length)
{
	static const int32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	const struct text_character invalid = { .code = TEXT_INVALID, .size = 1, .harmless = false };
	uint8_t first = bytes[0];

	if (first < 0x80)
		return (struct text_character){ .code = first, .size = 1, .harmless = is_harmless(first) };

	uint8_t size = first >= 0xf0 ? 4 : first >= 0xe0 ? 3 : 2;
	int32_t code = first & (0x7f >> size);

	if (first < 0xc0 || first > 0xf4 || size > length)
		return invalid;
	for (size_t i = 1; i < size; i++) {
		if ((bytes[i] & 0xc0) != 0x80)
			return invalid;
		code = code << 6 | (bytes[i] & 0x3f);
	}
	if (code < least[size] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return invalid;
	return (struct text_character){ .code = code, .size = size, .harmless = is_harmless(code) };
}

void text_write(FILE *file, const char *bytes, size_t length)
{
	for (size_t at = 0; at < length;) {
		struct text_character character = text_next(bytes + at, length - at);

		if (character.harmless)
			fwrite_unlocked(bytes + at, 1, character.size, file);
		else if (character.size == 1)
			fprintf(file, "\\x%02x", (uint8_t)bytes[at]);
		else
			fprintf(file, "\\u%04x", character.code);
		at += character.size;
	}
}

char *text_escaped(const char *bytes, size_t length)
{
	char *escaped = NULL;
	size_t size;
	FILE *memory = memstream_open(&escaped, &size);

	if (!memory)
		return NULL;
	text_write(memory, bytes, length);
	if (!fclose(memory))
		return escaped;
	free(escaped);
	return NULL;
}

size_t text_width(const char *bytes, size_t length)
{
	size_t width = text_plain_length(bytes, length);

	for (size_t at = width; at < length;) {
		struct text_character character = text_next(bytes + at, length - at);

		if (character.harmless)
			width += abs(wcwidth(character.code)); /* -1 if the locale does not know it */
		else
			width += character.size == 1 ? sizeof "\\x00" - 1 : sizeof "\\u0000" - 1;
		at += character.size;
	}
	return width;
}
