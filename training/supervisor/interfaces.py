"""This machine's network interfaces."""

import fcntl
import socket
import struct
from contextlib import suppress

_SIOCGIFADDR = 0x8915


def with_address(address: str) -> str | None:
    """The name of the one whose first IPv4 address this is. Linux only."""
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        for _, name in socket.if_nameindex():
            with suppress(OSError):
                answer = fcntl.ioctl(probe, _SIOCGIFADDR, struct.pack("40s", name.encode()))
                if socket.inet_ntoa(answer[20:24]) == address:
                    return name
    return None
