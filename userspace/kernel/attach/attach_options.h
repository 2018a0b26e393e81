/* How an interface is to be watched: what --mode, -Q, --promisc and --mirror say. */
#pragma once

#include <stdbool.h>

struct attach_options {
	enum attach_mode { ATTACH_AUTO, ATTACH_XDP, ATTACH_TC } mode; /* for ingress; auto is tc */
	bool in, out, promiscuous;
	/* The port only receives copies, so count ingress in XDP, promiscuously, and then discard the frames. */
	bool mirror;
};
