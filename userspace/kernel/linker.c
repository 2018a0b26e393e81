#include "userspace/kernel/linker.h"

#include <bpf/bpf.h>
#include <bpf/btf.h>
#include <errno.h>
#include <gelf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "bpf/stubs.h"
#include "userspace/system/work_queue.h"

__asm__(".pushsection .rodata\n"
	".balign 16\n"
	"routines_start: .incbin \"" ROUTINES_OBJECT "\"\n"
	"routines_end:\n"
	".popsection");
extern const char routines_start[] __attribute__((visibility("hidden")));
extern const char routines_end[] __attribute__((visibility("hidden")));

#define LICENCE "Dual MIT/GPL"

enum { FUNCTION_LIMIT = 48, LOG_SIZE = 1 << 20 };

struct linker {
	char *image;
	Elf *elf;
	struct btf *btf;
	const char **callees; /* for each instruction of .text, the function that it calls, or NULL */
	struct code routines[FUNCTION_LIMIT];
	size_t routine_count;
};

struct section {
	Elf_Data *data;
	GElf_Shdr header;
};

static struct section find_section(Elf *elf, const char *name)
{
	struct section section = { 0 };
	size_t names = 0;

	elf_getshdrstrndx(elf, &names);
	for (Elf_Scn *at = elf_nextscn(elf, NULL); at && !section.data; at = elf_nextscn(elf, at))
		if (gelf_getshdr(at, &section.header) && !strcmp(elf_strptr(elf, names, section.header.sh_name), name))
			section.data = elf_getdata(at, NULL);
	return section;
}

static void relocate_map(struct bpf_insn *insn, const char *name)
{
	/* This one needs the address of its value, and the others need the map. */
	bool state = !strcmp(name, "pktql_state");

	insn->src_reg = state ? BPF_PSEUDO_MAP_IDX_VALUE : BPF_PSEUDO_MAP_IDX;
	insn->imm = state ? STUB_MAP_STATE : !strcmp(name, "pktql_gate") ? STUB_MAP_PROG_ARRAY : MAP_RING;
}

/* Splits the object's .text into functions. Each of its relocations is either a call or a reference to a map. */
static bool read_routines(struct linker *linker)
{
	struct section text = find_section(linker->elf, ".text"), symbols = find_section(linker->elf, ".symtab"),
		       relocations = find_section(linker->elf, ".rel.text"), types = find_section(linker->elf, ".BTF");
	GElf_Sym symbol;
	GElf_Rel relocation;

	if (!text.data || !symbols.data || !relocations.data || !types.data)
		return false;

	struct bpf_insn *insns = text.data->d_buf;

	linker->btf = btf__new(types.data->d_buf, (__u32)types.data->d_size);
	linker->callees = calloc(text.data->d_size / sizeof *insns, sizeof *linker->callees);
	if (!linker->btf || !linker->callees)
		return false;
	for (int i = 0; gelf_getrel(relocations.data, i, &relocation); i++) {
		size_t place = relocation.r_offset / sizeof *insns;

		if (!gelf_getsym(symbols.data, (int)GELF_R_SYM(relocation.r_info), &symbol))
			return false;

		const char *name = elf_strptr(linker->elf, symbols.header.sh_link, symbol.st_name);

		if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC)
			linker->callees[place] = name;
		else
			relocate_map(&insns[place], name);
	}
	for (int i = 0; gelf_getsym(symbols.data, i, &symbol) && linker->routine_count < FUNCTION_LIMIT; i++) {
		size_t first = symbol.st_value / sizeof *insns;

		if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC)
			linker->routines[linker->routine_count++] =
				(struct code){ .name = elf_strptr(linker->elf, symbols.header.sh_link, symbol.st_name),
					       .insns = insns + first,
					       .callees = linker->callees + first,
					       .count = symbol.st_size / sizeof *insns };
	}
	return true;
}

struct linker *linker_open(struct error *error)
{
	size_t size = (uintptr_t)routines_end - (uintptr_t)routines_start;
	struct linker *linker = calloc(1, sizeof *linker);

	elf_version(EV_CURRENT);
	if (linker)
		linker->image = malloc(size);
	if (linker && linker->image)
		linker->elf = elf_memory(memcpy(linker->image, routines_start, size), size);
	if (linker && linker->elf && read_routines(linker))
		return linker;
	error_system(error, errno, "cannot read the built-in BPF routines");
	linker_close(linker);
	return NULL;
}

