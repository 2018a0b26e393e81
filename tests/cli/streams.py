"""The checks of streams.bats. Python's own libraries write the files."""
import collections
import csv
import gzip
import io
import json
import math
import random
import signal
import statistics
import subprocess
from xml.etree import ElementTree

from . import product, samples
from .pipes import counts, feed, next_line
from .samples import SECOND, START

EPOCH = START // SECOND


def events(count):
    rng = random.Random(1)
    words = ['scan', 'a, "b"', 'two\nlines', '<&>', 'café', '警报', 'x;y|z', '🙂']
    return [{'ts': EPOCH + number, 'src': f'10.0.{rng.randrange(256)}.1', 'rule': rng.choice(words),
             'n': rng.choice([None, rng.randrange(-2**63, 2**63)]), 'x': rng.uniform(-1e6, 1e6)}
            for number in range(count)]


def as_csv(rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, rows[0], **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_xml(rows):
    root = ElementTree.Element('log')
    for row in rows:
        element = ElementTree.SubElement(root, 'event', ts=str(row['ts']), src=row['src'])
        for name in ('rule', 'n', 'x'):
            if row[name] is not None:
                ElementTree.SubElement(element, name).text = str(row[name])
    ElementTree.indent(root)
    return ElementTree.tostring(root, encoding='unicode')


def every_format():
    rows = events(2500)
    wanted = [row | {'ts': row['ts'] * SECOND} for row in rows]
    query = 'SELECT ts, src, rule, n, x FROM s'
    for text in (as_csv(rows), as_csv(rows, delimiter=';', quoting=csv.QUOTE_ALL), as_xml(rows),
                 ''.join(json.dumps(row) + '\n' for row in rows), json.dumps(rows, indent=2, ensure_ascii=False)):
        for data in (text.encode(), gzip.compress(text.encode(), 1), text.encode('utf-16')):
            product.same(product.rows(query, '--stream', f's={product.file(data, "rows")}'), wanted, data[:40])
        product.same(product.rows(query, '--stream', 's=-', input=text.encode()), wanted, text[:40])


def rows_come_as_they_arrive():
    for start, row in (('ts,n\n', '%d,1\n'), ('', '{"ts": %d, "n": 1}\n'), ('<log>', '<e ts="%d"><n>1</n></e>')):
        for declaration in ('', 'CREATE STREAM s (ts TIME, n INT);'):
            with product.started('--stream', 's=-', '-o', 'json', declaration + 'SELECT ts FROM s LIMIT 3') as process:
                feed(process, start.encode())
                for second in range(3):
                    feed(process, (row % second).encode())
                    assert product.parse(next_line(process)) == [{'ts': second * SECOND}]
                assert process.wait(product.PATIENCE) == 0


def at(*seconds):
    return ''.join(f'{EPOCH + second}\n' for second in seconds).encode()


def windows_wait_for_lateness():
    query = 'SELECT COUNT(*) AS n FROM s [TUMBLE 1s]'
    with product.started('--stream', 's=-', '-o', 'json', '--lateness', '3s', query) as process:
        feed(process, b'ts\n' + at(0, 3, 0, 4.5))
        assert counts(next_line(process)) == [(0, 2)]
        output, messages = process.communicate(at(0, 3), product.PATIENCE)
        assert counts(output) == [(3, 2), (4, 1)], output
        assert process.returncode == 5 and b'late' in messages, messages
    path = product.file(b'ts\n' + at(0, 50, 0), 'rows')
    assert counts(product.run('--stream', f's={path}', '-o', 'json', query).stdout) == [(0, 2), (50, 1)]


def a_signal_ends_a_quiet_pipe():
    query = 'SELECT COUNT(*) AS n FROM s [TUMBLE 1s]'
    with product.started('--stream', 's=-', '-o', 'json', query) as process:
        feed(process, b'ts\n' + at(0, 20, 20))
        assert counts(next_line(process)) == [(0, 1)]
        process.send_signal(signal.SIGINT)
        assert process.wait(product.PATIENCE) == 0
        assert counts(process.stdout.read()) == [(20, 2)]


def pdml_agrees_with_its_capture():
    packets = samples.packets(300)
    capture = product.file(samples.pcap(packets))
    pdml = subprocess.run(['tshark', '-n', '-r', capture, '-T', 'pdml'], capture_output=True, check=True).stdout
    declaration = '''CREATE STREAM pdml (
        ts TIME PATH 'proto/field[@name="frame.time_epoch"]/@show',
        len INT PATH 'proto/field[@name="frame.len"]/@show',
        src_ip IP PATH 'proto/field[@name="ip.src" or @name="ipv6.src"]/@show') ELEMENT 'packet';'''
    query = 'SELECT src_ip, COUNT(*) AS n, SUM(len) AS size, MAX(ts) AS ts FROM %s GROUP BY 1 ORDER BY 1'
    wanted = product.rows(query % 'packets', '-r', capture)
    assert {row['src_ip']: row['n'] for row in wanted} == collections.Counter(item.fields['src_ip'] for item in packets)
    product.same(product.rows(declaration + query % 'pdml', '--stream', f'pdml={product.file(pdml, "pdml")}'), wanted)
    product.same(product.rows(declaration + query % 'pdml', '--stream', 'pdml=-', input=pdml), wanted)


def rows_of_a_subquery():
    """Three rows a second, so the subquery's answers and the rows behind them number differently."""
    path = product.file(as_csv([{'ts': 1_800_000_000 + i // 3, 'v': 1} for i in range(30)]).encode(), 's.csv')
    for window, sizes in [('TUMBLE 1s', [3] * 10), ('RANGE 2s SLIDE 1s', [3] + [6] * 9)]:
        rows = product.rows(f'SELECT SUM(n) AS total FROM (SELECT COUNT(*) AS n FROM s [{window}]) [RANGE UNBOUNDED] '
                            'OUTPUT EVERY 4 ROWS', '--stream', f's={path}')
        assert [(row['row_number'], row['total']) for row in rows[:3]] == [(n, sum(sizes[:n])) for n in (1, 4, 8)], rows


def exact_in_a_window():
    rng = random.Random(2)
    reals = [rng.uniform(-1, 1) * 10.0**rng.choice([-320, -20, 0, 0, 0, 0, 17, 150, 300]) for _ in range(500)]
    wholes = [rng.choice([-2**63, 0, 10**18, 10**18, 10**18]) + rng.randrange(9) for _ in reals]
    path = product.file(as_csv([{'x': x, 'n': n} for x, n in zip(reals, wholes)]).encode(), 's.csv')
    rows = product.rows('SELECT SUM(x) AS a, STDDEV(x) AS b, STDDEV(n) AS c FROM s [ROWS 3] OUTPUT EVERY 1 ROWS',
                        '--stream', f's={path}')
    assert len(rows) == len(reals)
    for end, row in enumerate(rows[2:], 3):
        held = slice(end - 3, end)
        wanted = math.fsum(reals[held]), statistics.stdev(reals[held]), statistics.stdev(wholes[held])
        assert all(math.isclose(row[name], value, rel_tol=1e-15) for name, value in zip('abc', wanted)), (row, wanted)
