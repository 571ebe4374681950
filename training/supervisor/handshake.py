"""Two ends of a TCP connection prove to each other that they know a key, without sending it."""

import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress

_PATIENCE_SECONDS = 10
_SIZE = 32


def call(address: str, port: int, key: str) -> socket.socket:
    """Raises OSError."""
    return greet(socket.create_connection((address, port), _PATIENCE_SECONDS), key)


def greet(line: socket.socket, key: str) -> socket.socket:
    """The caller's part, on a connection that is closed if it fails."""
    try:
        line.settimeout(_PATIENCE_SECONDS)
        line.sendall(ours := os.urandom(_SIZE))
        theirs, proof = read_exactly(line, _SIZE), read_exactly(line, _SIZE)
        if not _same(proof, _proof(key, b"answer", ours, theirs)):
            raise ConnectionError("something else answers on its port")
        line.sendall(_proof(key, b"call", ours, theirs))
    except OSError:
        line.close()
        raise
    return _settled(line)


def listen(address: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    return socket.create_server((address, port), family=family, backlog=512)


def serve(
    listener: socket.socket, key: Callable[[], str] | None, attend: Callable[[socket.socket], None]
) -> None:
    """From now on, give each caller that knows the key a thread. With None, every caller."""

    def receive(line: socket.socket) -> None:
        with line, suppress(OSError, ValueError):
            if key is None:
                attend(line)
            elif _knows(line, key()):
                attend(_settled(line))

    def accept() -> None:
        while listener.fileno() >= 0:
            try:
                threading.Thread(target=receive, args=[listener.accept()[0]], daemon=True).start()
            except (OSError, RuntimeError):  # out of descriptors or threads, for now
                time.sleep(0.1)

    threading.Thread(target=accept, daemon=True).start()


def splice(one: socket.socket, other: socket.socket) -> None:
    """Carry bytes both ways until each side has ended its own."""

    def carry(source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 18):
                sink.sendall(data)
        # The other direction may still hold an answer that was given early.
        for end, half in ((sink, socket.SHUT_WR), (source, socket.SHUT_RD)):
            with suppress(OSError):
                end.shutdown(half)

    back = threading.Thread(target=carry, args=[other, one], daemon=True)
    back.start()
    carry(one, other)
    back.join()


def read_exactly(line: socket.socket, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := line.recv(size - len(data))):
            raise ConnectionError("the other side hung up")
        data += more
    return data


def _knows(line: socket.socket, key: str) -> bool:
    line.settimeout(_PATIENCE_SECONDS)
    theirs, ours = read_exactly(line, _SIZE), os.urandom(_SIZE)
    line.sendall(ours + _proof(key, b"answer", theirs, ours))
    return _same(read_exactly(line, _SIZE), _proof(key, b"call", theirs, ours))


def _proof(key: str, *parts: bytes) -> bytes:
    import hmac  # it loads OpenSSL, which most launches do not need

    return hmac.digest(key.encode(), b"".join(parts), "sha256")


def _same(given: bytes, expected: bytes) -> bool:
    import hmac

    return hmac.compare_digest(given, expected)


def _settled(line: socket.socket) -> socket.socket:
    line.settimeout(None)
    if line.family != socket.AF_UNIX:  # one end of a tunnel
        line.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        line.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    return line
