/* An interface's receive offloads, through the ethtool ioctl. */
#pragma once

#include "userspace/kernel/attach/iface.h"

/* Sets `driver`, `strips_vlan` and `lro`. */
bool offloads_read(struct iface *iface, struct error *error);

/* A mirror port must not strip or filter VLAN tags, or merge segments. offloads_unfit_for_mirror finds those offloads
 * that are on and can be turned off, and offloads_set changes them. They are a bit mask, which is stored in the hooks
 * file, so its bits must not change. Both return an errno, or 0. */
int offloads_unfit_for_mirror(unsigned ifindex, uint32_t *offloads);
int offloads_set(unsigned ifindex, uint32_t offloads, bool on);
