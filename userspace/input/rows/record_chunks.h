/* Parses rows on several threads, by cutting the text into chunks: CSV and JSON at line ends, XML before a row's tag.
 *
 * A line's end need not be a record's: a quoted field or an indented object goes on. So each chunk is parsed on the
 * guess that it begins with a record, and chunks are accepted in order. One that ends within a record, or that holds
 * anything else which only the main reader can deal with, is put back with all that follow it. The main reader then
 * reads a stretch by itself, which is longer each time that this happens in a row.
 *
 * Where the text is cut, and which chunks are accepted, depends on the text alone and never on the number of threads.
 */
#pragma once

#include "userspace/input/rows/records.h"

enum { CHUNK_SIZE = 128 << 10 }; /* the most bytes of text in one */
/* What one thread needs besides the job's own memory: its chunks, and a parser. */
enum { CHUNK_THREAD_MEMORY = 2 << 20 };

/* What is done with the records. Its results are kept by slot, as in work_queue.h. */
struct chunk_job {
	/* On any thread: reads `records` until they fail, as they do at the chunk's end. False puts the chunk back. */
	bool (*parse)(struct chunk_job *job, struct records *records, size_t slot);
	/* On the caller's thread, in order. False puts the chunk back. */
	bool (*accept)(struct chunk_job *job, size_t slot);
	size_t line_limit; /* chunks are sized to have fewer lines than this, going by the lines so far */
};

struct record_chunks;

/* `records` is the main reader, of a regular file, and has `fork`. It and the job must last. */
struct record_chunks *record_chunks_open(struct records *records, struct chunk_job *job, size_t threads,
					 struct error *error);
/* Takes NULL too. */
void record_chunks_close(struct record_chunks *chunks);

enum chunk_status {
	CHUNK_ACCEPTED, /* its slot is the caller's until the next call, and the main reader must be left alone */
	CHUNK_NONE,     /* the caller is to read some records with the main reader, and then call again */
	CHUNK_FAILED,
};

enum chunk_status record_chunks_next(struct record_chunks *chunks, struct error *error);
