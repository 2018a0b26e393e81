"""The checks of saved_files.bats: files that people write by hand, in each way that an editor may save them."""
import base64
import contextlib
import http.server
import itertools
import threading

from . import clickhouse, product, samples


def variants(text):
    for end, encoding, last in itertools.product(['\n', '\r\n', '\r'], ['utf-8', 'utf-8-sig', 'utf-16'], ['', '\n']):
        yield product.file((text + last).replace('\n', end).encode(encoding), 'saved')


def query():
    path = product.file(samples.pcap(samples.packets(5)))
    for saved in variants("SELECT 'é' AS e, COUNT(*) AS n -- all\nFROM packets -- none\nWHERE len < 0"):
        assert product.parse(product.run('-r', path, '-o', 'json', '-f', saved).stdout) == [{'e': 'é', 'n': 0}]
    for saved in variants('-- wrong\nSELECT\nlem FROM packets\nWHERE tcp'):
        assert b'  line 3: lem FROM packets\n' in product.run('check', '-f', saved, status=2).stderr
    for data, words in [(b'SELECT 1\0 FROM packets', 'NUL'), ('SELECT 1'.encode('utf-32'), 'NUL'),
                        ((' ' * 300_000).encode('utf-16'), 'longer than')]:
        product.one_message(product.run('check', '-f', product.file(data, 'saved'), status=2), 'saved', words)


class Refuser(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers['Content-Length']))
        self.server.logins.append(self.headers['Authorization'])
        self.send_error(403)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def refusing_server():
    with http.server.HTTPServer(('127.0.0.1', 0), Refuser) as server:
        server.logins = []
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()


def credentials():
    clickhouse.Query().count(1).commit()
    with refusing_server() as server:
        for saved in variants('# login\nuser=me\n \npassword=sécret'):
            product.run('export', 'clickhouse', '--once', '--position=position', '--credentials', saved,
                        f'http://127.0.0.1:{server.server_port}', 'talkers', status=1, env=clickhouse.ENVIRONMENT)
            assert server.logins.pop() == 'Basic ' + base64.b64encode('me:sécret'.encode()).decode()
            server.logins.clear()


def webhook():
    """The third line is the wrong one, so all three were read."""
    for saved in variants('# hook\nhttp://127.0.0.1:1/\nno header'):
        product.one_message(product.run('alerts', '--webhook-file', saved, status=2), 'line 3 follows the URL')


def position():
    for saved in variants('pktql-position 7\nid 1\n'):
        product.one_message(product.run('alerts', '--exec', ':', '--position', saved, status=1), 'version 7')
    for data, words in [(b'pktql-position 1\nid 5\ntime 6\n\0origin 7\n', 'NUL'),
                        (b'pktql-position 1\nid 5\ntime 6', 'does not end with a newline')]:
        done = product.run('alerts', '--exec', ':', '--position', product.file(data, 'saved'), status=1)
        product.one_message(done, 'damaged', words)
