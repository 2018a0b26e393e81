"""What SQLite says that a query must print, and how that is compared with what pktql did print."""
import itertools
import json
import math

from . import database


class Mismatch(Exception):
    pass


def expected(tables, query, live_tick=None):
    rows = []
    for tick, answer in itertools.groupby(tables.execute(query.sql), key=lambda row: row[0]):
        lead = {}
        if query.window:
            end = tick or live_tick
            lead = {'window_start': database.time_text(end - query.window.range), 'window_end': database.time_text(end)}
        for row in itertools.islice(answer, query.limit):
            rows.append(lead | {f'c{place}': database.printed(kind, value)
                                for place, (kind, value) in enumerate(zip(query.types, row[1:]))})
    return rows


def parse(output):
    try:
        return [json.loads(line) for line in output.splitlines()]
    except json.JSONDecodeError as error:
        raise Mismatch(f'not JSON: {error.doc}') from error


def without_quality(rows):
    """Live rows, once they are seen to claim that nothing is missing."""
    for row in rows:
        if row.pop('quality', None) not in ('exact', 'short') or row.pop('error', None) != 0:
            raise Mismatch(f'a row is not marked exact or short: {json.dumps(row)}')
    return rows


def same_value(wanted, got):
    if isinstance(wanted, float):
        return type(got) in (int, float) and math.isclose(wanted, got, rel_tol=1e-12)
    return type(wanted) is type(got) and wanted == got


def compare(wanted, got):
    for place, (one, other) in enumerate(itertools.zip_longest(wanted, got)):
        if not (one and other and list(one) == list(other) and all(map(same_value, one.values(), other.values()))):
            raise Mismatch(f'{len(wanted)} rows wanted, {len(got)} printed; row {place + 1} differs\n'
                           f'wanted:  {json.dumps(one)}\nprinted: {json.dumps(other)}')
