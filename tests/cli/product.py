"""Running pktql on captures, and comparing what it prints."""
import contextlib
import datetime
import json
import pathlib
import subprocess

from tests.harness import places

from . import samples

PATIENCE = 60  # seconds


def file(data, name='sample.pcap'):
    path = pathlib.Path(name)
    path.write_bytes(data)
    return path


def run(*arguments, status=0, **options):
    done = subprocess.run([places.PKTQL, *arguments], capture_output=True, timeout=PATIENCE, **options)
    assert done.returncode == status, f'{arguments}: status {done.returncode}, not {status}: {done.stderr}'
    return done


@contextlib.contextmanager
def started(*arguments, **streams):
    """pktql, by default with an unbuffered pipe on each side."""
    streams = dict.fromkeys(['stdin', 'stdout', 'stderr'], subprocess.PIPE) | streams
    with subprocess.Popen([places.PKTQL, *arguments], bufsize=0, **streams) as process:
        try:
            yield process
        finally:
            process.kill()


def nanoseconds(text):
    assert text.endswith('Z'), text
    whole, _, fraction = text[:-1].partition('.')
    seconds = int(datetime.datetime.fromisoformat(whole + '+00:00').timestamp())
    return seconds * samples.SECOND + int(fraction.ljust(9, '0'))


def parse(output):
    """JSON Lines, with times as nanoseconds."""
    return [{name: nanoseconds(value) if value and name in ('ts', 'window_start', 'window_end') else value
             for name, value in json.loads(line).items()} for line in output.splitlines()]


def rows(query, *arguments, **options):
    return parse(run('-o', 'json', *arguments, query, **options).stdout)


def select(fields):
    return f'SELECT {", ".join(fields)} FROM packets'


def same(printed, wanted, what='the answer'):
    for number, (got, expected) in enumerate(zip(printed, wanted), 1):
        assert got == expected, f'{what}, row {number}\nprinted: {got}\nwanted:  {expected}'
    assert len(printed) == len(wanted), f'{what}: {len(printed)} rows, not {len(wanted)}'


def one_message(done, *words):
    lines = done.stderr.decode().splitlines()
    assert len(lines) == 1 and lines[0].startswith('pktql: '), lines
    assert all(word in lines[0] for word in words), f'{words} not all in {lines}'
