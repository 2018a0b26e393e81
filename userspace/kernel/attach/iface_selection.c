#include "userspace/kernel/attach/iface_selection.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cql/types/time_parse.h"
#include "userspace/kernel/clock.h"

#define RETRY_AFTER (5 * SECOND)

/* Interfaces that `any` leaves out are listed only for `status`, so they are limited to keep them from filling the
 * list. */
enum { LEFT_OUT_LIMIT = 64 };

/* What one update decides for each attachment. */
struct choice {
	struct watched_sides watched; /* its `iface` is NULL if the interface is not in this namespace */
	bool left_out;
	struct overlap why;
};

bool selection_is_any(const struct attachment *attachment)
{
	return !attachment->by_any && !strcmp(attachment->iface.name, ANY_IFACE);
}

struct attachment *selection_any(const struct attach_context *context)
{
	struct attachment *any = attachment_file_find(context->file, ANY_IFACE);

	return any && attachment_is_local(context, any) ? any : NULL;
}

static bool is_attached(const struct attachment *attachment)
{
	return attachment->state == ATTACHMENT_ATTACHED;
}

static void set_reason(struct attachment *attachment, const char *reason)
{
	snprintf(attachment->reason, sizeof attachment->reason, "%.*s", (int)sizeof attachment->reason - 1, reason);
}

static struct watched_sides watched_by(const struct iface_selection *selection, const struct attachment *attachment)
{
	const struct iface *iface =
		attachment_is_local(selection->context, attachment) && attachment->state != ATTACHMENT_MISSING
			? ifaces_find(&selection->all, attachment->iface.index)
			: NULL;

	return (struct watched_sides){ .iface = iface, .sides = iface ? attach_sides(&attachment->options, iface) : 0 };
}

/* Finds the interface that now has the attachment's name, or NULL. A name that an operator gave may be an alternative
 * one. */
static bool find_iface(const struct iface_selection *selection, const struct attachment *attachment,
		       const struct iface **found, struct error *error)
{
	unsigned index = attachment->by_any ? attachment->iface.index : if_nametoindex(attachment->iface.name);

	/* The lookup needs a socket. Failing to get one must not be taken for a missing interface: detaching XDP can
	 * reset the link. */
	if (!index && errno != ENODEV)
		return error_system(error, errno, "cannot look up interface '%s'", attachment->iface.name);
	*found = ifaces_find(&selection->all, index);
	if (*found && attachment->by_any && strcmp((*found)->name, attachment->iface.name) != 0)
		*found = NULL;
	return true;
}

/* Detaches an interface that has gone. One that was renamed or moved to another namespace still has its hooks, but is
 * no longer the one that was asked for. */
static void detach_departed(struct iface_selection *selection, struct attachment *attachment)
{
	if (is_attached(attachment) && !attachment->by_any)
		notices_say(selection->context->hooks.notices, "%s has gone; it is counted again when it is back",
			    attachment->iface.name);
	if ((attachment->offloads_off || attachment->made_promiscuous) &&
	    !ifaces_find(&selection->all, attachment->iface.index))
		notices_say(selection->context->hooks.notices,
			    "if %s was moved to another namespace, it keeps the settings that pktql gave it",
			    attachment->iface.name);
	attachment_detach(selection->context, attachment);
	set_reason(attachment, "the interface does not exist");
}

static void remove_by_any(struct iface_selection *selection, struct attachment *attachment)
{
	struct attachment *any = selection_any(selection->context);

	if (any)
		any->miscounted |= attachment->miscounted;
	attachment_detach(selection->context, attachment);
	attachment_file_remove(selection->context->file, attachment);
}

static bool drop_departed(struct iface_selection *selection, struct error *error)
{
	struct attach_context *context = selection->context;

	for (size_t i = context->file->count; i-- > 0;) {
		struct attachment *attachment = &context->file->items[i];
		const struct iface *iface = NULL;

		if (!attachment_is_local(context, attachment) || selection_is_any(attachment))
			continue;
		if (!find_iface(selection, attachment, &iface, error))
			return false;
		if (attachment->by_any && (!iface || !selection_any(context)))
			remove_by_any(selection, attachment);
		else if (!iface || (iface->index != attachment->iface.index && attachment->state != ATTACHMENT_MISSING))
			detach_departed(selection, attachment);
	}
	return true;
}

/* Adds an attachment for each new interface, if `any` was asked for. If the list is full, `any` is marked refused,
 * which makes windows `short`. */
