/* What history_list.c, which goes through a store's names and alerts, needs of history.c. Its own calls are in
 * history.h. */
#pragma once

#include "userspace/store/read/gaps.h"
#include "userspace/store/read/history.h"

/* With no `database` it opens its own. */
struct history *history_open_selected(struct database *database, const char *state_dir,
				      struct definition_selector selector, const struct history_range *range,
				      struct error *error);
