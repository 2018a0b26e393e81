/* Generates the code that counts a packet in a table: find its pane, build its key, find the key's slot, and update the
 * slot's cells. bpf/table.h describes the table. */
#include "cql/emit/table_site.h"

enum { CACHE_LINE = 64, QUEUED_SLOT_SIZE = MEMBER_SIZE(struct stripe, queued_slots[0]) };

static struct table_site site_of(struct emitter *emitter, const struct counter_spec *counter, size_t table,
				 struct label done)
{
	return (struct table_site){ .emitter = emitter,
				    .as = &emitter->as,
				    .counter = counter,
				    .layout = &counter->layouts->items[table],
				    .map = MAP_FIRST_COUNTER + (int)(counter - emitter->spec->counters),
				    .place = counter->places[table],
				    .done = done,
				    .key = R_STRIPE };
}

static struct table_site with_key_at(const struct table_site *site, enum reg key)
{
	struct table_site moved = *site;

	moved.key = key;
	return moved;
}

/* Loads the packet's time, in ns since the epoch, into r0. Reading the clock is slow, so it is read once for each
 * packet, when a table first needs it. */
static void emit_clock(struct emitter *emitter)
{
	struct assembler *as = &emitter->as;
	struct field ts = emitter_shape(emitter, term_field(emitter->arena, PACKET_FIELD(ts), INT64_MAX))->field;
	enum reg base = ts.place == PLACE_STACK ? FP : R_FRAME;
	struct label read = asm_label(as);

	asm_load(as, 8, R0, base, ts.offset);
	asm_jump_imm(as, BPF_JNE, R0, 0, read);
	asm_helper(as, BPF_FUNC_ktime_get_boot_ns);
	asm_map_value(as, R2, MAP_CONTROL, offsetof(struct control, epoch));
	emit_half_offset(as, MEMBER_SIZE(struct control, epoch[0]));
	asm_load(as, 8, R1, R2, 0);
	asm_alu(as, BPF_ADD, R0, R1);
	asm_store(as, 8, base, ts.offset, R0);
	asm_place(as, read);
}

void emit_stripe(struct emitter *emitter, const struct counter_spec *counter, size_t table)
{
	struct assembler *as = &emitter->as;

	asm_alu(as, BPF_MOV, R1, R_STRIPE_INDEX);
	asm_scale(as, R1, sizeof(struct stripe));
	asm_map_value(as, R_STRIPE, MAP_FIRST_COUNTER + (int)(counter - emitter->spec->counters),
		      counter->places[table].offset);
	asm_alu(as, BPF_ADD, R_STRIPE, R1);
}

/* Reads the clock, and updates the stripe's pane unless that is still current. Takes the jiffies, or 0, in r6. */
static void emit_pane_by_clock(const struct table_site *site, struct label known)
{
	struct assembler *as = site->as;

	emit_clock(site->emitter);
	asm_load_member(as, R1, R_STRIPE, struct stripe, until);
	asm_jump(as, BPF_JLT, R0, R1, known);
	asm_alu(as, BPF_MOV, R1, R_STRIPE);
	asm_alu(as, BPF_MOV, R2, R_SLOT);
	asm_alu(as, BPF_MOV, R3, R0);
	asm_call(as, "stripe_set_pane");
}

/* Makes the stripe's pane current. Usually an unchanged jiffies count shows that it is. A scan that reads `ts` uses
 * that instead, so that a row's time is always within its pane. */
static void emit_pane(const struct table_site *site)
{
	struct assembler *as = site->as;
	struct label stale = asm_label(as), known = asm_label(as);

	if (scan_spec_reads(site->counter->scan_spec, PACKET_FIELD(ts))) {
		asm_constant(as, R_SLOT, 0);
		emit_pane_by_clock(site, known);
		asm_place(as, known);
		return;
	}
	asm_helper(as, BPF_FUNC_jiffies64);
	asm_load_member(as, R1, R_STRIPE, struct stripe, jiffies);
	asm_jump(as, BPF_JNE, R0, R1, stale);
	asm_place(as, known);

	as->cold = true;
	asm_place(as, stale);
	asm_alu(as, BPF_MOV, R_SLOT, R0);
	emit_pane_by_clock(site, known);
	asm_goto(as, known);
	as->cold = false;
}

/* Turns the hash in r0 into a slot number, using the stripe's mask at offset `mask`. */
static void emit_slot_number(struct assembler *as, size_t mask)
{
	asm_load(as, MEMBER_SIZE(struct stripe, mask), R1, R_STRIPE, (int)mask);
	asm_alu(as, BPF_AND, R0, R1);
	asm_load_member(as, R1, R_STRIPE, struct stripe, first);
	asm_alu(as, BPF_ADD, R0, R1);
}

