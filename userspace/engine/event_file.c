#include "userspace/engine/event_file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "cql/types/arena.h"
#include "userspace/store/database.h"
#include "userspace/store/state_folder.h"
#include "userspace/store/write/commit_batch.h"

#define FILE_NAME DATABASE_FILE "-events"

enum { VERSION = 1 };

/* The heading and the block follow it. */
struct record_head {
	uint64_t sum; /* of all that follows it, seeded with the store's mark */
	uint64_t version;
	int64_t stored_time;
	int64_t query, last_id;
	uint32_t heading_size, block_size;
	char name[72];
};

_Static_assert(sizeof(struct record_head) == EVENT_STOP_SIZE && QUERY_NAME_LIMIT < 72, "a change needs a new VERSION");

static uint64_t sum_of(const struct event_file *file, const uint8_t *record, size_t size)
{
	return XXH3_64bits_withSeed(record + sizeof(uint64_t), size - sizeof(uint64_t), (uint64_t)file->stored_time);
}

bool event_file_open(struct event_file *file, struct error *error)
{
	struct folder folder = { .descriptor = open(file->state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC), .lock = -1 };

	file->descriptor = folder.descriptor < 0 ? -1
						 : openat(folder.descriptor, FILE_NAME,
							  O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	int code = file->descriptor < 0 || !folder_share(&folder, FILE_NAME, 0640)
			   ? errno
			   : posix_fallocate(file->descriptor, 0, EVENT_FILE_SIZE);

	folder_close(&folder);
	file->open = !code;
	if (code && file->descriptor >= 0)
		close(file->descriptor);
	return file->open || error_system(error, code, "cannot make %s/" FILE_NAME, file->state_dir);
}

bool event_file_append(struct event_file *file, const struct event_record *record, size_t keep)
{
	struct budget budget = { .limit = SIZE_MAX };
	struct buffer bytes = { 0 };
	struct error ignored;
	struct record_head head = {
		.version = VERSION, .stored_time = file->stored_time, .query = record->query, .last_id = record->last_id
	};
	bool good = file->open && file->size + record->size < EVENT_FILE_SIZE &&
		    buffer_extend(&bytes, sizeof head, &budget, &ignored) &&
		    (!record->heading || heading_encode(record->heading, &bytes, &budget, &ignored)) &&
		    buffer_extend(&bytes, record->size, &budget, &ignored) &&
		    file->size + bytes.size + keep <= EVENT_FILE_SIZE;

	if (good) {
		snprintf(head.name, sizeof head.name, "%s", record->name);
		head.block_size = (uint32_t)record->size;
		head.heading_size = (uint32_t)(bytes.size - record->size - sizeof head);
		memcpy(bytes.bytes, &head, sizeof head);
		if (record->size)
			memcpy(bytes.bytes + bytes.size - record->size, record->bytes, record->size);
		head.sum = sum_of(file, bytes.bytes, bytes.size);
		memcpy(bytes.bytes, &head.sum, sizeof head.sum);
		file->dirty = true;
		good = pwrite(file->descriptor, bytes.bytes, bytes.size, (off_t)file->size) == (ssize_t)bytes.size;
	}
	if (good)
		file->size += bytes.size;
	free(bytes.bytes);
	return good;
}

/* Zeros are written, as a hole would give up the space. */
static bool clear_rest(const struct event_file *file)
{
	size_t size = EVENT_FILE_SIZE - file->size;
	uint8_t *zeros = calloc(1, size + 1);
	bool good = zeros && pwrite(file->descriptor, zeros, size, (off_t)file->size) == (ssize_t)size;

	free(zeros);
	return good;
}

void event_file_clear(struct event_file *file, int64_t stored_time)
{
	file->stored_time = stored_time;
	file->size = 0;
	if (file->open && file->dirty)
		file->dirty = !clear_rest(file);
}

void event_file_close(struct event_file *file)
{
	if (file->open)
		close(file->descriptor);
	file->open = false;
}

bool event_file_close_if_removed(struct event_file *file)
{
	struct stat status;

	if (!file->open || fstat(file->descriptor, &status) || status.st_nlink)
		return false;
	event_file_close(file);
	file->size = 0;
	return true;
}

/* The daemon makes the file its owner's alone, and only then shares it. It is empty until then. */
bool event_file_read(const char *state_dir, struct buffer *contents, struct error *error)
{
	struct budget budget = { .limit = SIZE_MAX };
	char path[PATH_MAX];

	snprintf(path, sizeof path, "%s/" FILE_NAME, state_dir);

	int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (descriptor < 0)
		return errno == ENOENT || errno == ENOTDIR || errno == EACCES ||
		       error_system(error, errno, "cannot open %s", path);

	bool good = buffer_resize(contents, EVENT_FILE_SIZE, &budget, error);
	ssize_t size = good ? read(descriptor, contents->bytes, EVENT_FILE_SIZE) : 0;

	if (size < 0)
		good = error_system(error, errno, "cannot read %s", path);
	else
		contents->size = (size_t)size;
	close(descriptor);
	return good;
}

/* A record that is half written fails its checksum, as do those of earlier times. */
bool event_file_visit(struct event_file *file, const struct buffer *contents, struct record_visitor *visitor,
		      struct error *error)
{
	struct record_head head;

	for (file->size = 0; contents->size - file->size >= sizeof head;) {
		const uint8_t *start = contents->bytes + file->size;

		memcpy(&head, start, sizeof head);
		head.name[sizeof head.name - 1] = '\0';

		size_t size = sizeof head + head.heading_size + head.block_size;

		if (!head.version || size > contents->size - file->size || head.sum != sum_of(file, start, size))
			break;
		if (head.version > VERSION)
			return error_set(error, ERROR_RUNTIME,
					 "%s/" FILE_NAME " has format version %ju, from a newer pktql; this one knows "
					 "version %d",
					 file->state_dir, (uintmax_t)head.version, VERSION);

		struct heading *heading =
			head.heading_size ? heading_decode(start + sizeof head, head.heading_size, error) : NULL;
		struct event_record record = { .query = head.query,
					       .last_id = head.last_id,
					       .name = head.name,
					       .heading = heading,
					       .bytes = start + size - head.block_size,
					       .size = head.block_size };
		bool good = (heading || !head.heading_size) && visitor->visit(visitor, &record, error);

		free(heading);
		if (!good)
			return false;
		file->size += size;
	}
	return true;
}

int64_t event_file_time(const struct buffer *contents)
{
	struct record_head head = { 0 };

	if (contents->size >= sizeof head)
		memcpy(&head, contents->bytes, sizeof head);
	return head.stored_time;
}

struct rewrite {
	struct record_visitor visitor;
	struct event_file file;
	const char *forgotten;
};

static bool keep_if_other(struct record_visitor *visitor, const struct event_record *record, struct error *error)
{
	struct rewrite *rewrite = CONTAINER_OF(visitor, struct rewrite, visitor);

	return !strcasecmp(record->name, rewrite->forgotten) || event_file_append(&rewrite->file, record, 0) ||
	       error_system(error, errno, "cannot write %s/" FILE_NAME, rewrite->file.state_dir);
}

bool event_file_forget(const char *state_dir, const char *name, struct error *error)
{
	struct buffer contents = { 0 };
	bool good = event_file_read(state_dir, &contents, error);
	struct event_file old = { .state_dir = state_dir, .stored_time = event_file_time(&contents) };
	struct rewrite rewrite = { .visitor.visit = keep_if_other, .file = old, .forgotten = name };

	if (good && contents.size)
		good = event_file_open(&rewrite.file, error) &&
		       event_file_visit(&old, &contents, &rewrite.visitor, error) &&
		       (clear_rest(&rewrite.file) ||
			error_system(error, errno, "cannot write %s/" FILE_NAME, state_dir));
	event_file_close(&rewrite.file);
	free(contents.bytes);
	return good;
}
