/* What watch_list.c, which tracks the host, shares with watch_requests.c, which handles the operator's requests. */
#pragma once

#include "userspace/kernel/attach/watch_list.h"

struct watch_list {
	struct attach_context context;
	struct attachment_file file;
	struct iface_history *history;
	struct ifaces all; /* as of the last update */
	int events;        /* or -1, for the loader */
	bool updated;      /* by this process, at least once */
	bool overdue;      /* an update is needed, and has not been made */
	bool miscounting;  /* the cause persists, so the summary's `miscounted` stays set after it is acknowledged */
	/* Boot times: see watch_list_rested_at; when mirrors were last told to discard. */
	int64_t rested_at, renewed_at;
	struct watch_summary summary;
	struct iface_statuses statuses;
};

#define EACH_ATTACHMENT(attachment, list)                                                                              \
	for (struct attachment *attachment = (list)->file.items;                                                       \
	     (list)->file.count && attachment < (list)->file.items + (list)->file.count; attachment++)

/* Loads what the stubs and the device probe need, unless that has been done. */
bool watch_list_prepare(struct watch_list *list, struct error *error);
/* With the lock held: makes the attachments match the interfaces that exist, and saves them. */
bool watch_list_reconcile(struct watch_list *list, bool quiet, struct error *error);
/* Rebuilds the summary and the statuses. */
bool watch_list_summarize(struct watch_list *list, const struct ifaces *all, struct error *error);
/* Stores the kernel's current count of interface arrivals and departures in each attachment. */
void watch_list_note_link_changes(struct watch_list *list);
