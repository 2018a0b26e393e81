"""Real captures' whole Ethernet frames through the BPF program, against tshark's truth files."""
import collections
import csv
import functools
import gzip
import ipaddress
import itertools
import os

from . import answers, capture, packets, product

BATCH = 5000  # frames whose rows surely fit in the ring buffer
# On an emulated machine, only the start of a long capture.
FILE_LIMIT = 10_000 // int(os.environ['PKTQL_TEST_SCALE']) if 'PKTQL_TEST_SCALE' in os.environ else None
FIELDS = ['len', 'vlan', 'src_ip', 'dst_ip', 'proto', 'src_port', 'dst_port', 'tcp_flags', 'icmp_type', 'ttl']

Sample = collections.namedtuple('Sample', 'origin frame truth')


@functools.cache
def canonical(name, text):
    if text is None or text == '':
        return None
    return ipaddress.ip_address(text) if name.endswith('_ip') else int(text)


def samples(folder, hook):
    found = []
    for truth in sorted(folder.glob('*.truth.csv.gz')):
        path, = folder.glob(truth.name.replace('.truth.csv.gz', '.pcap*'))
        with gzip.open(truth, 'rt') as lines:
            records = zip(capture.read(path), csv.DictReader(lines), strict=True)
            found += [Sample(f'{path.name}, packet {number}', frame, row)
                      for number, ((link, length, frame), row) in enumerate(itertools.islice(records, FILE_LIMIT), 1)
                      if link == packets.ETHERNET and length == len(frame) and product.takes(hook, frame)]
    return found


def values(row, fields):
    return tuple(canonical(name, row[name]) for name in fields)


def check_rows(hook, found):
    for start in range(0, len(found), BATCH):
        batch = found[start:start + BATCH]
        rows = product.on_hook(f'SELECT {", ".join(FIELDS)} FROM packets', hook, [sample.frame for sample in batch])
        for sample, row in zip(batch, rows):
            if values(sample.truth, FIELDS) != values(row, FIELDS):
                raise answers.Mismatch(f'{sample.origin}\nwanted:  {sample.truth}\nprinted: {row}')
        if len(rows) != len(batch):
            raise answers.Mismatch(f'{len(batch)} frames gave {len(rows)} rows')


def check_groups(hook, found):
    """Aggregates take other paths through the program, and a narrow key parses less deeply."""
    for keys in (FIELDS, ['src_ip', 'dst_ip', 'proto', 'src_port', 'dst_port'], ['src_ip']):
        wanted = collections.Counter(values(sample.truth, keys) for sample in found)
        rows = product.on_hook(f'SELECT {", ".join(keys)}, COUNT(*) AS n FROM packets GROUP BY ALL', hook,
                               [sample.frame for sample in found])
        differing = set(wanted.items()) ^ {(values(row, keys), row['n']) for row in rows}
        if differing or len(rows) != len(wanted):
            raise answers.Mismatch(f'by {keys}: {len(wanted)} groups wanted, {len(rows)} printed;'
                                   f' on one side only: {list(differing)[:4]}')
