#include "userspace/kernel/attach/attachment.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cql/types/secure_random.h"
#include "cql/types/time_parse.h"
#include "userspace/kernel/attach/attachment_file.h"
#include "userspace/kernel/attach/hook_kind.h"
#include "userspace/kernel/attach/offloads.h"
#include "userspace/kernel/clock.h"

/* When moving from XDP to tc, wait this long: a frame that XDP has counted may still be in GRO or a backlog queue. */
enum { XDP_TO_TC_PAUSE_US = 10000 };

/* How long a mirror discards without renewal. Each switch renews it, at least once a second. */
#define DISCARD_LEASE (3 * SECOND)

/* When another program gets in front of a hook, the hook moves to the front again: at once for the first few times, and
 * then with exponential backoff, because the other program may be doing the same. */
enum { IMMEDIATE_MOVES = 3, DOUBLINGS = 8 };
#define FIRST_MOVE_WAIT (15 * SECOND)
#define MOVES_FORGOTTEN_AFTER (600 * SECOND)

unsigned attach_sides(const struct attach_options *options, const struct iface *iface)
{
	/* Loopback receives everything that it sends, so hooking both sides would count twice. */
	return (options->in ? SIDE_IN : 0) | (options->out && !(options->in && iface->loopback) ? SIDE_OUT : 0);
}

static bool wants(const struct attachment *attachment, int side)
{
	return attach_sides(&attachment->options, &attachment->iface) & (side == HOOK_IN ? SIDE_IN : SIDE_OUT);
}

static enum hook_point ingress_point(const struct attach_options *options)
{
	return options->mirror ? HOOK_MIRROR : options->mode == ATTACH_XDP ? HOOK_XDP : HOOK_TC_IN;
}

unsigned attach_prog_arrays(const struct attach_options *options, const struct iface *iface)
{
	unsigned sides = attach_sides(options, iface);

	return (sides & SIDE_IN ? 1U << prog_array_number(ingress_point(options), iface->link) : 0) |
	       (sides & SIDE_OUT ? 1U << prog_array_number(HOOK_TC_OUT, iface->link) : 0);
}

unsigned attachment_prog_arrays(const struct attachment *attachment)
{
	unsigned prog_arrays = 0;

	for (const struct hook *hook = attachment->hooks; hook < attachment->hooks + LENGTH(attachment->hooks); hook++)
		prog_arrays |= hook->handle ? 1U << prog_array_number(hook->point, attachment->iface.link) : 0;
	return prog_arrays;
}

void attachment_mark_gap(struct attachment *attachment)
{
	attachment->continuity_id = random_u64();
}

/* The members that only iface_find sets are kept. */
void attachment_refresh(struct attachment *attachment, const struct iface *listed)
{
	struct iface fresh = *listed;

	memcpy(fresh.name, attachment->iface.name, sizeof fresh.name);
	memcpy(fresh.driver, attachment->iface.driver, sizeof fresh.driver);
	fresh.link = attachment->iface.link;
	fresh.strips_vlan = attachment->iface.strips_vlan;
	fresh.lro = attachment->iface.lro;
	attachment->iface = fresh;
}

static void detach_hook(struct attach_context *context, struct attachment *attachment, int side)
{
	if (attachment->hooks[side].handle)
		attachment_mark_gap(attachment);
	hook_detach(&context->hooks, &attachment->hooks[side], attachment_is_local(context, attachment));
	attachment->precedence[side].behind = false;
}

static bool load_stub(struct attach_context *context, const struct iface *iface, enum hook_point point,
		      struct stub *stub, struct error *error)
{
	const struct bpffs *bpffs = context->hooks.bpffs;
	size_t number = prog_array_number(point, iface->link);
	int prog_array = context->array_owner && !bpffs ? context->array_owner->private_prog_arrays[number]
							: prog_array_open(bpffs, number, error);
	bool loaded = prog_array >= 0 && hook_load_stub(stub, &context->stubs, prog_array, point, iface->link, error);

	if (bpffs && prog_array >= 0)
		close(prog_array);
	return loaded;
}

/* The old hook is detached before the new one is attached, so that no packet is counted twice. The stub is loaded
 * before that, to keep the gap short. */
