#include "userspace/whois/postal_address.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

enum { NAME_WORDS = 4 }; /* the most words in a street's name */

#define GAPS " ,."

/* Words for a street: those that follow its name, those that come before it, and those that are a suffix of it. */
static const char followers[] = "street st str road rd avenue ave boulevard blvd lane drive highway parkway prospekt";
static const char leaders[] =
	"rue avenue boulevard allée chemin via viale piazza calle avenida av rua ul ulica jl jalan";
static const char endings[] = "strasse straße str weg allee platz straat laan gatan vägen gade vej veien katu";

struct word {
	const char *start;
	size_t length; /* 0 at the end */
};

static struct word word_after(struct word word)
{
	const char *start = word.start + word.length + strspn(word.start + word.length, GAPS);

	return (struct word){ .start = start, .length = strcspn(start, GAPS) };
}

/* Such as 12, 12b or 12-14, but not 21st or 3Com. */
static bool is_number(struct word word)
{
	size_t figures = strspn(word.start, "0123456789-/");

	return isdigit((unsigned char)*word.start) && figures + 1 >= word.length;
}

/* With `tails`, a word that merely ends with one in the list counts too. */
static bool is_among(struct word word, const char *list, bool tails)
{
	for (struct word known = word_after((struct word){ .start = list, .length = 0 }); known.length;
	     known = word_after(known))
		if ((tails ? word.length >= known.length : word.length == known.length) &&
		    !strncasecmp(word.start + word.length - known.length, known.start, known.length))
			return true;
	return false;
}

/* 1 High Street; 1 rue Haute; Via Alta 1; High Street 1; Hochstrasse 1. */
static bool starts_street(struct word word)
{
	struct word next = word_after(word);
	bool numbered = is_number(word), led = is_among(word, leaders, false);

	if (numbered ? is_among(next, leaders, false)
		     : (is_number(next) && is_among(word, endings, true)) ||
			       (is_number(word_after(next)) && is_among(next, followers, false)))
		return true;
	for (int i = 0; (numbered || led) && i < NAME_WORDS; i++) {
		next = word_after(next);
		if (numbered ? is_among(next, followers, false) : is_number(next))
			return true;
	}
	return false;
}

const char *whois_postal_address_find(const char *text)
{
	if (!strpbrk(text, "0123456789"))
		return NULL;
	for (struct word word = word_after((struct word){ .start = text, .length = 0 }); word.length;
	     word = word_after(word))
		if (starts_street(word))
			return word.start;
	return NULL;
}
