#include "cql/exec/executor_alert.h"

#include <sys/param.h>

#include "cql/exec/executor_parts.h"
#include "cql/exec/operators/forecast.h"

struct alarm *pipeline_alarm(struct pipeline *pipeline)
{
	return &pipeline->alarm;
}

struct tick_report pipeline_take_report(struct pipeline *pipeline)
{
	struct alarm *alarm = &pipeline->alarm;
	struct tick_report report = alarm->report;
	int64_t unscored = 0;

	for (size_t i = 0; pipeline->plan->circuit && i < pipeline->plan->circuit->node_count; i++)
		if (pipeline->machine.ops[i]->type == &forecast_op)
			unscored += forecast_unscored(pipeline->machine.ops[i]);
	if (report.answered && unscored > alarm->unscored) {
		report.crowded = true;
		report.some_sound = false;
		report.unsound_for = MAX(report.unsound_for, report.step);
	}
	alarm->unscored = unscored;
	alarm->report = (struct tick_report){ 0 };
	return report;
}
