"""Runs random continuous queries, and shrinks the inputs of one that fails."""
import contextlib
import dataclasses
import pathlib
import subprocess
import tempfile
import time

from tests.harness import lab, places

from . import answers, cadences, continuous, inputs, packets, product, relations
from .queries import DAY

SEEDS_PER_CAPTURE = 50  # they draw their packets from the same frames
SHRUNK_FAULTS = 2


def frames_for(seed, path):
    if path == 'file':
        return packets.for_file(seed)
    frames = [packet for packet in packets.for_wire(seed) if product.takes(path, packet.data)]
    for packet in frames:
        packet.fields.update(iface=lab.WATCHED, direction='out' if path == 'tc-out' else 'in')
    return frames


def wanted_of(statement, data, path):
    now = time.time_ns()
    for packet in data.rows['packets'] if path != 'file' else ():
        packet.fields['ts'] = now
    return cadences.expected(statement, data, live=path != 'file')


def choose(seed, frames, path):
    """A query, its inputs and its answer. Many random queries have no rows, and few of those are taken."""
    shuffled = inputs.make(seed, frames)
    for attempt, statement in enumerate(continuous.candidates(seed, live=path != 'file')):
        data = shuffled if statement.shuffled else shuffled.in_time_order()
        with contextlib.suppress(relations.TooLarge):
            if (wanted := wanted_of(statement, data, path)) or attempt > 0:
                return statement, data, wanted


def fault_of(statement, data, folder, path, wanted=None):
    day = time.time_ns() // DAY
    try:
        wanted = wanted or wanted_of(statement, data, path)
        if path == 'file':
            printed = product.on_files(statement.cql, data.write(folder, statement.names))
        else:
            printed = product.on_hook(statement.cql, path, [packet.data for packet in data.rows['packets']],
                                      data.write(folder, statement.names - {'packets'}))
        cadences.compare(statement, wanted, printed)
    except (answers.Mismatch, subprocess.SubprocessError) as fault:
        return str(fault) if time.time_ns() // DAY == day else fault_of(statement, data, folder, path)
    except relations.TooLarge:
        pass
    return None


def shrunk(statement, data, folder, path):
    data = dataclasses.replace(data, rows=dict(data.rows))
    stops = 'exit status' in (fault_of(statement, data, folder, path) or '')
    for size in (64, 16, 4, 1):
        for name in sorted(statement.names):
            for rows in data.smaller(name, size):
                fault = fault_of(statement, inputs.Inputs(data.rows | {name: rows}), folder, path)
                if fault and stops == ('exit status' in fault):
                    data.rows[name] = rows
    return data


def described(seed, statement, data, folder, path):
    """With the least input that still shows it."""
    least = shrunk(statement, data, folder, path)
    lines = [f'seed {seed}: {statement.cql}', fault_of(statement, least, folder, path) or 'It fails only sometimes.']
    for name in sorted(statement.names):
        if name == 'packets':
            lines += ['packets:'] + [' '.join(f'{column}={packet.fields.get(column)}'
                                              for column in continuous.PACKET_COLUMNS) for packet in least.rows[name]]
        else:
            lines += [f'{name}.csv:', least.text(name).rstrip()]
    return '\n'.join(lines + [f'again: PKTQL_BUILD={places.BUILD} python3 -m tests.oracle continuous {path}'
                              f' --seed {seed} --keep FOLDER\n'])


def check_seeds(options, seeds):
    frames, faults = frames_for(seeds[0] // SEEDS_PER_CAPTURE, options.path), []
    with tempfile.TemporaryDirectory() as scratch:
        folder = pathlib.Path(options.keep or scratch)
        folder.mkdir(parents=True, exist_ok=True)
        for seed in seeds:
            statement, data, wanted = choose(seed, frames, options.path)
            if options.show:
                print(f'# {statement.cql}')
            if fault_of(statement, data, folder, options.path, wanted):
                faults.append((seed, statement, data))
        if faults:
            shortest = sorted(faults, key=lambda fault: len(fault[1].cql))[:SHRUNK_FAULTS]
            raise answers.Mismatch(f'{len(faults)} do not; the shortest:\n' +
                                   ''.join(described(*fault, folder, options.path) for fault in shortest))
