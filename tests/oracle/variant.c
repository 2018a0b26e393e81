/* Linked into a copy of pktql with `ld --wrap`, this makes it count frames in a way that it otherwise takes only for
 * some columns, or on older kernels. PKTQL_TEST_VARIANT names the way:
 *
 *	parser	no scan takes the fast path
 *	mixed	only a scan that has a single total does
 *	old	the program does not read the kernel's own structs */
#include <stdlib.h>
#include <string.h>

#include "cql/emit/program.h"
#include "cql/plan/scan/fast_path.h"

__typeof__(fast_path_serves) __real_fast_path_serves, __wrap_fast_path_serves;
__typeof__(program_emit) __real_program_emit, __wrap_program_emit;

static bool is_variant(const char *name)
{
	const char *variant = getenv("PKTQL_TEST_VARIANT");

	return variant && !strcmp(variant, name);
}

bool __wrap_fast_path_serves(const struct assumption *plain, const struct scan_spec *scan_spec)
{
	if (is_variant("parser") || (is_variant("mixed") && scan_spec->total_count > 1))
		return false;
	return __real_fast_path_serves(plain, scan_spec);
}

bool __wrap_program_emit(struct arena *arena, const struct program_spec *spec, struct program *program,
			 struct error *error)
{
	struct program_spec variant = *spec;

	if (is_variant("old"))
		variant.kernel_structs = (struct kernel_structs){ 0 };
	return __real_program_emit(arena, &variant, program, error);
}
