#include "userspace/kernel/attach/attachment_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "userspace/kernel/attach/hook_kind.h"

#define FILE_NAME "hooks"
#define TEMPORARY_NAME "hooks.new"

/* The file survives an upgrade, though not a reboot. With any change to struct attachment, raise the version and
 * convert the previous one. */
#define FORMAT "pktql hooks 2"
#define FORMAT_1 "pktql hooks 1"

struct header {
	char format[16];
	uint32_t item_size, count;
};

struct attachment_1 {
	struct {
		char name[IF_NAMESIZE];
		uint32_t index, master, link;
		uint8_t flags[6];
		uint32_t mtu, xdp_program;
		char driver[32];
	} iface;
	struct {
		uint32_t mode;
		uint8_t in, out, promiscuous;
	} options;
	uint64_t namespace, continuity_id;
	uint8_t attached, made_promiscuous;
	struct {
		uint32_t handle, ifindex, point;
		uint8_t filter;
	} hooks[2];
	uint32_t refused_index;
	int64_t retry_at;
	char reason[400];
};

static struct attachment convert_1(const struct attachment_1 *old)
{
	struct attachment attachment = {
		.iface = { .index = old->iface.index, .link = old->iface.link },
		.options = { .mode = old->options.mode,
			     .in = old->options.in,
			     .out = old->options.out,
			     .promiscuous = old->options.promiscuous },
		.namespace = old->namespace,
		.continuity_id = old->continuity_id,
		.state = old->attached ? ATTACHMENT_ATTACHED : ATTACHMENT_MISSING,
		.made_promiscuous = old->made_promiscuous,
	};

	memcpy(attachment.iface.name, old->iface.name, sizeof attachment.iface.name);
	for (size_t side = 0; side < LENGTH(old->hooks); side++)
		attachment.hooks[side] = (struct hook){ .handle = old->hooks[side].handle,
							.ifindex = old->hooks[side].ifindex,
							.point = old->hooks[side].point,
							.filter = old->hooks[side].filter,
							.plain = true };
	return attachment;
}

#define IS_TERMINATED(text) memchr(text, 0, sizeof(text))

/* Root reads this file, but the folder's unprivileged owner can write it, so strings, enums and counts are
 * validated. */
static bool is_valid(const struct attachment *attachment)
{
	bool valid = IS_TERMINATED(attachment->iface.name) && IS_TERMINATED(attachment->iface.kind) &&
		     IS_TERMINATED(attachment->iface.driver) && IS_TERMINATED(attachment->reason) &&
		     IS_TERMINATED(attachment->in_use) && attachment->options.mode <= ATTACH_TC &&
		     attachment->state <= ATTACHMENT_LEFT_OUT;

	for (size_t side = 0; side < LENGTH(attachment->hooks); side++)
		valid = valid && IS_TERMINATED(attachment->precedence[side].blocker) && !attachment->hooks[side].held &&
			hook_kind_of(&attachment->hooks[side]) &&
			attachment->hooks[side].chain.count <= TCX_CHAIN_LIMIT;
	return valid;
}

static bool read_items(struct attachment_file *file, struct error *error)
{
	struct header header = { 0 };
	ssize_t got = read(file->version, &header, sizeof header);
	bool first_format = !memcmp(header.format, FORMAT_1, sizeof FORMAT_1);
	size_t size = first_format ? sizeof(struct attachment_1) : sizeof(struct attachment);
	bool valid = got == sizeof header && (first_format || !memcmp(header.format, FORMAT, sizeof FORMAT)) &&
		     header.item_size == size && header.count && header.count <= ATTACHMENT_LIMIT;

	if (valid && !(file->items = calloc(header.count, sizeof *file->items)))
		return error_no_memory(error);
	for (size_t i = 0; valid && i < header.count; i++) {
		struct attachment_1 old = { 0 };

		got = read(file->version, first_format ? (char *)&old : (char *)&file->items[i], size);
		if (first_format)
			file->items[i] = convert_1(&old);
		file->items[i].fingerprint = 0;
		valid = got == (ssize_t)size && is_valid(&file->items[i]);
	}
	if (got < 0)
		return bpffs_refused(file->bpffs, -errno, "read the hooks in", error);
	if (!valid)
		return error_set(error, ERROR_RUNTIME,
				 "%s/" FILE_NAME
				 " is damaged, or of another version; run 'pktql-load detach --all', and "
				 "attach again",
				 bpffs_path(file->bpffs));
	file->count = header.count;
	return true;
}

/* A `version` that is neither a descriptor nor -ENOENT, so that the file counts as stale. */
enum { UNREAD = -EAGAIN };

static void set_version(struct attachment_file *file, int version)
{
	if (file->version >= 0)
		close(file->version);
	file->version = version;
}

