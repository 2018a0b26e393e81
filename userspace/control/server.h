/* The daemon's end of the control socket. No client can block it, or make it hold more than a fixed amount. */
#pragma once

#include <systemd/sd-event.h>

#include "cql/exec/sink/result_block.h"
#include "userspace/control/protocol.h"

enum {
	SERVER_CLIENT_LIMIT = 256,
	SERVER_REQUEST_SECONDS = 5, /* from connecting, to send the request */
	/* Bytes queued for one client, and for all. A client that is reading may have one block of any size besides. */
	SERVER_CLIENT_QUEUE_LIMIT = 8 << 20,
	SERVER_QUEUE_LIMIT = 32 << 20,
};

struct server;
struct client;

/* Both are called only from the event loop, never from within a client_ function. */
struct server_handler {
	/* The request lasts as long as the client does. */
	void (*request)(struct server_handler *handler, struct client *client, const struct request *request);
	/* A client that was given to `request`, and not finished, has vanished, sent garbage or stopped reading. It
	 * must not be used again. `why` is NULL if it merely hung up. */
	void (*gone)(struct server_handler *handler, struct client *client, const char *why);
};

/* The caller must be the only daemon in that folder. Root, the daemon's own user and the group `pktql` can connect. */
struct server *server_open(sd_event *event, const char *runtime_dir, struct server_handler *handler,
			   struct notices *notices, struct error *error);
/* Gives clients up to a second to read what is queued, and removes the socket. Calls no handler. Takes NULL too. */
void server_close(struct server *server);
size_t server_client_count(const struct server *server);

/* These queue the message and return at once. If that fails, the client is dropped, and `gone` is called soon after. A
 * block is held until it is sent, even after client_finish, so its budget must last until server_close. */
void client_send_heading(struct client *client, const struct heading *heading);
void client_send_block(struct client *client, struct block *block);
void client_send_notice(struct client *client, const char *message);
/* Sends the outcome, NULL being success. The client must not be used again. */
void client_finish(struct client *client, const struct error *error);
