"""The supervisor's handle on a command that `job exec` runs inside the job."""

import marshal
import os
import socket
from contextlib import suppress
from typing import Protocol, TypedDict

JOB_ENDED = "The job has ended."


class Terminal(TypedDict):
    rows: int
    columns: int
    # For TERM.
    name: str


class Refused(Exception):
    """`code` is what a shell would exit with, where the program is at fault."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


class Guest(Protocol):
    # Our ends of its input, output and errors, or its terminal alone. Whoever takes them closes them.
    streams: list[int]

    def fileno(self) -> int:
        """Readable once it has ended."""

    def exit_code(self) -> int | None:
        """128 + N after signal N. None if it was cut off, as by the job's end."""

    def close(self) -> None:
        """Ends it if it still runs."""


class UsheredGuest:
    """One that init starts; see `usher`. What comes from there is the job's to forge, so it is only text."""

    def __init__(self, control: socket.socket, argv: list[str], terminal: Terminal | None) -> None:
        self._line, far_end = socket.socketpair()
        packed = marshal.dumps({"argv": argv, "terminal": terminal})
        answer = b""
        self.streams: list[int] = []
        with suppress(OSError):
            with far_end:
                socket.send_fds(control, [b"E"], [far_end.fileno()])
            self._line.sendall(len(packed).to_bytes(4, "big") + packed)
            # No further than `ok`, since `exit` may follow at once.
            answer, self.streams, _, _ = socket.recv_fds(self._line, 3, 3)
        if answer == b"ok\n" and len(self.streams) == (1 if terminal else 3):
            return
        for descriptor in self.streams:
            os.close(descriptor)
        with self._line:
            word, _, rest = (answer.decode(errors="replace") + self._read()).partition(" ")
        code, _, message = rest.partition(" ")
        raise Refused(message, int(code)) if word == "error" else Refused(JOB_ENDED)

    def fileno(self) -> int:
        return self._line.fileno()

    def exit_code(self) -> int | None:
        word, _, code = self._read().partition(" ")
        if word != "exit":
            return None
        return int(code) if int(code) >= 0 else 128 - int(code)

    def close(self) -> None:
        self._line.close()

    def _read(self) -> str:
        try:
            return self._line.recv(4096).decode(errors="replace").strip("\n")
        except OSError:
            return ""
