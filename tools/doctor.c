/* pktql doctor: whether live queries can run here, and what to do about each obstacle. Changes nothing. */
#include <bpf/bpf.h>
#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tools/command.h"
#include "tools/options.h"
#include "userspace/kernel/attach/iface_selection.h"
#include "userspace/kernel/host_check.h"

static const struct syntax syntax = {
	.help = "Usage: pktql doctor [-o FORMAT] [IFACE]...\n"
		"Check that live queries can run on this host, and on each IFACE (default: all).\n"
		"Nothing is attached or changed.\n"
		"\n"
		"  -o, --output FORMAT  table (default), csv or json\n"
		"\n"
		"A check is 'ok', a 'note' that matters to some queries, or a 'fail'.\n"
		"Exit status: 0 live queries can run; 1 an IFACE cannot be watched; 2 wrong usage;\n"
		"3 live queries cannot run here.\n",
	.takes = " output interface ",
};

static const struct heading_column columns[] = {
	{ .name = "check", .type = TYPE_TEXT },
	{ .name = "status", .type = TYPE_TEXT },
	{ .name = "finding", .type = TYPE_TEXT },
	{ .name = "remedy", .type = TYPE_TEXT },
};

struct doctor {
	struct sink *sink;
	struct error *output_error; /* once set, nothing more is printed */
	enum error_kind verdict;
	bool clsact; /* the kernel is known to have no tcx */
	struct ifaces all;
};

/* The text is a finding and then, after "; ", its remedy, as in the errors of userspace/kernel. */
__attribute__((format(printf, 4, 5))) static void report(struct doctor *doctor, const char *check, const char *status,
							 const char *format, ...)
{
	char text[sizeof doctor->output_error->message];
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text, sizeof text, format, arguments);
	va_end(arguments);

	const char *remedy = strstr(text, "; ");
	struct value row[] = {
		value_string(check),
		value_string(status),
		value_text(text, remedy ? (size_t)(remedy - text) : strlen(text)),
		remedy ? value_text(remedy + 2, strlen(remedy + 2)) : value_text("", 0),
	};

	if (!doctor->output_error->kind)
		doctor->sink->row(doctor->sink, row, GRADE(QUALITY_EXACT), doctor->output_error);
}

static void report_failure(struct doctor *doctor, const char *check, const struct error *error)
{
	report(doctor, check, "fail", "%s", error->message);
	if (error->kind > doctor->verdict)
		doctor->verdict = error->kind;
}

/* The first word of a file, or "". */
static const char *read_word(const char *path, char word[32])
{
	FILE *file = fopen(path, "re");

	if (!file || fscanf(file, "%31s", word) != 1)
		*word = '\0';
	if (file)
		fclose(file);
	return word;
}

/* Capabilities do not show a seccomp filter, a security module or a user namespace: only loading does. */
static void check_loading(struct doctor *doctor)
{
	const struct bpf_insn pass[] = { { .code = BPF_ALU64 | BPF_MOV | BPF_K, .imm = -1 },
					 { .code = BPF_JMP | BPF_EXIT } };
	int program = bpf_prog_load(BPF_PROG_TYPE_SCHED_CLS, "pktql_doctor", "Dual MIT/GPL", pass,
				    sizeof pass / sizeof *pass, NULL);
	struct error error;

	if (program < 0) {
		error_set(&error, ERROR_UNAVAILABLE, "the kernel loads no BPF program (%s); %s", strerror(-program),
			  program == -EPERM || program == -EACCES
				  ? "run outside any user namespace, and let seccomp and security modules allow bpf()"
				  : "boot a kernel with CONFIG_BPF_SYSCALL");
		report_failure(doctor, "bpf", &error);
		return;
	}
	if (host_check_features(&error))
		report(doctor, "bpf", "ok", "programs load, with every feature that is needed");
	else
		report_failure(doctor, "bpf", &error);
	doctor->clsact = !hook_has_tcx(program);
	report(doctor, "tc", "ok", doctor->clsact ? "through clsact filters (no tcx here)" : "through tcx links");
	close(program);
}

static void check_speed(struct doctor *doctor)
{
	char word[32];

	/* Only the first network namespace has this setting. */
	if (strcmp(read_word("/proc/sys/net/core/bpf_jit_enable", word), "0") == 0)
		report(doctor, "jit", "note", "the BPF JIT is off; run 'sysctl net.core.bpf_jit_enable=1'");
	else if (*word)
		report(doctor, "jit", "ok", "programs are compiled");
	read_word("/sys/devices/system/clocksource/clocksource0/current_clocksource", word);
	if (strcmp(word, "hpet") == 0 || strcmp(word, "acpi_pm") == 0)
		report(doctor, "clock", "note",
		       "%s is slow to read, which plain rows and short windows do for each packet; look in dmesg for "
		       "why the kernel does not use tsc",
		       word);
	else if (*word)
		report(doctor, "clock", "ok", "%s", word);
}

