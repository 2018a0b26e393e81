"""Random queries, each written in CQL and in SQLite's SQL."""
import dataclasses
import ipaddress
import random

from . import database, expressions, packets
from .expressions import ATOM, Expression, Generator
from .variants import Parts

MS, SECOND = packets.SECOND // 1000, packets.SECOND
DAY = 86400 * SECOND
SUMMABLE = 2**50 // packets.COUNT  # SQLite's AVG adds doubles, which hold such sums exactly
LARGE_SEEDS = 10**9  # from here on, every query is a very large one
FIVE_TUPLE = ['src_ip', 'dst_ip', 'proto', 'src_port', 'dst_port']


@dataclasses.dataclass
class Window:
    cql: str
    range: int
    slide: int


FILE_WINDOWS = [
    Window('[TUMBLE 1s]', SECOND, SECOND), Window('[TUMBLE 100ms]', 100 * MS, 100 * MS),
    Window('[TUMBLE 7 SECONDS]', 7 * SECOND, 7 * SECOND), Window('[TUMBLE 1m]', 60 * SECOND, 60 * SECOND),
    Window('[TUMBLE 1500ms]', 1500 * MS, 1500 * MS), Window('[RANGE 2s SLIDE 2s]', 2 * SECOND, 2 * SECOND),
    Window('[RANGE 3s]', 3 * SECOND, SECOND), Window('[RANGE 250ms]', 250 * MS, 250 * MS),
    Window('[RANGE 5s SLIDE 2s]', 5 * SECOND, 2 * SECOND), Window('[RANGE 1s SLIDE 300ms]', SECOND, 300 * MS),
    Window('[RANGE 40ms SLIDE 10ms]', 40 * MS, 10 * MS), Window('[RANGE 1m SLIDE 10s]', 60 * SECOND, 10 * SECOND),
]
# A live run fits in one of these, so its answer does not depend on the clock, yet its tables carry a pane.
LIVE_WINDOWS = [Window('[TUMBLE 24h]', DAY, DAY), Window('[RANGE 48h SLIDE 24h]', 2 * DAY, DAY)]


@dataclasses.dataclass
class Query:
    parts: Parts
    sql: str  # its first column is the window's end, or NULL; LIMIT is left out, because it applies to each window
    types: list
    window: Window
    limit: int
    ordered: bool = True  # whether the order within one window is defined

    @property
    def cql(self):
        return self.parts.text()


def column_list(columns, prefix):
    return ''.join(f', {column.sql} AS {prefix}{place}' for place, column in enumerate(columns))


