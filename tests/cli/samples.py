"""Seeded packets whose fields are known because they were chosen, and capture files of every kind that hold them."""
import argparse
import dataclasses
import ipaddress
import random
import struct
import sys

SECOND = 10**9
START = 1_700_000_000 * SECOND
NULL, ETHERNET, RAW, LOOP, SLL, IPV4, IPV6, SLL2 = 0, 1, 101, 108, 113, 228, 229, 276
LINKS = [ETHERNET, SLL, SLL2, RAW, 12, 14, IPV4, IPV6, NULL, LOOP]
FIELDS = ('ts len iface direction src_mac dst_mac ether_type vlan ip_version ip_len src_ip dst_ip proto ttl dscp '
          'fragment src_port dst_port tcp_flags icmp_type icmp_code').split()
MICRO, NANO, MODIFIED = 0xA1B2C3D4, 0xA1B23C4D, 0xA1B2CD34
SECTION, INTERFACE, OBSOLETE, SIMPLE, STATISTICS, ENHANCED = 0x0A0D0D0A, 1, 2, 3, 5, 6


@dataclasses.dataclass
class Packet:
    data: bytes
    fields: dict

    def but(self, **fields):
        return Packet(self.data, self.fields | fields)


def transport(rng, version):
    """The fields and the bytes, with ports at which no dissector finds a tunnel."""
    proto = rng.choice([6, 17, 1 if version == 4 else 58])
    payload = bytes(rng.randrange(60))
    ports = {'src_port': rng.randrange(61000, 61900), 'dst_port': rng.choice([9, 19, 37])}
    if proto == 6:
        flags = rng.randrange(0x1000)
        header = struct.pack('!HH8xH6x', *ports.values(), 0x5000 | flags)
        return ports | {'proto': 6, 'tcp_flags': flags}, header + payload
    if proto == 17:
        return ports | {'proto': 17}, struct.pack('!HHH2x', *ports.values(), 8 + len(payload)) + payload
    kind, code = 8 if version == 4 else 128, rng.randrange(4)
    return {'proto': proto, 'icmp_type': kind, 'icmp_code': code}, struct.pack('!BB6x', kind, code) + payload


def network(rng, version):
    fields, body = transport(rng, version)
    base = ipaddress.ip_address('198.18.0.0' if version == 4 else '2001:db8::')
    source, target = base + rng.randrange(1, 9), base + rng.randrange(9, 999)
    ttl, dscp, more = rng.randrange(1, 256), rng.randrange(64), version == 4 and rng.random() < 0.1
    if version == 4:
        header = struct.pack('!BBH2xHBB2x', 0x45, dscp << 2, 20 + len(body), more << 13, ttl, fields['proto'])
    else:
        header = struct.pack('!IHBB', 6 << 28 | dscp << 22, len(body), fields['proto'], ttl)
    data = header + source.packed + target.packed + body
    return fields | {'ip_version': version, 'ip_len': len(data), 'src_ip': str(source), 'dst_ip': str(target),
                     'ttl': ttl, 'dscp': dscp, 'fragment': more}, data


def link_header(rng, link, version):
    ether_type, family = (0x0800, 2) if version == 4 else (0x86DD, rng.choice([24, 28, 30]))
    source, target = b'\x02' + rng.randbytes(5), b'\x02' + rng.randbytes(5)
    fields = {'ether_type': ether_type, 'src_mac': source.hex(':')}
    if link == ETHERNET:
        vlan = rng.choice([None, rng.randrange(4096)])
        tag = b'' if vlan is None else struct.pack('!HH', 0x8100, vlan)
        return fields | {'dst_mac': target.hex(':'), 'vlan': vlan}, target + source + tag + ether_type.to_bytes(2)
    if link in (SLL, SLL2):
        kind, fields['direction'] = rng.choice([(0, 'in'), (4, 'out')])
        if link == SLL:
            return fields, struct.pack('!HHH8sH', kind, 1, 6, source, ether_type)
        return fields, struct.pack('!H2xIHBB8s', ether_type, 2, 1, kind, 6, source)
    return {}, {NULL: struct.pack(rng.choice('<>') + 'I', family), LOOP: struct.pack('!I', family)}.get(link, b'')