/* Loads the number of the first slot to probe into r0. A key that holds only the pane's tag is its own hash. */
static void emit_first_slot(const struct table_site *site)
{
	if (site->layout->key_bits)
		emit_key_hash(site);
	emit_slot_number(site->as, offsetof(struct stripe, near_mask));
}

static const struct term *cell_input(const struct table_site *site, const struct cell *cell)
{
	struct arena *arena = site->emitter->arena;
	const struct term *weight = term_field(arena, PACKET_FIELD(weight), WEIGHT_LIMIT);

	return emitter_shape(site->emitter, cell->fold == CELL_SUM
						    ? term_binary(arena, TERM_MULTIPLY, cell->input, weight)
						    : cell->input);
}

static int record_cell(const struct table_site *site, size_t cell)
{
	return record_word(site->layout->key_words + cell);
}

/* Calls a routine, and keeps the `key` register. */
static void emit_call(const struct table_site *site, const char *routine)
{
	if (is_queued(site))
		asm_store(site->as, 8, FP, STACK_QUEUE_ENTRY, site->key);
	asm_call(site->as, routine);
	if (is_queued(site))
		asm_load(site->as, 8, site->key, FP, STACK_QUEUE_ENTRY);
}

/* Copies a queue entry to the stripe's record, which is where the routines look. */
static void emit_entry_to_record(const struct table_site *site)
{
	const struct layout *layout = site->layout;

	for (size_t word = 0; word < layout->key_words; word++) {
		asm_load(site->as, 8, R1, site->key, key_word(site, word));
		asm_store(site->as, 8, R_STRIPE, record_word(word), R1);
	}
	for (size_t i = 0; i < layout->cell_count; i++) {
		asm_load(site->as, layout->cells[i].width, R1, site->key, layout->cells[i].offset);
		asm_store(site->as, 8, R_STRIPE, record_cell(site, i), R1);
	}
}

/* Spills a packet whose key and cells are both in the stripe's record. */
static void emit_record_spill(const struct table_site *site)
{
	if (!site->counter->scan_spec->each_packet)
		emit_key_hash(site);
	asm_alu(site->as, BPF_MOV, R2, R0);
	asm_alu(site->as, BPF_MOV, R1, R_STRIPE);
	emit_call(site, "stripe_spill");
}

/* Spills a packet whose key is in the stripe's record, after computing its cells. */
static void emit_spill(const struct table_site *site)
{
	for (size_t i = 0; i < site->layout->cell_count; i++) {
		emit_value(site->as, cell_input(site, &site->layout->cells[i]), R0);
		asm_store(site->as, 8, R_STRIPE, record_cell(site, i), R0);
	}
	emit_record_spill(site);
	asm_goto(site->as, site->done);
}

static void emit_one_more_used(struct assembler *as)
{
	asm_load_member(as, R1, R_STRIPE, struct stripe, used);
	asm_alu_imm(as, BPF_ADD, R1, 1);
	asm_store(as, MEMBER_SIZE(struct stripe, used), R_STRIPE, offsetof(struct stripe, used), R1);
}

static void emit_claim(const struct table_site *site)
{
	struct assembler *as = site->as;

	for (size_t word = 0; word < site->layout->key_words; word++) {
		asm_load(as, 8, R1, site->key, key_word(site, word));
		asm_store(as, 8, R_SLOT, (int)(8 * word), R1);
	}
	emit_one_more_used(as);
}

/* Adds the packet to `taken`, from which userspace adjusts the sampling rate. A packet over the quota is spilled, which
 * samples it further and wakes userspace. */
static void emit_quota(const struct table_site *site, struct label spill)
{
	struct assembler *as = site->as;

	emit_value(as, cell_input(site, site->layout->cells), R1);
	asm_load_member(as, R2, R_STRIPE, struct stripe, taken);
	asm_alu(as, BPF_ADD, R2, R1);
	asm_store(as, 8, R_STRIPE, offsetof(struct stripe, taken), R2);
	if (site->counter->scan_spec->shed_above <= 0)
		return;
	asm_load_member(as, R1, R_STRIPE, struct stripe, allowed);
	asm_jump(as, BPF_JGT, R2, R1, spill);
}

static void emit_slots(const struct table_site *site, enum reg reg)
{
	asm_map_value(site->as, reg, site->map,
		      site->place.offset + site->emitter->spec->stripe_count * sizeof(struct stripe));
}

