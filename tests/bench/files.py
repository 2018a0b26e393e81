"""A large capture: its top ten 5-tuples, beside tcpdump merely reading it and nfpcapd with nfdump; and long filters."""
import collections
import csv
import heapq
import ipaddress
import pathlib
import random
import struct
import subprocess
import tempfile
import time

from tests.harness import places

from .report import query

SECONDS, PACKETS_A_SECOND, FLOWS = 50, 100_000, 65536
SNAPSHOT, FIRST_SECOND = 64, 1_700_000_000
FIRST_SOURCE, DESTINATION = ipaddress.ip_address('198.18.0.0'), ipaddress.ip_address('198.19.0.2')
HEADER = struct.pack('<IHH8xII', 0xA1B2C3D4, 2, 4, SNAPSHOT, 1)
ROUNDS = 9


def record(flow, length):
    """A packet's record but for its time."""
    ethernet = bytes.fromhex('020000000002 020000000001 0800')
    ip = struct.pack('>BxH4xBBxx4s4s', 0x45, length - 14, 64, 17, (FIRST_SOURCE + flow).packed, DESTINATION.packed)
    udp = struct.pack('>HHHxx', 1024, 9, length - 34)
    return struct.pack('<II', SNAPSHOT, length) + (ethernet + ip + udp).ljust(SNAPSHOT, b'\0')


def top_ten(counts, lengths):
    flows = heapq.nsmallest(10, counts, key=lambda flow: (-counts[flow] * lengths[flow], flow))
    return [[str(value) for value in (FIRST_SOURCE + flow, DESTINATION, 17, 1024, 9, counts[flow],
                                      counts[flow] * lengths[flow], lengths[flow], lengths[flow])] for flow in flows]


def write_capture(path):
    """Returns the right answers, by window clause."""
    rng = random.Random(1)
    lengths = [rng.randint(64, 1514) for _ in range(FLOWS)]
    records = [record(flow, length) for flow, length in enumerate(lengths)]
    fractions = [struct.pack('<I', place * 10**6 // PACKETS_A_SECOND) for place in range(PACKETS_A_SECOND)]
    overall, each_second = collections.Counter(), []
    with open(path, 'wb') as capture:
        capture.write(HEADER)
        for second in range(SECONDS):
            flows, stamp = rng.choices(range(FLOWS), k=PACKETS_A_SECOND), struct.pack('<I', FIRST_SECOND + second)
            capture.write(b''.join(stamp + fraction + records[flow] for fraction, flow in zip(fractions, flows)))
            overall.update(flows)
            each_second += top_ten(collections.Counter(flows), lengths)
    return {'[TUMBLE 1s]': each_second, '': top_ten(overall, lengths)}


def timed(command):
    start = time.perf_counter()
    output = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    return time.perf_counter() - start, output


def peak_memory(command):
    """In MB, without mapped files. The kernel keeps no such peak, so it is sampled, in a run that is not timed."""
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        status = pathlib.Path(f'/proc/{process.pid}/status')
        while process.poll() is None:
            peak = max(peak, sum(int(line.split()[1]) for line in status.read_text().splitlines()
                                 if line.startswith(('RssAnon', 'RssShmem'))))
    return peak * 1024 / 1e6


def through_nfdump(path):
    """The time, and the top ten sources, which nfdump ranks by their IP bytes."""
    with tempfile.TemporaryDirectory() as folder:
        collecting, _ = timed(['nfpcapd', '-r', path, '-w', folder])
        ranking, output = timed(['nfdump', '-R', folder, '-q', '-N', '-s', 'record/bytes', '-n', '10', '-o', 'fmt:%sa'])
    return collecting + ranking, output.split()


def measure(report, path, window, wanted, nfdump_time):
    peer = ['tcpdump', '-n', '-r', path, 'udp port 1']
    ours = [places.PKTQL, '-r', path, '-o', 'csv', f'{query(window)} ORDER BY total DESC LIMIT 10']
    rounds = [(timed(peer), timed(ours)) for _ in range(ROUNDS)]
    (peer_time, _), (our_time, output) = map(min, zip(*rounds))
    right = [row[-9:] for row in csv.reader(output.splitlines()[1:])] == wanted
    memory = peak_memory(ours)

    report.heading(f'Top ten of {SECONDS * PACKETS_A_SECOND:,} packets in {FLOWS:,} flows, {window or "no window"},'
                   f' best of {ROUNDS}')
    report.figure('tcpdump -r, matching nothing', f'{peer_time:.3f} s')
    report.figure('pktql -r', f'{our_time:.3f} s')
    report.figure('pktql takes', f'{our_time / peer_time:.2f}x', 'at most 1x', our_time <= peer_time)
    report.figure('it is faster than nfpcapd and nfdump by', f'{nfdump_time / our_time:.1f}x', 'at least 10x',
                  nfdump_time >= 10 * our_time)
    report.figure('peak memory beside the file', f'{memory:.0f} MB', 'under 100 MB', memory < 100)
    report.verdict(right)


def top(report):
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, 'flows.pcap')
        answers = write_capture(path)
        nfdump_time, sources = min(through_nfdump(path) for _ in range(2))
        report.heading('The top ten of the whole capture from nfpcapd and nfdump, best of 2')
        report.figure('together', f'{nfdump_time:.3f} s')
        report.figure('of the ten, it found', len(set(sources) & {row[0] for row in answers['']}))
        for window, wanted in answers.items():
            measure(report, path, window, wanted, nfdump_time)


def filters(report):
    rng = random.Random(2)
    chosen = rng.sample(range(FLOWS), 300)
    addresses = [str(FIRST_SOURCE + flow) for flow in chosen]
    lengths = tuple(rng.sample(range(64, 1515), 300))
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, 'flows.pcap')
        write_capture(path)

        def best(text):
            seconds, output = min(timed([places.PKTQL, '-r', path, '-o', 'csv', text]) for _ in range(5))
            return seconds, list(csv.reader(output.splitlines()[1:]))

        _, flows = best('SELECT src_ip, len, COUNT(*) FROM packets GROUP BY 1, 2')
        plain, _ = best('SELECT COUNT(*) FROM packets WHERE len = 100')
        listed = sum(int(count) for source, _, count in flows if source in addresses)
        report.heading(f'Conditions over {SECONDS * PACKETS_A_SECOND:,} packets, best of 5')
        report.figure('one comparison', f'{plain:.3f} s')
        (by_length, lengths_count), (by_list, list_count), (by_or, or_count) = (
            best(f'SELECT COUNT(*) FROM packets WHERE {condition}')
            for condition in (f'len IN {lengths}', f'src_ip IN ({", ".join(addresses)})',
                              ' OR '.join(f'src_ip = {address}' for address in addresses)))
        by_query, rows = best('SELECT ts FROM packets WHERE src_ip IN (SELECT src_ip FROM packets WHERE len = 100)')
    report.figure('300 lengths in a list take', f'{by_length / plain:.1f}x', 'at most 3x', by_length <= 3 * plain)
    report.figure('listing rows WHERE x IN (query) takes', f'{by_query / plain:.1f}x', 'at most 3x',
                  by_query <= 3 * plain)
    report.figure('300 addresses in a list take', f'{by_list / plain:.1f}x')
    report.figure('joined by OR, beside that list', f'{by_or / by_list:.1f}x', 'at most 1.5x', by_or <= 1.5 * by_list)
    packets = collections.Counter()
    for _, length, count in flows:
        packets[int(length)] += int(count)
    report.verdict(list_count == or_count == [[str(listed)]] and len(rows) == packets[100] and
                   lengths_count == [[str(sum(packets[length] for length in lengths))]])
