"""Folders that appear and vanish whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from safetensors import SafetensorError

from training.engine.console import UserError, brief


@contextmanager
def writing(folder: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, SafetensorError) as error:
        raise UserError(f"Cannot write {folder}: {brief(error)}") from None


@contextmanager
def published(folder: Path) -> Iterator[Path]:
    """Yield a hidden folder that takes the name of `folder` once all of it is on disk."""
    draft = folder.with_name(f".{folder.name}.partial")
    shutil.rmtree(draft, ignore_errors=True)
    try:
        with writing(folder):
            draft.mkdir(parents=True)
            yield draft
            for path in files_in(draft):
                # safetensors writes files that only their owner can read, whatever the umask.
                path.chmod(draft.stat().st_mode & 0o666)
                sync(path)
            sync(draft)
            replaced = set_aside(folder) if folder.exists() else None
            draft.rename(folder)
            sync(folder.parent)
        if replaced:
            shutil.rmtree(replaced, ignore_errors=True)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def set_aside(folder: Path) -> Path:
    """Deleting takes time, and nobody should find half a folder under its real name."""
    aside = folder.with_name(f".{folder.name}.old")
    shutil.rmtree(aside, ignore_errors=True)
    return folder.rename(aside)


def files_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError:
        # Some network file systems cannot sync a folder.
        if not path.is_dir():
            raise
    finally:
        os.close(descriptor)
