#include "userspace/input/capture/linktype.h"

#include <stddef.h>

static const struct {
	uint16_t number;
	enum link link;
} supported[] = {
	{ 0, LINK_LOOPBACK },   /* NULL */
	{ 1, LINK_ETHERNET },   /* ETHERNET */
	{ 12, LINK_IP },        /* DLT_RAW on most systems, which old writers stored as it was */
	{ 14, LINK_IP },        /* DLT_RAW on OpenBSD */
	{ 101, LINK_IP },       /* RAW */
	{ 108, LINK_LOOPBACK }, /* LOOP */
	{ 113, LINK_SLL },      /* LINUX_SLL */
	{ 228, LINK_IP },       /* IPV4 */
	{ 229, LINK_IP },       /* IPV6 */
	{ 276, LINK_SLL2 },     /* LINUX_SLL2 */
};

/* The ones that people meet, as tcpdump names them. */
static const struct {
	uint16_t number;
	const char *name;
} others[] = {
	{ 6, "IEEE802, Token Ring" },
	{ 7, "ARCNET" },
	{ 8, "SLIP" },
	{ 9, "PPP" },
	{ 10, "FDDI" },
	{ 50, "PPP_SERIAL" },
	{ 51, "PPP_ETHER, PPPoE" },
	{ 100, "ATM_RFC1483" },
	{ 104, "C_HDLC, Cisco HDLC" },
	{ 105, "IEEE802_11, 802.11 Wi-Fi" },
	{ 106, "ATM_CLIP" },
	{ 107, "FRELAY, Frame Relay" },
	{ 109, "ENC, OpenBSD IPsec" },
	{ 117, "PFLOG" },
	{ 119, "PRISM_HEADER, 802.11 Wi-Fi with Prism headers" },
	{ 123, "SUNATM" },
	{ 127, "IEEE802_11_RADIO, 802.11 Wi-Fi with radiotap headers" },
	{ 129, "ARCNET_LINUX" },
	{ 140, "MTP2" },
	{ 143, "DOCSIS" },
	{ 163, "IEEE802_11_RADIO_AVS, 802.11 Wi-Fi with AVS headers" },
	{ 178, "JUNIPER_ETHER" },
	{ 187, "BLUETOOTH_HCI_H4" },
	{ 189, "USB_LINUX" },
	{ 192, "PPI" },
	{ 195, "IEEE802_15_4" },
	{ 197, "ERF" },
	{ 201, "BLUETOOTH_HCI_H4_WITH_PHDR" },
	{ 204, "PPP_WITH_DIR" },
	{ 220, "USB_LINUX_MMAPPED" },
	{ 226, "IPNET, Solaris" },
	{ 227, "CAN_SOCKETCAN" },
	{ 230, "IEEE802_15_4_NOFCS" },
	{ 231, "DBUS" },
	{ 239, "NFLOG" },
	{ 242, "IPOIB, IP over InfiniBand" },
	{ 247, "INFINIBAND" },
	{ 249, "USBPCAP" },
	{ 251, "BLUETOOTH_LE_LL" },
	{ 252, "WIRESHARK_UPPER_PDU" },
	{ 253, "NETLINK" },
	{ 258, "PKTAP, macOS" },
	{ 271, "VSOCK" },
	{ 274, "ETHERNET_MPACKET" },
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
