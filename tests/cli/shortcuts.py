"""The checks of shortcuts.bats. Their inputs come from fixed seeds, and their right answers are worked out here."""
import collections
import fractions
import ipaddress
import itertools
import json
import math
import random
import statistics
import struct

from . import product, samples

FIRST = samples.START // samples.SECOND
PORTS = 'src_port', 'dst_port'
EXTREMES = [None, -2**63 + 1, -2**63 + 2, -1, 0, 1, 2**63 - 2, 2**63 - 1]


def stream(rows):
    """Arguments for a stream `s` of those rows, which are dicts."""
    return '--stream', f's={product.file("".join(json.dumps(row) + chr(10) for row in rows).encode(), "s.jsonl")}'


def tuples(query, *arguments, **options):
    return [tuple(value for name, value in row.items() if not name.startswith('window_'))
            for row in product.rows(query, *arguments, **options)]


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
    values = [rng.randrange(10**6) for _ in range(100_000)] + rng.choices(range(40_000), k=500_000)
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


def address(rng):
    return rng.choice([ipaddress.ip_address('10.0.0.0'), ipaddress.ip_address('2001:db8::')]) + rng.randrange(600)


def mixed_packets(rng, count):
    """Over ten seconds. One with no ports is OSPF."""
    return [{'us': place * 10**7 // count, 'src_ip': address(rng), 'len': rng.randrange(60, 1500),
             **(dict.fromkeys(PORTS) if rng.random() < 0.1 else {name: rng.randrange(600) for name in PORTS})}
            for place in range(count)]


def mixed_capture(packets):
    def frame(packet):
        source, proto = packet['src_ip'], 89 if packet['dst_port'] is None else 17
        network = (struct.pack('>HBxH4xBB2x4s4x', 0x0800, 0x45, 28, 9, proto, source.packed) if source.version == 4 else
                   struct.pack('>HB3xHBB16s16x', 0x86dd, 0x60, 8, proto, 9, source.packed))
        return bytes(12) + network + struct.pack('>HH4x', *(packet[name] or 0 for name in PORTS))

    return product.file(samples.pcap_header() + b''.join(
        record(packet['us'], frame(packet), packet['len']) for packet in packets))


def comparison(rng, kind):
    """Its text, and what it gives for a packet."""
    numbers = rng.sample(range(600), rng.choice([1, 1, 3]))
    test = f'= {numbers[0]}' if len(numbers) == 1 else f'IN {tuple(numbers)}'
    if kind == 'src_ip':
        host = address(rng)
        network = ipaddress.ip_network((host, host.max_prefixlen - rng.choice([0, 0, 2])), strict=False)
        return f'src_ip = {host if network.num_addresses == 1 else network}', lambda row: row['src_ip'] in network
    if kind == 'port':
        return f'port {test}', lambda row: any(row[name] in numbers for name in PORTS)
    if kind == 'pair':
        return (f'(dst_port {test} AND len < 700)',
                lambda row: row['len'] < 700 and (None if row['dst_port'] is None else row['dst_port'] in numbers))
    return f'{kind} {test}', lambda row: None if row[kind] is None else row[kind] in numbers


def long_conditions():
    """The shorter ones run in the scan, and the longer ones in the executor."""
    rng = random.Random(9)
    packets = mixed_packets(rng, 600)
    path = mixed_capture(packets)
    for _ in range(20):
        kinds = rng.sample(['src_ip', 'port', 'pair', *PORTS], rng.randint(1, 3))
        texts, tests = zip(*(comparison(rng, rng.choice(kinds)) for _ in range(rng.choice([6, 30, 150]))))
        outcomes = [{test(packet) for test in tests} for packet in packets]
        verdicts = [True in outcome or (None if None in outcome else False) for outcome in outcomes]
        some, none = ' OR '.join(texts), ' AND '.join(f'NOT {text}' for text in texts)
        product.same(tuples(f'SELECT {some} FROM packets', '-r', path), [(verdict,) for verdict in verdicts], some)
        product.same(tuples(f'SELECT len FROM packets WHERE {none}', '-r', path),
                     [(packet['len'],) for packet, verdict in zip(packets, verdicts) if verdict is False], none)
        product.same(tuples(f'SELECT COUNT(*) FILTER (WHERE NOT ({some})) FROM packets', '-r', path),
                     [(verdicts.count(False),)], some)


def guarded_overflow():
    """A comparison still guards what follows it, and not what comes before."""
    source = stream([{'a': 99, 'b': 2**62}])
    others = ' OR '.join(f'a = {number}' for number in range(20))
    product.same(tuples(f'SELECT a FROM s WHERE {others} OR a = 99 OR b * 4 > 0', *source), [(99,)])
    product.run(*source, f'SELECT a FROM s WHERE {others} OR b * 4 > 0 OR a = 99', status=1)


def rows_in_query():
    """A key is in the subquery only while it has come once, so the end of the capture does not show them all."""
    packets = mixed_packets(random.Random(10), 3000)
    wanted, answer = [], set()
    for end in range(1, 11):
        seen = [packet for packet in packets if packet['us'] < end * 10**6]
        counts = collections.Counter(packet['src_ip'] for packet in seen if packet['len'] < 400)
        before, answer = answer, {packet['us'] for packet in seen if counts[packet['src_ip']] == 1}
        wanted += [(FIRST * 10**9 + us * 1000,) for us in sorted(answer - before)]
    product.same(tuples('SELECT ts FROM packets WHERE src_ip IN '
                        '(SELECT src_ip FROM packets WHERE len < 400 GROUP BY 1 HAVING COUNT(*) = 1)',
                        '-r', mixed_capture(packets)), wanted)


