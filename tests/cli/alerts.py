"""The checks of alerts.bats. Each runs in an empty folder, with the store in state/."""
import contextlib
import csv
import datetime
import http.server
import json
import os
import pathlib
import random
import shutil
import subprocess
import threading
import time

from tests.harness import places

PKTQL = places.BUILD / 'pktql'
START = 1704067200
SECRET = 'hunter2'
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.lower().endswith('_proxy')} | {
    'XDG_STATE_HOME': os.path.abspath('home'), 'TZ': 'UTC'}


class Store:
    """Keeps in `events` what it has stored, as JSON should show it."""

    def __init__(self, second=START):
        self.lines, self.alerts, self.events, self.last, self.second = [], [], [], 0, second

    def define(self, name, key='host', gauge='n'):
        self.alerts.append((name, key, gauge))
        self.lines.append(('define', len(self.alerts), name, key, gauge))
        return len(self.alerts)

    def remove(self, alert):
        self.lines.append(('remove', alert))

    def add(self, alert, group, state='firing'):
        name, key, gauge = self.alerts[alert - 1]
        self.last += 1
        self.second += 1
        self.lines.append(('event', alert, name, state, self.last, self.second, group, 7 * self.last))
        ts = datetime.datetime.fromtimestamp(self.second, datetime.timezone.utc).strftime('%Y-%m-%dT%H:%M:%SZ')
        self.events.append({'id': self.last, 'alert': name, 'state': state, 'ts': ts, key: group,
                            gauge: 7 * self.last, 'quality': 'exact', 'error': 0})

    def commit(self):
        lines = [*self.lines, ('last', self.last, self.second)]
        text = ''.join('\t'.join(map(str, line)) + '\n' for line in lines)
        subprocess.run([places.BUILD / 'tests/tools/events', 'state'], input=text, text=True, check=True)
        self.lines = []
        return self


def filled(count, second=START):
    store = Store(second)
    kinds = [store.define('flood'), store.define('scan', 'source', 'ports')]
    for number in range(count):
        store.add(kinds[number % 3 % 2], f'h{number}')
    return store.commit()


def alerts(*arguments, status=0):
    done = subprocess.run([PKTQL, 'alerts', *arguments], capture_output=True, text=True, env=ENVIRONMENT, timeout=120)
    assert done.returncode == status, done
    return done


@contextlib.contextmanager
def running(*arguments):
    with open('out', 'w') as out, open('err', 'w') as err:
        process = subprocess.Popen([PKTQL, 'alerts', *arguments], stdout=out, stderr=err, env=ENVIRONMENT)
    try:
        yield process
    finally:
        process.kill()
        process.wait()


def stop(process):
    process.terminate()
    assert process.wait(60) == 0, read('err')


def read(path):
    return pathlib.Path(path).read_text() if os.path.exists(path) else ''


def parsed(text):
    return [json.loads(line) for line in text.splitlines()]


def ids(*arguments):
    return [event['id'] for event in parsed(alerts('-o', 'json', *arguments).stdout)]


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, read('err')
        time.sleep(0.002)


