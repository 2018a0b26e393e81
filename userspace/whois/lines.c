#include "userspace/whois/lines.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "userspace/output/safe_text.h"

enum { TAB_WIDTH = 8, KEYWORD_LIMIT = 60 };

static bool always(struct wait_policy *wait_policy)
{
	(void)wait_policy;
	return true;
}

bool whois_lines_open(struct whois_lines *lines, const char *path, struct error *error)
{
	lines->wait_policy.lasts = always;
	lines->number = 0;
	lines->ended = false;
	lines->legacy = iconv_open("UTF-8", "CP1252");
	if (lines->legacy == (iconv_t)-1)
		return error_system(error, errno, "cannot read Latin-1");
	if (!text_reader_open(&lines->input, path, &lines->wait_policy, error)) {
		iconv_close(lines->legacy);
		return false;
	}
	return true;
}

void whois_lines_close(struct whois_lines *lines)
{
	text_reader_close(&lines->input);
	iconv_close(lines->legacy);
}

static bool is_utf8(const char *text, size_t length)
{
	for (size_t at = 0; at < length;) {
		struct text_character character = text_next(text + at, length - at);

		if (character.code == TEXT_INVALID)
			return false;
		at += character.size;
	}
	return true;
}

/* The length in bytes of a no-break space, a zero-width space or a byte-order mark; or else 0. Text picks these up from
 * a browser, or when files are concatenated. */
static size_t wide_blank(const char *text, size_t left)
{
	if (left >= 2 && !memcmp(text, "\xc2\xa0", 2))
		return 2;
	return left >= 3 && (!memcmp(text, "\xe2\x80\x8b", 3) || !memcmp(text, "\xef\xbb\xbf", 3)) ? 3 : 0;
}

/* Copies a line to `text` with its white space normalised, and measures its indent. `from` may be `text` itself.
 * Returns whether it is all ASCII. */
static bool normalize_blanks(struct whois_lines *lines, const char *from, size_t length)
{
	char *to = lines->text;
	bool ascii = true, gap = false;
	size_t indent = 0;

	for (size_t at = 0, size; at < length; at++) {
		uint8_t byte = from[at];

		if (byte >= 0x80 && (size = wide_blank(from + at, length - at))) {
			at += size - 1;
			if (size == 3)
				continue;
			byte = ' ';
		}
		if (byte > ' ' || byte == '\033') {
			if (gap)
				*to++ = ' ';
			*to++ = (char)byte;
			ascii &= byte < 0x80;
			gap = false;
		} else if (to == lines->text) {
			indent += byte == '\t' ? TAB_WIDTH - indent % TAB_WIDTH : 1;
		} else {
			gap = true;
		}
	}
	*to = '\0';
	lines->indent = indent;
	return ascii;
}

/* RIPE and LACNIC send Latin-1 and the others UTF-8. One dump can hold both, so this is decided for each line. */
static void take(struct whois_lines *lines, const char *from, size_t length)
{
	if (normalize_blanks(lines, from, length) || is_utf8(from, length))
		return;

	char *to = lines->text;
	size_t room = sizeof lines->text - 1;

	while (iconv(lines->legacy, (char **)&from, &length, &to, &room) == (size_t)-1 && length) {
		from++; /* one of the five bytes that CP1252 does not define */
		length--;
	}
	normalize_blanks(lines, lines->text, to - lines->text);
}

static void set_pair(struct whois_lines *lines, const char *keyword, size_t length, const char *value)
{
	while (length && (keyword[length - 1] == ' ' || keyword[length - 1] == '.'))
		length--;
	if (!length || length > KEYWORD_LIMIT)
		return;
	*(char *)mempcpy(lines->keyword, keyword, length) = '\0';
	lines->value = value + (*value == ' ');
}

/* RWhois writes `class:attribute:value`, perhaps with `;I` after the attribute. Returns the attribute's length, or 0.
 * Pass `spaced` only if the class is certain, or `descr:Our office: Oslo` would be taken for such a line. */
static size_t attribute_length(const char *text, bool spaced)
{
	size_t length = 0;

	while (isalnum((unsigned char)text[length]) || text[length] == '-' || text[length] == '_' ||
	       (spaced && text[length] == ' '))
		length++;

	const char *colon = text + length + (text[length] == ';' && text[length + 1] ? 2 : 0);

	if (*colon != ':' || !isalpha((unsigned char)*text) || !strncmp(colon, "://", 3))
		return 0;
	return strspn(text, "0123456789abcdefABCDEF") == length ? 0 : length;
}

static void split(struct whois_lines *lines)
{
	const char *text = lines->text, *end;

	lines->keyword[0] = '\0';
	lines->value = text;
	if (islower((unsigned char)text[0]) && !strncmp(text + 1, ". [", 3))
		text += 3; /* JPNIC puts a letter before each field */
	if (text[0] == '[' && text[1] != ' ' && (end = strchr(text, ']'))) {
		set_pair(lines, text, end + 1 - text, end + 1);
		return;
	}
	end = strchr(text, ':');
	if (!end || !strncmp(end, "://", 3) || (!isalpha((unsigned char)*text) && (uint8_t)*text < 0x80))
		return;

	/* A colon inside a word, after a host's name, is part of an IPv6 address or a time. */
	if (end[1] && end[1] != ' ' && isxdigit((unsigned char)end[-1]) && memchr(text, ' ', end - text) &&
	    memchr(text, '.', end - text))
		return;

	size_t attribute = attribute_length(end + 1, !strncmp(text, "network:", strlen("network:")));

	set_pair(lines, text, end - text + (attribute ? attribute + 1 : 0),
		 (attribute ? strchr(end + 1, ':') : end) + 1);
}

/* A line ends with LF after any number of CRs, or else with one CR. */
static bool pass_line_end(struct text_reader *input, struct error *error)
{
	for (size_t count = 0;;) {
		while (input->next[count] == '\r' && count < TAB_WIDTH)
			count++;
		if (count < text_reader_left(input) || input->ended) {
			bool fed = count < text_reader_left(input) && input->next[count] == '\n';

			input->next += fed ? count + 1 : MIN(count, 1);
			return true;
		}
		if (!text_reader_more(input, error))
			return false;
	}
}

static size_t line_length(const char *text)
{
	size_t length = 0;

	while ((uint8_t)text[length] > '\r' || (text[length] && text[length] != '\n' && text[length] != '\r'))
		length++;
	return length;
}

bool whois_lines_next(struct whois_lines *lines, struct error *error)
{
	struct text_reader *input = &lines->input;
	size_t length;

	while ((length = line_length(input->next)) == text_reader_left(input) && length <= WHOIS_LINE_LIMIT &&
	       !input->ended)
		if (!text_reader_more(input, error))
			return false;
	lines->ended = !text_reader_left(input);
	lines->number++;
	if (!input->next[length])
		return error_set(error, ERROR_RUNTIME, "%s is not WHOIS text: line %ju holds a zero byte",
				 input->bytes.name, (uintmax_t)lines->number);
	if (length > WHOIS_LINE_LIMIT)
		for (length = WHOIS_LINE_LIMIT; length && (input->next[length] & 0xc0) == 0x80;)
			length--;
	take(lines, input->next, length);
	split(lines);
	input->next += length;
	return text_reader_skip_line(input, error) && pass_line_end(input, error);
}
