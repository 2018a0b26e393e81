/* What a checkpoint's bytes are, so that they cannot change while its version stays. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <inttypes.h>
#include <string.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cql/exec/executor.h"
#include "cql/exec/state/checkpoint_version.h"

#define START (1700000000 * SECOND)
#define STREAM "CREATE STREAM s (k INT, v INT); "

enum { DIGESTS_VERSION = 2 };

/* Versions 1 and 2 have the same digests. */
static const struct {
	uint64_t digest;
	const char *query;
} saved[] = {
	{ 0xaf60c94d14e6769f,
	  STREAM "SELECT k, COUNT(*), SUM(v), MIN(v), MAX(v), AVG(v) FROM s [RANGE 3s SLIDE 1s] GROUP BY k" },
	{ 0x54dd80a142fe53eb, STREAM "SELECT k, COUNT(DISTINCT v), PERCENTILE(v, 0.5), STDDEV(v) FROM s GROUP BY k" },
	{ 0xb1d2fb47c645c163, STREAM "SELECT SUM(v) FROM s [ROWS 4] OUTPUT EVERY 3 ROWS" },
	{ 0xd15db7b044d0df76, STREAM "RSTREAM(SELECT k, v FROM s [PARTITION BY k ROWS 2])" },
	{ 0x9e6cc81e9149aae8,
	  STREAM "ISTREAM(SELECT a.k, b.v FROM s [RANGE 2s] a LEFT JOIN s [RANGE 4s] b ON a.v = b.k)" },
	{ 0xfc107b79afc13762, STREAM "SELECT k, SUM(v) AS n FROM s [TUMBLE 2s] GROUP BY k ORDER BY n DESC, k LIMIT 2" },
	{ 0xa9bb3d495e9b2384, STREAM "SELECT k, EXPECTED(SUM(v)) FROM s [TUMBLE 1s] GROUP BY k" },
	{ 0x756f9d1edebeafec, STREAM "CREATE ALERT a FOR 2s AS SELECT k, SUM(v) FROM s [TUMBLE 1s] GROUP BY k" },
	{ 0x64becdc5afa855c8,
	  "SELECT src_ip, COUNT(*), SUM(len), MIN(len), MAX(src_mac) FROM packets [RANGE 3s SLIDE 1s] GROUP BY 1" },
};

struct digester {
	struct checkpoint checkpoint;
	uint64_t digest;
	uint8_t last[64];
	size_t last_size;
};

static struct error error;

static bool append(struct checkpoint *checkpoint, int64_t piece, const uint8_t *bytes, size_t size,
		   struct error *failure)
{
	struct digester *digester = (struct digester *)checkpoint;

	(void)failure;
	digester->digest += XXH3_64bits_withSeed(bytes, size, (uint64_t)piece);
	digester->last_size = size < sizeof digester->last ? size : 0;
	memcpy(digester->last, bytes, digester->last_size);
	return true;
}

static bool drop(struct checkpoint *checkpoint, int64_t piece, struct error *failure)
{
	(void)checkpoint, (void)piece, (void)failure;
	return true;
}

static void ignore(struct notices *notices, const char *message)
{
	(void)notices, (void)message;
}

static uint64_t digest_of(const char *query)
{
	struct digester digester = { .checkpoint = { .append = append, .drop = drop } };
	struct budget budget = { .limit = 64 << 20 };
	struct sink sink = { .begin = sink_skip_begin, .row = sink_skip_row, .end = sink_skip_end };
	struct executor_options options = { .budget = &budget,
					    .sink = &sink,
					    .notices = &(struct notices){ ignore },
					    .checkpoint = &digester.checkpoint };
	struct plan *plan = plan_compile(query, strlen(query),
					 (struct plan_options){ .now = START, .live = true, .standing = true }, &error);
	struct executor *executor = plan ? executor_open(plan, &options, &error) : NULL;

	if (!executor) {
		fail_msg("%s: %s", query, error.message);
		return 0;
	}
	executor_set_start(executor, START);
	executor_gap(executor, (struct gap){ .from = START + 9 * SECOND,
					     .to = START + 10 * SECOND,
					     .quality = QUALITY_SHORT,
					     .unwatched = true });
	for (int64_t i = 0; i < 20; i++) {
		struct value row[] = { value_integer(TYPE_INT, i % 3), value_integer(TYPE_INT, i * i % 7) };
		int64_t now = START + i * 300 * MILLISECOND;

		assert_true(executor_advance(executor, now, &error));
		assert_true(plan->scan_count || executor_feed(executor, 0, now, row, &error));
	}
	assert_true(executor_save(executor, &error));
	executor_close(executor);
	plan_free(plan);
	return digester.digest;
}

static void test_bytes_go_with_the_version(void **state)
{
	size_t changed = 0;

	(void)state;
	assert_int_equal(CHECKPOINT_VERSION, DIGESTS_VERSION);
	for (size_t i = 0; i < LENGTH(saved); i++) {
		uint64_t digest = digest_of(saved[i].query);

		if (digest != saved[i].digest)
			print_error("0x%016" PRIx64 " is now the digest of %s\n", digest, saved[i].query);
		changed += digest != saved[i].digest;
	}
	if (changed)
		fail_msg("saved state has changed: raise CHECKPOINT_VERSION, and go on reading the older versions");
}

static void test_version_is_read_back(void **state)
{
	struct digester kept = { .checkpoint = { .append = append, .drop = drop } };
	const uint8_t newer[8] = { CHECKPOINT_VERSION + 1 };

	(void)state;
	assert_true(checkpoint_save_version(&kept.checkpoint, &error));
	assert_int_equal(checkpoint_read_version(kept.last, kept.last_size), CHECKPOINT_VERSION);
	assert_true(checkpoint_refuse_newer("q", kept.last, kept.last_size, &error));
	kept.last[0]++; /* damage is not taken for a newer version */
	assert_int_equal(checkpoint_read_version(kept.last, kept.last_size), 0);
	assert_true(checkpoint_refuse_newer("q", kept.last, kept.last_size, &error));
	assert_true(checkpoint_append(&kept.checkpoint, 0, PIECE_VERSION, newer, sizeof newer, &error));
	assert_false(checkpoint_refuse_newer("q", kept.last, kept.last_size, &error));
	assert_non_null(strstr(error.message, "state of q has checkpoint version 3"));
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(test_bytes_go_with_the_version),
					    cmocka_unit_test(test_version_is_read_back) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
