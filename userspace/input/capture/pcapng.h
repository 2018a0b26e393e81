/* Decodes pcapng: sections of either byte order, their interfaces, their packets and their counts of drops. */
#pragma once

#include "userspace/input/capture/decoder.h"

/* Zeroed to begin with. */
struct pcapng {
	bool swapped;
	struct pcapng_interface *interfaces; /* of the current section */
	size_t interface_count, interface_room;
	struct drops drops; /* until they are taken */
	/* A block of no interest is passed over as it comes, so it may have any size. */
	uint32_t skipped_length; /* 0 between blocks */
	uint32_t skip;           /* bytes left before its closing length */
};

bool pcapng_recognises(const uint8_t magic[4]);
enum decoding_status pcapng_decode(struct pcapng *pcapng, struct decoding *decoding, struct error *error);
void pcapng_free(struct pcapng *pcapng);
