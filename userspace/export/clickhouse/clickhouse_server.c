#include "userspace/export/clickhouse/clickhouse_server.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>
#define ZLIB_CONST
#include <zlib.h>

#include "cql/exec/memory/budget.h"
#include "userspace/input/text_file.h"
#include "userspace/output/memstream.h"

enum { CREDENTIALS_LIMIT = 16 << 10, DEFLATE_STEP = 64 << 10, GZIP_WINDOW = 16 + MAX_WBITS, DEFLATE_MEMORY = 8 };

/* ClickHouse's error codes. Later versions give AUTHENTICATION_FAILED for all of these. */
enum { UNKNOWN_USER = 192, WRONG_PASSWORD = 193, REQUIRED_PASSWORD = 194, AUTHENTICATION_FAILED = 516 };

struct clickhouse_server {
	struct http *http;
	z_stream zip;
	struct buffer body;
	const char *user, *password; /* in `credentials`, or NULL */
	char *credentials;
};

static bool parse_credentials(struct clickhouse_server *server, const char *path, struct error *error)
{
	char *rest = server->credentials;

	text_file_unify_line_ends(rest);
	for (size_t number = 1; rest; number++) {
		char *line = strsep(&rest, "\n");

		if (!strncmp(line, "user=", strlen("user=")))
			server->user = line + strlen("user=");
		else if (!strncmp(line, "password=", strlen("password=")))
			server->password = line + strlen("password=");
		else if (!strchr("#", line[strspn(line, " \t")])) /* neither a comment nor blank */
			return error_set(error, ERROR_USAGE, "%s:%zu: expected user=NAME or password=TEXT", path,
					 number);
	}
	if (server->password && !server->user)
		server->user = "default";
	return !server->user || (*server->user && !strchr(server->user, ':')) ||
	       error_set(error, ERROR_USAGE, "%s: the user's name must not be empty or hold a colon", path);
}

static bool read_credentials(struct clickhouse_server *server, const char *path, struct error *error)
{
	bool is_stdin = !strcmp(path, "-");
	int file = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);

	if (file < 0) /* the path is not quoted, in case it is a password given by mistake */
		return error_system(error, errno, "cannot open the file of --credentials");
	server->credentials = text_file_read(file, path, CREDENTIALS_LIMIT, error);
	if (!is_stdin)
		close(file);
	return server->credentials && parse_credentials(server, path, error);
}

static bool check_url(const char *url, struct error *error)
{
	const char *host = strstr(url, "://");

	if ((host && host[3 + strcspn(host + 3, "/?@")] == '@') || strstr(url, "?password=") ||
	    strstr(url, "&password="))
		return error_set(error, ERROR_USAGE,
				 "every user can read the URL in the process list; give the user and the password with "
				 "--credentials FILE");
	return !strpbrk(url, "#\n") || error_set(error, ERROR_USAGE, "the URL must be one line, with no #");
}

/* Without insert_distributed_sync, a Distributed table would reply before its shards had the rows. The caller frees the
 * result. */
static char *full_url(const struct clickhouse_address *address)
{
	char *url = NULL;
	size_t size;
	FILE *file = memstream_open(&url, &size);

	if (!file)
		return NULL;
	fprintf(file, "%s%cinsert_distributed_sync=1", address->url, strchr(address->url, '?') ? '&' : '?');
	if (address->database)
		fputs("&database=", file);
	for (const char *at = address->database; at && *at; at++)
		fprintf(file, "%%%02X", (unsigned char)*at);
	if (!fclose(file))
		return url;
	free(url);
	return NULL;
}

static bool connect_to(struct clickhouse_server *server, const struct clickhouse_address *address, struct error *error)
{
	struct http_settings settings = { .user = server->user,
					  .password = server->password,
					  .ca_file = address->ca_file,
					  .header = "Content-Encoding: gzip",
					  .cancel = address->cancel };
	char *url = full_url(address);

	if (!url || deflateInit2(&server->zip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW, DEFLATE_MEMORY,
				 Z_DEFAULT_STRATEGY) != Z_OK)
		error_no_memory(error);
	else
		server->http = http_open(url, "application/octet-stream", address->timeout, error);
	free(url);
	return server->http && http_configure(server->http, &settings, error);
}

