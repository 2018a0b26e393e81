#include "userspace/daemon/journal.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#define SD_JOURNAL_SUPPRESS_LOCATION /* it would always be this file */
#include <systemd/sd-journal.h>

#include "userspace/output/memstream.h"
#include "userspace/output/safe_text.h"

/* The variable is inherited by processes whose stderr goes elsewhere: see systemd.exec(5). */
static bool stderr_is_journal(void)
{
	const char *stream = getenv("JOURNAL_STREAM");
	struct stat status;
	char own[48];

	if (!stream || fstat(STDERR_FILENO, &status))
		return false;
	snprintf(own, sizeof own, "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
	return !strcmp(stream, own);
}

/* Without a query, the fields end one early. */
static bool send_entry(int priority, const char *event, const char *query, const char *message)
{
	return sd_journal_send("MESSAGE=%s", message, "PRIORITY=%d", priority, "SYSLOG_IDENTIFIER=%s",
			       program_invocation_short_name, "PKTQL_EVENT=%s", event, query ? "PKTQL_QUERY=%s" : NULL,
			       query, NULL) >= 0;
}

void journal_say(int priority, const char *event, const char *query, const char *format, ...)
{
	char raw[4096];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(raw, sizeof raw, format, arguments);
	va_end(arguments);

	char *escaped = text_escaped(raw, strlen(raw)), *name = query ? text_escaped(query, strlen(query)) : NULL;
	const char *message = escaped ? escaped : "out of memory for a message";

	if (!stderr_is_journal() || !send_entry(priority, event, name, message))
		fprintf(stderr, "%s: %s\n", program_invocation_short_name, message);
	free(escaped);
	free(name);
}

enum { FIELD_NAME_LIMIT = 64 /* the journal's own */, TOLD_TEXT = 256, TOLD_COLUMNS = 64 };

static void write_value(FILE *file, const struct value *value)
{
	char text[VALUE_TEXT_SIZE];

	if (value->type == TYPE_TEXT)
		text_write(file, value->text.bytes, MIN(value->text.length, (size_t)TOLD_TEXT));
	else
		fwrite(text, 1, value_format(value, text), file);
}

/* A field's name holds only capitals, digits and underscores. Each field ends with a NUL, which no value holds. */
static void write_field(FILE *file, const char *prefix, const char *name, const struct value *value)
{
	fputs(prefix, file);
	for (size_t i = 0; name[i] && strlen(prefix) + i < FIELD_NAME_LIMIT; i++)
		fputc(isascii(name[i]) && isalnum(name[i]) ? toupper(name[i]) : '_', file);
	fputc('=', file);
	write_value(file, value);
	fputc(0, file);
}

/* The message comes first. */
static void write_fields(FILE *file, const struct heading *heading, size_t count, const struct value *event,
			 struct grade grade)
{
	fputs("MESSAGE=alert ", file);
	write_value(file, &event[EVENT_ALERT]);
	fputs(" is ", file);
	write_value(file, &event[EVENT_STATE]);
	for (size_t i = EVENT_COLUMNS; i < count; i++) {
		fputs(i == EVENT_COLUMNS ? ": " : " ", file);
		text_write(file, heading->columns[i].name, strlen(heading->columns[i].name));
		fputc('=', file);
		write_value(file, &event[i]);
	}
	fprintf(file, "%cPRIORITY=%d%cSYSLOG_IDENTIFIER=%s%cPKTQL_EVENT=alert%cPKTQL_QUALITY=%s%c", 0,
		*event[EVENT_STATE].text.bytes == 'f' ? LOG_WARNING : LOG_NOTICE, 0, program_invocation_short_name, 0,
		0, quality_name(grade.quality), 0);
	write_field(file, "PKTQL_", "query", &event[EVENT_ALERT]);
	for (size_t i = 0; i < count; i++)
		write_field(file, i < EVENT_COLUMNS ? "PKTQL_" : "PKTQL_COLUMN_", heading->columns[i].name, &event[i]);
}

void journal_alert(const struct heading *heading, const struct value *event, struct grade grade)
{
	struct iovec fields[TOLD_COLUMNS + 8];
	char *text = NULL;
	size_t size = 0;
	FILE *file = memstream_open(&text, &size);
	int count = 0;

	if (!file)
		return;
	write_fields(file, heading, MIN(heading->count, (size_t)TOLD_COLUMNS), event, grade);
	for (char *field = fclose(file) ? NULL : text; field && field < text + size; field += strlen(field) + 1)
		fields[count++] = (struct iovec){ .iov_base = field, .iov_len = strlen(field) };
	if (count && (!stderr_is_journal() || sd_journal_sendv(fields, count) < 0))
		fprintf(stderr, "%s: %s\n", program_invocation_short_name, text + strlen("MESSAGE="));
	free(text);
}
