/* Whether this process, on this kernel, can count packets exactly. */
#pragma once

#include <stddef.h>
#include <sys/utsname.h>

#include "cql/types/error.h"

/* Fails with ERROR_UNAVAILABLE, naming what is missing and the remedy. Takes about a millisecond. */
bool host_check(struct error *error);

/* The separate checks, for a caller that reports on each. Every message is a finding, then "; ", then a remedy. */
bool host_check_kernel(const struct utsname *kernel, struct error *error);
bool host_check_clock(struct error *error);
bool host_check_privilege(struct error *error);
/* Tests each feature by loading a program. If no program can be loaded at all, it reports nothing. */
bool host_check_features(struct error *error);

/* Whether a PREEMPT_RT kernel runs one softirq at a time on each CPU. Its config may be compressed, or absent. */
bool host_has_softirq_lock(const char *config_path, const char *release);

/* The highest possible CPU number plus one, or 0 on error. Not every lower number need be in use. */
size_t host_cpu_count(struct error *error);
