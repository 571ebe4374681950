"""`finetune_hparams` as the steps that score one checkpoint."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from jobs.pipelines.glue.keys import Keys
from jobs.pipelines.glue.trainer import Settings, read_object_store, read_trainer
from runyard.errors import SpecError, suggest
from training.catalog.glue import FROM_MNLI, TASKS, task_key
from training.catalog.locations import SCHEMES, split_location


@dataclass(frozen=True)
class FineTune:
    name: str
    task: str
    settings: Settings
    after: str | None
    """The MNLI fine-tune that it starts from."""


@dataclass(frozen=True)
class GivenCheckpoint:
    name: str
    location: str
    env: dict[str, str]

    @property
    def step(self) -> int | None:
        found = re.findall(r"(?:(?<![A-Za-z])ba|checkpoint-|ckpt_)([0-9]{1,15})", self.name)
        return int(found[-1]) if found else None


def read_fine_tunes(keys: Keys, common: Settings, warnings: list[str]) -> list[FineTune]:
    read_trainer(keys, common)
    tasks = [_task(name, keys.at("tasks")) for name in keys.values("tasks")] or list(TASKS)
    if "mnli" not in tasks and (orphans := [TASKS[task].title for task in FROM_MNLI if task in tasks]):
        warnings.append(f"Without MNLI, {', '.join(orphans)} will start from the checkpoint itself.")
    overrides, seeds = keys.section("task_overrides"), keys.section("seed_overrides")
    override_keys, seed_keys = (
        {_task(name, each.at(name)): name for name in each} for each in (overrides, seeds)
    )
    fine_tunes: list[FineTune] = []
    for task in filter(tasks.__contains__, TASKS):
        settings = common.copy()
        if task in override_keys:
            read_trainer(overrides.section(override_keys[task]), settings)
        after = fine_tunes[0].name if task in FROM_MNLI and "mnli" in tasks else None
        fine_tunes += _for_each_seed(FineTune(task, task, settings, after), seeds, seed_keys.get(task))
    return fine_tunes


def read_checkpoints(keys: Keys) -> list[GivenCheckpoint]:
    if not (names := list(dict.fromkeys(map(str, keys.values("finetune_ckpts"))))):
        raise SpecError({keys.at("finetune_ckpts"): "List the checkpoints to fine-tune."})
    reaching = Settings()
    store = read_object_store(keys, "load_object_store", reaching) if "load_object_store" in keys else None
    checkpoints = []
    for name in names:
        if (scheme := split_location(name)[0]) not in ("", "http", "https", *SCHEMES):
            raise SpecError({keys.at("finetune_ckpts"): f"{scheme}:// is neither a store nor https."})
        location = f"{store}/{name.lstrip('/')}" if store and not scheme else name
        # A query may be a signature, and is too long for a table.
        checkpoints.append(GivenCheckpoint(name.partition("?")[0][-190:], location, reaching.env))
    if len({each.name for each in checkpoints}) < len(checkpoints):
        raise SpecError(
            {keys.at("finetune_ckpts"): "Two of them differ only after the ?, so they have one name."}
        )
    return checkpoints


def _task(name: object, blamed: str) -> str:
    if (task := task_key(name)) not in TASKS:
        raise SpecError({blamed: f'GLUE has no task "{name}". {suggest(task, TASKS)}'})
    return task


def _for_each_seed(fine_tune: FineTune, seeds: Keys, key: str | None) -> Iterator[FineTune]:
    if not key or not (chosen := seeds.values(key)):
        yield fine_tune
        return
    if not all(type(seed) is int and seed >= 0 for seed in chosen) or len(set(chosen)) < len(chosen):
        raise SpecError({seeds.at(key): "Give different whole numbers, as in [19, 20]."})
    for seed in chosen:
        settings = fine_tune.settings.copy()
        settings.put("seed", seed, seeds.at(key))
        name = f"{fine_tune.task}-seed{seed}" if chosen[1:] else fine_tune.task
        yield FineTune(name, fine_tune.task, settings, fine_tune.after)
