/* The daemon's health and its queries' latest answers, in Prometheus's text format. */
#pragma once

#include <stdio.h>

#include "userspace/daemon/config.h"
#include "userspace/daemon/health.h"

#define EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* What one scrape leaves for the next. */
struct exposition;

struct exposition *exposition_open(struct error *error);
/* Takes NULL too. */
void exposition_close(struct exposition *exposition);

/* `now` is ns on any steady clock. The caller checks the file for errors. */
bool exposition_write(struct exposition *exposition, FILE *file, const struct health *health,
		      const struct config *config, int64_t now, struct error *error);
