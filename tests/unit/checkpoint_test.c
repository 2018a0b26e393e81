/* A restart changes no answer, and a checkpoint's bytes do not change while its version stays. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <inttypes.h>

#include "cql/exec/accuracy/rng.h"
#include "tests/unit/restarted_query.h"

enum { DIGESTS_VERSION = 2, ROWS = 100, SEEDS = 12 };

/* Of each query's checkpoint. */
static const uint64_t digests[LENGTH(restarted_queries)] = {
	0x4eb8f1dad5caceb7, 0x6c050a7459ee976e, 0x748ddae8eb585459, 0xaddb5283fe11db47, 0x9355bdea3f514419,
	0x4b6b42223bd7c577, 0x2971eb4613e98b3d, 0x816809091687a0f3, 0x697dbdb6482eef2f, 0x292da8166d787b38,
	0xafd25712cc0eea38, 0x24e13d25e5d3f678, 0xf9cc2f994ce646d7, 0xc69e7fb960839211, 0xcf1b26a4504e8a80,
	0x45f5fd34f034253a, 0x74d9f5813ca7c55e, 0x34116e5adf51483b, 0xbf080119caab5d16, 0x647f5ef1fefb3deb,
	0x2c8505cd5ba5d3b8, 0x7453576e51384f9b,
};

static struct restarted run;

static void make_rows(uint8_t rows[3 * ROWS], uint64_t seed)
{
	struct rng rng = { .state = seed };

	for (size_t i = 0; i < 3 * ROWS; i++)
		rows[i] = (uint8_t)(rng_next(&rng) >> 32);
}

static void test_restarts_change_no_answer(void **state)
{
	uint64_t kinds = 0;
	uint8_t rows[3 * ROWS];

	(void)state;
	for (size_t i = 0; i < LENGTH(restarted_queries); i++) {
		restarted_compile(&run, restarted_queries[i]);
		for (size_t node = 0; node < run.plan->circuit->node_count; node++)
			kinds |= UINT64_C(1) << run.plan->circuit->nodes[node]->kind;
		for (uint64_t seed = 1; seed <= SEEDS; seed++) {
			make_rows(rows, seed);

			uint64_t unbroken = restarted_answer(&run, rows, sizeof rows, false);

			if (restarted_answer(&run, rows, sizeof rows, true) != unbroken || !run.row_count)
				fail_msg("seed %" PRIu64 ": %s", seed, restarted_queries[i]);
		}
		restarted_free(&run);
	}
	assert_int_equal(kinds, (UINT64_C(2) << NODE_FORECAST) - 1);
}

static void test_bytes_go_with_the_version(void **state)
{
	size_t changed = 0;
	uint8_t rows[3 * 20];

	(void)state;
	assert_int_equal(CHECKPOINT_VERSION, DIGESTS_VERSION);
	for (size_t i = 0; i < sizeof rows; i++)
		rows[i] = (uint8_t)(i * i + i / 3);
	for (size_t i = 0; i < LENGTH(restarted_queries); i++) {
		uint64_t digest = 0;

		restarted_compile(&run, restarted_queries[i]);
		restarted_play(&run, rows, sizeof rows, false);
		assert_true(restarted_save(&run));
		for (const struct saved_string *string = run.strings; string < run.strings + run.count; string++)
			digest = XXH3_64bits_withSeed(string->bytes, string->size, digest + (uint64_t)string->piece);
		if (digest != digests[i])
			print_error("0x%016" PRIx64 " is now digest %zu, of %s\n", digest, i, restarted_queries[i]);
		changed += digest != digests[i];
		restarted_free(&run);
	}
	if (changed)
		fail_msg("saved state has changed: if its version is released, raise CHECKPOINT_VERSION and convert "
			 "the older one");
}

static void test_state_of_another_plan_is_refused(void **state)
{
	static struct restarted other;

	(void)state;
	restarted_compile(&run, restarted_queries[0]);
	restarted_compile(&other, restarted_queries[1]);
	restarted_play(&run, (const uint8_t[]){ 1, 2, 3 }, 3, false);
	assert_true(executor_save(run.executor, &other.checkpoint, &run.error));
	assert_false(restarted_restore(&other));
	assert_non_null(strstr(other.error.message, "no state that suits its plan"));
	restarted_free(&run);
	restarted_free(&other);
}

static bool drop_strings(struct checkpoint *checkpoint, int64_t piece, struct error *error)
{
	(void)piece, (void)error;
	restarted_drop_strings(CONTAINER_OF(checkpoint, struct restarted, checkpoint));
	return true;
}

static void test_version_is_read_back(void **state)
{
	const struct saved_string *kept = run.strings;
	const uint8_t newer[8] = { CHECKPOINT_VERSION + 1 };
	struct error error;

	(void)state;
	run = (struct restarted){ .checkpoint = { .append = restarted_append, .drop = drop_strings } };
	assert_true(checkpoint_save_version(&run.checkpoint, &error));
	assert_int_equal(checkpoint_read_version(kept->bytes, kept->size), CHECKPOINT_VERSION);
	assert_true(checkpoint_refuse_newer("q", kept->bytes, kept->size, &error));
	kept->bytes[0]++; /* damage is not taken for a newer version */
	assert_int_equal(checkpoint_read_version(kept->bytes, kept->size), 0);
	assert_true(checkpoint_refuse_newer("q", kept->bytes, kept->size, &error));
	restarted_drop_strings(&run);
	assert_true(checkpoint_append(&run.checkpoint, 0, PIECE_VERSION, newer, sizeof newer, &error));
	assert_false(checkpoint_refuse_newer("q", kept->bytes, kept->size, &error));
	assert_non_null(strstr(error.message, "state of q has checkpoint version 3"));
	restarted_drop_strings(&run);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(test_restarts_change_no_answer),
					    cmocka_unit_test(test_bytes_go_with_the_version),
					    cmocka_unit_test(test_state_of_another_plan_is_refused),
					    cmocka_unit_test(test_version_is_read_back) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