class Builder:
    def __init__(self, seed, live):
        self.rng = random.Random(f'query {seed}')
        self.pick, self.live = self.rng.choice, live
        self.names = [name for name in database.COLUMNS if not (live and name == 'ts')]
        columns = [self.column(name) for name in self.names + FIVE_TUPLE + ['len']]
        self.values = Generator(self.rng, columns)
        self.conditions = Generator(self.rng, columns, per_packet=True)
        large = self.chance(0.08) or seed >= LARGE_SEEDS
        self.large = self.pick(['list', 'depth', 'width', 'chain']) if large else None
        self.window = self.pick(LIVE_WINDOWS if live else FILE_WINDOWS) if self.chance(0.4) else None
        self.limit = self.pick([1, 2, 3, 10, 1000] + ([] if live else [0])) if self.chance(0.3) else None
        self.steps = []  # SQL that is worked out beforehand, each as a further column
        self.first_ordinal = 1

    def chance(self, probability):
        return self.rng.random() < probability

    def column(self, name):
        return expressions.column(name, self.pick([name, name, name.upper(), expressions.ALIASES.get(name)]))

    def depth(self):
        return self.pick([0, 0, 0, 1, 1, 2, 3])

    def long_list(self):
        size = self.pick([40, 300, 3000, 9000])
        name = self.pick(['src_ip', 'dst_ip', 'src_port', 'len'])
        subject = self.column(name)
        if subject.type == 'INT':
            items = [self.values.number(self.rng.randrange(3 * size)) for _ in range(size)]
        else:
            families = self.rng.choices([ipaddress.IPv4Address, ipaddress.IPv6Address], k=size)
            addresses = [family(0x0A000000 + self.rng.getrandbits(16)) for family in families]
            items = [Expression('IP', str(address), f"'{database.address_bits(address)}'", constant=True)
                     for address in addresses]
            items += [self.values.literal(self.pick(['IP', 'IP', 'PREFIX'])) for _ in range(4)]
        test = self.values.list_test(self.rng.sample(items, len(items)))
        if name.startswith('src') and self.chance(0.3):
            return test.of_either_end('host' if name == 'src_ip' else 'port', [name, name.replace('src', 'dst')])
        return test.of(subject)

    def nested(self, first, wrap):
        """Wraps an expression many times. SQLite's parser has a short stack, so it gets a few levels at a time."""
        for level in range(self.pick([20, 50, 85])):
            first = wrap(first)
            if level % 6 == 5:
                self.steps.append(first.sql)
                first = dataclasses.replace(first, sql=f'step{len(self.steps) - 1}')
        return first

    def deep_condition(self):
        def wrap(inner):
            parts = self.rng.sample([inner, self.conditions.condition(1)], 2)
            return expressions.logical('OR' if inner.binding == expressions.AND else 'AND', parts)
        return self.nested(self.conditions.condition(1), wrap)

    def deep_number(self):
        def wrap(inner):
            if inner.bound > 2**30:
                return dataclasses.replace(expressions.binary('%', inner, self.values.number(1009)), bound=1009)
            other = self.pick([self.column('len'), self.values.number(self.rng.randint(1, 9))])
            return expressions.binary(self.pick('+-^|'), *self.rng.sample([inner, other], 2))
        return self.nested(self.values.make('INT', 0, 2**20), wrap)

    def where(self):
        if self.large == 'list':
            return self.long_list()
        if self.large == 'depth':
            return self.deep_condition()
        if self.large == 'chain':
            terms = [expressions.logical('AND', [self.conditions.condition(1) for _ in range(5)])
                     for _ in range(self.pick([10, 60, 400]))]
            return expressions.logical('OR', terms)
        return self.conditions.condition(self.depth() + 1) if self.chance(0.6) else None

    def keys(self):
        """The keys, and whether they count a packet under each of its ends."""
        if self.large == 'width':
            return [self.values.varying(self.depth()) for _ in range(self.pick([12, 24, 48]))], False
        if self.chance(0.1):
            return [self.column(name) for name in FIVE_TUPLE], False
        keys = [self.values.varying(self.depth()) for _ in range(self.pick([0, 1, 1, 1, 2, 2, 3, 5]))]
        if self.chance(0.85):
            return keys, False
        host = Expression('IP', 'host', 'host')
        port = dataclasses.replace(expressions.column('src_port'), cql='port', sql='port')
        ends = self.pick([[host], [port], [host, port], [self.values.network_of(host)],
                          [expressions.binary('/', port, self.values.number(1024))]])
        return self.rng.sample(ends + keys[:1], len(ends + keys[:1])), True

    def filtered(self, aggregate, divisor=''):
        cql, sql = aggregate.cql, aggregate.sql
        if self.chance(0.25):
            condition = self.conditions.condition(self.depth())
            cql, sql = f'{cql} FILTER (WHERE {condition.cql})', f'{sql} FILTER (WHERE {condition.sql})'
        return dataclasses.replace(aggregate, cql=cql, sql=sql + divisor, constant=False)

    def aggregate(self):
        name = self.pick(['COUNT(*)', 'COUNT(*)', 'COUNT', 'SUM', 'SUM', 'MIN', 'MAX', 'AVG', 'BIT_OR'])
        counted = Expression('INT', name, name, bound=packets.COUNT, likely=(0, 1, 2, 3, 5, 20))
        if name == 'COUNT(*)':
            return self.filtered(counted)
        if name in ('COUNT', 'MIN', 'MAX'):
            argument = self.conditions.make(self.values.any_type(), self.depth())
        elif self.large == 'depth':
            argument = self.deep_number()
        elif name == 'BIT_OR' or self.chance(0.8):
            argument = self.conditions.make('INT', self.depth(), SUMMABLE)
        elif self.chance(0.5):
            argument = self.conditions.make('BOOL', self.depth())
        else:
            whole = self.values.make('INT', self.depth(), 2**24)
            argument = expressions.binary('*', whole, self.values.literal('FLOAT'))
        result = counted if name == 'COUNT' else argument
        if name in ('SUM', 'AVG', 'BIT_OR'):
            kind = 'FLOAT' if name == 'AVG' or argument.type == 'FLOAT' else 'INT'
            result = Expression(kind, '', '', bound=argument.bound * packets.COUNT, likely=argument.likely)
        return self.filtered(dataclasses.replace(result, cql=f'{name}({argument.cql})', sql=f'{name}({argument.sql})',
                                                 binding=ATOM))

    def rate(self):
        """From a file: over the capture's span, or the part of the window within that span once it is widened."""
        seconds = '(SELECT (last - first) / 1e9 FROM span)'
        if self.window:
            unit = min(SECOND, self.window.slide)
            seconds = (f'(SELECT (min(tick, (last / {unit} + 1) * {unit})'
                       f' - max(tick - {self.window.range}, first / {unit} * {unit})) / 1e9 FROM span)')
        name, sql = self.pick([('bps', 'total(8 * len)'), ('pps', 'count(*)')])
        return self.filtered(Expression('FLOAT', name, sql), f' / {seconds}')

    def source(self, where, sliding):
        """SQL that defines `seen`: the packets that pass, once for each window that holds them."""
        tables, last = ['span AS (SELECT min(ts) AS first, max(ts) AS last FROM packets)'], 'packets'
        for place, step in enumerate(self.steps):
            tables.append(f'with{place} AS MATERIALIZED (SELECT *, {step} AS step{place} FROM {last})')
            last = f'with{place}'
        tables.append(f'passed AS MATERIALIZED (SELECT * FROM {last} WHERE {where.sql if where else 1})')
        if not self.window or self.live:
            return tables + ['seen AS (SELECT *, NULL AS tick FROM passed)']
        size, slide = self.window.range, self.window.slide
        ahead = ', '.join(f'({count + 1})' for count in range(-(-size // slide) if sliding else 1))
        return tables + [f'seen AS (SELECT passed.*, (ts / {slide} + column1) * {slide} AS tick'
                         f' FROM passed, (VALUES {ahead}), span WHERE ts >= tick - {size} AND tick - {slide} <= last)']

    def order(self, choices):
        """CQL and SQL for ORDER BY terms, given the ways to write each in CQL and its SQL."""
        endings = [self.pick(['', ' ASC', ' DESC', ' DESC']) + self.pick([''] * 6 + [' NULLS FIRST', ' NULLS LAST'])
                   for _ in choices]
        return ([self.pick(spellings) + ending for (spellings, _), ending in zip(choices, endings)],
                [sql + ending for (_, sql), ending in zip(choices, endings)])

    def sort_terms(self, choices):
        """Every column of plain rows, because SQL does not say how ties are broken."""
        return self.rng.sample(choices, len(choices))

    def text(self, items, where, clauses, order, grouped):
        selected = ', '.join(f'{item.cql} AS c{place}' for place, item in enumerate(items))
        words = ['SELECT', selected, 'FROM packets']
        words += [self.window.cql] if self.window else self.pick([[]] * 9 + [['[RANGE UNBOUNDED]']])
        words += ['WHERE', where.cql] if where else []
        words += clauses + (['ORDER BY', ', '.join(order)] if order else [])
        words += ['LIMIT', str(self.limit)] if self.limit is not None else []
        return Parts(' '.join(words), items=selected if grouped or not self.window else None,
                     columns=self.values.leaves, grouped=grouped, ordered=bool(order), limited=self.limit is not None)

    def spellings(self, place, item):
        return [f'c{place}', str(place + self.first_ordinal)] + ([] if item.constant else [item.cql])

    def plain(self):
        where = self.where()
        items = [self.conditions.make(self.values.any_type(), self.depth())
                 for _ in range(40 if self.large == 'width' else self.rng.randint(1, 6))]
        if self.live:
            self.window = None
        choices = []
        if self.window:  # with its time, no row is the same as one that leaves the window, so every row is a gain
            items, self.limit = items + [self.column('ts')], None
        elif self.chance(0.4):
            choices = [(self.spellings(place, item), f'c{place}') for place, item in enumerate(items)]
            hidden = self.values.varying(1)
            choices = self.sort_terms(choices)
            choices = ([([hidden.cql], hidden.sql)] if self.chance(0.3) else []) + choices
        order, sql_order = self.order(choices)
        sql = (f'WITH {", ".join(self.source(where, sliding=False))} SELECT tick{column_list(items, "c")} FROM seen'
               f' ORDER BY {", ".join(["tick"] + sql_order + ["n"])}')
        return Query(self.text(items, where, [], order, grouped=False), sql, [item.type for item in items], self.window,
                     self.limit, ordered=not self.window)

    def grouped_sql(self, where, keys, by_ends, aggregates, having):
        """SQL that defines `answer`: for each window and group, its keys k0... and aggregates a0..."""
        tables = self.source(where, sliding=True)
        names = ''.join(f', k{place}' for place in range(len(keys)))
        if by_ends:
            tables += ['ends AS (SELECT *, src_ip AS host, src_port AS port FROM seen'
                       ' UNION ALL SELECT *, dst_ip, dst_port FROM seen)',
                       f'keyed AS (SELECT *{column_list(keys, "k")} FROM ends GROUP BY n, tick{names})']
        else:
            tables += [f'keyed AS (SELECT *{column_list(keys, "k")} FROM seen)']
        grouping = f' GROUP BY tick{names}' if keys or (self.window and not self.live) else ''
        answer = f'SELECT tick{names}{column_list(aggregates, "a")} FROM keyed{grouping}'
        if having and grouping and not keys:  # HAVING is asked about the empty windows too
            slide = self.window.slide
            over_nothing = [dataclasses.replace(total, sql='0.0') if total.cql.startswith(('bps', 'pps')) else total
                            for total in aggregates]
            tables += [f'ticks(at) AS (SELECT (first / {slide} + 1) * {slide} FROM span'
                       f' UNION ALL SELECT at + {slide} FROM ticks, span WHERE at <= last)',
                       f'no_rows AS (SELECT count(*){column_list(over_nothing, "a")} FROM keyed WHERE 0)']
            zeros = ''.join(f', a{place}' for place in range(len(aggregates)))
            answer += f' UNION ALL SELECT at{zeros} FROM ticks, no_rows WHERE at NOT IN (SELECT tick FROM keyed)'
        return tables + [f'answer AS MATERIALIZED ({answer})']

    def grouped(self):
        where, (keys, by_ends) = self.where(), self.keys()
        keys = list({key.sql: key for key in keys}.values())
        self.conditions.grouped_ends = [key.cql for key in keys]
        count = self.pick([12, 30, 60]) if self.large == 'width' else self.pick([1, 1, 2, 2, 3, 5] + [0] * bool(keys))
        aggregates = [self.aggregate() for _ in range(count)]
        rates = [self.rate()] if not self.live and self.chance(0.15) else []
        key_leaves = [dataclasses.replace(key, cql=key.within(ATOM), binding=ATOM, sql=f'k{place}')
                      for place, key in enumerate(keys)]
        results = [dataclasses.replace(result, sql=f'a{place}') for place, result in enumerate(aggregates + rates)]
        # A rate's last digit depends on the order of its divisions, so nothing is computed from one.
        leaves = key_leaves + results[:count]
        above = Generator(self.rng, leaves)

        shown = [leaf for leaf in key_leaves if self.chance(0.9)]
        items = shown + results[:1] + [result for result in results[1:] if self.chance(0.9)]
        items += [above.varying(self.depth()) for _ in range(self.pick([0, 0, 1, 2]) if items else 1)]
        clauses = []
        if keys and items == key_leaves + results and self.chance(0.2):
            clauses = ['GROUP BY ALL']
        elif keys:
            clauses = ['GROUP BY', ', '.join(
                self.pick(self.spellings(shown.index(leaf), key)) if leaf in shown else key.cql
                for key, leaf in zip(keys, key_leaves))]

        aliases = [dataclasses.replace(item, cql=f'c{place}', binding=ATOM) for place, item in enumerate(items)
                   if item not in results[count:]]
        with_aliases = Generator(self.rng, leaves + aliases)
        having = with_aliases.condition(self.depth()) if self.chance(0.25) else None
        clauses += ['HAVING', having.cql] if having else []
        choices = [(self.spellings(place, item), item.sql) for place, item in enumerate(items)]
        choices += [([term.cql], term.sql) for term in [with_aliases.varying(1)]]
        order, sql_order = self.order(self.rng.sample(choices, self.pick([0, 1, 1, 2])))

        sql = (f'WITH {", ".join(self.grouped_sql(where, keys, by_ends, aggregates + rates, having))}'
               f' SELECT tick{column_list(items, "c")} FROM answer WHERE {having.sql if having else 1}'
               f' ORDER BY {", ".join(["tick"] + sql_order + [leaf.sql for leaf in key_leaves])}')
        return Query(self.text(items, where, clauses, order, grouped=True), sql, [item.type for item in items],
                     self.window, self.limit)

    def query(self):
        return self.plain() if self.chance(0.2) else self.grouped()


def make(seed, live):
    """With `live`, one whose answer does not depend on when its packets come."""
    return Builder(seed, live).query()
