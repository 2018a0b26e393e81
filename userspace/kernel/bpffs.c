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

#define BPFFS "bpf"
#define HOOKS_LOCK "hooks.lock"
#define DAEMON_LOCK "daemon.lock"

enum {
	MOUNT_PATIENCE_MS = 10000,
	CLAIM_PATIENCE_MS = 1000, /* a daemon that was just killed holds its lock until its memory is freed */
	LOCK_POLL_MS = 5,
};

/* Root works here in a folder that a lesser user owns. So all goes through descriptors, no link is followed, and
 * files are opened with that user's rights. */
struct runtime {
	int folder, bpffs, claim; /* or -1 */
	uid_t owner;
	char path[];
};

/* For calls that take only a path. */
struct path {
	char text[32 + NAME_MAX];
};

static const char *path_within(struct path *path, int folder, const char *name)
{
	snprintf(path->text, sizeof path->text, "/proc/self/fd/%d/%s", folder, name);
	return path->text;
}

/* These two affect only the calling thread, and only if it may change its user. */
static void act_as_owner(const struct runtime *runtime)
{
	if (runtime->owner != geteuid())
		setfsuid(runtime->owner);
}

static void act_as_self(const struct runtime *runtime)
{
	if (runtime->owner != geteuid())
		setfsuid(geteuid());
}

static void release(int *descriptor)
{
	if (*descriptor >= 0)
		close(*descriptor);
	*descriptor = -1;
}

const char *runtime_path(const struct runtime *runtime)
{
	return runtime->path;
}

bool runtime_refused(const struct runtime *runtime, int result, const char *action, struct error *error)
{
	if (result == -EWOULDBLOCK)
		return error_set(error, ERROR_RUNTIME, "cannot %s %s: another pktql-load or pktqld keeps it locked",
				 action, runtime->path);
	if (result == -EACCES || result == -EPERM)
		return error_set(error, ERROR_UNAVAILABLE, "cannot %s %s: %s%s", action, runtime->path,
				 strerror(-result), geteuid() ? "; run with sudo" : "");
	return error_system(error, -result, "cannot %s %s", action, runtime->path);
}

int runtime_file(const struct runtime *runtime, const char *name, int flags)
{
	if (runtime->folder < 0)
		return -ENOENT;
	act_as_owner(runtime);

	int file = openat(runtime->folder, name, flags | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0600), code = errno;

	act_as_self(runtime);
	return file < 0 ? -code : file;
}

int runtime_move_file(const struct runtime *runtime, const char *from, const char *to)
{
	int folder = runtime->folder;

	return (to ? renameat(folder, from, folder, to) : unlinkat(folder, from, 0)) < 0 ? -errno : 0;
}

static int lock(const struct runtime *runtime, const char *name, int patience_ms)
{
	int file = runtime_file(runtime, name, O_RDONLY | O_CREAT);

	for (int waited = 0; file >= 0 && flock(file, LOCK_EX | LOCK_NB) < 0; waited += LOCK_POLL_MS) {
		int code = errno;

		if (code != EWOULDBLOCK || waited >= patience_ms) {
			close(file);
			return -code;
		}
		usleep(LOCK_POLL_MS * 1000);
	}
	return file;
}

int runtime_lock(const struct runtime *runtime, int patience_ms)
{
	return lock(runtime, HOOKS_LOCK, patience_ms);
}

bool runtime_claim_for_daemon(struct runtime *runtime, struct error *error)
{
	int claim = lock(runtime, DAEMON_LOCK, CLAIM_PATIENCE_MS);

	if (claim == -EWOULDBLOCK)
		return error_set(error, ERROR_RUNTIME,
				 "another pktqld is already running in %s; stop it, or give this one its own "
				 "--runtime-dir and --state-dir",
				 runtime->path);
	if (claim < 0)
		return runtime_refused(runtime, claim, "lock", error);
	runtime->claim = claim;
	return true;
}

