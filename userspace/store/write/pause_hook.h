/* Lets long work on the store make way for a commit. */
#pragma once

#include "cql/types/error.h"

/* Taken every few milliseconds, with no transaction open. It may commit. False gives up the work. */
struct pause {
	bool (*take)(struct pause *pause, struct error *error);
};

/* Takes NULL too. */
static inline bool pause_take(struct pause *pause, struct error *error)
{
	return !pause || pause->take(pause, error);
}
