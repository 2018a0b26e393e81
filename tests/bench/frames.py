"""The shapes of frame that a packet's cost is measured on."""
import dataclasses
import struct

ICMP, TCP, UDP, DESTINATION_OPTIONS = 1, 6, 17, 60
IPV4, IPV6, MPLS = 0x0800, 0x86DD, 0x8847
ACK, PSH = 0x10, 0x08
MIX_SIZE = 86  # a test run has one size of frame, and a bare ACK with timestamps and two SACK blocks has this one


@dataclasses.dataclass
class Frame:
    data: bytes
    flow_offset: int  # of the 8 bytes that the driver changes


@dataclasses.dataclass
class Shape:
    title: str
    frames: list  # each flow has one of them
    hook: str = 'xdp'
    stripped_vlan: int = 0
    segment_size: int = 0
    segments: int = 1
    repeated_bytes: int = 0  # on the wire, beyond the buffer's

    @property
    def wire_bytes(self):
        return len(self.frames[0].data) + self.repeated_bytes

    @property
    def argument(self):
        """For cost.c."""
        return ','.join([f'{self.stripped_vlan}:{self.segment_size}:{self.segments}',
                         *(f'{frame.flow_offset}:{frame.data.hex()}' for frame in self.frames)])


def udp(size):
    return UDP, struct.pack('>HHHH', 1024, 9, size, 0).ljust(size, b'\0')


def tcp(size, header=20, flags=ACK):
    """A segment from the middle of a connection."""
    return TCP, struct.pack('>HH8xBB', 1024, 443, header << 2, flags).ljust(size, b'\0')


def bare_ack(size):
    return tcp(size, header=size)


def echo(size):
    return ICMP, b'\x08'.ljust(size, b'\0')


def link(ether_type, tags):
    return bytes.fromhex('020000000002 020000000001') + b''.join(
        struct.pack('>HH', tag, 10) for tag in tags) + struct.pack('>H', ether_type)


def ipv4(size, transport, tags=(), labels=0, options=0, fragment=0):
    before = link(MPLS if labels else IPV4, tags) + b''.join(
        struct.pack('>I', 1000 << 12 | (label == labels - 1) << 8 | 64) for label in range(labels))
    proto, payload = transport(size - len(before) - 20 - options)
    header = struct.pack('>BxHxxHBB10x', 0x45 + options // 4, size - len(before), fragment, 64, proto)
    return Frame(before + header + b'\x01' * options + payload, len(before) + 12)


def ipv6(size, transport, extension=False):
    before, prefix = link(IPV6, ()), bytes.fromhex('20010db8')
    proto, payload = transport(size - len(before) - 40 - 8 * extension)
    if extension:
        proto, payload = DESTINATION_OPTIONS, struct.pack('>BBBB4x', proto, 0, 1, 4) + payload
    header = struct.pack('>IHBB16s15sB', 6 << 28, len(payload), proto, 64, prefix, prefix, 2)
    return Frame(before + header + payload, len(before) + 16)


ONE_TAG, TWO_TAGS = [0x8100], [0x88A8, 0x8100]
COMMON = {
    'udp': Shape('UDP', [ipv4(64, udp)]),
    'tcp': Shape('TCP', [ipv4(64, tcp)]),
    'vlan': Shape('one VLAN tag', [ipv4(68, udp, ONE_TAG)]),
    'qinq': Shape('two VLAN tags', [ipv4(72, udp, TWO_TAGS)]),
    'ipv6': Shape('IPv6', [ipv6(84, udp)]),
    'ack': Shape('a bare ACK', [ipv4(66, bare_ack)]),
    'icmp': Shape('ICMP', [ipv4(64, echo)]),
    'mix': Shape('a random mix of six', [ipv4(MIX_SIZE, udp), ipv4(MIX_SIZE, udp, ONE_TAG), ipv6(MIX_SIZE, udp),
                                         ipv4(MIX_SIZE, udp, TWO_TAGS), ipv4(MIX_SIZE, bare_ack),
                                         ipv4(MIX_SIZE, echo)]),
}
AT_TC = {
    'tc': Shape('UDP at tc', [ipv4(64, udp)], hook='tc'),
    'stripped': Shape('an offloaded VLAN tag at tc', [ipv4(64, udp)], hook='tc', stripped_vlan=10, repeated_bytes=4),
}
OTHER = {
    'options': Shape('IP options', [ipv4(64, udp, options=4)]),
    'fragment': Shape('a fragment', [ipv4(64, udp, fragment=0x2000)]),
    'mpls': Shape('two MPLS labels', [ipv4(72, udp, labels=2)]),
    'extension': Shape('an IPv6 extension header', [ipv6(92, udp, extension=True)]),
    # Its last segment is shorter and has PSH, so it is counted apart from the others.
    'super': Shape('a super-packet at tc', [ipv4(54 + 3000, lambda size: tcp(size, flags=ACK | PSH))], hook='tc',
                   segment_size=1448, segments=3, repeated_bytes=2 * 54),
}
SHAPES = COMMON | AT_TC | OTHER
