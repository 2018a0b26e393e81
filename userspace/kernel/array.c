#include "userspace/kernel/array.h"

#include <bpf/bpf.h>
#include <errno.h>
#include <sys/mman.h>
#include <unistd.h>

bool map_refused(int code, const char *what, struct error *error)
{
	error_system(error, code, "the kernel cannot make %s", what);
	if (code == EPERM || code == EACCES || code == ENOSYS)
		error->kind = ERROR_UNAVAILABLE;
	return false;
}

uint8_t *map_share(int descriptor, size_t offset, size_t size, bool writable, struct error *error)
{
	uint8_t *bytes =
		mmap(NULL, size, PROT_READ | (writable ? PROT_WRITE : 0), MAP_SHARED, descriptor, (off_t)offset);

	if (bytes == MAP_FAILED) {
		error_system(error, errno, "cannot map a kernel table");
		return NULL;
	}
	madvise(bytes, size, MADV_DONTFORK);
	return bytes;
}

bool array_create(struct array *array, const char *name, size_t size, struct error *error)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
	int descriptor = bpf_map_create(BPF_MAP_TYPE_ARRAY, name, sizeof(__u32), (__u32)size, 1, &options);

	if (descriptor < 0)
		return map_refused(-descriptor, "a table", error);
	*array = (struct array){ descriptor, map_share(descriptor, 0, size, true, error), size };
	if (!array->bytes)
		close(descriptor);
	return array->bytes;
}

void array_close(struct array *array)
{
	if (!array->bytes)
		return;
	munmap(array->bytes, array->size);
	close(array->descriptor);
	array->bytes = NULL;
}
