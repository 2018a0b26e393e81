"""The checks of ipfix_kills.bats: the exporter follows a made-up store, and is killed while it sends."""
import collections
import contextlib
import io
import pathlib
import random
import select
import signal
import socket
import time

from . import clickhouse, ipfix, product
from .samples import SECOND

OPTIONS = ['flows', '--position=position', '--from=2020-01-01 00:00']
DATAGRAM_RECORDS = 21  # of IPv4, at the default MTU


class Store:
    """Each window has a bit of its own in a flow's packets, so a total shows which windows it holds."""

    def __init__(self, rng):
        self.query = clickhouse.Query('flows', [('IP', b'src_ip'), ('IP', b'dst_ip'), ('INT', b'packets'),
                                                ('INT', b'ip_bytes')])
        self.rng, self.windows, self.packets = rng, 0, collections.Counter()

    def add(self, windows, flows=400, **options):
        for _ in range(windows):
            sources = [f'198.18.{n >> 8}.{n & 255}' for n in self.rng.sample(range(2 * flows), flows)]
            self.query.answer(*(clickhouse.Row((source, '198.19.0.1', 1 << self.windows, 40)) for source in sources))
            self.packets.update(dict.fromkeys(sources, 1 << self.windows))
            self.windows += 1
        self.query.commit(**options)

    def is_taken(self):
        position = pathlib.Path('position').read_text()
        return (f'told {self.query.rows[-1][2]}\n' in position
                and f'time {max(row[1] for row in self.query.rows)}\n' in position)


class Run:
    """One exporter, and the collector's end of its session."""

    def __init__(self, process, connection):
        self.process, self.connection, self.received = process, connection, b''

    def read(self, timeout=0.005):
        data = self.connection.recv(65535) if select.select([self.connection], [], [], timeout)[0] else b''
        self.received += data
        return data

    def read_until(self, condition):
        deadline = time.monotonic() + product.PATIENCE
        while not condition():
            assert time.monotonic() < deadline
            self.read()

    def end(self, how):
        """The records of each whole message, as source and packets."""
        self.process.send_signal(how)
        self.read_until(lambda: self.process.poll() is not None)
        while self.read(product.PATIENCE if self.connection.type == socket.SOCK_STREAM else 0):
            pass
        whole = [message for message in ipfix.split(io.BytesIO(self.received))
                 if len(message.data) >= 4 and len(message.data) == int.from_bytes(message.data[2:4])]
        return [[(record.src_ip, record.packets) for record in map(ipfix.as_record, records)]
                for records in ipfix.each_message(whole, [])]


@contextlib.contextmanager
def running(transport, *options):
    if transport == 'tcp':
        with ipfix.over_tcp(*OPTIONS, *options) as (process, connection):
            yield Run(process, connection)
        return
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4 << 20)
        server.bind(('127.0.0.1', 0))
        with product.started('export', 'ipfix', f'127.0.0.1:{server.getsockname()[1]}', '--rate=1000', *OPTIONS,
                             *options) as process:
            yield Run(process, server)


def finish(store, transport, *options):
    with running(transport, *options) as run:
        run.read_until(lambda: run.received and store.is_taken())
        messages = run.end(signal.SIGTERM)
        assert run.process.returncode == 0
        return messages, run.process.stderr.read().decode()


def check(store, runs):
    """Nothing is lost, and a flow's window comes again only after it was in a run's last message. With other timeouts
    it may then share its record with other windows."""
    packets, may_repeat = collections.Counter(), collections.Counter()
    for messages in runs:
        for source, windows in sum(messages, []):
            assert not windows & packets[source] & ~may_repeat[source], f'{source}: some of {windows:b} came twice'
            may_repeat[source] &= ~windows
            packets[source] |= windows
        for source, windows in sum(messages[-1:], []):
            may_repeat[source] |= windows
        assert all(len(records) <= DATAGRAM_RECORDS for records in messages)
    assert packets == store.packets


def random_kills(transport, seed):
    rng, runs = random.Random(seed), []
    store = Store(rng)
    store.add(4)
    for _ in range(20):
        options = [f'--idle={rng.choice([1, 2, 15])}s', f'--active={rng.choice([1, 3, 60])}s',
                   f'--max-flows={rng.choice([1, 300, 10000])}']
        with running(transport, *options) as run:
            size = rng.randrange(1, 50_000)
            run.read_until(lambda: run.received and (len(run.received) >= size or store.is_taken()))
            if rng.random() < 0.3:  # the kill comes while the cache is being emptied
                run.process.terminate()
                run.read(0.3)
            runs.append(run.end(signal.SIGKILL))
        if rng.random() < 0.2:
            store.query.set_clock_back(rng.randint(1, 3))
        elif rng.random() < 0.2:
            store.query.now += rng.choice([5, 700]) * SECOND
        store.add(rng.randint(0, 2), hot=rng.choice([0, clickhouse.FOREVER]))
    check(store, [*runs, finish(store, transport)[0]])


def over_udp():
    random_kills('udp', 1)


def over_tcp():
    random_kills('tcp', 2)


def stall(how):
    """The collector reads nothing until the exporter has ended."""
    store = Store(random.Random(3))
    store.add(2, flows=5000)
    with running('tcp', '--idle=1s', '--active=1s') as run:
        assert b'exporting' in run.process.stderr.readline()
        assert b'taking nothing' in run.process.stderr.readline()
        run.process.send_signal(how)
        run.process.wait(product.PATIENCE)
        first = run.end(how)
    check(store, [first, finish(store, 'tcp')[0]])


def killed_in_a_stall():
    stall(signal.SIGKILL)


def stopped_in_a_stall():
    stall(signal.SIGTERM)


def killed_with_a_full_cache(store):
    with running('udp') as run:
        run.read_until(lambda: run.received and store.is_taken())
        run.process.terminate()
        run.read_until(lambda: len(run.received) > 10_000)
        return run.end(signal.SIGKILL)


def changed_store():
    store = Store(random.Random(4))
    store.add(2, flows=3000)
    killed_with_a_full_cache(store)
    clickhouse.in_store('DELETE FROM answers WHERE id = (SELECT min(id) FROM answers)')
    messages, said = finish(store, 'udp')
    assert 'may come twice' in said
    assert dict(sum(messages, [])) == {source: 2 for source, packets in store.packets.items() if packets & 2}


def position_alone():
    """As the first release wrote it: two of three windows are in the cache, and no file counts the records sent."""
    store = Store(random.Random(5))
    store.add(3)
    start = clickhouse.START
    for sent in (None, b'', bytes(64), b'\xff' * 200):
        product.file(f'pktql-position 1\nid {start}\ntime {start + 2 * SECOND}\norigin {start}\nseen 1\n'
                     f'told {start // SECOND + 2}\n'.encode(), 'position')
        if sent is not None:
            product.file(sent, 'position.sent')
        check(store, [finish(store, 'udp')[0]])


def refused_datagrams():
    """Those that a closed port refused are sent again, although they had been counted."""
    store = Store(random.Random(6))
    store.add(1, flows=10)
    with running('udp', '--idle=1s') as run:
        run.read_until(lambda: run.received and store.is_taken())
        run.connection.close()
        store.add(2, flows=10)
        while b'wait in the store' not in (line := run.process.stderr.readline()):
            assert line
    check(store, [finish(store, 'udp', '--idle=1s')[0]])
