"""All the CPU time that a monitor adds for each packet on a live veth, beside pmacctd, nfpcapd and nftables.

Each has a link of its own, and one more link has no monitor. A sender visits them in turn, and the kernel's work for a
packet falls in the sender's time. Each monitor keeps packets and bytes by 5-tuple, and writes every flow once, at the
end. Starting is not counted."""
import contextlib
import csv
import os
import pathlib
import re
import resource
import signal
import statistics
import subprocess
import tempfile
import time
import types

from tests.cli import collectors
from tests.harness import lab, places

from . import service
from .report import KEYS

FLOWS, ROUNDS, PACKETS_A_ROUND = 65536, 60, 4 * 65536
SENT = ROUNDS * PACKETS_A_ROUND
SETTLE = 3  # seconds for a monitor to start, and to take its last packets


def reaped_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def family_seconds(pid):
    """With its children. Those of process 2 are the kernel's threads."""
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        children = pathlib.Path(f'/proc/{pid}/task/{pid}/children').read_text().split()
        return service.cpu_seconds(pid) + sum(map(family_seconds, children))
    return 0


@contextlib.contextmanager
def running(command, output):
    """Afterwards it has the `seconds` that the program took once it had started."""
    found = types.SimpleNamespace()
    with open(output, 'w') as file, subprocess.Popen(command, stdout=file, stderr=subprocess.DEVNULL) as process:
        try:
            time.sleep(SETTLE)
            start = family_seconds(process.pid)
            yield found
        finally:
            before = reaped_seconds()
            process.send_signal(signal.SIGINT)
    found.seconds = reaped_seconds() - before - start


def read_csv(path, column):
    with open(path) as lines:
        return [int(row[column]) for row in csv.DictReader(lines)]


@contextlib.contextmanager
def pktql(iface, folder):
    text = f'SELECT {KEYS}, COUNT(*) AS packets, SUM(len) FROM packets GROUP BY ALL'
    with running([places.PKTQL, '-i', iface, '-o', 'csv', text], folder / 'flows') as found:
        yield found
    found.counts = read_csv(folder / 'flows', 'packets')


@contextlib.contextmanager
def pmacctd(iface, folder):
    """Its buffers and cache are raised as its guide advises for heavy traffic."""
    (folder / 'conf').write_text(f'''pcap_interface: {iface}
        snaplen: 128
        plugins: print
        aggregate: src_host, dst_host, proto, src_port, dst_port
        plugin_buffer_size: 102400
        plugin_pipe_size: 102400000
        print_cache_entries: 262147
        print_refresh_time: 3600
        print_output: csv
        print_output_file: {folder}/flows
        print_output_file_append: true
        ''')
    with running(['pmacctd', '-f', folder / 'conf'], os.devnull) as found:
        yield found
    found.counts = read_csv(folder / 'flows', 'PACKETS')


@contextlib.contextmanager
def nfpcapd(iface, folder):
    with running(['nfpcapd', '-i', iface, '-s', '128', '-t', '3600', '-e', '3600,3600', '-w', folder],
                 os.devnull) as found:
        yield found
    found.counts = [packets for packets, _, _ in collectors.totals(collectors.read_nfdump(folder)).values()]


@contextlib.contextmanager
def nftables(iface, _):
    subprocess.run(['nft', '-f', '-'], check=True, text=True, input=f'''table netdev bench {{
        set flows {{
            type ipv4_addr . ipv4_addr . inet_proto . inet_service . inet_service; size {2 * FLOWS}; flags dynamic
        }}
        chain watch {{
            type filter hook ingress device {iface} priority 0
            update @flows {{ ip saddr . ip daddr . meta l4proto . th sport . th dport counter }}
        }}
    }}''')
    found = types.SimpleNamespace()
    yield found
    before = reaped_seconds()
    listing = subprocess.check_output(['nft', '-n', 'list', 'set', 'netdev', 'bench', 'flows'], text=True)
    found.seconds = reaped_seconds() - before
    found.counts = [int(count) for count in re.findall(r'packets (\d+)', listing)]
    subprocess.run(['nft', 'delete', 'table', 'netdev', 'bench'], check=True)


MONITORS = [pktql, pmacctd, nfpcapd, nftables]


def send(link):
    """In ns a packet: the sender's time, and that of the kernel's threads meanwhile."""
    before = reaped_seconds() + family_seconds(2)
    subprocess.run([places.BUILD / 'tests/tools/traffic', '--veth', f'lab{link}out', '--flows', str(FLOWS),
                    '--packets', str(PACKETS_A_ROUND), '--cpu', '0'], check=True)
    return (reaped_seconds() + family_seconds(2) - before) / PACKETS_A_ROUND * 1e9


def peers(report):
    links = range(len(MONITORS) + 1)
    for link in links:
        lab.add_link(f'lab{link}in', f'lab{link}out')
    with tempfile.TemporaryDirectory() as top, contextlib.ExitStack() as stack:
        runs = [stack.enter_context(monitor(f'lab{link}in', pathlib.Path(tempfile.mkdtemp(dir=top))))
                for link, monitor in enumerate(MONITORS, 1)]
        bare, *watched = zip(*([send(link) for link in links] for _ in range(ROUNDS)))
        time.sleep(SETTLE)

    report.heading(f'All CPU time added for each packet on a veth: {SENT:,} packets in {FLOWS:,} flows')
    report.figure('sending, with no monitor', f'{statistics.median(bare):.0f} ns')
    costs = []
    for monitor, run, times in zip(MONITORS, runs, watched):
        inline = statistics.median(ours - theirs for ours, theirs in zip(times, bare))
        costs.append(inline + run.seconds / SENT * 1e9)
        report.figure(monitor.__name__, f'{costs[-1]:.0f} ns',
                      f'{inline:.0f} on the packet\'s path; lost {1 - sum(run.counts) / SENT:.1%}')
    ratio = min(costs[1:]) / costs[0]
    report.figure('pktql is cheaper than the best by', f'{ratio:.1f}x', 'at least 5x', ratio >= 5)
    report.verdict(runs[0].counts == [SENT // FLOWS] * FLOWS)
