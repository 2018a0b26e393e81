#include "cql/syntax/lexer.h"

#include "cql/types/time_parse.h"

#include <ctype.h>
#include <string.h>

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdefABCDEF"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

enum {
	EXCERPT_LIMIT = 60,
	/* No address is this long. The bound keeps the search for a colon from making `a.a.a...` quadratic. */
	ADDRESS_REACH = 64,
	TIME_REACH = 64, /* nor is any time this long */
	NOT_UTF8 = -1,
};

struct lexer {
	struct arena *arena;
	const char *text; /* ends at its only NUL */
	const char *at;   /* the start of the token being read */
};

/* Longer symbols come first: `<<=` before `<<`. */
static const struct symbol {
	const char *typed;
	const char *meaning; /* if another spelling is the usual one */
	const char *problem; /* the message, if it is only valid in other languages */
} symbols[] = {
	{ .typed = "<<=" },
	{ .typed = "<<" },
	{ .typed = ">>" },
	{ .typed = "<=" },
	{ .typed = ">=" },
	{ .typed = "!=" },
	{ .typed = "<>", .meaning = "!=" },
	{ .typed = "==", .meaning = "=" },
	{ .typed = "&&", .problem = "'&&' is not an operator; did you mean AND?" },
	{ .typed = "||", .problem = "'||' is not an operator; did you mean OR?" },
	{ .typed = "!", .problem = "'!' is not an operator; did you mean NOT?" },
};

static const char lone_symbols[] = "()[],;.+-*/%&|^~<>=";

const char *lexer_excerpt(struct arena *arena, const char *text, size_t length)
{
	size_t kept = 0;

	while (kept < length && kept < EXCERPT_LIMIT && text[kept] != '\n' && text[kept] != '\r')
		kept++;
	while (kept && kept < length && (text[kept] & 0xc0) == 0x80)
		kept--;
	return arena_format(arena, "%.*s%s", (int)kept, text, kept < length ? "..." : "");
}

static const char *excerpt(const struct lexer *lexer, size_t length)
{
	return lexer_excerpt(lexer->arena, lexer->at, length);
}

static struct token make(const struct lexer *lexer, enum token_kind kind, size_t length, const char *text)
{
	return (struct token){ .kind = kind,
			       .span = { .start = (uint32_t)(lexer->at - lexer->text), .length = (uint32_t)length },
			       .text = text };
}

static struct token as_typed(const struct lexer *lexer, enum token_kind kind, size_t length, struct value value)
{
	struct token token = make(lexer, kind, length, arena_text(lexer->arena, lexer->at, length));

	token.value = value;
	return token;
}

#define invalid(lexer, length, ...) make(lexer, TOKEN_INVALID, length, arena_format((lexer)->arena, __VA_ARGS__))

static bool is_digit(char c)
{
	return c >= '0' && c <= '9';
}

/* The character at `at`, or NOT_UTF8 with a size of 1. */
static int32_t decode(const char *at, size_t *size)
{
	static const int32_t least[] = { [2] = 0x80, [3] = 0x800, [4] = 0x10000 };
	unsigned char lead = (unsigned char)*at;
	size_t count = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
	int32_t code = lead & 0xff >> (count + 1);

	*size = 1;
	if (lead < 0x80)
		return lead;
	if (lead < 0xc0 || lead > 0xf4)
		return NOT_UTF8;
	for (size_t i = 1; i < count; i++) {
		if ((at[i] & 0xc0) != 0x80)
			return NOT_UTF8;
		code = code << 6 | (at[i] & 0x3f);
	}
	if (code < least[count] || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff))
		return NOT_UTF8;
	*size = count;
	return code;
}

/* A name may have any non-ASCII character, except the blanks, quotes, dashes and signs that word processors put in. */
static bool is_name_character(int32_t code)
{
	if (code < 0x80)
		return code > 0 && (isalnum(code) || code == '_');
	if (code < 0xc0)
		return code == L'µ';
	return code != L'×' && code != L'÷' && !(code >= 0x2000 && code < 0x3004) && code != 0xfeff;
}

/* The length of the run of name characters and `others` at `at`. It stops counting at `limit`. */
static size_t run_length(const char *at, const char *others, size_t limit)
{
	size_t length = 0, size;

	while (length < limit && at[length] &&
	       (is_name_character(decode(at + length, &size)) || strchr(others, at[length])))
		length += size;
	return length;
}

