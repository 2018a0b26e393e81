/* Tables must stay within their share of --max-memory on hosts far larger than any that runs the tests. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "cql/plan/plan.h"
#include "cql/types/time_parse.h"
#include "userspace/kernel/maps/sizing.h"

static struct plan *five_tuple(void)
{
	const char *query = "SELECT src_ip, dst_ip, src_port, dst_port, proto, COUNT(*), SUM(len), MIN(len), MAX(len) "
			    "FROM packets [TUMBLE 1s] GROUP BY ALL";
	struct error error;

	return plan_compile(query, strlen(query), (struct plan_options){ .live = true }, &error);
}

static void test_the_start_fits_any_number_of_cpus(void **state)
{
	struct plan *plan = five_tuple();
	const struct layout *layouts = plan->scans->layouts.items;
	struct shares shares = sizing_shares(512 << 20);
	uint32_t slots[2];

	(void)state;
	assert_int_equal(layouts[0].slot_size, 32);
	assert_int_equal(shares.ring + shares.tables + shares.userspace, (512 - 32) << 20);
	for (size_t cpus = 1; cpus <= 1024; cpus *= 2) {
		sizing_start(&plan->scans->scan_spec, &plan->scans->layouts, cpus, sizing_first_room(shares, 1), slots);
		assert_in_range(sizing_even_bytes(&layouts[0], slots[0], cpus) +
					sizing_even_bytes(&layouts[1], slots[1], cpus),
				1, shares.tables / 3);
	}
	plan_free(plan);
}

static void test_only_a_busy_cpu_grows_and_only_within_the_room(void **state)
{
	struct plan *plan = five_tuple();
	uint32_t slots[4] = { 1024, 1024, 1024, 1024 }, scan_requests[4];
	struct stripe_load loads[4] = { { .demand = 10 }, { .demand = 2000 } };
	struct layouts narrow = { { plan->scans->layouts.items[0] }, 1 };
	size_t now = sizing_bytes(&narrow, slots, 4);

	(void)state;
	for (size_t cpu = 0; cpu < 4; cpu++)
		scan_requests[cpu] = sizing_wanted_slots(&loads[cpu], slots[cpu], 1024);
	assert_memory_equal(scan_requests, ((uint32_t[]){ 1024, 8192, 1024, 1024 }), sizeof scan_requests);
	assert_true(sizing_fit(&narrow, loads, scan_requests, 4, 5 * now / 2));
	assert_int_equal(scan_requests[1], 8192);
	assert_in_range(sizing_bytes(&narrow, scan_requests, 4), 1, 5 * now / 2);
	assert_false(sizing_fit(&narrow, loads, scan_requests, 4, 4 * 2 * sizeof(struct stripe)));
	plan_free(plan);
}

enum { CPUS = 128 };

/* Drains a one-off query's tables under a steady load until they stay as they are. Returns how often they changed. */
static int settle(const struct plan *plan, uint32_t *slots, size_t first_busy, size_t busy, uint32_t flows)
{
	const struct layouts *layouts = &plan->scans->layouts;
	struct shares shares = sizing_shares(512 << 20);
	struct stripe_load loads[2 * CPUS] = { 0 };
	uint32_t scan_requests[2 * CPUS];
	int changes = 0;

	for (size_t cpu = first_busy; cpu < first_busy + busy; cpu++)
		loads[cpu].demand = flows / busy;
	for (int drain = 0; drain < 50; drain++) {
		size_t room = shares.tables - sizing_bytes(layouts, slots, CPUS);

		for (size_t i = 0; i < LENGTH(scan_requests); i++)
			scan_requests[i] = sizing_wanted_slots(&loads[i], slots[i], slots[i]);
		if (!sizing_resize(layouts, loads, slots, scan_requests, CPUS, room, &(bool){ false }))
			continue;
		assert_in_range(sizing_bytes(layouts, scan_requests, CPUS), 1, room);
		memcpy(slots, scan_requests, sizeof scan_requests);
		changes++;
	}
	return changes;
}

/* A table holds its keys well while it is at most half full. */
static void test_the_default_budget_serves_128_cpus_however_many_are_busy(void **state)
{
	enum { FLOWS = 250000 };
	struct plan *plan = five_tuple();
	uint32_t start[2], slots[2 * CPUS];

	(void)state;
	sizing_start(&plan->scans->scan_spec, &plan->scans->layouts, CPUS,
		     sizing_first_room(sizing_shares(512 << 20), 1), start);
	for (size_t busy = 1; busy <= CPUS; busy *= 2) {
		for (size_t i = 0; i < LENGTH(slots); i++)
			slots[i] = start[i / CPUS];
		/* Then the load moves to the last CPUs. */
		for (size_t moved = 0; moved < 2; moved++) {
			size_t first = moved * (CPUS - busy);

			assert_in_range(settle(plan, slots, first, busy, FLOWS), 0, 6);
			for (size_t cpu = first; cpu < first + busy; cpu++)
				assert_in_range(slots[cpu], 2 * FLOWS / busy, UINT32_MAX);
		}
	}
	plan_free(plan);
}

static void test_an_idle_table_yields_once_and_a_busy_one_never(void **state)
{
	struct plan *plan = five_tuple();
	struct layouts narrow = { { plan->scans->layouts.items[0] }, 1 };
	struct stripe_load loads[2] = { { .demand = 1000 } };
	uint32_t scan_requests[2] = { 1 << 18, 1 << 18 }, yielded[2];

	(void)state;
	sizing_yield(&narrow, loads, scan_requests, 2, 0);
	assert_in_range(scan_requests[0], 4 * 1000, 8 * 1024);
	assert_in_range(scan_requests[1], 32, 256);
	memcpy(yielded, scan_requests, sizeof scan_requests);
	loads[0].demand = 800;
	sizing_yield(&narrow, loads, scan_requests, 2, 0);
	assert_memory_equal(scan_requests, yielded, sizeof scan_requests);
	plan_free(plan);
}

static void test_a_pause_between_bursts_yields_nothing(void **state)
{
	struct plan *plan = five_tuple();
	struct layouts narrow = { { plan->scans->layouts.items[0] }, 1 };
	struct stripe_load load = { .latest = 100000 };
	uint32_t scan_request = 1 << 18;

	(void)state;
	sizing_note(&load, SECOND);
	load.latest = 0;
	for (int tenth = 1; tenth <= 300; tenth++) {
		sizing_note(&load, SECOND / 10);
		sizing_yield(&narrow, &load, &scan_request, 1, 0);
		if (tenth <= 50)
			assert_int_equal(scan_request, 1 << 18);
	}
	assert_in_range(scan_request, 1, 1 << 15);
	plan_free(plan);
}

static void test_shrinking_waits_for_a_long_calm(void **state)
{
	struct stripe_load load = { .demand = 1 };
	int drains = 1;

	(void)state;
	while (sizing_wanted_slots(&load, 1 << 20, 1024) == 1 << 20)
		drains++;
	assert_int_equal(drains, 60);
	for (int i = 0; i < 1000; i++)
		assert_int_equal(sizing_wanted_slots(&load, 1024, 1024), 1024);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_start_fits_any_number_of_cpus),
		cmocka_unit_test(test_only_a_busy_cpu_grows_and_only_within_the_room),
		cmocka_unit_test(test_the_default_budget_serves_128_cpus_however_many_are_busy),
		cmocka_unit_test(test_an_idle_table_yields_once_and_a_busy_one_never),
		cmocka_unit_test(test_a_pause_between_bursts_yields_nothing),
		cmocka_unit_test(test_shrinking_waits_for_a_long_calm),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
