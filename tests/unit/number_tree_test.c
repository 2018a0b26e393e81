/* Number trees against arrays of weights. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

#include <cmocka.h>

#include "cql/exec/accuracy/rng.h"
#include "cql/exec/state/number_tree.h"

enum { TREES = 3, NUMBERS = 20000, PHASES = 12, STEPS = 15000 };

static int64_t weights[TREES][NUMBERS];

static int64_t number_at(size_t place)
{
	return ((int64_t)place - NUMBERS / 16) * 1000003;
}

static void check_tree(const struct zset *nodes, int64_t root, const int64_t *wanted)
{
	int64_t total = 0, bits = 0;

	for (size_t place = 0; place < NUMBERS; place++) {
		if (!wanted[place])
			continue;
		assert_int_equal(number_tree_select(nodes, root, total), number_at(place));
		total += wanted[place];
		bits |= number_at(place);
	}
	assert_int_equal(root ? number_tree_total(nodes, root) : 0, total);
	assert_int_equal(root ? number_tree_or(nodes, root) : 0, bits);
}

/* In each phase the numbers are random, rise or fall, and mostly come or mostly leave. At the end all have left. */
static void trees_grow_shrink_and_are_swept(void **state)
{
	struct budget budget = { .limit = SIZE_MAX };
	struct zset nodes = { .table = { .word_count = NUMBER_TREE_WORDS, .budget = &budget, .listed = true } };
	struct zset groups = { .table = { .word_count = 2, .budget = &budget, .listed = true } };
	struct rng rng = { .state = 1 };
	int64_t *roots[TREES];
	struct error error;
	size_t tree;

	(void)state;
	for (size_t i = 0; i < TREES; i++)
		assert_non_null(zset_add(&groups, (const uint8_t *)"", 0, 1, &error));
	for (tree = 0; tree < TREES; tree++)
		roots[tree] = &hash_table_at(&groups.table, tree * hash_table_entry_size(&groups.table, 0))->words[1];
	for (size_t phase = 0; phase < PHASES; phase++) {
		for (size_t step = 0; step < STEPS; step++) {
			size_t place = (size_t[]){ rng_next(&rng) % NUMBERS, step, NUMBERS - 1 - step }[phase % 3];
			bool comes = (rng_next(&rng) % 16 > 0) == (phase % 4 < 2);
			int64_t weight = comes ? 1 + (int64_t)(rng_next(&rng) % 2) : -3;

			tree = rng_next(&rng) % 32 ? 0 : 1 + rng_next(&rng) % 2;
			place %= tree == 2 ? 5 : NUMBERS;
			assert_true(number_tree_add(&nodes, roots[tree], number_at(place), weight, &error));
			weights[tree][place] = MAX(weights[tree][place] + weight, 0);
		}
		if (phase % 2)
			assert_true(number_tree_sweep(&nodes, &groups, 1, &error));
		for (tree = 0; tree < TREES; tree++)
			check_tree(&nodes, *roots[tree], weights[tree]);
	}
	for (size_t i = 0; i < (size_t)TREES * NUMBERS; i++)
		assert_true(
			number_tree_add(&nodes, roots[i % TREES], number_at(i / TREES * 7919 % NUMBERS), -99, &error));
	assert_int_equal(zset_count(&nodes), 0);
	zset_free(&nodes);
	zset_free(&groups);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(trees_grow_shrink_and_are_swept) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
