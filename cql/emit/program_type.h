/* A BPF program type, such as XDP or tc: how the kernel loads such a program, and how the program reads its context.
 * Nothing else in the emitter or the linker depends on the type. */
#pragma once

#include "cql/emit/assembler.h"

struct emitter;

/* Offsets from r7, in a frame that takes the fast path. */
struct frame_offsets {
	int network, transport;
	int before_ip_length; /* the bytes of the frame that the IP header's length field does not count */
};

struct program_type {
	const char *name; /* for people */

	/* For loading. Both ends of a tail call must agree on all three. */
	enum bpf_prog_type kernel_type;
	enum bpf_attach_type attach_type;
	uint32_t load_flags;
	int32_t pass; /* the return value that lets a packet go on unchanged */

	/* The rest is needed only to generate programs of this type. Registers are named as in emitter.h. */
	const char *entry;     /* the entry function, whose prototype is in bpf/routines.bpf.c */
	const char *slow_path; /* the routine that parses and counts any frame */
	int ifindex_offset;    /* in the context */

	/* Loads the start of the frame into r7 and the end of its first buffer into r2, and stores its likely length at
	 * STACK_LEN. Or jumps to `slow_path`. */
	void (*load_frame)(struct assembler *as, struct label slow_path);
	/* Optional. If the kernel has taken a tag out of the frame, stores that at STACK_VLAN and STACK_HAS_VLAN. May
	 * change r1. */
	void (*store_stripped_tag)(struct assembler *as);
	/* Given that end in r2, the IP length field in r3 and the protocol in r4, corrects that length, or jumps to
	 * `slow_path`. */
	void (*check_fast_length)(struct emitter *emitter, struct frame_offsets offsets, struct label slow_path);
	/* Loads the length of any frame into r7, before it is sampled. */
	void (*load_length)(struct emitter *emitter);
	/* Optional. Given that length, and this CPU's state moved to the live half in r2, records the number of
	 * segments. Jumps to `parse` if the frame must be parsed even if no table samples it. */
	void (*note_segments)(struct assembler *as, struct label parse);
	/* Loads the slow path's arguments from r3 on. May change r7 and any scratch register. */
	void (*load_slow_path_arguments)(struct emitter *emitter);
};

extern const struct program_type xdp_program_type, tc_program_type;
