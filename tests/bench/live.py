"""What a packet costs in XDP and at tc, and how long pktql takes to start."""
import contextlib
import math
import operator
import os
import signal
import statistics
import subprocess
import sys
import tempfile
import time
import types

from tests.harness import lab, places

from . import frames, service
from .report import query

FRAME_SIZE = 64
ROUNDS = 12
ONE_IN = 1024
STARTS = 15
CHEAPER_BY = {1024: 4, 65536: 4, 1048576: 2.5}
SHAPE_FLOWS = (1024, 65536)
EXACT = ('exact', 'short')
SECOND_LINK = 'lab3'


@contextlib.contextmanager
def listening(text, mode='xdp', iface=lab.WATCHED, options=()):
    """A one-off query. It has a `pid` while it runs, and then its `output`."""
    command = [places.PKTQL, '-i', iface, '--mode', mode, '-d', '30m', '-o', 'csv', *options, text]
    with tempfile.TemporaryFile('w+') as output:
        with subprocess.Popen(command, stdout=output, stderr=subprocess.PIPE, text=True) as process:
            run = types.SimpleNamespace(pid=process.pid)
            try:
                started, messages = lab.await_listening(process)
                if started:
                    yield run
            finally:
                process.send_signal(signal.SIGINT)
            messages += process.stderr.read()
        if process.returncode or not started:
            sys.exit(f'pktql failed: {messages}')
        output.seek(0)
        run.output = output.read()


def drive(flows, *contenders, rounds=ROUNDS, packets=2**20, protocol='udp'):
    """What cost.c prints: each contender's ns a packet, and last the packets that each was given. It keeps to one CPU,
    as a receive queue does. `protocol` names one of the shapes in frames.py."""
    tools, shape = places.BUILD / 'tests/bench', frames.SHAPES[protocol]
    # The monitor cannot parse the rarer shapes, so its cost is then that of the simplest.
    shapes = {'monitor': frames.COMMON['udp']} if protocol in frames.OTHER else {}
    figures = subprocess.check_output(['taskset', '--cpu-list', str(min(os.sched_getaffinity(0))), tools / 'cost',
                                       tools / 'peers.bpf.o', shape.hook, str(flows), str(rounds), str(packets),
                                       *(word for name in contenders
                                         for word in (name, shapes.get(name, shape).argument))])
    return [float(figure) for figure in figures.split()]


def warm_up(flows, *ifaces, protocol='udp'):
    """Lets the tables grow. Returns the start of the first window after that, as pktql prints it."""
    for _ in range(3):
        drive(flows, *ifaces, rounds=2, protocol=protocol)
        time.sleep(1)
    time.sleep(2.01 - time.time() % 1)
    return time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime())


def totals(output, since='', qualities=EXACT):
    """Packets, bytes and different sources, in the rows of `query` that have those qualities."""
    header, *lines = output.splitlines()
    pick = operator.itemgetter(*map(header.split(',').index, ('window_start', 'quality', 'src_ip', 'packets', 'total')))
    packets, size, sources = 0, 0, set()
    for start, quality, source, count, total in (pick(line.split(',')) for line in lines):
        if start >= since and quality in qualities:
            packets, size = packets + int(count), size + int(total)
            sources.add(source)
    return packets, size, len(sources)


def counts_all(output, sent, flows, since='', shape=frames.COMMON['udp']):
    """Random draws leave a few of a million flows out."""
    packets, size, found = totals(output, since)
    missed = flows * math.exp(-sent / flows)
    return (packets == sent * shape.segments and size == sent * shape.wire_bytes
            and abs(flows - found - missed) <= 5 * math.sqrt(missed))