static size_t count_of(char wanted, const char *text, size_t length)
{
	size_t count = 0;

	for (size_t i = 0; i < length; i++)
		count += text[i] == wanted;
	return count;
}

/* In `shape`, 9 stands for any digit. */
static bool starts_like(const char *text, const char *shape)
{
	for (; *shape; shape++, text++)
		if (*shape == '9' ? !is_digit(*text) : *text != *shape)
			return false;
	return true;
}

/* Stops at a comment that has no end. */
static void skip_blanks_and_comments(struct lexer *lexer)
{
	for (;;) {
		lexer->at += strspn(lexer->at, " \t\n\r\f\v");
		if (starts_like(lexer->at, "--")) {
			lexer->at += strcspn(lexer->at, "\r\n");
			continue;
		}

		const char *end = starts_like(lexer->at, "/*") ? strstr(lexer->at + 2, "*/") : NULL;

		if (!end)
			return;
		lexer->at = end + 2;
	}
}

/* Within quotes, the quote itself is written twice. */
static struct token scan_quoted(const struct lexer *lexer)
{
	char quote = *lexer->at;
	const char *close = strchr(lexer->at + 1, quote);

	while (close && close[1] == quote)
		close = strchr(close + 2, quote);
	if (!close)
		return invalid(lexer, 1, "this %s has no closing %c", quote == '\'' ? "text" : "name", quote);

	size_t length = (size_t)(close + 1 - lexer->at), kept = 0;
	char *text = arena_allocate(lexer->arena, length);

	for (const char *from = lexer->at + 1; from < close; from += *from == quote ? 2 : 1)
		text[kept++] = *from;
	if (quote != '\'')
		return kept ? make(lexer, TOKEN_NAME, length, text)
			    : invalid(lexer, length, "a name cannot be empty; text goes in single quotes");

	struct token token = make(lexer, TOKEN_TEXT, length, text);

	token.value = value_text(text, kept);
	return token;
}

/* An IP address, with the prefix length that directly follows it. */
static struct token finish_address(const struct lexer *lexer, size_t length, struct value address)
{
	if (!starts_like(lexer->at + length, "/9"))
		return as_typed(lexer, TOKEN_ADDRESS, length, address);

	struct value prefix;

	length += 1 + run_length(lexer->at + length + 1, ".", SIZE_MAX);
	if (!value_parse(TYPE_PREFIX, lexer->at, length, &prefix))
		return invalid(lexer, length, "'%s' is not a prefix: the length must be from 0 to %d",
			       excerpt(lexer, length), address.bits);
	return as_typed(lexer, TOKEN_ADDRESS, length, prefix);
}

static struct token scan_ipv4(const struct lexer *lexer, size_t length)
{
	struct value address;

	if (!value_parse(TYPE_IP, lexer->at, length, &address))
		return invalid(lexer, length,
			       "'%s' is not an IPv4 address, which is four numbers from 0 to 255 without leading zeros",
			       excerpt(lexer, length));
	return finish_address(lexer, length, address);
}

/* Only addresses have colons, so whatever else has one is wrong. */
static struct token scan_with_colons(const struct lexer *lexer, size_t length)
{
	const char *at = lexer->at, *gap = memmem(at, length, "::", 2);
	size_t colons = count_of(':', at, length);
	struct value address;

	if (value_parse(TYPE_MAC, at, length, &address))
		return as_typed(lexer, TOKEN_ADDRESS, length, address);
	if (value_parse(TYPE_IP, at, length, &address))
		return finish_address(lexer, length, address);
	if (gap && type_named(gap + 2, (size_t)(at + length - gap - 2)) != TYPE_NULL)
		return invalid(lexer, length, "'::' does not convert; write CAST(value AS type)");
	if (colons <= 2 && (starts_like(at, "9:99") || starts_like(at, "99:99")))
		return invalid(lexer, length, "a time goes in single quotes: '%s'", excerpt(lexer, length));
	if (colons == 1 && is_digit(*at) && count_of('.', at, length) == 3)
		return invalid(lexer, length, "'%s' is not an address; compare the port separately",
			       excerpt(lexer, length));
	if (!gap && colons >= 3 && colons <= 6 && length <= 3 * colons + 2)
		return invalid(lexer, length, "'%s' is not a MAC address, which is six pairs of hexadecimal digits",
			       excerpt(lexer, length));
	if (colons > 1)
		return invalid(lexer, length, "'%s' is not an IPv6 address", excerpt(lexer, length));

