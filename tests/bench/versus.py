"""An analyst's queries over captures and files of rows, beside DuckDB, whose answers they must match."""
import csv
import math
import pathlib
import shutil
import statistics
import subprocess
import tempfile
import time

from tests.harness import places

PACKETS, SEED, ROUNDS = 4_000_000, 16, 3
FLOW = 'src_ip, dst_ip, proto, src_port, dst_port'
SECOND = "date_trunc('second', ts)"
# The last column is a number. A second text is DuckDB's, where its dialect differs.
QUERIES = {
    'totals': ['SELECT COUNT(*), MAX(len), SUM(len) FROM {s}'],
    'services': ['SELECT proto, dst_port, SUM(len) AS b FROM {s} GROUP BY ALL ORDER BY b DESC LIMIT 20'],
    'top flows': [f'SELECT {FLOW}, COUNT(*) AS n FROM {{s}} GROUP BY ALL ORDER BY n DESC LIMIT 20'],
    'every flow': [f'SELECT {FLOW}, COUNT(*), SUM(len) FROM {{s}} GROUP BY ALL'],
    'peers of a host': ['SELECT dst_ip, COUNT(DISTINCT src_ip) AS n FROM {s} GROUP BY 1 ORDER BY n DESC LIMIT 20'],
    'ports each second': ['SELECT src_ip, COUNT(DISTINCT dst_port) AS n FROM {s} [TUMBLE 1s] GROUP BY 1 HAVING n > 20',
                          f'SELECT {SECOND}, src_ip, COUNT(DISTINCT dst_port) AS n FROM {{s}} GROUP BY ALL'
                          ' HAVING n > 20'],
    'VLANs each second': ['SELECT vlan, AVG(len) FROM {s} [TUMBLE 1s] GROUP BY 1',
                          f'SELECT {SECOND}, vlan, AVG(len) FROM {{s}} GROUP BY ALL'],
    'percentiles': ['SELECT src_ip, PERCENTILE(len, 0.9) FROM {s} GROUP BY 1',
                    'SELECT src_ip, quantile_disc(len, 0.9) FROM {s} GROUP BY 1'],
    'deviations': ['SELECT dst_ip, STDDEV(len) FROM {s} GROUP BY 1 HAVING COUNT(*) > 100'],
    'first short packets': ['SELECT ts, dst_ip, dst_port, len FROM {s} ORDER BY len, ts LIMIT 20'],
    'join': ['SELECT a.ip, a.b - z.b FROM (SELECT src_ip AS ip, SUM(len) AS b FROM {s} GROUP BY 1) AS a'
             ' JOIN (SELECT dst_ip AS ip, SUM(len) AS b FROM {s} GROUP BY 1) AS z ON a.ip = z.ip WHERE a.b > z.b'],
    'IN': ['SELECT SUM(len) FROM {s} WHERE dst_ip IN (SELECT src_ip FROM {s} WHERE dst_port = 993)'],
    'flow sizes': [f'SELECT n, COUNT(*) FROM (SELECT {FLOW}, COUNT(*) AS n FROM {{s}} GROUP BY ALL) AS f GROUP BY 1'],
    'plain rows': ['SELECT ts, src_ip, src_port, len FROM {s} WHERE proto = 17'],
}


def duckdb(query, *options):
    return ['duckdb', '-csv', *options, '-c', f"SET TimeZone = 'UTC'; {query}"]


def seconds(command):
    start = time.perf_counter()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def best(*commands):
    """They take turns."""
    return map(min, zip(*([seconds(command) for command in commands] for _ in range(ROUNDS))))


def last_column(command):
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    return sorted(float(row[-1]) for row in csv.reader(lines[1:]))


def compare(report, heading, arguments, stream, table, targets, floor=None, floor_only=False):
    """`floor` is a command and a share of its time, which the peer's time is never below."""
    report.heading(f'{heading}, best of {ROUNDS}')
    least = floor[1] * next(best(floor[0])) if floor else 0
    ratios, right = [], True
    for name, texts in QUERIES.items():
        ours = [places.PKTQL, '-o', 'csv', *arguments, texts[0].format(s=stream)]
        theirs = duckdb(texts[-1].format(s=table))
        got, wanted = last_column(ours), last_column(theirs)
        right &= len(got) == len(wanted) > 0 and all(map(math.isclose, got, wanted))
        own, *peer = best(ours) if floor_only else best(ours, theirs)
        ratios.append(own / max([least, *peer]))
        report.figure(f'{name}: {own:.2f} s', f'{ratios[-1]:.2f}x')
    for name, ratio, target in zip(['the geometric mean', 'the worst'],
                                   [statistics.geometric_mean(ratios), max(ratios)], targets):
        report.figure(name, f'{ratio:.2f}x', f'at most {target}x', ratio <= target)
    report.verdict(right)


