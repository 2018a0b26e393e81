/* The operator's requests to a watch list: attach, detach and status. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "userspace/kernel/attach/watch_list_internal.h"

enum { LOADER_TIMEOUT_MS = 30000 }; /* another loader may be waiting for drivers to reset their links */

/* Restores an attachment after a failed request. Its own failures are ignored, so that the first error is the one
 * reported. */
static void roll_back(struct iface_selection *selection, struct attachment *attachment, const struct attachment *before)
{
	struct attach_context *context = selection->context;
	struct error ignored;

	attachment->options = before->options;
	attachment->by_any = before->by_any;
	if (attachment->continuity_id == before->continuity_id &&
	    attachment->made_promiscuous == before->made_promiscuous &&
	    attachment->offloads_off == before->offloads_off)
		attachment->state = before->state; /* nothing was touched */
	else if (before->state != ATTACHMENT_ATTACHED ||
		 !attachment_apply(context, attachment, &selection->all, &ignored))
		attachment_detach(context, attachment);
	if (!before->namespace)
		attachment_file_remove(context->file, attachment);
}

/* `iface->index` is 0 if the interface is missing, or is `any`. */
static bool add_iface(struct iface_selection *selection, const struct iface *iface,
		      const struct attach_options *options, struct error *error)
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
		attachment_mark_gap(attachment);
	if (!iface->index)
		return true;
	selection_make_room(selection, iface, options);
	if (attachment_apply(context, attachment, &selection->all, error))
		return true;
	roll_back(selection, attachment, &before);
	return false;
}

/* The same rule as the kernel's dev_valid_name. */
static bool could_be_name(const char *name)
{
	return *name && strlen(name) < IF_NAMESIZE && !strpbrk(name, "/: \t\n\v\f\r") && strcmp(name, ".") != 0 &&
	       strcmp(name, "..") != 0;
}

/* Looks up one name of a request. An alternative name is replaced by the main one. */
static bool resolve(const struct watch_request *request, const char *name, struct iface *iface, struct error *error)
{
	const struct attach_options *options = &request->options;
	bool any = !strcmp(name, ANY_IFACE);

	if (any && (options->mirror || options->promiscuous || options->mode == ATTACH_XDP))
		return error_set(error, ERROR_USAGE,
				 "%s changes how a NIC works, so it takes interfaces by name, and not 'any'",
				 options->mirror        ? "--mirror"
				 : options->promiscuous ? "--promisc"
							: "--mode xdp");
	if (!any && !(request->may_be_missing && could_be_name(name) && !if_nametoindex(name)))
		return iface_find(name, iface, error);
	snprintf(iface->name, sizeof iface->name, "%s", name);
	return true;
}

bool watch_request_check(const struct watch_request *request, struct error *error)
{
	for (size_t i = 0; i < request->count; i++)
		if (!resolve(request, request->names[i], &(struct iface){ 0 }, error))
			return false;
	return true;
}

/* Whether another interface of the same request sees the same frames, and is the better one to watch. */
static bool is_redundant(const struct iface_selection *selection, const struct watch_request *request,
			 const struct iface *found, size_t which, struct overlap *overlap)
{
	struct watched_sides one = { .iface = ifaces_find(&selection->all, found[which].index),
				     .sides = attach_sides(&request->options, &found[which]) };

	for (size_t i = 0; one.iface && i < request->count; i++) {
		struct watched_sides other = { .iface = ifaces_find(&selection->all, found[i].index),
					       .sides = attach_sides(&request->options, &found[i]) };

		if (other.iface && other.iface != one.iface && stacking_overlap(&selection->all, one, other, overlap) &&
		    overlap->drop == one.iface)
			return true;
	}
	return false;
}

static bool add_ifaces(struct watch_list *list, const struct watch_request *request, const struct iface *found,
		       struct error *error)
{
	struct iface_selection selection = { .context = &list->context };
	bool good = watch_list_prepare(list, error) && ifaces_read(&selection.all, error), whole = true;
	struct overlap overlap;

	for (size_t i = 0; good && i < request->count; i++)
		good = ifaces_complete(&selection.all, found[i].index, error);
	for (size_t i = 0; good && i < request->count; i++) {
		if (is_redundant(&selection, request, found, i, &overlap))
			whole = selection_refuse(&overlap, error);
		else
			good = add_iface(&selection, &found[i], &request->options, error);
	}
	free(selection.all.items);
	if (!list->context.array_owner)
		watch_list_note_link_changes(list);
	return good && whole;
}

bool watch_list_add(struct watch_list *list, const struct watch_request *request, struct error *error)
{
	struct iface *found = calloc(request->count, sizeof *found);
	struct error later;
	bool good = true;

	if (!found)
		return error_no_memory(error);
	for (size_t i = 0; good && i < request->count; i++)
		good = resolve(request, request->names[i], &found[i], error);
	if (good && (good = attachment_file_lock(&list->file, LOADER_TIMEOUT_MS, error))) {
		good = add_ifaces(list, request, found, error);
		if (good || list->file.bpffs)
			good = watch_list_reconcile(list, true, good ? error : &later) && good;
	}
	attachment_file_unlock(&list->file);
	free(found);
	return good;
}

static void remove_attachment(struct watch_list *list, struct attachment *attachment)
{
	bool settings = attachment->made_promiscuous || attachment->offloads_off;

	if (!attachment_is_local(&list->context, attachment) &&
	    (settings || attachment->hooks[HOOK_IN].filter || attachment->hooks[HOOK_OUT].filter))
		notices_say(list->context.hooks.notices,
			    "%s was attached in another network namespace; if it is still there, it keeps %s",
			    attachment->iface.name,
			    settings ? "its changed settings and any tc filters" : "its tc filters");
	attachment_detach(&list->context, attachment);
	attachment_file_remove(&list->file, attachment);
}

static bool remove_named(struct watch_list *list, const char *name, struct error *error)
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
	remove_attachment(list, attachment);
	/* Another interface may have been left out for this one. */
	return attachment_file_save(&list->file, error) && watch_list_reconcile(list, true, error);
}

static bool remove_all(struct watch_list *list, bool read, struct error *error)
{
	if (list->file.lock < 0)
		return read;
	if (!read)
		notices_say(list->context.hooks.notices,
			    "the record of the hooks cannot be read, so any changed setting or clsact filter stays");
	while (list->file.count)
		remove_attachment(list, &list->file.items[list->file.count - 1]);
	return hook_unpin_all(list->file.bpffs, error) && attachment_file_save(&list->file, error);
}

bool watch_list_remove(struct watch_list *list, const char *name, struct error *error)
{
	struct error failure;
	bool read = attachment_file_lock(&list->file, LOADER_TIMEOUT_MS, &failure);
	bool good = name ? read && remove_named(list, name, &failure) : remove_all(list, read, &failure);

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
	bool good = attachment_file_lock(&list->file, LOADER_TIMEOUT_MS, error) &&
		    (!list->file.count || (watch_list_prepare(list, error) && ifaces_read(&all, error)));

	for (size_t i = 0; good && i < list->file.count; i++)
		survey(list, &list->file.items[i], &all);
	attachment_file_unlock(&list->file);
	good = good && watch_list_summarize(list, &all, error);
	free(all.items);
	return good;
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
		if (*attachment->reason && (attachment->state == ATTACHMENT_ATTACHED || selection_is_any(attachment)))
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
