"""The tests of lacking.bats."""
import datetime
import os
import random
import struct
import subprocess
import zoneinfo

from . import product, samples
from .samples import SECOND, START

IN_UTC = os.environ | {'TZ': 'UTC'}
START_TIME, INTERFACE_DROPS, SYSTEM_DROPS, PACKET_DROPS = 2, 5, 7, 4  # pcapng's options


def count(where):
    return f'SELECT COUNT(*) AS n FROM packets WHERE {where}'


def columns():
    cooked = samples.packets(20, link=samples.SLL)
    plain = product.file(samples.pcap(samples.packets(20)), 'plain.pcap')
    with_direction = product.file(samples.pcap(cooked, samples.SLL), 'cooked.pcap')
    raw = product.file(samples.pcap(samples.packets(20, link=samples.RAW), samples.RAW), 'raw.pcap')
    for path, column, query in [
        (plain, 'direction', count("direction = 'in'")),
        (plain, 'direction', "SELECT COUNT(*) FILTER (WHERE direction != 'in') FROM packets [TUMBLE 1s]"),
        (plain, 'direction', "SELECT SUM(bytes) FROM flows WHERE direction = 'out'"),
        (plain, 'direction', "SELECT COUNT(*) FROM (SELECT direction AS way FROM packets) WHERE way IN ('in')"),
        (plain, 'iface', count("iface LIKE 'eth%'")),
        (with_direction, 'dst_mac', count('dst_mac = ff:ff:ff:ff:ff:ff')),
        (raw, 'ether_type', count('ether_type = 0x0800')),
    ]:
        done = product.run('-o', 'json', '-r', path, query, status=2)
        assert not done.stdout, query
        product.one_message(done, column, 'does not record')
    product.one_message(product.run('-r', plain, 'SELECT COUNT(DISTINCT direction) FROM packets'), 'direction')
    for query in ('SELECT * FROM packets', 'SELECT * FROM flows', count("direction = 'in' OR direction IS NULL")):
        assert not product.run('-r', plain, query).stderr, query

    both = ('-o', 'json', '-r', plain, '-r', with_direction, count("direction = 'in'"))
    done = product.run(*both)
    product.one_message(done, 'plain.pcap', 'direction')
    assert product.parse(done.stdout) == [{'n': sum(item.fields['direction'] == 'in' for item in cooked)}]
    product.run('--strict', *both, status=5)


