"""Continuous queries over CSV streams. Times are CPU times on one core, and every answer is checked."""
import contextlib
import csv
import itertools
import math
import os
import pathlib
import random
import resource
import sqlite3
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor

from tests.harness import places

from . import service

ROWS, FED_ROWS, WINDOW, EVERY = 2_000_000, 805_000, 100_000, 10_000
FIRST_SECOND = 1_700_000_000
ROUNDS = 3


@contextlib.contextmanager
def one_core():
    """Yields a scratch folder."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    try:
        with tempfile.TemporaryDirectory() as folder:
            yield pathlib.Path(folder)
    finally:
        os.sched_setaffinity(0, allowed)


def children_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def timed(command):
    before = children_seconds()
    output = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    return children_seconds() - before, output


def best(*commands):
    """They take turns, so that a busy moment hits all alike."""
    return [min(runs) for runs in zip(*([timed(command) for command in commands] for _ in range(ROUNDS)))]


def write(path, header, rows):
    with open(path, 'w') as file:
        file.write(f'{header}\n')
        file.writelines(','.join(map(str, row)) + '\n' for row in rows)
    return path


def pktql(query, **streams):
    return [places.PKTQL, '-o', 'csv', *(f'--stream={name}={path}' for name, path in streams.items()), query]


def agrees(output, wanted):
    """Whether the columns n0, n1 and so on hold these rows."""
    got = [[float(text) for name, text in row.items() if name[0] == 'n'] for row in csv.DictReader(output.splitlines())]
    return len(got) == len(wanted) and all(math.isclose(one, other, rel_tol=1e-12) for pair in zip(got, wanted)
                                           for one, other in zip(*pair, strict=True))


class Windows:
    """The aggregates of one column, in each window that is printed."""

    def __init__(self, values):
        ends = sorted({1, len(values), *range(EVERY, len(values), EVERY)})
        blocks = [values[start:start + EVERY] for start in range(0, len(values), EVERY)]
        parts = [(sum(block), len(block), min(block), max(block)) for block in blocks]
        self.totals = []
        for end in ends:
            held = parts[max(0, end - WINDOW) // EVERY:end // EVERY] or [(values[0], 1, values[0], values[0])]
            sums, counts, least, most = zip(*held)
            self.totals.append({'SUM': sum(sums), 'COUNT': sum(counts), 'AVG': sum(sums) / sum(counts),
                                'MIN': min(least), 'MAX': max(most)})

    def answers(self, items):
        return [[meaning(totals) for _, meaning in items] for totals in self.totals]


def plain(name):
    return f'{name}(v)', lambda totals: totals[name]


def scaled(factor):
    return f'SUM(v) * {factor} + MAX(v) - AVG(v)', lambda totals: totals['SUM'] * factor + totals['MAX'] - totals['AVG']


def over_rows(items):
    return f'SELECT {", ".join(f"{text} AS n{place}" for place, (text, _) in enumerate(items))} FROM s [ROWS {WINDOW}]'


AGGREGATES = [plain(name) for name in ('SUM', 'COUNT', 'AVG', 'MIN', 'MAX')]
SINGLE = {'SUM': AGGREGATES[:1], 'MAX': AGGREGATES[4:], 'SUM, COUNT and AVG': AGGREGATES[:3],
          'three expressions over aggregates': [scaled(factor) for factor in (1, 2, 3)]}


def two_columns(folder, count):
    rng = random.Random(1)
    values = rng.choices(range(100_000), k=count)
    return write(folder / 'two.csv', 'id,v', enumerate(values)), values


def rows(report):
    with one_core() as folder:
        path, values = two_columns(folder, ROWS)
        peer = ['mawk', '-F,', '{ sum += $2 } END { printf "%.0f", sum }', path]
        (peer_time, total), *runs = best(peer, *(pktql(over_rows(items), s=path) for items in SINGLE.values()))
    report.heading(f'[ROWS {WINDOW}] over {ROWS:,} rows of two-column CSV, best of {ROUNDS}')
    times = {name: seconds for name, (seconds, _) in zip(SINGLE, runs)}
    for name, seconds in (times | {'mawk, summing one column': peer_time}).items():
        report.figure(name, f'{ROWS / seconds / 1e6:.1f}M rows/s')
    ratio = times['SUM, COUNT and AVG'] / peer_time
    report.figure('SUM, COUNT and AVG take', f'{ratio:.2f}x', 'at most 1x mawk', ratio <= 1)
    ratio = times['MAX'] / times['SUM']
    report.figure('MAX takes', f'{ratio:.2f}x', 'at most 1.25x SUM', ratio <= 1.25)
    windows = Windows(values)
    report.verdict(int(total) == sum(values) and all(agrees(output, windows.answers(items))
                                                     for items, (_, output) in zip(SINGLE.values(), runs)))


PART = 5_000  # rows; every window that is printed is made of whole parts, but for the first
FOLDS = {'SUM': lambda total, count, least, most: total, 'COUNT': lambda total, count, least, most: count,
         'AVG': lambda total, count, least, most: total / count, 'MIN': lambda total, count, least, most: least,
         'MAX': lambda total, count, least, most: most}


class Truth:
    """SQLite sums up each part of the input, and the parts are then put together into windows."""

    def __init__(self, rows):
        self.count, self.parts = len(rows), {}
        self.database = sqlite3.connect(':memory:')
        self.database.execute('CREATE TABLE s (id INTEGER PRIMARY KEY, v, port, site)')
        self.database.executemany('INSERT INTO s VALUES (?, ?, ?, ?)', rows)

    def part(self, shape, start, end):
        value, condition, key = shape
        if (shape, start, end) not in self.parts:
            self.parts[shape, start, end] = self.database.execute(
                f'SELECT {key or "NULL"}, SUM({value}), COUNT(*), MIN({value}), MAX({value}) FROM s'
                f' WHERE id >= ? AND id < ? AND {condition or 1} {"GROUP BY 1" if key else ""}',
                (start, end)).fetchall()
        return self.parts[shape, start, end]

    def groups(self, shape, window):
        """The sum, count, minimum and maximum of each row that is printed."""
        for end in sorted({1, self.count, *range(EVERY, self.count, EVERY)}):
            groups = {}
            for start in range(max(0, end - window), end, PART):
                for key, *totals in self.part(shape, start, min(start + PART, end)):
                    groups.setdefault(key, []).append(totals)
            for key in sorted(groups):
                sums, counts, least, most = zip(*groups[key])
                yield sum(sums), sum(counts), min(least), max(most)


def standing(item, meaning, shape=('v', '', ''), window=WINDOW):
    """A query's text, and what gives its answers from a Truth. A shape is a value, a condition and a key."""
    _, condition, key = shape
    text = (f'SELECT {key and f"{key} AS k, "}{item} AS n0 FROM s [ROWS {window}]'
            f'{condition and f" WHERE {condition}"}{key and f" GROUP BY {key}"}')
    return text, lambda truth: [[meaning(*totals)] for totals in truth.groups(shape, window)]


