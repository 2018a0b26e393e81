/* Which interfaces show the same frames, on seeded random hosts, against a model that follows each frame. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "userspace/kernel/attach/stacked_devices.h"

enum { MOST = 12, HOSTS = 2000, BOTH = SIDE_IN | SIDE_OUT };

/* Each device is a port, or stands on earlier ones. `wires` has a bit for each port whose frames it can see. */
struct host {
	struct iface items[MOST];
	unsigned wires[MOST];
	bool above[MOST][MOST];
	struct ifaces all;
};

static void stand_on(struct host *host, size_t upper, size_t lower)
{
	host->wires[upper] |= host->wires[lower];
	host->above[upper][lower] = true;
	for (size_t i = 0; i < lower; i++)
		host->above[upper][i] |= host->above[lower][i];
}

static void make_host(struct host *host, unsigned *seed)
{
	static const char *const kinds[] = { "", "", "vlan", "bridge", "bond" };

	*host = (struct host){ .all = { .items = host->items, .count = 2 + rand_r(seed) % (MOST - 1) } };
	for (size_t i = 0; i < host->all.count; i++) {
		struct iface *iface = &host->items[i];
		const char *kind = i ? kinds[rand_r(seed) % 5] : "";

		iface->index = i + 1;
		snprintf(iface->name, sizeof iface->name, "if%zu", i);
		snprintf(iface->kind, sizeof iface->kind, "%s", kind);
		host->wires[i] = *kind ? 0 : 1U << i;
		if (*kind == 'v') {
			iface->linked = 1 + rand_r(seed) % i;
			stand_on(host, i, iface->linked - 1);
		}
		for (size_t member = 0; *kind == 'b' && member < i; member++) {
			/* A bond's members are ports, as they are in practice. */
			if (host->items[member].master || rand_r(seed) % 3 ||
			    (kind[1] == 'o' && *host->items[member].kind))
				continue;
			host->items[member].master = iface->index;
			iface->has_members = true;
			stand_on(host, i, member);
		}
	}
}

static void two_overlap_exactly_when_one_stands_on_the_other(void **state)
{
	(void)state;
	for (unsigned seed = 1, made = 0; made < HOSTS; made++) {
		struct host host;
		struct overlap overlap;

		make_host(&host, &seed);
		for (size_t a = 0; a < host.all.count; a++) {
			for (size_t b = 0; b < host.all.count; b++) {
				struct watched_sides one = { &host.items[a], SIDE_IN },
						     other = { &host.items[b], BOTH };

				if (a == b)
					continue;
				assert_int_equal(stacking_overlap(&host.all, one, other, &overlap),
						 host.above[a][b] || host.above[b][a]);
				other.sides = SIDE_OUT;
				assert_false(stacking_overlap(&host.all, one, other, &overlap));
			}
		}
	}
}

static void any_sees_each_wire_once(void **state)
{
	(void)state;
	for (unsigned seed = 2, made = 0; made < HOSTS; made++) {
		struct host host;
		struct overlap overlap;
		unsigned seen = 0, wires = 0, sides[MOST] = { 0 };

		make_host(&host, &seed);
		for (size_t i = 0; i < host.all.count; i++) {
			wires |= host.wires[i];
			if (stacking_left_out_of_any(&host.all, &host.items[i], &overlap))
				continue;
			assert_int_equal(seen & host.wires[i], 0);
			seen |= host.wires[i];
			sides[i] = BOTH;
		}
		assert_int_equal(seen, wires);
		for (size_t i = 0; i < host.all.count; i++)
			if (!*host.items[i].kind)
				assert_true(stacking_is_shown(&host.all, sides,
							      (struct watched_sides){ &host.items[i], BOTH }));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(two_overlap_exactly_when_one_stands_on_the_other),
					    cmocka_unit_test(any_sees_each_wire_once) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
