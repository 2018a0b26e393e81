"""Windows with more keys than a thread's part of a capture merges, so that the main reader takes over."""
import struct

from . import product, samples, threads


def capture(keys, count):
    """Sources in turn, with 300,000 packets to a second."""
    ethernet = bytes.fromhex('020000000002 020000000001 0800')
    frames = [ethernet + struct.pack('>BxH4xBBxxII', 0x45, 20, 64, 253, 0x0a000000 + key, 1) for key in range(keys)]
    return product.file(samples.pcap_header() + b''.join(threads.record(place * 10 // 3, frames[place % keys])
                                                         for place in range(count)))


def counts(keys, count):
    inner = ('SELECT src_ip, dst_ip, proto, COUNT(*) AS n, SUM(len), MIN(ts) AS first, MAX(ts) AS last'
             ' FROM packets [TUMBLE 1s] GROUP BY ALL')
    query = f'SELECT COUNT(*) AS keys, SUM(n) AS packets, MIN(first), MAX(last) FROM ({inner})'
    rows, _ = threads.alike(query, '-r', capture(keys, count))
    assert threads.numbers(rows, 'keys', 'packets') == [(min(keys, 300_000), 300_000)] * (count // 300_000)


def keys_that_repeat():
    counts(90_000, 900_000)


def keys_that_do_not():
    counts(300_000, 1_200_000)
