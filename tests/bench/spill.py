"""Queries whose state is several times --max-memory, beside the same queries in memory."""
import ipaddress
import pathlib
import struct
import subprocess
import tempfile
import time

from tests.harness import places

from . import files

SOURCES, LIMIT, ROUNDS = 4_000_000, 32, 3  # the limit is in MiB
PROGRAM = 8  # MiB that pktql takes with no state


def write_capture(path):
    """Each packet has a source of its own. Returns the queries' names, texts and right answers."""
    packets = [(number * 2654435761 % 2**32, 60 + number * number % 1399) for number in range(SOURCES)]
    record = struct.Struct('<4I')
    path.write_bytes(files.HEADER + b''.join(
        record.pack(files.FIRST_SECOND, 0, 34, size) +
        struct.pack('>12xHBxH4xBB2xI4x', 0x0800, 0x45, size - 14, 64, 89, source) for source, size in packets))
    packets.sort()
    largest = sorted(packets, key=lambda packet: -packet[1])[:3]
    return [('groups', 'SELECT src_ip, SUM(len) AS n FROM packets GROUP BY 1 ORDER BY n DESC LIMIT 3',
             [f'{ipaddress.IPv4Address(source)},{size}' for source, size in largest]),
            ('distinct values', 'SELECT COUNT(DISTINCT src_ip) FROM packets', [str(SOURCES)]),
            ('sorted rows', 'SELECT len FROM packets ORDER BY src_ip', [str(size) for _, size in packets]),
            ('a join', 'SELECT COUNT(*) FROM packets a JOIN packets b ON a.src_ip = b.src_ip', [str(SOURCES)])]


def run(capture, text, memory, answer):
    """The time by the clock, and the peak resident memory in MiB."""
    start = time.perf_counter()
    with open(answer, 'wb') as output:
        done = subprocess.run(['time', '-f', '%M', places.PKTQL, '-r', capture, '-o', 'csv', f'--max-memory={memory}',
                               text], stdout=output, stderr=subprocess.PIPE, check=True, text=True)
    return time.perf_counter() - start, int(done.stderr.split()[-1]) / 1024


def spilling(report):
    with tempfile.TemporaryDirectory() as folder:
        capture, answer = pathlib.Path(folder, 'sources.pcap'), pathlib.Path(folder, 'answer.csv')
        for name, text, wanted in write_capture(capture):
            (roomy, needed), (tight, peak) = map(min, zip(*(
                [run(capture, text, memory, answer) for memory in ('4G', f'{LIMIT}M')] for _ in range(ROUNDS))))
            right = answer.read_text().splitlines()[1:] == wanted
            report.heading(f'{SOURCES:,} sources in {LIMIT} MiB: {name}, best of {ROUNDS}')
            report.figure(f'against {roomy:.2f} s in memory', f'{tight / roomy:.2f}x', 'at most 3x', tight <= 3 * roomy)
            report.figure(f'resident, against {needed:.0f} MiB', f'{peak:.0f} MiB',
                          f'at most {LIMIT + PROGRAM} MiB', peak <= LIMIT + PROGRAM)
            report.figure('answer', 'equal' if right else 'different', 'what was written', right)
