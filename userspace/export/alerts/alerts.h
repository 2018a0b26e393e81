/* Goes through the alerts' stored events, and prints them or delivers them. */
#pragma once

#include "userspace/engine/alert_events.h"
#include "userspace/export/backoff.h"
#include "userspace/export/http.h"
#include "userspace/output/output.h"

struct alerts_request {
	const char *state_dir;
	struct event_choice choice;
	bool follow; /* then wait for new events */
	struct cancel cancel;
	struct notices *notices;

	/* With a command or a webhook, they are delivered. */
	const char *command;
	struct http *webhook;
	int64_t timeout;      /* of the command */
	const char *position; /* or NULL for the usual file */

	/* Otherwise they are printed. */
	FILE *file;
	const struct output_format *format;
	bool firing; /* only those that have not resolved */
};

/* `lost` is set to whether the store lacks some of them. */
bool alerts_serve(const struct alerts_request *request, bool *lost, struct error *error);
