"""Runs language tests: python3 -m tests.language FILE.test...

A query reads the capture in packets.txt, and those of its file's streams and tables that it names, in a time zone two
hours ahead of UTC. A file holds comments that start with #, and cases of these kinds:

    value 7 / 2 => 3                  an expression, and its CSV field
    where port = 22 => f              a condition, and the letters of the packets that it keeps

    > SELECT COUNT(*) AS n            a query, on one line or more,
    > FROM packets
    n                                 and its CSV answer, up to a blank line
    10

    > SELECT lenn FROM packets        a query,
    ! 2 did you mean len?             its status and a part of its message,
    ^ lenn                            and optionally the text that the caret starts at

A line such as `~ were left out`, among an answer's, is a part of a notice that must come with it.

These hold for the cases below them:

    stream s                          a stream, or with `table` a table,
    | ts,a                            and its CSV
    | @1.5,7

    any order                         without ORDER BY, the rows of each answer may come in any order

Everywhere, @1.5 stands for the time that many seconds after 2024-01-01T00:00:00Z.
"""
import dataclasses
import datetime
import difflib
import itertools
import os
import pathlib
import re
import subprocess
import sys
import tempfile

from ..harness import places
from . import capture


@dataclasses.dataclass
class Case:
    line: int
    query: str
    answer: list = dataclasses.field(default_factory=list)
    status: int = 0
    message: str = ''
    place: str = ''
    notice: str = ''
    inputs: dict = dataclasses.field(default_factory=dict)  # by name, its kind and its lines
    any_order: bool = False


def time_text(match):
    moment = datetime.datetime.fromtimestamp(capture.START + int(match[1]), datetime.timezone.utc)
    decimals = match[2] or ''
    return f'{moment:%Y-%m-%dT%H:%M:%S}{decimals}{"0" * ((1 - len(decimals)) % 3 if decimals else 0)}Z'


def short_cases(number, line, packets):
    match = re.fullmatch(r'(value|where) (.*) =>(.*)', line)
    if not match:
        sys.exit(f'line {number} starts no case: {line}')
    kind, expression, result = match[1], match[2], match[3].strip()
    if kind == 'value':
        return [Case(number, f'SELECT {expression} AS v FROM packets LIMIT 1', ['v', result])]
    # Plain rows and aggregates take different paths through the engine.
    lengths = [packets[letter]['len'] for letter in result.split()]
    return [Case(number, f'SELECT len FROM packets WHERE {expression}', ['len', *lengths]),
            Case(number, f'SELECT len, COUNT(*) AS n FROM packets WHERE {expression} GROUP BY len',
                 ['len,n', *(f'{length},1' for length in sorted(lengths, key=int))])]


def read_cases(path, packets):
    cases, case, inputs, rows, any_order = [], None, {}, None, False
    for number, line in enumerate(path.read_text(encoding='utf-8').splitlines(), 1):
        line = re.sub(r'@(-?\d+)(\.\d+)?', time_text, line)
        if not line or line.startswith('#'):
            case = None
        elif not case and (match := re.fullmatch(r'(stream|table) (\w+)', line)):
            rows = []
            inputs = inputs | {match[2]: (match[1], rows)}
        elif not case and line.startswith('| '):
            rows.append(line[2:])
        elif not case and line == 'any order':
            any_order = True
        elif line.startswith('> ') and case and not case.answer and not case.status:
            case.query += '\n' + line[2:]
        elif line.startswith('> '):
            case = Case(number, line[2:], inputs=inputs, any_order=any_order)
            cases.append(case)
        elif not case:
            cases += short_cases(number, line, packets)
        elif line.startswith('! '):
            case.status, case.message = int(line[2]), line[4:]
        elif line.startswith('~ '):
            case.notice = line[2:]
        elif line.startswith('^ '):
            case.place = line[2:]
        else:
            case.answer.append(line)
    return cases


def points_at(lines, place):
    return len(lines) == 3 and '^' in lines[2] and lines[1][lines[2].index('^'):].startswith(place)


def input_options(case, path):
    """Writes the streams and tables that the query names beside the capture."""
    words, options = set(re.findall(r'\w+', case.query.lower())), []
    for name, (kind, lines) in case.inputs.items():
        if name in words:
            file = path.with_name(f'{name}.csv')
            file.write_text(''.join(f'{line}\n' for line in lines), encoding='utf-8')
            options += [f'--{kind}', f'{name}={file}']
    return options + (['-r', path] if not options or words & {'packets', 'flows'} else [])


def arranged(case, lines):
    if not lines or not case.any_order or 'ORDER BY' in case.query:
        return lines
    leading = {'window_start': 2, 'row_number': 1}.get(lines[0].split(',')[0], 0)
    answers = itertools.groupby(lines[1:], lambda line: line.split(',')[:leading])
    return lines[:1] + [line for _, answer in answers for line in sorted(answer)]


def fault(case, path):
    """What is wrong with the product's response, or nothing."""
    run = subprocess.run([places.PKTQL, *input_options(case, path), '-o', 'csv', case.query], capture_output=True,
                         encoding='utf-8', errors='replace', env=os.environ | {'TZ': 'EET-2', 'LC_ALL': 'C.UTF-8'})
    said = run.stderr.splitlines()
    if run.returncode != case.status:
        return f'status {run.returncode}, not {case.status}\n{run.stderr}{run.stdout}'
    if case.status and not (said and case.message in said[0]):
        return f'the message lacks "{case.message}"\n{run.stderr}'
    if case.place and not points_at(said, case.place):
        return f'the caret is not at "{case.place}"\n{run.stderr}'
    if case.notice and not any(case.notice in line for line in said):
        return f'no notice has "{case.notice}"\n{run.stderr}'
    if said and not case.status and not case.notice:
        return f'a message was not expected\n{run.stderr}'
    expected, printed = arranged(case, case.answer), arranged(case, run.stdout.splitlines())
    return '\n'.join(difflib.unified_diff(expected, printed, 'expected', 'printed', lineterm=''))


def main(names):
    packets, count, failures = capture.described(), 0, 0
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, 'packets.pcapng')
        capture.write(path, packets.values())
        for name in names:
            for case in read_cases(pathlib.Path(name), packets):
                count += 1
                if problem := fault(case, path):
                    failures += 1
                    print(f'{name}:{case.line}: {case.query}\n{problem.rstrip()}\n')
    print(f'{count - failures} of {count} queries passed')
    return 1 if failures or not count else 0


sys.exit(main(sys.argv[1:]))
