"""Pieces as token windows on this machine's disk. Its processes share them, and each is prepared once."""

import fcntl
import hashlib
import os
import shutil
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from training.engine.console import UserError, brief
from training.engine.data.records import Tokens
from training.engine.data.windows import Windows, write_windows
from training.engine.streaming.pieces import Piece

_CLOSING_SECONDS = 10


class PieceCache:
    def __init__(
        self, folder: Path, limit: int, cut: Callable[[Piece], Iterable[Tokens]], turn: int = 0
    ) -> None:
        """Processes with different `turn`s begin to prefetch at different pieces."""
        self._folder, self._limit, self._cut, self._turn = folder, limit, cut, turn
        self._closed = False
        self._fetchers: list[threading.Thread] = []

    def open(self, piece: Piece) -> Windows:
        """The windows stay readable even if the piece is evicted, since they are mapped."""
        name = hashlib.sha256(f"{piece.description} {piece.identity}".encode(errors="replace")).hexdigest()
        place = self._folder / f"{name}.piece"
        with _locked(place, wait=True):
            if is_new := not place.exists():
                self._prepare(piece, place)
            os.utime(place)
            windows = Windows.open(place)
        if is_new:
            self._evict()
        return windows

    def prefetch(self, pieces: Sequence[Piece]) -> None:
        def fetch() -> None:
            first = self._turn % len(pieces)
            for piece in takewhile(lambda _: not self._closed, [*pieces[first:], *pieces[:first]]):
                with suppress(UserError, OSError):  # it is met again when training needs the piece
                    self.open(piece)

        thread = threading.Thread(target=fetch, name="prefetch", daemon=True)
        self._fetchers = [*filter(threading.Thread.is_alive, self._fetchers), thread]
        thread.start()

    def close(self) -> None:
        """Python may abort if it exits while a thread is inside the tokenizer."""
        self._closed = True
        for thread in self._fetchers:
            thread.join(_CLOSING_SECONDS)

    def _prepare(self, piece: Piece, place: Path) -> None:
        draft = place.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        try:
            write_windows(draft, takewhile(lambda _: not self._closed, self._cut(piece)))
        except OSError as error:
            raise UserError(
                f"Cannot cache the data in {self._folder}: {brief(error)}. Lower cache_gb."
            ) from None
        if self._closed:
            raise UserError("The run has ended.")
        draft.rename(place)

    def _evict(self) -> None:
        found = []
        for place in self._folder.glob("*.piece"):
            with suppress(FileNotFoundError):
                size = sum(512 * file.stat().st_blocks for file in place.iterdir())
                found.append((place.stat().st_mtime_ns, size, place))
        excess = sum(size for _, size, _ in found) - self._limit
        for _, size, place in sorted(found)[:-1]:
            if excess <= 0:
                return
            with suppress(BlockingIOError), _locked(place, wait=False):
                shutil.rmtree(place, ignore_errors=True)
                excess -= size


@contextmanager
def _locked(place: Path, wait: bool) -> Iterator[None]:
    with place.with_suffix(".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