static bool attach_new_hook(struct attach_context *context, struct attachment *attachment, enum hook_point point,
			    struct error *error)
{
	int side = point == HOOK_TC_OUT ? HOOK_OUT : HOOK_IN;
	struct hook *hook = &attachment->hooks[side];
	bool after_xdp = hook_is_in_driver(hook) && !hook_kind_at(point)->in_driver;
	struct stub stub;

	if (!load_stub(context, &attachment->iface, point, &stub, error))
		return false;
	detach_hook(context, attachment, side);
	if (after_xdp)
		usleep(XDP_TO_TC_PAUSE_US);
	*hook = hook_plan(&attachment->iface, point, &stub);
	attachment_mark_gap(attachment);
	attachment->fingerprint = 0;

	bool good = attachment_file_save(context->file, error) &&
		    hook_attach(&context->hooks, hook, &attachment->iface, &stub, error);

	stub_close(&stub);
	if (!good)
		detach_hook(context, attachment, side);
	return good;
}

static bool is_at(const struct attachment *attachment, enum hook_point point)
{
	const struct hook *hook = &attachment->hooks[point == HOOK_TC_OUT ? HOOK_OUT : HOOK_IN];

	return hook->handle && hook->point == point;
}

static bool ensure_hook(struct attach_context *context, struct attachment *attachment, enum hook_point point,
			struct error *error)
{
	return is_at(attachment, point) || attach_new_hook(context, attachment, point, error);
}

static bool begin_promiscuity(struct attach_context *context, struct attachment *attachment, struct error *error)
{
	if (!context->hooks.bpffs) {
		if (!attachment->made_promiscuous)
			attachment->promiscuous_socket = iface_hold_promiscuous(&attachment->iface, error);
		return attachment->made_promiscuous = attachment->promiscuous_socket >= 0;
	}
	if (attachment->iface.promiscuous_flag)
		return true;
	attachment->made_promiscuous = true;
	if (!attachment_file_save(context->file, error))
		return false;

	int code = iface_set_promiscuous_flag(attachment->iface.index, true);

	return !code || error_system(error, code, "cannot make %s promiscuous", attachment->iface.name);
}

static void end_promiscuity(const struct attach_context *context, struct attachment *attachment)
{
	if (attachment->made_promiscuous && !context->hooks.bpffs)
		close(attachment->promiscuous_socket);
	else if (attachment->made_promiscuous && attachment_is_local(context, attachment))
		iface_set_promiscuous_flag(attachment->iface.index, false);
	attachment->made_promiscuous = false;
}

static bool turn_offloads_off(struct attach_context *context, struct attachment *attachment, struct error *error)
{
	struct iface *iface = &attachment->iface;
	uint32_t unfit = 0;
	/* Skipped if the mirror is already hooked, because drivers change offloads themselves when XDP is attached. */
	int code = is_at(attachment, HOOK_MIRROR) ? 0 : offloads_unfit_for_mirror(iface->index, &unfit);

	if (!code && unfit) {
		if (!context->hooks.bpffs &&
		    !exit_cleanup_restore_offloads(&attachment->offloads_exit_cleanup, iface->index, unfit, error))
			return false;
		attachment->offloads_off |= unfit;
		if (!attachment_file_save(context->file, error))
			return false;
		code = offloads_set(iface->index, unfit, false);
	}
	return code ? error_system(error, code, "cannot turn off the receive offloads of %s", iface->name)
		    : offloads_read(iface, error);
}

static void restore_offloads(const struct attach_context *context, struct attachment *attachment)
{
	if (attachment->offloads_off && !context->hooks.bpffs)
		exit_cleanup_finish(&attachment->offloads_exit_cleanup);
	else if (attachment->offloads_off && attachment_is_local(context, attachment))
		offloads_set(attachment->iface.index, attachment->offloads_off, true);
	attachment->offloads_off = 0;
}

/* Promiscuous mode ends first, so that mirrored frames never reach the stack. Offloads are restored last, because some
 * drivers refuse LRO while XDP is attached. */
