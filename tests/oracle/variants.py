"""Other ways to run a query, none of which may change its answer by a digit or put its rows in another order."""
import csv
import dataclasses
import io
import itertools
import subprocess
import tempfile

from . import answers, product

UNRELATED = 'unrelated'  # the name of the added column
LONGEST_ANSWER = 3 << 20  # bytes


class TooLong(Exception):
    """The answer would take too long to compare."""


@dataclasses.dataclass
class Parts:
    """A query's text is `before + body + after`. The body could stand as a subquery."""
    body: str
    before: str = ''
    after: str = ''
    # For a body that starts with a SELECT to which a column can be added:
    items: str = None  # its list of columns
    columns: list = ()  # the Expressions that can be selected from its sources
    grouped: bool = False
    ordered: bool = False  # it has an ORDER BY
    limited: bool = False  # it has a LIMIT
    renumbered: str = None  # the body with each ordinal one higher, if it has any

    def text(self, body=None):
        return self.before + (body or self.body) + self.after


@dataclasses.dataclass
class Variant:
    title: str
    cql: str
    options: tuple = ('--threads=1',)
    keeps_order: bool = True  # of the rows within one answer


def unrelated_column(parts, rng):
    column = rng.choice(parts.columns).cql
    if not parts.grouped:
        return column
    forms = ['COUNT(*)', f'MAX({column})'] + [f'COUNT(DISTINCT {column})'] * 2
    if numbers := [number.cql for number in parts.columns if number.type in ('INT', 'FLOAT')]:
        forms += [f'PERCENTILE({rng.choice(numbers)}, 0.5)'] * 2
    return rng.choice(forms)


def with_column(parts, rng):
    """Plain rows have no order unless they are sorted. Their ties then go by their columns, from the left."""
    added = f'{unrelated_column(parts, rng)} AS {UNRELATED}'
    first = rng.random() < 0.5 and (parts.grouped or not parts.limited)
    if first:
        body = (parts.renumbered or parts.body).replace(parts.items, f'{added}, {parts.items}', 1)
    else:
        body = parts.body.replace(parts.items, f'{parts.items}, {added}', 1)
    return Variant('with an unrelated column', parts.text(body),
                   keeps_order=parts.grouped or (parts.ordered and not first))


def in_small_memory(parts, limit='2M'):
    return Variant('in little memory', parts.text(), (f'--max-memory={limit}',))


def rewritten(parts, rng):
    return [Variant('inside SELECT *', parts.text(f'SELECT * FROM ({parts.body})')),
            *([with_column(parts, rng)] if parts.items else [])]


def with_other_resources(parts, rng):
    return [Variant('on several threads', parts.text(), (f'--threads={rng.choice([2, 3, 4])}',)),
            in_small_memory(parts, rng.choice(['1M', '1500K', '2M', '3M']))]


def run(variant, sources, longest=None, environment=None):
    """The answer as CSV."""
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile('w+', encoding='utf-8') as messages:
        command = ['timeout', str(product.PATIENCE), *product.command(variant.cql, folder, output='csv'),
                   *variant.options, *sources]
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=messages, env=environment) as process:
            output = process.stdout.read(longest or -1)
            if len(output) == longest:
                process.terminate()
                raise TooLong
        messages.seek(0)
        product.check_status(process.returncode, messages.read())
    return output.decode()


def rows_of(output):
    """With the header first, and without the added column."""
    rows = list(csv.reader(io.StringIO(output, newline='')))
    if rows and UNRELATED in rows[0]:
        place = rows[0].index(UNRELATED)
        rows = [row[:place] + row[place + 1:] for row in rows]
    return [row or [''] for row in rows]


def compare(wanted, printed, in_order):
    if wanted == printed:
        return
    wanted, printed = (rows if in_order else sorted(rows) for rows in (rows_of(wanted), rows_of(printed)))
    for line, (one, other) in enumerate(itertools.zip_longest(wanted, printed), 1):
        if one != other:
            how = 'the same rows in another order' if sorted(wanted) == sorted(printed) else 'other rows'
            raise answers.Mismatch(f'{how}: {len(wanted)} lines wanted, {len(printed)} printed; line {line} differs\n'
                                   f'wanted:  {one}\nprinted: {other}')


def faults_of(variants, sources, wanted):
    for variant in variants:
        try:
            compare(wanted, run(variant, sources), variant.keeps_order)
        except answers.Mismatch as fault:
            yield f'{variant.title}, {" ".join(variant.options)}: {variant.cql[:1500]}\n{fault}\n'