struct attachment_file attachment_file_start(const struct bpffs *bpffs)
{
	return (struct attachment_file){ .bpffs = bpffs, .lock = -EBADF, .version = UNREAD };
}

void attachment_file_free(struct attachment_file *file)
{
	attachment_file_unlock(file);
	set_version(file, UNREAD);
	free(file->items);
}

/* The file is never changed in place, only replaced or removed. Either leaves our open copy with no links. */
bool attachment_file_is_stale(const struct attachment_file *file)
{
	struct stat about;

	if (!file->bpffs)
		return false;
	if (file->version != -ENOENT)
		return file->version < 0 || fstat(file->version, &about) || !about.st_nlink;

	int appeared = bpffs_file(file->bpffs, FILE_NAME, O_RDONLY);

	if (appeared >= 0)
		close(appeared);
	return appeared != -ENOENT;
}

bool attachment_file_lock(struct attachment_file *file, int timeout_ms, struct error *error)
{
	if (!file->bpffs)
		return true;
	file->lock = bpffs_lock(file->bpffs, timeout_ms);
	if (file->lock < 0)
		return file->lock == -ENOENT || bpffs_refused(file->bpffs, file->lock, "read the hooks in", error);
	if (!attachment_file_is_stale(file))
		return true;
	free(file->items);
	file->items = NULL;
	file->count = 0;
	file->saved = 0;
	set_version(file, bpffs_file(file->bpffs, FILE_NAME, O_RDONLY));
	if (file->version < 0)
		return file->version == -ENOENT ||
		       bpffs_refused(file->bpffs, file->version, "read the hooks in", error);
	if (read_items(file, error))
		return true;
	set_version(file, UNREAD);
	return false;
}

void attachment_file_unlock(struct attachment_file *file)
{
	if (file->lock >= 0)
		close(file->lock);
	file->lock = -EBADF;
}

/* Writes a new file and renames it over the old. Returns its descriptor, or a negative errno. */
static int replace(const struct attachment_file *file)
{
	struct header header = { .format = FORMAT, .item_size = sizeof *file->items, .count = (uint32_t)file->count };
	struct iovec parts[] = { { .iov_base = &header, .iov_len = sizeof header },
				 { .iov_base = file->items, .iov_len = file->count * sizeof *file->items } };
	int temporary = bpffs_file(file->bpffs, TEMPORARY_NAME, O_WRONLY | O_CREAT | O_TRUNC);

	if (temporary < 0)
		return temporary;

	ssize_t written = writev(temporary, parts, LENGTH(parts));
	int result = written < 0 ? -errno
		     : (size_t)written < parts[0].iov_len + parts[1].iov_len
			     ? -ENOSPC
			     : bpffs_move_file(file->bpffs, TEMPORARY_NAME, FILE_NAME);

	if (!result)
		return temporary;
	close(temporary);
	return result;
}

static uint64_t hash_items(const struct attachment_file *file)
{
	return XXH3_64bits(file->items, file->count * sizeof *file->items);
}

bool attachment_file_save(struct attachment_file *file, struct error *error)
{
	if (!file->bpffs || (file->version >= 0 && hash_items(file) == file->saved))
		return true;

	int result = file->count ? replace(file) : bpffs_move_file(file->bpffs, FILE_NAME, NULL);

	if (result < 0 && (file->count || result != -ENOENT))
		return bpffs_refused(file->bpffs, result, "record the hooks in", error);
	set_version(file, file->count ? result : -ENOENT);
	file->saved = hash_items(file);
	return true;
}

struct attachment *attachment_file_find(const struct attachment_file *file, const char *name)
{
	for (size_t i = 0; i < file->count; i++)
		if (strcmp(file->items[i].iface.name, name) == 0)
			return &file->items[i];
	return NULL;
}

struct attachment *attachment_file_add(struct attachment_file *file, const char *name, struct error *error)
{
	if (file->count == ATTACHMENT_LIMIT) {
		error_set(error, ERROR_RUNTIME, "cannot watch %s: the limit is %d interfaces", name, ATTACHMENT_LIMIT);
		return NULL;
	}

	struct attachment *items = reallocarray(file->items, file->count + 1, sizeof *items);
	size_t place = 0;

	if (!items) {
		error_no_memory(error);
		return NULL;
	}
	while (place < file->count && strcmp(items[place].iface.name, name) < 0)
		place++;
	memmove(items + place + 1, items + place, (file->count++ - place) * sizeof *items);
	memset(items + place, 0, sizeof *items);
	snprintf(items[place].iface.name, sizeof items->iface.name, "%s", name);
	file->items = items;
	return items + place;
}

void attachment_file_remove(struct attachment_file *file, struct attachment *attachment)
{
	file->count--;
	memmove(attachment, attachment + 1, (size_t)(file->items + file->count - attachment) * sizeof *attachment);
}
