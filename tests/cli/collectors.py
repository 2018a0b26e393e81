"""IPFIX collectors on loopback, on default settings. Each has an `address` while it runs, and then `records`."""
import collections
import contextlib
import csv
import io
import pathlib
import shutil
import signal
import socket
import subprocess
import tempfile
import time
import types

Record = collections.namedtuple('Record', 'src_ip dst_ip proto src_port dst_port packets ip_bytes tcp_flags')
ICMP = (1, 58)


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, 'gave up waiting'
        time.sleep(0.01)


def free_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(('127.0.0.1', 0))
        return probe.getsockname()[1]


def unread(port):
    """The bytes that wait at a UDP port, or None if it is not open."""
    for words in map(str.split, pathlib.Path('/proc/net/udp').read_text().splitlines()):
        if words[1].endswith(f':{port:04X}'):
            return int(words[4].split(':')[1], 16)
    return None


@contextlib.contextmanager
def serving(command, port, folder):
    """Ends it with the signal on which it writes what it has."""
    found = types.SimpleNamespace(address=f'127.0.0.1:{port}')
    program = shutil.which(command[0]) or f'/usr/sbin/{command[0]}'
    with open(folder / 'log', 'w') as log, subprocess.Popen([program, *command[1:]], stdout=log, stderr=log) as server:
        try:
            wait_for(lambda: unread(port) is not None)
            yield found
            wait_for(lambda: not unread(port))
            time.sleep(0.1)
        finally:
            server.send_signal(signal.SIGINT)
    found.log = (folder / 'log').read_text()


def record(source, destination, proto, *numbers):
    """Collectors differ in what they show as the ports of ICMP."""
    proto, source_port, destination_port, *rest = map(int, (proto, *numbers))
    return Record(source.strip(), destination.strip(), proto,
                  *((0, 0) if proto in ICMP else (source_port, destination_port)), *rest)


def read_nfdump(folder):
    text = subprocess.run(['nfdump', '-R', folder, '-q', '-N', '-6', '-o', 'fmt:%sa,%da,%pr,%sp,%dp,%pkt,%byt,%flg'],
                          capture_output=True, text=True, check=True).stdout
    rows = [row for row in csv.reader(io.StringIO(text)) if len(row) > 1]
    return [record(*row[:4], row[4].split('.')[0], *row[5:7],
                   sum(128 >> bit for bit, letter in enumerate(row[7].strip()) if letter != '.')) for row in rows]


@contextlib.contextmanager
def nfcapd(lossless=True, options=()):
    with tempfile.TemporaryDirectory() as name:
        folder, port = pathlib.Path(name), free_port()
        (folder / 'flows').mkdir()
        command = ['nfcapd', '-b', '127.0.0.1', '-p', str(port), '-w', folder / 'flows', *options]
        with serving(command, port, folder) as found:
            yield found
        assert not lossless or 'Sequence Errors: 0, Bad Packets: 0' in found.log, found.log
        found.records = read_nfdump(folder / 'flows')


@contextlib.contextmanager
def nfacctd():
    with tempfile.TemporaryDirectory() as name:
        folder, port = pathlib.Path(name), free_port()
        (folder / 'conf').write_text(f'''nfacctd_ip: 127.0.0.1
            nfacctd_port: {port}
            plugins: print
            aggregate: src_host, dst_host, proto, src_port, dst_port, tcpflags, sampling_rate
            nfacctd_renormalize: true
            print_output: csv
            print_num_protos: true
            print_output_file: {folder}/flows
            print_output_file_append: true
            ''')
        with serving(['nfacctd', '-f', folder / 'conf'], port, folder) as found:
            wait_for(lambda: 'waiting for NetFlow' in (folder / 'log').read_text())
            yield found
        columns = 'SRC_IP DST_IP PROTOCOL SRC_PORT DST_PORT PACKETS BYTES TCP_FLAGS'.split()
        with open(folder / 'flows') as lines:
            rows = list(csv.DictReader(lines))
        found.records = [record(*map(row.get, columns)) for row in rows]
        found.sampling_rates = {int(row['SAMPLING_RATE']) for row in rows}


def totals(records):
    """Packets, IP bytes and the lower TCP flags, by 5-tuple."""
    found = {}
    for item in records:
        packets, octets, flags = found.get(item[:5], (0, 0, 0))
        found[item[:5]] = packets + item.packets, octets + item.ip_bytes, flags | item.tcp_flags & 0xFF
    return found