static int open_mount_point(const struct runtime *runtime)
{
	return openat(runtime->folder, BPFFS, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

static bool find_bpffs(struct runtime *runtime)
{
	struct statfs about;

	runtime->bpffs = open_mount_point(runtime);
	if (runtime->bpffs >= 0 && (fstatfs(runtime->bpffs, &about) < 0 || about.f_type != BPF_FS_MAGIC))
		release(&runtime->bpffs);
	return runtime->bpffs >= 0;
}

/* 0, or a negative errno. */
static int mount_bpffs(const struct runtime *runtime)
{
	struct path path;

	if (mkdirat(runtime->folder, BPFFS, 0700) < 0 && errno != EEXIST)
		return -errno;

	int point = open_mount_point(runtime), result = 0;

	if (point < 0 ||
	    mount("pktql", path_within(&path, point, ""), "bpf", MS_NOSUID | MS_NODEV | MS_NOEXEC, "mode=0700") < 0)
		result = -errno;
	release(&point);
	return result;
}

static bool provide_bpffs(struct runtime *runtime, struct error *error)
{
	if (find_bpffs(runtime))
		return true;

	/* A second mount would hide the first. */
	int held = runtime_lock(runtime, MOUNT_PATIENCE_MS), result = 0;

	if (held < 0)
		return runtime_refused(runtime, held, "use", error);
	if (!find_bpffs(runtime) && (result = mount_bpffs(runtime)) == 0 && !find_bpffs(runtime))
		result = -ENOENT;
	close(held);
	if (result == -EPERM)
		return error_set(error, ERROR_UNAVAILABLE,
				 "mounting a bpffs on %s/" BPFFS " needs CAP_SYS_ADMIN; run 'pktql-load prepare' as "
				 "root first",
				 runtime->path);
	return !result || runtime_refused(runtime, result, "mount a bpffs in", error);
}

/* Calls `visitor` for each name in `folder`. */
static bool each_name(const struct runtime *runtime, int folder, const char *prefix, struct pin_visitor *visitor,
		      struct error *error)
{
	struct dirent **entries;
	int count = scandirat(folder, ".", &entries, NULL, alphasort);
	bool good = true;

	if (count < 0)
		return runtime_refused(runtime, -errno, "look through", error);
	for (int i = 0; i < count; i++) {
		const char *name = entries[i]->d_name;

		if (good && entries[i]->d_type == DT_REG && strncmp(name, prefix, strlen(prefix)) == 0)
			good = visitor->visit(visitor, name, error);
		free(entries[i]);
	}
	free(entries);
	return good;
}

bool runtime_each_pin(const struct runtime *runtime, const char *prefix, struct pin_visitor *visitor,
		      struct error *error)
{
	return runtime->bpffs < 0 || each_name(runtime, runtime->bpffs, prefix, visitor, error);
}

struct sweep {
	struct pin_visitor visitor;
	const struct runtime *runtime;
	int folder;
};

/* A file with a second name may be somebody else's. */
static bool give_to_owner(struct pin_visitor *visitor, const char *name, struct error *error)
{
	const struct sweep *sweep = (const struct sweep *)visitor;
	int file = openat(sweep->folder, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
	struct stat about;
	bool good = true;

	if (file >= 0 && fstat(file, &about) == 0 && about.st_nlink == 1 && about.st_uid != sweep->runtime->owner &&
	    fchownat(file, "", sweep->runtime->owner, -1, AT_EMPTY_PATH) < 0)
		good = runtime_refused(sweep->runtime, -errno, "hand over the files of", error);
	release(&file);
	return good;
}

static bool hand_over(const struct runtime *runtime, int folder, const char *prefix, struct error *error)
{
	struct sweep sweep = { { give_to_owner }, runtime, folder };

	return each_name(runtime, folder, prefix, &sweep.visitor, error);
}

/* Root may have used the folder before it had its owner, and a mount unit makes the bpffs root's. */
static bool secure_bpffs(const struct runtime *runtime, struct error *error)
{
	struct stat about;

	if (fstat(runtime->bpffs, &about) == 0 && about.st_uid == runtime->owner && (about.st_mode & 0777) == 0700)
		return true;
	if (geteuid() != 0)
		return error_set(error, ERROR_UNAVAILABLE,
				 "%s/" BPFFS
				 " is not private to the owner of %s; run 'pktql-load prepare' as root first",
				 runtime->path, runtime->path);
	return hand_over(runtime, runtime->bpffs, "", error) &&
	       ((fchmodat(runtime->bpffs, ".", 0700, 0) == 0 &&
		 fchownat(runtime->bpffs, "", runtime->owner, -1, AT_EMPTY_PATH) == 0) ||
		runtime_refused(runtime, -errno, "hand over the bpffs in", error));
}

/* With its parents. Clients must be able to reach the socket, whatever the umask. */
static bool make_folder(struct runtime *runtime, struct error *error)
{
	char *path = runtime->path;

	for (char *end = path + 1; end[-1]; end++) {
		char kept = *end;

		if (kept && kept != '/')
			continue;
		*end = '\0';

		bool there = mkdir(path, 0755) == 0 ? chmod(path, 0755) == 0 : errno == EEXIST;

		*end = kept;
		if (!there)
			return runtime_refused(runtime, -errno, "make", error);
	}
	return true;
}

static bool open_folder(struct runtime *runtime, bool making, struct error *error)
{
	struct stat about;

	runtime->folder = open(runtime->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (runtime->folder < 0 && errno == ENOENT && !making)
		return true;
	if (runtime->folder < 0 || fstat(runtime->folder, &about) < 0)
		return runtime_refused(runtime, -errno, "open", error);
	runtime->owner = about.st_uid;
	if (geteuid() != 0 && geteuid() != runtime->owner)
		return error_set(error, ERROR_UNAVAILABLE, "%s belongs to another user; run with sudo", runtime->path);
	return geteuid() != 0 || (hand_over(runtime, runtime->folder, "hooks", error) &&
				  hand_over(runtime, runtime->folder, DAEMON_LOCK, error));
}

static struct runtime *open_runtime(const char *path, bool making, struct error *error)
{
	size_t size = strlen(path) + 1;
	struct runtime *runtime = malloc(sizeof *runtime + size);

	if (!runtime) {
		error_no_memory(error);
		return NULL;
	}
	*runtime = (struct runtime){ -1, -1, -1, geteuid() };
	memcpy(runtime->path, path, size);

	bool good = (!making || make_folder(runtime, error)) && open_folder(runtime, making, error);

	if (good && making)
		good = provide_bpffs(runtime, error) && secure_bpffs(runtime, error);
	else if (good)
		find_bpffs(runtime);
	if (good)
		return runtime;
	runtime_close(runtime);
	return NULL;
}

struct runtime *runtime_open(const char *path, struct error *error)
{
	return open_runtime(path, true, error);
}

struct runtime *runtime_open_as_is(const char *path, struct error *error)
{
	return open_runtime(path, false, error);
}

void runtime_close(struct runtime *runtime)
{
	if (!runtime)
		return;
	release(&runtime->bpffs);
	release(&runtime->folder);
	release(&runtime->claim);
	free(runtime);
}

bool runtime_pin(const struct runtime *runtime, const char *name, int descriptor, struct error *error)
{
	struct path path;

	act_as_owner(runtime);

	int result = bpf_obj_pin(descriptor, path_within(&path, runtime->bpffs, name));

	act_as_self(runtime);
	return !result || error_system(error, -result, "cannot pin %s/" BPFFS "/%s", runtime->path, name);
}

int runtime_fetch(const struct runtime *runtime, const char *name)
{
	struct path path;

	if (runtime->bpffs < 0)
		return -ENOENT;
	act_as_owner(runtime);

	int result = bpf_obj_get(path_within(&path, runtime->bpffs, name));

	act_as_self(runtime);
	return result;
}

bool runtime_unpin(const struct runtime *runtime, const char *name)
{
	return !unlinkat(runtime->bpffs, name, 0) || errno == ENOENT;
}

static bool unpin_visited(struct pin_visitor *visitor, const char *name, struct error *error)
{
	(void)error;
	runtime_unpin(((const struct sweep *)visitor)->runtime, name);
	return true;
}

bool runtime_clear(struct runtime *runtime, struct error *error)
{
	struct sweep sweep = { { unpin_visited }, runtime, runtime->bpffs };
	struct path path;

	if (runtime->bpffs < 0)
		return true;

	int claim = lock(runtime, DAEMON_LOCK, 0);

	if (claim < 0)
		return claim == -EWOULDBLOCK || runtime_refused(runtime, claim, "lock", error);

	/* Copies of the mount in other namespaces would keep the pins alive. */
	bool good = runtime_each_pin(runtime, "", &sweep.visitor, error);

	release(&runtime->bpffs);
	if (good && umount2(path_within(&path, runtime->folder, BPFFS), UMOUNT_NOFOLLOW) < 0)
		good = runtime_refused(runtime, -errno, "unmount the bpffs in", error);
	if (good)
		unlinkat(runtime->folder, BPFFS, AT_REMOVEDIR);
	close(claim);
	return good;
}
