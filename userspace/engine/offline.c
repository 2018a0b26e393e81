#include "userspace/engine/offline.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "bpf/parse.h"
#include "cql/exec/tally.h"
#include "cql/types/moment.h"
#include "userspace/engine/spool.h"

_Static_assert((int)CAPTURE_NAME_LIMIT <= (int)IFACE_NAME_LIMIT, "the plan makes room for a name");

/* The time of frames that have none and come before any that has. They join the first such frame's pane. */
#define UNDATED INT64_MIN

enum { SCAN_LIMIT = 2, NATIVE_ROOM = 32 << 20, SPOOL_ROOM = 8 << 20 };

struct lane {
	struct native_receiver receiver;
	struct offline *offline;
	struct native *native;
	struct spool spools[2];
};

struct offline {
	struct iface_names iface_names;
	const struct plan *plan;
	struct window window;
	struct offline_options options;
	struct budget budget;
	struct upper *upper;
	struct lane lanes[SCAN_LIMIT];
	bool spooling, names_ifaces;
	struct tally names;
	struct batch batch;
	struct packet blank; /* copying it is faster than the string instruction with which gcc would zero one */

	int64_t earliest, latest; /* timestamps; -1 until there is one */
	int64_t first_pane, pane; /* the starts of the first dated frame's pane, and of the last's */
	int64_t answered;         /* no window that ends by this is open */
	uint64_t late, undated;
};

static const char *name_iface(const struct iface_names *iface_names, uint32_t iface)
{
	const struct tally *names = &((const struct offline *)iface_names)->names;

	return iface ? (const char *)tally_key(names, tally_at(names, 8 * (size_t)(iface - 1))) : NULL;
}

static bool merge_rows(struct offline *offline, size_t scan, const struct native_rows *rows, struct error *error)
{
	size_t step = native_row_words(rows->layout);
	struct partials partials = { .layout = rows->layout };

	for (size_t done = 0; done < rows->count; done += partials.count) {
		partials.count = MIN(rows->count - done, (size_t)PARTIAL_BATCH);
		for (size_t i = 0; i < partials.count; i++) {
			const uint64_t *row = rows->words + (done + i) * step;

			partials.times[i] = (int64_t)*row == UNDATED ? offline->first_pane : (int64_t)*row;
			partials.slots[i] = row + 1;
		}
		if (!upper_take(offline->upper, scan, &partials, error))
			return false;
	}
	return true;
}

static bool take_rows(struct native_receiver *receiver, const struct native_rows *rows, struct error *error)
{
	struct lane *lane = (struct lane *)receiver;
	struct offline *offline = lane->offline;

	if (offline->spooling)
		return spool_add(&lane->spools[rows->table], rows->words, rows->count, error);
	if (merge_rows(offline, (size_t)(lane - offline->lanes), rows, error))
		return true;
	if (offline->window.pane && !error->located)
		error_set(error, ERROR_RUNTIME,
			  "the windows that wait for late packets do not fit in memory; raise --max-memory, lower "
			  "--lateness, or read a file");
	return false;
}

static bool open_lane(struct offline *offline, size_t scan, uint64_t seed, struct error *error)
{
	const struct plan *plan = offline->plan;
	struct lane *lane = &offline->lanes[scan];
	size_t share = offline->budget.limit / 8 / plan->scan_count;

	*lane = (struct lane){ { take_rows }, .offline = offline };
	for (size_t i = 0; i < plan->layouts[scan].count; i++)
		lane->spools[i] = (struct spool){ native_row_words(&plan->layouts[scan].items[i]),
						  MIN(share / 2, (size_t)SPOOL_ROOM), .budget = &offline->budget };
	lane->native = native_open(&plan->scans[scan].lower, &plan->layouts[scan], &lane->receiver, &offline->budget,
				   MIN(share, (size_t)NATIVE_ROOM), seed, error);
	return lane->native;
}

