/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Routines for a stripe: its clock, and where a packet goes when no slot takes it. Part of routines.bpf.c. */
#pragma once

/* Jiffies can be tens of milliseconds stale, so this close to a pane's end every packet reads the real clock. */
#define PANE_MARGIN 60000000ULL

ROUTINE int stripe_set_pane(struct stripe *stripe, __u64 jiffies, __u64 now)
{
	if (!stripe)
		return 0;

	__u64 pane = now / stripe->pane_length, distance = pane - stripe->base_pane;
	bool tagged = distance < (1 << TAG_BITS) - 1;

	stripe->record.pane = pane;
	stripe->tag = tagged ? distance + 1 : 0;
	stripe->first = tagged ? stripe->base : ~0U;
	stripe->jiffies = (pane + 1) * stripe->pane_length - now > PANE_MARGIN ? jiffies : 0;
	return 0;
}

/* The ring has one lock for all CPUs, so each has a budget, and leaves a full ring alone until the next jiffy. Waking
 * the reader costs an interrupt, so only a jiffy's first record does. */
static __always_inline bool spill_to_ring(struct stripe *stripe)
{
	__u64 jiffies = bpf_jiffies64(), wake = BPF_RB_NO_WAKEUP;
	__u64 size = offsetof(struct record, words) + 8 * ((__u64)stripe->key_words + stripe->cell_count);
	void *ring;

	if (jiffies != stripe->spill_jiffies) {
		stripe->spill_jiffies = jiffies;
		stripe->spills_left = SPILLS_PER_JIFFY;
		wake = BPF_RB_FORCE_WAKEUP;
	}
	barrier_var(size); /* or clang tests one copy of it and passes another, whose bound the verifier has not seen */
	if (!stripe->spills_left || size > sizeof stripe->record)
		return false;
	/* In assembly, because a C declaration would leave an undefined variable in the BTF, which the kernel refuses.
	 */
	asm("%0 = pktql_ring ll" : "=r"(ring));
	if ((stripe->ring_limit && bpf_ringbuf_query(ring, BPF_RB_AVAIL_DATA) > stripe->ring_limit) ||
	    bpf_ringbuf_output(ring, &stripe->record, size, wake)) {
		stripe->spills_left = 0;
		return false;
	}
	stripe->spills_left--;
	stripe->spilled++;
	return true;
}

ROUTINE int overflow_fold(struct stripe *stripe, struct overflow *row, __u64 cell)
{
	if (!stripe || !row || cell >= CELL_LIMIT)
		return 0;

	__u64 word = stripe->key_words + cell;

	barrier_var(word); /* as above */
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

/* Sends the stripe's record through the ring or, failing that, adds it to an overflow row. */
ROUTINE int stripe_spill(struct stripe *stripe)
{
	if (!stripe || spill_to_ring(stripe))
		return 0;

	__u64 pane = stripe->record.pane;
	struct overflow *row = stripe->overflow;

	for (int i = 0; i < OVERFLOW_ROWS && row->cells[0] && row->first_pane != pane; i++)
		row++;
	if (!row->cells[0])
		row->first_pane = pane;
	row->last_pane = pane;
	for (__u64 cell = 0; cell < CELL_LIMIT && cell < stripe->cell_count; cell++)
		overflow_fold(stripe, row, cell);
	return 0;
}
