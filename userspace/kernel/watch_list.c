#include "userspace/kernel/watch_list.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "userspace/kernel/clock.h"
#include "userspace/kernel/link_events.h"

enum { LOADER_PATIENCE_MS = 30000 }; /* another loader may be waiting for drivers to reset their links */

struct watch_list {
	struct attach_context context;
	struct attachment_file file;
	struct iface_history *history;
	struct ifaces all; /* as of the last update */
	int events;        /* or -1, for the loader */
	bool updated;      /* by this process, at least once */
	bool overdue;      /* an update is needed, and has not been made */
	bool miscounting;  /* the summary's `miscounted` will still hold when it has been acknowledged */
	struct watch_summary summary;
	struct berths berths;
};

#define EACH_ATTACHMENT(attachment, list)                                                                              \
	for (struct attachment *attachment = (list)->file.items;                                                       \
	     (list)->file.count && attachment < (list)->file.items + (list)->file.count; attachment++)

struct watch_list *watch_list_open(const struct runtime *runtime, struct gatekeeper *keeper,
				   struct iface_history *history, struct notices *notices, struct error *error)
{
	struct watch_list *list = calloc(1, sizeof *list);

	if (!list) {
		error_no_memory(error);
		return NULL;
	}
	list->file = attachment_file_start(runtime);
	list->history = history;
	list->context.hooks.runtime = runtime;
	list->context.hooks.notices = notices;
	list->context.file = &list->file;
	list->context.keeper = keeper;
	list->context.namespace = iface_namespace();
	tcx_peers_open(&list->context.hooks.peers);
	list->events = keeper ? link_events_open(error) : -1;
	if (!keeper || list->events >= 0)
		return list;
	watch_list_close(list);
	return NULL;
}

void watch_list_close(struct watch_list *list)
{
	if (!list)
		return;
	for (size_t i = 0; !list->file.runtime && i < list->file.count; i++)
		attachment_take_off(&list->context, &list->file.items[i]);
	attachment_file_free(&list->file);
	tcx_peers_close(&list->context.hooks.peers);
	device_probe_close(&list->context.probe);
	linker_close(list->context.stubs.linker);
	if (list->events >= 0)
		close(list->events);
	free(list->berths.items);
	free(list->all.items);
	free(list);
}

/* The kernel's BTF takes milliseconds and megabytes, so it is read once, and not kept. */
static bool prepare_programs(struct attach_context *context, struct error *error)
{
	if (context->stubs.linker)
		return true;
	context->stubs.linker = linker_open(error);
	if (!context->stubs.linker)
		return false;

	struct btf *btf = kernel_types_open();

	context->stubs.skip_classify = kernel_types_bit(btf, "tc_skip_classify");
	device_probe_open(&context->probe, context->stubs.linker, btf);
	btf__free(btf);
	return true;
}

/* XDP on a bond runs on its members, and counts under their indexes. */
static void note_names(const struct watch_list *list, const struct ifaces *all)
{
	EACH_ATTACHMENT(attachment, list) {
		const struct hook *ingress = &attachment->hooks[HOOK_IN];

		if (!list->history || attachment->state != ATTACHMENT_ATTACHED || selection_is_any(attachment))
			continue;
		iface_history_note(list->history, attachment->iface.index, attachment->iface.name);
		for (size_t i = 0; ingress->handle && hook_point_is_xdp(ingress->point) && i < all->count; i++)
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
		bool left_out = attachment->state == ATTACHMENT_LEFT_OUT && !attachment->by_any;

		if (!attachment->by_any)
			summary.hash = (summary.hash * 31 + attachment->stamp) | 1;
		summary.waiting |= attachment->state != ATTACHMENT_ATTACHED || selection_is_any(attachment);
		summary.unwatched |=
			attachment->state == ATTACHMENT_REFUSED || (left_out && !attachment->shown_elsewhere);
		summary.misnamed |= left_out;
		summary.miscounted |= attachment->miscounted;
		if (attachment->state != ATTACHMENT_ATTACHED)
			continue;
		summary.gates |= attachment_gates(attachment);
		list->miscounting |= is_miscounting(attachment, all);
		if (in->handle && hook_point_is_xdp(in->point) && attachment->iface.strips_vlan)
			memcpy(summary.stripping, attachment->iface.name, sizeof summary.stripping);
	}
	summary.hash = summary.gates ? summary.hash : 0;
	summary.miscounted |= list->miscounting;
	list->summary = summary;
}

