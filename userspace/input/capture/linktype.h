/* The link type numbers of capture files: which can be parsed, and what the others are called. */
#pragma once

#include "bpf/packet.h"
#include "cql/types/error.h"

bool linktype_supported(uint16_t number, enum link *link);
/* Says, by name, that it is not. */
void linktype_refuse(uint16_t number, struct error *error);
