/* Reads frames from pcap and pcapng, plain or gzip, in a file or a pipe. */
#pragma once

#include <stddef.h>

#include "cql/types/error.h"
#include "cql/types/frame.h"

/* Later timestamps, and those before 1970, count as absent: windows are added to them in 64 bits. */
#define CAPTURE_TS_LIMIT INT64_C(7258118400000000000) /* 2200-01-01 */

enum {
	CAPTURE_NAME_LIMIT = 255,        /* bytes of an interface's name */
	CAPTURE_INTERFACE_LIMIT = 65536, /* in one pcapng section */
	CAPTURE_FRAME_LIMIT = 8 << 20,   /* captured bytes; the largest that Linux makes, with BIG TCP, is 512 KiB */
};

/* Packets that a pcapng file says were dropped while it was captured. */
struct drop {
	uint64_t count;
	int64_t from, to; /* 0 if it may be from the start, and CAPTURE_TS_LIMIT if it may be to the end */
};

enum { DROPS_HELD = 512 }; /* more than the frames of one read */

/* Beyond its room the last one grows. */
struct drops {
	struct drop items[DROPS_HELD];
	size_t count;
};

enum capture_status {
	CAPTURE_MORE, /* with no frames if a pipe gave no whole one within 100 ms or before a signal; or at a part */
	CAPTURE_END,
	CAPTURE_FAILED, /* the error names the file, the cause and the place */
};

struct capture;

/* `-` is stdin. Never waits for input: what the file holds is judged by the first read. */
struct capture *capture_open(const char *path, struct error *error);
/* Fills up to `room` frames, valid until the next call. Their bytes lie in one buffer, in order. They come only with
 * CAPTURE_MORE, so all that lies before any damage is delivered before it is reported. Frames that have arrived are
 * never held back to wait for more. */
enum capture_status capture_read(struct capture *capture, struct frame *frames, size_t room, size_t *count,
				 struct error *error);
/* Before the first read: waits for the first frame, which that read then gives. Returns its time, or -1. */
int64_t capture_first_time(struct capture *capture);
/* Those that the reads have met since the last call. */
void capture_take_drops(struct capture *capture, struct drops *drops);
/* Whether it is something other than a regular file, and so may never end. */
bool capture_is_pipe(const struct capture *capture);
/* In bytes of the file as stored; `total` is 0 for a pipe. */
void capture_position(const struct capture *capture, uint64_t *done, uint64_t *total);
void capture_close(struct capture *capture);

/* A part of a capture is a stretch of its bytes with a reader of its own, which another thread may use. It reads as any
 * capture does, but fails at whatever is not an ordinary packet with a time, and gives no frames at its end. */

enum { CAPTURE_PART_INTERFACES = 64 }; /* a section with more is not read in parts */

/* Whether it is a regular file, not gzip, of which some frames have been read. */
bool capture_has_parts(const struct capture *capture);
/* `offset` is a multiple of 4, past all that the whole has read. The whole must last until the part is closed. */
struct capture *capture_open_part(const struct capture *whole, uint64_t offset, uint64_t size, struct error *error);
/* Before a part is read: moves it to what looks like the start of a packet. False if nothing does. */
bool capture_find_first_packet(struct capture *part);
/* The names that its frames may point to. Some may be NULL. */
size_t capture_interface_count(const struct capture *capture);
const char *capture_interface_name(const struct capture *capture, size_t place);

/* Once a part has been read: the whole gives no frames from where that began, until capture_join has decided. */
void capture_read_up_to(struct capture *whole, const struct capture *part);

enum capture_join {
	CAPTURE_JOIN_NOT_YET,  /* the whole has frames to give first */
	CAPTURE_JOINED,        /* the part's frames were the next. The whole has skipped their `*size` bytes. */
	CAPTURE_JOIN_MISSED,   /* no packet begins where the part did, so its frames mean nothing */
	CAPTURE_JOIN_OUTDATED, /* the interfaces have changed since it was opened, and so for all other parts */
};

enum capture_join capture_join(struct capture *whole, const struct capture *part, uint64_t *size);