struct offline *offline_open(const struct plan *plan, const struct offline_options *options, struct error *error)
{
	struct offline *offline = calloc(1, sizeof *offline);
	uint64_t seed;

	if (!offline) {
		error_no_memory(error);
		return NULL;
	}
	arc4random_buf(&seed, sizeof seed);
	offline->iface_names.name = name_iface;
	offline->plan = plan;
	offline->window = plan->logical->window;
	offline->options = *options;
	offline->budget.limit = options->max_memory;
	offline->spooling = offline->window.pane;
	offline->names_ifaces = plan_reads(plan, PACKET_FIELD(iface));
	offline->names = (struct tally){ 0, seed, .budget = &offline->budget };
	offline->earliest = offline->latest = -1;
	offline->pane = offline->window.pane ? UNDATED : 0;
	offline->upper = upper_open(plan,
				    &(struct upper_options){ &offline->budget, seed, options->sink,
							     &offline->iface_names, options->notices, NULL },
				    error);

	bool good = offline->upper;

	for (size_t scan = 0; good && scan < plan->scan_count; scan++)
		good = open_lane(offline, scan, seed, error);
	if (good)
		return offline;
	offline_close(offline);
	return NULL;
}

void offline_close(struct offline *offline)
{
	if (!offline)
		return;
	for (size_t scan = 0; scan < offline->plan->scan_count && offline->lanes[scan].offline; scan++) {
		native_close(offline->lanes[scan].native);
		for (size_t i = 0; i < offline->plan->layouts[scan].count; i++)
			spool_free(&offline->lanes[scan].spools[i]);
	}
	upper_close(offline->upper);
	tally_free(&offline->names);
	free(offline);
}

static bool count_batch(struct offline *offline, struct error *error)
{
	for (size_t scan = 0; scan < offline->plan->scan_count; scan++)
		if (!native_count(offline->lanes[scan].native, &offline->batch, error))
			return false;
	offline->batch.count = 0;
	return true;
}

/* A capture does not say when it began and ended. Its windows are taken to be watched from the first frame's second to
 * the last one's, so that a lone frame at the edge is no spike in a rate. */
static void set_coverage(struct offline *offline)
{
	struct coverage *coverage = upper_coverage(offline->upper);
	int64_t grain = MIN(offline->window.slide, SECOND);

	coverage->from = MAX(offline->earliest, 0);
	coverage->to = MAX(offline->latest, 0);
	if (grain) {
		coverage->from -= coverage->from % grain;
		coverage->to += grain - coverage->to % grain;
	}
}

static bool flush(struct offline *offline, struct error *error)
{
	if (!count_batch(offline, error))
		return false;
	for (size_t scan = 0; scan < offline->plan->scan_count; scan++)
		if (!native_flush(offline->lanes[scan].native, error))
			return false;
	set_coverage(offline);
	return true;
}

/* Merges the spools' rows in the order of their times. With `answering`, windows are answered as they are passed. */
static bool replay(struct offline *offline, bool answering, struct error *error)
{
	const struct plan *plan = offline->plan;

	offline->spooling = false;
	for (size_t scan = 0; scan < plan->scan_count; scan++)
		for (size_t i = 0; i < plan->layouts[scan].count; i++)
			if (!spool_rewind(&offline->lanes[scan].spools[i], error))
				return false;
	for (;;) {
		struct native_rows rows = { 0 };
		int64_t time = INT64_MAX;
		size_t lane = 0;

		for (size_t scan = 0; scan < plan->scan_count; scan++) {
			for (size_t i = 0; i < plan->layouts[scan].count; i++) {
				if (spool_next_time(&offline->lanes[scan].spools[i]) < time) {
					time = spool_next_time(&offline->lanes[scan].spools[i]);
					rows = (struct native_rows){ &plan->layouts[scan].items[i], .table = i };
					lane = scan;
				}
			}
		}
		if (!rows.layout)
			return true;

		struct spool *spool = &offline->lanes[lane].spools[rows.table];

		rows.words = spool_peek(spool, &rows.count);
		if ((answering && time != UNDATED && !upper_advance(offline->upper, time, error)) ||
		    !merge_rows(offline, lane, &rows, error) || !spool_skip(spool, rows.count, error))
			return false;
	}
}