def measure_cost(report, flows, target):
    options = ['--max-memory', '1G'] if flows > 10**6 else []  # the default holds one such window, and not two
    with listening(query('[TUMBLE 1s]'), options=options) as run:
        since = warm_up(flows, lab.WATCHED)
        empty, monitor, attached, sent = drive(flows, 'empty', 'monitor', lab.WATCHED)
    ratio = (monitor - empty) / (attached - empty)

    report.heading(f'A packet in XDP, {flows:,} flows in random order {" ".join(options)}'.strip())
    report.figure('empty program', f'{empty:.1f} ns')
    report.figure('per-CPU hash monitor, above that', f'{monitor - empty:.1f} ns')
    report.figure('pktql, above that', f'{attached - empty:.1f} ns')
    report.figure('pktql is cheaper by', f'{ratio:.2f}x', f'at least {target}x', ratio >= target)
    report.verdict(counts_all(run.output, sent, flows, since))


def cost(report):
    for flows, target in CHEAPER_BY.items():
        measure_cost(report, flows, target)


def measure_shapes(report, names, flows, target):
    """Each shape has a run of its own, so that none finds a table that another has grown."""
    report.heading(f'A packet by its shape, {flows:,} flows in random order: the hash monitor over pktql')
    right = True
    for name in names:
        shape = frames.SHAPES[name]
        with listening(query('[TUMBLE 1s]'), shape.hook, options=['-Q', 'in']) as run:
            since = warm_up(flows, lab.WATCHED, protocol=name)
            empty, monitor, attached, sent = drive(flows, 'empty', 'monitor', lab.WATCHED, protocol=name)
        ratio = (monitor - empty) / (attached - empty)
        report.figure(shape.title, f'{monitor - empty:.0f}/{attached - empty:.1f} ns, {ratio:.1f}x',
                      f'at least {target}x', ratio >= target)
        right &= counts_all(run.output, sent, flows, since, shape)
    report.verdict(right)


def common_shapes(report):
    for flows in SHAPE_FLOWS:
        measure_shapes(report, frames.COMMON | frames.AT_TC, flows, 4)


def other_shapes(report):
    for flows in SHAPE_FLOWS:
        measure_shapes(report, frames.OTHER, flows, 1)


def loader(report):
    report.heading("A packet through the loader's stub and the daemon, above the same query run alone")
    text = query('[TUMBLE 1s]')
    for flows in (1024, 65536):
        with listening(text) as run, service.serving([text], iface=SECOND_LINK) as daemon:
            since = warm_up(flows, lab.WATCHED, SECOND_LINK)
            alone, loaded, sent = drive(flows, lab.WATCHED, SECOND_LINK, rounds=3 * ROUNDS)
            daemon.ask('rm', 'q0')
            stored = daemon.ask('history', 'q0', '-o', 'csv')
        report.figure(f'{flows:,} flows', f'{loaded - alone:+.1f} ns', 'at most 3 ns', loaded - alone <= 3)
        report.verdict(counts_all(stored, sent, flows, since) and counts_all(run.output, sent, flows, since))


def sample(report):
    report.heading(f'A packet in XDP under SAMPLE 1 IN {ONE_IN}, above an empty program')
    for flows in (1024, 65536, 1048576):
        with listening(query(f'[TUMBLE 1s] SAMPLE 1 IN {ONE_IN}')) as run:
            empty, attached, sent = drive(flows, 'empty', lab.WATCHED)
        counted, size, found = totals(run.output, qualities=('estimated', 'partial'))
        samples, inexact = sent / ONE_IN, not any(totals(run.output))
        expected = flows * -math.expm1(-samples / flows)
        margin = 5 / math.sqrt(samples)  # five standard deviations

        report.figure(f'{flows:,} flows', f'{attached - empty:.1f} ns', 'at most 5 ns', attached - empty <= 5)
        report.figure('  packets estimated', f'{counted:,}', f'{sent:,.0f} ± {margin:.1%}',
                      abs(counted / sent - 1) <= margin and abs(found / expected - 1) <= margin
                      and size == counted * FRAME_SIZE and inexact)


def start(report):
    report.heading(f'From start to `listening`, median of {STARTS}')
    for mode in ('xdp', 'tc'):
        times = []
        for _ in range(STARTS):
            began = time.perf_counter()
            with listening(query('[TUMBLE 1s]'), mode):
                times.append((time.perf_counter() - began) * 1000)
        median = statistics.median(times)
        report.figure(f'--mode {mode}', f'{median:.1f} ms', 'under 100 ms', median < 100)
