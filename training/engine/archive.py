"""A run's folder in the save folder. A thread copies each checkpoint there, and waits out any outage."""

import json
import re
import threading
import time
import uuid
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


def whole_steps(sizes: dict[str, int], kind: str) -> set[int]:
    last = re.compile(rf"{kind}/checkpoint-([0-9]+)/{re.escape(_LAST_FILES[kind])}")
    return {int(match[1]) for match in map(last.fullmatch, sizes) if match}


class RunArchive:
    def __init__(self, store: Store, results: Path, start: int, patience: float) -> None:
        """Refuses a folder that cannot be written, or that has another run's checkpoints after `start`."""
        self._store, self._results, self._patience = store, results, patience
        self._waiting: list[Path] = []
        self._changed = threading.Condition()
        self._closed = False
        self._fault: tuple[float, str] | None = None
        own_claim = results / f".{_CLAIM}"
        if not own_claim.exists():
            own_claim.write_text(json.dumps({"id": uuid.uuid4().hex}))
        self._claim = own_claim.read_bytes()
        sizes = store.sizes()
        is_ours = _CLAIM in sizes and self._holds_claim()
        if not is_ours and (newest := max(whole_steps(sizes, CHECKPOINTS), default=0)) > start:
            raise UserError(
                f"save_folder: {store.location} has another run's checkpoints, up to step {newest}. "
                f"Choose another name, or continue that run with resume_from: {store.location}"
            )
        store.put(own_claim, _CLAIM)
        sent = whole_steps(sizes, CHECKPOINTS) & whole_steps(sizes, MODELS)
        for checkpoint in reversed(whole_checkpoints(results)):
            if checkpoint.progress.step <= start and checkpoint.progress.step not in sent:
                self._waiting.append(checkpoint.folder)
        threading.Thread(target=self._send_all, name="archive", daemon=True).start()

    def add(self, checkpoint: Path) -> None:
        with self._changed:
            self._waiting.append(checkpoint)
            self._changed.notify_all()

    def still_needs(self, checkpoint: Path) -> bool:
        return checkpoint in self._waiting

    def finish(self, seconds: float | None = None) -> None:
        """Waits while the store works, and out an outage. With `seconds`, for that long at most."""
        began = time.monotonic()
        with self._changed:
            while self._waiting:
                now, fault = time.monotonic(), self._fault
                if (seconds and now - began > seconds) or (
                    fault and now - max(began, fault[0]) >= self._patience
                ):
                    names = ", ".join(folder.name for folder in self._waiting)
                    cause = fault[1] if fault else f"save_folder: {self._store.location}: there was no time."
                    raise UserError(f"{cause} Not sent, but whole in the results: {names}.")
                self._changed.wait(0.2)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _send_all(self) -> None:
        pause = 0.5
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting or self._closed)
            if self._closed:
                return
            try:
                self._send(folder := self._waiting[0])
            except Exception as error:  # whatever it is, a thread that ended would keep `finish` waiting
                if self._fault is None:
                    say(f"{brief(error)} Training goes on, and {folder.name} is kept until it can be sent.")
                self._fault = (self._fault[0] if self._fault else time.monotonic(), brief(error))
                time.sleep(pause)
                pause = min(2 * pause, LONGEST_PAUSE_SECONDS)
                continue
            say(f"Sent {folder.name} to {self._store.location}")
            with self._changed:
                self._fault, pause = None, 0.5
                del self._waiting[0]
                self._changed.notify_all()

    def _send(self, folder: Path) -> None:
        if not self._holds_claim():
            raise self._store.error("", "another run of the same name has taken the folder")
        everything = [path.relative_to(folder) for path in files_in(folder)]
        model = [path for path in everything if path.name != MANIFEST and not path.match(OPTIMIZER_FILES)]
        for kind, files in [(CHECKPOINTS, everything), (MODELS, model)]:
            names = [str(path) for path in files if str(path) != _LAST_FILES[kind]]
            self._store.put_folder(folder, [*names, _LAST_FILES[kind]], f"{kind}/{folder.name}")

    def _holds_claim(self) -> bool:
        with TemporaryDirectory() as scratch:
            return self._store.fetch(_CLAIM, Path(scratch)).read_bytes() == self._claim
