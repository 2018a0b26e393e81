"""Loading a table of a million prefixes, and joining the file benchmark's query to it."""
import collections
import csv
import functools
import ipaddress
import pathlib
import random
import struct
import subprocess
import tempfile

from tests.harness import places

from . import files
from .report import KEYS, query

PREFIXES, CUSTOMERS, ROUNDS = 1_000_000, 50_000, 9
ON = 'LEFT JOIN t ON src_ip <<= t.prefix'


def write_table(path, count):
    """Four in five are IPv4, in no order. A twentieth, up to 10,000, are nested among the capture's sources."""
    rng, owners = random.Random(1), {}
    while len(owners) < count:
        if len(owners) < min(count // 20, 10_000):
            width, address, bits = 32, int(files.FIRST_SOURCE) + rng.randrange(files.FLOWS), rng.randint(17, 32)
        elif rng.random() < 0.8:
            width, address, bits = 32, rng.getrandbits(32), rng.choice([16, 20, 22, 23, 24, 24, 24, 24])
        else:
            width, address, bits = 128, 1 << 125 | rng.getrandbits(124), rng.choice([32, 40, 44, 48, 48])
        owners[width, address >> width - bits, bits] = f'customer-{rng.randrange(CUSTOMERS)}'
    lines = [f'{ipaddress.ip_address((high << width - bits).to_bytes(width // 8, "big"))}/{bits},{owner}\n'
             for (width, high, bits), owner in owners.items()]
    rng.shuffle(lines)
    path.write_text('prefix,customer\n' + ''.join(lines))

    @functools.cache
    def owner_of(text):
        address = int(ipaddress.ip_address(text))
        return next(filter(None, (owners.get((32, address >> 32 - bits, bits)) for bits in range(32, -1, -1))), '')

    return owner_of


def command(capture, window, table=None):
    text = f'{query(window)} ORDER BY total DESC LIMIT 10'
    if table:
        text = text.replace(' FROM', ', customer FROM').replace(f'GROUP BY {KEYS}', f'{ON} GROUP BY {KEYS}, customer')
    return [places.PKTQL, '-r', capture, '-o', 'csv', *(['--table', f't={table}'] if table else []), text]


def best(*commands):
    """The least time of each, with its output. They take turns, so that a busy moment slows them alike."""
    return [min(runs) for runs in zip(*([files.timed(each) for each in commands] for _ in range(ROUNDS)))]


def loading(report, empty, table):
    ours = command(empty, '', table)
    (seconds, _), = best(ours)
    peak = subprocess.run(['time', '-f', '%M', *ours], check=True, capture_output=True, text=True).stderr.split()[-1]
    memory = int(peak) * 1024 / 1e6
    report.heading(f'A CSV table of {PREFIXES:,} prefixes, joined to an empty capture, best of {ROUNDS}')
    report.figure('the whole run', f'{seconds:.3f} s', 'under 2 s', seconds < 2)
    report.figure('peak resident memory', f'{memory:.0f} MB', 'under 100 MB', memory < 100)


def joining(report, capture, empty, table, count, owner_of, window, wanted):
    (plain, _), (load, _), (joined, output) = best(command(capture, window), command(empty, window, table),
                                                   command(capture, window, table))
    right = [row[-10:] for row in csv.reader(output.splitlines()[1:])] == [[*row, owner_of(row[0])] for row in wanted]
    added = (joined - load) / plain - 1
    report.heading(f'The file benchmark with each source\'s customer among {count:,} prefixes, {window or "no window"},'
                   f' best of {ROUNDS}')
    report.figure('without the join', f'{plain:.3f} s')
    report.figure('with it', f'{joined:.3f} s')
    report.figure('with it, on an empty capture (the load)', f'{load:.3f} s')
    report.figure('the join adds, less the load', f'{added:.0%}', 'at most 25%', added <= 0.25)
    report.figure('answer', 'equal' if right else 'different', 'an independent search', right)


def customers_by_second(capture, owner_of):
    """The top ten of each second, from the capture's own bytes."""
    record = struct.Struct(f'<I8xI26x4s{files.SNAPSHOT - 30}x')
    totals = collections.defaultdict(collections.Counter)
    for second, length, source in record.iter_unpack(capture.read_bytes()[len(files.HEADER):]):
        totals[second][owner_of(source)] += length
    return [[owner, str(total)] for each in totals.values()
            for owner, total in sorted(each.items(), key=lambda item: (-item[1], not item[0], item[0]))[:10]]


def by_customer(report, capture, empty, table, owner_of):
    def grouped(path):
        return [places.PKTQL, '-r', path, '-o', 'csv', '--table', f't={table}',
                f'SELECT customer, SUM(len) AS total FROM packets [TUMBLE 1s] {ON} GROUP BY customer '
                'ORDER BY total DESC LIMIT 10']

    (plain, _), (load, _), (joined, output) = best(command(capture, '[TUMBLE 1s]'), grouped(empty), grouped(capture))
    added = (joined - load) / plain - 1
    report.heading(f'The top ten customers of each second, among {PREFIXES:,} prefixes, best of {ROUNDS}')
    report.figure('the file benchmark, with no join', f'{plain:.3f} s')
    report.figure('by customer', f'{joined:.3f} s')
    report.figure('on an empty capture (the load)', f'{load:.3f} s')
    report.figure('the join adds, less the load', f'{added:.0%}', 'at most 25%', added <= 0.25)
    report.verdict([row[-2:] for row in csv.reader(output.splitlines()[1:])] == customers_by_second(capture, owner_of))


def prefixes(report):
    with tempfile.TemporaryDirectory() as folder:
        capture, empty, table = (pathlib.Path(folder, name) for name in ('flows.pcap', 'empty.pcap', 'table.csv'))
        answers = files.write_capture(capture)
        with open(capture, 'rb') as file:
            empty.write_bytes(file.read(24))
        for count in 1000, PREFIXES:
            owner_of = write_table(table, count)
            for window, wanted in answers.items():
                joining(report, capture, empty, table, count, owner_of, window, wanted)
        by_customer(report, capture, empty, table, owner_of)
        loading(report, empty, table)