/* Points r6 at the slot whose number is in r0, or jumps to `none` if the number is out of range. */
static void emit_slot(const struct table_site *site, struct label none)
{
	struct assembler *as = site->as;

	asm_jump_imm(as, BPF_JGE, R0, (int32_t)site->place.slot_count, none);
	asm_scale(as, R0, site->layout->slot_size);
	emit_slots(site, R_SLOT);
	asm_alu(as, BPF_ADD, R_SLOT, R0);
}

/* Falls through if the slot holds the key and is below its count limit. A key whose slot is at the limit gets a second
 * slot. Jumps to `differs`, with the slot's first word in r1, if that word differs, and otherwise to `taken`. */
static void emit_match(const struct table_site *site, struct label differs, struct label taken)
{
	const struct layout *layout = site->layout;
	struct assembler *as = site->as;

	for (size_t word = 0; word < layout->key_words; word++) {
		asm_load(as, 8, R1, R_SLOT, (int)(8 * word));
		asm_load(as, 8, R2, site->key, key_word(site, word));
		asm_jump(as, BPF_JNE, R1, R2, word ? taken : differs);
	}
	asm_load(as, layout->cells[0].width, R1, R_SLOT, layout->cells[0].offset);
	asm_jump32_imm(as, BPF_JGE, R1, layout->count_limit, taken);
}

/* Searches the run of slots that starts at r6. Jumps to `found` with r6 at the slot, or falls through. */
static void emit_run(const struct table_site *site, struct label found)
{
	struct assembler *as = site->as;
	struct label full = asm_label(as);

	asm_alu(as, BPF_MOV, R1, R_STRIPE);
	asm_alu(as, BPF_MOV, R2, R_SLOT);
	emit_call(site, "run_probe");
	asm_alu32_imm(as, BPF_AND, R0, UINT32_MAX); /* the routine returns an int */
	asm_jump_imm(as, BPF_JGE, R0, RUN_SLOTS, full);
	asm_scale(as, R0, site->layout->slot_size);
	asm_alu(as, BPF_ADD, R_SLOT, R0);
	asm_goto(as, found);
	asm_place(as, full);
}

/* Finds or claims the key's slot, and falls through with r6 at it. The first slot and the run after it are tried
 * inline, since a call costs more than they do. The second run, which few keys need, is left to a routine. */
static void emit_probe(const struct table_site *site, struct label spill)
{
	struct assembler *as = site->as;
	struct label first_differs = asm_label(as), run = asm_label(as), next = asm_label(as), differs = asm_label(as),
		     taken = asm_label(as), empty = asm_label(as), second_run = asm_label(as), found = asm_label(as);

	emit_slot(site, second_run);
	emit_match(site, first_differs, run);
	asm_place(as, found);

	as->cold = true;
	asm_place(as, empty);
	emit_claim(site);
	asm_goto(as, found);

	asm_place(as, first_differs);
	asm_jump_imm(as, BPF_JEQ, R1, 0, empty);
	asm_place(as, run);
	asm_constant(as, R3, RUN_SLOTS);
	asm_place(as, next);
	asm_alu_imm(as, BPF_ADD, R_SLOT, (int32_t)site->layout->slot_size);
	emit_match(site, differs, taken);
	asm_goto(as, found);
	asm_place(as, differs);
	asm_jump_imm(as, BPF_JEQ, R1, 0, empty);
	asm_place(as, taken);
	asm_alu_imm(as, BPF_SUB, R3, 1);
	asm_jump_imm(as, BPF_JNE, R3, 0, next);

	asm_place(as, second_run);
	if (is_queued(site))
		emit_entry_to_record(site);
	emit_key_hash(site);
	asm_alu(as, BPF_MUL, R0, R2);
	asm_alu_imm(as, BPF_RSH, R0, 32);
	emit_slot_number(as, offsetof(struct stripe, mask));
	emit_slot(site, spill);
	emit_run(site, found);
	asm_goto(as, spill);
	as->cold = false;
}

static void emit_update(const struct table_site *site, size_t which)
{
	struct assembler *as = site->as;
	const struct cell *cell = &site->layout->cells[which];
	const struct term *input = cell_input(site, cell);
	struct label kept = asm_label(as);

	if (is_queued(site))
		asm_load(as, cell->width, R0, site->key, cell->offset);
	else if (term_is(input, 0))
		return;
	else
		emit_value(as, input, R0);
	asm_load(as, cell->width, R1, R_SLOT, cell->offset);
	if (cell->fold == CELL_MAX)
		asm_jump(as, BPF_JLE, R0, R1, kept);
	else
		asm_alu(as, cell->fold == CELL_SUM ? BPF_ADD : BPF_OR, R0, R1);
	asm_store(as, cell->width, R_SLOT, cell->offset, R0);
	asm_place(as, kept);
}

