"""Makes the archive that the upgrade test opens, with the released programs: `make upgrade-fixture`, as root.

Beside the store, the config and the three positions, it holds logs of what was sent, what each destination had got,
and each history as the released pktql printed it. Each exporter is stopped with some of the store still to send.
"""
import contextlib
import pathlib
import sqlite3
import sys
import tarfile

from tests.fleet.server import Server
from tests.soak.service import wait_for

from . import queries
from .host import ARCHIVE, SECOND, Host, isolated

KEPT = ['state/store.db', 'state/store.db-wal', 'pktqld.conf', '*.csv', 'queries.d/*', 'printed/*', 'alerts',
        'delivered', 'ipfix', 'collected', 'clickhouse/senders', 'clickhouse.sql', 'clickhouse.tsv']


def configure(host, hot_history):
    (host.folder / 'pktqld.conf').write_text(f'{queries.CONFIG}hot_history = {hot_history}\n')


def define(host):
    configure(host, '1s')
    (host.folder / 'queries.d').mkdir()
    for name, text in (queries.TABLES | {f'queries.d/{name}.cql': query.cql
                                         for name, query in queries.FILED.items()}).items():
        (host.folder / name).write_text(text)
    host.start()
    for name, text in (queries.REGISTERED | {'removed': queries.REMOVED['removed'].cql}).items():
        if name not in queries.FILED:
            host.run('pktql', 'add', *([] if text.startswith('CREATE') else [name]), text)


def tiers(host):
    with contextlib.closing(sqlite3.connect(f'file:{host.folder}/state/store.db?mode=ro', uri=True)) as store:
        return {tier for tier, in store.execute(
            "SELECT tier FROM answers JOIN queries ON query = queries.id WHERE name = 'senders'")}


def export_clickhouse(host):
    with Server(host.folder / 'server') as server:
        host.export_clickhouse(server)
        (host.folder / 'clickhouse.tsv').write_text(server.sql('SELECT * FROM senders_raw'))
        (host.folder / 'clickhouse.sql').write_text(
            host.run('pktql', 'export', 'clickhouse', '--print-schema', server.url, 'senders'))


def record(host):
    define(host)
    with host.exporting_ipfix():  # it is killed when it has sent the first round, and holds the second in its cache
        host.send_round(1)
        host.await_ipfix(host.now() + 4 * SECOND)
        host.run('pktql', 'rm', 'removed')
        wait_for('there is a cold block', lambda: 1 in tiers(host))
        configure(host, '1h')
        host.run('pktql', 'reload')
        host.send_round(2)
        host.await_ipfix(host.now() + SECOND // 4)
    host.await_answers()
    export_clickhouse(host)
    host.deliver_alerts()
    host.send_round(3)
    host.await_answers()
    for name in queries.CHECKED:
        print(name)
        host.check(name)
    host.stop()
    assert tiers(host) == {0, 1}
    assert any(event['alert'] == 'quiet' for event in host.rows('alerts', '--firing'))
    (host.folder / 'printed').mkdir()
    for name in (queries.REGISTERED | queries.REMOVED).keys() - {'logins', 'web', 'totals'}:
        (host.folder / 'printed' / name).write_text(host.run('pktql', 'history', name, '-o', 'json'))


def main():
    with isolated() as folder, Host(folder, pathlib.Path(sys.argv[1]).resolve()) as host:
        host.set_clock(0)
        record(host)
        with tarfile.open(ARCHIVE, 'w:xz') as archive:
            for pattern in KEPT:
                for path in sorted(host.folder.glob(pattern)):
                    archive.add(path, path.relative_to(host.folder))


if __name__ == '__main__':
    main()
