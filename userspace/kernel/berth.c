#include "userspace/kernel/berth.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "cql/types/moment.h"
#include "cql/types/random.h"
#include "userspace/kernel/clock.h"
#include "userspace/kernel/ledger.h"
#include "userspace/kernel/linker.h"

enum { IN, OUT };

enum {
	LOADER_PATIENCE_MS = 30000, /* another loader may be waiting for drivers to reset their links */
	RETRY_SECONDS = 5,
	/* A frame that XDP has counted may wait in GRO or a backlog before it comes to tc. */
	XDP_TO_TC_PAUSE_US = 10000,
};

#define MISSING "the interface does not exist"

/* One visit to the ledger. */
struct visit {
	struct ledger ledger;
	uint64_t namespace;
	struct gatekeeper *keeper; /* NULL for the loader, which tells the daemon afterwards and waits for it */
	struct notices *notices;
	struct error *error;
};

static bool begin(struct visit *visit, const struct runtime *runtime, int patience_ms, struct notices *notices,
		  struct error *error)
{
	*visit = (struct visit){ .namespace = iface_namespace(), .notices = notices, .error = error };
	return ledger_open(&visit->ledger, runtime, patience_ms, error);
}

static bool is_local(const struct visit *visit, const struct ledger_entry *entry)
{
	return entry->namespace == visit->namespace;
}

static size_t gate_of(const struct iface *iface, enum hook_point point)
{
	return gate_number((struct variant){ point == HOOK_XDP, iface->link,
					     point == HOOK_TC_OUT ? DIRECTION_OUT : DIRECTION_IN });
}

static void set_reason(struct ledger_entry *entry, const char *reason)
{
	snprintf(entry->reason, sizeof entry->reason, "%.*s", (int)sizeof entry->reason - 1, reason);
}

/* What follows the semicolon is advice to use tc, which has been taken. */
static void set_reason_for_tc(struct ledger_entry *entry, const struct error *why)
{
	set_reason(entry, why->message);
	entry->reason[strcspn(entry->reason, ";")] = '\0';
}

static void restamp(struct ledger_entry *entry)
{
	entry->stamp = random_u64();
}

static void take_off(struct visit *visit, struct ledger_entry *entry, int side)
{
	if (entry->hooks[side].handle)
		restamp(entry);
	hook_unpin(visit->ledger.runtime, &entry->hooks[side], is_local(visit, entry));
}

static void end_promiscuity(struct visit *visit, struct ledger_entry *entry)
{
	if (entry->made_promiscuous && is_local(visit, entry))
		iface_set_promiscuous_flag(entry->iface.index, false);
	entry->made_promiscuous = false;
}

static void vacate(struct visit *visit, struct ledger_entry *entry)
{
	take_off(visit, entry, IN);
	take_off(visit, entry, OUT);
	end_promiscuity(visit, entry);
	entry->attached = false;
}

static bool is_at(const struct ledger_entry *entry, enum hook_point point)
{
	const struct pinned_hook *hook = &entry->hooks[point == HOOK_TC_OUT];

	return hook->handle && hook->point == point;
}

/* The hook that it replaces goes first, so that no packet meets both, but only when all else is ready. */
static bool put_on(struct visit *visit, struct ledger_entry *entry, enum hook_point point, struct error *error)
{
	const struct runtime *runtime = visit->ledger.runtime;
	int side = point == HOOK_TC_OUT;

	if (is_at(entry, point))
		return true;

	int gate = gate_open(runtime, gate_of(&entry->iface, point), error);

	if (gate < 0)
		return false;

	int stub = linker_load_stub(gate, point == HOOK_XDP, error);

	close(gate);
	if (stub < 0)
		return false;
	if (visit->keeper)
		visit->keeper->open(visit->keeper, gate_of(&entry->iface, point));

	bool after_xdp = side == IN && is_at(entry, HOOK_XDP);

	take_off(visit, entry, side);
	if (after_xdp)
		usleep(XDP_TO_TC_PAUSE_US);
	entry->hooks[side] = hook_plan_pinned(&entry->iface, point, stub);
	restamp(entry);

	bool good = ledger_save(&visit->ledger, error) &&
		    hook_pin(runtime, &entry->hooks[side], &entry->iface, stub, visit->notices, error);

	close(stub);
	if (!good)
		take_off(visit, entry, side);
	return good;
}

