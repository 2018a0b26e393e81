"""Joining the file benchmark's packets to a table of a million address ranges."""
import csv
import ipaddress
import pathlib
import subprocess
import tempfile

from tests.harness import places

from . import files, prefixes

RANGES, COUNTRIES, WIDTH = 1_000_000, 200, 4
FIRST = int(files.FIRST_SOURCE) - RANGES * WIDTH // 2
JOINED = ('SELECT country, COUNT(*) AS n FROM packets JOIN geo ON src_ip BETWEEN first AND last'
          ' GROUP BY country ORDER BY country')


def country_of(address):
    return f'C{(int(address) - FIRST) // WIDTH % COUNTRIES:03}'


def write_table(path):
    """Sorted and without gaps, as DB-IP and IP2Location ship theirs."""
    starts = (ipaddress.ip_address(FIRST + n * WIDTH) for n in range(RANGES))
    path.write_text('first,last,country\n' + ''.join(f'{at},{at + WIDTH - 1},{country_of(at)}\n' for at in starts))


def rows_of(output):
    return [(key, int(count)) for key, count in csv.reader(output.splitlines()[1:])]


def joining(report):
    with tempfile.TemporaryDirectory() as folder:
        capture, empty, table = (pathlib.Path(folder, name) for name in ('flows.pcap', 'empty.pcap', 'geo.csv'))
        files.write_capture(capture)
        with open(capture, 'rb') as file:
            empty.write_bytes(file.read(24))
        write_table(table)
        loading, joined = ([places.PKTQL, '-r', each, '-o', 'csv', '--table', f'geo={table}', JOINED]
                           for each in (empty, capture))
        (_, sources), (load, _), (whole, output) = prefixes.best(
            [places.PKTQL, '-r', capture, '-o', 'csv', 'SELECT src_ip, COUNT(*) FROM packets GROUP BY 1'], loading,
            joined)
        peak = subprocess.run(['time', '-f', '%M', *loading], check=True, capture_output=True, text=True).stderr
    wanted = {}
    for source, count in rows_of(sources):
        country = country_of(ipaddress.ip_address(source))
        wanted[country] = wanted.get(country, 0) + count
    memory, right = int(peak.split()[-1]) * 1024 / 1e6, rows_of(output) == sorted(wanted.items())
    report.heading(f'The file benchmark\'s packets by country, among {RANGES:,} ranges, best of {prefixes.ROUNDS}')
    report.figure('on an empty capture (the load)', f'{load:.3f} s', 'under 2 s', load < 2)
    report.figure('its peak resident memory', f'{memory:.0f} MB', 'under 100 MB', memory < 100)
    report.figure('the whole run', f'{whole:.3f} s', 'at most twice the load', whole <= 2 * load)
    report.figure('answer', 'equal' if right else 'different', 'countries by arithmetic', right)
