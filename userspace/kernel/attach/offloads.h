/* An interface's receive offloads, through the ethtool ioctl. */
#pragma once

#include "userspace/kernel/attach/iface.h"

/* Sets `driver`, `strips_vlan` and `lro`. */
bool offloads_read(struct iface *iface, struct error *error);

/* A mirror port must not strip or filter VLAN tags, or merge segments. These two take those offloads as bits, whose
 * meanings are stored and so never change, and return an errno, or 0. The first finds those that are on and can be
 * turned off. */
int offloads_unfit_for_mirror(unsigned ifindex, uint32_t *offloads);
int offloads_set(unsigned ifindex, uint32_t offloads, bool on);
