"""The checkpoint format: a folder that `from_pretrained` loads, plus what training needs to go on."""

import json
import re
import shutil
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from training.engine import sharding
from training.engine.console import UserError
from training.engine.folders import files_in, published, set_aside, sync, writing
from training.engine.task import Archive, Task
from training.engine.world import World

FORMAT = 1
MANIFEST = "checkpoint.json"
OPTIMIZER = "optimizer.safetensors"
# Either that file, or one for each process of a sharded run, with its rows of every moment.
OPTIMIZER_FILES = "optimizer*.safetensors"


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
    data_state: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    progress: Progress
    files: tuple[str, ...]
    """Its own. In a bucket, others may be left from an upload that broke off."""

    def moments(self, rows_of: Callable[[str], range]) -> dict[str, Tensor]:
        """The given rows for each weight, however many processes wrote them."""
        with ExitStack() as stack:
            paths = [self.folder / name for name in sorted(self.files) if Path(name).match(OPTIMIZER_FILES)]
            files = [stack.enter_context(safe_open(path, "pt")) for path in paths]
            labels = files[0].keys()
            return {label: _joined(files, label, rows_of) for label in labels}


def _joined(files: list[Any], label: str, rows_of: Callable[[str], range]) -> Tensor:
    """A copy, because a loaded tensor may keep its checkpoint's file open after it is deleted."""
    if not files[0].get_slice(label).get_shape():
        return files[0].get_tensor(label).clone()
    wanted, parts, first = rows_of(label.rpartition("/")[0]), [], 0
    for file in files:
        part = file.get_tensor(label)  # mapped, so only what is copied is read
        parts.append(part[max(0, wanted.start - first) : max(0, wanted.stop - first)])
        first += len(part)
    return torch.cat(parts)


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
        return Checkpoint(folder, Progress(**manifest["progress"]), tuple(manifest["files"]))
    except (FileNotFoundError, NotADirectoryError) as error:
        raise NotWhole(f"{Path(error.filename).name} is missing") from None
    except (ValueError, KeyError, TypeError):
        raise NotWhole(f"{MANIFEST} is damaged") from None


def run_file(results: Path) -> Path:
    """Has the id of the run, which all its attempts share."""
    if not (path := results / ".run.json").exists():
        (draft := results / ".run.json.partial").write_text(json.dumps({"id": uuid.uuid4().hex}))
        sync(draft)
        draft.rename(path)
    return path


def run_id(results: Path) -> str:
    return str(json.loads(run_file(results).read_bytes())["id"])


def checkpoint_folders(parent: Path) -> dict[int, Path]:
    """The folders named like checkpoints, whole or not, by step and newest first."""
    named = (path for path in parent.glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", path.name))
    return dict(sorted(((int(path.name.split("-")[1]), path) for path in named), reverse=True))


def write_checkpoint(
    results: Path, task: Task, moments: dict[str, Tensor], progress: Progress, world: World
) -> Path:
    """Every process calls this."""
    folder = results / f"checkpoint-{progress.step}"
    shards = results / f".{folder.name}.shards.partial"
    weights = _gathered(task, world)

    def publish() -> None:
        with published(folder) as draft:
            _save_pretrained(task, draft, weights)
            if weights is None:
                save_file(moments, draft / OPTIMIZER)
            for rank in range(world.size if weights else 0):
                (shards / _shard_name(rank)).rename(draft / _shard_name(rank))
            files = {str(path.relative_to(draft)): path.stat().st_size for path in files_in(draft)}
            # Without an empty data_state, which nodes that are not upgraded yet would take for damage.
            noted = {key: value for key, value in asdict(progress).items() if value or key != "data_state"}
            manifest = {"format": FORMAT, "progress": noted, "files": files}
            if task.archive:  # which must tell apart two runs with the same parameters
                manifest["run"] = run_id(results)
            (draft / MANIFEST).write_text(json.dumps(manifest, indent=1))
        shutil.rmtree(shards, ignore_errors=True)

    if weights is not None:
        with world.together(), writing(folder):
            shards.mkdir(exist_ok=True)
            save_file(moments, shards / _shard_name(world.rank))
    world.on_leader(publish)
    return folder


def write_model(results: Path, task: Task, world: World) -> Path:
    """Every process calls this."""
    weights = _gathered(task, world)

    def publish() -> None:
        with published(results / "model") as draft:
            _save_pretrained(task, draft, weights)

    world.on_leader(publish)
    return results / "model"


def whole_checkpoints(results: Path) -> list[Checkpoint]:
    """Newest first."""
    whole = []
    for folder in checkpoint_folders(results).values():
        try:
            whole.append(read_checkpoint(folder))
        except (NotWhole, UserError):
            continue
    return whole


def prune_checkpoints(results: Path, newest: int, keep: int, archive: Archive | None) -> None:
    """Keep `keep` whole checkpoints up to step `newest`. A damaged one never takes a good one's place."""
    whole = [each.folder for each in whole_checkpoints(results) if each.progress.step <= newest]
    for folder in whole[keep:] if keep else []:
        if not (archive and archive.still_needs(folder)):
            shutil.rmtree(set_aside(folder), ignore_errors=True)


def remove_checkpoints(results: Path) -> None:
    for folder in checkpoint_folders(results).values():
        shutil.rmtree(set_aside(folder), ignore_errors=True)


def unfinished_drafts(results: Path) -> list[Path]:
    """What a killed attempt was writing or deleting."""
    patterns = [".checkpoint-*.partial", ".checkpoint-*.old", ".model.partial", ".model.old"]
    return [path for pattern in patterns for path in sorted(results.glob(pattern))]


def _shard_name(rank: int) -> str:
    return f"optimizer-{rank:05}.safetensors"


def _gathered(task: Task, world: World) -> dict[str, Tensor] | None:
    return sharding.whole_weights(task.model, world) if sharding.is_sharded(task.objective) else None


def _save_pretrained(task: Task, folder: Path, weights: dict[str, Tensor] | None) -> None:
    task.model.save_pretrained(folder, state_dict=weights and dict(weights))
    if task.tokenizer is not None:
        task.tokenizer.save_pretrained(folder)
