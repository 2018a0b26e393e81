"""Random continuous queries: windows, joins, subqueries and the rest, each as CQL and as a tree of relations."""
import dataclasses
import itertools
import random

from . import database, expressions, inputs, packets, relations
from .cadences import Statement
from .expressions import ATOM, Expression, Generator
from .queries import DAY, MS, SECOND
from .relations import Window
from .variants import Parts

OPERATORS = ['ISTREAM', 'DSTREAM', 'RSTREAM']
SLIDING = [
    Window('[NOW]', SECOND, SECOND), Window('[TUMBLE 1s]', SECOND, SECOND), Window('[RANGE 3s]', 3 * SECOND, SECOND),
    Window('[TUMBLE 2s]', 2 * SECOND, 2 * SECOND), Window('[RANGE 5s SLIDE 2s]', 5 * SECOND, 2 * SECOND),
    Window('[RANGE 6s SLIDE 3s]', 6 * SECOND, 3 * SECOND), Window('[RANGE 500ms]', 500 * MS, 500 * MS),
    Window('[RANGE 2s SLIDE 700ms]', 2 * SECOND, 700 * MS), Window('[RANGE 1m SLIDE 5s]', 60 * SECOND, 5 * SECOND),
]
DAILY = [Window('[TUMBLE 24h]', DAY, DAY), Window('[RANGE 48h SLIDE 24h]', 2 * DAY, DAY)]
UNBOUNDED = Window('[RANGE UNBOUNDED]')
PACKET_COLUMNS = ['ts', 'len', 'direction', 'src_ip', 'dst_ip', 'proto', 'src_port', 'dst_port', 'ttl', 'syn']
LIKELY = expressions.LIKELY | {name: inputs.VALUES[name][1] for name in ('k', 'v', 't')}
LARGEST = 2**24  # of a column, so that the sums over a join are exact even as doubles


@dataclasses.dataclass
class Text:
    """A relation, and how it is written."""
    cql: str
    relation: object
    bounds: dict = dataclasses.field(default_factory=dict)  # of its columns, where they may pass 65535
    ordered: bool = False
    select: Parts = None  # if it is one SELECT, whose rows stay the same when a column is added


def names_of(items):
    return {f'c{place}': item.type for place, item in enumerate(items)}


def listed(items, language):
    return ', '.join(f'{getattr(item, language)} AS c{place}' for place, item in enumerate(items))


def is_filter(relation):
    """Whether it takes the rows of one stream one by one."""
    sources = list(relation.sources.values())
    return relation.grows and len(sources) == 1 and isinstance(sources[0], relations.Windowed)


def keeps_order(stream):
    return keeps_order(stream.stream) if isinstance(stream, relations.Filtered) else isinstance(stream, relations.Input)


def mark_outermost(relation):
    if isinstance(relation, relations.Grouped):
        relation.counts_empty = relation.asks_for_empty
    elif 'other' in relation.sources:  # UNION ALL or EXCEPT
        for part in relation.sources.values():
            mark_outermost(part)


