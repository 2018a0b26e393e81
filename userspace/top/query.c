#include "userspace/top/query.h"

#include <ctype.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "cql/plan/plan.h"
#include "cql/types/ip_protocol.h"
#include "userspace/kernel/clock.h"
#include "userspace/output/human_values.h"

#define KEY(column, kind)                                                                                              \
	{                                                                                                              \
		.name = (column), .type = (kind)                                                                       \
	}
#define PROTOCOL                                                                                                       \
	{                                                                                                              \
		.name = "proto", .type = TYPE_INT, .unit = UNIT_PROTOCOL                                               \
	}

const struct top_view top_views[TOP_VIEW_COUNT] = {
	[TOP_TALKERS] = { .name = "talkers",
			  .key_count = 1,
			  .keys = { KEY("src_ip", TYPE_IP) },
			  .next = TOP_CONVERSATIONS },
	[TOP_PORTS] = { .name = "ports",
			.key_count = 2,
			.keys = { PROTOCOL, KEY("port", TYPE_INT) },
			.next = TOP_TALKERS },
	[TOP_CONVERSATIONS] = { .name = "conversations",
				.key_count = 5,
				.keys = { KEY("src_ip", TYPE_IP), KEY("src_port", TYPE_INT), KEY("dst_ip", TYPE_IP),
					  KEY("dst_port", TYPE_INT), PROTOCOL },
				.next = TOP_CONVERSATIONS },
	[TOP_TARGETS] = { .name = "targets", .key_count = 1, .keys = { KEY("dst_ip", TYPE_IP) }, .next = TOP_TALKERS },
};

const struct heading_column top_measures[TOP_MEASURE_COUNT] = {
	[TOP_BPS] = { .name = "bps", .type = TYPE_FLOAT, .unit = UNIT_BITS_PER_SECOND, .role = ROLE_GAUGE },
	[TOP_PPS] = { .name = "pps", .type = TYPE_FLOAT, .unit = UNIT_PER_SECOND, .role = ROLE_GAUGE },
	[TOP_BYTES] = { .name = "bytes", .type = TYPE_INT, .unit = UNIT_BYTES, .role = ROLE_GAUGE },
	[TOP_PACKETS] = { .name = "packets", .type = TYPE_INT, .unit = UNIT_COUNT, .role = ROLE_GAUGE },
};

const char *const top_windows[TOP_WINDOW_COUNT] = { "10s", "1m", "1s" };

/* False if it does not fit. */
__attribute__((format(printf, 3, 4))) static bool append(char *text, size_t size, const char *format, ...)
{
	size_t used = strlen(text);
	va_list arguments;

	va_start(arguments, format);

	size_t length = vsnprintf(text + used, size - used, format, arguments);

	va_end(arguments);
	return length < size - used;
}

void top_query_table(const struct top_settings *settings, char query[TOP_QUERY_SIZE])
{
	const struct top_view *view = &top_views[settings->view];
	char keys[128] = "";

	for (size_t i = 0; i < view->key_count; i++)
		append(keys, sizeof keys, "%s%s", i ? ", " : "", view->keys[i].name);
	snprintf(query, TOP_QUERY_SIZE,
		 "SELECT %s,\n       bps, pps, SUM(len) AS bytes, COUNT(*) AS packets\n"
		 "FROM packets [RANGE %s SLIDE 1s]%s%s\nGROUP BY %s\nORDER BY %s%s LIMIT %d",
		 keys, top_windows[settings->window], *settings->filter ? "\nWHERE " : "", settings->filter, keys,
		 top_measures[settings->order].name, settings->ascending ? "" : " DESC", TOP_ROW_LIMIT);
}

void top_query_rates(const struct top_settings *settings, char query[TOP_QUERY_SIZE])
{
	snprintf(query, TOP_QUERY_SIZE,
		 "SELECT bps FILTER (WHERE direction = 'in') AS bps_in,\n"
		 "       bps FILTER (WHERE direction = 'out') AS bps_out,\n"
		 "       pps FILTER (WHERE direction = 'in') AS pps_in,\n"
		 "       pps FILTER (WHERE direction = 'out') AS pps_out\n"
		 "FROM packets [TUMBLE 1s]%s%s",
		 *settings->filter ? "\nWHERE " : "", settings->filter);
}

