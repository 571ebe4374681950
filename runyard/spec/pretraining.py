"""A pretraining file, in the terms of MosaicML's pretraining API, as a job spec for the `pretrain` recipe."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel, Field, create_model

from runyard.errors import SpecError
from runyard.spec import fields
from runyard.spec.documents import Bare
from runyard.spec.validation import Location, Section, validate

RECIPE = "pretrain"
# Keys of a job spec that the file takes as they are.
SPEC_KEYS = (
    *("name", "team", "datasets", "workspaces", "inputs", "env", "secrets", "image", "code", "labels"),
    *("priority", "preempt", "retries", "max_runtime", "notify", "watch"),
)
_COMPUTE_KEYS = ("cluster", "instance", "replicas", "processes")
# Where the file has the parameters that are not under `parameters`.
_PLACES = {
    **{name: name for name in ("model", "train_data", "save_folder", "training_duration")},
    **{name: name for name in ("custom_weights_path", "resume_from")},
    "tokenizer": "tokenizer.name",
    "model_max_length": "tokenizer.model_max_length",
    "model_input_names": "tokenizer.model_input_names",
    "eval_data": "eval.data_path",
    "prompts": "eval.prompts",
}


class Compute(Section):
    cluster: fields.Name | None = None
    gpus: int | None = Field(default=None, ge=0, le=10**6)
    gpu_type: fields.Line | None = None
    instance: fields.Name | None = None
    replicas: fields.Count | None = None
    processes: fields.Count | None = None


class _Evaluation(Section):
    data_path: fields.Line | None = None
    prompts: list[fields.Text] | None = None
    model: list[fields.Text] | None = None  # what the guide's table calls the prompts


class _Tokenizer(Section):
    name: fields.Line
    model_max_length: fields.Param = None
    model_input_names: list[fields.Line] | fields.Line | None = None


class _Mlflow(Section):
    experiment_path: fields.Line | None = None
    tracking_uri: fields.Line | None = None


class _Wandb(Section):
    project: fields.Line | None = None
    entity: fields.Line | None = None
    name: fields.Line | None = None


class _Trackers(Section):
    mlflow: _Mlflow | None = None
    wandb: _Wandb | None = None


class _OwnKeys(Section):
    model: fields.Line
    train_data: Any = None
    train_data_path: Any = None
    save_folder: fields.Line
    compute: Compute = Compute()
    eval: _Evaluation = _Evaluation()
    training_duration: fields.Line | None = None
    experiment_tracker: _Trackers = _Trackers()
    tokenizer: _Tokenizer | None = None
    custom_weights_path: fields.Line | None = None
    resume_from: fields.Line | None = None
    parameters: dict[fields.Variable, fields.Param] = {}


_PASSED_ON: dict[str, Any] = dict.fromkeys(SPEC_KEYS, (Any, None))
_File = create_model("_File", __base__=_OwnKeys, **_PASSED_ON)
_SECTIONS: dict[str, type[BaseModel]] = {
    "compute": Compute,
    "eval": _Evaluation,
    "tokenizer": _Tokenizer,
    "experiment_tracker": _Trackers,
    "mlflow": _Mlflow,
    "wandb": _Wandb,
}


@dataclass(frozen=True)
class Translation:
    spec: dict[str, Any]
    """Without what `compute` decides, which takes a cluster to know."""
    compute: Compute
    trackers: list[str]
    keys: dict[str, str]
    """The file's key for each of the spec's that has another name there."""

    def blamed(self, error: SpecError) -> SpecError:
        """The same faults, under the keys that the user wrote."""
        return SpecError(
            {
                self.keys.get(key) or re.sub(r"^params\b", "parameters", key): texts
                for key, texts in error.errors.items()
            }
        )


def translate(document: Any) -> Translation:
    """Raises SpecError. The recipe's parameters are checked later, with the spec."""
    if isinstance(document, dict) and isinstance(document.get("tokenizer"), str):
        document = document | {"tokenizer": {"name": document["tokenizer"]}}
    file = validate(_File, document, keys_at=_keys_at)
    spec = {key: document[key] for key in SPEC_KEYS if document.get(key) is not None}
    given = _own_parameters(file)
    if twice := sorted(given.keys() & file.parameters.keys()):
        raise SpecError(
            {f"parameters.{name}": f"This is set by {given[name][0]}. Remove one." for name in twice}
        )
    if "name" in spec and "run_name" not in file.parameters:
        given["run_name"] = ("name", str(spec["name"]))
    model_name = file.model.rstrip("/").rpartition("/")[2]
    spec = {"name": f"pretrain-{model_name}"[:200], "recipe": RECIPE, "preempt": "resumable"} | spec
    spec["params"] = {name: value for name, (_, value) in given.items()} | file.parameters
    if (variables := _variables(file.experiment_tracker)) and isinstance(own := spec.get("env", {}), dict):
        spec["env"] = own | variables
    keys = {f"params.{name}": key for name, (key, _) in given.items()}
    keys |= {key: f"compute.{key}" for key in _COMPUTE_KEYS}
    return Translation(spec, file.compute, [name for name, given in file.experiment_tracker if given], keys)


