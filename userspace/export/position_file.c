#include "userspace/export/position_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "userspace/input/text_file.h"

#define MAGIC "pktql-position"

enum { VERSION = 1, SIZE_LIMIT = 1024 };

static const char *home_folder(void)
{
	const char *home = getenv("HOME");
	const struct passwd *user = home && *home ? NULL : getpwuid(geteuid());

	return user ? user->pw_dir : home;
}

/* An absolute `state_dir` is not resolved, so that the hash is the same before and after that folder is created. */
static uint64_t identify(const char *state_dir, const char *destination, const char *const *names, size_t count)
{
	char *resolved = *state_dir == '/' ? NULL : realpath(state_dir, NULL);
	const char *folder = resolved ? resolved : state_dir;
	uint64_t hash = XXH3_64bits_withSeed(destination, strlen(destination), XXH3_64bits(folder, strlen(folder)));

	for (size_t i = 0; i < count; i++)
		hash = XXH3_64bits_withSeed(names[i], strlen(names[i]), hash);
	free(resolved);
	return hash;
}

char *position_usual_path(const char *kind, const char *state_dir, const char *destination, const char *const *names,
			  size_t count, struct error *error)
{
	const char *state = getenv("XDG_STATE_HOME");
	bool given = state && *state == '/'; /* the XDG specification says to ignore a relative path */
	const char *base = given ? state : home_folder();
	char *path;

	if (!base || !*base)
		error_set(error, ERROR_USAGE, "there is no home folder to save the position in; give --position FILE");
	else if (asprintf(&path, "%s%s/pktql/%s-%016" PRIx64, base, given ? "" : "/.local/state", kind,
			  identify(state_dir, destination, names, count)) < 0)
		error_no_memory(error);
	else
		return path;
	return NULL;
}

static bool fail(const struct position *position, const char *action, struct error *error)
{
	int code = errno;

	error_system(error, code, "cannot %s the position file %s", action, position->path);
	if (code == EACCES || code == EPERM)
		error->kind = ERROR_UNAVAILABLE;
	return false;
}

/* The lock is on a separate file, because each save replaces the position file. */
static bool take_lock(struct position *position, struct error *error)
{
	char *path;

	if (asprintf(&path, "%s.lock", position->path) < 0)
		return error_no_memory(error);
	for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = '\0';
		mkdir(path, 0700); /* a failure shows up in open() */
	}
	position->lock = open(path, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	bool good = position->lock >= 0 || fail(position, "make", error);

	free(path);
	if (!good || !flock(position->lock, LOCK_EX | LOCK_NB))
		return good;
	if (errno == EWOULDBLOCK)
		return error_set(error, ERROR_RUNTIME, "another pktql is already delivering with the position file %s",
				 position->path);
	return fail(position, "lock", error);
}

/* Reads a line of the form "NAME NUMBER". */
static bool take_line(char **at, const char *name, int64_t *number)
{
	size_t length = strlen(name);

	if (strncmp(*at, name, length) != 0 || (*at)[length] != ' ')
		return false;

	char *digits = *at + length + 1;

	errno = 0;
	*number = strtoll(digits, at, 10);
	return !errno && *at > digits && *(*at)++ == '\n';
}

/* The last three lines are absent if all three are 0. */
static bool take_rest(struct position *position, char *at)
{
	return !*at || (take_line(&at, "origin", &position->origin) && take_line(&at, "seen", &position->seen) &&
			take_line(&at, "told", &position->told) && !*at);
}

static bool put_rest(const struct position *position, int file)
{
	return !(position->origin || position->seen || position->told) ||
	       dprintf(file, "origin %" PRId64 "\nseen %" PRId64 "\ntold %" PRId64 "\n", position->origin,
		       position->seen, position->told) > 0;
}

/* A last line with no newline may have been cut short, so it is refused. */
static bool parse(struct position *position, char *text, struct error *error)
{
	char *at = text;
	int64_t version = 0;
	bool cut = !*text || text[strlen(text) - 1] != '\n', good = take_line(&at, MAGIC, &version);

	if (good && version > VERSION)
		return error_set(error, ERROR_RUNTIME,
				 "%s has format version %" PRId64 ", from a newer pktql; this one knows version %d",
				 position->path, version, VERSION);
	return (good && version == VERSION && take_line(&at, "id", &position->id) && position->id >= 0 &&
		take_line(&at, "time", &position->time) && take_rest(position, at)) ||
	       error_set(error, ERROR_RUNTIME,
			 "%s is damaged, or is no position file%s; without it, all that is stored is sent again",
			 position->path, cut ? ": it does not end with a newline" : "");
}

static bool load(struct position *position, struct error *error)
{
	int file = open(position->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	position->fresh = file < 0 && errno == ENOENT;
	if (file < 0)
		return position->fresh || fail(position, "read", error);

	char *text = text_file_read(file, position->path, SIZE_LIMIT, error);

	close(file);
	if (!text && error->kind == ERROR_USAGE) {
		struct error cause = *error;

		error_set(error, ERROR_RUNTIME, "the position file is damaged: %s", cause.message);
	}
	if (!text)
		return false;
	text_file_unify_line_ends(text);

	bool good = parse(position, text, error);

	free(text);
	return good;
}

bool position_open(struct position *position, const char *path, struct error *error)
{
	char *temporary;

	*position = (struct position){ .path = strdup(path), .lock = -1 };
	if (!position->path || asprintf(&temporary, "%s.new", path) < 0)
		return error_no_memory(error);
	position->temporary = temporary;
	return take_lock(position, error) && load(position, error);
}

/* The folder is not synced: if the rename is lost, some data is only sent again. */
bool position_save(struct position *position, struct error *error)
{
	int file = open(position->temporary, O_WRONLY | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0600);

	if (file < 0)
		return fail(position, "write", error);

	bool good = (dprintf(file, MAGIC " %d\nid %" PRId64 "\ntime %" PRId64 "\n", VERSION, position->id,
			     position->time) > 0 &&
		     put_rest(position, file) && !fdatasync(file) && !rename(position->temporary, position->path)) ||
		    fail(position, "write", error);

	close(file);
	position->fresh &= !good;
	return good;
}

void position_close(struct position *position)
{
	if (position->path && position->lock >= 0)
		close(position->lock);
	free(position->path);
	free(position->temporary);
	*position = (struct position){ 0 };
}
