#include "userspace/input/capture/linktype.h"

#include <stddef.h>

static const struct {
	uint16_t number;
	enum link link;
} supported[] = {
	{ .number = 0, .link = LINK_LOOPBACK },   /* NULL */
	{ .number = 1, .link = LINK_ETHERNET },   /* ETHERNET */
	{ .number = 12, .link = LINK_IP },        /* DLT_RAW on most systems, which old writers stored as it was */
	{ .number = 14, .link = LINK_IP },        /* DLT_RAW on OpenBSD */
	{ .number = 101, .link = LINK_IP },       /* RAW */
	{ .number = 108, .link = LINK_LOOPBACK }, /* LOOP */
	{ .number = 113, .link = LINK_SLL },      /* LINUX_SLL */
	{ .number = 228, .link = LINK_IP },       /* IPV4 */
	{ .number = 229, .link = LINK_IP },       /* IPV6 */
	{ .number = 276, .link = LINK_SLL2 },     /* LINUX_SLL2 */
};

/* The ones that people meet, as tcpdump names them. */
static const struct {
	uint16_t number;
	const char *name;
} others[] = {
	{ .number = 6, .name = "IEEE802, Token Ring" },
	{ .number = 7, .name = "ARCNET" },
	{ .number = 8, .name = "SLIP" },
	{ .number = 9, .name = "PPP" },
	{ .number = 10, .name = "FDDI" },
	{ .number = 50, .name = "PPP_SERIAL" },
	{ .number = 51, .name = "PPP_ETHER, PPPoE" },
	{ .number = 100, .name = "ATM_RFC1483" },
	{ .number = 104, .name = "C_HDLC, Cisco HDLC" },
	{ .number = 105, .name = "IEEE802_11, 802.11 Wi-Fi" },
	{ .number = 106, .name = "ATM_CLIP" },
	{ .number = 107, .name = "FRELAY, Frame Relay" },
	{ .number = 109, .name = "ENC, OpenBSD IPsec" },
	{ .number = 117, .name = "PFLOG" },
	{ .number = 119, .name = "PRISM_HEADER, 802.11 Wi-Fi with Prism headers" },
	{ .number = 123, .name = "SUNATM" },
	{ .number = 127, .name = "IEEE802_11_RADIO, 802.11 Wi-Fi with radiotap headers" },
	{ .number = 129, .name = "ARCNET_LINUX" },
	{ .number = 140, .name = "MTP2" },
	{ .number = 143, .name = "DOCSIS" },
	{ .number = 163, .name = "IEEE802_11_RADIO_AVS, 802.11 Wi-Fi with AVS headers" },
	{ .number = 178, .name = "JUNIPER_ETHER" },
	{ .number = 187, .name = "BLUETOOTH_HCI_H4" },
	{ .number = 189, .name = "USB_LINUX" },
	{ .number = 192, .name = "PPI" },
	{ .number = 195, .name = "IEEE802_15_4" },
	{ .number = 197, .name = "ERF" },
	{ .number = 201, .name = "BLUETOOTH_HCI_H4_WITH_PHDR" },
	{ .number = 204, .name = "PPP_WITH_DIR" },
	{ .number = 220, .name = "USB_LINUX_MMAPPED" },
	{ .number = 226, .name = "IPNET, Solaris" },
	{ .number = 227, .name = "CAN_SOCKETCAN" },
	{ .number = 230, .name = "IEEE802_15_4_NOFCS" },
	{ .number = 231, .name = "DBUS" },
	{ .number = 239, .name = "NFLOG" },
	{ .number = 242, .name = "IPOIB, IP over InfiniBand" },
	{ .number = 247, .name = "INFINIBAND" },
	{ .number = 249, .name = "USBPCAP" },
	{ .number = 251, .name = "BLUETOOTH_LE_LL" },
	{ .number = 252, .name = "WIRESHARK_UPPER_PDU" },
	{ .number = 253, .name = "NETLINK" },
	{ .number = 258, .name = "PKTAP, macOS" },
	{ .number = 271, .name = "VSOCK" },
	{ .number = 274, .name = "ETHERNET_MPACKET" },
};

bool linktype_supported(uint16_t number, enum link *link)
{
	for (size_t i = 0; i < sizeof supported / sizeof *supported; i++) {
		if (supported[i].number == number) {
			*link = supported[i].link;
			return true;
		}
	}
	return false;
}

static const char *name_of(uint16_t number)
{
	enum { USER0 = 147, USER15 = 162 };

	for (size_t i = 0; i < sizeof others / sizeof *others; i++)
		if (others[i].number == number)
			return others[i].name;
	return number >= USER0 && number <= USER15 ? "USER, for private use" : "unknown";
}

void linktype_refuse(uint16_t number, struct error *error)
{
	error_set(error, ERROR_RUNTIME,
		  "unsupported link type %u (%s); the supported ones are Ethernet, Linux SLL and SLL2, raw IP and BSD "
		  "loopback",
		  number, name_of(number));
}
