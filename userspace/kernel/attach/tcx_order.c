#include "userspace/kernel/attach/tcx_order.h"

#include <errno.h>
#include <linux/netlink.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* Announcements are multicast within the network namespace, over NETLINK_USERSOCK. */
enum { ANNOUNCEMENT_GROUP = 29, ANNOUNCEMENT_MAGIC = 0x706b7471 };

static const struct sockaddr_nl group = { .nl_family = AF_NETLINK, .nl_groups = 1U << (ANNOUNCEMENT_GROUP - 1) };

void tcx_peers_open(struct tcx_peers *peers)
{
	peers->count = peers->mirrors_taken = peers->mirrors_heard = 0;
	peers->socket = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_USERSOCK);
	if (peers->socket >= 0 && bind(peers->socket, (const struct sockaddr *)&group, sizeof group)) {
		close(peers->socket);
		peers->socket = -1;
	}
}

void tcx_peers_close(struct tcx_peers *peers)
{
	if (peers->socket >= 0)
		close(peers->socket);
}

/* Any user can send to the group, so one call reads a bounded number of messages. */
void tcx_peers_listen(struct tcx_peers *peers)
{
	struct tcx_announcement heard;

	for (size_t i = 0; i < ANNOUNCEMENT_LIMIT; i++) {
		ssize_t size = recv(peers->socket, &heard, sizeof heard, MSG_TRUNC);

		if (size < 0 && errno != ENOBUFS)
			return;
		if (size != sizeof heard || heard.magic != ANNOUNCEMENT_MAGIC)
			continue;
		if (heard.point == HOOK_MIRROR && heard.ifindex)
			peers->mirrors[peers->mirrors_heard++ % LENGTH(peers->mirrors)] = heard.ifindex;
		else
			peers->items[peers->count++ % ANNOUNCEMENT_LIMIT] = (struct tcx_peer){ .announced = heard };
	}
}

bool tcx_peers_have_mirror(const struct tcx_peers *peers)
{
	return peers->mirrors_taken != peers->mirrors_heard;
}

unsigned tcx_peers_take_mirror(struct tcx_peers *peers)
{
	return tcx_peers_have_mirror(peers) ? peers->mirrors[peers->mirrors_taken++ % LENGTH(peers->mirrors)] : 0;
}

/* sendto's result is ignored: it delivers to every listener, and then fails because the kernel is not one. */
void tcx_peers_announce(const struct tcx_peers *peers, unsigned ifindex, enum hook_point point, uint32_t program)
{
	struct tcx_announcement announcement = {
		.magic = ANNOUNCEMENT_MAGIC, .ifindex = ifindex, .point = point, .program = program
	};

	sendto(peers->socket, &announcement, sizeof announcement, 0, (const struct sockaddr *)&group, sizeof group);
}

/* libbpf reads a chain's revision only from version 1.3. */
int tcx_read(unsigned ifindex, enum hook_point point, struct tcx_chain *chain)
{
	*chain = (struct tcx_chain){ 0 };

	struct {
		uint32_t ifindex, attach_type, query_flags, attach_flags;
		uint64_t programs;
		uint32_t count, padding;
		uint64_t program_flags, links, link_flags, revision;
	} query = { .ifindex = ifindex,
		    .attach_type = (uint32_t)tcx_attach_type(point),
		    .programs = (uintptr_t)chain->programs,
		    .count = TCX_CHAIN_LIMIT };

	if (syscall(SYS_bpf, BPF_PROG_QUERY, &query, sizeof query))
		return errno;
	chain->count = query.count;
	chain->revision = query.revision;
	return 0;
}

/* The program's index in the chain, or the chain's length if it is not there. */
static size_t place_of(const struct tcx_chain *chain, uint32_t program)
{
	size_t place = 0;

	while (place < chain->count && chain->programs[place] != program)
		place++;
	return place;
}

static uint64_t count_absent(const struct tcx_chain *chain, const struct tcx_chain *from)
{
	uint64_t absent = 0;

	for (size_t i = 0; i < chain->count; i++)
		absent += place_of(from, chain->programs[i]) == from->count;
	return absent;
}

struct tcx_position tcx_compare(struct tcx_peers *peers, unsigned ifindex, enum hook_point point, uint32_t program,
				const struct tcx_chain *last, struct tcx_chain *chain)
{
	size_t own_place = place_of(chain, program);
	struct tcx_position position = { .present = own_place < chain->count };
	uint64_t explained = last->revision + count_absent(chain, last) + count_absent(last, chain);
	char ignored[PROGRAM_TEXT_SIZE];

	for (size_t i = 0; i < last->count; i++)
		if (last->stubs >> i & 1 && place_of(chain, last->programs[i]) < chain->count)
			chain->stubs |= UINT64_C(1) << place_of(chain, last->programs[i]);
	for (struct tcx_peer *peer = peers->items; peer < peers->items + MIN(peers->count, ANNOUNCEMENT_LIMIT);
	     peer++) {
		if (peer->announced.ifindex != ifindex || peer->announced.point != point)
			continue;

		size_t place = place_of(chain, peer->announced.program);

		if (place < chain->count) {
			chain->stubs |= UINT64_C(1) << place;
			peer->accounted = true;
		} else if (!peer->accounted && last->revision && explained < chain->revision) {
			explained += 2;
			peer->accounted = true;
		}
	}
	for (size_t i = 0; position.present && i < own_place && !position.blocker; i++) {
		if (chain->stubs >> i & 1 || stub_identify(chain->programs[i], ignored))
			chain->stubs |= UINT64_C(1) << i;
		else
			position.blocker = chain->programs[i];
	}
	position.unexplained = last->revision && explained < chain->revision;
	return position;
}
