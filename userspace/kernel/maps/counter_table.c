#include "userspace/kernel/maps/counter_table.h"

#include <string.h>
#include <sys/param.h>

enum { READ_AHEAD = 8192 /* bytes */, LEAST_NEAR_SLOTS = 1024 };

uint32_t table_set_up(struct table *table, const struct stripe *model, const uint32_t *slots)
{
	uint32_t count = 0;

	for (size_t i = 0; i < 2 * table->cpu_count; i++) {
		struct stripe *stripe = &table->stripes[i];

		*stripe = *model;
		stripe->base = count;
		stripe->mask = slots[i / 2] - 1;
		stripe->tag_mask = (1U << table->layout.tag_bits) - 1;
		stripe->key_words = (uint32_t)table->layout.key_words;
		stripe->slot_words = (uint32_t)table->layout.slot_size / 8;
		stripe->count_offset = table->layout.cells->offset;
		stripe->count_limit = table->layout.count_limit;
		stripe->cell_count = (uint32_t)table->layout.cell_count;
		for (size_t cell = 0; cell < table->layout.cell_count; cell++)
			stripe->folds[cell] = table->layout.cells[cell].fold;
		count += slots[i / 2] ? slots[i / 2] + EXTRA_SLOTS : 0;
	}
	return count;
}

/* The mask for a key's first run. Keys that do not fit there only take longer to find, so it is sized for the usual
 * load. While keys fit in the cache, collisions cost most, so it is sparse. Beyond that TLB misses do, so it is
 * dense. */
static uint32_t near_mask_of(const struct stripe *stripe)
{
	uint32_t mask = LEAST_NEAR_SLOTS - 1, slots_per_key = stripe->peak > CACHED_KEYS ? 3 : 6;

	while (mask < stripe->mask && mask / slots_per_key < stripe->peak)
		mask = 2 * mask + 1;
	return mask & stripe->mask;
}

void table_prime(struct table *table, unsigned half, uint64_t stamp, int64_t now, uint64_t seed, struct pace pace)
{
	for (size_t cpu = 0; cpu < table->cpu_count; cpu++) {
		struct stripe *stripe = table_stripe(table, cpu, half);
		const struct stripe *other = table_stripe(table, cpu, !half);
		uint32_t used = __atomic_load_n(&other->used, __ATOMIC_RELAXED);

		stripe->peak = MAX(used, other->peak - other->peak / 8);
		stripe->near_mask = near_mask_of(stripe);
		stripe->jiffies = stripe->until = stripe->spill_jiffies = 0; /* makes the first packet read the clock */
		stripe->seed = seed | 1;
		stripe->first = stripe->base + QUEUE_SLOTS;
		stripe->tag = 1;
		stripe->record.stamp = (uint16_t)stamp;
		stripe->record.thinning = 0;
		stripe->rate = MAX(pace.rate, 1);
		stripe->threshold = UINT64_MAX / stripe->rate;
		stripe->sheds = pace.shed_above != SHED_NEVER;
		stripe->allowed = stripe->quota = (uint64_t)MAX(pace.shed_above, 0);
		stripe->taken = stripe->quota_second = 0;
		stripe->base_pane = stripe->pane_length ? (uint64_t)now / stripe->pane_length : 0;
	}
}

void table_expect_keys(struct table *table, size_t cpu, uint64_t keys)
{
	for (struct stripe *stripe = table_stripe(table, cpu, 0); stripe <= table_stripe(table, cpu, 1); stripe++)
		stripe->peak = (uint32_t)MAX(stripe->peak, MIN(keys, stripe->mask));
}

void table_limit_keys(struct table *table, size_t cpu, uint64_t keys)
{
	for (struct stripe *stripe = table_stripe(table, cpu, 0); stripe <= table_stripe(table, cpu, 1); stripe++)
		__atomic_store_n(&stripe->key_limit, (uint32_t)MIN(keys, stripe->mask / 2), __ATOMIC_RELAXED);
}

struct slot_walk table_walk(const struct table *table, size_t cpu, unsigned half)
{
	const struct stripe *stripe = table_stripe(table, cpu, half);
	size_t step = table->layout.slot_size / 8, used = stripe->used;
	uint64_t *first = (uint64_t *)table_stripe(table, table->cpu_count, 0) + stripe->base * step;

	return (struct slot_walk){ .stripe = stripe,
				   .next = first,
				   .end = used ? first + step * ((size_t)stripe->mask + EXTRA_SLOTS) : first,
				   .step = step,
				   .left = used };
}

struct slot_walk table_walk_queue(const struct table *table, size_t cpu, unsigned half, struct queue_copy *copy)
{
	struct slot_walk walk = table_walk(table, cpu, half);
	size_t words = walk.left ? QUEUE_SLOTS * walk.step : 0;

