/* The daemon's queries: admits them within the memory budget, and has the kernel count for them. */
#pragma once

#include "userspace/daemon/config.h"
#include "userspace/daemon/queries/memory_pool.h"
#include "userspace/daemon/queries/table_sharing.h"

enum { QUERY_LIMIT = 500 };

/* The latest query that had failed when it left the registry, of those that read one stream. */
struct reader_failure {
	char stream[QUERY_NAME_LIMIT + 1], query[QUERY_NAME_LIMIT + 1];
	int64_t removed; /* ns since the epoch */
	struct error cause;
	struct reader_failure *next;
};

struct registry {
	struct standing_context context;
	struct standing *queries;               /* oldest first */
	struct reader_failure *reader_failures; /* at most one for each stream */
	int64_t last_id;
	struct memory_pool pool;
	unsigned prog_arrays; /* that hooks use, or may soon */
	struct sharing sharing;
	struct plan *packet_count; /* counts every packet, for the daemon's health */
	uint32_t next_table_group;
	bool gathering;    /* queries are admitted without a program, which registry_reconfigure then makes for all */
	bool name_unknown; /* is why the last query could not be compiled */
};

/* The table of `packet_count`, which no query's scan shares. */
enum { PACKET_COUNT_TABLE_GROUP = 0 };

/* The monitor and the batch are set later. */
bool registry_open(struct registry *registry, size_t memory, struct iface_history *ifaces, struct error *error);
void registry_close(struct registry *registry, const struct error *why);

/* A registered query that is not leaving, or NULL. */
struct standing *registry_find(const struct registry *registry, const char *name);
/* The same, or an error that names the nearest. */
struct standing *registry_require(const struct registry *registry, const char *name, struct error *error);
bool registry_check_name(const char *name, struct error *error);

/* The registered definitions as one text, for free(); and a query compiled with them. NULL on error. */
char *registry_catalog(const struct registry *registry, struct error *error);
struct standing *registry_compile(struct registry *registry, const struct stored_query *stored, struct error *error);
/* A query that needs the definition, or NULL. */
const struct standing *registry_find_user(const struct registry *registry, const struct standing *definition);

/* Puts one from the store at the end. */
void registry_append(struct registry *registry, struct standing *query);
/* Works out `sharing` for the queries as they are. One whose scans no longer suit their table groups fails. */
void registry_share(struct registry *registry);
/* Makes the kernel count for the queries as they are. Fails only if something could not be changed. */
bool registry_reconfigure(struct registry *registry, struct error *error);

/* Compiles a new query and has the kernel count for it, all between two switches. It starts at the next flip, unless it
 * is withdrawn before. With no name it is a one-off. */
struct standing *registry_admit(struct registry *registry, const char *name, const char *text, bool from_file,
				struct error *error);
/* Removes a query that has not started, or whose end has been committed. */
void registry_withdraw(struct registry *registry, struct standing *query);
/* NULL if no reader of that stream has left as failed. */
const struct reader_failure *registry_reader_failure(const struct registry *registry, const char *stream);

/* The most that one query's executor may hold now. */
size_t registry_memory_share(struct registry *registry, const struct standing *query);
/* Brings up to date what tables that are being read may take. */
void registry_make_room_for_tables(struct registry *registry);
