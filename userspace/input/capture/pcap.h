/* Decodes the classic pcap format. */
#pragma once

#include "userspace/input/capture/decoder.h"

/* Zeroed to begin with. */
struct pcap {
	size_t record_header; /* in bytes; 0 until the file's header is read */
	uint32_t fraction_ns; /* the unit of a timestamp's second part */
	bool swapped;
	bool loose_lengths; /* before version 2.4, a record's two lengths come in either order */
	enum link link;
};

bool pcap_recognises(const uint8_t magic[4]);
enum decoding_status pcap_decode(struct pcap *pcap, struct decoding *decoding, struct error *error);
/* The first place from which these bytes look like records of about the time `near`; or NULL. It may be wrong. */
const uint8_t *pcap_guess_record(const struct pcap *pcap, const uint8_t *from, const uint8_t *end, int64_t near);
