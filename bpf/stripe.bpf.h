/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Routines that work on a stripe: they set its pane, resolve hash collisions, and spill the packets that find no slot.
 * Part of routines.bpf.c. */
#pragma once

/* Jiffies can be tens of milliseconds stale, so this close to a pane's end every packet reads the real clock. */
#define PANE_MARGIN 60000000ULL

#define SECOND 1000000000

/* Sets the stripe's pane from the time, and renews its quota. If `jiffies` is 0, every packet will read the clock. */
ROUTINE int stripe_set_pane(struct stripe *stripe, __u64 jiffies, __u64 now)
{
	if (!stripe)
		return 0;

	__u64 pane = now / stripe->pane_length, distance = pane - stripe->base_pane;
	bool tagged = distance < (1 << TAG_BITS) - 1;

	if (stripe->quota && stripe->quota_second != now / SECOND) {
		stripe->quota_second = now / SECOND;
		stripe->allowed = stripe->taken + stripe->quota;
	}
	stripe->pane = pane;
	stripe->tag = tagged ? distance + 1 : 0;
	stripe->first = tagged ? stripe->base + QUEUE_SLOTS : ~0U;

	__u64 end = (pane + 1) * stripe->pane_length, renewal = now - now % SECOND + SECOND;

	stripe->jiffies = end - now > PANE_MARGIN ? jiffies : 0;
	stripe->until = stripe->jiffies ? 0 : end < renewal ? end : renewal;
	return 0;
}

/* Whether the slot at word `start` of the run can count the packet in the stripe's record: it holds that key and is
 * below its count limit, or it is empty, in which case it is claimed. */
ROUTINE int slot_takes(struct stripe *stripe, struct slot_run *run, __u64 start)
{
	if (!stripe || !run || start > (RUN_SLOTS - 1) * (KEY_WORD_LIMIT + CELL_LIMIT))
		return false;

	__u64 *slot = run->words + start, offset = stripe->count_offset, words = stripe->key_words;

	if (!*slot) {
		for (__u64 word = 0; word < KEY_WORD_LIMIT && word < words; word++)
			slot[word] = stripe->record.words[word];
		stripe->used++;
		return true;
	}
	for (__u64 word = 0; word < KEY_WORD_LIMIT && word < words; word++)
		if (slot[word] != stripe->record.words[word])
			return false;
	return offset <= 8 * (KEY_WORD_LIMIT + CELL_LIMIT) - sizeof(__u32) &&
	       *(__u32 *)((__u8 *)slot + offset) < stripe->count_limit;
}

/* The number of the first slot in the run that takes the record's key, or RUN_SLOTS. */
ROUTINE int run_probe(struct stripe *stripe, struct slot_run *run)
{
	int place = 0;

	while (stripe && place < RUN_SLOTS && !slot_takes(stripe, run, (__u64)place * stripe->slot_words))
		place++;
	return place;
}

/* How spills are shed. The ring is divided into zones by how full it is. In its last quarter, each zone halves the
 * share of spills that are sent, so a reader that stalls still gets a sample of the whole time. A CPU that exceeds its
 * spills per jiffy halves its share in the same way. A table that seldom spills is not what fills the ring, so it stays
 * exact. */
enum {
	RING_ZONES = 64,
	FIRST_THIN_ZONE = 48,
	FULL_ZONE = 63,
	SPILLS_PER_HALVING = 256,
	MOST_THINNING = FULL_ZONE - FIRST_THIN_ZONE,
	QUOTA_THINNING = 3,
	FREE_SPILLS = 64,
	SPILLS_STOPPED = 1 << 30,
};

static __always_inline __u32 choose_thinning(const struct stripe *stripe, __u64 zone)
{
	__u64 thinning = stripe->quota && stripe->taken > stripe->allowed ? QUOTA_THINNING : 0;
	__u64 for_ring = zone >= FIRST_THIN_ZONE && stripe->spilled >= FREE_SPILLS ? zone - FIRST_THIN_ZONE + 1 : 0;
	__u64 for_cpu =
		stripe->spills >= SPILLS_PER_JIFFY ? (stripe->spills - SPILLS_PER_JIFFY) / SPILLS_PER_HALVING + 1 : 0;

	thinning = for_ring > thinning ? for_ring : thinning;
	thinning = for_cpu > thinning ? for_cpu : thinning;
	return thinning < MOST_THINNING ? thinning : MOST_THINNING;
}

/* Widens the span to include a pane. Panes can come out of order, because packets wait in the queue. */
static __always_inline void span_include(struct pane_span *span, __u64 pane, bool empty)
{
	if (empty || pane < span->first)
		span->first = pane;
	if (empty || pane > span->last)
		span->last = pane;
}

ROUTINE int note_shed_cell(struct stripe *stripe, __u64 cell)
{
	if (!stripe || cell >= CELL_LIMIT || stripe->folds[cell] != CELL_SUM)
		return 0;

	__u64 word = stripe->key_words + cell;

	barrier_var(word); /* or else clang bounds one copy of it and uses another, which the verifier refuses */
	if (word >= KEY_WORD_LIMIT + CELL_LIMIT)
		return 0;

	__s64 value = (__s64)stripe->record.words[word];
	__u64 size = value < 0 ? -value : value, *most = cell ? &stripe->shed.summand : &stripe->shed.segments;

	if (size > *most)
		*most = size;
	return 0;
}