void linker_close(struct linker *linker)
{
	if (!linker)
		return;
	btf__free(linker->btf);
	elf_end(linker->elf);
	free(linker->callees);
	free(linker->image);
	free(linker);
}

/* A program being linked: the functions that its entry can reach, end to end. The verifier refuses unreachable ones. */
struct image {
	const struct code *functions[FUNCTION_LIMIT];
	struct bpf_func_info infos[FUNCTION_LIMIT];
	size_t count, length;
	struct bpf_insn *insns;
};

static const struct code *find_code(const struct code *codes, size_t count, const char *name)
{
	for (size_t i = 0; i < count; i++)
		if (!strcmp(codes[i].name, name))
			return &codes[i];
	return NULL;
}

/* Adds a function to the image unless it is there, and returns its offset. A generated function replaces the routine of
 * the same name. */
static size_t place_function(struct image *image, const struct linker *linker, const struct program *program,
			     const char *name)
{
	const struct code *code = program ? find_code(program->functions, LENGTH(program->functions), name) : NULL;

	if (!code)
		code = find_code(linker->routines, linker->routine_count, name);
	for (size_t i = 0; i < image->count; i++)
		if (image->functions[i] == code)
			return image->infos[i].insn_off;
	image->functions[image->count] = code;
	image->infos[image->count++] =
		(struct bpf_func_info){ .insn_off = (__u32)image->length,
					.type_id = (__u32)btf__find_by_name_kind(linker->btf, name, BTF_KIND_FUNC) };
	image->length += code->count;
	return image->length - code->count;
}

/* If `program` is NULL, `entry` names a routine. The instructions of `prefix` run before the entry's own. */
static bool link_image(struct image *image, const struct linker *linker, const struct program *program,
		       const char *entry, struct code prefix)
{
	size_t most = prefix.count + (program ? program->functions[0].count + program->functions[1].count : 0);

	for (size_t i = 0; i < linker->routine_count; i++)
		most += linker->routines[i].count;
	image->insns = most ? calloc(most, sizeof *image->insns) : NULL;
	if (!image->insns)
		return false;
	for (; image->length < prefix.count; image->length++)
		image->insns[image->length] = prefix.insns[image->length];
	place_function(image, linker, program, entry);
	for (size_t function = 0; function < image->count; function++) {
		const struct code *code = image->functions[function];

		for (size_t i = 0, at = image->infos[function].insn_off; i < code->count; i++, at++) {
			image->insns[at] = code->insns[i];
			if (code->callees[i])
				image->insns[at].imm =
					(int32_t)(place_function(image, linker, program, code->callees[i]) - at - 1);
		}
	}
	image->infos[0].insn_off = 0;
	return true;
}

static int load(const char *name, const struct program_type *type, const struct bpf_insn *insns, size_t length,
		struct bpf_prog_load_opts *options)
{
	options->prog_flags = type->load_flags;
	options->expected_attach_type = type->attach_type;
	return bpf_prog_load(type->kernel_type, name, LICENCE, insns, length, options);
}

static int refuse(int code, const char *log, struct error *error)
{
	/* ENOSPC only means that the verifier's log outgrew its buffer. Before Linux 6.4 the cause is then lost. */
	if (code == ENOSPC) {
		error_set(error, ERROR_RUNTIME, "the kernel's verifier refuses the BPF program");
		return -code;
	}
	error_system(error, code, "the kernel refuses the BPF program");
	if (code == EPERM)
		error->kind = ERROR_UNAVAILABLE;

	/* The verifier's last line is its statistics, and the one before gives the cause. */
	const char *end = log + strlen(log), *cause = end;

	for (int line = 0; line < 2 && cause > log; line++)
		for (end = --cause; cause > log && cause[-1] != '\n';)
			cause--;
	if (end > cause)
		snprintf(error->message + strlen(error->message), sizeof error->message - strlen(error->message),
			 " (%.*s)", (int)(end - cause), cause);
	return -code;
}

struct linked_program {
	const char *name;
	const struct program_type *type;
	struct image image;
	char *log;
	int loaded; /* its descriptor, or a negative errno */
};

void linked_program_free(struct linked_program *linked)
{
	if (!linked)
		return;
	free(linked->image.insns);
	free(linked->log);
	free(linked);
}

static struct linked_program *link_program(const struct linker *linker, const struct program *program,
					   const char *entry, struct code prefix, struct error *error)
{
	struct linked_program *linked = calloc(1, sizeof *linked);

	if (linked)
		linked->log = calloc(1, LOG_SIZE);
	if (linked && linked->log && link_image(&linked->image, linker, program, entry, prefix))
		return linked;
	linked_program_free(linked);
	refuse(ENOMEM, "", error);
	return NULL;
}

