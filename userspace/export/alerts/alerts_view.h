/* Prints the events of several alerts, whose columns differ, in any output format.
 *
 * JSON gives each event its own columns, CSV has the columns of all the alerts, and a table puts an event's columns in
 * one cell. A chart shows how often each alert fired. */
#pragma once

#include "userspace/engine/alert_events.h"
#include "userspace/output/output.h"

struct alerts_view;

/* With `marks_active`, a table has a column that says which events are still firing. NULL on error. */
struct alerts_view *alerts_view_new(const struct output_format *format, FILE *file, bool marks_active,
				    struct notices *notices, struct error *error);
/* Announces the columns of events to come, so that one CSV header can cover them all. */
bool alerts_view_expect(struct alerts_view *view, const struct heading *heading, struct error *error);
bool alerts_view_add(struct alerts_view *view, const struct event *event, bool active, struct error *error);
bool alerts_view_flush(struct alerts_view *view, struct error *error);
/* Finishes the output and frees the view. Returns `good`, or false if finishing fails. If `good` is false, `error` is
 * left as it is. */
bool alerts_view_close(struct alerts_view *view, bool good, struct error *error);
