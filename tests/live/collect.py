"""A collector on loopback: collect.py nfcapd | tcp PORT | udp PORT. It says where it listens on stderr, and prints
records as CSV, from nfcapd on SIGTERM and otherwise as they come."""
import pathlib
import signal
import socket
import sys

sys.path.insert(0, str(pathlib.Path(__file__).resolve().parents[2]))
sys.dont_write_bytecode = True
from tests.cli import collectors, ipfix  # noqa: E402


def show(*values):
    print(*values, sep=',', flush=True)


def nfcapd():
    show(*collectors.Record._fields)
    with collectors.nfcapd() as found:
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        print('listening', found.address, file=sys.stderr)
        signal.sigwait([signal.SIGTERM])
    for record in found.records:
        show(*record)


def tcp(port):
    show(*collectors.Record._fields, 'ingress', 'rate')
    with socket.create_server(('127.0.0.1', int(port))) as server:
        print('listening', file=sys.stderr)
        while True:
            with server.accept()[0] as connection:
                for record in ipfix.each_record(ipfix.split(connection.makefile('rb')), []):
                    show(*ipfix.as_record(record), record[10], record.get(34, ''))


def udp(port):
    """It forgets its templates and the sequence after each datagram, as if it had been restarted."""
    show(*collectors.Record._fields)
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(('127.0.0.1', int(port)))
        print('listening', file=sys.stderr)
        while data := server.recv(65535):
            for record in ipfix.each_record([ipfix.Message(data[:8] + bytes(4) + data[12:], 0)], []):
                show(*ipfix.as_record(record))


{'nfcapd': nfcapd, 'tcp': tcp, 'udp': udp}[sys.argv[1]](*sys.argv[2:])