def rows_not_in_query():
    """The words of each IPv6 address give an IPv4 one of the capture if they are XORed, but the two must not match."""
    rng = random.Random(13)
    packets = mixed_packets(rng, 2000)
    for packet in packets:
        if packet['src_ip'].version == 6:
            packet['src_ip'] = ipaddress.ip_address('a00::') + rng.randrange(600)
    path = mixed_capture(packets)
    for key, longest in itertools.product(['src_ip', 'dst_port'], [0, 400]):
        members = {packet[key] for packet in packets if packet['len'] < longest and packet[key] is not None}
        product.same(tuples(f'SELECT len FROM packets WHERE {key} NOT IN (SELECT {key} FROM packets '
                            f'WHERE len < {longest} AND {key} IS NOT NULL) ORDER BY ts', '-r', path),
                     [(packet['len'],) for packet in packets
                      if not members or packet[key] is not None and packet[key] not in members], key)


def joins_read_twice():
    """A pipe is read once, so it is the reference. With 1M some subqueries have too many keys."""
    rng = random.Random(11)
    path = mixed_capture(mixed_packets(rng, 2000))
    for _ in range(30):
        key, other = rng.choice([('src_ip', 'src_ip'), ('dst_port', 'src_port'), ('len / 9', 'dst_port'),
                                 ('p.ts', 'ts')])
        windows = rng.choices(['', '', '[TUMBLE 2s]', '[RANGE 3s SLIDE 1s]'], k=2)
        members = (f'(SELECT {other} AS k FROM packets {windows[0]} WHERE len < {rng.choice([0, 70, 1200])} ' +
                   rng.choice(['', 'GROUP BY 1 HAVING COUNT(*) = 1', 'ORDER BY len, ts LIMIT 5']) + ')')
        own = f'packets {windows[1]} AS p'
        query = 'SELECT p.ts, p.len FROM ' + rng.choice([
            f'{own} JOIN {members} AS m ON {key} = k', f'{members} AS m JOIN {own} ON {key} = k',
            f'{own} LEFT JOIN {members} AS m ON {key} = k', f'{own} WHERE {key} NOT IN {members}',
            *(f'{own} WHERE {key} IN {members} {rest}' for rest in (
                '', '', 'OR len < 99', 'AND len NOT IN (SELECT dst_port FROM packets WHERE dst_port < 99)'))])
        query = rng.choice(['%s', '%s', 'DSTREAM(%s)', '%s ORDER BY 2, 1 LIMIT 30']) % query
        answers = (product.rows(query, '-r', path, f'--max-memory={rng.choice(["512M", "1M"])}'),
                   product.rows(query, '-r', '-', input=path.read_bytes()))
        product.same(*(sorted(map(str, rows)) for rows in answers), query)  # a join of plain rows has no order


def growing_capture():
    """Each packet is its own match, however many have been written when the capture is read. The last may be cut."""
    path, frame = product.file(samples.pcap_header() + record(0, bytes(60))), bytes(60)
    query = 'SELECT COUNT(*) FROM packets WHERE ts IN (SELECT ts FROM packets) UNION ALL SELECT COUNT(*) FROM packets'
    with open(path, 'ab', buffering=0) as capture, product.started('-o', 'csv', '-r', path, query) as process:
        for us in range(1, 100_000):
            capture.write(record(us, frame))
            if process.poll() is not None:
                break
        _, matched, written = process.communicate(timeout=product.PATIENCE)[0].split()
    assert matched == written, (matched, written)


def top_groups():
    """The seconds come in turns, so a group has several partial rows. Its largest frames are in another table."""
    rng = random.Random(12)
    packets = [packet | {'len': rng.choice([60, 60, packet['len'], rng.choice([1500] * 20 + [70_000])]),
                         'us': packet['us'] % 3 * 10**6} for packet in mixed_packets(rng, 9000)]
    path = mixed_capture(packets)
    measures = {'COUNT(*)': len, 'SUM(len)': lambda rows: sum(row['len'] for row in rows),
                'COUNT(src_port)': lambda rows: sum(row['src_port'] is not None for row in rows),
                'SUM(500 - len)': lambda rows: sum(500 - row['len'] for row in rows)}
    keys = {'CAST(src_ip AS INT)': lambda row: int(row['src_ip']) if row['src_ip'].version == 4 else None,
            'dst_port': lambda row: row['dst_port'], 'dst_port + len': lambda row: None if row['dst_port'] is None else
            row['dst_port'] + row['len'], 'src_ip': lambda row: row['src_ip']}
    for key, measure in itertools.product(keys, measures):
        limit, wanted = rng.choice([1, 10, 100]), []
        for second in range(3):
            groups = collections.defaultdict(list)
            for packet in packets:
                if packet['us'] == second * 10**6:
                    groups[keys[key](packet)].append(packet)
            wanted += sorted(((measures[measure](rows), len(rows)) for rows in groups.values()), reverse=True)[:limit]
        query = (f'SELECT {measure} AS m, COUNT(*) AS n FROM packets [TUMBLE 1s] GROUP BY {key} '
                 f'ORDER BY m DESC, n DESC LIMIT {limit}')
        product.same(tuples(query, '-r', path, f'--max-memory={rng.choice(["512M", "512M", "1M"])}'), wanted, query)
