"""Captures exported as IPFIX to nfcapd, beside softflowd."""
import collections
import pathlib
import random
import struct
import tempfile

from tests.cli import collectors
from tests.harness import places

from . import files

ROUNDS = 3
TARGET = 3
# The first is the `file` benchmark's traffic. Few flows, or flows in turn, suit softflowd's tree better.
CASES = [(files.FLOWS, 'in random order'), (1024, 'in random order'), (files.FLOWS, 'in turn'), (1024, 'in turn')]


def write_capture(path, count, order):
    """Returns each flow's totals."""
    rng, each = random.Random(1), files.PACKETS_A_SECOND
    lengths = [rng.randint(64, 1514) for _ in range(count)]
    records = [files.record(flow, length) for flow, length in enumerate(lengths)]
    fractions = [struct.pack('<I', place * 10**6 // each) for place in range(each)]
    packets = collections.Counter()
    with open(path, 'wb') as capture:
        capture.write(files.HEADER)
        for second in range(files.SECONDS):
            flows = ([(second * each + place) % count for place in range(each)] if order == 'in turn'
                     else rng.choices(range(count), k=each))
            stamp = struct.pack('<I', files.FIRST_SECOND + second)
            capture.write(b''.join(stamp + fraction + records[flow] for fraction, flow in zip(fractions, flows)))
            packets.update(flows)
    return {(str(files.FIRST_SOURCE + flow), str(files.DESTINATION), 17, 1024, 9):
            (sent, sent * (lengths[flow] - 14), 0) for flow, sent in packets.items()}


def export(command):
    """The time, and each flow's totals at the collector. A peer that is not paced may lose some."""
    with collectors.nfcapd(lossless=False) as found:
        seconds, _ = files.timed([str(word).replace('COLLECTOR', found.address) for word in command])
    return seconds, collectors.totals(found.records)


def measure(report, path, flows, order):
    wanted = write_capture(path, flows, order)
    peer = ['softflowd', '-d', '-r', path, '-v', '10', '-m', '1000000',
            '-c', 'none', '-n', 'COLLECTOR']
    ours = [places.PKTQL, 'export', 'ipfix', 'COLLECTOR', '-r', path]
    rounds = list(zip(*[(export(peer), export(ours), export([*ours, '--rate', '1000000'])) for _ in range(ROUNDS)]))
    peer_time, our_time, unpaced_time = (min(seconds for seconds, _ in runs) for runs in rounds)
    right = all(totals == wanted for _, totals in rounds[1])
    # UDP drops what the collector has no room for, so unpaced records may be lost. None may be wrong.
    unpaced_right = all(totals and totals.items() <= wanted.items() for _, totals in rounds[2])

    report.heading(f'IPFIX of {files.SECONDS * files.PACKETS_A_SECOND:,} packets, {flows:,} flows {order},'
                   f' to nfcapd over UDP, best of {ROUNDS}')
    report.figure('softflowd', f'{peer_time:.3f} s')
    report.figure('its flows that arrived, at best', f'{max(len(totals) for _, totals in rounds[0]):,}')
    report.figure('pktql export ipfix', f'{our_time:.3f} s')
    report.figure('the same, unpaced as softflowd is', f'{unpaced_time:.3f} s')
    report.figure('its flows that arrived, at best', f'{max(len(totals) for _, totals in rounds[2]):,}')
    report.figure('paced, pktql is faster by', f'{peer_time / our_time:.1f}x')
    report.figure('unpaced, by', f'{peer_time / unpaced_time:.1f}x',
                  f'at least {TARGET}x', peer_time >= TARGET * unpaced_time)
    report.figure('all flows at the collector, paced', 'equal' if right else 'different', 'an independent count', right)
    report.figure('those that arrived unpaced', 'equal' if unpaced_right else 'different', 'the same', unpaced_right)


def capture(report):
    with tempfile.TemporaryDirectory() as folder:
        for case in CASES:
            measure(report, pathlib.Path(folder, 'flows.pcap'), *case)
