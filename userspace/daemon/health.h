/* The daemon's state at one moment, as `status` and the metrics report it. */
#pragma once

#include "cql/exec/sink/result_block.h"
#include "userspace/kernel/attach/iface_status.h"

struct table_health {
	uint32_t id;      /* stays the same when the table is resized */
	const char *kind; /* "all", "ipv4" or "wide" */
	uint64_t slots;   /* in one half, on all CPUs */
	double fill;      /* of the fullest stripe at the last switch, from 0 to 1 */
	size_t bytes;
};

struct query_health {
	const char *name;
	const struct heading *heading;
	const struct block *latest; /* its last tick is the latest answer; or NULL */
	size_t memory;
	bool failed;
	uint64_t shedding; /* the load made it keep one packet in this many at the last switch; or 0 */
	bool is_alert;
	uint64_t firing;   /* then: how many of its groups are */
	const char *blind; /* and why it cannot see, or NULL */
};

struct health {
	uint64_t seen, spilled, unattributed; /* packets, also before any restart */
	int64_t drain_lag;                    /* ns since the last switch that has been read */
	size_t table_bytes, table_limit, ring_bytes, state_bytes, state_limit, memory_limit;
	size_t store_bytes, store_limit;
	uint64_t failed_commits;
	const char *store_trouble; /* why nothing is being stored now, or NULL */
	const struct iface_statuses *ifaces;
	const struct table_health *tables;
	size_t table_count;
	const struct query_health *queries; /* the registered ones */
	size_t query_count;
};
