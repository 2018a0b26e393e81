#include "userspace/kernel/attach/clsact_filter.h"

#include <arpa/inet.h>
#include <errno.h>
#include <linux/if_ether.h>
#include <linux/pkt_cls.h>
#include <linux/pkt_sched.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/un.h>
#include <unistd.h>

#include "cql/types/secure_random.h"
#include "userspace/kernel/attach/netlink.h"

#define NAME_PREFIX "pktql:"

/* The names of our filters. Other versions read them, so they must not change. Each new filter copies `own-qdisc` from
 * those already there, so that the last to be removed knows whether to remove the qdisc too. */
static const char *const names[2][2] = {
	/* Indexed by whether the filter is persistent, and whether we made the qdisc. */
	{ NAME_PREFIX "leased", NAME_PREFIX "leased:own-qdisc" },
	{ NAME_PREFIX "standing", NAME_PREFIX "standing:own-qdisc" },
};

enum {
	PRIORITIES_TRIED = 256,
	LOCK_WAIT_MS = 3000,
};

/* Leases and locks are abstract socket names: like an ifindex they belong to a network namespace, and they are freed
 * however their holder exits. Handle 0, which no filter has, names the interface's lock. Returns a descriptor, or a
 * negative errno. */
static int claim(unsigned ifindex, uint32_t handle)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "pktql/clsact/%u/%x", ifindex, handle);
	int holder = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);

	if (holder < 0)
		return -errno;
	if (bind(holder, (struct sockaddr *)&address, offsetof(struct sockaddr_un, sun_path) + 1 + length) == 0)
		return holder;

	int code = errno;

	close(holder);
	return -code;
}

static void release(int holder)
{
	if (holder >= 0)
		close(holder);
}

/* Keeps one process from deleting a qdisc while another adds a filter to it. Any user can take the name, and a holder
 * can be stopped, so after a timeout the work goes ahead without the lock. */
static int lock(unsigned ifindex)
{
	int holder;

	for (int waited = 0; (holder = claim(ifindex, 0)) == -EADDRINUSE && waited < LOCK_WAIT_MS; waited++)
		usleep(1000);
	return holder;
}

static bool is_leased(unsigned ifindex, uint32_t handle)
{
	int holder = claim(ifindex, handle);

	release(holder);
	return holder < 0;
}

static uint32_t side(bool egress)
{
	return TC_H_MAKE(TC_H_CLSACT, egress ? TC_H_MIN_EGRESS : TC_H_MIN_INGRESS);
}

static struct nlmsghdr *request(struct netlink *netlink, uint16_t type, uint16_t flags, struct tcmsg target)
{
	struct nlmsghdr *message = netlink_request(netlink, type, flags, sizeof target);

	memcpy(mnl_nlmsg_get_payload(message), &target, sizeof target);
	return message;
}

static const struct nlattr *tc_attribute(const struct nlmsghdr *reply, uint16_t type)
{
	return netlink_attribute(reply, sizeof(struct tcmsg), type);
}

static int change_qdisc(struct netlink *netlink, unsigned ifindex, uint16_t type, uint16_t flags)
{
	struct tcmsg qdisc = { .tcm_ifindex = (int)ifindex,
			       .tcm_parent = TC_H_CLSACT,
			       .tcm_handle = TC_H_MAJ(TC_H_CLSACT) };

	mnl_attr_put_strz(request(netlink, type, flags, qdisc), TCA_KIND, "clsact");
	return netlink_run(netlink);
}

/* The result of listing an interface's filters. */
struct listing {
	struct clsact_survey survey;
	uint32_t wanted; /* set by the caller: a handle to look for, or 0 */
	bool found;
	struct tcmsg removable;          /* the wanted filter, or else a stale one */
	struct clsact_position position; /* of the wanted filter, if only its side was listed */
};

/* Records the first foreign filter that runs before ours; the kernel lists filters in running order. Chains other than
 * 0 are reached only by a verdict, so they are ignored. A priority holds one classifier and one protocol, so ours can
 * get ahead only of a BPF filter for all protocols. */
static void note_other_filter(struct listing *listing, const struct nlmsghdr *reply, const char *kind)
{
	const struct tcmsg *filter = mnl_nlmsg_get_payload(reply);
	struct clsact_position *position = &listing->position;

	if (listing->found || netlink_number(tc_attribute(reply, TCA_CHAIN)) || position->blocker_priority)
		return;
	position->blocker_priority = TC_H_MAJ(filter->tcm_info) >> 16;
	position->stuck = strcmp(kind, "bpf") != 0 || TC_H_MIN(filter->tcm_info) != htons(ETH_P_ALL);
	snprintf(position->blocker_kind, sizeof position->blocker_kind, "%s", kind);
}

