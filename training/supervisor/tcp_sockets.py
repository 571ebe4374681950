"""A job's TCP traffic and listening ports, from the kernel's list of sockets (Linux sock_diag).

Most jobs share the host's interfaces, whose totals would include everyone else's traffic.
"""

import os
import socket
import struct
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

_NETLINK_SOCK_DIAG, _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST = 4, 20, 0x301
_ERROR, _DONE = 2, 3
_INET_DIAG_INFO = 2
# All but TIME_WAIT and LISTEN, which carry no counters and can be very many.
_STATES = 0xFFF & ~(1 << 6 | 1 << 10)
_LISTENING = 1 << 10
_HEADER_BYTES, _SOCKET_BYTES = 16, 72
_BYTES_ACKED_OFFSET = 120  # in struct tcp_info, followed by tcpi_bytes_received
_MAPPED_IPV4 = bytes(10) + b"\xff\xff"

# Inode, own end, far end, bytes received, bytes sent.
_Connection = tuple[int, bytes, bytes, int, int]
# Makes a socket in the job's network, from a family, a type and a protocol.
OpenSocket = Callable[[int, int, int], socket.socket]


class NetworkMeter:
    def __init__(self, open_socket: OpenSocket = socket.socket) -> None:
        self._open_socket = open_socket
        self._counters: dict[int, tuple[int, int]] = {}
        self._internal: set[int] = set()
        self._works = False

    def read(self, pids: Iterable[int]) -> tuple[int, int] | None:
        """Bytes received and sent since the last call, or None where the kernel does not say."""
        inodes = _socket_inodes(pids)
        if not inodes and self._works:
            return 0, 0
        try:
            connections = [found for found in _connections(self._open_socket) if found[0] in inodes]
        except (OSError, AttributeError, struct.error):
            return None
        self._works = True

        # Ranks that talk to each other on this machine use no network.
        own_ends = {own for _, own, _, _, _ in connections}
        self._internal &= inodes
        self._internal |= {inode for inode, _, far, _, _ in connections if far in own_ends}
        received = sent = 0
        counters = {inode: counts for inode, counts in self._counters.items() if inode in inodes}
        for inode, _, _, total_received, total_sent in connections:
            if inode not in self._internal:
                before = counters.get(inode, (0, 0))
                received += max(0, total_received - before[0])
                sent += max(0, total_sent - before[1])
                counters[inode] = (total_received, total_sent)
        self._counters = counters
        return received, sent


def listeners(open_socket: OpenSocket) -> Iterator[tuple[str, int]]:
    """Each address and port that is listened on. Raises OSError where the kernel does not say."""
    if sys.platform != "linux":
        raise OSError("Only Linux lists its sockets.")
    for family, size in ((socket.AF_INET, 4), (socket.AF_INET6, 16)):
        for message in _dump(open_socket, family, _LISTENING):
            yield socket.inet_ntop(family, message[8 : 8 + size]), int.from_bytes(message[4:6], "big")


def _socket_inodes(pids: Iterable[int]) -> set[int]:
    inodes = set()
    for pid in pids:
        with suppress(OSError):
            for name in os.listdir(f"/proc/{pid}/fd"):
                try:
                    target = os.readlink(f"/proc/{pid}/fd/{name}")
                except OSError:
                    continue
                if target.startswith("socket:["):
                    inodes.add(int(target[8:-1]))
    return inodes


def _connections(open_socket: OpenSocket) -> Iterator[_Connection]:
    for family in (socket.AF_INET, socket.AF_INET6):
        for message in _dump(open_socket, family, _STATES):
            own, far = message[8:24], message[24:40]
            if family == socket.AF_INET:
                own, far = _MAPPED_IPV4 + own[:4], _MAPPED_IPV4 + far[:4]
            (inode,) = struct.unpack_from("=I", message, 68)
            offset = _SOCKET_BYTES
            while offset < len(message):
                length, kind = struct.unpack_from("=HH", message, offset)
                if kind == _INET_DIAG_INFO:
                    info = message[offset + 4 : offset + length]
                    sent, received = struct.unpack_from("=QQ", info, _BYTES_ACKED_OFFSET)
                    yield inode, own + message[4:6], far + message[6:8], received, sent
                offset += max(4, (length + 3) & ~3)


def _dump(open_socket: OpenSocket, family: int, states: int) -> Iterator[bytes]:
    request = struct.pack("=BBBxI48x", family, socket.IPPROTO_TCP, 1 << (_INET_DIAG_INFO - 1), states)
    header = struct.pack("=IHHII", _HEADER_BYTES + len(request), _SOCK_DIAG_BY_FAMILY, _DUMP_REQUEST, 1, 0)
    with open_socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_SOCK_DIAG) as link:
        link.settimeout(1)
        link.send(header + request)
        while True:
            data, offset = link.recv(65536), 0
            while offset < len(data):
                length, kind = struct.unpack_from("=IH", data, offset)
                if kind in (_ERROR, _DONE):
                    (code,) = struct.unpack_from("=i", data, offset + _HEADER_BYTES)
                    if code and family == socket.AF_INET:  # a kernel may well lack IPv6
                        raise OSError(-code, os.strerror(-code))
                    return
                yield data[offset + _HEADER_BYTES : offset + length]
                offset += max(_HEADER_BYTES, (length + 3) & ~3)
