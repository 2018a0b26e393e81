#include "userspace/engine/kernel_source.h"

#include <math.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cql/plan/scan/iface_filter.h"
#include "cql/types/time_parse.h"
#include "userspace/kernel/clock.h"

static size_t number_of(const struct tap_scan *scan)
{
	return (size_t)(scan - scan->tap->scans);
}

static void govern(struct tap_scan *tapped, const struct partials *partials)
{
	const struct plan *plan = tapped->tap->plan;
	const struct scan *scan = &plan->scans[number_of(tapped)];
	const struct cell *cells = partials->layout->cells;
	double rate = (double)MAX(partials->rate, 1);

	for (size_t row = 0; row < partials->count && scan->siblings < partials->layout->cell_count; row++) {
		const uint64_t *slot = partials->slots[row];
		double segments = (double)partial_total(&cells[scan->siblings], slot) + 1;

		for (unsigned i = 0; i < scan->lower.total_count; i++)
			if (scan->lower.totals[i].kind == FOLD_COUNT)
				governor_note(&tapped->governor, i, rate * (double)partial_total(&cells[i], slot),
					      segments);
		for (size_t i = 0; i < plan->leaves[scan->leaf].logical->fold_count; i++)
			if (scan->sources[i].peak)
				governor_note(&tapped->governor, (unsigned)scan->sources[i].value,
					      rate * (double)partial_total(&cells[scan->sources[i].value], slot),
					      segments * (double)partial_total(&cells[scan->sources[i].peak], slot));
	}
}

struct coalesced_question {
	struct compiler compiler;
	const struct plan *plan;
	bool excluded;
};

/* Tries each scan's filter on TCP with each set of flags that coalesced segments can have. */
static void exclude_coalesced(struct compiler *compiler)
{
	struct coalesced_question *question = CONTAINER_OF(compiler, struct coalesced_question, compiler);
	struct arena *arena = compiler->arena;
	struct assumption tcp = { 0 };

	ASSUMED(&tcp, has_ip) = ASSUMED(&tcp, has_proto) = ASSUMED(&tcp, has_tcp_flags) = term_constant(arena, 1);
	ASSUMED(&tcp, proto) = term_constant(arena, IPPROTO_TCP);
	ASSUMED(&tcp, direction) = term_constant(arena, DIRECTION_IN);
	for (int flags = 0; flags <= COALESCED_MAY_HAVE; flags++) {
		if (flags & ~COALESCED_MAY_HAVE)
			continue;
		ASSUMED(&tcp, tcp_flags) = term_constant(arena, flags | COALESCED_HAS);
		for (size_t i = 0; i < question->plan->scan_count; i++)
			if (!term_is(term_assume(arena, question->plan->scans[i].lower.filter, &tcp), 0))
				return;
	}
	question->excluded = true;
}

static bool excludes_coalesced(const struct plan *plan)
{
	struct arena arena = { 0 };
	struct error ignored;
	struct coalesced_question question = { .compiler = { .arena = &arena, .error = &ignored }, .plan = plan };

	compiler_run(&question.compiler, exclude_coalesced);
	arena_free(&arena);
	return question.excluded;
}

/* Marks the time in which a half's segments had to be estimated. */
static void note_coalesced(struct tap *tap, const struct monitor *monitor, unsigned half)
{
	struct time_span span = monitor_coalesced(monitor, half);
	int64_t epoch = monitor_half(monitor, half).epoch;

	if (span.first && tap->coalescing == COALESCING_UNSEEN)
		tap->coalescing = excludes_coalesced(tap->plan) ? COALESCING_EXCLUDED : COALESCING_MATTERS;
	tap->estimated = span.first && tap->coalescing == COALESCING_MATTERS;
	if (tap->estimated)
		pipeline_flaw(tap->pipeline, (struct flaw){ .from = (int64_t)span.first + epoch,
							    .to = (int64_t)span.last + epoch + 1,
							    .quality = QUALITY_ESTIMATED });
}

