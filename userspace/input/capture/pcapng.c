#include "userspace/input/capture/pcapng.h"

#include <stdlib.h>
#include <sys/param.h>

#include "cql/types/time_parse.h"
#include "userspace/input/capture/linktype.h"

enum {
	BLOCK_INTERFACE = 1,
	BLOCK_OBSOLETE_PACKET = 2,
	BLOCK_SIMPLE_PACKET = 3,
	BLOCK_STATISTICS = 5,
	BLOCK_ENHANCED_PACKET = 6,
	BLOCK_SECTION = 0x0a0d0d0a, /* the same in both byte orders */
	BYTE_ORDER_MAGIC = 0x1a2b3c4d,
};

enum {
	OPTION_END = 0,
	OPTION_NAME = 2,
	OPTION_RESOLUTION = 9,
	OPTION_OFFSET = 14,
	OPTION_PACKET_FLAGS = 2,
	OPTION_PACKET_DROPS = 4
};
enum {
	OPTION_START_TIME = 2,
	OPTION_END_TIME = 3,
	OPTION_INTERFACE_DROPS = 5,
	OPTION_SYSTEM_DROPS = 7
}; /* of statistics */

enum {
	BLOCK_FRAMING = 12, /* a type and a length before the body, and the length again after it */
	BLOCK_LIMIT = 2 * CAPTURE_FRAME_LIMIT,
};

struct pcapng_interface {
	uint16_t linktype;
	bool supported;
	enum link link;
	uint32_t snaplen; /* 0 for none */
	/* ns = (ticks * multiplier >> shift) / divisor + offset * SECOND */
	uint64_t multiplier, divisor;
	unsigned shift;
	int64_t offset;
	char *name;
	struct time_range times; /* of its packets so far */
	int64_t packet_time;     /* of the last packet, or 0 */
	int64_t statistics_time; /* of the last statistics, or 0 */
	uint64_t dropped;        /* by its packets' counts or by its statistics, which count the same drops */
};

/* What is left of a block's body: always a multiple of four bytes. */
struct body {
	const uint8_t *next;
	size_t size;
	bool swapped;
};

struct block_option {
	uint16_t code, size;
	const uint8_t *value;
};

#define DAMAGED(error, ...) (error_set(error, ERROR_RUNTIME, __VA_ARGS__), DECODING_DAMAGED)

bool pcapng_recognises(const uint8_t magic[4])
{
	return decoding_u32(magic, false) == BLOCK_SECTION;
}

/* The next `size` bytes, passing their padding too; NULL if the body is too short. */
static const uint8_t *take(struct body *body, size_t size)
{
	const uint8_t *taken = body->next;

	if (size > body->size)
		return NULL;
	size = (size + 3) & ~(size_t)3;
	body->next += size;
	body->size -= size;
	return taken;
}

/* False at the end of the options. One that overruns its block is left with a NULL value. */
static bool take_option(struct body *body, struct block_option *option)
{
	const uint8_t *header = take(body, 4);

	if (!header)
		return false;
	option->code = decoding_u16(header, body->swapped);
	option->size = decoding_u16(header + 2, body->swapped);
	option->value = take(body, option->size);
	return option->code != OPTION_END;
}

/* Passing over such an option would give wrong times or directions with no word of it. */
static enum decoding_status refuse_size(const char *name, struct block_option option, struct error *error)
{
	return DAMAGED(error, "the option %s has the impossible length %u", name, option.size);
}

static void forget_interfaces(struct pcapng *pcapng)
{
	while (pcapng->interface_count)
		free(pcapng->interfaces[--pcapng->interface_count].name);
}

static enum decoding_status read_section(struct pcapng *pcapng, struct body body, struct error *error)
{
	const uint8_t *fixed = take(&body, 16);

	if (!fixed)
		return DAMAGED(error, "a section header is too short");

	uint16_t major = decoding_u16(fixed + 4, body.swapped), minor = decoding_u16(fixed + 6, body.swapped);

