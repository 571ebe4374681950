"""The client's end of the exec websocket. docs/jobs/exec.md describes the messages."""

import io
import json
import os
import select
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import IO, Any

import httpx
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.sync import client

from runyard.errors import CannotRun, RunyardError, ServerUnreachable

_STDIN, _STDOUT, _STDERR = range(3)
_WINDOW_BYTES = 1 << 20
_MAX_MESSAGE_BYTES = 1 << 16
_LOOK_SECONDS = 0.05


def connect(url: str, job_id: int, http: httpx.Client) -> client.ClientConnection | None:
    """With the credentials, proxy and trust of `http`. None if the server refuses."""
    scheme, _, rest = url.partition(":")
    secure = scheme.lower() == "https"
    try:
        return client.connect(
            f"{'wss' if secure else 'ws'}:{rest}/ws/jobs/{job_id}/exec/",
            additional_headers={"Authorization": http.headers["Authorization"]},
            ssl=httpx.create_ssl_context() if secure else None,
            proxy=http.trust_env or None,
            compression=None,
            # The window bounds it. A full queue would stop the reading of pings.
            max_queue=None,
        )
    except InvalidStatus as error:
        if error.response.status_code == 403:
            return None
        raise RunyardError(
            f"{url} answered {error.response.status_code} to a websocket. Does a proxy block those?"
        ) from None
    except (OSError, WebSocketException) as error:
        raise ServerUnreachable(f"No answer from {url}: {error}. Is the server running?") from error


class Session:
    def __init__(
        self, socket: client.ClientConnection, stdin: IO[bytes], stdout: IO[bytes], stderr: IO[bytes]
    ) -> None:
        self._socket, self._stdin = socket, stdin
        self._sinks = {_STDOUT: stdout, _STDERR: stderr}
        self._room = threading.Condition()
        self._unacknowledged = 0
        self._over = False
        self._input_failure: Exception | None = None
        self._size: dict[str, int] | None = None

    def run(self, command: list[str], terminal: bool, replica: int = 0) -> int:
        start: dict[str, Any] = {"type": "start", "command": command, "replica": replica}
        if terminal:
            self._size = self._measure()
            start["terminal"] = self._size | {"name": os.environ.get("TERM") or "xterm"}
        self._send(_checked(start))
        try:
            self._until("started")
            with _raw(self._stdin) if terminal and self._stdin.isatty() else nullcontext():
                threading.Thread(target=self._feed, daemon=True).start()
                return self._until("exit")["code"]
        except ConnectionClosed:
            lost = ServerUnreachable("The connection to the server was lost, which ends the command.")
            raise self._input_failure or lost from None
        finally:
            with self._room:
                self._over = True
                self._room.notify()

    def _until(self, kind: str) -> dict[str, Any]:
        while True:
            received = self._socket.recv()
            if isinstance(received, bytes):
                sink = self._sinks[received[0]]
                sink.write(received[1:])
                sink.flush()
                self._say(type="ack", bytes=len(received) - 1)
                continue
            message = json.loads(received)
            if message["type"] == kind:
                return message
            if message["type"] == "error":
                code = message.get("code")
                raise CannotRun(message["message"], code) if code else RunyardError(message["message"])
            if message["type"] == "ack":
                with self._room:
                    self._unacknowledged -= message["bytes"]
                    self._room.notify()

    def _feed(self) -> None:
        try:
            while data := self._read():
                self._send(bytes([_STDIN]) + data)
                with self._room:
                    self._unacknowledged += len(data)
                    self._room.wait_for(lambda: self._unacknowledged < _WINDOW_BYTES or self._over)
            self._say(type="eof")
        except Exception as error:  # the command must not take half its input for the whole
            self._input_failure = error
            self._socket.close()

    def _read(self) -> bytes:
        """Where it can, it waits outside `read`, so that it takes nothing once the command has ended."""
        can_wait = isinstance(self._stdin, io.FileIO) and os.name == "posix"
        while not self._over:
            ready = not can_wait or select.select([self._stdin], [], [], _LOOK_SECONDS)[0]
            if self._size and self._size != (size := self._measure()):
                self._size = size
                self._say(type="resize", **size)
            if ready and not self._over:
                return getattr(self._stdin, "read1", self._stdin.read)(_MAX_MESSAGE_BYTES - 1)
        return b""

    def _measure(self) -> dict[str, int]:
        for stream in (self._stdin, self._sinks[_STDOUT]):
            with suppress(OSError, ValueError):
                columns, rows = os.get_terminal_size(stream.fileno())
                return {"rows": rows, "columns": columns}
        return {"rows": 24, "columns": 80}

    def _say(self, **fields: Any) -> None:
        self._send(json.dumps(fields))

    def _send(self, message: str | bytes) -> None:
        with suppress(ConnectionClosed):  # `recv` raises it too, after the messages that came before
            self._socket.send(message)


def _checked(start: dict[str, Any]) -> str:
    text = json.dumps(start, ensure_ascii=False)
    try:
        size = len(text.encode())
    except UnicodeEncodeError:
        raise RunyardError("The command is not valid UTF-8. Send such bytes on standard input.") from None
    if size > _MAX_MESSAGE_BYTES:
        raise RunyardError("The command is longer than 64 KiB. Send it on standard input.")
    return text


@contextmanager
def _raw(terminal: IO[bytes]) -> Iterator[None]:
    """Each key, Ctrl-C included, then goes to the job's terminal as it is typed."""
    try:
        import termios
        import tty
    except ImportError:
        raise RunyardError("A terminal needs Linux or macOS on this side. Pass --no-tty.") from None
    before = termios.tcgetattr(terminal)
    try:
        tty.setraw(terminal.fileno(), termios.TCSADRAIN)
        yield
    finally:
        with suppress(termios.error):  # the terminal's window was closed
            termios.tcsetattr(terminal, termios.TCSADRAIN, before)