def part(packets):
    """Makes a part of a function that takes the report, and a folder with the packets in `pcap` and `csv`."""
    def wrap(measure):
        def run(report):
            if not shutil.which('duckdb'):
                report.heading('Files beside DuckDB')
                report.figure('duckdb, which Debian does not package', 'not in PATH', 'see docs/performance.md', False)
                return
            with tempfile.TemporaryDirectory() as name:
                folder = pathlib.Path(name)
                subprocess.run([places.BUILD / 'tests/bench/office', str(packets), str(SEED), folder / 'rows.pcap',
                                folder / 'rows.csv'], check=True)
                measure(report, folder)
        return run
    return wrap


def converted(folder, suffix, columns='* REPLACE (ts::TIMESTAMP AS ts)', options=''):
    path = folder / f'rows.{suffix}'
    subprocess.run(duckdb(f"COPY (SELECT {columns} FROM '{folder}/rows.csv') TO '{path}' {options}"), check=True)
    return path


@part(PACKETS)
def capture(report, folder):
    compare(report, f"{PACKETS:,} packets, over DuckDB's time on Parquet or, if more, half of tcpdump's",
            ['-r', folder / 'rows.pcap'], 'packets', f"'{converted(folder, 'parquet')}'", (0.75, 1.5),
            floor=(['sh', '-c', f'exec tcpdump -nr {folder}/rows.pcap tcp port 1 2>/dev/null'], 0.5))


@part(PACKETS)
def csv_rows(report, folder):
    compare(report, f"{PACKETS:,} rows of CSV, over DuckDB's time", ['--stream', f's={folder}/rows.csv'], 's',
            f"read_csv('{folder}/rows.csv', types = {{'ts': 'TIMESTAMP'}})", (0.75, 1.5))


@part(PACKETS // 4)
def json_rows(report, folder):
    path = converted(folder, 'jsonl', "* REPLACE (strftime(ts, '%Y-%m-%dT%H:%M:%S.%fZ') AS ts)")
    compare(report, f"{PACKETS // 4:,} rows of JSON, over DuckDB's time", ['--stream', f's={path}'], 's',
            f"(SELECT * REPLACE (ts::TIMESTAMP AS ts) FROM '{path}')", (1.5, 2.5))


@part(PACKETS // 4)
def xml_rows(report, folder):
    path = folder / 'rows.xml'
    with open(folder / 'rows.csv') as rows, open(path, 'w') as xml:
        xml.write('<log>\n')
        for row in csv.DictReader(rows):
            xml.write(f'<packet ts="{row.pop("ts")}" len="{row.pop("len")}">'
                      + ''.join(f'<{name}>{value}</{name}>' for name, value in row.items() if value) + '</packet>\n')
        xml.write('</log>\n')
    compare(report, f'{PACKETS // 4:,} rows of XML, over the time of xmllint --sax', ['--stream', f's={path}'], 's',
            f"'{converted(folder, 'parquet')}'", (2, 3), floor=(['xmllint', '--sax', '--noout', path], 1),
            floor_only=True)


@part(PACKETS // 4)
def formats(report, folder):
    """Each output format beside DuckDB's like one."""
    query, table = 'SELECT ts, src_ip, dst_ip, dst_port, len, len / 7.0 AS share FROM {}', converted(folder, 'parquet')
    report.heading(f"Printing {PACKETS // 4:,} rows, over DuckDB's time, best of {ROUNDS}")
    for name, mode, more_lines in [('csv', '-csv', 1), ('json', '-jsonlines', 0), ('table', '-column', 1)]:
        ours = [places.PKTQL, '-o', name, '-r', folder / 'rows.pcap', query.format('packets')]
        own, peer = best(ours, duckdb(query.format(f"'{table}'"), mode))
        report.figure(f'{name}: {own:.2f} s', f'{own / peer:.2f}x', 'at most 1x', own <= peer)
        lines = subprocess.run(ours, check=True, capture_output=True).stdout.count(b'\n')
        report.verdict(lines == PACKETS // 4 + more_lines)
