"""The daemon's main paths. Each is given a trial whose daemon has been counting, but for the first."""
import http.client
import re
import select
import subprocess
import time
import urllib.error
import urllib.request

from ..harness import lab, places
from .trial import PATIENCE, QUERIES, WINDOWED, Refused, Unanswered, require, rows_of

PATHS = {}


def path(function):
    PATHS[function.__name__] = function
    return function


def look(trial, request):
    """What it gives despite the fault is what it gives without."""
    first = trial.insist(request)
    trial.orders.pause()
    again = trial.insist(request)
    require(first and first == again or 'has stopped' in trial.log.read_text(), f'it gave {first}, and then {again}')


def columns(trial, words, *names):
    return [[row[name] for name in names] for row in rows_of(trial.ask(*words, '-o', 'csv'))]


@path
def start(trial):
    trial.start()


@path
def count(trial):
    trial.send()
    trial.settle()


@path
def grow(trial):
    """More groups than the tables start with room for."""
    name = 'SELECT dst_port, src_ip, src_port, COUNT(*) AS n FROM packets [TUMBLE 100ms] GROUP BY ALL'
    with trial.orders.paused():
        trial.ask('add', 'flows5', name)
    trial.counting['flows5'] = slice(len(trial.sent), len(trial.sent) + 1)
    trial.send(6000)
    trial.settle()
    trial.insist(lambda: trial.ask('rm', 'flows5'))


@path
def compress(trial):
    time.sleep(2.5)
    trial.settle()


@path
def add(trial):
    trial.insist(lambda: trial.ask('add', 'added', WINDOWED['plain'].replace('GROUP', 'WHERE udp GROUP')))
    trial.counting['added'] = slice(len(trial.sent), len(trial.sent) + 1)
    trial.send()
    trial.settle()
    with trial.orders.paused():
        trial.insist(lambda: trial.ask('rm', 'added'))


@path
def rm(trial):
    with trial.orders.paused():
        trial.ask('add', 'added', WINDOWED['plain'].replace('GROUP', 'WHERE udp GROUP'))
    trial.counting['added'] = slice(len(trial.sent), len(trial.sent) + 1)
    trial.send()
    trial.insist(lambda: 'added' not in trial.ask('ls') or trial.ask('rm', 'added'))
    require('added' not in trial.insist(lambda: trial.ask('ls')), 'the query is still there')


@path
def alert(trial):
    text = 'CREATE ALERT busy AS SELECT dst_port, COUNT(*) AS n FROM packets [RANGE 200ms SLIDE 100ms] GROUP BY 1'
    with trial.orders.paused():
        trial.ask('add', text)
    trial.send()
    trial.settle()
    with trial.orders.paused():
        trial.insist(lambda: trial.ask('rm', 'busy'))


@path
def status(trial):
    look(trial, lambda: columns(trial, ['status'], 'kind', 'name'))


@path
def ls(trial):
    look(trial, lambda: columns(trial, ['ls'], 'name'))


@path
def maps(trial):
    look(trial, lambda: columns(trial, ['maps'], 'table', 'frames', 'queries', 'layout'))


@path
def contents(trial):
    trial.send()
    look(trial, lambda: trial.ask('maps', 'plain', '-o', 'csv').splitlines()[0])


@path
def explain(trial):
    def sharing():
        done = trial.run('pktql', 'explain', QUERIES['plain'])
        if not (lines := done.stdout.partition('In the daemon')[2]):
            raise Refused(f'explain goes without the daemon: {done.stderr}')
        return lines
    look(trial, sharing)


@path
def show(trial):
    look(trial, lambda: trial.ask('show', 'plain', '-o', 'csv').splitlines()[0])


@path
def tail(trial):
    def two_answers():
        with subprocess.Popen(['timeout', str(PATIENCE), places.PKTQL, 'tail', 'plain', '-o', 'json'], text=True,
                              stdout=subprocess.PIPE, stderr=subprocess.PIPE) as client:
            while not select.select([client.stdout], [], [], 0.1)[0]:
                trial.send()
            line = client.stdout.readline()
            client.terminate()
            if not line:
                raise Refused(f'tail: {client.stderr.read()}')
    trial.insist(two_answers)


@path
def query(trial):
    text = "SELECT COUNT(*) AS n FROM packets [TUMBLE 100ms] WHERE dst_port = 9"
    look(trial, lambda: {row['n'] for row in rows_of(trial.ask('-o', 'csv', '-d', '200ms', text))})


@path
def history(trial):
    """The client reads the store, and so it has the fault too."""
    words = ['history', 'plain', '-o', 'csv', '--to', f'{trial.sent[0].ended + 0.001:.3f}']
    look(trial, lambda: trial.ask(*words, env=trial.orders.environment))


@path
def feed(trial):
    trial.insist(trial.feed)


@path
def reload(trial):
    trial.write('owners.csv', 'prefix,owner\n198.18.0.0/15,lab\n')
    trial.write('queries.d/added.cql', WINDOWED['plain'].replace('GROUP', 'WHERE udp GROUP'))
    trial.insist(lambda: trial.ask('reload'))
    trial.counting['added'] = slice(len(trial.sent), None)


@path
def scrape(trial):
    def series():
        try:
            text = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
                'http://127.0.0.1:9464/metrics', timeout=PATIENCE).read().decode()
        except urllib.error.HTTPError as error:
            raise Refused(f'scrape: {error.read().decode()}') from None
        except (ConnectionError, http.client.HTTPException, urllib.error.URLError) as error:
            raise Unanswered(f'scrape: {error}') from None
        return set(re.findall(r'^pktql_monitor_\w+', text, re.MULTILINE))
    look(trial, series)


@path
def relink(trial):
    """News of an interface."""
    for mtu in ('1400', '1500'):
        subprocess.run(['ip', 'link', 'set', lab.WATCHED, 'mtu', mtu], check=True)
    trial.settle()


@path
def stop(trial):
    trial.send()
    trial.stop()


@path
def recover(trial):
    trial.send()
    trial.kill()
    trial.send()
    trial.start()
    if trial.site and re.search('take_query|take_piece|end_query|take_log', trial.site.title):
        require('has stopped' not in trial.log.read_text(), 'a query has lost its state to a passing fault')
