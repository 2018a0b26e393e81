"""What continuous queries read: two CSV streams, a table, a change log and a few packets, all over the same seconds."""
import dataclasses
import ipaddress
import random

from . import capture, database, packets
from .packets import SECOND

ROWS, PACKETS = 30, 50
# Few values, shared with the packets, so that joins match and bags hold duplicates.
VALUES = {
    'k': ('INT', [0, 1, 6, 17]), 'v': ('INT', [-7, 0, 1, 2, 22, 53, 64, 80, 1000]),
    'f': ('FLOAT', [-1.5, 0.25, 1.0, 6.0, 64.0]), 't': ('TEXT', ['in', 'out', 'eth0', 'a,"b"']),
    'a': ('IP', [database.address_bits(ipaddress.ip_address(text))
                 for text in ('10.0.0.1', '10.0.0.2', '10.0.1.1', '2001:db8::1')]),
}
COLUMNS = {name: kind for name, (kind, _) in VALUES.items()}
STREAMS, TABLE, LOG = ['s', 'r'], 'fixed', 'changing'


@dataclasses.dataclass
class Inputs:
    """By name, in the order of arrival. A row of a stream starts with its time; of the log, with its time and sign."""
    rows: dict

    def events(self, name):
        """Each row after its time."""
        if name == 'packets':
            return [(packet.fields['ts'], tuple(database.stored(kind, packet.fields.get(column))
                                                for column, kind in database.COLUMNS.items()))
                    for packet in self.rows[name]]
        return [(row[0], row) for row in self.rows[name]]

    def in_time_order(self):
        rows = {name: sorted(self.rows[name], key=lambda row: row[0]) for name in STREAMS}
        return Inputs(self.rows | rows | {'packets': sorted(self.rows['packets'], key=lambda row: row.fields['ts'])})

    def text(self, name):
        lead = {TABLE: {}, LOG: {'ts': 'TIME', 'op': 'TEXT'}}.get(name, {'ts': 'TIME'})
        columns = lead | COLUMNS
        lines = [columns] + [map(field, columns.values(), row) for row in self.rows[name]]
        return ''.join(','.join(line) + '\n' for line in lines)

    def write(self, folder, names):
        """Returns the options that make pktql read them."""
        options = []
        for name in sorted(names):
            if name == 'packets':
                capture.write(folder / 'packets.pcapng', self.rows[name])
                options += ['-r', folder / 'packets.pcapng']
            else:
                (folder / f'{name}.csv').write_text(self.text(name))
                options += ['--stream' if name in STREAMS else '--table', f'{name}={folder / name}.csv']
        return options

    def smaller(self, name, size):
        """Without each run of that many rows, from the back. The first row stays, as it shows the columns' types."""
        for start in reversed(range(1, len(self.rows[name]), size)):
            rows = self.rows[name][:start] + self.rows[name][start + size:]
            yield without_stray_removals(rows) if name == LOG else rows


def field(kind, value):
    text = '' if value is None else str(database.printed(kind, value))
    return '"' + text.replace('"', '""') + '"' if ',' in text else text


def without_stray_removals(changes):
    held, kept = [], []
    for change in changes:
        if change[1] == '+':
            held.append(change[2:])
        elif change[2:] in held:
            held.remove(change[2:])
        else:
            continue
        kept.append(change)
    return kept


def choose_times(rng, count, silence):
    """Some are equal, and some on a window's edge. All inputs fall silent together, for longer than any window."""
    times = []
    for _ in range(count):
        time = rng.randrange(10 * SECOND)
        edge = time - time % (SECOND // 2)
        time = rng.choice([time - time % 10**6] * 4 + [time, edge, edge, edge - 1])
        times.append(time + (silence if time > 6 * SECOND else 0))
    shuffle = rng.choice([0, 0, 2 * SECOND, 100 * SECOND])
    start = packets.START + rng.choice([0, 0, 0, 3 * SECOND])
    return [start + time for time in sorted(times, key=lambda time: time + shuffle * rng.random())]


def choose_rows(rng, count):
    rows = []
    while len(rows) < count:
        fresh = tuple(None if rows and rng.random() < 0.12 else rng.choice(values) for _, values in VALUES.values())
        rows.append(rng.choice(rows) if rows and rng.random() < 0.2 else fresh)
    return rows


def choose_changes(rng, times, rows_from=choose_rows):
    held, changes = [], []
    for time, row in zip(sorted(times), rows_from(rng, len(times))):
        if held and rng.random() < 0.4:
            changes.append((time, '-', *held.pop(rng.randrange(len(held)))))
        else:
            held.append(row)
            changes.append((time, '+', *row))
    return changes


def make(seed, frames):
    """`frames` are packets, which get new times."""
    rng = random.Random(f'inputs {seed}')
    silence = rng.choice([0, 0, 15 * SECOND])
    rows = {name: [(time, *row) for time, row in zip(choose_times(rng, ROWS, silence), choose_rows(rng, ROWS))]
            for name in STREAMS}
    rows[TABLE] = choose_rows(rng, 7)
    rows[LOG] = choose_changes(rng, choose_times(rng, 16, silence))
    rows['packets'] = [dataclasses.replace(packet, fields=packet.fields | {'ts': time})
                       for packet, time in zip(rng.choices(frames[:PACKETS], k=PACKETS),
                                               choose_times(rng, PACKETS, silence))]
    return Inputs(rows)
