"""A run's folder in the save folder. A thread copies each checkpoint there, and waits out any outage."""

import json
import re
import threading
import time
import uuid
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from training.engine.checkpoints import MANIFEST, OPTIMIZER_FILES, whole_checkpoints
from training.engine.console import UserError, brief, say
from training.engine.folders import files_in
from training.engine.stores.base import LONGEST_PAUSE_SECONDS, Store

CHECKPOINTS, MODELS = "checkpoints", "hf_checkpoints"
# Nothing loads a folder that lacks these, so each is sent last.
_LAST_FILES = {CHECKPOINTS: MANIFEST, MODELS: "config.json"}
_CLAIM = "run.json"


def _whole_folders(names: Iterable[str]) -> set[str]:
    found = (re.fullmatch(r"((\w+)/checkpoint-[0-9]+)/(.*)", name) for name in names)
    return {match[1] for match in found if match and _LAST_FILES.get(match[2]) == match[3]}


class Taken(UserError):
    """Another run writes to the folder now. Trying again cannot help."""


class RunArchive:
    def __init__(self, store: Store, results: Path, start: int, continues_it: bool) -> None:
        """Refuses a folder that cannot be written, or that has another run's checkpoints.

        It may take that run over if it `continues_it` from its newest checkpoint, which is that of `start`.
        """
        self._store = store
        self._changed = threading.Condition()
        self._closed = False
        self._fault: UserError | None = None
        self._failing_since = self._failed_at = 0.0
        own_claim = results / f".{_CLAIM}"
        if not own_claim.exists():
            own_claim.write_text(json.dumps({"id": uuid.uuid4().hex}))
        self._claim = own_claim.read_bytes()
        sizes = store.sizes()
        self._whole = _whole_folders(sizes)
        newest = max((int(folder.rpartition("-")[2]) for folder in self._whole), default=0)
        is_ours = _CLAIM in sizes and self._holds_claim()
        if newest and not is_ours and not (continues_it and start >= newest):
            raise UserError(
                f"save_folder: {store.location} has another run's checkpoints, up to step {newest}. "
                f"Choose another name, or continue that run with resume_from: {store.location}"
            )
        store.put(own_claim, _CLAIM)
        self._waiting = [
            each.folder
            for each in reversed(whole_checkpoints(results))
            if each.progress.step <= start
            and not self._whole >= {f"{kind}/{each.folder.name}" for kind in _LAST_FILES}
        ]
        threading.Thread(target=self._send_all, name="archive", daemon=True).start()

    def add(self, checkpoint: Path) -> None:
        with self._changed:
            self._waiting.append(checkpoint)
            self._changed.notify_all()
        if isinstance(self._fault, Taken):
            self.finish(0)

    def still_needs(self, checkpoint: Path) -> bool:
        return checkpoint in self._waiting

    def finish(self, patience: float) -> None:
        """Waits for as long as the store takes files, and for `patience` seconds while it takes none."""
        with self._changed:
            began = time.monotonic()
            self._changed.notify_all()  # ends the pause before a retry
            if self._waiting:
                say(f"Sending {self._names()}, of which the results keep a copy.")
            while self._waiting:
                failing_for = self._failed_at - max(began, self._failing_since)
                if isinstance(self._fault, Taken) or (self._fault and failing_for >= patience):
                    raise UserError(f"{self._fault} Not sent, but whole in the results: {self._names()}.")
                self._changed.wait()

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _names(self) -> str:
        return ", ".join(folder.name for folder in self._waiting)

    def _send_all(self) -> None:
        sent: set[str] = set()
        while not isinstance(self._fault, Taken):
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
            if self._closed:
                return
            folder, before = self._waiting[0], len(sent)
            try:
                self._send(folder, sent)
            except Exception as error:  # whatever it is, a thread that ended would keep `finish` waiting
                self._pause_after(error, folder, has_progressed=len(sent) > before)
                continue
            say(f"Sent {folder.name} to {self._store.location}")
            with self._changed:
                self._fault, sent = None, set()
                del self._waiting[0]
                self._changed.notify_all()

    def _pause_after(self, error: Exception, folder: Path, has_progressed: bool) -> None:
        fault = error if isinstance(error, UserError) else self._store.error(folder.name, brief(error))
        with self._changed:
            self._failed_at = time.monotonic()
            if self._fault is None and not isinstance(fault, Taken):
                say(f"{fault} Training goes on, and {folder.name} is kept until it can be sent.")
            if self._fault is None or has_progressed:
                self._failing_since = self._failed_at
            self._fault = fault
            self._changed.notify_all()
            self._changed.wait(min(0.5 + self._failed_at - self._failing_since, LONGEST_PAUSE_SECONDS))

    def _send(self, folder: Path, sent: set[str]) -> None:
        if not self._holds_claim():
            raise self._store.error("", "another run of the same name has taken the folder", Taken)
        everything = [path.relative_to(folder) for path in files_in(folder)]
        model = [path for path in everything if path.name != MANIFEST and not path.match(OPTIMIZER_FILES)]
        for kind, files in [(CHECKPOINTS, everything), (MODELS, model)]:
            target, last = f"{kind}/{folder.name}", _LAST_FILES[kind]
            if target in self._whole:  # from before the run went back; half replaced, it must not look whole
                self._store.delete(f"{target}/{last}")
                self._whole.remove(target)
            self._store.put_folder(
                folder, [*(str(path) for path in files if str(path) != last), last], target, sent
            )

    def _holds_claim(self) -> bool:
        with TemporaryDirectory() as scratch:
            return self._store.fetch(_CLAIM, Path(scratch)).read_bytes() == self._claim
