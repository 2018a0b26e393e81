/* Prints the events of alerts that have different columns, in each output format.
 *
 * JSON gives each event its own columns, CSV has those of all the alerts, and a table puts them in one cell. A chart
 * shows how often each alert fired. */
#pragma once

#include "userspace/engine/alert_events.h"
#include "userspace/output/output.h"

struct alerts_view;

/* With `marks_active`, a table has a column that says which events are still firing. NULL on error. */
struct alerts_view *alerts_view_new(const struct output_format *format, FILE *file, bool marks_active,
				    struct notices *notices, struct error *error);
/* Tells it the columns of events to come, so that one header serves them all. */
bool alerts_view_expect(struct alerts_view *view, const struct heading *heading, struct error *error);
bool alerts_view_add(struct alerts_view *view, const struct event *event, bool active, struct error *error);
bool alerts_view_flush(struct alerts_view *view, struct error *error);
/* Frees it. Returns `good`, unless this fails; an error that is already set stays. */
bool alerts_view_close(struct alerts_view *view, bool good, struct error *error);
