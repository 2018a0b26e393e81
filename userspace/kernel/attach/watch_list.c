/* Keeps a watch list up to date as the host changes, and summarises what its hooks mean for the answers. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "userspace/kernel/attach/link_events.h"
#include "userspace/kernel/attach/watch_list_internal.h"
#include "userspace/kernel/clock.h"

struct watch_list *watch_list_open(const struct bpffs *bpffs, struct prog_array_owner *array_owner,
				   struct iface_history *history, struct notices *notices, struct error *error)
{
	struct watch_list *list = calloc(1, sizeof *list);

	if (!list) {
		error_no_memory(error);
		return NULL;
	}
	list->file = attachment_file_start(bpffs);
	list->history = history;
	list->context.hooks.bpffs = bpffs;
	list->context.hooks.notices = notices;
	list->context.file = &list->file;
	list->context.array_owner = array_owner;
	list->context.namespace = iface_namespace();
	tcx_peers_open(&list->context.hooks.peers);
	list->events = array_owner ? link_events_open(error) : -1;
	if (!array_owner || list->events >= 0)
		return list;
	watch_list_close(list);
	return NULL;
}

void watch_list_close(struct watch_list *list)
{
	if (!list)
		return;
	for (size_t i = 0; !list->file.bpffs && i < list->file.count; i++)
		attachment_detach(&list->context, &list->file.items[i]);
	attachment_file_free(&list->file);
	tcx_peers_close(&list->context.hooks.peers);
	device_probe_close(&list->context.probe);
	linker_close(list->context.stubs.linker);
	if (list->events >= 0)
		close(list->events);
	free(list->statuses.items);
	free(list->all.items);
	free(list);
}

/* The kernel's BTF takes milliseconds to read and megabytes to hold, so it is read once and then freed. */
bool watch_list_prepare(struct watch_list *list, struct error *error)
{
	struct attach_context *context = &list->context;

	if (context->stubs.linker)
		return true;
	context->stubs.linker = linker_open(error);
	if (!context->stubs.linker)
		return false;

	struct btf *btf = btf_types_open();

	stub_loader_find_members(&context->stubs, btf);
	device_probe_open(&context->probe, context->stubs.linker, btf);
	btf__free(btf);
	return true;
}

struct kernel_structs watch_list_kernel_structs(struct watch_list *list)
{
	struct error ignored;

	watch_list_prepare(list, &ignored);
	return list->context.stubs.kernel_structs;
}

/* Records the name of each hooked interface. XDP on a bond runs on its members and sees their indexes, so they get the
 * bond's name. */
static void note_names(const struct watch_list *list, const struct ifaces *all)
{
	EACH_ATTACHMENT(attachment, list) {
		const struct hook *ingress = &attachment->hooks[HOOK_IN];

		if (!list->history || attachment->state != ATTACHMENT_ATTACHED || selection_is_any(attachment))
			continue;
		iface_history_note(list->history, attachment->iface.index, attachment->iface.name);
		for (size_t i = 0; hook_is_in_driver(ingress) && i < all->count; i++)
			if (all->items[i].master == attachment->iface.index)
				iface_history_note(list->history, all->items[i].index, attachment->iface.name);
	}
}

static bool has_ifb(const struct ifaces *all)
{
	for (size_t i = 0; i < all->count; i++)
		if (stacking_is_ifb(&all->items[i]) && !all->items[i].unused)
			return true;
	return false;
}

static bool is_miscounting(const struct attachment *attachment, const struct ifaces *all)
{
	const struct hook *egress = &attachment->hooks[HOOK_OUT];

	return attachment->precedence[HOOK_IN].behind || attachment->precedence[HOOK_OUT].behind ||
	       attachment->behind_mirror || (egress->handle && egress->plain && has_ifb(all));
}

/* An interface that does not exist carries no packets, so it leaves the answers exact. */
static void summarize(struct watch_list *list, const struct ifaces *all)
{
	struct watch_summary summary = { .miscounted = list->summary.miscounted };

	list->miscounting = false;
	EACH_ATTACHMENT(attachment, list) {
		const struct hook *in = &attachment->hooks[HOOK_IN];

		if (!attachment->by_any)
			summary.hash = (summary.hash * 31 + attachment->continuity_id) | 1;
		summary.waiting |= attachment->state != ATTACHMENT_ATTACHED || selection_is_any(attachment);
		summary.overflows |= selection_is_any(attachment) && attachment->state == ATTACHMENT_REFUSED;
		summary.miscounted |= attachment->miscounted;
		if (attachment->state != ATTACHMENT_ATTACHED)
			continue;
		summary.prog_arrays |= attachment_prog_arrays(attachment);
		list->miscounting |= is_miscounting(attachment, all);
		if (hook_is_in_driver(in) && attachment->iface.strips_vlan)
			memcpy(summary.stripping, attachment->iface.name, sizeof summary.stripping);
	}
	summary.hash = summary.prog_arrays ? summary.hash : 0;
	summary.miscounted |= list->miscounting;
	list->summary = summary;
}

