#include "userspace/export/ipfix/ipfix.h"

#include <inttypes.h>
#include <sys/param.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cql/types/time_parse.h"

#define INEXACT_NOTICE_INTERVAL (600 * SECOND)

/* Adds a record to a count and its hash. The interface index is left out, because it may differ after a restart. */
static void count_record(struct ipfix_count *count, const struct ipfix_flow *flow)
{
	struct ipfix_flow same = *flow;

	same.key.iface = 0;
	count->hash = XXH3_64bits_withSeed(&same, offsetof(struct ipfix_flow, tcp_flags), count->hash);
	count->records++;
}

static bool take_record(struct ipfix_receiver *receiver, const struct ipfix_flow *flow, enum ipfix_reason reason,
			struct error *error)
{
	struct ipfix *ipfix = CONTAINER_OF(receiver, struct ipfix, receiver);

	if (ipfix->muted)
		return true;
	if (ipfix->made.records < ipfix->skipped.records) {
		count_record(&ipfix->made, flow);
		ipfix->diverged =
			ipfix->made.records == ipfix->skipped.records && ipfix->made.hash != ipfix->skipped.hash;
		return !ipfix->diverged || error_set(error, ERROR_RUNTIME, "the stored windows have changed");
	}
	/* The record is counted only after this, which may send the earlier records and tell the observer the count. */
	if (!ipfix_session_add(&ipfix->session, flow, reason, error))
		return false;
	count_record(&ipfix->made, flow);
	ipfix->packets += flow->packets;
	ipfix->octets += flow->octets;
	return true;
}

static bool expire(struct ipfix *ipfix, int64_t now, struct error *error)
{
	ipfix->muted = now <= ipfix->sent;
	ipfix->reached = now;
	return ipfix_cache_expire(ipfix->cache, now, error);
}

/* If the step crosses `sent`, it is made in two parts, so that only the flows that expire after `sent` are sent. */
bool ipfix_advance(struct ipfix *ipfix, int64_t now, struct error *error)
{
	if (ipfix->reached < ipfix->sent && ipfix->sent < now && !expire(ipfix, ipfix->sent, error))
		return false;
	return now <= ipfix->reached || expire(ipfix, now, error);
}

static bool begin_window(struct sink *sink, const struct tick *tick, struct error *error)
{
	struct ipfix *ipfix = CONTAINER_OF(sink, struct ipfix, sink);
	const struct tick *last = &ipfix->tick;

	if (tick->start == TICK_NO_START ||
	    (tick->start < last->end && tick->end != last->end && tick->end - tick->start == last->end - last->start))
		return error_set(error, ERROR_USAGE,
				 "the query's windows overlap, so packets would be counted twice; use TUMBLE");
	if (tick->end - tick->start > ipfix->limits.active && !ipfix->told_span) {
		notices_say(ipfix->session.notices,
			    "records are cut only between windows, so they may span %" PRId64
			    " s, which is more than --active",
			    (tick->end - tick->start + SECOND - 1) / SECOND);
		ipfix->told_span = true;
	}
	if (!ipfix_advance(ipfix, tick->start, error))
		return false;
	/* After the clock was set back, one window can come twice. */
	if (ipfix_cache_is_empty(ipfix->cache) && tick->end > ipfix->reached)
		ipfix->since = ipfix->reached;
	ipfix->tick = *tick;
	ipfix->muted = tick->end <= ipfix->sent;
	return true;
}

/* IPFIX has no element for a record's quality, so an inexact window gives a notice. */
static void report_inexact(struct ipfix *ipfix, enum quality quality)
{
	struct value end = value_integer(TYPE_TIME, ipfix->tick.end);
	char text[VALUE_TEXT_SIZE];

	value_format(&end, text);
	ipfix->next_doubt = ipfix->tick.end + INEXACT_NOTICE_INTERVAL;
	notices_say(
		ipfix->session.notices,
		"the window that ends at %s is %s: counts from a sample are sent scaled up, and packets of no known "
		"flow as 0.0.0.0 with protocol 255 (said at most every 10 minutes)",
		text, quality_name(MIN(quality, QUALITY_PARTIAL)));
}

static bool take_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	struct ipfix *ipfix = CONTAINER_OF(sink, struct ipfix, sink);
	struct ipfix_flow part;

	if (grade.quality >= QUALITY_ESTIMATED && !ipfix->muted && ipfix->tick.end >= ipfix->next_doubt)
		report_inexact(ipfix, grade.quality);
	return ipfix_rows_read(&ipfix->rows, &ipfix->tick, values, grade.quality, &part, error) &&
	       (!part.packets || ipfix_cache_add(ipfix->cache, &part, ipfix->tick.end, error));
}

static bool end_window(struct sink *sink, struct error *error)
{
	struct ipfix *ipfix = CONTAINER_OF(sink, struct ipfix, sink);

	return ipfix_advance(ipfix, ipfix->tick.end, error);
}

bool ipfix_start(struct ipfix *ipfix, int64_t from, int64_t sent, struct error *error)
{
	ipfix->sink = (struct sink){ .begin = begin_window, .row = take_row, .end = end_window };
	ipfix->receiver.take = take_record;
	ipfix->tick = (struct tick){ 0 };
	ipfix->reached = ipfix->since = from;
	ipfix->sent = sent;
	ipfix->made = ipfix->skipped = (struct ipfix_count){ 0 };
	ipfix->diverged = false;
	ipfix_cache_close(ipfix->cache);
	ipfix->cache = ipfix_cache_open(ipfix->limits, &ipfix->receiver, error);
	return ipfix->cache;
}

bool ipfix_send_late(struct ipfix *ipfix, const struct tick *tick, const struct value *values, struct grade grade,
		     struct error *error)
{
	struct ipfix_flow part;

	ipfix->muted = false;
	return ipfix_rows_read(&ipfix->rows, tick, values, grade.quality, &part, error) &&
	       (!part.packets || take_record(&ipfix->receiver, &part, IPFIX_FORCED, error));
}

bool ipfix_drain(struct ipfix *ipfix, struct error *error)
{
	ipfix->muted = false;
	return ipfix_cache_empty(ipfix->cache, error) && ipfix_session_confirm(&ipfix->session, error);
}

void ipfix_free(struct ipfix *ipfix)
{
	ipfix_session_close(&ipfix->session);
	ipfix_cache_close(ipfix->cache);
	ipfix_rows_free(&ipfix->rows);
}
