"""Checkpoints in a store, each in a folder whose name follows a pattern, as Composer names them."""

import os
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from runyard import track
from training.catalog.masked_lm import NAME_FIELDS, SENT, MaskedLMParams
from training.engine.checkpoints import MANIFEST, read_checkpoint, whole_checkpoints
from training.engine.console import UserError, say
from training.engine.sending import Sender, default_run_name
from training.engine.stores import open_store
from training.engine.stores.base import Store

# Nothing loads a folder that lacks these, so they are sent last.
_LAST_FILES = (MANIFEST, "config.json")


class NamedArchive(Sender):
    def __init__(self, params: MaskedLMParams, results: Path, start: int) -> None:
        """Refuses a folder that cannot be written, or where a new run would replace another's checkpoints."""
        self._pattern = params.save_name
        self._run_name = params.run_name or default_run_name(results)
        self._overwrites = params.save_overwrite
        store = open_store(str(params.save_folder), "save_folder")
        self._probe(store, is_new=start == 0)
        own = [each.folder for each in reversed(whole_checkpoints(results)) if each.progress.step <= start]
        say(f"Checkpoints go to {store.url(self._pattern.replace('{run_name}', self._run_name))}")
        super().__init__(store, own)

    def _probe(self, store: Store, is_new: bool) -> None:
        """Looks only under the part of the name that is fixed, since a bucket may hold much else."""
        one, other = (self._name(**dict.fromkeys(NAME_FIELDS[1:], number)) for number in (1, 2))
        stem = os.path.commonprefix([one, other])  # noqa: RUF071  (part of a name is meant)
        parent, _, beginning = stem.rpartition("/")
        inner = open_store(store.url(parent), "save_folder")
        taken = [
            name for name in inner.sizes() if name.startswith(beginning) and name.endswith(f"/{MANIFEST}")
        ]
        if taken and is_new and not self._overwrites:
            raise UserError(
                f"save_folder: {inner.url(taken[0].rpartition('/')[0])} is another run's checkpoint. "
                "Choose another run_name, or set save_overwrite."
            )
        with TemporaryDirectory() as scratch:
            (probe := Path(scratch, "probe")).touch()
            inner.put(probe, ".writable")
        with suppress(UserError):  # a key may be allowed to write and not to delete
            inner.delete(".writable")

    def _name(self, **numbers: int) -> str:
        return self._pattern.format(run_name=self._run_name, **numbers)

    def _send(self, folder: Path, sent: set[str]) -> None:
        checkpoint = read_checkpoint(folder)
        progress = checkpoint.progress
        counts = {"batch": progress.step, "sample": progress.samples_seen, "token": progress.tokens_seen}
        target = self._name(**counts, epoch=progress.data_state.get("epoch", 0), rank=0)
        there = open_store(self._store.url(target), "save_folder").sizes()
        if not self._is_there(folder, target, there):
            for name in _LAST_FILES:  # half replaced, it must not look whole
                if name in there:
                    self._store.delete(f"{target}/{name}")
            names = [name for name in checkpoint.files if name not in _LAST_FILES]
            self._store.put_folder(folder, [*names, *_LAST_FILES], target, sent)
        track.text(SENT, self._store.url(target), progress.step)

    def _is_there(self, folder: Path, target: str, there: dict[str, int]) -> bool:
        """From an earlier attempt."""
        if not there.keys() >= set(_LAST_FILES):
            return False
        with TemporaryDirectory() as scratch:
            theirs = self._store.fetch(f"{target}/{MANIFEST}", Path(scratch))
            return theirs.read_bytes() == (folder / MANIFEST).read_bytes()