static bool hook_ingress(struct visit *visit, struct ledger_entry *entry, const struct berth_order *before)
{
	const struct berth_order *order = &entry->order;
	struct iface iface = entry->iface;
	struct error why;

	/* What we did ourselves is no obstacle. */
	if (is_at(entry, HOOK_XDP))
		iface.xdp_program = 0;
	if (order->mode == BERTH_TC) {
		set_reason(entry, "asked for with --mode tc");
		return put_on(visit, entry, HOOK_TC_IN, visit->error);
	}
	if (order->mode == BERTH_XDP) {
		set_reason(entry, "asked for with --mode xdp");
		return hook_xdp_possible(&iface, visit->error) && put_on(visit, entry, HOOK_XDP, visit->error);
	}
	if (!hook_prefers_tc(&iface, order->promiscuous, &why)) {
		/* Asking the driver again would cost packets, and perhaps the link. */
		if (is_at(entry, HOOK_TC_IN) && before->mode == BERTH_AUTO && before->promiscuous == order->promiscuous)
			return true;
		set_reason(entry, "the driver has native XDP");
		if (put_on(visit, entry, HOOK_XDP, &why))
			return true;
	}
	set_reason_for_tc(entry, &why);
	return put_on(visit, entry, HOOK_TC_IN, visit->error);
}

static bool begin_promiscuity(struct visit *visit, struct ledger_entry *entry)
{
	if (entry->iface.promiscuous_flag)
		return true;
	entry->made_promiscuous = true;
	if (!ledger_save(&visit->ledger, visit->error))
		return false;

	int code = iface_set_promiscuous_flag(entry->iface.index, true);

	return !code || error_system(visit->error, code, "cannot make %s promiscuous", entry->iface.name);
}

static bool side_holds(const struct visit *visit, const struct ledger_entry *entry, int side)
{
	return !entry->hooks[side].handle ||
	       hook_pinned_holds(visit->ledger.runtime, &entry->hooks[side], is_local(visit, entry));
}

/* Brings the interface into line with the order. What can fail comes before what is given up. The caller saves. */
static bool carry_out(struct visit *visit, struct ledger_entry *entry, struct berth_order order)
{
	struct berth_order before = entry->order;
	char name[IF_NAMESIZE];
	struct iface iface;

	memcpy(name, entry->iface.name, sizeof name);
	if (if_nametoindex(name) != entry->iface.index)
		vacate(visit, entry);
	for (int side = IN; side <= OUT; side++)
		if (!side_holds(visit, entry, side))
			take_off(visit, entry, side);
	if (!order.promiscuous)
		end_promiscuity(visit, entry);
	entry->attached = false;
	if (!iface_find(name, &iface, visit->error))
		return false;
	entry->iface = iface;
	/* An order for a missing interface may have given what turns out to be an alternative name. */
	memcpy(entry->iface.name, name, sizeof name);
	for (size_t i = 0; i < visit->ledger.count; i++) {
		const struct ledger_entry *other = &visit->ledger.items[i];

		if (other == entry || !other->attached || other->iface.index != iface.index)
			continue;
		if (!is_local(visit, other) || if_nametoindex(other->iface.name) == iface.index)
			return error_set(visit->error, ERROR_RUNTIME,
					 "%s has the same index as %s, which is attached%s", name, other->iface.name,
					 is_local(visit, other) ? "" : " in another network namespace");
		/* It was renamed, and still has the hooks of its old name. */
		vacate(visit, &visit->ledger.items[i]);
		return carry_out(visit, entry, order);
	}
	entry->order = order;
	if ((order.out && !put_on(visit, entry, HOOK_TC_OUT, visit->error)) ||
	    (order.in && !hook_ingress(visit, entry, &before)) ||
	    (order.promiscuous && !begin_promiscuity(visit, entry)))
		return false;
	if (!order.in) {
		take_off(visit, entry, IN);
		set_reason(entry, "egress is always counted at tc");
	}
	if (!order.out)
		take_off(visit, entry, OUT);
	entry->refused_index = 0;
	return entry->attached = true;
}

/* One that was renamed or moved to another namespace keeps its hooks, but is no longer the one that was asked for. */
static bool holds(const struct visit *visit, const struct ledger_entry *entry)
{
	return entry->attached &&
	       (!is_local(visit, entry) || if_nametoindex(entry->iface.name) == entry->iface.index) &&
	       side_holds(visit, entry, IN) && side_holds(visit, entry, OUT);
}