struct clickhouse_server *clickhouse_server_open(const struct clickhouse_address *address, struct error *error)
{
	struct clickhouse_server *server = calloc(1, sizeof *server);

	if (!server)
		error_no_memory(error);
	else if (check_url(address->url, error) &&
		 (!address->credentials_file || read_credentials(server, address->credentials_file, error)) &&
		 connect_to(server, address, error))
		return server;
	clickhouse_server_close(server);
	return NULL;
}

void clickhouse_server_close(struct clickhouse_server *server)
{
	if (!server)
		return;
	http_close(server->http);
	deflateEnd(&server->zip);
	free(server->body.bytes);
	free(server->credentials);
	free(server);
}

static bool compress_body(struct clickhouse_server *server, const char *bytes, size_t size, int flush)
{
	struct budget budget = { .limit = SIZE_MAX, .used = server->body.capacity };
	struct error ignored;

	server->zip.next_in = (const Bytef *)bytes;
	server->zip.avail_in = (uInt)size;
	do {
		server->zip.next_out = buffer_extend(&server->body, DEFLATE_STEP, &budget, &ignored);
		server->zip.avail_out = DEFLATE_STEP;
		if (!server->zip.next_out)
			return false;
		deflate(&server->zip, flush);
		server->body.size -= server->zip.avail_out;
	} while (!server->zip.avail_out);
	return true;
}

static ssize_t write_body(void *server, const char *bytes, size_t size)
{
	return size <= UINT32_MAX && compress_body(server, bytes, size, Z_NO_FLUSH) ? (ssize_t)size : 0;
}

FILE *clickhouse_server_begin(struct clickhouse_server *server, struct error *error)
{
	FILE *file = fopencookie(server, "w", (cookie_io_functions_t){ .write = write_body });

	if (!file)
		error_no_memory(error);
	deflateReset(&server->zip);
	server->body.size = 0;
	return file;
}

/* Sets the error for a failed statement. Only ClickHouse's own messages are quoted, because a proxy's error page may
 * repeat the request. */
static bool explain(const struct clickhouse_server *server, const struct http_reply *reply, struct error *error)
{
	bool own = !strncmp(reply->body, "Code: ", strlen("Code: "));
	long code = own ? strtol(reply->body + strlen("Code: "), NULL, 10) : 0;

	if (reply->status == 401 || code == UNKNOWN_USER || code == WRONG_PASSWORD || code == REQUIRED_PASSWORD ||
	    code == AUTHENTICATION_FAILED)
		return error_set(error, ERROR_RUNTIME, "%s",
				 server->user
					 ? "ClickHouse refused the user or the password of --credentials"
					 : "ClickHouse wants a user and a password; give them with --credentials FILE");
	if (own && server->password && *server->password && strstr(reply->body, server->password))
		return error_set(error, ERROR_RUNTIME,
				 "ClickHouse answered with error %ld, whose text is not shown as it holds the password",
				 code);
	if (own)
		return error_set(error, ERROR_RUNTIME, "ClickHouse answered: %.*s",
				 (int)MIN(strcspn(reply->body, "\n"), 600), reply->body);
	if (reply->status == 200)
		return error_set(error, ERROR_RUNTIME, "the server does not answer as ClickHouse does");
	return error_set(error, ERROR_RUNTIME, "the server answered with status %ld%s", reply->status,
			 reply->status / 100 == 3 ? ", and redirects are not followed" : "");
}

bool clickhouse_server_send(struct clickhouse_server *server, FILE *file, struct http_reply *reply, struct error *error)
{
	bool written = !ferror(file);
	struct http_reply got;
	struct error cause;

	if (fclose(file) || !written || !compress_body(server, NULL, 0, Z_FINISH))
		return error_no_memory(error);
	if (!http_ask(server->http, (const char *)server->body.bytes, server->body.size, &got, &cause))
		return error_set(error, cause.kind, "no answer from ClickHouse: %s", cause.message);
	if (reply)
		*reply = got;
	/* An error that occurs after the headers were sent has status 200, and shows as a body. */
	return (got.status == 200 && (reply || !got.size)) || explain(server, &got, error);
}
