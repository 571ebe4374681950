"""The spec as `runyard job run` flags: both directions live here so that they stay each other's inverse."""

import json
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from runyard.errors import SpecError
from runyard.spec.documents import Bare
from runyard.spec.model import RESERVED_KEYS, RUN_KEYS

_REPEATED = {"datasets": "--dataset", "workspaces": "--workspace", "ports": "--port", "labels": "--label"}
_PAIRS = {"params": "--param", "env": "--env"}
_GOES_WITH = {"command": (), "script": ("args", "processes"), "recipe": ("params", "processes")}


def parse_dataset(text: str) -> dict[str, str]:
    """NAME[:VERSION][:/MOUNT]"""
    name, *rest = text.split(":")
    if rest and rest[0].isdigit():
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


def parse_pairs(key: str, texts: list[str]) -> dict[str, str]:
    for text in texts:
        if "=" not in text:
            raise SpecError({key: f'Write {_PAIRS[key]} NAME=VALUE; "{text}" has no "=".'})
    return dict(text.split("=", 1) for text in texts)


def parse_param(text: str) -> Any:
    """A number or truth value if it reads as one; JSON's quotes force text."""
    if text == "null" or text.startswith('"'):
        try:
            return json.loads(text)
        except ValueError:
            return text
    return Bare(text).value()


def override(base: dict[str, Any], flags: dict[str, Any]) -> dict[str, Any]:
    """Lay flags over a file or template. Mappings merge, lists grow, and a mount replaces its namesake."""
    merged = dict(base)
    for chosen in flags.keys() & RUN_KEYS:
        for other in set(RUN_KEYS) - {chosen}:
            if merged.pop(other, None):
                for key in set(_GOES_WITH[other]) - set(_GOES_WITH[chosen]):
                    merged.pop(key, None)
    for key, value in flags.items():
        old = merged.get(key)
        if key in _PAIRS and isinstance(old, dict):
            merged[key] = old | value
        elif key in _REPEATED and isinstance(old, list):
            replaced = {_identity(item) for item in value}
            merged[key] = [item for item in old if _identity(item) not in replaced] + value
        else:
            merged[key] = value
    return merged


def to_command(spec: Mapping[str, Any]) -> str:
    """A shell command, one flag to a line, that submits the spec, which need not be complete."""
    lines = [shlex.join(words) for words in _flags(spec)]
    return " \\\n  ".join(["runyard job run", *lines])


def _identity(item: Any) -> str:
    return str(item.get("name")).partition(":")[0] if isinstance(item, dict) else str(item)


def _flags(spec: Mapping[str, Any]) -> Iterator[list[str]]:
    for key, value in spec.items():
        if key in _REPEATED:
            yield from ([_REPEATED[key], _item_text(key, item)] for item in value)
        elif key in _PAIRS:
            spell = _param_text if key == "params" else str
            yield from ([_PAIRS[key], f"{name}={spell(item)}"] for name, item in value.items())
        elif key != "args" and key not in RESERVED_KEYS:
            yield ["--" + key.replace("_", "-"), str(value)]
    if spec.get("args"):
        yield ["--", *spec["args"]]


def _item_text(key: str, item: Any) -> str:
    if not isinstance(item, dict):
        return str(item)
    text = ":".join(item.values())
    if key == "workspaces" and "mode" not in item and parse_workspace(text) != item:
        return text + ":rw"  # the mount point itself ends like a mode
    return text


def _param_text(value: Any) -> str:
    return value if isinstance(value, str) and parse_param(value) == value else json.dumps(value)
