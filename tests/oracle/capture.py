"""Just enough of pcap and pcapng: writing the random packets, and taking the frames out of real captures."""
import gzip
import struct

from . import packets

SECTION, INTERFACE, OLD_PACKET, SIMPLE_PACKET, ENHANCED_PACKET = 0x0A0D0D0A, 1, 2, 3, 6
BYTE_ORDER_MAGIC = 0x1A2B3C4D
NAME_OPTION, RESOLUTION_OPTION, FLAGS_OPTION = 2, 9, 2


def padded(data):
    return data + bytes(-len(data) % 4)


def block(kind, body):
    size = struct.pack('<I', len(body) + 12)
    return struct.pack('<I', kind) + size + body + size


def option(code, value):
    return struct.pack('<HH', code, len(value)) + padded(value)


def write(path, rows):
    blocks = [block(SECTION, struct.pack('<IHHq', BYTE_ORDER_MAGIC, 1, 0, -1))]
    for name, link in packets.INTERFACES:
        options = (option(NAME_OPTION, name.encode()) if name else b'') + option(RESOLUTION_OPTION, b'\x09')
        blocks.append(block(INTERFACE, struct.pack('<HxxI', link, 0) + options + option(0, b'')))
    for packet in rows:
        head = struct.pack('<5I', packet.interface, *divmod(packet.fields['ts'], 1 << 32), len(packet.data),
                           packet.fields['len'])
        cooked = packets.INTERFACES[packet.interface][1] in (packets.SLL, packets.SLL2)
        flags = 0 if cooked else [None, 'in', 'out'].index(packet.fields['direction'])
        options = option(FLAGS_OPTION, struct.pack('<I', flags)) + option(0, b'') if flags else b''
        blocks.append(block(ENHANCED_PACKET, head + padded(packet.data) + options))
    path.write_bytes(b''.join(blocks))


def read_pcap(data):
    order = '>' if data[0] == 0xA1 else '<'
    link = struct.unpack_from(order + 'I', data, 20)[0] & 0xFFFF
    at = 24
    while at < len(data):
        captured, length = struct.unpack_from(order + 'II', data, at + 8)
        yield link, length, data[at + 16:at + 16 + captured]
        at += 16 + captured


def read_pcapng(data):
    at = 0
    while at < len(data):
        if data[at:at + 4] == SECTION.to_bytes(4):
            order, interfaces = '>' if data[at + 8:at + 12] == BYTE_ORDER_MAGIC.to_bytes(4) else '<', []
        kind, size = struct.unpack_from(order + 'II', data, at)
        body = data[at + 8:at + size - 4]
        if kind == INTERFACE:
            interfaces.append(struct.unpack_from(order + 'HxxI', body))
        elif kind in (ENHANCED_PACKET, OLD_PACKET):
            layout = 'I8xII' if kind == ENHANCED_PACKET else 'H10xII'
            interface, captured, length = struct.unpack_from(order + layout, body)
            yield interfaces[interface][0], length, body[20:20 + captured]
        elif kind == SIMPLE_PACKET:
            (link, snapshot), length = interfaces[0], struct.unpack_from(order + 'I', body)[0]
            yield link, length, body[4:4 + min(length, snapshot or length)]
        at += size


def read(path):
    """The link type, original length and bytes of each packet in an undamaged capture."""
    data = path.read_bytes()
    if data[:2] == b'\x1f\x8b':
        data = gzip.decompress(data)
    return read_pcapng(data) if data[:4] == SECTION.to_bytes(4) else read_pcap(data)
