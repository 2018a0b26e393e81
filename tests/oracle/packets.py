"""Random frames, each built from the field values that it must parse to. Nothing here parses a packet."""
import dataclasses
import ipaddress
import random
import struct

ETHERNET, BSD_LOOPBACK, RAW_IP, SLL, SLL2 = 1, 0, 101, 113, 276
ICMP, TCP, UDP, ICMPV6, SCTP = 1, 6, 17, 58, 132
FRAGMENT_HEADER, AUTHENTICATION_HEADER = 44, 51
IP_ETHER_TYPES = {4: 0x0800, 6: 0x86DD}
TCP_FLAG_BITS = {'fin': 1, 'syn': 2, 'rst': 4, 'psh': 8, 'ack': 16, 'urg': 32}
SECOND = 10**9
START = 1_700_000_000 * SECOND

# Few values, so that groups and filters bite; near twins and extremes, so that a key cut short shows.
ADDRESSES = {
    4: [ipaddress.ip_address(text) for text in (
        '10.0.0.1', '10.0.0.2', '10.0.1.1', '10.128.0.1', '192.0.2.1', '32.1.13.184', '0.0.0.0', '255.255.255.255')],
    6: [ipaddress.ip_address(text) for text in (
        '2001:db8::1', '2001:db8::2', '2001:db8::1:0:0:1', '2001:db8:0:1::1', '2001:db8::', 'a00:1::', 'fe80::1', '::',
        'ff02::ffff:ffff:ffff')],
}
MACS = [0x020000000001, 0x020000000002, 0x820000000001, 0, 0xFFFFFFFFFFFF]
PORTS = [0, 22, 53, 80, 443, 13568, 32768, 65535]
VLANS = [0, 1, 100, 4095]
TTLS = [0, 1, 64, 128, 255]
DSCPS = [0, 0, 10, 46, 63]
TCP_FLAGS = [0, 0x02, 0x12, 0x10, 0x18, 0x11, 0x04, 0x30, 0x1C2, 0xFFF]
ICMP_TYPES = [0, 3, 8, 128, 255]
ICMP_CODES = [0, 1, 255]
OTHER_PROTOCOLS = [2, 4, 41, 47, 50, 89, 255]
OTHER_ETHER_TYPES = [0x0806, 0x0806, 0x88CC, 0x8863, 0xFFFF]
PAYLOAD_SIZES = [0, 0, 1, 18, 100, 512, 1400]
INTERFACES = [('eth0', ETHERNET), ('Eth_1', ETHERNET), (None, ETHERNET), ('tun0', RAW_IP), ('lo0', BSD_LOOPBACK),
              ('any', SLL), ('any', SLL2)]
LONGEST_FRAME = 10_000
COUNT = 400


@dataclasses.dataclass
class Packet:
    data: bytes
    fields: dict  # by column; a missing one is NULL, or false
    interface: int = 0  # in INTERFACES


class Frame:
    """Bytes, and for each field how many of them it takes to know it."""

    def __init__(self, rng):
        self.rng = rng
        self.data = bytearray()
        self.facts = []
        self.ip_start = self.ip_end = None  # no end: the IP length is 0

    def chance(self, probability):
        return self.rng.random() < probability

    def put(self, layout, *values, **fields):
        self.data += struct.pack('>' + layout, *values)
        self.facts.append((len(self.data), fields))

    def fill(self, size):
        self.data += self.rng.randbytes(size)

    def cut(self, captured, length):
        readable = min(captured, self.ip_end or captured)
        known = {'len': length}
        for needed, fields in self.facts:
            if needed <= readable:
                known.update(fields)
        if 'ip_version' in known:
            known['ip_len'] = (self.ip_end or length) - self.ip_start
        return Packet(bytes(self.data[:captured]), known)


def add_transport(frame, proto):
    pick = frame.rng.choice
    if proto in (TCP, UDP, SCTP):
        source, destination = pick(PORTS), pick(PORTS)
        frame.put('HH', source, destination, src_port=source, dst_port=destination)
    if proto == TCP:
        flags, words = pick(TCP_FLAGS), pick([5] * 8 + [8, 15, 4, 0])
        known = {name: bool(flags & bit) for name, bit in TCP_FLAG_BITS.items()} | {'tcp_flags': flags}
        frame.fill(8)
        frame.put('H', words << 12 | flags, **(known if words >= 5 else {}))
        frame.fill(max(words, 5) * 4 - 14)
    elif proto in (ICMP, ICMPV6):
        kind, code = pick(ICMP_TYPES), pick(ICMP_CODES)
        frame.put('BB', kind, code, icmp_type=kind, icmp_code=code)
        frame.fill(6)
    else:
        frame.fill(4 if proto == UDP else 8)


def add_ip_payload(frame, proto, readable):
    if readable:
        add_transport(frame, proto)
    else:
        frame.fill(24)
    frame.fill(frame.rng.choice([3600, 8900] if frame.chance(0.02) else PAYLOAD_SIZES))