static void describe(const struct visit *visit, const struct ledger_entry *entry, bool attached, struct berth *berth)
{
	const char *reason = entry->reason;
	struct iface now;
	struct error ignored;

	*berth = (struct berth){ .order = entry->order, .attached = attached, .stamp = entry->stamp };
	if (attached) {
		/* Offloads and masters change under a hook. */
		bool fresh = is_local(visit, entry) && iface_find(entry->iface.name, &now, &ignored) &&
			     now.index == entry->iface.index;

		berth->iface = fresh ? now : entry->iface;
	} else if (!is_local(visit, entry)) {
		reason = "it was attached in another network namespace, and has gone";
	} else if (!if_nametoindex(entry->iface.name)) {
		reason = MISSING;
	} else if (!entry->refused_index) {
		reason = "its hooks are off, until pktqld runs or it is attached again";
	}
	memcpy(berth->iface.name, entry->iface.name, sizeof berth->iface.name);
	snprintf(berth->reason, sizeof berth->reason, "%s", reason);
	for (int side = IN; attached && side <= OUT; side++) {
		size_t used = strlen(berth->hooks);

		if (!entry->hooks[side].handle)
			continue;
		berth->hooked[side] = true;
		berth->gates[side] = gate_of(&entry->iface, entry->hooks[side].point);
		snprintf(berth->hooks + used, sizeof berth->hooks - used, "%s%s", used ? ", " : "",
			 hook_pinned_name(&entry->hooks[side]));
	}
}

static void attach_again(struct visit *visit, struct ledger_entry *entry, unsigned index)
{
	struct error *outer = visit->error, failure;

	visit->error = &failure;
	if (carry_out(visit, entry, entry->order)) {
		notices_say(visit->notices, "%s is back, and is being counted again", entry->iface.name);
	} else {
		vacate(visit, entry);
		if (entry->refused_index != index)
			notices_say(visit->notices, "%s is back, but cannot be watched: %s", entry->iface.name,
				    failure.message);
		set_reason(entry, failure.message);
		entry->refused_index = index;
		entry->retry_at = clock_boot() + RETRY_SECONDS * SECOND;
	}
	visit->error = outer;
}

/* For one that does not hold. Returns whether the entry has changed. */
static bool mend(struct visit *visit, struct ledger_entry *entry)
{
	unsigned index = if_nametoindex(entry->iface.name);
	bool lost = entry->attached;

	if (!index && errno != ENODEV) /* the lookup needs a socket; taking XDP off for that could reset the link */
		return false;
	if (lost && index == entry->iface.index)
		notices_say(visit->notices, "something took the hooks off %s", entry->iface.name);
	else if (lost)
		notices_say(visit->notices, "%s has gone; its packets are not counted until it is back",
			    entry->iface.name);
	if (!index)
		vacate(visit, entry);
	else if (index != entry->refused_index || clock_boot() >= entry->retry_at)
		attach_again(visit, entry, index);
	else
		return false;
	return lost || index;
}

static bool list(struct visit *visit, bool mending, struct berths *berths)
{
	struct ledger *ledger = &visit->ledger;
	struct error failure;

	if (!ledger->count)
		return true;
	berths->items = calloc(ledger->count, sizeof *berths->items);
	if (!berths->items)
		return error_no_memory(visit->error);
	for (struct ledger_entry *entry = ledger->items; entry < ledger->items + ledger->count; entry++) {
		bool attached = holds(visit, entry);

		if (!attached && mending && is_local(visit, entry) && mend(visit, entry)) {
			attached = entry->attached;
			/* The other interfaces are still counted, so this is no failure of the whole. */
			if (!ledger_save(ledger, &failure))
				notices_say(visit->notices, "%s", failure.message);
		}
		describe(visit, entry, attached, &berths->items[berths->count++]);
	}
	return true;
}

bool berths_tend(const struct runtime *runtime, struct gatekeeper *keeper, struct berths *berths,
		 struct notices *notices, struct error *error)
{
	struct visit visit;
	struct error failure;
	bool read = begin(&visit, runtime, 0, notices, &failure);

	visit.keeper = keeper;
	*berths = (struct berths){ .busy = visit.ledger.lock == -EWOULDBLOCK };

	bool good = berths->busy || (read && list(&visit, true, berths));

	if (!good)
		*error = failure;
	ledger_close(&visit.ledger);
	return good;
}

bool berths_read(const struct runtime *runtime, struct berths *berths, struct error *error)
{
	struct visit visit;

	*berths = (struct berths){ 0 };

	bool good = begin(&visit, runtime, LOADER_PATIENCE_MS, NULL, error) && list(&visit, false, berths);

	ledger_close(&visit.ledger);
	return good;
}