	/* A new minor version is one that old readers would misread. Some writers said 1.2 for 1.0. */
	if (major != 1 || (minor != 0 && minor != 2)) {
		error_set(error, ERROR_RUNTIME, "unsupported pcapng version %u.%u", major, minor);
		return DECODING_UNSUPPORTED;
	}
	pcapng->swapped = body.swapped;
	pcapng->generation++;
	forget_interfaces(pcapng);
	return DECODING_OK;
}

/* A tick is 10^-n seconds, or 2^-n if the top bit is set. */
static void set_resolution(struct pcapng_interface *interface, uint8_t resolution)
{
	bool binary = resolution & 0x80;

	interface->multiplier = SECOND;
	interface->divisor = 1;
	interface->shift = binary ? resolution & 0x7f : 0;
	for (unsigned digits = binary ? 0 : resolution; digits; digits--) {
		if (interface->multiplier == 1 && interface->divisor <= UINT64_MAX / 10)
			interface->divisor *= 10;
		else /* down to 0, where no count of ticks makes 1 ns */
			interface->multiplier /= 10;
	}
}

static bool add_interface(struct pcapng *pcapng, struct pcapng_interface interface, struct block_option name,
			  struct error *error)
{
	if (pcapng->interface_count == CAPTURE_INTERFACE_LIMIT)
		return error_set(error, ERROR_RUNTIME, "a section has more than %d interfaces",
				 CAPTURE_INTERFACE_LIMIT);
	if (pcapng->interface_count == pcapng->interface_room) {
		size_t room = pcapng->interface_room ? 2 * pcapng->interface_room : 4;
		struct pcapng_interface *larger = reallocarray(pcapng->interfaces, room, sizeof *larger);

		if (!larger)
			return error_no_memory(error);
		pcapng->interfaces = larger;
		pcapng->interface_room = room;
	}
	if (name.size && name.value[0]) {
		interface.name = strndup((const char *)name.value,
					 name.size < CAPTURE_NAME_LIMIT ? name.size : CAPTURE_NAME_LIMIT);
		if (!interface.name)
			return error_no_memory(error);
	}
	pcapng->interfaces[pcapng->interface_count++] = interface;
	pcapng->generation++;
	return true;
}

static enum decoding_status read_interface(struct pcapng *pcapng, struct body body, struct error *error)
{
	const uint8_t *fixed = take(&body, 8);

	if (!fixed)
		return DAMAGED(error, "an interface description is too short");

	struct pcapng_interface interface = {
		.linktype = decoding_u16(fixed, body.swapped),
		.snaplen = decoding_u32(fixed + 4, body.swapped),
		.multiplier = MICROSECOND,
		.divisor = 1,
		.times = TIME_RANGE_EMPTY,
	};
	struct block_option option, name = { 0 };

	interface.supported = linktype_supported(interface.linktype, &interface.link);
	while (take_option(&body, &option)) {
		if (!option.value)
			return DAMAGED(error, "an interface's option is longer than its block");
		if (option.code == OPTION_RESOLUTION && option.size != 1)
			return refuse_size("if_tsresol", option, error);
		if (option.code == OPTION_OFFSET && option.size != 8)
			return refuse_size("if_tsoffset", option, error);
		if (option.code == OPTION_NAME)
			name = option;
		else if (option.code == OPTION_RESOLUTION)
			set_resolution(&interface, option.value[0]);
		else if (option.code == OPTION_OFFSET)
			interface.offset = (int64_t)decoding_u64(option.value, body.swapped);
	}
	return add_interface(pcapng, interface, name, error) ? DECODING_OK : DECODING_UNSUPPORTED;
}

static int64_t timestamp(const struct pcapng_interface *interface, const uint8_t *halves, bool swapped)
{
	uint64_t ticks = (uint64_t)decoding_u32(halves, swapped) << 32 | decoding_u32(halves + 4, swapped);
	__int128 ns = (__int128)ticks * interface->multiplier >> interface->shift;

	if (interface->divisor > 1)
		ns /= interface->divisor;
	ns += (__int128)interface->offset * SECOND;
	return ns >= 0 && ns < CAPTURE_TS_LIMIT ? (int64_t)ns : -1;
}

