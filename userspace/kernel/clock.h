/* Time as the kernel programs see it: the boot clock, which never steps, plus an offset to the epoch. All in ns. */
#pragma once

#include <stdint.h>

int64_t clock_boot(void);
int64_t clock_real(void);
/* The CPU time that this thread has used. */
int64_t clock_thread_cpu(void);
/* The real-time clock minus the boot clock. NTP slews both alike, so this changes only when the time is stepped. */
int64_t clock_epoch(void);
