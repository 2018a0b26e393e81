/* What the daemon asks of the pipeline of an alert, between two ticks. */
#pragma once

#include "cql/exec/executor.h"
#include "cql/exec/sink/alert.h"

struct alarm *pipeline_alarm(struct pipeline *pipeline);
/* How its ticks have been since the last call. Groups that got no forecast count as beyond its memory. */
struct tick_report pipeline_take_report(struct pipeline *pipeline);
