#include "userspace/kernel/bpffs.h"

#include <bpf/bpf.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "cql/types/arena.h"

#define BPFFS "bpf"
#define HOOKS_LOCK "hooks.lock"
#define DAEMON_LOCK "daemon.lock"

enum {
	MOUNT_TIMEOUT_MS = 10000,
	CLAIM_TIMEOUT_MS = 1000, /* a daemon that was just killed holds its lock until its memory is freed */
	LOCK_POLL_MS = 5,
};

/* Root works here in a folder that an unprivileged user owns. So every access goes through a descriptor, no symbolic
 * link is followed, and files are opened with that user's rights. */
struct bpffs {
	int folder, bpffs, claim; /* descriptors, or -1; `claim` holds the daemon's lock */
	uid_t owner;
	char path[];
};

/* A /proc/self/fd path, for system calls that cannot take a folder's descriptor. */
struct path {
	char text[32 + NAME_MAX];
};

static const char *path_within(struct path *path, int folder, const char *name)
{
	snprintf(path->text, sizeof path->text, "/proc/self/fd/%d/%s", folder, name);
	return path->text;
}

/* act_as_owner and act_as_self affect only the calling thread, and only if it may change its user. */
static void act_as_owner(const struct bpffs *bpffs)
{
	if (bpffs->owner != geteuid())
		setfsuid(bpffs->owner);
}

static void act_as_self(const struct bpffs *bpffs)
{
	if (bpffs->owner != geteuid())
		setfsuid(geteuid());
}

static void release(int *descriptor)
{
	if (*descriptor >= 0)
		close(*descriptor);
	*descriptor = -1;
}

const char *bpffs_path(const struct bpffs *bpffs)
{
	return bpffs->path;
}

bool bpffs_refused(const struct bpffs *bpffs, int result, const char *action, struct error *error)
{
	if (result == -EWOULDBLOCK)
		return error_set(error, ERROR_RUNTIME, "cannot %s %s: another pktql-load or pktqld keeps it locked",
				 action, bpffs->path);
	if (result == -EACCES || result == -EPERM)
		return error_set(error, ERROR_UNAVAILABLE, "cannot %s %s: %s%s", action, bpffs->path, strerror(-result),
				 geteuid() ? "; run with sudo" : "");
	return error_system(error, -result, "cannot %s %s", action, bpffs->path);
}

int bpffs_file(const struct bpffs *bpffs, const char *name, int flags)
{
	if (bpffs->folder < 0)
		return -ENOENT;
	act_as_owner(bpffs);

	int file = openat(bpffs->folder, name, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600), code = errno;

	act_as_self(bpffs);
	return file < 0 ? -code : file;
}

int bpffs_move_file(const struct bpffs *bpffs, const char *from, const char *to)
{
	int folder = bpffs->folder;

	return (to ? renameat(folder, from, folder, to) : unlinkat(folder, from, 0)) < 0 ? -errno : 0;
}

static int lock(const struct bpffs *bpffs, const char *name, int timeout_ms)
{
	int file = bpffs_file(bpffs, name, O_RDONLY | O_CREAT);

	for (int waited = 0; file >= 0 && flock(file, LOCK_EX | LOCK_NB) < 0; waited += LOCK_POLL_MS) {
		int code = errno;

		if (code != EWOULDBLOCK || waited >= timeout_ms) {
			close(file);
			return -code;
		}
		usleep(LOCK_POLL_MS * 1000);
	}
	return file;
}

int bpffs_lock(const struct bpffs *bpffs, int timeout_ms)
{
	return lock(bpffs, HOOKS_LOCK, timeout_ms);
}

bool bpffs_claim_for_daemon(struct bpffs *bpffs, struct error *error)
{
	int claim = lock(bpffs, DAEMON_LOCK, CLAIM_TIMEOUT_MS);

	if (claim == -EWOULDBLOCK)
		return error_set(error, ERROR_RUNTIME,
				 "another pktqld is already running in %s; stop it, or give this one its own "
				 "--runtime-dir and --state-dir",
				 bpffs->path);
	if (claim < 0)
		return bpffs_refused(bpffs, claim, "lock", error);
	bpffs->claim = claim;
	return true;
}

