/* An event source for work that is done in slices: while it is enabled it is always ready, and takes turns with the
 * others. A defer source would not, as sd-event serves the source that has been pending longest, and that one stays so.
 */
#pragma once

#include <systemd/sd-event.h>

/* As sd_event_add_io, with a descriptor of its own. It is disabled at first. */
int worker_add(sd_event *event, sd_event_source **source, sd_event_io_handler_t work, void *userdata);
