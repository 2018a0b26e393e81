/* A captured frame, with what its file records about it. */
#pragma once

#include <stdint.h>

#include "bpf/packet.h"

struct frame {
	const uint8_t *bytes;
	uint32_t captured; /* how many of them there are */
	uint32_t len;      /* the recorded original length */
	int64_t ts;        /* ns since the epoch, or -1 if absent */
	const char *iface; /* or NULL; an unchanged pointer means an unchanged name within one call of capture_read */
	enum link link;
	enum direction direction; /* from a pcapng packet's flags */
};
