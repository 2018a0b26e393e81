/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The memory that userspace shares with the programs of stubs.bpf.h. Each loaded program has its own. */
#pragma once

#include <linux/types.h>

/* The index of each map in such a program's fd_array. */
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
	__u16 chunk;         /* in skb_ext: the byte that gives the offset of struct sec_path, in units of 8 bytes */
	__u16 offload_flags; /* in sec_path: 32 bits, non-zero if the NIC or GRO decrypted the packet */
};

enum { SPI_HASH_BITS = 12 };

struct ingress_state {
	struct secpath_place secpath;
	/* By a hash of the SPI; bytes rather than bits, so that CPUs never undo each other's writes. */
	__u8 saw_spi[1 << SPI_HASH_BITS];
};

struct egress_state {
	struct kernel_bit skip_classify; /* of struct sk_buff */
};

enum { PATH_LIMIT = 12, PATH_STEP_LIMIT = 6 };

/* A chain of pointers from a struct sk_buff to a word of kernel memory. Each step adds an offset and reads 8 bytes. */
struct kernel_path {
	__u16 steps;
	__u16 offsets[PATH_STEP_LIMIT];
};

struct probe_state {
	struct kernel_path paths[PATH_LIMIT];
	__u64 words[PATH_LIMIT]; /* the word at the end of each path; 0 if a pointer was NULL */
};
