/* Checks the syntax of one JSON object, and lists where its members are. It builds no tree and converts nothing, so a
 * value that nobody reads costs only the search for its end. Libraries that build one take many times as long.
 *
 * Beyond RFC 8259 it takes NaN, Infinity and -Infinity, as Python writes them; `1.`; and control characters in strings,
 * except line ends and NUL. */
#pragma once

#include "userspace/input/rows/records.h"

enum json_kind { JSON_NULL, JSON_WORD /* true, NaN */, JSON_NUMBER, JSON_STRING, JSON_ARRAY, JSON_OBJECT };

/* Some bytes of the object. Those of a string are without its quotes. */
struct json_span {
	uint32_t start, length;
};

struct json_member {
	struct json_span key; /* in an array, `start` is the index */
	struct json_span value;
	uint8_t kind;  /* enum json_kind */
	uint8_t depth; /* 0 for the object's own members */
	bool in_array, key_escaped, value_escaped;
};

enum json_outcome {
	JSON_GOOD,
	JSON_BAD_SYNTAX, /* also where the text ends within it */
	JSON_TOO_DEEP,
	JSON_TOO_LARGE, /* the list would pass its limit */
	JSON_NO_MEMORY,
};

/* Zeroed, it is ready. It can be used again and again, and must then be freed. */
struct json_object {
	bool lists_arrays;   /* the caller sets it, if it wants what is within them */
	size_t memory_limit; /* likewise: the bytes that the list may take */

	struct json_member *members; /* each before those within it */
	size_t count, capacity;
	size_t size;       /* of its text; after a failure, of that before the fault */
	bool has_breaks;   /* its text has line ends */
	const char *fault; /* what is wrong with its syntax */

	const char *start, *end;
	enum json_outcome outcome;
};

/* `start` is at a `{` in a text reader's text. A `{` at the start of a line is taken to begin the next row, as
 * indenting never puts an inner object there: the text then counts as ended. */
enum json_outcome json_object_scan(struct json_object *object, const char *start, const char *end);
void json_object_free(struct json_object *object);

/* Both take text that has been scanned, write no more than `length` bytes, and return how many they wrote. */

/* The UTF-8 of a string. Half of a surrogate pair becomes U+FFFD. */
size_t json_unescape(const char *text, size_t length, char *out);
/* An array or object with no space between its parts, and with only the escapes that JSON requires. */
size_t json_compact(const char *text, size_t length, char *out);
