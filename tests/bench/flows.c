/* flows COUNT STATE_DIR [PORT]: makes up a site's traffic, as a row for each 5-tuple and second, and stores it as the
 * daemon would under the name `traffic`. With a port it also sends the same rows, in the same order, as IPFIX to a
 * collector on loopback. Then it prints, for a few source addresses, their rows, packets and bytes.
 *
 * 2,000 hosts talk to 200,000 servers, both of very unequal popularity. A seventh of the servers have IPv6. Lengths of
 * conversations and packet counts have heavy tails, and a tenth of conversations are scans from random addresses. Times
 * are whole milliseconds, as nfdump keeps no more. */
#include <arpa/inet.h>
#include <endian.h>
#include <err.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "cql/types/arena.h"
#include "userspace/store/write/store.h"

enum { HOSTS = 2000, SERVERS = 200000, NEW_EACH_SECOND = 500, OPEN_LIMIT = 20000, FIRST_SECOND = 1700000000 };
enum { SRC_IP, DST_IP, PROTO, SRC_PORT, DST_PORT, PACKETS, BYTES, FIRST_TS, LAST_TS, TCP_FLAGS, COLUMNS };
enum { FIN = 1, SYN = 2, PSH = 8, ACK = 16 };
enum { TEMPLATE = 256, MESSAGE_SIZE = 8000, RECORD_LIMIT = 80 };

static const char text[] =
	"SELECT src_ip, dst_ip, proto, src_port, dst_port, COUNT(*) AS packets, SUM(len) AS bytes, MIN(ts) AS first_ts,"
	" MAX(ts) AS last_ts, BIT_OR(tcp_flags) AS tcp_flags FROM packets [TUMBLE 1s] GROUP BY 1, 2, 3, 4, 5";
static const struct heading_column columns[COLUMNS] = {
	{ "src_ip", .type = TYPE_IP },
	{ "dst_ip", .type = TYPE_IP },
	{ "proto", TYPE_INT, .unit = UNIT_PROTOCOL },
	{ "src_port", .type = TYPE_INT },
	{ "dst_port", .type = TYPE_INT },
	{ "packets", TYPE_INT, UNIT_COUNT, .role = ROLE_GAUGE },
	{ "bytes", TYPE_INT, UNIT_BYTES, .role = ROLE_GAUGE },
	{ "first_ts", TYPE_TIME, .role = ROLE_GAUGE },
	{ "last_ts", TYPE_TIME, .role = ROLE_GAUGE },
	{ "tcp_flags", TYPE_INT, UNIT_TCP_FLAGS, .role = ROLE_GAUGE },
};
static const struct heading heading = { columns, COLUMNS, .windowed = true, .graded = true };

struct talk {
	struct value ends[2]; /* the client and the server */
	int ports[2], proto, seconds_left;
	double rate;
	bool begun, answered;
};

struct row {
	struct value values[COLUMNS];
};

static struct talk talks[OPEN_LIMIT];
static struct row rows[2 * OPEN_LIMIT];
static size_t talk_count, row_count;

static uint64_t mix(uint64_t number)
{
	number = (number ^ number >> 30) * 0xbf58476d1ce4e5b9;
	number = (number ^ number >> 27) * 0x94d049bb133111eb;
	return number ^ number >> 31;
}

static int below(int limit)
{
	return (int)(drand48() * limit);
}

/* From 1, with a chance that falls as 1 / rank. */
static uint64_t popular(int count)
{
	return (uint64_t)pow(count, drand48());
}

static double pareto(double shape, double most)
{
	return fmin(pow(1 - drand48(), -1 / shape), most);
}

static struct value address(bool ipv6, uint64_t high, uint64_t low)
{
	struct value value = { .type = TYPE_IP, .ipv6 = ipv6, .bits = ipv6 ? 128 : 32 };
	uint64_t words[] = { htobe64(ipv6 ? high : low << 32), htobe64(ipv6 ? low : 0) };

	memcpy(value.address, words, sizeof words);
	return value;
}

static struct value host(uint64_t rank, bool ipv6)
{
	return address(ipv6, 0x20010db800000000 | rank % 8,
		       ipv6 ? mix(rank) : 0x0a000000 | rank % 8 << 8 | (rank / 8 + 2));
}

static struct value server(uint64_t rank)
{
	uint64_t bits = mix(rank + HOSTS);

	if (rank % 7 == 3)
		return address(true, 0x2a00000000000000 | (bits >> 32) << 16, bits & 0xffff);
	return address(false, 0, mix(bits % 5000) << 12 | bits >> 52); /* they cluster in 5,000 networks */
}

static struct talk new_talk(void)
{
	static const int services[][2] = { { 6, 443 }, { 6, 443 }, { 6, 443 }, { 6, 443 }, { 17, 443 },
					   { 17, 53 }, { 17, 53 }, { 6, 80 },  { 6, 22 },  { 17, 123 } };
	uint64_t rank = popular(SERVERS);
	const int *service = services[mix(rank) % LENGTH(services)];
	bool brief = service[1] == 53 || service[1] == 123;