/* Keeps the error that led here. */
static void go_back(struct visit *visit, struct ledger_entry *entry, const struct ledger_entry *before)
{
	struct error *outer = visit->error, ignored;

	visit->error = &ignored;
	entry->order = before->order;
	memcpy(entry->reason, before->reason, sizeof entry->reason);
	if (!before->namespace) {
		vacate(visit, entry);
		ledger_remove(&visit->ledger, entry);
	} else if (!carry_out(visit, entry, before->order)) {
		vacate(visit, entry);
	}
	ledger_save(&visit->ledger, &ignored);
	visit->error = outer;
}

static bool give_order(struct visit *visit, const char *name, struct berth_order order, bool missing)
{
	struct ledger_entry *entry = ledger_find(&visit->ledger, name);

	if (entry && !is_local(visit, entry))
		return error_set(visit->error, ERROR_RUNTIME,
				 "an interface named %s is attached in another network namespace; detach that, or use "
				 "another --runtime-dir",
				 name);
	if (!entry)
		entry = ledger_add(&visit->ledger, name, visit->error);
	if (!entry)
		return false;

	struct ledger_entry before = *entry;

	entry->namespace = visit->namespace;
	if (missing) {
		vacate(visit, entry);
		entry->order = order;
		return ledger_save(&visit->ledger, visit->error);
	}
	if (carry_out(visit, entry, order) && ledger_save(&visit->ledger, visit->error))
		return true;
	go_back(visit, entry, &before);
	return false;
}

/* The kernel's rule. */
static bool could_be_name(const char *name)
{
	return *name && strlen(name) < IF_NAMESIZE && !strpbrk(name, "/: \t\n\v\f\r") && strcmp(name, ".") != 0 &&
	       strcmp(name, "..") != 0;
}

bool berth_attach(const struct runtime *runtime, const char *name, struct berth_order order, bool may_be_missing,
		  struct notices *notices, struct error *error)
{
	bool missing = may_be_missing && could_be_name(name) && !if_nametoindex(name);
	struct iface iface;
	struct visit visit;

	if (!missing && !iface_find(name, &iface, error))
		return false;

	bool good = begin(&visit, runtime, LOADER_PATIENCE_MS, notices, error) &&
		    give_order(&visit, missing ? name : iface.name, order, missing);

	ledger_close(&visit.ledger);
	return good;
}

static void withdraw(struct visit *visit, struct ledger_entry *entry)
{
	if (!is_local(visit, entry) && (entry->hooks[IN].filter || entry->hooks[OUT].filter || entry->made_promiscuous))
		notices_say(visit->notices,
			    "%s was attached in another network namespace; if it is still there, it keeps its %s",
			    entry->iface.name,
			    entry->made_promiscuous ? "promiscuous flag and any tc filters" : "tc filters");
	vacate(visit, entry);
	ledger_remove(&visit->ledger, entry);
}

static bool withdraw_named(struct visit *visit, const char *name)
{
	struct ledger_entry *entry = ledger_find(&visit->ledger, name);
	struct iface iface;
	struct error ignored;

	if (!entry && iface_find(name, &iface, &ignored))
		entry = ledger_find(&visit->ledger, iface.name);
	if (!entry) {
		notices_say(visit->notices, "%.200s is not attached", name);
		return true;
	}
	withdraw(visit, entry);
	return ledger_save(&visit->ledger, visit->error);
}

static bool withdraw_all(struct visit *visit, bool read)
{
	struct ledger *ledger = &visit->ledger;

	if (ledger->lock < 0)
		return read;
	if (!read)
		notices_say(visit->notices,
			    "the record of the hooks cannot be read, so any promiscuous flag or clsact filter stays");
	while (ledger->count)
		withdraw(visit, &ledger->items[ledger->count - 1]);
	return hook_unpin_all(ledger->runtime, visit->error) && ledger_save(ledger, visit->error);
}

bool berth_detach(const struct runtime *runtime, const char *name, struct notices *notices, struct error *error)
{
	struct visit visit;
	struct error failure;
	bool read = begin(&visit, runtime, LOADER_PATIENCE_MS, notices, &failure);
	bool good = name ? read && withdraw_named(&visit, name) : withdraw_all(&visit, read);

	if (!good)
		*error = failure;
	ledger_close(&visit.ledger);
	return good;
}
