#include "userspace/daemon/journal.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define SD_JOURNAL_SUPPRESS_LOCATION /* it would always be this file */
#include <systemd/sd-journal.h>

#include "userspace/output/text.h"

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
	const char *message = escaped ? escaped : event;

	if (!stderr_is_journal() || !send_entry(priority, event, name, message))
		fprintf(stderr, "%s: %s\n", program_invocation_short_name, message);
	free(escaped);
	free(name);
}
