/* The loader's choice of hook, for the NICs that no test link can stand in for. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "userspace/kernel/hook.h"

/* No real interface has this index, and so none has VLAN devices on it. */
#define NIC .name = "nic", .index = INT32_MAX, .link = LINK_ETHERNET, .driver = "ixgbe"

static void auto_takes_xdp_unless_there_is_a_reason(void **state)
{
	static const struct {
		struct iface iface;
		bool promiscuous;
		const char *reason; /* NULL for XDP */
	} cases[] = {
		{ .iface = { NIC } },
		{ .iface = { NIC, .strips_vlan = true } },
		{ .iface = { NIC, .master = 1, .promiscuous = true }, .promiscuous = true },
		{ { NIC, .strips_vlan = true, .master = 1 }, .reason = "bond or bridge, and strips VLAN" },
		{ { NIC, .strips_vlan = true, .promiscuous = true }, .reason = "promiscuous, and strips VLAN" },
		{ { NIC, .strips_vlan = true }, true, "promiscuous, and strips VLAN" },
		{ { NIC, .xdp_program = INT32_MAX }, .reason = "slot of nic is taken" },
		{ { .link = LINK_IP, .driver = "wireguard" }, .reason = "plain IP" },
		{ { .link = LINK_ETHERNET, .driver = "tun" }, .reason = "tun" },
	};

	(void)state;
	for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
		struct error why;

		assert_int_equal(hook_prefers_tc(&cases[i].iface, cases[i].promiscuous, &why), cases[i].reason != NULL);
		if (cases[i].reason)
			assert_non_null(strstr(why.message, cases[i].reason));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(auto_takes_xdp_unless_there_is_a_reason) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
