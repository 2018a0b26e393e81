"""Random searches and groupings of a random history, whose rows the store merges, against the same in plain Python."""
import collections
import csv
import functools
import ipaddress
import json
import operator
import random
import subprocess
import sys
import time

from tests.harness import places

FIRST_SECOND, QUERIES = 1_700_000_000, 25
Row = collections.namedtuple('Row', 'second ip port name packets bytes flags')
FOLDS = {'SUM': sum, 'MIN': min, 'MAX': max, 'BIT_OR': lambda values: functools.reduce(operator.or_, values),
         'AVG': lambda values: sum(values) / len(values), 'COUNT': len}


def clock(second):
    return time.strftime('%FT%TZ', time.gmtime(second))


def stored_rows(state, seed):
    lines = subprocess.check_output([places.BUILD / 'tests/tools/random-history', state, str(seed)], text=True)
    return [Row(*(None if not field else field if name in ('ip', 'name') else int(field)
                  for name, field in zip(Row._fields, fields))) for fields in csv.reader(lines.splitlines())]


def condition(rng, rows):
    """In CQL, and in Python."""
    first, last, port = FIRST_SECOND + rng.randrange(20), FIRST_SECOND + rng.randrange(30, 50), rng.randrange(600)
    address = rng.choice(rows).ip
    inside = functools.cache(lambda ip: ipaddress.ip_address(ip) in ipaddress.ip_network('10.1.0.0/24'))
    return rng.choice([
        ('TRUE', lambda row: True),
        ('TRUE', lambda row: True),
        (f"ts >= '{clock(first)}' AND ts < '{clock(last)}'", lambda row: first <= row.second < last),
        (f"ts < '{clock(first)}' OR ts >= '{clock(last)}'", lambda row: not first <= row.second < last),
        (f"window_start > '{clock(first)}'", lambda row: row.second > first),
        (f'port > {port}', lambda row: row.port is not None and row.port > port),
        (f'ip = {address}', lambda row: row.ip == address),
        ('ip IN 10.1.0.0/24', lambda row: inside(row.ip)),
        ('packets % 3 = 1', lambda row: row.packets is not None and row.packets % 3 == 1)])


def aggregate(rng):
    """In CQL, and as a function of a group's rows."""
    name, column = rng.choice([*FOLDS, 'SUM', 'SUM']), rng.choice(['packets', 'bytes', 'flags'])
    form = rng.choice(['plain'] * 6 + ['rows', 'distinct', 'filtered'])
    if form == 'rows':
        return 'COUNT(*)', len

    def compute(rows):
        values = [getattr(row, column) for row in rows if form != 'filtered' or row.name == 'web']
        values = [value for value in (set(values) if form == 'distinct' else values) if value is not None]
        return FOLDS[name](values) if values or name == 'COUNT' else None

    if form == 'distinct':
        name = rng.choice(['SUM', 'COUNT'])
        return f'{name}(DISTINCT {column})', compute
    return f'{name}({column})' + (" FILTER (WHERE name = 'web')" if form == 'filtered' else ''), compute


def rounded(values):
    return tuple(float(f'{value:.9g}') if isinstance(value, float) else value for value in values)


def check(rng, state, rows):
    keys, pane = rng.sample(['ip', 'port', 'name'], rng.choice([0, 1, 1, 1, 2])), rng.choice([0, 0, 1, 7, 60])
    calls, (where, passes) = [aggregate(rng) for _ in range(rng.randint(1, 3))], condition(rng, rows)
    outputs = [*keys, *(f'{text} AS a{place}' for place, (text, _) in enumerate(calls))]
    query = (f'SELECT {", ".join(outputs)} FROM random {f"[TUMBLE {pane}s]" if pane else ""} WHERE {where}'
             + (f' GROUP BY {", ".join(keys)}' if keys else '') + ' HAVING COUNT(*) > 0' * bool(pane and not keys))
    groups = collections.defaultdict(list)
    for row in filter(passes, rows):
        groups[(row.second - row.second % pane if pane else None, *(getattr(row, key) for key in keys))].append(row)
    expected = collections.Counter(rounded((start and clock(start), *key, *(compute(group) for _, compute in calls)))
                                   for (start, *key), group in groups.items())
    done = subprocess.run([places.PKTQL, query, '--state-dir', state, '-o', 'json', f'--threads={rng.randint(1, 3)}'],
                          capture_output=True, text=True)
    assert done.returncode in (0, 4), (query, done.stderr)
    names = ['window_start', *keys, *(f'a{place}' for place in range(len(calls)))]
    found = collections.Counter(rounded(map(json.loads(line).get, names)) for line in done.stdout.splitlines())
    assert found == expected, (query, list(found - expected)[:3], list(expected - found)[:3])


def main(state, seed):
    rng, rows = random.Random(seed), stored_rows(state, seed)
    for _ in range(QUERIES):
        check(rng, state, rows)


if __name__ == '__main__':
    main(sys.argv[1], int(sys.argv[2]))
