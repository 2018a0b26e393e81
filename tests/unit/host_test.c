/* The checks of a kernel, for kernels other than the one that runs the tests. */
#include <errno.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <cmocka.h>
#include <zlib.h>

#include "userspace/kernel/host_check.h"

/* Helpers are numbered in the order in which Linux gained them. */
static struct kernel {
	int refusal; /* of every program, or 0 */
	int last_helper;
	bool fd_array, frags;
} kernel;

/* Takes the place of libbpf's function, whose prototype differs between versions, and answers as that kernel would. */
int load(enum bpf_prog_type type, const char *name, const char *licence, const struct bpf_insn *insns, size_t count,
	 const struct bpf_prog_load_opts *opts) __asm__("bpf_prog_load");

int load(enum bpf_prog_type type, const char *name, const char *licence, const struct bpf_insn *insns, size_t count,
	 const struct bpf_prog_load_opts *opts)
{
	(void)type, (void)name, (void)licence, (void)count;
	if (kernel.refusal)
		return -kernel.refusal;
	if (opts->fd_array && !kernel.fd_array)
		return -E2BIG;
	if (opts->prog_flags && !kernel.frags)
		return -EINVAL;
	if (insns->code == (BPF_JMP | BPF_CALL))
		return insns->imm > kernel.last_helper ? -EINVAL : -EACCES;
	return open("/dev/null", O_RDONLY | O_CLOEXEC);
}

static void each_missing_feature_is_named_and_no_other(void **state)
{
	struct error error;

	(void)state;
	kernel = (struct kernel){ .last_helper = BPF_FUNC_xdp_store_bytes, .fd_array = true, .frags = true };
	assert_true(host_check_features(&error));

	kernel.frags = false;
	assert_false(host_check_features(&error));
	assert_int_equal(error.kind, ERROR_UNAVAILABLE);
	assert_non_null(strstr(error.message, "lacks multi-buffer XDP (5.18); "));

	kernel = (struct kernel){ .last_helper = BPF_FUNC_redirect_peer }; /* Linux 5.10 */
	assert_false(host_check_features(&error));
	assert_non_null(strstr(error.message, "lacks bpf_check_mtu (5.12), fd_array (5.14), multi-buffer XDP"));

	kernel = (struct kernel){ .refusal = EINVAL };
	assert_false(host_check_features(&error));
	assert_non_null(strstr(error.message, "bpf_xdp_load_bytes (5.18); upgrade"));
	assert_non_null(strstr(error.message, "with -r"));
}

static void another_failure_is_not_taken_for_a_missing_feature(void **state)
{
	static const int refusals[] = { EPERM, ENOMEM, EMFILE };
	struct error error;

	(void)state;
	for (size_t i = 0; i < sizeof refusals / sizeof *refusals; i++) {
		kernel = (struct kernel){ .refusal = refusals[i] };
		assert_true(host_check_features(&error));
	}
}

/* `mode` is gzopen()'s, in which T is plain text. */
static bool has_lock(const char *line, const char *mode, const char *release)
{
	char path[] = "/tmp/pktql-config-XXXXXX";
	gzFile config = gzdopen(mkstemp(path), mode);

	assert_non_null(config);
	gzprintf(config, "CONFIG_PREEMPT_RT=y\n%s\nCONFIG_PREEMPT_COUNT=y\n", line);
	gzclose(config);

	bool locked = host_has_softirq_lock(path, release);

	unlink(path);
	return locked;
}

static void the_config_outranks_the_release_on_preempt_rt(void **state)
{
	(void)state;
	assert_true(has_lock("CONFIG_PREEMPT_RT_NEEDS_BH_LOCK=y", "w", "6.18.2-rt"));
	assert_false(has_lock("# CONFIG_PREEMPT_RT_NEEDS_BH_LOCK is not set", "wT", "6.12.0-200.el10.x86_64+rt"));
	assert_true(has_lock("", "wT", "5.14.0-503.el9.x86_64+rt"));
	assert_false(has_lock("", "w", "7.1.0"));
	assert_true(host_has_softirq_lock("/nonexistent", "6.9.1"));
	assert_false(host_has_softirq_lock("/nonexistent", "6.18.0"));
}

static void a_release_alone_is_no_reason_to_refuse(void **state)
{
	const struct utsname rhel = { .release = "5.14.0-503.el9.x86_64", .version = "#1 SMP PREEMPT_DYNAMIC" };
	struct error error;

	(void)state;
	assert_true(host_check_kernel(&rhel, &error));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_missing_feature_is_named_and_no_other),
		cmocka_unit_test(another_failure_is_not_taken_for_a_missing_feature),
		cmocka_unit_test(the_config_outranks_the_release_on_preempt_rt),
		cmocka_unit_test(a_release_alone_is_no_reason_to_refuse),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