def packet(rng, ts, link=ETHERNET):
    version = {IPV4: 4, IPV6: 6}.get(link) or rng.choice([4, 6])
    inner, data = network(rng, version)
    outer, header = link_header(rng, link, version)
    return Packet(header + data, dict.fromkeys(FIELDS) | inner | outer | {'ts': ts, 'len': len(header + data)})


def packets(count, seconds=10, link=ETHERNET, start=START, seed=1):
    """In time order, at whole microseconds."""
    rng = random.Random(seed)
    return [packet(rng, start + 1000 * us, link) for us in sorted(rng.randrange(seconds * 10**6) for _ in range(count))]


def pcap_header(link=ETHERNET, order='<', magic=MICRO):
    return struct.pack(order + 'IHH8xII', magic, 2, 4, 262144, link)


def pcap_record(item, order='<', magic=MICRO):
    seconds, ns = divmod(item.fields['ts'], SECOND)
    header = struct.pack(order + '4I', seconds, ns if magic == NANO else ns // 1000, len(item.data), item.fields['len'])
    return header + bytes(8 if magic == MODIFIED else 0) + item.data


def pcap(items, link=ETHERNET, order='<', magic=MICRO):
    return pcap_header(link, order, magic) + b''.join(pcap_record(item, order, magic) for item in items)


def padded(data):
    return data + bytes(-len(data) % 4)


class Section:
    """Each method gives one pcapng block in the section's byte order."""

    def __init__(self, order='<'):
        self.order = order

    def pack(self, layout, *values):
        return struct.pack(self.order + layout, *values)

    def block(self, kind, body, options=()):
        body = padded(body) + b''.join(self.pack('HH', code, len(value)) + padded(value) for code, value in options)
        return self.pack('II', kind, len(body) + 12) + body + self.pack('I', len(body) + 12)

    def header(self):
        return self.block(SECTION, self.pack('IHHq', 0x1A2B3C4D, 1, 0, -1), [(4, b'samples'), (0, b'')])

    def interface(self, link=ETHERNET, name=None, resolution=6, offset=0):
        options = [(2, name)] if name else []
        options += [(9, bytes([resolution]))] if resolution != 6 else []
        options += [(14, self.pack('q', offset))] if offset else []
        return self.block(INTERFACE, self.pack('H2xI', link, 0), options)

    def packet(self, item, interface=0, ticks=None, kind=ENHANCED):
        if kind == SIMPLE:
            return self.block(kind, self.pack('I', item.fields['len']) + item.data)
        ticks = item.fields['ts'] // 1000 if ticks is None else ticks
        origin = self.pack('I', interface) if kind == ENHANCED else self.pack('HH', interface, 7)
        sizes = self.pack('4I', *divmod(ticks, 1 << 32), len(item.data), item.fields['len'])
        flags = [None, 'in', 'out'].index(item.fields['direction'])
        options = [(1, b'a comment'), (2, self.pack('I', 4 | flags)), (0, b'')] if flags else []
        return self.block(kind, origin + sizes + item.data, options)


def pcapng(items, link=ETHERNET, order='<'):
    section = Section(order)
    return section.header() + section.interface(link) + b''.join(map(section.packet, items))


if __name__ == '__main__':
    parser = argparse.ArgumentParser(description='Writes a capture to stdout.')
    parser.add_argument('count', type=int)
    parser.add_argument('--link', type=int, default=ETHERNET)
    arguments = parser.parse_args()
    sys.stdout.buffer.write(pcap(packets(arguments.count, link=arguments.link), arguments.link))
