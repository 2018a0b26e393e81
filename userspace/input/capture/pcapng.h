/* Decodes pcapng: sections of either byte order, their interfaces, their packets and their counts of drops. */
#pragma once

#include "userspace/input/capture/decoder.h"

/* Zeroed to begin with. */
struct pcapng {
	bool swapped;
	struct pcapng_interface *interfaces; /* of the current section */
	size_t interface_count, interface_room;
	uint64_t generation; /* counts the changes to those */
	bool is_part;        /* it refuses all but packets that have a time and follow no drops */
	struct drops drops;  /* until they are taken */
	/* A block of no interest is passed over as it comes, so it may have any size. */
	uint32_t skipped_length; /* 0 between blocks */
	uint32_t skip;           /* bytes left before its closing length */
};

bool pcapng_recognises(const uint8_t magic[4]);
enum decoding_status pcapng_decode(struct pcapng *pcapng, struct decoding *decoding, struct error *error);
void pcapng_free(struct pcapng *pcapng);
const char *pcapng_interface_name(const struct pcapng *pcapng, size_t place);

/* Makes a zeroed decoder one for a later part of the whole's section. It must be freed even if this fails. */
bool pcapng_start_part(struct pcapng *part, const struct pcapng *whole, struct error *error);
/* The first place, a multiple of 4 bytes on, that looks like a packet block; or NULL. It may be wrong. */
const uint8_t *pcapng_guess_packet(const struct pcapng *pcapng, const uint8_t *from, const uint8_t *end);
/* The whole goes on as if it had decoded the part's packets itself. */
void pcapng_join(struct pcapng *whole, const struct pcapng *part);