static void describe(const struct attachment *attachment, struct berth *berth)
{
	*berth = (struct berth){ .iface = attachment->iface,
				 .options = attachment->options,
				 .attached = attachment->state == ATTACHMENT_ATTACHED,
				 .left_out = attachment->state == ATTACHMENT_LEFT_OUT };
	memcpy(berth->reason, attachment->reason, sizeof berth->reason);
	for (int side = HOOK_IN; berth->attached && side <= HOOK_OUT; side++) {
		size_t used = strlen(berth->hooks);

		if (attachment->hooks[side].handle)
			snprintf(berth->hooks + used, sizeof berth->hooks - used, "%s%s", used ? ", " : "",
				 hook_name(&attachment->hooks[side]));
	}
}

static bool take_stock(struct watch_list *list, const struct ifaces *all, struct error *error)
{
	struct berth *items = calloc(list->file.count + 1, sizeof *items);
	bool daemon = list->file.runtime && list->context.keeper;

	if (!items)
		return error_no_memory(error);
	free(list->berths.items);
	list->berths = (struct berths){ .items = items };
	EACH_ATTACHMENT(attachment, list) {
		bool passed_over = attachment->by_any && attachment->state == ATTACHMENT_LEFT_OUT;

		if (!daemon ||
		    !(passed_over || (selection_is_any(attachment) && attachment->state == ATTACHMENT_ATTACHED)))
			describe(attachment, &items[list->berths.count++]);
	}
	note_names(list, all);
	summarize(list, all);
	return true;
}

/* News of addresses and filters is asked for only where it matters. Until it comes, each look is followed by another.
 */
static bool follow_events(struct watch_list *list, struct error *error)
{
	bool addresses = false, filters = false;

	EACH_ATTACHMENT(attachment, list) {
		addresses |= attachment->options.mirror;
		filters |= attachment->hooks[HOOK_IN].filter || attachment->hooks[HOOK_OUT].filter;
	}
	return list->events < 0 || link_events_add(list->events, addresses, filters, error);
}

/* No events were heard before this process began. If interfaces came or went in that time, one that an order was
 * waiting for may have done both. */
static void note_link_changes(struct watch_list *list)
{
	enum { LOOPBACK_INDEX = 1 };
	uint32_t changes = device_probe_read(&list->context.probe, LOOPBACK_INDEX).link_changes;

	EACH_ATTACHMENT(attachment, list) {
		bool waits = selection_is_any(attachment) || attachment->state == ATTACHMENT_MISSING;

		if (waits && !list->updated && (!changes || changes != attachment->link_changes))
			attachment_restamp(attachment);
		if (list->context.keeper || !attachment->link_changes)
			attachment->link_changes = changes;
	}
}

/* With the lock. */
static bool reconcile(struct watch_list *list, bool quiet, struct error *error)
{
	struct selection selection = { .context = &list->context,
				       .gates_shut = !list->updated || !list->context.keeper,
				       .quiet = quiet };

	if (!list->file.count)
		return take_stock(list, &selection.all, error) && attachment_file_save(&list->file, error);
	if (!prepare_programs(&list->context, error) || !follow_events(list, error))
		return false;
	if (list->context.keeper)
		note_link_changes(list);
	note_names(list, &selection.all); /* before any is found to have gone */

	bool good = ifaces_read(&selection.all, error) && selection_update(&selection, error) &&
		    take_stock(list, &selection.all, error);

	free(list->all.items);
	list->all = selection.all;
	for (size_t i = 0; good && list->context.keeper && i < list->file.count; i++)
		list->file.items[i].miscounted = false; /* the summary has it */
	return good && attachment_file_save(&list->file, error);
}

static void note_departure(struct watch_list *list, const struct iface *iface)
{
	struct attachment *any = selection_any(&list->context), *named = attachment_file_find(&list->file, iface->name);
	struct attachment *order = named && !named->by_any ? named : any;
	const struct iface_names *hooked = &list->history->names;
	struct overlap ignored;
	bool missed;

	if (hooked->name(hooked, iface->index))
		/* If it is back already, its hooks may have moved with it, and counted another namespace's packets. */
		missed = if_nametoindex(iface->name) == iface->index;
	else
		/* It came and went between two updates. */
		missed = !iface->unused && (order != any || !stacking_left_out_of_any(&list->all, iface, &ignored));
	if (order && missed)
		attachment_restamp(order);
}