static uint64_t add_counts(uint64_t a, uint64_t b)
{
	return a + MIN(b, UINT64_MAX - a);
}

/* `to` is -1 if it is not known. */
static void add_drop(struct pcapng *pcapng, struct pcapng_interface *interface, uint64_t count, int64_t from,
		     int64_t to)
{
	struct drops *drops = &pcapng->drops;
	struct drop drop = { .count = count,
			     .from = to < 0 ? from : MIN(from, to),
			     .to = to < 0 ? CAPTURE_TS_LIMIT : MAX(from, to) };

	interface->dropped = add_counts(interface->dropped, count);
	if (drops->count == DROPS_HELD) {
		struct drop last = drops->items[--drops->count];

		drop = (struct drop){ .count = add_counts(last.count, count),
				      .from = MIN(last.from, drop.from),
				      .to = MAX(last.to, drop.to) };
	}
	drops->items[drops->count++] = drop;
}

/* Its counters run from the start of the capture, and a writer that does not know one gives all ones. Some writers get
 * the times wrong, so those that miss all the packets are not believed. */
static void read_statistics(struct pcapng *pcapng, struct body body)
{
	const uint8_t *fixed = take(&body, 12);
	uint32_t id = fixed ? decoding_u32(fixed, body.swapped) : 0;

	if (!fixed || id >= pcapng->interface_count)
		return;

	struct pcapng_interface *interface = &pcapng->interfaces[id];
	int64_t from = 0, to = timestamp(interface, fixed + 4, body.swapped);
	uint64_t dropped = 0;

	for (struct block_option option; take_option(&body, &option) && option.value;) {
		uint64_t number = option.size == 8 ? decoding_u64(option.value, body.swapped) : UINT64_MAX;

		if (number == UINT64_MAX)
			continue;

		int64_t time = timestamp(interface, option.value, body.swapped);

		if (option.code == OPTION_INTERFACE_DROPS || option.code == OPTION_SYSTEM_DROPS)
			dropped = add_counts(dropped, number);
		else if (option.code == OPTION_START_TIME && time <= interface->times.last)
			from = MAX(MIN(time, interface->times.first), 0);
		else if (option.code == OPTION_END_TIME)
			to = MAX(to, time);
	}
	if (to < interface->times.first)
		to = -1;
	if (dropped > interface->dropped)
		add_drop(pcapng, interface, dropped - interface->dropped, MAX(from, interface->statistics_time), to);
	interface->statistics_time = MAX(to, 0);
}

static enum decoding_status read_packet_options(struct body options, enum direction *direction, uint64_t *dropped,
						struct error *error)
{
	static const enum direction flagged[4] = { [1] = DIRECTION_IN, [2] = DIRECTION_OUT };
	struct block_option option;

	*direction = DIRECTION_UNKNOWN;
	while (take_option(&options, &option)) {
		if (!option.value)
			return DAMAGED(error, "a packet's option is longer than its block");
		if (option.code == OPTION_PACKET_DROPS && option.size == 8)
			*dropped = decoding_u64(option.value, options.swapped);
		if (option.code != OPTION_PACKET_FLAGS)
			continue;
		if (option.size != 4)
			return refuse_size("epb_flags", option, error);
		*direction = flagged[decoding_u32(option.value, options.swapped) & 3];
	}
	return DECODING_OK;
}

/* `dropped` counts those between this packet and the interface's last. */
static void note_packet(struct pcapng *pcapng, struct pcapng_interface *interface, int64_t ts, uint64_t dropped)
{
	if (dropped && dropped != UINT64_MAX)
		add_drop(pcapng, interface, dropped, interface->packet_time, ts);
	if (ts < 0)
		return;
	interface->packet_time = ts;
	time_range_add(&interface->times, ts);
}

static enum decoding_status refuse_in_part(struct error *error)
{
	error_set(error, ERROR_RUNTIME, "only the reader of the whole file can take this block");
	return DECODING_UNSUPPORTED;
}

