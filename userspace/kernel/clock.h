/* Time as the kernel programs have it: the boot clock, which never steps, plus an offset to the epoch. All in ns. */
#pragma once

#include <stdint.h>

int64_t clock_boot(void);
int64_t clock_real(void);
/* The real clock less the boot clock. Slewing moves both, so only a step changes it. */
int64_t clock_epoch(void);