static void note_filter(struct listing *listing, const struct nlmsghdr *reply)
{
	const struct tcmsg *filter = mnl_nlmsg_get_payload(reply);
	const char *kind = netlink_text(tc_attribute(reply, TCA_KIND));
	bool bpf = strcmp(kind, "bpf") == 0;

	/* Each priority in use is listed once with no handle, before its filters. */
	if (bpf && !filter->tcm_handle)
		return;
	listing->survey.filters++;

	const char *name = bpf ? netlink_text(netlink_nested(tc_attribute(reply, TCA_OPTIONS), TCA_BPF_NAME)) : "";

	bool persistent = strcmp(name, names[true][false]) == 0 || strcmp(name, names[true][true]) == 0;

	if (strcmp(name, names[persistent][true]) == 0) {
		listing->survey.qdisc_ours = true;
	} else if (strcmp(name, names[persistent][false]) != 0) {
		note_other_filter(listing, reply, kind);
		return;
	}
	if (filter->tcm_handle == listing->wanted) {
		listing->found = true;
		listing->removable = *filter;
	} else if (!persistent && !is_leased(filter->tcm_ifindex, filter->tcm_handle)) {
		listing->survey.stale++;
		if (!listing->found)
			listing->removable = *filter;
	}
}

static int list_side(struct netlink *netlink, unsigned ifindex, bool egress, struct listing *listing)
{
	request(netlink, RTM_GETTFILTER, NLM_F_DUMP,
		(struct tcmsg){ .tcm_ifindex = (int)ifindex, .tcm_parent = side(egress) });
	for (const struct nlmsghdr *reply; (reply = netlink_next(netlink));)
		note_filter(listing, reply);
	return netlink->code;
}

static int list(struct netlink *netlink, unsigned ifindex, uint32_t wanted, struct listing *listing)
{
	*listing = (struct listing){ .wanted = wanted };
	request(netlink, RTM_GETQDISC, NLM_F_DUMP, (struct tcmsg){ .tcm_ifindex = (int)ifindex });
	for (const struct nlmsghdr *reply; (reply = netlink_next(netlink));) {
		const struct tcmsg *qdisc = mnl_nlmsg_get_payload(reply);
		bool clsact = strcmp(netlink_text(tc_attribute(reply, TCA_KIND)), "clsact") == 0;

		if (qdisc->tcm_ifindex == (int)ifindex && qdisc->tcm_parent == TC_H_CLSACT)
			listing->survey.qdisc = clsact ? CLSACT_BOTH_SIDES : CLSACT_INGRESS_ONLY;
	}
	if (!netlink->code && listing->survey.qdisc != CLSACT_NONE)
		list_side(netlink, ifindex, false, listing);
	if (!netlink->code && listing->survey.qdisc == CLSACT_BOTH_SIDES)
		list_side(netlink, ifindex, true, listing);
	return netlink->code;
}

/* Removes the filter with `handle`, if any, and the stale ones, and lists what is left. Deleting during a dump would
 * make it skip filters, so each is found by a dump of its own. */
static int remove_filters(struct netlink *netlink, unsigned ifindex, uint32_t handle, struct listing *left)
{
	bool qdisc_ours = false;

	while (list(netlink, ifindex, handle, left) == 0 && (left->found || left->survey.stale)) {
		qdisc_ours |= left->survey.qdisc_ours;
		mnl_attr_put_strz(request(netlink, RTM_DELTFILTER, 0, left->removable), TCA_KIND, "bpf");
		if (netlink_run(netlink))
			break;
	}
	left->survey.qdisc_ours |= qdisc_ours;
	return netlink->code;
}

static void drop_idle_qdisc(unsigned ifindex, const struct clsact_survey *survey)
{
	struct netlink netlink;

	if (survey->qdisc_ours && !survey->filters)
		change_qdisc(&netlink, ifindex, RTM_DELQDISC, 0);
}

static int put_at(struct netlink *netlink, const struct clsact_filter *filter, unsigned priority, int program,
		  bool qdisc_ours, uint16_t flags)
{
	struct nlmsghdr *message = request(netlink, RTM_NEWTFILTER, flags,
					   (struct tcmsg){
						   .tcm_ifindex = (int)filter->ifindex,
						   .tcm_parent = side(filter->egress),
						   .tcm_handle = filter->handle,
						   .tcm_info = TC_H_MAKE(priority << 16, htons(ETH_P_ALL)),
					   });

	mnl_attr_put_strz(message, TCA_KIND, "bpf");

	struct nlattr *options = mnl_attr_nest_start(message, TCA_OPTIONS);

	mnl_attr_put_u32(message, TCA_BPF_FD, program);
	mnl_attr_put_strz(message, TCA_BPF_NAME, names[filter->persistent][qdisc_ours]);
	mnl_attr_put_u32(message, TCA_BPF_FLAGS, TCA_BPF_FLAG_ACT_DIRECT);
	mnl_attr_put_u32(message, TCA_BPF_FLAGS_GEN, TCA_CLS_FLAGS_SKIP_HW);
	mnl_attr_nest_end(message, options);
	return netlink_run(netlink);
}

static bool refused(const struct netlink *netlink, const struct iface *iface, const char *what, struct error *error)
{
	/* ENOENT is how tc says that it has no such qdisc or classifier. */
	if (netlink->code == ENOENT)
		return error_set(error, ERROR_UNAVAILABLE,
				 "cannot %s on %s: this kernel needs the modules sch_ingress and cls_bpf (%s)", what,
				 iface->name, netlink->reason);
	return error_set(error, netlink->code == EPERM ? ERROR_UNAVAILABLE : ERROR_RUNTIME, "cannot %s on %s: %s", what,
			 iface->name, netlink->reason);
}

