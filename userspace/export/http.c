#include "userspace/export/http.h"

#include <ctype.h>
#include <curl/curl.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cql/types/time_parse.h"

/* libcurl is loaded with dlopen when it is needed. Linking it and its dependencies would more than double the start-up
 * time of every pktql command. */
#define LIBRARY "libcurl.so.4"
#define FUNCTIONS(each)                                                                                                \
	each(easy_init) each(easy_setopt) each(easy_perform) each(easy_getinfo) each(easy_strerror) each(easy_cleanup) \
		each(slist_append) each(slist_free_all) each(url) each(url_set) each(url_get) each(url_strerror)       \
			each(url_cleanup) each(free)

enum { REPLY_LIMIT = 1 << 20 };

struct http {
#define DECLARE(name) __typeof__(curl_##name) *name;
	struct {
		FUNCTIONS(DECLARE)
	} curl;
#undef DECLARE
	CURL *handle;
	struct curl_slist *headers;
	bool typed; /* `headers` include a Content-Type */
	char *lines;
	const char *url; /* in `lines` */
	size_t reply_size;
	char reply[REPLY_LIMIT + 1];
};

/* libcurl is never unloaded, because its TLS library registers exit handlers. */
static bool load(struct http *http, struct error *error)
{
	void *library = dlopen(LIBRARY, RTLD_LAZY);

#define FIND(name) &&(http->curl.name = dlsym(library, "curl_" #name))
	if (library FUNCTIONS(FIND))
		return true;
#undef FIND
	error_set(error, ERROR_UNAVAILABLE, "HTTP needs libcurl 7.80 or later (Debian's libcurl4): %s", dlerror());
	return false;
}

static bool check_url(const struct http *http, struct error *error)
{
	CURLU *parts = http->curl.url();
	char *scheme = NULL;

	if (!parts)
		return error_no_memory(error);

	CURLUcode code = http->curl.url_set(parts, CURLUPART_URL, http->url, 0);

	if (!code)
		code = http->curl.url_get(parts, CURLUPART_SCHEME, &scheme, 0);

	bool good = !code && (!strcmp(scheme, "http") || !strcmp(scheme, "https"));

	http->curl.free(scheme);
	http->curl.url_cleanup(parts);
	if (code && code != CURLUE_BAD_SCHEME && code != CURLUE_UNSUPPORTED_SCHEME)
		return error_set(error, ERROR_USAGE, "the URL is not valid: %s", http->curl.url_strerror(code));
	return good || error_set(error, ERROR_USAGE, "the URL must start with http:// or https://");
}

static bool add_header(struct http *http, const char *line, struct error *error)
{
	struct curl_slist *longer = http->curl.slist_append(http->headers, line);

	if (!longer)
		return error_no_memory(error);
	http->headers = longer;
	http->typed |= !strncasecmp(line, "Content-Type:", strlen("Content-Type:"));
	return true;
}

static bool is_header(const char *line)
{
	const char *at = line;

	while (isalnum((unsigned char)*at) || *at == '-' || *at == '_')
		at++;
	return at > line && *at == ':' && strncmp(at, "://", 3) != 0 && !strchr(at, '\r');
}

