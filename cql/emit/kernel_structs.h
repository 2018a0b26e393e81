/* Lets a program read a flag of the kernel's own xdp_buff or sk_buff, which its context does not show. That takes one
 * load, where a helper call costs more than counting a packet does. It needs Linux 6.2. */
#pragma once

#include "bpf/stubs.h"

/* All zero if the running kernel does not allow it. */
struct kernel_structs {
	__u32 cast; /* the BTF id of bpf_cast_to_kern_ctx, which the verifier replaces with a move */
	struct kernel_bit xdp_has_frags; /* of struct xdp_buff: the frame spans several buffers */
};
