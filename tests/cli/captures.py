"""The checks of captures.bats: what is in a file is what pktql says is in it."""
import collections
import csv
import gzip
import itertools
import os
import random

from tests.harness import places

from . import product, samples, tshark
from .samples import SECOND, START


def fields_of(items):
    return [item.fields for item in items]


def holds(data, wanted, what):
    product.same(product.rows(product.select(samples.FIELDS), '-r', product.file(data)), wanted, what)


def every_container_and_link_type():
    for link, order in itertools.product(samples.LINKS, '<>'):
        items = samples.packets(60, link=link, seed=link)
        for magic in (samples.MICRO, samples.NANO, samples.MODIFIED):
            timed = [item.but(ts=item.fields['ts'] + (123 if magic == samples.NANO else 0)) for item in items]
            holds(samples.pcap(timed, link, order, magic), fields_of(timed), f'pcap {magic:x}{order} link {link}')
        holds(samples.pcapng(items, link, order), fields_of(items), f'pcapng {order} link {link}')


def odd_pcaps():
    items = samples.packets(20)
    checksummed = [samples.Packet(item.data + b'FCS!', item.fields).but(len=len(item.data) + 4) for item in items]
    holds(samples.pcap(checksummed, 0x24000000 | samples.ETHERNET), fields_of(checksummed), 'with FCS')
    late = samples.packets(20, start=(2**32 - 10) * SECOND)
    holds(samples.pcap(late), fields_of(late), 'in 2106')
    snapped = [item.but(len=9000) for item in items]
    holds(samples.pcap(snapped), fields_of(snapped), 'cut by the snapshot length')
    huge = [samples.Packet(item.data.ljust(400_000, b'\0'), item.fields).but(len=400_000) for item in items[:3]]
    holds(samples.pcap(huge), fields_of(huge), 'huge frames')
    holds(gzip.compress(samples.pcapng(huge)), fields_of(huge), 'huge frames in gzip')
    runts = [samples.Packet(bytes(size), dict.fromkeys(samples.FIELDS)).but(ts=START, len=size, fragment=False)
             for size in (0, 1, 5)]
    holds(samples.pcap(runts), fields_of(runts), 'runts')
    holds(samples.pcap([]), [], 'no packets')


