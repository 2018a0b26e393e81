"""Random queries with FLOAT sums that cancel, and their answers from exact fractions, rounded once at the end."""
import collections
import dataclasses
import fractions
import itertools
import random

from . import answers, database, inputs, large_inputs, packets
from .expressions import Expression
from .packets import SECOND
from .queries import Window
from .variants import Parts

WINDOWS = [None, None, Window('[TUMBLE 1s]', SECOND, SECOND), Window('[TUMBLE 4s]', 4 * SECOND, 4 * SECOND),
           Window('[RANGE 3s]', 3 * SECOND, SECOND), Window('[RANGE 5s SLIDE 2s]', 5 * SECOND, 2 * SECOND)]
SCALE = 2**200  # makes a whole number of every value in the inputs

# `few` and `many` are INT columns with so many values.
Row = collections.namedtuple('Row', 'time few many value')


@dataclasses.dataclass
class Case:
    parts: Parts
    names: set  # of the inputs that it reads
    wanted: dict  # the sum by the end of the window, or None, and by the key, or None


def exact_sum(values):
    scaled = [value * SCALE for value in values if value is not None]
    assert all(value.is_integer() for value in scaled)
    return float(fractions.Fraction(sum(map(int, scaled)), SCALE)) if scaled else None


def sums_by(column, rows):
    groups = collections.defaultdict(list)
    for row in rows:
        groups[getattr(row, column) if column else None].append(row.value)
    return {key: exact_sum(values) for key, values in groups.items()}


def stream(name, data):
    """How the parts of a row are written in CQL, and the rows."""
    if name == 'packets':
        return (Row('ts', 'dst_port', 'src_port', large_inputs.CANCELLING),
                [Row(fields['ts'], fields.get('dst_port'), fields.get('src_port'), large_inputs.cancelling(fields))
                 for fields in (packet.fields for packet in data.rows[name])])
    return Row('ts', 'k', 'v', 'f'), [Row(*row[:4]) for row in data.rows[name]]


def contents(window, rows, last):
    """The rows in the window at each tick."""
    if not window:
        return {None: rows}
    ends = range(packets.START - packets.START % window.slide + window.slide, last + window.slide + 1, window.slide)
    return {end: [row for row in rows if end - window.range <= row.time < end] for end in ends}


def joined(rows, partners, outer):
    """Each row, once for every partner that has its `many`."""
    counts = collections.Counter(partner.many for partner in partners if partner.many is not None)
    return [row for row in rows for _ in range(max(counts[row.many], outer))]


def regrouped(rows):
    """A row for each `few` and `many`, with their rounded sum."""
    groups = collections.defaultdict(list)
    for row in rows:
        groups[row.few, row.many].append(row.value)
    return [Row(None, *key, exact_sum(values)) for key, values in groups.items()]


def make(seed, data):
    rng = random.Random(f'sums {seed}')
    name, window, key = rng.choice(['packets', 's']), rng.choice(WINDOWS), rng.choice([None, 'few', 'many'])
    form = rng.choice(['plain', 'plain', 'filtered', 'regrouped', 'JOIN', 'LEFT JOIN'])
    (cql, rows), clause = stream(name, data), window.cql if window else ''
    other = rng.choice(['r', inputs.TABLE]) if 'JOIN' in form else None
    partners = stream('r', data)[1] if other == 'r' else []
    last = max(row.time for row in rows + partners)
    by_tick, source = contents(window, rows, last), f'{name} {clause}'
    inner = f'SELECT {cql.few} AS few, {cql.many} AS many'
    if form == 'filtered':
        source = f'({inner}, {cql.value} AS x FROM {name} WHERE {cql.many} > 9) {clause}'
        by_tick = {end: [row for row in held if (row.many or 0) > 9] for end, held in by_tick.items()}
    elif form == 'regrouped':
        source = f'({inner}, SUM({cql.value}) AS x FROM {source} GROUP BY few, many)'
        by_tick = {end: regrouped(held) for end, held in by_tick.items()}
    elif other:
        source = (f'({inner}, {cql.value} AS x FROM {name}) {clause}'
                  f' {form} {other} {clause if partners else ""} ON many = v')
        fixed = dict.fromkeys(by_tick, [Row(None, *row[:3]) for row in data.rows[inputs.TABLE]])
        others = contents(window, partners, last) if partners else fixed
        by_tick = {end: joined(held, others[end], form == 'LEFT JOIN') for end, held in by_tick.items()}
    if form != 'plain':
        cql = Row('ts', 'few', 'many', 'x')
    items = f'SUM({cql.value}) AS total' + (f', {getattr(cql, key)} AS g' if key else '')
    parts = Parts(f'SELECT {items} FROM {source}' + ' GROUP BY g' * bool(key), items=items, grouped=True,
                  columns=[Expression('INT', column, column) for column in (cql.few, cql.many)])
    return Case(parts, {name, other} - {None}, {(end and database.time_text(end), group): total
                                                for end, held in by_tick.items()
                                                for group, total in sums_by(key, held).items()})


def compare(case, lines):
    rows = [dict(zip(lines[0], line)) for line in lines[1:]]
    printed = {(row.get('window_end'), int(row['g']) if row.get('g') else None):
               float(row['total']) if row['total'] else None for row in rows}
    for key in itertools.chain(case.wanted, printed):
        if case.wanted.get(key, 'no row') != printed.get(key, 'no row') or len(rows) != len(printed):
            raise answers.Mismatch(f'{case.parts.text()}\n{len(case.wanted)} rows wanted, {len(rows)} printed; at {key}'
                                   f'\nwanted:  {case.wanted.get(key)}\nprinted: {printed.get(key)}')
