/* Which scans count into a joint table, for made-up loads. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "cql/plan/plan.h"
#include "cql/types/time_parse.h"
#include "userspace/kernel/joint_plan.h"

enum { MOST = 8, BUSY = 1000000 };

static struct manifest one_cpu = { .cpu_count = 1 };

static struct {
	struct arena arena;
	struct plan *plans[MOST];
	struct scan_request requests[MOST];
	struct stripe_load loads[MOST];
	struct counter counters[MOST];
	struct joint_candidate candidates[MOST];
	size_t count;
} scans;

/* Scans are numbered from 0, which is their table group too. */
static void add(const char *totals, const char *rest, uint64_t keys, uint64_t packets)
{
	size_t i = scans.count++;
	const char *query = arena_format(&scans.arena, "SELECT %s FROM packets [TUMBLE 1s] %s", totals, rest);

	scans.plans[i] =
		plan_compile(query, strlen(query), (struct plan_options){ .live = true }, &(struct error){ 0 });
	assert_non_null(scans.plans[i]);
	scans.requests[i] = (struct scan_request){ .table_group = (uint32_t)i,
						   .scan_spec = &scans.plans[i]->scans->scan_spec,
						   .pane_length = SECOND };
	scans.loads[i].demand = keys;
	scans.counters[i] = (struct counter){
		.manifest = &one_cpu, .table_count = 1, .loads = &scans.loads[i], .packets = packets
	};
	scans.candidates[i] = (struct joint_candidate){ .request = &scans.requests[i], .counter = &scans.counters[i] };
}

static int forget_scans(void **state)
{
	(void)state;
	for (size_t i = 0; i < scans.count; i++)
		plan_free(scans.plans[i]);
	arena_free(&scans.arena);
	memset(&scans, 0, sizeof scans);
	return 0;
}

static struct joint_plan plan_with(const struct joint_members *existing)
{
	struct joint_plan plan = { .arena = &scans.arena,
				   .candidates = scans.candidates,
				   .candidate_count = scans.count };

	if (existing)
		joint_plan_keep(&plan, existing);
	else
		joint_plan_choose(&plan);
	return plan;
}

static void test_only_busy_scans_with_as_many_keys_join(void **state)
{
	(void)state;
	add("COUNT(*)", "GROUP BY src_ip", 50000, BUSY);
	add("SUM(len)", "GROUP BY src_ip, dst_ip", 60000, BUSY);
	add("MAX(ttl)", "WHERE udp GROUP BY dst_ip, src_ip", 10, BUSY);
	add("COUNT(*)", "GROUP BY dst_ip", 10, BUSY);
	add("COUNT(*)", "WHERE icmp GROUP BY src_ip, dst_ip", 10, 100);
	add("COUNT(*)", "SAMPLE 1 IN 2 GROUP BY src_ip, dst_ip", 60000, BUSY);
	add("COUNT(*)", "GROUP BY src_port", 60000, BUSY);

	struct joint_plan plan = plan_with(NULL);

	assert_int_equal(plan.count, 1);
	assert_int_equal(plan.joined, 1 << 0 | 1 << 1 | 1 << 2);
	assert_int_equal(plan.joints->members[0], 1);
	assert_true(scan_spec_has_part(&plan.joints->scan_spec, scans.requests[2].scan_spec->filter));
}

/* The filtered scan's keys say nothing of how many pairs the other packets have. */
static void test_a_shorter_key_joins_no_host_that_takes_fewer_packets(void **state)
{
	(void)state;
	add("COUNT(*)", "WHERE tcp GROUP BY src_ip, dst_ip", 1000, BUSY);
	add("COUNT(*)", "GROUP BY src_ip", 1000, BUSY);
	add("COUNT(*)", "WHERE tcp GROUP BY dst_ip", 1000, BUSY);
	assert_int_equal(plan_with(NULL).joined, 1 << 0 | 1 << 2);
}

static void test_a_flood_is_bounded_and_then_parts_the_shorter_key(void **state)
{
	const struct joint_members all = { .count = 3, .table_groups = { 0, 1, 2 } };

	(void)state;
	add("COUNT(*)", "GROUP BY src_ip, dst_ip", 9000, BUSY);
	add("COUNT(*)", "WHERE tcp GROUP BY src_ip, dst_ip", 100, BUSY);
	add("COUNT(*)", "GROUP BY dst_ip", 5000, BUSY);
	assert_int_equal(plan_with(NULL).joined, 1 << 0 | 1 << 1);

	struct joint_plan plan = plan_with(&all);

	assert_int_equal(plan.joined, 1 << 0 | 1 << 1 | 1 << 2);
	scans.loads[0].demand = 1000000;
	assert_in_range(joint_key_limit(&plan, plan.joints, 0, 0), 9000, 25000);
	assert_int_equal(plan_with(&all).joined, 1 << 0 | 1 << 1);
	scans.counters[1].packets = 0;
	assert_int_equal(plan_with(&all).count, 0);
}

static void test_totals_that_no_slot_holds_take_two_joint_tables(void **state)
{
	(void)state;
	for (int i = 0; i < 4; i++) {
		const char *totals = "COUNT(*)";

		for (int total = 0; total < 12; total++)
			totals = arena_format(&scans.arena, "%s, SUM(len + %d)", totals, 12 * i + total);
		add(totals, arena_format(&scans.arena, "WHERE ttl > %d GROUP BY src_ip", i), 1000, BUSY);
	}

	struct joint_plan plan = plan_with(NULL);

	assert_int_equal(plan.count, 2);
	assert_int_equal(joint_plan_saving(&plan), 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_teardown(test_only_busy_scans_with_as_many_keys_join, forget_scans),
		cmocka_unit_test_teardown(test_a_shorter_key_joins_no_host_that_takes_fewer_packets, forget_scans),
		cmocka_unit_test_teardown(test_a_flood_is_bounded_and_then_parts_the_shorter_key, forget_scans),
		cmocka_unit_test_teardown(test_totals_that_no_slot_holds_take_two_joint_tables, forget_scans),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