static bool add_locked(const struct iface *iface, const struct clsact_filter *filter, int program,
		       struct notices *notices, struct error *error)
{
	struct netlink netlink;
	struct listing listing;
	struct clsact_survey *survey = &listing.survey;
	unsigned priority = 1;

	if (remove_filters(&netlink, iface->index, 0, &listing))
		return refused(&netlink, iface, "look through the tc filters", error);
	if (survey->qdisc == CLSACT_INGRESS_ONLY && filter->egress)
		return error_set(error, ERROR_RUNTIME,
				 "cannot count what %s sends: its 'ingress' qdisc has no egress side; use -Q in, or "
				 "replace that qdisc with clsact",
				 iface->name);
	if (survey->qdisc == CLSACT_NONE) {
		if (change_qdisc(&netlink, iface->index, RTM_NEWQDISC, NLM_F_CREATE | NLM_F_EXCL))
			return refused(&netlink, iface, "add a clsact qdisc", error);
		survey->qdisc_ours = true;
	}

	/* Within a priority the newest BPF filter runs first. EINVAL means that another classifier or protocol holds
	 * the priority. */
	while (put_at(&netlink, filter, priority, program, survey->qdisc_ours, NLM_F_CREATE | NLM_F_EXCL) == EINVAL &&
	       priority < PRIORITIES_TRIED)
		priority++;
	if (netlink.code) {
		drop_idle_qdisc(iface->index, survey);
		return refused(&netlink, iface, "add a tc filter", error);
	}
	if (priority > 1)
		notices_say(notices,
			    "another tc filter on %s %s holds priority 1 and runs first: packets on which it gives a "
			    "verdict are not counted",
			    iface->name, filter->egress ? "egress" : "ingress");
	return true;
}

uint32_t clsact_new_handle(void)
{
	/* A large random handle, because other tools use small fixed ones and replace whatever has them. */
	return 0x40000000 + random_u64() % 0x3fffffff;
}

int clsact_lease(const struct iface *iface, bool egress, struct clsact_filter *filter, struct error *error)
{
	*filter = (struct clsact_filter){ .ifindex = iface->index, .egress = egress, .handle = clsact_new_handle() };

	int lease = claim(filter->ifindex, filter->handle);

	if (lease >= 0)
		return lease;
	error_system(error, -lease, "cannot reserve a tc filter on %s", iface->name);
	return -1;
}

bool clsact_add(const struct iface *iface, const struct clsact_filter *filter, int program, struct notices *notices,
		struct error *error)
{
	int holder = lock(iface->index);
	bool added = add_locked(iface, filter, program, notices, error);

	release(holder);
	return added;
}

/* An interface that has gone gives an empty list. */
int clsact_check(const struct clsact_filter *filter, struct clsact_position *position)
{
	struct netlink netlink;
	struct listing listing = { .wanted = filter->handle };
	int code = list_side(&netlink, filter->ifindex, filter->egress, &listing);

	*position = listing.position;
	position->present = listing.found;
	return code;
}

int clsact_replace(const struct clsact_filter *filter, int program)
{
	struct netlink netlink;
	struct listing listing = { .wanted = filter->handle };

	if (list_side(&netlink, filter->ifindex, filter->egress, &listing) || !listing.found)
		return netlink.code ? netlink.code : ENOENT;
	return put_at(&netlink, filter, TC_H_MAJ(listing.removable.tcm_info) >> 16, program, listing.survey.qdisc_ours,
		      NLM_F_REPLACE);
}

bool clsact_may_have_been_first(const struct nlmsghdr *event)
{
	const struct tcmsg *filter = mnl_nlmsg_get_payload(event);
	const char *name = netlink_text(netlink_nested(tc_attribute(event, TCA_OPTIONS), TCA_BPF_NAME));

	return TC_H_MAJ(filter->tcm_parent) == TC_H_MAJ(TC_H_CLSACT) && TC_H_MAJ(filter->tcm_info) >> 16 <= 1 &&
	       !netlink_number(tc_attribute(event, TCA_CHAIN)) && strncmp(name, NAME_PREFIX, strlen(NAME_PREFIX)) != 0;
}

void clsact_remove(const struct clsact_filter *filter)
{
	struct netlink netlink;
	struct listing left;
	int holder = lock(filter->ifindex);

	if (remove_filters(&netlink, filter->ifindex, filter->handle, &left) == 0)
		drop_idle_qdisc(filter->ifindex, &left.survey);
	release(holder);
}

bool clsact_survey(const struct iface *iface, struct clsact_survey *survey, struct error *error)
{
	struct netlink netlink;
	struct listing listing;

	if (list(&netlink, iface->index, 0, &listing))
		return refused(&netlink, iface, "look through the tc filters", error);
	*survey = listing.survey;
	return true;
}
