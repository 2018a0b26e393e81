/* Any bytes make either a plan with a sound heading, or one message with a place inside them. */
#include "cql/plan/plan.h"
#include "cql/types/time_parse.h"

#include <assert.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_query(const char *text, size_t length)
{
	struct plan_options options = { .now = 1700000000 * SECOND, .live = length & 1, .standing = length % 4 == 3 };
	struct error error = { 0 };
	struct plan *plan = plan_compile(text, length, options, &error);

	if (!plan) {
		assert(error.kind == ERROR_USAGE && *error.message);
		assert(!error.located || error.span.start + error.span.length <= length);
		return;
	}
	assert(plan->heading.count && (plan->scan_count || plan->input_count));
	for (size_t i = 0; i < plan->heading.count; i++) {
		assert(plan->heading.columns[i].type <= TYPE_MAC);
		for (size_t earlier = 0; earlier < i; earlier++)
			assert(strcasecmp(plan->heading.columns[earlier].name, plan->heading.columns[i].name) != 0);
	}
	plan_free(plan);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	/* Few mutations of a whole query are valid, so the bytes also stand in for each part of one. */
	static const char *const surroundings[][2] = {
		{ "SELECT ", " FROM packets" },
		{ "SELECT ", ", COUNT(*) FROM packets [RANGE 2s] GROUP BY ALL" },
		{ "SELECT MAX(", ") FROM packets [TUMBLE 1s]" },
		{ "SELECT COUNT(*) FROM packets WHERE ", "" },
		{ "SELECT SUM(len) AS a FROM packets ", "" },
		{ "CREATE STREAM s (ts TIME, len INT, k TEXT); SELECT * FROM s ", "" },
		{ "SELECT * FROM (", ") [TUMBLE 2s]" },
	};
	struct arena arena = { 0 };
	const char *part = arena_text(&arena, (const char *)data, size);

	check_query((const char *)data, size);
	for (size_t i = 0; i < LENGTH(surroundings); i++) {
		const char *query = arena_format(&arena, "%s%s%s", surroundings[i][0], part, surroundings[i][1]);

		check_query(query, strlen(query));
	}
	arena_free(&arena);
	return 0;
}
