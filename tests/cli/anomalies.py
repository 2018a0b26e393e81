"""The checks of anomalies.bats.

`python3 -m tests.cli.anomalies` prints the figures for the labelled series.
"""
import csv
import math
import random

from tests.harness import places

from . import product, samples
from .sampling import FIRST, Burst, capture

LABELLED = places.ROOT.parent / 'shared/anomaly'
WARM_UP, LENGTH = 24, 200
FLOOD, OUTAGE = range(150, 155), range(170, 175)
SCORED = ('SELECT k, SUM(v) AS total, EXPECTED(SUM(v)) AS expected, ANOMALY(SUM(v)) AS score'
          ' FROM s [TUMBLE 1s] GROUP BY k')


def usual(key, second):
    return {'calm': 50, 'flooded': 1000, 'cut': 300 + 100 * math.sin(second * math.tau / 10)}[key]


def events():
    """(second, key, value)"""
    chance = random.Random(1)
    factors = {('flooded', second): 10 for second in FLOOD} | {('cut', second): 0 for second in OUTAGE}
    return [(second, key, round(usual(key, second) * chance.gauss(1, 0.02) * factors.get((key, second), 1)))
            for second in range(LENGTH) for key in ('calm', 'flooded', 'cut')]


def stream(rows):
    text = 'ts,k,v\n' + ''.join(f'{FIRST + second},{key},{value}\n' for second, key, value in rows)
    return '--stream', f's={product.file(text.encode(), "events.csv")}'


def second_of(row):
    return row['window_start'] // samples.SECOND - FIRST


def by_place(rows):
    return {(second_of(row), row['k']): row for row in rows}


def ask(rows, query=SCORED):
    return by_place(product.rows(query, *stream(rows)))


def alarms(answer):
    return {place: row for place, row in answer.items() if (row['score'] or 0) >= 1}


def incidents():
    answer = ask(events())
    assert len(answer) == len(events())
    assert set(alarms(answer)) == {(second, 'flooded') for second in FLOOD} | {(second, 'cut') for second in OUTAGE}
    for (second, key), row in answer.items():
        assert (row['score'] is None) == (row['expected'] is None) == (second < WARM_UP), row
        assert second < 100 or abs(row['expected'] / usual(key, second) - 1) < 0.1, row


def only_its_own_past():
    whole = ask(events())
    parts = [[event for event in events() if event[0] < end] for end in (WARM_UP + 1, 100, FLOOD[1])]
    for part in [*parts, [event for event in events() if event[1] == 'cut']]:
        assert ask(part) == {(second, key): whole[second, key] for second, key, _ in part}
    # Nor do the other series of the query matter.
    both = ask(events(), SCORED.replace('SELECT k,', 'SELECT k, ANOMALY(2 * MAX(v) / COUNT(*)) AS twice,'))
    assert all(row.pop('twice') == row['score'] for row in both.values()) and both == whole


def before_having():
    whole = ask(events())
    assert ask(events(), f'{SCORED} HAVING score >= 1') == alarms(whole)
    assert ask(events(), f'{SCORED} HAVING total > 5000') == {(at, 'flooded'): whole[at, 'flooded'] for at in FLOOD}
    bare = 'SELECT k FROM s [TUMBLE 1s] GROUP BY k'
    assert set(ask(events(), f'{bare} HAVING SUM(v) < EXPECTED(SUM(v)) / 2')) == {(at, 'cut') for at in OUTAGE}
    worst = ask(events(), f'{bare} ORDER BY ANOMALY(SUM(v)) DESC LIMIT 1')
    assert len(worst) == LENGTH and set(alarms(whole)) <= set(worst)
    fired = product.rows(f'CREATE ALERT odd FOR 3s AS {SCORED} HAVING score >= 1', *stream(events()))
    assert [(event['k'], event['state']) for event in fired] == [
        ('flooded', 'firing'), ('flooded', 'resolved'), ('cut', 'firing'), ('cut', 'resolved')], fired


def gaps():
    missing = {(second, 'cut') for second in (*range(60, 63), *range(90, 125))}
    absent = ask([event for event in events() if event[:2] not in missing])
    assert len(absent) == len(events()) - len(missing) and set(alarms(absent)) == set(alarms(ask(events())))
    blank = ask([(second, key, '' if (second, key) in missing else value) for second, key, value in events()])
    assert all(blank.pop(place)['score'] is None for place in missing) and blank == absent


def capture_edges():
    """A packet a second, from late in the first window to early in the last."""
    query = 'SELECT EXPECTED(COUNT(*)) AS expected, ANOMALY(COUNT(*)) AS score FROM packets [TUMBLE 10s]'
    assert FIRST % 10 == 0
    path = capture([Burst([], [])] * 7 + [Burst([1], [60])] * 395)
    rows = [(row['expected'], row['score']) for row in product.rows(query, '-r', path)]
    assert rows == [(None, None)] * (1 + WARM_UP) + [(10, 0)] * (39 - WARM_UP) + [(None, None)], rows


def sampled():
    path = capture([Burst([1] * count, [60] * count) for count in [2000] * 40 + [20_000, 2000]])
    rows = product.rows('SELECT ANOMALY(COUNT(*)) AS score FROM packets [TUMBLE 1s] SAMPLE 1 IN 10', '-r', path)
    assert rows[40]['quality'] == 'estimated' and rows[40]['score'] >= 1, rows[40]


def crowded():
    rows = [(second, f'g{group}', 100 + group + second % 3) for second in range(WARM_UP + 2) for group in range(600)]
    done = product.run('-o', 'json', '--max-memory', '1M', *stream(rows), SCORED)
    tight = by_place(product.parse(done.stdout))
    assert not done.stderr and tight == ask(rows), done.stderr
    assert sum(row['score'] is not None for row in tight.values()) == 2 * 600


def judge(name, windows):
    """The numbers of windows found and of false alarms."""
    rows = product.rows('SELECT ANOMALY(AVG(value)) AS score FROM s [TUMBLE 5m]', '--stream', f's={LABELLED / name}')
    found, false, last = set(), 0, -math.inf
    for row in rows[int(0.15 * len(rows)):]:
        if (row['score'] or 0) >= 1:
            inside = {start for start, end in windows if row['window_start'] <= end and start < row['window_end']}
            found |= inside
            false += not inside and row['window_start'] - last > 3600 * samples.SECOND
            last = row['window_start']
    return len(found), false


def labelled():
    with open(LABELLED / 'windows.tsv') as file:
        labels = list(csv.DictReader(file, delimiter='\t'))
    results = []
    for path in sorted(LABELLED.glob('*.csv')):
        windows = [(product.nanoseconds(label['from'] + 'Z'), product.nanoseconds(label['to'] + 'Z'))
                   for label in labels if label['file'] == path.name]
        results.append(judge(path.name, windows))
        print(f'{path.name}: {results[-1][0]} of {len(windows)} found, {results[-1][1]} false')
    found, false = map(sum, zip(*results))
    print(f'{found} of {len(labels)} found, {false} false')
    assert found >= 10 and false <= 12


if __name__ == '__main__':
    labelled()
