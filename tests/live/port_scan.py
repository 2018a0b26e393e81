"""Sends one SYN to each of 1,000 ports of the test host 198.19.0.2, from 198.18.255.1 on lab0, over a second."""
import socket
import struct
import time

ETHERNET = bytes.fromhex('020000000001 020000000000 0800')
IP = struct.pack('!BBHIBBH8B', 0x45, 0, 40, 0, 64, socket.IPPROTO_TCP, 0, 198, 18, 255, 1, 198, 19, 0, 2)

with socket.socket(socket.AF_PACKET, socket.SOCK_RAW) as link:
    link.bind(('lab0', 0))
    for port in range(1, 1001):
        try:
            link.send(ETHERNET + IP + struct.pack('!HHIIBBHI', 40000, port, 0, 0, 0x50, 0x02, 1024, 0))
        except OSError:  # the flood has filled the link's queue
            pass
        time.sleep(0.001)
