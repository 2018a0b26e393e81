/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The layout of the memory that the kernel programs and userspace share.
 *
 * A table is an open-addressed hash table in an mmapped BPF array. Its terms:
 * - half: one of its two buffers. Programs count into the live half while userspace drains the other, and a switch
 *   swaps the two. Switches are numbered by a stamp.
 * - stripe: the part of a half that belongs to one CPU. Only that CPU writes it while it is live, and only userspace
 *   while it is not, so nothing is atomic. The stripes' headers come first in the array, and then their slots.
 * - pane: the interval of time, such as one second, that a packet is counted in.
 * - slot: a key (the pane's tag and the GROUP BY values), followed by cells. A cell is one count, sum, maximum or OR.
 * - spill: a packet that finds no slot is sent to userspace as a record, through the ring buffer.
 * - shed: when spills come too fast, only a random sample of them is sent.
 * - overflow: a spill that cannot be sent is added to a row without its key, so that totals stay right. */
#pragma once

#include <linux/types.h>

enum {
	KEY_WORD_LIMIT = 16,
	CELL_LIMIT = 32,
	/* A run is this many consecutive slots. A key is looked for in the slot that it hashes to, then in the run
	 * after that slot, and then in a second run elsewhere. */
	RUN_SLOTS = 7,
	PROBE_LIMIT = 1 + RUN_SLOTS, /* each stripe has this many spare slots at its end, so that runs never wrap */
	/* The length of the FIFO that a crowded table's updates wait in. Its entries are the first slots of each
	 * stripe. */
	QUEUE_SLOTS = 32,
	EXTRA_SLOTS = QUEUE_SLOTS + PROBE_LIMIT,
	SKETCH_SIZE = 32,
	TAG_BITS = 16,
	OVERFLOW_ROWS = 8,
	SPILLS_PER_JIFFY = 16384,
	WEIGHT_LIMIT = 1 << 20, /* the most segments in one GSO packet */
};

/* How a cell combines values. Every cell starts at zero, so MIN is stored as the MAX of the distance below an upper
 * bound. */
enum cell_fold { CELL_SUM, CELL_MAX, CELL_OR };

/* Tables are pinned, and outlive the daemon. Raise this with any change to their contents, except a new use of padding,
 * which older programs leave zero. Version 5 only added joint tables, so tables of version 4 are read as they are. */
enum { LAYOUT_VERSION = 5, OLDEST_LAYOUT_VERSION = 4 };

/* What each CPU keeps for all tables. `random` is a linear congruential generator that steps once for each frame, so
 * only its high bits are usable. */
struct cpu_state {
	__u64 random;
	/* For each half: the most bytes and the most segments in any one buffer, sampled or not. A sample's error bound
	 * must allow for having missed such a buffer. */
	struct buffer_extent {
		__u32 bytes, segments;
	} largest[2];
	/* For each half: the boot times of the first and last buffer whose number of segments had to be estimated, or
	 * 0. */
	struct time_span {
		__u64 first, last;
	} coalesced[2];
} __attribute__((aligned(64)));

_Static_assert(sizeof(struct cpu_state) == 64, "the size is part of the layout");

/* The TCP flags of segments that a NIC can have merged: ACK, and any of FIN, PSH, ECE, CWR and AE. */
enum { COALESCED_HAS = 0x010, COALESCED_MAY_HAVE = 0x1c9 };

#define RANDOM_MULTIPLIER 6364136223846793005LL

/* The control block, which all tables share. */
struct control {
	__u64 half; /* the live one, 0 or 1 */
	/* Always 0. `ts` starts from it rather than from a constant, so that the verifier does not explore the cases of
	 * a read and an unread clock separately. */
	__u64 zero;
	__s64 epoch[2]; /* for each half: add it to the boot clock to get ns since the epoch */

	/* Only userspace reads the rest, except for `cpus`. */
	__u32 version, next_id;
	__u64 generation; /* random; identifies this set of tables, within which stamps count up */
	__u64 stamps[2];  /* each half's sequence number, or 0 once it is being cleared */
	__s64 began[2];   /* the boot time just after each half went live */
	__s64 ended[2];   /* the boot time just before it stopped being live */

	struct cpu_state cpus[]; /* one for each CPU */
};

/* One packet's key and cells, as they are spilled through the ring. */
struct record {
	__u32 table;
	__u16 stamp;    /* the low bits of the stamp of the half that it belongs to */
	__u16 thinning; /* it was shed at a rate of 1 in 2 to this power, on top of the stripe's own rate */
	__u64 pane;
	__u64 words[KEY_WORD_LIMIT + CELL_LIMIT]; /* the key, then a value for each cell */
};

/* A run of the widest possible slots. Each table's array ends with this much padding, so the verifier can see that a
 * run at any slot is in bounds. */
struct slot_run {
	__u64 words[RUN_SLOTS * (KEY_WORD_LIMIT + CELL_LIMIT)];
};

struct pane_span {
	__u64 first, last;
};

/* Packets that neither a slot nor the ring could take. Cell 0 counts them. */
struct overflow {
	struct pane_span panes;
	__u64 wrapped; /* a bit for each sum that overflowed 64 bits */
	__u64 cells[CELL_LIMIT];
};

struct stripe {
	/* First what the fast path reads, and the record in which it builds the key. */
	__u64 jiffies; /* the pane is current while bpf_jiffies64() equals this */
	__u64 until;   /* or while the time is before this */
	__u64 seed;
	/* The first slot after the queue; out of range, so that packets spill, if the pane is too late to have a
	 * tag. */
	__u32 first;
	/* For a key's first run. It is smaller than `mask` when keys are few, to keep them on few pages. */
	__u32 near_mask;
	__u32 tag;       /* 1 + the pane's distance from base_pane; a slot whose tag is 0 is empty */
	__u32 used;      /* the number of slots in use */
	__u64 turn;      /* the queue entry that was filled last */
	__u64 threshold; /* a sampling table takes a frame if the random number is at most this */
	__u64 taken;     /* packets so far; counted only if userspace adjusts the sampling rate */
	/* Packets are spilled and shed while `taken` exceeds this; it is renewed from `quota` each second. */
	__u64 allowed;
	struct record record;
	__u32 key_limit; /* set by userspace: a joint table takes no packet once `used` has reached this */
	__u32 queued_slots[QUEUE_SLOTS]
		__attribute__((aligned(64))); /* for each queue entry, the first slot to probe */
	__u64 pane;

	/* Set by userspace. */
	__u64 pane_length, base_pane;
	__u32 base; /* the stripe's first slot */
	__u32 mask; /* for a key's second run; the number of slots minus 1 */
	__u32 peak; /* the highest `used` of recent halves */
	__u32 tag_mask;
	__u32 key_words, slot_words, cell_count;
	__u32 count_offset, count_limit; /* as in struct layout */
	__u32 ring_limit;                /* unless 0, do not spill while the ring holds more bytes than this */
	__u8 folds[CELL_LIMIT];
	__u64 quota; /* packets a second, or 0 */
	__u32 rate;  /* each packet that it takes stands for this many */
	__u32 ring_size;
	__u32 sheds; /* whether spills may be shed */

	__u32 spills; /* the number sent in this jiffy */
	__u64 spill_jiffies, quota_second;
	__u64 spilled;
	/* For estimating how many keys spilled: the greatest hash in each bucket, with buckets chosen by the low
	 * bits. */
	__u32 sketch[SKETCH_SIZE];
	/* Describes the spills that were subject to shedding, whether they were sent or dropped. */
	struct {
		struct pane_span panes;
		__u64 count, thinning;
		__u64 segments, summand; /* the most that one of them adds to the count, and to any other sum */
	} shed;
	/* Each row but the last holds one pane. The last holds all further panes. */
	struct overflow overflow[OVERFLOW_ROWS + 1];
} __attribute__((aligned(64)));
