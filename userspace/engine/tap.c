#include "userspace/engine/tap.h"

#include <stdlib.h>
#include <sys/param.h>

#include "cql/types/moment.h"
#include "userspace/kernel/clock.h"

static size_t number_of(const struct tap_scan *scan)
{
	return (size_t)(scan - scan->tap->scans);
}

static bool take(struct sweep *sweep, const struct partials *partials, struct error *error)
{
	struct tap_scan *scan = (struct tap_scan *)sweep;

	return pipeline_take(scan->tap->pipeline, number_of(scan), partials, error);
}

static bool lose(struct sweep *sweep, const struct loss *loss, struct error *error)
{
	struct tap_scan *scan = (struct tap_scan *)sweep;

	return pipeline_lose(scan->tap->pipeline, number_of(scan), loss, error);
}

void tap_set_up(struct tap *tap, const struct plan *plan, struct pipeline *pipeline, const uint32_t *lineages)
{
	*tap = (struct tap){ plan, .pipeline = pipeline };
	for (size_t i = 0; i < plan->scan_count; i++)
		tap->scans[i] =
			(struct tap_scan){ { take, lose, &plan->scans[i].lower, lineages[i], .done = true }, tap };
}

/* The flip lies somewhere between two readings of the clock. */
void tap_start(struct tap *tap, const struct monitor *monitor)
{
	struct half live = monitor_half(monitor, monitor_live_half(monitor));
	struct half old = monitor_half(monitor, !monitor_live_half(monitor));
	int64_t from = old.ended - old.epoch + live.epoch;

	pipeline_set_start(tap->pipeline, from);
	if (tap->plan->circuit ? tap->plan->circuit->traits.range : tap->plan->leaves->logical->window.range)
		pipeline_flaw(tap->pipeline, (struct flaw){ from, live.began, .quality = QUALITY_SHORT });
}

void tap_begin(struct tap *tap, const struct monitor *monitor)
{
	for (size_t i = 0; i < tap->plan->scan_count; i++)
		sweep_begin(&tap->scans[i].sweep, monitor, !monitor_live_half(monitor));
}

bool tap_merge(struct tap *tap, const struct monitor *monitor, size_t rows, struct error *error)
{
	struct half old = monitor_half(monitor, !monitor_live_half(monitor));

	for (size_t i = 0; i < tap->plan->scan_count; i++) {
		if (!sweep_on(&tap->scans[i].sweep, monitor, rows, error))
			return false;
		if (tap->scans[i].sweep.unreadable)
			pipeline_flaw(tap->pipeline,
				      (struct flaw){ old.began, old.ended + 1, .quality = QUALITY_PARTIAL });
	}
	return true;
}

bool tap_is_merged(const struct tap *tap)
{
	for (size_t i = 0; i < tap->plan->scan_count; i++)
		if (!tap->scans[i].sweep.done)
			return false;
	return true;
}

bool tap_finish(struct tap *tap, const struct monitor *monitor, struct error *error)
{
	int64_t ended = monitor_half(monitor, !monitor_live_half(monitor)).ended;

	pipeline_set_end(tap->pipeline, ended);
	return pipeline_finish(tap->pipeline, ended, error);
}

bool tap_follow_clock(struct tap *tap, const struct monitor *monitor, struct error *error)
{
	struct half old = monitor_half(monitor, !monitor_live_half(monitor));
	int64_t step = monitor_epoch(monitor) - old.epoch;

	return !step || pipeline_step(tap->pipeline, old.ended, step, error);
}

int64_t tap_next_epoch(const struct monitor *monitor, struct notices *notices)
{
	int64_t epoch = monitor_epoch(monitor), step = clock_epoch() - epoch;

	if (llabs(step) <= MILLISECOND)
		return epoch;
	notices_say(notices, "the clock was stepped by %+.3f s; the windows around that are short",
		    (double)step / SECOND);
	return epoch + step;
}

int64_t tap_switch_delay(const struct monitor *monitor, int64_t slide)
{
	int64_t switched = monitor->control->ended[!monitor_live_half(monitor)] + monitor_epoch(monitor);
	int64_t delay = slide ? slide - switched % slide : SECOND;

	return MIN(MAX(delay, SWITCH_SOONEST), SECOND);
}
