#include "cql/exec/sink/sink.h"

const char *quality_name(enum quality quality)
{
	static const char *const names[] = { "exact", "short", "estimated", "partial", "other" };

	return names[quality];
}

bool sink_skip_begin(struct sink *sink, const struct tick *tick, struct error *error)
{
	(void)sink, (void)tick, (void)error;
	return true;
}

bool sink_skip_row(struct sink *sink, const struct value *values, struct grade grade, struct error *error)
{
	(void)sink, (void)values, (void)grade, (void)error;
	return true;
}

bool sink_skip_end(struct sink *sink, struct error *error)
{
	(void)sink, (void)error;
	return true;
}

void sink_report_empty(struct notices *notices, int64_t end, enum quality quality)
{
	char text[VALUE_TEXT_SIZE];

	time_text(end, text);
	if (end > 0)
		notices_say(notices, "the window that ends at %s is %s, and may have had rows", text,
			    quality_name(quality));
	else
		notices_say(notices, "the answer is %s, and may have had rows", quality_name(quality));
}
