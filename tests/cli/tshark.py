"""The columns that truth files lack, from tshark's dissection."""
import subprocess

COLUMNS = 'ts iface src_mac dst_mac ether_type ip_len dscp fragment icmp_code'.split()
FIELDS = ('frame.protocols frame.section_number frame.time_epoch frame.interface_name eth.src eth.dst eth.type '
          'sll.src.eth sll.etype vlan.etype ieee8021ah.etype llc.type ip.len ip.dsfield.dscp ip.flags.mf '
          'ip.frag_offset ipv6.plen ipv6.opt.jumbo ipv6.tclass.dscp ipv6.fraghdr.offset ipv6.fraghdr.more '
          'icmp.code icmpv6.code').split()
SETTINGS = ['ip.defragment:FALSE', 'ipv6.defragment:FALSE', 'tcp.desegment_tcp_streams:FALSE']
TYPE_FIELDS = {'eth': 'eth.type', 'sll': 'sll.etype', 'vlan': 'vlan.etype', 'ieee8021ad': 'ieee8021ah.etype',
               'llc': 'llc.type'}


class Frame:
    def __init__(self, line):
        self.values = {name: text.split(',') if text else [] for name, text in zip(FIELDS, line.split('\t'))}
        self.layers = [layer for layer in (self.first('frame.protocols') or '').split(':') if layer != 'ethertype']

    def first(self, name):
        return next(iter(self.values[name]), None)

    def number(self, name):
        """tshark 4.0 prints a flag as 0 or 1, and later versions as a word."""
        text = self.first(name)
        return text and int({'False': '0', 'True': '1'}.get(text, text), 0)

    def ts(self):
        return self.first('frame.time_epoch') and int(self.first('frame.time_epoch').replace('.', ''))

    def iface(self):
        name = self.first('frame.interface_name')
        return None if name == 'unknown' else name

    def macs(self):
        if self.layers[0] == 'eth':
            return self.first('eth.src'), self.first('eth.dst')
        return self.first('sll.src.eth'), None

    def ether_type(self):
        """The last one before a layer that is neither the link's nor a tag."""
        found, left = None, {name: iter(self.values[name]) for name in TYPE_FIELDS.values()}
        for layer in self.layers:
            if layer not in TYPE_FIELDS:
                break
            found = next(left[TYPE_FIELDS[layer]], None)
        return found and int(found, 0)

    def ipv4(self):
        return self.number('ip.len'), self.number('ip.dsfield.dscp'), bool(
            self.number('ip.flags.mf') or self.number('ip.frag_offset'))

    def ipv6(self):
        after = self.layers[self.layers.index('ipv6') + 1:]
        outermost = next((layer for layer in after if layer == 'ipv6.fraghdr' or not layer.startswith('ipv6.')), None)
        fragment = outermost == 'ipv6.fraghdr' and (self.number('ipv6.fraghdr.offset')
                                                    or self.number('ipv6.fraghdr.more'))
        length = self.number('ipv6.plen') or self.number('ipv6.opt.jumbo') or 0
        return 40 + length, self.number('ipv6.tclass.dscp'), bool(fragment)

    def row(self, truth):
        """Tunnels and ICMP errors hold more headers; the truth tells which kind is the outermost."""
        network = (None, None, False)
        if truth['src_ip']:
            network = self.ipv6() if ':' in truth['src_ip'] else self.ipv4()
        code = None
        if truth['icmp_type'] is not None:
            code = self.number('icmp.code' if truth['proto'] == 1 else 'icmpv6.code')
        row = dict(zip(COLUMNS, (self.ts(), self.iface(), *self.macs(), self.ether_type(), *network, code)))
        if (self.number('frame.section_number') or 1) > 1:
            del row['iface']  # tshark 4.0 gives every section the names of the first
        return row


def rows(path, truth):
    command = ['tshark', '-n', '-r', path, '-Y', 'frame.encap_type', '-T', 'fields']  # a custom block has none
    command += [word for name in FIELDS for word in ('-e', name)] + [word for text in SETTINGS for word in ('-o', text)]
    frames = map(Frame, subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines())
    return [frame.row(row) for frame, row in zip(frames, truth, strict=True)]
