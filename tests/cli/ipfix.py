"""The checks of ipfix.bats."""
import collections
import contextlib
import csv
import gzip
import ipaddress
import json
import pathlib
import random
import select
import socket
import struct
import subprocess
import time

from tests.harness import places

from . import clickhouse, collectors, product, samples
from .samples import SECOND, START

LARGE = ['mixed-tls-v4-v6.pcap', 'gzip-tcp-500-connections.pcap.gz', 'mixed-chat-lan.pcap', 'mixed-p2p-many-flows.pcap']
Message = collections.namedtuple('Message', 'data arrival')
ARP = samples.Packet(bytes(12) + b'\x08\x06' + bytes(28), {'ts': START, 'len': 42})


def generated(count=1500):
    """Flows of several packets, in both families."""
    rng = random.Random(3)
    items = [item.but(ts=START + rng.randrange(200 * 10**6) * 1000) for item in samples.packets(count)
             for _ in range(rng.randint(1, 4))]
    return sorted(items, key=lambda item: item.fields['ts'])


def packet_record(fields):
    return collectors.record(fields['src_ip'], fields['dst_ip'], fields['proto'], fields['src_port'] or 0,
                             fields['dst_port'] or 0, 1, fields['ip_len'], fields['tcp_flags'] or 0)


def tshark(path, fields, *options):
    command = ['tshark', '-n', '-r', path, *options, '-T', 'fields', *(f'-e{name}' for name in fields)]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    return [line.split('\t') for line in lines]


def real_records(name):
    """The truth file is tshark's dissection, but for the IP lengths."""
    lengths = tshark(places.CAPTURES / name, ['ip.len', 'ipv6.plen'], '-E', 'occurrence=f', '-o', 'ip.defragment:FALSE',
                     '-o', 'ipv6.defragment:FALSE', '--disable-protocol', 'tcp', '--disable-protocol', 'udp')
    with gzip.open(places.CAPTURES / f'{name.split(".")[0]}.truth.csv.gz', 'rt') as lines:
        return [packet_record(row | {'ip_len': 40 + int(ipv6) if ':' in row['src_ip'] else ipv4})
                for row, (ipv4, ipv6) in zip(csv.DictReader(lines), lengths, strict=True) if row['src_ip']]


def same_totals(records, wanted, what):
    product.same(sorted(collectors.totals(records).items()), sorted(collectors.totals(wanted).items()), what)


def real_collectors():
    items = generated()
    captures = {product.file(samples.pcap([ARP] + items)): [packet_record(item.fields) for item in items]}
    if places.CAPTURES.exists():
        captures |= {places.CAPTURES / name: real_records(name) for name in LARGE}
    for collector in (collectors.nfcapd, collectors.nfacctd):
        with collector() as found:
            for domain, path in enumerate(captures):
                product.run('export', 'ipfix', found.address, '-r', path, '--domain', str(domain))
        same_totals(found.records, sum(captures.values(), []), collector.__name__)


def over_udp(*options, host='127.0.0.1', status=0):
    with socket.socket(socket.AF_INET6 if ':' in host else socket.AF_INET, socket.SOCK_DGRAM) as server:
        server.bind((host, 0))
        address, messages = f'[{host}]:{server.getsockname()[1]}', []
        with product.started('export', 'ipfix', address, *options) as process:
            while (running := process.poll() is None) or select.select([server], [], [], 0)[0]:
                if select.select([server], [], [], 0.02 * running)[0]:
                    messages.append(Message(server.recv(65535), time.monotonic()))
            assert process.returncode == status, process.stderr.read()
    return messages


@contextlib.contextmanager
def over_tcp(*options):
    with socket.create_server(('127.0.0.1', 0)) as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        server.settimeout(product.PATIENCE)
        with product.started('export', 'ipfix', '--tcp', f'127.0.0.1:{server.getsockname()[1]}', *options) as process:
            with server.accept()[0] as connection:
                yield process, connection


