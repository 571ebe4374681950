"""Read the job's pipes into log.jsonl and screen.json."""

import fcntl
import json
import os
import select
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from training.supervisor.masking import MaskedStream, Masker
from training.supervisor.records import RecordFile, drop_torn_record, encode
from training.supervisor.spool import Spool, publish
from training.supervisor.terminal import WIDTH, Lines, Terminal

_PIPE_BYTES = 1 << 20
_READ_BYTES = 1 << 18
_SCREEN_SECONDS = 0.1
_ENDLESS_LINE_BYTES = 1 << 20
# In place of a descriptor, for the stream that set-up writes to.
_SET_UP = -1


class _Stream:
    """One pipe. Its bytes are masked, and later its lines, in case escape codes had split a secret."""

    def __init__(self, rank: int | None, masker: Masker) -> None:
        self.rank = rank
        self.terminal = Terminal()
        self._masker = masker
        self._masked = MaskedStream(masker)
        self.longest_line = self._line_bytes = 0

    def feed(self, data: bytes) -> None:
        last_break = max(data.rfind(b"\n"), data.rfind(b"\r"))
        self._line_bytes = len(data) + (self._line_bytes if last_break < 0 else -last_break)
        self.longest_line = max(self.longest_line, self._line_bytes)
        self.terminal.feed(self._masked.feed(data), time.time())

    def open_lines(self) -> list[tuple[float, str]]:
        glimpse = self._masked.glimpse()
        rows = self.terminal.open_lines(glimpse if glimpse.isprintable() else "")
        shown = []
        for index, (written, text) in enumerate(rows, 1):
            growing = index == len(rows) and self.terminal.is_mid_line
            mask = self._masker.open_line if growing else self._masker.lines
            shown += [(written, line) for line in mask(text[:-1]).split("\n")]
        return shown

    def close(self) -> list[Lines]:
        if rest := self._masked.close():
            self.terminal.feed(rest, time.time())
        return self.terminal.close()


class Output:
    def __init__(self, spool: Spool, masker: Masker) -> None:
        self.file = RecordFile(spool.log)
        self.pipes: list[int] = []
        # By rank: how long the log was after its last line.
        self.last_heard: dict[int, int] = {}
        # These get each record of the log, and each change of the open lines, once masked.
        self.on_settled: Callable[[dict[str, Any]], None] = lambda record: None
        self.on_open: Callable[[list[dict[str, Any]]], None] = lambda lines: None
        self._spool = spool
        self._streams: dict[int, _Stream] = {}
        self._masker = masker
        self._unshown_bytes = 0
        self._read_at = 0.0
        self._shown: list[dict[str, Any]] = []
        self._shown_at = 0.0
        self._phase: dict[str, str] = {}

    @property
    def has_endless_line(self) -> bool:
        return any(stream.longest_line > _ENDLESS_LINE_BYTES for stream in self._streams.values())

    def begin_phase(self, name: str) -> None:
        self._phase = {"phase": name}
        self._streams[_SET_UP] = _Stream(None, self._masker)

    def write_phase(self, data: bytes) -> None:
        self._streams[_SET_UP].feed(data)
        self._unshown_bytes += len(data)

    def end_phase(self) -> None:
        self._store([(None, self._streams.pop(_SET_UP).close())])
        self._phase = {}
        self._show([])

    def watch(self, pipe: int, rank: int | None) -> None:
        self.pipes.append(pipe)
        self._streams[pipe] = _Stream(rank, self._masker)
        with suppress(AttributeError, OSError):  # Linux only, and within the user's quota
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def read(self) -> int:
        """Take a turn at each pipe, and return the number of bytes."""
        self._read_at = time.time()
        count = 0
        for pipe in select.select(self.pipes, [], [], 0)[0]:
            if data := os.read(pipe, _READ_BYTES):
                count += len(data)
                self._streams[pipe].feed(data)
            else:
                self.pipes.remove(pipe)
        self._unshown_bytes += count
        return count

    def patience(self, longest: float) -> float:
        """How long the next flush can wait."""
        due = self._shown_at + _SCREEN_SECONDS - time.monotonic()
        return due if 0 < due < longest else longest

    def flush(self) -> None:
        """The log and the screen change together, so that a reader finds each line in one of them."""
        if self._unshown_bytes < _READ_BYTES and time.monotonic() - self._shown_at < _SCREEN_SECONDS:
            return
        size, streams = self.file.size, self._streams.values()
        # As of the last read: a pause of our own must not pass for a pause of the job's cursor.
        as_of = time.time() if self._phase else self._read_at  # set-up has no reads while it waits
        self._store([(stream.rank, stream.terminal.take_settled(as_of)) for stream in streams])
        if self._unshown_bytes or self.file.size != size:
            self._show(
                [
                    {"time": written, "rank": stream.rank, "text": line, **self._phase}
                    for stream in streams
                    for written, line in stream.open_lines()
                ]
            )

    def close(self) -> None:
        # Bounded, in case something outside the job was handed a pipe and still writes.
        for _ in range(64):
            if not self.read():
                break
        self._store([(stream.rank, stream.close()) for stream in self._streams.values()])
        self.file.close()
        if not self._show([]):
            self._spool.screen.unlink(missing_ok=True)

    def _store(self, streams: list[tuple[int | None, list[Lines]]]) -> None:
        ordered = []
        for rank, settled in streams:
            # Streams are interleaved by time, but within one a redrawn row keeps its place.
            latest = 0.0
            for written, text in settled:
                latest = max(latest, written)
                ordered.append((latest, rank, self._masker.lines(text)))
        ordered.sort(key=lambda lines: lines[0])

        records: list[dict[str, Any]] = []
        for written, rank, text in ordered:
            last = records[-1] if records else None
            if last and (last["time"], last["rank"]) == (written, rank) and len(last["text"] + text) <= WIDTH:
                last["text"] += text
            else:
                records.append({"time": written, "rank": rank, "text": text, **self._phase})
        for record in records:
            self.file.append(record)
            self.on_settled(record)
        self.file.flush()
        self.last_heard |= {rank: self.file.size for _, rank, _ in ordered if rank is not None}

    def _show(self, lines: list[dict[str, Any]]) -> bool:
        self._shown_at = time.monotonic()
        if lines or self._shown:
            self.on_open(lines)
            try:
                publish(self._spool.screen, json.dumps({"offset": self.file.size, "lines": lines}))
            except OSError:
                return False
        self._shown, self._unshown_bytes = lines, 0
        return True


def salvage_screen(spool: Spool) -> None:
    """Move the open lines of a supervisor that died into its log. They are often the telling ones."""
    drop_torn_record(spool.log)
    with suppress(FileNotFoundError, ValueError):
        screen = json.loads(spool.screen.read_bytes())
        with open(spool.log, "r+b") as log:
            # Lines that settled after the screen was written are there already.
            log.seek(min(screen["offset"], spool.log.stat().st_size))
            newer = [json.loads(record) for record in log]
            stored = {(record["rank"], line) for record in newer for line in record["text"].split("\n")}
            for line in screen["lines"]:
                if (line["rank"], line["text"]) not in stored:
                    log.write(encode({**line, "text": line["text"] + "\n"}))
    spool.screen.unlink(missing_ok=True)
