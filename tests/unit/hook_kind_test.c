/* The table of hook kinds, and the program arrays that it lists. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "userspace/kernel/attach/hook_kind.h"
#include "userspace/kernel/attach/prog_array.h"

/* The hooks file has only a hook's point and whether it is a filter. */
static void a_stored_hook_identifies_its_kind(void **state)
{
	(void)state;
	for (const struct hook_kind *const *kind = hook_kinds; *kind; kind++) {
		for (enum hook_point point = 0; point < HOOK_POINT_LIMIT; point++) {
			if (!(*kind)->names[point])
				continue;
			assert_ptr_equal(hook_kind_of(&(struct hook){ .point = point, .filter = (*kind)->filter }),
					 *kind);
			assert_ptr_equal(hook_kind_at(point)->program_type, (*kind)->program_type);
			assert_ptr_equal(hook_kind_at(point)->prog_arrays, (*kind)->prog_arrays);
			assert_true(hook_kind_at(point)->choose_stub == (*kind)->choose_stub);
		}
	}
	assert_null(hook_kind_of(&(struct hook){ .point = HOOK_XDP, .filter = true }));
	assert_null(hook_kind_of(&(struct hook){ .point = HOOK_POINT_LIMIT }));
}

static void each_tc_side_and_link_type_has_its_own_program(void **state)
{
	static const enum link links[] = { LINK_ETHERNET, LINK_IP, LINK_TUNNEL };

	(void)state;
	for (size_t i = 0; i < 2 * LENGTH(links); i++) {
		size_t number = prog_array_number(i % 2 ? HOOK_TC_OUT : HOOK_TC_IN, links[i / 2]);
		struct program_target target = prog_array_target(number);

		assert_true(number < prog_array_count());
		assert_ptr_equal(target.type, &tc_program_type);
		assert_int_equal(target.link, links[i / 2]);
		assert_int_equal(target.direction, i % 2 ? DIRECTION_OUT : DIRECTION_IN);
	}
}

/* The array is asked for before XDP is refused for a link type that is not Ethernet. */
static void xdp_has_one_program(void **state)
{
	size_t number = prog_array_number(HOOK_XDP, LINK_ETHERNET);

	(void)state;
	assert_ptr_equal(prog_array_target(number).type, &xdp_program_type);
	assert_int_equal(prog_array_number(HOOK_MIRROR, LINK_ETHERNET), number);
	assert_int_equal(prog_array_number(HOOK_XDP, LINK_IP), number);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_stored_hook_identifies_its_kind),
		cmocka_unit_test(each_tc_side_and_link_type_has_its_own_program),
		cmocka_unit_test(xdp_has_one_program),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
