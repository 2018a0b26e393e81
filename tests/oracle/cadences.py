"""Which of a continuous query's answers are printed, and with which leading columns."""
import dataclasses
import itertools

from . import answers, database, relations, variants

DEFAULT_ROWS = 10_000


@dataclasses.dataclass
class Statement:
    cql: str
    relation: relations.Query
    names: set  # of the inputs that it reads
    cadence: str  # 'rows', 'once', 'counted', or a stream operator
    ordered: bool
    shuffled: bool = True  # false where ROWS would show how finely rows are sorted into ticks
    every_rows: int = None
    every_time: int = None
    parts: variants.Parts = None


def thinned(items, is_due):
    return [item for number, item in enumerate(items, 1) if number in (1, len(items)) or is_due(number)]


def window_start(windows, end):
    starts = [end - window.range if window.range else window.since for window in windows]
    return min(starts) if starts and None not in starts else None


def window_columns(start, end):
    return {'window_start': database.printed('TIME', start), 'window_end': database.time_text(end)}


def counted(statement, run):
    """The answers after so many rows of the one stream."""
    relation = statement.relation
    stream, = (source for source in relation.sources.values() if not source.fixed)
    rows = [row for _, row in run.events(stream.stream)]
    for count in thinned(range(1, len(rows) + 1), lambda number: number % (statement.every_rows or DEFAULT_ROWS) == 0):
        contents = [stream.newest(rows[:count]) if source is stream else source.at(run, run.last, ())
                    for source in relation.sources.values()]
        yield {'row_number': count}, relation.evaluate(run, contents, set())


def per_tick(statement, run):
    results = relations.streamed(statement.cadence, run.answers(statement.relation))
    windows = statement.relation.windows
    ticks = due = [tick for tick, rows in results.items() if rows and (window_start(windows, tick) or 0) < tick]
    if period := statement.every_rows:
        due = thinned(ticks, lambda number: number % period == 0)
    elif period := statement.every_time:
        due = thinned(ticks, lambda number: ticks[number - 1] // period > ticks[number - 2] // period)
    return [(window_columns(window_start(windows, tick), tick), results[tick]) for tick in due]


def printed_answers(statement, run):
    if statement.cadence == 'counted':
        return counted(statement, run)
    if statement.cadence not in ('rows', 'once'):
        return per_tick(statement, run)
    if statement.cadence == 'rows' and statement.every_rows:
        rows = [row for _, row in relations.Filtered(statement.relation).events(run)]
        return [({}, thinned(rows, lambda number: number % statement.every_rows == 0))]
    lead = {}
    for window in statement.relation.windows:
        if window.until:
            lead = window_columns(window.since, window.until)
    return [(lead, list(run.answers(statement.relation).values())[-1])]


def expected(statement, data, live):
    columns = statement.relation.columns
    return [lead | {name: database.printed(kind, value) for (name, kind), value in zip(columns.items(), row)}
            for lead, rows in printed_answers(statement, relations.Run(data, statement.names, live)) for row in rows]


def in_order(rows):
    """The answers as they came, and the rows of each sorted."""
    def key(row):
        return [(0, value, '') if isinstance(value, (int, float)) else (1, 0, str(value)) for value in row.values()]

    runs = itertools.groupby(rows, lambda row: (row.get('window_end'), row.get('row_number')))
    return [row for _, answer in runs for row in sorted(answer, key=key)]


def compare(statement, wanted, printed):
    answers.compare(*(rows if statement.ordered else in_order(rows) for rows in (wanted, printed)))
