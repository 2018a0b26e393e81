"""Measures the speed targets beside their peers, and checks the answers. Arguments pick parts."""
import os
import pathlib
import platform
import re
import subprocess
import sys

from tests.harness import lab

from . import (anomaly, clickhouse, files, history, ipfix, live, merging, prefixes, range_joins, scale, service,
               spill, standing, streams, versus, veth, whois)
from .report import Report

PRIVILEGED = {'xdp': live.cost, 'loader': live.loader, 'sample': live.sample, 'start': live.start,
              'shapes': live.common_shapes, 'other-shapes': live.other_shapes,
              'sharing': standing.sharing, 'standing': standing.together, 'merge': merging.rows, 'veth': veth.peers,
              'changes': standing.changes,
              'queries': scale.queries, 'idle': service.idle, 'crowds': streams.crowds, 'anomaly': anomaly.scoring}
UNPRIVILEGED = {'file': files.top, 'filters': files.filters,
                'scale': scale.captures, 'rows': streams.rows, 'ranges': streams.ranges,
                'growth': streams.growth, 'history': history.history, 'prefixes': prefixes.prefixes,
                'range-join': range_joins.joining, 'whois': whois.dump, 'ipfix': ipfix.capture,
                'clickhouse': clickhouse.export, 'spill': spill.spilling, 'capture': versus.capture,
                'csv': versus.csv_rows, 'json': versus.json_rows, 'xml': versus.xml_rows, 'formats': versus.formats}
PARTS = PRIVILEGED | UNPRIVILEGED


def main():
    chosen = sys.argv[1:] or list(PARTS)
    if not set(chosen) <= set(PARTS):
        sys.exit(f'The parts are: {" ".join(PARTS)}')
    if not set(chosen) <= set(UNPRIVILEGED):
        if os.geteuid() != 0:
            sys.exit(f'Attaching to a test link needs root. Without it: make bench ONLY="{" ".join(UNPRIVILEGED)}"')
        lab.enter()
        lab.add_link(live.SECOND_LINK, 'lab2')
        subprocess.run(['ip', 'link', 'set', 'lo', 'up'], check=True)  # for the collectors and ClickHouse
    model = re.search(r'model name\s*: (.*)', pathlib.Path('/proc/cpuinfo').read_text())
    print(f'{model[1] if model else platform.machine()}, {os.cpu_count()} CPUs, Linux {platform.release()}')
    report = Report()
    for name in chosen:
        PARTS[name](report)
    print(f'\n{report.met} targets met, {report.missed} missed')
    return int(report.missed > 0)


if __name__ == '__main__':
    sys.exit(main())
