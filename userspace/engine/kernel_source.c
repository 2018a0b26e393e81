#include "userspace/engine/kernel_source.h"

#include <math.h>
#include <netinet/in.h>
#include <stdlib.h>
#include <sys/param.h>

#include "cql/plan/scan/iface_filter.h"
#include "cql/types/time_parse.h"
#include "userspace/kernel/clock.h"

static bool give(const struct kernel_source *kernel_source, struct executor_call call, struct error *error)
{
	return kernel_source->target->call(kernel_source->target, &call, error);
}

static void mark(const struct kernel_source *kernel_source, int64_t from, int64_t to, enum quality quality)
{
	call_target_note(kernel_source->target, call_gap((struct gap){ .from = from, .to = to, .quality = quality }));
}

static size_t number_of(const struct kernel_source_scan *scan)
{
	return (size_t)(scan - scan->kernel_source->scans);
}

/* For WITHIN: notes the counts and sums of these rows, from which the next half's sampling rate is chosen. */
static void measure_sums(struct kernel_source_scan *source, const struct partials *partials)
{
	const struct plan *plan = source->kernel_source->plan;
	const struct scan *scan = &plan->scans[number_of(source)];
	const struct cell *cells = partials->layout->cells;
	double rate = (double)MAX(partials->rate, 1);

	for (size_t row = 0; row < partials->count && scan->siblings < partials->layout->cell_count; row++) {
		const uint64_t *slot = partials->slots[row];
		double segments = (double)partial_total(&cells[scan->siblings], slot) + 1;

		for (unsigned i = 0; i < scan->scan_spec.total_count; i++)
			if (scan->scan_spec.totals[i].kind == FOLD_COUNT)
				sample_rate_note(&source->sample_rate, i, rate * (double)partial_total(&cells[i], slot),
						 segments);
		for (size_t i = 0; i < scan->fold_count; i++)
			if (scan->sources[i].max)
				sample_rate_note(&source->sample_rate, (unsigned)scan->sources[i].value,
						 rate * (double)partial_total(&cells[scan->sources[i].value], slot),
						 segments * (double)partial_total(&cells[scan->sources[i].max], slot));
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
			if (!term_is(term_assume(arena, question->plan->scans[i].scan_spec.filter, &tcp), 0))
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
static void note_coalesced(struct kernel_source *kernel_source, const struct monitor *monitor, unsigned half)
{
	struct time_span span = monitor_coalesced(monitor, half);
	int64_t epoch = monitor_half(monitor, half).epoch;

	if (span.first && kernel_source->coalescing == COALESCING_UNSEEN)
		kernel_source->coalescing =
			excludes_coalesced(kernel_source->plan) ? COALESCING_EXCLUDED : COALESCING_MATTERS;
	kernel_source->estimated = span.first && kernel_source->coalescing == COALESCING_MATTERS;
	if (kernel_source->estimated)
		mark(kernel_source, (int64_t)span.first + epoch, (int64_t)span.last + epoch + 1, QUALITY_ESTIMATED);
}

static bool take(struct drain *drain, const struct partials *partials, struct error *error)
{
	struct kernel_source_scan *scan = CONTAINER_OF(drain, struct kernel_source_scan, drain);
	struct kernel_source *kernel_source = scan->kernel_source;
	struct partials marked;

	if (kernel_source->skimmed && kernel_source->plan->heading.streamed)
		note_coalesced(kernel_source, kernel_source->skimmed, monitor_live_half(kernel_source->skimmed));
	if (kernel_source->estimated) {
		marked = *partials;
		marked.estimated = true;
		partials = &marked;
	}
	if (drain->scan_spec->sample.within)
		measure_sums(scan, partials);
	return give(kernel_source,
		    (struct executor_call){ .kind = CALL_TAKE, .source = number_of(scan), .partials = partials },
		    error);
}

static bool lose(struct drain *drain, const struct loss *loss, struct error *error)
{
	struct kernel_source_scan *scan = CONTAINER_OF(drain, struct kernel_source_scan, drain);

	return give(scan->kernel_source,
		    (struct executor_call){ .kind = CALL_LOSE, .source = number_of(scan), .loss = loss }, error);
}

void kernel_source_set_up_queued(struct kernel_source *kernel_source, const struct plan *plan,
				 struct call_target *target, const uint32_t *table_groups)
{
	*kernel_source = (struct kernel_source){ .plan = plan, .target = target };
	for (size_t i = 0; i < plan->scan_count; i++) {
		struct drain drain = { .take = take,
				       .lose = lose,
				       .scan_spec = &plan->scans[i].scan_spec,
				       .table_group = table_groups[i],
				       .done = true };

		kernel_source->scans[i] = (struct kernel_source_scan){ .drain = drain, .kernel_source = kernel_source };
	}
}

static bool call_directly(struct call_target *target, const struct executor_call *call, struct error *error)
{
	return call_make(CONTAINER_OF(target, struct kernel_source, direct)->executor, call, error);
}

void kernel_source_set_up(struct kernel_source *kernel_source, const struct plan *plan, struct executor *executor,
			  const uint32_t *table_groups)
{
	kernel_source_set_up_queued(kernel_source, plan, &kernel_source->direct, table_groups);
	kernel_source->direct.call = call_directly;
	kernel_source->executor = executor;
}

/* The flip lies somewhere between two readings of the clock. */
void kernel_source_start(struct kernel_source *kernel_source, const struct monitor *monitor)
{
	struct half live = monitor_half(monitor, monitor_live_half(monitor));
	struct half old = monitor_half(monitor, !monitor_live_half(monitor));
	int64_t from = old.ended - old.epoch + live.epoch;

	call_target_note(kernel_source->target, (struct executor_call){ .kind = CALL_START, .time = from });
	if (kernel_source->plan->circuit->traits.range)
		mark(kernel_source, from, live.began, QUALITY_SHORT);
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

void kernel_source_note_hooks(struct kernel_source *kernel_source, const struct watch_list *list, int64_t from,
			      int64_t to)
{
	const struct watch_summary *hooks = watch_list_summary(list);
	const struct iface_statuses *statuses = watch_list_statuses(list);
	bool incomplete = hooks->overflows;

	for (size_t i = 0; !incomplete && i < statuses->count; i++)
		incomplete = misses_packets(kernel_source->plan, &statuses->items[i]);
	if (incomplete)
		mark(kernel_source, from, to, QUALITY_SHORT);
	if (hooks->miscounted || (*hooks->stripping && plan_reads(kernel_source->plan, PACKET_FIELD(vlan))))
		mark(kernel_source, from, to, QUALITY_PARTIAL);
}

/* The most that one of those buffers could add to a count and to a sum, whether or not any such was drawn. */
static struct sample_error heaviest_draw(const struct kernel_source_scan *source, struct buffer_extent extent)
{
	const struct scan *scan = &source->kernel_source->plan->scans[number_of(source)];

	return (struct sample_error){ .count = extent.segments,
				      .sum = scan->per_packet * extent.segments + scan->per_byte * extent.bytes };
}

/* The rate that the query asks for, if the traffic goes on at `pps`. */
static uint32_t own_rate(const struct kernel_source_scan *scan, double pps)
{
	const struct sample *sample = &scan->drain.scan_spec->sample;
	double seen = scan->sample_rate.sums[0].total,
	       expected = sample->range ? pps * (double)sample->range / SECOND : scan->packets;

	if (!sample->within || !seen)
		return MAX(sample->one_in, 1);
	return sample_rate_choose(&scan->sample_rate, expected / seen, sample->within,
				  scan->kernel_source->plan->log_two_over_delta);
}

/* A burst is measured over a whole second, unless it has spent that second's quota or shedding is under way. The rate
 * leaves a margin, or every rise would be over the quota. */
static bool steer_scan(struct kernel_source_scan *scan, const struct monitor *monitor, struct counter *counter)
{
	unsigned live = monitor_live_half(monitor);
	struct sampling sampling = counter_sampling(counter, live);
	double seconds = (double)MAX(clock_boot() - monitor->control->began[live], MILLISECOND) / SECOND;
	double packets = (double)sampling.taken * sampling.rate, threshold = (double)scan->drain.scan_spec->shed_above;
	double pps = packets / (sampling.over_quota || scan->sheds ? seconds : fmax(seconds, 1));

	scan->packets += packets;

	struct sample_error drawn = heaviest_draw(scan, monitor_extent(monitor, live));

	for (unsigned i = 0; i < scan->drain.scan_spec->total_count; i++)
		if (scan->drain.scan_spec->totals[i].kind <= FOLD_SUM)
			sample_rate_note(&scan->sample_rate, i, 0,
					 scan->drain.scan_spec->totals[i].kind == FOLD_SUM ? drawn.sum : drawn.count);

	uint32_t rate = own_rate(scan, packets / seconds);

	scan->shed = scan->sheds;
	scan->sheds = threshold > 0 && pps > threshold * rate;
	counter->pace.rate = scan->sheds ? (uint32_t)fmin(ceil(1.25 * pps / threshold), SAMPLE_RATE_LIMIT) : rate;
	return scan->sheds;
}

bool kernel_source_steer(struct kernel_source *kernel_source, const struct monitor *monitor)
{
	bool sheds = false;

	for (struct kernel_source_scan *scan = kernel_source->scans;
	     scan < kernel_source->scans + kernel_source->plan->scan_count; scan++) {
		struct counter *counter = monitor_counter(monitor, scan->drain.table_group);

		if (counter && scan_spec_rate_varies(scan->drain.scan_spec))
			sheds |= steer_scan(scan, monitor, counter);
	}
	return sheds;
}

static void mark_sampled(const struct kernel_source_scan *scan, int64_t from, int64_t to,
			 struct sample_error sample_error)
{
	call_target_note(scan->kernel_source->target, (struct executor_call){ .kind = CALL_SAMPLE_ERROR,
									      .source = number_of(scan),
									      .time = from,
									      .until = to,
									      .sample_error = sample_error });
}

/* A half that drew nothing has no row to tell of its rate. */
static void note_sampling(struct kernel_source_scan *scan, const struct monitor *monitor, const struct counter *counter)
{
	struct kernel_source *kernel_source = scan->kernel_source;
	unsigned old = !monitor_live_half(monitor);
	struct half half = monitor_half(monitor, old);
	struct sampling sampling = counter_sampling(counter, old);
	int64_t pane = counter->manifest->form.pane_length;
	int64_t until = monitor->control->began[!old] + half.epoch + 1;

	struct sample_error drawn = heaviest_draw(scan, monitor_extent(monitor, old));
	double rate = sampling.rate, spill_rate = (double)sampling.spill_rate;

	if (rate > 1)
		mark_sampled(scan, half.began, until,
			     (struct sample_error){ .count = rate * drawn.count, .sum = rate * drawn.sum });
	if (spill_rate)
		mark_sampled(scan, pane ? sampling.first : half.began, pane ? sampling.last + pane : until,
			     (struct sample_error){ .count = spill_rate * (double)sampling.segments,
						    .sum = spill_rate * (double)sampling.summand });
	kernel_source->shedding =
		MAX(kernel_source->shedding, MAX(sampling.spill_rate, scan->shed ? sampling.rate : 0));
}

void kernel_source_begin(struct kernel_source *kernel_source, const struct monitor *monitor)
{
	kernel_source->shedding = 0;
	note_coalesced(kernel_source, monitor, !monitor_live_half(monitor));
	for (struct kernel_source_scan *scan = kernel_source->scans;
	     scan < kernel_source->scans + kernel_source->plan->scan_count; scan++) {
		scan->sample_rate = (struct sample_rate){ 0 };
		drain_begin(&scan->drain, monitor, !monitor_live_half(monitor));
		for (const struct counter *counter = monitor->counters; counter; counter = counter->next)
			if (counter->manifest->table_group == scan->drain.table_group)
				note_sampling(scan, monitor, counter);
	}
}

/* The end waits a moment, so that traffic near a threshold does not fill the log. */
const char *kernel_source_shedding_news(struct kernel_source *kernel_source, const struct monitor *monitor)
{
	int64_t now = monitor->control->ended[!monitor_live_half(monitor)], before = kernel_source->shed_at;

	if (kernel_source->shedding)
		kernel_source->shed_at = now;
	else if (now - before > SECOND + SECOND / 2)
		kernel_source->shed_at = 0;
	if (!before == !kernel_source->shed_at)
		return NULL;
	return before ? "shedding has ended"
		      : "shedding load: some packets are sampled, and their windows are estimated";
}

bool kernel_source_merge(struct kernel_source *kernel_source, const struct monitor *monitor, size_t rows,
			 struct error *error)
{
	struct half old = monitor_half(monitor, !monitor_live_half(monitor));

	for (size_t i = 0; i < kernel_source->plan->scan_count; i++) {
		if (!drain_on(&kernel_source->scans[i].drain, monitor, rows, error))
			return false;
		if (kernel_source->scans[i].drain.unreadable)
			mark(kernel_source, old.began, old.ended + 1, QUALITY_PARTIAL);
	}
	return true;
}

bool kernel_source_skim(struct kernel_source *kernel_source, struct monitor *monitor, bool *spilling,
			struct error *error)
{
	struct drain *drains[SCAN_LIMIT];

	for (size_t i = 0; i < kernel_source->plan->scan_count; i++)
		drains[i] = &kernel_source->scans[i].drain;
	kernel_source->skimmed = monitor;

	bool good = drain_skim(drains, kernel_source->plan->scan_count, monitor, spilling, error);

	kernel_source->skimmed = NULL;
	return good;
}

bool kernel_source_is_merged(const struct kernel_source *kernel_source)
{
	for (size_t i = 0; i < kernel_source->plan->scan_count; i++)
		if (!kernel_source->scans[i].drain.done)
			return false;
	return true;
}

bool kernel_source_finish(struct kernel_source *kernel_source, const struct monitor *monitor, struct error *error)
{
	int64_t ended = monitor_half(monitor, !monitor_live_half(monitor)).ended;

	return give(kernel_source, (struct executor_call){ .kind = CALL_FINISH, .time = ended }, error);
}

bool kernel_source_follow_clock(struct kernel_source *kernel_source, const struct monitor *monitor, struct error *error)
{
	struct half old = monitor_half(monitor, !monitor_live_half(monitor));
	int64_t step = monitor_epoch(monitor) - old.epoch;

	return !step ||
	       give(kernel_source,
		    (struct executor_call){ .kind = CALL_STEP, .time = old.ended, .until = old.ended + step }, error);
}

int64_t kernel_source_next_epoch(const struct monitor *monitor, struct notices *notices)
{
	int64_t epoch = monitor_epoch(monitor), step = clock_epoch() - epoch;

	if (llabs(step) <= MILLISECOND)
		return epoch;
	notices_say(notices, "the clock was stepped by %+.3f s; the windows around that are short",
		    (double)step / SECOND);
	return epoch + step;
}

int64_t kernel_source_switch_delay(const struct monitor *monitor, int64_t slide)
{
	int64_t switched = monitor->control->ended[!monitor_live_half(monitor)] + monitor_epoch(monitor);
	int64_t delay = slide ? slide - switched % slide : SECOND;

	return MIN(MAX(delay, SWITCH_SOONEST), SECOND);
}
