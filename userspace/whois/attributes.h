/* Reads WHOIS text as attributes: keywords with their whole values, whichever way these are laid out over lines. */
#pragma once

#include "userspace/whois/record_builder.h"

/* Gives all of a file to the record builder; `-` is stdin. After a failure, the record that it was in is left out. */
bool whois_attributes_read(struct whois_record_builder *record_builder, const char *path, struct error *error);