def set_ip_length(frame, offset, uncounted, least):
    """Mostly the true length; else 0, as from offload, or one that ends early or late."""
    true = len(frame.data) - frame.ip_start
    length = frame.rng.choice([true] * 20 + [0, true + 100, 65535, frame.rng.randint(least, min(true, least + 24))])
    if length:
        frame.ip_end = frame.ip_start + length
        struct.pack_into('>H', frame.data, frame.ip_start + offset, length - uncounted)


def choose_ip_fields(rng, version):
    return {'ip_version': version, 'src_ip': rng.choice(ADDRESSES[version]), 'dst_ip': rng.choice(ADDRESSES[version]),
            'ttl': rng.choice(TTLS), 'dscp': rng.choice(DSCPS)}


def choose_protocol(rng, icmp):
    return rng.choice([TCP] * 5 + [UDP] * 4 + [icmp, icmp, SCTP, rng.choice(OTHER_PROTOCOLS)])


def add_ipv4(frame):
    pick = frame.rng.choice
    fields, proto = choose_ip_fields(frame.rng, 4), choose_protocol(frame.rng, ICMP)
    words, fragment = pick([5] * 10 + [6, 15]), pick([0] * 6 + [0x4000] * 6 + [0x8000, 0x2000, 0x2001, 0x1000])
    frame.ip_start = len(frame.data)
    frame.put('BBHHHBBH4s4s', 0x40 | words, fields['dscp'] << 2 | pick([0, 3]), 0, 7, fragment, fields['ttl'], proto,
              0, fields['src_ip'].packed, fields['dst_ip'].packed, proto=proto, fragment=bool(fragment & 0x3FFF),
              **fields)
    frame.fill(words * 4 - 20)
    add_ip_payload(frame, proto, readable=not fragment & 0x1FFF)
    set_ip_length(frame, 2, uncounted=0, least=words * 4)


def add_broken_ipv4(frame):
    first, length = frame.rng.choice([(0x44, 40), (0x40, 40), (0x45, 19), (0x46, 20), (0x55, 40), (0x05, 40)])
    frame.put('BBHIBB', first, 0, length, 0, 64, UDP)
    frame.fill(50)


def add_extensions(frame, chain, proto):
    """Returns whether a transport header can be found after them."""
    for passed, (kind, following) in enumerate(zip(chain, chain[1:] + [proto])):
        last = passed == len(chain) - 1
        known = {'proto': proto} if last else {}
        if passed == 16:
            frame.put('BB6x', following, 0)
            return False
        if kind == FRAGMENT_HEADER:
            place = frame.rng.choice([0, 1, 8, 0x8001] if last else [0, 1])
            frame.put('BxHI', following, place, 7, **known, **({'fragment': True} if place else {}))
            if place > 1:
                return False
        else:
            extra = frame.rng.choice([0, 0, 1, 4])
            frame.put('BB6x', following, extra, **known)
            frame.fill(extra * (4 if kind == AUTHENTICATION_HEADER else 8))
    return True


def add_ipv6(frame):
    pick = frame.rng.choice
    fields, proto = choose_ip_fields(frame.rng, 6), choose_protocol(frame.rng, ICMPV6)
    chain = frame.rng.choices([0, 43, FRAGMENT_HEADER, AUTHENTICATION_HEADER, 60],
                              k=pick([0] * 12 + [1, 1, 1, 2, 3, 16, 17]))
    frame.ip_start = len(frame.data)
    frame.put('IHBB16s16s', 6 << 28 | fields['dscp'] << 22 | pick([0, 0x3FFFFF]), 0, (chain + [proto])[0],
              fields['ttl'], fields['src_ip'].packed, fields['dst_ip'].packed, **fields,
              **({} if chain else {'proto': proto}))
    add_ip_payload(frame, proto, readable=add_extensions(frame, chain, proto))
    set_ip_length(frame, 4, uncounted=40, least=41)


def add_ip(frame, version):
    if version == 6:
        add_ipv6(frame)
    elif frame.chance(0.04):
        add_broken_ipv4(frame)
    else:
        add_ipv4(frame)


def add_mpls(frame, version):
    labels = frame.rng.choice([1, 1, 2, 3, 16])
    for label in range(labels):
        frame.put('I', (1000 + label) << 12 | (label == labels - 1) << 8 | 64)
    add_ip(frame, version)


def add_pppoe(frame, version):
    if frame.chance(0.1):
        frame.put('BBHHH', 0x11, 0, 1, 1500, 0xC021)  # link control
        frame.fill(40)
    else:
        frame.put('BBHHH', 0x11, 0, 1, 1500, 0x21 if version == 4 else 0x57)
        add_ip(frame, version)


def add_other(frame, _):
    frame.fill(frame.rng.choice([0, 28, 46]))


