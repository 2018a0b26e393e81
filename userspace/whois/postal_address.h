/* Finds a street address in free text. */
#pragma once

/* Where the first one starts, or NULL. It is known by a house number beside a word for a street. */
const char *whois_postal_address_find(const char *text);
