/* The streams that every query can name. Each has a `struct source_type NAME_source` in cql/plan/sources/NAME.c. */
#pragma once

#define BUILT_IN_SOURCES(EACH_SOURCE) EACH_SOURCE(packets) EACH_SOURCE(flows)

/* For an array of their names. */
#define BUILT_IN_SOURCE_NAME(name) #name,