static int open_mount_point(const struct bpffs *bpffs)
{
	return openat(bpffs->folder, BPFFS, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static bool find_bpffs(struct bpffs *bpffs)
{
	struct statfs about;

	bpffs->bpffs = open_mount_point(bpffs);
	if (bpffs->bpffs >= 0 && (fstatfs(bpffs->bpffs, &about) < 0 || about.f_type != BPF_FS_MAGIC))
		release(&bpffs->bpffs);
	return bpffs->bpffs >= 0;
}

/* 0, or a negative errno. */
static int mount_bpffs(const struct bpffs *bpffs)
{
	struct path path;

	if (mkdirat(bpffs->folder, BPFFS, 0700) < 0 && errno != EEXIST)
		return -errno;

	int point = open_mount_point(bpffs), result = 0;

	if (point < 0 ||
	    mount("pktql", path_within(&path, point, ""), "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=0700") < 0)
		result = -errno;
	release(&point);
	return result;
}

static bool provide_bpffs(struct bpffs *bpffs, struct error *error)
{
	if (find_bpffs(bpffs))
		return true;

	/* A second mount would hide the first. */
	int held = bpffs_lock(bpffs, MOUNT_TIMEOUT_MS), result = 0;

	if (held < 0)
		return bpffs_refused(bpffs, held, "use", error);
	if (!find_bpffs(bpffs) && (result = mount_bpffs(bpffs)) == 0 && !find_bpffs(bpffs))
		result = -ENOENT;
	close(held);
	if (result == -EPERM)
		return error_set(error, ERROR_UNAVAILABLE,
				 "mounting a bpffs on %s/" BPFFS " needs CAP_SYS_ADMIN; run 'pktql-load prepare' as "
				 "root first",
				 bpffs->path);
	return !result || bpffs_refused(bpffs, result, "mount a bpffs in", error);
}

/* Visits each regular file in `folder` whose name starts with `prefix`. */
static bool each_name(const struct bpffs *bpffs, int folder, const char *prefix, struct pin_visitor *visitor,
		      struct error *error)
{
	struct dirent **entries;
	int count = scandirat(folder, ".", &entries, NULL, alphasort);
	bool good = true;

	if (count < 0)
		return bpffs_refused(bpffs, -errno, "look through", error);
	for (int i = 0; i < count; i++) {
		const char *name = entries[i]->d_name;

		if (good && entries[i]->d_type == DT_REG && strncmp(name, prefix, strlen(prefix)) == 0)
			good = visitor->visit(visitor, name, error);
		free(entries[i]);
	}
	free(entries);
	return good;
}

bool bpffs_each_pin(const struct bpffs *bpffs, const char *prefix, struct pin_visitor *visitor, struct error *error)
{
	return bpffs->bpffs < 0 || each_name(bpffs, bpffs->bpffs, prefix, visitor, error);
}

struct folder_visit {
	struct pin_visitor visitor;
	const struct bpffs *bpffs;
	int folder;
};

/* A file with several hard links is skipped, because it may be someone else's. */
static bool give_to_owner(struct pin_visitor *visitor, const char *name, struct error *error)
{
	const struct folder_visit *visit = CONTAINER_OF(visitor, const struct folder_visit, visitor);
	int file = openat(visit->folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat about;
	bool good = true;

	if (file >= 0 && fstat(file, &about) == 0 && about.st_nlink == 1 && about.st_uid != visit->bpffs->owner &&
	    fchownat(file, "", visit->bpffs->owner, -1, AT_EMPTY_PATH) < 0)
		good = bpffs_refused(visit->bpffs, -errno, "hand over the files of", error);
	release(&file);
	return good;
}

static bool hand_over(const struct bpffs *bpffs, int folder, const char *prefix, struct error *error)
{
	struct folder_visit visit = { .visitor = { .visit = give_to_owner }, .bpffs = bpffs, .folder = folder };

	return each_name(bpffs, folder, prefix, &visit.visitor, error);
}

/* Makes the bpffs private to the folder's owner. Root may have used the folder before it got that owner, and a bpffs
 * mounted by systemd belongs to root. */
static bool secure_bpffs(const struct bpffs *bpffs, struct error *error)
{
	struct stat about;

	if (fstat(bpffs->bpffs, &about) == 0 && about.st_uid == bpffs->owner && (about.st_mode & 0777) == 0700)
		return true;
	if (geteuid() != 0)
		return error_set(error, ERROR_UNAVAILABLE,
				 "%s/" BPFFS
				 " is not private to the owner of %s; run 'pktql-load prepare' as root first",
				 bpffs->path, bpffs->path);
	return hand_over(bpffs, bpffs->bpffs, "", error) &&
	       ((fchmodat(bpffs->bpffs, ".", 0700, 0) == 0 &&
		 fchownat(bpffs->bpffs, "", bpffs->owner, -1, AT_EMPTY_PATH) == 0) ||
		bpffs_refused(bpffs, -errno, "hand over the bpffs in", error));
}

/* Creates the folder and its parents with mode 0755, whatever the umask, so that clients can reach the socket. */
static bool make_folder(struct bpffs *bpffs, struct error *error)
{
	char *path = bpffs->path;

	for (char *end = path + 1; end[-1]; end++) {
		char kept = *end;

		if (kept && kept != '/')
			continue;
		*end = '\0';

		bool there = mkdir(path, 0755) == 0 ? chmod(path, 0755) == 0 : errno == EEXIST;

		*end = kept;
		if (!there)
			return bpffs_refused(bpffs, -errno, "make", error);
	}
	return true;
}

static bool open_folder(struct bpffs *bpffs, bool create, struct error *error)
{
	struct stat about;

	bpffs->folder = open(bpffs->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (bpffs->folder < 0 && errno == ENOENT && !create)
		return true;
	if (bpffs->folder < 0 || fstat(bpffs->folder, &about) < 0)
		return bpffs_refused(bpffs, -errno, "open", error);
	bpffs->owner = about.st_uid;
	if (geteuid() != 0 && geteuid() != bpffs->owner)
		return error_set(error, ERROR_UNAVAILABLE, "%s belongs to another user; run with sudo", bpffs->path);
	return geteuid() != 0 ||
	       (hand_over(bpffs, bpffs->folder, "hooks", error) && hand_over(bpffs, bpffs->folder, DAEMON_LOCK, error));
}

static struct bpffs *open_bpffs(const char *path, bool create, struct error *error)
{
	size_t size = strlen(path) + 1;
	struct bpffs *bpffs = malloc(sizeof *bpffs + size);

	if (!bpffs) {
		error_no_memory(error);
		return NULL;
	}
	*bpffs = (struct bpffs){ .folder = -1, .bpffs = -1, .claim = -1, .owner = geteuid() };
	memcpy(bpffs->path, path, size);

	bool good = (!create || make_folder(bpffs, error)) && open_folder(bpffs, create, error);

	if (good && create)
		good = provide_bpffs(bpffs, error) && secure_bpffs(bpffs, error);
	else if (good)
		find_bpffs(bpffs);
	if (good)
		return bpffs;
	bpffs_close(bpffs);
	return NULL;
}

struct bpffs *bpffs_open(const char *path, struct error *error)
{
	return open_bpffs(path, true, error);
}

struct bpffs *bpffs_open_as_is(const char *path, struct error *error)
{
	return open_bpffs(path, false, error);
}

void bpffs_close(struct bpffs *bpffs)
{
	if (!bpffs)
		return;
	release(&bpffs->bpffs);
	release(&bpffs->folder);
	release(&bpffs->claim);
	free(bpffs);
}

bool bpffs_pin(const struct bpffs *bpffs, const char *name, int descriptor, struct error *error)
{
	struct path path;

	act_as_owner(bpffs);

	int result = bpf_obj_pin(descriptor, path_within(&path, bpffs->bpffs, name));

	act_as_self(bpffs);
	return !result || error_system(error, -result, "cannot pin %s/" BPFFS "/%s", bpffs->path, name);
}

int bpffs_fetch(const struct bpffs *bpffs, const char *name)
{
	struct path path;

	if (bpffs->bpffs < 0)
		return -ENOENT;
	act_as_owner(bpffs);

	int result = bpf_obj_get(path_within(&path, bpffs->bpffs, name));

	act_as_self(bpffs);
	return result;
}

bool bpffs_unpin(const struct bpffs *bpffs, const char *name)
{
	return !unlinkat(bpffs->bpffs, name, 0) || errno == ENOENT;
}

static bool unpin_visited(struct pin_visitor *visitor, const char *name, struct error *error)
{
	(void)error;
	bpffs_unpin(CONTAINER_OF(visitor, const struct folder_visit, visitor)->bpffs, name);
	return true;
}

bool bpffs_clear(struct bpffs *bpffs, struct error *error)
{
	struct folder_visit visit = { .visitor = { .visit = unpin_visited }, .bpffs = bpffs, .folder = bpffs->bpffs };
	struct path path;

	if (bpffs->bpffs < 0)
		return true;

	int claim = lock(bpffs, DAEMON_LOCK, 0);

	if (claim < 0)
		return claim == -EWOULDBLOCK || bpffs_refused(bpffs, claim, "lock", error);

	/* Each pin is removed, because copies of the mount in other namespaces would keep it alive. */
	bool good = bpffs_each_pin(bpffs, "", &visit.visitor, error);

	release(&bpffs->bpffs);
	if (good && umount2(path_within(&path, bpffs->folder, BPFFS), UMOUNT_NOFOLLOW) < 0)
		good = bpffs_refused(bpffs, -errno, "unmount the bpffs in", error);
	if (good)
		unlinkat(bpffs->folder, BPFFS, AT_REMOVEDIR);
	close(claim);
	return good;
}