void attachment_detach(struct attach_context *context, struct attachment *attachment)
{
	end_promiscuity(context, attachment);
	detach_hook(context, attachment, HOOK_IN);
	detach_hook(context, attachment, HOOK_OUT);
	restore_offloads(context, attachment);
	attachment->state = ATTACHMENT_MISSING;
}

/* Describes how the host uses the interface, as words to follow its name, or writes "" if it is unused. A failed lookup
 * counts as a use. */
static void find_use(const struct attach_context *context, const struct ifaces *all, const struct iface *iface,
		     char text[STACKING_TEXT_SIZE])
{
	const struct iface *master = ifaces_find(all, iface->master), *upper = NULL;
	char address[INET6_ADDRSTRLEN], route[ROUTE_TEXT_SIZE] = "";
	int code = iface_routable_address(iface->index, address);

	for (const struct iface *other = all->items; other < all->items + all->count; other++)
		if (other->linked == iface->index && stacking_parent(all, other))
			upper = other;
	if (!code)
		code = iface_route(iface->index, route);
	*text = '\0';
	if (*address)
		snprintf(text, STACKING_TEXT_SIZE, "has the address %s", address);
	else if (*route)
		snprintf(text, STACKING_TEXT_SIZE, "carries the route to %s", route);
	else if (iface->master)
		snprintf(text, STACKING_TEXT_SIZE, "is a member of %s", master ? master->name : "a bridge or bond");
	else if (upper)
		snprintf(text, STACKING_TEXT_SIZE, "has %s stacked on it", upper->name);
	else if (device_probe_read(&context->probe, iface->index).has_upper)
		snprintf(text, STACKING_TEXT_SIZE, "has a device stacked on it, perhaps in another network namespace");
	else if (code)
		snprintf(text, STACKING_TEXT_SIZE, "may have an address or a route (%s)", strerror(code));
}

static bool prepare_mirror(struct attach_context *context, struct attachment *attachment, const struct ifaces *all,
			   struct error *error)
{
	char use[STACKING_TEXT_SIZE];

	find_use(context, all, &attachment->iface, use);
	if (*use)
		return error_set(
			error, ERROR_RUNTIME,
			"%s %s, so the host uses it, and --mirror would discard its traffic; use --promisc, or a "
			"port of its own",
			attachment->iface.name, use);
	*attachment->in_use = '\0';
	return turn_offloads_off(context, attachment, error);
}

static bool hook_ingress(struct attach_context *context, struct attachment *attachment, const struct ifaces *all,
			 struct error *error)
{
	enum hook_point point = ingress_point(&attachment->options);
	const struct hook_kind *kind = hook_kind_at(point);
	struct iface iface = attachment->iface;

	/* The program in the XDP slot is our own, and can be replaced. */
	if (hook_is_in_driver(&attachment->hooks[HOOK_IN]))
		iface.xdp_program = 0;
	return (!kind->fits || kind->fits(&iface, point, error)) &&
	       (point != HOOK_MIRROR || prepare_mirror(context, attachment, all, error)) &&
	       ensure_hook(context, attachment, point, error);
}

/* The steps that can fail come before those that remove hooks or restore settings. */
bool attachment_apply(struct attach_context *context, struct attachment *attachment, const struct ifaces *all,
		      struct error *error)
{
	const struct attach_options *options = &attachment->options;
	bool promiscuous = options->promiscuous || options->mirror;
	struct iface iface;