	if (!below(10))
		return (struct talk){ { address(false, 0, (uint64_t)mrand48()), host((uint64_t)below(HOSTS), false) },
				      { 1024 + below(64512), (int)popular(65535) },
				      .proto = 6,
				      .seconds_left = 1 };
	return (struct talk){ { host(popular(HOSTS), server(rank).ipv6), server(rank) },
			      { 32768 + below(28232), service[1] },
			      service[0],
			      brief ? 1 : (int)pareto(1.2, 600),
			      brief ? 0 : 4 * pareto(1.1, 5000),
			      .answered = true };
}

static void add_row(const struct talk *talk, int side, int64_t second)
{
	int packets = 1 + (int)(talk->rate * drand48() * (1 + side)), first = below(1000);
	int last = packets > 1 ? first + below(1000 - first) : first;
	int least = (talk->ends[0].ipv6 ? 60 : 40) + 14, payload = talk->answered ? (side ? 1400 : 200) : 0;
	const struct value none = { .type = TYPE_NULL };
	int flags = talk->answered ? ACK | PSH | (talk->seconds_left == 1 ? FIN : 0) : 0;

	rows[row_count++] =
		(struct row){ .values = {
				      talk->ends[side],
				      talk->ends[!side],
				      value_integer(TYPE_INT, talk->proto),
				      value_integer(TYPE_INT, talk->ports[side]),
				      value_integer(TYPE_INT, talk->ports[!side]),
				      value_integer(TYPE_INT, packets),
				      value_integer(TYPE_INT,
						    packets * least +
							    below(packets * (talk->rate ? payload : payload / 5))),
				      value_integer(TYPE_TIME, second * SECOND + first * MILLISECOND),
				      value_integer(TYPE_TIME, second * SECOND + last * MILLISECOND),
				      talk->proto == 6 ? value_integer(TYPE_INT, flags | (talk->begun ? 0 : SYN))
						       : none,
			      } };
}

/* In no order, as from a hash table. */
static void make_rows(int64_t second)
{
	for (int i = NEW_EACH_SECOND / 2 + below(NEW_EACH_SECOND); i && talk_count < OPEN_LIMIT; i--)
		talks[talk_count++] = new_talk();
	row_count = 0;
	for (size_t i = talk_count; i--;) {
		for (int side = 0; side <= talks[i].answered; side++)
			add_row(&talks[i], side, second);
		talks[i].begun = true;
		if (!--talks[i].seconds_left)
			talks[i] = talks[--talk_count];
	}
	for (size_t i = row_count; i > 1; i--) {
		struct row *other = &rows[below((int)i)], moved = *other;

		*other = rows[i - 1];
		rows[i - 1] = moved;
	}
}

struct exporter {
	int socket;
	unsigned port;
	uint32_t sequence, records;
	uint8_t message[MESSAGE_SIZE];
	size_t size;
};

static void put(struct exporter *exporter, uint64_t number, size_t size)
{
	while (size--)
		exporter->message[exporter->size++] = (uint8_t)(number >> 8 * size);
}

/* UDP has no flow control, so this looks at the collector's queue. */
static bool is_backed_up(unsigned port)
{
	FILE *sockets = fopen("/proc/net/udp", "r");
	char line[256], local[32];
	bool full = false;

	if (!sockets)
		err(1, "/proc/net/udp");
	snprintf(local, sizeof local, ": %08X:%04X ", htonl(INADDR_LOOPBACK), port);
	while (fgets(line, sizeof line, sockets)) {
		const char *queues = strstr(line, local) ? strstr(line, " 07 ") : NULL;

		full |= queues && strtoul(strchr(queues, ':') + 1, NULL, 16) > 64 << 10;
	}
	fclose(sockets);
	return full;
}

static void flush(struct exporter *exporter, int64_t second)
{
	size_t size = exporter->size;

	exporter->size = 0;
	put(exporter, 10, 2);
	put(exporter, size, 2);
	put(exporter, (uint64_t)second, 4);
	put(exporter, exporter->sequence, 4);
	put(exporter, 1, 4);
	if (size > exporter->size && send(exporter->socket, exporter->message, size, 0) < 0)
		err(1, "cannot send to the collector");
	exporter->sequence += exporter->records;
	exporter->records = 0;
	while (is_backed_up(exporter->port))
		usleep(100);
}

/* Information elements and their sizes, for the columns after the addresses. */
static const unsigned elements[][2] = { { 4, 1 }, { 7, 2 },   { 11, 2 },  { 2, 8 },
					{ 1, 8 }, { 152, 8 }, { 153, 8 }, { 6, 1 } };