static void add_arrivals(struct iface_selection *selection)
{
	struct attach_context *context = selection->context;
	struct error failure = { 0 };

	if (!selection_any(context))
		return;

	struct attach_options options = selection_any(context)->options;
	size_t left_out = 0;

	for (const struct iface *iface = selection->all.items; iface < selection->all.items + selection->all.count;
	     iface++) {
		struct attachment *attachment = attachment_file_find(context->file, iface->name);

		if (stacking_left_out_of_any(&selection->all, iface, &(struct overlap){ 0 }) &&
		    ++left_out > LEFT_OUT_LIMIT && !attachment)
			continue;
		if (!attachment && (attachment = attachment_file_add(context->file, iface->name, &failure)))
			*attachment = (struct attachment){
				.iface = *iface, .options = options, .namespace = context->namespace, .by_any = true
			};
		if (attachment && attachment->by_any &&
		    (attachment->options.in != options.in || attachment->options.out != options.out)) {
			attachment->options = options;
			attachment->state = ATTACHMENT_MISSING; /* so that the new options are applied */
		}
	}
	selection_any(context)->state = failure.kind ? ATTACHMENT_REFUSED : ATTACHMENT_ATTACHED;
	selection_any(context)->retry_at = clock_boot() + RETRY_AFTER;
	set_reason(selection_any(context), failure.message);
}

static bool choose_alone(const struct iface_selection *selection, const struct attachment *attachment,
			 struct choice *choice, struct error *error)
{
	const struct iface *iface = NULL;
	struct error unsupported;

	if (attachment_is_local(selection->context, attachment) && !selection_is_any(attachment) &&
	    !find_iface(selection, attachment, &iface, error))
		return false;
	if (!iface)
		return true;
	choice->watched = (struct watched_sides){ .iface = iface, .sides = attach_sides(&attachment->options, iface) };
	if (!attachment->by_any)
		return true;

	struct iface copy = *iface;

	choice->left_out = stacking_left_out_of_any(&selection->all, iface, &choice->why);
	if (!choice->left_out && !iface_read_link_type(&copy, &unsupported)) {
		choice->left_out = true;
		snprintf(choice->why.relation, sizeof choice->why.relation, "%.*s",
			 (int)strcspn(unsupported.message, ";"), unsupported.message);
	}
	return true;
}

/* If two interfaces see the same frames, leaves one out. One that the operator named wins over one that `any` added. */
static void choose_between(const struct iface_selection *selection, struct choice *choices, size_t a, size_t b)
{
	const struct attachment *items = selection->context->file->items;
	struct overlap overlap;

	if (!choices[a].watched.iface || !choices[b].watched.iface || choices[a].left_out || choices[b].left_out ||
	    !stacking_overlap(&selection->all, choices[a].watched, choices[b].watched, &overlap))
		return;

	size_t drop = items[a].by_any != items[b].by_any ? (items[a].by_any ? a : b)
							 : (overlap.drop == choices[b].watched.iface ? b : a);

	choices[drop].left_out = true;
	choices[drop].why = overlap;
	choices[drop].why.keep = choices[a + b - drop].watched.iface;
}

static bool is_being_counted(const struct iface_selection *selection, const struct iface *iface)
{
	const struct attachment_file *file = selection->context->file;

	for (size_t i = 0; iface && i < file->count; i++)
		if (is_attached(&file->items[i]) && file->items[i].iface.index == iface->index)
			return true;
	return false;
}

static void leave_out(struct iface_selection *selection, struct attachment *attachment, const struct choice *choice)
{
	const struct iface *iface = choice->watched.iface;
	char reason[sizeof attachment->reason];

	attachment->miscounted |=
		is_attached(attachment) && !iface->unused && is_being_counted(selection, choice->why.keep);
	if (attachment->by_any)
		snprintf(reason, sizeof reason, "%s", choice->why.relation);
	else
		snprintf(reason, sizeof reason, "%s, so only %s is watched, lest frames count twice",
			 choice->why.relation, choice->why.keep->name);
	if (attachment->state != ATTACHMENT_LEFT_OUT && !attachment->by_any)
		notices_say(selection->context->hooks.notices, "%s", reason);
	attachment_detach(selection->context, attachment);
	attachment->iface.index = iface->index;
	attachment->state = ATTACHMENT_LEFT_OUT;
	set_reason(attachment, reason);
}

/* Whether the interface has gone since the list was read. An event will report that. */
static bool has_vanished(const struct attachment *attachment)
{
	return !if_nametoindex(attachment->iface.name) && errno == ENODEV;
}

