"""The checks of clickhouse.bats. Each runs in an empty folder, with the store in state/ and a server of its own."""
import base64
import collections
import contextlib
import gzip
import http.client
import http.server
import os
import pathlib
import re
import shutil
import sqlite3
import ssl
import struct
import subprocess
import threading
import time

from tests.fleet.server import LOOPBACK, Server, configure
from tests.harness import places

SECOND = 10**9
START = 1704067200 * SECOND
SECRET = 'hunter2 :=&#'
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.lower().endswith('_proxy')}
EXPORT = [places.PKTQL, 'export', 'clickhouse', '--position=position']
FOREVER = 10**9  # seconds

Row = collections.namedtuple('Row', 'values quality error', defaults=('exact', None))


def field(kind, value):
    return '' if value is None else 'x' + value.hex() if kind == 'TEXT' else value


class Query:
    """Writes one definition's answers, and keeps in `rows` what ClickHouse should show of them."""

    def __init__(self, name='talkers', columns=(('INT', b'n'),), number=1, made=START, windowed=True):
        self.name, self.columns, self.number, self.windowed = name, columns, number, windowed
        self.set_back_by = 0
        self.now, self.rows, self.lines = made, [], [self.definition(made)]

    def definition(self, made=0):
        return ('define', self.number, self.name, made, int(self.windowed),
                *(part for kind, name in self.columns for part in (kind, field('TEXT', name))))

    def answer(self, *rows, length=SECOND, quality='exact'):
        start, self.now = self.now, self.now + length
        batch = (self.now + self.set_back_by) // SECOND
        self.lines.append(('begin', self.number, batch, start if self.windowed else self.now, self.now, quality))
        for row in (row if isinstance(row, Row) else Row((row,)) for row in rows):
            self.lines.append(('row', row.quality, field('FLOAT', row.error),
                               *(field(kind, value) for (kind, _), value in zip(self.columns, row.values))))
            self.rows.append((start if self.windowed else None, self.now, batch, row))
        self.lines.append(('end',))
        return self

    def set_clock_back(self, seconds):
        self.now -= seconds * SECOND
        self.set_back_by += seconds * SECOND
        return self

    def count(self, windows):
        for _ in range(windows):
            self.answer(len(self.rows), 7, 7)
        return self

    def commit(self, *lines, hot=FOREVER, kept=FOREVER):
        text = ''.join('\t'.join(map(str, line)) + '\n' for line in [*self.lines, *lines, ('now', self.now)])
        subprocess.run([places.BUILD / 'tests/tools/answers', 'state', str(hot), str(kept)], input=text, text=True,
                       check=True)
        self.lines = [self.definition()]
        return self

    def numbers(self):
        return [(end, row.values[0]) for _, end, _, row in self.rows]


def numbers(server, name='talkers'):
    if server.sql(f'EXISTS TABLE {name}') == '0\n':
        return None
    return sorted(tuple(map(int, line.split())) for line in server.sql(f'SELECT pktql_end, n FROM {name}').splitlines())


def in_store(statement):
    with contextlib.closing(sqlite3.connect('state/store.db')) as store, store:
        return store.execute(statement).fetchall()


def export(*arguments, status=0):
    done = subprocess.run([*EXPORT, '--once', *arguments], capture_output=True, text=True, env=ENVIRONMENT, timeout=120)
    assert done.returncode == status and not done.stdout, done
    return done.stderr


@contextlib.contextmanager
def following(*arguments):
    with open('log', 'a') as log, subprocess.Popen([*EXPORT, '--every=20ms', *arguments], stderr=log,
                                                   env=ENVIRONMENT) as process:
        try:
            yield process
        finally:
            process.kill()


def logged():
    return pathlib.Path('log').read_text()


