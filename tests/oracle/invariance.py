"""Runs random queries in each of their variants, and compares the answers with that of the query as it was written.

The queries come from the generators that SQLite checks, changed to have ties in ORDER BY and FLOAT sums that cancel.
"""
import dataclasses
import itertools
import os
import pathlib
import random
import re
import subprocess
import tempfile

from tests.harness import places

from . import answers, continuous, expressions, inputs, large_inputs, packets, queries, relations, sums, variants
from .expressions import Expression

SEEDS_PER_INPUT = 50
NAMES = ['packets', *inputs.STREAMS, inputs.TABLE, inputs.LOG]
PAST_A_LIMIT = re.compile('overflow|at most 16 passes')


def cancelling_sum(rng, argument):
    text = f'{rng.choice(["SUM", "SUM", "SUM", "AVG", "STDDEV"])}({argument})'
    return Expression('FLOAT', text, text)


class SingleBuilder(queries.Builder):
    def __init__(self, seed, first_ordinal=1):
        super().__init__(seed, live=False)
        self.first_ordinal = first_ordinal
        self.large = None

    def sort_terms(self, choices):
        return self.rng.sample(choices, self.rng.randint(1, min(2, len(choices))))

    def keys(self):
        keys, by_ends = super().keys()
        return keys + [self.column(self.pick(['src_ip', 'src_port']))] * self.chance(0.5), by_ends

    def aggregate(self):
        if self.chance(0.3):
            return self.filtered(cancelling_sum(self.rng, large_inputs.CANCELLING))
        return super().aggregate()


def single_query(seed):
    query, renumbered = (SingleBuilder(seed, first).query() for first in (1, 2))
    return dataclasses.replace(query.parts, renumbered=renumbered.cql), {'packets'}


class ContinuousBuilder(continuous.Builder):
    def sort_columns(self, names):
        return self.rng.sample(names, self.rng.randint(1, min(2, len(names))))

    def aggregate(self, values):
        floats = [leaf.cql for leaf in values.leaves if leaf.type == 'FLOAT']
        for leaf in values.leaves:
            if leaf.sql.endswith('.ttl'):
                floats.append(re.sub('ttl|len', lambda name: leaf.cql.replace('ttl', name[0]), large_inputs.CANCELLING))
        if floats and self.chance(0.3):
            return cancelling_sum(self.rng, self.pick(floats)), 0.0
        return super().aggregate(values)


class KeyedBuilder(ContinuousBuilder):
    """For large inputs. Every join is on a column with thousands of values, so each subquery selects one as c0."""

    def __init__(self, seed, live):
        super().__init__(seed, live)
        self.nesting = 0

    def key_of(self, leaves):
        keys = [leaf for leaf in leaves
                if leaf.type == 'INT' and leaf.sql.partition('.')[2] in [*large_inputs.KEY_COLUMNS, 'c0']]
        if not keys:
            raise relations.TooLarge
        return self.pick(keys)

    def join_condition(self, left, right):
        one, other = self.key_of(left), self.key_of(right)
        terms = [expressions.Test(f'= {other.cql}', f'{{0}} = {other.sql}', [other]).of(one)]
        return expressions.logical('AND', terms + ([super().join_condition(left, right)] if self.chance(0.3) else []))

    def shared_columns(self):
        return large_inputs.KEY_COLUMNS

    def select(self, *arguments, **options):
        self.nesting += 1
        made = super().select(*arguments, **options)
        self.nesting -= 1
        return made

    def keys(self, values):
        keys = super().keys(values)
        return [self.key_of(values.leaves), *keys] if self.chance(0.5) or (keys and self.nesting > 1) else keys

    def items(self, values, types, preferred=()):
        items, first = super().items(values, types, preferred), values.leaves[0]
        if self.nesting == 1 and self.chance(0.5):
            return items
        key = first if preferred else self.key_of(values.leaves)
        if types:
            return [key, *items[1:]] if key.type == types[0] else items
        return [key, *(item for item in items if item != key)]


def continuous_query(seed, builder):
    statement = builder(seed, live=False).statement()
    return statement.parts, statement.names


