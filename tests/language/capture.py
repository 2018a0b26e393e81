"""Turns packets.txt into a pcapng file."""
import decimal
import ipaddress
import pathlib
import struct

from ..oracle.capture import (BYTE_ORDER_MAGIC, ENHANCED_PACKET, FLAGS_OPTION, INTERFACE, NAME_OPTION, SECTION, block,
                              option, padded)

START = 1_704_067_200
DEFAULTS = {'iface': '', 'direction': '', 'src_mac': '02:00:00:00:00:01', 'dst_mac': '02:00:00:00:00:02', 'dscp': '0',
            'fragment_offset': '0'}


def described():
    """Each packet's fields, by its letter."""
    lines = pathlib.Path(__file__).with_name('packets.txt').read_text().splitlines()
    rows = [line.split() for line in lines if line and not line.startswith('#')]
    return {letter: DEFAULTS | dict(field.split('=') for field in fields) for letter, *fields in rows}


def transport(packet):
    if 'icmp' in packet:
        return bytes(map(int, packet['icmp'].split(',')))
    ports = b''.join(struct.pack('>H', int(port)) for end in ('from', 'to') for port in packet[end].split(',')[1:])
    return ports + (struct.pack('>8xH', 5 << 12 | int(packet['flags'], 0)) if 'flags' in packet else b'')


def network(packet, size):
    """The EtherType, and the headers of an IP packet of `size` bytes."""
    if 'ether_type' in packet:
        return struct.pack('>H', int(packet['ether_type'], 0))
    source, destination = (ipaddress.ip_address(packet[end].split(',')[0]) for end in ('from', 'to'))
    dscp, ttl, proto, offset = (int(packet[name]) for name in ('dscp', 'ttl', 'proto', 'fragment_offset'))
    if source.version == 4:
        fixed = struct.pack('>HBBH2xHBB2x', 0x0800, 0x45, dscp << 2, size, offset // 8, ttl, proto)
    else:
        fixed = struct.pack('>HIHBB', 0x86DD, 6 << 28 | dscp << 22, size - 40, proto, ttl)
    return fixed + source.packed + destination.packed + transport(packet)


def frame(packet):
    length = int(packet['len'])
    link = bytes.fromhex((packet['dst_mac'] + packet['src_mac']).replace(':', ''))
    if 'vlan' in packet:
        link += struct.pack('>HH', 0x8100, int(packet['vlan']))
    return (link + network(packet, length - len(link) - 2)).ljust(length, b'\0')


def write(path, packets):
    names = sorted({packet['iface'] for packet in packets})
    blocks = [block(SECTION, struct.pack('<IHHq', BYTE_ORDER_MAGIC, 1, 0, -1))]
    for name in names:
        options = option(NAME_OPTION, name.encode()) if name else b''
        blocks.append(block(INTERFACE, struct.pack('<HxxI', 1, 0) + options + option(0, b'')))
    for packet in packets:
        data, microseconds = frame(packet), int((START + decimal.Decimal(packet['at'])) * 10**6)
        head = struct.pack('<5I', names.index(packet['iface']), *divmod(microseconds, 1 << 32), len(data), len(data))
        flags = option(FLAGS_OPTION, struct.pack('<I', ['', 'in', 'out'].index(packet['direction'])))
        blocks.append(block(ENHANCED_PACKET, head + padded(data) + flags + option(0, b'')))
    path.write_bytes(b''.join(blocks))
