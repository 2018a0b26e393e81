/* What clients and the daemon say to each other over the control socket.
 *
 * A client sends one request, and after REQUEST_QUERY perhaps REQUEST_STOP. The daemon answers with notices, at most
 * one heading and blocks under it, and last an outcome. */
#pragma once

#include "cql/types/error.h"

#include <stddef.h>

#define DEFAULT_RUNTIME_DIR "/run/pktql"

enum { REQUEST_ROWS_LIMIT = 256 << 10 /* bytes */ };
enum { LIST_COLUMNS = 6 }; /* in the answer to REQUEST_LIST. The last is the query's text. */

/* Each comment begins with the members of struct request that the kind uses. */
enum request_kind {
	REQUEST_STATUS,
	REQUEST_LIST,
	REQUEST_ADD,    /* name, text */
	REQUEST_REMOVE, /* name */
	REQUEST_RELOAD,
	REQUEST_SHOW, /* name */
	REQUEST_TAIL, /* name */
	REQUEST_MAPS, /* name or none, per_cpu */
	/* text, previews. Runs until the client stops it or hangs up. A notice with "listening" says it is counting. */
	REQUEST_QUERY,
	REQUEST_STOP, /* send the query's pending answers, and end it */
	/* text. The reply is one TEXT column: lines that say which kernel tables the query would share. */
	REQUEST_SHARING,
	REQUEST_RESCAN, /* from the loader: the hooks have changed. Ends once they are counting. */
	/* name or none. The reply is one TEXT value: that stream's CREATE statement, or all definitions. */
	REQUEST_DEFINITION,
	/* name, rows, last, and text. Once the feed has sent rows, the text is the time of the first in ns, a space,
	 * and packed_rows_signature in hex. Ends once the rows are accepted, which slows a fast feed; with `last`, once
	 * they are processed and committed. */
	REQUEST_FEED,
	REQUEST_COLUMNS, /* name. The reply is the heading of that table of the config, with no rows. */
	/* name, and as text the absolute path of the state folder. Deletes the name's history. ERROR_NO_DAEMON if the
	 * daemon has another state folder. */
	REQUEST_DELETE,
};

/* Strings end with a NUL and hold no other; they are "" where absent. */
struct request {
	enum request_kind kind;
	const char *name, *text;
	bool per_cpu, previews;
	const uint8_t
		*rows; /* in the stream's declared columns, as engine/packed_rows.h has them; none if `size` is 0 */
	size_t size;
	bool last;
};