/* Marks the attachments that need a check. Returns whether anything calls for an update. */
static bool take_events(struct watch_list *list)
{
	struct attachment *any = selection_any(&list->context);
	struct link_event event;
	bool news = false;

	while (link_events_next(list->events, &event)) {
		bool lost = event.kind == LINK_EVENTS_LOST;

		news |= event.kind == LINK_CHANGED || event.kind == LINK_DEPARTED;
		if (event.kind == LINK_DEPARTED)
			note_departure(list, &event.iface);
		EACH_ATTACHMENT(attachment, list) {
			if (!lost && (event.iface.index != attachment->iface.index ||
				      (event.kind == LINK_ADDRESS_CHANGED && !attachment->options.mirror)))
				continue;
			if (lost || (event.kind == LINK_FIRST_FILTER_REMOVED && attachment_gates(attachment)))
				attachment_restamp(attachment->by_any && any ? any : attachment);
			attachment->fingerprint = 0;
			news = true;
		}
	}
	return news;
}

/* Likewise, for what sends no event. */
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

bool watch_list_update(struct watch_list *list, bool *busy, struct error *error)
{
	tcx_peers_listen(&list->context.hooks.peers);
	*busy = false;
	list->overdue |= find_due(list) || !list->updated || attachment_file_is_stale(&list->file);
	if (list->overdue || link_events_waiting(list->events)) {
		struct error failure;
		bool good = attachment_file_lock(&list->file, 0, &failure);

		*busy = list->file.lock == -EWOULDBLOCK;
		list->overdue |= !good || take_events(list);
		good = good && (!list->overdue || reconcile(list, false, &failure));
		attachment_file_unlock(&list->file);
		if (!good && !*busy)
			*error = failure;
		if (!good)
			return *busy;
		list->overdue = false;
		list->updated = true;
	}
	EACH_ATTACHMENT(attachment, list)
		attachment_keep_discarding(&list->context, attachment);
	return true;
}

const struct watch_summary *watch_list_summary(const struct watch_list *list)
{
	return &list->summary;
}

const struct berths *watch_list_berths(const struct watch_list *list)
{
	return &list->berths;
}

void watch_list_advise(const struct watch_list *list)
{
	enum { LEFT_OUT_LISTED = 8 };
	struct notices *notices = list->context.hooks.notices;
	size_t ingresses = 0, egresses = 0, both = 0, left_out = 0, attached = 0;
	const char *tunnel = NULL;

	EACH_ATTACHMENT(attachment, list) {
		bool wire = !attachment->iface.loopback && !attachment->options.mirror;
		bool in = wire && attachment->hooks[HOOK_IN].handle, out = wire && attachment->hooks[HOOK_OUT].handle;

		if (attachment->state == ATTACHMENT_LEFT_OUT && attachment->by_any && left_out++ < LEFT_OUT_LISTED)
			notices_say(notices, "'any' leaves out %s: %s", attachment->iface.name, attachment->reason);
		if (attachment->state == ATTACHMENT_ATTACHED && *attachment->reason)
			notices_say(notices, "%s: %s", attachment->iface.name, attachment->reason);
		if ((in || out) && stacking_is_tunnel(&attachment->iface))
			tunnel = attachment->iface.name;
		attached += in || out;
		ingresses += in;
		egresses += out;
		both += in && out;
	}
	if (left_out > LEFT_OUT_LISTED)
		notices_say(notices, "'any' leaves out %zu more", left_out - LEFT_OUT_LISTED);
	if (tunnel && attached > 1)
		notices_say(notices,
			    "%s is a tunnel: the packets that carry its packets count too, where they are watched",
			    tunnel);
	if (ingresses * egresses > both)
		notices_say(notices,
			    "a packet forwarded between these interfaces is counted at each; -Q in counts it once");
}

void watch_list_acknowledge(struct watch_list *list)
{
	list->summary.miscounted = list->miscounting;
}

