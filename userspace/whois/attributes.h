/* Reads WHOIS text as attributes. An attribute is a keyword and its whole value, which may span several lines. */
#pragma once

#include "userspace/whois/record_builder.h"

/* Passes a whole file to the record builder; `-` is stdin. After a failure, the unfinished record is dropped. */
bool whois_attributes_read(struct whois_record_builder *builder, const char *path, struct error *error);
