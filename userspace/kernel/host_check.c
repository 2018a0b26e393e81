#include "userspace/kernel/host_check.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
#include <zlib.h>

static const struct {
	const char *name;
	int number;
	bool within_admin; /* the kernel accepts CAP_SYS_ADMIN instead */
} needed[] = {
	{ .name = "CAP_BPF", .number = CAP_BPF, .within_admin = true },
	{ .name = "CAP_NET_ADMIN", .number = CAP_NET_ADMIN, .within_admin = false },
	{ .name = "CAP_PERFMON", .number = CAP_PERFMON, .within_admin = true },
};

/* The newest features that the generated programs use, with the mainline release that added each. They are probed
 * because distributions backport them. tcx is optional: see hook_has_tcx(). */
static const struct feature {
	const char *name;
	enum bpf_prog_type type;
	enum bpf_func_id helper; /* or 0 */
	uint32_t flags;
	bool fd_array;
} features[] = {
	{ .name = "bpf_ringbuf_output (5.8)", .type = BPF_PROG_TYPE_SCHED_CLS, .helper = BPF_FUNC_ringbuf_output },
	{ .name = "bpf_ktime_get_boot_ns (5.8)",
	  .type = BPF_PROG_TYPE_SCHED_CLS,
	  .helper = BPF_FUNC_ktime_get_boot_ns },
	{ .name = "bpf_check_mtu (5.12)", .type = BPF_PROG_TYPE_SCHED_CLS, .helper = BPF_FUNC_check_mtu },
	{ .name = "fd_array (5.14)", .type = BPF_PROG_TYPE_SCHED_CLS, .fd_array = true },
	{ .name = "multi-buffer XDP (5.18)", .type = BPF_PROG_TYPE_XDP, .flags = BPF_F_XDP_HAS_FRAGS },
	{ .name = "bpf_xdp_get_buff_len (5.18)", .type = BPF_PROG_TYPE_XDP, .helper = BPF_FUNC_xdp_get_buff_len },
	{ .name = "bpf_xdp_load_bytes (5.18)", .type = BPF_PROG_TYPE_XDP, .helper = BPF_FUNC_xdp_load_bytes },
};

/* Loads a minimal program that uses the feature. An unknown helper or flag gives EINVAL, and an unknown attribute
 * E2BIG. A known helper gives EACCES, as its arguments are wrong. Other failures, such as EPERM, say nothing about the
 * feature, and are reported when the real program is loaded. */
static bool is_missing(const struct feature *feature)
{
	const struct bpf_insn call = { .code = BPF_JMP | BPF_CALL, .imm = (int32_t)feature->helper };
	const struct bpf_insn zero = { .code = BPF_ALU64 | BPF_MOV | BPF_K };
	const struct bpf_insn insns[] = { feature->helper ? call : zero, zero, { .code = BPF_JMP | BPF_EXIT } };
	const int no_maps[] = { -1 };
	LIBBPF_OPTS(bpf_prog_load_opts, options, .prog_flags = feature->flags,
		    .fd_array = feature->fd_array ? no_maps : NULL);
	int program = bpf_prog_load(feature->type, "pktql_probe", "Dual MIT/GPL", insns, sizeof insns / sizeof *insns,
				    &options);

	if (program >= 0)
		close(program);
	return program == -EINVAL || program == -E2BIG;
}

bool host_check_features(struct error *error)
{
	char missing[256];
	size_t used = 0;

	for (size_t i = 0; i < sizeof features / sizeof *features; i++)
		if (is_missing(&features[i]))
			used += snprintf(missing + used, sizeof missing - used, "%s%s", used ? ", " : "",
					 features[i].name);
	return !used ||
	       error_set(error, ERROR_UNAVAILABLE,
			 "this kernel's BPF lacks %s; upgrade it, as to Linux 6.1 or later, or query a capture "
			 "file with -r",
			 missing);
}

/* Linux 6.18 made the softirq lock an option, which is off by default. It cannot be probed, so this reads the kernel's
 * config, and goes by the release if there is no config or it does not name the option. */