class Trial:
    """Inputs, written to a folder, and the queries that are run on them."""

    def __init__(self, options, seed, folder):
        self.large, self.show, self.folder = options.size == 'large', options.show, folder
        self.data = large_inputs.make(seed) if self.large else inputs.make(seed, packets.for_file(seed))
        self.options = {name: self.data.write(folder, [name]) for name in NAMES}
        self.spilled = 0

    def sources(self, names):
        return [option for name in sorted(names) for option in self.options[name]]

    def choose(self, seed):
        """A query, its sources and its answer. One whose answer is very long, or mostly if it is empty, is left out."""
        for attempt in itertools.count():
            try:
                parts, names = (continuous_query(f'{seed} {attempt}', KeyedBuilder if self.large else ContinuousBuilder)
                                if seed % 3 else single_query(seed * 1000 + attempt))
                if self.show:
                    print(f'# {parts.text()}', flush=True)
                wanted = variants.run(variants.Variant('as written', parts.text()), self.sources(names),
                                      variants.LONGEST_ANSWER)
                if wanted.count('\n') > 1 or attempt > 1:
                    return parts, self.sources(names), wanted
            except (relations.TooLarge, variants.TooLong):
                pass
            except answers.Mismatch as fault:
                if not PAST_A_LIMIT.search(str(fault)):
                    raise answers.Mismatch(f'{parts.text()}\n{fault}') from fault

    def spills(self, parts, sources):
        try:
            variants.run(variants.in_small_memory(parts), sources,
                         environment=os.environ | {'TMPDIR': str(self.folder / 'absent')})
        except answers.Mismatch as fault:
            return 'absent' in str(fault)
        return False

    def faults_of_variants(self, parts, sources, wanted, rng):
        others = variants.rewritten(parts, rng)
        if self.large:
            others += variants.with_other_resources(parts, rng)
            self.spilled += self.spills(parts, sources)
        return list(variants.faults_of(others, sources, wanted))

    def faults_of_query(self, seed, rng):
        return self.faults_of_variants(*self.choose(seed), rng)

    def faults_of_sum(self, seed, rng):
        case = sums.make(seed, self.data)
        if self.show:
            print(f'# {case.parts.text()}', flush=True)
        sources = self.sources(case.names)
        printed = variants.run(variants.Variant('as written', case.parts.text()), sources)
        sums.compare(case, variants.rows_of(printed))
        return self.faults_of_variants(case.parts, sources, printed, rng)

    def check_threads_start(self):
        """The sanitizers do not run under strace."""
        for name in ('packets', *inputs.STREAMS) if places.BUILD.name not in ('sanitize', 'threads') else ():
            calls = subprocess.run(['strace', '-e', 'trace=clone,clone3', places.PKTQL, '--threads=2',
                                    *self.options[name], f'SELECT COUNT(*) FROM {name}'],
                                   capture_output=True, check=True).stderr
            if b'clone' not in calls:
                raise answers.Mismatch(f'the input {name} is too small to start a thread')


def check_seeds(options, seeds):
    """On large inputs, every fourth seed is a sum whose exact value is known."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = pathlib.Path(options.keep or scratch)
        folder.mkdir(parents=True, exist_ok=True)
        trial, faults = Trial(options, seeds[0] // SEEDS_PER_INPUT, folder), []
        for seed in seeds:
            faults_of = trial.faults_of_sum if trial.large and seed % 4 == 0 else trial.faults_of_query
            try:
                found = faults_of(seed, random.Random(f'variants {seed}'))
            except answers.Mismatch as fault:
                found = [f'{fault}\n']
            faults += [f'seed {seed}: {fault}again: PKTQL_BUILD={places.BUILD} python3 -m tests.oracle invariance'
                       f' {options.size} --seed {seed} --show --keep FOLDER\n' for fault in found]
        if faults:
            raise answers.Mismatch(f'{len(faults)} differ; the shortest:\n' + ''.join(sorted(faults, key=len)[:3]))
        if trial.large:
            trial.check_threads_start()
            print(f'# {trial.spilled} of {len(seeds)} queries spilled')
            if trial.spilled < len(seeds) // 5:
                raise answers.Mismatch('too few queries spill, so the memory limit is hardly tested')
