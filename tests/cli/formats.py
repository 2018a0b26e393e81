"""The checks of formats.bats: each format is read back by a parser that knows nothing of pktql."""
import csv
import datetime
import io
import json
import os
import re
import unicodedata

from . import product, samples

AWKWARD = [b'plain', b'a,b', b'say "hi"', b'two\nlines', b'back\\slash', 'größe 漢字'.encode(), b' padded ', b'a;b']
FORMULAS = [b'=1+1', b'+1', b'-1', b'@SUM(A1)', b'\t=1', b'  =1']
HARMFUL = [b'\x1b]0;title\x07', b'a\rb', b'\xff\xfe', b'\xc2\x9b2J', b'\xed\xa0\x80', 'a\u202eb'.encode(), b'\x7f']
IN_UTF8 = os.environ | {'LC_ALL': 'C.UTF-8', 'TZ': 'EST5'}


def printed(form, query, data):
    return product.run('-o', form, '-r', product.file(data), query, env=IN_UTF8).stdout.decode()


def records(query, data):
    return list(csv.reader(io.StringIO(printed('csv', query, data), newline=''), strict=True))


def with_interfaces(names):
    section, item = samples.Section(), samples.packets(1)[0]
    return section.header() + b''.join(section.interface(name=name) + section.packet(item, index)
                                       for index, name in enumerate(names))


def csv_holds_every_type():
    items = samples.packets(300)
    header, *body = records(product.select(samples.FIELDS), samples.pcap(items))
    assert header == samples.FIELDS
    wanted = [['' if value is None else str(value).lower() for value in item.fields.values()] for item in items]
    product.same([[str(product.nanoseconds(ts)), *rest] for ts, *rest in body], wanted)


def json_values_have_their_types():
    item = next(item for item in samples.packets(20) if item.fields['proto'] == 6 and item.fields['ip_version'] == 4)
    query = "SELECT len, len / 7.0 AS f, len > 0 AS b, icmp_type, '7' AS t, src_ip/24 AS net FROM packets"
    row, size = json.loads(printed('json', query, samples.pcap([item]))), item.fields['len']
    wanted = {'len': size, 'f': size / 7, 'b': True, 'icmp_type': None, 't': '7', 'net': '198.18.0.0/24'}
    assert row == wanted and row['b'] is True and type(row['len']) is int, row


def awkward_text_comes_back():
    data, wanted = with_interfaces(AWKWARD), [name.decode() for name in AWKWARD]
    product.same([name for name, _ in records('SELECT iface, len FROM packets', data)[1:]], wanted, 'csv')
    lines = printed('json', 'SELECT iface FROM packets', data).splitlines()
    product.same([json.loads(line)['iface'] for line in lines], wanted, 'json')


def formulas_are_neutralised():
    header, *body = records('SELECT iface, -len FROM packets', with_interfaces(FORMULAS))
    assert header == ['iface', "'-len"], header
    product.same([name for name, _ in body], ["'" + name.decode() for name in FORMULAS])
    assert all(int(number) < 0 for _, number in body)


def nothing_harmful_is_printed():
    for form, lines in (('csv', len(HARMFUL) + 1), ('json', len(HARMFUL)), ('table', len(HARMFUL) + 1)):
        text = printed(form, "SELECT iface, '\x1b[31m' FROM packets", with_interfaces(HARMFUL))
        assert [c for c in text if unicodedata.category(c) in ('Cc', 'Cf')] == ['\n'] * lines, text


def width(text):
    return sum(2 if unicodedata.east_asian_width(c) == 'W' else 1 for c in text)


def table_is_aligned_and_whole():
    names = [b'lo', '漢字'.encode(), 'é'.encode(), b'x' * 255]
    lines = printed('table', 'SELECT iface, ttl FROM packets', with_interfaces(names)).splitlines()
    assert len({width(line) for line in lines}) == 1, lines
    product.same([line.split()[0] for line in lines[1:]], [name.decode() for name in names])


def table_has_names_units_and_local_time():
    items = samples.packets(5000)
    query = 'SELECT ts, proto, len, ether_type, dst_port FROM packets'
    header, *body = [re.split(' {2,}', line) for line in printed('table', query, samples.pcap(items)).splitlines()]
    zone = datetime.timezone(datetime.timedelta(hours=-5))
    epoch = datetime.datetime.fromtimestamp(0, zone)
    names = {1: 'icmp', 6: 'tcp', 17: 'udp', 58: 'icmpv6'}
    assert header == ['ts', 'proto', 'len', 'ether_type', 'dst_port'], header
    product.same(body, [[f'{epoch + datetime.timedelta(microseconds=row["ts"] // 1000):%F %T.%f}', names[row['proto']],
                         f'{row["len"]} B', f'0x{row["ether_type"]:04x}', str(row['dst_port'] or 'NULL')]
                        for row in (item.fields for item in items)])


def table_labels_windows():
    item = samples.packets(1)[0]
    data = samples.pcap([item.but(ts=seconds * samples.SECOND) for seconds in (86400, 86401, 86430)])
    lines = printed('table', 'SELECT COUNT(*) AS n FROM packets [TUMBLE 10s]', data).splitlines()
    product.same([line.split() for line in lines], [['1970-01-01', 'EST'], ['window_start', 'window_end', 'n'],
                                                    ['19:00:00', '19:00:10', '2'], ['19:00:30', '19:00:40', '1']])
