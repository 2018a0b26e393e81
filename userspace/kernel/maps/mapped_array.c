#include "userspace/kernel/maps/mapped_array.h"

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

size_t map_size(int descriptor, struct error *error)
{
	struct bpf_map_info info = { 0 };
	int code = bpf_obj_get_info_by_fd(descriptor, &info, &(__u32){ sizeof info });

	if (code)
		return error_system(error, -code, "cannot learn the size of a kernel table");
	return info.type == BPF_MAP_TYPE_RINGBUF ? info.max_entries : info.value_size;
}

bool array_adopt(struct array *array, int descriptor, struct error *error)
{
	size_t size = map_size(descriptor, error);

	*array = (struct array){ .descriptor = descriptor,
				 .bytes = size ? map_share(descriptor, 0, size, true, error) : NULL,
				 .size = size };
	if (!array->bytes)
		close(descriptor);
	return array->bytes;
}

bool array_create(struct array *array, const char *name, size_t size, struct error *error)
{
	LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_MMAPABLE);
	int descriptor = bpf_map_create(BPF_MAP_TYPE_ARRAY, name, sizeof(__u32), (__u32)size, 1, &options);

	return descriptor < 0 ? map_refused(-descriptor, "a table", error) : array_adopt(array, descriptor, error);
}

void array_close(struct array *array)
{
	if (!array->bytes)
		return;
	munmap(array->bytes, array->size);
	close(array->descriptor);
	array->bytes = NULL;
}