/* Counts the key in its slot, given the number of the first to probe in r0, or jumps to `no_slot`. */
static void emit_count(const struct table_site *site, struct label no_slot)
{
	emit_probe(site, no_slot);
	for (size_t i = 0; i < site->layout->cell_count; i++)
		emit_update(site, i);
}

/* Reads the slots that the queued packets will update, and the cache line after each. BPF cannot prefetch, but nothing
 * depends on these loads, so their cache misses overlap. Keeps r0 and r5. */
static void emit_prefetch(const struct table_site *site, struct label done)
{
	enum { UNROLLED = 4 }; /* so that the loop is short enough for the CPU to predict its end */
	struct assembler *as = site->as;
	struct label next = asm_label(as);

	emit_slots(site, R2);
	asm_constant(as, R4, 0);
	asm_place(as, next);
	asm_alu(as, BPF_MOV, R3, R_STRIPE);
	asm_alu(as, BPF_ADD, R3, R4);
	for (int i = 0; i < UNROLLED; i++) {
		asm_load(as, QUEUED_SLOT_SIZE, R1, R3,
			 (int)offsetof(struct stripe, queued_slots) + i * QUEUED_SLOT_SIZE);
		/* Never taken: it bounds r1 for the verifier. */
		asm_jump_imm(as, BPF_JGE, R1, (int32_t)site->place.slot_count, done);
		asm_scale(as, R1, site->layout->slot_size);
		asm_alu(as, BPF_ADD, R1, R2);
		asm_load(as, 8, R_SLOT, R1, 0);
		asm_load(as, 8, R_SLOT, R1, CACHE_LINE);
	}
	asm_alu_imm(as, BPF_ADD, R4, UNROLLED * QUEUED_SLOT_SIZE);
	asm_jump_imm(as, BPF_JLT, R4, QUEUE_SLOTS * QUEUED_SLOT_SIZE, next);
	asm_goto(as, done);
}

/* Given a queue entry's number in r2, points r1 at the stripe plus the entry's offset in `queued_slots`. */
static void emit_queued_slot(struct assembler *as)
{
	asm_alu(as, BPF_MOV, R1, R2);
	asm_scale(as, R1, QUEUED_SLOT_SIZE);
	asm_alu(as, BPF_ADD, R1, R_STRIPE);
}

/* Points r5 at the queue's oldest entry, and loads the number of its first slot into r0. Each time the queue wraps, it
 * prefetches for all entries. */
static void emit_oldest_entry(const struct table_site *site, struct label untagged)
{
	struct assembler *as = site->as;
	struct label round = asm_label(as), touched = asm_label(as);

	asm_load_member(as, R2, R_STRIPE, struct stripe, turn);
	asm_alu_imm(as, BPF_ADD, R2, 1);
	asm_alu_imm(as, BPF_AND, R2, QUEUE_SLOTS - 1);
	asm_load_member(as, R0, R_STRIPE, struct stripe, first);
	asm_alu(as, BPF_ADD, R0, R2);
	asm_alu_imm(as, BPF_SUB, R0, QUEUE_SLOTS);
	emit_slot(site, untagged);
	asm_alu(as, BPF_MOV, R5, R_SLOT);
	asm_store(as, 8, R_STRIPE, offsetof(struct stripe, turn), R2);
	emit_queued_slot(as);
	asm_load(as, QUEUED_SLOT_SIZE, R0, R1, offsetof(struct stripe, queued_slots));
	asm_jump_imm(as, BPF_JEQ, R2, 0, round);
	asm_place(as, touched);

	as->cold = true;
	asm_place(as, round);
	emit_prefetch(site, touched);
	as->cold = false;
}

/* Writes the packet to the queue entry at r6, whose turn it is. */
static void emit_enqueue(const struct table_site *table)
{
	struct table_site site = with_key_at(table, R_SLOT);
	struct assembler *as = site.as;

	for (const struct cell *cell = site.layout->cells; cell < site.layout->cells + site.layout->cell_count;
	     cell++) {
		emit_value(as, cell_input(&site, cell), R0);
		asm_store(as, cell->width, R_SLOT, cell->offset, R0);
	}
	emit_key(&site);
	emit_first_slot(&site);
	asm_load_member(as, R2, R_STRIPE, struct stripe, turn);
	asm_alu_imm(as, BPF_AND, R2, QUEUE_SLOTS - 1); /* bounds r2 for the verifier */
	emit_queued_slot(as);
	asm_store(as, QUEUED_SLOT_SIZE, R1, offsetof(struct stripe, queued_slots), R0);
}

