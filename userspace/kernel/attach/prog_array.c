#include "userspace/kernel/attach/prog_array.h"

#include <assert.h>
#include <bpf/bpf.h>
#include <errno.h>
#include <unistd.h>

#include "userspace/kernel/attach/hook_kind.h"
#include "userspace/kernel/maps/mapped_array.h"

static bool shares_earlier_list(const struct hook_kind *const *kind)
{
	for (const struct hook_kind *const *earlier = hook_kinds; earlier < kind; earlier++)
		if ((*earlier)->prog_arrays == (*kind)->prog_arrays)
			return true;
	return false;
}

struct listed_array {
	const struct prog_array_spec *spec; /* NULL if the number is past the last */
	const struct program_type *type;
};

static struct listed_array look_up(size_t number)
{
	for (const struct hook_kind *const *kind = hook_kinds; *kind; kind++) {
		if (shares_earlier_list(kind))
			continue;
		for (const struct prog_array_spec *spec = (*kind)->prog_arrays; spec->pin; spec++)
			if (!number--)
				return (struct listed_array){ .spec = spec, .type = (*kind)->program_type };
	}
	return (struct listed_array){ 0 };
}

size_t prog_array_count(void)
{
	size_t count = 0;

	while (look_up(count).spec)
		count++;
	assert(count <= PROG_ARRAY_LIMIT);
	return count;
}

size_t prog_array_number(enum hook_point point, enum link link)
{
	size_t found = PROG_ARRAY_LIMIT;
	const struct prog_array_spec *spec;

	for (size_t number = 0; (spec = look_up(number).spec); number++)
		if (spec->points >> point & 1 && (found == PROG_ARRAY_LIMIT || spec->link == link))
			found = number;
	assert(found < PROG_ARRAY_LIMIT);
	return found;
}

struct program_target prog_array_target(size_t number)
{
	struct listed_array array = look_up(number);

	assert(array.spec);
	return (struct program_target){ .type = array.type,
					.link = array.spec->link,
					.direction = array.spec->direction };
}

static const char *pin_name(size_t number)
{
	const struct prog_array_spec *spec = look_up(number).spec;

	assert(spec);
	return spec->pin;
}

int prog_array_find(const struct bpffs *bpffs, size_t number)
{
	return bpffs_fetch(bpffs, pin_name(number));
}

static int create(struct error *error)
{
	int prog_array =
		bpf_map_create(BPF_MAP_TYPE_PROG_ARRAY, "pktql_gate", sizeof(uint32_t), sizeof(uint32_t), 1, NULL);

	if (prog_array >= 0)
		return prog_array;
	map_refused(-prog_array, "a program array", error);
	return -1;
}

int prog_array_open(const struct bpffs *bpffs, size_t number, struct error *error)
{
	if (!bpffs)
		return create(error);

	int prog_array = prog_array_find(bpffs, number);

	if (prog_array >= 0)
		return prog_array;
	if (prog_array != -ENOENT) {
		bpffs_refused(bpffs, prog_array, "open a program array in", error);
		return -1;
	}
	prog_array = create(error);

	struct error failure;

	if (prog_array < 0 || bpffs_pin(bpffs, pin_name(number), prog_array, &failure))
		return prog_array;
	close(prog_array);
	/* Another process may have pinned its own array in the meantime. */
	prog_array = prog_array_find(bpffs, number);
	if (prog_array >= 0)
		return prog_array;
	*error = failure;
	return -1;
}
