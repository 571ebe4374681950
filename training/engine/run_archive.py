"""A run's folder in the save folder."""

import re
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory

from training.engine.checkpoints import MANIFEST, OPTIMIZER_FILES, run_file, whole_checkpoints
from training.engine.console import UserError
from training.engine.folders import files_in
from training.engine.sending import Sender, Taken
from training.engine.stores.base import Store

CHECKPOINTS, MODELS = "checkpoints", "hf_checkpoints"
# Nothing loads a folder that lacks these, so each is sent last.
_LAST_FILES = {CHECKPOINTS: MANIFEST, MODELS: "config.json"}
_CLAIM = "run.json"


def _whole_folders(names: Iterable[str]) -> set[str]:
    found = (re.fullmatch(r"((\w+)/checkpoint-[0-9]+)/(.*)", name) for name in names)
    return {match[1] for match in found if match and _LAST_FILES.get(match[2]) == match[3]}


class RunArchive(Sender):
    def __init__(self, store: Store, results: Path, start: int, continues_it: bool) -> None:
        """Refuses a folder that cannot be written, or that has another run's checkpoints.

        It may take that run over if it `continues_it` from its newest checkpoint, which is that of `start`.
        """
        self._store = store
        own_claim = run_file(results)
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
        unsent = [
            each.folder
            for each in reversed(whole_checkpoints(results))
            if each.progress.step <= start
            and not self._whole >= {f"{kind}/{each.folder.name}" for kind in _LAST_FILES}
        ]
        super().__init__(store, unsent)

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
