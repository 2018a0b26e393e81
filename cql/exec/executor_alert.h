/* What the daemon asks of the executor of an alert, between two ticks. */
#pragma once

#include "cql/exec/executor.h"
#include "cql/exec/sink/alert.h"

struct alert_sink *executor_alert_sink(struct executor *executor);
/* Reports on the ticks since the last call. A group that got no forecast counts as a lack of memory. */
struct tick_report executor_take_report(struct executor *executor);
