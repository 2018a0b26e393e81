/* The attachments of a watch list, and the file in the runtime folder that records them if they are pinned. A change to
 * the host is put on record before it is made, so whoever comes after a crash can undo it. */
#pragma once

#include "userspace/kernel/attach/attachment.h"

enum { ATTACHMENT_LIMIT = 1024 };

struct attachment_file {
	const struct bpffs *bpffs; /* or NULL: there is no file, and locking, reading and saving do nothing */
	int lock;                  /* a descriptor, or a negative errno */
	int version;               /* a descriptor of the file that the items are of, or a negative errno */
	struct attachment *items;  /* by name */
	size_t count;
	uint64_t saved; /* a hash of the items as this process last wrote them */
};

struct attachment_file attachment_file_start(const struct bpffs *bpffs);
void attachment_file_free(struct attachment_file *file);

/* Whether someone else has written it since it was read. This needs no lock. */
bool attachment_file_is_stale(const struct attachment_file *file);
/* Takes the lock, and reads the file if it is stale. After a failure with the lock held, there are no items. */
bool attachment_file_lock(struct attachment_file *file, int timeout_ms, struct error *error);
void attachment_file_unlock(struct attachment_file *file);
/* Replaces the file in one step, if the items have changed. */
bool attachment_file_save(struct attachment_file *file, struct error *error);

struct attachment *attachment_file_find(const struct attachment_file *file, const char *name);
/* These two move other items. */
struct attachment *attachment_file_add(struct attachment_file *file, const char *name, struct error *error);
void attachment_file_remove(struct attachment_file *file, struct attachment *attachment);
