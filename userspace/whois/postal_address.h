/* Finds a street address in free text. */
#pragma once

/* The start of the first address, or NULL. An address is recognised by a house number near a word such as "street". */
const char *whois_postal_address_find(const char *text);
