"""Writes TCP packets into the tap device `labtap`, as a NIC's driver or a virtual machine would hand them over.

    tap.py COUNT PAYLOAD [SEGMENT_SIZE]

With no segment size, a packet above the MTU is what a NIC that coalesces gives. With one, it is a super-packet that has
no count of segments.
"""
import fcntl
import os
import socket
import struct
import sys

TUNSETIFF, IFF_TAP, IFF_NO_PI, IFF_VNET_HDR = 0x400454ca, 0x2, 0x1000, 0x4000
NEEDS_CHECKSUM, GSO_TCPV4, ACK_PSH = 1, 1, 0x18


def packet(payload, segment_size):
    offload = struct.pack('=BBHHHH', NEEDS_CHECKSUM, GSO_TCPV4, 54, segment_size, 34, 16) if segment_size else bytes(10)
    addresses = socket.inet_aton('198.18.0.1') + socket.inet_aton('198.19.0.2')
    return (offload + bytes.fromhex('020000000001 020000000000 0800')
            + struct.pack('!BBHHHBBH', 0x45, 0, 40 + payload, 0, 0, 64, socket.IPPROTO_TCP, 0) + addresses
            + struct.pack('!HHIIBBHHH', 40000, 443, 1, 1, 5 << 4, ACK_PSH, 65535, 0, 0) + bytes(payload))


def main(count, payload, segment_size=0):
    device = os.open('/dev/net/tun', os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack('16sH22x', b'labtap', IFF_TAP | IFF_NO_PI | IFF_VNET_HDR))
    for _ in range(count):
        os.write(device, packet(payload, segment_size))


if __name__ == '__main__':
    main(*map(int, sys.argv[1:]))
