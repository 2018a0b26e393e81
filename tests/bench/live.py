"""What a packet costs in XDP, and how long pktql takes to start."""
import contextlib
import csv
import signal
import statistics
import subprocess
import sys
import tempfile
import time

from tests.harness import lab, places

from .report import query

FRAME_SIZE = 64
STARTS = 15


@contextlib.contextmanager
def listening(mode, output):
    command = [places.PKTQL, '-i', lab.WATCHED, '--mode', mode, '-d', '10m', '-o', 'csv', query('[TUMBLE 1s]')]
    with subprocess.Popen(command, stdout=output, stderr=subprocess.PIPE, text=True) as process:
        try:
            started, messages = lab.await_listening(process)
            if started:
                yield
        finally:
            process.send_signal(signal.SIGINT)
        messages += process.stderr.read()
    if process.returncode or not started:
        sys.exit(f'pktql failed: {messages}')


def measure_cost(report, flows):
    tools = places.BUILD / 'tests/bench'
    with tempfile.TemporaryFile('w+') as output:
        with listening('xdp', output):
            figures = subprocess.check_output([tools / 'cost', tools / 'peers.bpf.o', lab.WATCHED, str(flows)])
        output.seek(0)
        rows = [row for row in csv.DictReader(output) if row['quality'] in ('exact', 'short')]
    empty, monitor, attached, sent = map(float, figures.split())
    counted, size = (sum(int(row[name]) for row in rows) for name in ('packets', 'total'))
    found = len({row['src_ip'] for row in rows})
    ratio = (monitor - empty) / (attached - empty)

    report.heading(f'A packet in XDP, {flows:,} flows in random order')
    report.figure('empty program', f'{empty:.1f} ns')
    report.figure('per-CPU hash monitor, above that', f'{monitor - empty:.1f} ns')
    report.figure('pktql, above that', f'{attached - empty:.1f} ns')
    report.figure('pktql is cheaper by', f'{ratio:.2f}x', 'at least 2.5x', ratio >= 2.5)
    report.figure('packets in exact rows', f'{counted:,}', f'all {sent:,.0f}',
                  counted == sent and size == sent * FRAME_SIZE and found == flows)


def cost(report):
    for flows in (1024, 65536):
        measure_cost(report, flows)


def start(report):
    report.heading(f'From start to `listening`, median of {STARTS}')
    for mode in ('xdp', 'tc'):
        times = []
        for _ in range(STARTS):
            began = time.perf_counter()
            with listening(mode, subprocess.DEVNULL):
                times.append((time.perf_counter() - began) * 1000)
        median = statistics.median(times)
        report.figure(f'--mode {mode}', f'{median:.1f} ms', 'under 100 ms', median < 100)