def wait_for(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline, logged()
        time.sleep(0.02)


class Relay(http.server.BaseHTTPRequestHandler):
    """Each insert takes the next of the proxy's `faults`. A function is called once the server has the rows."""

    def do_POST(self):
        body = self.rfile.read(int(self.headers['Content-Length']))
        inserts = gzip.decompress(body).startswith(b'INSERT')
        fault = self.server.faults.pop(0) if inserts and self.server.faults else None
        self.server.inserts += inserts
        if isinstance(fault, tuple):
            return self.reply(*fault)
        with contextlib.closing(http.client.HTTPConnection(LOOPBACK, self.server.target)) as onward:
            headers = {name: value for name, value in self.headers.items() if name != 'Content-Length'}
            onward.request('POST', self.path, body[:len(body) // 2] if fault == 'cut' else body, headers)
            response = onward.getresponse()
            text = response.read()
        if callable(fault):
            fault()
        elif not fault:
            self.reply(response.status, text)

    def reply(self, status, text):
        self.send_response(status)
        self.send_header('Content-Length', len(text))
        self.end_headers()
        self.wfile.write(text)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def proxy(server, certificate=None):
    with http.server.ThreadingHTTPServer((LOOPBACK, 0), Relay) as relay:
        relay.target, relay.faults, relay.inserts = server.http_port, [], 0
        relay.url = f'{"https" if certificate else "http"}://{LOOPBACK}:{relay.server_port}'
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            relay.socket = context.wrap_socket(relay.socket, server_side=True)
        threading.Thread(target=relay.serve_forever, args=[0.02], daemon=True).start()
        yield relay
        relay.shutdown()


def decoded(data, types):
    """The rows of an answer in RowBinary."""
    at = 0

    def take(kind):
        nonlocal at
        if kind.startswith('Nullable('):
            return None if take('UInt8') else take(kind[9:-1])
        if kind == 'String':
            size = shift = 0
            while (byte := take('UInt8')) & 0x80:
                size, shift = size | (byte & 0x7f) << shift, shift + 7
            form = f'{size | byte << shift}s'
        else:
            form = {'UInt8': 'B', 'Int64': '<q', 'UInt64': '<Q', 'Float64': '<d'}.get(kind, '<I')
        at += struct.calcsize(form)
        return struct.unpack_from(form, data, at - struct.calcsize(form))[0]

    while at < len(data):
        yield tuple([take(kind) for kind in types])


def values():
    hostile = b"a`b'c\\\n\t\"); DROP TABLE x; --\xff"
    columns = [('INT', b'sum(len)'), ('FLOAT', b'a.b'), ('BOOL', b'select'), ('TEXT', hostile), ('TIME', b'pktql_host'),
               ('IP', 'é'.encode() * 40), ('PREFIX', 'é'.encode() * 41), ('MAC', b'src_ip/24')]
    first = Row((-2**63, 0.1, 1, hostile, START + 1, '192.0.2.1', '192.0.2.0/24', '02:00:00:00:00:01'))
    rows = [first, first, Row((None,) * 8), Row((0, 0.0, 0, b'', 0, '::ffff:192.0.2.1', '::/0', None), 'short'),
            Row((2**63 - 1, 1e300, 0, b'\\N' * 200, -1, '2001:db8::1', '2001:db8::/32', None), 'estimated', 0.125),
            first._replace(quality='partial'), Row((5,) + (None,) * 7, 'other')]
    host = "it's\\ `a`\nhost"
    queries = [Query('Odd-one', columns), Query('plain', columns, 2, windowed=False)]
    for query in queries:
        for length in [SECOND // 4, SECOND // 4, SECOND if query.windowed else 0] * 20:
            query.answer(*rows, length=length)
        query.commit()

    def expected(query):
        for start, end, batch, row in query.rows:
            own = (value.encode() if isinstance(value, str) else value for value in row.values)
            error = 0.0 if row.quality in ('exact', 'short') else row.error
            yield (start and start // SECOND, end // SECOND, *own, row.quality.encode(), error, host.encode(), batch,
                   START, start, end)

    def binary(statement, types):
        return decoded(server.sql(f'{statement} FORMAT RowBinary').encode(errors='surrogateescape'), types)

    with Server('server') as server:
        server.sql('CREATE DATABASE `a&b c`')
        keyed = {}
        for tier in 'hot', 'cold':
            assert export('--database=a&b c', f'--host={host}', server.url, 'ODD-one', 'plain') == ''
            for query in queries:
                table = f'`a&b c`.`{query.name.lower()}`'
                described = [line.split('\t')[1] for line in server.sql(f'DESCRIBE TABLE {table}').splitlines()]
                whole = set(binary(f'SELECT * FROM {table}', described))
                assert whole == keyed.setdefault(table, whole), 'a row has another key once it is cold'
                found = [row[:-2] for row in binary(f'SELECT * FROM {table}', described)]
                assert collections.Counter(found) == collections.Counter(expected(query)), (tier, found)
            shutil.rmtree('position')
            queries[0].now += 3600 * SECOND
            queries[0].commit(hot=1)
            assert in_store('SELECT DISTINCT tier FROM answers') == [(1,)]
        names = [name for name, in binary("SELECT name FROM system.columns WHERE table = 'plain'", ['String'])]
        assert names[2:10] == [b'sum(len)', b'a.b', b'select', hostile, b'pktql_host_2', 'é'.encode() * 32,
                               'é'.encode() * 32 + b'_2', b'src_ip/24'], names


def replays():
    query = Query().count(5).commit()
    with Server('server') as server, proxy(server) as relay:
        def agrees(expected, inserts, *options):
            relay.inserts = 0
            said = export(*options, relay.url, 'talkers')
            assert numbers(server) == sorted(expected) and relay.inserts == inserts, (numbers(server), relay.inserts)
            return said

        agrees(query.numbers()[6:], 1, '--from=2024-01-01T00:00:02Z')
        server.sql('SYSTEM STOP MERGES')
        agrees(query.count(2).commit().numbers()[6:], 1, '--from=now')
        agrees(query.numbers()[6:], 0)
        shutil.rmtree('position')
        agrees(query.numbers(), 1)
        assert int(server.sql('SELECT count() FROM talkers_raw')) > len(query.rows)

        # After a power cut the daemon answers a window again from part of its packets, and uses ids again.
        shutil.copytree('state', 'before')
        agrees(query.count(3).commit().numbers(), 1)
        shutil.rmtree('state')
        os.rename('before', 'state')
        Query('other', number=2).count(9).commit()
        query.now -= SECOND
        query.answer(1, quality='short').commit().rows.pop()
        agrees(query.numbers(), 0)
        agrees(query.count(1).commit().numbers(), 1)

        # The clock is set back, and the second time the new answers hide within a cold block.
        query.now -= 4 * SECOND
        agrees(query.count(2).commit().numbers(), 1)
        query.now -= 5 * SECOND
        query.count(2).now += 3600 * SECOND
        query.commit(hot=1)
        assert in_store('SELECT tier FROM answers WHERE query = 1') == [(1,)]
        agrees(query.numbers(), 1)
        agrees(query.numbers(), 0)

        # A new store has the same ids and batches, and here even the same windows and rows.
        shutil.rmtree('state')
        new = Query(made=START + 1)
        new.now = START
        assert 'the store is a new one' in agrees(query.numbers() + new.count(2).commit().numbers(), 1)
        again = Query(number=2, made=new.now).count(1)
        new.commit(('remove', 1))
        assert agrees(query.numbers() + new.numbers() + again.commit().numbers(), 1) == ''
        shutil.rmtree('position')
        agrees(query.numbers() + 2 * (new.numbers() + again.numbers()), 2, '--host=twin')


def failures():
    with Server('server') as server, proxy(server) as relay:
        with following('--timeout=2s', relay.url, 'talkers') as process:
            wait_for(lambda: 'waiting: ' in logged())
            query = Query().commit()
            wait_for(lambda: numbers(server) == [])
            server.sql('SYSTEM STOP MERGES')
            for fault, words in [(lambda: None, 'no answer from ClickHouse'), ('cut', 'no answer from ClickHouse'),
                                 ((200, b'Code: 252. Too many parts'), 'Too many parts'), ((302, b''), 'redirects'),
                                 ((200, b'<html>'), 'does not answer as ClickHouse does')]:
                os.truncate('log', 0)
                relay.faults.append(fault)
                query.count(200).commit()
                wait_for(lambda: 'caught up' in logged())
                assert words in logged() and numbers(server) == sorted(query.numbers()), logged()
            relay.faults.append(process.kill)
            query.count(2).commit()
            process.wait()
        assert numbers(server) == sorted(query.numbers())

        # One answer takes three inserts, and the exporter is stopped while the second has no reply.
        large = Query('large', [('INT', b'n'), ('TEXT', b'filler')], 2)
        large.answer(*[Row((number % 2, b'.' * (1 << 20))) for number in range(35)]).commit()
        with following(relay.url, 'large') as process:
            relay.faults += [None, lambda: process.terminate() or process.wait()]
            assert process.wait() == 0 and len(numbers(server, 'large')) == 32
        relay.faults.append(lambda: time.sleep(1))
        assert 'Timeout' in export('--timeout=300ms', relay.url, 'talkers', status=1)
        assert export(relay.url, 'talkers', 'large') == ''
        assert numbers(server) == sorted(query.numbers()) and numbers(server, 'large') == sorted(large.numbers())


def salvages():
    query = Query().count(3).commit()
    with Server('server') as server, following(server.url, 'talkers') as process:
        def zero_first_page():
            with open('state/store.db', 'r+b') as store:
                store.write(bytes(4096))

        for damage, notice in (zero_first_page, 'it is damaged'), (lambda: os.truncate('state/store.db', 0), 'emptied'):
            wait_for(lambda: numbers(server) == sorted(query.numbers()))
            damage()
            wait_for(lambda: notice in logged())
            query.count(2).commit()
        wait_for(lambda: numbers(server) == sorted(query.numbers()))
        assert process.poll() is None and os.path.exists('state/store.db-damaged-older')


def losses():
    query = Query().count(2).commit()
    with Server('server') as server:
        def names(first, last, reason):
            said = export('--strict', server.url, 'talkers', status=5)
            assert f'windows from 2024-01-01T{first}Z to 2024-01-01T{last}Z are lost: {reason}' in said, said
            assert said.count('\n') == 2 and export('--strict', server.url, 'talkers') == ''
            assert numbers(server) == sorted(query.numbers())

        assert 'no_such' in export('--database=no_such', server.url, 'talkers', status=1)
        query.count(2).now += 3596 * SECOND
        query.count(1).commit(kept=60)
        del query.rows[:12]
        names('00:00:00', '00:00:04', 'they expired')
        query.count(8).commit()
        del query.rows[3:]
        query.now += 3591 * SECOND
        query.count(1).commit(kept=60)
        names('01:00:01', '01:00:09', 'they expired')
        query.now += 9 * SECOND
        query.count(1).commit(('gap', 0, query.now - 10 * SECOND, query.now - SECOND, 'the machine was off'))
        names('02:00:01', '02:00:10', 'the machine was off')
        query.count(2).commit()
        in_store('UPDATE answers SET block_sum = 1 WHERE id = (SELECT max(id) - 1 FROM answers)')
        del query.rows[-6:-3]
        names('02:00:11', '02:00:12', 'their block is damaged')
        query.answer(quality='partial').commit()
        assert 'may have had rows' in export(server.url, 'talkers') and export(server.url, 'talkers') == ''
        shutil.rmtree('position')
        assert 'up to 2024-01-01T01:00:09Z have expired' in export(server.url, 'talkers')


def schemas():
    query, other = Query().count(1).commit(), Query('other', number=2).count(1).commit()
    with Server('server') as server:
        def refuses(words):
            other.count(1).commit()
            said = export(server.url, 'talkers', 'other', status=1)
            assert words in said and said.count('\n') == 1 and numbers(server, 'other') == sorted(other.numbers()), said
            return said

        Query('syns', [], 9).commit()
        assert 'is a view or a stream' in export(server.url, 'syns', status=2)
        printed = subprocess.check_output([*EXPORT, '--print-schema', 'talkers'], text=True).splitlines()
        for wrong, table, words in [(printed[0].replace('Replacing', ''), 'talkers_raw', 'could double or lose rows'),
                                    (printed[0].replace(', pktql_row)', ')'), 'talkers_raw', 'could double or lose'),
                                    ('CREATE TABLE talkers (n Int8) ENGINE = Log', 'talkers', 'where the view')]:
            server.sql(wrong)
            refuses(words)
            server.sql(f'DROP TABLE {table}')
        for statement in printed:
            server.sql(statement)
        server.sql('ALTER TABLE talkers_raw MODIFY COLUMN n Nullable(Int8)')
        refuses('`n` of talkers_raw is Nullable(Int8), and the query needs Nullable(Int64)')
        server.sql('ALTER TABLE talkers_raw MODIFY COLUMN n Nullable(Int64)')

        wider = Query(columns=[('INT', b'n'), ('IP', b'peer')], number=3, made=query.now).answer(Row((9, '::1')))
        query.commit(('remove', 1))
        wider.commit()
        said = refuses('has no column `peer`')
        assert numbers(server) == sorted(query.numbers())
        server.sql(re.search('ALTER TABLE [^,]*', said)[0])
        refuses('drop the view')
        server.sql('DROP TABLE talkers')
        assert export(server.url, 'talkers') == '' and numbers(server) == sorted(query.numbers() + wider.numbers())
        assert server.sql('SELECT n FROM talkers WHERE peer IS NOT NULL') == '9\n'

        retyped = Query(columns=[('INT', b'n'), ('INT', b'peer')], number=4, made=wider.now).answer(Row((1, 2)))
        wider.commit(('remove', 3))
        retyped.commit()
        refuses('the query needs Nullable(Int64)')
        for table in 'talkers', 'talkers_raw':
            server.sql(f'DROP TABLE {table}')
        assert export(server.url, 'talkers') == ''
        shutil.rmtree('position')
        assert '--from' in refuses('an earlier definition, made at 2024-01-01T00:00:01Z, has Nullable(String)')
        shutil.rmtree('position')
        assert export('--from=2024-01-01T00:00:02Z', server.url, 'talkers') == ''

        Query('virtual', [('INT', b'_part'), ('INT', b'_part_index')], 5).answer(Row((41, 42))).commit()
        assert export(server.url, 'virtual') == ''
        assert server.sql('SELECT _part_2, _part_index_2 FROM virtual') == '41\t42\n'


def layouts():
    query = Query().count(2).commit()
    server = Server('server')
    configure('server', LOOPBACK, server.http_port, server.tcp_port, {}, shards=[LOOPBACK])
    with server:
        def remake(table, definition):
            server.sql(f'DROP TABLE IF EXISTS {table}')
            server.sql(f'CREATE {"VIEW" if "SELECT" in definition else "TABLE"} {table} AS {definition}')

        def spread(table, arguments):
            remake(f'fleet.{table}', f'default.talkers_raw ENGINE = Distributed(fleet, default, {arguments})')

        assert export(server.url, 'talkers') == ''
        shutil.rmtree('position')
        remake('talkers', 'SELECT *, 1 AS FINAL_one FROM talkers_raw')
        assert 'must read talkers_raw with FINAL' in export(server.url, 'talkers', status=1)
        assert numbers(server) == sorted(query.numbers())
        remake('talkers', 'SELECT * from `talkers_raw`\n final WHERE n >= 0')
        assert export(server.url, 'talkers') == ''

        fleet = '--database=fleet', server.url, 'talkers'
        server.sql('CREATE DATABASE fleet')
        for key, view, words in [('rand()', 'talkers', 'sharding key'), ('pktql_row', 'talkers_raw', "shards' views"),
                                 ('pktql_row', "'talkers_raw', rand()", "shards' views")]:
            spread('talkers_raw', f'talkers_raw, {key}')
            spread('talkers', view)
            assert words in export(*fleet, status=1)
        spread('talkers_raw', 'talkers_raw, cityHash64(pktql_host)')
        spread('talkers', 'talkers')
        remake('talkers', 'SELECT * FROM talkers_raw')
        assert 'default.talkers could double rows: it must be a view' in export(*fleet, status=1)
        remake('talkers', 'SELECT * FROM talkers_raw FINAL')
        remake('plain', 'talkers_raw ENGINE = MergeTree ORDER BY window_end')
        spread('talkers_raw', "'plain', cityHash64(pktql_host)")
        assert 'default.plain could double rows: it must be a Replacing' in export(*fleet, status=1)
        spread('talkers_raw', 'talkers_raw, cityHash64(pktql_host)')
        wider = Query(columns=[('INT', b'n'), ('IP', b'peer')], number=2, made=query.now).answer(Row((9, '::1')))
        query.commit(('remove', 1))
        wider.commit()
        alter = re.search("ALTER TABLE (.*) on each shard's table", export(*fleet, status=1))[1]
        for database in 'default', 'fleet':
            server.sql(f'ALTER TABLE {database}.{alter}')
        remake('talkers', 'SELECT * FROM talkers_raw FINAL')
        spread('talkers', 'talkers')
        assert export(*fleet) == '' and numbers(server, 'fleet.talkers') == sorted(query.numbers() + wider.numbers())


def secrets():
    query = Query().count(3).commit()
    subprocess.run(['openssl', 'req', '-x509', '-newkey', 'ed25519', '-nodes', '-subj', '/CN=test', '-addext',
                    f'subjectAltName=IP:{LOOPBACK}', '-keyout', 'both.pem', '-out', 'ca.pem'], check=True,
                   capture_output=True)
    with open('both.pem', 'a') as both:
        both.write(pathlib.Path('ca.pem').read_text())
    login = pathlib.Path('login')
    token = base64.b64encode(f'pktql:{SECRET}'.encode())
    with Server('server', {'pktql': SECRET}) as server, proxy(server, 'both.pem') as relay:
        arguments = '--credentials=login', '--ca-file=ca.pem', relay.url, 'talkers'
        login.write_text(f'user=pktql\npassword={SECRET}x\n')
        assert 'certificate' in export('--credentials=login', relay.url, 'talkers', status=1)
        with following(*arguments) as process:
            wait_for(lambda: logged().count('refused the user or the password') > 1)
            shown = pathlib.Path(f'/proc/{process.pid}/cmdline').read_bytes()
            process.terminate()
            assert process.wait() == 5 and numbers(server) is None
        login.write_text(f'# for the test\r\npassword={SECRET}\r\nuser=pktql\r\n')
        relay.faults += [(502, b'Authorization: Basic ' + token), (500, f'Code: 1. {SECRET}'.encode())]
        said = logged() + export(*arguments, status=1) + export(*arguments, status=1) + export(*arguments)
        assert numbers(server) == sorted(query.numbers())
        for text in said.encode(), shown, *(path.read_bytes() for path in [*pathlib.Path('position').iterdir(),
                                                                           pathlib.Path('server/server.log')]):
            assert b'hunter2' not in text and token not in text, text