static enum decoding_status read_packet(struct pcapng *pcapng, uint32_t type, struct body body, struct frame *frame,
					struct error *error)
{
	bool simple = type == BLOCK_SIMPLE_PACKET;
	const uint8_t *fixed = take(&body, simple ? 4 : 20);
	uint32_t id = 0;

	if (!fixed)
		return DAMAGED(error, "a packet block is too short");
	if (!simple)
		id = type == BLOCK_ENHANCED_PACKET ? decoding_u32(fixed, body.swapped)
						   : decoding_u16(fixed, body.swapped);
	if (id >= pcapng->interface_count)
		return DAMAGED(error, "a packet is from interface %u, which its section does not describe", id);

	struct pcapng_interface *interface = &pcapng->interfaces[id];
	uint64_t dropped = type == BLOCK_OBSOLETE_PACKET ? decoding_u16(fixed + 2, body.swapped) % UINT16_MAX
							 : 0; /* all ones: unknown */

	if (!interface->supported) {
		linktype_refuse(interface->linktype, error);
		return DECODING_UNSUPPORTED;
	}
	frame->link = interface->link;
	frame->iface = interface->name;
	if (simple) {
		frame->ts = -1;
		frame->len = decoding_u32(fixed, body.swapped);
		frame->captured =
			interface->snaplen && interface->snaplen < frame->len ? interface->snaplen : frame->len;
	} else {
		frame->ts = timestamp(interface, fixed + 4, body.swapped);
		frame->captured = decoding_u32(fixed + 12, body.swapped);
		frame->len = decoding_u32(fixed + 16, body.swapped);
	}
	frame->bytes = take(&body, frame->captured);
	if (!frame->bytes)
		return DAMAGED(error, "a packet claims %u captured bytes, more than its block holds", frame->captured);
	if (simple)
		body.size = 0; /* it has no options */

	enum decoding_status status = read_packet_options(body, &frame->direction, &dropped, error);

	if (pcapng->is_part && (frame->ts < 0 || (dropped && dropped != UINT64_MAX)))
		return refuse_in_part(error);
	if (status == DECODING_OK)
		note_packet(pcapng, interface, frame->ts, dropped);
	return status;
}

static enum decoding_status check_closing(const uint8_t *closing, uint32_t length, bool swapped, struct error *error)
{
	if (decoding_u32(closing, swapped) == length)
		return DECODING_OK;
	return DAMAGED(error, "a block opens with the length %u and closes with %u", length,
		       decoding_u32(closing, swapped));
}

static enum decoding_status skip_block(struct pcapng *pcapng, struct decoding *decoding, struct error *error)
{
	size_t at_hand = decoding->end - decoding->next;
	size_t passed = pcapng->skip < at_hand ? pcapng->skip : at_hand;

	decoding->next += passed;
	pcapng->skip -= passed;
	if (!decoding_has(decoding, 4))
		return DECODING_OK;

	enum decoding_status status = check_closing(decoding->next, pcapng->skipped_length, pcapng->swapped, error);

	if (status == DECODING_OK) {
		decoding->next += 4;
		pcapng->skipped_length = 0;
	}
	return status;
}

/* Leaves `next` alone if the block has to wait for more bytes or for the next call. */
static enum decoding_status read_block(struct pcapng *pcapng, struct decoding *decoding, struct error *error)
{
	const uint8_t *block = decoding->next;

	if (!decoding_has(decoding, BLOCK_FRAMING))
		return DECODING_OK;

	bool swapped = pcapng->swapped;
	uint32_t type = decoding_u32(block, swapped);
	bool packet = type == BLOCK_ENHANCED_PACKET || type == BLOCK_SIMPLE_PACKET || type == BLOCK_OBSOLETE_PACKET;