def varied_pcapng():
    """Its bytes and rows: sections of both orders, whose interfaces differ in link type, name and clock."""
    rng = random.Random(2)
    clocks = [(6, 10**6, 0), (9, 10**9, 0), (3, 1000, -3600), (0x80 | 20, 2**20, 0), (9, 10**9, 1_600_000_000)]
    blocks, wanted = [], []
    for number, order in enumerate('<><'):
        section = samples.Section(order)
        links = rng.sample([samples.ETHERNET, samples.RAW, samples.NULL, samples.SLL, samples.SLL2], 5)
        names = [f'if{number}.{index}' for index in range(4)] + [None]
        blocks.append(section.header())
        for link, name, (resolution, _, offset) in zip(links, names, clocks):
            blocks.append(section.interface(link, name and name.encode(), resolution, offset))
        blocks.append(section.interface(127, b'wlan0'))  # unsupported, but no packet uses it
        for _ in range(200):
            kind = rng.choice([samples.ENHANCED, samples.ENHANCED, samples.OBSOLETE, samples.SIMPLE])
            index = 0 if kind == samples.SIMPLE else rng.randrange(5)
            _, per_second, offset = clocks[index]
            ticks = (START // SECOND - offset) * per_second + rng.randrange(10 * per_second)
            ts = None if kind == samples.SIMPLE else ticks * SECOND // per_second + offset * SECOND
            item = samples.packet(rng, ts, links[index]).but(iface=names[index])
            if kind != samples.SIMPLE and not item.fields['direction']:
                item = item.but(direction=rng.choice([None, 'in', 'out']))
            blocks.append(section.packet(item, index, ticks, kind))
            blocks.append(rng.choice([b'', section.block(samples.STATISTICS, bytes(12)), section.block(0x777, b'?')]))
            wanted.append(item.fields)
    return b''.join(blocks), wanted


def pcapng_blocks():
    holds(*varied_pcapng(), 'varied pcapng')


def known_captures():
    """Each with its rows: a generated one, and the real ones where the shared folder is present."""
    data, wanted = varied_pcapng()
    yield product.file(data, 'varied.pcapng'), wanted
    for truth in sorted(places.CAPTURES.glob('*.truth.csv.gz')):
        path, = places.CAPTURES.glob(truth.name.replace('.truth.csv.gz', '.pcap*'))
        with gzip.open(truth, 'rt') as lines:
            yield path, [{name: int(text) if text.isdigit() else text or None for name, text in row.items()}
                         for row in csv.DictReader(lines)]


def truth_from_files():
    for path, wanted in known_captures():
        product.same(product.rows(product.select(wanted[0]), '-r', path), wanted, path.name)


def truth_through_gzip_and_stdin():
    for path, wanted in known_captures():
        query, data = product.select(wanted[0]), path.read_bytes()
        plain = gzip.decompress(data) if data.startswith(b'\x1f\x8b') else data
        packed = gzip.compress(plain, 1)
        product.same(product.rows(query, '-r', product.file(packed, 'misnamed.pcap')), wanted, f'{path.name} in gzip')
        product.same(product.rows(query, '-r', '-', input=plain), wanted, f'{path.name} piped')
        product.same(product.rows(query, '-r', '-', input=packed), wanted, f'{path.name} piped in gzip')


def truth_in_groups():
    keys = ['src_ip', 'dst_ip', 'proto', 'src_port', 'dst_port']
    query = product.select(keys + ['COUNT(*)', 'SUM(len)', 'MIN(len)', 'MAX(len)']) + ' GROUP BY ALL'
    for path, wanted in known_captures():
        groups = collections.defaultdict(list)
        for row in wanted:
            groups[tuple(row[key] for key in keys)].append(row['len'])
        summed = [(*key, len(lens), sum(lens), min(lens), max(lens)) for key, lens in groups.items()]
        printed = [tuple(row.values()) for row in product.rows(query, '-r', path)]
        product.same(sorted(printed, key=repr), sorted(summed, key=repr), path.name)


def other_columns_against_tshark():
    for path, truth in known_captures():
        wanted, printed = tshark.rows(path, truth), product.rows(product.select(tshark.COLUMNS), '-r', path)
        product.same([{name: row[name] for name in known} for row, known in zip(printed, wanted, strict=True)],
                     wanted, path.name)


def gzip_members():
    items = samples.packets(9000)
    data = samples.pcap(items)
    cuts = [0, 0, 1, 30, 30, 1000, 600_000, len(data)]
    members = b''.join(gzip.compress(data[start:end], 1) for start, end in itertools.pairwise(cuts))
    holds(members, fields_of(items), 'several members')
    holds(members + bytes(512), fields_of(items), 'padded with zeros')


def windows(items, keys, length, slide):
    """What windowed_query must print. Sliding windows end with the tick that holds the last packet."""
    last_end = (max(item.fields['ts'] for item in items) // slide + 1) * slide
    groups = collections.defaultdict(list)
    for item in items:
        first_end = (item.fields['ts'] // slide + 1) * slide
        for end in range(first_end, min(first_end + length, last_end + 1), slide):
            groups[end, *(item.fields[key] for key in keys)].append(item.fields['len'])
    return [{'window_start': end - length, 'window_end': end, **dict(zip(keys, values)), 'n': len(lens),
             'total': sum(lens), 'most': max(lens)} for (end, *values), lens in sorted(groups.items())]


def windowed_query(keys, length, slide):
    return (product.select(keys + ['COUNT(*) AS n', 'SUM(len) AS total', 'MAX(len) AS most'])
            + f' [RANGE {length // SECOND}s SLIDE {slide // SECOND}s] GROUP BY ALL')


def gives_windows(items, arguments, keys=('proto',), **options):
    for length, slide in ((SECOND, SECOND), (6 * SECOND, 2 * SECOND)):
        printed = product.rows(windowed_query(list(keys), length, slide), *arguments, **options)
        product.same(printed, windows(items, keys, length, slide), f'{arguments}, range {length // SECOND}s')


def overlapping_files():
    parts = [samples.packets(500, 60, start=START + shift * SECOND, seed=shift) for shift in (40, 0, 20)]
    paths = [product.file(samples.pcap(parts[0]), 'a.pcap'), product.file(samples.pcapng(parts[1]), 'b.pcapng'),
             product.file(gzip.compress(samples.pcap(parts[2])), 'c.pcap.gz')]
    for order in itertools.permutations(paths):
        gives_windows(sum(parts, []), [word for path in order for word in ('-r', path)])


def any_order_of_time():
    items = samples.packets(3000, 120) + samples.packets(50, start=START - 20 * 365 * 86400 * SECOND)
    for ordered in (items, items[::-1], random.Random(3).sample(items, len(items))):
        gives_windows(items, ['-r', product.file(samples.pcap(ordered))])


def windows_beyond_memory():
    """Some 100,000 groups are several times the budget, and one window's are a small part of it."""
    patterns, keys = samples.packets(2000), ['ttl', 'dscp']
    rng = random.Random(4)
    items = [rng.choice(patterns).but(ts=START + number * 4 * 10**6) for number in range(100_000)]
    os.mkdir('spool')
    arguments = ['-r', product.file(samples.pcap(rng.sample(items, len(items)))), '--max-memory', '2M']
    gives_windows(items, arguments, keys, env=os.environ | {'TMPDIR': 'spool'})
    assert not os.listdir('spool')
    product.one_message(product.run(*arguments, windowed_query(keys, SECOND, SECOND), status=1,
                                    env=os.environ | {'TMPDIR': 'absent'}), 'temporary', 'absent')


def untimed_packets_join_their_neighbours():
    section, item = samples.Section(), samples.packets(1)[0]
    untimed = section.packet(item, kind=samples.SIMPLE)
    data = (section.header() + section.interface() + untimed + section.packet(item.but(ts=START)) + untimed
            + section.packet(item.but(ts=START + 5 * SECOND)) + untimed)
    printed = product.rows('SELECT COUNT(*), COUNT(ts) FROM packets [TUMBLE 1s]', '-r', product.file(data))
    product.same([tuple(row.values()) for row in printed],
                 [(START, START + SECOND, 3, 1), (START + 5 * SECOND, START + 6 * SECOND, 2, 1)])
