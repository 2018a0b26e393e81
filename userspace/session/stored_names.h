/* The names in the daemon's store that a query can use: stored answers, and registered definitions. The store is read
 * directly, so the daemon need not be running. */
#pragma once

#include "userspace/engine/history_source.h"
#include "userspace/session/parsed_text.h"

struct stored_name {
	char *name, *text;
	bool registered;
	bool looked_up;
	struct parsed_text parsed;      /* once it is looked up */
	bool included;                  /* it is a definition, and the query is compiled with it */
	struct history_source *history; /* its answers, if the query reads them */
};

/* Set the first two, and leave the rest zero. */
struct stored_names {
	const char *state_dir;
	bool live_synopses; /* a synopsis is computed from its stream, not read from its history */

	bool listed;
	struct error list_error; /* why the store could not be listed, if its kind is set */
	struct stored_name *items;
	size_t count;
	size_t history_count; /* of the items with a `history` */
};

/* NULL if the store has no such name, or cannot be read. */
struct stored_name *stored_names_find(struct stored_names *stored, const char *name);
/* Opens the name's answers, includes its definition, or both for a synopsis. A removed view gets neither. */
bool stored_names_use(struct stored_names *stored, struct stored_name *entry, struct error *error);
/* Undoes the opening of its answers. No plan may be reading them. */
void stored_names_close_history(struct stored_names *stored, struct stored_name *entry);
/* The included definitions as one text, for free(). */
char *stored_names_definitions(const struct stored_names *stored, struct error *error);
/* Appends to the error's message the names that have answers. */
void stored_names_suggest(struct stored_names *stored, struct error *error);
void stored_names_free(struct stored_names *stored);
