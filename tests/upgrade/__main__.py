"""Opens what the released commit stored with today's programs, sends more, and checks that everything carries on.

The kernel's tables are new, as after a reboot; tests/system upgrades with them in place. It prints TAP.
"""
import csv
import math
import os
import sys
import tarfile
import traceback

from tests.cli import product
from tests.fleet.server import Server

from . import queries
from .host import ARCHIVE, RECORDED_AT, SECOND, Host, isolated, same

MINUTE, DAY = 60, 86400
UPGRADED = (RECORDED_AT + 5 * MINUTE) * SECOND


class Report:
    def __init__(self):
        self.tests = self.failures = 0

    def test(self, title, function, *arguments):
        self.tests += 1
        try:
            function(*arguments)
            print(f'ok {self.tests} {title}', flush=True)
        except Exception:
            self.failures += 1
            print(f'not ok {self.tests} {title}', *traceback.format_exc().splitlines(), sep='\n# ', flush=True)


def history_is_as_printed(host):
    """Later columns may be added to the output, and later answers to the history."""
    paths = sorted(host.folder.glob('printed/*'))
    assert paths
    for path in paths:
        before, now = product.parse(path.read_text()), host.rows('history', path.name)
        product.same([{name: row.get(name) for name in old} for old, row in zip(before, now)], before, path.name)
    assert {row['finding'] for row in host.rows('history', '--verify')} <= {'sound', 'gap'}


def history_can_be_queried(host):
    rows = host.rows('SELECT src_ip, SUM(n) AS n, SUM(bytes) AS bytes FROM senders GROUP BY src_ip')
    same([(row['src_ip'], row['n'], row['bytes']) for row in rows], host.truth().execute(queries.BY_SOURCE))


def definitions_are_kept(host):
    same([(row['name'], row['query']) for row in host.rows('ls')], queries.REGISTERED.items())
    assert 'failed' not in host.run('pktql', 'ls')


def the_gap_is_admitted(host):
    assert [row['quality'] for row in host.rows('show', 'total')] == ['short']
    assert any(row['finding'] == 'gap' for row in host.rows('history', 'senders', '--verify'))


def only_totals_of_another_meaning_are_partial(host):
    partial = {name for name, query in queries.ADDED.items()
               if not query.history and any(row['quality'] == 'partial' for row in host.rows('show', name))}
    assert partial == {'revised', 'revised_peers'}, partial
    assert host.log.read_text().count('another meaning') == 2


def samples_keep_their_bounds(host):
    """Bernstein's inequality at 95%, for a count with a variance of 3 for each packet, is the least bound there is."""
    sent, = host.truth().execute('SELECT COUNT(*) FROM sent').fetchone()
    risk = math.log(2 / 0.05)
    for name in ('sampled', 'sampled_median'):
        row, = host.rows('show', name)
        margin = row['error'] * row['n']
        assert row['quality'] == 'estimated' and margin >= 0.99 * (math.sqrt(2 * risk * 3 * row['n']) + 8 * risk), row
        assert abs(row['n'] - sent) < 2 * margin, (row, sent)


def alerts_carry_on(host):
    """`quiet` was firing, so its next event resolves it. `busy` fires once for each source, in either run."""
    events = host.rows('alerts')
    assert [event['id'] for event in events] == list(range(1, len(events) + 1))
    changes = [event for event in events if event['state'] in ('firing', 'resolved')]
    quiet = [event for event in changes if event['alert'] == 'quiet']
    assert all(event['state'] == ('firing', 'resolved')[place % 2] for place, event in enumerate(quiet)), quiet
    assert next(event['state'] for event in quiet if event['ts'] > UPGRADED) == 'resolved'
    busy = [event for event in changes if event['alert'] == 'busy']
    same([(event['src_ip'], event['state']) for event in busy],
         host.truth().execute(f"SELECT src_ip, 'firing' FROM sent GROUP BY 1 HAVING COUNT(*) >= {queries.BUSY}"))
    assert busy[0]['ts'] < UPGRADED < busy[-1]['ts']


def delivery_carries_on(host):
    stored = len(host.rows('alerts'))
    host.deliver_alerts()
    delivered = [event['id'] for event in product.parse((host.folder / 'delivered').read_text())]
    assert delivered == list(range(1, max(stored, len(delivered)) + 1)), delivered


def forecasts_carry_on(host):
    """They are those of one unbroken run over the same counts. A new series would have none for 24 windows."""
    rows = [row for row in host.rows('history', 'forecast') if row['quality'] == 'exact']
    text = 'ts,n\n' + ''.join(f'{row["window_start"] // SECOND}.{row["window_start"] % SECOND:09},{row["n"]}\n'
                              for row in rows + [{'window_start': host.now() + SECOND, 'n': 0}])
    unbroken = {row['window_start']: row for row in product.rows(
        'SELECT EXPECTED(SUM(n)) AS expected, ANOMALY(SUM(n)) AS score FROM s [TUMBLE 100ms]', '--stream', 's=-',
        input=text.encode())}
    later = [row for row in rows if row['window_start'] > UPGRADED]
    assert later
    for row in later:
        wanted = unbroken[row['window_start']]
        assert all(row[name] is not None and math.isclose(row[name], wanted[name], rel_tol=1e-6, abs_tol=1e-6)
                   for name in ('expected', 'score')), (row, wanted)


