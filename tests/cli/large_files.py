"""The checks of large_files.bats. Files go on for a little more than the MiB from which their columns are guessed."""
import csv
import gzip
import io
import json
import pathlib
import random
import re
import subprocess

from tests.harness import places

from . import product, samples

COUNT = 6000
FILLER = 'x' * 200


def as_csv(rows, separator=','):
    return ''.join(separator.join(map(str, row)) + '\n' for row in [rows[0], *(row.values() for row in rows)])


def as_json(rows):
    return ''.join(json.dumps(row) + '\n' for row in rows)


def as_xml(rows):
    return '<rows>\n%s</rows>' % ''.join(
        '<row>%s</row>\n' % ''.join(f'<{name}>{value}</{name}>' for name, value in row.items()) for row in rows)


def ending_with(usual, *last, count=COUNT):
    return [{'n': n, 'v': value, 'filler': FILLER} for n, value in enumerate([usual] * count + list(last))]


def stream(text, option='--stream'):
    return option, f's={product.file(text.encode(), "rows")}'


def values(query, *arguments, **options):
    return [value for row in product.rows(query, *arguments, **options) for value in row.values()]


def late_types():
    for write in as_csv, as_json, as_xml:
        source = stream(write(ending_with(2, 0.5)))
        assert values('SELECT SUM(v) FROM s', *source) == [2 * COUNT + 0.5]
        assert values('SELECT v + 0.25 FROM s LIMIT 1', *source) == [2.25]
    for usual, last, printed in [(7, ['007'], ['7', '007']), (7, [2**64], ['7', str(2**64)]),
                                 ('10.0.0.1', ['10.0.0.0/8'], ['10.0.0.1/32', '10.0.0.0/8']),
                                 ('true', ['maybe'] * (COUNT // 8), ['true', 'maybe']), ('', [5], [None, 5])]:
        source = stream(as_csv(ending_with(usual, *last)))
        assert values(f'SELECT v FROM s WHERE n IN (0, {COUNT})', *source) == printed
    # The first would not compile with the guess, and the second only with the guess.
    source = stream(as_csv(ending_with(7, '007')))
    assert values("SELECT COUNT(*) FROM s WHERE v LIKE '0%'", *source) == [1]
    for query in 'SELECT SUM(v) FROM s', 'SELECT MAX(n) FROM (SELECT n, v + 1 AS unused FROM s) AS t':
        done = product.run(*source, query, status=2)
        assert b'TEXT' in done.stderr and not done.stdout, done
    # A column with no values suits any use, unless the rest of the file cannot be read.
    damaged = '--stream', f's={product.file(gzip.compress(as_csv(ending_with("")).encode(), 1)[:-8], "rows")}'
    assert b'TEXT' in product.run(*damaged, 'SELECT SUM(v) FROM s', status=2).stderr


def late_formats():
    for declaration in '', 'CREATE STREAM s (n INT, v TIME);':
        for last, first in ('13/02/2024', '2024-02-01'), ('02/13/2024', '2024-01-02'):
            source = stream(as_csv(ending_with('01/02/2024 12:00 UTC', last)))
            assert values(f'{declaration} SELECT v FROM s WHERE n = 0', *source) == [f'{first}T12:00:00Z']
    for last, first in ('1,5', 1234), ('1.5', 1.234):
        assert values('SELECT v FROM s WHERE n = 0', *stream(as_csv(ending_with('1.234', last), ';'))) == [first]
        # Only another column, which the query does not name, shows the mark.
        for rows in ending_with('1.234', 1), ending_with(1, '1.234'):
            rows[-1]['filler'] = last
            source = stream(as_csv(rows, ';'))
            for declaration in '', 'CREATE STREAM s (v FLOAT, filler TEXT);':
                assert values(f'{declaration} SELECT MAX(v) FROM s', *source) == [first]


def late_keys():
    rows = ending_with(2, 2)
    rows[-1] |= {'late': 5, 'ts': 60}
    source = stream(as_json(rows))
    assert list(product.rows('SELECT * FROM s WHERE ts IS NOT NULL', *source, status=5)[0]) == list(rows[-1])
    assert values('SELECT COUNT(*) FROM s', *source, status=5) == [1]  # the other rows have no time
    del rows[-1]['ts']
    source = stream(as_json(rows))
    assert values('SELECT SUM(late) FROM s', *source) == [5]
    assert values('SELECT COUNT(*), SUM(v) FROM s', *source) == [COUNT + 1, 2 * COUNT + 2]
    assert product.rows('SELECT * FROM s LIMIT 1', *source) == [rows[0] | {'late': None}]
    product.file(b'id,late\n0,1', 't')
    done = product.run(*source, '--table', 't=t', 'SELECT late FROM s JOIN t ON n = id', status=2)
    assert b'late' in done.stderr and not done.stdout, done


def nothing_twice():
    """With few rows, which are held back, and with so many that the file must be inspected first."""
    for last, printed in (0.5, '0.5'), (3, '3'):
        rows = ending_with(2, last)
        rows[10]['v'] = rows[COUNT - 10]['v'] = 'oops'
        source = stream('A title\n' + as_csv(rows))
        for step, threads in (1000, 1), (1, 1), (1, 3):
            done = product.run('-o', 'csv', f'--threads={threads}', *source,
                               f'SELECT n, v, filler FROM s WHERE n % {step} = 0', status=5)
            expected = [f'{row["n"]},{row["v"]},{FILLER}' for row in rows[::step] if row['v'] != 'oops']
            product.same(done.stdout.decode().splitlines(), ['n,v,filler', *expected])
            assert expected[-1] == f'{COUNT},{printed},{FILLER}'
            kind = 'a FLOAT' if last == 0.5 else 'an INT'
            assert done.stderr.decode().splitlines() == [
                'pktql: rows: line 2 is taken as the header, and the text above it is left out',
                f"pktql: rows, line 13, column 2 (v): 'oops' is not {kind}",
                f"pktql: rows, line {COUNT - 7}, column 2 (v): 'oops' is not {kind}",
                'pktql: rows: 2 bad rows were left out'], done.stderr


def other_inputs():
    text = as_csv(ending_with(2, 0.5))
    for option in '--stream', '--table':
        for other in '--stream', '--table':
            assert values('SELECT SUM(v) FROM s JOIN p ON n = id', *stream(text, option), other, 'p=-',
                          input=f'id\n0\n{COUNT}\n'.encode()) == [2.5]
        assert values(f'SELECT SUM(v) FROM packets JOIN s ON n = {COUNT} + 0 * len', *stream(text, option), '-r', '-',
                      input=samples.pcap(samples.packets(3))) == [1.5]
        with open('rows') as file:
            assert values('SELECT SUM(v) FROM s', option, 's=-', stdin=file) == [2 * COUNT + 0.5]


def read_once():
    rows = ending_with(2, 2, count=4 * COUNT)
    rows[-1]['unused'] = 1
    for text in as_csv(rows[:-1]), as_json(rows):
        for query in 'SELECT COUNT(*), SUM(v) FROM s', 'SELECT filler FROM s WHERE n % 1000 = 0':
            subprocess.run(['strace', '-fo', 'calls', '-e', 'pread64', places.PKTQL, '--threads=1', *stream(text),
                            query], check=True, capture_output=True)
            read = sum(map(int, re.findall(r'= (\d+)$', pathlib.Path('calls').read_text(), re.MULTILINE)))
            assert len(text) < read < 1.4 * len(text), (query, read, len(text))


def random_text(rng, alphabet):
    return ''.join(rng.choices(alphabet, k=rng.choice([1, 2, 5, 15, 16, 17, 63, 64, 65, 150])))


def random_csv():
    rng, names = random.Random(1), list('abcdefghij')
    for separator, ending in (',', '\n'), (';', '\r\n'), ('\t', '\n'):
        rows = [{name: rng.choice([None, 'w' + random_text(rng, 'ab1 é') + 'w', 'w' + random_text(rng, 'ab ,;\t"\n')
                                   + 'w']) for name in names} | {'a': n} for n in range(1500)]
        text = io.StringIO()
        writer = csv.DictWriter(text, names, delimiter=separator, lineterminator=ending)
        writer.writeheader()
        writer.writerows(rows)
        source = stream(f'sep={separator}\n' + text.getvalue())
        for chosen in names, rng.sample(names, 1), rng.sample(names, 4):
            product.same(product.rows(f'SELECT {", ".join(chosen)} FROM s', *source),
                         [{name: row[name] for name in chosen} for row in rows])


def random_value(rng, depth=0):
    kind = rng.randrange(7 if depth < 3 else 5)
    if kind < 2:
        return random_text(rng, 'ab /é€😀' + '"\\\n\t\x01' * kind)
    if kind < 5:
        return rng.choice([None, True, False, rng.randrange(-10**25, 10**25) // 10**rng.randrange(26), rng.random()])
    items = [random_value(rng, depth + 1) for _ in range(rng.randrange(4))]
    return items if kind == 5 else {f'k{n}"': item for n, item in enumerate(items)}


def as_text(value):
    return value if value is None or isinstance(value, str) else json.dumps(value, ensure_ascii=False,
                                                                            separators=(',', ':'))


def random_json():
    rng = random.Random(1)
    rows = [{'n': n, 'a': random_value(rng), 'é': {'b': [random_value(rng), random_value(rng)]}} for n in range(1500)]
    query = """CREATE STREAM s (n INT, a TEXT, b TEXT PATH 'é/b/1'); SELECT * FROM s"""
    expected = [{'n': row['n'], 'a': as_text(row['a']), 'b': as_text(row['é']['b'][1])} for row in rows]
    lines = [json.dumps(row, ensure_ascii=rng.random() < 0.5) for row in rows]
    for text in '\n'.join(lines), json.dumps(rows), json.dumps(rows, indent=2):
        product.same(product.rows(query, '--threads=3', *stream(text)), expected)
    # One byte of each line is replaced. Brackets and quotes stay, as they decide where a bad row ends.
    good = []
    for n, line in enumerate(lines):
        at = rng.randrange(line.index(','), len(line))
        if line[at] not in '{}[]"\\.' and line[at - 1] not in '.-':
            lines[n] = line[:at] + rng.choice(',:e+ tu') + line[at + 1:]
        try:
            good.append(json.loads(lines[n])['n'])
        except ValueError:
            pass
    assert len(rows) / 4 < len(good) < len(rows) * 0.9, len(good)
    product.same(values('CREATE STREAM s (n INT); SELECT n FROM s', *stream('\n'.join(lines)), status=5), good)


def damaged_json():
    """A pipe is never cut into chunks. After stray text between two objects, the rest of the line is one bad row."""
    rng, rows = random.Random(1), [json.dumps(row) for row in ending_with(2)]
    query = 'CREATE STREAM s (n INT); SELECT COUNT(*), SUM(n) FROM s'
    for stray, status in ('x', 1), ('"', 1), ('}', 1), (',{"n": oops}', 5):
        count = rng.randrange(COUNT // 2, COUNT * 3 // 4)
        data = f'[{",".join(rows[:count])}{stray},{",".join(rows[count:])}]'.encode()
        with product.file(data, 'rows').open() as file:
            whole, piped = (product.run('-o', 'json', '--stream', 's=-', query, status=status, **source)
                            for source in ({'stdin': file}, {'input': data}))
        assert (whole.stdout, whole.stderr) == (piped.stdout, piped.stderr), (whole, piped)
        good = count if status == 1 else len(rows)
        assert list(json.loads(whole.stdout).values()) == [good, sum(range(good))], whole
