"""The checks of pipes.bats: input that comes slowly or never ends, signals, and terminals."""
import fcntl
import os
import select
import signal
import termios
import time

from . import product, samples
from .samples import SECOND, START
from .screen import Screen

COUNT = 'SELECT COUNT(*) AS n FROM packets'
PER_SECOND = COUNT + ' [TUMBLE 1s]'
PACKET = samples.packets(1)[0]
ON_A_TERMINAL = os.environ | {'TERM': 'xterm'}


def at(*seconds):
    return b''.join(samples.pcap_record(PACKET.but(ts=START + int(second * SECOND))) for second in seconds)


def counts(output):
    return [((row['window_start'] - START) // SECOND, row['n']) for row in product.parse(output)]


def next_line(process):
    assert select.select([process.stdout], [], [], product.PATIENCE)[0], 'nothing was printed'
    return process.stdout.readline()


def feed(process, data):
    """Returns once pktql has taken it all."""
    process.stdin.write(data)
    while fcntl.ioctl(process.stdin, termios.FIONREAD, bytes(4)) != bytes(4) and process.poll() is None:
        time.sleep(0.01)


def rows_come_as_they_arrive():
    with product.started('-r', '-', '-o', 'json', 'SELECT ts FROM packets LIMIT 3') as process:
        feed(process, samples.pcap_header())
        for second in range(3):
            feed(process, at(second))
            assert product.parse(next_line(process)) == [{'ts': START + second * SECOND}]
        assert process.wait(product.PATIENCE) == 0


def windows_wait_for_lateness():
    for option, lateness in (([], 10), (['--lateness', '3s'], 3)):
        with product.started('-r', '-', '-o', 'json', *option, PER_SECOND) as process:
            feed(process, samples.pcap_header() + at(0.5, lateness + 0.75))
            assert not select.select([process.stdout], [], [], 0.3)[0], 'a window was printed too soon'
            feed(process, at(0.25, lateness + 1))
            product.same(counts(next_line(process)), [(0, 2)])
            output, messages = process.communicate(timeout=product.PATIENCE)
            product.same(counts(output), [(lateness, 1), (lateness + 1, 1)])
            assert (process.returncode, messages) == (0, b''), messages


def late_rows_are_counted():
    """They come in one write, so what is late must not depend on how the input was split up."""
    data = samples.pcap_header() + at(0, 1, 30, *[0.5] * 7, 29)
    done = product.run('-r', '-', '-o', 'json', PER_SECOND, input=data, status=5)
    product.same(counts(done.stdout), [(0, 1), (1, 1), (29, 1), (30, 1)])
    product.one_message(done, '7 ', '--lateness')
    on_time = [(0, 8), (1, 1), (29, 1), (30, 1)]
    product.same(counts(product.run('-r', '-', '-o', 'json', '--lateness', '1m', PER_SECOND, input=data).stdout),
                 on_time)
    with product.file(data).open('rb') as redirected:
        product.same(counts(product.run('-r', '-', '-o', 'json', PER_SECOND, stdin=redirected).stdout), on_time)
    product.same(product.rows(COUNT, '-r', '-', input=data), [{'n': 11}])


def stops(options, stop):
    with product.started('-r', '-', '-o', 'json', *options, PER_SECOND) as process:
        feed(process, samples.pcap_header() + at(0, 0.5, 1) + at(2)[:-1])
        stop(process)
        assert process.wait(product.PATIENCE) == 0, process.stderr.read()
        product.same(counts(process.stdout.read()), [(0, 2), (1, 1)])


def signals_print_what_is_pending():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it ignored
    stops([], lambda process: process.send_signal(signal.SIGINT))
    stops([], lambda process: process.send_signal(signal.SIGTERM))


def duration_prints_what_is_pending():
    stops(['-d', '2s'], lambda process: None)


def a_signal_while_blocked_loses_nothing():
    path = product.file(samples.pcap(PACKET.but(len=100 + number) for number in range(50_000)))
    with product.started('-r', path, '-o', 'json', 'SELECT len FROM packets') as process:
        first = next_line(process)
        time.sleep(0.3)  # for the pipe to fill
        process.send_signal(signal.SIGTERM)
        time.sleep(0.1)
        output, messages = process.communicate(timeout=product.PATIENCE)
    assert process.returncode == 0, messages
    lens = [row['len'] for row in product.parse(first + output)]
    product.same(lens, range(100, 100 + len(lens)))


def a_closed_stdout_ends_it_quietly():
    for sigpipe_is_default in (True, False):
        with product.started('-r', '-', '-o', 'json', 'SELECT len FROM packets',
                             restore_signals=sigpipe_is_default) as process:
            process.stdout.close()
            feed(process, samples.pcap_header() + at(0))
            assert process.wait(product.PATIENCE) in (0, -signal.SIGPIPE)
            assert process.stderr.read() == b''


def progress_shows_and_goes():
    """A slow reader of the rows makes the file a long one."""
    screen, path = Screen(columns=60), product.file(samples.pcap_header() + at(0) * 200_000, 'long ' * 20)
    with product.started('-r', path, '-o', 'csv', 'SELECT len FROM packets', stderr=screen.terminal,
                         env=ON_A_TERMINAL) as process:
        screen.wait_for(r'long : \d+% of .* \d+ rows', lambda: process.stdout.read(16384))
        assert len(screen.lines()) == 1, screen.lines()
        process.stdout.readall()
        product.same(screen.after(process), [])


def a_table_is_redrawn_in_place():
    """On a screen too low for its rows, and then on one too narrow as well."""
    query = 'SELECT len + 0 AS size_of_the_frame, COUNT(*) AS number_of_frames FROM packets GROUP BY 1'
    records = b''.join(samples.pcap_record(PACKET.but(len=100 + number)) for number in range(30))
    whole = product.run('-r', '-', query, input=samples.pcap_header() + 2 * records).stdout.decode().splitlines()
    for columns in (80, 25):
        screen = Screen(10, columns)
        with product.started('-r', '-', query, stdout=screen.terminal, stderr=screen.terminal,
                             env=ON_A_TERMINAL) as process:
            feed(process, samples.pcap_header() + records)
            screen.wait_for(r'(?s) 1\n.*so far: \d of 30 rows')
            feed(process, records)
            screen.wait_for(r'(?s) 2\n.*so far')
            assert len(screen.lines()) <= screen.rows, screen.lines()
            process.stdin.close()
            product.same(screen.after(process), [line[start:start + columns].rstrip() for line in whole
                                                 for start in range(0, len(line), columns)])


def a_terminal_is_no_capture():
    product.one_message(product.run('-r', '-', COUNT, stdin=Screen().terminal, status=1), 'is a terminal')
