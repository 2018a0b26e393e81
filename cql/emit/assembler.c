#include "cql/emit/assembler.h"

#include <string.h>

struct line {
	struct bpf_insn insn;
	size_t label; /* a jump's target or, if `mark` is set, the label that is placed here */
	bool mark;    /* the line only places a label, and has no instruction */
	bool reached;
	const char *callee;
};

static void add(struct assembler *as, struct line line)
{
	arena_append(as->compiler->arena, as->sections[as->cold].lines, as->sections[as->cold].count, line);
}

static struct bpf_insn insn_of(int code, enum reg to, int from, int offset, int32_t imm)
{
	return (struct bpf_insn){
		.code = (uint8_t)code, .dst_reg = to, .src_reg = (uint8_t)from, .off = (int16_t)offset, .imm = imm
	};
}

static void add_insn(struct assembler *as, int code, enum reg to, int from, int offset, int32_t imm)
{
	add(as, (struct line){ .insn = insn_of(code, to, from, offset, imm) });
}

static void add_wide(struct assembler *as, enum reg to, int kind, uint32_t low, uint32_t high)
{
	add_insn(as, BPF_LD | BPF_DW | BPF_IMM, to, kind, 0, (int32_t)low);
	add_insn(as, 0, R0, 0, 0, (int32_t)high);
}

struct label asm_label(struct assembler *as)
{
	return (struct label){ .number = ++as->label_count };
}

void asm_place(struct assembler *as, struct label label)
{
	add(as, (struct line){ .label = label.number, .mark = true });
}

void asm_alu(struct assembler *as, int op, enum reg to, enum reg from)
{
	add_insn(as, BPF_ALU64 | op | BPF_X, to, from, 0, 0);
}

void asm_alu_imm(struct assembler *as, int op, enum reg to, int32_t imm)
{
	add_insn(as, BPF_ALU64 | op, to, 0, 0, imm);
}

void asm_alu32_imm(struct assembler *as, int op, enum reg to, uint32_t imm)
{
	add_insn(as, BPF_ALU | op, to, 0, 0, (int32_t)imm);
}

void asm_scale(struct assembler *as, enum reg reg, size_t factor)
{
	if (factor & (factor - 1))
		asm_alu_imm(as, BPF_MUL, reg, (int32_t)factor);
	else
		asm_alu_imm(as, BPF_LSH, reg, __builtin_ctzl(factor));
}

void asm_constant(struct assembler *as, enum reg to, int64_t value)
{
	if (value == (int32_t)value)
		asm_alu_imm(as, BPF_MOV, to, (int32_t)value);
	else
		add_wide(as, to, 0, (uint32_t)value, (uint32_t)((uint64_t)value >> 32));
}

void asm_convert(struct assembler *as, int order, enum reg reg, size_t width)
{
	add_insn(as, BPF_ALU | BPF_END | order, reg, 0, 0, (int32_t)(8 * width));
}

void asm_map_value(struct assembler *as, enum reg to, int map, size_t offset)
{
	add_wide(as, to, BPF_PSEUDO_MAP_IDX_VALUE, (uint32_t)map, (uint32_t)offset);
}

static int size_code(size_t width)
{
	return width == 8 ? BPF_DW : width == 4 ? BPF_W : width == 2 ? BPF_H : BPF_B;
}

void asm_load(struct assembler *as, size_t width, enum reg to, enum reg base, int offset)
{
	add_insn(as, BPF_LDX | BPF_MEM | size_code(width), to, base, offset, 0);
}

void asm_store(struct assembler *as, size_t width, enum reg base, int offset, enum reg from)
{
	add_insn(as, BPF_STX | BPF_MEM | size_code(width), base, from, offset, 0);
}

void asm_jump(struct assembler *as, int test, enum reg a, enum reg b, struct label target)
{
	add(as, (struct line){ .insn = insn_of(BPF_JMP | test | BPF_X, a, b, 0, 0), .label = target.number });
}

