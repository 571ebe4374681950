"""One `job exec`: carries bytes between a visitor at the door and a command inside the job."""

import json
import os
import selectors
import socket
import sys
import termios
from collections.abc import Callable
from contextlib import suppress

from training.supervisor import frames
from training.supervisor.guest import Guest

# macOS cannot poll a terminal, and `select` fails beyond 1,024 descriptors.
_Selector = selectors.PollSelector if sys.platform == "linux" else selectors.SelectSelector
_LINGER_SECONDS = 60


class Visit:
    def __init__(
        self,
        visitor: socket.socket,
        guest: Guest,
        on_use: Callable[[], None],
        on_output: Callable[[bytes], None] | None = None,
    ) -> None:
        self._on_output = on_output
        self._visitor, self._guest, self._on_use = visitor, guest, on_use
        self._has_terminal = len(guest.streams) == 1
        streams = [os.dup(guest.streams[0]), *guest.streams] if self._has_terminal else guest.streams
        for descriptor in streams:
            os.set_blocking(descriptor, False)
        self._input: int | None = streams[0]
        self._outputs = dict(zip(streams[1:], (frames.STDOUT, frames.STDERR), strict=False))
        self._unparsed, self._unwritten = bytearray(), bytearray()
        self._input_ended = False
        self._unacknowledged = 0

    def run(self) -> None:
        """Until the command ends or the visitor leaves."""
        try:
            while self._advance():
                pass
        except (ValueError, KeyError, TypeError, OverflowError, termios.error) as error:
            self._visitor.sendall(frames.control("error", message=f"A message was not understood: {error!r}"))
        finally:
            self._guest.close()
            self._close_input()
            for descriptor in self._outputs:
                os.close(descriptor)
        self._see_off()

    def _see_off(self) -> None:
        """The visitor closes first. An ack to a closed connection resets it, and the last output is lost."""
        with suppress(OSError):
            self._visitor.shutdown(socket.SHUT_WR)
            self._visitor.settimeout(_LINGER_SECONDS)
            while self._visitor.recv(1 << 18):
                pass

    def _advance(self) -> bool:
        with _Selector() as selector:
            readable = [self._visitor.fileno(), self._guest.fileno()]
            if self._unacknowledged < frames.WINDOW_BYTES:
                readable += self._outputs
            for descriptor in readable:
                selector.register(descriptor, selectors.EVENT_READ)
            if self._unwritten and self._input is not None:
                selector.register(self._input, selectors.EVENT_WRITE)
            ready = {key.fd for key, _ in selector.select()}

        if self._guest.fileno() in ready:
            self._finish()
            return False
        if self._visitor.fileno() in ready:
            if not (data := self._visitor.recv(1 << 18)):
                return False
            self._hear(data)
        for descriptor in ready & self._outputs.keys():
            self._pass_output(descriptor)
        self._pass_input()
        return True

    def _finish(self) -> None:
        code = self._guest.exit_code()
        # No more than a pipe can hold: a process left in the background may write for ever.
        for descriptor in list(self._outputs):
            left = frames.WINDOW_BYTES
            while left > 0 and (count := self._pass_output(descriptor)):
                left -= count
        if code is None:
            self._visitor.sendall(frames.control("error", message="The job ended, and the command with it."))
        else:
            self._visitor.sendall(frames.control("exit", code=code))

    def _hear(self, data: bytes) -> None:
        self._unparsed += data
        while len(self._unparsed) >= frames.HEADER.size:
            channel, size = frames.HEADER.unpack_from(self._unparsed)
            if size > frames.MAX_PAYLOAD_BYTES or channel not in (frames.STDIN, frames.CONTROL):
                raise ValueError(f"{size} bytes on channel {channel}")
            end = frames.HEADER.size + size
            if len(self._unparsed) < end:
                return
            payload = bytes(self._unparsed[frames.HEADER.size : end])
            del self._unparsed[:end]
            if channel == frames.CONTROL:
                self._obey(payload)
            elif len(self._unwritten) >= frames.WINDOW_BYTES:
                raise ValueError("more input than the window allows")
            else:
                self._unwritten += payload
                self._on_use()

    def _obey(self, payload: bytes) -> None:
        message = json.loads(payload)
        if message["type"] == "ack":
            self._unacknowledged -= int(message["bytes"])
        elif message["type"] == "eof":
            self._input_ended = True
        elif message["type"] == "resize" and self._has_terminal and self._input is not None:
            termios.tcsetwinsize(self._input, (message["rows"], message["columns"]))

    def _pass_input(self) -> None:
        if self._unwritten and self._input is not None:
            try:
                count = os.write(self._input, self._unwritten)
            except BlockingIOError:
                return
            except OSError:  # it reads no more, and without an ack the visitor soon stops sending
                self._close_input()
                return
            del self._unwritten[:count]
            self._visitor.sendall(frames.control("ack", bytes=count))
        if self._input_ended and not self._unwritten and not self._has_terminal:
            self._close_input()

    def _pass_output(self, descriptor: int) -> int:
        data = b""
        with suppress(OSError):  # a terminal ends with an error
            try:
                data = os.read(descriptor, frames.MAX_PAYLOAD_BYTES)
            except BlockingIOError:
                return 0
        if data:
            if self._on_output:
                self._on_output(data)
            self._visitor.sendall(frames.frame(self._outputs[descriptor], data))
            self._unacknowledged += len(data)
            self._on_use()
        else:
            del self._outputs[descriptor]
            os.close(descriptor)
        return len(data)

    def _close_input(self) -> None:
        if self._input is not None:
            os.close(self._input)
            self._input = None