bool host_has_softirq_lock(const char *config_path, const char *release)
{
	gzFile config = gzopen(config_path, "rbe");
	bool locked = strverscmp(release, "6.18") < 0;
	char line[128];

	if (!config)
		return locked;
	while (gzgets(config, line, sizeof line))
		if (strstr(line, "CONFIG_PREEMPT_RT_NEEDS_BH_LOCK"))
			locked = *line != '#';
	gzclose(config);
	return locked;
}

/* Under PREEMPT_RT without the softirq lock, softirqs preempt each other, so two programs could update one CPU's counts
 * at once. */
bool host_check_kernel(const struct utsname *kernel, struct error *error)
{
	char installed[sizeof "/boot/config-" + sizeof kernel->release];

	snprintf(installed, sizeof installed, "/boot/config-%s", kernel->release);
	if (!strstr(kernel->version, "PREEMPT_RT") ||
	    host_has_softirq_lock(access("/proc/config.gz", R_OK) ? installed : "/proc/config.gz", kernel->release))
		return true;
	return error_set(
		error, ERROR_UNAVAILABLE,
		"counts cannot be exact on this PREEMPT_RT kernel, %s, whose softirqs preempt each other; boot "
		"one without PREEMPT_RT or with PREEMPT_RT_NEEDS_BH_LOCK, or query a capture file with -r",
		kernel->release);
}

/* Reads the start of a file in /proc or /sys. Returns an errno, or 0. */
static int read_text(const char *path, char *text, size_t room)
{
	int file = open(path, O_RDONLY | O_CLOEXEC);
	ssize_t size = file < 0 ? -1 : read(file, text, room - 1);
	int code = size < 0 ? errno : 0;

	text[size < 0 ? 0 : size] = '\0';
	if (file >= 0)
		close(file);
	return code;
}

/* A time namespace shifts the boot clock for a process, but not for its BPF programs. */
bool host_check_clock(struct error *error)
{
	char text[128];
	int code = read_text("/proc/self/timens_offsets", text, sizeof text);
	const char *line = strstr(text, "boottime");

	if (code && code != ENOENT) /* ENOENT: the kernel has no time namespaces */
		return error_system(error, code, "cannot read the offsets of this process's clocks");
	return !line || !strpbrk(line, "123456789") ||
	       error_set(error, ERROR_UNAVAILABLE,
			 "a time namespace shifts this process's boot clock, so packets would get wrong times; run it "
			 "in the host's, as with 'nsenter --time --target 1'");
}

/* The file has ascending ranges, such as 0-3,8-11. libbpf gives the number of CPUs, not the highest. */
size_t host_cpu_count(struct error *error)
{
	char text[4097];
	int code = read_text("/sys/devices/system/cpu/possible", text, sizeof text);
	const char *last = text;

	for (const char *mark; (mark = strpbrk(last, ",-"));)
		last = mark + 1;
	if (!code)
		return strtoul(last, NULL, 10) + 1;
	error_system(error, code, "cannot count this host's CPUs");
	return 0;
}

static bool holds(const struct __user_cap_data_struct *sets, int capability)
{
	return sets[CAP_TO_INDEX(capability)].effective & CAP_TO_MASK(capability);
}

bool host_check_privilege(struct error *error)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = { 0 };
	char missing[64];
	size_t used = 0;

	if (syscall(SYS_capget, &header, sets) < 0)
		return error_system(error, errno, "cannot read this process's capabilities");
	for (size_t i = 0; i < sizeof needed / sizeof *needed; i++)
		if (!holds(sets, needed[i].number) && !(needed[i].within_admin && holds(sets, CAP_SYS_ADMIN)))
			used += snprintf(missing + used, sizeof missing - used, "%s%s", used ? ", " : "",
					 needed[i].name);
	return !used ||
	       error_set(error, ERROR_UNAVAILABLE, "no privilege to watch an interface (missing %s); %s", missing,
			 geteuid() ? "run with sudo, or query a capture file with -r"
				   : "add what is missing to the capabilities of this container or service");
}

bool host_check(struct error *error)
{
	struct utsname kernel;

	uname(&kernel);
	return host_check_kernel(&kernel, error) && host_check_clock(error) && host_check_privilege(error) &&
	       host_check_features(error);
}
