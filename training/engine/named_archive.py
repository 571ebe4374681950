"""Checkpoints in a store, each in a folder whose name follows a pattern, as Composer names them."""

import json
import os
from contextlib import suppress
from math import inf
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from runyard import track
from training.catalog.masked_lm import NAME_FIELDS, SENT, MaskedLMParams
from training.engine.checkpoints import MANIFEST, Checkpoint, read_checkpoint, run_id, whole_checkpoints
from training.engine.console import UserError, say
from training.engine.sending import Sender, Taken, default_run_name
from training.engine.stores import open_store
from training.engine.stores.base import Store

# Nothing loads a folder that lacks these, so they are sent last.
_LAST_FILES = (MANIFEST, "config.json")


class NamedArchive(Sender):
    def __init__(self, params: MaskedLMParams, results: Path, resumed: Checkpoint | None) -> None:
        """Refuses a folder that cannot be written, or where this run would replace another's checkpoints."""
        self._pattern = params.save_name
        self._run_name = params.run_name or default_run_name(results)
        self._overwrites = params.save_overwrite
        self._results, self._id = results, run_id(results)
        self._start = start = resumed.progress.step if resumed else 0
        store = open_store(str(params.save_folder), "save_folder")
        self._probe(store)
        unsent = [each.folder for each in reversed(whole_checkpoints(results)) if each.progress.step <= start]
        if resumed and not unsent and _lies_outside(resumed.folder, [results, Path(store.location)]):
            unsent = [resumed.folder]  # the job that wrote it may have failed for want of the store
        say(f"Checkpoints go to {store.url(self._pattern.replace('{run_name}', self._run_name))}")
        super().__init__(store, unsent)

    def _probe(self, store: Store) -> None:
        """Looks only under the part of the name that is fixed, since a bucket may hold much else."""
        one, other = (self._name(**dict.fromkeys(NAME_FIELDS[1:], number)) for number in (1, 2))
        if Path(store.url(one)).resolve() == self._results.resolve() / "checkpoint-1":
            raise UserError("save_folder: that is where the results have their own checkpoints.")
        stem = os.path.commonprefix([one, other])  # noqa: RUF071  (part of a name is meant)
        parent, _, beginning = stem.rpartition("/")
        inner = open_store(store.url(parent), "save_folder")
        for name in [] if self._overwrites else inner.sizes():
            if name.startswith(beginning) and name.endswith(f"/{MANIFEST}"):
                self._refuse_if_another_runs(_manifest(inner, name), inner.url(name.rpartition("/")[0]))
        with TemporaryDirectory() as scratch:
            (probe := Path(scratch, "probe")).touch()
            inner.put(probe, ".writable")
        with suppress(UserError):  # a key may be allowed to write and not to delete
            inner.delete(".writable")

    def _refuse_if_another_runs(self, manifest: dict[str, Any], url: str) -> None:
        """Those up to the step that it resumed from are taken for its own past."""
        if manifest.get("run") != self._id and manifest.get("progress", {}).get("step", inf) > self._start:
            raise Taken(
                f"save_folder: {url} is another run's checkpoint. "
                "Choose another run_name, or set save_overwrite."
            )

    def _name(self, **numbers: int) -> str:
        return self._pattern.format(run_name=self._run_name, **numbers)

    def _send(self, folder: Path, sent: set[str]) -> None:
        checkpoint = read_checkpoint(folder)
        progress = checkpoint.progress
        counts = {"batch": progress.step, "sample": progress.samples_seen, "token": progress.tokens_seen}
        target = self._name(**counts, epoch=progress.data_state.get("epoch", 0), rank=0)
        there = open_store(self._store.url(target), "save_folder").sizes()
        theirs = _manifest(self._store, f"{target}/{MANIFEST}") if there.keys() >= set(_LAST_FILES) else None
        if theirs is not None and not self._overwrites:
            self._refuse_if_another_runs(theirs, self._store.url(target))
        if progress.step > self._start or theirs != json.loads((folder / MANIFEST).read_bytes()):
            for name in _LAST_FILES:  # half replaced, it must not look whole
                if name in there:
                    self._store.delete(f"{target}/{name}")
            names = [name for name in checkpoint.files if name not in _LAST_FILES]
            self._store.put_folder(folder, [*names, *_LAST_FILES], target, sent)
        track.text(SENT, self._store.url(target), progress.step)


def _manifest(store: Store, name: str) -> dict[str, Any]:
    """Empty if it is none of ours."""
    with TemporaryDirectory() as scratch, suppress(ValueError):
        found = json.loads(store.fetch(name, Path(scratch)).read_bytes())
        return found if isinstance(found, dict) else {}
    return {}


def _lies_outside(folder: Path, places: list[Path]) -> bool:
    return not any(folder.resolve().is_relative_to(place.resolve()) for place in places)
