"""The checks of bad_input.bats: what lies before a cut or damage is answered, and the place is named."""
import bisect
import gzip
import itertools
import random
import struct
import zlib

from . import product, samples

COUNT = 'SELECT COUNT(*) AS n, SUM(len) AS total FROM packets'


def answers_for(data, items, *words, piped=False):
    """With words, it must also fail with a message that holds them."""
    source = ['-r', '-' if piped else product.file(data)]
    done = product.run('-o', 'json', *source, COUNT, status=1 if words else 0, input=data if piped else b'')
    wanted = {'n': len(items), 'total': sum(item.fields['len'] for item in items) if items else None}
    if items or done.stdout or not words:
        product.same(product.parse(done.stdout), [wanted], f'{len(data)} bytes')
    if words:
        product.one_message(done, *words)


def cut_everywhere(headers, records, items):
    data = b''.join(headers + records)
    ends = list(itertools.accumulate(map(len, headers + records)))
    near_an_end = {end + step for end in ends for step in (-4, -1, 0, 1, 4, 12, 16)}
    for size in sorted(near_an_end.union(range(4, len(data), 23)).intersection(range(4, len(data)))):
        whole = max(bisect.bisect_right(ends, size) - len(headers), 0)
        words = ['cut off', f'after packet {whole}, at byte {ends[len(headers) + whole - 1]}' if whole else 'first']
        answers_for(data[:size], items[:whole], *([] if size in ends else words), piped=size % 2)


def cut_pcap():
    items = samples.packets(5)
    cut_everywhere([samples.pcap_header()], [samples.pcap_record(item) for item in items], items)


def cut_pcapng():
    items, section = samples.packets(5), samples.Section('>')
    cut_everywhere([section.header(), section.interface()], [section.packet(item) for item in items], items)


def cut_gzip():
    items = samples.packets(4000)
    ends = list(itertools.accumulate((len(samples.pcap_record(item)) for item in items), initial=24))[1:]
    packed = gzip.compress(samples.pcap(items))
    for size in [2, 10, len(packed) - 8, len(packed) - 1] + random.Random(1).sample(range(2, len(packed)), 20):
        unpacked = len(zlib.decompressobj(31).decompress(packed[:size]))
        answers_for(packed[:size], items[:bisect.bisect_right(ends, unpacked)], 'cut off')


def damage():
    items, section = samples.packets(50), samples.Section()
    pcap, pcapng = samples.pcap(items), samples.pcapng(items)
    packed = gzip.compress(pcap)
    answers_for(pcap + struct.pack('<4I', 0, 0, 2**31, 60) + pcap, items, 'damaged', f'packet 50, at byte {len(pcap)}')
    answers_for(pcapng + section.packet(items[0], 9), items, 'damaged', f'packet 50, at byte {len(pcapng)}')
    answers_for(packed[:-8] + bytes(8), items, 'damaged', 'gzip')
    answers_for(packed + b'something else', items, 'damaged', 'gzip')
    answers_for(pcapng + section.interface(127) + section.packet(items[0], 1), items, 'link type 127', 'radiotap')


def windows_before_a_cut():
    items = samples.packets(200)
    query = 'SELECT COUNT(*) AS n FROM packets [TUMBLE 1s]'
    printed = product.rows(query, '-r', product.file(samples.pcap(items)[:-1]), status=1)
    seconds = itertools.groupby(item.fields['ts'] // samples.SECOND for item in items[:-1])
    product.same([row['n'] for row in printed], [len(list(group)) for _, group in seconds])
