/* office PACKETS SEED PCAP CSV: makes up the traffic of an office's uplink, and writes it twice: as a capture of its
 * headers, and as a row for each packet.
 *
 * 5,000 hosts talk to 100,000 servers, both of very unequal popularity. A sixth of the servers have IPv6, and half of
 * the hosts are in VLANs. The lengths of conversations have a heavy tail, and a tenth of them are single probes from
 * random addresses. */
#include <arpa/inet.h>
#include <err.h>
#include <math.h>
#include <net/ethernet.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/tcp.h>
#include <netinet/udp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { HOSTS = 5000, SERVERS = 100000, OPEN = 8000, PACKETS_A_SECOND = 80000, FIRST_SECOND = 1700000000 };
enum { SNAPSHOT = 96, MOST_PAYLOAD = 1400 };

struct conversation {
	uint8_t addresses[2][16]; /* the client's and the server's */
	uint16_t ports[2];
	int family, proto, vlan, sent, packets;
};

struct packet {
	const struct conversation *of;
	int from, flags, payload;
};

/* From 0 to count - 1, each about as likely as 1 / (its place + 1). */
static uint32_t popular(uint32_t count)
{
	return (uint32_t)pow(count + 1, drand48()) - 1;
}

static void set_address(uint8_t address[16], int family, uint32_t number)
{
	number = htonl(number);
	if (family == AF_INET6)
		inet_pton(AF_INET6, "2001:db8:5::", address);
	memcpy(address + (family == AF_INET6 ? 12 : 0), &number, sizeof number);
}

static struct conversation begin(void)
{
	static const uint16_t services[] = { 443, 443, 443, 443, 443, 80, 53, 53, 22, 993, 123 };
	uint32_t host = popular(HOSTS), server = popular(SERVERS);
	bool probe = drand48() < 0.1;
	struct conversation made = {
		.family = !probe && server % 6 == 5 ? AF_INET6 : AF_INET,
		.ports = { 32768 + lrand48() % 28000, probe ? 1 + popular(65535) : services[server % 11] },
		.vlan = host % 2 ? 10 + (int)host % 7 : 0,
		.packets = probe ? 1 : (int)fmin(3 / pow(1 - drand48(), 0.8), 100000),
	};

	made.proto = made.ports[1] == 53 || made.ports[1] == 123 ? IPPROTO_UDP : IPPROTO_TCP;
	set_address(made.addresses[probe], made.family, 0x0a000000 + host);
	set_address(made.addresses[!probe], made.family, probe ? (uint32_t)mrand48() : (server + 1) * 2654435761U);
	return made;
}

static struct packet next_packet(struct conversation *of)
{
	struct packet packet = { .of = of, .from = of->sent < 2 ? of->sent : drand48() < 0.6 };

	if (of->proto == IPPROTO_UDP) {
		packet.payload = 30 + (int)(lrand48() % 300);
	} else if (of->sent < 2) {
		packet.flags = of->sent ? TH_SYN | TH_ACK : TH_SYN;
	} else if (of->sent == of->packets - 1) {
		packet.flags = TH_FIN | TH_ACK;
	} else {
		packet.payload = drand48() < 0.7 ? packet.from * MOST_PAYLOAD : (int)(lrand48() % MOST_PAYLOAD);
		packet.flags = packet.payload % MOST_PAYLOAD ? TH_PUSH | TH_ACK : TH_ACK;
	}
	of->sent++;
	return packet;
}

