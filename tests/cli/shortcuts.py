"""The checks of shortcuts.bats. Their inputs come from fixed seeds, and their right answers are worked out here."""
import collections
import fractions
import json
import math
import random
import statistics
import struct

from . import product, samples

FIRST = samples.START // samples.SECOND
EXTREMES = [None, -2**63 + 1, -2**63 + 2, -1, 0, 1, 2**63 - 2, 2**63 - 1]


def stream(rows):
    """Arguments for a stream `s` of those rows, which are dicts."""
    return '--stream', f's={product.file("".join(json.dumps(row) + chr(10) for row in rows).encode(), "s.jsonl")}'


def tuples(query, *arguments):
    return [tuple(value for name, value in row.items() if not name.startswith('window_'))
            for row in product.rows(query, *arguments)]


def record(us, data, size=None):
    return struct.pack('<4I', FIRST + us // 10**6, us % 10**6, len(data), size or len(data)) + data


def udp_capture(packets):
    """Each has `us`, `len`, `ttl` and `port`. One with no port is OSPF."""
    return '-r', product.file(samples.pcap_header() + b''.join(
        record(packet['us'], struct.pack('>12xHBxH4xBB10x2xH4x', 0x0800, 0x45, 28, packet['ttl'],
                                         89 if packet['port'] is None else 17, packet['port'] or 0), packet['len'])
        for packet in packets))


def percentile(values, share):
    values = sorted(value for value in values if value is not None)
    return values[max(math.ceil(fractions.Fraction(share) * len(values)), 1) - 1] if values else None


def percentiles():
    rng = random.Random(1)
    draws = [lambda: rng.randrange(5), lambda: rng.choice(EXTREMES), lambda: rng.randrange(-2**62, 2**62),
             lambda: rng.randrange(-3000, 3000), lambda: None]
    rows, groups = [], collections.defaultdict(list)
    for _ in range(20_000):
        key = int(400 ** rng.random())
        rows.append({'k': key, 'i': draws[key % len(draws)](),
                     'f': rng.choice([-0.0, 0.5, rng.gauss(0, 1), rng.gauss(0, 1e200)])})
        groups[key].append(rows[-1])
    measures = [(name, share) for name in 'if' for share in ('0', '0.07', '0.5', '1')]
    wanted = [(key, *(percentile([row[name] for row in groups[key]], share) for name, share in measures))
              for key in sorted(groups)]
    query = f'SELECT k, {", ".join(f"PERCENTILE({name}, {share})" for name, share in measures)} FROM s GROUP BY k'
    source = stream(rows)
    for memory in '512M', '1M':
        product.same(tuples(query, *source, f'--max-memory={memory}'), wanted, memory)


def many_values():
    """First values that seldom repeat, which are counted in several parts, and then some that do."""
    rng = random.Random(8)
    values = [rng.randrange(10**6) for _ in range(60_000)] + [rng.randrange(40_000) for _ in range(50_000)]
    source = '--stream', f's={product.file(chr(10).join(map(str, ["v", *values])).encode(), "s.csv")}'
    for memory in '512M', '2M':
        product.same(tuples('SELECT PERCENTILE(v, 0.2), PERCENTILE(v, 0.9) FROM s', *source, f'--max-memory={memory}'),
                     [(percentile(values, '0.2'), percentile(values, '0.9'))], memory)


def sliding_percentiles():
    """Bursts make a group's table grow and shrink again."""
    rng = random.Random(7)
    seconds = [[{'ts': f'2027-01-01T00:00:{second:02}Z', 'k': rng.randrange(3), 'v': rng.randrange(-spread, spread)}
                for _ in range(rng.choice([1, 6, 900]))]
               for second, spread in enumerate(rng.choices([2, 200, 2**40], k=40))]
    wanted = []
    for end in range(1, len(seconds) + 1):
        rows = [row for second in seconds[max(end - 3, 0):end] for row in second]
        wanted += [(key, *(percentile([row['v'] for row in rows if row['k'] == key], share) for share in ('0', '0.6')))
                   for key in sorted({row['k'] for row in rows})]
    product.same(tuples('SELECT k, PERCENTILE(v, 0), PERCENTILE(v, 0.6) FROM s [RANGE 3s SLIDE 1s] GROUP BY k',
                        *stream(sum(seconds, []))), wanted)


def first_rows(rng, rows, columns):
    """A random ORDER BY and LIMIT, and the rows that they give. `columns` maps the query's names to the rows'."""
    orders = [(name, rng.random() < 0.5, rng.random() < 0.5)
              for name in rng.sample(list(columns), rng.randint(1, len(columns)))]
    orders += [(name, False, True) for name in columns if name not in [order[0] for order in orders]]
    limit = rng.choice([1, 3, 40, 700])
    for name, descending, nulls_first in reversed(orders):
        nulls = [row for row in rows if row[columns[name]] is None]
        rest = sorted((row for row in rows if row[columns[name]] is not None), key=lambda row: row[columns[name]],
                      reverse=descending)
        rows = nulls + rest if nulls_first else rest + nulls
    clause = ', '.join(f'{name} {"DESC" if descending else "ASC"} NULLS {"FIRST" if nulls_first else "LAST"}'
                       for name, descending, nulls_first in orders)
    return f'ORDER BY {clause} LIMIT {limit}', rows[:limit]


def top_rows():
    rng = random.Random(2)
    rows = [{'a': rng.choice(EXTREMES), 'b': rng.choice([None, -0.5, 0.5, rng.gauss(0, 1)]), 'c': place,
             'd': rng.choice('xyz')} for place in range(4000)]
    source = stream(rows)
    for _ in range(12):
        clause, wanted = first_rows(rng, rows, dict(zip('abcd', 'abcd')))
        product.same(product.rows(f'SELECT a, b, c, d FROM s {clause}', *source), wanted, clause)


def top_packets():
    rng = random.Random(3)
    packets = [{'us': place // 3, 'len': rng.choice([60, 1514, 70_000, rng.randrange(60, 1514)]),
                'ttl': rng.randrange(4), 'port': rng.choice([None, 0, 53, 65535])} for place in range(20_000)]
    source = udp_capture(packets)
    for _ in range(10):
        clause, wanted = first_rows(rng, packets, {'ts': 'us', 'len': 'len', 'ttl': 'ttl', 'dst_port': 'port'})
        product.same(tuples(f'SELECT ts, len, ttl, dst_port FROM packets {clause}', *source),
                     [(FIRST * 10**9 + row['us'] * 1000, row['len'], row['ttl'], row['port']) for row in wanted],
                     clause)


def odd_frame(rng):
    """From its EtherType on: TCP or UDP, perhaps tagged, cut short, or with a field changed."""
    proto, size = rng.choice([6, 17]), rng.choice([0, 3, 4, 13, 14, 20, 500])
    tags = b''.join(rng.choice([b'\x81\0', b'\x81\0', b'\x88\xa8']) + rng.randbytes(2)
                    for _ in range(rng.choice([0, 0, 1, 1, 2])))
    network = rng.choice([struct.pack('>HBxH4xBB', 0x0800, 0x45, 20 + size, 9, proto) + rng.randbytes(10),
                          struct.pack('>HB3xHBB', 0x86dd, 0x60, size, proto, 9) + rng.randbytes(32)])
    frame = bytearray(tags + network + rng.randbytes(rng.choice([0, 3, 4, 13, 14, 20, 20])))
    if rng.random() < 0.3:
        frame[len(tags) + rng.randrange(2, 12)] ^= 1 << rng.randrange(8)
    return bytes(frame[:rng.choice([None] * 9 + [rng.randrange(2, 30)])])


def frame_forms():
    """Only Ethernet has a fast path, so the same frames in a Linux cooked capture are the reference."""
    rng, cooked = random.Random(4), 113
    frames = [odd_frame(rng) for _ in range(5000)]
    fields = 'vlan', 'src_ip', 'dst_ip', 'proto', 'ttl', 'dscp', 'src_port', 'dst_port', 'tcp_flags', 'ip_len'
    answers = [product.rows(product.select(fields), '-r', product.file(samples.pcap_header(link) + b''.join(
        record(0, header + frame, len(header) + 600) for frame in frames)))
        for link, header in ((samples.ETHERNET, bytes(12)), (cooked, struct.pack('>HHH8x', 0, 1, 6)))]
    product.same(*answers)
    assert sum(row['vlan'] is not None and row['tcp_flags'] is not None for row in answers[0]) > 100


def deviations():
    """A DISTINCT count of the same value makes the scan group by it instead. Both ways must print the same digits."""
    rng = random.Random(5)
    sizes = [[60, 1514], [65_535, 65_536, 65_537], [2**32 - 1, 2**32 - 2], range(60, 2**32)]
    packets = [{'us': place * 1000, 'ttl': place % 4, 'len': rng.choice(sizes[place % 4]),
                'port': rng.choice([None, 53, rng.randrange(65536)])} for place in range(3000)]
    source = udp_capture(packets)
    for window, periods in ('', [(0, 3)]), ('[RANGE 2s SLIDE 1s]', [(0, 1), (0, 2), (1, 3)]):
        query = (f'SELECT STDDEV(len), STDDEV(dst_port) FILTER (WHERE len > 100) %s FROM packets {window} '
                 'GROUP BY ttl ORDER BY ttl')
        rows = tuples(query % '', *source)
        by_value = tuples(query % ', COUNT(DISTINCT len), COUNT(DISTINCT dst_port)', *source)
        product.same(rows, [row[:2] for row in by_value], window)
        groups = [packets[1000 * first + ttl:1000 * end:4] for first, end in periods for ttl in range(4)]
        assert len(rows) == len(groups), rows
        for row, group in zip(rows, groups):
            ports = [packet['port'] for packet in group if packet['len'] > 100 and packet['port'] is not None]
            wanted = statistics.stdev(packet['len'] for packet in group), statistics.stdev(ports)
            assert all(math.isclose(*pair, rel_tol=1e-14) for pair in zip(row, wanted)), (row, wanted)


def branches():
    rng = random.Random(6)
    rows = [{'a': rng.choice([None, 0, 1, 2]), 'b': rng.choice([None, 7, 2**62 if place > 2000 else 9]),
             'c': rng.choice([None, 'x', 'yy'])} for place in range(3000)]
    source = stream(rows)
    product.same(tuples("SELECT CASE WHEN b < 10 THEN b * 4 WHEN NOT a = 1 THEN a END, COALESCE(c, NULL, 'none'), "
                        "CASE WHEN a IS NULL THEN c WHEN a = 2 THEN NULL ELSE 'z' END FROM s", *source),
                 [(b * 4 if b and b < 10 else None if a == 1 else a, c or 'none', {None: c, 2: None}.get(a, 'z'))
                  for a, b, c in map(dict.values, rows)])
    product.same(tuples('SELECT SUM(b * 4) FILTER (WHERE b < 10), COUNT(a) FILTER (WHERE c = \'x\') FROM s', *source),
                 [(sum(row['b'] * 4 for row in rows if row['b'] in (7, 9)),
                   sum(row['a'] is not None and row['c'] == 'x' for row in rows))])
