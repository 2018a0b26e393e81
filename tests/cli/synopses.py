"""The checks of synopses.bats: each kind is as accurate as the manual says, and its errors hold.

`python3 -m tests.cli.synopses` prints the figures, from 100 seeds.
"""
import bisect
import collections
import contextlib
import json
import pathlib
import random
import re
import tempfile

from . import product, samples
from .sampling import SANITIZED, Burst, Score, address, answers, capture, grouped, zipf

TOP_TEN = 'SELECT src_ip, COUNT(*) AS n FROM s GROUP BY 1 ORDER BY n DESC LIMIT 10'
FRACTIONS = [0, 0.001, *(step / 100 for step in range(1, 100)), 0.999, 1]
PERCENTILES = 'SELECT ' + ', '.join(f'PERCENTILE(len, {p}) AS p{i}' for i, p in enumerate(FRACTIONS)) + ' FROM s'


def ask(synopsis, query, path, *arguments, seed=1):
    return answers(f'CREATE SYNOPSIS s ON packets {synopsis}; {query}', '-r', path, *arguments, seed=seed)


def covered(row, wanted, column='n'):
    assert row['quality'] in ('exact', 'estimated'), row
    if row['error'] is None:
        return not row[column]
    return abs(row[column] - wanted) <= row['error'] * abs(row[column]) + 1e-9


def top_ten(seeds=1 if SANITIZED else 10):
    sources = zipf(random.Random(1), 100_000, 200_000 if SANITIZED else 1_000_000)
    path, counts = capture([Burst(sources, [60] * len(sources))]), collections.Counter(sources)
    top, truth = counts.most_common(10), {address(source): count for source, count in counts.most_common(1000)}
    for kind, enough, tolerance in [('COUNTING', 9, 0.05), ('CONCISE', 8, 0.4)]:
        good, held, worst = 0, 0, 0
        for seed in range(seeds):
            rows = ask(f'(src_ip) USING {kind}(4000)', TOP_TEN, path, seed=seed)[None]
            found = {row['src_ip']: row['n'] for row in rows}
            misses = sorted(abs(found.get(address(source), 0) / count - 1) for source, count in top)
            good += misses[enough - 1] <= tolerance
            worst = max(worst, misses[enough - 1])
            held += sum(covered(row, truth[row['src_ip']]) for row in rows)
            assert all(row['error'] < 2 * tolerance for row in rows), rows
        print(f'{kind}(4000): {good} of {seeds} seeds have {enough} of the top ten within {tolerance:.0%}',
              f'(at worst {worst:.1%}); {held} of {10 * seeds} rows covered')
        assert good >= 0.95 * seeds and held >= 0.94 * 10 * seeds


def small_trials():
    rng = random.Random(2)
    bursts = [Burst(zipf(rng, 500, 1000), rng.choices([60, 576, 1514], k=1000)) for _ in range(10)]
    return bursts * (2 if SANITIZED else 20)


def sampled_kinds():
    """With far too few entries, so that every window is an estimate."""
    bursts = small_trials()
    path = capture(bursts)
    for synopsis, query, key, unbiased in [
        ('(src_ip) USING COUNTING(50)', TOP_TEN, 'src_ip', []),
        ('(src_ip) USING CONCISE(50)', TOP_TEN, 'src_ip', []),
        ('(src_ip) WEIGHT len USING COUNTING(50)', TOP_TEN.replace('COUNT(*) AS n', 'SUM(len) AS bytes')
         .replace('BY n', 'BY bytes'), 'src_ip', []),
        ('(src_ip, len) USING COUNTING(100)', TOP_TEN, 'src_ip', []),
        ('(src_ip, len) USING CONCISE(100)', 'SELECT COUNT(*) AS n, SUM(len) AS bytes FROM s', None, ['n', 'bytes']),
    ]:
        found, result = ask(f'[TUMBLE 1s] {synopsis}', query, path), Score(synopsis)
        for second, burst in enumerate(bursts):
            assert found[second], (synopsis, second)
            result.trial(found[second], burst.by_source if key else burst.total, key)
        result.holds(unbiased)


