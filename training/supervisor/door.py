"""The way into a running job: a Unix socket in its spool, which only the server's user can reach.

A visitor sends one line of JSON and gets one back, `{"ok": true}` or `{"error": MESSAGE}`.
After `{"port": N}` the connection then carries the bytes of a TCP connection to that port.
After `{"exec": [WORD], "terminal": null or {"rows", "columns", "name"}}` it carries `frames`. Where
the program is at fault, the error comes with a `code`.
The answer to `{"stacks": true}` also has `stacks`, from `stacks.Stacks.study`.
"""

import json
import os
import re
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from training.supervisor import handshake
from training.supervisor.guest import Guest, Refused, Terminal
from training.supervisor.job_network import JobNetwork
from training.supervisor.launch import Launch
from training.supervisor.records import Events
from training.supervisor.spool import Spool
from training.supervisor.stacks import Unreadable
from training.supervisor.tcp_sockets import listeners
from training.supervisor.visit import Visit

_MAX_REQUEST_BYTES = 1 << 20
_PATIENCE_SECONDS = 5
# How long the job's end waits for execs to pass on their last words.
_FAREWELL_SECONDS = 0.2
# How long after the start a port that does not answer yet is looked for more often.
_EAGER_SECONDS = 60
# What an app must listen on for `_dial` to reach it.
_DIALLED = ("0.0.0.0", "127.0.0.1", "::", "::1", "::ffff:0.0.0.0", "::ffff:127.0.0.1")
# What a forgotten tab sends for ever: a websocket's pings and pongs, and JupyterLab's polls.
_PING_AND_PONG = (0x89, 0x8A)
_POLL = re.compile(
    rb"GET /api/((kernels|kernelspecs|sessions|terminals|me|status)[? ]|contents|metrics)"
    rb"|(GET|PUT) /lab/api/workspaces"
)


def connect(spool: Spool) -> socket.socket:
    visitor = socket.socket(socket.AF_UNIX)
    try:
        with _address(spool.door) as address:
            visitor.connect(address)
    except OSError:
        visitor.close()
        raise
    return visitor


def listen(path: str | os.PathLike[str]) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    with _address(path) as address:
        listener.bind(address)
    listener.listen(512)
    return listener


