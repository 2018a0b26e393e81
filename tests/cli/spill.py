"""The checks of spill.bats."""
import collections
import contextlib
import functools
import ipaddress
import math
import os
import pathlib
import resource
import signal
import struct
import subprocess
import time

from tests.harness import places

from . import product, samples

COUNT, SOURCES, SECONDS = 200_000, 150_001, 8
FIRST = 1_700_000_000  # the second of the first packet
LIMIT, SLACK = 6, 1  # MiB; the slack is for stacks, code and what malloc keeps
SANITIZED = places.BUILD.name in ('sanitize', 'threads')  # the sanitizers' own memory would hide the query's

Packet = collections.namedtuple('Packet', 'us source len')
PACKETS = [Packet(number * SECONDS * 10**6 // COUNT, number % SOURCES * 2654435761 % 2**32, 60 + number * number % 1399)
           for number in range(COUNT)]
# Two that keep their state in sorted runs, and one that has it mapped from a file.
SPILLING = ['SELECT COUNT(DISTINCT src_ip) FROM packets', 'SELECT src_ip FROM packets ORDER BY 1',
            'SELECT COUNT(DISTINCT src_ip) FROM packets [RANGE 8s SLIDE 2s]']


def capture():
    path, record = pathlib.Path('sources.pcap'), struct.Struct('<4I')
    if not path.exists():
        pathlib.Path('spilled').mkdir()
        path.write_bytes(samples.pcap_header() + b''.join(
            record.pack(FIRST + us // 10**6, us % 10**6, 34, size) +
            struct.pack('>12xHBxH4xBB2xI4x', 0x0800, 0x45, size - 14, 64, 89, source) for us, source, size in PACKETS))
    return path


def address(source):
    return str(ipaddress.IPv4Address(source))


@contextlib.contextmanager
def started(query, folder='spilled', limit=LIMIT, **options):
    """Its temporary files go to that folder."""
    with product.started('-r', capture(), '-o', 'csv', f'--max-memory={limit}M', query,
                         env=os.environ | {'TMPDIR': folder}, **options) as process:
        yield process
    assert not os.listdir('spilled'), query


def measured(query, limit=LIMIT):
    """The rows, and the most of each kind of memory in /proc/PID/status, in MiB."""
    peaks, deadline = collections.Counter(), time.monotonic() + product.PATIENCE
    with open('answer', 'wb') as answer, started(query, limit=limit, stdout=answer) as process:
        while process.poll() is None and time.monotonic() < deadline:
            for line in pathlib.Path(f'/proc/{process.pid}/status').read_text().splitlines():
                if line.endswith(' kB'):
                    kind, size, _ = line.split()
                    peaks[kind[:-1]] = max(peaks[kind[:-1]], int(size) / 1024)
            time.sleep(0.001)
        assert process.poll() == 0, (query, process.returncode, process.returncode and process.stderr.read())
    return [line.split(',') for line in pathlib.Path('answer').read_text().splitlines()[1:]], peaks


@functools.cache
def idle_peak(memory):
    """Of a query with next to no state. One run is so short that the sampling can miss it."""
    return max(measured('SELECT SUM(len), COUNT(DISTINCT len) FROM packets', limit=1)[1][memory] for _ in range(12))


def exact(query, wanted, memory='VmHWM', in_order=True):
    """Columns before those that are wanted are the window's. Mapped files count in VmHWM, but not in RssAnon."""
    rows, peaks = measured(query)
    wanted = [[str(value) for value in row] for row in wanted]
    rows = [row[-len(wanted[0]):] for row in rows]
    product.same(*(part if in_order else sorted(part) for part in (rows, wanted)), query)
    if not SANITIZED:
        idle = idle_peak(memory)
        needed = measured(query, limit=1024)[1][memory]
        assert peaks[memory] - idle <= LIMIT + SLACK < needed - idle, (query, idle, peaks[memory], needed)


def by_source(packets):
    sizes = collections.defaultdict(list)
    for packet in packets:
        sizes[packet.source].append(packet.len)
    return sizes


def windows(seconds, slide):
    return [[packet for packet in PACKETS if end - seconds <= packet.us // 10**6 < end]
            for end in range(slide, SECONDS + 1, slide)]


def largest(packets, count):
    totals = sorted((-sum(sizes), source) for source, sizes in by_source(packets).items())
    return [(address(source), -total) for total, source in totals[:count]]


def groups():
    exact('SELECT src_ip, SUM(len) b FROM packets GROUP BY 1 ORDER BY b DESC LIMIT 3', largest(PACKETS, 3))
    exact('SELECT src_ip, SUM(len) b FROM packets GROUP BY 1 ORDER BY b DESC', largest(PACKETS, SOURCES))


def distinct_values():
    exact('SELECT COUNT(DISTINCT src_ip) FROM packets', [[SOURCES]])
    exact('SELECT DISTINCT src_ip FROM packets', [[address(source)] for source in by_source(PACKETS)], in_order=False)
    exact('SELECT COUNT(*) FROM (SELECT src_ip FROM packets EXCEPT SELECT src_ip FROM packets WHERE len > 200)',
          [[sum(max(sizes) <= 200 for sizes in by_source(PACKETS).values())]])


def percentiles():
    wanted = []
    for odd in 0, 1:
        times = sorted(packet.us for packet in PACKETS if packet.len % 2 == odd)
        wanted.append([odd, *(times[math.ceil(share * len(times)) - 1] for share in (0.5, 0.875))])
    us = f'CAST(ROUND((ts - CAST({FIRST} AS TIME)) * 1e6) AS INT)'
    exact(f'SELECT len % 2, PERCENTILE({us}, 0.5), PERCENTILE({us}, 0.875) FROM packets GROUP BY 1', wanted)


def sorted_rows():
    ordered = sorted(PACKETS, key=lambda packet: (packet.source, packet.us))
    rows = [(address(packet.source), packet.len) for packet in ordered]
    exact('SELECT ts, src_ip, len FROM packets ORDER BY src_ip', rows)
    exact('SELECT src_ip, len FROM packets ORDER BY src_ip DESC, ts DESC LIMIT 150000', rows[::-1][:150_000])


def joins():
    sizes = by_source(PACKETS).values()
    exact('SELECT COUNT(*) FROM packets a JOIN packets b ON a.src_ip = b.src_ip',
          [[sum(len(group)**2 for group in sizes)]])
    larger = [sum(other > size for other in group) for group in sizes for size in group]
    exact('SELECT COUNT(*), COUNT(b.len) FROM packets a LEFT JOIN packets b ON a.src_ip = b.src_ip AND b.len > a.len',
          [[sum(max(count, 1) for count in larger), sum(larger)]])
    exact('SELECT COUNT(*) FROM packets WHERE src_ip NOT IN (SELECT src_ip FROM packets WHERE len > 200)',
          [[sum(len(group) for group in sizes if max(group) <= 200)]])


def streamed_join():
    exact('SELECT a.len, b.len FROM packets a JOIN packets b ON a.src_ip = b.src_ip AND a.len < b.len',
          [(one, other) for group in by_source(PACKETS).values() for one in group for other in group if one < other],
          memory='RssAnon', in_order=False)


def windowed(window, contents, memory):
    exact(f'SELECT src_ip, SUM(len) b FROM packets {window} GROUP BY 1 ORDER BY b DESC LIMIT 3',
          [row for packets in contents for row in largest(packets, 3)], memory)
    exact(f'SELECT COUNT(DISTINCT src_ip) FROM packets {window}',
          [[len(by_source(packets))] for packets in contents], memory)


def tumbling_windows():
    windowed('[TUMBLE 4s]', windows(4, 4), 'VmHWM')


def sliding_windows():
    windowed('[RANGE 6s SLIDE 2s]', windows(6, 2), 'RssAnon')


def alerts():
    query = 'CREATE ALERT a AS SELECT src_ip, COUNT(*) AS n FROM packets [TUMBLE 8s] GROUP BY 1'
    rows, _ = measured(query)
    product.same(sorted(row[4] for row in rows if row[2] == 'firing'), sorted(map(address, by_source(PACKETS))), query)


def fails(query, *words, **options):
    with started(query, **options) as process:
        output, messages = process.communicate(timeout=product.PATIENCE)
        done = subprocess.CompletedProcess(query, process.returncode, output, messages)
    assert done.returncode == 1, done
    product.one_message(done, 'TMPDIR', *words)


def unusable_folder():
    for query in SPILLING:
        fails(query, 'absent', 'No such file or directory', folder='absent')
        fails(query, 'Not a directory', folder='sources.pcap')
    with started('SELECT COUNT(*) AS n FROM packets', folder='absent') as process:
        assert process.communicate(timeout=product.PATIENCE) == (b'n\n%d\n' % COUNT, b'')


def full_folder():
    """A limit on the size of files stands for a full disk, which only root could set up."""
    for size in 0, 1 << 20:
        for query in SPILLING:
            fails(query, 'File too large', restore_signals=False,
                  preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)))


def killed():
    """Nothing reads the answer, so the process waits with its files open."""
    with started('SELECT src_ip FROM packets ORDER BY 1') as process:
        assert process.stdout.read(1)
        held = [os.readlink(path) for path in pathlib.Path(f'/proc/{process.pid}/fd').iterdir()]
        assert any(path.startswith(os.path.realpath('spilled')) for path in held), held
        process.send_signal(signal.SIGKILL)
