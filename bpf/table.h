/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The memory that the kernel programs and userspace share.
 *
 * A table is one mmapped array: a stripe for each CPU and half, then the slots that the stripes divide among them. A
 * stripe is written by one CPU while its half is live, and by userspace while it is not, so nothing is atomic. */
#pragma once

#include <linux/types.h>

enum {
	KEY_WORD_LIMIT = 16,
	CELL_LIMIT = 32,
	/* A key is sought in the slot that it hashes to, then in the run after that, and then in a run elsewhere. */
	RUN_SLOTS = 7,
	PROBE_LIMIT = 1 + RUN_SLOTS, /* runs never wrap: each stripe has this many slots past its mask */
	/* The packets of a crowded table wait in as many slots, which come first in each stripe. */
	QUEUE_SLOTS = 32,
	EXTRA_SLOTS = QUEUE_SLOTS + PROBE_LIMIT,
	SKETCH_SIZE = 32,
	TAG_BITS = 16,
	OVERFLOW_ROWS = 8,
	SPILLS_PER_JIFFY = 16384,
	WEIGHT_LIMIT = 1 << 20, /* segments in one super-packet */
};

/* How a cell takes in a value. Each starts from zero; MIN is stored as the MAX of a distance below a bound. */
enum cell_fold { CELL_SUM, CELL_MAX, CELL_OR };

/* Tables are pinned, and outlive the daemon. Raise this with any change to what is in them, but for a new use of
 * padding, which older programs leave zero. */
enum { LAYOUT_VERSION = 4 };

/* A CPU's random number. It steps once for each frame, as a linear congruential generator, so only its high bits count.
 */
struct cpu_rng {
	__u64 state;
	/* By half: the largest buffer, drawn or not, and the most segments in one. A bound must allow for those missed.
	 */
	struct extent {
		__u32 bytes, segments;
	} largest[2];
	/* By half, on the boot clock: the first and last buffer whose segments had to be estimated, or 0. */
	struct time_span {
		__u64 first, last;
	} coalesced[2];
} __attribute__((aligned(64)));

_Static_assert(sizeof(struct cpu_rng) == 64, "the size is part of the layout");

/* The TCP flags of segments that a NIC can have merged: ACK, and any of FIN, PSH, ECE, CWR and AE. */
enum { COALESCED_HAS = 0x010, COALESCED_MAY_HAVE = 0x1c9 };

#define CPU_RNG_MULTIPLIER 6364136223846793005LL

/* One for all tables. */
struct control {
	__u64 half; /* the live one, 0 or 1 */
	__u64 zero; /* one that the verifier does not know of, so that it need not tell a clock that is unread from one
		       that is read */
	__s64 epoch[2]; /* by half: what turns the boot clock into ns since the epoch */

	/* Only userspace reads the rest. */
	__u32 version, next_id;
	__u64 generation; /* random; stamps count up within it */
	__u64 stamps[2];  /* the number of each half's batch, or 0 once it is being cleared */
	__s64 began[2];   /* just after it went live, on the boot clock */
	__s64 ended[2];   /* just before it stopped being */

	struct cpu_rng dice[]; /* for each CPU; the programs use these too */
};

/* One packet's share of a table, as it goes through the ring. */
struct record {
	__u32 table;
	__u16 stamp;    /* the low bits of its half's */
	__u16 thinning; /* it stands for 2 to this power of the packets that its stripe took */
	__u64 pane;
	__u64 words[KEY_WORD_LIMIT + CELL_LIMIT]; /* the key, then a value for each cell */
};

/* Slots end to end, with room for the widest. A table's array has one more after its last slot. */
struct slot_run {
	__u64 words[RUN_SLOTS * (KEY_WORD_LIMIT + CELL_LIMIT)];
};

struct pane_span {
	__u64 first, last;
};

/* Packets that neither a slot nor the ring could take. Cell 0 counts them. */
struct overflow {
	struct pane_span panes;
	__u64 wrapped; /* a bit for each sum that passed 64 bits */
	__u64 cells[CELL_LIMIT];
};

struct stripe {
	/* What the common path reads, and the record in which it builds the key. */
	__u64 jiffies; /* while bpf_jiffies64() is this, the pane is unchanged */
	__u64 until;   /* and so it is while the real clock is before this */
	__u64 seed;
	__u32 first;     /* the slot after the queue, or past every slot while the pane has no tag */
	__u32 near_mask; /* for a key's first place, so that a few keys in a large stripe share a few pages */
	__u32 tag;       /* 1 + the pane's distance from base_pane; a slot whose tag is 0 is empty */
	__u32 used;      /* slots */
	__u64 turn;      /* the slot of the queue that was filled last */
	__u64 threshold; /* a sampling table takes a frame if its draw is at most this */
	__u64 taken;     /* packets, counted only if its rate is steered */
	__u64 allowed;   /* above this many, it spills and sheds; the quota is added each second */
	struct record record;
	__u32 bound_for[QUEUE_SLOTS] __attribute__((aligned(64))); /* the first slot to probe, for each in the queue */
	__u64 pane;

	/* Set by userspace. */
	__u64 pane_length, base_pane;
	__u32 base; /* the stripe's first slot */
	__u32 mask; /* for a key's second place */
	__u32 peak; /* of the slots used in recent halves */
	__u32 tag_mask;
	__u32 key_words, slot_words, cell_count;
	__u32 count_offset, count_limit; /* as in struct layout */
	__u32 ring_limit;                /* unless 0, leave the ring alone while it holds more bytes than this */
	__u8 folds[CELL_LIMIT];
	__u64 quota; /* packets a second, or 0 */
	__u32 rate;  /* each packet that it takes stands for this many */
	__u32 ring_size;
	__u32 sheds; /* spills may be sampled */

	__u32 spills; /* in this jiffy */
	__u64 spill_jiffies, quota_second;
	__u64 spilled;
	__u32 sketch[SKETCH_SIZE]; /* by their low bits, the greatest hashes of keys that found no slot */
	/* The spills that were put to a draw, whether they won it or not. */
	struct {
		struct pane_span panes;
		__u64 count, thinning;
		__u64 segments, summand; /* the most that any would add to the count, and to another sum */
	} shed;
	/* Each but the last holds one pane. The last is the catch-all. */
	struct overflow overflow[OVERFLOW_ROWS + 1];
} __attribute__((aligned(64)));
