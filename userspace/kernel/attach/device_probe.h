/* Tells whether the programs on an interface may have changed, without the RTNL lock.
 *
 * The kernel sends no event when a tcx or XDP link comes or goes, and every call that lists them takes that lock, which
 * others can hold for seconds. So a small BPF program reads the few words of struct net_device that would change. */
#pragma once

#include "userspace/kernel/btf_types.h"
#include "userspace/kernel/linker.h"
#include "userspace/kernel/maps/mapped_array.h"

/* A zeroed probe is closed, and reading it gives zeroed facts. */
struct device_probe {
	int program;
	struct array state;
};

/* Zeroed if nothing could be read, as on a kernel with no BTF or under lockdown. The caller must then use the calls
 * that take the lock. */
struct device_facts {
	uint64_t fingerprint;  /* changes with its tcx and XDP programs, and with has_upper */
	bool knows_tcx;        /* the fingerprint covers tcx programs */
	bool has_upper;        /* it has a master or a device stacked on it, in any namespace */
	bool has_mirror;       /* its XDP program is the stub of some pktql's --mirror */
	uint32_t link_changes; /* changes whenever any interface of its namespace comes or goes */
};

void device_probe_open(struct device_probe *probe, struct linker *linker, const struct btf *btf);
void device_probe_close(struct device_probe *probe);
struct device_facts device_probe_read(const struct device_probe *probe, unsigned ifindex);
