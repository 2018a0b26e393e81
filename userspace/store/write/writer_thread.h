/* Commits batches on a thread of its own, one at a time, so that a slow disk never holds up the event loop. In
 * between, the thread tidies the store, and breaks off for each batch. */
#pragma once

#include "userspace/store/write/store.h"

struct writer;

/* The store is then the writer's to use until it is closed. Its thread takes no signals. */
struct writer *writer_open(struct store *store, struct error *error);
/* Waits for a commit that is under way. Takes NULL too. */
void writer_close(struct writer *writer);

/* Only when no commit is under way. It holds from the next one on. */
void writer_retain(struct writer *writer, const struct retention *retention);
/* Only when no commit is under way. The batch must not be touched until it has been collected. */
void writer_submit(struct writer *writer, struct batch *batch, size_t size_limit);
/* Has store_delete run after the next commit. False if the writer is still at an earlier one. */
bool writer_delete(struct writer *writer, const char *name);
/* Whether that has ended. If so, `outcome` has a kind if it failed. */
bool writer_has_deleted(const struct writer *writer, struct error *outcome);

/* Readable when a commit has ended. */
int writer_descriptor(const struct writer *writer);
/* Then: whether it succeeded, and the store's size. Called sooner, it waits for the commit. */
bool writer_collect(struct writer *writer, size_t *size, struct error *error);
