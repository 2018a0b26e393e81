"""What the daemon costs when idle, and what a packet costs when eight queries share a table."""
import contextlib
import csv
import os
import pathlib
import subprocess
import sys
import tempfile
import time

from tests.harness import lab, places

from .report import query

IDLE_SECONDS = 30
FLOWS = 1024
TURNS = 5
SHARERS = [query(f'[TUMBLE {seconds}s]') + tail
           for seconds in (1, 10) for tail in ('', ' HAVING packets > 100', ' ORDER BY total DESC LIMIT 10',
                                               ' HAVING longest > 1000 ORDER BY packets')]
STANDING = [f'SELECT {key}, COUNT(*), SUM(len) FROM packets {window} GROUP BY 1'
            for key in ('src_ip', 'dst_ip/24', 'dst_port', 'proto', 'vlan')
            for window in ('[TUMBLE 1s]', '[RANGE 1m SLIDE 10s] WHERE syn')]


def run(program, *arguments):
    result = subprocess.run([places.BUILD / program, *arguments], capture_output=True, text=True)
    if result.returncode:
        sys.exit(f'{program} failed: {result.stderr}')
    return result.stdout


def await_ready(daemon, log):
    while subprocess.run([places.PKTQL, 'status'], capture_output=True).returncode:
        if daemon.poll() is not None:
            log.seek(0)
            sys.exit(f'pktqld failed: {log.read()}')
        time.sleep(0.02)


@contextlib.contextmanager
def serving(queries, config=''):
    """A daemon in folders of its own, with these queries as q0, q1 and so on."""
    with contextlib.ExitStack() as stack:
        folder = pathlib.Path(stack.enter_context(tempfile.TemporaryDirectory()))
        log = stack.enter_context(tempfile.TemporaryFile('w+'))
        os.environ.update(PKTQL_RUNTIME_DIR=str(folder / 'run'), PKTQL_STATE_DIR=str(folder / 'state'))
        (folder / 'pktqld.conf').write_text(config)
        stack.callback(run, 'pktql-load', 'detach', '--all')
        run('pktql-load', 'attach', lab.WATCHED, '--mode', 'xdp')
        daemon = stack.enter_context(
            subprocess.Popen([places.BUILD / 'pktqld', '--config', folder / 'pktqld.conf'], stderr=log))
        stack.callback(daemon.terminate)
        await_ready(daemon, log)
        for number, text in enumerate(queries):
            run('pktql', 'add', f'q{number}', text)
        yield daemon


def cpu_seconds(pid):
    """Of all its threads, and finer than the clock ticks in /proc/PID/stat."""
    threads = pathlib.Path(f'/proc/{pid}/task').glob('*/schedstat')
    return sum(int(thread.read_text().split()[0]) for thread in threads) / 1e9


def resident_beside_maps(pid):
    total, in_map = 0, False
    for line in pathlib.Path(f'/proc/{pid}/smaps').read_text().splitlines():
        words = line.split()
        if not words[0].endswith(':'):
            in_map = words[-1] == 'anon_inode:bpf-map'
        elif words[0] == 'Rss:' and not in_map:
            total += int(words[1]) * 1024
    return total


def idle(report):
    with serving(STANDING) as daemon:
        before = cpu_seconds(daemon.pid)
        time.sleep(IDLE_SECONDS)
        percent = (cpu_seconds(daemon.pid) - before) / IDLE_SECONDS * 100
        megabytes = resident_beside_maps(daemon.pid) / 1e6
    report.heading(f'The daemon with {len(STANDING)} queries and no traffic, over {IDLE_SECONDS} s')
    report.figure('CPU', f'{percent:.2f}%', 'under 1% of a core', percent < 1)
    report.figure('resident memory beside the tables', f'{megabytes:.1f} MB', 'under 30 MB', megabytes < 30)


def packet_cost(queries):
    """In ns, of an empty program and of ours; and whether the first query counted every packet."""
    tools = places.BUILD / 'tests/bench'
    with serving(queries):
        figures = subprocess.check_output([tools / 'cost', tools / 'peers.bpf.o', lab.WATCHED, str(FLOWS)])
        run('pktql', 'rm', 'q0')
        rows = csv.DictReader(run('pktql', 'history', 'q0', '-o', 'csv').splitlines())
    empty, _, attached, sent = map(float, figures.split())
    return empty, attached, sum(int(row['packets']) for row in rows if row['quality'] in ('exact', 'short')) == sent


def sharing(report):
    turns = [packet_cost(queries) for _ in range(TURNS) for queries in (SHARERS[:1], SHARERS)]
    # The least of the differences would be the turn whose empty program was the most disturbed.
    empty = min(cost for cost, _, _ in turns)
    one, eight = (min(cost for _, cost, _ in turns[first::2]) - empty for first in (0, 1))
    exact = sum(counted for _, _, counted in turns)
    report.heading(f"A packet in XDP through the loader's hook, {FLOWS:,} flows, above an empty program")
    report.figure('one query', f'{one:.1f} ns')
    report.figure('eight that share its table', f'{eight:.1f} ns', 'the same, within 10%', eight <= 1.1 * one)
    report.figure('runs with every packet in exact rows', exact, f'all {len(turns)}', exact == len(turns))
