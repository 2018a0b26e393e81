/* What watch_list.c, which follows the host, shares with watch_orders.c, which takes the operator's orders. */
#pragma once

#include "userspace/kernel/attach/watch_list.h"

struct watch_list {
	struct attach_context context;
	struct attachment_file file;
	struct iface_history *history;
	struct ifaces all;             /* as of the last update */
	int events;                    /* or -1, for the loader */
	bool updated;                  /* by this process, at least once */
	bool overdue;                  /* an update is needed, and has not been made */
	bool miscounting;              /* the summary's `miscounted` will still hold when it has been acknowledged */
	int64_t rested_at, renewed_at; /* on the boot clock; the second is when mirrors were last told to discard */
	struct watch_summary summary;
	struct iface_statuses statuses;
};

#define EACH_ATTACHMENT(attachment, list)                                                                              \
	for (struct attachment *attachment = (list)->file.items;                                                       \
	     (list)->file.count && attachment < (list)->file.items + (list)->file.count; attachment++)

/* Loads what hooks and the device probe need, the first time. */
bool watch_list_prepare(struct watch_list *list, struct error *error);
/* With the lock: brings the attachments into line with the interfaces, and saves them. */
bool watch_list_reconcile(struct watch_list *list, bool quiet, struct error *error);
/* Makes the summary and the statuses anew. */
bool watch_list_take_stock(struct watch_list *list, const struct ifaces *all, struct error *error);
/* Notes in each attachment how often interfaces have come and gone. */
void watch_list_note_link_changes(struct watch_list *list);
