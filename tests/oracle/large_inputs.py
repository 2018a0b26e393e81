"""Inputs that threads split and that a small memory limit cannot hold, with FLOAT values that cancel.

Half of the rows come in pairs that differ only in the sign of a huge value: `f` in the CSV streams, and CANCELLING of
the packets. A sum that rounds on the way loses the small values between them.
"""
import dataclasses
import ipaddress
import random
import struct

from . import database, inputs, packets
from .packets import SECOND

ROWS = 24_000  # of each stream; the capture then has more than the 4 MiB at which threads start
TABLE_ROWS, CHANGES = 200, 400
SPAN = 6 * SECOND
# These have thousands of values, the same in every input.
KEY_COLUMNS = ['v', 'src_port']
KEYS = 40_000
CANCELLING = 'CASE ttl WHEN 0 THEN 1e30 * len WHEN 1 THEN -1e30 * len WHEN 64 THEN 1.0 ELSE len * 0.1 END'


def cancelling(fields):
    """The value of CANCELLING for a packet."""
    return {0: 1e30 * fields['len'], 1: -1e30 * fields['len'], 64: 1.0}.get(fields.get('ttl'), fields['len'] * 0.1)


def choose_key(rng):
    return rng.choice(inputs.VALUES['v'][1][1:]) if rng.random() < 0.005 else rng.randrange(KEYS)


def choose_address(rng):
    return ipaddress.ip_address(rng.choice([0x0A000000] * 3 + [0x20010DB8 << 96]) + rng.randrange(KEYS))


def choose_time(rng):
    time = rng.randrange(SPAN)
    return packets.START + time - time % rng.choice([1, 1000, 10**6, 10**6, SECOND // 2])


def choose_row(rng):
    """Its `f` is small."""
    small = rng.choice([1.0, 1.0, 0.1, -0.0, 2.0**-53, rng.uniform(-9, 9), rng.random() * 10.0**rng.randint(-20, 9)])
    row = (rng.choice(inputs.VALUES['k'][1]), choose_key(rng), small, rng.choice(inputs.VALUES['t'][1]),
           database.address_bits(choose_address(rng)))
    return tuple(None if rng.random() < 0.03 else value for value in row)


def choose_stream(rng):
    rows = []
    while len(rows) < ROWS:
        time, (k, v, small, t, a) = choose_time(rng), choose_row(rng)
        huge = rng.choice([1e30, rng.random() * 10.0**rng.randint(15, 40)])
        rows += [(time, k, v, f, t, a) for f in rng.choice([[small], [small], [huge, -huge]])]
    return rows


def make_packet(fields):
    """A TCP or UDP packet, cut off after 200 bytes."""
    source, target, size = fields['src_ip'], fields['dst_ip'], fields['len'] - 14
    if source.version == 4:
        header = struct.pack('>BxHxxxxBBxx', 0x45, size, fields['ttl'], fields['proto'])
    else:
        header = struct.pack('>BxxxHBB', 0x60, size - 40, fields['proto'], fields['ttl'])
    data = (bytes(12) + packets.IP_ETHER_TYPES[source.version].to_bytes(2) + header + source.packed + target.packed +
            struct.pack('>HH8xH', fields['src_port'], fields['dst_port'], 0x5000 | fields['len'] % 32))
    return packets.Packet(data.ljust(min(fields['len'], 200), b'\0'), fields)


def choose_packets(rng, unusual):
    """Their `fields` hold only the columns that are named here."""
    rows = [dataclasses.replace(packet, fields=packet.fields | {'ts': choose_time(rng)}) for packet in unusual]
    while len(rows) < ROWS:
        source = choose_address(rng)
        fields = {'ts': choose_time(rng), 'len': rng.randint(80, 1500), 'direction': rng.choice(['in', 'out']),
                  'src_ip': source, 'dst_ip': rng.choice(packets.ADDRESSES[source.version]),
                  'proto': rng.choice([packets.TCP, packets.UDP]), 'src_port': choose_key(rng),
                  'dst_port': rng.choice(packets.PORTS)}
        rows += [make_packet(fields | {'ttl': ttl}) for ttl in rng.choice([[64], [128], [0, 1]])]
    return rows


def make(seed):
    """The rows arrive in the order of their times, a little out of it, or in no order."""
    rng = random.Random(f'large inputs {seed}')
    delay = rng.choice([0, SECOND, 100 * SPAN])
    rows = {name: sorted(choose_stream(rng), key=lambda row: row[0] + delay * rng.random()) for name in inputs.STREAMS}
    rows['packets'] = sorted(choose_packets(rng, packets.for_file(seed)),
                             key=lambda packet: packet.fields['ts'] + delay * rng.random())
    rows[inputs.TABLE] = [choose_row(rng) for _ in range(TABLE_ROWS)]
    rows[inputs.LOG] = inputs.choose_changes(rng, [choose_time(rng) for _ in range(CHANGES)],
                                             lambda rng, count: [choose_row(rng) for _ in range(count)])
    return inputs.Inputs(rows)