/* For a frame in another pane than the one before. */
static void enter_pane(struct offline *offline, int64_t ts)
{
	bool first = offline->pane == UNDATED;

	offline->pane = ts - ts % offline->window.pane;
	if (first)
		offline->first_pane = offline->pane;
}

/* Answers the windows that a pipe has left behind. */
static bool follow_pipe(struct offline *offline, struct error *error)
{
	int64_t passed = offline->latest - offline->options.lateness;

	if (passed < offline->answered + offline->window.slide)
		return true;
	offline->answered = passed - passed % offline->window.slide;
	return flush(offline, error) && (!offline->spooling || replay(offline, false, error)) &&
	       upper_advance(offline->upper, offline->answered, error);
}

static bool number_iface(struct offline *offline, const char *name, uint32_t *iface, struct error *error)
{
	struct entry *entry =
		name ? tally_enter(&offline->names, (const uint8_t *)name, strlen(name) + 1, error) : NULL;

	*iface = entry ? (uint32_t)(tally_offset(&offline->names, entry) / 8 + 1) : 0;
	return entry || !name;
}

bool offline_take(struct offline *offline, const struct frame *frames, size_t count, struct error *error)
{
	bool follows = offline->window.pane && offline->options.lateness >= 0;
	struct batch *batch = &offline->batch;
	const char *name = NULL;
	uint32_t iface = 0;

	for (const struct frame *frame = frames; frame < frames + count; frame++) {
		int64_t ts = frame->ts;

		if (ts < 0) {
			offline->undated++;
		} else if (offline->window.pane &&
			   (uint64_t)ts - (uint64_t)offline->pane >= (uint64_t)offline->window.pane) {
			enter_pane(offline, ts);
		}
		if (follows && offline->pane != UNDATED && offline->pane < offline->answered) {
			offline->late++;
			continue;
		}
		offline->earliest = (int64_t)MIN((uint64_t)offline->earliest, (uint64_t)ts);
		offline->latest = MAX(offline->latest, ts);
		if (offline->names_ifaces && frame->iface != name &&
		    !number_iface(offline, frame->iface, &iface, error))
			return false;
		name = frame->iface;

		struct packet *packet = &batch->packets[batch->count];

		*packet = offline->blank;
		packet->ts = (__u64)MAX(ts, 0);
		packet->has_ts = ts >= 0;
		packet->len = frame->len;
		packet->iface = iface;
		packet->direction = frame->direction;
		parse_frame(frame->bytes, frame->captured, frame->link, packet);
		batch->times[batch->count++] = offline->pane;
		if (follows && !follow_pipe(offline, error))
			return false;
	}
	return count_batch(offline, error) && (offline->window.pane || upper_advance(offline->upper, 0, error));
}

bool offline_preview(struct offline *offline, struct error *error)
{
	return offline->window.pane ||
	       (flush(offline, error) && upper_preview(offline->upper, MAX(offline->latest, 0), error));
}

bool offline_finish(struct offline *offline, struct error *error)
{
	if (!flush(offline, error) || (offline->spooling && !replay(offline, true, error)) ||
	    !upper_finish(offline->upper, MAX(offline->latest, 0), error))
		return false;
	if (offline->undated && offline->window.pane)
		notices_say(offline->options.notices,
			    "%" PRIu64 " packets have no timestamp; each was counted in its neighbour's window",
			    offline->undated);
	return true;
}

bool offline_is_done(const struct offline *offline)
{
	return upper_is_done(offline->upper);
}

uint64_t offline_late_count(const struct offline *offline)
{
	return offline->late;
}
