"""Make a new network namespace usable. Run as a module, it tells whether that works here."""

import fcntl
import socket
import struct

SIOCSIFFLAGS = 0x8914
IFF_UP = 0x1


def bring_up_alone() -> None:
    """Exits if there is any other interface: a peer must have no way out."""
    interfaces = [name for _, name in socket.if_nameindex()]
    if interfaces != ["lo"]:
        raise SystemExit(f"This network has more than loopback: {', '.join(interfaces)}.")
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


if __name__ == "__main__":
    bring_up_alone()
