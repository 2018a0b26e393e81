/* The attachments of a watch list, and the hooks file in the runtime folder that records them if they are pinned. Every
 * change to the host is recorded before it is made, so that it can be undone after a crash. */
#pragma once

#include "userspace/kernel/attach/attachment.h"

enum { ATTACHMENT_LIMIT = 1024 };

struct attachment_file {
	const struct bpffs *bpffs; /* if NULL there is no file, and locking, reading and saving do nothing */
	int lock;                  /* a descriptor, or a negative errno */
	int version;               /* a descriptor of the file that `items` match, or a negative errno */
	struct attachment *items;  /* sorted by name */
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
/* Replaces the file atomically, if the items have changed. */
bool attachment_file_save(struct attachment_file *file, struct error *error);

struct attachment *attachment_file_find(const struct attachment_file *file, const char *name);
/* Adding or removing invalidates pointers to the other items. */
struct attachment *attachment_file_add(struct attachment_file *file, const char *name, struct error *error);
void attachment_file_remove(struct attachment_file *file, struct attachment *attachment);