/* Decides at random whether to drop the spill in the stripe's record. Returns true to drop it. */
ROUTINE int stripe_shed(struct stripe *stripe, __u64 zone)
{
	if (!stripe)
		return false;

	__u32 thinning = stripe->record.thinning = choose_thinning(stripe, zone);

	if (!thinning)
		return false;
	span_include(&stripe->shed.panes, stripe->record.pane, !stripe->shed.count++);
	if (thinning > stripe->shed.thinning)
		stripe->shed.thinning = thinning;
	for (__u64 cell = 0; cell < CELL_LIMIT && cell < stripe->cell_count; cell++)
		note_shed_cell(stripe, cell);
	return (bpf_get_prandom_u32() & ((1U << thinning) - 1)) != 0;
}

/* Whether to wake userspace for an early switch. A few keys find no slot by chance alone. Those can wait, since an
 * early switch makes userspace merge every row twice. A table with no slots is one that lists single packets. */
static __always_inline bool needs_early_switch(const struct stripe *stripe, __u64 zone)
{
	return zone || stripe->used >= stripe->mask / 3 || stripe->mask == ~0U ||
	       (stripe->quota && stripe->taken > stripe->allowed);
}

/* Returns whether the record was sent or shed. The ring has one lock for all CPUs, so each CPU has a limit of spills
 * per jiffy, and after finding the ring full does not try again in that jiffy. Waking the reader costs an interrupt, so
 * only the first record of a jiffy does that. */
static __always_inline bool spill_to_ring(struct stripe *stripe)
{
	__u64 jiffies = bpf_jiffies64();
	void *ring;

	if (jiffies != stripe->spill_jiffies) {
		stripe->spill_jiffies = jiffies;
		stripe->spills = 0;
	}
	if (stripe->spills >= (stripe->sheds ? SPILLS_STOPPED : SPILLS_PER_JIFFY))
		return false;
	/* In assembly, because a C declaration would leave an undefined variable in the BTF, which the kernel refuses.
	 */
	asm("%0 = pktql_ring ll" : "=r"(ring));

	__u64 held = bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA), zone = held * RING_ZONES / stripe->ring_size;
	bool full = stripe->sheds ? zone >= FULL_ZONE : stripe->ring_limit && held > stripe->ring_limit;

	if (!full && stripe->sheds && stripe_shed(stripe, zone))
		return true;

	__u64 size = offsetof(struct record, words) + 8 * ((__u64)stripe->key_words + stripe->cell_count);

	barrier_var(size); /* as in note_shed_cell */
	if (full || size > sizeof stripe->record ||
	    bpf_ringbuf_output(ring, &stripe->record, size,
			       !stripe->spills && needs_early_switch(stripe, zone) ? BPF_RB_FORCE_WAKEUP
										   : BPF_RB_NO_WAKEUP)) {
		stripe->spills = SPILLS_STOPPED;
		return false;
	}
	stripe->spills++;
	stripe->spilled++;
	return true;
}

ROUTINE int overflow_fold(struct stripe *stripe, struct overflow *row, __u64 cell)
{
	if (!stripe || !row || cell >= CELL_LIMIT)
		return 0;

	__u64 word = stripe->key_words + cell;

	barrier_var(word); /* as in note_shed_cell */
	if (word >= KEY_WORD_LIMIT + CELL_LIMIT)
		return 0;

	__u64 value = stripe->record.words[word], held = row->cells[cell], sum = held + value;

	if (stripe->folds[cell] == CELL_SUM) {
		row->wrapped |= ((held ^ sum) & (value ^ sum)) >> 63 << cell;
		row->cells[cell] = sum;
	} else if (stripe->folds[cell] == CELL_OR) {
		row->cells[cell] = held | value;
	} else if (value > held) {
		row->cells[cell] = value;
	}
	return 0;
}

/* Sends the stripe's record through the ring, or sheds it. If neither is possible, adds it to an overflow row. */
ROUTINE int stripe_spill(struct stripe *stripe, __u32 hash)
{
	if (!stripe)
		return 0;

	__u64 tag = stripe->record.words[0] & stripe->tag_mask;
	__u64 pane = stripe->record.pane = tag ? stripe->base_pane + tag - 1 : stripe->pane;

	if (hash > stripe->sketch[hash % SKETCH_SIZE])
		stripe->sketch[hash % SKETCH_SIZE] = hash;
	if (spill_to_ring(stripe))
		return 0;

	struct overflow *row = stripe->overflow;

	for (int i = 0; i < OVERFLOW_ROWS && row->cells[0] && row->panes.first != pane; i++)
		row++;
	span_include(&row->panes, pane, !row->cells[0]);
	for (__u64 cell = 0; cell < CELL_LIMIT && cell < stripe->cell_count; cell++)
		overflow_fold(stripe, row, cell);
	return 0;
}
