/* Each scan_ function takes the first byte of something and returns its end, or NULL after `fail`. */
#include "userspace/input/rows/json_object.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "userspace/input/byte_search.h"

enum { FIRST_CAPACITY = 64, CODE_DIGITS = 4, REPLACEMENT_CHARACTER = 0xfffd };

/* The letters that may follow a backslash, besides `u`, and what they stand for. */
static const char escape_letters[] = "\"\\bfnrt/", escaped_bytes[] = "\"\\\b\f\n\r\t/";

static const char *fail(struct json_object *object, const char *at, enum json_outcome outcome, const char *fault)
{
	object->size = (size_t)(at - object->start);
	object->outcome = outcome;
	object->fault = fault;
	return NULL;
}

static const char *bad_syntax(struct json_object *object, const char *at, const char *fault)
{
	return fail(object, at, JSON_BAD_SYNTAX, fault);
}

static bool is_line_end(char byte)
{
	return byte == '\n' || byte == '\r';
}

static bool is_space(char byte)
{
	return byte == ' ' || byte == '\t' || is_line_end(byte);
}

static const char *skip_some_space(struct json_object *object, const char *at)
{
	for (; at < object->end && is_space(*at); at++)
		object->has_breaks |= is_line_end(*at);
	return *at == '{' && is_line_end(at[-1]) ? object->end : at;
}

static inline const char *skip_space(struct json_object *object, const char *at)
{
	if ((uint8_t)*at > ' ')
		return at;
	return *at == ' ' && (uint8_t)at[1] > ' ' ? at + 1 : skip_some_space(object, at);
}

/* After the backslash. */
static const char *scan_escape(struct json_object *object, const char *at)
{
	if (*at != 'u')
		return *at && strchr(escape_letters, *at) ? at + 1 : bad_syntax(object, at, "invalid string sequence");
	for (size_t i = 1; i <= CODE_DIGITS; i++)
		if (!isxdigit((unsigned char)at[i]))
			return bad_syntax(object, at + i, "invalid string sequence");
	return at + 1 + CODE_DIGITS;
}

/* The next quote, backslash or control character. */
static inline const char *find_string_stop(const char *at)
{
	for (;; at += BYTE_BLOCK_SIZE) {
		byte_block block = byte_block_at(at);
		uint64_t bits = byte_block_bits((block == '"') | (block == '\\') | ((block & -' ') == 0));

		if (bits)
			return at + __builtin_ctzll(bits);
	}
}

/* From a stop that is no quote, to the closing quote. */
static const char *scan_string_rest(struct json_object *object, const char *at, bool *escaped)
{
	for (; *at != '"'; at = find_string_stop(at)) {
		if (!*at || is_line_end(*at))
			return bad_syntax(object, at, "unexpected end of data");
		*escaped |= *at == '\\';
		at = *at == '\\' ? scan_escape(object, at + 1) : at + 1;
		if (!at)
			return NULL;
	}
	return at;
}

static inline void set_span(const struct json_object *object, struct json_span *span, const char *start,
			    const char *end)
{
	span->start = (uint32_t)(start - object->start);
	span->length = (uint32_t)(end - start);
}

static inline const char *scan_string(struct json_object *object, const char *quote, struct json_span *span,
				      bool *escaped)
{
	const char *at = find_string_stop(quote + 1);

	*escaped = false;
	if (*at != '"' && !(at = scan_string_rest(object, at, escaped)))
		return NULL;
	set_span(object, span, quote + 1, at);
	return at + 1;
}

static inline const char *skip_digits(const char *at)
{
	unsigned count;

	while ((count = word_count_digits(word_at(at))) == WORD_BYTES)
		at += WORD_BYTES;
	return at + count;
}

static inline const char *scan_number(struct json_object *object, const char *start)
{
	const char *first = start + (*start == '-'), *at = skip_digits(first);
	bool good = (at > first) & ((*first != '0') | (at == first + 1));

	if (*at == '.')
		at = skip_digits(at + 1);
	if ((*at | ' ') == 'e') {
		first = at + 1 + (at[1] == '+' || at[1] == '-');
		at = skip_digits(first);
		good &= at > first;
	}
	return good ? at : bad_syntax(object, at, "number expected");
}

