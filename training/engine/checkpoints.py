"""The checkpoint format: a folder that `from_pretrained` loads, plus what training needs to go on."""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from training.engine.console import UserError, brief
from training.engine.task import Task

FORMAT = 1
MANIFEST = "checkpoint.json"
OPTIMIZER = "optimizer.safetensors"


class NotWhole(Exception):
    """Says why a folder cannot be resumed from."""


@dataclass(frozen=True)
class Progress:
    step: int
    samples_seen: int
    data_fingerprint: str
    params: dict[str, Any]
    scaler: dict[str, Any]
    tokens_seen: int = 0


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    progress: Progress

    def moments(self) -> dict[str, Tensor]:
        return load_file(self.folder / OPTIMIZER)


def read_checkpoint(folder: Path) -> Checkpoint:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        if manifest["format"] != FORMAT:
            raise UserError(
                f"{folder} has checkpoint format {manifest['format']}, and this version of Runyard "
                f"reads format {FORMAT}. Upgrade it to resume."
            )
        for name, size in manifest["files"].items():
            if (found := (folder / name).stat().st_size) != size:
                raise NotWhole(f"{name} has {found:,} of its {size:,} bytes")
        return Checkpoint(folder, Progress(**manifest["progress"]))
    except (FileNotFoundError, NotADirectoryError) as error:
        raise NotWhole(f"{Path(error.filename).name} is missing") from None
    except (ValueError, KeyError, TypeError):
        raise NotWhole(f"{MANIFEST} is damaged") from None


def checkpoint_folders(parent: Path) -> dict[int, Path]:
    """The folders named like checkpoints, whole or not, by step and newest first."""
    named = (path for path in parent.glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", path.name))
    return dict(sorted(((int(path.name.split("-")[1]), path) for path in named), reverse=True))


def write_checkpoint(results: Path, task: Task, moments: dict[str, Tensor], progress: Progress) -> Path:
    folder = results / f"checkpoint-{progress.step}"
    with _published(folder) as draft:
        _save_pretrained(task, draft)
        save_file(moments, draft / OPTIMIZER)
        files = {str(path.relative_to(draft)): path.stat().st_size for path in _files(draft)}
        manifest = {"format": FORMAT, "progress": asdict(progress), "files": files}
        (draft / MANIFEST).write_text(json.dumps(manifest, indent=1))
    return folder


def write_model(results: Path, task: Task) -> Path:
    with _published(results / "model") as draft:
        _save_pretrained(task, draft)
    return results / "model"


def prune_checkpoints(results: Path, newest: int, keep: int) -> None:
    """Keep `keep` whole checkpoints up to step `newest`. A damaged one never takes a good one's place."""
    whole = []
    for step, folder in checkpoint_folders(results).items():
        try:
            if step <= newest:
                whole.append(read_checkpoint(folder).folder)
        except (NotWhole, UserError):
            continue
    for folder in whole[keep:] if keep else []:
        shutil.rmtree(_set_aside(folder), ignore_errors=True)


def unfinished_drafts(results: Path) -> list[Path]:
    """What a killed attempt was writing or deleting."""
    patterns = [".checkpoint-*.partial", ".checkpoint-*.old", ".model.partial", ".model.old"]
    return [path for pattern in patterns for path in sorted(results.glob(pattern))]


def _save_pretrained(task: Task, folder: Path) -> None:
    task.model.save_pretrained(folder)
    if task.tokenizer is not None:
        task.tokenizer.save_pretrained(folder)


@contextmanager
def _published(folder: Path) -> Iterator[Path]:
    """Yield a hidden folder that takes the name of `folder` once all of it is on disk."""
    draft = folder.with_name(f".{folder.name}.partial")
    try:
        draft.mkdir(parents=True)
        yield draft
        for path in _files(draft):
            # safetensors writes files that only their owner can read, whatever the umask.
            path.chmod(draft.stat().st_mode & 0o666)
            _sync(path)
        _sync(draft)
        replaced = _set_aside(folder) if folder.exists() else None
        draft.rename(folder)
        _sync(folder.parent)
        if replaced:
            shutil.rmtree(replaced, ignore_errors=True)
    except (OSError, SafetensorError) as error:
        raise UserError(f"Cannot write {folder}: {brief(error)}") from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _set_aside(folder: Path) -> Path:
    """Deleting takes time, and nobody should find half a folder under its real name."""
    aside = folder.with_name(f".{folder.name}.old")
    shutil.rmtree(aside, ignore_errors=True)
    return folder.rename(aside)


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError:
        # Some network file systems cannot sync a folder.
        if not path.is_dir():
            raise
    finally:
        os.close(descriptor)