def as_file(spec: Mapping[str, Any]) -> dict[str, Any]:
    """A file for a job of the recipe. Keys that no file takes stay in it, so that none is lost unseen."""
    params, file = dict(spec.get("params", {})), dict[str, Any]()
    if params.get("run_name") == spec["name"]:
        file["name"] = params.pop("run_name")
    for name, path in _PLACES.items():
        # The section is not valid without the tokenizer's name.
        if params.get(name) is None or (
            path.startswith("tokenizer.") and not spec["params"].get("tokenizer")
        ):
            continue
        value, (section, _, key) = params.pop(name), path.rpartition(".")
        if name in ("train_data", "prompts", "model_input_names"):
            value = _from_json(value)
        (file.setdefault(section, {}) if section else file)[key] = value
    file["compute"] = {key: spec[key] for key in _COMPUTE_KEYS if key in spec}
    file["parameters"] = params
    file |= {
        key: value for key, value in spec.items() if key not in (*_COMPUTE_KEYS, "name", "recipe", "params")
    }
    return {key: value for key, value in file.items() if value != {}}


def _from_json(text: str) -> Any:
    with suppress(ValueError):
        if text.startswith(("[", "{")):
            return json.loads(text)
    return [text]


def _keys_at(location: Location) -> Iterable[str]:
    return (_SECTIONS[str(location[-1])] if location else _File).model_fields


def _own_parameters(file: _OwnKeys) -> dict[str, tuple[str, Any]]:
    """Each with its key in the file."""
    if file.train_data is not None and file.train_data_path is not None:
        raise SpecError({"train_data_path": "This is another spelling of train_data. Keep one."})
    data_key = "train_data" if file.train_data_path is None else "train_data_path"
    if not (data := getattr(file, data_key)):
        raise SpecError({data_key: "Give a list of paths, or named sources with proportions."})
    if file.eval.prompts and file.eval.model:
        raise SpecError({"eval.model": "This is another spelling of prompts. Keep one."})
    found = {name: getattr(file, name) for name, place in _PLACES.items() if name == place}
    found["train_data"] = _sources(data, data_key)
    found |= {"eval_data": file.eval.data_path, "prompts": _as_json(file.eval.prompts or file.eval.model)}
    if tokenizer := file.tokenizer:
        names = tokenizer.model_input_names
        if isinstance(names, str):  # the guide's list with "--" for dashes is one text to YAML
            names = re.findall(r"\w+", names)
        found |= {"tokenizer": tokenizer.name, "model_max_length": tokenizer.model_max_length}
        found["model_input_names"] = _as_json(names)
    places = _PLACES | {"train_data": data_key}
    return {name: (places[name], value) for name, value in found.items() if value is not None}


def _sources(data: Any, key: str) -> str | None:
    if isinstance(data, dict):
        return _as_json({name: _with_numbers(source) for name, source in data.items()})
    paths = data if isinstance(data, list) else [data]
    if not all(isinstance(path, str) for path in paths):
        raise SpecError(
            {key: "Give a list of paths. For proportions, name each source and leave the dashes out."}
        )
    return str(paths[0]) if len(paths) == 1 else _as_json(paths)


def _with_numbers(source: Any) -> Any:
    if isinstance(source, dict) and isinstance(source.get("proportion"), Bare):
        return source | {"proportion": source["proportion"].value()}
    return source


def _as_json(value: Any) -> str | None:
    """A recipe's parameter is a single value, so that the form, sweeps and Compare can show it."""
    return json.dumps(value, ensure_ascii=False) if value else None


def _variables(trackers: _Trackers) -> dict[str, str]:
    mlflow, wandb = trackers.mlflow or _Mlflow(), trackers.wandb or _Wandb()
    variables = {"MLFLOW_EXPERIMENT_NAME": mlflow.experiment_path, "MLFLOW_TRACKING_URI": mlflow.tracking_uri}
    variables |= {f"WANDB_{key.upper()}": value for key, value in wandb}
    return {name: value for name, value in variables.items() if value}