static bool read_lines(struct http *http, struct error *error)
{
	char *rest = http->lines;

	for (size_t number = 1; rest; number++) {
		char *line = strsep(&rest, "\n"), *end = line + strlen(line);

		while (end > line && isspace((unsigned char)end[-1]))
			*--end = '\0';
		line += strspn(line, " \t");
		if (!*line || *line == '#')
			continue;
		if (!http->url)
			http->url = line;
		else if (!is_header(line))
			return error_set(error, ERROR_USAGE,
					 "line %zu follows the URL, but is no header like 'Name: value'", number);
		else if (!add_header(http, line, error))
			return false;
	}
	return http->url ? check_url(http, error) : error_set(error, ERROR_USAGE, "there is no URL");
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libcurl gives the type */
static size_t keep_reply(char *bytes, size_t size, size_t count, void *context)
{
	struct http *http = context;
	size_t kept = MIN(size * count, REPLY_LIMIT - http->reply_size);

	memcpy(http->reply + http->reply_size, bytes, kept);
	http->reply_size += kept;
	return size * count;
}

static int watch_cancel(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send, curl_off_t sent)
{
	(void)to_get, (void)got, (void)to_send, (void)sent;
	return cancel_has_come(context);
}

static bool set_up(struct http *http, const char *content_type, int64_t timeout, struct error *error)
{
	char type[128];

	snprintf(type, sizeof type, "Content-Type: %s", content_type);
	/* An empty Expect keeps a large body from waiting a second for "100 Continue". */
	if ((!http->typed && !add_header(http, type, error)) || !add_header(http, "Expect:", error))
		return false;
	http->handle = http->curl.easy_init();

#define SET(option, value) (http->curl.easy_setopt(http->handle, CURLOPT_##option, value) == CURLE_OK)
	return (http->handle && SET(URL, http->url) && SET(HTTPHEADER, http->headers) &&
		SET(USERAGENT, "pktql/" PKTQL_VERSION) && SET(WRITEFUNCTION, keep_reply) && SET(WRITEDATA, http) &&
		SET(TIMEOUT_MS, (long)MIN(MAX(timeout / MILLISECOND, 1), INT32_MAX))) ||
	       error_set(error, ERROR_RUNTIME, "cannot set up libcurl");
}

struct http *http_open(const char *target, const char *content_type, int64_t timeout, struct error *error)
{
	struct http *http = calloc(1, sizeof *http);

	if (!http || !(http->lines = strdup(target)))
		error_no_memory(error);
	else if (load(http, error) && read_lines(http, error) && set_up(http, content_type, timeout, error))
		return http;
	http_close(http);
	return NULL;
}

void http_close(struct http *http)
{
	if (!http)
		return;
	if (http->handle)
		http->curl.easy_cleanup(http->handle);
	if (http->headers)
		http->curl.slist_free_all(http->headers);
	free(http->lines);
	free(http);
}

const char *http_url(const struct http *http)
{
	return http->url;
}

bool http_configure(struct http *http, const struct http_settings *settings, struct error *error)
{
	if (settings->header && !add_header(http, settings->header, error))
		return false;
	return (SET(HTTPHEADER, http->headers) && SET(USERNAME, settings->user) && SET(PASSWORD, settings->password) &&
		(!settings->ca_file || (SET(CAINFO, settings->ca_file) && SET(CAPATH, (char *)NULL))) &&
		SET(XFERINFOFUNCTION, watch_cancel) && SET(XFERINFODATA, (void *)settings->cancel) &&
		SET(NOPROGRESS, (long)!settings->cancel)) ||
	       error_set(error, ERROR_RUNTIME, "cannot set up libcurl");
}

/* Errors use curl_easy_strerror, and not the error buffer, whose text names the host. */
bool http_ask(struct http *http, const char *body, size_t size, struct http_reply *reply, struct error *error)
{
	*reply = (struct http_reply){ .body = http->reply };
	http->reply_size = 0;
	if (!SET(POSTFIELDSIZE_LARGE, (curl_off_t)size) || !SET(POSTFIELDS, body))
		return error_no_memory(error);

	CURLcode code = http->curl.easy_perform(http->handle);

	http->reply[http->reply_size] = '\0';
	reply->size = http->reply_size;
	if (code)
		return error_set(error, ERROR_RUNTIME, "%s", http->curl.easy_strerror(code));
	http->curl.easy_getinfo(http->handle, CURLINFO_RESPONSE_CODE, &reply->status);
	return true;
}

bool http_post(struct http *http, const char *body, size_t size, long *status, struct error *error)
{
	struct http_reply reply;
	bool answered = http_ask(http, body, size, &reply, error);

	*status = reply.status;
	return answered && (reply.status / 100 == 2 ||
			    error_set(error, ERROR_RUNTIME, "the server answered with status %ld%s", reply.status,
				      reply.status / 100 == 3 ? ", and redirects are not followed" : ""));
}
