#include "userspace/output/disassembly.h"

#include <inttypes.h>

/* Both are indexed by the opcode's high four bits. */
static const char *const operators[16] = { "+=", "-=", "*=", "/=", "|=", "&=", "<<=", ">>=", "", "%=", "^=", "=" };
static const char *const tests[16] = { "", "==", ">", ">=", "&", "!=", "s>", "s>=", "", "", "<", "<=", "s<", "s<=" };

static int bits_of(const struct bpf_insn *insn)
{
	int size = BPF_SIZE(insn->code);

	return size == BPF_DW ? 64 : size == BPF_W ? 32 : size == BPF_H ? 16 : 8;
}

static void write_operation(FILE *file, const struct bpf_insn *insn, const char *symbol)
{
	char width = BPF_CLASS(insn->code) == BPF_ALU || BPF_CLASS(insn->code) == BPF_JMP32 ? 'w' : 'r';

	fprintf(file, "%c%d %s ", width, insn->dst_reg, symbol);
	if (BPF_SRC(insn->code) == BPF_X)
		fprintf(file, "%c%d", width, insn->src_reg);
	else
		fprintf(file, "%d", insn->imm);
}

static const char *helper_name(int helper)
{
	return helper == BPF_FUNC_jiffies64              ? "bpf_jiffies64"
	       : helper == BPF_FUNC_ktime_get_boot_ns    ? "bpf_ktime_get_boot_ns"
	       : helper == BPF_FUNC_get_smp_processor_id ? "bpf_get_smp_processor_id"
	       : helper == BPF_FUNC_check_mtu            ? "bpf_check_mtu"
	       : helper == BPF_FUNC_xdp_get_buff_len     ? "bpf_xdp_get_buff_len"
							 : "a helper";
}

static void write_jump(FILE *file, const struct code *code, size_t place)
{
	const struct bpf_insn *insn = &code->insns[place];

	if (BPF_OP(insn->code) == BPF_EXIT) {
		fputs("exit", file);
	} else if (BPF_OP(insn->code) == BPF_CALL) {
		fprintf(file, "call %s", code->callees[place] ? code->callees[place] : helper_name(insn->imm));
	} else {
		if (BPF_OP(insn->code) != BPF_JA) {
			fputs("if ", file);
			write_operation(file, insn, tests[insn->code >> 4]);
			fputc(' ', file);
		}
		fprintf(file, "goto %td", (ptrdiff_t)place + 1 + insn->off);
	}
}

static void write_wide(FILE *file, const struct bpf_insn *insn)
{
	fprintf(file, "r%d = ", insn->dst_reg);
	if (!insn->src_reg)
		fprintf(file, "%#" PRIx64, (uint64_t)(uint32_t)insn[1].imm << 32 | (uint32_t)insn->imm);
	else if (insn->imm == MAP_CONTROL)
		fprintf(file, "&control + %d", insn[1].imm);
	else
		fprintf(file, "&tables%d + %d", insn->imm - MAP_FIRST_COUNTER + 1, insn[1].imm);
}

void disassembly_write(FILE *file, const struct code *code)
{
	fprintf(file, "%s:\n", code->name);
	for (size_t place = 0; place < code->count; place++) {
		const struct bpf_insn *insn = &code->insns[place];
		int class = BPF_CLASS(insn->code);

		fprintf(file, "%6zu: ", place);
		if (class == BPF_LD) {
			write_wide(file, insn);
			place++;
		} else if (class == BPF_LDX) {
			fprintf(file, "r%d = *(u%d *)(r%d %+d)", insn->dst_reg, bits_of(insn), insn->src_reg,
				insn->off);
		} else if (class == BPF_STX) {
			fprintf(file, "*(u%d *)(r%d %+d) = r%d", bits_of(insn), insn->dst_reg, insn->off,
				insn->src_reg);
		} else if (class == BPF_JMP || class == BPF_JMP32) {
			write_jump(file, code, place);
		} else if (BPF_OP(insn->code) == BPF_END) {
			fprintf(file, "r%d = %s%d r%d", insn->dst_reg, BPF_SRC(insn->code) == BPF_TO_BE ? "be" : "le",
				insn->imm, insn->dst_reg);
		} else {
			write_operation(file, insn, operators[insn->code >> 4]);
		}
		fputc('\n', file);
	}
}