struct linked_program *linker_link(const struct linker *linker, const struct program *program,
				   const struct program_type *type, struct error *error)
{
	struct linked_program *linked = link_program(linker, program, type->entry, (struct code){ 0 }, error);

	if (linked) {
		linked->name = type->entry;
		linked->type = type;
	}
	return linked;
}

struct load_tasks {
	int btf;
	const int *maps;
	struct linked_program *slots[THREAD_LIMIT * SLOTS_PER_THREAD];
};

static void load_linked(void *context, size_t slot, size_t thread)
{
	const struct load_tasks *tasks = context;
	struct linked_program *linked = tasks->slots[slot];
	const struct image *image = &linked->image;

	/* With a buffer and no level, libbpf asks for the log only after a failure. */
	LIBBPF_OPTS(bpf_prog_load_opts, options, .prog_btf_fd = (__u32)tasks->btf, .fd_array = tasks->maps,
		    .func_info = image->infos, .func_info_cnt = (__u32)image->count,
		    .func_info_rec_size = sizeof *image->infos, .log_buf = linked->log, .log_size = LOG_SIZE);

	(void)thread;
	linked->loaded = load(linked->name, linked->type, image->insns, image->length, &options);
}

static bool load_on_threads(struct load_tasks *tasks, struct linked_program *const *programs, size_t count,
			    struct error *error)
{
	struct work_queue *queue =
		work_queue_open(&(struct work_queue_options){ .threads = MIN(count, threads_default()),
							      .starts_at_once = true,
							      .run = load_linked,
							      .context = tasks },
				error);

	if (!queue)
		return false;
	for (size_t next = 0; next < count || work_queue_length(queue);) {
		if (next == count || work_queue_is_full(queue)) {
			work_queue_collect(queue);
			continue;
		}
		tasks->slots[work_queue_free_slot(queue)] = programs[next++];
		work_queue_submit(queue);
	}
	work_queue_close(queue);
	return true;
}

int linker_load(struct linker *linker, struct linked_program *const *programs, size_t count, const int *maps,
		int *descriptors, struct error *error)
{
	int code = btf__fd(linker->btf) < 0 ? btf__load_into_kernel(linker->btf) : 0;

	if (code)
		return refuse(-code, "", error);
	if (count &&
	    !load_on_threads(&(struct load_tasks){ .btf = btf__fd(linker->btf), .maps = maps }, programs, count, error))
		return -ENOMEM;
	for (size_t i = 0; !code && i < count; i++)
		if (programs[i]->loaded < 0)
			code = refuse(-programs[i]->loaded, programs[i]->log, error);
	for (size_t i = 0; i < count; i++) {
		if (!code)
			descriptors[i] = programs[i]->loaded;
		else if (programs[i]->loaded >= 0)
			close(programs[i]->loaded);
	}
	return code;
}

int linker_load_routine(struct linker *linker, const char *routine, struct code prefix, const char *name,
			const struct program_type *type, const int *maps, struct error *error)
{
	struct linked_program *linked = link_program(linker, NULL, routine, prefix, error);
	int descriptor = -1;

	if (!linked)
		return -ENOMEM;
	linked->name = name;
	linked->type = type;

	int code = linker_load(linker, &linked, 1, maps, &descriptor, error);

	linked_program_free(linked);
	return code ? code : descriptor;
}

int linker_load_plain_stub(int prog_array, const char *name, const struct program_type *type, struct error *error)
{
	const struct bpf_insn insns[] = {
		{ .code = BPF_LD | BPF_DW | BPF_IMM, .dst_reg = R2, .src_reg = BPF_PSEUDO_MAP_FD, .imm = prog_array },
		{ 0 },
		{ .code = BPF_ALU64 | BPF_MOV, .dst_reg = R3, .imm = 0 },
		{ .code = BPF_JMP | BPF_CALL, .imm = BPF_FUNC_tail_call },
		{ .code = BPF_ALU64 | BPF_MOV, .dst_reg = R0, .imm = type->pass },
		{ .code = BPF_JMP | BPF_EXIT },
	};
	LIBBPF_OPTS(bpf_prog_load_opts, options);
	int loaded = load(name, type, insns, LENGTH(insns), &options);

	return loaded < 0 ? refuse(-loaded, "", error) : loaded;
}