def drops():
    section, rng = samples.Section('>'), random.Random(1)
    frames = [samples.packet(rng, START + second * SECOND) for second in range(8)]

    def clock(second):
        return section.pack('II', *divmod((START + int(second * SECOND)) // 1000, 1 << 32))

    def statistics(second, *counters):
        options = [(START_TIME, clock(0))] + [(code, section.pack('Q', number)) for code, number in counters]
        return section.block(samples.STATISTICS, section.pack('I', 0) + clock(second), options)

    def after_drops(second, number):
        data = frames[second].data
        return section.block(samples.ENHANCED, section.pack('I', 0) + clock(second) +
                             section.pack('II', len(data), len(data)) + data,
                             [(PACKET_DROPS, section.pack('Q', number))])

    def run(blocks, *arguments, status=0):
        path = product.file(section.header() + section.interface() + b''.join(blocks), 'drops.pcapng')
        return product.run('-o', 'json', '-r', path, *arguments, status=status)

    def partial_seconds(blocks, aggregate):
        rows = product.parse(run(blocks, f'SELECT {aggregate} FROM packets [TUMBLE 1s] SAMPLE 1 IN 1').stdout)
        assert len(rows) == len(frames)
        return [(row['window_start'] - START) // SECOND for row in rows if row['quality'] == 'partial']

    blocks, total = [section.packet(frame) for frame in frames], count('TRUE')
    assert not run(blocks + [statistics(8, (INTERFACE_DROPS, 0), (SYSTEM_DROPS, 2**64 - 1))], '--strict', total).stderr

    lossy = blocks + [statistics(8, (INTERFACE_DROPS, 3), (SYSTEM_DROPS, 4))]
    product.one_message(run(lossy, total), '7 packets were dropped', '22:13:20Z and', '22:13:28Z', 'partial')
    assert product.parse(run(lossy, '--strict', total, status=5).stdout) == [{'n': 8}]

    periodic = (blocks[:3] + [statistics(2.5, (SYSTEM_DROPS, 0))] + blocks[3:5] + [statistics(4.5, (SYSTEM_DROPS, 9))] +
                blocks[5:] + [statistics(8, (SYSTEM_DROPS, 9))])
    product.one_message(run(periodic, total), '9 packets were dropped', '22:13:22.500Z and', '22:13:24.500Z')
    assert partial_seconds(periodic, 'COUNT(*)') == partial_seconds(periodic, 'COUNT(DISTINCT len)') == [2, 3, 4]
    assert not run(periodic, '--strict', "SELECT COUNT(*) FROM packets [FROM '2023-11-14T22:13:25Z' TO now]").stderr

    counted_twice = blocks[:6] + [after_drops(6, 1), blocks[7], statistics(8, (SYSTEM_DROPS, 1))]
    product.one_message(run(counted_twice, total), '1 packet was dropped', '22:13:25Z and', '22:13:26Z')

    many = run([after_drops(second, 2) for second in range(8)], total).stderr.decode().splitlines()
    assert len(many) == 6 and '16 packets were dropped in all' in many[-1], many


def day_of_a_pipe():
    """START is 22:13:20 in UTC."""
    items = samples.packets(200)
    query = count("ts BETWEEN '22:13:22' AND '22:13:25'")
    wanted = sum(START + 2 * SECOND <= item.fields['ts'] <= START + 5 * SECOND for item in items)
    assert product.rows(query, '-r', '-', input=samples.pcap(items), env=IN_UTC) == [{'n': wanted}]

    later = samples.pcap(items + samples.packets(1, start=START + 2 * 86400 * SECOND))
    product.one_message(product.run('-r', '-', query, input=later, env=IN_UTC, status=5), 'another day')
    product.one_message(product.run('--stream', 's=-', "SELECT COUNT(*) FROM s WHERE ts > '10:00'", status=5,
                                    input=b'ts\n2021-03-01T12:00:00Z\n'), 'another day')


def local_times():
    """As in PostgreSQL, a time that comes twice is the later one, and one that is skipped has the offset before."""
    rng = random.Random(1)
    for zone in ('Europe/Berlin', 'America/St_Johns', 'Australia/Lord_Howe'):
        shown = [datetime.datetime(2026, 1, 1) + datetime.timedelta(minutes=30 * step) for step in range(365 * 48)]
        instants = [max(int(time.replace(tzinfo=zoneinfo.ZoneInfo(zone), fold=fold).timestamp()) for fold in (0, 1))
                    for time in shown]
        path = product.file(('ts\n' + ''.join(f'{time}\n' for time in shown)).encode(), 'times.csv')
        options, environment = ('--stream', f's={path}'), os.environ | {'TZ': zone}
        product.same(product.rows('SELECT ts FROM s', *options, env=environment),
                     [{'ts': instant * SECOND} for instant in instants], zone)
        for time in rng.sample(shown, 3):
            assert product.rows(f"SELECT COUNT(*) AS n FROM s WHERE ts = '{time}'", *options, env=environment)[0]['n']


FILTERS = {
    'NOT tcp': '!tcp', 'NOT (tcp OR udp)': '!(tcp || udp)', 'NOT icmp AND NOT icmp6': '!icmp && !icmpv6',
    'NOT (udp AND port = 9)': '!(udp.port == 9)', 'NOT (tcp AND dst_port = 19)': '!(tcp.dstport == 19)',
    'port != 37': '!(tcp.port == 37 || udp.port == 37)', 'dst_port != 37': 'tcp.dstport != 37 || udp.dstport != 37',
    'proto != tcp': 'ip.proto != 6 || ipv6.nxt != 6', 'NOT syn': '!(tcp.flags.syn == 1)',
    'tcp_flags & syn': 'tcp.flags & 2', 'NOT tcp_flags & (rst|fin)': '!(tcp.flags & 5)',
    'tcp_flags & (syn|ack) = syn': 'tcp.flags.syn == 1 && tcp.flags.ack == 0',
    'tcp_flags & (ece|cwr) = ece|cwr': 'tcp.flags.ece == 1 && tcp.flags.cwr == 1',
    'NOT host = 198.18.0.3': '!(ip.addr == 198.18.0.3)',
}


def filters_agree_with_tshark():
    """One run of tshark counts all the filters."""
    items = [item for item in samples.packets(600) if not item.fields['fragment']]
    arp = samples.Packet(bytes(12) + struct.pack('!H', 0x0806) + bytes(28), {'ts': START + 10 * SECOND, 'len': 42})
    path = product.file(samples.pcap(items + [arp] * 7))
    table = subprocess.run(['tshark', '-n', '-q', '-r', path, '-z', f'io,stat,0,{",".join(FILTERS.values())}'],
                           capture_output=True, text=True, check=True).stdout
    cells = next(line for line in table.splitlines() if '<>' in line).split('|')[2::2]
    wanted = dict(zip(FILTERS, map(int, cells)))
    assert len(wanted) == len(FILTERS) and all(wanted.values()), table
    assert {where: product.rows(count(where), '-r', path)[0]['n'] for where in FILTERS} == wanted
