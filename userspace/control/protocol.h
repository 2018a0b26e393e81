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

enum request_kind {
	REQUEST_STATUS,
	REQUEST_LIST,
	REQUEST_ADD,    /* name, text */
	REQUEST_REMOVE, /* name */
	REQUEST_RELOAD,
	REQUEST_SHOW,    /* name */
	REQUEST_TAIL,    /* name */
	REQUEST_MAPS,    /* name or none, per_cpu */
	REQUEST_QUERY,   /* text, previews: runs for as long as the client stays. A notice with "listening" says it is
			    counting. */
	REQUEST_STOP,    /* print what is pending, and end */
	REQUEST_SHARING, /* text: a heading and rows of one TEXT column, lines that say which tables it would share */
	REQUEST_RESCAN,  /* from the loader: the hooks have changed. Ends once they are being counted. */
	REQUEST_DEFINITION, /* name: one row of one TEXT column, the stream's CREATE statement; with none, all of them
			     */
	REQUEST_FEED, /* name, rows, last, and as text the time of the feed's first rows in ns, if it has had any. Ends
			 once the rows are taken, or with `last` worked out and committed: that slows a fast feed. */
	REQUEST_COLUMNS, /* name: the heading of that table of the config, and no rows */
	REQUEST_DELETE, /* name, and as text the absolute path of the state folder: deletes its history. ERROR_NO_DAEMON
			   if the daemon has another folder. */
};

/* Strings end with a NUL and hold no other; they are "" where absent. */
struct request {
	enum request_kind kind;
	const char *name, *text;
	bool per_cpu, previews;
	const uint8_t *rows; /* one block in the stream's declared columns; none if `size` is 0 */
	size_t size;
	bool last;
};