def different(shapes, windows):
    pairs = itertools.islice(itertools.product(shapes, FOLDS), 48)
    return [standing(f'{name}({shape[0]})', FOLDS[name], shape, window)
            for (shape, name), window in zip(pairs, itertools.cycle(windows))]


# The first row passes every condition, so that no answer is NULL.
SHAPES = [('v', '', ''), ('id', '', ''), ('v * 3 + port', '', ''), ('v - id', '', ''), ('v / 8.0', '', ''),
          ('v', 'v < 50000', ''), ('v', "site = 'site0'", ''), ('port', 'v % 3 = 0 AND port < 900', ''),
          ('v', '', 'port % 16'), ('v', '', 'site')]
CROWDS = {
    'expressions over SUM, MAX and AVG': [
        standing(f'SUM(v) * {factor} + MAX(v) - AVG(v)',
                 lambda total, count, least, most, factor=factor: total * factor + most - total / count)
        for factor in range(1, 49)],
    'different aggregates, filters and groups': different(SHAPES, [WINDOW]),
    'the same over windows of 5,000 to 500,000': different(SHAPES, [5_000, 50_000, 200_000, 500_000]),
}


def fed(path, crowd, truth):
    """The CPU time of the daemon and of `feed` together, the time by the clock, the daemon's memory, and whether every
    query stored the right answers."""
    with service.serving([]) as daemon:
        daemon.ask('add', 'CREATE STREAM s (id INT, v INT, port INT, site TEXT)')
        names = [f'q{number}' for number in range(len(crowd))]
        with ThreadPoolExecutor(len(crowd)) as pool:  # each request waits for a switch
            list(pool.map(lambda name, query: daemon.ask('add', name, query[0]), names, crowd))
            before, began = service.cpu_seconds(daemon.pid) + children_seconds(), time.monotonic()
            daemon.ask('feed', 's', path)
            cpu, clock = service.cpu_seconds(daemon.pid) + children_seconds() - before, time.monotonic() - began
            memory = service.resident_beside_maps(daemon.pid)
            list(pool.map(lambda name: daemon.ask('rm', name), names))
        daemon.process.terminate()  # a busy store may lag behind `rm`
        daemon.process.wait()
        return cpu, clock, memory, all(agrees(daemon.ask('history', name, '-o', 'csv'), answers(truth))
                                       for name, (_, answers) in zip(names, crowd))


