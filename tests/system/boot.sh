#!/bin/bash
# Boots a TREE under systemd-nspawn, with no network, in a CGROUP that the caller made. The tree is not changed. It needs
# no systemd on this host, and what it mounts is seen by nobody else.
set -euo pipefail

if (($# != 2)); then
	echo "usage: $0 TREE CGROUP" >&2
	exit 2
fi

if (($$ != 1)); then
	echo $$ >"$2/cgroup.procs"
	exec unshare --mount --net --cgroup --pid --fork --kill-child --mount-proc "$0" "$@"
fi

mount -t tmpfs tmpfs /run
mount -t sysfs sysfs /sys
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mount -t bpf bpf /sys/fs/bpf
# Not as process 1, which would inherit the container's orphans.
systemd-nspawn --quiet --boot --directory="$1" --machine=pktql-test --volatile=overlay --console=read-only \
	--register=no --keep-unit --link-journal=no --resolv-conf=off --timezone=off --private-network \
	--capability=CAP_BPF,CAP_PERFMON --system-call-filter=bpf
exit
