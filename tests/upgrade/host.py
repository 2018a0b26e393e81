"""A test host whose clock is set by the test: its daemon, its exporters, and a log of all that it is sent."""
import collections
import contextlib
import csv
import os
import pathlib
import sqlite3
import subprocess
import tempfile
import time

from tests.cli import collectors, product
from tests.harness import lab, places
from tests.soak.service import Service, wait_for

from . import queries

ARCHIVE = pathlib.Path(__file__).with_name('2736a3f.tar.xz')
RECORDED_AT = 1767225610  # 2026-01-01 00:00:10 UTC
SECOND = 10**9
NOT_ITS_OWN = ('window_start', 'window_end', 'row_number', 'quality', 'error')


@contextlib.contextmanager
def isolated():
    """In a network namespace with a test link, and an empty folder."""
    lab.enter()
    subprocess.run(['ip', 'link', 'set', 'lo', 'up'], check=True)
    with tempfile.TemporaryDirectory() as folder:
        yield pathlib.Path(folder)


def same(got, wanted):
    """As bags of rows, which must not be empty."""
    got, wanted = (collections.Counter(tuple(round(value, 6) if isinstance(value, float) else value for value in row)
                                       for row in rows) for rows in (got, wanted))
    assert got and got == wanted, f'not wanted: {list(got - wanted)[:6]}\nmissing: {list(wanted - got)[:6]}'


class Host(Service):
    def __init__(self, folder, build=places.BUILD):
        super().__init__('host', 'tc', folder, build)
        self.environment['LD_PRELOAD'] = str(places.BUILD / 'tests/upgrade/clock.so')
        self.shift, self.first_recent_round = 0, 1

    def set_clock(self, seconds_after_recording):
        self.shift = RECORDED_AT + seconds_after_recording - int(time.time())
        self.environment['PKTQL_TEST_CLOCK_SHIFT'] = str(self.shift)

    def now(self):
        return time.time_ns() + self.shift * SECOND

    def rows(self, *arguments):
        return product.parse(self.run('pktql', *arguments, '-o', 'json'))

    def await_answers(self):
        """Until all that was sent is stored, and is in each latest answer."""
        now = self.now()
        wait_for('a later second is answered',
                 lambda: any(row['window_end'] > now for row in self.rows('show', 'total')))
        self.settle()

    def send_round(self, number):
        """A second of packets, and some logins."""
        logins = self.folder / f'logins-{number}.csv'
        logins.write_text(f'src,name,seconds\n198.18.1.38,user{number % 2},{number}.25\n198.18.2.75,user{number},1.5\n')
        self.run('pktql', 'feed', 'logins', str(logins))
        subprocess.run([places.BUILD / 'tests/tools/traffic', '--veth', lab.PEER, '--mixed', '--cpu=0', '--packets=250',
                        '--rate=250', f'--seed={number}', f'--log={self.folder}/sent-{number}.csv'], check=True)

    def truth(self):
        """The logs, as the tables that queries.py describes."""
        database = sqlite3.connect(':memory:')
        for table in ('sent', 'logins'):
            load(database, table, [{name: value or None for name, value in row.items()} | {'round': path.stem[-1]}
                                   for path in sorted(self.folder.glob(f'{table}-?.csv'))
                                   for row in csv.DictReader(path.read_text().splitlines())])
        database.execute(f'CREATE VIEW recent AS SELECT * FROM sent WHERE round >= {self.first_recent_round}')
        return database

    def check(self, name, query=None):
        query = query or queries.CHECKED[name]
        with contextlib.closing(self.truth()) as database:
            if query.history:
                load(database, 'history', self.rows('history', name))
                got = database.execute(query.history).fetchall()
            else:
                got = [[value for column, value in row.items() if column not in NOT_ITS_OWN]
                       for row in self.rows('show', name)]
            same(got, database.execute(query.wanted).fetchall())

    def deliver_alerts(self):
        """Adds each event that is not delivered yet to the file `delivered`."""
        self.run('pktql', 'alerts', '--exec', f'cat >>{self.folder}/delivered', f'--position={self.folder}/alerts')

    def export_clickhouse(self, server, position='clickhouse'):
        self.run('pktql', 'export', 'clickhouse', '--once', '--host=sensor', f'--position={self.folder}/{position}',
                 server.url, 'senders')

    @contextlib.contextmanager
    def exporting_ipfix(self):
        """Gives the exporter, and adds what nfcapd gets from it to the file `collected`."""
        with collectors.nfcapd() as found, open(self.folder / 'ipfix.log', 'a') as log:
            with self.spawn('pktql', 'export', 'ipfix', found.address, 'flow_records', '--idle=3s', '--from=-1h',
                            f'--position={self.folder}/ipfix', stderr=log) as exporter:
                try:
                    yield exporter
                finally:
                    exporter.kill()
        with open(self.folder / 'collected', 'a') as file:
            csv.writer(file).writerows(found.records)

    def await_ipfix(self, moment):
        """Until the exporter has taken in the windows up to that time."""
        def has_passed():
            lines = (self.folder / 'ipfix').read_text().splitlines() if os.path.exists(self.folder / 'ipfix') else []
            return int(dict(map(str.split, lines)).get('time', 0)) > moment
        wait_for('the IPFIX exporter has caught up', has_passed)


def load(database, table, rows):
    database.execute(f'CREATE TABLE {table} ({", ".join(f"{name} NUMERIC" for name in rows[0])})')
    database.executemany(f'INSERT INTO {table} VALUES ({", ".join(f":{name}" for name in rows[0])})', rows)
