/* How long answers stay in the hot tier before they are compressed, and how long they are kept at all. */
#pragma once

#include "cql/types/time_parse.h"
#include "userspace/store/write/commit_batch.h"

#define RETENTION_FOREVER INT64_MAX
#define RETENTION_HOT_AGE (3600 * SECOND)

enum { RETENTION_RULE_LIMIT = 256 };

struct retention_rule {
	char name[QUERY_NAME_LIMIT + 1];
	int64_t age; /* ns; 0 for the default */
	size_t size; /* 0 for no limit of its own */
};

struct retention {
	int64_t hot_age, age; /* ns */
	size_t rule_count;
	struct retention_rule rules[RETENTION_RULE_LIMIT];
};

#define RETENTION_DEFAULT ((struct retention){ .hot_age = RETENTION_HOT_AGE, .age = RETENTION_FOREVER })