class Builder:
    """Live, a query is one of three kinds that do not depend on the clock: 'daily', 'unbounded' or 'counted'."""

    def __init__(self, seed, live):
        self.rng = random.Random(f'continuous {seed}')
        self.pick = self.rng.choice
        self.live = live and self.pick(['daily', 'daily', 'unbounded', 'unbounded', 'counted'])
        self.streams = ['packets'] if live else self.pick([inputs.STREAMS] * 2 + [['packets'], ['s', 'packets']])
        self.names, self.views, self.named, self.shared, self.count = set(), [], [], [], 0
        self.windows = []
        self.naming = self.pick([None, None, self.views, self.named])
        self.snapshot = not live and self.chance(0.04) and self.snapshot_window()

    def chance(self, probability):
        return self.rng.random() < probability

    def fresh(self, prefix):
        self.count += 1
        return f'{prefix}{self.count}'

    def depth(self):
        return self.pick([0, 0, 0, 0, 1, 1, 2])

    def moment(self):
        return packets.START + self.rng.randrange(-4, 32) * SECOND // 4

    def snapshot_window(self):
        start = self.moment()
        end = start + self.pick([250 * MS, 2 * SECOND, 4500 * MS, 60 * SECOND])
        return Window(f"[FROM '{database.time_text(start)}' TO '{database.time_text(end)}']", since=start, until=end)

    def rows_window(self, stream):
        count = self.pick([1, 2, 3, 5, 12, 1000])
        if self.chance(0.6):
            return Window(f'[ROWS {count}]', rows=count)
        names = self.visible(stream.columns)
        names = self.rng.sample(names, min(len(names), self.pick([1, 1, 2])))
        return Window(f'[PARTITION BY {", ".join(names)} ROWS {count}]', rows=count,
                      partition=tuple(map(list(stream.columns).index, names)))

    def window(self, stream):
        if self.live:
            return {'daily': self.pick(DAILY), 'unbounded': Window(), 'counted': self.rows_window(stream)}[self.live]
        if self.snapshot:
            return self.snapshot
        form, since = self.rng.random(), self.moment()
        if form < 0.2 and keeps_order(stream):
            return self.rows_window(stream)
        if form < 0.7:
            return self.pick(SLIDING)
        return self.pick([Window()] * 4 + [UNBOUNDED, Window(f"[SINCE '{database.time_text(since)}']", since=since)])

    def visible(self, columns):
        names = PACKET_COLUMNS if columns is database.COLUMNS else columns
        return [name for name in names if not (self.live and name == 'ts')]

    def windowed(self, cql, stream, bounds, window=None):
        window = window or self.window(stream)
        self.windows.append(window)
        return Text(f'{cql} {window.cql}'.strip(), relations.Windowed(stream, window), bounds)

    def base_stream(self):
        name = self.pick(self.streams)
        self.names.add(name)
        if name == 'packets' and not self.live and not self.snapshot and self.chance(0.25):
            return 'flows', relations.Flows(), {'bytes': LARGEST, 'ip_bytes': LARGEST}
        return name, relations.Input(name), {}

    def enclosed(self, cql):
        if self.naming is None or self.chance(0.3):
            return f'({cql})'
        self.naming.append((self.fresh('q'), cql))
        return self.naming[-1][0]

    def filtered_stream(self):
        inner = self.select(0, aggregating=False, first=self.windowed(*self.base_stream(), Window()), alone=True)
        return self.enclosed(inner.cql), relations.Filtered(inner.relation), inner.bounds

    def subquery(self, depth):
        inner = self.body(depth - 1)
        relation, cql = inner.relation, inner.cql
        operator = self.pick([None] * 4 + ([] if self.live or self.snapshot else OPERATORS + ['implied']))
        if relation.grows and operator not in ('DSTREAM', 'RSTREAM'):
            stream = relations.Filtered(relation) if is_filter(relation) else relations.Grown(relation)
            return self.windowed(self.enclosed(f'ISTREAM({cql})' if operator else cql), stream, inner.bounds)
        if operator == 'implied' and isinstance(relation, relations.Grouped):
            stream = relations.Derived('RSTREAM', relation)
            window = self.window(stream)
            return self.windowed(self.enclosed(cql), stream, inner.bounds, window if window.cql else UNBOUNDED)
        if operator in OPERATORS:
            stream = relations.Derived(operator, relation)
            return self.windowed(self.enclosed(f'{operator}({cql})'), stream, inner.bounds)
        return Text(self.enclosed(cql), relation, inner.bounds)

    def table(self):
        changing = not self.live and not self.snapshot and self.chance(0.5)
        name = inputs.LOG if changing else inputs.TABLE
        self.names.add(name)
        return Text(name, relations.ChangeLog() if changing else relations.Table())

    def source(self, depth):
        if self.shared and self.chance(0.3):
            return self.pick(self.shared)
        if depth > 0 and self.chance(0.6):
            made = self.subquery(depth)
            self.shared += [] if made.cql.startswith('(') else [made]
            return made
        return self.windowed(*(self.filtered_stream() if self.chance(0.12) else self.base_stream()))

    def leaves(self, alias, source, qualified):
        return [Expression(source.relation.columns[name], f'{alias}.{name}' if qualified else name, f'{alias}.{name}',
                           bound=source.bounds.get(name, 65535), likely=tuple(LIKELY.get(name, ())))
                for name in self.visible(source.relation.columns)]

    def join_condition(self, left, right):
        """Mostly equalities. None compares addresses by containment, which would make it a prefix join."""
        pairs = [(one, other) for one in left for other in right if one.type == other.type != 'TIME' or
                 ({one.type, other.type} == {'INT', 'FLOAT'} and self.chance(0.2))]
        twins = [pair for pair in pairs if len({leaf.sql.partition('.')[2] for leaf in pair}) == 1]
        terms = []
        for _ in range(self.pick([0, 1, 1, 1, 1, 1, 2]) if pairs else 0):
            one, other = self.rng.sample(self.pick(twins if twins and self.chance(0.7) else pairs), 2)
            if one.type == other.type == 'INT' and self.chance(0.2):
                one, other = (expressions.binary('%', side, Expression('INT', '3', '3')) for side in (one, other))
            terms.append(expressions.Test(f'= {other.cql}', f'{{0}} = {other.sql}', [other]).of(one))
        if not terms or self.chance(0.35):
            leaves = [leaf for leaf in self.pick([left, right, left + right, left + right])
                      if leaf.type not in ('IP', 'PREFIX')]
            terms.append(Generator(self.rng, leaves).condition(self.pick([1, 1, 2])) if leaves
                         else Expression('BOOL', 'TRUE', 'TRUE'))
        return expressions.logical('AND', terms)

    def shared_columns(self):
        """Those that USING may name."""
        return ['k', 't', 'a', 'proto', 'src_ip']

    def sources(self, depth, first, alone):
        """FROM, in both languages; its relations by alias; its columns; and the conditions of comma joins."""
        count = 1 if alone else self.pick([1] * 5 + [2] * 4 + [3])
        by_alias, leaves, conditions, words, grows = {}, [], [], {'cql': [], 'sql': []}, True
        for place in range(count):
            if place and (self.live == 'counted' or self.chance(0.35)):
                source = self.table()
            else:
                source = first if first and not place else self.source(depth)
            alias = self.fresh('x')
            own = self.leaves(alias, source, qualified=count > 1 or 'c0' in source.relation.columns)
            kind = self.pick([',', 'JOIN', 'JOIN', 'LEFT JOIN', 'LEFT JOIN']) if place else ''
            condition = place and self.join_condition(leaves, own)
            common = [name for name in self.shared_columns() if place == 1 and count == 2 and
                      all(name in part.columns for part in (source.relation, *by_alias.values()))]
            using = self.pick(common) if common and kind != ',' and self.chance(0.25) else None
            for language, name in (('cql', f'{source.cql} {alias}'), ('sql', alias)):
                words[language] += [kind, name]
                if 'JOIN' in kind:
                    words[language].append(f'USING ({using})' if using else f'ON {getattr(condition, language)}')
            conditions += [condition] if kind == ',' else []
            grows &= kind != 'LEFT JOIN' or source.relation.fixed
            by_alias[alias] = source.relation
            leaves += own + ([Expression(source.relation.columns[using], using, using, bound=65535)] if using else [])
        return {key: ' '.join(text).strip() for key, text in words.items()}, by_alias, leaves, conditions, grows

    def membership(self, depth, values, sources):
        subject = values.varying(0)
        fixed = self.live == 'counted' or self.chance(0.3)
        inner = self.select(depth - 1, [subject.type], first=self.table() if fixed else None, alone=fixed,
                            aggregating=False if fixed else None)
        name, word = self.fresh(relations.MEMBERS), self.pick(['IN', 'IN', 'NOT IN'])
        sources[name] = inner.relation
        test = expressions.Test(f'{word} ({inner.cql})', f'{{0}} {word} (SELECT c0 FROM {name})', []).of(subject)
        if self.chance(0.2):
            test = expressions.logical('OR', [test, values.condition(1)])
        return test, inner.relation.fixed

    def aggregate(self, values):
        """With its value for a group that FILL supplies."""
        name = self.pick(['COUNT(*)'] * 3 + ['COUNT', 'SUM', 'SUM', 'MIN', 'MAX', 'AVG', 'BIT_OR', 'STDDEV',
                                             'PERCENTILE', 'DISTINCT', 'DISTINCT'])
        number, anything = values.make('INT', self.depth(), LARGEST), values.varying(self.depth())
        if name in ('SUM', 'AVG', 'STDDEV', 'PERCENTILE') and self.chance(0.2):
            number = expressions.binary('*', number, Expression('FLOAT', '0.25', '0.25'))
        result = Expression('INT', 'COUNT(*)', 'COUNT(*)', bound=2**20, likely=(0, 1, 2, 3, 5))
        if name == 'DISTINCT' and self.chance(0.3):
            other = values.varying(0)
            result = dataclasses.replace(result, cql=f'COUNT(DISTINCT {anything.cql}, {other.cql})',
                                         sql=f'COUNT(DISTINCT pair({anything.sql}, {other.sql}))')
        elif name != 'COUNT(*)':
            argument = anything if name in ('COUNT', 'DISTINCT', 'MIN', 'MAX') else number
            before = 'DISTINCT ' if name == 'DISTINCT' or (name in ('SUM', 'AVG') and self.chance(0.15)) else ''
            after = f', {self.pick([0, 0.25, 0.5, 0.9, 0.99, 1])}' if name == 'PERCENTILE' else ''
            name = name.replace('DISTINCT', 'COUNT')
            if name != 'COUNT':
                result = Expression('FLOAT' if name in ('AVG', 'STDDEV') else argument.type, '', '',
                                    bound=argument.bound * (2**20 if name == 'SUM' else 2), likely=argument.likely)
            result = dataclasses.replace(result, cql=f'{name}({before}{argument.cql}{after})',
                                         sql=f'{name}({before}{argument.sql}{after})')
        condition = self.chance(0.2) and values.condition(1)
        written = {language: getattr(result, language) + (f' FILTER (WHERE {getattr(condition, language)})'
                                                          if condition else '') for language in ('cql', 'sql')}
        if name == 'STDDEV':  # its last digits depend on the method, and must not decide whether two rows are equal
            written = {language: f'ROUND({text}, 3)' for language, text in written.items()}
        zero = 0.0 if result.type == 'FLOAT' else 0
        return dataclasses.replace(result, **written), zero if result.cql.startswith(('COUNT', 'SUM')) else None

    def items(self, values, types, preferred=()):
        if types:
            return [values.make(kind, self.depth()) for kind in types]
        return list(preferred) or [values.varying(self.depth()) for _ in range(self.pick([1, 2, 2, 3]))]

    def select(self, depth, types=None, aggregating=None, first=None, alone=False):
        text, sources, leaves, conditions, grows = self.sources(depth, first, alone)
        values = Generator(self.rng, leaves)
        conditions += [values.condition(self.pick([1, 1, 2]))] if self.chance(0.3) else []
        if not alone and depth >= 0 and self.chance(0.12):
            condition, fixed = self.membership(depth, values, sources)
            conditions, grows = conditions + [condition], grows and fixed
        for language in text if conditions else ():
            text[language] += f' WHERE {getattr(expressions.logical("AND", conditions), language)}'
        distinct = 'DISTINCT ' if not alone and self.chance(0.15) else ''
        if self.chance(0.5) if aggregating is None else aggregating:
            return self.grouped(text, sources, values, types, distinct)
        items = self.items(values, types)
        sql = f'SELECT {distinct}{listed(items, "sql")} FROM {text["sql"]}'
        relation = relations.Query(sources, names_of(items), sql)
        relation.holds = bool(distinct)
        relation.aggregates |= relation.holds
        relation.grows &= grows and not distinct
        return self.written(f'SELECT {distinct}{listed(items, "cql")} FROM {text["cql"]}', relation, items, values)

    @staticmethod
    def written(cql, relation, items, values):
        select = Parts(cql, items=listed(items, 'cql'), columns=values.leaves,
                       grouped=isinstance(relation, relations.Grouped))
        return Text(cql, relation, {f'c{place}': item.bound for place, item in enumerate(items)},
                    select=None if cql.startswith('SELECT DISTINCT') else select)

    def keys(self, values):
        return [values.varying(self.depth()) for _ in range(self.pick([0, 0, 1, 1, 1, 2]))]

    def grouped(self, text, sources, values, types, distinct):
        keys = list({key.sql: key for key in self.keys(values)}.values())
        totals, zeros = zip(*(self.aggregate(values) for _ in range(self.pick([1, 1, 2, 3]))))
        leaves = [dataclasses.replace(part, cql=part.within(ATOM), binding=ATOM, sql=f'g{place}')
                  for place, part in enumerate(keys + list(totals))]
        above = Generator(self.rng, leaves)
        shown = [leaf for leaf in leaves[:-1] if self.chance(0.85)] + leaves[-1:]
        items = self.items(above, types, shown + ([above.varying(1)] if self.chance(0.15) else []))
        having = self.chance(0.15) and above.condition(1)
        if not keys and all(item.constant for item in items):  # nothing else would make it an aggregate
            having = expressions.Test('IS NOT NULL', '{0} IS NOT NULL', []).of(leaves[-1])
        windows = [window for source in sources.values() for window in source.windows]
        fills = all(window.slide for window in windows) and self.chance(0.25)

        cql = f'SELECT {distinct}{listed(items, "cql")} FROM {text["cql"]}'
        sql = f'SELECT count(*), {listed(keys + list(totals), "sql")} FROM {text["sql"]}'
        if keys:
            cql += f' GROUP BY {", ".join(key.cql for key in keys)}'
            sql += f' GROUP BY {", ".join(str(place + 2) for place in range(len(keys)))}'
        cql += ' FILL' * fills + (f' HAVING {having.cql}' if having else '')
        rest = f'SELECT {distinct}{listed(items, "sql")} FROM totals WHERE {having.sql if having else 1}'
        relation = relations.Grouped(sources, names_of(items), sql, rest, len(keys), zeros, fills)
        relation.asks_for_empty = bool(fills or having)
        return self.written(cql, relation, items, values)

    def combined(self, depth, left):
        word = self.pick(['UNION ALL', 'EXCEPT'])
        right = self.select(depth, list(left.relation.columns.values()))
        relation = relations.Query({'one': left.relation, 'other': right.relation}, left.relation.columns,
                                   f'SELECT * FROM one {word} SELECT * FROM other')
        relation.holds = word == 'EXCEPT'
        relation.aggregates |= relation.holds
        relation.grows &= word != 'EXCEPT'
        return Text(f'{left.cql} {word} {right.cql}', relation,
                    {name: max(bound, right.bounds[name]) for name, bound in left.bounds.items()})

    def sort_columns(self, names):
        """All of them, because SQL does not say how ties are broken."""
        return self.rng.sample(names, len(names))

    def sorted(self, inner):
        names = self.sort_columns(list(inner.relation.columns))
        clause = ' ORDER BY ' + ', '.join(name + self.pick(['', ' DESC']) for name in names)
        clause += f' LIMIT {self.pick([1, 2, 3, 10])}' if self.chance(0.8) else ''
        relation = inner.relation
        if isinstance(relation, relations.Grouped):
            relation.above += clause
        else:
            relation.sql += clause
        relation.aggregates |= not any(window.slide or window.rows for window in relation.windows)
        relation.holds |= 'LIMIT' in clause
        relation.grows = False
        select = inner.select and dataclasses.replace(inner.select, ordered=True, limited='LIMIT' in clause)
        return dataclasses.replace(inner, cql=inner.cql + clause, ordered=True, select=select)

    def body(self, depth):
        steps = [self.select(depth)]
        while self.chance(0.15):
            steps.append(self.combined(depth, steps[-1]))
        made = steps[-1]
        for step in steps[1:]:
            step.relation.slides = made.relation.slides
        return self.sorted(made) if self.chance(0.15) else made

    def default_cadence(self, relation):
        """None where the language does not say."""
        if self.snapshot:
            return 'once'
        if relation.grows:
            return 'rows'
        if any(window.rows for window in relation.windows):
            return 'ISTREAM' if not relation.aggregates else 'counted' if self.is_countable(relation) else None
        if relation.aggregates:
            return 'RSTREAM' if relation.slides else 'once'
        return 'ISTREAM'

    @staticmethod
    def is_countable(relation):
        moving = [source for source in relation.sources.values() if not source.fixed]
        return (isinstance(relation, relations.Grouped) and len(moving) == 1 and
                isinstance(moving[0], relations.Windowed) and keeps_order(moving[0].stream))

    def throttle(self, statement, explicit):
        relation, cadence = statement.relation, statement.cadence
        unbounded = not any(window.slide or window.since for window in relation.windows)
        if cadence == 'rows' and not (is_filter(relation) and keeps_order(relations.Filtered(relation))):
            return ''
        if cadence != 'rows' and not self.live and self.chance(0.4):
            uneven = [('1500ms', 1500 * MS)] if relation.slides else []  # elsewhere it would set the ticks
            text, statement.every_time = self.pick([('2s', 2 * SECOND), ('5s', 5 * SECOND)] + uneven)
            statement.cadence = cadence if cadence in OPERATORS else 'RSTREAM'
            return f' OUTPUT EVERY {text}'
        if unbounded and relation.aggregates:
            if explicit or not self.is_countable(relation):
                return ''
            statement.cadence = 'counted'
        elif cadence == 'once':
            return ''
        statement.every_rows = self.pick([1, 2, 3, 7])
        return f' OUTPUT EVERY {statement.every_rows} ROWS'

    def statement(self):
        made = self.select(0, aggregating=True) if self.live == 'counted' else self.body(self.pick([0, 0, 1, 1, 2]))
        mark_outermost(made.relation)
        cadence = self.default_cadence(made.relation)
        explicit = not self.snapshot and self.live in (False, 'daily') and (not cadence or self.chance(0.5))
        statement = Statement('', made.relation, self.names, self.pick(OPERATORS) if explicit else cadence, False)
        throttled = not self.snapshot and self.chance(0.7 if cadence == 'counted' else 0.15)
        after = self.throttle(statement, explicit) if throttled else ''
        statement.ordered = made.ordered and statement.cadence not in ('ISTREAM', 'DSTREAM')
        statement.shuffled = not (any(window.rows for window in self.windows) and
                                  {window.slide for window in self.windows} - {None, SECOND})
        before = ''.join(f'CREATE VIEW {name} AS {text}; ' for name, text in self.views)
        if explicit:
            before, after = f'{before}{statement.cadence}(', f'{after})'
        if self.named:
            before += f'WITH {", ".join(f"{name} AS ({text})" for name, text in self.named)} '
        # ISTREAM and DSTREAM compare whole rows, so there no column is unrelated.
        select = made.select if made.select and statement.cadence not in ('ISTREAM', 'DSTREAM') else Parts('')
        statement.parts = dataclasses.replace(select, before=before, body=made.cql, after=after)
        statement.cql = statement.parts.text()
        return statement


def candidates(seed, live):
    """With `live`, those whose answers do not depend on when their packets come."""
    for attempt in itertools.count():
        builder = Builder(f'{seed} {attempt}', live)
        statement = builder.statement()
        if builder.live != 'unbounded' or statement.cadence not in OPERATORS:
            yield statement
