#include "userspace/kernel/maps/sizing.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cql/types/time_parse.h"

#define DEMAND_HALF_LIFE (5 * SECOND)

/* Probing gets costly when a table is over a third full. One that is too large costs only memory and the time to make
 * it. */
enum {
	SLOTS_PER_KEY = 3,
	LEAST_SLOTS = 32,
	SMALL_START = 1 << 12,
	WIDE_START = 1 << 16, /* for a wide table that has a narrow one beside it */
	FULL_START = 1 << 18,
	START_BYTES = 64 << 20,
	MOST_GROWTH = 64,
	DRAINS_BEFORE_SHRINKING = 60,
	IDLE_KEYS = 16, /* added to each CPU's demand, so that an idle CPU keeps some slots */
	RING_LIMIT = 16 << 20,
	/* The verifier allows no variable offset past 512 MiB, and the manifest comes first. */
	TABLES_SIZE_LIMIT = 511 << 20,
};

struct shares sizing_shares(size_t max_memory)
{
	size_t kernel = max_memory / 8 * 3, ring = (size_t)getpagesize();

	while (2 * ring <= MIN(max_memory / 16, (size_t)RING_LIMIT))
		ring *= 2;
	return (struct shares){ .ring = ring,
				.tables = kernel - ring,
				.userspace = max_memory - kernel - max_memory / 16 };
}

static size_t cpu_bytes(const struct layout *layout, uint32_t slots)
{
	return 2 * (sizeof(struct stripe) + (slots ? (size_t)slots + EXTRA_SLOTS : 0) * layout->slot_size);
}

size_t sizing_bytes(const struct layouts *layouts, const uint32_t *slots, size_t cpu_count)
{
	size_t bytes = 0;

	for (size_t i = 0; i < layouts->count * cpu_count; i++)
		bytes += cpu_bytes(&layouts->items[i / cpu_count], slots[i]);
	return bytes;
}

size_t sizing_even_bytes(const struct layout *layout, uint32_t slots, size_t cpu_count)
{
	return cpu_count * cpu_bytes(layout, slots);
}

void sizing_start(const struct scan_spec *scan_spec, const struct layouts *layouts, size_t cpu_count, size_t room,
		  uint32_t slots[2])
{
	for (size_t i = 0; i < layouts->count; i++) {
		size_t possible = (size_t)4 << MIN(layouts->items[i].key_bits, (size_t)32);

		slots[i] = scan_spec->each_packet ? 0
						  : (uint32_t)MIN(MAX(possible, SMALL_START),
								  i || scan_spec->fixed_size ? WIDE_START : FULL_START);
	}
	for (;;) {
		size_t bytes[2] = { 0 };

		for (size_t i = 0; i < layouts->count; i++)
			bytes[i] = sizing_even_bytes(&layouts->items[i], slots[i], cpu_count);

		size_t larger = layouts->count > 1 && 2 * bytes[1] > bytes[0] && slots[1] > LEAST_SLOTS;

		if (bytes[0] + bytes[1] <= MIN(room, (size_t)START_BYTES) || slots[larger] <= LEAST_SLOTS)
			return;
		slots[larger] /= 2;
	}
}

uint64_t sizing_decay(uint64_t load, int64_t duration)
{
	return (uint64_t)((double)load * exp2(-(double)MAX(duration, 0) / (double)DEMAND_HALF_LIFE));
}

void sizing_note(struct stripe_load *load, int64_t duration)
{
	load->demand = MAX(load->latest, sizing_decay(load->demand, duration));
}

uint32_t sizing_wanted_slots(struct stripe_load *load, uint32_t slots, uint32_t start)
{
	uint32_t wanted = slots;

	while (wanted && wanted < SLOTS_PER_KEY * load->demand && wanted < (uint64_t)MOST_GROWTH * slots)
		wanted *= 2;
	load->oversized_drains = slots > start && load->demand * 16 < slots ? load->oversized_drains + 1 : 0;
	if (load->oversized_drains < DRAINS_BEFORE_SHRINKING)
		return wanted;
	load->oversized_drains = 0;
	return MAX(slots / 4, start);
}

/* The slots wanted for stripe `i`, limited to 2 to the power `level` for each of its keys. */
static uint32_t limit_slots(const struct stripe_load *loads, const uint32_t *wanted, size_t i, int level)
{
	double most = ldexp((double)(loads ? loads[i].demand : 0) + IDLE_KEYS, level);
	uint32_t slots = wanted[i];

	while (slots > LEAST_SLOTS && slots > most)
		slots /= 2;
	return slots;
}