static inline const char *scan_word(struct json_object *object, const char *at, const char *word, const char *fault)
{
	if (!memcmp(at, word, strlen(word)))
		return at + strlen(word);
	for (; *at == *word; word++)
		at++;
	return bad_syntax(object, at, fault);
}

static inline const char *scan_bare_value(struct json_object *object, const char *at, uint8_t *kind)
{
	*kind = JSON_NUMBER;
	if ((*at >= '0' && *at <= '9') || (*at == '-' && at[1] != 'I'))
		return scan_number(object, at);
	*kind = *at == 'n' ? JSON_NULL : JSON_WORD;
	switch (*at) {
	case 'n':
		return scan_word(object, at, "null", "null expected");
	case 't':
		return scan_word(object, at, "true", "boolean expected");
	case 'f':
		return scan_word(object, at, "false", "boolean expected");
	case 'N':
		return scan_word(object, at, "NaN", "null expected");
	case '-':
	case 'I':
		return scan_word(object, at + (*at == '-'), "Infinity", "unexpected character");
	default:
		return bad_syntax(object, at, "unexpected character");
	}
}

static bool grow(struct json_object *object, const char *at)
{
	size_t capacity =
		MIN(MAX(2 * object->capacity, FIRST_CAPACITY), object->memory_limit / sizeof *object->members);

	if (capacity <= object->capacity)
		return fail(object, at, JSON_TOO_LARGE, NULL);

	struct json_member *members = realloc(object->members, capacity * sizeof *members);

	if (!members)
		return fail(object, at, JSON_NO_MEMORY, NULL);
	object->members = members;
	object->capacity = capacity;
	return true;
}

/* With its colon. */
static inline const char *scan_key(struct json_object *object, const char *at, struct json_member *member)
{
	if (*at != '"')
		return bad_syntax(object, at, "quoted object property name expected");
	at = scan_string(object, at, &member->key, &member->key_escaped);
	if (!at)
		return NULL;
	at = skip_space(object, at);
	return *at == ':' ? skip_space(object, at + 1)
			  : bad_syntax(object, at, "object property name separator ':' expected");
}

static const char *scan_members(struct json_object *object, const char *at, size_t depth, bool listed);

/* The member is the list's last, or else the one past its end. Those within it may move the list. */
static inline const char *scan_value(struct json_object *object, const char *start, size_t place, bool listed)
{
	struct json_member *member = &object->members[place];
	const char *end;

	if (*start == '"') {
		member->kind = JSON_STRING;
		return scan_string(object, start, &member->value, &member->value_escaped);
	}
	if (*start == '{' || *start == '[') {
		member->kind = *start == '{' ? JSON_OBJECT : JSON_ARRAY;
		end = scan_members(object, start, member->depth + 1U,
				   listed && (*start == '{' || object->lists_arrays));
		member = &object->members[place];
	} else {
		end = scan_bare_value(object, start, &member->kind);
	}
	if (end)
		set_span(object, &member->value, start, end);
	return end;
}

/* Of an object or an array. A member that is not listed is written past the list's end. */
static const char *scan_members(struct json_object *object, const char *at, size_t depth, bool listed)
{
	bool in_array = *at == '[';
	char closer = in_array ? ']' : '}';

	at = skip_space(object, at + 1);
	if (*at == closer)
		return at + 1;
	for (uint32_t index = 0;; index++) {
		if (object->count == object->capacity && !grow(object, at))
			return NULL;

		size_t place = object->count;
		struct json_member *member = &object->members[place];

		object->count += listed;
		member->depth = (uint8_t)depth;
		member->in_array = in_array;
		member->key.start = index;
		if (!in_array && !(at = scan_key(object, at, member)))
			return NULL;
		if (depth == RECORD_DEPTH_LIMIT && at != object->end)
			return fail(object, at, JSON_TOO_DEEP, NULL);
		at = scan_value(object, at, place, listed);
		if (!at)
			return NULL;
		at = skip_space(object, at);
		if (*at == closer)
			return at + 1;
		if (*at != ',' && *at != ']' && *at != '}' && isdigit((unsigned char)at[-1]))
			return bad_syntax(object, at, "number expected");
		if (*at != ',')
			return bad_syntax(object, at,
					  in_array ? "array value separator ',' expected"
						   : "object value separator ',' expected");
		at = skip_space(object, at + 1);
		if (*at == closer)
			return bad_syntax(object, at, "unexpected character");
	}
}