	attachment->state = ATTACHMENT_MISSING;
	if (!iface_find(attachment->iface.name, &iface, error))
		return false;
	if (iface.index != attachment->iface.index)
		attachment_detach(context, attachment);
	/* Keep the requested name. If the interface was missing at the time, that may be an alternative name. */
	memcpy(iface.name, attachment->iface.name, sizeof iface.name);
	attachment->iface = iface;
	for (int side = HOOK_IN; side <= HOOK_OUT; side++) {
		/* A copy, so that the next attachment_check still sees any other change. */
		struct hook unchanged = attachment->hooks[side];

		if (unchanged.handle && hook_check(&context->hooks, &unchanged, true).place == HOOK_GONE)
			detach_hook(context, attachment, side);
	}
	if (!promiscuous)
		end_promiscuity(context, attachment);
	if ((context->array_owner &&
	     !context->array_owner->open(context->array_owner, attach_prog_arrays(options, &iface), error)) ||
	    (wants(attachment, HOOK_OUT) && !ensure_hook(context, attachment, HOOK_TC_OUT, error)) ||
	    (wants(attachment, HOOK_IN) && !hook_ingress(context, attachment, all, error)) ||
	    (promiscuous && !begin_promiscuity(context, attachment, error)))
		return false;
	for (int side = HOOK_IN; side <= HOOK_OUT; side++)
		if (!wants(attachment, side))
			detach_hook(context, attachment, side);
	if (!options->mirror)
		restore_offloads(context, attachment);
	attachment->fingerprint = 0;
	attachment->state = ATTACHMENT_ATTACHED;
	return true;
}

static bool check_hook(struct attach_context *context, struct attachment *attachment, int side)
{
	struct precedence *precedence = &attachment->precedence[side];
	struct hook_position position =
		hook_check(&context->hooks, &attachment->hooks[side], attachment_is_local(context, attachment));
	bool behind = position.place == HOOK_BEHIND || position.place == HOOK_STUCK;

	if (position.place != HOOK_FIRST && !precedence->behind)
		attachment_mark_gap(attachment);
	if (position.place == HOOK_IN_DOUBT)
		attachment->fingerprint = 0;
	if (behind && !precedence->behind && clock_boot() - precedence->moved_at > MOVES_FORGOTTEN_AFTER)
		precedence->moves = 0;
	attachment->miscounted |= precedence->behind;
	precedence->behind = behind;
	precedence->stuck = position.place == HOOK_STUCK;
	memcpy(precedence->blocker, position.blocker, sizeof precedence->blocker);
	return position.place != HOOK_GONE;
}

/* The fingerprint is read first, so that a change during the check triggers another check. */
bool attachment_check(struct attach_context *context, struct attachment *attachment, const struct ifaces *all)
{
	bool local = attachment_is_local(context, attachment), present = true;
	struct device_facts facts = { 0 };
	struct error ignored;

	if (local) {
		facts = device_probe_read(&context->probe, attachment->iface.index);
		offloads_read(&attachment->iface, &ignored);
	}
	attachment->fingerprint = facts.fingerprint;
	attachment->miscounted |= attachment->behind_mirror;
	attachment->behind_mirror = facts.has_mirror && is_at(attachment, HOOK_TC_IN);
	for (int side = HOOK_IN; side <= HOOK_OUT; side++) {
		const struct hook *hook = &attachment->hooks[side];

		present &= !hook->handle || check_hook(context, attachment, side);
		if (hook->handle && hook_kind_of(hook)->needs_tcx_revision && !facts.knows_tcx)
			attachment->fingerprint = 0;
	}
	/* `in_use` is never reset. If discarding resumed when a DHCP lease ran out, the lease could never be
	 * renewed. */
	if (local && is_at(attachment, HOOK_MIRROR) && !*attachment->in_use)
		find_use(context, all, &attachment->iface, attachment->in_use);
	return present;
}

static bool may_move(const struct precedence *precedence)
{
	int64_t wait = precedence->moves < IMMEDIATE_MOVES
			       ? 0
			       : FIRST_MOVE_WAIT << MIN(precedence->moves - IMMEDIATE_MOVES, DOUBLINGS);

	return precedence->behind && !precedence->stuck && clock_boot() - precedence->moved_at >= wait;
}

bool attachment_may_move(const struct attachment *attachment)
{
	return may_move(&attachment->precedence[HOOK_IN]) || may_move(&attachment->precedence[HOOK_OUT]);
}

static bool move_to_front(struct attach_context *context, struct attachment *attachment, int side, struct error *error)
{
	struct precedence *precedence = &attachment->precedence[side];

	precedence->moves++;
	precedence->moved_at = clock_boot();
	if (!attach_new_hook(context, attachment, attachment->hooks[side].point, error))
		return false;
	notices_say(context->hooks.notices,
		    "%s had gone in front of pktql's at %s of %s, and may have hidden packets; pktql's is first again",
		    precedence->blocker, hook_name(&attachment->hooks[side]), attachment->iface.name);
	return true;
}