def crowds(report):
    rng = random.Random(1)
    columns = [[0] + rng.choices(range(size), k=FED_ROWS - 1) for size in (100_000, 1024, 20)]
    rows = [(number, v, port, f'site{site}') for number, (v, port, site) in enumerate(zip(*columns))]
    truth = Truth(rows)
    with one_core() as folder:
        path = write(folder / 'four.csv', 'id,v,port,site', rows)
        results = {name: fed(path, crowd, truth) for name, crowd in CROWDS.items()}
    report.heading(f'48 queries over [ROWS {WINDOW}] in the daemon, fed {FED_ROWS:,} rows of four columns, on one core')
    for name, (cpu, clock, memory, _) in results.items():
        report.figure(name, f'{FED_ROWS / cpu / 1e6:.2f}M rows/s', 'at least 1.5M', FED_ROWS / cpu >= 1.5e6)
        report.figure('  by the clock; and memory', f'{FED_ROWS / clock / 1e6:.2f}M rows/s; {memory / 1e6:.0f} MB')
    report.verdict(all(right for *_, right in results.values()))


def sliding_answers(seconds, size):
    """`seconds` has each group's value in each second."""
    by_group = []
    for values in zip(*seconds):
        sums, candidates, answers = [0, *itertools.accumulate(values)], [], []
        for end, value in enumerate(values, 1):
            candidates = [(place, other) for place, other in candidates if other > value and place > end - size]
            candidates.append((end, value))
            answers.append([sums[end] - sums[max(0, end - size)], min(end, size), candidates[0][1]])
        by_group.append(answers)
    return [answer for tick in zip(*by_group) for answer in tick]


def ranges(report):
    rng, groups, sizes = random.Random(2), 40, {'10s': 10, '1h': 3600}
    seconds = [rng.choices(range(100_000), k=groups) for _ in range(3 * 3600)]
    with one_core() as folder:
        path = write(folder / 'timed.csv', 'ts,g,v', ((FIRST_SECOND + second, group, value)
                                                      for second, values in enumerate(seconds)
                                                      for group, value in enumerate(values)))
        runs = best(*(pktql(f'SELECT g, SUM(v) AS n0, COUNT(*) AS n1, MAX(v) AS n2 FROM s [RANGE {size} SLIDE 1s]'
                            ' GROUP BY g ORDER BY g', s=path) for size in sizes))
    report.heading(f'SUM, COUNT and MAX of {groups} groups, each second for three hours, best of {ROUNDS}')
    for size, (taken, _) in zip(sizes, runs):
        report.figure(f'[RANGE {size} SLIDE 1s]', f'{taken:.3f} s')
    ratio = runs[1][0] / runs[0][0]
    report.figure('the hour takes', f'{ratio:.2f}x', 'at most 1.5x', ratio <= 1.5)
    report.verdict(all(agrees(output, sliding_answers(seconds, size))
                       for size, (_, output) in zip(sizes.values(), runs)))


RATE = 1000  # rows a second, in which each key comes once
GROWING = {
    'a sliding aggregate': ('SELECT AVG(id) AS n0 FROM s [RANGE 10s]', lambda count: [
        [statistics.mean([max(0, end - 10 * RATE), end - 1])] for end in range(RATE, count + 1, RATE)]),
    'a join of windows': ('ISTREAM(SELECT a.id AS n0, b.id AS n1 FROM s [RANGE 10s] a JOIN s [RANGE 10s] b'
                          ' ON a.id = b.id + 1 WHERE a.k = 7)', lambda count: [
                              [number, number - 1] for number in range(7, count, RATE)]),
    'an unwindowed join': ('SELECT a.id AS n0, b.k AS n1 FROM s a JOIN s b ON a.id = b.id + 1', lambda count: [
        [number, (number - 1) % RATE] for number in range(1, count)]),
}


def sorted_output(output):
    header, *lines = output.splitlines()
    column = header.split(',').index('n0')
    return '\n'.join([header] + sorted(lines, key=lambda line: float(line.split(',')[column])))


def growth(report):
    counts, right = (60_000, 600_000), True
    report.heading(f'{counts[1]:,} rows against {counts[0]:,}, best of {ROUNDS}')
    with one_core() as folder:
        paths = [write(folder / f'{count}.csv', 'ts,id,k',
                       ((FIRST_SECOND + number // RATE, number, number % RATE) for number in range(count)))
                 for count in counts]
        for name, (query, answer) in GROWING.items():
            runs = best(*(pktql(query, s=path) for path in paths))
            ratio = runs[1][0] / runs[0][0]
            report.figure(f'{name}, in {runs[1][0]:.2f} s', f'{ratio:.1f}x', 'at most 12x', ratio <= 12)
            right &= all(agrees(sorted_output(output), answer(count)) for count, (_, output) in zip(counts, runs))
    report.verdict(right)