def split(stream):
    while header := stream.read(4):
        yield Message(header + stream.read(int.from_bytes(header[2:]) - 4), 0)


def each_message(messages, refreshes):
    """Each one's flow records, as numbers by element. It notes which messages hold templates."""
    templates, options, sequence = {}, set(), 0
    for number, (data, _) in enumerate(messages):
        assert struct.unpack_from('!HH4xI', data) == (10, len(data), sequence)
        at, records = 16, []
        while at < len(data):
            kind, size = struct.unpack_from('!HH', data, at)
            at, end = at + 4, at + size
            refreshes += [number] * (kind == 2)
            while at < end:
                if kind in (2, 3):
                    template, count = struct.unpack_from('!HH', data, at)
                    options |= {template} if kind == 3 else set()
                    at += 6 if kind == 3 else 4
                    templates[template] = list(struct.iter_unpack('!HH', data[at:(at := at + 4 * count)]))
                else:
                    sequence += 1
                    record = {name: int.from_bytes(data[at:(at := at + width)]) for name, width in templates[kind]}
                    records += [record] * (kind not in options)
            assert at == end
        yield records


def each_record(messages, refreshes):
    for records in each_message(messages, refreshes):
        yield from records


def decode(messages):
    refreshes = []
    return list(each_record(messages, refreshes)), refreshes


def as_record(elements):
    ends = [ipaddress.IPv4Address(elements[name]) for name in (8, 12)] if 8 in elements else [
        ipaddress.IPv6Address(elements[name]) for name in (27, 28)]
    return collectors.record(*map(str, ends), *(elements[name] for name in (4, 7, 11, 2, 1, 6)))


def holds(messages, items):
    records = decode(messages)[0]
    same_totals(map(as_record, records), [packet_record(item.fields) for item in items], 'the export')
    return records


def in_capture(messages):
    def frame(data):
        headers = struct.pack('!BxH4xBBxx4s4sHHHxx', 0x45, 28 + len(data), 64, 17, bytes([198, 18, 0, 1]),
                              bytes([198, 18, 0, 2]), 50000, 4739, 8 + len(data))
        return samples.Packet(headers + data, {'ts': START, 'len': 28 + len(data)})
    return product.file(samples.pcap([frame(message.data) for message in messages], samples.RAW), 'export.pcap')


def tshark_decodes():
    items = generated(600)
    path = in_capture(over_udp('-r', product.file(samples.pcap(items)), '--domain', '4000000000'))
    names = 'packets octets ip_version icmp_type_code_ipv4 tos sampling_interval'.split()
    rows = tshark(path, ['_ws.expert', '_ws.malformed', 'cflow.od_id', *(f'cflow.{name}' for name in names)])
    assert {(*row[:2], *set(row[2].split(','))) for row in rows} == {('', '', '4000000000')}
    packets, octets, versions, icmp, services, rates = (
        [int(text, 0) for row in rows for text in row[column].split(',') if text] for column in range(3, 9))
    assert (sum(packets), sum(octets)) == (len(items), sum(item.fields['ip_len'] for item in items))
    assert set(versions) == {4, 6} and set(icmp) == {0, 0x800, 0x801, 0x802, 0x803}
    assert set(services) == {item.fields['dscp'] << 2 for item in items}
    assert rates == [1] * len(packets)
    assert tshark(path, ['cflow.sampling_packet_interval', 'cflow.sampling_packet_space'])[0] == ['1', '0']


def datagrams():
    items = generated()
    path = product.file(samples.pcap(items))
    for host, headers, mtu, options in [('127.0.0.1', 28, 1400, []), ('::1', 48, 576, ['--mtu', '576'])]:
        messages = over_udp('-r', path, *options, host=host)
        holds(messages, items)
        assert mtu - 100 < headers + max(len(message.data) for message in messages) <= mtu
        assert decode(messages)[1] == list(range(0, len(messages), 256))
    assert len(messages) > 256
    began = time.monotonic()
    messages = over_udp('-r', path, '--rate', '120', '--refresh', '1s')
    assert all(number <= 10 + 120 * (message.arrival - began) for number, message in enumerate(messages))
    assert 140 < len(messages) < 256 and len(decode(messages)[1]) > 1


