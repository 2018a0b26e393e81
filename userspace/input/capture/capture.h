/* Reads frames from pcap and pcapng, plain or gzip, in a file or a pipe. */
#pragma once

#include <stddef.h>

#include "bpf/packet.h"
#include "cql/types/error.h"

/* Later timestamps, and those before 1970, count as absent: windows are added to them in 64 bits. */
#define CAPTURE_TS_LIMIT INT64_C(7258118400000000000) /* 2200-01-01 */

enum {
	CAPTURE_NAME_LIMIT = 255,        /* bytes of an interface's name */
	CAPTURE_INTERFACE_LIMIT = 65536, /* in one pcapng section */
	CAPTURE_FRAME_LIMIT = 8 << 20,   /* captured bytes; the largest that Linux makes, with BIG TCP, is 512 KiB */
};

struct frame {
	const uint8_t *bytes;
	uint32_t captured; /* how many of them there are */
	uint32_t len;      /* the recorded original length */
	int64_t ts;        /* ns since the epoch, or -1 if absent */
	const char *iface; /* or NULL; an unchanged pointer means an unchanged name within one call of capture_read */
	enum link link;
	enum direction direction; /* from a pcapng packet's flags */
};

/* Packets that a pcapng file says were dropped while it was captured. */
struct drop {
	uint64_t count;
	int64_t from, to; /* 0 if it may be from the start, and CAPTURE_TS_LIMIT if it may be to the end */
};

enum { DROPS_HELD = 256 };

/* Beyond its room the last one grows. */
struct drops {
	struct drop items[DROPS_HELD];
	size_t count;
};

enum capture_status {
	CAPTURE_MORE, /* with no frames only from a pipe: no whole one came, within 100 ms or before a signal */
	CAPTURE_END,
	CAPTURE_FAILED, /* the error names the file, the cause and the place */
};

struct capture;

/* `-` is stdin. Never waits for input: what the file holds is judged by the first read. */
struct capture *capture_open(const char *path, struct error *error);
/* Fills up to `room` frames, valid until the next call. They come only with CAPTURE_MORE, so all that lies before any
 * damage is delivered before it is reported. Frames that have arrived are never held back to wait for more. */
enum capture_status capture_read(struct capture *capture, struct frame *frames, size_t room, size_t *count,
				 struct error *error);
/* Makes the bytes of the frames just read last, by giving the caller the buffer that they lie in. In return it takes
 * the one that `*buffer` held, which is NULL or was given before. The caller frees the last. False if it cannot. */
bool capture_hand_over(struct capture *capture, uint8_t **buffer);
/* Before the first read: waits for the first frame, which that read then gives. Returns its time, or -1. */
int64_t capture_first_time(struct capture *capture);
/* Those that the reads have met since the last call. */
void capture_take_drops(struct capture *capture, struct drops *drops);
bool capture_has_drops(const struct capture *capture);
/* Whether it is something other than a regular file, and so may never end. */
bool capture_is_pipe(const struct capture *capture);
/* In bytes of the file as stored; `total` is 0 for a pipe. */
void capture_position(const struct capture *capture, uint64_t *done, uint64_t *total);
void capture_close(struct capture *capture);
