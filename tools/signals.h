/* SIGINT and SIGTERM, which ask a command to stop. A later one kills it, for when the output is blocked and what is
 * pending cannot be printed. */
#pragma once

#include <signal.h>

struct session;

/* From now on they set the flag that it returns. */
const volatile sig_atomic_t *signals_catch(void);
/* From now on they also stop this session. Give NULL before it is closed. */
void signals_stop_session(struct session *session);
