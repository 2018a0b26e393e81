"""Runs the cases of cases.tsv. An expected row is its tick's start in seconds, then the selected columns."""
import collections
import csv
import gzip

from tests.harness import places

from . import product, samples

FOLDER = places.ROOT.parent / 'shared/cql-conformance'


def comparable(field):
    """The two programs spell numbers differently: 1.10 and 1.1."""
    try:
        return float(field)
    except ValueError:
        return field


def bag(rows):
    return collections.Counter(tuple(map(comparable, row)) for row in rows)


def every_case():
    with open(FOLDER / 'cases.tsv', newline='') as file:
        cases = list(csv.DictReader(file, delimiter='\t', quoting=csv.QUOTE_NONE))
    assert cases
    for case in cases:
        done = product.run('-o', 'csv', *case['arguments'].split(), case['query'], cwd=FOLDER, text=True)
        _, *rows = csv.reader(done.stdout.splitlines())
        printed = bag([product.nanoseconds(end) / samples.SECOND - 1, *fields] for _, end, *fields in rows)
        with gzip.open(FOLDER / case['expected'], 'rt', newline='') as file:
            wanted = bag(csv.reader(file))
        assert printed == wanted, (f'{case["query"]}\nmissing: {list(wanted - printed)[:5]}\n'
                                   f'extra: {list(printed - wanted)[:5]}')
