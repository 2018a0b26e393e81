"""The same flows in the store and in nfdump's files: their size, searches, top tens and one window, checked."""
import contextlib
import csv
import pathlib
import re
import socket
import sqlite3
import subprocess
import tempfile
import time

from tests.harness import places

ROWS = 10_000_000
FIRST_SECOND = 1_700_000_000
ROUNDS = 5
COLUMNS = 'fmt:%ts %td %pr %sap %dap %flg|%pkt|%byt'
FLOWS = places.BUILD / 'tests/bench/flows'


def run(*command):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, text=True).stdout


def timed(command, rounds=ROUNDS):
    """The least time on the clock, with the files in the page cache, and the output."""
    seconds = []
    for _ in range(rounds):
        began = time.perf_counter()
        output = run(*command)
        seconds.append(time.perf_counter() - began)
    return min(seconds), output


def peak_memory(folder, *command):
    """In MiB."""
    run('time', '-f', '%M', '-o', folder / 'peak', *command)
    return int((folder / 'peak').read_text()) / 1024


@contextlib.contextmanager
def collector(folder):
    """Yields the port of an nfcapd on loopback."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(('127.0.0.1', 0))
        port = probe.getsockname()[1]
    folder.mkdir()
    with subprocess.Popen(['nfcapd', '-4', '-b', '127.0.0.1', '-p', str(port), '-t', '86400', '-w', folder],
                          stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            time.sleep(1)
            yield port
            time.sleep(1)
        finally:
            process.terminate()


def fill(folder):
    """Returns the addresses to search for, each with its rows, packets and bytes."""
    with collector(folder / 'collected') as port:
        lines = run(FLOWS, ROWS, folder / 'state', port).splitlines()
    run('nfdump', '-R', folder / 'collected', '-w', folder / 'uncompressed')
    run('nfdump', '-r', folder / 'uncompressed', '-j', '-w', folder / 'bzip2')
    assert f'Flows: {ROWS}\n' in run('nfdump', '-r', folder / 'uncompressed', '-I'), 'nfcapd lost flows'
    return {address: tuple(map(int, totals)) for address, *totals in map(str.split, lines)}


def pktql(state, *arguments):
    return [places.PKTQL, *arguments, '--state-dir', state, '-o', 'csv']


def totals(rows):
    rows = list(rows)
    return len(rows), sum(int(packets) for packets, _ in rows), sum(int(size) for _, size in rows)


def sizes(report, folder):
    verified = run(*pktql(folder / 'state', 'history', '--verify'))
    assert re.search(rf'\b{ROWS} rows', verified), verified
    with contextlib.closing(sqlite3.connect(f'file:{folder}/state/store.db?mode=ro', uri=True)) as store:
        size, rows = store.execute('SELECT SUM(size), SUM(row_count) FROM answers WHERE tier = 1').fetchone()
    theirs, whole = (folder / 'bzip2').stat().st_size / ROWS, (folder / 'state/store.db').stat().st_size / ROWS
    report.figure('nfdump, bzip2', f'{theirs:.2f} B/row')
    report.figure('cold blocks', f'{size / rows:.2f} B/row', 'no more than nfdump', size / rows <= theirs)
    report.figure('all of store.db, with the hot blocks', f'{whole:.2f} B/row', 'no more than nfdump', whole <= theirs)


def nfdump_rows(output):
    return [line.split('|')[1:] for line in output.splitlines() if '|' in line]


def search(report, folder, condition, theirs, expected=None):
    """With nothing `expected`, nfdump's answer is the check, and there is no target."""
    our_time, output = timed(pktql(folder / 'state', f'SELECT * FROM traffic WHERE {condition}'))
    found = totals((row['packets'], row['bytes']) for row in csv.DictReader(output.splitlines()))
    their_time, output = timed(['nfdump', '-r', folder / 'uncompressed', '-q', '-N', '-o', COLUMNS, theirs])
    assert found == totals(nfdump_rows(output)) == (expected or found) and found[0], condition
    target = ('5x or more', their_time >= 5 * our_time) if expected else ()
    report.figure(f'{condition}: {found[0]:,} rows', f'{our_time * 1000:.0f} ms')
    report.figure(f'  against nfdump, uncompressed: {their_time:.2f} s', f'{their_time / our_time:.1f}x', *target)


def top_ten(report, folder, column, theirs):
    query = (f'SELECT {column}, COUNT(*) AS flows, SUM(packets) AS packets, SUM(bytes) AS bytes FROM traffic'
             f' GROUP BY {column} ORDER BY 4 DESC LIMIT 10')
    our_time, output = timed(pktql(folder / 'state', query))
    found = [[row[column], row['flows'], row['packets'], row['bytes']] for row in csv.DictReader(output.splitlines())]
    their_time, output = timed(['nfdump', '-r', folder / 'uncompressed', '-s', f'{theirs}/bytes', '-n', 10,
                                '-o', 'csv'])
    rows = list(csv.DictReader(output.splitlines()))[:10]
    assert len(found) == 10 and found == [[row[name].strip() for name in ('val', 'fl', 'pkt', 'byt')] for row in rows]
    report.figure(f'top ten of {column} by bytes', f'{our_time * 1000:.0f} ms')
    report.figure(f'  against nfdump, uncompressed: {their_time:.2f} s', f'{their_time / our_time:.1f}x',
                  '3x or more', their_time >= 3 * our_time)


def searches(report, folder, probes):
    """The last of the probes is the commonest."""
    for address, expected in probes.items():
        search(report, folder, f'src_ip = {address}', f'src ip {address}', expected)
    search(report, folder, f'dst_ip = {address}', f'dst ip {address}')
    search(report, folder, f'src_ip = {address} OR dst_ip = {address}', f'host {address}')
    search(report, folder, 'src_port = 40000', 'src port 40000')
    search(report, folder, 'src_ip IN 20.0.0.0/8', 'src net 20.0.0.0/8')
    top_ten(report, folder, 'src_ip', 'srcip')
    top_ten(report, folder, 'dst_port', 'dstport')


def one_window(report, folder):
    slowest = 0
    for second in 0, ROWS // 6000, ROWS // 3000:
        seconds, output = timed(pktql(folder / 'state', 'history', 'traffic', '--at', FIRST_SECOND + second))
        start = time.strftime('%FT%TZ', time.gmtime(FIRST_SECOND + second))
        assert {row['window_start'] for row in csv.DictReader(output.splitlines())} == {start}
        slowest = max(slowest, seconds)
    report.figure('history --at', f'{slowest * 1000:.0f} ms', 'under 100 ms', slowest < 0.1)


def memory(report, folder):
    """Against a store of a tenth of the rows."""
    small = peak_memory(folder, FLOWS, ROWS // 10, folder / 'small')
    large = peak_memory(folder, FLOWS, ROWS, folder / 'large')
    report.figure(f'memory to write; a tenth takes {small:.1f}', f'{large:.1f} MiB', 'within 2 MiB', large < small + 2)
    small, large = (peak_memory(folder, *pktql(folder / state, 'SELECT SUM(bytes), MAX(src_ip) FROM traffic'))
                    for state in ('small', 'large'))
    report.figure(f'memory to scan; a tenth takes {small:.1f}', f'{large:.1f} MiB', 'within 2 MiB', large < small + 2)


def history(report):
    report.heading(f'History of {ROWS:,} flow rows')
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        probes = fill(folder)
        sizes(report, folder)
        searches(report, folder, probes)
        one_window(report, folder)
        memory(report, folder)
