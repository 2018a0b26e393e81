/* The error value that library code returns and a command prints once. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Each kind is also the exit status that it causes. */
enum error_kind {
	ERROR_NONE = 0,
	ERROR_RUNTIME = 1,
	ERROR_USAGE = 2,
	ERROR_UNAVAILABLE = 3, /* a privilege or kernel feature is missing */
	ERROR_NO_DAEMON = 4,
	ERROR_INCOMPLETE = 5,
};

/* A range of the query's text, in bytes. */
struct span {
	uint32_t start, length;
};

struct error {
	enum error_kind kind;
	bool located;       /* `span` says where in the query the error is */
	bool starved;       /* the system ran out of memory; the input and the memory budget are not at fault */
	bool store_damaged; /* the store is damaged; the daemon will salvage it, so a reader may wait and retry */
	struct span span;
	char message[1024]; /* one line, with no full stop; may quote raw input, so escape it for a terminal */
};

/* All return false, so that a failing function can end with `return error_set(...)`. */
__attribute__((format(printf, 3, 4))) bool error_set(struct error *error, enum error_kind kind, const char *format,
						     ...);
/* An error in the query's text, at `span`. */
__attribute__((format(printf, 3, 4))) bool error_at(struct error *error, struct span span, const char *format, ...);
/* Appends ": " and strerror(code). */
__attribute__((format(printf, 3, 4))) bool error_system(struct error *error, int code, const char *format, ...);
bool error_no_memory(struct error *error);

/* Where library code sends warnings for the user that do not stop the work. */
struct notices {
	void (*say)(struct notices *notices, const char *message);
};

__attribute__((format(printf, 2, 3))) void notices_say(struct notices *notices, const char *format, ...);