	if (pcapng->is_part && !packet)
		return refuse_in_part(error);
	if (type == BLOCK_SECTION) {
		if (decoding->count) /* the frames so far still point at this section's names */
			return DECODING_OK;
		swapped = decoding_u32(block + 8, false) != BYTE_ORDER_MAGIC;
		if (decoding_u32(block + 8, swapped) != BYTE_ORDER_MAGIC)
			return DAMAGED(error, "a section header has no byte-order mark");
	}

	uint32_t length = decoding_u32(block + 4, swapped);

	if (length < BLOCK_FRAMING || length % 4)
		return DAMAGED(error, "a block has the impossible length %u", length);
	if (!packet && type != BLOCK_SECTION && type != BLOCK_INTERFACE && type != BLOCK_STATISTICS) {
		pcapng->skipped_length = length;
		pcapng->skip = length - 4;
		return skip_block(pcapng, decoding, error);
	}
	if (length > BLOCK_LIMIT)
		return DAMAGED(error, "a block claims %u bytes, and the limit is %d", length, BLOCK_LIMIT);
	if (!decoding_has(decoding, length))
		return DECODING_OK;

	struct body body = { .next = block + 8, .size = length - BLOCK_FRAMING, .swapped = swapped };
	enum decoding_status status = check_closing(block + length - 4, length, swapped, error);

	if (status != DECODING_OK)
		return status;
	if (packet)
		status = read_packet(pcapng, type, body, &decoding->frames[decoding->count], error);
	else if (type == BLOCK_SECTION)
		status = read_section(pcapng, body, error);
	else if (type == BLOCK_STATISTICS)
		read_statistics(pcapng, body);
	else
		status = read_interface(pcapng, body, error);
	if (status == DECODING_OK) {
		decoding->count += packet;
		decoding->next += length;
	}
	return status;
}

enum decoding_status pcapng_decode(struct pcapng *pcapng, struct decoding *decoding, struct error *error)
{
	while (decoding->count < decoding->room) {
		const uint8_t *before = decoding->next;
		enum decoding_status status = pcapng->skipped_length ? skip_block(pcapng, decoding, error)
								     : read_block(pcapng, decoding, error);

		if (status != DECODING_OK || decoding->next == before)
			return status;
	}
	return DECODING_OK;
}

void pcapng_free(struct pcapng *pcapng)
{
	forget_interfaces(pcapng);
	free(pcapng->interfaces);
}

const char *pcapng_interface_name(const struct pcapng *pcapng, size_t place)
{
	return pcapng->interfaces[place].name;
}

bool pcapng_start_part(struct pcapng *part, const struct pcapng *whole, struct error *error)
{
	for (size_t i = 0; i < whole->interface_count; i++) {
		struct pcapng_interface interface = whole->interfaces[i];
		struct block_option name = { .value = (const uint8_t *)interface.name,
					     .size = interface.name ? (uint16_t)strlen(interface.name) : 0 };

		interface.name = NULL;
		interface.times = TIME_RANGE_EMPTY;
		if (!add_interface(part, interface, name, error))
			return false;
	}
	part->swapped = whole->swapped;
	part->generation = whole->generation;
	part->is_part = true;
	return true;
}

const uint8_t *pcapng_guess_packet(const struct pcapng *pcapng, const uint8_t *from, const uint8_t *end)
{
	for (const uint8_t *at = from; end - at >= BLOCK_FRAMING; at += 4) {
		uint32_t length = decoding_u32(at + 4, pcapng->swapped);

		if (decoding_u32(at, pcapng->swapped) == BLOCK_ENHANCED_PACKET && length > BLOCK_FRAMING &&
		    length <= end - at && decoding_u32(at + length - 4, pcapng->swapped) == length)
			return at;
	}
	return NULL;
}

void pcapng_join(struct pcapng *whole, const struct pcapng *part)
{
	for (size_t i = 0; i < part->interface_count; i++) {
		const struct pcapng_interface *seen = &part->interfaces[i];

		if (seen->times.first > seen->times.last)
			continue;
		time_range_add(&whole->interfaces[i].times, seen->times.first);
		time_range_add(&whole->interfaces[i].times, seen->times.last);
		whole->interfaces[i].packet_time = seen->packet_time;
	}
}