def choose_network(rng):
    """An EtherType, and a function that adds what follows it."""
    version = rng.choice([4, 4, 6])
    ether_type, add = rng.choice([(IP_ETHER_TYPES[version], add_ip)] * 14 + [
        (rng.choice([0x8847, 0x8848]), add_mpls), (0x8864, add_pppoe), (rng.choice(OTHER_ETHER_TYPES), add_other)])
    return ether_type, lambda frame: add(frame, version)


def add_ethernet(frame):
    pick = frame.rng.choice
    ether_type, add_network = choose_network(frame.rng)
    tags = [pick([0x8100, 0x8100, 0x88A8, 0x9100]) for _ in range(pick([0] * 14 + [1, 1, 1, 2, 2, 8]))]
    llc = len(tags) < 8 and frame.chance(0.07)
    types = tags + [1500 if llc else ether_type]
    source, destination = pick(MACS), pick(MACS)
    frame.put('6s6sH', destination.to_bytes(6), source.to_bytes(6), types[0], src_mac=source, dst_mac=destination)
    for passed, following in enumerate(types[1:]):
        vlan = pick(VLANS)
        frame.put('HH', pick([0, 0xF000]) | vlan, following, **({} if passed else {'vlan': vlan}))
    if llc and frame.chance(0.4):
        frame.put('8s', pick([b'\x42\x42\x03', b'\xaa\xaa\x03\x00\x00\x0c\x20\x00']))  # spanning tree, CDP
        frame.fill(40)
        return
    if llc:
        frame.put('6sH', b'\xaa\xaa\x03', ether_type)
    frame.put('', ether_type=ether_type)
    add_network(frame)


def add_cooked(frame, link):
    ether_type, add_network = choose_network(frame.rng)
    kind, source, device = frame.rng.choice([0, 1, 3, 4, 4]), frame.rng.choice(MACS), frame.rng.choice([1, 1, 65534])
    known = {'direction': 'out' if kind == 4 else 'in', 'ether_type': ether_type}
    size = 0
    if device == 1:
        known['src_mac'], size = source, 6
    if link == SLL:
        frame.put('HHH8sH', kind, device, size, source.to_bytes(6), ether_type, **known)
    else:
        frame.put('HxxIHBB8s', ether_type, 2, device, kind, size, source.to_bytes(6), **known)
    add_network(frame)


def build_frame(rng, link):
    frame, version = Frame(rng), rng.choice([4, 6])
    if link == ETHERNET:
        add_ethernet(frame)
        frame.fill(rng.choice([0, 0, 0, 0, 4, max(0, 60 - len(frame.data))]))  # a trailer, or padding
    elif link in (SLL, SLL2):
        add_cooked(frame, link)
    else:
        if link == BSD_LOOPBACK:
            family = 2 if version == 4 else rng.choice([24, 28, 30])
            frame.put('4s', family.to_bytes(4, rng.choice(['big', 'little'])))
        add_ip(frame, version)
    return frame


def choose_size(frame, least):
    """Mostly the whole frame; else a cut, often right at the edge of a field."""
    whole = len(frame.data)
    if frame.chance(0.85):
        return whole
    edge = frame.rng.choice(frame.facts)[0]
    return max(least, min(whole, frame.rng.choice([edge, edge - 1, frame.rng.randrange(90)])))


def for_wire(seed):
    """Whole Ethernet frames, as a hook sees them."""
    rng = random.Random(f'wire {seed}')
    packets = []
    for _ in range(COUNT):
        frame = build_frame(rng, ETHERNET)
        size = choose_size(frame, least=14)
        packets += [frame.cut(size, size)] * rng.choice([1, 1, 1, 2, 3])
    return packets[:COUNT]


def choose_times(rng):
    """Distinct times over some seconds: mostly in order, some on a window's edge, some after a long silence."""
    step = rng.choice([SECOND // 100, SECOND // 10])
    times, now = {}, START + rng.randrange(3 * SECOND)
    while len(times) < COUNT:
        now += 200 * SECOND if rng.random() < 0.002 else rng.randrange(step)
        edge = now - now % rng.choice([SECOND // 10, SECOND])
        times[rng.choice([now] * 12 + [edge, edge - 1, now - rng.randrange(5 * SECOND)])] = None
    return list(times)


def for_file(seed):
    """Frames of every link type, with what a capture adds: times, interfaces, directions and cut snapshots."""
    rng = random.Random(f'file {seed}')
    packets = []
    for time in choose_times(rng):
        interface = rng.choice([0] * 8 + [1, 1] + list(range(len(INTERFACES))))
        name, link = INTERFACES[interface]
        frame = build_frame(rng, link)
        size = choose_size(frame, least=1)
        packet = frame.cut(size, rng.choice([size, len(frame.data)]))
        packet.interface = interface
        packet.fields.update(ts=time, iface=name)
        if link not in (SLL, SLL2):
            packet.fields['direction'] = rng.choice(['in', 'in', 'out', None])
        packets.append(packet)
    return packets