static void check_host(struct doctor *doctor)
{
	struct utsname kernel;
	struct error error;

	uname(&kernel);
	if (host_check_kernel(&kernel, &error))
		report(doctor, "kernel", "ok", "Linux %s", kernel.release);
	else
		report_failure(doctor, "kernel", &error);
	if (!host_check_clock(&error))
		report_failure(doctor, "clock", &error);
	if (host_check_privilege(&error)) {
		report(doctor, "privilege", "ok", "enough to load and attach programs");
		check_loading(doctor);
	} else {
		report_failure(doctor, "privilege", &error);
	}
	check_speed(doctor);
}

static void check_filters(struct doctor *doctor, const struct iface *iface)
{
	struct clsact_survey survey;
	struct error error;

	if (!clsact_survey(iface, &survey, &error)) {
		report(doctor, iface->name, "note", "%s", error.message);
		return;
	}
	if (doctor->clsact && survey.qdisc == CLSACT_INGRESS_ONLY)
		report(doctor, iface->name, "note",
		       "its 'ingress' qdisc has no egress side; use -Q in, or replace that qdisc with clsact");
	if (survey.stale)
		report(doctor, iface->name, "note",
		       "idle tc filters left by a killed pktql: %u; the next query at tc here removes them",
		       survey.stale);
}

static void check_stacking(struct doctor *doctor, const struct iface *iface)
{
	const struct iface *master = ifaces_find(&doctor->all, iface->master),
			   *parent = stacking_parent(&doctor->all, iface);
	const struct iface *ahead = stacking_xdp_below(&doctor->all, ifaces_find(&doctor->all, iface->index) ?: iface);
	char program[PROGRAM_TEXT_SIZE];

	if (master || parent)
		report(doctor, iface->name, "note", "%s %s; watch one of the two, as both show its frames",
		       master ? "a member of" : "stacked on", (master ? master : parent)->name);
	if (ahead && !stub_identify(ahead->xdp_program, program))
		report(doctor, iface->name, "note",
		       XDP_AHEAD_TEXT "; watch the interfaces that it redirects to, or detach it", program,
		       ahead->name);
}

static void check_iface(struct doctor *doctor, const char *name, bool asked_for)
{
	struct iface iface;
	struct error error;

	if (!iface_find(name, &iface, &error)) {
		if (asked_for)
			report_failure(doctor, name, &error);
		else
			report(doctor, name, "note", "%s", error.message);
		return;
	}
	name = iface.name;
	report(doctor, name, "ok", "%s, %s driver, MTU %u", iface.link == LINK_ETHERNET ? "Ethernet" : "plain IP",
	       iface.driver, iface.mtu);
	if (!iface.up)
		report(doctor, name, "note", "down, so it sees no packets; run 'ip link set %s up'", name);
	check_stacking(doctor, &iface);
	if (!hook_xdp_possible(&iface, HOOK_XDP, &error))
		report(doctor, name, "note", "%s", error.message);
	if (iface.lro)
		report(doctor, name, "note", "LRO is on, so drivers refuse XDP; run 'ethtool -K %s lro off'", name);
	if (iface.strips_vlan)
		report(doctor, name, "note",
		       "XDP cannot see VLAN tags; use --mode tc, or 'ethtool -K %s " IFACE_KEEP_TAGS "'", name);
	check_filters(doctor, &iface);
}

static void check_every_iface(struct doctor *doctor)
{
	for (size_t i = 0; i < doctor->all.count; i++)
		check_iface(doctor, doctor->all.items[i].name, false);
}

static void check_named(struct doctor *doctor, const char *name)
{
	if (!strcmp(name, ANY_IFACE))
		check_every_iface(doctor);
	else
		check_iface(doctor, name, true);
}

static enum error_kind examine(struct options *options, struct error *error)
{
	const struct heading heading = { .columns = columns, .count = LENGTH(columns) };
	struct doctor doctor = { .sink = output_open(options->format, stdout, &heading, error), .output_error = error };
	struct error failure;

	if (!doctor.sink)
		return ERROR_NONE;
	doctor.sink->begin(doctor.sink, &(struct tick){ 0 }, error);
	check_host(&doctor);
	if (!ifaces_read(&doctor.all, &failure))
		report_failure(&doctor, "interfaces", &failure);
	for (size_t i = 0; i < options->ifaces.count; i++) /* people type -i out of habit, so it is accepted */
		check_named(&doctor, options->ifaces.items[i]);
	for (int i = 0; i < options->operand_count; i++)
		check_named(&doctor, options->operands[i]);
	if (!options->operand_count && !options->ifaces.count)
		check_every_iface(&doctor);
	free(doctor.all.items);
	if (!error->kind)
		doctor.sink->end(doctor.sink, error);
	output_close(doctor.sink, true, error);
	if (!error->kind && doctor.verdict == ERROR_UNAVAILABLE)
		error_set(error, ERROR_UNAVAILABLE,
			  "live queries cannot run here; capture files (-r) need none of this");
	return doctor.verdict;
}

int command_doctor(int argc, char **argv)
{
	struct options options;
	struct error error;
	enum error_kind verdict =
		options_parse(&options, &syntax, NULL, argc, argv, &error) ? examine(&options, &error) : ERROR_NONE;
	int status = options_finish(&options, &error);

	return status ? status : (int)verdict;
}