static bool compiles(const char *query, struct error *error)
{
	struct plan *plan =
		plan_compile(query, strlen(query), (struct plan_options){ .now = clock_real(), .live = true }, error);

	plan_free(plan);
	return plan;
}

/* A filter must be one condition, with no clause after it. So it must compile both as it is and in parentheses. */
static bool check_condition(const char *condition, size_t lead, struct error *error)
{
	static const char start[] = "SELECT COUNT(*) FROM packets [TUMBLE 1s] WHERE ";
	char query[TOP_QUERY_SIZE];

	snprintf(query, sizeof query, "%s%s", start, condition);
	if (!compiles(query, error)) {
		error->located &= error->span.start >= strlen(start) + lead;
		error->span.start -= error->located ? strlen(start) + lead : 0;
		return false;
	}
	snprintf(query, sizeof query, "%s(%s)", start, condition);
	return compiles(query, error) ||
	       error_set(error, ERROR_USAGE, "a filter is one condition, such as port = 443, with nothing after it");
}

static const char *implied_by(const char *typed)
{
	size_t length = strlen(typed);
	struct value value;

	if (value_parse(TYPE_IP, typed, length, &value))
		return "host = ";
	if (value_parse(TYPE_PREFIX, typed, length, &value))
		return "host IN ";
	if (value_parse(TYPE_INT, typed, length, &value))
		return "port = ";
	return protocol_number(typed, length) >= 0 ? "proto = " : "";
}

static bool refuse_length(struct error *error)
{
	return error_set(error, ERROR_USAGE, "a filter takes at most %d bytes", TOP_FILTER_SIZE - 1);
}

bool top_query_filter(struct top_settings *settings, const char *typed, struct error *error)
{
	char filter[TOP_FILTER_SIZE] = "";
	const char *implied = implied_by(typed);

	if (typed[strspn(typed, " ")]) {
		if (!append(filter, sizeof filter, "%s%s", implied, typed))
			return refuse_length(error);
		if (!check_condition(filter, strlen(implied), error))
			return false;
	}
	memcpy(settings->filter, filter, sizeof filter);
	return true;
}

static void write_equality(const struct heading_column *column, const struct value *key, char *text, size_t size)
{
	char shown[HUMAN_TEXT_SIZE];

	/* `port` is never NULL in a condition, and a packet has both ports or neither. */
	if (key->type == TYPE_NULL) {
		append(text, size, "%s IS NULL", strcmp(column->name, "port") ? column->name : "src_port");
		return;
	}
	human_format(key, column->unit, shown);
	append(text, size, "%s = %s", column->name, shown);
}

/* OR is the one operator that binds less tightly than AND. */
static bool holds_or(const char *condition)
{
	for (const char *at = condition; (at = strcasestr(at, "or")); at++)
		if (!isalnum((uint8_t)at[2]))
			return true;
	return false;
}

bool top_query_drill(struct top_settings *settings, const struct value *keys, struct error *error)
{
	const struct top_view *view = &top_views[settings->view];
	char filter[TOP_FILTER_SIZE] = "";
	bool loose = holds_or(settings->filter);
	bool fits = append(filter, sizeof filter, loose ? "(%s)" : "%s", settings->filter), narrowed = false;

	for (size_t i = 0; i < view->key_count; i++) {
		char equality[2 * HUMAN_TEXT_SIZE] = "";

		write_equality(&view->keys[i], &keys[i], equality, sizeof equality);

		/* Skip a condition that the filter already has. */
		const char *found = loose ? NULL : strstr(filter, equality),
			   *rest = found ? found + strlen(equality) : NULL;

		if (found && (found == filter || (found - filter >= 5 && !strncmp(found - 5, " AND ", 5))) &&
		    (!*rest || !strncmp(rest, " AND ", 5)))
			continue;
		fits &= append(filter, sizeof filter, "%s%s", *filter ? " AND " : "", equality);
		narrowed = true;
	}
	if (!fits)
		return refuse_length(error);
	if (!narrowed && view->next == settings->view)
		return error_set(error, ERROR_USAGE, "this is one conversation already; Esc goes back");
	memcpy(settings->filter, filter, sizeof filter);
	settings->view = view->next;
	return true;
}
