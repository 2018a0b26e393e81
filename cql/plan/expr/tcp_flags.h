/* The names of TCP's flags as bits. Alone `syn` is a condition; beside tcp_flags it is its bit, as in tcpdump. */
#pragma once

#include "cql/plan/resolve/bind.h"

/* Whether it is tcp_flags, or is made from it bit by bit. */
bool tcp_flags_are(const struct expr *expr);
/* Whether it is a flag's name, or such names and whole numbers under bit operators, + and -. */
bool tcp_flags_is_mask(const struct scope *scope, const struct ast *ast);
/* The number that such a mask stands for. */
const struct expr *tcp_flags_bind_mask(const struct scope *scope, const struct ast *ast);

/* For a message, after the mask that follows an &. */
#define TCP_FLAGS_DISJOINT                                                                                             \
	"has no bit in common with what is before it; for both flags write syn AND ack, or the mask syn|ack"
