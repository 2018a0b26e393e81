"""Checks claims about the CSV files in the current folder. They come on stdin, in SQLite's SQL, each ended by `;`:

    SELECT ...;                     gives one value, which is true
    SELECT ... SAME AS SELECT ...;  both give the same rows, at least one, in any order

NAME.csv and every NAME-*.csv make the table NAME. An empty field is NULL, and a time is ms since the epoch.
"""
import collections
import csv
import datetime
import functools
import pathlib
import re
import sqlite3
import sys

TIMES = {'ts', 'window_start', 'window_end'}
EPOCH = datetime.datetime.fromtimestamp(0, datetime.timezone.utc)


@functools.cache
def milliseconds(text):
    return text and (datetime.datetime.fromisoformat(text) - EPOCH) // datetime.timedelta(milliseconds=1)


def load(database, table, path):
    with path.open(newline='') as file:
        rows = csv.reader(file)
        names = next(rows, None) or sys.exit(f'{path} is empty')
        columns = ', '.join(f'"{name}" NUMERIC' for name in names)
        values = ', '.join("NULLIF(milliseconds(?), '')" if name in TIMES else "NULLIF(?, '')" for name in names)
        database.execute(f'CREATE TABLE IF NOT EXISTS {table} ({columns})')
        database.executemany(f'INSERT INTO {table} VALUES ({values})', rows)


def objection(database, claim):
    left, *right = (database.execute(query).fetchall() for query in claim.split('SAME AS'))
    if not right:
        return None if left == [(1,)] else f'gave {left[:10]}'
    got, wanted = collections.Counter(left), collections.Counter(right[0])
    if got and got == wanted:
        return None
    return (f'{got.total()} rows against {wanted.total()}\n'
            f'only left:  {list(got - wanted)[:8]}\nonly right: {list(wanted - got)[:8]}')


def main():
    claims = sys.stdin.read()
    database = sqlite3.connect(':memory:')
    database.create_function('milliseconds', 1, milliseconds)
    for path in sorted(pathlib.Path().glob('*.csv')):
        table = path.stem.split('-')[0]
        if re.search(rf'\b{table}\b', claims):
            load(database, table, path)
    failures = [f'{claim.strip()}\n=> {why}' for claim in claims.split(';')
                if claim.strip() and (why := objection(database, claim))]
    sys.exit('\n\n'.join(failures) or None)


if __name__ == '__main__':
    main()
