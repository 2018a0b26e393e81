"""The checks of sliding.bats. Their inputs come from fixed seeds, and their right answers are worked out here."""
import collections
import random

from . import product, shortcuts


def changing_packets(rng, seconds):
    """The ports in use mostly stay the same, but now and then drift, are replaced, or fall silent."""
    packets, first, count = [], 1, 200
    for second in range(seconds):
        first += rng.choice([0] * 6 + [5, 40, 1000])
        count = rng.choice([count] * 8 + [3, 200])
        share = 1 if second in (0, seconds - 1) else rng.choice([1, 1, 1, 0.9, 0.9, 0.8, 0.3, 0])
        packets += [{'us': second * 10**6, 'len': rng.randrange(60, 1500), 'ttl': rng.randrange(256), 'port': port}
                    for port in rng.sample(range(first, first + count), round(count * share))]
    return packets


def changing_groups():
    seconds = 90
    for seed, (length, slide) in enumerate([(2, 1), (5, 1), (12, 1), (5, 2)]):
        packets = changing_packets(random.Random(seed), seconds)
        groups = collections.defaultdict(list)
        for packet in packets:
            start = shortcuts.FIRST + packet['us'] // 10**6
            for end in range(start + 1, min(start + length, shortcuts.FIRST + seconds + slide - 1) + 1):
                if end % slide == 0:
                    groups[end, packet['port']].append(packet)
        wanted = [(port, len(rows), sum(row['len'] for row in rows), min(row['ttl'] for row in rows),
                   max(row['len'] for row in rows)) for (_, port), rows in sorted(groups.items())]
        query = (f'SELECT dst_port, COUNT(*), SUM(len), MIN(ttl), MAX(len) FROM packets '
                 f'[RANGE {length}s SLIDE {slide}s] GROUP BY dst_port ORDER BY dst_port')
        product.same(shortcuts.tuples(query, *shortcuts.udp_capture(packets)), wanted, query)