static void start_export(struct exporter *exporter)
{
	struct sockaddr_in collector = { AF_INET, htons(exporter->port), .sin_addr = { htonl(INADDR_LOOPBACK) } };

	exporter->socket = socket(AF_INET, SOCK_DGRAM, 0);
	if (exporter->socket < 0 || connect(exporter->socket, (struct sockaddr *)&collector, sizeof collector))
		err(1, "cannot reach the collector");
	flush(exporter, FIRST_SECOND);
	for (unsigned ipv6 = 0; ipv6 < 2; ipv6++) {
		put(exporter, 2 << 16 | (8 + 4 * COLUMNS), 4);
		put(exporter, (TEMPLATE + ipv6) << 16 | COLUMNS, 4);
		put(exporter, ipv6 ? 27 << 16 | 16 : 8 << 16 | 4, 4);
		put(exporter, ipv6 ? 28 << 16 | 16 : 12 << 16 | 4, 4);
		for (size_t i = 0; i < LENGTH(elements); i++)
			put(exporter, elements[i][0] << 16 | elements[i][1], 4);
	}
	flush(exporter, FIRST_SECOND);
}

static void export_rows(struct exporter *exporter, int64_t second)
{
	for (const struct row *row = rows; row < rows + row_count; row++) {
		const struct value *values = row->values;
		size_t width = values->bits / 8;

		put(exporter, (size_t)(TEMPLATE + values->ipv6) << 16 | (4 + 2 * width + 38), 4);
		for (size_t i = 0; i < 2 * width; i++)
			put(exporter, values[i / width].address[i % width], 1);
		for (size_t i = PROTO; i < COLUMNS; i++)
			put(exporter, (uint64_t)(values[i].integer / (values[i].type == TYPE_TIME ? MILLISECOND : 1)),
			    elements[i - PROTO][1]);
		exporter->records++;
		if (exporter->size + RECORD_LIMIT > MESSAGE_SIZE || row + 1 == rows + row_count)
			flush(exporter, second);
	}
}

static bool store_rows(struct store *store, int64_t second, struct error *error)
{
	struct stored_query query = { 1, "traffic", text, .made = second * SECOND };
	struct tick tick = { second * SECOND, .end = (second + 1) * SECOND };
	struct budget budget = { .limit = SIZE_MAX };
	struct batch *batch = batch_new(SIZE_MAX, error);
	struct block *block = NULL;
	struct recorder recorder;
	size_t size;

	recorder_start(&recorder, COLUMNS, &budget);

	bool good = batch && recorder.sink.begin(&recorder.sink, &tick, error);

	for (size_t i = 0; good && i < row_count; i++)
		good = recorder.sink.row(&recorder.sink, rows[i].values, GRADE(QUALITY_EXACT), error);
	if (good)
		batch_set_marks(batch, &(struct marks){ .sequence = (uint64_t)second, .time = tick.end });
	good = good && recorder.sink.end(&recorder.sink, error) && recorder_take(&recorder, &block, error) &&
	       (second > FIRST_SECOND || batch_add_query(batch, &query, &heading, error)) &&
	       batch_add_answers(batch, query.id, (uint64_t)second, block, error) &&
	       store_commit(store, batch, 1 << 30, &size, error);
	batch_free(batch);
	block_release(block);
	recorder_free(&recorder);
	while (good && store_tidy(store, NULL))
		continue;
	return good;
}

int main(int argc, char **argv)
{
	if (argc < 3)
		errx(2, "usage: flows COUNT STATE_DIR [PORT]");

	struct {
		struct value address;
		int64_t rows, packets, bytes;
	} probes[] = { { .address = server(15001) }, { .address = host(1000, false) }, { .address = host(50, false) } };
	static struct exporter exporter;
	struct error error;
	struct store *store = store_open(argv[2], &error);

	if (!store)
		errx(1, "%s", error.message);
	srand48(1);
	exporter.port = argc > 3 ? (unsigned)strtoul(argv[3], NULL, 10) : 0;
	if (exporter.port)
		start_export(&exporter);
	for (size_t left = strtoul(argv[1], NULL, 10), second = FIRST_SECOND; left; left -= row_count, second++) {
		make_rows((int64_t)second);
		row_count = MIN(row_count, left);
		if (!store_rows(store, (int64_t)second, &error))
			errx(1, "%s", error.message);
		if (exporter.port)
			export_rows(&exporter, (int64_t)second);
		for (size_t i = 0; i < row_count * LENGTH(probes); i++) {
			const struct value *values = rows[i / LENGTH(probes)].values;
			__typeof__(*probes) *probe = &probes[i % LENGTH(probes)];

			if (value_compare(&values[SRC_IP], &probe->address))
				continue;
			probe->rows++;
			probe->packets += values[PACKETS].integer;
			probe->bytes += values[BYTES].integer;
		}
	}
	store_close(store);
	for (size_t i = 0; i < LENGTH(probes); i++) {
		char name[VALUE_TEXT_SIZE];

		value_format(&probes[i].address, name);
		printf("%s %" PRId64 " %" PRId64 " %" PRId64 "\n", name, probes[i].rows, probes[i].packets,
		       probes[i].bytes);
	}
	return 0;
}
