/* The small readers, of settings and of what other programs answer: any bytes are taken, or refused with a message.
 * The first byte chooses the reader. */
#include <assert.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "userspace/daemon/config.h"
#include "userspace/export/clickhouse/clickhouse_server.h"
#include "userspace/export/clickhouse/clickhouse_table.h"
#include "userspace/export/ipfix/ipfix_session.h"
#include "userspace/export/position_file.h"
#include "userspace/kernel/attach/attachment_file.h"
#include "userspace/kernel/attach/netlink.h"
#include "userspace/kernel/maps/sizing.h"
#include "userspace/whois/parsing_tree.h"

struct input {
	const char *text; /* with a NUL after it */
	size_t size;
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static char folder[] = "/dev/shm/pktql-fuzz-XXXXXX", path[sizeof folder + 16];
static struct http_reply next_reply;

static void remove_folder(void)
{
	static const char *const names[] = { "hooks", "hooks.lock" };
	int file = open(folder, O_PATH | O_CLOEXEC);

	for (size_t i = 0; i < LENGTH(names); i++)
		unlinkat(file, names[i], 0);
	rmdir(folder);
}

/* It has the name of the file of attachments, which alone is fixed. */
static const char *as_file(struct input input)
{
	if (!*path && mkdtemp(folder)) {
		snprintf(path, sizeof path, "%s/hooks", folder);
		atexit(remove_folder);
	}

	int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	ssize_t written = write(file, input.text, input.size);

	assert(written == (ssize_t)input.size);
	close(file);
	return path;
}

static bool read_config(struct input input, struct error *error)
{
	static struct config config;

	if (!config_read(as_file(input), &config, error))
		return false;
	assert(config.max_memory >= MEMORY_LEAST && config.max_series && config.series_expiry > 0);
	assert(config.retention.age > 0 && config.retention.hot_age >= SECOND && config.shed_above >= SHED_NEVER);
	assert(config.table_count <= CONFIG_TABLE_LIMIT && config.retention.rule_count <= RETENTION_RULE_LIMIT);
	return true;
}

/* What is read is saved, and reads back the same. */
static bool read_position(struct input input, struct error *error)
{
	struct position position, again;
	bool good = position_open(&position, as_file(input), error) && position_save(&position, error);
	struct position first = position;

	position_close(&position);
	if (!good)
		return false;
	good = position_open(&again, path, error);
	assert(good && again.id == first.id && again.id >= 0 && again.time == first.time &&
	       again.origin == first.origin && again.seen == first.seen && again.told == first.told);
	position_close(&again);
	return true;
}

/* Zeros fill the file up, as an entry is large. */
static bool read_attachments(struct input input, struct error *error)
{
	struct bpffs *bpffs = truncate(as_file(input), 4096) ? NULL : bpffs_open_as_is(folder, error);
	struct attachment_file file = attachment_file_start(bpffs);

	assert(bpffs);

	bool good = attachment_file_lock(&file, 0, error);

	for (size_t i = 0; i < file.count; i++)
		assert(attachment_file_find(&file, file.items[i].iface.name) &&
		       strlen(file.items[i].reason) < sizeof file.items[i].reason);
	attachment_file_free(&file);
	bpffs_close(bpffs);
	return good;
}

static bool read_trees(struct input input, struct error *error)
{
	struct whois_tree tree = { 0 };
	bool good = whois_tree_read(&tree, as_file(input), "t", error);

	assert(!good ||
	       (tree.node_count && tree.node_count <= WHOIS_NODE_LIMIT && tree.object_count <= WHOIS_OBJECT_LIMIT));
	whois_tree_free(&tree);
	return good;
}

static bool read_webhook(struct input input, struct error *error)
{
	struct http *http = http_open(input.text, "text/plain", SECOND, error);

	assert(!http || (*http_url(http) && !strchr(http_url(http), '\n')));
	http_close(http);
	return http;
}

static bool read_addresses(struct input input, struct error *error)
{
	struct ipfix_collector collector;

	if (!ipfix_collector_parse(&collector, input.text, error))
		return false;
	assert(*collector.host && strstr(input.text, collector.host) && strstr(input.text, collector.port));
	return true;
}

/* tests.mk puts this in the place of http_ask, so nothing is sent. */
__typeof__(http_ask) __wrap_http_ask;

bool __wrap_http_ask(struct http *http, const char *body, size_t size, struct http_reply *reply, struct error *error)
{
	(void)http, (void)body, (void)size, (void)error;
	*reply = next_reply;
	return true;
}

/* The file of credentials, a NUL, and the server's refusal. */
static bool read_refusal(struct input input, struct error *error)
{
	size_t length = strlen(input.text), skipped = MIN(length + 1, input.size);
	struct clickhouse_address address = { "http://127.0.0.1:1/", .timeout = SECOND,
					      .credentials_file = as_file((struct input){ input.text, length }) };
	struct clickhouse_server *server = clickhouse_server_open(&address, error);

	next_reply = (struct http_reply){ length % 2 ? 500 : 200, input.text + skipped, input.size - skipped };

	bool good = server && clickhouse_server_send(server, clickhouse_server_begin(server, error), NULL, error);

	assert(!good || (next_reply.status == 200 && !next_reply.size));
	clickhouse_server_close(server);
	return good;
}

static bool read_description(struct input input, struct error *error)
{
	static const struct heading_column column = { "n", .type = TYPE_INT };
	struct clickhouse_table *table = clickhouse_table_new("q", &(struct heading){ &column, .count = 1 }, error);
	struct clickhouse_found found;
	bool good = clickhouse_table_check(table, input.text, input.size, &found, error);

	assert(!good || !found.table || memmem(input.text, input.size, "q_raw", strlen("q_raw")));
	free(table);
	return good;
}

/* The kernel pads each attribute. */
static bool read_attributes(struct input input, struct error *error)
{
	size_t size = MNL_NLMSG_HDRLEN + MNL_ALIGN(input.size);
	struct nlmsghdr *reply = calloc(1, size);

	(void)error;
	reply->nlmsg_len = (uint32_t)size;
	memcpy(mnl_nlmsg_get_payload(reply), input.text, input.size);
	for (uint16_t type = 0; type < 4; type++) {
		const struct nlattr *outer = netlink_attribute(reply, 0, type), *inner = netlink_nested(outer, type);

		assert(strlen(netlink_text(outer)) + strlen(netlink_text(inner)) <= 2 * input.size);
		assert(outer || (!inner && !netlink_number(inner)));
		netlink_number(outer);
		netlink_number(inner);
	}
	free(reply);
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	static bool (*const readers[])(struct input, struct error *) = {
		read_config,    read_position, read_attachments, read_trees,      read_webhook,
		read_addresses, read_refusal,  read_description, read_attributes,
	};
	struct error error = { 0 };

	if (!size || *data < '0' || *data >= '0' + LENGTH(readers))
		return 0;

	char *text = calloc(1, size);
	bool good = readers[*data - '0']((struct input){ memcpy(text, data + 1, size - 1), size - 1 }, &error);

	assert(good || (error.kind && *error.message));
	free(text);
	return 0;
}
