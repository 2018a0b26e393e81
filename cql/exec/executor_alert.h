/* What the daemon asks of the executor of an alert, between two ticks. */
#pragma once

#include "cql/exec/executor.h"
#include "cql/exec/sink/alert.h"

struct alert_sink *executor_alert_sink(struct executor *executor);
/* How its ticks have been since the last call. Groups that got no forecast count as beyond its memory. */
struct tick_report executor_take_report(struct executor *executor);
