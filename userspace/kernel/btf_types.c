#include "userspace/kernel/btf_types.h"

#include <endian.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* The type and offset of a member, at any depth within a struct. */
struct member {
	int type; /* with no typedef or qualifier; negative if it was not found */
	size_t bit_offset;
};

struct btf *btf_types_open(void)
{
	return btf__parse_raw("/sys/kernel/btf/vmlinux");
}

static struct member find_struct(const struct btf *btf, const char *name)
{
	return (struct member){ .type = btf ? btf__find_by_name_kind(btf, name, BTF_KIND_STRUCT) : -1 };
}

/* Looks in anonymous structs and unions too. */
static struct member find_member(const struct btf *btf, struct member outer, const char *name, size_t length)
{
	const struct btf_type *type = btf__type_by_id(btf, (__u32)outer.type);

	for (__u32 i = 0; type && btf_is_composite(type) && i < btf_vlen(type); i++) {
		const char *its_name = btf__name_by_offset(btf, btf_members(type)[i].name_off);
		struct member inner = { .type = btf__resolve_type(btf, btf_members(type)[i].type),
					.bit_offset = outer.bit_offset + btf_member_bit_offset(type, i) };

		if (!*its_name)
			inner = find_member(btf, inner, name, length);
		if (inner.type >= 0 && (!*its_name || (strlen(its_name) == length && !strncmp(its_name, name, length))))
			return inner;
	}
	return (struct member){ .type = -1 };
}

static struct member find_element(const struct btf *btf, struct member array, size_t index)
{
	const struct btf_type *type = btf__type_by_id(btf, (__u32)array.type);

	if (!type || !btf_is_array(type) || index >= btf_array(type)->nelems)
		return (struct member){ .type = -1 };
	return (struct member){ .type = btf__resolve_type(btf, btf_array(type)->type),
				.bit_offset = array.bit_offset +
					      8 * index * (size_t)btf__resolve_size(btf, btf_array(type)->type) };
}

static struct member follow_pointer(const struct btf *btf, struct member pointer)
{
	const struct btf_type *type = btf__type_by_id(btf, (__u32)pointer.type);

	return (struct member){ .type = type && btf_is_ptr(type) ? btf__resolve_type(btf, type->type) : -1 };
}

struct kernel_path btf_types_path(const struct btf *btf, const char *structure, const char *member)
{
	struct kernel_path path = { 0 };

	for (struct member at = find_struct(btf, structure); at.type >= 0 && path.steps < PATH_STEP_LIMIT;) {
		size_t length = strcspn(member, ".-[");
		char *end;

		at = find_member(btf, at, member, length);
		member += length;
		if (*member == '[') {
			at = find_element(btf, at, strtoul(member + 1, &end, 10));
			member = end + 1;
		}
		if (*member == '.') {
			member++;
			continue;
		}
		if (at.type < 0 || at.bit_offset / 8 > UINT16_MAX)
			break;
		path.offsets[path.steps++] = (__u16)(at.bit_offset / 8);
		if (!*member)
			return path;
		at = follow_pointer(btf, at);
		member += strlen("->");
	}
	return (struct kernel_path){ 0 };
}

struct kernel_bit btf_types_bit(const struct btf *btf, const char *structure, const char *member)
{
	struct member at = find_struct(btf, structure);

	if (at.type >= 0)
		at = find_member(btf, at, member, strlen(member));
	if (at.type < 0)
		return (struct kernel_bit){ 0 };
	return (struct kernel_bit){ .offset = (__u16)(at.bit_offset / 8),
				    .mask = BYTE_ORDER == LITTLE_ENDIAN ? 1 << at.bit_offset % 8
									: 0x80 >> at.bit_offset % 8 };
}

struct kernel_bit btf_types_flag(const struct btf *btf, const char *structure, const char *member, int flag)
{
	struct member at = find_struct(btf, structure);

	if (at.type >= 0)
		at = find_member(btf, at, member, strlen(member));
	if (at.type < 0 || flag <= 0)
		return (struct kernel_bit){ 0 };

	size_t byte = (size_t)__builtin_ctz((unsigned)flag) / 8;
	size_t place = BYTE_ORDER == LITTLE_ENDIAN ? byte : (size_t)btf__resolve_size(btf, (__u32)at.type) - 1 - byte;

	return (struct kernel_bit){
		.offset = (__u16)(at.bit_offset / 8 + place),
		.mask = (__u8)(flag >> 8 * byte),
	};
}

int btf_types_constant(const struct btf *btf, const char *enumeration, const char *name)
{
	int id = btf ? btf__find_by_name_kind(btf, enumeration, BTF_KIND_ENUM) : -1;
	const struct btf_type *type = id < 0 ? NULL : btf__type_by_id(btf, (__u32)id);

	for (__u32 i = 0; type && i < btf_vlen(type); i++)
		if (!strcmp(btf__name_by_offset(btf, btf_enum(type)[i].name_off), name))
			return btf_enum(type)[i].val;
	return -1;
}
