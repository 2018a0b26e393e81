"""The packets as an SQLite table, and how the language's values are held there.

An address is its family followed by its bits, as text, and a prefix is the start of one. Text order is then the
language's order, and containment is `instr(address, prefix) = 1`. TIME is in ns, MAC and BOOL are integers.
"""
import datetime
import fractions
import ipaddress
import math
import sqlite3
import statistics

from . import packets

COLUMNS = {
    'ts': 'TIME', 'len': 'INT', 'iface': 'TEXT', 'direction': 'TEXT', 'src_mac': 'MAC', 'dst_mac': 'MAC',
    'ether_type': 'INT', 'vlan': 'INT', 'ip_version': 'INT', 'ip_len': 'INT', 'src_ip': 'IP', 'dst_ip': 'IP',
    'proto': 'INT', 'ttl': 'INT', 'dscp': 'INT', 'fragment': 'BOOL', 'src_port': 'INT', 'dst_port': 'INT',
    'tcp_flags': 'INT', 'syn': 'BOOL', 'ack': 'BOOL', 'fin': 'BOOL', 'rst': 'BOOL', 'psh': 'BOOL', 'urg': 'BOOL',
    'icmp_type': 'INT', 'icmp_code': 'INT',
}
EPOCH = datetime.datetime(1970, 1, 1)


def address_bits(address, length=None):
    return f'{address.version}' + f'{int(address):0{address.max_prefixlen}b}'[:length]


def address_text(bits):
    family, size = (ipaddress.IPv4Address, 32) if bits[0] == '4' else (ipaddress.IPv6Address, 128)
    return str(family(int(bits[1:].ljust(size, '0'), 2)))


def time_text(time):
    seconds, fraction = divmod(time, packets.SECOND)
    decimals = f'.{fraction:09}'.removesuffix('000').removesuffix('000').removesuffix('.000')
    return f'{(EPOCH + datetime.timedelta(seconds=seconds)).isoformat()}{decimals}Z'


PRINTED = {
    'INT': int, 'FLOAT': float, 'BOOL': bool, 'TEXT': str, 'TIME': time_text, 'IP': address_text,
    'PREFIX': lambda bits: f'{address_text(bits)}/{len(bits) - 1}', 'MAC': lambda mac: mac.to_bytes(6).hex(':'),
}


def printed(kind, value):
    """A value from SQLite, as `-o json` must print it."""
    return None if value is None else PRINTED[kind](value)


class BitOr:
    def __init__(self):
        self.bits = None

    def step(self, value):
        if value is not None:
            self.bits = value | (self.bits or 0)

    def finalize(self):
        return self.bits


class Deviation(list):
    def step(self, value):
        if value is not None:
            self.append(value)

    def finalize(self):
        return statistics.stdev(self) if len(self) > 1 else None


class Percentile(list):
    def step(self, value, share):
        self.share = fractions.Fraction(str(share))
        if value is not None:
            self.append(value)

    def finalize(self):
        return sorted(self)[max(1, math.ceil(self.share * len(self))) - 1] if self else None


def stored(kind, value):
    if kind == 'BOOL':
        return bool(value)
    return address_bits(value) if kind == 'IP' and value is not None else value


def connect():
    database = sqlite3.connect(':memory:')
    database.execute('PRAGMA case_sensitive_like = ON')
    database.create_function('xor', 2, lambda a, b: None if None in (a, b) else a ^ b)
    database.create_function('printed', 2, printed)
    database.create_function('pair', 2, lambda a, b: None if None in (a, b) else repr((a or 0, b or 0)))
    database.create_aggregate('bit_or', 1, BitOr)
    database.create_aggregate('stddev', 1, Deviation)
    database.create_aggregate('percentile', 2, Percentile)
    return database


def load(rows):
    """The table `packets`, with each row's place in the input as `n`."""
    database = connect()
    database.execute(f'CREATE TABLE packets (n, {", ".join(COLUMNS)})')
    database.executemany(f'INSERT INTO packets VALUES (?{", ?" * len(COLUMNS)})', (
        [n] + [stored(kind, packet.fields.get(name)) for name, kind in COLUMNS.items()]
        for n, packet in enumerate(rows)))
    return database
