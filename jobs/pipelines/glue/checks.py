"""What would otherwise show only when a GLUE file's jobs run, which may be days after its launch."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from jobs.pipelines.glue.fine_tuning import GivenCheckpoint
from jobs.pipelines.plan import Plan
from jobs.secrets import buckets
from jobs.storage.models import DatasetVersion
from runyard.errors import RunyardError, SpecError
from runyard.spec.fields import is_within
from training.catalog.glue import TASKS, task_key
from training.catalog.locations import split_location

_HUB_NAME = re.compile(r"(?!.*\.(pt|pth|bin|safetensors)$)(\w[\w.-]*/)?\w[\w.-]*")
_ONE_TASKS_FILE = "train.tsv"
_ADVICE = (
    "A job sees only its mounts. Push it with `runyard dataset push NAME PATH`, "
    "add `datasets: [{name: NAME}]`, and write /input/NAME"
)


def check_reachable(plan: Plan, checkpoints: list[GivenCheckpoint]) -> None:
    last = plan.resolutions[plan.steps[-1].name]
    if last.spec["recipe"] != "glue" or "image" in last.spec or "code" in last.spec:
        return
    mounts = [each["mount"] for key in ("datasets", "workspaces", "inputs") for each in last.resolved[key]]
    places = [("finetune_hparams.finetune_ckpts", each.location) for each in checkpoints]
    places = [(key, place) for key, place in places if not split_location(place)[0]]
    for key, place in [*places, ("glue_data", last.resolved["params"]["train_data"])]:
        if not _HUB_NAME.fullmatch(place) and not any(is_within(place, mount) for mount in mounts):
            raise SpecError({key: f"{place} lies in no mount. {_ADVICE}."})


def warnings_of(plan: Plan) -> list[str]:
    """Raises SpecError where the data can serve only one of several tasks."""
    resolutions = list(plan.resolutions.values())
    unconnected = buckets.unconnected(resolutions[0].team, [each.spec for each in resolutions])
    return [*_about_task_folders(plan), *unconnected, *_about_shared_endpoints(plan), *_about_wandb(plan)]


def _about_task_folders(plan: Plan) -> list[str]:
    fine_tunes = [each.resolved for each in plan.resolutions.values() if each.spec["recipe"] == "glue"]
    data = fine_tunes[0]["params"]["train_data"] if fine_tunes else ""
    if not data or (folders := _folders_in(data, fine_tunes[0])) is None:
        return []
    tasks = dict.fromkeys(each["params"]["task"] for each in fine_tunes)
    if _ONE_TASKS_FILE not in folders:
        missing = [TASKS[task].title for task in tasks if task not in folders]
        return [f"glue_data: {data} has no folder {title}, so that task will fail." for title in missing]
    if len(tasks) > 1:
        raise SpecError({"glue_data": f"{data} is one task's folder. Give the one above, or set tasks."})
    return []


def _about_shared_endpoints(plan: Plan) -> Iterator[str]:
    for step in plan.steps:
        urls = buckets.named_in(step.job)
        if (endpoint := step.job.get("env", {}).get("AWS_ENDPOINT_URL")) and len(urls) > 1:
            yield (
                f"{' and '.join(sorted(urls))} will all be looked for at {endpoint}. "
                "For two stores, leave out endpoint_url and save a connection for each."
            )


def _about_wandb(plan: Plan) -> list[str]:
    variables = ({*step.job.get("env", ()), *step.job.get("secrets", ())} for step in plan.steps)
    if any("WANDB_PROJECT" in names and not names & {"WANDB_API_KEY", "WANDB_MODE"} for names in variables):
        return ["Nothing will be logged to W&B without a key. Add secrets: {WANDB_API_KEY: NAME}."]
    return []


def _folders_in(path: str, resolved: dict[str, Any]) -> set[str] | None:
    """Two levels deep. None unless the path is in a dataset, whose files cannot change."""
    for pinned in resolved["datasets"]:
        if is_within(path, pinned["mount"]):
            volume, found = DatasetVersion.objects.get(pk=pinned["id"]).volume, set()
            with suppress(OSError, RunyardError):
                for entry in volume.entries(path.removeprefix(pinned["mount"]).strip("/")):
                    if entry.name == _ONE_TASKS_FILE:
                        return {_ONE_TASKS_FILE}
                    inner = volume.entries(entry.path) if entry.kind == "folder" else []
                    found |= {task_key(each.name) for each in (entry, *inner) if each.kind == "folder"}
            return found
    return None
