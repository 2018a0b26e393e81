/* `pktql alerts`: reads the alerts' stored events, and prints them or delivers them. */
#pragma once

#include "userspace/engine/alert_events.h"
#include "userspace/export/backoff.h"
#include "userspace/export/http.h"
#include "userspace/output/output.h"

struct alerts_request {
	const char *state_dir;
	struct event_choice choice;
	bool follow; /* after the stored events, wait for new ones */
	struct cancel cancel;
	struct notices *notices;

	/* If a command or a webhook is given, the events are delivered to it. */
	const char *command;
	struct http *webhook;
	int64_t timeout;      /* of the command */
	const char *position; /* the position file, or NULL for the default */

	/* Otherwise they are printed. */
	FILE *file;
	const struct output_format *format;
	bool firing; /* print only the events that have not resolved */
};

/* Sets `lost` if some events are missing from the store. */
bool alerts_serve(const struct alerts_request *request, bool *lost, struct error *error);