/* In a crowded table, updates wait in a FIFO so that their slots can be prefetched together. This counts the oldest
 * entry, and puts the packet in its place, or jumps to `unqueued`. Entries have the layout of slots, so userspace
 * drains those that are still waiting like any other slot. A joint table's entry that finds no slot stays for another
 * round. */
static void emit_queue(const struct table_site *site, struct label unqueued)
{
	struct table_site oldest = with_key_at(site, R5);
	struct assembler *as = site->as;
	struct label vacant = asm_label(as), no_slot = asm_label(as), emptied = asm_label(as);

	emit_oldest_entry(site, unqueued);
	asm_load(as, 8, R1, oldest.key, 0);
	asm_jump_imm(as, BPF_JEQ, R1, 0, vacant);
	emit_count(&oldest, site->counter->member_count ? unqueued : no_slot);
	asm_place(as, emptied);
	asm_alu(as, BPF_MOV, R_SLOT, oldest.key);
	emit_enqueue(site);

	as->cold = true;
	asm_place(as, vacant);
	emit_one_more_used(as);
	asm_goto(as, emptied);
	asm_place(as, no_slot);
	emit_record_spill(&oldest);
	asm_goto(as, emptied);
	as->cold = false;
}

/* A joint table never spills. It jumps to `refused` instead, having counted nothing of the packet. */
static void emit_table(const struct table_site *site, struct label refused)
{
	struct assembler *as = site->as;
	bool joint = site->counter->member_count,
	     queues = site->counter->crowded && !site->counter->scan_spec->each_packet;
	struct label spill = joint ? refused : asm_label(as);

	emit_stripe(site->emitter, site->counter, (size_t)(site->layout - site->counter->layouts->items));
	if (joint) {
		asm_load_member(as, R0, R_STRIPE, struct stripe, used);
		asm_load_member(as, R1, R_STRIPE, struct stripe, key_limit);
		asm_jump(as, BPF_JGE, R0, R1, refused);
	}
	if (site->counter->paned ||
	    site->counter->scan_spec->shed_above > 0) /* setting the pane also renews the quota */
		emit_pane(site);
	if (!queues)
		emit_key(site);
	if (site->counter->scan_spec->each_packet) {
		emit_spill(site);
		return;
	}
	if (scan_spec_rate_varies(site->counter->scan_spec))
		emit_quota(site, spill);
	if (queues) {
		emit_queue(site, spill);
	} else {
		emit_first_slot(site);
		emit_count(site, spill);
	}
	if (joint)
		return;

	as->cold = true;
	asm_place(as, spill);
	if (queues)
		emit_key(site);
	emit_spill(site);
	as->cold = false;
}

void emit_counter(struct emitter *emitter, const struct counter_spec *counter)
{
	struct assembler *as = &emitter->as;
	struct label done = asm_label(as), refused = asm_label(as);
	bool filters_by_time = term_reads(counter->scan_spec->filter, PACKET_FIELD(ts));

	if (scan_spec_samples(counter->scan_spec))
		emit_sample(emitter, counter, done);
	if (filters_by_time)
		emit_clock(emitter);
	emit_branch(as, emitter_shape(emitter, counter->scan_spec->filter), false, done, R0);
	if (!filters_by_time && scan_spec_reads(counter->scan_spec, PACKET_FIELD(ts)))
		emit_clock(emitter);
	for (size_t i = 0; i < counter->layouts->count; i++) {
		const struct layout *layout = &counter->layouts->items[i];
		const struct term *guard = emitter_shape(emitter, layout->guard);
		struct label later = asm_label(as);

		if (term_is(guard, 0))
			continue;
		emit_branch(as, guard, false, later, R0);

		struct table_site site = site_of(emitter, counter, i, done);

		emit_table(&site, refused);
		if (term_is(guard, 1))
			break;
		asm_goto(as, done);
		asm_place(as, later);
	}
	if (counter->member_count) {
		asm_goto(as, done);
		asm_place(as, refused);
	}
	for (size_t i = 0; i < counter->member_count; i++)
		emit_counter(emitter, &counter->members[i]);
	asm_place(as, done);
}