void asm_jump_imm(struct assembler *as, int test, enum reg a, int32_t imm, struct label target)
{
	add(as, (struct line){ .insn = insn_of(BPF_JMP | test, a, 0, 0, imm), .label = target.number });
}

void asm_jump32_imm(struct assembler *as, int test, enum reg a, uint32_t imm, struct label target)
{
	add(as, (struct line){ .insn = insn_of(BPF_JMP32 | test, a, 0, 0, (int32_t)imm), .label = target.number });
}

void asm_goto(struct assembler *as, struct label target)
{
	asm_jump_imm(as, BPF_JA, R0, 0, target);
}

void asm_helper(struct assembler *as, enum bpf_func_id helper)
{
	add_insn(as, BPF_JMP | BPF_CALL, R0, 0, 0, helper);
}

void asm_kernel_call(struct assembler *as, uint32_t function)
{
	add_insn(as, BPF_JMP | BPF_CALL, R0, BPF_PSEUDO_KFUNC_CALL, 0, (int32_t)function);
}

void asm_call(struct assembler *as, const char *routine)
{
	add(as, (struct line){ .insn = insn_of(BPF_JMP | BPF_CALL, R0, BPF_PSEUDO_CALL, 0, 0), .callee = routine });
}

void asm_return(struct assembler *as, int32_t value)
{
	asm_alu_imm(as, BPF_MOV, R0, value);
	add_insn(as, BPF_JMP | BPF_EXIT, R0, 0, 0, 0);
}

void asm_too_large(struct assembler *as)
{
	error_set(as->compiler->error, ERROR_RUNTIME, "the generated program is too large for BPF");
	compiler_abandon(as->compiler);
}

static bool falls_through(const struct line *line)
{
	return line->mark || (line->insn.code != (BPF_JMP | BPF_JA) && line->insn.code != (BPF_JMP | BPF_EXIT));
}

/* Marks the lines that can be reached from the first. `marks` gives the line of each label. */
static void find_reached(struct arena *arena, struct line *lines, size_t count, const size_t *marks)
{
	size_t *pending = arena_new(arena, size_t, count + 1), pending_count = 1;

	while (pending_count) {
		for (size_t i = pending[--pending_count]; i < count && !lines[i].reached; i++) {
			lines[i].reached = true;
			if (lines[i].label && !lines[i].mark)
				pending[pending_count++] = marks[lines[i].label];
			if (!falls_through(&lines[i]))
				break;
		}
	}
}

struct code asm_finish(struct assembler *as, const char *name)
{
	struct arena *arena = as->compiler->arena;

	as->cold = false;
	for (size_t i = 0; i < as->sections[true].count; i++)
		add(as, as->sections[true].lines[i]);

	struct line *lines = as->sections[false].lines;
	size_t count = as->sections[false].count, *places = arena_new(arena, size_t, as->label_count + 1), place = 0;
	struct code code = { .name = name,
			     .insns = arena_new(arena, struct bpf_insn, count),
			     .callees = arena_new(arena, const char *, count),
			     .count = 0 };

	for (size_t i = 0; i < count; i++)
		if (lines[i].mark)
			places[lines[i].label] = i;
	find_reached(arena, lines, count, places);
	for (size_t i = 0; i < count; i++) {
		if (lines[i].mark)
			places[lines[i].label] = place;
		else
			place += lines[i].reached;
	}
	for (const struct line *line = lines; line < lines + count; line++) {
		ptrdiff_t distance = line->label ? (ptrdiff_t)(places[line->label] - code.count - 1) : line->insn.off;

		if (line->mark || !line->reached)
			continue;
		if (distance != (int16_t)distance)
			asm_too_large(as);
		code.callees[code.count] = line->callee;
		code.insns[code.count] = line->insn;
		code.insns[code.count++].off = (int16_t)distance;
	}
	return code;
}
