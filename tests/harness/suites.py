"""The kinds of test suite, and how one is run."""
import dataclasses
import os
import pathlib
import subprocess
import sys
import tempfile
import time
import typing

from . import places, tally

PATIENCE = 600  # seconds for one suite; an emulated machine gets longer
SANITIZER_STATUS = 99  # no status that pktql has, so a test that expects failure cannot mistake it


@dataclasses.dataclass
class Suite:
    title: str
    build: pathlib.Path
    command: list
    count: typing.Callable = tally.from_tap
    patience: int = PATIENCE * (10 if 'PKTQL_EMULATED' in os.environ else 1)

    @property
    def name(self):
        return self.title + ('' if self.build == places.BUILD else ' (TSan)' if self.build.name == 'threads'
                             else ' (sanitized)')

    def run(self):
        """Its tally and its duration. Sanitizers report to files, in case a test ignores a process's status."""
        start = time.monotonic()
        with tempfile.TemporaryDirectory() as reports, tempfile.TemporaryFile('w+', errors='replace') as output:
            os.chmod(reports, 0o1777)
            settings = f'exitcode={SANITIZER_STATUS}:log_path={reports}/report'
            environment = os.environ | {'PKTQL_BUILD': str(self.build), 'CMOCKA_MESSAGE_OUTPUT': 'TAP',
                                        'ASAN_OPTIONS': settings, 'TSAN_OPTIONS': settings,
                                        'UBSAN_OPTIONS': f'{settings}:print_stacktrace=1'}
            status = subprocess.call(['timeout', '--foreground', '--verbose', '--kill-after=10', str(self.patience),
                                      *self.command], cwd=places.ROOT, env=environment, stdin=subprocess.DEVNULL,
                                     stdout=output, stderr=subprocess.STDOUT)
            output.seek(0)
            result = self.count(output.read(), status)
            for report in distinct_reports(reports):
                result.fail(report[:6000])
        return result, time.monotonic() - start


def distinct_reports(folder):
    reports = [path.read_text(errors='replace') for path in pathlib.Path(folder).iterdir()]
    return {report.rpartition('SUMMARY:')[2].partition('\n')[0]: report for report in reports}.values()


def files(pattern):
    return sorted(path.relative_to(places.ROOT) for path in places.ROOT.glob(pattern))


def units(build):
    return [Suite(str(path), build, [build / path.with_suffix('')]) for path in files('tests/unit/*_test.c')]


def bats(build, folder, *settings):
    """Tests that are tagged `unsanitized` run only on the plain build."""
    chosen = [] if build == places.BUILD else ['--filter-tags', '!unsanitized']
    return [Suite(str(path), build, ['env', *settings, 'bats', '--tap', '--print-output-on-failure', *chosen, path])
            for path in files(f'tests/{folder}/*.bats')]


def threads(build):
    """Debian 12's ThreadSanitizer cannot start where addresses are randomised by more than 28 bits."""
    chosen = [suite for suite in units(build) + bats(build, 'cli')
              if suite.title in ('tests/unit/work_queue_test.c', 'tests/cli/threads.bats', 'tests/cli/xml_paths.bats')]
    return [dataclasses.replace(suite, command=['setarch', '--addr-no-randomize', *suite.command]) for suite in chosen]


def oracle(build, kind, path, *options):
    return Suite(f'tests/oracle {kind} {path}', build, [sys.executable, '-m', 'tests.oracle', kind, path, *options])


def random_queries(build, paths, seed, count):
    return [oracle(build, 'random', path, f'--seed={seed + place * count}', f'--count={count}')
            for place, path in enumerate(paths)]


def invariance(build, seed, **counts):
    """The counts are by the size of the inputs."""
    return [oracle(build, 'invariance', size, f'--seed={seed}', f'--count={count}') for size, count in counts.items()]


def frame_paths(build):
    return [oracle(build, 'paths', path, '--count=2') for path in ('file', 'xdp', 'tc')]


def real_frames(build):
    return [oracle(build, 'captures', hook) for hook in ('xdp', 'tc')]


def faults(build, paths, sample):
    """ASan is preloaded there, so it takes a plain build."""
    return [Suite('tests/faults', build, [sys.executable, '-m', 'tests.faults', f'--sample={sample}', '--jobs=2',
                                          *(f'--path={path}' for path in paths)])]


def upgrade(build):
    return [Suite('tests/upgrade', build, [sys.executable, '-m', 'tests.upgrade'])]


def fuzzer(build, path, seconds):
    """Beside NAME_fuzz.c may lie a dictionary, NAME.dict, and a folder of first inputs, NAME.seeds."""
    name = path.stem.removesuffix('_fuzz')
    corpus = build / 'corpus' / name
    corpus.mkdir(parents=True, exist_ok=True)
    command = [build / path.with_suffix(''), f'-max_total_time={seconds}', '-timeout=20', '-verbosity=0',
               f'-artifact_prefix={corpus}-', *(f'-dict={words}' for words in files(f'tests/fuzz/{name}.dict')),
               corpus, *files(f'tests/fuzz/{name}.seeds')]
    return Suite(str(path), build, command, tally.from_status, seconds + PATIENCE)


def fuzzers(build, seconds):
    return [fuzzer(build, path, seconds) for path in files('tests/fuzz/*_fuzz.c')]
