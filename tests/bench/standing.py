"""What a packet costs when the daemon runs many queries."""
import csv
import pathlib
import shutil
import tempfile
import time

from tests.harness import lab, places

from . import live, service
from .report import query

SHARERS = [query(f'[TUMBLE {seconds}s]') + tail
           for seconds in (1, 10) for tail in ('', ' HAVING packets > 100', ' ORDER BY total DESC LIMIT 10',
                                               ' HAVING longest > 1000 ORDER BY packets')]
TABLES = {'blocklist': 'prefix\n198.18.0.0/30\n', 'countries': 'prefix,country\n198.18.0.0/24,NL\n',
          'customers': 'prefix,customer\n198.19.0.0/24,acme\n', 'ases': 'prefix,asn,org\n198.18.0.0/24,64496,Acme\n'}
OTHERS = {'vlans': 'SELECT vlan, COUNT(*) AS packets, SUM(len) AS bytes FROM packets [TUMBLE 10s] GROUP BY vlan',
          'classes': 'SELECT dscp, COUNT(*) AS packets, SUM(len) AS bytes FROM packets [TUMBLE 10s] GROUP BY dscp',
          'hops': 'SELECT dst_ip, MIN(ttl), MAX(ttl), COUNT(*) AS packets FROM packets [TUMBLE 10s] GROUP BY dst_ip',
          'dns': 'SELECT src_ip, COUNT(*) FROM packets [TUMBLE 10s] WHERE udp AND dst_port = 53 GROUP BY src_ip',
          'errors': 'SELECT icmp_type, icmp_code, COUNT(*) FROM packets [TUMBLE 1m] WHERE icmp GROUP BY 1, 2'}
# These hold every packet once, in their windows together or in their last total.
WINDOWED = ['vlans', 'classes', 'hops', 'default-protocols', 'default-traffic']
TOTALS = ['protocols', 'packet-sizes', 'countries', 'customers', 'top-as']


def sharing(report):
    with service.serving(SHARERS[:1]) as one, service.serving(SHARERS, iface=live.SECOND_LINK) as eight:
        empty, alone, shared, sent = live.drive(1024, 'empty', lab.WATCHED, live.SECOND_LINK, rounds=5 * live.ROUNDS)
        for daemon in (one, eight):
            daemon.ask('rm', 'q0')
        right = all(live.counts_all(daemon.ask('history', 'q0', '-o', 'csv'), sent, 1024)
                    for daemon in (one, eight))
    report.heading("A packet in XDP through the loader's hook, 1,024 flows, above an empty program")
    report.figure('one query', f'{alone - empty:.1f} ns')
    report.figure('eight that share its table', f'{shared - empty:.1f} ns', 'the same, within 10%',
                  shared - empty <= 1.1 * (alone - empty))
    report.verdict(right)


def different_queries():
    """The cookbook, the package's own, and others up to 32."""
    cookbook = {path.stem: path.read_text() for path in sorted(places.ROOT.glob('tools/cookbook/*.cql'))}
    packaged = {f'default-{path.stem}': path.read_text() for path in sorted(places.ROOT.glob('dist/etc/*/*.cql'))}
    return dict([*cookbook.items(), *packaged.items(), *OTHERS.items()][:32])


def holds_all(daemon, name, sent):
    rows = daemon.history(name)
    return sum(int(row['packets']) for row in rows
               if name in WINDOWED or row['window_end'] == rows[-1]['window_end']) == sent


def cost_of(queries, config, flows, protocol):
    """A query that had failed or was sampled would be cheaper, so that counts as a wrong answer."""
    with service.serving([], config, files=queries) as daemon:
        ramp = [2**power for power in range(12, 20)] if len(queries) > 1 else []  # for many tables to grow in
        for packets in ramp:
            live.drive(flows, lab.WATCHED, rounds=1, packets=packets, protocol=protocol)
            time.sleep(1)
        empty, attached, sent = live.drive(flows, 'empty', lab.WATCHED, protocol=protocol)
        sent += sum(ramp)
        states = [row['state'] for row in csv.DictReader(daemon.ask('ls', '-o', 'csv').splitlines())]
        right = states == ['running'] * len(queries) and all(
            row['quality'] in live.EXACT for name in queries for row in daemon.history(name))
        shutil.rmtree(daemon.folder / 'queries.d')
        daemon.ask('reload')  # which ends them, and so their last windows
        return attached - empty, right and all(holds_all(daemon, name, sent) for name in WINDOWED + TOTALS
                                               if name in queries)


def together(report):
    queries = different_queries()
    with tempfile.TemporaryDirectory() as folder:
        for name, text in TABLES.items():
            pathlib.Path(folder, name).write_text(text)
        config = 'max_memory = 2G\n' + ''.join(f'table.{name} = {folder}/{name}\n' for name in TABLES)
        for flows in (1024, 65536):
            for protocol in ('udp', 'tcp'):
                cost, right = cost_of(queries, config, flows, protocol)
                each = [cost_of({name: text}, config, flows, protocol) for name, text in queries.items()]
                total = sum(cost for cost, _ in each)
                report.heading(f'A packet in XDP for {len(queries)} different standing queries, {flows:,} '
                               f'{protocol.upper()} flows')
                report.figure('the sum of their separate costs', f'{total:.0f} ns')
                report.figure('together', f'{cost:.0f} ns')
                report.figure('of that sum', f'{cost / total:.0%}', 'at most 45%', cost <= 0.45 * total)
                report.verdict(right and all(right for _, right in each))


def own_table(number):
    return f'SELECT src_ip, dst_port, COUNT(*), SUM(len) FROM packets [TUMBLE 1s] WHERE ttl != {number} GROUP BY ALL'


def changes(report):
    """Each program costs the daemon a run of the verifier, so a start should load no more than an `add` does."""
    files = {f'q{number}': own_table(number) for number in range(59)}
    report.heading(f"The daemon's CPU time with {len(files)} tables")
    for name, others in (('a start', {}), ('a start with one bad file', {'q1_bad': 'SELECT'})):
        with service.serving([], files=files | others) as daemon:
            start = service.cpu_seconds(daemon.pid)
            daemon.ask('add', 'last', own_table(len(files)))
            add = service.cpu_seconds(daemon.pid) - start
            states = [row['state'] for row in csv.DictReader(daemon.ask('ls', '-o', 'csv').splitlines())]
        report.figure('adding one more', f'{add:.2f} s')
        report.figure(name, f'{start:.2f} s', 'at most 3x that', start <= 3 * add)
        report.verdict(states == ['running'] * (len(files) + 1))
