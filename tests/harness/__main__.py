"""Runs the suites behind `make test`, `make test-long`, `make fuzz` and `make test-kernels`, and prints one total."""
import argparse
import concurrent.futures
import os
import pathlib
import sys

from . import places, suites, tally

SANITIZED = places.BUILD / 'sanitize'
THREAD_SANITIZED = places.BUILD / 'threads'
CPUS = len(os.sched_getaffinity(0))
# `make test` runs these on the plain build only, to stay within CI's 20 minutes. `make test-long` runs the rest.
LONG = {'cli': ['alerts', 'captures', 'spill'],
        'live': ['alert_faults', 'costly', 'input_log', 'pool', 'recovery', 'salvage']}


def sanitized_bats(folder, long):
    settings = ['PKTQL_TEST_SCALE=10'] if folder == 'live' else []
    return [suite for suite in suites.bats(SANITIZED, folder, *settings)
            if (pathlib.Path(suite.title).stem in LONG[folder]) == long]


def stages_of_test(_):
    side_by_side = [
        *suites.random_queries(places.BUILD, ['file'], seed=0, count=1000),
        *suites.random_queries(places.BUILD, ['xdp', 'tc', 'tc-out'], seed=1000, count=100),
        *suites.random_queries(SANITIZED, ['file'], seed=2000, count=200),
        *suites.random_queries(SANITIZED, ['xdp', 'tc'], seed=3000, count=50),
        *suites.invariance(places.BUILD, seed=0, small=300, large=50),
        *suites.invariance(SANITIZED, seed=500, large=12),
        *suites.real_frames(places.BUILD),
        *suites.frame_paths(places.BUILD),
        *suites.bats(places.BUILD, 'cli'),
        *suites.units(places.BUILD),
        *sanitized_bats('cli', long=False),
        *suites.units(SANITIZED),
        *suites.threads(THREAD_SANITIZED),
        *suites.fuzzers(SANITIZED, seconds=3),
        *suites.faults(places.BUILD, ['recover'], sample=4),
    ]
    live = suites.bats(places.BUILD, 'live') + sanitized_bats('live', long=False)
    live += suites.upgrade(places.BUILD) + suites.upgrade(SANITIZED)
    # Live tests keep time with real traffic, so nothing that only computes runs beside them.
    return [(side_by_side, CPUS), (live, 4)]


def stages_of_long(_):
    return [(sanitized_bats('cli', long=True), CPUS), (sanitized_bats('live', long=True), 4)]


def stages_of_fuzz(options):
    return [(suites.fuzzers(places.BUILD / 'fuzz', options.seconds), CPUS)]


def stages_of_kernel(_):
    queries = suites.random_queries(places.BUILD, ['xdp', 'tc', 'tc-out'], seed=1000, count=50)
    live = suites.bats(places.BUILD, 'live') + suites.bats(places.BUILD, 'kernel')
    return [(queries + suites.real_frames(places.BUILD) + suites.frame_paths(places.BUILD) + live, 1)]


def main():
    plans = {'test': stages_of_test, 'long': stages_of_long, 'fuzz': stages_of_fuzz, 'kernel': stages_of_kernel}
    parser = argparse.ArgumentParser(prog='python3 -m tests.harness', description=__doc__)
    parser.add_argument('plan', choices=plans)
    parser.add_argument('words', nargs='*', help='run only the suites whose names hold one of these')
    parser.add_argument('--seconds', type=int, default=60, help='for each fuzz target')
    options = parser.parse_intermixed_args()

    total = tally.Tally()
    for stage, workers in plans[options.plan](options):
        chosen = [suite for suite in stage if any(word in suite.name for word in options.words or [''])]
        with concurrent.futures.ThreadPoolExecutor(workers) as pool:
            for suite, (result, seconds) in zip(chosen, pool.map(suites.Suite.run, chosen)):
                print(f'{suite.name:<52}{seconds:6.1f} s  {result}', *result.notes, sep='\n', flush=True)
                total.add(result)
    (places.BUILD / 'test-total').write_text(f'{total}\n')
    print(total)
    return int(total.failed > 0 or total.passed + total.skipped == 0)


if __name__ == '__main__':
    sys.exit(main())