static void refuse(struct iface_selection *selection, struct attachment *attachment, bool again,
		   const struct error *why)
{
	attachment_detach(selection->context, attachment);
	if (has_vanished(attachment))
		return;
	if (!again)
		notices_say(selection->context->hooks.notices, "%s cannot be watched: %s", attachment->iface.name,
			    why->message);
	attachment->state = ATTACHMENT_REFUSED;
	attachment->retry_at = clock_boot() + RETRY_AFTER;
	set_reason(attachment, why->message);
}

static void attach(struct iface_selection *selection, struct attachment *attachment, const struct iface *iface)
{
	bool refused = attachment->state == ATTACHMENT_REFUSED;
	struct error failure;

	if (refused && clock_boot() < attachment->retry_at)
		return;
	if (!attachment_apply(selection->context, attachment, &selection->all, &failure)) {
		refuse(selection, attachment, refused, &failure);
		attachment->iface.index = iface->index;
		return;
	}
	set_reason(attachment, "");
	if (!attachment->by_any && !selection->quiet)
		notices_say(selection->context->hooks.notices, "%s is back, and is being counted again",
			    attachment->iface.name);
}

static void maintain(struct iface_selection *selection, struct attachment *attachment, const struct iface *iface)
{
	struct attach_context *context = selection->context;
	struct error failure;

	attachment_refresh(attachment, iface);
	if (attachment->fingerprint)
		return;

	bool present = attachment_check(context, attachment, &selection->all);

	if (!present && has_vanished(attachment)) {
		detach_departed(selection, attachment);
	} else if (!present) {
		notices_say(context->hooks.notices, "something took the hooks off %s", attachment->iface.name);
		attach(selection, attachment, iface);
	} else if (!attachment_repair(context, attachment, &failure)) {
		refuse(selection, attachment, false, &failure);
	}
}

static void explain(const struct iface_selection *selection, struct attachment *attachment)
{
	char reason[sizeof attachment->reason];

	attachment_explain(attachment, &selection->all, reason);
	if (*reason && strcmp(reason, attachment->reason) != 0 && !selection->quiet)
		notices_say(selection->context->hooks.notices, "%s: %s", attachment->iface.name, reason);
	set_reason(attachment, reason);
}

/* Whether a new interface was hooked before its first packet. Windows then stay exact, which matters where containers
 * come and go all day. */
static bool missed_nothing(const struct iface_selection *selection, const struct attachment *attachment)
{
	struct iface now;
	struct error ignored;

	return !selection->prog_arrays_were_empty && is_attached(attachment) &&
	       iface_find(attachment->iface.name, &now, &ignored) && now.index == attachment->iface.index && now.unused;
}

static void keep_watched(struct iface_selection *selection, struct attachment *attachment, const struct iface *iface)
{
	uint64_t continuity_id = attachment->continuity_id;

	if (!is_attached(attachment))
		attach(selection, attachment, iface);
	if (is_attached(attachment))
		maintain(selection, attachment,
			 ifaces_find(&selection->all, attachment->iface.index) ?: &attachment->iface);
	if (is_attached(attachment))
		explain(selection, attachment);
	if (attachment->by_any && attachment->continuity_id != continuity_id && !has_vanished(attachment) &&
	    !missed_nothing(selection, attachment))
		attachment_mark_gap(selection_any(selection->context));
}

static void check_remote(struct iface_selection *selection, struct attachment *attachment)
{
	if (selection_is_any(attachment) || !is_attached(attachment) ||
	    attachment_check(selection->context, attachment, &selection->all))
		return;
	attachment->state = ATTACHMENT_MISSING;
	set_reason(attachment, "it was attached in another network namespace, and has gone");
}

static bool note_what_is_shown(struct iface_selection *selection, const struct choice *choices, struct error *error)
{
	struct attachment_file *file = selection->context->file;
	unsigned *sides = calloc(selection->all.count, sizeof *sides);

	if (!sides)
		return error_no_memory(error);
	for (size_t i = 0; i < file->count; i++)
		if (choices[i].watched.iface && is_attached(&file->items[i]))
			sides[choices[i].watched.iface - selection->all.items] = choices[i].watched.sides;
	for (size_t i = 0; i < file->count; i++)
		file->items[i].shown_elsewhere = choices[i].left_out && !file->items[i].by_any &&
						 stacking_is_shown(&selection->all, sides, choices[i].watched);
	free(sides);
	return true;
}

