/* Serves /metrics for Prometheus, on the event loop. */
#pragma once

#include <systemd/sd-event.h>

#include "userspace/daemon/config.h"
#include "userspace/daemon/health.h"

struct metrics_source {
	/* It lasts until the event loop goes on. */
	const struct health *(*health)(struct metrics_source *source);
};

struct metrics;

/* `address` is ADDR:PORT or [ADDR]:PORT, with numbers or `localhost`. The config's limits are read at each scrape. */
struct metrics *metrics_open(sd_event *event, const char *address, const struct config *config,
			     struct metrics_source *source, struct error *error);
/* Takes NULL too. */
void metrics_close(struct metrics *metrics);
