/* Builds one BPF function from instructions and symbolic labels. */
#pragma once

#include <linux/bpf.h>

#include "cql/plan/compiler.h"

enum reg { R0, R1, R2, R3, R4, R5, R6, R7, R8, R9, FP };

/* Instructions refer to a map by its index in the fd_array that the program is loaded with. */
enum { MAP_CONTROL, MAP_RING, MAP_FIRST_COUNTER, MAP_LIMIT = 64 };

struct code {
	const char *name;
	struct bpf_insn *insns;
	const char **callees; /* for each instruction, the routine that it calls, or NULL */
	size_t count;
};

struct label {
	size_t number; /* from 1 */
};

struct assembler {
	struct compiler *compiler;
	/* Instructions emitted while this is set go at the end of the function, so that the usual case runs without
	 * jumps. */
	bool cold;
	struct {
		struct line *lines;
		size_t count;
	} sections[2];
	size_t label_count;
};

struct label asm_label(struct assembler *as);
void asm_place(struct assembler *as, struct label label);

/* `op` is BPF_ADD, BPF_MOV and so on. These two work on 64 bits, and sign-extend an immediate. */
void asm_alu(struct assembler *as, int op, enum reg to, enum reg from);
void asm_alu_imm(struct assembler *as, int op, enum reg to, int32_t imm);
/* Works on the low 32 bits, and clears the high 32. */
void asm_alu32_imm(struct assembler *as, int op, enum reg to, uint32_t imm);
/* Multiplies `reg` by a constant, with a shift if it can. */
void asm_scale(struct assembler *as, enum reg reg, size_t factor);
void asm_constant(struct assembler *as, enum reg to, int64_t value);
/* `order` is BPF_TO_BE or BPF_TO_LE. */
void asm_convert(struct assembler *as, int order, enum reg reg, size_t width);
void asm_map_value(struct assembler *as, enum reg to, int map, size_t offset);
void asm_load(struct assembler *as, size_t width, enum reg to, enum reg base, int offset);
void asm_store(struct assembler *as, size_t width, enum reg base, int offset, enum reg from);

/* `test` is BPF_JEQ, BPF_JGT and so on. */
void asm_jump(struct assembler *as, int test, enum reg a, enum reg b, struct label target);
void asm_jump_imm(struct assembler *as, int test, enum reg a, int32_t imm, struct label target);
void asm_jump32_imm(struct assembler *as, int test, enum reg a, uint32_t imm, struct label target);
void asm_goto(struct assembler *as, struct label target);
void asm_helper(struct assembler *as, enum bpf_func_id helper);
/* Calls a function of the kernel, by its BTF id. */
void asm_kernel_call(struct assembler *as, uint32_t function);
void asm_call(struct assembler *as, const char *routine);
void asm_return(struct assembler *as, int32_t value);

/* Removes unreachable instructions, which the verifier would refuse, and resolves the labels. */
struct code asm_finish(struct assembler *as, const char *name);

/* Abandons compilation, for a program that exceeds BPF's registers or jump distances. */
__attribute__((noreturn)) void asm_too_large(struct assembler *as);

#define MEMBER_SIZE(type, member) sizeof(((type *)0)->member)
#define asm_load_member(as, to, base, type, member)                                                                    \
	asm_load(as, MEMBER_SIZE(type, member), to, base, offsetof(type, member))