def ipfix_carries_on(host):
    with host.exporting_ipfix() as exporter:
        host.await_ipfix(host.now())
        exporter.terminate()
        assert exporter.wait() == 0
    database = host.truth()
    database.execute('CREATE TABLE got (src_ip, dst_ip, proto INT, src_port INT, dst_port INT, n, bytes, flags)')
    database.executemany('INSERT INTO got VALUES (?, ?, ?, ?, ?, ?, ?, ?)',
                         csv.reader((host.folder / 'collected').read_text().splitlines()))
    flow = 'src_ip, dst_ip, proto, IFNULL(src_port, 0), IFNULL(dst_port, 0)'
    same(database.execute(f'SELECT {flow}, SUM(n), SUM(bytes) FROM got GROUP BY {flow}'),
         database.execute(f'SELECT {flow}, COUNT(*), SUM(len - 14) FROM sent GROUP BY {flow}'))


def clickhouse_carries_on(host):
    """Into the released exporter's table. The raw table shows any row that is sent twice, and the view must not."""
    def check(table):
        rows = server.sql(f'SELECT src_ip, sum(n), sum(bytes) FROM {table} GROUP BY src_ip').splitlines()
        same([(source, int(n), int(size)) for source, n, size in map(str.split, rows)],
             host.truth().execute(queries.BY_SOURCE))

    with Server(host.folder / 'server') as server:
        for statement in (host.folder / 'clickhouse.sql').read_text().split(';')[:-1]:
            server.sql(statement)
        server.sql('SYSTEM STOP MERGES')
        server.sql('INSERT INTO senders_raw FORMAT TSV\n' + (host.folder / 'clickhouse.tsv').read_text())
        host.export_clickhouse(server)
        check('senders_raw')
        host.export_clickhouse(server, position='none-yet')
        check('senders')


def files_still_own_their_queries(host):
    (host.folder / 'queries.d/filed_total.cql').unlink()
    host.run('pktql', 'reload')
    assert {row['name'] for row in host.rows('ls')} == queries.REGISTERED.keys() - {'filed_total'}


def restart(host, seconds_after_recording):
    """As after a reboot."""
    host.stop()
    host.run('pktql-load', 'detach', '--all')
    host.set_clock(seconds_after_recording)
    host.attach()
    host.start()
    host.await_answers()


def run(host, report):
    host.set_clock(5 * MINUTE)
    report.test('with no daemon, each history is as the released pktql printed it', history_is_as_printed, host)
    host.start()
    report.test('every definition is registered, and the removed one is not', definitions_are_kept, host)
    host.send_round(4)
    host.await_answers()
    for name in queries.CHECKED:
        report.test(f'{name} counts all that was sent, once', host.check, name)
    for check in (the_gap_is_admitted, history_can_be_queried, alerts_carry_on, delivery_carries_on,
                  forecasts_carry_on, ipfix_carries_on, clickhouse_carries_on,
                  only_totals_of_another_meaning_are_partial, samples_keep_their_bounds):
        report.test(check.__name__.replace('_', ' '), check, host)

    restart(host, 14 * MINUTE)
    host.first_recent_round = 4
    for name in queries.CHECKED:
        report.test(f'{name} is right once the old packets have left the sliding windows', host.check, name)

    report.test('a restart changes no quality', only_totals_of_another_meaning_are_partial, host)

    restart(host, 400 * DAY)
    report.test('the hour that spans the upgrade is whole', host.check, 'hourly',
                queries.Query(queries.DEFINITIONS['hourly'], queries.BY_SOURCE, queries.SUMMED))
    report.test('a year later, the totals stand', host.check, 'by_flow')
    report.test('a year later, each history still starts as it did', history_is_as_printed, host)
    report.test('a query from a file goes with its file', files_still_own_their_queries, host)
    host.stop()


def main():
    if os.geteuid():
        print('1..1\nok 1 upgrade # SKIP needs root')
        return 0
    report = Report()
    with isolated() as folder, Host(folder) as host, tarfile.open(ARCHIVE) as archive:
        archive.extractall(host.folder)
        run(host, report)
        if report.failures:
            print("# The daemon's log:", *host.log.read_text().splitlines()[-30:], sep='\n# ')
    print(f'1..{report.tests}')
    return int(report.failures > 0)


if __name__ == '__main__':
    sys.exit(main())
