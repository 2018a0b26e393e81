#include "cql/exec/executor_alert.h"

#include <sys/param.h>

#include "cql/exec/executor_internal.h"

struct alert_sink *executor_alert_sink(struct executor *executor)
{
	return &executor->alert_sink;
}

struct tick_report executor_take_report(struct executor *executor)
{
	struct alert_sink *alert_sink = &executor->alert_sink;
	struct tick_report report = alert_sink->report;
	int64_t unscored = executor->scheduler.unscored;

	if (report.answered && unscored > alert_sink->unscored) {
		report.crowded = true;
		report.some_sound = false;
		report.unsound_for = MAX(report.unsound_for, report.step);
	}
	alert_sink->unscored = unscored;
	alert_sink->report = (struct tick_report){ 0 };
	return report;
}
