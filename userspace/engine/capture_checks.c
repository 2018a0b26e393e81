#include "userspace/engine/capture_checks.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "cql/plan/resolve/column_use.h"

enum { STRETCHES_TOLD = 5 };

static bool records_ts(const struct frame *frame)
{
	return frame->ts >= 0;
}

static bool records_iface(const struct frame *frame)
{
	return frame->iface;
}

static bool records_direction(const struct frame *frame)
{
	return frame->direction != DIRECTION_UNKNOWN || frame->link == LINK_SLL || frame->link == LINK_SLL2;
}

static bool has_link_header(const struct frame *frame)
{
	return frame->link != LINK_IP && frame->link != LINK_LOOPBACK;
}

static bool is_ethernet(const struct frame *frame)
{
	return frame->link == LINK_ETHERNET;
}

static const struct optional_column {
	const char *name, *recorded_by;
	bool (*is_recorded)(const struct frame *frame);
} optional_columns[] = {
	{ .name = "ts", .recorded_by = "packets with a timestamp", .is_recorded = records_ts },
	{ .name = "iface", .recorded_by = "pcapng files that name their interfaces", .is_recorded = records_iface },
	{ .name = "direction",
	  .recorded_by = "captures made with -i any, and some pcapng files,",
	  .is_recorded = records_direction },
	{ .name = "src_mac", .recorded_by = "Ethernet and Linux cooked captures", .is_recorded = has_link_header },
	{ .name = "dst_mac", .recorded_by = "Ethernet captures", .is_recorded = is_ethernet },
	{ .name = "ether_type", .recorded_by = "Ethernet and Linux cooked captures", .is_recorded = has_link_header },
	{ .name = "vlan", .recorded_by = "Ethernet and Linux cooked captures", .is_recorded = has_link_header },
};

/* The optional columns among a set of columns of packets, except those whose NULL the query expects. */
static unsigned optional_among(const struct plan *plan, uint64_t columns)
{
	unsigned set = 0;

	for (size_t i = 0; i < LENGTH(optional_columns); i++)
		if (columns & ~plan->column_use.null_expected & column_use_bit(column_named(optional_columns[i].name)))
			set |= 1U << i;
	return set;
}

struct capture_checks capture_checks_start(struct run *run, struct file_executor *executor)
{
	const struct column_use *use = &run->plan->column_use;

	return (struct capture_checks){ .run = run,
					.executor = executor,
					.needed = optional_among(run->plan, use->counted | use->compared),
					.compared = optional_among(run->plan, use->compared) };
}

static const char *name_of(const char *path)
{
	return strcmp(path, "-") != 0 ? path : "stdin";
}

static void report_lacking(struct capture_checks *checks, const char *path, unsigned columns)
{
	unsigned lacking = checks->file.has_frames ? columns & ~checks->file.recorded & ~checks->file.reported : 0;

	for (size_t i = 0; i < LENGTH(optional_columns); i++)
		if (lacking >> i & 1)
			notices_say(checks->run->notices, "%s does not record %s, which is NULL there; only %s have it",
				    name_of(path), optional_columns[i].name, optional_columns[i].recorded_by);
	checks->file.reported |= lacking;
}

static const char *time_or(int64_t time, bool known, const char *otherwise, char text[VALUE_TEXT_SIZE])
{
	return known ? time_text(time, text) : otherwise;
}

static bool take_drop(struct capture_checks *checks, const char *path, struct drop drop, struct error *error)
{
	const struct plan *plan = checks->run->plan;
	const struct traits *traits = &plan->circuit->traits;
	char from[VALUE_TEXT_SIZE], to[VALUE_TEXT_SIZE];

	if (traits->until && plan->scan_count == 1 && !plan->input_count &&
	    (drop.to < traits->since || drop.from >= traits->until))
		return true;
	checks->run->inexact = true;
	checks->file.dropped += MIN(drop.count, UINT64_MAX - checks->file.dropped);
	if (checks->file.stretches++ < STRETCHES_TOLD)
		notices_say(checks->run->notices,
			    "%s says that %" PRIu64
			    " packet%s dropped between %s and %s; answers for that time are partial",
			    name_of(path), drop.count, drop.count == 1 ? " was" : "s were",
			    time_or(drop.from, drop.from > 0, "its start", from),
			    time_or(drop.to, drop.to < CAPTURE_TS_LIMIT, "its end", to));
	return !plan->heading.graded ||
	       file_executor_add_gap(checks->executor,
				     (struct gap){ .from = drop.from, .to = drop.to + 1, .quality = QUALITY_PARTIAL },
				     error);
}

unsigned capture_checks_sought(const struct capture_checks *checks)
{
	return checks->needed & ~checks->file.recorded;
}

unsigned capture_checks_find(unsigned sought, const struct frame *frames, size_t count)
{
	unsigned found = 0;

	for (size_t column = 0; column < LENGTH(optional_columns); column++)
		for (size_t i = 0; i < count && (sought & ~found) >> column & 1; i++)
			found |= (unsigned)optional_columns[column].is_recorded(&frames[i]) << column;
	return found;
}

void capture_checks_note(struct capture_checks *checks, unsigned recorded)
{
	checks->file.recorded |= recorded;
}

bool capture_checks_take(struct capture_checks *checks, struct capture *capture, const char *path,
			 const struct frame *frames, size_t count, struct error *error)
{
	struct drops drops;

	checks->file.has_frames |= count != 0;
	capture_checks_note(checks, capture_checks_find(capture_checks_sought(checks), frames, count));
	if (capture_is_pipe(capture)) /* its end may never come */
		report_lacking(checks, path, checks->needed);
	capture_take_drops(capture, &drops);
	for (size_t i = 0; i < drops.count; i++)
		if (!take_drop(checks, path, drops.items[i], error))
			return false;
	return true;
}

/* A column that a lone file lacks and the query compares is left for the error. */
void capture_checks_end_file(struct capture_checks *checks, const char *path)
{
	report_lacking(checks, path, checks->run->file_count > 1 ? checks->needed : checks->needed & ~checks->compared);
	if (checks->file.stretches > STRETCHES_TOLD)
		notices_say(checks->run->notices,
			    "%s says that %" PRIu64 " packets were dropped in all, in %" PRIu64 " stretches of time",
			    name_of(path), checks->file.dropped, checks->file.stretches);
	checks->run->inexact |= checks->file.has_frames && checks->compared & ~checks->file.recorded;
	checks->has_frames |= checks->file.has_frames;
	checks->recorded |= checks->file.recorded;
	checks->file = (struct checked_file){ 0 };
}

bool capture_checks_finish(const struct capture_checks *checks, struct error *error)
{
	const struct run *run = checks->run;
	unsigned lacking = checks->has_frames ? checks->compared & ~checks->recorded : 0;

	if (!lacking)
		return true;

	const struct optional_column *column = &optional_columns[__builtin_ctz(lacking)];

	return error_set(error, ERROR_USAGE, "the query tests %s, which %s; only %s have it", column->name,
			 run->file_count > 1 ? "none of the captures records" : "this capture does not record",
			 column->recorded_by);
}