/* Hooks are detached before others are attached, so that no frame is counted twice. */
static bool apply_choices(struct iface_selection *selection, struct choice *choices, struct error *error)
{
	struct attachment_file *file = selection->context->file;

	for (size_t i = 0; i < file->count; i++)
		if (!choose_alone(selection, &file->items[i], &choices[i], error))
			return false;
	for (size_t a = 0; a < file->count; a++)
		for (size_t b = a + 1; b < file->count; b++)
			choose_between(selection, choices, a, b);
	for (size_t i = 0; i < file->count; i++)
		if (choices[i].left_out)
			leave_out(selection, &file->items[i], &choices[i]);
	for (size_t i = 0; i < file->count; i++) {
		if (!attachment_is_local(selection->context, &file->items[i]))
			check_remote(selection, &file->items[i]);
		else if (choices[i].watched.iface && !choices[i].left_out)
			keep_watched(selection, &file->items[i], choices[i].watched.iface);
	}
	return note_what_is_shown(selection, choices, error);
}

static bool complete_list(struct iface_selection *selection, struct error *error)
{
	const struct attachment_file *file = selection->context->file;

	for (size_t i = 0; i < file->count; i++)
		if (attachment_is_local(selection->context, &file->items[i]) &&
		    file->items[i].state != ATTACHMENT_MISSING &&
		    !ifaces_complete(&selection->all, file->items[i].iface.index, error))
			return false;
	return true;
}

bool selection_update(struct iface_selection *selection, struct error *error)
{
	if (!complete_list(selection, error) || !drop_departed(selection, error))
		return false;
	add_arrivals(selection);

	struct choice *choices = calloc(selection->context->file->count + 1, sizeof *choices);
	bool good = choices ? apply_choices(selection, choices, error) : error_no_memory(error);

	free(choices);
	return good;
}

void selection_replay(struct iface_selection *selection, const struct iface *changed)
{
	struct attachment_file *file = selection->context->file;
	const struct iface *known = ifaces_find(&selection->all, changed->index);
	bool joined = changed->master && (!known || known->master != changed->master);
	struct overlap overlap;

	if (!ifaces_put(&selection->all, changed) || !joined)
		return;
	for (struct attachment *upper = file->items; upper < file->items + file->count; upper++) {
		struct watched_sides above = watched_by(selection, upper);

		if (!is_attached(upper) || !above.iface ||
		    !(above.iface->has_members || stacking_parent(&selection->all, above.iface)))
			continue;
		for (const struct attachment *lower = file->items; lower < file->items + file->count; lower++) {
			struct watched_sides below = watched_by(selection, lower);

			if (lower != upper && is_attached(lower) && below.iface &&
			    stacking_overlap(&selection->all, above, below, &overlap))
				upper->miscounted = true;
		}
	}
}

bool selection_refuse(const struct overlap *overlap, struct error *error)
{
	return error_set(error, ERROR_RUNTIME, "%s, so watching both would count frames twice; watch %s, and not %s",
			 overlap->relation, overlap->keep->name, overlap->drop->name);
}

static bool overlaps(const struct iface_selection *selection, const struct attachment *attachment,
		     const struct iface *iface, const struct attach_options *options, struct overlap *overlap)
{
	struct watched_sides existing = watched_by(selection, attachment);
	struct watched_sides wanted = { .iface = ifaces_find(&selection->all, iface->index),
					.sides = attach_sides(options, iface) };

	return is_attached(attachment) && existing.iface && wanted.iface && existing.iface != wanted.iface &&
	       stacking_overlap(&selection->all, existing, wanted, overlap);
}

bool selection_admits(const struct iface_selection *selection, const struct iface *iface,
		      const struct attach_options *options, struct error *error)
{
	const struct attachment_file *file = selection->context->file;
	struct overlap overlap;

	for (size_t i = 0; i < file->count; i++) {
		const struct attachment *other = &file->items[i];

		if (!attachment_is_local(selection->context, other) && is_attached(other) &&
		    other->iface.index == iface->index)
			return error_set(error, ERROR_RUNTIME,
					 "%s has the same index as %s, which is attached in another network namespace",
					 iface->name, other->iface.name);
		if (!other->by_any && overlaps(selection, other, iface, options, &overlap))
			return selection_refuse(&overlap, error);
	}
	return true;
}

void selection_make_room(struct iface_selection *selection, const struct iface *iface,
			 const struct attach_options *options)
{
	struct attachment_file *file = selection->context->file;
	struct overlap overlap;

	for (size_t i = 0; i < file->count; i++)
		if (file->items[i].by_any && overlaps(selection, &file->items[i], iface, options, &overlap))
			attachment_detach(selection->context, &file->items[i]);
}
