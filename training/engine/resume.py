"""Decides which checkpoint a run continues from, and whether it may."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from training.catalog.locations import split_location
from training.catalog.params import RecipeParams
from training.engine import fetching
from training.engine.checkpoints import (
    Checkpoint,
    NotWhole,
    checkpoint_folders,
    read_checkpoint,
    unfinished_drafts,
)
from training.engine.console import UserError, say
from training.engine.world import World


def open_results(
    params: RecipeParams, results: Path, world: World, identity: Sequence[str]
) -> Checkpoint | None:
    """Make the results folder ready, and return the checkpoint to continue from, if there is one."""
    checkpoint = find_checkpoint(params, params.resume_from, results, world)
    with world.together():
        if checkpoint and params.max_steps:
            check_params(checkpoint, params, identity)
    return checkpoint


def find_checkpoint(
    params: RecipeParams, resume_from: str | None, results: Path, world: World
) -> Checkpoint | None:
    def choose() -> str | None:
        _make_writable(results)
        checkpoint = _find(params, resume_from, results)
        return str(checkpoint.folder) if checkpoint else None

    folder = world.on_leader(choose)
    with world.together():
        try:
            return read_checkpoint(Path(folder)) if folder else None
        except NotWhole as why:
            raise UserError(f"Every machine must see {folder}, but for rank {world.rank} {why}.") from None


def checkpoint_to_resume(
    params: RecipeParams, results: Path, world: World, patience: float
) -> Checkpoint | None:
    """Like `find_checkpoint`, where `resume_from` may also be in a save folder."""
    trains, given = params.max_steps != 0, params.resume_from
    if not given or not (split_location(given)[0] or Path(given, "checkpoints").expanduser().is_dir()):
        return find_checkpoint(params, given, results, world)
    if trains and (own := find_checkpoint(params, None, results, world)):
        return own
    # Into the results, which every machine sees. It is removed when the run ends.
    folder = world.on_leader(lambda: str(fetching.fetch_checkpoint(given, fetched_folder(results), patience)))
    return find_checkpoint(params, folder, results, world)


def fetched_folder(results: Path) -> Path:
    return results / ".fetched"


def check_same_data(checkpoint: Checkpoint, fingerprint: str, advice: str) -> None:
    if checkpoint.progress.data_fingerprint != fingerprint:
        raise UserError(
            f"{checkpoint.folder} was trained on other data, or on the same data cut differently, "
            f"so it cannot be resumed. {advice}"
        )


def new_run_advice(params: RecipeParams) -> str:
    return (
        f"For a new run from these weights, give the checkpoint as {params.weights_parameter} "
        "and use an empty results folder."
    )


def _make_writable(results: Path) -> None:
    try:
        results.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=results).close()
    except OSError as error:
        raise UserError(f"Cannot write the results to {results}: {error.strerror}.") from None


def _find(params: RecipeParams, resume_from: str | None, results: Path) -> Checkpoint | None:
    given = Path(resume_from).expanduser().absolute() if resume_from else None
    if params.max_steps == 0:
        return _given(given, params) if given else None
    for draft in unfinished_drafts(results):
        say(f"Removing {draft.name}: an earlier attempt stopped before it was done with it.")
        shutil.rmtree(draft, ignore_errors=True)
    own = list(checkpoint_folders(results).values())
    if announced := os.environ.get("RUNYARD_RESUME_FROM"):
        own.insert(0, Path(announced).absolute())
    elif given and given.parent.resolve() == results.resolve():
        # Naming one of the run's own checkpoints means going back to it.
        return _given(given, params)
    # A retry has the same parameters, so its own progress has to win over `resume_from`.
    if checkpoint := _first_whole(dict.fromkeys(own)):
        return checkpoint
    if own and not given:
        say("No checkpoint is whole, so training starts from the beginning.")
    return _given(given, params) if given else None


def _given(folder: Path, params: RecipeParams) -> Checkpoint:
    if not folder.is_dir():
        raise UserError(f"resume_from: there is no folder {folder}.")
    if checkpoint := _first_whole(checkpoint_folders(folder).values()):
        return checkpoint
    try:
        return read_checkpoint(folder)
    except NotWhole as why:
        raise UserError(
            f"resume_from: {folder} is not a whole checkpoint: {why}. "
            f"To start from weights alone, use {params.weights_parameter}."
        ) from None


def _first_whole(folders: Iterable[Path]) -> Checkpoint | None:
    for folder in folders:
        try:
            return read_checkpoint(folder)
        except NotWhole as why:
            say(f"Skipping {folder}, which is not whole: {why}.")
    return None


def check_params(checkpoint: Checkpoint, params: RecipeParams, identity: Sequence[str]) -> None:
    """`identity` names the parameters that must be the same as when the checkpoint was written."""
    before, now = checkpoint.progress.params, params.model_dump()
    changed = [name for name in now if name in before and before[name] != now[name] and name != "resume_from"]
    for name in changed:
        if name in identity:
            raise UserError(
                f"{checkpoint.folder} is from a run with {name} {before[name]}, not {now[name]}. "
                f"Use the same {name} to resume it, or an empty results folder to start anew."
            )
    if checkpoint.progress.step > params.max_steps:
        advice = new_run_advice(params)
        raise UserError(f"{checkpoint.folder} is already past max_steps ({params.max_steps}). {advice}")
    say(f"Resuming from {checkpoint.folder} at step {checkpoint.progress.step}.")
    if changed:
        say("Changed since then: " + ", ".join(f"{name} {before[name]} to {now[name]}" for name in changed))
