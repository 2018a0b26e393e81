#include "cql/types/schema.h"

#include <strings.h>

size_t schema_time(const struct schema *schema)
{
	static const char *const names[] = { "ts", "time", "timestamp" };

	for (size_t name = 0; name < sizeof names / sizeof *names && (!schema->table || schema->change_log); name++)
		for (size_t i = 0; i < schema->count; i++)
			if (schema->columns[i].type == TYPE_TIME && !strcasecmp(schema->columns[i].name, names[name]))
				return i;
	return schema->count;
}
