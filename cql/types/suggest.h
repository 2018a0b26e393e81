/* Finds the valid name that a misspelt one most likely meant. */
#pragma once

#include <stddef.h>

/* Set `typed` and leave the rest zero; offer every valid name; read `best`. */
struct suggest {
	const char *typed;
	const char *best; /* NULL while nothing is close */
	size_t distance;
};

/* Ignores case. Of two names that are equally close, the first is kept. */
void suggest_offer(struct suggest *suggest, const char *name);