static bool replace_stub(struct attach_context *context, struct attachment *attachment, struct hook *hook,
			 struct error *error)
{
	struct stub stub;

	if (!load_stub(context, &attachment->iface, hook->point, &stub, error))
		return false;

	bool good = hook_replace_stub(&context->hooks, hook, &stub, error);

	stub_close(&stub);
	attachment->fingerprint = 0;
	return good;
}

bool attachment_repair(struct attach_context *context, struct attachment *attachment, struct error *error)
{
	for (int side = HOOK_IN; side <= HOOK_OUT; side++) {
		struct hook *hook = &attachment->hooks[side];

		if (!wants(attachment, side))
			detach_hook(context, attachment, side);
		if (hook_has_old_stub(hook) && !replace_stub(context, attachment, hook, error))
			return false;
		if (may_move(&attachment->precedence[side]) && !move_to_front(context, attachment, side, error))
			return false;
	}
	return true;
}

void attachment_keep_discarding(const struct attach_context *context, const struct attachment *attachment,
				int64_t since_last)
{
	if (attachment->state != ATTACHMENT_ATTACHED || !is_at(attachment, HOOK_MIRROR) ||
	    !attachment_is_local(context, attachment))
		return;
	hook_discard_for(&context->hooks, &attachment->hooks[HOOK_IN], *attachment->in_use ? 0 : DISCARD_LEASE);
	if (since_last > DISCARD_LEASE && !*attachment->in_use)
		notices_say(context->hooks.notices,
			    "pktql was held up, as by a reader of its output, so for %.1f s the frames of %s were "
			    "counted but not discarded",
			    (double)(since_last - DISCARD_LEASE) / SECOND, attachment->iface.name);
}

__attribute__((format(printf, 2, 3))) static void add_note(char text[ATTACHMENT_REASON_SIZE], const char *format, ...)
{
	size_t used = strlen(text);
	va_list arguments;

	if (used && used + strlen("; ") < ATTACHMENT_REASON_SIZE)
		used = (size_t)(stpcpy(text + used, "; ") - text);
	va_start(arguments, format);
	vsnprintf(text + used, ATTACHMENT_REASON_SIZE - used, format, arguments);
	va_end(arguments);
}

void attachment_explain(const struct attachment *attachment, const struct ifaces *all,
			char text[ATTACHMENT_REASON_SIZE])
{
	const struct iface *iface = &attachment->iface, *xdp = stacking_xdp_below(all, iface);
	char program[PROGRAM_TEXT_SIZE];

	*text = '\0';
	for (int side = HOOK_IN; side <= HOOK_OUT; side++) {
		const struct precedence *precedence = &attachment->precedence[side];

		if (precedence->behind)
			add_note(text, "%s %s at %s and can hide packets, so windows are partial", precedence->blocker,
				 precedence->stuck ? "runs before pktql" : "keeps going in front of pktql",
				 hook_name(&attachment->hooks[side]));
	}
	if (attachment->behind_mirror)
		add_note(text, "another pktql's --mirror can discard its frames before tc, so windows are partial: ask "
			       "that one");
	else if (is_at(attachment, HOOK_TC_IN) && xdp && !stub_identify(xdp->xdp_program, program))
		add_note(text, XDP_AHEAD_TEXT, program, xdp->name);
	if (is_at(attachment, HOOK_MIRROR) && *attachment->in_use)
		add_note(text, "its frames are no longer discarded, as it %s", attachment->in_use);
	if (is_at(attachment, HOOK_MIRROR) && !iface->up)
		add_note(text, "it is down: run 'ip link set %s up'", iface->name);
	if (hook_is_in_driver(&attachment->hooks[HOOK_IN]) && iface->strips_vlan &&
	    (iface->master || iface->promiscuous || attachment->made_promiscuous))
		add_note(text,
			 "it strips VLAN tags before XDP sees them, so len lacks their 4 bytes: 'ethtool -K "
			 "%s " IFACE_KEEP_TAGS "' or --mode tc mends that",
			 iface->name);
}