static void describe(const struct attachment *attachment, struct iface_status *status)
{
	*status = (struct iface_status){ .iface = attachment->iface,
					 .options = attachment->options,
					 .attached = attachment->state == ATTACHMENT_ATTACHED,
					 .left_out = attachment->state == ATTACHMENT_LEFT_OUT };
	status->misnamed = status->left_out && !attachment->by_any;
	status->uncounted =
		attachment->state == ATTACHMENT_REFUSED || (status->misnamed && !attachment->shown_elsewhere);
	memcpy(status->reason, attachment->reason, sizeof status->reason);
	for (int side = HOOK_IN; status->attached && side <= HOOK_OUT; side++) {
		size_t used = strlen(status->hooks);

		if (attachment->hooks[side].handle)
			snprintf(status->hooks + used, sizeof status->hooks - used, "%s%s", used ? ", " : "",
				 hook_name(&attachment->hooks[side]));
	}
}

bool watch_list_summarize(struct watch_list *list, const struct ifaces *all, struct error *error)
{
	struct iface_status *items = calloc(list->file.count + 1, sizeof *items);
	bool daemon = list->file.bpffs && list->context.array_owner;

	if (!items)
		return error_no_memory(error);
	free(list->statuses.items);
	list->statuses = (struct iface_statuses){ .items = items };
	EACH_ATTACHMENT(attachment, list) {
		bool passed_over = attachment->by_any && attachment->state == ATTACHMENT_LEFT_OUT;

		if (!daemon ||
		    !(passed_over || (selection_is_any(attachment) && attachment->state == ATTACHMENT_ATTACHED)))
			describe(attachment, &items[list->statuses.count++]);
	}
	note_names(list, all);
	summarize(list, all);
	return true;
}

/* Subscribes to address events only if there is a mirror, and to filter events only if there is a clsact hook. */
static bool follow_events(struct watch_list *list, struct error *error)
{
	bool addresses = false, filters = false;

	EACH_ATTACHMENT(attachment, list) {
		addresses |= attachment->options.mirror;
		filters |= attachment->hooks[HOOK_IN].filter || attachment->hooks[HOOK_OUT].filter;
	}
	return list->events < 0 || link_events_add(list->events, addresses, filters, error);
}

/* Events from before this process started were not received. If any interfaces came or went in that time, one that a
 * request was waiting for may have come and gone, so that is marked as a gap. */
void watch_list_note_link_changes(struct watch_list *list)
{
	enum { LOOPBACK_INDEX = 1 };
	uint32_t changes = device_probe_read(&list->context.probe, LOOPBACK_INDEX).link_changes;

	EACH_ATTACHMENT(attachment, list) {
		bool waits = selection_is_any(attachment) || attachment->state == ATTACHMENT_MISSING;

		if (waits && !list->updated && (!changes || changes != attachment->link_changes))
			attachment_mark_gap(attachment);
		if (list->context.array_owner || !attachment->link_changes)
			attachment->link_changes = changes;
	}
}

bool watch_list_reconcile(struct watch_list *list, bool quiet, struct error *error)
{
	struct iface_selection selection = { .context = &list->context,
					     .prog_arrays_were_empty = !list->updated || !list->context.array_owner,
					     .quiet = quiet };

	if (!list->file.count)
		return watch_list_summarize(list, &selection.all, error) && attachment_file_save(&list->file, error);
	if (!watch_list_prepare(list, error) || !follow_events(list, error))
		return false;
	if (list->context.array_owner)
		watch_list_note_link_changes(list);
	note_names(list, &selection.all); /* before any is found to have gone */

	bool good = ifaces_read(&selection.all, error) && selection_update(&selection, error) &&
		    watch_list_summarize(list, &selection.all, error);

	free(list->all.items);
	list->all = selection.all;
	for (size_t i = 0; good && list->context.array_owner && i < list->file.count; i++)
		list->file.items[i].miscounted = false; /* the summary now records it */
	return good && attachment_file_save(&list->file, error);
}

static void note_departure(struct watch_list *list, const struct iface *iface)
{
	struct attachment *any = selection_any(&list->context), *named = attachment_file_find(&list->file, iface->name);
	struct attachment *requested = named && !named->by_any ? named : any;
	const struct iface_names *hooked = &list->history->names;
	struct overlap ignored;
	bool missed;

	if (hooked->name(hooked, iface->index))
		/* If it is back already, its hooks may have moved with it, and counted another namespace's packets. */
		missed = if_nametoindex(iface->name) == iface->index;
	else
		/* It came and went between two updates. */
		missed = !iface->unused && (requested != any || !stacking_left_out_of_any(&list->all, iface, &ignored));
	if (requested && missed)
		attachment_mark_gap(requested);
}

/* Whether an event about an interface that is not on the list can matter. If the list is one attached interface, most
 * cannot. */
static bool is_related(const struct watch_list *list, const struct iface *iface)
{
	const struct attachment *only = list->file.items;

	return list->file.count &&
	       (list->file.count > 1 || only->state != ATTACHMENT_ATTACHED || selection_is_any(only) ||
		iface->master == only->iface.index || iface->index == only->iface.linked || stacking_is_ifb(iface));
}

