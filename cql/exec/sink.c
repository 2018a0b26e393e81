#include "cql/exec/sink.h"

void sink_report_empty(struct notices *notices, int64_t end)
{
	char text[VALUE_TEXT_SIZE];

	value_format(&(struct value){ .type = TYPE_TIME, .integer = end }, text);
	notices_say(notices, "the window that ends at %s is partial, and may have had rows", text);
}
