"""Compares pktql's answers with independent ones, and reports in TAP.

    python3 -m tests.oracle random file --count 5000      random queries on a random capture, against SQLite
    python3 -m tests.oracle random xdp --seed 17 --show   one of them through BPF, printing its CQL and SQL
    python3 -m tests.oracle continuous file --count 500   only those with joins, subqueries and any window
    python3 -m tests.oracle invariance large --count 50   each query with another column, inside SELECT *, on threads
                                                          and in little memory; and FLOAT sums against exact fractions
    python3 -m tests.oracle invariance small --count 500  only the first two, on a few rows
    python3 -m tests.oracle paths xdp --count 20          the fast path against the parser, on damaged frames too
    python3 -m tests.oracle captures tc                   ../shared/captures through BPF, against their truth files

Seeds from 1000000000 on give only very large queries, which push work out of the kernel.
"""
import argparse
import os
import pathlib
import subprocess
import sys
import tempfile
import textwrap
import time

from tests.harness import lab, places

from . import answers, capture, database, invariance, packets, paths, product, queries, trials, truth

SEEDS_PER_TEST = 50  # they share one set of packets


class FileTrial:
    def __init__(self, seed, folder):
        rows = packets.for_file(seed)
        self.tables, self.path = database.load(rows), pathlib.Path(folder, f'oracle-{seed}.pcapng')
        capture.write(self.path, rows)

    def run(self, query):
        return answers.expected(self.tables, query), product.on_files(query.cql, ['-r', self.path])


class HookTrial:
    def __init__(self, seed, hook):
        rows = [packet for packet in packets.for_wire(seed) if product.takes(hook, packet.data)]
        for packet in rows:
            packet.fields.update(iface=lab.WATCHED, direction='out' if hook == 'tc-out' else 'in')
        self.tables, self.hook, self.frames = database.load(rows), hook, [packet.data for packet in rows]

    def run(self, query):
        day = time.time_ns() // queries.DAY
        printed = product.on_hook(query.cql, self.hook, self.frames)
        if time.time_ns() // queries.DAY != day:
            return self.run(query)
        return answers.expected(self.tables, query, (day + 1) * queries.DAY), printed


def check_seeds(options, seeds):
    with tempfile.TemporaryDirectory() as folder:
        shared_seed, live = seeds[0] // SEEDS_PER_TEST, options.path != 'file'
        trial = HookTrial(shared_seed, options.path) if live else FileTrial(shared_seed, options.keep or folder)
        faults = []
        for seed in seeds:
            query = queries.make(seed, live)
            if options.show:
                print(f'# {query.cql}\n# {query.sql}')
            try:
                wanted, printed = trial.run(query)
                if not query.ordered:
                    for rows in (wanted, printed):
                        rows.sort(key=lambda row: (row.get('window_end'), row.get(f'c{len(query.types) - 1}')))
                answers.compare(wanted, printed)
            except (answers.Mismatch, subprocess.SubprocessError) as fault:
                faults.append(f'seed {seed}: {textwrap.shorten(query.cql, 1000)}\n{fault}\nagain: PKTQL_BUILD='
                              f'{places.BUILD} python3 -m tests.oracle random {options.path} --seed {seed} --show\n')
    if faults:
        raise answers.Mismatch(f'{len(faults)} do not; the shortest:\n' + ''.join(sorted(faults, key=len)[:3]))


def seeded_tests(options, kind, check, count, claim='agree with SQLite'):
    end = options.seed + count
    for start in range(options.seed - options.seed % SEEDS_PER_TEST, end, SEEDS_PER_TEST):
        if seeds := range(max(start, options.seed), min(end, start + SEEDS_PER_TEST)):
            yield f'{options.path}: {kind} {seeds[0]} to {seeds[-1]} {claim}', check, (options, seeds)


def continuous_tests(options, share=1):
    return seeded_tests(options, 'continuous queries', trials.check_seeds, options.count // share)


def random_tests(options):
    """Single SELECTs with rich expressions, and half as many continuous queries."""
    return [*seeded_tests(options, 'queries', check_seeds, options.count), *continuous_tests(options, share=2)]


def invariance_tests(options):
    return seeded_tests(options, f'queries on {options.size} inputs', invariance.check_seeds, options.count,
                        'have one answer however they are run')


def path_tests(options):
    for seed in range(options.seed, options.seed + options.count):
        yield f'{options.path}: all paths read the frames of seed {seed} alike', paths.check_seed, (options.path, seed)


def capture_tests(options):
    found = truth.samples(places.CAPTURES, options.path)
    for name, check in (('rows', truth.check_rows), ('groups', truth.check_groups)):
        yield f'{options.path}: {name} of {len(found)} real frames agree with tshark', check, (options.path, found)


def parse_options():
    parser = argparse.ArgumentParser(prog='python3 -m tests.oracle', description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    kinds = parser.add_subparsers(required=True)
    for name, tests in (('random', random_tests), ('continuous', continuous_tests), ('invariance', invariance_tests),
                        ('paths', path_tests)):
        generated = kinds.add_parser(name)
        generated.set_defaults(tests=tests)
        if tests is invariance_tests:
            generated.set_defaults(path='file')
            generated.add_argument('size', choices=['small', 'large'])
        else:
            generated.add_argument('path', choices=paths.PATHS if tests is path_tests else ['file', *product.HOOKS])
        generated.add_argument('--seed', type=int, default=0, help='the first one')
        generated.add_argument('--count', type=int, default=1)
        generated.add_argument('--show', action='store_true', help='print each query')
        generated.add_argument('--keep', metavar='FOLDER', help='leave the generated files there')
    real = kinds.add_parser('captures')
    real.set_defaults(tests=capture_tests)
    real.add_argument('path', choices=product.HOOKS)
    return parser.parse_args()


def main():
    options = parse_options()
    if options.tests is capture_tests and not places.CAPTURES.is_dir():
        print(f'1..1\nok 1 {options.path}: real frames agree with tshark # skip ../shared/captures is absent')
        return 0
    tests = list(options.tests(options))
    unprivileged = options.path != 'file' and os.geteuid() != 0
    if options.path != 'file' and not unprivileged:
        lab.enter()
        # At tc, TCP that is longer than the MTU counts as several segments.
        subprocess.run(['ip', 'link', 'set', lab.WATCHED, 'mtu', '65535'], check=True)
    print(f'1..{len(tests)}')
    failed = False
    for number, (name, check, arguments) in enumerate(tests, 1):
        if unprivileged:
            print(f'ok {number} {name} # skip needs root')
            continue
        try:
            check(*arguments)
            print(f'ok {number} {name}', flush=True)
        except answers.Mismatch as fault:
            print(f'not ok {number} {name}\n{textwrap.indent(str(fault), "# ")}', flush=True)
            failed = True
    return int(failed)


if __name__ == '__main__':
    sys.exit(main())