static bool take(struct sweep *sweep, const struct partials *partials, struct error *error)
{
	struct tap_scan *scan = (struct tap_scan *)sweep;
	struct tap *tap = scan->tap;
	struct partials marked;

	if (tap->skimmed && tap->plan->heading.streamed)
		note_coalesced(tap, tap->skimmed, monitor_live_half(tap->skimmed));
	if (tap->estimated) {
		marked = *partials;
		marked.estimated = true;
		partials = &marked;
	}
	if (sweep->lower->sample.within)
		govern(scan, partials);
	return pipeline_take(tap->pipeline, number_of(scan), partials, error);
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
		tap->scans[i] = (struct tap_scan){ { take, lose, &plan->scans[i].lower, lineages[i], .done = true },
						   .tap = tap };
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

static bool misses_packets(const struct plan *plan, const struct iface_status *status)
{
	if (!status->uncounted && !(status->misnamed && plan_reads(plan, PACKET_FIELD(iface))))
		return false;
	for (size_t i = 0; i < plan->scan_count; i++)
		if (!scan_excludes_iface(&plan->scans[i], status->iface.name))
			return true;
	return false;
}

void tap_note_hooks(struct tap *tap, const struct watch_list *list, int64_t from, int64_t to)
{
	const struct watch_summary *hooks = watch_list_summary(list);
	const struct iface_statuses *statuses = watch_list_statuses(list);
	bool incomplete = hooks->overflows;

	for (size_t i = 0; !incomplete && i < statuses->count; i++)
		incomplete = misses_packets(tap->plan, &statuses->items[i]);
	if (incomplete)
		pipeline_flaw(tap->pipeline, (struct flaw){ .from = from, .to = to, .quality = QUALITY_SHORT });
	if (hooks->miscounted || (*hooks->stripping && plan_reads(tap->plan, PACKET_FIELD(vlan))))
		pipeline_flaw(tap->pipeline, (struct flaw){ .from = from, .to = to, .quality = QUALITY_PARTIAL });
}

/* The most that one of those buffers could add to a count and to a sum, whether or not any such was drawn. */
static struct doubt heaviest_draw(const struct tap_scan *tapped, struct extent extent)
{
	const struct scan *scan = &tapped->tap->plan->scans[number_of(tapped)];

	return (struct doubt){ extent.segments,
			       .sum = scan->per_packet * extent.segments + scan->per_byte * extent.bytes };
}

/* The rate that the query asks for, if the traffic goes on at `pps`. */
static uint32_t own_rate(const struct tap_scan *scan, double pps)
{
	const struct sample *sample = &scan->sweep.lower->sample;
	double seen = scan->governor.sums[0].total,
	       expected = sample->range ? pps * (double)sample->range / SECOND : scan->packets;

	if (!sample->within || !seen)
		return MAX(sample->one_in, 1);
	return governor_rate(&scan->governor, expected / seen, sample->within, scan->tap->plan->risk);
}

/* A burst is measured over a whole second, unless it has spent that second's quota or shedding is under way. The rate
 * leaves a margin, or every rise would be over the quota. */
static bool steer_scan(struct tap_scan *scan, const struct monitor *monitor, struct counter *counter)
{
	unsigned live = monitor_live_half(monitor);
	struct sampling sampling = counter_sampling(counter, live);
	double seconds = (double)MAX(clock_boot() - monitor->control->began[live], MILLISECOND) / SECOND;
	double packets = (double)sampling.taken * sampling.rate, threshold = (double)scan->sweep.lower->shed_above;
	double pps = packets / (sampling.over_quota || scan->sheds ? seconds : fmax(seconds, 1));

	scan->packets += packets;

	struct doubt drawn = heaviest_draw(scan, monitor_extent(monitor, live));

	for (unsigned i = 0; i < scan->sweep.lower->total_count; i++)
		if (scan->sweep.lower->totals[i].kind <= FOLD_SUM)
			governor_note(&scan->governor, i, 0,
				      scan->sweep.lower->totals[i].kind == FOLD_SUM ? drawn.sum : drawn.count);

	uint32_t rate = own_rate(scan, packets / seconds);

	scan->shed = scan->sheds;
	scan->sheds = threshold > 0 && pps > threshold * rate;
	counter->pace.rate = scan->sheds ? (uint32_t)fmin(ceil(1.25 * pps / threshold), SAMPLE_RATE_LIMIT) : rate;
	return scan->sheds;
}

bool tap_steer(struct tap *tap, const struct monitor *monitor)
{
	bool sheds = false;

	for (struct tap_scan *scan = tap->scans; scan < tap->scans + tap->plan->scan_count; scan++) {
		struct counter *counter = monitor_counter(monitor, scan->sweep.lineage);

		if (counter && lower_is_steered(scan->sweep.lower))
			sheds |= steer_scan(scan, monitor, counter);
	}
	return sheds;
}

/* A half that drew nothing has no row to tell of its rate. */
static void note_sampling(struct tap_scan *scan, const struct monitor *monitor, const struct counter *counter)
{
	struct tap *tap = scan->tap;
	unsigned old = !monitor_live_half(monitor);
	struct half half = monitor_half(monitor, old);
	struct sampling sampling = counter_sampling(counter, old);
	int64_t pane = counter->manifest->form.pane_length;
	int64_t until = monitor->control->began[!old] + half.epoch + 1;

	struct doubt drawn = heaviest_draw(scan, monitor_extent(monitor, old));
	double rate = sampling.rate, spill_rate = (double)sampling.spill_rate;

	if (rate > 1)
		pipeline_doubt(tap->pipeline, number_of(scan), half.began, until,
			       (struct doubt){ rate * drawn.count, .sum = rate * drawn.sum });
	if (spill_rate)
		pipeline_doubt(tap->pipeline, number_of(scan), pane ? sampling.first : half.began,
			       pane ? sampling.last + pane : until,
			       (struct doubt){ spill_rate * (double)sampling.segments,
					       .sum = spill_rate * (double)sampling.summand });
	tap->shedding = MAX(tap->shedding, MAX(sampling.spill_rate, scan->shed ? sampling.rate : 0));
}

void tap_begin(struct tap *tap, const struct monitor *monitor)
{
	tap->shedding = 0;
	note_coalesced(tap, monitor, !monitor_live_half(monitor));
	for (struct tap_scan *scan = tap->scans; scan < tap->scans + tap->plan->scan_count; scan++) {
		scan->governor = (struct governor){ 0 };
		sweep_begin(&scan->sweep, monitor, !monitor_live_half(monitor));
		for (const struct counter *counter = monitor->counters; counter; counter = counter->next)
			if (counter->manifest->lineage == scan->sweep.lineage)
				note_sampling(scan, monitor, counter);
	}
}

/* The end waits a moment, so that traffic near a threshold does not fill the log. */
const char *tap_shedding_news(struct tap *tap, const struct monitor *monitor)
{
	int64_t now = monitor->control->ended[!monitor_live_half(monitor)], before = tap->shed_at;

	if (tap->shedding)
		tap->shed_at = now;
	else if (now - before > SECOND + SECOND / 2)
		tap->shed_at = 0;
	if (!before == !tap->shed_at)
		return NULL;
	return before ? "shedding has ended"
		      : "shedding load: some packets are sampled, and their windows are estimated";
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

bool tap_skim(struct tap *tap, struct monitor *monitor, bool *spilling, struct error *error)
{
	struct sweep *sweeps[SCAN_LIMIT];

	for (size_t i = 0; i < tap->plan->scan_count; i++)
		sweeps[i] = &tap->scans[i].sweep;
	tap->skimmed = monitor;

	bool good = sweep_skim(sweeps, tap->plan->scan_count, monitor, spilling, error);

	tap->skimmed = NULL;
	return good;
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
