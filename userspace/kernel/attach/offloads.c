#include "userspace/kernel/attach/offloads.h"

#include <errno.h>
#include <linux/ethtool.h>
#include <linux/sockios.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum offload { STRIP_TAG, STRIP_SERVICE_TAG, FILTER_TAG, FILTER_SERVICE_TAG, LRO, HARDWARE_GRO, GRO, OFFLOAD_COUNT };

/* Only a feature's name is fixed. Its number differs between kernels. */
static const char *const names[OFFLOAD_COUNT] = {
	[STRIP_TAG] = "rx-vlan-hw-parse",
	[STRIP_SERVICE_TAG] = "rx-vlan-stag-hw-parse",
	[FILTER_TAG] = "rx-vlan-filter",
	[FILTER_SERVICE_TAG] = "rx-vlan-stag-filter",
	[LRO] = "rx-lro",
	[HARDWARE_GRO] = "rx-gro-hw",
	[GRO] = "rx-gro",
};

enum { FEATURE_LIMIT = 256, BLOCK_LIMIT = FEATURE_LIMIT / 32 }; /* the kernel has 64 */

struct features {
	uint32_t active, changeable; /* a bit for each enum offload */
	unsigned numbers[OFFLOAD_COUNT];
	unsigned block_count;
};

/* `command` is one of ethtool's structs. Returns an errno, or 0. */
// NOLINTNEXTLINE(readability-non-const-parameter): the kernel writes its answer there
static int ask(const char *name, char *command)
{
	struct ifreq request = { .ifr_data = command };
	int control = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);

	int code = control < 0 || ioctl(control, SIOCETHTOOL, &request) < 0 ? errno : 0;

	if (control >= 0)
		close(control);
	return code;
}

static int read_features(const char *name, struct features *features)
{
	union {
		struct ethtool_sset_info set;
		char room[sizeof(struct ethtool_sset_info) + sizeof(uint32_t)];
	} count = { .set = { .cmd = ETHTOOL_GSSET_INFO, .sset_mask = 1 << ETH_SS_FEATURES } };
	union {
		struct ethtool_gstrings set;
		char room[sizeof(struct ethtool_gstrings) + (size_t)FEATURE_LIMIT * ETH_GSTRING_LEN];
	} strings = { .set = { .cmd = ETHTOOL_GSTRINGS, .string_set = ETH_SS_FEATURES } };
	union {
		struct ethtool_gfeatures set;
		char room[sizeof(struct ethtool_gfeatures) + BLOCK_LIMIT * sizeof(struct ethtool_get_features_block)];
	} states = { .set = { .cmd = ETHTOOL_GFEATURES, .size = BLOCK_LIMIT } };
	int code = ask(name, count.room);

	*features = (struct features){ 0 };
	if (!code && count.set.data[0] > FEATURE_LIMIT) /* the kernel would overrun `strings` */
		code = EOVERFLOW;
	if (code || (code = ask(name, strings.room)) || (code = ask(name, states.room)))
		return code;
	features->block_count = states.set.size;
	for (unsigned i = 0; i < strings.set.len; i++) {
		const struct ethtool_get_features_block *block = &states.set.features[i / 32];

		for (enum offload offload = 0; offload < OFFLOAD_COUNT; offload++) {
			if (strncmp((const char *)strings.set.data + (size_t)i * ETH_GSTRING_LEN, names[offload],
				    ETH_GSTRING_LEN) != 0)
				continue;
			features->numbers[offload] = i;
			features->active |= (block->active >> i % 32 & 1) << offload;
			features->changeable |= (block->available >> i % 32 & 1) << offload;
		}
	}
	return 0;
}

bool offloads_read(struct iface *iface, struct error *error)
{
	struct ethtool_drvinfo driver = { .cmd = ETHTOOL_GDRVINFO };
	struct features features;
	int code = read_features(iface->name, &features);

	if (code)
		return error_system(error, code, "cannot read the offload settings of %s", iface->name);
	/* Loopback has no driver to name. */
	snprintf(iface->driver, sizeof iface->driver, "%s",
		 !ask(iface->name, (char *)&driver) ? driver.driver
		 : iface->loopback                  ? "loopback"
						    : "unnamed");
	/* A veth reports that it strips 802.1ad tags, but does not. */
	iface->strips_vlan = features.active >> STRIP_TAG & 1 ||
			     (features.active >> STRIP_SERVICE_TAG & 1 && strcmp(iface->kind, "veth") != 0);
	iface->lro = features.active >> LRO & 1;
	return true;
}

int offloads_unfit_for_mirror(unsigned ifindex, uint32_t *offloads)
{
	char name[IF_NAMESIZE];
	struct features features = { 0 };
	int code = if_indextoname(ifindex, name) ? read_features(name, &features) : errno;

	*offloads = features.active & features.changeable;
	return code;
}

int offloads_set(unsigned ifindex, uint32_t offloads, bool on)
{
	union {
		char room[sizeof(struct ethtool_sfeatures) + BLOCK_LIMIT * sizeof(struct ethtool_set_features_block)];
		struct ethtool_sfeatures set;
	} change = { 0 };
	char name[IF_NAMESIZE];
	struct features features = { 0 };
	int code = if_indextoname(ifindex, name) ? read_features(name, &features) : errno;

	if (code)
		return code;
	change.set.cmd = ETHTOOL_SFEATURES;
	change.set.size = features.block_count;
	for (enum offload offload = 0; offload < OFFLOAD_COUNT; offload++) {
		struct ethtool_set_features_block *block = &change.set.features[features.numbers[offload] / 32];

		block->valid |= ((offloads & features.changeable) >> offload & 1) << features.numbers[offload] % 32;
		block->requested = on ? block->valid : 0;
	}
	return ask(name, change.room);
}
