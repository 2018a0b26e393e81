#include "cql/types/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

__attribute__((format(printf, 3, 0))) static void describe(struct error *error, enum error_kind kind,
							   const char *format, va_list arguments)
{
	error->kind = kind;
	error->located = error->starved = error->store_damaged = false;
	vsnprintf(error->message, sizeof error->message, format, arguments);
}

bool error_set(struct error *error, enum error_kind kind, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	describe(error, kind, format, arguments);
	va_end(arguments);
	return false;
}

bool error_at(struct error *error, struct span span, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	describe(error, ERROR_USAGE, format, arguments);
	va_end(arguments);
	error->located = true;
	error->span = span;
	return false;
}

bool error_system(struct error *error, int code, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	describe(error, ERROR_RUNTIME, format, arguments);
	va_end(arguments);

	size_t used = strlen(error->message);

	snprintf(error->message + used, sizeof error->message - used, ": %s", strerror(code));
	return false;
}

bool error_no_memory(struct error *error)
{
	error_set(error, ERROR_RUNTIME, "the system is out of memory");
	error->starved = true;
	return false;
}

void notices_say(struct notices *notices, const char *format, ...)
{
	struct error notice;
	va_list arguments;

	va_start(arguments, format);
	describe(&notice, ERROR_NONE, format, arguments);
	va_end(arguments);
	notices->say(notices, notice.message);
}
