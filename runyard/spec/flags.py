"""The spec as `runyard job run` flags: both directions live here so that they stay each other's inverse."""

import json
import os
import re
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from runyard.errors import SpecError
from runyard.spec.documents import Bare
from runyard.spec.model import MOUNT_KINDS, RUN_KEYS, JobSpec, Watch

_REPEATED = {
    "datasets": "--dataset",
    "workspaces": "--workspace",
    "inputs": "--input",
    "outputs": "--output",
    "ports": "--port",
    "labels": "--label",
}
_PAIRS = {"params": "--param", "env": "--env", "secrets": "--secret"}
_NESTED = {
    "accelerator": {"type": "--accelerator-type", "count": "--accelerator-count"},
    "code": {
        "repository": "--repository",
        "revision": "--revision",
        "upload": "--code-upload",
        "requirements": "--requirements",
    },
    "metrics": {"folders": "--metrics-folder", "patterns": "--metrics-pattern", "ignore": "--metrics-ignore"},
    "sweep": {key: f"--sweep-{key}" for key in ("method", "count", "seed", "concurrency")},
    "notify": {"when": "--notify-when", "webhook": "--notify-webhook"},
    "watch": {key: f"--watch-{key.replace('_', '-')}" for key in Watch.model_fields},
}
_GOES_WITH = {"command": (), "script": ("args", "processes"), "recipe": ("params", "processes")}


def parse_dataset(text: str) -> dict[str, str]:
    """NAME[:VERSION][:/MOUNT]"""
    name, *rest = text.split(":")
    if rest[:1] == ["latest"]:
        rest.pop(0)
    elif rest and rest[0].isdigit():
        name += ":" + rest.pop(0)
    return {"name": name} | ({"mount": ":".join(rest)} if rest else {})


def parse_workspace(text: str) -> dict[str, str]:
    """NAME[:/MOUNT][:ro|:rw]"""
    name, *rest = text.split(":")
    mode = rest.pop().lower() if rest and rest[-1].lower() in ("ro", "rw") else "rw"
    return (
        {"name": name}
        | ({"mount": ":".join(rest)} if rest else {})
        | ({"mode": mode} if mode == "ro" else {})
    )


def parse_input(text: str) -> dict[str, Any]:
    """job:ID[@STEP|@latest|/PATH][:/MOUNT] or model:NAME[:VERSION][:/MOUNT]"""
    source, mounted, mount = text.partition(":/")
    match = re.fullmatch(
        r"model:(?P<model>.+)|job:(?P<job>[0-9]{1,18})(@(?P<checkpoint>.+)|/(?P<path>.+))?", source
    )
    if not match:
        advice = "Write job:12, job:12@latest, job:12/PATH or model:NAME:VERSION, and then any :/MOUNT."
        raise SpecError({"inputs": f'"{text}" is not an input. {advice}'})
    given: dict[str, Any] = {key: part for key, part in match.groupdict().items() if part}
    given |= {
        key: int(given[key])
        for key in ("job", "checkpoint")
        if re.fullmatch("[0-9]{1,18}", given.get(key, ""))
    }
    return given | ({"mount": f"/{mount}"} if mounted else {})


def input_text(item: Mapping[str, Any]) -> str:
    """The inverse of `parse_input`."""
    marks = {"model": "model:", "job": "job:", "checkpoint": "@", "path": "/", "mount": ":"}
    return "".join(f"{mark}{item[key]}" for key, mark in marks.items() if item.get(key) is not None)


def parse_pairs(key: str, texts: list[str]) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            form = "VARIABLE=SECRET_NAME" if key == "secrets" else "NAME=VALUE"
            raise SpecError({key: f'Write {_PAIRS.get(key, f"--{key}")} {form}; "{text}" has no "=".'})
    return dict(text.split("=", 1) for text in texts)


def parse_param(text: str) -> Any:
    """A number or truth value if it reads as one; JSON's quotes force text."""
    if text == "null" or text.startswith('"'):
        try:
            return json.loads(text)
        except ValueError:
            return text
    return Bare(text).value()


def parse_choices(text: str) -> list[Any] | str:
    """A range, or values between commas. JSON's quotes keep a comma in a value."""
    if re.fullmatch(r"\s*\w+\s*\(.*\)\s*", text):  # a misspelt one too, which the spec then refuses
        return text.strip()
    return [
        parse_param(word.strip()) for word in re.findall(r'\s*"(?:[^"\\]|\\.)*"|[^,]+', text) if word.strip()
    ]


def choices_text(choices: list[Any] | str) -> str:
    """The inverse of `parse_choices`."""
    if isinstance(choices, str):
        return choices
    plain = r'[^\s,"(]([^,"(\r\n]*[^\s,"(])?'
    return ",".join(
        _param_text(item) if re.fullmatch(plain, str(item)) else json.dumps(item) for item in choices
    )