	memcpy(copy->words, walk.next, 8 * words);
	__atomic_thread_fence(__ATOMIC_ACQUIRE);
	for (size_t at = 0; at < words; at += walk.step)
		if (memcmp(copy->words + at, walk.next + at, 8 * walk.step) != 0)
			copy->words[at] = 0;
	walk.next = copy->words;
	walk.end = copy->words + words;
	return walk;
}

/* Collects the next slots that are in use, without a branch, which would be unpredictable. It prefetches because the
 * array's pages are scattered, and the CPU's own prefetcher stops at the end of each. */
static size_t gather(struct slot_walk *walk, uint64_t *slots[PARTIAL_BATCH])
{
	size_t count = 0, most = MIN(walk->left, (size_t)PARTIAL_BATCH);
	uint64_t *next = walk->next;

	for (; count < most && next < walk->end; next += walk->step) {
		__builtin_prefetch(next + READ_AHEAD / sizeof *next);
		slots[count] = next;
		count += *next != 0;
	}
	walk->next = next;
	walk->left -= count;
	return count;
}

bool walk_on(struct slot_walk *walk, size_t tag_bits, struct partials *partials)
{
	uint64_t *slots[PARTIAL_BATCH], tag_mask = (UINT64_C(1) << tag_bits) - 1;

	partials->count = gather(walk, slots);
	partials->rate = walk->stripe->rate;
	for (size_t i = 0; i < partials->count; i++) {
		partials->slots[i] = slots[i];
		partials->times[i] =
			(int64_t)((walk->stripe->base_pane + (*slots[i] & tag_mask) - 1) * walk->stripe->pane_length);
	}
	return partials->count;
}

uint64_t table_estimate_packets(const struct table *table, size_t cpu, unsigned half)
{
	struct slot_walk walk = table_walk(table, cpu, half);
	uint64_t *slots[PARTIAL_BATCH], packets = 0;
	size_t count = gather(&walk, slots);

	for (size_t i = 0; i < count; i++)
		packets += cell_load(table->layout.cells, (const uint8_t *)slots[i]);
	return count ? packets * walk.stripe->used / count : 0;
}

uint64_t stripe_overflowed(const struct stripe *stripe)
{
	uint64_t count = 0;

	for (size_t row = 0; row <= OVERFLOW_ROWS && stripe->overflow[row].cells[0]; row++)
		count += stripe->overflow[row].cells[0];
	return count;
}

/* The greatest of n random hashes is on average 1/n of the range below the top. Over the sketch's buckets, that
 * estimates the number of spilled keys to within about a fifth. */
uint64_t stripe_demand(const struct stripe *stripe)
{
	uint64_t packets = MAX(stripe->spilled, stripe->shed.count) + stripe_overflowed(stripe), shortfall = 1;

	for (size_t i = 0; packets && i < SKETCH_SIZE; i++)
		shortfall += UINT32_MAX - stripe->sketch[i];
	return stripe->used + MIN(packets, ((uint64_t)SKETCH_SIZE * SKETCH_SIZE << 32) / shortfall);
}

/* The word that marks a slot, or the overflow rows, as in use is cleared last. So if the process is killed here, the
 * next clear still finds what is left. */
static void clear_slots(uint64_t *const *slots, size_t count, size_t words)
{
	for (size_t word = words; word-- > 0;) {
		for (size_t i = 0; i < count; i++)
			slots[i][word] = 0;
		__atomic_signal_fence(__ATOMIC_RELEASE);
	}
}

static void clear_overflow(struct stripe *stripe)
{
	uint8_t *rows = (uint8_t *)stripe->overflow, *mark = (uint8_t *)stripe->overflow->cells;
	uint8_t *after = mark + sizeof *stripe->overflow->cells;

	memset(rows, 0, (size_t)(mark - rows));
	memset(after, 0, sizeof stripe->overflow - (size_t)(after - rows));
	__atomic_store_n(stripe->overflow->cells, 0, __ATOMIC_RELEASE);
}

void table_clear(struct table *table, unsigned half)
{
	for (size_t cpu = 0; cpu < table->cpu_count; cpu++) {
		struct stripe *stripe = table_stripe(table, cpu, half);
		struct slot_walk walk = table_walk(table, cpu, half);
		uint64_t *slots[PARTIAL_BATCH];

		for (size_t count; (count = gather(&walk, slots));)
			clear_slots(slots, count, walk.step);
		if (*stripe->overflow->cells)
			clear_overflow(stripe);
		__atomic_store_n(&stripe->used, 0, __ATOMIC_RELEASE);
		stripe->spilled = 0;
		memset(stripe->sketch, 0, sizeof stripe->sketch);
		memset(&stripe->shed, 0, sizeof stripe->shed);
	}
}
