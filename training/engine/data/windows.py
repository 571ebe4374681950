"""Token windows in flat files that all processes of a machine map into memory."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from training.engine.data.records import IGNORED, Tokens
from training.engine.task import Batch

Integers = NDArray[np.integer]
Window = tuple[Integers, Integers]
"""The ids, and the targets of all but the last."""


def padded_batch(windows: Sequence[Window]) -> Batch:
    """`targets[i]` is the token after `input_ids[i]`.

    Padding is on the right, where causal attention cannot see it, so no mask is needed.
    """
    ids = np.zeros((len(windows), max(len(own) for own, _ in windows)), np.int64)
    targets = np.full_like(ids, IGNORED)
    for row, (own_ids, own_targets) in enumerate(windows):
        ids[row, : len(own_ids)], targets[row, : len(own_targets)] = own_ids, own_targets
    return Batch(
        {"input_ids": torch.from_numpy(ids), "targets": torch.from_numpy(targets)},
        targets=int((targets != IGNORED).sum()),
        tokens=sum(len(own) for own, _ in windows),
    )


def write_windows(folder: Path, windows: Iterable[Tokens]) -> None:
    """Windows with nothing to predict are dropped."""
    folder.mkdir()
    digest = hashlib.sha256()
    count = tokens = longest = largest_id = 0
    with ExitStack() as stack:
        ids, labels, ends = (
            stack.enter_context(open(folder / name, "wb")) for name in ["ids", "labels", "ends"]
        )
        for window in windows:
            if (window.labels[1:] == IGNORED).all():
                continue
            # Labels are stored as their difference from the ids. That is nearly always zero, and
            # seeking past zeros takes no room on disk.
            differences = (window.labels - window.ids).astype("<i4")
            if differences.any():
                labels.seek(4 * tokens)
                labels.write(differences.tobytes())
                digest.update(differences.tobytes())
            count, tokens = count + 1, tokens + len(window.ids)
            longest = max(longest, len(window.ids))
            largest_id = max(largest_id, int(window.ids.max()), int(window.labels.max()))
            for file, content in [
                (ids, window.ids.astype("<i4").tobytes()),
                (ends, tokens.to_bytes(8, "little")),
            ]:
                file.write(content)
                digest.update(content)
        labels.truncate(4 * tokens)
    summary = {"count": count, "longest": longest, "largest_id": largest_id, "digest": digest.hexdigest()}
    (folder / "summary.json").write_text(json.dumps(summary))


@dataclass(frozen=True)
class Windows:
    ids: Integers
    label_differences: Integers
    ends: Integers
    chosen: range
    longest: int
    largest_id: int
    digest: str

    @classmethod
    def open(cls, folder: Path) -> "Windows":
        """The files may be deleted afterwards; they last as long as they are mapped."""
        summary = json.loads((folder / "summary.json").read_text())
        count = summary.pop("count")
        ids, differences, ends = (
            np.memmap(folder / name, dtype, "r") if count else np.empty(0, dtype)
            for name, dtype in [("ids", "<i4"), ("labels", "<i4"), ("ends", "<i8")]
        )
        return cls(ids, differences, ends, range(count), **summary)

    def __len__(self) -> int:
        return len(self.chosen)

    def __getitem__(self, part: slice) -> "Windows":
        return replace(self, chosen=self.chosen[part])

    @property
    def fingerprint(self) -> str:
        return f"{self.digest}:{self.chosen.start}-{self.chosen.stop}"

    @property
    def tokens(self) -> int:
        return self._start(self.chosen.stop) - self._start(self.chosen.start)

    def window(self, index: int) -> Window:
        start, end = self._start(self.chosen[index]), self._start(self.chosen[index] + 1)
        targets = self.ids[start + 1 : end] + self.label_differences[start + 1 : end]
        return np.array(self.ids[start:end]), targets

    def batch(self, indices: Sequence[int]) -> Batch:
        return padded_batch([self.window(index) for index in indices])

    def _start(self, window: int) -> int:
        return int(self.ends[window - 1]) if window else 0
