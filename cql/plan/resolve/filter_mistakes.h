/* Refuses habits from tcpdump and Wireshark that are valid here, but would silently mean something else. */
#pragma once

#include "cql/plan/resolve/bind.h"

/* For the operands of one call, as typed and as bound. Protocols' names among them are still numbers. */
void filter_mistakes_refuse(const struct scope *scope, const struct function *function, struct ast *const *typed,
			    const struct exprs *operands);