	struct lexer colon = { .arena = lexer->arena, .text = lexer->text, .at = strchr(at, ':') };

	return invalid(&colon, 1, "unexpected character ':'");
}

static struct token scan_integer(const struct lexer *lexer, size_t length)
{
	const char *negated = arena_format(lexer->arena, "-%.*s", (int)length, lexer->at);
	struct value value;

	if (!value_parse(TYPE_INT, lexer->at, length, &value) && !value_parse(TYPE_INT, negated, length + 1, &value))
		return invalid(lexer, length, "%s is out of range for INT, which has 64 bits", excerpt(lexer, length));
	return as_typed(lexer, TOKEN_NUMBER, length, value);
}

/* The length of digits[.digits][e[sign]digits]. */
static size_t decimal_length(const char *text)
{
	const char *at = text + strspn(text, DIGITS);

	if (*at == '.')
		at += 1 + strspn(at + 1, DIGITS);
	if (*at == 'e' || *at == 'E') {
		const char *exponent = at + 1 + (at[1] == '+' || at[1] == '-');

		if (is_digit(*exponent))
			at = exponent + strspn(exponent, DIGITS);
	}
	return (size_t)(at - text);
}

static struct token scan_duration(const struct lexer *lexer, size_t number_length, size_t length)
{
	const char *unit = lexer->at + number_length;
	size_t unit_length = length - number_length;
	int64_t duration;

	if (duration_parse(lexer->at, length, &duration))
		return as_typed(lexer, TOKEN_DURATION, length, value_integer(TYPE_INT, duration));
	if (duration_is_ambiguous(unit, unit_length))
		return invalid(lexer, length, DURATION_AMBIGUITY "%s", unit_length == 1 ? "; a million is 1e6" : "");
	if (duration_unit(unit, unit_length))
		return invalid(lexer, length,
			       "'%s' is not a duration: it must be plain digits that come to whole nanoseconds, under "
			       "292 years",
			       excerpt(lexer, length));
	return invalid(lexer, length, "'%s' is not a number, nor a duration in ns, us, ms, s, m, h, d or w",
		       excerpt(lexer, length));
}

/* Whatever starts with a digit, and has no colon. */
static struct token scan_number(const struct lexer *lexer)
{
	const char *at = lexer->at;
	bool hexadecimal = (starts_like(at, "0x") || starts_like(at, "0X")) && isxdigit((unsigned char)at[2]);
	size_t number_length = hexadecimal ? 2 + strspn(at + 2, HEX_DIGITS) : decimal_length(at);
	size_t length = number_length + run_length(at + number_length, ".", SIZE_MAX);
	struct value value;

	/* As a subtraction this would be valid, and quietly wrong. */
	if (starts_like(at, "9999-99-99") && !is_digit(at[10]))
		return invalid(lexer, 10, "a date goes in single quotes: '%.10s'", at);
	if (at[number_length] == '.' && !hexadecimal)
		return scan_ipv4(lexer, length);
	if (length > number_length)
		return scan_duration(lexer, number_length, length);
	if (hexadecimal || strspn(at, DIGITS) == length)
		return scan_integer(lexer, length);
	if (!value_parse(TYPE_FLOAT, at, length, &value))
		return invalid(lexer, length, "%s is out of range for FLOAT", excerpt(lexer, length));
	return as_typed(lexer, TOKEN_NUMBER, length, value);
}

static struct token scan_stray(const struct lexer *lexer)
{
	size_t size;
	int32_t code = decode(lexer->at, &size);

	if (code == NOT_UTF8)
		return invalid(lexer, 1, "byte 0x%02x is not valid UTF-8", (unsigned char)*lexer->at);
	if (code >= L'‘' && code <= L'‟')
		return invalid(lexer, size,
			       "this is a curly quote; type a straight ' around text, or \" around a name");
	if (code == 0xa0)
		return invalid(lexer, size, "this is a no-break space (U+00A0); type an ordinary one");
	if (code < 0x80 && isgraph(code))
		return invalid(lexer, size, "unexpected character '%c'", code);
	return invalid(lexer, size, "unexpected character U+%04X", (unsigned)code);
}