class Hook(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        length = int(self.headers['Content-Length'])
        body = self.rfile.read(length)
        if len(body) < length:
            return
        self.server.requests.append((self.path, self.headers, json.loads(body)))
        status = self.server.script.pop(0) if self.server.script else self.server.judge(json.loads(body))
        if status == 200:
            self.server.taken.append(json.loads(body)['id'])
        if status == 'hang':
            self.rfile.read(1)
        elif status != 'drop':
            self.send_response(status)
            self.send_header('Location', '/elsewhere')
            self.send_header('Content-Length', len(SECRET))
            self.end_headers()
            self.wfile.write(SECRET.encode())

    def log_message(self, *_):
        pass


def serve(*script, judge=lambda event: 200):
    """It answers as the script says, and then as the judge does."""
    server = http.server.ThreadingHTTPServer(('127.0.0.1', 0), Hook)
    server.requests, server.script, server.handle_error = [], list(script), lambda *_: None
    server.judge, server.taken = judge, []
    server.url = f'http://user:{SECRET}@127.0.0.1:{server.server_port}/{SECRET}?key={SECRET}'
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server


def received(server):
    return [event for _, _, event in server.requests]


def formats():
    store = filled(5)
    store.remove(1)
    store.add(store.define('flood', 'net', 'n'), '=1+1\x1b[2J')
    store.commit()
    assert parsed(alerts('-o', 'json').stdout) == store.events
    rows = list(csv.DictReader(alerts('-o', 'csv').stdout.splitlines()))
    assert rows[5].pop('net') == "'=1+1\\x1b[2J"
    for row, event in zip(rows, store.events, strict=True):
        assert {k: v for k, v in row.items() if v} == {k: str(v) for k, v in event.items() if k != 'net'}
    table = alerts().stdout.splitlines()
    assert table[0].split() == ['id', 'alert', 'state', 'ts', 'active', 'details'], table
    assert table[2].endswith('source=h1  ports=14') and table[6].endswith('net==1+1\\x1b[2J  n=42'), table
    bars = {line.split()[0]: line.split() for line in alerts('-o', 'chart').stdout.splitlines() if line}
    assert '4' in bars['flood'] and '2' in bars['scan'], bars
    assert ids('SCAN') == [2, 5] and ids('--from', str(START + 2), '--to', str(START + 4)) == [2, 3]
    assert 'did you mean scan?' in alerts('scna', status=2).stderr


def firing():
    store, chance, active = Store(), random.Random(1), {}
    kinds = [store.define('flood'), store.define('scan'), store.define('gone')]
    for _ in range(9000):
        group = chance.choice(kinds), f'h{chance.randrange(500)}'
        store.add(*group, 'resolved' if group in active else 'firing')
        if not active.pop(group, None):
            active[group] = store.last
    store.remove(kinds[2])
    store.second += 7200  # so that they go cold
    store.commit()
    expected = sorted(number for (kind, _), number in active.items() if kind != kinds[2])
    assert ids('--firing') == expected
    assert [int(line.split()[0]) for line in alerts().stdout.splitlines() if ' yes ' in line] == expected


def pages():
    store = filled(2)
    store.last = 65530
    for number in range(90):
        store.add(1 + number % 2, 'x' * (220000 if number > 6 else 1))
    store.last += 10 ** 12
    store.add(1, 'last')
    store.commit()
    done = alerts('-o', 'json', '--strict', status=5)
    assert parsed(done.stdout) == store.events
    lost = sum(int(line.split()[1]) for line in done.stderr.splitlines() if 'are lost:' in line)
    assert lost == store.last - len(store.events), done.stderr


def follow():
    with running('--follow', '-o', 'csv') as process:
        wait_for(lambda: 'no store' in read('err'))
        store = Store()
        store.add(store.define('flood'), 'a')
        store.commit()
        wait_for(lambda: '\n1,' in read('out'))
        store.add(store.define('scan', 'source'), 'b')
        store.add(1, 'a', 'resolved')
        store.commit()
        wait_for(lambda: '\n3,' in read('out'))
        stop(process)
    assert read('out').splitlines() == [
        'id,alert,state,ts,host,n,quality,error', '1,flood,firing,2024-01-01T00:00:01Z,a,7,exact,0',
        'id,alert,state,ts,host,n,source,quality,error', '2,scan,firing,2024-01-01T00:00:02Z,,14,b,exact,0',
        '3,flood,resolved,2024-01-01T00:00:03Z,a,21,,exact,0'], read('out')


def is_running(pid):
    with contextlib.suppress(OSError):
        return pathlib.Path(f'/proc/{pid}/stat').read_text().split()[2] != 'Z'
    return False


def command():
    store = Store()
    alert = store.define('flood')
    for text in ('$(touch ran)', '\'; touch ran; " `touch ran`', 'x' * 200000):
        store.add(alert, text)
    store.commit()
    done = alerts('--exec', '[ -e tried ] || { : >tried; exit 7; }; cat >>got')
    assert parsed(read('got')) == store.events and not os.path.exists('ran')
    assert 'event 1 was not delivered: the command exited with status 7' in done.stderr
    assert not alerts('--exec', ': it reads nothing').stderr
    with running('--exec', 'sleep 100 & echo $! >>pids; wait', '--timeout', '100ms') as process:
        wait_for(lambda: 'was killed' in read('err') and read('pids'))
        process.terminate()
        assert process.wait(60) == 5 and 'stopped before event 1 of 3' in read('err')
    wait_for(lambda: not any(map(is_running, read('pids').split())))


def webhook():
    store = filled(4)
    server = serve(500, 204, 302, 200, 'drop', 200, 'hang')
    pathlib.Path('url').write_text(f'# the pager\n{server.url}\r\n\nX-Token: {SECRET}\n')
    with running('--follow', '--webhook-file', 'url', '--timeout', '500ms') as process:
        wait_for(lambda: 'event 4 was delivered' in read('err'))
        assert SECRET not in read(f'/proc/{process.pid}/cmdline')
        stop(process)
    assert received(server) == [event for event in store.events for _ in range(2)]
    for path, headers, _ in server.requests:
        assert (path, headers['X-Token'], headers['Content-Type']) == (
            f'/{SECRET}?key={SECRET}', SECRET, 'application/json')
    assert all(words in read('err') for words in ('status 500', 'status 302', 'Timeout')), read('err')
    saved = ''.join(f'{path}{path.read_text()}' for path in pathlib.Path('home/pktql').iterdir())
    assert SECRET not in read('out') + read('err') + saved
    alerts('--webhook', server.url)
    assert len(server.requests) == 8


def kills():
    store, server, chance = filled(60), serve('hang'), random.Random(2)
    for kill in range(8):
        goal = len(server.requests) + (chance.randrange(1, 5) if kill else 1)
        with running('--webhook', server.url) as process:
            wait_for(lambda: len(server.requests) >= goal or process.poll() is not None)
    alerts('--webhook', server.url)
    got = received(server)
    assert got[0] == got[1] and len(got) <= 60 + 8
    assert list({event['id']: event for event in got}.values()) == store.events


def positions():
    store = filled(3)
    late = '--exec', 'cat >>late', '--from', 'now'
    for _ in range(2):
        alerts('--exec', 'cat >>all')
        alerts('--exec', 'cat >>scans', 'scan')
        alerts(*late)
        assert parsed(read('all')) == store.events
        assert parsed(read('scans')) == [event for event in store.events if event['alert'] == 'scan']
        assert parsed(read('late')) == store.events[3:]
        store.add(2, 'more')
        store.commit()
    mine = '--exec', ':', '--position', 'deep/mine'
    with running('--follow', *mine) as process:
        wait_for(lambda: read('deep/mine') == f'pktql-position 1\nid 5\ntime {(START + 5) * 10 ** 9}\n')
        assert 'already delivering' in alerts(*mine, status=1).stderr
        stop(process)
    for text, words in ('', 'damaged'), ('pktql-position 1\nid 5', 'damaged'), ('pktql-position 2\n', 'version 2'):
        pathlib.Path('deep/mine').write_text(text)
        assert words in alerts(*mine, status=1).stderr and read('deep/mine') == text


def overtaken():
    store, deliver = filled(2), ('--exec', 'cat >>got')
    alerts(*deliver)
    for group in 'abc':
        store.add(1, group)
    store.commit()
    del store.events[2:]
    store.second += 3 * 86400
    store.add(1, 'after')
    store.commit()
    assert '3 events from 3 to 5 are lost' in alerts(*deliver).stderr
    assert not alerts(*deliver).stderr
    expected = store.events
    for count, second in (2, store.second), (4, store.second + 9):  # fewer events than were delivered, and more
        shutil.rmtree('state')
        expected += filled(count, second).events
        assert 'a new one' in alerts(*deliver).stderr
    assert parsed(read('got')) == expected


def refused():
    """A webhook and a command, side by side, each refuse a group's firing and resolved events."""
    store = Store()
    alert = store.define('flood')
    for group, state in zip('abbcab', 'firing firing resolved firing resolved firing'.split()):
        store.add(alert, group, state)
    store.commit()
    server = serve(judge=lambda event: 400 if event['id'] in (2, 3) else 200)
    command = '--exec', 'read -r e; case $e in *:[23],\\"alert*) exit 1; esac; echo "$e" >>got', '--position', 'command'
    with running('--follow', '--webhook', server.url, '--position', 'hook') as process:
        assert 'refused 2 events' in alerts(*command, status=5).stderr
        wait_for(lambda: 'id 6\n' in read('hook'))
        stop(process)
    assert server.taken == [event['id'] for event in parsed(read('got'))] == [1, 4, 5, 6]
    assert parsed(read('hook.refused')) == parsed(read('command.refused')) == store.events[1:3]
    assert all(f'event {number} is refused' in read('err') for number in (2, 3)), read('err')
    assert not alerts(*command).stderr and len(parsed(read('got'))) == 4


def bursts():
    """Behind a long run of refused events come: another alert's, with more refused ones after it; and one of the same
    alert, as the newest. A third receiver takes nothing."""
    store = Store()
    scan, flood = store.define('scan'), store.define('flood')
    for number in range(1, 402):
        store.add(flood if number == 300 else scan, f'h{number}')
    store.commit()
    other, newest = (serve(judge=lambda event, good=good: 200 if event['id'] in good else 400)
                     for good in ((300, 401), (401,)))
    down, began = serve(judge=lambda event: 500), time.monotonic()
    with running('--follow', '--webhook', down.url, '--position', 'down'):
        processes = [subprocess.Popen([PKTQL, 'alerts', '--webhook', server.url, '--position', f'at{place}'],
                                      stderr=subprocess.DEVNULL, env=ENVIRONMENT)
                     for place, server in enumerate((other, newest))]
        wait_for(lambda: other.taken and newest.taken)
        assert time.monotonic() - began < 15 and len(down.requests) < 80
        assert [process.wait(60) for process in processes] == [5, 5]
    assert (other.taken, newest.taken) == ([300, 401], [401])
    assert parsed(read('at0.refused')) == store.events[:299] + store.events[300:400]
    assert parsed(read('at1.refused')) == store.events[:400]
    assert 'id 0\n' in read('down') and not os.path.exists('down.refused')


def lost_by_others():
    store = Store()
    noisy, quiet = store.define('noisy'), store.define('quiet')
    store.add(noisy, 'expires')
    store.commit()
    store.second += 3 * 86400
    store.add(quiet, 'kept')
    store.commit()
    assert not alerts('quiet', '--strict').stderr
    for names in ['noisy'], []:
        assert 'event 1 is lost' in alerts(*names, '--strict', status=5).stderr


def misconfigured():
    """Three receivers refuse everything until later events have been offered too. One is then mended between two
    rounds, and the others within one: for an event of the first's group, and for one of another."""
    store = Store()
    alert = store.define('flood')
    for group, state in zip('aabc', 'firing resolved firing firing'.split()):
        store.add(alert, group, state)
    store.commit()
    servers = [serve(*[status] * count) for status, count in ((404, 8), (400, 5), (500, 6))]
    processes = [subprocess.Popen([PKTQL, 'alerts', '--webhook', server.url, '--position', f'at{place}'],
                                  stderr=subprocess.DEVNULL, env=ENVIRONMENT) for place, server in enumerate(servers)]
    assert [process.wait(60) for process in processes] == [0, 0, 0]
    assert [server.taken for server in servers] == [[1, 2, 3, 4], [2, 1, 2, 3, 4], [3, 1, 2, 4]]
    assert not list(pathlib.Path().glob('*.refused'))
