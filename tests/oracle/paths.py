"""Checks that every way of reading a frame gives the same columns: the fast path and the parser, in XDP, at tc and
natively. The other suites check the native parser against what the frames were built from."""
import collections
import dataclasses
import json
import os
import pathlib
import random
import struct
import tempfile
from unittest import mock

from tests.harness import places

from . import answers, capture, packets, product

COLUMNS = ['len', 'src_mac', 'dst_mac', 'ether_type', 'vlan', 'ip_len', 'src_ip', 'dst_ip', 'proto', 'ttl', 'dscp',
           'fragment', 'src_port', 'dst_port', 'tcp_flags', 'icmp_type', 'icmp_code']
TAG_TYPES = [0x8100, 0x8100, 0x8100, 0x88A8, 0x88A8, 0x9100, 0x8101, 0x9200, 0x98A8]  # the last three are near misses
BYTES = [0, 1, 4, 6, 17, 20, 23, 24, 33, 34, 43, 44, 0x45, 0x46, 0x4F, 0x50, 58, 59, 0x60, 63, 64, 70, 81, 132, 255]
HEADERS = 90  # bytes
FRAMES = 1500
STRIPPED_VLAN = 77
VARIANT = places.BUILD / 'tests/oracle/variant'


@dataclasses.dataclass
class Path:
    hook: str
    variant: str = ''  # see variant.c
    stripped: bool = False  # the kernel holds an outer tag apart from the frame
    split: bool = False  # the first buffer ends within the headers


PATHS = {
    'file': [Path('file')],
    'xdp': [Path('xdp'), Path('xdp', 'parser'), Path('xdp', 'mixed'), Path('xdp', 'old'), Path('xdp', split=True)],
    'tc': [Path('tc'), Path('tc', 'parser'), Path('tc', 'mixed', stripped=True), Path('tc', split=True)],
}


def make_frame(rng):
    """One of any shape, often with more tags, and then often damaged or cut within its headers."""
    frame = bytearray(packets.build_frame(rng, packets.ETHERNET).data)
    for _ in range(rng.choice([0, 0, 0, 1, 1, 2])):
        frame[12:12] = struct.pack('>HH', rng.choice(TAG_TYPES), rng.getrandbits(16))
    for _ in range(rng.choice([0, 0, 1, 2])):
        frame[rng.randrange(12, min(HEADERS, len(frame)))] = rng.choice(BYTES)
    return bytes(frame[:rng.randrange(14, HEADERS)] if rng.random() < 0.3 else frame)


def make_query(columns):
    """It has two scans, which the variant `mixed` treats differently."""
    keys = ', '.join(columns)
    return (f'SELECT {keys}, COUNT(*) AS n, 0 AS bytes FROM packets GROUP BY {keys} UNION ALL '
            f'SELECT {keys}, COUNT(*), SUM(len) FROM packets WHERE len > 14 GROUP BY {keys}')


def run(query, frames, path):
    with mock.patch.dict(os.environ, PKTQL_TEST_VARIANT=path.variant), tempfile.TemporaryDirectory() as folder:
        if path.hook == 'file':
            file = pathlib.Path(folder, 'frames.pcapng')
            capture.write(file, [packets.Packet(frame, {'ts': packets.START, 'len': len(frame), 'direction': None})
                                 for frame in frames])
            rows = product.on_files(query, ['-r', file], VARIANT)
        else:
            rows = product.on_hook(query, path.hook, frames, program=VARIANT,
                                   inject=[f'--vlan={STRIPPED_VLAN}'] * path.stripped + ['--split'] * path.split)
    return collections.Counter(json.dumps({name: value for name, value in row.items() if 'window' not in name})
                               for row in rows)


def check_seed(hook, seed):
    """The generated code depends on which columns are read, so odd seeds leave some out."""
    rng = random.Random(f'paths {seed}')
    columns = rng.sample(COLUMNS, rng.randint(2, 8)) if seed % 2 else COLUMNS
    query, frames = make_query(columns), [make_frame(rng) for _ in range(FRAMES)]
    frames = [frame for frame in frames if hook == 'file' or product.takes(hook, frame)]
    # A stripped tag does not count towards the parser's limit, so frames that are near it are left out.
    few_tags = [frame for frame in frames if int.from_bytes(frame[36:38]) not in TAG_TYPES]
    for path in PATHS[hook]:
        given = few_tags if path.stripped else frames
        tag = struct.pack('>HH', 0x8100, STRIPPED_VLAN) * path.stripped
        wanted = run(query, [frame[:12] + tag + frame[12:] for frame in given], Path('file', 'parser'))
        printed = run(query, given, path)
        if sum(row['n'] for row in map(json.loads, wanted.elements()) if not row['bytes']) != len(given):
            raise answers.Mismatch(f'the native parser lost frames: {query}')
        if printed != wanted:
            raise answers.Mismatch(f'{path}: {query}\nonly from the native parser: {list(wanted - printed)[:3]}\n'
                                   f'only from this path: {list(printed - wanted)[:3]}')