/* Replays an event. By now the interface may have changed again, or lost that name. */
static void note_change(struct watch_list *list, const struct iface *iface)
{
	struct attachment *named = attachment_file_find(&list->file, iface->name);
	struct iface_selection selection = { .context = &list->context, .all = list->all };

	if (named && !named->by_any && named->state == ATTACHMENT_MISSING && iface->up)
		attachment_mark_gap(named);
	selection_replay(&selection, iface);
	list->all = selection.all;
}

static bool concerns(const struct link_event *event, const struct attachment *attachment)
{
	if (event->kind == LINK_ADDRESS_CHANGED)
		return attachment->options.mirror &&
		       (!event->iface.index || event->iface.index == attachment->iface.index);
	return event->kind == LINK_EVENTS_LOST || event->iface.index == attachment->iface.index ||
	       (attachment->options.mirror && event->iface.linked == attachment->iface.index);
}

/* Marks the attachments that need a check. Returns whether anything calls for an update. */
static bool take_events(struct watch_list *list)
{
	struct attachment *any = selection_any(&list->context);
	struct link_event event;
	bool update_needed = false;

	while (link_events_next(list->events, &event)) {
		bool related = event.kind <= LINK_DEPARTED && is_related(list, &event.iface);

		update_needed |= related;
		if (event.kind == LINK_DEPARTED)
			note_departure(list, &event.iface);
		else if (related)
			note_change(list, &event.iface);
		EACH_ATTACHMENT(attachment, list) {
			if (!concerns(&event, attachment))
				continue;
			if (event.kind == LINK_EVENTS_LOST ||
			    (event.kind == LINK_FIRST_FILTER_REMOVED && attachment_prog_arrays(attachment)))
				attachment_mark_gap(attachment->by_any && any ? any : attachment);
			attachment->fingerprint = 0;
			update_needed = true;
		}
	}
	return update_needed;
}

/* Marks the tc hooks on interfaces where another pktql has announced a mirror, which may already have gone again. */
static void take_mirror_announcements(struct watch_list *list)
{
	for (unsigned index; (index = tcx_peers_take_mirror(&list->context.hooks.peers));)
		EACH_ATTACHMENT(attachment, list)
			attachment->miscounted |= attachment->hooks[HOOK_IN].ifindex == index &&
						  attachment->hooks[HOOK_IN].point == HOOK_TC_IN;
}

/* Like take_events, for changes that send no event: retries that are due, and whatever the device probe finds. */
static bool find_due(struct watch_list *list)
{
	bool due = false;

	EACH_ATTACHMENT(attachment, list) {
		due |= attachment->state == ATTACHMENT_REFUSED && clock_boot() >= attachment->retry_at;
		if (attachment->state != ATTACHMENT_ATTACHED || selection_is_any(attachment))
			continue;
		if (attachment->fingerprint &&
		    (attachment_may_move(attachment) ||
		     attachment->fingerprint !=
			     device_probe_read(&list->context.probe, attachment->iface.index).fingerprint))
			attachment->fingerprint = 0;
		due |= !attachment->fingerprint;
	}
	return due;
}

int watch_list_descriptor(const struct watch_list *list)
{
	return list->events;
}

int64_t watch_list_rested_at(const struct watch_list *list)
{
	return list->rested_at;
}

bool watch_list_update(struct watch_list *list, bool *busy, struct error *error)
{
	enum { REST_FACTOR = 4 };
	int64_t began = clock_boot();

	tcx_peers_listen(&list->context.hooks.peers);
	*busy = false;
	list->overdue |= tcx_peers_have_mirror(&list->context.hooks.peers);
	list->overdue |= find_due(list) || !list->updated || attachment_file_is_stale(&list->file);
	if (list->overdue || link_events_waiting(list->events)) {
		struct error failure;
		bool good = attachment_file_lock(&list->file, 0, &failure);

		*busy = list->file.lock == -EWOULDBLOCK;
		list->overdue |= !good || take_events(list);
		if (good)
			take_mirror_announcements(list);
		good = good && (!list->overdue || watch_list_reconcile(list, false, &failure));
		attachment_file_unlock(&list->file);
		list->rested_at = began + REST_FACTOR * (clock_boot() - began);
		if (!good && !*busy)
			*error = failure;
		if (!good)
			return *busy;
		list->overdue = false;
		list->updated = true;
	}
	EACH_ATTACHMENT(attachment, list)
		attachment_keep_discarding(&list->context, attachment, list->renewed_at ? began - list->renewed_at : 0);
	list->renewed_at = clock_boot();
	return true;
}

const struct watch_summary *watch_list_summary(const struct watch_list *list)
{
	return &list->summary;
}

const struct iface_statuses *watch_list_statuses(const struct watch_list *list)
{
	return &list->statuses;
}

void watch_list_acknowledge(struct watch_list *list)
{
	list->summary.miscounted = list->miscounting;
}