static struct token scan_symbol(const struct lexer *lexer)
{
	for (const struct symbol *symbol = symbols; symbol < symbols + LENGTH(symbols); symbol++) {
		size_t length = strlen(symbol->typed);

		if (!starts_like(lexer->at, symbol->typed))
			continue;
		if (symbol->problem)
			return make(lexer, TOKEN_INVALID, length, symbol->problem);
		return make(lexer, TOKEN_SYMBOL, length, symbol->meaning ? symbol->meaning : symbol->typed);
	}
	return strchr(lone_symbols, *lexer->at) ? as_typed(lexer, TOKEN_SYMBOL, 1, (struct value){ 0 })
						: scan_stray(lexer);
}

static struct token scan_token(const struct lexer *lexer)
{
	const char *at = lexer->at;

	if (starts_like(at, "/*"))
		return invalid(lexer, 2, "this comment has no closing */");
	if (strchr("'\"`", *at))
		return scan_quoted(lexer);
	if (memchr(at, ':', run_length(at, ":.", ADDRESS_REACH)))
		return scan_with_colons(lexer, run_length(at, ":.", SIZE_MAX));
	if (is_digit(*at) || starts_like(at, ".9"))
		return scan_number(lexer);

	size_t length = run_length(at, "", SIZE_MAX);

	return length ? as_typed(lexer, TOKEN_WORD, length, (struct value){ 0 }) : scan_symbol(lexer);
}

static bool is_word(const struct token *token, const char *word)
{
	return token->kind == TOKEN_WORD && !strcasecmp(token->text, word);
}

/* Whether the tokens so far end with `[SINCE`, `[FROM` or a TO that follows a value. */
static bool awaits_time(const struct token *tokens, size_t count)
{
	if (count < 2)
		return false;

	const struct token *word = &tokens[count - 1], *before = word - 1;

	if (before->kind == TOKEN_SYMBOL && *before->text == '[')
		return is_word(word, "SINCE") || is_word(word, "FROM");
	return is_word(word, "TO") && before->value.type != TYPE_NULL;
}

/* The length of the unquoted time from `at` to a TO or `]`, or 0. Digits and colons that are not a valid time count
 * too, so that the message is about the time and not about missing quotes. */
static size_t bare_time_length(const char *at)
{
	size_t reach = run_length(at, ":.+- \t\r\n", TIME_REACH), length = 0;
	int64_t moment;

	while (length < reach && !(isspace((unsigned char)at[length]) && !strncasecmp(at + length + 1, "TO", 2) &&
				   !isalpha((unsigned char)at[length + 3])))
		length++;
	if (length == reach && at[length] != ']')
		return 0;
	while (length && isspace((unsigned char)at[length - 1]))
		length--;
	if (is_digit(*at) && strspn(at, DIGITS ":.+- TZ") >= length)
		return length;
	return length && time_parse(at, length, 0, &moment) ? length : 0;
}

static struct token scan_time(const struct lexer *lexer)
{
	size_t length = bare_time_length(lexer->at);

	if (!length)
		return scan_token(lexer);

	struct token token = as_typed(lexer, TOKEN_TEXT, length, (struct value){ 0 });

	token.value = value_text(token.text, length);
	return token;
}

const struct token *lexer_scan(struct arena *arena, const char *text, size_t length)
{
	struct lexer lexer = { .arena = arena, .text = arena_text(arena, text, length) };
	/* TOKEN_END's span is just after the last token, so that a caret shows where something is missing. */
	struct token *tokens = NULL, last = { .kind = TOKEN_END };
	size_t count = 0, before_nul = strlen(lexer.text);

	lexer.at = lexer.text;
	if (before_nul < length) {
		lexer.at += before_nul;
		last = invalid(&lexer, 1, "the query has a NUL byte; it must be text in UTF-8");
		arena_append(arena, tokens, count, last);
	} else if (starts_like(lexer.at, BYTE_ORDER_MARK)) {
		lexer.at += strlen(BYTE_ORDER_MARK);
	}
	for (skip_blanks_and_comments(&lexer); *lexer.at && last.kind != TOKEN_INVALID;
	     skip_blanks_and_comments(&lexer)) {
		last = awaits_time(tokens, count) ? scan_time(&lexer) : scan_token(&lexer);
		arena_append(arena, tokens, count, last);
		lexer.at += last.span.length;
	}
	for (int i = 0; i <= LEXER_LOOKAHEAD; i++)
		arena_append(arena, tokens, count,
			     (struct token){ .kind = TOKEN_END,
					     .span = { .start = last.span.start + last.span.length, .length = 0 },
					     .text = "" });
	return tokens;
}