/* Returns the size of the headers. */
static uint32_t build(const struct packet *packet, uint8_t frame[SNAPSHOT])
{
	const struct conversation *of = packet->of;
	const uint8_t *source = of->addresses[packet->from], *destination = of->addresses[!packet->from];
	size_t transport = of->proto == IPPROTO_TCP ? sizeof(struct tcphdr) : sizeof(struct udphdr);
	uint16_t length = transport + packet->payload;
	uint16_t types[] = { htons(ETHERTYPE_VLAN), htons(of->vlan),
			     htons(of->family == AF_INET ? ETHERTYPE_IP : ETHERTYPE_IPV6) };
	struct ip ip = { .ip_v = 4, .ip_hl = 5, .ip_len = htons(sizeof ip + length), .ip_ttl = 64, .ip_p = of->proto };
	struct ip6_hdr ip6 = { .ip6_ctlun.ip6_un1 = { htonl(6 << 28), htons(length), of->proto, 64 } };
	struct udphdr udp = { .uh_sport = htons(of->ports[packet->from]),
			      .uh_dport = htons(of->ports[!packet->from]),
			      .uh_ulen = htons(length) };
	struct tcphdr tcp = {
		.th_sport = udp.uh_sport, .th_dport = udp.uh_dport, .th_off = 5, .th_flags = packet->flags
	};
	uint8_t *at = mempcpy(frame + 2 * (size_t)ETH_ALEN, types + (of->vlan ? 0 : 2), of->vlan ? 6 : 2);

	memcpy(&ip.ip_src, source, sizeof ip.ip_src);
	memcpy(&ip.ip_dst, destination, sizeof ip.ip_dst);
	memcpy(&ip6.ip6_src, source, sizeof ip6.ip6_src);
	memcpy(&ip6.ip6_dst, destination, sizeof ip6.ip6_dst);
	at = of->family == AF_INET ? mempcpy(at, &ip, sizeof ip) : mempcpy(at, &ip6, sizeof ip6);
	at = of->proto == IPPROTO_TCP ? mempcpy(at, &tcp, sizeof tcp) : mempcpy(at, &udp, sizeof udp);
	return (uint32_t)(at - frame);
}

static void write_row(FILE *rows, const struct packet *packet, time_t second, uint32_t microsecond, uint32_t length)
{
	const struct conversation *of = packet->of;
	char when[32], source[INET6_ADDRSTRLEN], destination[INET6_ADDRSTRLEN];

	strftime(when, sizeof when, "%FT%T", gmtime(&second));
	inet_ntop(of->family, of->addresses[packet->from], source, sizeof source);
	inet_ntop(of->family, of->addresses[!packet->from], destination, sizeof destination);
	/* With a precision of 0, a zero is printed as nothing, which is NULL. */
	fprintf(rows, "%s.%06uZ,%u,%.0d,%s,%s,%d,%d,%d,%.0d\n", when, microsecond, length, of->vlan, source,
		destination, of->proto, of->ports[packet->from], of->ports[!packet->from], packet->flags);
}

int main(int argc, char **argv)
{
	static const uint32_t header[] = { 0xa1b2c3d4, 0x00040002, 0, 0, SNAPSHOT, 1 };
	static struct conversation open[OPEN];

	if (argc != 5)
		errx(2, "usage: office PACKETS SEED PCAP CSV");

	FILE *capture = fopen(argv[3], "w"), *rows = fopen(argv[4], "w");

	if (!capture || !rows)
		err(1, "cannot write");
	srand48(strtol(argv[2], NULL, 10));
	fwrite(header, sizeof header, 1, capture);
	fputs("ts,len,vlan,src_ip,dst_ip,proto,src_port,dst_port,tcp_flags\n", rows);
	for (long number = 0, count = strtol(argv[1], NULL, 10); number < count; number++) {
		struct conversation *of = &open[lrand48() % OPEN];

		if (of->sent == of->packets)
			*of = begin();

		struct packet packet = next_packet(of);
		uint8_t frame[SNAPSHOT] = { 2, 0, 0, 0, 0, 1, 2, 0, 0, 0, 0, 2 };
		uint32_t size = build(&packet, frame);
		uint32_t record[] = { FIRST_SECOND + number / PACKETS_A_SECOND,
				      number % PACKETS_A_SECOND * 1000000 / PACKETS_A_SECOND, size,
				      size + packet.payload };

		fwrite(record, sizeof record, 1, capture);
		fwrite(frame, size, 1, capture);
		write_row(rows, &packet, record[0], record[1], record[3]);
	}
	if (fclose(capture) || fclose(rows))
		err(1, "cannot write");
	return 0;
}
