"""Counting results, which every suite reports in TAP."""
import dataclasses
import os
import re
import textwrap

PLAN = re.compile(r'1\.\.(\d+)')
# cmocka writes a skip as "not ok N # SKIP name".
RESULT = re.compile(r'(?P<failed>not )?ok \d+(?P<name>.*?)(?: # (?i:skip)\b(?P<skip>.*))?')
# The only skip that CI allows: the public data beside the checkout is no part of the project.
LACKS_SHARED = re.compile(r'\.\./shared\S* is absent')


@dataclasses.dataclass
class Tally:
    passed: int = 0
    failed: int = 0
    skipped: int = 0
    notes: list = dataclasses.field(default_factory=list)

    def __str__(self):
        return f'{self.passed} passed, {self.failed} failed' + (f', {self.skipped} skipped' if self.skipped else '')

    def add(self, other):
        self.passed += other.passed
        self.failed += other.failed
        self.skipped += other.skipped

    def fail(self, what):
        self.failed += 1
        self.notes.append(textwrap.indent(what.rstrip(), '    '))

    def skip(self, name, reason):
        if os.environ.get('CI') == 'true' and not LACKS_SHARED.fullmatch(reason):
            self.fail(f'skipped, which CI does not allow:{name} ({reason})')
            return
        self.skipped += 1
        self.notes.append(f'    skipped:{name} ({reason})')


def from_tap(output, status):
    """A suite that stops early, or whose status disagrees with its report, has failed once more."""
    tally, planned, reported = Tally(), None, 0
    for part in re.split(r'^(?=(?:not )?ok \d|1\.\.\d)', output, flags=re.MULTILINE):
        line = part.partition('\n')[0]
        if plan := PLAN.fullmatch(line):
            planned = (planned or 0) + int(plan[1])
        elif result := RESULT.fullmatch(line):
            reported += 1
            if result['skip'] is not None:
                tally.skip(result['name'], result['skip'].strip())
            elif result['failed']:
                tally.fail(part)
            else:
                tally.passed += 1
    if reported != planned or (status and not tally.failed):
        tally.fail(f'exit status {status} after {reported} of {planned} tests:\n{output[-4000:]}')
    return tally


def from_status(output, status):
    """For a program that is one test."""
    tally = Tally(passed=int(status == 0))
    if status:
        tally.fail(f'exit status {status}:\n{output[-6000:]}')
    return tally
