/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The memory that userspace shares with the programs of stubs.bpf.h. Each loaded program has its own. */
#pragma once

#include <linux/types.h>

/* The maps of such a program, by their place in the array of descriptors that is loaded with it. */
enum { STUB_MAP_PROG_ARRAY, STUB_MAP_STATE, STUB_MAP_COUNT };

struct mirror_state {
	__u64 discard_until; /* on the monotonic clock */
};

/* One bit of a kernel struct. */
struct kernel_bit {
	__u16 offset;
	__u8 mask;
};

/* Where the kernel keeps the IPsec state of a packet. */
struct secpath_place {
	__u16 extensions;    /* in struct sk_buff: the pointer to its struct skb_ext */
	__u16 chunk;         /* in that: the byte that says where struct sec_path is, in units of 8 bytes */
	__u16 offload_flags; /* in that: 32 bits, not all 0 if it was decrypted by the NIC or in GRO */
};

enum { SPI_HASH_BITS = 12 };

struct ingress_state {
	struct secpath_place secpath;
	__u8 saw_spi[1 << SPI_HASH_BITS]; /* by a hash of the SPI; bytes, so that CPUs never undo each other's write */
};

struct egress_state {
	struct kernel_bit skip_classify; /* of struct sk_buff */
};

enum { PATH_LIMIT = 12, PATH_STEP_LIMIT = 6 };

/* The way from a struct sk_buff to some word of the kernel's memory: add an offset, read a pointer, and so on. */
struct kernel_path {
	__u16 steps;
	__u16 offsets[PATH_STEP_LIMIT];
};

struct probe_state {
	struct kernel_path paths[PATH_LIMIT];
	__u64 words[PATH_LIMIT]; /* what each led to; 0 behind a NULL */
};