def override(base: dict[str, Any], flags: dict[str, Any]) -> dict[str, Any]:
    """Lay flags over a file or template. Mappings merge, lists grow, and a mount replaces its namesake."""
    merged = dict(base)
    # A key with nothing after it is one left out, unless it is misspelt: that is for the spec to report.
    flags = {
        key: value for key, value in flags.items() if value is not None or key not in JobSpec.model_fields
    }
    if flags.keys() & RUN_KEYS and merged.get("image") and not any(map(merged.get, RUN_KEYS)):
        merged.pop("args", None)  # they were for the image's own command
    for chosen in flags.keys() & RUN_KEYS:
        for other in set(RUN_KEYS) - {chosen}:
            if merged.pop(other, None):
                for key in set(_GOES_WITH[other]) - set(_GOES_WITH[chosen]):
                    merged.pop(key, None)
    for key, rival in (("env", "secrets"), ("secrets", "env")):  # a variable has one source
        if isinstance(flags.get(key), dict) and isinstance(merged.get(rival), dict):
            merged[rival] = {name: item for name, item in merged[rival].items() if name not in flags[key]}
    for key, rival in (("instance", "accelerator"), ("accelerator", "instance")):
        if key in flags:
            merged.pop(rival, None)
    code = flags.get("code")
    if (
        isinstance(code, dict)
        and code.keys() & {"repository", "upload"}
        and isinstance(merged.get("code"), dict)
    ):
        # Other code has other revisions, and most likely its requirements in the same place.
        merged["code"] = {key: value for key, value in merged["code"].items() if key == "requirements"}
    for key, value in flags.items():
        old = merged.get(key)
        if key in _PAIRS | _NESTED and isinstance(old, dict) and isinstance(value, dict):
            merged[key] = old | value
            if key == "sweep" and all(isinstance(each.get("values"), dict) for each in (old, value)):
                merged[key]["values"] = old["values"] | value["values"]
        elif key in _REPEATED and isinstance(old, list) and isinstance(value, list):
            merged[key] = _extended(key, old, value)
        else:
            merged[key] = value
    return merged


def with_script_from_arguments(spec: dict[str, Any]) -> dict[str, Any]:
    """With nothing else to run, `-- train.py --epochs 3` names the script, and `-- make all` a command.

    A bare image gets all of it.
    """
    args = spec.get("args")
    if any(spec.get(key) for key in RUN_KEYS) or (spec.get("image") and not spec.get("code")):
        return spec
    if not (isinstance(args, list) and args):
        return spec
    rest = {key: value for key, value in spec.items() if key != "args"}
    if str(args[0]).endswith(".py"):
        return rest | {"script": args[0]} | ({"args": args[1:]} if args[1:] else {})
    if spec.get("image") or str(args[0]).startswith("-"):
        return spec
    return rest | {"command": shlex.join(map(str, args))}


def to_command(spec: Mapping[str, Any]) -> str:
    """A shell command, one flag to a line, that submits the spec, which need not be complete."""
    lines = [shlex.join(words) for words in _flags(spec)]
    return " \\\n  ".join(["runyard job run", *lines])


def _extended(key: str, old: list[Any], new: list[Any]) -> list[Any]:
    if key not in MOUNT_KINDS:
        return [item for item in old if str(item) not in map(str, new)] + new
    added = []
    for item in new:
        # Arguments and parameters point into the old mount, so another version of it goes to the same place.
        namesakes = [each for each in old if _source(item) and _source(each) == _source(item)]
        if namesakes and "mount" in namesakes[0] and "mount" not in item:
            item = item | {"mount": namesakes[0]["mount"]}
        old = [each for each in old if each not in namesakes and _target(key, each) != _target(key, item)]
        added.append(item)
    return old + added


def _source(item: Any) -> str:
    """What is mounted, whatever its version. A job's results have no name."""
    return (
        str(item.get("name") or item.get("model") or "").partition(":")[0] if isinstance(item, dict) else ""
    )


def _target(key: str, item: Any) -> str:
    try:
        return MOUNT_KINDS[key].model_validate(item).target
    except ValueError:  # reported once the whole spec is checked
        return str(item)


def _flags(spec: Mapping[str, Any]) -> Iterator[list[str]]:
    for key, value in spec.items():
        if key in _REPEATED:
            yield from ([_REPEATED[key], _item_text(key, item)] for item in value)
        elif key in _NESTED:
            for name, given in value.items():
                yield from _nested_flags(key, name, given)
        elif key in _PAIRS:
            spell = _param_text if key == "params" else str
            yield from ([_PAIRS[key], f"{name}={spell(item)}"] for name, item in value.items())
        elif key != "args":
            yield ["--" + key.replace("_", "-"), str(value)]
    if spec.get("args"):
        yield ["--", *spec["args"]]


def _nested_flags(key: str, name: str, given: Any) -> list[list[str]]:
    if (key, name) == ("sweep", "values"):
        return [["--sweep", f"{each}={choices_text(choices)}"] for each, choices in given.items()]
    if (key, name) == ("notify", "email"):
        return [["--notify-email" if given else "--no-notify-email"]]
    items = given if isinstance(given, list) else [given]
    return [[_NESTED[key][name], str(item)] for item in items if item is not None]


def _item_text(key: str, item: Any) -> str:
    if not isinstance(item, dict):
        return str(item)
    if key == "inputs":
        return input_text(item)
    text = ":".join(item[part] for part in ("name", "mount", "mode") if part in item)
    if key == "workspaces" and "mode" not in item and parse_workspace(text) != item:
        return text + ":rw"  # the mount point itself ends like a mode
    return text


def _param_text(value: Any) -> str:
    return value if isinstance(value, str) and parse_param(value) == value else json.dumps(value)


def default_name(data: dict[str, Any], folder: str | None = None) -> str:
    """For a job that was given none: that of its script, recipe, code or image."""
    repository = data["code"].get("repository") if isinstance(data.get("code"), dict) else None
    sources = (data.get("script"), data.get("recipe"), folder and os.path.abspath(folder), repository)
    last_parts = [str(each or "").rstrip("/").rpartition("/")[2] for each in (*sources, data.get("image"))]
    return re.sub(r"\.py$|\.git$|[:@].*", "", next(filter(None, last_parts), ""))[:200]