def spread_lengths(count):
    """Orders and shapes that a histogram built on the fly finds hard."""
    rng = random.Random(3)
    even = rng.choices(range(60, 60_000), k=count)
    return {'even': even, 'rising': sorted(even), 'falling': sorted(even, reverse=True),
            'heavy-tailed': [min(int(60 * rng.paretovariate(0.8)), 250_000) for _ in range(count)],
            'two peaks': [rng.choice([60, 60, 1514, length]) for length in even]}


def rank_miss(ordered, value, fraction):
    low, high = (find(ordered, value) / len(ordered) for find in (bisect.bisect_left, bisect.bisect_right))
    return max(low - fraction, fraction - high, 0)


def worst_percentile(row, lengths):
    ordered = sorted(lengths)
    return max(rank_miss(ordered, row[f'p{place}'], fraction) for place, fraction in enumerate(FRACTIONS))


def histogram(count=10_000 if SANITIZED else 50_000):
    shapes = spread_lengths(count)
    path, synopsis = capture(Burst([0] * count, lengths) for lengths in shapes.values()), '(len) USING HISTOGRAM(64)'
    found = ask(f'[TUMBLE 1s] {synopsis}', PERCENTILES, path)
    ranges = ask(f'[TUMBLE 1s] {synopsis}', 'SELECT COUNT(*) AS n FROM s WHERE len BETWEEN 100 AND 30000', path)
    steps = ask(f'[TUMBLE 1s] {synopsis}', 'SELECT len / 20000 AS step, COUNT(*) AS n FROM s GROUP BY 1', path)
    for second, (name, lengths) in enumerate(shapes.items()):
        (row,), (middle,) = found[second], ranges[second]
        worst = worst_percentile(row, lengths)
        print(f'HISTOGRAM(64), {name}: at worst {worst:.2%} off in rank, with an error of {row["error"]:.2%}')
        assert row['quality'] == 'estimated' and worst <= row['error'] + 1e-9 and row['error'] <= 0.02, (worst, row)
        assert covered(middle, sum(100 <= length <= 30000 for length in lengths)) and middle['error'] < 0.3, middle
        counts = collections.Counter(length // 20000 for length in lengths)
        assert steps[second] and all(covered(step, counts[step['step']]) for step in steps[second]), steps[second]


def wavelet():
    rng = random.Random(4)
    lengths = [min(max(int(rng.gauss(rng.choice([200, 700]), 90)), 20), 1023) for _ in range(30_000)]
    path, counts = capture([Burst([0] * len(lengths), lengths)]), collections.Counter(lengths)
    edges = [(low, low + width) for low in range(100, 800, 77) for width in (9, 60, 300)]
    truths = [sum(counts[length] for length in range(low, high + 1)) for low, high in edges]
    ranges = ', '.join(f'COUNT(*) FILTER (WHERE len BETWEEN {low} AND {high}) AS n{low}_{high}' for low, high in edges)
    misses = []
    for size in (16, 2048) if SANITIZED else (16, 64, 256, 2048):
        synopsis = f'(len) USING WAVELET({size})'
        rows = ask(synopsis, 'SELECT len, COUNT(*) AS n FROM s GROUP BY 1', path)[None]
        assert all(covered(row, counts[row['len']]) for row in rows), size
        found = {row['len']: row['n'] for row in rows}
        misses.append(sum((found.get(length, 0) - counts[length]) ** 2 for length in {*counts, *found}))
        sums, = ask(synopsis, f'SELECT {ranges} FROM s', path)[None]
        assert all(covered(sums, truth, f'n{low}_{high}') for (low, high), truth in zip(edges, truths)), sums
        one, = ask(synopsis, 'SELECT COUNT(*) AS n FROM s WHERE len < 450', path)[None]
        assert covered(one, sum(length < 450 for length in lengths)), one
        ranks, = ask(synopsis, PERCENTILES, path)[None]
        assert worst_percentile(ranks, lengths) <= ranks['error'] + 1e-9, ranks
        print(f'WAVELET({size}): squared miss {misses[-1]}, error of a range {one["error"]:.2%}')
    assert misses == sorted(set(misses), reverse=True) and not misses[-1], misses
    assert {row['quality'] for row in rows} == {'exact'}


def wavelet_of_any_size():
    rng = random.Random(6)
    wide = [rng.choice([-1, 1, 1]) * int(2 ** rng.uniform(10, 40)) for _ in range(5000)]
    for values in [rng.randrange(300_000, 900_000) for _ in range(5000)], wide, wide + [-2**63, 2**63 - 1]:
        path = product.file('\n'.join(map(str, ['len', *values])).encode(), 'values.csv')
        middle = sorted(values)[len(values) // 2]
        for query in PERCENTILES, f'SELECT COUNT(*) AS n FROM s WHERE len < {middle}':
            row = json.loads(product.run('--stream', f'v={path}', '-o', 'json',
                                         f'CREATE SYNOPSIS s ON v (len) USING WAVELET(256); {query}').stdout)
            assert row['error'] < 0.1, row
            assert covered(row, sum(value < middle for value in values)) if 'n' in row else \
                worst_percentile(row, values) <= row['error'] + 1e-9, row


def sliding():
    rng = random.Random(5)
    bursts = [Burst(zipf(rng, 500, 2000), rng.choices(range(60, 300 + 100 * second), k=2000)) for second in range(12)]
    path = capture(bursts)
    tops = [ask(f'[RANGE 3s] (src_ip) USING {kind}(100)', TOP_TEN, path) for kind in ('COUNTING', 'CONCISE')]
    ranks = [ask(f'[RANGE 3s] (len) USING {kind}(64)', PERCENTILES, path) for kind in ('HISTOGRAM', 'WAVELET')]
    held = []
    for second in range(len(bursts)):
        window = bursts[max(0, second - 2):second + 1]
        truth = grouped((address(source), 0) for burst in window for source in burst.sources)
        lengths = [length for burst in window for length in burst.lengths]
        for found in tops:
            assert found[second][0]['src_ip'] == address(0), found[second]
            held += [covered(row, truth[row['src_ip']]['n']) for row in found[second]]
        for (row,) in (found[second] for found in ranks):
            assert worst_percentile(row, lengths) <= row['error'] < 0.2, (second, row)
    assert sum(held) >= 0.94 * len(held), held


def entries():
    bursts = small_trials()[:3]
    path = capture(Burst(burst.sources, [60 + source for source in burst.sources]) for burst in bursts)
    for kind in ('CONCISE', 'COUNTING', 'HISTOGRAM'):
        found = ask(f'[TUMBLE 1s] (len) USING {kind}(20)', 'SELECT * FROM s', path)
        assert sorted(found) == [0, 1, 2] and all(5 <= len(rows) <= 20 for rows in found.values()), (kind, found)


def peak_memory(process):
    """In KiB. The rusage of a child would include this process's own."""
    return int(re.search(r'VmHWM:\s*(\d+)', pathlib.Path(f'/proc/{process.pid}/status').read_text())[1])


def fixed_memory():
    """Every packet has a source of its own, so the state of an exact answer would grow with the input."""
    size = 10_000 if SANITIZED else 60_000
    lengths = random.Random(6).choices(range(60, 9000), k=size)
    bursts = [Burst(range(part * size, (part + 1) * size), lengths) for part in range(10)]
    limit = '--max-memory=8M'
    for synopsis in ['(src_ip) USING COUNTING(4000)', '(src_ip) USING CONCISE(4000)', '(len) USING HISTOGRAM(64)',
                     '(len) USING WAVELET(64)']:
        query = f'CREATE SYNOPSIS s ON packets {synopsis}; SELECT COUNT(*) AS n FROM s'
        with product.started('-r', '-', '-o', 'json', '--seed=1', limit, query) as process:
            process.stdin.write(samples.pcap_header(samples.RAW))
            peaks = []
            for burst in bursts:
                process.stdin.write(burst.at(0))
                peaks.append(peak_memory(process))
            output, messages = process.communicate(timeout=product.PATIENCE)
        assert process.returncode == 0 and covered(product.parse(output)[0], 10 * size), (synopsis, output, messages)
        print(f'{synopsis}: {peaks[0]} KiB, and {peaks[-1]} KiB at ten times the input')
        assert SANITIZED or peaks[-1] - peaks[0] <= 512, synopsis  # ASan holds on to freed memory


if __name__ == '__main__':
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        top_ten(100)
        histogram(1_000_000)
        for check in (sampled_kinds, wavelet, fixed_memory):
            check()