/* Keeps the error that led here. */
static void go_back(struct selection *selection, struct attachment *attachment, const struct attachment *before)
{
	struct attach_context *context = selection->context;
	struct error ignored;

	attachment->options = before->options;
	attachment->by_any = before->by_any;
	if (before->state != ATTACHMENT_ATTACHED || !attachment_apply(context, attachment, &selection->all, &ignored))
		attachment_take_off(context, attachment);
	if (!before->namespace)
		attachment_file_remove(context->file, attachment);
}

/* `iface` has no index if it is missing, or is `any`. */
static bool give_order(struct selection *selection, const struct iface *iface, const struct attach_options *options,
		       struct error *error)
{
	struct attach_context *context = selection->context;
	struct attachment *attachment = attachment_file_find(context->file, iface->name);

	if (attachment && !attachment_is_local(context, attachment))
		return error_set(error, ERROR_RUNTIME,
				 "an interface named %s is attached in another network namespace; detach that, or use "
				 "another --runtime-dir",
				 iface->name);
	if (iface->index && !selection_admits(selection, iface, options, error))
		return false;
	if (!attachment && !(attachment = attachment_file_add(context->file, iface->name, error)))
		return false;

	struct attachment before = *attachment;

	attachment->namespace = context->namespace;
	attachment->options = *options;
	attachment->by_any = false;
	if (!before.namespace || before.by_any)
		attachment_restamp(attachment);
	if (!iface->index)
		return true;
	selection_make_room(selection, iface, options);
	if (attachment_apply(context, attachment, &selection->all, error))
		return true;
	go_back(selection, attachment, &before);
	return false;
}

/* The kernel's rule. */
static bool could_be_name(const char *name)
{
	return *name && strlen(name) < IF_NAMESIZE && !strpbrk(name, "/: \t\n\v\f\r") && strcmp(name, ".") != 0 &&
	       strcmp(name, "..") != 0;
}

/* Alternative names become main ones. */
static bool resolve(const struct watch_order *order, const char *name, struct iface *iface, struct error *error)
{
	const struct attach_options *options = &order->options;
	bool any = !strcmp(name, ANY_IFACE);

	if (any && (options->mirror || options->promiscuous || options->mode == ATTACH_XDP))
		return error_set(error, ERROR_USAGE,
				 "%s changes how a NIC works, so it takes interfaces by name, and not 'any'",
				 options->mirror        ? "--mirror"
				 : options->promiscuous ? "--promisc"
							: "--mode xdp");
	if (!any && !(order->may_be_missing && could_be_name(name) && !if_nametoindex(name)))
		return iface_find(name, iface, error);
	snprintf(iface->name, sizeof iface->name, "%s", name);
	return true;
}

bool watch_order_check(const struct watch_order *order, struct error *error)
{
	for (size_t i = 0; i < order->count; i++)
		if (!resolve(order, order->names[i], &(struct iface){ 0 }, error))
			return false;
	return true;
}

/* Whether another of the order's interfaces is the one to keep in its place. */
static bool gives_way(const struct selection *selection, const struct watch_order *order, const struct iface *found,
		      size_t which, struct overlap *overlap)
{
	struct watched_sides one = { .iface = ifaces_find(&selection->all, found[which].index),
				     .sides = attach_sides(&order->options, &found[which]) };

	for (size_t i = 0; one.iface && i < order->count; i++) {
		struct watched_sides other = { .iface = ifaces_find(&selection->all, found[i].index),
					       .sides = attach_sides(&order->options, &found[i]) };

		if (other.iface && other.iface != one.iface && stacking_overlap(&selection->all, one, other, overlap) &&
		    overlap->drop == one.iface)
			return true;
	}
	return false;
}

static bool give_orders(struct watch_list *list, const struct watch_order *order, const struct iface *found,
			struct error *error)
{
	struct selection selection = { .context = &list->context };
	bool good = prepare_programs(&list->context, error) && ifaces_read(&selection.all, error), whole = true;
	struct overlap overlap;

	for (size_t i = 0; good && i < order->count; i++) {
		if (gives_way(&selection, order, found, i, &overlap))
			whole = selection_refuse(&overlap, error);
		else
			good = give_order(&selection, &found[i], &order->options, error);
	}
	free(selection.all.items);
	if (!list->context.keeper)
		note_link_changes(list);
	return good && whole;
}

