/* Reads the tables that a config names, on a thread of its own, while the counting goes on. */
#pragma once

#include <systemd/sd-event.h>

#include "userspace/daemon/tables/table_versions.h"

struct loading;

/* The tables in force must stay so until it is freed. `on_end` is called from the loop once it has ended. With
 * no `event` it reads them all at once. NULL on error. */
struct loading *loading_start(struct table_versions *table_versions, const char *config_path,
			      const struct config *config, sd_event *event, sd_event_io_handler_t on_end,
			      void *userdata, struct error *error);
/* Stops it, if it has not ended. Takes NULL too. */
void loading_free(struct loading *loading);

bool loading_has_ended(const struct loading *loading);
const struct config *loading_config(const struct loading *loading);
/* Once it has ended: makes the new versions the current ones, even those that failed. A
 * table that has not changed keeps its version. */
void loading_hand_over(struct loading *loading);
