"""Misbehaves towards the test's daemon, and prints what it is told: rude.py garbage|version|half|silence|vanish"""
import os
import socket
import struct
import sys

QUERY = 8


def request(kind, text=b'', version=1):
    body = bytes([kind, 0, 0]) + text + b'\0'
    return b'PQ' + struct.pack('<BBI', version, 1, len(body)) + body


def main():
    manner = sys.argv[1]
    query = request(QUERY, b'SELECT dscp, COUNT(*) FROM packets [TUMBLE 1s] GROUP BY dscp')
    os.chdir(os.environ['PKTQL_RUNTIME_DIR'])
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.settimeout(60)
        daemon.connect('control.sock')
        daemon.sendall({'garbage': b'\xff' * 4096, 'version': request(0, version=200), 'half': query[:20],
                        'silence': b'', 'vanish': query}[manner])
        if manner == 'half':
            daemon.shutdown(socket.SHUT_WR)
        if manner != 'vanish':
            print(daemon.recv(4096)[18:].decode())


if __name__ == '__main__':
    main()