enum json_outcome json_object_scan(struct json_object *object, const char *start, const char *end)
{
	object->start = start;
	object->end = end;
	object->count = 0;
	object->has_breaks = false;

	const char *after = scan_members(object, start, 0, true);

	if (!after)
		return object->outcome;
	object->size = (size_t)(after - start);
	return JSON_GOOD;
}

void json_object_free(struct json_object *object)
{
	free(object->members);
}

static uint32_t read_code_unit(const char *digits)
{
	char copy[CODE_DIGITS + 1] = { 0 };

	return (uint32_t)strtoul(memcpy(copy, digits, CODE_DIGITS), NULL, 16);
}

/* Takes an escape, from its backslash on, and returns its code point. */
static uint32_t take_escape(const char **at)
{
	enum { HIGH_HALF = 0xd800, LOW_HALF = 0xdc00, HALF_BITS = 10, SIZE = 2 + CODE_DIGITS };
	const char *escape = *at;

	*at += escape[1] == 'u' ? SIZE : 2;
	if (escape[1] != 'u')
		return (uint8_t)escaped_bytes[strchr(escape_letters, escape[1]) - escape_letters];

	uint32_t code = read_code_unit(escape + 2), high = code - HIGH_HALF;

	if (high >> (HALF_BITS + 1))
		return code;

	uint32_t low = escape[SIZE] == '\\' && escape[SIZE + 1] == 'u' ? read_code_unit(escape + SIZE + 2) - LOW_HALF
								       : UINT32_MAX;

	if ((high | low) >> HALF_BITS)
		return REPLACEMENT_CHARACTER;
	*at += SIZE;
	return 0x10000 + (high << HALF_BITS | low);
}

static char *put_utf8(char *out, uint32_t code)
{
	static const uint8_t leads[] = { 0, 0xc0, 0xe0, 0xf0 };
	int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);

	*out++ = (char)(leads[more] | code >> 6 * more);
	while (more--)
		*out++ = (char)(0x80 | (code >> 6 * more & 0x3f));
	return out;
}

size_t json_unescape(const char *text, size_t length, char *out)
{
	const char *end = text + length;
	char *to = out;

	for (const char *escape; (escape = memchr(text, '\\', (size_t)(end - text))); text = escape) {
		to = mempcpy(to, text, (size_t)(escape - text));
		to = put_utf8(to, take_escape(&escape));
	}
	return (size_t)((char *)mempcpy(to, text, (size_t)(end - text)) - out);
}

static char *put_escaped(char *out, uint32_t code)
{
	if (code >= ' ' && code != '"' && code != '\\')
		return put_utf8(out, code);

	const char *known = code ? strchr(escaped_bytes, (int)code) : NULL;
	char escape[sizeof "\\u0000"];
	int length = known ? snprintf(escape, sizeof escape, "\\%c", escape_letters[known - escaped_bytes])
			   : snprintf(escape, sizeof escape, "\\u%04x", code);

	return mempcpy(out, escape, (size_t)length);
}

size_t json_compact(const char *text, size_t length, char *out)
{
	char *to = out;
	bool in_string = false;

	for (const char *end = text + length; text < end;) {
		if (*text == '\\') {
			to = put_escaped(to, take_escape(&text));
			continue;
		}
		in_string ^= *text == '"';
		if (in_string || !is_space(*text))
			*to++ = *text;
		text++;
	}
	return (size_t)(to - out);
}
