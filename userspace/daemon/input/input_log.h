/* The input log: the calls that registered queries have been given since they last saved their state. Each cycle adds
 * one numbered string for all queries, so that a commit dirties few pages. It holds the cycle's chunks once, and a
 * section for each query. docs/store.md gives the bytes. */
#pragma once

#include "userspace/daemon/input/input_queue.h"
#include "userspace/store/write/commit_batch.h"

/* The strings are the pieces from this one on. Those below it are for what all strings share. */
enum { LOG_FIRST_STRING = 1 };

/* One query's calls in the string that is being gathered. Zeroed, it is empty. */
struct log_section {
	struct buffer calls;
	uint64_t count;
	int64_t time; /* each time is written less the one before */
};

/* How much has been logged, ever. */
struct log_size {
	uint64_t bytes;
	uint64_t memory; /* that a replay would need */
};

struct input_log {
	uint64_t string; /* the number of the one that is being gathered */
	uint64_t oldest; /* of those that may be in the store */
	struct log_size size;
	struct packer packer;
	struct error failure; /* the packer's. Once it has failed, nothing can be sealed. */
	struct buffer chunks, sections, part;
	uint64_t chunk_count, section_count;
};

/* The log must not move afterwards, and must be closed even if this fails. */
bool input_log_open(struct input_log *log, struct error *error);
void input_log_close(struct input_log *log);
/* What the string that is being gathered takes. */
size_t input_log_memory(const struct input_log *log);

/* Adds a call to a query's section, and its chunk to the string unless that has it. */
void input_log_call(struct input_log *log, struct log_section *section, const struct queued_call *queued);
void input_log_free_section(struct input_log *log, struct log_section *section);

/* What a string says of one query. */
struct section_head {
	int64_t query;
	uint64_t last;     /* the number of its latest call */
	uint64_t answered; /* the answers of the calls up to this one are in the same commit, or an earlier one */
	int64_t reached;   /* the time up to which those answers go; or 0 */
};

/* At the end of a cycle: puts each running query's section into the string, and empties it. */
void input_log_end_section(struct input_log *log, struct log_section *section, struct section_head head);
/* Then puts the string into the batch, and drops those before `needed`. `stamp` is the half that the batch ends with.
 */
bool input_log_seal(struct input_log *log, uint64_t stamp, uint64_t needed, struct batch *batch, struct error *error);

/* Is told what a string holds: each section, and then its calls with their numbers. */
struct log_reader {
	void (*section)(struct log_reader *reader, struct section_head head, uint64_t stamp);
	bool (*call)(struct log_reader *reader, const struct queued_call *call, struct error *error);
};

/* Reads a string that the store had, and goes on numbering after it. Chunks are charged to `budget`. `damaged` is set
 * if the string is. Fails only without memory, or if the reader does. */
bool input_log_read(struct input_log *log, int64_t piece, const uint8_t *bytes, size_t size, struct budget *budget,
		    struct log_reader *reader, bool *damaged, struct error *error);