static size_t limited_bytes(const struct layouts *layouts, const struct stripe_load *loads, const uint32_t *wanted,
			    size_t cpu_count, int level)
{
	size_t bytes = 0;

	for (size_t i = 0; i < layouts->count * cpu_count; i++)
		bytes += cpu_bytes(&layouts->items[i / cpu_count], limit_slots(loads, wanted, i, level));
	return bytes;
}

bool sizing_fit(const struct layouts *layouts, const struct stripe_load *loads, uint32_t *wanted, size_t cpu_count,
		size_t room)
{
	int level = 32;
	size_t bytes;

	room = MIN(room, (size_t)TABLES_SIZE_LIMIT);
	while ((bytes = limited_bytes(layouts, loads, wanted, cpu_count, level)) > room && level > -64)
		level--;
	/* Memory that is left over raises some stripes to the next level. */
	for (size_t i = 0; i < layouts->count * cpu_count; i++) {
		const struct layout *layout = &layouts->items[i / cpu_count];
		uint32_t low = limit_slots(loads, wanted, i, level), high = limit_slots(loads, wanted, i, level + 1);
		size_t more = cpu_bytes(layout, high) - cpu_bytes(layout, low);

		wanted[i] = bytes + more <= room ? high : low;
		bytes += bytes + more <= room ? more : 0;
	}
	return bytes <= room;
}

static uint64_t useful_slots(const struct stripe_load *loads, const uint32_t *slots, size_t count)
{
	uint64_t useful = 0;

	for (size_t i = 0; i < count; i++)
		useful += MIN(slots[i], SLOTS_PER_KEY * loads[i].demand);
	return useful;
}

/* Tables that cannot get all the slots they want are replaced only for a clear gain, or they would be replaced at every
 * switch. */
bool sizing_resize(const struct layouts *layouts, const struct stripe_load *loads, const uint32_t *slots,
		   uint32_t *wanted, size_t cpu_count, size_t room, bool *starved)
{
	size_t count = layouts->count * cpu_count;
	uint64_t useful_now = useful_slots(loads, slots, count), useful_wanted = useful_slots(loads, wanted, count);

	if (!memcmp(slots, wanted, count * sizeof *slots))
		return false;

	bool fits = sizing_fit(layouts, loads, wanted, cpu_count, room);
	uint64_t useful_granted = fits ? useful_slots(loads, wanted, count) : 0;

	*starved |= useful_wanted > useful_now && useful_granted < useful_wanted;
	return fits && (useful_granted == useful_wanted || useful_granted > useful_now + useful_now / 8);
}

bool sizing_suffices(const struct stripe_load *loads, const uint32_t *slots, size_t count)
{
	for (size_t i = 0; i < count; i++)
		if (slots[i] < SLOTS_PER_KEY * loads[i].demand)
			return false;
	return true;
}

/* While that is cheap, every CPU gets room for twice the busiest one's keys, since each resize takes a new program. */
bool sizing_joint(const struct layouts *layouts, const struct stripe_load *loads, uint32_t *wanted, size_t cpu_count,
		  size_t room)
{
	for (size_t first = 0; first < layouts->count * cpu_count; first += cpu_count) {
		uint64_t busiest = 0;

		for (size_t i = first; i < first + cpu_count; i++)
			busiest = MAX(busiest, loads[i].demand);
		for (size_t i = first; i < first + cpu_count; i++) {
			uint64_t keys = MAX(loads[i].demand,
					    MIN(2 * busiest, (uint64_t)FULL_START / SLOTS_PER_KEY / MAX(cpu_count, 1)));

			for (wanted[i] = SMALL_START;
			     wanted[i] < SLOTS_PER_KEY * keys && wanted[i] < TABLES_SIZE_LIMIT;)
				wanted[i] *= 2;
		}
	}
	return sizing_fit(layouts, loads, wanted, cpu_count, room) &&
	       sizing_suffices(loads, wanted, layouts->count * cpu_count);
}

void sizing_yield(const struct layouts *layouts, const struct stripe_load *loads, uint32_t *wanted, size_t cpu_count,
		  size_t least)
{
	size_t bytes = sizing_bytes(layouts, wanted, cpu_count);
	size_t needed = MAX(limited_bytes(layouts, loads, wanted, cpu_count, 3), least); /* over 4 slots a key */

	if (2 * needed <= bytes)
		sizing_fit(layouts, loads, wanted, cpu_count, needed);
}
