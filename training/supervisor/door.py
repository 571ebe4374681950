"""The way into a running job: a Unix socket in its spool, which only the server's user can reach.

A visitor sends one line of JSON and gets one back, `{"ok": true}` or `{"error": MESSAGE}`.
After `{"port": N}` the connection then carries the bytes of a TCP connection to that port.
"""

import json
import os
import socket
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from training.supervisor.launch import Launch
from training.supervisor.records import Events
from training.supervisor.spool import Spool

_MOST_REQUEST_BYTES = 1 << 20
_PATIENCE_SECONDS = 5
# An open tab answers its websocket's pings for ever, which is no sign of use.
_PING_AND_PONG = (0x89, 0x8A)


def connect(spool: Spool) -> socket.socket:
    visitor = socket.socket(socket.AF_UNIX)
    try:
        with _address(spool) as address:
            visitor.connect(address)
    except OSError:
        visitor.close()
        raise
    return visitor


class Door:
    def __init__(self, spool: Spool, launch: Launch, events: Events) -> None:
        self._spool, self._ports, self._events = spool, launch.ports, events
        self._listener: socket.socket | None = None
        self._answering: list[int] = []
        # When a visitor last sent something.
        self.used_at = time.monotonic()

    def open(self) -> None:
        self.used_at = time.monotonic()
        try:
            self._listener = socket.socket(socket.AF_UNIX)
            with _address(self._spool) as address:
                self._listener.bind(address)
            self._listener.listen(512)
        except OSError as error:
            self._events.notice("door", f"The job's ports and exec cannot be reached: {error}.")
            return
        threading.Thread(target=self._accept, args=[self._listener], daemon=True).start()

    def close(self) -> None:
        with suppress(OSError):
            self._spool.door.unlink()

    def try_ports(self) -> None:
        answering = []
        for port in self._ports:
            with suppress(OSError), self._dial(port):
                answering.append(port)
        if answering != self._answering:
            self._answering = answering
            self._events.add("ports", answering=answering)

    def _accept(self, listener: socket.socket) -> None:
        while True:
            try:
                threading.Thread(target=self._receive, args=[listener.accept()[0]], daemon=True).start()
            except (OSError, RuntimeError):  # out of descriptors or threads, for now
                time.sleep(0.1)

    def _receive(self, visitor: socket.socket) -> None:
        with visitor, suppress(OSError, ValueError):
            request = _read_request(visitor)
            if request.get("port") in self._ports:
                self._relay(visitor, request["port"])
            else:
                _answer(visitor, error="The job does not expose this port.")

    def _relay(self, visitor: socket.socket, port: int) -> None:
        try:
            inside = self._dial(port)
        except OSError:
            _answer(visitor, error=f"Nothing listens on port {port}.")
            return
        with inside:
            _answer(visitor, ok=True)
            inward = threading.Thread(target=self._carry, args=[visitor, inside, True], daemon=True)
            inward.start()
            self._carry(inside, visitor, False)
            inward.join()

    def _dial(self, port: int) -> socket.socket:
        try:
            inside = socket.create_connection(("127.0.0.1", port), _PATIENCE_SECONDS)
        except ConnectionRefusedError:
            inside = socket.create_connection(("::1", port), _PATIENCE_SECONDS)
        inside.settimeout(None)
        inside.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return inside

    def _carry(self, source: socket.socket, sink: socket.socket, is_use: bool) -> None:
        try:
            while data := source.recv(1 << 16):
                if is_use and data[0] not in _PING_AND_PONG:
                    self.used_at = time.monotonic()
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
        except OSError:
            for end in (source, sink):
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)


def _read_request(visitor: socket.socket) -> dict[str, Any]:
    """Takes no byte beyond the line, so a visitor need not wait for the answer."""
    line = b""
    while not line.endswith(b"\n"):
        waiting = visitor.recv(65536, socket.MSG_PEEK)
        if not waiting or len(line) > _MOST_REQUEST_BYTES:
            raise ValueError("The request is incomplete.")
        line += visitor.recv(waiting.find(b"\n") + 1 or len(waiting))
    return json.loads(line)


def _answer(visitor: socket.socket, **fields: Any) -> None:
    visitor.sendall(json.dumps(fields).encode() + b"\n")


@contextmanager
def _address(spool: Spool) -> Iterator[str]:
    """A socket's path holds about 100 bytes, which a deep home would pass."""
    if sys.platform != "linux":
        yield os.fspath(spool.door)
        return
    folder = os.open(spool.folder, os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{spool.door.name}"
    finally:
        os.close(folder)
