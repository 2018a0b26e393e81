"""Range joins against SQLite."""
import collections
import ipaddress
import json
import random
import sqlite3

from . import product

EPOCH = 1_700_000_000
SPAN = 40  # values are drawn from so few that they often meet the bounds
# For each type, the nth value in the language's order. SQLite is given n itself.
VALUES = {
    'INT': lambda n: (n - 20) * 2**57,
    'FLOAT': lambda n: (n - 20) * 1.5e-3,
    'TIME': lambda n: f'2023-11-14T22:{n:02}:00Z',
    'TEXT': lambda n: 'a shared start' + 'ab'[n // 20] + 'é' * (n % 20),
    'IP': lambda n: str(ipaddress.ip_address(n * 2**27 if n < 25 else 0x20010db8 << 96 | n << 16)),
}
BOUNDS = ['x BETWEEN lo AND hi', 'x >= lo AND x < hi', 'hi > x AND lo < x', 'lo <= x AND x <= hi', 'x > lo AND hi >= x',
          'lo <= y AND hi >= x', 'x BETWEEN COALESCE(lo, hi) AND hi',
          '(x BETWEEN lo AND hi OR y BETWEEN lo AND hi)',
          '(x > lo AND x < hi AND s.id % 2 = 0 OR y > lo AND y < hi OR lo < x AND hi > y AND t.id > 9)']
OTHERS = ['', 'AND s.k = t.k', 'AND t.k = s.k AND name = tag', 'AND t.id % 3 > 0', 'AND (s.id + t.id) % 2 = 0',
          'AND s.k = 1', 'AND y BETWEEN lo AND hi']
TABLES = ['t', '(SELECT * FROM t WHERE k < 2) AS t',
          '(SELECT id + 1 AS id, b AS lo, hi, 1 AS k, name'
          ' FROM (SELECT id, lo AS b, hi, name FROM t WHERE id > 2)) AS t']
JOINS = ['s JOIN {t} ON {on}', 's LEFT JOIN {t} ON {on}', '{t} JOIN s ON {on}', 's, {t} WHERE {on}',
         '{t}, s WHERE {on}', 'u JOIN {t} ON u.k = t.k JOIN s ON {on}',
         't AS other, {t}, s WHERE {on} AND y BETWEEN other.lo AND other.hi']


def write(name, rows):
    with open(f'{name}.jsonl', 'w') as file:
        file.writelines(json.dumps(row) + '\n' for row in rows)


def answer(query, *options):
    """Its rows as a bag. It must use an index for each table of ranges."""
    sources = ['--table', 't=t.jsonl', '--stream', 's=s.jsonl', *options]
    plan = product.run('explain', *sources, query).stdout.decode()
    assert 'by a range index' in plan and 'every pair' not in plan, f'{query}\n{plan}'
    return collections.Counter(tuple(row.values()) for row in product.rows(query, *sources))


def random_world(rng, kind):
    """Writes the files, and returns the same rows in SQLite."""
    def draw():
        return None if rng.random() < 0.05 else rng.randrange(SPAN)

    def extras():
        return rng.choice([0, 1, 2, None]), rng.choice(['a', 'ab'])

    starts = rng.sample(range(0, SPAN, 4), SPAN // 4)
    ranges = rng.choice([[(draw(), draw()) for _ in range(rng.choice([1, 60]))], [(n, n + 2) for n in starts],
                         [(n, min(n + 9, SPAN - 1)) for n in starts], [(draw(), draw()) for _ in range(60)]])
    tables = {'t': ('id, lo, hi, k, name', [(n, *ends, *extras()) for n, ends in enumerate(ranges)]),
              's': ('id, x, y, k, tag, ts', [(n, draw(), draw(), *extras(), EPOCH + n // 20) for n in range(150)]),
              'u': ('k', [(0,), (1,), (1,)])}
    database = sqlite3.connect(':memory:')
    for name, (columns, rows) in tables.items():
        database.execute(f'CREATE TABLE {name} ({columns})')
        database.executemany(f'INSERT INTO {name} VALUES ({", ".join("?" * len(rows[0]))})', rows)
        write(name, [{column: VALUES[kind](value) if column in ('lo', 'hi', 'x', 'y') and value is not None else value
                      for column, value in zip(columns.split(', '), row)} for row in rows])
    return database


def declarations(kind):
    return (f'CREATE STREAM t (id INT, lo {kind}, hi {kind}, k INT, name TEXT);'
            f'CREATE STREAM s (id INT, x {kind}, y {kind}, k INT, tag TEXT, ts TIME);')


def random_joins():
    for seed in range(30):
        rng, kind = random.Random(seed), list(VALUES)[seed % len(VALUES)]
        database = random_world(rng, kind)
        for join in JOINS:
            on = f'{rng.choice(BOUNDS)} {rng.choice(OTHERS)}'
            for column in 'lo', 'hi', 'name':
                on = on.replace(column, f't.{column}')
            query = f'SELECT s.id AS a, t.id AS b, t.k AS c FROM {join.format(t=rng.choice(TABLES), on=on)}'
            options = ['--table', 'u=u.jsonl'] if join.startswith('u ') else []
            assert answer(declarations(kind) + query, *options) == collections.Counter(database.execute(query)), (
                seed, query)


def sliding_window():
    database = random_world(random.Random(3), 'IP')
    query = 'SELECT t.id, COUNT(*) AS n, MAX(s.id) AS m FROM s {} LEFT JOIN t ON x BETWEEN lo AND hi {} GROUP BY t.id'
    got = collections.defaultdict(set)
    for _, end, *row in answer(declarations('IP') + query.format('[RANGE 3s SLIDE 1s]', '')):
        got[end // 10**9].add(tuple(row))
    for end in range(EPOCH + 1, EPOCH + 9):
        assert got[end] == set(database.execute(query.format('', f'WHERE ts BETWEEN {end - 3} AND {end - 1}'))), end


def mixed_numbers():
    ranges = [(2.0**53, 2.0**53 + 2), (-0.0, 0.0), (-1.5, -0.0), (2.0**53 - 8, 2.0**53)]
    values = [2**53 - 1, 2**53, 2**53 + 1, 2**53 + 2, 2**53 + 3, 0, -1]
    write('t', [{'id': n, 'lo': lo, 'hi': hi} for n, (lo, hi) in enumerate(ranges)])
    write('s', [{'ts': EPOCH, 'x': x} for x in values])
    declared = 'CREATE STREAM t (id INT, lo FLOAT, hi FLOAT); CREATE STREAM s (ts TIME, x INT);'
    for on, test in [('x BETWEEN lo AND hi', lambda lo, x, hi: lo <= x <= hi),
                     ('x > lo AND x < hi', lambda lo, x, hi: lo < x < hi)]:
        assert answer(f'{declared} SELECT x, id FROM s JOIN t ON {on}') == collections.Counter(
            (x, n) for x in values for n, (lo, hi) in enumerate(ranges) if test(lo, x, hi))


def numbered_addresses():
    """As IP2Location writes its ranges: quoted decimal numbers."""
    ranges = [('0.0.0.0', '9.255.255.255'), ('10.0.0.0', '10.0.0.255'), ('192.0.2.0', '255.255.255.255')]
    addresses = ['0.0.0.0', '10.0.0.0', '10.0.0.255', '10.0.1.0', '255.255.255.255', '::1', '::a00:1']
    lines = [f'"{int(ipaddress.ip_address(lo))}","{int(ipaddress.ip_address(hi))}","{n}"\n'
             for n, (lo, hi) in enumerate(ranges)]
    product.file(('lo,hi,id\n' + ''.join(lines)).encode(), 't.csv')
    write('s', [{'ts': EPOCH, 'x': address} for address in addresses])
    sources = ['--table', 't=t.csv', '--stream', 's=s.jsonl']
    for on in 'CAST(x AS INT) BETWEEN lo AND hi', 'x BETWEEN CAST(lo AS IP) AND CAST(hi AS IP)':
        found = product.rows(f'SELECT id FROM s LEFT JOIN t ON {on}', *sources)
        assert [row['id'] for row in found] == [0, 1, 1, None, 2, None, None], on
    assert b'4294967295' in product.run(*sources, 'SELECT CAST(hi + 1 AS IP) FROM t, s', status=1).stderr


def either_host():
    write('t', [{'id': 1, 'lo': '10.0.0.0', 'hi': '10.0.0.9'}, {'id': 2, 'lo': '10.0.0.5', 'hi': '10.0.0.20'}])
    ends = [('10.0.0.1', '10.0.0.2'), ('10.0.0.1', '10.0.0.15'), (None, '10.0.0.7'), ('10.0.0.21', '::1')]
    write('s', [{'ts': EPOCH, 'n': n, 'src_ip': a, 'dst_ip': b} for n, (a, b) in enumerate(ends)])
    assert answer('SELECT n, id FROM s LEFT JOIN t ON host BETWEEN lo AND hi') == collections.Counter(
        [(0, 1), (1, 1), (1, 2), (2, 1), (2, 2), (3, None)])


def deep_nesting():
    """Each row lies just inside the outermost three. Passing over the rest one by one would take minutes."""
    count = 100_000
    write('t', [{'lo': n, 'hi': 2 * count - n} for n in range(count)])
    write('s', [{'ts': EPOCH, 'x': 2 * count - 2}] * count)
    assert answer('SELECT COUNT(*) AS n, SUM(lo) AS lows FROM s JOIN t ON x BETWEEN lo AND hi') == {
        (3 * count, 3 * count): 1}


def refusals():
    write('t', [{'lo': n, 'hi': n + 1} for n in range(100_000)])
    write('s', [{'ts': EPOCH, 'x': 5}])
    sources = ['--table', 't=t.jsonl', '--stream', 's=s.jsonl']
    query = 'SELECT COUNT(*) AS n FROM s JOIN t ON x BETWEEN lo AND hi'
    wide = f"{query} AND CASE WHEN x > 0 THEN 'a' END = CASE WHEN lo >= 0 THEN '{'a' * 200}' END"
    assert product.rows(query, *sources, '--max-memory', '32M') == [{'n': 2}]
    product.one_message(product.run(*sources, '--max-memory', '32M', wide, status=1), 'the table t', '--max-memory')
    assert b'overflow' in product.run(*sources, f'{query} * {2**62}', status=1).stderr
