/* Parses ranges of addresses or AS numbers as registries write them, and splits them into pieces. A piece is one
 * prefix, or one AS number. */
#pragma once

#include "cql/types/value.h"

typedef unsigned __int128 whois_number;

enum whois_family { WHOIS_AS, WHOIS_IPV4, WHOIS_IPV6 };
enum { WHOIS_AS_RUN_LIMIT = 4096 };

struct whois_range {
	whois_number first, last;
	enum whois_family family;
};

/* `192.0.2.0 - 192.0.2.99`, `192.0.2.0/24`, `192.0.2/24` or one address; a remark in brackets may follow. */
bool whois_range_of_addresses(const char *text, struct whois_range *range);
/* `AS64496`, `64496`, `1.10` or `64496 - 64511`. */
bool whois_range_of_numbers(const char *text, struct whois_range *range);
/* Moves the first piece out of `rest`: the largest prefix at its start, or one AS number. Returns whether any is
 * left. */
bool whois_range_split(struct whois_range *rest, struct whois_range *piece);
/* A piece as a value: a PREFIX, or an INT. */
struct value whois_range_value(const struct whois_range *piece);
/* The smallest piece that holds both a piece and a number outside it. */
struct whois_range whois_range_widen(const struct whois_range *piece, whois_number other);
