"""Moves seeded bytes between two test hosts through real sockets, fails unless they arrive unchanged, and prints as
CSV every frame that the receiver's interface got, as a packet socket there saw it."""
import argparse
import ctypes
import os
import random
import socket
import struct
import subprocess
import sys
import threading
import time

ETH_P_ALL, SO_RCVBUFFORCE, SOL_PACKET, PACKET_STATISTICS, UDP_SEGMENT = 3, 33, 263, 6, 103
PORT = 5001
WINDOW = 128 << 10  # bytes in flight: too few to overflow any queue on the way
SEGMENT, BURST = 1200, 30 * 1200 + 345  # UDP payload bytes: each burst ends in a short segment


def enter(namespace):
    with open(f'/run/netns/{namespace}') as file:
        if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), 0):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def open_socket(namespace, family, kind):
    enter(namespace)
    opened = socket.socket(family, kind)
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, WINDOW)
    opened.settimeout(60)
    return opened


def over_tcp(sender, listener, data):
    def send():
        sender.sendall(data)
        sender.close()

    listener.listen()
    sender.connect(listener.getsockname())
    receiver = listener.accept()[0]
    threading.Thread(target=send).start()
    with receiver, listener:
        return b''.join(iter(lambda: receiver.recv(1 << 20), b''))


def over_udp(sender, receiver, data):
    received = bytearray()
    sender.setsockopt(socket.SOL_UDP, UDP_SEGMENT, SEGMENT)
    for start in range(0, len(data), BURST):
        end = start + sender.sendto(data[start:start + BURST], receiver.getsockname())
        while len(received) < end:
            received += receiver.recv(1 << 16)
    return received


def await_silence(namespace):
    """Until the last FIN is acknowledged, more frames may come."""
    enter(namespace)
    while subprocess.check_output('ss -Htn state connected exclude time-wait'.split()):
        time.sleep(0.02)


def print_frames(tap):
    print('len,ip_len,proto,syn,fin,psh')
    tap.setblocking(False)
    while True:
        try:
            frame, (_, _, kind, *_) = tap.recvfrom(1 << 17)
        except BlockingIOError:
            break
        if kind == socket.PACKET_OUTGOING:
            continue
        if frame[14] >> 4 == 4:
            length, proto, transport = int.from_bytes(frame[16:18], 'big'), frame[23], 34
        else:
            length, proto, transport = int.from_bytes(frame[18:20], 'big') + 40, frame[20], 54
        flags = frame[transport + 13] if proto == socket.IPPROTO_TCP else 0
        print(len(frame), length, proto, *(str(bool(flags & bit)).lower() for bit in (2, 1, 8)), sep=',')
    if struct.unpack('II', tap.getsockopt(SOL_PACKET, PACKET_STATISTICS, 8))[1]:
        sys.exit('the packet socket lost frames')


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ('sender', 'receiver', 'interface'):
        parser.add_argument(name)
    parser.add_argument('protocol', choices=('tcp', 'udp'))
    parser.add_argument('address', help="the receiver's own")
    parser.add_argument('size', type=int)
    options = parser.parse_args()

    tap = open_socket(options.receiver, socket.AF_PACKET, socket.SOCK_RAW)
    tap.setsockopt(socket.SOL_SOCKET, SO_RCVBUFFORCE, 256 << 20)
    tap.bind((options.interface, ETH_P_ALL))
    family = socket.AF_INET6 if ':' in options.address else socket.AF_INET
    kind, move = (socket.SOCK_STREAM, over_tcp) if options.protocol == 'tcp' else (socket.SOCK_DGRAM, over_udp)
    sender, receiver = open_socket(options.sender, family, kind), open_socket(options.receiver, family, kind)
    receiver.bind((options.address, PORT))
    data = random.Random(1).randbytes(options.size)
    if move(sender, receiver, data) != data:
        sys.exit('the data changed on the way')
    await_silence(options.sender)
    await_silence(options.receiver)
    print_frames(tap)


if __name__ == '__main__':
    main()
