"""The checks of threads.bats. Each input is large enough to be split, and its right answers are worked out here."""
import collections
import csv
import gzip
import io
import json
import pathlib
import random
import re
import sqlite3
import struct
import subprocess

from tests.harness import places

from . import product, samples
from .samples import SECOND, START

PER_SECOND = 10_000  # packets
FIRST = START // SECOND


def alike(query, *arguments, status=0, output='csv'):
    """Runs it with several numbers of threads, which must print the same bytes. Returns the rows and the messages."""
    one, *others = (product.run(f'--threads={threads}', '-o', output, *arguments, query, status=status)
                    for threads in (1, 2, 7))
    for other in others:
        assert other.stderr == one.stderr, f'{query}\n{one.stderr}\n{other.stderr}'
        if other.stdout != one.stdout:
            product.same(other.stdout.splitlines(), one.stdout.splitlines(), query)
    return list(csv.DictReader(io.StringIO(one.stdout.decode(), newline=''))), one.stderr.decode()


def numbers(rows, *names):
    return [tuple(int(row[name]) for name in names) for row in rows]


def traffic(count):
    """Pairs of microseconds since the start, and one of a few packets."""
    pool, rng = samples.packets(500), random.Random(1)
    return [(place * 10**6 // PER_SECOND, item) for place, item in enumerate(rng.choices(pool, k=count))]


def record(us, data):
    return struct.pack('<4I', FIRST + us // 10**6, us % 10**6, len(data), len(data)) + data


def pcap(packets):
    return samples.pcap_header() + b''.join(record(us, item.data) for us, item in packets)


def by_second_and_ttl(packets):
    totals = collections.Counter()
    for us, item in packets:
        totals[us // 10**6, item.fields['ttl']] += item.fields['len']
    return [(ttl, size) for (_, ttl), size in sorted(totals.items())]


BY_TTL = 'SELECT ttl, SUM(len) AS size FROM packets [TUMBLE 1s] GROUP BY ttl ORDER BY ttl'


def captures():
    packets = traffic(100_000)
    source = '-r', product.file(pcap(packets))
    rows, _ = alike(BY_TTL, *source)
    product.same(numbers(rows, 'ttl', 'size'), by_second_and_ttl(packets))
    rows, _ = alike('SELECT len FROM packets WHERE ttl < 20', *source)
    product.same(numbers(rows, 'len'), [(item.fields['len'],) for _, item in packets if item.fields['ttl'] < 20])
    rows, _ = alike('SELECT COUNT(*) AS n, COUNT(DISTINCT dst_ip) AS hosts FROM packets', *source, *source)
    assert numbers(rows, 'n', 'hosts') == [(200_000, len({item.fields['dst_ip'] for _, item in packets}))]
    alike('SELECT ts, dst_ip FROM packets WHERE ttl < 20 LIMIT 5000', *source, output='table')
    for query in ('SELECT host, COUNT(*) FROM packets GROUP BY host ORDER BY 2 DESC LIMIT 40',
                  'SELECT PERCENTILE(len, 0.5), STDDEV(len), SUM(len / 7.0) FROM packets [RANGE 3s SLIDE 1s]',
                  'SELECT SUM(len) FROM packets [ROWS 1000] WHERE ttl < 9',
                  'ISTREAM(SELECT DISTINCT dst_ip FROM packets [RANGE 2s])',
                  'CREATE SYNOPSIS s ON packets (ttl) USING COUNTING(100); SELECT ttl, COUNT(*) FROM s GROUP BY 1',
                  'SELECT proto, SUM(len) FROM packets [TUMBLE 1s] SAMPLE 1 IN 10 GROUP BY proto'):
        assert alike(query, *source, '--seed=3')[0]


def misleading_payloads():
    """Each packet carries a capture of small packets, so that a thread's guess at a boundary is nearly always wrong."""
    outer = samples.packets(1)[0].data
    inner = b''.join(record(0, outer) for _ in range(60))
    blocks = samples.Section().packet(samples.packets(1)[0]) * 40
    count, carrier = 2000, samples.Packet(samples.padded(outer) + blocks, samples.packets(1)[0].fields)
    for data in (samples.pcap_header() + record(0, outer + inner) * count, samples.pcapng([carrier] * count)):
        assert len(data) > 6 << 20
        path = product.file(data)
        assert numbers(alike('SELECT COUNT(*) AS n FROM packets', '-r', path)[0], 'n') == [(count,)]
        assert len(alike('SELECT len FROM packets', '-r', path)[0]) == count


def eventful_pcapng():
    section, packets = samples.Section(), traffic(90_000)
    blocks, names, counts = [section.header(), section.interface(name=b'a')], ['a'], collections.Counter()
    for place, (us, item) in enumerate(packets):
        if place == 40_000:
            blocks.append(section.interface(name=b'b'))
            names.append('b')
        if place == 70_000:
            blocks += [section.header(), section.interface(name=b'c'), section.interface(name=b'a')]
            names = ['c', 'a']
        kind = {25_000: samples.OBSOLETE, 80_001: samples.OBSOLETE, 60_000: samples.SIMPLE}.get(place, samples.ENHANCED)
        blocks.append(section.packet(item, place % len(names), START // 1000 + us, kind))
        counts[names[place % len(names)]] += 1
    source = '-r', product.file(b''.join(blocks))
    rows, said = alike('SELECT iface, COUNT(*) AS n FROM packets GROUP BY iface', *source)
    assert {row['iface']: int(row['n']) for row in rows} == counts
    assert said.count('7 packets were dropped') == 2, said
    rows, said = alike(BY_TTL, *source)
    assert sum(int(row['size']) for row in rows) == sum(item.fields['len'] for _, item in packets)
    assert '1 packets have no timestamp' in said, said
    rows, said = alike('SELECT iface FROM packets WHERE ttl < 20 LIMIT 4000', *source)
    assert len(rows) == 4000 and said.count('dropped') == 1, said


def damaged_capture():
    packets = traffic(100_000)
    good, rest = pcap(packets[:77_777]), pcap(packets[77_777:])[24:]
    for data, words in (good + b'\xff' * 16 + rest, 'is damaged'), (good + rest[:30], 'is cut off'):
        source = '-r', product.file(data)
        rows, said = alike(BY_TTL, *source, status=1)
        product.same(numbers(rows, 'ttl', 'size'), by_second_and_ttl(packets[:77_777]))
        assert f'{words} after packet 77777, at byte {len(good)}' in said, said
        assert not alike('SELECT len FROM packets WHERE ttl < 20 LIMIT 4000', *source)[1]


def stream(data, name='rows.csv'):
    return '--stream', f's={product.file(data, name)}'


def csv_text(count, ending):
    """The text, its good rows, and the lines of its bad ones."""
    rng, lines, good, bad, line = random.Random(2), ['ts,id,note,late'], [], [], 2
    for number in range(count):
        note = rng.choice(['plain', 'a, b', 'say ""hi""', '']) + ending * (rng.random() < 0.01) + f'{number % 9}'
        if number in (5, 30_000, 30_001, 50_000) or number > 60_000 and number % 1000 == 0:
            lines.append(f'{FIRST},{number}')
            bad.append(line)
        else:
            lines.append(f'{FIRST + number // 1000},{number},"{note}",{"0.5" if number == count - 9000 + 1 else 1}')
            good.append((number, note.replace('""', '"').replace(ending, '\n')))
        line += 1 + lines[-1].count(ending)
    return (ending.join(lines) + ending).encode(), good, bad


def csv_files():
    for ending, pack in ('\n', bytes), ('\r\n', gzip.compress):
        data, good, bad = csv_text(80_000, ending)
        source = stream(pack(data))
        rows, said = alike('SELECT id, note FROM s', *source, status=5)
        product.same([(int(row['id']), row['note']) for row in rows], good)
        assert [int(line) for line in re.findall(r'line (\d+)', said)] == bad[:5], said
        assert f'{len(bad)} bad rows' in said, said
    rows, _ = alike('SELECT SUM(late) AS total FROM s', *source, status=5)
    assert float(rows[0]['total']) == len(good) - 0.5
    rows, _ = alike('SELECT MAX(note), COUNT(*) AS n FROM s [TUMBLE 10s]', *source, status=5)
    assert sum(int(row['n']) for row in rows) == len(good)
    alike('SELECT id, note FROM s WHERE id % 10 = 0 LIMIT 7000', *source, status=5, output='table')
    rows, said = alike('SELECT id FROM s', *stream(gzip.compress(data)[:-30_000]), status=1)
    assert len(rows) > 40_000 and numbers(rows, 'id') == [(number,) for number, _ in good[:len(rows)]]
    assert 'is cut short' in said, said

    # A quote that nothing ends within the limit for a line, though one comes soon after.
    lines = [f'{number},some words to fill the line' for number in range(70_000)]
    lines[20_000], lines[51_500] = '0,"open', '0,closed"'
    rows, said = alike('SELECT COUNT(*) AS n FROM s', *stream('\n'.join(['id,note', *lines]).encode()), status=5)
    assert numbers(rows, 'n') == [(69_999,)] and 'line 20002, column 2: a quote opens' in said, said


def json_files():
    lines = []
    for number in range(40_000):
        row = {'id': number, 'text': 'x' * (number % 40)} | ({'rare': {'key': 1}} if number == 31_000 else {})
        indent = 2 if 15_000 < number < 17_000 else None
        lines.append('{"id": 1,' if number == 25_000 else json.dumps(row, indent=indent))
    text = '\n'.join(lines)
    bad_line = text[:text.index('{"id": 1,\n')].count('\n') + 1
    rows, said = alike('SELECT * FROM s', *stream(text.encode()), status=5)
    product.same(numbers(rows, 'id'), [(number,) for number in range(40_000) if number != 25_000])
    assert [row['id'] for row in rows if row['rare.key']] == ['31000']
    assert f'line {bad_line},' in said and '1 bad row' in said, said
    del lines[25_000]
    rows, _ = alike('CREATE STREAM s (id INT); SELECT SUM(id) AS total FROM s',
                    *stream(('[\n' + ',\n'.join(lines) + '\n]\n').encode()))
    assert numbers(rows, 'total') == [(sum(range(40_000)) - 25_000,)]


def fill_history(*options):
    subprocess.run([places.BUILD / 'tests/tools/fill-history', 'state', '200', '1000', *options], check=True)


def redefined_history():
    fill_history('redefine')
    rows, said = alike('SELECT n / 2 AS half, ip, name, extra FROM counted WHERE n >= 99990 AND n < 100010')
    product.same([(float(row['half']), row['ip'], row['name'], row['extra']) for row in rows],
                 [(n / 2, f'10.0.{n % 1000 // 256}.{n % 1000 % 256}/32', f'name{n % 97}' if n % 97 else '', '')
                  for n in range(99_990, 100_010)])
    assert 'had no column extra' in said, said


def history():
    fill_history()
    rows, _ = alike('SELECT n, name, ip, share, window_end AS until, quality AS q, error AS e FROM counted'
                    ' WHERE ip = 10.0.3.7')
    product.same([(int(row['n']), row['name'], row['ip'], float(row['share']), product.nanoseconds(row['until']),
                   row['q'], float(row['e'])) for row in rows],
                 [(n, f'name{n % 97}' if n % 97 else '', '10.0.3.7', n % 8 / 8, START + (n // 1000 + 1) * SECOND,
                   *(('estimated', 0.25) if n // 1000 % 50 == 49 else ('exact', 0)))
                  for n in range(775, 200_000, 1000)])
    rows, _ = alike('SELECT COUNT(name) AS named, MAX(n) AS last FROM counted [TUMBLE 100s]')
    assert numbers(rows, 'named', 'last') == [(sum(n % 97 > 0 for n in range(first, first + 100_000)), first + 99_999)
                                              for first in (0, 100_000)]
    with sqlite3.connect('state/store.db') as store:
        cold = store.execute('SELECT id, row_count FROM answers WHERE tier = 1 ORDER BY last_end').fetchall()
        assert len(cold) > 9, cold
        store.execute('UPDATE answers SET block = zeroblob(9) WHERE id = ?', cold[8][:1])
    rows, said = alike('SELECT COUNT(*) AS n FROM counted', status=5)
    assert numbers(rows, 'n') == [(200_000 - cold[8][1],)] and 'is damaged' in said, said
    before = sum(count for _, count in cold[:8]) // 1000
    rows, said = alike(f'SELECT n FROM counted WHERE ip = 10.0.3.7 LIMIT {before}')
    assert len(rows) == before and not said, said


def stopping():
    """Whenever the time runs out, the answer counts as many rows as the message says."""
    capture = product.file(pcap(traffic(100_000)))
    text = b'id\n' + b'123456\n' * 6_000_000
    for source, arguments in ('packets', ['-r', capture] * 400), ('s', stream(text)):
        done = product.run('--threads=3', '-d', '2ms', '-o', 'json', *arguments, f'SELECT COUNT(*) AS n FROM {source}')
        stopped = re.search(r'stopped after (\d+) ', done.stderr.decode())
        assert product.parse(done.stdout) == [{'n': int(stopped[1])}], done


def traced(arguments, *faults):
    """The output, and how many threads it tried to start."""
    done = subprocess.run(['strace', '-f', '-o', 'calls', '-e', 'trace=clone,clone3', *faults, places.PKTQL,
                           '--threads=3', '-o', 'csv', *arguments], capture_output=True, check=True)
    return done.stdout, len(re.findall(r'clone3?\(', pathlib.Path('calls').read_text()))


def starting_threads():
    fill_history()
    for arguments in (['-r', product.file(pcap(traffic(100_000))), 'SELECT ttl, COUNT(*) FROM packets GROUP BY 1'],
                      [*stream(b'id\n' + b'123456\n' * 500_000), 'SELECT SUM(id) FROM s'],
                      ['SELECT SUM(n) FROM counted']):
        wanted = product.run('--threads=1', '-o', 'csv', *arguments).stdout
        for faults in [], *(['-e', f'inject=clone,clone3:error=EAGAIN:when={first}+'] for first in (1, 2)):
            output, tries = traced(arguments, *faults)
            assert output == wanted and tries, (arguments, faults, tries)
    assert traced(['-r', product.file(pcap(traffic(9000))), 'SELECT COUNT(*) FROM packets'])[1] == 0
    assert traced([*stream(b'id\n' + b'123456\n' * 50_000), 'SELECT SUM(id) FROM s'])[1] == 0


def peak_memory(*arguments):
    """In MiB."""
    subprocess.run(['time', '-f', '%M', '-o', 'peak', places.PKTQL, '--threads=64', *arguments], check=True,
                   stdout=subprocess.DEVNULL)
    return int(pathlib.Path('peak').read_text()) / 1024


def memory():
    """Each input gives about as many bytes of rows as it can, and the query keeps few. Threads have an eighth."""
    capture = product.file(pcap(traffic(100_000) * 6))
    text = b'a,b,c,d\n' + b'1,2,3,x\n' * 3_000_000
    idle = peak_memory('-r', product.file(pcap([]), 'empty.pcap'), 'SELECT COUNT(*) FROM packets')
    for arguments in (['-r', capture, 'SELECT * FROM packets WHERE ttl * 1.5 < 2'],
                      [*stream(text), 'SELECT MAX(d), SUM(a + b + c) FROM s']):
        for limit in 8, 256:
            used = peak_memory(f'--max-memory={limit}M', *arguments) - idle
            assert used < limit / 8 + 3, (arguments, limit, used)