class Door:
    def __init__(self, spool: Spool, launch: Launch, events: Events, network: JobNetwork) -> None:
        self._spool, self._ports, self._events = spool, launch.ports, events
        self._network = network
        self._listener: socket.socket | None = None
        self._closed = threading.Event()
        self._visits: set[threading.Thread] = set()
        # When a visitor last sent something, or an exec printed something.
        self.used_at = time.monotonic()

    def open(self, admit: Callable[[list[str], Terminal | None], Guest], study: Callable[[], object]) -> None:
        self._admit, self._study = admit, study
        self.used_at = time.monotonic()
        try:
            self._listener = listen(self._spool.door)
        except OSError as error:
            self._events.notice("door", f"The job's ports and exec cannot be reached: {error}.")
            return
        handshake.serve(self._listener, None, self._receive)
        if self._ports:
            threading.Thread(target=self._watch_ports, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        with suppress(OSError):
            self._spool.door.unlink()
        deadline = time.monotonic() + _FAREWELL_SECONDS
        for visit in list(self._visits):
            visit.join(max(0, deadline - time.monotonic()))

    def _watch_ports(self) -> None:
        known: list[int] = []
        eager_until = time.monotonic() + _EAGER_SECONDS
        while not self._closed.wait(0.1 if known != self._ports and time.monotonic() < eager_until else 1):
            if (answering := self._answering()) != known:
                known = answering
                self._events.add("ports", answering=answering)

    def _answering(self) -> list[int]:
        """The kernel is asked where it will say, since many apps log each connection."""
        with suppress(OSError):
            found = {port for address, port in listeners(self._network.open_socket) if address in _DIALLED}
            return [port for port in self._ports if port in found]
        answering = []
        for port in self._ports:
            with suppress(OSError), self._dial(port):
                answering.append(port)
        return answering

    def _receive(self, visitor: socket.socket) -> None:
        request = read_request(visitor)
        if "exec" in request:
            self._exec(visitor, request["exec"], request.get("terminal"))
        elif "stacks" in request:
            try:
                answer(visitor, ok=True, stacks=self._study())
            except Unreadable as error:
                answer(visitor, error=str(error))
        elif request.get("port") in self._ports:
            self._relay(visitor, request["port"])
        else:
            answer(visitor, error="The job does not expose this port.")

    def _exec(self, visitor: socket.socket, argv: list[str], terminal: Terminal | None) -> None:
        self._note_use()
        self._visits.add(threading.current_thread())
        try:
            visit = Visit(visitor, self._admit(argv, terminal), self._note_use)
            with suppress(OSError):  # the visit notices that the visitor has left, and cleans up
                answer(visitor, ok=True)
            visit.run()
        except Refused as refusal:
            answer(visitor, error=str(refusal), code=refusal.code)
        finally:
            self._visits.discard(threading.current_thread())

    def _note_use(self) -> None:
        self.used_at = time.monotonic()

    def _relay(self, visitor: socket.socket, port: int) -> None:
        try:
            inside = self._dial(port)
        except OSError:
            answer(visitor, error=f"Nothing listens on port {port}.")
            return
        with inside:
            answer(visitor, ok=True)
            inward = threading.Thread(target=self._carry, args=[visitor, inside, True], daemon=True)
            inward.start()
            self._carry(inside, visitor, False)
            inward.join()

    def _dial(self, port: int) -> socket.socket:
        try:
            return self._dial_at(socket.AF_INET, "127.0.0.1", port)
        except ConnectionRefusedError:
            return self._dial_at(socket.AF_INET6, "::1", port)

    def _dial_at(self, family: int, address: str, port: int) -> socket.socket:
        inside = self._network.open_socket(family)
        try:
            inside.settimeout(_PATIENCE_SECONDS)
            inside.connect((address, port))
            inside.settimeout(None)
            inside.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        except OSError:
            inside.close()
            raise
        return inside

    def _carry(self, source: socket.socket, sink: socket.socket, inward: bool) -> None:
        is_use = inward
        try:
            while data := source.recv(1 << 16):
                is_use = is_use and not _POLL.match(data)  # each request has a connection of its own
                if is_use and data[0] not in _PING_AND_PONG:
                    self._note_use()
                try:
                    sink.sendall(data)
                except OSError:
                    if not inward:
                        raise
                    source.shutdown(socket.SHUT_RD)  # an answer that the app gave early is still to go out
                    return
            sink.shutdown(socket.SHUT_WR)
        except OSError:
            for end in (source, sink):
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)


def read_request(visitor: socket.socket) -> dict[str, Any]:
    """Takes no byte beyond the line, so a visitor need not wait for the answer."""
    line = b""
    while not line.endswith(b"\n"):
        waiting = visitor.recv(65536, socket.MSG_PEEK)
        if not waiting or len(line) > _MAX_REQUEST_BYTES:
            raise ValueError("The request is incomplete.")
        line += visitor.recv(waiting.find(b"\n") + 1 or len(waiting))
    return json.loads(line)


def answer(visitor: socket.socket, **fields: Any) -> None:
    visitor.sendall(json.dumps(fields).encode() + b"\n")


@contextmanager
def _address(path: str | os.PathLike[str]) -> Iterator[str]:
    """A socket's path holds about 100 bytes, which a deep home would pass."""
    if sys.platform != "linux":
        yield os.fspath(path)
        return
    folder = os.open(os.path.dirname(path), os.O_PATH | os.O_DIRECTORY)
    try:
        yield f"/proc/self/fd/{folder}/{os.path.basename(path)}"
    finally:
        os.close(folder)
