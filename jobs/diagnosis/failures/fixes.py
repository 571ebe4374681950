"""A change of the spec that would likely mend a failure. Nothing is launched: the form shows it first."""

import difflib
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from jobs.compute.actions import usable_instance_types
from jobs.compute.models import InstanceType
from jobs.runs.models import Job
from jobs.secrets.models import Secret
from jobs.storage.models import Dataset
from runyard.spec.fields import duration_seconds

_BATCH = r"--(?:per[-_](?:device|gpu)[-_])?(?:train[-_]|micro[-_])?batch[-_]size"
_ACCUMULATION = r"--gradient[-_]accumulation[-_]steps"
_WORKERS = r"--(?:dataloader[-_])?(?:num[-_])?workers"
# Only names that are known: anyone can publish a package under a module's name.
_NAMESAKES = (
    "accelerate bitsandbytes datasets deepspeed diffusers einops evaluate lightning matplotlib mlflow nltk "
    "numpy omegaconf pandas peft scipy sentencepiece tiktoken timm torchmetrics tqdm transformers trl wandb"
)
_PACKAGES = {"cv2": "opencv-python-headless", "PIL": "pillow", "sklearn": "scikit-learn", "yaml": "pyyaml"}
_PACKAGES |= {name: name for name in _NAMESAKES.split()}


@dataclass(frozen=True)
class Fix:
    label: str
    changes: dict[str, Any]  # keys of the spec; None removes one


def of(job: Job, cause: str, name: str, printed: str) -> Fix | None:
    """`name` is that of what was missing or wrong, and `printed` the end of the rank's output."""
    match cause:
        case "gpu_out_of_memory":
            return _halve_batch(job) or _larger(job, lambda each: each.gpu_memory_bytes)
        case "host_out_of_memory":
            return _larger(job, lambda each: each.memory_bytes)
        case "shared_memory":
            changes = _with_number(job.spec, _WORKERS, lambda _: 0)
            return (
                Fix("Load with no workers", changes)
                if changes
                else _larger(job, lambda each: each.memory_bytes)
            )
        case "missing_module":
            return _install(job, _PACKAGES.get(name.partition(".")[0]))
        case "missing_file":
            return _mount(job, name)
        case "wrong_argument":
            return _mend_flag(job, name, printed)
        case "gated_model":
            return _give_token(job)
        case "time_limit" if limit := job.spec.get("max_runtime"):
            return Fix("Double the time limit", {"max_runtime": 2 * duration_seconds(limit)})
        case "lost_node" | "preempted" if not job.is_preemptible:
            return Fix("Make it resumable", {"preempt": "resumable"})
        case "gpu_fault" | "stuck" if not job.spec.get("retries"):
            return Fix("Allow two retries", {"retries": 2})
        case "diverged" if (watch := job.spec.get("watch") or {}).get("diverged") != "rollback":
            return Fix("Roll back by itself", {"watch": watch | {"diverged": "rollback"}})
    return None


def _with_number(spec: dict[str, Any], flag: str, change: Callable[[int], int]) -> dict[str, Any]:
    """The arguments or the command with that flag's number changed. Empty if nothing changes."""
    key = "args" if spec.get("args") else "command"
    text = "\0".join(spec["args"]) if key == "args" else spec.get("command") or ""
    pattern = rf"(?<![\w-])({flag}[=\0 ]+)(\d{{1,9}})(?![\w.])"
    changed = re.sub(pattern, lambda found: f"{found[1]}{change(int(found[2]))}", text)
    return {} if changed == text else {key: changed.split("\0") if key == "args" else changed}


def _halve_batch(job: Job) -> Fix | None:
    params = job.spec.get("params", {})
    if (size := params.get("micro_batch_size") or 0) > 1:
        return Fix("Halve the micro-batch", {"params": params | {"micro_batch_size": size // 2}})
    if not (changes := _with_number(job.spec, _BATCH, lambda size: max(1, size // 2))):
        return None
    accumulating = _with_number(job.spec | changes, _ACCUMULATION, lambda steps: steps * 2)
    return Fix(
        f"Halve the batch size{' and accumulate twice as long' if accumulating else ''}",
        accumulating or changes,
    )


def _larger(job: Job, size: Callable[[InstanceType], int]) -> Fix | None:
    own = job.instance
    fitting = [
        each
        for each in usable_instance_types(job.cluster)
        if size(each) > size(own) and each.gpus >= own.gpus and bool(each.gpus) == bool(own.gpus)
    ]
    # With more GPUs, a job would start more processes, and each would have no more than before.
    processes = (
        {"processes": job.resolved["processes"]} if job.spec.get("script") or job.spec.get("recipe") else {}
    )
    if best := min(fitting, key=lambda each: (each.gpus, size(each)), default=None):
        changes = {"cluster": job.cluster.name, "instance": best.name, "accelerator": None}
        return Fix(f"Take {best}", changes | (processes if best.gpus != own.gpus else {}))
    return None


def _install(job: Job, package: str | None) -> Fix | None:
    if package and (command := job.spec.get("command")) and "pip install" not in command:
        return Fix(f"Install {package} first", {"command": f"pip install {package}\n{command}"})
    return None


def _mount(job: Job, path: str) -> Fix | None:
    mounted = job.spec.get("datasets", [])
    taken = {
        each["mount"] for key in ("datasets", "workspaces", "inputs") for each in job.resolved.get(key, [])
    }
    parts = path.split("/") if path.startswith(("/input/", "/data/", "/datasets/")) else []
    mount = "/".join(parts[:3])
    if (
        not parts
        or taken & {"/".join(parts[:2]), mount}
        or not Dataset.objects.filter(team=job.team, name=parts[2])
    ):
        return None
    return Fix(f"Mount {parts[2]}", {"datasets": [*mounted, {"name": parts[2], "mount": mount}]})


def _mend_flag(job: Job, rejected: str, printed: str) -> Fix | None:
    """Only a near miss of a flag that the program has listed."""
    wrong = re.findall(r"--[\w-]+", rejected)[:1]
    listed = set(re.findall(r"--[\w-]+", printed)) - set(re.findall(r"--[\w-]+", rejected))
    if not wrong or not (meant := difflib.get_close_matches(wrong[0], sorted(listed), 1, 0.75)):
        return None
    flag, label = re.compile(rf"(?<![\w-]){wrong[0]}(?![\w-])"), f"Write {meant[0]}"
    if any(map(flag.match, args := job.spec.get("args", []))):
        return Fix(label, {"args": [flag.sub(meant[0], each) if flag.match(each) else each for each in args]})
    command = job.spec.get("command") or ""
    return Fix(label, {"command": flag.sub(meant[0], command)}) if flag.search(command) else None


def _give_token(job: Job) -> Fix | None:
    secrets = job.spec.get("secrets", {})
    if "HF_TOKEN" in secrets or "HF_TOKEN" in job.spec.get("env", {}):
        return None
    # The team's alone: everyone in it sees this, and the owner's own names are not theirs to know.
    known = Secret.objects.filter(team=job.team, name__iregex=r"(^|[-_.])hf($|[-_.])|hugging").first()
    return Fix("Add HF_TOKEN", {"secrets": secrets | {"HF_TOKEN": known.name if known else "hf-token"}})