def timeouts():
    first, second = samples.packets(2)
    steady = [first.but(ts=START + step * SECOND) for step in range(100)]
    fitful = [second.but(ts=START + ms * 10**6) for ms in (250, 14_000, 28_999, 43_999, 44_500)]
    path = product.file(samples.pcap(steady + fitful))

    def spans(item, *options):
        return [(record[152] - START // 10**6, record[153] - START // 10**6, record[2], record[136])
                for record in holds(over_udp('-r', path, *options), steady + fitful)
                if as_record(record)[:5] == packet_record(item.fields)[:5]]

    assert spans(first) == [(0, 59_000, 60, 2), (60_000, 99_000, 40, 4)]
    assert spans(second) == [(250, 28_999, 3, 1), (43_999, 44_500, 2, 1)]
    assert spans(second, '--idle', '20s') == [(250, 44_500, 5, 1)]
    assert [span[:2] for span in spans(first, '--active', '3s')] == [(ms, ms + 3000) for ms in range(0, 100_000, 4000)]


def small_cache():
    items = generated(500)
    records = holds(over_udp('-r', product.file(samples.pcap(items)), '--max-flows', '7'), items)
    assert collections.Counter(record[136] for record in records).keys() == {4, 5}


def interfaces():
    section, item = samples.Section(), samples.packets(1)[0]
    blocks = [section.header(), section.interface(name=b'a'), section.interface(name=b'b')]
    blocks += [section.packet(item.but(direction='in'), 0),
               section.packet(item.but(direction='out', ts=START + 10 * SECOND), 1)]
    records = decode(over_udp('-r', product.file(b''.join(blocks))))[0]
    assert [(record[10], record[14], record[61]) for record in records] == [(1, 0, 0), (0, 2, 1)]


def sampled():
    item, = samples.packets(1)
    items = [item.but(ts=START + step * 10**5) for step in range(40_000)]
    path = product.file(samples.pcap(items))
    query = ('SELECT src_ip, dst_ip, COUNT(*) AS packets, SUM(ip_len) AS ip_bytes'
             ' FROM packets [TUMBLE 1s] SAMPLE 1 IN 16 GROUP BY ALL')
    estimate = sum(row['packets'] for row in product.rows(query, '-r', path, '--seed', '1'))
    assert abs(estimate - len(items)) < len(items) / 10
    for collector in (collectors.nfcapd(), collectors.nfcapd(options=['-s', '16']), collectors.nfacctd()):
        with collector as found:
            done = product.run('export', 'ipfix', found.address, '-r', path, '--seed', '1', '-f', '-',
                               input=query.encode())
        assert b'estimated' in done.stderr
        assert [record[5:7] for record in found.records] == [(estimate, estimate * item.fields['ip_len'])]
    assert found.sampling_rates == {1}


def tcp():
    items = generated()
    path = product.file(samples.pcap(items))
    with over_tcp('-r', path) as (process, connection):
        time.sleep(0.3)
        assert process.poll() is None, 'it ended before the collector had everything'
        messages = list(split(connection.makefile('rb')))
        assert process.wait(product.PATIENCE) == 0
    holds(messages, items)
    assert decode(messages)[1] == [0]
    with over_tcp('-r', path) as (process, connection):
        connection.recv(1000)
        connection.close()
        assert process.wait(product.PATIENCE) == 1 and b'cannot send to' in process.stderr.read()


def clock_set_back():
    query = clickhouse.Query('flows', [('IP', b'src_ip'), ('IP', b'dst_ip'), ('INT', b'packets'), ('INT', b'ip_bytes')])
    options, records = ['flows', '--position=position', '--from=2020-01-01 00:00'], []

    def store(windows):
        """Each window has a bit of its own in the count."""
        for _ in range(windows):
            query.answer(clickhouse.Row(('198.18.0.1', '198.18.0.2', 1 << len(query.rows), 40)))
        return query

    def has_taken_all():
        position = pathlib.Path('position').read_text()
        return f'told {query.rows[-1][2]}\n' in position and f'time {max(row[1] for row in query.rows)}\n' in position

    def export(*steps, kill=False):
        with over_tcp(*options) as (process, connection):
            for step in (lambda: None, *steps):
                step()
                collectors.wait_for(has_taken_all)
            process.kill() if kill else process.terminate()
            records.extend(decode(list(split(connection.makefile('rb'))))[0])

    store(10).commit()
    export(kill=True)
    assert not records  # the flow is still in the cache
    query.set_clock_back(5)
    store(10).set_clock_back(3)
    store(5).commit(hot=0)
    export(lambda: (query.set_clock_back(3600), store(2).commit()), lambda: store(2).commit(), kill=True)
    query.now += 3600 * SECOND
    store(3).commit()
    export()
    counts = [record[2] for record in records]
    assert sum(counts) == (1 << len(query.rows)) - 1, [f'{count:b}' for count in counts]
    assert sum(record[1] for record in records) == 40 * len(query.rows)


def damaged():
    items = generated(100)
    holds(over_udp('-r', product.file(samples.pcap(items)[:-5]), status=1), items[:-1])


def nobody_listens():
    path = product.file(samples.pcap(generated(10)))
    product.one_message(product.run('export', 'ipfix', f'127.0.0.1:{collectors.free_port()}', '-r', path, status=1),
                        'UDP', 'refused')
    with socket.socket() as closed:
        closed.bind(('127.0.0.1', 0))
        done = product.run('export', 'ipfix', '--tcp', f'127.0.0.1:{closed.getsockname()[1]}', '-r', path, status=1)
        product.one_message(done, 'TCP', 'refused')


def wrong_queries():
    path, usual = product.file(samples.pcap(generated(100))), product.run('export', 'ipfix', '--print-query').stdout
    assert json.loads(product.run('-r', path, '-o', 'json', usual).stdout.splitlines()[0])['packets']
    by_host = b'''SELECT host AS src_ip, dst_ip, COUNT(*) AS packets, SUM(ip_len) AS ip_bytes FROM packets [TUMBLE 5s]
                  WHERE dst_ip IN (SELECT host FROM packets [TUMBLE 5s] GROUP BY host) GROUP BY ALL'''
    by_source = by_host.replace(b'host AS', b'src_ip AS')
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(('127.0.0.1', 0))
        product.run('export', 'ipfix', f'127.0.0.1:{server.getsockname()[1]}', '-r', path, '-f', '-', input=by_source)
        for old, new, words in [(b'AS ip_bytes', b'AS size', 'ip_bytes'), (b'[TUMBLE 5s]', b'', 'TUMBLE'),
                                (b'TUMBLE', b'RANGE', 'twice'), (b'MAX(dscp)', b'AVG(dscp)', 'dscp of type INT'),
                                (b'SELECT', b'SELECT port,', 'host or port'), (usual, by_host, 'host or port'),
                                (usual, b'SELECT * FROM (%s) UNION ALL SELECT * FROM (%s)' % (by_source, by_host),
                                 'host or port')]:
            product.one_message(product.run('export', 'ipfix', f'127.0.0.1:{server.getsockname()[1]}', '-r', path, '-f',
                                            '-', input=usual.replace(old, new), status=2), words)
        done = product.run('export', 'ipfix', f'127.0.0.1:{server.getsockname()[1]}', '-r', path, '-f', '-',
                           input=usual.replace(b'5s', b'5m'))
        assert done.stderr.count(b'may span 300 s') == 1
