"""A folder or file on this machine. It is read where it lies."""

import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from training.engine.folders import published, sync
from training.engine.stores.base import Store


class LocalStore(Store):
    @property
    def _root(self) -> Path:
        return Path(self.location).expanduser()

    def sizes(self) -> dict[str, int]:
        with self._explained(""):
            if not self._root.is_dir():
                return {"": self._root.stat().st_size} if self._root.exists() else {}
            return dict(_walk(self._root, "", frozenset()))

    def get(self, name: str, target: Path) -> None:
        with self._explained(name):
            shutil.copyfile(self._root / name, target)

    def put(self, source: Path, name: str) -> None:
        target = self._root / name
        draft = target.with_name(f".{target.name}.partial")
        with self._explained(name):
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, draft)
            sync(draft)
            draft.rename(target)

    def delete(self, name: str) -> None:
        with self._explained(name):
            (self._root / name).unlink(missing_ok=True)

    def put_folder(self, source: Path, names: Sequence[str], folder: str, sent: set[str]) -> None:
        with published(self._root / folder) as draft:
            for name in names:
                (draft / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(source / name, draft / name)

    def fetch(self, name: str, folder: Path) -> Path:
        return self._root / name

    def fetch_folder(self, names: Sequence[str], folder: Path) -> Path:
        return self._root

    @contextmanager
    def _explained(self, name: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self.error(name, error.strerror or str(error)) from None


def _walk(folder: Path, prefix: str, above: frozenset[Path]) -> Iterator[tuple[str, int]]:
    above |= {folder.resolve()}
    for entry in os.scandir(folder):
        if entry.name == "lost+found" or entry.name.startswith("."):
            continue
        if not entry.is_dir():
            yield prefix + entry.name, entry.stat().st_size
        elif Path(entry).resolve() not in above:
            yield from _walk(Path(entry), f"{prefix}{entry.name}/", above)
