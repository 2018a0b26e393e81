/* HTTP POSTs to one URL. The URL and the headers may hold secrets, so no error quotes any part of them. */
#pragma once

#include <stddef.h>

#include "cql/types/error.h"
#include "userspace/export/backoff.h"

struct http;

/* `target` is an http or https URL, and then any number of lines like `Authorization: Bearer abc`. Blank lines and
 * those that start with # are left out. `timeout` is for each whole POST, in ns. NULL on error. */
struct http *http_open(const char *target, const char *content_type, int64_t timeout, struct error *error);
/* Takes NULL too. */
void http_close(struct http *http);

/* The URL from `target`. It is valid until http_close. */
const char *http_url(const struct http *http);
/* Succeeds on a status from 200 to 299. A redirect is not followed, as it would take the secrets elsewhere.
 * `status` is set to 0 if there was no reply. */
bool http_post(struct http *http, const char *body, size_t size, long *status, struct error *error);

/* All of these may be NULL. */
struct http_settings {
	const char *user, *password; /* for Basic authentication */
	const char *ca_file;         /* in place of the system's certificates */
	const char *header;          /* one more header line, such as a Content-Encoding */
	const struct cancel *cancel; /* aborts a POST within a second; it must outlive `http` */
};

bool http_configure(struct http *http, const struct http_settings *settings, struct error *error);

struct http_reply {
	long status;
	const char *body; /* NUL-terminated, and valid until the next POST */
	size_t size;      /* anything past the first MiB is left out */
};

/* Like http_post, but succeeds on any status, and gives the reply. */
bool http_ask(struct http *http, const char *body, size_t size, struct http_reply *reply, struct error *error);
