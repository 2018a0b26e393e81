/* Random numbers from the kernel, for seeds and identifiers that nobody outside may guess. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <unistd.h>

/* getentropy() fails only where a seccomp filter forbids it. Going on with a guessable seed would not be safe. */
static inline uint64_t random_u64(void)
{
	uint64_t bits;

	if (getentropy(&bits, sizeof bits))
		abort();
	return bits;
}
