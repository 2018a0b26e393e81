"""What a continuous query means, straight from the definition and with nothing incremental.

A stream has `events`: rows after their times. A relation has `at`: its rows at a tick, which is named by its end.
Both have `last`: the instant by which the last row of the input has reached them. At each tick a SELECT fills an
SQLite table with the rows of each source, and runs plain SQL on them.
"""
import collections
import dataclasses
import functools

from . import database, inputs
from .packets import SECOND

FLOWS = {'iface': 'TEXT', 'direction': 'TEXT', 'src_ip': 'IP', 'dst_ip': 'IP', 'proto': 'INT', 'src_port': 'INT',
         'dst_port': 'INT', 'ts': 'TIME', 'packets': 'INT', 'bytes': 'INT', 'ip_bytes': 'INT', 'first_ts': 'TIME',
         'last_ts': 'TIME', 'tcp_flags': 'INT'}
MEMBERS = 'members'  # starts the name of a source that stands in an IN
MOST_ROWS = 3000
GRAIN = SECOND // 20  # divides the bounds of every window


class TooLarge(Exception):
    """The answer would take too long to work out."""


def tick_of(time, slides):
    return min((time // slide + 1) * slide for slide in slides or [SECOND])


class Run:
    """One query's view of the inputs."""

    def __init__(self, data, names, live):
        self.data, self.live, self.tables = data, live, database.connect()
        times = [time for name in names - {inputs.TABLE} for time, _ in data.events(name)]
        self.first, self.last = min(times), max(times)
        self.timeline = functools.cache(lambda relation: Timeline(self, relation))
        self.events = functools.cache(lambda stream: stream.events(self))

    def answers(self, relation):
        """By tick, until time ends."""
        end = tick_of(relation.last(self), relation.slides)
        return {tick: rows for tick, rows in self.timeline(relation).until(end).items() if tick <= end}

    def select(self, sql, **tables):
        """Each table is its columns' names and its rows."""
        for name, (columns, rows) in tables.items():
            self.tables.execute(f'CREATE TABLE {name} ({", ".join(columns)})')
            self.tables.executemany(f'INSERT INTO {name} VALUES ({", ".join("?" * len(columns))})', rows)
        rows = self.tables.execute(sql).fetchmany(MOST_ROWS)
        if len(rows) == MOST_ROWS:
            raise TooLarge
        for name in tables:
            self.tables.execute(f'DROP TABLE {name}')
        return rows


class Timeline:
    """A query's answers by tick. A subquery goes on for as long as its reader does."""

    def __init__(self, run, query):
        self.run, self.query, self.next = run, query, tick_of(run.first, query.slides)
        self.answers, self.seen, self.contents, self.rows = {}, set(), None, []

    def until(self, end):
        while self.next <= end:
            contents = [source.at(self.run, self.next, self.query.slides) for source in self.query.sources.values()]
            if contents != self.contents:
                self.contents, self.rows = contents, self.query.evaluate(self.run, contents, self.seen)
            self.answers[self.next] = self.rows
            self.next = tick_of(self.next, self.query.slides)
        return self.answers


@dataclasses.dataclass(frozen=True)
class Window:
    cql: str = ''
    range: int = None
    slide: int = None
    since: int = None
    until: int = None
    rows: int = None
    partition: tuple = ()  # places of columns


class Stream:
    def last(self, run):
        return run.last


class Input(Stream):
    def __init__(self, name):
        self.name = name
        self.columns = database.COLUMNS if name == 'packets' else {'ts': 'TIME'} | inputs.COLUMNS

    def events(self, run):
        return run.data.events(self.name)


class Flows(Stream):
    columns = FLOWS

    def events(self, run):
        rows = run.select(
            f'SELECT iface, direction, src_ip, dst_ip, proto, src_port, dst_port, (ts / {SECOND} + 1) * {SECOND} - 1,'
            ' count(*), sum(len), sum(ip_len), min(ts), max(ts), bit_or(tcp_flags) FROM packets'
            ' GROUP BY 1, 2, 3, 4, 5, 6, 7, 8',
            packets=(database.COLUMNS, [row for _, row in run.data.events('packets')]))
        return [(row[7], row) for row in rows]

    def last(self, run):
        return tick_of(run.last, [SECOND]) - 1


class Filtered(Stream):
    """A SELECT of plain rows from one stream. They keep their times and their order."""

    def __init__(self, select):
        self.select, self.columns = select, select.columns
        (self.alias, source), = select.sources.items()
        self.stream = source.stream

    def events(self, run):
        return [(time, result) for time, row in run.events(self.stream)
                for result in run.select(self.select.sql, **{self.alias: (self.stream.columns, [row])})]

    def last(self, run):
        return self.stream.last(run)


def streamed(operator, answers):
    """ISTREAM, DSTREAM or RSTREAM: the rows for each tick."""
    before, results = collections.Counter(), {}
    for tick, rows in answers.items():
        now = collections.Counter(rows)
        results[tick] = {'ISTREAM': list((now - before).elements()), 'DSTREAM': list((before - now).elements()),
                         'RSTREAM': rows}[operator]
        before = now
    return results


class Derived(Stream):
    def __init__(self, operator, relation):
        self.operator, self.relation, self.columns = operator, relation, relation.columns | {'ts': 'TIME'}

    def events(self, run):
        return [(tick - 1, row + (tick - 1,))
                for tick, rows in streamed(self.operator, run.answers(self.relation)).items() for row in rows]

    def last(self, run):
        return max(run.answers(self.relation)) - 1


class Grown(Stream):
    """The rows of an answer that only grows, each from when the last of its parts came. Their `ts` is not defined."""

    def __init__(self, relation):
        self.relation, self.columns = relation, relation.columns

    def so_far(self, run, relation, time):
        if not isinstance(relation, Query):
            return relation.at(run, time, ())
        return relation.evaluate(run, [self.so_far(run, source, time) for source in relation.sources.values()], set())

    def ticks(self, run, relation):
        if isinstance(relation, Query):
            return set().union(*(self.ticks(run, source) for source in relation.sources.values()))
        return {tick_of(time, [GRAIN]) for time, _ in (() if relation.fixed else run.events(relation.stream))}

    def events(self, run):
        ticks = sorted(self.ticks(run, self.relation) | {tick_of(run.first, [GRAIN])})
        gains = streamed('ISTREAM', {tick: self.so_far(run, self.relation, tick) for tick in ticks})
        return [(tick - 1, row) for tick, rows in gains.items() for row in rows]

    def last(self, run):
        return self.relation.last(run)


class Table:
    columns, windows, slides, aggregates, fixed, grows = inputs.COLUMNS, [], set(), False, True, True

    def at(self, run, tick, slides):
        return run.data.rows[inputs.TABLE]

    def last(self, run):
        return run.last


class ChangeLog(Table):
    windows, fixed, grows = [Window()], False, False

    def at(self, run, tick, slides):
        held = collections.Counter()
        for time, sign, *row in run.data.rows[inputs.LOG]:
            held[tuple(row)] += (time < tick) * (1 if sign == '+' else -1)
        return list(held.elements())


class Windowed:
    aggregates = fixed = False

    def __init__(self, stream, window):
        self.stream, self.window, self.columns = stream, window, stream.columns
        self.windows, self.slides = [window], {window.slide} - {None}
        self.grows = not (window.slide or window.since or window.rows)

    def newest(self, rows):
        counts, kept = collections.Counter(), []
        for row in reversed(rows):
            part = tuple(row[place] for place in self.window.partition)
            counts[part] += 1
            if counts[part] <= (self.window.rows or len(rows)):
                kept.append(row)
        return kept

    def at(self, run, tick, slides):
        """`slides` are those of the SELECT that reads it."""
        window, start, end = self.window, self.window.since or 0, self.window.until or tick
        if window.slide:
            end = tick - tick % window.slide
            start = end - window.range
        events = [(time, row) for time, row in run.events(self.stream) if start <= time < end]
        if window.rows:
            return self.newest([row for time, row in sorted(events, key=lambda event: tick_of(event[0], slides))])
        return [row for _, row in events]

    def last(self, run):
        return tick_of(self.stream.last(run), self.slides) - 1 if self.slides else self.stream.last(run)


class Query:
    """A relation that is worked out from others at each tick.

    One that groups or ranks `holds` its answer between its own ticks. Any other is as if written in its reader's place.
    """

    def __init__(self, sources, columns, sql):
        self.sources, self.columns, self.sql, self.holds = sources, columns, sql, False
        parts = sources.values()
        self.windows = [window for part in parts for window in part.windows]
        self.slides = set().union(*(part.slides for part in parts))
        self.aggregates = any(part.aggregates for name, part in sources.items() if not name.startswith(MEMBERS))
        self.fixed = all(part.fixed for part in parts)
        self.grows = all(part.grows for part in parts)

    def last(self, run):
        last = max(source.last(run) for source in self.sources.values())
        return tick_of(last, self.slides) - 1 if self.holds and not self.fixed else last

    def evaluate(self, run, contents, seen):
        return run.select(self.sql, **{name: (source.columns, rows)
                                       for (name, source), rows in zip(self.sources.items(), contents)})

    def at(self, run, tick, slides):
        if self.fixed or not self.holds:
            return self.evaluate(run, [source.at(run, tick, slides) for source in self.sources.values()], set())
        latest = max(tick - tick % slide for slide in self.slides or [SECOND])
        return run.timeline(self).until(latest).get(latest, [])


class Grouped(Query):
    """`sql` gives each group's size, keys and aggregates, and `above` the answer from those, as the table `totals`."""

    def __init__(self, sources, columns, sql, above, key_count, zeros, fills):
        super().__init__(sources, columns, sql)
        self.above, self.key_count, self.zeros, self.fills = above, key_count, zeros, fills
        self.aggregates, self.holds, self.grows = True, True, False
        self.counts_empty = True  # only an outermost SELECT may leave out its row for an empty window

    def evaluate(self, run, contents, seen):
        groups = [self.zeros if self.fills and not size else tuple(group)
                  for size, *group in super().evaluate(run, contents, seen)
                  if size or run.live or not self.slides or self.counts_empty]
        if self.fills:
            present = {group[:self.key_count] for group in groups}
            groups += [key + self.zeros for key in seen - present]
            seen |= present
        names = [f'g{place}' for place in range(self.key_count + len(self.zeros))]
        return run.select(self.above, totals=(names, groups))
