"""A throwaway ClickHouse server, with a folder and ports of its own, on loopback or in a test's namespace.

    with Server(folder, users={'pktql': 'secret'}) as server:
        server.sql('SELECT 1')  # server.url is its HTTP address

The user `default` has no password, and is let in only from loopback. From a shell, this becomes the server, on 8123
and 9000, so it belongs in a namespace: python3 -m tests.fleet.server FOLDER --help
"""
import argparse
import os
import pathlib
import socket
import subprocess
import time
import urllib.error
import urllib.request
from xml.sax.saxutils import escape

PROGRAM = 'clickhouse-server'
LOOPBACK = '127.0.0.1'
PATIENCE = 60  # seconds


def account(name, password, network):
    return f'''<{name}><password>{escape(password)}</password><networks><ip>{network}</ip></networks>
        <profile>default</profile><quota>default</quota></{name}>'''


def configure(folder, address, http_port, tcp_port, users, shards=(), extra=''):
    """Writes the settings, and gives the command. The shards' addresses make the cluster `fleet`."""
    folder = pathlib.Path(folder).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    listen = ''.join(f'<listen_host>{host}</listen_host>' for host in sorted({LOOPBACK, address}))
    login = ''.join(f'<user>{name}</user><password>{escape(word)}</password>' for name, word in list(users.items())[:1])
    cluster = ''.join(f'<shard><replica><host>{host}</host><port>{tcp_port}</port>{login}</replica></shard>'
                      for host in shards)
    (folder / 'config.xml').write_text(f'''<yandex>
        <logger><level>information</level><log>{escape(str(folder))}/server.log</log></logger>
        {listen}<http_port>{http_port}</http_port><tcp_port>{tcp_port}</tcp_port>
        <path>{escape(str(folder))}/data/</path><users_config>users.xml</users_config>
        <mark_cache_size>268435456</mark_cache_size><keep_alive_timeout>3</keep_alive_timeout>
        <remote_servers>{cluster and f'<fleet>{cluster}</fleet>'}</remote_servers>{extra}
    </yandex>''')
    accounts = ''.join(account(name, password, '::/0') for name, password in users.items())
    (folder / 'users.xml').write_text(f'''<yandex>
        <profiles><default/></profiles><quotas><default/></quotas>
        <users>{account('default', '', LOOPBACK)}{accounts}</users>
    </yandex>''')
    return [PROGRAM, f'--config-file={folder}/config.xml']


def free_ports():
    with socket.create_server((LOOPBACK, 0)) as first, socket.create_server((LOOPBACK, 0)) as second:
        return first.getsockname()[1], second.getsockname()[1]


class Server:
    """`users` maps names to passwords, and `extra` is XML for config.xml. Data and ports outlast stop()."""

    def __init__(self, folder, users=None, extra=''):
        self.folder = pathlib.Path(folder)
        self.http_port, self.tcp_port = free_ports()
        self.url = f'http://{LOOPBACK}:{self.http_port}'
        self.command = configure(folder, LOOPBACK, self.http_port, self.tcp_port, users or {}, extra=extra)
        self.process = None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        with open(self.folder / 'output', 'a') as output:
            self.process = subprocess.Popen(['setpriv', '--pdeathsig=KILL', *self.command], cwd=self.folder,
                                            stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        deadline = time.monotonic() + PATIENCE
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                self.sql('SELECT 1')
                return
            except OSError:
                time.sleep(0.02)
        self.stop()
        raise RuntimeError(f'ClickHouse did not start: {(self.folder / "output").read_text()}')

    def stop(self):
        self.process.kill()
        self.process.wait()

    def sql(self, statement):
        """The answer's text: tab-separated, unless the statement names a FORMAT."""
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with direct.open(self.url, statement.encode(errors='surrogateescape'), PATIENCE) as response:
                return response.read().decode(errors='surrogateescape')
        except urllib.error.HTTPError as error:
            raise RuntimeError(f'{statement}: {error.read().decode(errors="replace")}') from None


def main():
    parser = argparse.ArgumentParser(description='Become a ClickHouse server that keeps everything in FOLDER.')
    parser.add_argument('folder')
    parser.add_argument('--listen', default=LOOPBACK, metavar='ADDRESS', help='beside loopback')
    parser.add_argument('--user', action='append', default=[], metavar='NAME:PASSWORD')
    parser.add_argument('--shard', action='append', default=[], metavar='ADDRESS',
                        help='of the cluster `fleet`, reached as the first user')
    options = parser.parse_args()
    users = dict(user.split(':', 1) for user in options.user)
    os.execvp(PROGRAM, configure(options.folder, options.listen, 8123, 9000, users, options.shard))


if __name__ == '__main__':
    main()