bool watch_list_add(struct watch_list *list, const struct watch_order *order, struct error *error)
{
	struct iface *found = calloc(order->count, sizeof *found);
	bool good = found || error_no_memory(error);
	struct error later;

	for (size_t i = 0; good && i < order->count; i++)
		good = resolve(order, order->names[i], &found[i], error);
	if (good && (good = attachment_file_lock(&list->file, LOADER_PATIENCE_MS, error))) {
		good = give_orders(list, order, found, error);
		if (good || list->file.runtime)
			good = reconcile(list, true, good ? error : &later) && good;
	}
	attachment_file_unlock(&list->file);
	free(found);
	return good;
}

static void withdraw(struct watch_list *list, struct attachment *attachment)
{
	bool settings = attachment->made_promiscuous || attachment->offloads_off;

	if (!attachment_is_local(&list->context, attachment) &&
	    (settings || attachment->hooks[HOOK_IN].filter || attachment->hooks[HOOK_OUT].filter))
		notices_say(list->context.hooks.notices,
			    "%s was attached in another network namespace; if it is still there, it keeps %s",
			    attachment->iface.name,
			    settings ? "its changed settings and any tc filters" : "its tc filters");
	attachment_take_off(&list->context, attachment);
	attachment_file_remove(&list->file, attachment);
}

static bool withdraw_named(struct watch_list *list, const char *name, struct error *error)
{
	struct attachment *attachment = attachment_file_find(&list->file, name);
	struct iface iface;
	struct error ignored;

	if (!attachment && iface_find(name, &iface, &ignored))
		attachment = attachment_file_find(&list->file, iface.name);
	if (!attachment) {
		notices_say(list->context.hooks.notices, "%.200s is not attached", name);
		return true;
	}
	if (attachment->by_any)
		return error_set(error, ERROR_RUNTIME,
				 "%s comes with 'any'; detach that, and attach the interfaces that you want by name",
				 name);
	withdraw(list, attachment);
	/* Another interface may have been left out for this one. */
	return attachment_file_save(&list->file, error) && reconcile(list, true, error);
}

static bool withdraw_all(struct watch_list *list, bool read, struct error *error)
{
	if (list->file.lock < 0)
		return read;
	if (!read)
		notices_say(list->context.hooks.notices,
			    "the record of the hooks cannot be read, so any changed setting or clsact filter stays");
	while (list->file.count)
		withdraw(list, &list->file.items[list->file.count - 1]);
	return hook_unpin_all(list->file.runtime, error) && attachment_file_save(&list->file, error);
}

bool watch_list_remove(struct watch_list *list, const char *name, struct error *error)
{
	struct error failure;
	bool read = attachment_file_lock(&list->file, LOADER_PATIENCE_MS, &failure);
	bool good = name ? read && withdraw_named(list, name, &failure) : withdraw_all(list, read, &failure);

	if (!good)
		*error = failure;
	attachment_file_unlock(&list->file);
	return good;
}

static void survey(struct watch_list *list, struct attachment *attachment, const struct ifaces *all)
{
	bool local = attachment_is_local(&list->context, attachment);
	unsigned index = local ? if_nametoindex(attachment->iface.name) : attachment->iface.index;

	if (selection_is_any(attachment) || (index && attachment->state > ATTACHMENT_ATTACHED))
		return;
	if (local && index == attachment->iface.index && ifaces_find(all, index))
		attachment_refresh(attachment, ifaces_find(all, index));
	if (attachment->state == ATTACHMENT_ATTACHED && index == attachment->iface.index &&
	    attachment_check(&list->context, attachment, all)) {
		attachment_explain(attachment, local ? all : &(struct ifaces){ 0 }, attachment->reason);
		return;
	}
	attachment->state = ATTACHMENT_MISSING;
	snprintf(attachment->reason, sizeof attachment->reason, "%s",
		 !local  ? "it was attached in another network namespace, and has gone"
		 : index ? "its hooks are off, until pktqld runs or it is attached again"
			 : "the interface does not exist");
}

bool watch_list_survey(struct watch_list *list, struct error *error)
{
	struct ifaces all = { 0 };
	bool good = attachment_file_lock(&list->file, LOADER_PATIENCE_MS, error) &&
		    (!list->file.count || (prepare_programs(&list->context, error) && ifaces_read(&all, error)));

	for (size_t i = 0; good && i < list->file.count; i++)
		survey(list, &list->file.items[i], &all);
	attachment_file_unlock(&list->file);
	good = good && take_stock(list, &all, error);
	free(all.items);
	return good;
}
